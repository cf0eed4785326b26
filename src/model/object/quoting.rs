//! Lines, blocks and strings in a text that was escaped any number of times, found without unescaping it.
//!
//! Each layer of escaping doubles the backslashes. So a line break's *depth*, its number of backslashes, is 0, 1, 2
//! or 4, and a quote's is 0, 1, 3 or 7.

use std::ops::Range;

/// The marks of a diff count as indent.
pub(super) fn is_indent(c: char) -> bool {
    c != '\n' && c.is_whitespace() || c == '+' || c == '-'
}

pub(super) fn from(text: &str, start: usize) -> &str {
    text.get(start..).unwrap_or_default()
}

pub(super) fn until(text: &str, end: usize) -> &str {
    text.get(..end).unwrap_or_default()
}

fn backslashes(text: &str) -> usize {
    text.len() - text.trim_start_matches('\\').len()
}

/// Where in its line something stands that has only indent before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Margin {
    pub indent: usize,
    /// The depth of the line break above.
    pub depth: usize,
}

/// The margin of what follows `before`, if that is the first thing in its line.
pub(super) fn margin(before: &str) -> Option<Margin> {
    let above = before.trim_end_matches(is_indent);
    let indent = from(before, above.len()).chars().count();
    if above.is_empty() || above.ends_with('\n') {
        return Some(Margin { indent, depth: 0 });
    }
    let escape = above.strip_suffix('n')?;
    let run = escape.len() - escape.trim_end_matches('\\').len();
    (run > 0).then(|| Margin { indent, depth: 1 << run.trailing_zeros() })
}

/// Where the first line of a text ends, and where the next one starts. The string that holds the lines may end first.
pub(super) fn line_end(text: &str, depth: usize) -> (usize, Option<usize>) {
    if depth == 0 {
        return text.find('\n').map_or((text.len(), None), |end| (end, Some(end + 1)));
    }
    let (mut run, mut is_quoted) = (0, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\n' => return (at, None),
            b'n' if run % (2 * depth) == depth => return (at - depth, Some(at + 1)),
            // Python leaves double quotes as they are inside single ones.
            b'"' if run == 0 => {
                if !is_quoted && text.as_bytes().get(at + 1).is_none_or(|next| b" ,}])\n".contains(next)) {
                    return (at, None);
                }
                is_quoted = !is_quoted;
            }
            b'"' if run < depth => return (at - run, None),
            _ => {}
        }
        run = if byte == b'\\' { run + 1 } else { 0 };
    }
    (text.len(), None)
}

/// The lines that stand indented under one which ends where `text` starts, without the indent of the first.
pub(super) fn block(text: &str, indent: usize) -> Option<Range<usize>> {
    let rest = text.trim_start_matches([' ', '\t', '\r']);
    let rest = from(rest, backslashes(rest)).strip_prefix('r').filter(|_| rest.starts_with('\\')).unwrap_or(rest);
    let depth = backslashes(rest);
    let lines = from(rest, depth).strip_prefix(if depth == 0 { '\n' } else { 'n' })?;
    let (mut next, mut found) = (Some(text.len() - lines.len()), None::<Range<usize>>);
    while let Some(start) = next {
        let (length, below) = line_end(from(text, start), depth);
        let line = until(from(text, start), length);
        let content = line.trim_start_matches(is_indent);
        if !line.trim().is_empty() && content.trim_start_matches('\\') != "r" {
            let blank = line.len() - content.len();
            if until(line, blank).chars().count() <= indent {
                break;
            }
            found = Some(found.map_or(start + blank, |found| found.start)..start + length);
        }
        next = below.map(|below| start + below);
    }
    found
}

/// The inside of the quoted string that a text starts with, and where it ends. One that was cut off ends with its line.
pub(super) fn string(text: &str) -> Option<(Range<usize>, usize)> {
    let depth = backslashes(text);
    let quote = text.as_bytes().get(depth).filter(|byte| b"\"'`".contains(byte))?;
    let (mut run, mut bytes) = (0, text.bytes().enumerate().skip(depth + 1).peekable());
    while let Some((at, byte)) = bytes.next() {
        if byte == b'\n' {
            return Some((depth + 1..at, at));
        }
        // YAML and SQL double a single quote to escape it.
        if byte == *quote
            && (run % (2 * depth + 2) == depth || run < depth)
            && bytes.next_if(|(_, next)| byte == b'\'' && *next == byte).is_none()
        {
            return Some((depth + 1..at - run.min(depth), at + 1));
        }
        run = if byte == b'\\' { run + 1 } else { 0 };
    }
    Some((depth + 1..text.len(), text.len()))
}
