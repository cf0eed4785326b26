//! Scrolling: a cursor over rows, and a pane of lines that uses one.

use std::ops::Range;
use std::sync::Arc;

use ratatui::layout::{Position, Rect};
use regex::{Regex, RegexBuilder};

use super::paint::Canvas;
use crate::io::config::{Action, ThemeSlot};
use crate::ui::present::{Anchor, Line, Role, width};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    pub at: usize,
    pub top: usize,
}

impl Cursor {
    /// Says whether the action was a movement.
    pub fn go(&mut self, action: Action, length: usize, height: usize) -> bool {
        let page = height.saturating_sub(1).max(1);
        (self.at, self.top) = match action {
            Action::Up => (self.at.saturating_sub(1), self.top),
            Action::Down => (self.at + 1, self.top),
            Action::PageUp => (self.at.saturating_sub(page), self.top.saturating_sub(page)),
            Action::PageDown => (self.at + page, self.top + page),
            Action::Top => (0, 0),
            Action::Bottom => (length, length),
            _ => return false,
        };
        self.settle(length, height);
        true
    }

    /// Brings the cursor within the rows, and the window around the cursor.
    pub fn settle(&mut self, length: usize, height: usize) {
        self.at = self.at.min(length.saturating_sub(1));
        self.top =
            self.top.min(length.saturating_sub(height)).min(self.at).max((self.at + 1).saturating_sub(height.max(1)));
    }

    pub fn row_at(&self, area: Rect, position: Position) -> Option<usize> {
        area.contains(position).then(|| self.top + usize::from(position.y - area.y))
    }

