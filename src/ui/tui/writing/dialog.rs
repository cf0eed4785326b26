//! The review, and the boxes that tell how a write ended. Their keys are fixed, so that `y` always means one thing.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use ratatui::layout::Rect;

use crate::analysis::plan::{self, Offer, Review};
use crate::io::cluster::write::Consent;
use crate::io::config::Action;
use crate::ui::present::{Line, Role, review};
use crate::ui::tui::paint::{Canvas, inside, row};
use crate::ui::tui::pane::{Pane, Stops, wrapped};
use crate::ui::tui::prompt::Prompt;

/// So many of a finding's other ways stand under the review of its fix.
const MOST_OTHER_WAYS: usize = 3;

pub(super) enum DialogResult {
    Stay,
    /// `y`, where there is nothing to commit.
    Idle,
    Cancel,
    Confirm(Consent),
    Edit,
    Copy,
    Take(Box<Offer>),
}

enum Gate {
    /// There is nothing that `y` could commit.
    Closed,
    Key,
    /// After `y`, this name must be typed.
    Name(String, Option<Box<Prompt>>),
}

pub(super) struct Dialog {
    title: Line,
    lines: Vec<Line>,
    pane: Pane,
    offers: Vec<Offer>,
    gate: Gate,
    can_edit: bool,
    area: Rect,
    /// A key that was typed ahead of the first frame confirms nothing.
    seen: bool,
}

impl Dialog {
    pub fn notice(title: &str, lines: Vec<Line>) -> Self {
        let pane = Pane::new(Stops::Nowhere);
        Self {
            title: Line::new(Role::Heading, title),
            lines,
            pane,
            offers: Vec::new(),
            gate: Gate::Closed,
            can_edit: false,
            area: Rect::default(),
            seen: false,
        }
    }

    pub fn choice(lines: Vec<Line>, offers: Vec<Offer>) -> Self {
        Self { offers, ..Self::notice("What to change", lines) }
    }

    /// After its own.
    pub fn offering(mut self, more: &[Offer]) -> Self {
        let new = more.iter().filter(|offer| self.offers.iter().all(|known| known.label != offer.label));
        self.offers.extend(new.take(MOST_OTHER_WAYS).cloned().collect::<Vec<_>>());
        self
    }

    pub fn review(lead: Vec<Line>, plan: &Review, can_edit: bool) -> Self {
        let gate = match plan.name_to_type() {
            _ if plan.has_conflicts() || plan.is_noop() => Gate::Closed,
            Some(name) => Gate::Name(name.to_owned(), None),
            None => Gate::Key,
        };
        Self {
            gate,
            can_edit,
            offers: plan.offers.clone(),
            ..Self::notice("Review", [lead, review::review(plan, review::Run::Ui)].concat())
        }
    }

    pub fn refusal(written: Vec<Line>, error: &plan::WriteError, can_edit: bool) -> Self {
        let title = Line::new(Role::Error, if written.is_empty() { "Refused" } else { "Stopped midway" });
        let reason = error.message.lines().map(|text| Line::new(Role::Plain, text).hanging(2));
        Self {
            title,
            can_edit,
            offers: error.offers.clone(),
            ..Self::notice("", written.into_iter().chain(reason).collect())
        }
    }

