//! Lines of styled text. Nothing can be put in one without being made harmless to a terminal.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

pub use crate::model::text::count;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::fields::FieldPath;
use crate::model::object::{ObjectKey, State};

/// What a piece of text means. A theme gives each role a style, but the words must say it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Plain,
    Dim,
    Strong,
    Heading,
    /// A field's name or path.
    Key,
    /// A key to press or a command to run.
    Hint,
    Good,
    Info,
    Warning,
    Error,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
    /// One of the theme's colours for managers, taken in turn.
    Manager(usize),
}

pub struct Span<'a> {
    text: &'a str,
    pub role: Role,
}

impl<'a> Span<'a> {
    pub fn text(&self) -> &'a str {
        self.text
    }
}

/// What a line is about, for the keys that act on the line under the cursor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    Object(ObjectKey),
    Field(ObjectKey, FieldPath),
    /// An index into whatever list was presented: findings, or timeline rows.
    Item(usize),
    /// Whatever the screen knows by this number, which stays the same when rows come and go.
    Id(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    text: String,
    /// Where in the text each run of one role ends.
    runs: Vec<(usize, Role)>,
    pub anchor: Option<Anchor>,
    /// With a value, the line is wrapped and its later rows are indented this far. Else it is cut at the edge.
    pub hang: Option<usize>,
    /// The part of the text that matters more than what stands just before it.
    vital: Range<usize>,
}

impl Line {
    pub fn new(role: Role, text: impl AsRef<str>) -> Self {
        Self::default().and(role, text)
    }

    /// Control characters, and those that reorder or hide text.
    pub fn is_unsafe(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    }

    pub fn blank() -> Self {
        Self::default()
    }

    /// A sentence that wraps.
    pub fn prose(role: Role, text: impl AsRef<str>) -> Self {
        Self::new(role, text).hanging(0)
    }

    /// The mark of a health state, and a space.
    pub fn mark(state: State) -> Self {
        let (role, mark) = match state {
            State::Unreported => (Role::Dim, "· "),
            State::Ready => (Role::Good, "✓ "),
            State::Progressing => (Role::Warning, "◐ "),
            State::Terminating => (Role::Warning, "⊘ "),
            State::Failed => (Role::Error, "✗ "),
        };
        Self::new(role, mark)
    }

    /// The mark of something that opens, and a space.
    pub fn fold(is_open: bool) -> Self {
        Self::new(Role::Hint, if is_open { "▾ " } else { "▸ " })
    }

    /// Rows of cells in columns that fit what is in them, up to `widest`. The last cell of a row takes what is left.
    pub fn table(rows: Vec<Vec<Self>>, widest: impl Fn(usize) -> usize) -> Vec<Self> {
        let mut widths = Vec::new();
        for row in &rows {
            let padded = row.len().saturating_sub(1);
            widths.resize(widths.len().max(padded), 0);
            for (at, (width, cell)) in widths.iter_mut().zip(row).take(padded).enumerate() {
                *width = cell.width().min(widest(at)).max(*width);
            }
        }
        let join = |mut row: Vec<Self>| {
            let last = row.pop().unwrap_or_default();
            let padded = row.iter().zip(&widths).map(|(cell, width)| cell.fitted(*width).and(Role::Plain, "  "));
            padded.fold(Self::blank(), Self::then).then(last)
        };
        rows.into_iter().map(join).collect()
    }

    pub fn and(mut self, role: Role, text: impl AsRef<str>) -> Self {
        self.push(role, text);
        self
    }

    pub fn push(&mut self, role: Role, text: impl AsRef<str>) {
        self.push_escaped(role, &escape(text.as_ref()));
    }

