//! Text with every layer of escaping taken off at once.
//!
//! Go, JSON, Python, Java and Rust all escape with backslashes, and each layer only adds more of
//! them. So a run of any length stands for one, and its length tells how deeply a quote is nested.

use crate::model::text::Pattern;
use std::ops::Range;

/// What follows a message in the dumps and wrappers that do not close it with a quote.
static AFTER_MESSAGE: Pattern = Pattern::new(
    r#"(?x) \.?\ Received\ status: | ,\ (?:metadata=ListMeta|reason=[A-Z]) | ['"],\s*['"]?(?i:reason|metadata|field|code)['"]?:
    | ',\ \{' | \n\s*(?:at\ [\w.$/]+\(|Caused\ by:|Traceback\ |Please\ review\ the\ fields) | \ &&\ cannot | \t\{" | \n\ >
    | :\ \w+\ \((?:ErrorResponse|Status)\ \{ | \ \(retried\ \d+\ times\) | \x1b"#,
);

/// The longest message that is read. A Job's error quotes its whole Pod template.
const MAX_MESSAGE: usize = 64 << 10;

pub struct Unescaped {
    text: String,
    /// Each double quote's offset, and how many backslashes it had.
    quotes: Vec<(usize, usize)>,
}

impl Unescaped {
    pub fn new(escaped: &str) -> Self {
        let mut plain = Self { text: String::with_capacity(escaped.len()), quotes: Vec::new() };
        let mut rest = escaped;
        loop {
            let unescaped = rest.trim_start_matches('\\');
            let depth = rest.len() - unescaped.len();
            let mut chars = unescaped.chars();
            let Some(next) = chars.next() else { return plain };
            let (character, after) = match (depth, next) {
                (0, '&') => entity(chars.as_str()).unwrap_or((next, chars.as_str())),
                (0, _) => (next, chars.as_str()),
                _ => escape(next, chars.as_str()).unwrap_or(('\\', unescaped)),
            };
            match character {
                '"' => {
                    plain.quotes.push((plain.text.len(), depth));
                    plain.text.push('"');
                }
                // Go's diff library prints U+00A0 for spaces in some runs, on purpose.
                '\u{a0}' => plain.text.push(' '),
                '\r' | '\u{feff}' => {}
                other => plain.text.push(other),
            }
            rest = after;
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Range<usize>) -> &str {
        self.text.get(span).unwrap_or_default()
    }

    /// Where the message that opens with `head` ends, as far as its frame shows.
    pub fn message_end(&self, head: Range<usize>) -> usize {
        let limit = self.text.floor_char_boundary(head.end.saturating_add(MAX_MESSAGE));
        let from = self.quotes.partition_point(|(at, _)| *at < head.start);
        let mut quotes = self.quotes.iter().skip(from).take_while(|(at, _)| *at < limit).peekable();
        let own = quotes.peek().filter(|(at, _)| *at < head.end).map_or(0, |(_, depth)| *depth);
        let closed = quotes.find(|(at, depth)| *at >= head.end && *depth < own).map_or(limit, |(at, _)| *at);
        AFTER_MESSAGE.first(self.slice(head.end..closed)).map_or(closed, |found| head.end + found.span().start)
    }
}

fn escape(letter: char, rest: &str) -> Option<(char, &str)> {
    let hex = |digits: &str| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    let fixed = |length| rest.split_at_checked(length).and_then(|(digits, after)| Some((hex(digits)?, after)));
    match letter {
        'n' => Some(('\n', rest)),
        't' => Some(('\t', rest)),
        'r' => Some(('\r', rest)),
        '"' | '\'' | '/' => Some((letter, rest)),
        // Python prints U+00A0 in a bytes value as its two UTF-8 bytes.
        'x' if rest.starts_with("c2\\") => Some(('\r', rest.strip_prefix("c2")?)),
        'x' => fixed(2),
        'u' => match rest.strip_prefix('{') {
            Some(inside) => {
                let (digits, after) = inside.split_at_checked(inside.bytes().take(7).position(|byte| byte == b'}')?)?;
                Some((hex(digits)?, after.strip_prefix('}')?))
            }
            None => fixed(4),
        },
        _ => None,
    }
}

fn entity(rest: &str) -> Option<(char, &str)> {
    [("quot;", '"'), ("#34;", '"'), ("#39;", '\'')]
        .into_iter()
        .find_map(|(name, character)| Some((character, rest.strip_prefix(name)?)))
}
