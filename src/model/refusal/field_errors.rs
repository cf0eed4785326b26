//! The list of field errors that follows `is invalid:`.

use super::SpecDiff;
use super::secrets::without_received_values;
use crate::model::fields::FieldPath;
use crate::model::text::{Pattern, shortened};

const MAX_ERRORS: usize = 32;
const MAX_VALUE: usize = 16 << 10;
const MAX_DETAIL: usize = 400;

static HEAD: Pattern = Pattern::new(
    r"(?:^\s*\[?|,\ |\n\*\ )(?<path>[\w<][^\s:,]*|\[\]|):\ (?<type>Invalid value|Forbidden|Required value|Unsupported value|Duplicate value|Too long|Too short|Too many|Too few|Not found|Internal error)(?::\ )?",
);
static IMMUTABLE: Pattern = Pattern::new(
    r"(?ix) immutable | may\ not\ (?:change|be\ (?:changed|updated|modified)) | (?:cannot|can\ not|can't|must\ not|not\ allowed\ to)\ (?:change|be\ (?:changed|updated|modified))
    | updates\ to\ .*\ are\ forbidden | can\ not\ be\ less\ than\ (?:previous|status) | self\ ==\ oldSelf | may\ not\ add\ or\ remove\ containers
    | existing\ toleration\ can\ not",
);
static EXPECTED_TYPE: Pattern = Pattern::new(r"must be of type (?<type>[\w,]+)");

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldError {
    /// As the server wrote it: list items by index, and the root where it named none.
    pub path: FieldPath,
    pub problem: FieldProblem,
    /// What was submitted, in Go's syntax or as JSON. It may hold environment values: compare it, never show it.
    pub value: Option<String>,
    /// The server's reason, such as `field is immutable`.
    pub detail: String,
    /// Pods and claims name only `spec`, and add a diff.
    pub diff: Option<SpecDiff>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FieldProblem {
    Immutable,
    /// The schema has no such field.
    Unknown,
    WrongType {
        expected: String,
    },
    Required,
    TooLong,
    /// Anything else, such as a value outside an enum, or a CEL rule's own words.
    Other,
}

impl FieldError {
    pub(super) fn new(path: &str, problem: FieldProblem, detail: &str) -> Self {
        let path = if matches!(path, "<nil>" | "[]") { FieldPath::root() } else { path.parse().unwrap_or_default() };
        let detail = shortened(&without_received_values(detail), MAX_DETAIL);
        Self { path, problem, value: None, detail, diff: None }
    }

    /// The fields at fault, as exactly as the text alone tells them.
    pub fn paths(&self) -> Vec<FieldPath> {
        match &self.diff {
            Some(diff) => diff.changes(None, None).into_iter().map(|change| change.path).collect(),
            None => vec![self.path.clone()],
        }
    }

    pub(super) fn without_values(self) -> Self {
        Self { value: None, ..self }
    }
}

/// The errors at the start of `text`, and how many bytes they take.
pub(super) fn parse(text: &str) -> (Vec<FieldError>, usize) {
    let heads: Vec<_> = HEAD.all(text).take(MAX_ERRORS).collect();
    let ends = heads.iter().skip(1).map(|next| next.span().start).chain([text.len()]);
    let (mut errors, mut length) = (Vec::new(), 0);
    for (head, end) in heads.iter().zip(ends) {
        let (path, kind) = (head.get("path").unwrap_or_default(), head.get("type").unwrap_or_default());
        // A gap means that the list has ended, and this head belongs to some other text.
        if head.span().start > length + 2 {
            break;
        }
        let body = text.get(head.span().end..end).unwrap_or_default();
        let has_value = matches!(kind, "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found");
        let (value, rest) = body.split_at_checked(if has_value { value_length(body) } else { 0 }).unwrap_or_default();
        let line = rest.lines().next().unwrap_or_default();
        let detail = line.trim_start_matches(": ").trim_end_matches(['.', ' ']);
        let detail = if text.starts_with('[') && end == text.len() { without_list_end(detail) } else { detail };
        let mut error = FieldError::new(path, problem(path, kind, value, detail), detail);
        error.value = has_value.then(|| shortened(value, MAX_VALUE));
        length = head.span().end + value.len() + line.len();
        if let Some((diff, diff_length)) = SpecDiff::parse(&error.path, rest).filter(|_| kind == "Forbidden") {
            (error.diff, length) = (Some(diff), head.span().end + diff_length);
        }
        if !detail.starts_with("some validation rules were not checked") {
            errors.push(error);
        }
    }
    (errors, length)
}

fn without_list_end(detail: &str) -> &str {
    detail
        .rsplit_once(']')
        .filter(|(before, _)| before.matches('[').count() <= before.matches(']').count())
        .map_or(detail, |(before, _)| before)
}

fn problem(path: &str, kind: &str, value: &str, detail: &str) -> FieldProblem {
    // Events are cut at 1 KiB, in the middle of the value. Only immutability quotes these fields whole.
    let cut_short =
        detail.is_empty() && value.contains('{') && matches!(path, "spec.template" | "spec.selector" | "spec");
    if let Some(expected) = EXPECTED_TYPE.first(detail).and_then(|found| found.owned("type")) {
        return FieldProblem::WrongType { expected };
    }
    match kind {
        "Required value" => FieldProblem::Required,
        "Too long" => FieldProblem::TooLong,
        _ if cut_short || IMMUTABLE.is_in(detail) => FieldProblem::Immutable,
        _ => FieldProblem::Other,
    }
}

/// The length of the Go or JSON value at the start of `text`: all of its line, if it was cut short.
pub(super) fn value_length(text: &str) -> usize {
    let (mut depth, mut quoted) = (0_usize, false);
    for (at, pair) in text.as_bytes().windows(2).enumerate() {
        match pair {
            [b'"', _] => quoted = !quoted,
            _ if quoted => {}
            [b'{' | b'[' | b'(', _] => depth += 1,
            [b'}' | b']' | b')', _] => depth = depth.saturating_sub(1),
            b": " | [b'\n', _] if depth == 0 => return at,
            _ => {}
        }
    }
    // Unescaping made the quotes inside strings look like their ends, so the count can be off.
    ["}: ", "\": "].iter().find_map(|end| text.rfind(end)).map_or(text.len(), |at| at + 1)
}
