//! A list of choices to pick from, narrowed by typing.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use ratatui::layout::{Position, Rect};

use super::paint::{Canvas, inside, row};
use super::pane::Cursor;
use super::prompt::Prompt;
use super::screen::ScreenRequest;
use crate::io::config::{Action, ThemeSlot};
use crate::ui::present::{Line, Role, width};

#[derive(Clone)]
pub(super) struct MenuItem {
    pub label: String,
    pub note: String,
    pub request: ScreenRequest,
}

#[derive(Clone)]
pub(super) struct Menu {
    title: String,
    choices: Vec<MenuItem>,
    /// What goes before the typed text to make a command of it. With none, only the choices count.
    command: Option<String>,
    prompt: Prompt,
    matches: Vec<usize>,
    cursor: Cursor,
    picked: bool,
    area: Rect,
}

pub(super) enum MenuResult {
    Open,
    Cancelled,
    Chosen(Box<ScreenRequest>),
}

impl Menu {
    pub fn new(title: &str, choices: Vec<(String, ScreenRequest)>) -> Self {
        let choices = choices.into_iter().map(|(label, request)| MenuItem { label, note: String::new(), request });
        Self { title: title.to_owned(), command: None, ..Self::commands(choices.collect()) }
    }

    pub fn commands(choices: Vec<MenuItem>) -> Self {
        Self {
            title: "Go to".to_owned(),
            matches: (0..choices.len()).collect(),
            choices,
            command: Some(String::new()),
            prompt: Prompt::new(Line::new(Role::Hint, ": "), ""),
            cursor: Cursor::default(),
            picked: false,
            area: Rect::default(),
        }
    }

    /// Makes what is typed the argument of a command, when it matches no choice.
    pub fn completing(self, command: &str) -> Self {
        Self { command: Some(format!("{command} ")), ..self }
    }

    /// Marks the choice that is in force.
    pub fn standing_at(mut self, label: &str) -> Self {
        self.choices
            .iter_mut()
            .filter(|choice| choice.label == label)
            .for_each(|choice| choice.note = "(now)".to_owned());
        self
    }

    /// Adds choices that arrived late, without moving a pick.
    pub fn extend(&mut self, more: Vec<MenuItem>, in_front: bool) {
        let (at, shift) = if in_front { (0, more.len()) } else { (self.choices.len(), 0) };
        let picked = self.matches.get(self.cursor.at).filter(|_| self.picked).map(|index| index + shift);
        self.choices.splice(at..at, more);
        self.narrow();
        self.cursor.at = self.matches.iter().position(|index| Some(*index) == picked).unwrap_or(0);
    }

    fn narrow(&mut self) {
        let typed = self.prompt.text().trim().to_lowercase();
        let score = |choice: &MenuItem| {
            let (label, note) = (choice.label.to_lowercase(), choice.note.to_lowercase());
            let tests = [
                label == typed || label.split('.').next() == Some(&typed) || note.split(' ').any(|word| word == typed),
                label.starts_with(&typed),
                label.contains(&typed),
                note.contains(&typed),
            ];
            tests.iter().position(|passes| *passes || typed.is_empty())
        };
        let mut scored: Vec<_> =
            self.choices.iter().enumerate().filter_map(|(index, choice)| Some((score(choice)?, index))).collect();
        scored.sort_unstable();
        self.matches = scored.into_iter().map(|(_, index)| index).collect();
    }

    fn choice(&self) -> Option<&MenuItem> {
        self.choices.get(*self.matches.get(self.cursor.at)?)
    }

    fn list(&self) -> Rect {
        let inside = inside(self.area);
        let skip = u16::from(self.shows_prompt()).min(inside.height);
        Rect { y: inside.y + skip, height: inside.height - skip, ..inside }
    }

    fn shows_prompt(&self) -> bool {
        self.command.is_some()
    }

