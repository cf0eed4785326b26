//! The ends of containers' logs, from files of their own or from `cluster-info dump`'s output.

use std::io::{self, Write};
use std::sync::Arc;

use super::lines::Lines;
use super::redaction::Redactor;
use super::text::{Sink, TextPiece};
use crate::analysis::store::LogSource;
use crate::model::object::secret::LogScrubber;

/// How much of the end of each log is kept. A dump may have thousands.
pub(super) const MAX_BYTES: usize = 1 << 20;

pub(super) const START: &str = "==== START logs for container ";

/// Keeps the end of what is written to it.
#[derive(Default)]
pub(super) struct LogEnd(Vec<u8>);

impl Write for LogEnd {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > 4 * MAX_BYTES {
            self.0.drain(..self.0.len() - MAX_BYTES);
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LogEnd {
    /// The last whole lines, with Secret values masked. Tools put kubectl's complaint where a log could not be read.
    pub fn text(&self) -> Option<Arc<str>> {
        if self.0.starts_with(b"Request log error: ") || self.0.starts_with(b"Error from server") {
            return None;
        }
        let end = self.0.split_at(self.0.len().saturating_sub(MAX_BYTES)).1;
        let partial = memchr::memchr(b'\n', end).filter(|_| end.len() == MAX_BYTES).map_or(0, |at| at + 1);
        let end = end.split_at(partial).1;
        let masked = Redactor::Any.masked(end);
        let text = String::from_utf8_lossy(masked.as_deref().unwrap_or(end));
        let mut scrubber = LogScrubber::default();
        Some(text.lines().map(|line| scrubber.line(line) + "\n").collect::<String>().into())
    }
}

/// Reads from a line that begins with [`START`] to the one that ends that log.
pub(super) fn read_section(lines: &mut Lines, sink: &mut Sink) -> io::Result<()> {
    let (title, first_line) = (String::from_utf8_lossy(lines.text()).trim_end().to_owned(), lines.number);
    let last_line = title.replacen("START", "END", 1);
    let last_line = memchr::memmem::Finder::new(&last_line);
    let mut log = LogEnd::default();
    let end = loop {
        lines.end_piece();
        lines.advance()?;
        let end = last_line.find(lines.text());
        log.write_all(lines.text().split_at(end.unwrap_or(lines.text().len())).0)?;
        if end.is_some() || lines.text().is_empty() {
            break end;
        }
    };
    if let Some((source, text)) = titled(&title).zip(log.text()) {
        sink(first_line, TextPiece::Log(source, text))?;
    }
    match end {
        Some(_) => lines.advance(),
        None => Err(io::Error::other(format!("line {first_line}: the log that starts there is cut off"))),
    }
}

fn titled(title: &str) -> Option<LogSource> {
    let (container, pod) = title.strip_prefix(START)?.strip_suffix(" ====")?.split_once(" of pod ")?;
    let (namespace, pod) = pod.split_once('/')?;
    Some(LogSource { namespace: namespace.into(), pod: pod.into(), container: container.into(), previous: false })
}
