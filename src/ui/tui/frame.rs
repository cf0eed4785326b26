//! One frame: the header, the screen in front, any overlay, and the hints.

use ratatui::Frame;
use ratatui::layout::Rect;

use super::app::{App, Overlay};
use super::paint::{Canvas, inside, row};
use super::pane::wrapped;
use crate::analysis::store::{FailureKind, FeedState};
use crate::io::config::{Action, Keymap};
use crate::model::object::age;
use crate::ui::present::{Line, Role};

const MARKS: &[(&str, &str)] = &[
    ("✓ ◐ ✗ ⊘ · ?", "Well, progressing, failed, terminating, no proof, unreadable"),
    ("✗ ! i", "A finding: error, warning, information"),
    ("gen 2/1", "The spec is at generation 2, and the status describes 1"),
    ("▸ ▾", "Folded, open"),
    ("A U s +", "A manager's Apply, Update or subresource; several managers"),
    ("/a !b, /-l x=y", "In a list: with a and without b; by label"),
    (":KIND [NS]", "A list; also :KIND/NAME, :ns, :ctx, :why, :theme, :login, :q"),
    ("y, Esc", "In a review: commit, cancel"),
];

pub(super) fn hint(key: &str, what: &str) -> Line {
    Line::new(Role::Hint, format!(" {key}")).and(Role::Dim, format!(" {what} "))
}

struct Areas {
    header: Rect,
    body: Rect,
    message: Rect,
    footer: Rect,
}

impl App {
    /// What stands above the footer: a prompt's caption, a notice, or what became of the last write.
    fn message(&self) -> Vec<Line> {
        let verdict = self.writing.verdict.clone().filter(|_| !self.writing.is_busy());
        let line = self.notice.clone().or_else(|| self.writing.caption()).or(verdict).filter(|line| line.width() > 0);
        let rows = line
            .into_iter()
            .flat_map(|line| Line::new(Role::Plain, " ").then(line).hanging(1).wrapped(self.area.width.into()));
        rows.take(usize::from(self.area.height / 5).max(1)).collect()
    }

    fn areas(&self) -> Areas {
        let area = self.area;
        let middle = area.height.saturating_sub(2);
        let message = u16::try_from(self.message().len()).unwrap_or(0).min(middle);
        Areas {
            header: row(area, 0),
            body: Rect { y: area.y + 1, height: middle - message, ..area },
            message: Rect { y: area.y + 1 + middle - message, height: message, ..area },
            footer: row(area, usize::from(middle) + 1),
        }
    }

    /// Lays everything out, and says whether there is anything new to draw.
    pub fn prepare(&mut self, area: Rect) -> bool {
        self.changed |= std::mem::replace(&mut self.area, area) != area;
        let body = self.areas().body;
        let level = self.above.last_mut().unwrap_or(&mut self.overview);
        self.changed |= level.screen.prepare(&self.store, body, self.now);
        self.writing.prepare(body);
        match &mut self.overlay {
            Some(Overlay::Menu(menu)) => menu.prepare(body),
            Some(Overlay::Help(pane)) if pane.area != inside(body) => {
                pane.resize(inside(body));
                pane.set(wrapped(help(&self.keymap, inside(body).width.into()), inside(body).width.into()));
            }
            _ => {}
        }
        std::mem::take(&mut self.changed)
    }

    pub fn draw(&self, frame: &mut Frame) {
        let Areas { header, body, message, footer } = self.areas();
        let mut canvas = Canvas { buffer: frame.buffer_mut(), look: &self.look, caret: None };
        canvas.clear(self.area);
        let rest = canvas.line_right(header, &self.standing());
        canvas.line(rest, &self.crumbs(rest.width.into()), 0);
        self.top().screen.draw(&mut canvas);
        self.message().iter().zip(message.rows()).for_each(|(line, area)| canvas.line(area, line, 0));
        match &self.overlay {
            _ if self.writing.is_busy() => self.writing.draw(&mut canvas, footer),
            Some(Overlay::Filter(prompt)) => prompt.draw(&mut canvas, footer),
            Some(Overlay::Menu(menu)) => {
                menu.draw(&mut canvas);
                canvas.line(footer, &hint("↑ ↓", "choose").then(hint("Enter", "go")).then(hint("Esc", "close")), 0);
            }
            Some(Overlay::Help(pane)) => {
                canvas.clear(body);
                canvas.frame(body, true, &Line::new(Role::Heading, "Help"), &pane.place());
                pane.draw(&mut canvas, false);
                canvas.line(
                    footer,
                    &self.key_hint(Action::Down, "scroll").then(self.key_hint(Action::Back, "close")),
                    0,
                );
            }
            None => {
                let rest = canvas.line_right(footer, &self.key_hint(Action::Help, "help"));
                canvas.line(rest, &self.hints(rest.width.into()), 0);
            }
        }
        canvas.finish();
        if let Some(caret) = canvas.caret {
            frame.set_cursor_position(caret);
        }
    }

