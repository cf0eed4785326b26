//! Giving each key and click to whatever is in front.

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::{App, Control, Effect, Overlay};
use super::menu::MenuResult;
use super::pane::{Pane, Stops};
use super::prompt::Prompt;
use super::screen::ScreenRequest;
use super::writing::WriteRequest;
use crate::analysis::plan::Intent;
use crate::io::config::{Action, Key};
use crate::ui::present::{Line, Role};

fn name(key: KeyEvent) -> Option<Key> {
    let bare = match key.code {
        KeyCode::Char(' ') => "space".to_owned(),
        KeyCode::Char(c) => c.to_string(),
        KeyCode::F(number) => format!("f{number}"),
        KeyCode::PageUp => "pgup".to_owned(),
        KeyCode::PageDown => "pgdn".to_owned(),
        KeyCode::BackTab => "shift-tab".to_owned(),
        other => format!("{other:?}"),
    };
    let held = [(KeyModifiers::CONTROL, "ctrl-"), (KeyModifiers::ALT, "alt-")]
        .into_iter()
        .find(|(flag, _)| key.modifiers.contains(*flag));
    format!("{}{bare}", held.map_or("", |(_, prefix)| prefix)).parse().ok()
}

impl App {
    pub fn input(&mut self, input: &Input) {
        match input {
            Input::Key(key) if key.is_release() => return,
            Input::Mouse(mouse) => return self.mouse(*mouse),
            Input::Resize(..) => self.workers.hurry_all(),
            Input::FocusGained | Input::FocusLost => return,
            Input::Key(_) | Input::Paste(_) => self.press(input),
        }
        self.changed = true;
    }

    fn press(&mut self, input: &Input) {
        let key = input.as_key_event();
        let action = key.and_then(name).and_then(|key| self.keymap.action(&key));
        let is_chord = key.is_some_and(|key| key.modifiers.contains(KeyModifiers::CONTROL));
        let is_interrupt = is_chord && key.is_some_and(|key| key.code == KeyCode::Char('c'));
        let was_warned = self.notice.take().is_some();
        if is_interrupt && self.writing.is_committing() && !was_warned {
            return self.say(Role::Warning, "A write is under way. Press Ctrl-c again to stop it and quit.");
        } else if is_interrupt {
            return self.effects.push(Effect::Quit);
        } else if is_chord && action == Some(Action::Suspend) {
            return self.effects.push(Effect::Suspend);
        }
        let code = key.map(|key| key.code);
        let request = match &mut self.overlay {
            _ if self.writing.is_busy() => self.writing.input(input),
            Some(Overlay::Menu(menu)) => {
                let answer = menu.input(input);
                self.answer(answer)
            }
            Some(Overlay::Filter(prompt)) => {
                prompt.input(input);
                let text = if code == Some(KeyCode::Esc) { String::new() } else { prompt.text().to_owned() };
                if matches!(code, Some(KeyCode::Esc | KeyCode::Enter)) {
                    self.overlay = None;
                }
                if text == self.screen().filter() { ScreenRequest::Nothing } else { self.screen().set_filter(&text) }
            }
            Some(Overlay::Help(pane)) => {
                if !action.is_some_and(|action| pane.go(action)) {
                    self.overlay = None;
                }
                ScreenRequest::Nothing
            }
            None => action.map_or(ScreenRequest::Nothing, |action| self.act(action)),
        };
        self.grant(request);
    }

    fn answer(&mut self, answer: MenuResult) -> ScreenRequest {
        if !matches!(answer, MenuResult::Open) {
            self.overlay = None;
        }
        if let MenuResult::Chosen(request) = answer { *request } else { ScreenRequest::Nothing }
    }

    fn act(&mut self, action: Action) -> ScreenRequest {
        match action {
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Help => self.overlay = Some(Overlay::Help(Pane::new(Stops::Nowhere))),
            Action::GoTo => self.open_menu(),
            Action::Filter => self.overlay = Some(Overlay::Filter(Prompt::new(Line::new(Role::Hint, " /"), ""))),
            Action::Back if !self.screen().filter().is_empty() => return self.screen().set_filter(""),
            Action::Back if matches!(self.top().place, Some(super::screen::Place::List { .. })) => {
                return ScreenRequest::Back;
            }
            Action::AllNamespaces => {
                self.switch_namespace(self.given.namespace.is_none().then(|| self.source.home.clone()))
            }
            Action::Undo => self.write(WriteRequest::Write(Intent::Undo { skip: 0 })),

            Action::Pause => self.effects.push(Effect::Replay(Control::PauseOrPlay)),
            Action::Step => self.effects.push(Effect::Replay(Control::Step)),
            Action::Skip => self.effects.push(Effect::Replay(Control::Skip)),
            Action::Edit | Action::Patch | Action::Apply | Action::Fix
                if let Some(reason) = self.source.unwritable.clone() =>
            {
                self.say(Role::Warning, reason)
            }
            _ => return self.screen().act(action),
        }
        ScreenRequest::Nothing
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let position = Position::new(mouse.column, mouse.row);
        let direction = match mouse.kind {
            MouseEventKind::ScrollDown => Some(Action::Down),
            MouseEventKind::ScrollUp => Some(Action::Up),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        self.changed = true;
        for _ in 0..if direction.is_some() { 3 } else { 1 } {
            let request = match (&mut self.overlay, direction) {
                (_, direction) if self.writing.is_busy() => {
                    direction.into_iter().for_each(|direction| self.writing.scroll(direction));
                    ScreenRequest::Nothing
                }
                (Some(Overlay::Menu(menu)), None) => {
                    let answer = menu.click(position);
                    self.answer(answer)
                }
                (Some(Overlay::Menu(menu)), Some(direction)) => return menu.go(direction),
                (Some(Overlay::Help(pane)), direction) => {
                    return direction.into_iter().for_each(|direction| pane.scroll(direction));
                }
                (_, Some(direction)) => self.screen().scroll(position, direction),
                (_, None) => self.screen().click(position),
            };
            self.grant(request);
        }
    }
}
