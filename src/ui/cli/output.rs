//! Printing. Results go to standard output, and everything else to standard error.

use std::io::{self, BufWriter, IsTerminal, Write};

use crossterm::style::{ContentStyle, Stylize};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::args::{Format, Global};
use crate::analysis::plan::patch::json_escaping;
use crate::analysis::store::Unchecked;
pub(super) use crate::ui::present::unchecked;
use crate::ui::present::{Line, Role, findings};

/// The width to lay text out for: the terminal's, or none when the output goes elsewhere.
pub(super) fn columns() -> Option<usize> {
    io::stdout()
        .is_terminal()
        .then(|| crossterm::terminal::size().ok())
        .flatten()
        .map(|(columns, _)| columns.into())
        .filter(|columns| *columns > 0)
}

/// For a command whose JSON has the whole list.
pub(super) fn unchecked_in_brief(entries: &[Unchecked]) -> Vec<Line> {
    match findings::unchecked_in_brief(entries) {
        Some(brief) => vec![brief.and(Role::Dim, " -o json lists them.").hanging(2)],
        None => unchecked(entries),
    }
}

/// Prints a result in the format asked for.
pub(super) fn result(global: &Global, json: &impl Serialize, text: impl FnOnce() -> Vec<Line>) -> anyhow::Result<()> {
    match global.output {
        Format::Json => self::json(json),
        Format::Text => lines(text()),
        Format::Markdown => anyhow::bail!("this command has no markdown form: use -o text or -o json"),
    }
}

pub(super) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    // JSON allows some characters unescaped that a terminal would obey.
    let text = json_escaping(&text, |c| c > '~' && Line::is_unsafe(c));
    write(io::stdout().lock(), |out| writeln!(out, "{text}"))
}

pub(super) fn lines(lines: impl IntoIterator<Item = Line>) -> anyhow::Result<()> {
    styled(io::stdout().lock(), io::stdout().is_terminal(), lines)
}

/// For what accompanies a result, such as a review beside JSON.
pub(super) fn aside(lines: impl IntoIterator<Item = Line>) -> anyhow::Result<()> {
    styled(io::stderr().lock(), io::stderr().is_terminal(), lines)
}

pub(super) fn note(text: &str) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Draws on standard error if that is a terminal, and is cleared when it is dropped.
pub(super) fn progress_bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn styled(out: impl Write, is_terminal: bool, lines: impl IntoIterator<Item = Line>) -> anyhow::Result<()> {
    let coloured = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let columns = columns().filter(|_| is_terminal).unwrap_or(usize::MAX);
    write(out, |out| {
        for line in lines.into_iter().flat_map(|line| line.wrapped(columns)) {
            for span in line.spans() {
                match coloured && span.role != Role::Plain {
                    true => write!(out, "{}", style(span.role).apply(span.text()))?,
                    false => out.write_all(span.text().as_bytes())?,
                }
            }
            writeln!(out)?;
        }
        Ok(())
    })
}

/// A reader that has had enough, such as `head`, is no error.
fn write<W: Write>(out: W, print: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(out);
    match print(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The terminal's own colours, since printed text stands on the terminal's own background.
fn style(role: Role) -> ContentStyle {
    let plain = ContentStyle::new();
    match role {
        Role::Plain => plain,
        Role::Dim => plain.dim(),
        Role::Strong | Role::Heading => plain.bold(),
        Role::Key | Role::Hint | Role::Info => plain.dark_cyan(),
        Role::Good | Role::Added => plain.dark_green(),
        Role::Warning => plain.dark_yellow(),
        Role::Error | Role::Removed => plain.dark_red(),
        Role::AddedWord => plain.dark_green().reverse(),
        Role::RemovedWord => plain.dark_red().reverse(),
        Role::Manager(turn) => {
            [plain.dark_blue(), plain.dark_magenta(), plain.dark_green(), plain.dark_yellow()][turn % 4]
        }
    }
}
