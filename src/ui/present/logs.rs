//! Logs as lines: the end of a container's, and what an operator logged about a family, errors first.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Line, Role, count};
use crate::analysis::diagnose::Inputs;
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::logs::{self, Digest, Level, Logged};
use crate::model::refusal::{Named, Refusal, masked};

use crate::analysis::family::{Family, PodSecrets};
use crate::analysis::store::{Log, LogSource, View};
use crate::model::object::{Object, age};
use crate::model::text::{names_in, shortened};

/// The most records in each section of the narrowed view.
const MOST_ERRORS: usize = 50;
const MOST_OTHERS: usize = 200;
/// The most records of a Pod's log, unless every line is asked for.
const MOST_OF_POD: usize = 500;
const MAX_RECORD: usize = 8 << 10;

/// A record of a container's log, safe to show.
struct ShownRecord {
    level: Option<Level>,
    about: Named,
    has_refusal: bool,
    text: String,
}

struct FamilyNames<'a> {
    namespace: Option<&'a str>,
    own: HashSet<&'a str>,
}

impl FamilyNames<'_> {
    /// A record that names no resource is about the operator as a whole, which matters when it is an error.
    fn take_in(&self, about: &Named, text: &str, is_error: bool) -> bool {
        let is_elsewhere = about.namespace.as_deref().zip(self.namespace).is_some_and(|(its, ours)| its != ours);
        match &about.name {
            Some(name) => !is_elsewhere && self.own.contains(name.as_str()),
            None => is_error || names_in(text).any(|word| self.own.contains(word)),
        }
    }
}

/// With `every_line`, the whole log in order.
pub fn of_operators(
    view: &View,
    family: &Family,
    operators: &[Arc<Operator>],
    inputs: &Inputs,
    every_line: bool,
) -> Vec<Line> {
    let names = FamilyNames {
        namespace: family.root().namespace.as_deref(),
        own: family.own().map(|object| object.name()).collect(),
    };
    let mut lines = Vec::new();
    for (title, digest) in [("--logs", &inputs.logs), ("--audit-log", &inputs.audit)] {
        if let Some(digest) = digest {
            let refused = refusals(view, digest, &names, every_line);
            lines
                .push(Line::new(Role::Heading, title).and(Role::Dim, format!("  {}", count(digest.records, "record"))));
            lines.extend(or_else(refused, "No refusal in it is about this family."));
            lines.push(Line::blank());
        }
    }
    if operators.is_empty() {
        lines.push(Line::prose(
            Role::Dim,
            "No operator was found for this kind, so there is no log to follow. Pass a saved one with --logs.",
        ));
    }
    for operator in operators {
        let sources = operator.log_sources(view);
        if sources.is_empty() {
            let why = operator.pods(view).gap.map_or_else(
                || "has no Pod that has started".to_owned(),
                |gap| format!("has Pods that cannot be listed: {gap}"),
            );
            lines.push(Line::prose(Role::Warning, format!("{} {why}", operator.object)));
        }
        for source in &sources {
            lines.push(title(source));
            match view.log(source) {
                Ok(log) => lines.extend(container(view, source, log, &names, every_line)),
                Err(gap) if gap.failure().is_none() => lines.push(Line::new(Role::Dim, gap.word())),
                Err(gap) => lines
                    .push(Line::prose(Role::Warning, format!("Cannot be read ({gap}). Pass a saved log with --logs."))),
            }
            lines.push(Line::blank());
        }
    }
    lines
}

pub fn title(source: &LogSource) -> Line {
    let previous = if source.previous { ", previous run" } else { "" };
    Line::new(Role::Heading, format!("{}/{}", source.pod, source.container)).and(Role::Warning, previous)
}

/// Oldest first. Any program may print the password that it was given, so the values of the Pod's Secrets are masked.
pub fn of_pod(view: &View, pod: &Arc<Object>, source: &LogSource, every_line: bool) -> Vec<Line> {
    let mut secrets = PodSecrets::of(view, pod);
    let log = match view.log(source) {
        _ if view.is_loading() => return vec![Line::new(Role::Dim, "Loading…")],
        Ok(log) => log,
        Err(gap) => return vec![Line::prose(Role::Warning, format!("This log cannot be read ({gap})."))],
    };
    let stamps = secrets.stamps.clone();
    let mut mask = |text: &str| secrets.masked(&masked(text));
    let most = if every_line { usize::MAX } else { MOST_OF_POD };
    let mut records = Vec::new();
    for chunk in log.chunks().collect::<Vec<_>>().into_iter().rev() {
        let entries = view.memo((chunk, &stamps), || entries(chunk, &mut mask));
        for entry in entries.iter().rev() {
            if records.len() == most {
                records.push(vec![Line::new(Role::Dim, "Earlier records are left out.")]);
                return records.into_iter().rev().flatten().collect();
            }
            records.push(shown(entry, &entry.text, usize::MAX));
        }
    }
    or_else(records.into_iter().rev().flatten().collect(), "The log is empty.")
}

fn or_else(lines: Vec<Line>, nothing: &str) -> Vec<Line> {
    if lines.is_empty() { vec![Line::prose(Role::Dim, nothing)] } else { lines }
}

