//! Cuts one YAML document into the items of its list and the rest, by indentation, and turns each into JSON.
//!
//! A document also ends where the next output of kubectl was appended with no `---`.

use std::io;

use super::lines::Lines;
use super::text::{self, LineKind, Sink, TextPiece};
use crate::model::yaml;

/// A second one of these starts another document.
const ONCE: &[&[u8]] = &[b"apiVersion", b"kind", b"metadata", b"items"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListState {
    Closed,
    /// An item may come next.
    Expected,
    /// With the column of its dashes.
    Open(usize),
}

struct YamlCutter {
    /// The document so far, and then the present item, without the items that are done.
    text: Vec<u8>,
    first_line: usize,
    list: ListState,
    /// Where the present item starts in `text`, and in the file.
    item: (usize, usize),
    /// The line of the first item, and how many lines were taken out there.
    taken: (usize, usize),
    keys: Vec<&'static [u8]>,
}

/// Reads from a line that starts a document.
pub(super) fn read(lines: &mut Lines, sink: &mut Sink) -> io::Result<()> {
    let (first_line, list) = (lines.number, ListState::Expected);
    let mut cutter = YamlCutter { text: Vec::new(), first_line, list, item: (0, 0), taken: (0, 0), keys: Vec::new() };
    // Lines that are no YAML by themselves. They belong to the document only if it goes on after them.
    let (mut stray, mut stray_line) = (Vec::new(), 0);
    while !lines.text().is_empty() {
        let line = lines.text();
        let kind = if lines.is_at_start { LineKind::of(line) } else { LineKind::Blank };
        if !cutter.text.is_empty() && cutter.ends_before(kind) {
            break;
        }
        if kind == LineKind::Stray || kind == LineKind::Blank && !stray.is_empty() {
            text::ensure_text(line, lines.number)?;
            if stray.is_empty() {
                stray_line = lines.number;
            }
            stray.extend_from_slice(line);
        } else {
            cutter.text.append(&mut stray);
            let has_cut = cutter.begin_line(kind, lines.number, sink)?;
            cutter.text.extend_from_slice(line);
            if has_cut {
                lines.end_piece();
            }
        }
        lines.advance()?;
    }
    cutter.finish(lines.number, sink)?;
    lines.end_piece();
    (stray_line..).zip(stray.split(|byte| *byte == b'\n')).try_for_each(|(number, line)| text::pass(line, number, sink))
}

impl YamlCutter {
    fn ends_before(&self, kind: LineKind) -> bool {
        match kind {
            LineKind::Separator | LineKind::Bracket | LineKind::LogTitle | LineKind::Table => true,
            LineKind::Key { name, .. } => match self.text.trim_ascii_end() {
                [b'-', b' ', ..] | [b'{' | b'[', .., b'}' | b']'] => true,
                _ => self.keys.contains(&name),
            },
            LineKind::Blank | LineKind::Dash(_) | LineKind::Inner | LineKind::Stray => false,
        }
    }

    /// Says whether an item was handed on.
    fn begin_line(&mut self, kind: LineKind, number: usize, sink: &mut Sink) -> io::Result<bool> {
        let mut has_cut = false;
        match (kind, self.list) {
            (LineKind::Blank, _) => {}
            (LineKind::Key { name, is_bare }, _) => {
                has_cut = self.end_item(number, sink)?;
                self.keys.extend(ONCE.iter().find(|key| **key == name));
                self.list = if name == b"items" && is_bare { ListState::Expected } else { ListState::Closed };
            }
            (LineKind::Dash(column), ListState::Expected) => {
                (self.list, self.item, self.taken) = (ListState::Open(column), (self.text.len(), number), (number, 0));
            }
            (LineKind::Dash(column), ListState::Open(open)) if column == open => {
                has_cut = self.end_item(number, sink)?;
                self.item = (self.text.len(), number);
            }
            (_, ListState::Expected) => self.list = ListState::Closed,
            _ => {}
        }
        Ok(has_cut)
    }

    fn end_item(&mut self, next_line: usize, sink: &mut Sink) -> io::Result<bool> {
        let (ListState::Open(_), (start, line)) = (self.list, self.item) else { return Ok(false) };
        match yaml::to_json(self.text.split_at(start).1, line) {
            // Later items may refer to this one, so the rest of the list is read in one piece.
            Ok(read) if read.has_anchors => {
                self.list = ListState::Closed;
                return Ok(false);
            }
            Ok(read) => {
                let item = read.json.strip_prefix(b"[").and_then(|inner| inner.strip_suffix(b"]"));
                sink(line, TextPiece::Item(item.unwrap_or(&read.json)))?
            }
            Err(error) => sink(error.line, TextPiece::Flaw(error.message))?,
        }
        self.text.truncate(start);
        self.taken.1 += next_line - line;
        Ok(true)
    }

    fn finish(mut self, next_line: usize, sink: &mut Sink) -> io::Result<()> {
        // kubectl writes the kind after the items. What is left of the last item would pass for a whole one.
        if matches!(self.list, ListState::Open(_)) && self.keys == [b"apiVersion".as_slice(), b"items"] {
            sink(self.item.1, TextPiece::Flaw("the list is cut off".to_owned()))?;
            return sink(self.first_line, TextPiece::Document(b"[]"));
        }
        if !self.text.ends_with(b"\n") {
            self.text.push(b'\n');
        }
        self.end_item(next_line, sink)?;
        match yaml::to_json(&self.text, self.first_line) {
            Ok(read) => sink(self.first_line, TextPiece::Document(&read.json)),
            Err(error) => {
                let (from, taken) = self.taken;
                sink(error.line + if error.line >= from { taken } else { 0 }, TextPiece::Flaw(error.message))?;
                sink(self.first_line, TextPiece::Document(b"[]"))
            }
        }
    }
}