    fn push_escaped(&mut self, role: Role, text: &str) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            _ if text.is_empty() => {}
            Some((end, last)) if *last == role => *end = self.text.len(),
            _ => self.runs.push((self.text.len(), role)),
        }
    }

    /// Appends another line's text.
    pub fn then(mut self, other: Self) -> Self {
        other.spans().for_each(|span| self.push_escaped(span.role, span.text));
        self
    }

    /// Appends text that [`Self::squeezed`] keeps in sight.
    pub fn then_vital(self, other: Self) -> Self {
        Self { vital: self.text.len()..self.text.len() + other.text.len(), ..self }.then(other)
    }

    pub fn at(self, anchor: Anchor) -> Self {
        Self { anchor: Some(anchor), ..self }
    }

    pub fn hanging(self, indent: usize) -> Self {
        Self { hang: Some(indent), ..self }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.spans_in(0..self.text.len())
    }

    fn spans_in(&self, part: Range<usize>) -> impl Iterator<Item = Span<'_>> {
        let starts = [0].into_iter().chain(self.runs.iter().map(|(end, _)| *end));
        starts.zip(&self.runs).filter_map(move |(start, &(end, role))| {
            Some(Span { text: self.text.get(start.max(part.start)..end.min(part.end))?, role })
        })
    }

    pub fn width(&self) -> usize {
        width(&self.text)
    }

    fn cells(&self) -> impl Iterator<Item = (char, Role)> {
        self.spans().flat_map(|span| span.text.chars().map(move |c| (c, span.role)))
    }

    fn push_char(&mut self, role: Role, c: char) {
        self.push_escaped(role, c.encode_utf8(&mut [0; 4]));
    }

    /// The line with its start shortened, if its vital part would else be cut off and takes under half of the room.
    pub fn squeezed(&self, columns: usize) -> Cow<'_, Self> {
        let part = |range| self.spans_in(range).fold(Self::blank(), |line, span| line.and(span.role, span.text));
        let vital = part(self.vital.clone());
        if vital.text.is_empty() || vital.width() > columns / 2 || self.width() <= columns {
            return Cow::Borrowed(self);
        }
        Cow::Owned(part(0..self.vital.start).window(0, columns - vital.width()).then(vital))
    }

    /// The end of the line that fits in `columns`, starting with `…` if there was more.
    pub fn tail(&self, columns: usize) -> Self {
        match self.width().checked_sub(columns).filter(|excess| *excess > 0 && columns > 0) {
            Some(excess) => Self::new(Role::Dim, "…").then(self.window(excess + 1, columns - 1)),
            None => self.window(0, columns),
        }
    }

    /// The part from column `from` on that fits in `columns`, ending in `…` if there was more.
    pub fn window(&self, from: usize, columns: usize) -> Self {
        // No character is wider than it is long.
        if from == 0 && self.text.len() <= columns {
            return Self { hang: None, ..self.clone() };
        }
        let mut part = Self { anchor: self.anchor.clone(), ..Self::default() };
        let (mut at, end) = (0, from.saturating_add(columns));
        let mut cells = self.cells().peekable();
        while let Some((c, role)) = cells.next() {
            let after = at + c.width().unwrap_or(0);
            if after > end || (after == end && after > at && cells.peek().is_some()) {
                part.push_escaped(Role::Dim, if columns > 0 { "…" } else { "" });
                break;
            }
            if at >= from {
                part.push_char(role, c);
            }
            at = after;
        }
        part
    }

    /// Exactly this wide: padded with spaces, or cut.
    pub fn fitted(&self, columns: usize) -> Self {
        let part = self.window(0, columns);
        let padding = " ".repeat(columns.saturating_sub(part.width()));
        part.and(Role::Plain, padding)
    }

    /// The rows of a line that wraps, broken at spaces where there are any. Each keeps the anchor.
    pub fn wrapped(self, columns: usize) -> Vec<Self> {
        let Some(hang) = self.hang.filter(|_| columns > 1 && self.width() > columns) else { return vec![self] };
        let hang = hang.min(columns / 2);
        let cells: Vec<_> = self.cells().collect();
        let mut rest = cells.as_slice();
        let mut rows = Vec::new();
        while !rest.is_empty() {
            let indent = if rows.is_empty() { 0 } else { hang };
            let mut used = indent;
            let overflows = |(c, _): &(char, Role)| {
                used += c.width().unwrap_or(0);
                used > columns
            };
            let length = rest.iter().position(overflows).map_or(rest.len(), |fits| {
                let space = rest.iter().take(fits + 1).rposition(|(c, _)| *c == ' ');
                // A path that fits no row breaks before one of its segments.
                let joint = rest.iter().take(fits + 1).rposition(|(c, _)| matches!(c, '.' | '[' | '/'));
                [space, joint]
                    .into_iter()
                    .flatten()
                    .find(|at| indent + at > hang.max(columns / 3))
                    .unwrap_or(fits)
                    .max(1)
            });
            let (head, tail) = rest.split_at(length);
            let mut row = Self { anchor: self.anchor.clone(), ..Self::new(Role::Plain, " ".repeat(indent)) };
            head.iter().for_each(|(c, role)| row.push_char(*role, *c));
            rows.push(row);
            rest = tail.split_at(tail.iter().take_while(|(c, _)| *c == ' ').count()).1;
        }
        rows
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Spells out the characters that a terminal would obey.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_unsafe = Line::is_unsafe;
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\t' => safe.push_str("  "),
            c if is_unsafe(c) => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(Line::new(Role::Plain, "a\x1b[2J\n\u{9b}\u{202e}").to_string(), r"a\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_name_gives_way_to_what_is_said_of_it() {
        let line = Line::new(Role::Plain, "Role long-name").then_vital(Line::new(Role::Error, " gone"));
        let line = line.then(Line::new(Role::Dim, " (needed)"));
        let squeezed = |columns| line.squeezed(columns).window(0, columns).to_string();
        assert_eq!(
            [40, 20, 14, 8].map(squeezed),
            ["Role long-name gone (needed)", "Role long-name gone", "Role lon… gone", "Role lo…"]
        );
        assert_eq!(line.tail(9).to_string(), "…(needed)");
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn wrapping_fits_and_loses_only_spaces(text in "[ab 界\u{301}]{0,60}", hang in 0..9usize, columns in 4..30usize) {
            let line = Line::new(Role::Plain, &text).hanging(hang);
            prop_assert_eq!(line.fitted(columns).width(), columns);
            let rows = line.wrapped(columns);
            prop_assert!(rows.iter().all(|row| row.width() <= columns));
            prop_assert_eq!(rows.iter().map(Line::to_string).collect::<String>().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
