//! Joins a log's lines into records: an error's diff or stack trace belongs to the line above it.

use std::borrow::Cow;
use std::io::{self, Read};

use super::lines::each_line;
use super::{Level, LogRecord};
use crate::model::text::Pattern;

const MAX_RECORD: usize = 128 << 10;

const OPENINGS: [&str; 16] = [
    "{\"",
    "time=",
    "ts=",
    "level=",
    "\"level\"=",
    "\"ts\"=",
    "\"msg\"=",
    "ERROR",
    "WARN",
    "INFO",
    "DEBUG",
    "TRACE",
    "FATAL",
    "Error",
    "panic: ",
    "fatal error: ",
];
const CONTINUATIONS: [&str; 9] = [" ", "\t", "- ", "+ ", "* ", "@@", "conflicts with", "{APIGroups", "Caused by"];

const ANSIBLE: [&str; 4] = ["fatal: [", "failed: [", "An exception occurred during task", "...ignoring"];

/// Calls `take` with each record of a log in any format.
pub fn records(input: impl Read, mut take: impl FnMut(LogRecord<'_>)) -> io::Result<()> {
    let (mut text, mut stamp, mut framed) = (String::new(), String::new(), false);
    let mut flush = |text: &str, stamp: &str| {
        if !text.is_empty() {
            take(LogRecord { text: text.trim_end(), stamp });
        }
    };
    each_line(input, MAX_RECORD, |line| {
        let LogRecord { stamp: line_stamp, text: line } = LogRecord::of_line(line);
        let is_coloured = line.starts_with('\x1b');
        let line = &*without_colours(line);
        // An error may quote the output of a program that it ran.
        let is_quoted = framed
            && line.starts_with("Error")
            && LogRecord { text: &text, stamp: "" }.level() == Some(Level::Error)
            && !text.starts_with("Error");
        // Ansible prints what a task did, in colour, below the record that says that it failed.
        let is_task = || ANSIBLE.iter().any(|start| line.starts_with(start));
        let opens = (is_coloured && !is_task()) || (opens_record(line) && !is_quoted);
        // In a format that we do not know, only a line's shape says that it continues another.
        let continues = || {
            framed
                || line.is_empty()
                || text.ends_with(['\n', ':'])
                || LogRecord { text: line, stamp: "" }.is_indented()
        };
        if !opens && !text.is_empty() && text.len() < MAX_RECORD && continues() {
            text.push('\n');
        } else {
            flush(&text, &stamp);
            text.clear();
            line_stamp.clone_into(&mut stamp);
            framed = opens;
        }
        text.push_str(line);
    })?;
    flush(&text, &stamp);
    Ok(())
}

/// Colours cut a field's name from its value. A JSON log has them escaped.
pub(super) fn without_colours(line: &str) -> Cow<'_, str> {
    static COLOUR: Pattern = Pattern::new(r"(?:\x1b|\\u001[bB])\[[0-9;]*[mK]");
    if memchr::memchr2(0x1b, b'\\', line.as_bytes()).is_none() || !COLOUR.is_in(line) {
        return Cow::Borrowed(line);
    }
    let (mut plain, mut from) = (String::with_capacity(line.len()), 0);
    for colour in COLOUR.all(line) {
        plain.push_str(line.get(from..colour.span().start).unwrap_or_default());
        from = colour.span().end;
    }
    Cow::Owned(plain + line.get(from..).unwrap_or_default())
}

impl<'a> LogRecord<'a> {
    /// Parts the runtime's timestamp from the line as the container wrote it.
    pub fn of_line(line: &'a str) -> Self {
        let line = line.strip_prefix("[pod/").and_then(|rest| rest.split_once("] ")).map_or(line, |(_, rest)| rest);
        if let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..] = line.as_bytes() {
            let (stamp, text) = line.split_once(' ').unwrap_or((line, ""));
            // The files on a node have the stream's name next.
            if let Some(text) = ["stdout F ", "stderr F "].iter().find_map(|stream| text.strip_prefix(stream)) {
                return Self { stamp, text };
            }
            // The kubelet gives all nine digits of the fraction, in the node's zone.
            if let Some([b'Z'] | [b'+' | b'-', _, _, b':', _, _]) = stamp.as_bytes().get(29..) {
                return Self { stamp, text };
            }
        }
        Self { stamp: "", text: line }
    }

    /// Whether its shape alone says that it belongs to the line above.
    pub fn is_indented(&self) -> bool {
        CONTINUATIONS.iter().any(|start| self.text.starts_with(start))
    }
}

fn opens_record(line: &str) -> bool {
    let digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    let line = line.strip_prefix('[').unwrap_or(line);
    match line.as_bytes() {
        [first, ..] if first.is_ascii_digit() => true,
        [b'I' | b'W' | b'E' | b'F', a, b, c, d, b' ', ..] if digits(&[*a, *b, *c, *d]) => true,
        [b'D' | b'I' | b'W' | b'E' | b'C', b' ', a, b, c, d, ..] if digits(&[*a, *b, *c, *d]) => true,
        [b'\t' | b' ', ..] | [] => false,
        _ => OPENINGS.iter().any(|start| line.starts_with(start)),
    }
}
