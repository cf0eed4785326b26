//! Cuts one JSON document into the items of its list and the rest, so that no more than one item is held at a time.
//!
//! It only counts brackets and drops white space. Whoever takes a piece parses it, so a broken item spoils no other.

use std::io;

use super::lines::Lines;
use super::redaction;
use super::text::{Sink, TextPiece};
use crate::model::yaml::MAX_DEPTH;

/// Whether the text starts with JSON. YAML may start with a bracket too, but then does not quote its first key.
pub(super) fn starts(lines: &mut Lines) -> io::Result<bool> {
    const MOST_LINES: usize = 8;
    if !matches!(lines.text().trim_ascii_start().first(), Some(b'{' | b'[')) {
        return Ok(false);
    }
    for _ in 0..MOST_LINES {
        if let Some(first) = lines.text().iter().find(|byte| !b"{[ \t\n".contains(byte)) {
            return Ok(b"\"]}".contains(first));
        }
        if !lines.extend()? {
            break;
        }
    }
    Ok(true)
}

pub(super) fn read(lines: &mut Lines, sink: &mut Sink) -> io::Result<()> {
    let first_line = lines.number;
    let mut cutter = JsonCutter::default();
    while !lines.text().is_empty() {
        let mended = if lines.is_at_start { redaction::mended_json(lines.text()) } else { None };
        let (line, mut has_cut) = (lines.number, false);
        let mut cut = |first_line, piece: TextPiece| {
            has_cut = true;
            sink(first_line, piece)
        };
        let used = cutter.feed(mended.as_deref().unwrap_or(lines.text()), line, &mut cut)?;
        if has_cut || used.is_some() {
            lines.end_piece();
        }
        if let Some(used) = used {
            sink(first_line, cutter.piece(TextPiece::Document(&cutter.text)))?;
            return lines.skip(used.min(lines.text().len()));
        }
        lines.advance()?;
    }
    Err(io::Error::other(format!("line {}: the JSON is cut off", cutter.item_line.max(first_line))))
}

#[derive(Default)]
struct JsonCutter {
    /// The document so far, without the items that are done.
    text: Vec<u8>,
    depth: usize,
    /// While the list is open: the depth of its items, and where in `text` the present one starts.
    list: Option<(usize, usize)>,
    had_list: bool,
    item_line: usize,
    is_too_deep: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl JsonCutter {
    /// Gives the bytes used, once the document has ended.
    fn feed(&mut self, input: &[u8], line: usize, sink: &mut Sink) -> io::Result<Option<usize>> {
        let mut at = 0;
        while let Some(&byte) = input.get(at) {
            if self.is_in_string {
                at += self.string(input.split_at(at).1);
                continue;
            }
            at += 1;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.is_in_string = true,
                b'{' | b'[' => self.open(byte, line),
                b',' => {
                    self.end_number();
                    if self.end_item(sink)? {
                        continue;
                    }
                }
                b'}' | b']' => {
                    self.end_number();
                    if self.end_item(sink)? {
                        self.list = None;
                    }
                    self.depth = self.depth.saturating_sub(1);
                }
                b'<' => {
                    at += self.bare_mask(input.split_at(at - 1).1) - 1;
                    continue;
                }
                _ => {}
            }
            self.text.push(byte);
            if self.depth == 0 {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Copies a string up to its end or its next escape. One that is left open ends with its line.
    fn string(&mut self, input: &[u8]) -> usize {
        let escaped = usize::from(std::mem::take(&mut self.is_escaped));
        let stop = input.iter().skip(escaped).position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
        let part = input.split_at(stop.map_or(input.len(), |at| escaped + at + 1)).0;
        self.text.extend_from_slice(part);
        if stop.is_some() {
            self.is_escaped = part.ends_with(b"\\");
            self.is_in_string = self.is_escaped;
        }
        part.len()
    }

    /// Some tools write 1 as `1.0`. To kubectl they are one number.
    fn end_number(&mut self) {
        let zeros = self.text.iter().rev().take_while(|byte| **byte == b'0').count();
        let before = self.text.split_at(self.text.len() - zeros).0;
        if let Some(whole) = before.strip_suffix(b".").filter(|_| zeros > 0) {
            self.text.truncate(whole.len());
        }
    }

    /// Quotes the mask that stands for a number, or for a part of one.
    fn bare_mask(&mut self, input: &[u8]) -> usize {
        let length = input.iter().position(|byte| b",]}\n".contains(byte)).unwrap_or(input.len());
        let start = self.text.iter().rposition(|byte| !b"-.0123456789".contains(byte)).map_or(0, |at| at + 1);
        self.text.insert(start, b'"');
        self.text.extend(input.split_at(length).0.iter().chain(b"\""));
        length
    }

    fn open(&mut self, bracket: u8, line: usize) {
        if self.list == Some((self.depth, self.text.len())) {
            self.item_line = line;
        }
        self.depth += 1;
        self.is_too_deep |= self.depth > MAX_DEPTH;
        let holds_items = self.depth == 1 || self.depth == 2 && self.text.ends_with(b"\"items\":");
        if bracket == b'[' && holds_items && !self.had_list {
            (self.list, self.had_list) = (Some((self.depth, self.text.len() + 1)), true);
        }
    }

    /// Hands on the present item, if this is the depth at which one ends.
    fn end_item(&mut self, sink: &mut Sink) -> io::Result<bool> {
        let Some((_, start)) = self.list.filter(|(depth, _)| *depth == self.depth) else { return Ok(false) };
        if self.text.len() > start {
            sink(self.item_line, self.piece(TextPiece::Item(self.text.split_at(start).1)))?;
            self.text.truncate(start);
            self.is_too_deep = false;
        }
        Ok(true)
    }

    fn piece<'a>(&self, piece: TextPiece<'a>) -> TextPiece<'a> {
        if self.is_too_deep {
            TextPiece::Flaw(format!("values are nested more than {MAX_DEPTH} levels deep"))
        } else {
            piece
        }
    }
}