    /// `12/80`, when there are more rows than fit.
    pub fn place(&self, length: usize, height: usize) -> Line {
        Line::new(Role::Dim, if length > height { format!("{}/{length}", self.at + 1) } else { String::new() })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stops {
    #[default]
    EveryLine,
    /// Only lines with an anchor can be selected. Those that follow with the same anchor go with the first.
    Anchors,
    /// The text scrolls, and no line is selected.
    Nowhere,
}

#[derive(Default)]
pub(super) struct Pane {
    lines: Arc<Vec<Line>>,
    cursor: Cursor,
    left: usize,
    stops: Stops,
    pub area: Rect,
    search: String,
    pattern: Option<Regex>,
}

impl Pane {
    pub fn new(stops: Stops) -> Self {
        Self { stops, ..Self::default() }
    }

    fn height(&self) -> usize {
        self.area.height.into()
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn line(&self) -> Option<&Line> {
        self.lines.get(self.cursor.at)
    }

    pub fn anchor(&self) -> Option<&Anchor> {
        self.line()?.anchor.as_ref()
    }

    /// Shows other lines, with the cursor still on what it was on, or at the very top.
    pub fn set(&mut self, lines: Arc<Vec<Line>>) {
        let anchor = self.anchor().cloned();
        let offset = self.lines.iter().take(self.cursor.at).rev().take_while(|line| line.anchor == anchor).count();
        self.lines = lines;
        if let Some(anchor) =
            anchor.filter(|anchor| self.anchor() != Some(anchor) && self.stops != Stops::Nowhere && self.cursor.at > 0)
            && let Some(first) = self.lines.iter().position(|line| line.anchor.as_ref() == Some(&anchor))
        {
            let run = self.lines.iter().skip(first).take_while(|line| line.anchor.as_ref() == Some(&anchor)).count();
            let at = first + offset.min(run - 1);
            self.cursor = Cursor { at, top: (self.cursor.top + at).saturating_sub(self.cursor.at) };
        }
        self.settle(true);
    }

    pub fn clear(&mut self) {
        self.lines = Arc::default();
        self.rewind();
    }

    /// Moves the window, as a mouse wheel does.
    pub fn scroll(&mut self, direction: Action) {
        let bottom = (self.cursor.top + self.height()).saturating_sub(1);
        self.cursor.at = if direction == Action::Up { self.cursor.top } else { bottom };
        self.go(direction);
    }

    pub fn rewind(&mut self) {
        (self.cursor, self.left) = (Cursor::default(), 0);
        self.settle(true);
    }

    /// Moves to the first line that passes, and says whether there was one.
    pub fn seek(&mut self, wanted: impl Fn(&Anchor) -> bool) -> bool {
        let found = self.lines.iter().position(|line| line.anchor.as_ref().is_some_and(&wanted));
        found.inspect(|at| self.reveal(*at)).is_some()
    }

    pub fn is_at_start(&self) -> bool {
        self.cursor.at == 0
    }

    pub fn is_at_end(&self) -> bool {
        self.cursor.at + 1 >= self.lines.len()
    }

    fn reveal(&mut self, at: usize) {
        if !(self.cursor.top..self.cursor.top + self.height()).contains(&at) {
            self.cursor.top = at.saturating_sub(self.height() / 2);
        }
        self.cursor.at = at;
        self.settle(true);
    }

    pub fn resize(&mut self, area: Rect) {
        self.area = area;
        self.cursor.settle(self.lines.len(), self.height());
    }

    fn settle(&mut self, forwards: bool) {
        let (length, height) = (self.lines.len(), self.height());
        self.cursor.settle(length, height);
        if self.stops == Stops::Anchors {
            let anchor = |at: usize| self.lines.get(at).and_then(|line| line.anchor.as_ref());
            let stop = |at: &usize| anchor(*at).is_some() && at.checked_sub(1).and_then(anchor) != anchor(*at);
            let (ahead, behind) = ((self.cursor.at..length).find(stop), (0..=self.cursor.at).rev().find(stop));
            // Past the first and last stops, the window still moves, to show the lines beyond them.
            self.cursor.at = if forwards { ahead.or(behind) } else { behind.or(ahead) }.unwrap_or(0);
            match (ahead, behind) {
                (None, _) => self.cursor.top = length,
                (_, None) => self.cursor.top = 0,
                _ => self.cursor.top = self.cursor.top.max(self.selection().end.saturating_sub(height)),
            }
            self.cursor.settle(length, height);
        }
    }

    fn selection(&self) -> Range<usize> {
        let goes_with_it = |line: &&Line| self.stops == Stops::Anchors && line.anchor.as_ref() == self.anchor();
        let more = self.lines.iter().skip(self.cursor.at + 1).take_while(goes_with_it).count();
        self.cursor.at..self.cursor.at + 1 + more
    }

    /// Says whether the action was the pane's.
    pub fn go(&mut self, action: Action) -> bool {
        let (length, height) = (self.lines.len(), self.height());
        match action {
            Action::Left => self.left = self.left.saturating_sub(16),
            Action::Right => {
                let widest = self.lines.iter().skip(self.cursor.top).take(height).map(Line::width).max().unwrap_or(0);
                self.left += if self.left + usize::from(self.area.width) < widest { 16 } else { 0 };
            }
            Action::Next | Action::Previous => self.find(action == Action::Next, 1),
            Action::Down | Action::PageDown if self.stops == Stops::Nowhere => {
                self.cursor.at = (self.cursor.top + height).saturating_sub(1);
                self.cursor.go(action, length, height);
            }
            Action::Up | Action::PageUp if self.stops == Stops::Nowhere => {
                self.cursor.at = self.cursor.top;
                self.cursor.go(action, length, height);
            }
            _ if self.cursor.go(action, length, height) => self.settle(!matches!(action, Action::Up | Action::PageUp)),
            _ => return false,
        }
        true
    }

    pub fn search(&self) -> &str {
        &self.search
    }

    pub fn search_for(&mut self, text: &str) {
        text.clone_into(&mut self.search);
        self.pattern =
            RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok().filter(|_| !text.is_empty());
        self.find(true, 0);
    }

    fn find(&mut self, forwards: bool, skip: usize) {
        let Some(wanted) = &self.pattern else { return };
        let length = self.lines.len();
        let mut order =
            (skip..=length).map(|step| (self.cursor.at + if forwards { step } else { length - step }) % length.max(1));
        let matches = |at: &usize| self.lines.get(*at).is_some_and(|line| wanted.is_match(line.text()));
        if let Some(at) = order.find(matches) {
            self.reveal(at);
        }
    }

    /// Says whether the click was on the line that was already selected.
    pub fn click(&mut self, position: Position) -> bool {
        let Some(at) = self.cursor.row_at(self.area, position).filter(|at| *at < self.lines.len()) else {
            return false;
        };
        let again = self.selection().contains(&at);
        self.cursor.at = at;
        self.settle(self.anchor().is_none());
        again
    }

    pub fn place(&self) -> Line {
        let below = self.lines.len().saturating_sub(self.cursor.top + self.height());
        match self.stops {
            Stops::Nowhere if below > 0 => Line::new(Role::Warning, format!("↓ {below} more")),
            Stops::Nowhere => Line::blank(),
            _ => self.cursor.place(self.lines.len(), self.height()),
        }
    }

    pub fn draw(&self, canvas: &mut Canvas, show_cursor: bool) {
        let selection = self.selection();
        for ((at, line), row) in self.lines.iter().enumerate().skip(self.cursor.top).zip(self.area.rows()) {
            if show_cursor && selection.contains(&at) && self.stops != Stops::Nowhere {
                canvas.fill(row, ThemeSlot::Selected);
            }
            let line = line.squeezed(self.left + usize::from(row.width));
            canvas.line(row, &line, self.left);
            if let Some(pattern) = &self.pattern {
                let text = line.window(self.left, row.width.into()).to_string();
                for (start, found) in pattern.find_iter(&text).map(|found| (found.start(), found.as_str())) {
                    let column = |text: &str| u16::try_from(width(text)).unwrap_or(0);
                    let place =
                        Rect { x: row.x.saturating_add(column(text.split_at(start).0)), width: column(found), ..row };
                    canvas.fill(place.intersection(row), ThemeSlot::Match);
                }
            }
        }
    }
}

pub(super) fn wrapped(lines: impl IntoIterator<Item = Line>, columns: usize) -> Arc<Vec<Line>> {
    Arc::new(lines.into_iter().flat_map(|line| line.wrapped(columns)).collect())
}
