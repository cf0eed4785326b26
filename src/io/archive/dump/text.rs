//! One file of a dump as a stream of pieces. It may hold any number of kubectl's outputs, as JSON or YAML, with logs
//! and other text between them.

use std::io::{self, BufRead};
use std::sync::{Arc, LazyLock};

use regex::{Regex, bytes};

use super::lines::Lines;
use super::redaction::Redactor;
use super::{json, logs, yaml};
use crate::analysis::store::LogSource;

pub(super) enum TextPiece<'a> {
    /// JSON: a member of the list that the next `Document` is the rest of.
    Item(&'a [u8]),
    /// JSON, without the members that came as `Item`s.
    Document(&'a [u8]),
    Log(LogSource, Arc<str>),
    /// Why something is left out. It never quotes the text.
    Flaw(String),
}

/// Takes each piece, with the line that it starts on.
pub(super) type Sink<'a> = dyn FnMut(usize, TextPiece) -> io::Result<()> + 'a;

pub(super) const NO_OBJECTS: &str =
    "it is a table or a description, which has no whole objects: use `kubectl get -o yaml`";

pub(super) fn read(input: &mut dyn BufRead, redactor: Redactor, sink: &mut Sink) -> io::Result<()> {
    let mut lines = Lines::new(input, redactor)?;
    while !lines.text().is_empty() {
        match if lines.is_at_start { LineKind::of(lines.text()) } else { LineKind::Blank } {
            LineKind::Blank => lines.advance()?,
            LineKind::LogTitle => logs::read_section(&mut lines, sink)?,
            LineKind::Table => {
                sink(lines.number, TextPiece::Flaw(NO_OBJECTS.to_owned()))?;
                skip_table(&mut lines)?;
            }
            LineKind::Separator | LineKind::Stray => {
                ensure_text(lines.text(), lines.number)?;
                pass(lines.text(), lines.number, sink)?;
                lines.advance()?;
            }
            _ => {
                let read = if json::starts(&mut lines)? { json::read } else { yaml::read };
                read(&mut lines, sink)?;
            }
        }
    }
    Ok(())
}

/// Whether a file starts as kubectl's output does, after any prompts and headings. An audit log does not count.
pub(super) fn starts_with_objects(head: &str) -> bool {
    static START: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let remarks = r"(\s|([#$+]|==|---|kubectl |oc |Warning: |Error from server|No resources|[EIW][0-9]{4} ).*\n)*";
        Regex::new(&format!(r#"^{remarks}((- )?|[\s{{\[]*"?)((apiVersion|kind|items)"?:|==== START logs)"#)).ok()
    });
    START.as_ref().is_some_and(|start| start.is_match(head)) && !head.contains(r#""apiVersion":"audit.k8s.io/"#)
}

/// The first line that is one of kubectl's output, as YAML or JSON.
pub(super) fn first_object_line(input: &mut dyn BufRead) -> io::Result<Option<usize>> {
    static KEY: LazyLock<Option<bytes::Regex>> =
        LazyLock::new(|| bytes::Regex::new(r#"^(\s*(- )?apiVersion: |(\s*|[{\[].*)"apiVersion":)"#).ok());
    let mut lines = Lines::new(input, Redactor::Any)?;
    while !lines.text().is_empty() {
        if lines.is_at_start && KEY.as_ref().is_some_and(|key| key.is_match(lines.text())) {
            return Ok(Some(lines.number));
        }
        lines.end_piece();
        lines.advance()?;
    }
    Ok(None)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind<'a> {
    /// Or a comment.
    Blank,
    Separator,
    /// It opens a map or a list at the left margin.
    Bracket,
    /// A key at the left margin. A bare one has its value on the lines below.
    Key {
        name: &'a [u8],
        is_bare: bool,
    },
    /// An item of a list, in this column.
    Dash(usize),
    /// Anything else that is part of a document.
    Inner,
    LogTitle,
    /// The start of a table or a description.
    Table,
    /// Such as a heading, a prompt or what kubectl wrote to standard error.
    Stray,
}

impl<'a> LineKind<'a> {
    pub fn of(line: &'a [u8]) -> Self {
        let indent = line.iter().take_while(|byte| **byte == b' ').count();
        match line.split_at(indent).1 {
            [] | [b'\n' | b'#', ..] => Self::Blank,
            [b'-', b' ' | b'\n', ..] => Self::Dash(indent),
            _ if indent > 0 => Self::Inner,
            [b'\t' | b'}' | b']', ..] => Self::Inner,
            [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => Self::Separator,
            [b'{', ..] | [b'['] | [b'[', b'{' | b'[' | b']' | b'"' | b' ' | b'\n', ..] => Self::Bracket,
            _ if line.starts_with(logs::START.as_bytes()) => Self::LogTitle,
            _ if is_table(line) => Self::Table,
            _ if line.starts_with(b"Warning: ") || is_error(line) => Self::Stray,
            _ => Self::key(line).unwrap_or(Self::Stray),
        }
    }

    fn key(line: &'a [u8]) -> Option<Self> {
        let length = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_./\"'<".contains(byte)).count();
        let (name, rest) = line.split_at(length);
        let value = rest.strip_prefix(b":").filter(|value| value.first().is_none_or(u8::is_ascii_whitespace))?;
        Some(Self::Key { name, is_bare: value.trim_ascii().is_empty() })
    }
}

/// Passes over a line that is in no document. It is named if it shows that objects are missing.
pub(super) fn pass(line: &[u8], number: usize, sink: &mut Sink) -> io::Result<()> {
    let flaw = if is_error(line) {
        "kubectl wrote an error there in place of objects"
    } else if memchr::memmem::find(line, b"apiVersion").is_some() && !line.starts_with(b"Warning: ") {
        "other text stands before the object on its line"
    } else {
        return Ok(());
    };
    sink(number, TextPiece::Flaw(flaw.to_owned()))
}

pub(super) fn ensure_text(line: &[u8], number: usize) -> io::Result<()> {
    if line.contains(&0) {
        return Err(io::Error::other(format!("line {number}: this is binary, or UTF-16 with no byte order mark")));
    }
    Ok(())
}

fn is_error(line: &[u8]) -> bool {
    let starts = ["error: ", "Error from server", "Unable to connect to the server", "The connection to the server"];
    starts.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether this is how `kubectl get` starts a table, or `kubectl describe` an object.
pub(super) fn is_table(line: &[u8]) -> bool {
    ["NAME  ", "NAMESPACE  ", "LAST SEEN  ", "Name:  "].iter().any(|start| line.starts_with(start.as_bytes()))
}

fn skip_table(lines: &mut Lines) -> io::Result<()> {
    loop {
        lines.advance()?;
        match LineKind::of(lines.text()) {
            LineKind::Bracket | LineKind::Key { name: b"apiVersion" | b"kind", .. } | LineKind::LogTitle => {
                return Ok(());
            }
            _ if lines.text().is_empty() => return Ok(()),
            _ => {}
        }
    }
}