fn container(view: &View, source: &LogSource, log: &Log, names: &FamilyNames, every_line: bool) -> Vec<Line> {
    // Chunks never change, so a log that grows costs only its new ones.
    let chunks: Vec<_> = log
        .chunks()
        .map(|chunk| view.memo(chunk, || entries(chunk, |text| shortened(&masked(text), MAX_RECORD))))
        .collect();
    let all = chunks.iter().flat_map(|entries| entries.iter());
    if every_line {
        return or_else(all.flat_map(|entry| shown(entry, &entry.text, usize::MAX)).collect(), "The log is empty.");
    }
    let is_error = |entry: &ShownRecord| entry.level >= Some(Level::Warning);
    let ours =
        all.rev().filter(|entry| !entry.has_refusal && names.take_in(&entry.about, &entry.text, is_error(entry)));
    let (errors, others): (Vec<_>, Vec<_>) = ours.partition(|entry| is_error(entry));
    let mut lines =
        Digest::of_container(view, source).map(|digest| refusals(view, &digest, names, false)).unwrap_or_default();
    for (title, entries, most) in [("Errors and warnings", errors, MOST_ERRORS), ("Other lines", others, MOST_OTHERS)] {
        if !entries.is_empty() {
            let part = if entries.len() > most { format!(", {most} of {}", entries.len()) } else { String::new() };
            lines.push(Line::new(Role::Strong, title).and(Role::Dim, format!("  newest first{part}")));
            lines.extend(entries.into_iter().take(most).flat_map(|entry| shown(entry, &in_brief(&entry.text), 1)));
        }
    }
    or_else(lines, "Nothing in it is about this family.")
}

fn entries(chunk: &str, mut mask: impl FnMut(&str) -> String) -> Vec<ShownRecord> {
    let mut entries = Vec::new();
    // Reading from memory cannot fail.
    let _ = logs::records(chunk.as_bytes(), |record| {
        entries.push(ShownRecord {
            level: record.level(),
            about: record.about(),
            has_refusal: Refusal::parse(record.text).is_some(),
            text: mask(record.text),
        });
    });
    entries
}

/// A JSON record as its time, level and message, and then the fields that not every record about a resource has.
fn in_brief(text: &str) -> String {
    const FIRST: [&str; 6] = ["ts", "time", "timestamp", "level", "msg", "message"];
    const ROUTINE: [&str; 8] = [
        "controller",
        "controllerGroup",
        "controllerKind",
        "namespace",
        "reconcileID",
        "logger",
        "caller",
        "stacktrace",
    ];
    let Ok(Value::Object(fields)) = text.parse() else { return text.to_owned() };
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', " "));
    let kind = fields.get("controllerKind").and_then(Value::as_str);
    let is_news = |key: &str| !FIRST.contains(&key) && !ROUTINE.contains(&key) && Some(key) != kind;
    let rest = fields.iter().filter(|(key, _)| is_news(key)).map(|(key, value)| format!("{key}={}", plain(value)));
    FIRST.iter().filter_map(|key| fields.get(*key)).map(plain).chain(rest).collect::<Vec<_>>().join(" ")
}

fn shown(entry: &ShownRecord, text: &str, most_lines: usize) -> Vec<Line> {
    let role = match entry.level {
        Some(Level::Error) => Role::Error,
        Some(Level::Warning) => Role::Warning,
        Some(Level::Debug) => Role::Dim,
        Some(Level::Info) | None => Role::Plain,
    };
    let line =
        move |(index, text)| if index == 0 { Line::new(role, text).hanging(2) } else { Line::new(Role::Dim, text) };
    text.lines().take(most_lines).enumerate().map(line).collect()
}

fn refusals(view: &View, digest: &Digest, names: &FamilyNames, of_all: bool) -> Vec<Line> {
    let is_ours = |seen: &&Logged| {
        let named = if seen.about.name.is_some() { &seen.about } else { &seen.said.object };
        of_all
            || names.take_in(named, "", true)
            || names.take_in(&seen.said.object, "", false) && seen.about.name.is_none()
    };
    let mut refused: Vec<_> = digest.refusals.iter().rev().filter(is_ours).collect();
    refused.sort_by_key(|seen| seen.recovered);
    let describe = |seen: &Logged| {
        let last = seen.last.map(|last| format!(", last {} ago", age(last, view.now()))).unwrap_or_default();
        let by =
            seen.request.as_ref().map(|request| format!(", {} by {}", request.verb, request.user)).unwrap_or_default();
        let (role, mark, outcome) =
            if seen.recovered { (Role::Dim, "✓", ", then a success") } else { (Role::Error, "✗", "") };
        let heading = Line::new(role, format!("{mark} Refused {}", count(seen.count, "time")))
            .and(Role::Dim, format!("{last}{by}{outcome}"));
        let words = seen.said.text.lines().map(|line| {
            let role = match line.chars().next() {
                Some('-') => Role::Removed,
                Some('+') => Role::Added,
                _ => Role::Plain,
            };
            Line::new(role, format!("  {line}")).hanging(2)
        });
        [heading].into_iter().chain(words).collect::<Vec<_>>()
    };
    refused.into_iter().take(if of_all { usize::MAX } else { MOST_ERRORS }).flat_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::in_brief;

    #[test]
    fn a_structured_record_loses_only_its_routine_fields() {
        let record = r#"{"level":"error","ts":"12:00","msg":"no update","controllerKind":"Bus","Bus":{"name":"a"},
            "reconcileID":"1f","error":"disk\nfull","stacktrace":"main.go:1"}"#;
        assert_eq!(in_brief(record), "12:00 error no update error=disk full");
        assert_eq!(in_brief("{cut short"), "{cut short");
    }
}