    pub fn input(&mut self, input: &Input) -> DialogResult {
        let key = input
            .as_key_press_event()
            .filter(|key| (key.modifiers - KeyModifiers::SHIFT).is_empty())
            .map(|key| key.code);
        if let Gate::Name(name, typing @ Some(_)) = &mut self.gate {
            match (key, typing.as_mut()) {
                (Some(KeyCode::Esc), _) => *typing = None,
                (Some(KeyCode::Enter), Some(prompt)) if prompt.text().trim() == name => {
                    return DialogResult::Confirm(Consent::Typed(name.clone()));
                }
                (_, prompt) => drop(prompt.map(|prompt| prompt.input(input))),
            }
            return DialogResult::Stay;
        }
        match (key, &mut self.gate) {
            (Some(KeyCode::Esc | KeyCode::Char('n' | 'q')), _) => return DialogResult::Cancel,
            _ if !self.seen => {}
            (Some(KeyCode::Char('y')), Gate::Closed) => return DialogResult::Idle,
            (Some(KeyCode::Char('y')), Gate::Key) => return DialogResult::Confirm(Consent::Yes),
            (Some(KeyCode::Char('y')), Gate::Name(name, typing)) => {
                let label = Line::new(Role::Warning, " Type ")
                    .and(Role::Strong, name)
                    .and(Role::Warning, " and Enter to commit: ");
                *typing = Some(Box::new(Prompt::new(label, "")));
            }
            (Some(KeyCode::Char('e')), _) if self.can_edit => return DialogResult::Edit,
            (Some(KeyCode::Char('c')), _) => return DialogResult::Copy,
            (Some(KeyCode::Char(digit @ '1'..='9')), _) => {
                let offer = ('1'..='9').zip(&self.offers).find(|(key, _)| *key == digit);
                return offer.map_or(DialogResult::Stay, |(_, offer)| DialogResult::Take(Box::new(offer.clone())));
            }
            (Some(KeyCode::Down | KeyCode::Char('j')), _) => self.scroll(Action::Down),
            (Some(KeyCode::Up | KeyCode::Char('k')), _) => self.scroll(Action::Up),
            (Some(KeyCode::Left | KeyCode::Char('h')), _) => self.scroll(Action::Left),
            (Some(KeyCode::Right | KeyCode::Char('l')), _) => self.scroll(Action::Right),
            (Some(KeyCode::PageDown | KeyCode::Char(' ')), _) => self.scroll(Action::PageDown),
            (Some(KeyCode::PageUp), _) => self.scroll(Action::PageUp),
            (Some(KeyCode::Home | KeyCode::Char('g')), _) => self.scroll(Action::Top),
            (Some(KeyCode::End | KeyCode::Char('G')), _) => self.scroll(Action::Bottom),
            _ => {}
        }
        DialogResult::Stay
    }

    pub fn scroll(&mut self, direction: Action) {
        self.pane.go(direction);
    }

    pub fn prepare(&mut self, body: Rect) {
        let room = inside(body);
        // In a window too small to read, nothing has been reviewed.
        self.seen = room.width >= 20 && room.height >= 3;
        if std::mem::replace(&mut self.area, body) != body {
            let offers = u16::try_from(self.offers.len()).unwrap_or(0).min(9).min(room.height / 2);
            // No part of a value that is about to be written may hide past the edge.
            let lines = self.lines.iter().cloned().map(|line| if line.hang.is_none() { line.hanging(4) } else { line });
            let lines = wrapped(lines, room.width.into());
            // The offers stand under the text, after a blank row where there is room.
            let needed = u16::try_from(lines.len() + 1).unwrap_or(u16::MAX);
            self.pane.resize(Rect { height: needed.min(room.height - offers), ..room });
            self.pane.set(lines);
        }
    }

    pub fn draw(&self, canvas: &mut Canvas, footer: Rect) {
        canvas.clear(self.area);
        canvas.frame(self.area, true, &self.title, &self.pane.place());
        self.pane.draw(canvas, false);
        for (index, offer) in self.offers.iter().enumerate() {
            let line = Line::new(Role::Hint, format!("{} ", index + 1)).and(Role::Plain, &offer.label);
            canvas.line(row(inside(self.area), usize::from(self.pane.area.height) + index), &line, 0);
        }
        let keys: &[_] = match &self.gate {
            Gate::Name(_, Some(prompt)) => return prompt.draw(canvas, footer),
            Gate::Name(..) => &[("y", "commit, after typing the name"), ("Esc", "cancel"), ("c", "copy command")],
            Gate::Key => &[("y", "commit"), ("Esc", "cancel"), ("c", "copy command")],
            Gate::Closed if self.offers.is_empty() => &[("Esc", "close")],
            Gate::Closed => &[("1-9", "choose a way"), ("Esc", "close")],
        };
        let more = self
            .can_edit
            .then_some(("e", "edit again"))
            .into_iter()
            .chain((self.pane.place().width() > 0).then_some(("j", "scroll")));
        let hints = keys.iter().copied().chain(more).map(|(key, what)| crate::ui::tui::frame::hint(key, what));
        canvas.line(footer, &hints.fold(Line::blank(), Line::then), 0);
    }
}