    /// The context always shows. Of the rest, the start gives way first.
    fn crumbs(&self, columns: usize) -> Line {
        let context = Line::new(Role::Heading, format!(" {}", self.source.context));
        let scope = self.given.namespace.clone().unwrap_or_else(|| "all namespaces".to_owned());
        let scope = if self.given.selector.is_empty() { scope } else { format!("{scope}, {}", self.given.selector) };
        let behind = [&self.overview].into_iter().chain(&self.above);
        let screens = self.above.iter().zip(behind).map(|(level, behind)| level.screen.crumb(behind.place.as_ref()));
        let mut crumbs: Vec<_> = [scope].into_iter().chain(screens).collect();
        loop {
            let line =
                crumbs.iter().fold(context.clone(), |line, crumb| line.and(Role::Dim, " › ").and(Role::Plain, crumb));
            if line.width() < columns || crumbs.len() == 1 {
                return line;
            }
            crumbs.remove(0);
        }
    }

    /// Whether what is shown can be trusted, and how many findings there are.
    fn standing(&self) -> Line {
        let stale = self.store.feeds().filter_map(|(_, feed)| match feed.state() {
            FeedState::Stale { since, cause } => Some((Some(*since), cause)),
            FeedState::Failed(cause) if matches!(cause.kind, FailureKind::Unreachable | FailureKind::Unauthorized) => {
                Some((None, cause))
            }
            _ => None,
        });
        let is_loading = || !self.top().is_loaded(&self.store);
        let state = match (&self.source.label, stale.min_by_key(|(since, _)| (since.is_none(), *since))) {
            (Some(label), _) => label.clone(),
            // A change to a CRD ends its watches with an error, and a new list follows at once.
            (None, Some((Some(since), cause)))
                if matches!(cause.kind, FailureKind::Gone | FailureKind::Broken)
                    && self.now.duration_since(since).as_secs() < 2 =>
            {
                Line::new(Role::Dim, "◌ loading")
            }
            (None, Some((since, cause))) => {
                let since = since.map(|since| format!(" {}", age(since, self.now))).unwrap_or_default();
                let advice = if cause.kind == FailureKind::Unauthorized { ", type :login" } else { "" };
                Line::new(Role::Error, format!("◌ stale{since}: {}{advice}", cause.word()))
            }
            (None, None) if is_loading() => Line::new(Role::Dim, "◌ loading"),
            (None, None) => Line::new(Role::Good, "● live"),
        };
        let is_read_only = self.source.label.is_none() && self.source.unwritable.is_some();
        let tally =
            self.top().screen.diagnosis().map(crate::ui::present::diagnosis::Diagnosis::tally).unwrap_or_default();
        Line::new(Role::Warning, if is_read_only { " read-only  " } else { " " })
            .then(state)
            .then(tally)
            .and(Role::Plain, " ")
    }

    fn key_hint(&self, action: Action, what: &str) -> Line {
        self.keymap.keys(action).first().map(|key| hint(&key.to_string(), what)).unwrap_or_default()
    }

    fn hints(&self, columns: usize) -> Line {
        let screen = &self.top().screen;
        let mut line = match screen.filter() {
            "" => Line::blank(),
            text => Line::new(Role::Warning, format!(" /{text} ")).then(self.key_hint(Action::Back, "clear")),
        };
        let mut hints = screen.hints();
        if self.source.is_replay {
            hints.splice(hints.len().min(2)..hints.len().min(2), [(Action::Pause, "pause"), (Action::Step, "step")]);
        }
        for hint in hints.into_iter().map(|(action, what)| self.key_hint(action, what)) {
            if line.width() + hint.width() <= columns {
                line = line.then(hint);
            }
        }
        line
    }
}

fn help(keymap: &Keymap, columns: usize) -> Vec<Line> {
    let entry = |keys: &str, what: &str| {
        Line::new(Role::Hint, format!(" {keys}")).fitted(16).and(Role::Plain, what).hanging(16)
    };
    let keys = Keymap::help().map(|(action, what)| {
        entry(&keymap.keys(action).iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), what)
    });
    let mut lines: Vec<_> =
        keys.chain([Line::blank()]).chain(MARKS.iter().map(|(marks, what)| entry(marks, what))).collect();
    if columns >= 150 {
        let right = lines.split_off(lines.len().div_ceil(2)).into_iter().chain(std::iter::repeat(Line::blank()));
        lines = lines.into_iter().zip(right).map(|(left, right)| left.fitted(columns / 2 - 4).then(right)).collect();
    }
    lines
}
