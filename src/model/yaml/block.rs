//! Block YAML, as kubectl prints it, straight to JSON text. The parser alone takes longer than all else in opening a dump.
//!
//! Only indentation and simple one-line values are read here. Any other value goes to the parser, and any other
//! structure gives `None`.

use super::plain::{self, PlainScalar};
use super::tree;

/// YAML's own limit is 1,024.
const LONGEST_KEY: usize = 1000;

/// `text` ends with a newline.
pub(super) fn to_json(text: &str) -> Option<Vec<u8>> {
    if text.contains('\r') {
        return None;
    }
    let json = Vec::with_capacity(text.len());
    let mut reader = BlockReader { indent: 0, line: "", rest: text, keys: Vec::new(), json };
    reader.advance();
    reader.collection(1)?;
    (reader.line.is_empty() && reader.rest.is_empty()).then_some(reader.json)
}

struct BlockReader<'a> {
    /// The column at which `line` starts.
    indent: usize,
    /// What is left of the present line. It is empty for a blank line, and at the end.
    line: &'a str,
    rest: &'a str,
    /// Those of the maps that are open.
    keys: Vec<&'a str>,
    json: Vec<u8>,
}

impl<'a> BlockReader<'a> {
    fn advance(&mut self) {
        self.indent = self.rest.bytes().take_while(|byte| *byte == b' ').count();
        let content = self.rest.split_at(self.indent).1;
        let (line, rest) = content.split_at(memchr::memchr(b'\n', content.as_bytes()).unwrap_or(content.len()));
        (self.line, self.rest) = (line, rest.strip_prefix('\n').unwrap_or(rest));
    }

    fn is_at_item(&self) -> bool {
        self.line.starts_with("- ")
    }

    fn collection(&mut self, depth: usize) -> Option<()> {
        if depth > tree::MAX_DEPTH {
            None
        } else if self.is_at_item() {
            self.sequence(depth)
        } else {
            self.mapping(entry(self.line)?, depth)
        }
    }

    fn sequence(&mut self, depth: usize) -> Option<()> {
        let (column, mut separator) = (self.indent, b'[');
        while self.indent == column && self.is_at_item() {
            self.json.push(std::mem::replace(&mut separator, b','));
            (self.indent, self.line) = (column + 2, self.line.split_at(2).1);
            match entry(self.line) {
                Some(first) if depth < tree::MAX_DEPTH => self.mapping(first, depth + 1)?,
                _ => self.value(column, "- ", self.line, depth)?,
            }
        }
        self.json.push(b']');
        Some(())
    }

    fn mapping(&mut self, (mut key, mut value): (&'a str, &'a str), depth: usize) -> Option<()> {
        let (column, outer_keys) = (self.indent, self.keys.len());
        self.json.push(b'{');
        loop {
            self.keys.push(key);
            serde_json::to_writer(&mut self.json, key).ok()?;
            self.json.push(b':');
            if value.is_empty() {
                self.advance();
                (self.indent > column || self.indent == column && self.is_at_item()).then_some(())?;
                self.collection(depth + 1)?;
            } else {
                self.value(column, "k: ", value, depth)?;
            }
            if self.indent != column || self.line.is_empty() {
                break;
            }
            self.json.push(b',');
            (key, value) = entry(self.line)?;
        }
        self.json.push(b'}');
        let own_keys = self.keys.split_at_mut(outer_keys).1;
        own_keys.sort_unstable();
        let are_distinct = own_keys.is_sorted_by(|one, next| one != next);
        self.keys.truncate(outer_keys);
        are_distinct.then_some(())
    }

    /// The value that starts as `first`, after a `lead` in `column`, and takes all the lines that are indented further.
    fn value(&mut self, column: usize, lead: &str, first: &str, depth: usize) -> Option<()> {
        let below = self.rest;
        let mut length = 0;
        self.advance();
        while length < below.len() && (self.indent > column || self.line.is_empty()) {
            length = below.len() - self.rest.len();
            self.advance();
        }
        if length == 0 && write_simple(first, &mut self.json).is_some() {
            return Some(());
        }
        let alone = format!("{:column$}{lead}{first}\n{}", "", below.split_at(length).0);
        let document = tree::parse_nested(&alone, 1, depth - 1).ok().filter(|read| !read.has_anchors)?;
        let value = document.value.get("k").or(document.value.get(0)).filter(|_| document.warnings.is_empty())?;
        serde_json::to_writer(&mut self.json, value).ok()
    }
}

/// The key of a line, and what follows it.
fn entry(line: &str) -> Option<(&str, &str)> {
    let bytes = line.as_bytes();
    let colon = (0..bytes.len()).find(|at| bytes[*at] == b':' && bytes.get(at + 1).is_none_or(|next| *next == b' '))?;
    let (key, value) = line.split_at(colon);
    let key = quoted(key).or_else(|| plain::is_text(key).then_some(key)).filter(|key| key.len() < LONGEST_KEY)?;
    Some((key, value.get(2..).unwrap_or_default()))
}

/// The text in double quotes, if it has no escapes.
fn quoted(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    inner.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\').then_some(inner)
}

fn write_simple(value: &str, json: &mut Vec<u8>) -> Option<()> {
    if plain::is_text(value) {
        serde_json::to_writer(json, value).ok()
    } else if matches!(value, "{}" | "[]" | "null" | "true" | "false") || quoted(value).is_some() {
        json.extend(value.as_bytes());
        Some(())
    } else if let PlainScalar::Int(number) = plain::resolve(value) {
        serde_json::to_writer(json, &number).ok()
    } else {
        None
    }
}