    pub fn input(&mut self, input: &Input) -> MenuResult {
        let key = input.as_key_press_event().map(|key| (key.code, key.modifiers.contains(KeyModifiers::CONTROL)));
        match key {
            Some((KeyCode::Esc, _)) => return MenuResult::Cancelled,
            Some((KeyCode::Enter, _)) => return self.choose(),
            Some((KeyCode::Down, _) | (KeyCode::Char('n'), true)) => self.go(Action::Down),
            Some((KeyCode::Up, _) | (KeyCode::Char('p'), true)) => self.go(Action::Up),
            Some((KeyCode::Char('j'), _)) if !self.shows_prompt() => self.go(Action::Down),
            Some((KeyCode::Char('k'), _)) if !self.shows_prompt() => self.go(Action::Up),
            Some((KeyCode::Tab, _)) if self.shows_prompt() => {
                if let Some(label) = self.choice().map(|choice| choice.label.clone()) {
                    self.prompt.set(&label);
                    self.restart();
                }
            }
            _ if self.shows_prompt() && self.prompt.input(input) => self.restart(),
            _ => {}
        }
        MenuResult::Open
    }

    fn restart(&mut self) {
        (self.cursor, self.picked) = (Cursor::default(), false);
        self.narrow();
    }

    pub fn go(&mut self, direction: Action) {
        self.picked = true;
        self.cursor.go(direction, self.matches.len(), self.list().height.into());
    }

    fn choose(&self) -> MenuResult {
        let typed = self.prompt.text().trim();
        let is_meant = self.picked || !typed.is_empty() || self.command.as_deref() != Some("");
        match (self.choice().filter(|_| is_meant), &self.command) {
            (Some(choice), _) => MenuResult::Chosen(choice.request.clone().into()),
            (None, Some(command)) if !typed.is_empty() => {
                MenuResult::Chosen(ScreenRequest::Command(format!("{command}{typed}")).into())
            }
            _ => MenuResult::Cancelled,
        }
    }

    pub fn click(&mut self, position: Position) -> MenuResult {
        match self.cursor.row_at(self.list(), position).filter(|at| *at < self.matches.len()) {
            Some(at) => {
                (self.cursor.at, self.picked) = (at, true);
                self.choose()
            }
            None if self.area.contains(position) => MenuResult::Open,
            None => MenuResult::Cancelled,
        }
    }

    pub fn prepare(&mut self, body: Rect) {
        let rows = u16::try_from(self.matches.len()).unwrap_or(u16::MAX).min(12) + 2 + u16::from(self.shows_prompt());
        let height = rows.min(body.height);
        self.area = Rect { y: body.bottom() - height, height, ..body };
        self.cursor.settle(self.matches.len(), self.list().height.into());
    }

    pub fn draw(&self, canvas: &mut Canvas) {
        canvas.clear(self.area);
        canvas.frame(
            self.area,
            true,
            &Line::new(Role::Heading, &self.title),
            &self.cursor.place(self.matches.len(), self.list().height.into()),
        );
        if self.shows_prompt() {
            self.prompt.draw(canvas, row(inside(self.area), 0));
        }
        let choices = self
            .matches
            .iter()
            .enumerate()
            .skip(self.cursor.top)
            .filter_map(|(at, index)| Some((at, self.choices.get(*index)?)));
        let choices: Vec<_> = choices.zip(self.list().rows()).collect();
        let noted = choices.iter().map(|((_, choice), _)| choice).filter(|choice| !choice.note.is_empty());
        let column =
            noted.map(|choice| width(&choice.label) + 2).max().unwrap_or(0).min(usize::from(self.area.width) / 5 * 3);
        for ((at, choice), area) in choices {
            if at == self.cursor.at {
                canvas.fill(area, ThemeSlot::Selected);
            }
            let label = Line::new(Role::Plain, format!("  {}", choice.label));
            canvas.line(area, &label.fitted(label.width().max(column)).and(Role::Dim, format!("  {}", choice.note)), 0);
        }
    }
}
