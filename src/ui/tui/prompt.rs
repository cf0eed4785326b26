//! One line of typed text.

use crossterm::event::Event as Input;
use ratatui::layout::Rect;
use tui_input::InputRequest;
use tui_input::backend::crossterm::EventHandler;

use super::paint::Canvas;
use crate::ui::present::{Line, Role};

/// Longer text belongs in the editor.
pub(super) const LONGEST: usize = 4096;

#[derive(Clone)]
pub(super) struct Prompt {
    label: Line,
    text: tui_input::Input,
}

impl Prompt {
    pub fn new(label: Line, text: &str) -> Self {
        Self { label, text: text.into() }
    }

    pub fn text(&self) -> &str {
        self.text.value()
    }

    pub fn set(&mut self, text: &str) {
        self.text = text.into();
    }

    /// Says whether the text changed. A paste of several lines, or too long a one, is refused whole.
    pub fn input(&mut self, input: &Input) -> bool {
        let Input::Paste(pasted) = input else {
            return self.text.handle_event(input).is_some_and(|change| change.value);
        };
        let pasted = pasted.trim_end_matches(['\r', '\n']);
        let fits = !pasted.contains(['\r', '\n']) && pasted.len() + self.text().len() <= LONGEST;
        for c in pasted.chars().filter(|_| fits) {
            self.text.handle(InputRequest::InsertChar(c));
        }
        fits
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let before: String = self.text().chars().take(self.text.cursor()).collect();
        let caret = self.label.clone().and(Role::Plain, before).width();
        let from = (caret + 2).saturating_sub(area.width.into());
        canvas.line(area, &self.label.clone().and(Role::Plain, self.text()), from);
        canvas.caret =
            u16::try_from(caret.saturating_sub(from)).ok().filter(|x| *x < area.width).map(|x| (area.x + x, area.y));
    }
}
