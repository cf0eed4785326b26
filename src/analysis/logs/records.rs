//! Joins a log's lines into records: an error's diff or stack trace belongs to the line above it.

use std::io::{self, Read};

use super::LogRecord;
use super::lines::each_line;

const MAX_RECORD: usize = 128 << 10;
/// `2027-01-01T05:27:49.123456789Z` and a space, which `kubectl logs --timestamps` puts first.
const STAMP: usize = 31;

const OPENINGS: [&str; 17] = [
    "{\"",
    "time=",
    "ts=",
    "level=",
    "\"level\"=",
    "\"ts\"=",
    "\"msg\"=",
    "\x1b[",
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

/// Calls `take` with each record of a log in any format.
pub fn records(input: impl Read, mut take: impl FnMut(LogRecord<'_>)) -> io::Result<()> {
    let (mut text, mut stamp, mut framed) = (String::new(), String::new(), false);
    let mut flush = |text: &str, stamp: &str| {
        if !text.is_empty() {
            take(LogRecord { text: text.trim_end(), stamp });
        }
    };
    each_line(input, MAX_RECORD, |line| {
        let (line_stamp, line) = without_prefixes(line);
        let opens = opens_record(line);
        // In a format that we do not know, only a line's shape says that it continues another.
        let continues = || {
            framed
                || line.is_empty()
                || text.ends_with(['\n', ':'])
                || CONTINUATIONS.iter().any(|start| line.starts_with(start))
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

/// The kubelet's timestamp, and the line as the container wrote it.
fn without_prefixes(line: &str) -> (&str, &str) {
    let line = line.strip_prefix("[pod/").and_then(|rest| rest.split_once("] ")).map_or(line, |(_, rest)| rest);
    match line.split_at_checked(STAMP) {
        Some((stamp, rest)) if stamp.ends_with("Z ") && stamp.as_bytes().get(19) == Some(&b'.') => {
            // The files on a node have the stream's name next.
            let rest = ["stdout F ", "stderr F "].iter().find_map(|stream| rest.strip_prefix(stream)).unwrap_or(rest);
            (stamp.trim_end(), rest)
        }
        _ => ("", line),
    }
}

fn opens_record(line: &str) -> bool {
    let digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    let line = line.strip_prefix('[').unwrap_or(line);
    match line.as_bytes() {
        [first, ..] if first.is_ascii_digit() => true,
        [b'I' | b'W' | b'E' | b'F', a, b, c, d, b' ', ..] if digits(&[*a, *b, *c, *d]) => true,
        [b'\t' | b' ', ..] | [] => false,
        _ => OPENINGS.iter().any(|start| line.starts_with(start)),
    }
}
