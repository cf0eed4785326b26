//! Putting lines and boxes on the screen, in a theme's colours and the terminal's characters.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::widgets::{Block, Clear, Widget};

use crate::io::config::{self, Colour, Theme, ThemeSlot};
use crate::ui::present::{Line, Role};

/// What stands in for each of our symbols on a terminal without Unicode.
const ASCII: &[(&str, &str)] = &[
    ("✓", "+"),
    ("✗", "x"),
    ("◐", "~"),
    ("⊘", "-"),
    ("·•", "."),
    ("●", "*"),
    ("◌", "o"),
    ("▲⚠", "!"),
    ("±≠Δ", "#"),
    ("×", "x"),
    ("…", "~"),
    ("›▸→", ">"),
    ("←", "<"),
    ("↑", "^"),
    ("↓▾", "v"),
    ("─–—", "-"),
    ("│▌┃├", "|"),
    ("└", "`"),
    ("┌┐┘", "+"),
];

pub(super) struct Look {
    pub theme: Theme,
    pub ascii: bool,
    true_colour: bool,
}

impl Look {
    pub fn new(theme: Theme, ascii: Option<bool>) -> Self {
        let variable =
            |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_lowercase());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        let lacks_unicode = locale.is_some_and(|locale| !locale.contains("utf"))
            || variable("TERM").is_some_and(|term| term == "linux");
        let true_colour =
            cfg!(windows) || variable("COLORTERM").is_some_and(|depth| depth == "truecolor" || depth == "24bit");
        Self { theme, ascii: ascii.unwrap_or(lacks_unicode), true_colour }
    }

    fn colour(&self, colour: Colour) -> Color {
        match colour {
            Colour::Default => Color::Reset,
            Colour::Indexed(index) => Color::Indexed(index),
            Colour::Rgb(red, green, blue) if self.true_colour => Color::Rgb(red, green, blue),
            Colour::Rgb(red, green, blue) => Color::Indexed(ansi_colours(red, green, blue)),
        }
    }

    fn convert(&self, style: config::Style) -> Style {
        let flags = [
            (style.bold, Modifier::BOLD),
            (style.dim, Modifier::DIM),
            (style.underline, Modifier::UNDERLINED),
            (style.reverse, Modifier::REVERSED),
        ];
        Style {
            fg: style.foreground.map(|colour| self.colour(colour)),
            bg: style.background.map(|colour| self.colour(colour)),
            add_modifier: flags.into_iter().filter_map(|(set, flag)| set.then_some(flag)).collect(),
            ..Style::new()
        }
    }

    fn slot(&self, slot: ThemeSlot) -> Style {
        self.convert(self.theme.style(slot))
    }

    fn role(&self, role: Role) -> Style {
        self.slot(match role {
            Role::Plain => return Style::new(),
            Role::Manager(turn) => return self.convert(self.theme.manager(turn)),
            Role::Dim => ThemeSlot::Dim,
            Role::Strong => ThemeSlot::Strong,
            Role::Heading => ThemeSlot::Heading,
            Role::Key => ThemeSlot::Key,
            Role::Hint => ThemeSlot::Hint,
            Role::Good => ThemeSlot::Good,
            Role::Info => ThemeSlot::Info,
            Role::Warning => ThemeSlot::Warning,
            Role::Error => ThemeSlot::Error,
            Role::Added => ThemeSlot::Added,
            Role::Removed => ThemeSlot::Removed,
            Role::AddedWord => ThemeSlot::AddedWord,
            Role::RemovedWord => ThemeSlot::RemovedWord,
        })
    }
}

/// The nearest of xterm's 256 colours: from its grey ramp, or its 6 by 6 by 6 cube.
fn ansi_colours(red: u8, green: u8, blue: u8) -> u8 {
    let (darkest, lightest) = (red.min(green).min(blue), red.max(green).max(blue));
    if lightest - darkest < 28 && (8..=238).contains(&green) {
        return 232 + (green - 3) / 10;
    }
    let step = |part: u8| if part < 48 { 0 } else { (part.saturating_sub(35) / 40).max(1) };
    16 + 36 * step(red) + 6 * step(green) + step(blue)
}

/// Everything is clipped to the screen, which can be of any size.
pub(super) struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub look: &'a Look,
    /// Where the text cursor is to be shown.
    pub caret: Option<(u16, u16)>,
}

impl Canvas<'_> {
    pub fn clear(&mut self, area: Rect) {
        let area = area.intersection(self.buffer.area);
        Clear.render(area, self.buffer);
        self.fill(area, ThemeSlot::Plain);
    }

    pub fn fill(&mut self, area: Rect, slot: ThemeSlot) {
        self.buffer.set_style(area, self.look.slot(slot));
    }

    /// Draws a line in an area's first row, from column `from` of the line on.
    pub fn line(&mut self, area: Rect, line: &Line, from: usize) {
        let area = area.intersection(self.buffer.area);
        if area.is_empty() {
            return;
        }
        let mut x = area.x;
        for span in line.window(from, area.width.into()).spans() {
            let room = usize::from(area.right().saturating_sub(x));
            x = self.buffer.set_stringn(x, area.y, span.text(), room, self.look.role(span.role)).0;
        }
    }

    /// Draws a line against an area's right edge, and returns what is left of the area.
    pub fn line_right(&mut self, area: Rect, line: &Line) -> Rect {
        let width = u16::try_from(line.width()).unwrap_or(u16::MAX).min(area.width);
        self.line(Rect { x: area.right() - width, width, ..area }, line, 0);
        Rect { width: area.width - width, ..area }
    }

    /// A box with a title in its top edge and a note in its bottom edge.
    pub fn frame(&mut self, area: Rect, focused: bool, title: &Line, note: &Line) {
        let area = area.intersection(self.buffer.area);
        if area.width < 4 || area.height < 2 {
            return;
        }
        Block::bordered()
            .border_style(self.look.slot(if focused { ThemeSlot::Focus } else { ThemeSlot::Border }))
            .render(area, self.buffer);
        for (text, y) in [(title, area.y), (note, area.bottom() - 1)].into_iter().filter(|(text, _)| text.width() > 0) {
            let padded =
                Line::new(Role::Plain, " ").then(text.window(0, usize::from(area.width - 4))).and(Role::Plain, " ");
            let width = u16::try_from(padded.width()).unwrap_or(0).min(area.width - 2);
            let place = Rect::new(if y == area.y { area.x + 1 } else { area.right() - 1 - width }, y, width, 1);
            self.clear(place);
            self.line(place, &padded, 0);
        }
    }

    pub fn finish(&mut self) {
        for cell in self.buffer.content.iter_mut().filter(|cell| self.look.ascii && !cell.symbol().is_ascii()) {
            let plain =
                ASCII.iter().find(|(symbols, _)| symbols.contains(cell.symbol())).map_or("?", |(_, plain)| plain);
            cell.set_symbol(plain);
        }
    }
}

/// The room inside a frame.
pub(super) fn inside(frame: Rect) -> Rect {
    frame.inner(ratatui::layout::Margin::new(1, 1))
}

/// One row of an area, or an empty area if it has no such row.
pub(super) fn row(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}
