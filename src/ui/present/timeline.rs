//! The timeline as lines and as JSON: when, what and who, and below that the changes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::diff::{self, Layout};
use super::findings::some_of;
use super::{Anchor, Line, Role, count};
use crate::analysis::diff::Change;
use crate::analysis::logs::AuditedRequest;
use crate::analysis::store::{Catalog, View};
use crate::analysis::timeline::{
    self, Alteration, Author, ChangeNote, ReleaseComparison, ReleaseStep, RolloutStep, Timeline, TimelineRow, Topic,
    Transition, What,
};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, Object, ObjectKey, age, text};
use crate::model::text::shortened;

/// The rest of a long change is for the diff of its two versions to show.
const MOST_CHANGES: usize = 6;
const MOST_LINES_OF_CHANGE: usize = 8;
/// Unless everything is asked for: so many notes of one sort, and so many bytes of a message.
const MOST_ALIKE: usize = 3;
const LONGEST_MESSAGE: usize = 280;

#[derive(Clone, Copy)]
pub enum Clock {
    /// Ages as of this time, the newest first.
    Ages(Timestamp),
    /// Dates and times, the oldest first.
    Utc,
}

/// Every line of a row is anchored to its index. `hint` may say how to see the routine rows.
pub fn lines(timeline: &Timeline, clock: Clock, hint: &str) -> Vec<Line> {
    let mut rows: Vec<_> = timeline.rows.iter().enumerate().collect();
    if matches!(clock, Clock::Utc) {
        rows.reverse();
    }
    let (mut lines, mut day) = (Vec::new(), String::new());
    for (index, one) in rows {
        let time = match clock {
            Clock::Ages(now) => format!("{:>4}  ", age(one.last, now)),
            Clock::Utc => {
                let date = one.last.strftime("%Y-%m-%d, UTC").to_string();
                lines.extend((date != day).then(|| Line::new(Role::Heading, &date)));
                day = date;
                one.last.strftime("%H:%M:%S  ").to_string()
            }
        };
        lines.extend(row(one, &time, timeline.folded.is_none()).into_iter().map(|line| line.at(Anchor::Item(index))));
    }
    let mut remark = |text: String| lines.push(Line::prose(Role::Dim, text));
    if timeline.rows.is_empty() {
        remark("Nothing tells of a change in this time.".to_owned());
    }
    if let Some(folded) = timeline.folded.filter(|folded| *folded > 0) {
        remark(format!("Not shown: {}.{hint}", count(folded, "routine row")));
    }
    if timeline.omitted_rows > 0 {
        remark(format!("Not shown: {}.", count(timeline.omitted_rows, "older row")));
    }
    if timeline.omitted_pasts > 0 {
        remark(format!("Not shown: the earlier times of {}.", count(timeline.omitted_pasts, "object")));
    }
    [lines, super::unchecked(&timeline.unchecked)].concat()
}

/// The oldest row first.
pub fn to_json(timeline: &Timeline, catalog: &Catalog) -> Value {
    let entry = |row: &TimelineRow| {
        let (word, title, _) = described(row);
        let changes = match &row.what {
            What::Changed { step, .. } => step.edits.iter().map(|edit| ChangeNote::of_field(&edit.change)).collect(),
            _ => row.notes.clone(),
        };
        let mut entry = json!({
            "time": row.last, "firstTime": row.first, "count": row.count, "type": word, "routine": row.is_routine,
            "object": catalog.reference(&row.object), "summary": format!("{} {title}", subject(row)),
            "message": row.message, "changes": changes,
        });
        let more = match &row.what {
            What::Rollout(step) => json!({"revision": step.number, "rollbackTo": step.back_to, "manager": step.by}),
            What::Release(ReleaseStep { revision, .. }) => {
                json!({"release": revision.name, "revision": revision.number, "status": revision.status})
            }
            What::Wrote { manager, .. } | What::Created { by: Some(manager), .. } => json!({"manager": manager.name}),
            What::Began { code, .. } => json!({"code": code}),
            _ => json!({}),
        };
        json_patch::merge(&mut entry, &more);
        entry
    };
    json!({
        "rows": timeline.rows.iter().rev().map(entry).collect::<Vec<_>>(),
        "omitted": {"routineRows": timeline.folded.unwrap_or(0), "olderRows": timeline.omitted_rows, "objects": timeline.omitted_pasts},
        "unchecked": timeline.unchecked,
    })
}

/// What changed from one version of an object to another.
pub fn between(view: &View, before: &Object, after: &Object, layout: Layout) -> Vec<Line> {
    let found = timeline::between(view, before, after);
    if found.is_empty() {
        return vec![Line::prose(Role::Dim, "No field differs between these versions.")];
    }
    diff::changes(&after.key, &found, layout)
}

/// Two revisions of a Helm release: the notes, and then each manifest's fields.
pub fn comparison(comparison: &ReleaseComparison, layout: Layout) -> Vec<Line> {
    let mut lines =
        vec![Line::prose(Role::Heading, format!("{}, against revision {}", comparison.to, comparison.from.number))];
    lines.extend(comparison.notes.iter().map(note));
    for (key, changes) in &comparison.objects {
        lines.extend([Line::blank(), Line::prose(Role::Strong, key.to_string())]);
        lines.extend(diff::changes(key, changes, layout));
    }
    lines.extend((lines.len() == 1).then(|| Line::prose(Role::Dim, "Nothing differs between these revisions.")));
    lines
}

pub fn comparison_json(comparison: &ReleaseComparison, catalog: &Catalog) -> Value {
    let ReleaseComparison { from, to, notes, objects } = comparison;
    let object = |(key, changes): &(ObjectKey, Vec<Change>)| json!({"object": catalog.reference(key), "changes": changes.iter().map(ChangeNote::of_field).collect::<Vec<_>>()});
    json!({
        "release": to.name, "namespace": to.namespace, "from": from.number, "to": to.number,
        "changes": notes, "objects": objects.iter().map(object).collect::<Vec<_>>(),
    })
}

fn row(row: &TimelineRow, time: &str, is_whole: bool) -> Vec<Line> {
    let (_, title, mut details) = described(row);
    let (most_alike, longest) = if is_whole { (usize::MAX, usize::MAX) } else { (MOST_ALIKE, LONGEST_MESSAGE) };
    let message = some_of(&row.message.lines().collect::<Vec<_>>(), MOST_LINES_OF_CHANGE);
    details.extend(message.iter().map(|text| Line::prose(Role::Plain, shortened(text, longest))));
    // The versions of a release are in its title.
    let sorts = row.notes.chunk_by(|a, b| (a.topic, a.alteration) == (b.topic, b.alteration));
    for alike in sorts.filter(|alike| alike.iter().all(|note| note.topic > Topic::App)) {
        details.extend(notes(alike, most_alike));
    }
    let is_repeated = row.count > 1 + row.others.len() as u64;
    let repeats =
        if is_repeated { format!(", {} times in {}", row.count, age(row.first, row.last)) } else { String::new() };
    let head = Line::new(Role::Dim, time).and(Role::Strong, subject(row));
    let head = head.and(Role::Plain, " ").then(title).and(Role::Info, repeats).hanging(time.len());
    // A field's change has an indent of its own.
    let indent = time.len() + if matches!(row.what, What::Changed { .. }) { 0 } else { 2 };
    let indented = details.into_iter().map(|line| {
        let hang = line.hang.map(|hang| hang + indent);
        let mut line = Line::new(Role::Plain, " ".repeat(indent)).then(line);
        line.hang = hang;
        line
    });
    [head].into_iter().chain(indented).collect()
}

fn subject(row: &TimelineRow) -> String {
    match &row.what {
        What::Release(step) => format!("Helm release {}", step.revision.name),
        What::Began { code, .. } => format!("✗ {code}"),
        _ if !row.others.is_empty() => format!("{} and {}", row.object.short(), count(row.others.len(), "other Pod")),
        _ if row.object.kind == GroupKind::crd() => format!("CRD {}", row.object.name),
        _ => row.object.short(),
    }
}

/// Its type in JSON, what follows its subject, and the lines below that.
fn described(row: &TimelineRow) -> (&'static str, Line, Vec<Line>) {
    let plain = |text: String| Line::new(Role::Plain, text);
    let by = |name: Option<&String>| name.map(|name| format!(" by {name}")).unwrap_or_default();
    let (word, title) = match &row.what {
        What::Changed { step, request } => {
            let (title, details) = changed(&row.object, step, request.as_ref());
            return ("changed", title, details);
        }
        What::Wrote { manager, is_of_spec: true, .. } if !row.object.kind.is_workload() => {
            ("written", plain(format!("spec written by {}", manager.name)))
        }
        What::Wrote { manager, fields, .. } => {
            let holds = Line::prose(Role::Dim, format!("holds {}", some_of(fields, 5).join(", ")));
            return ("written", plain(format!("last written by {manager}")), vec![holds]);
        }
        What::Created { by: manager, .. } => {
            ("created", Line::new(Role::Added, "created").and(Role::Plain, by(manager.as_ref().map(|it| &it.name))))
        }
        What::Deleted(_) => ("deleted", Line::new(Role::Removed, "deleted").and(Role::Dim, ", last state kept")),
        What::Event(event) => {
            let (role, kind) = if event.warning { (Role::Warning, "warning") } else { (Role::Dim, "event") };
            let from = if event.reporter.is_empty() { String::new() } else { format!(" from {}", event.reporter) };
            ("event", Line::new(role, format!("{kind} {}", event.reason)).and(Role::Dim, from))
        }
        What::Conditions(states) => ("condition", plain(format!("became {}", states.join(", ")))),
        What::Rollout(RolloutStep { number, back_to: None, by: manager }) => {
            ("rollout", plain(format!("changed to revision {number}{}", by(manager.as_ref()))))
        }
        What::Rollout(RolloutStep { number, back_to: Some(old), by: manager }) => {
            let title = plain(format!("put back to revision {old}{}, as revision {number}", by(manager.as_ref())));
            ("rollout", title.and(Role::Dim, if manager.is_some() { "" } else { " (then or earlier)" }))
        }
        What::Release(ReleaseStep { revision, chart, .. }) => {
            let status = if revision.is_unfinished() { format!(" {}", revision.status) } else { String::new() };
            let change = |topic, name: &str| {
                let note = row.notes.iter().find(|note| note.topic == topic)?;
                Some(format!(", {name} {} → {}", text(note.before.as_ref()?), text(note.after.as_ref()?)))
            };
            let chart = change(Topic::Chart, "chart").or(chart.as_ref().map(|chart| format!(", chart {chart}")));
            let title = plain(format!("revision {}", revision.number)).and(Role::Error, status);
            ("release", title.and(Role::Plain, String::from_iter(chart.into_iter().chain(change(Topic::App, "app")))))
        }
        What::Began { is_first_sight, .. } => {
            ("finding", Line::new(Role::Error, if *is_first_sight { "was first seen here" } else { "began here" }))
        }
        What::Audited(request) => {
            let part = request.subresource.as_ref().map(|part| format!(" of {part}")).unwrap_or_default();
            ("audit", plain(format!("{}{part} by {}", request.verb, audited(request))))
        }
        What::Forgotten(changes) => {
            ("gap", Line::new(Role::Warning, format!("gap: {} no longer held", count(*changes, "older version"))))
        }
    };
    (word, title, Vec::new())
}

fn note(note: &ChangeNote) -> Line {
    let role = match note.alteration {
        Alteration::LeftBehind => Role::Warning,
        Alteration::Removed => Role::Removed,
        Alteration::Changed => Role::Plain,
        Alteration::Added => Role::Added,
    };
    Line::new(role, note.to_string()).hanging(2)
}

/// Notes of one sort. Objects share a line.
fn notes(alike: &[ChangeNote], most: usize) -> Vec<Line> {
    if let Some(first) = alike.first().filter(|first| first.topic == Topic::Object) {
        let names = some_of(&Vec::from_iter(alike.iter().map(|note| &note.name)), most.saturating_add(1));
        return vec![note(&ChangeNote { name: names.join(", "), ..first.clone() })];
    }
    let shown = if alike.len() > most.saturating_add(1) { most } else { alike.len() };
    let more = (alike.len() > shown).then(|| Line::new(Role::Dim, format!("  and {} more", alike.len() - shown)));
    alike.iter().take(shown).map(note).chain(more).collect()
}

fn changed(key: &ObjectKey, step: &Transition, request: Option<&AuditedRequest>) -> (Line, Vec<Line>) {
    if step.is_routine() && step.continuous {
        let names = step.edits.iter().map(|edit| edit.change.path.segments().iter().take(2).cloned().collect());
        let names = Vec::from_iter(names.collect::<BTreeSet<FieldPath>>());
        return (Line::new(Role::Dim, format!("changed {}", some_of(&names, 2).join(" "))), Vec::new());
    }
    let mut authors = step.edits.iter().map(|edit| &edit.author);
    let main = authors.clone().find(|author| matches!(author, Author::Sure(_)));
    let main = main.or_else(|| authors.find(|author| author.manager().is_some())).unwrap_or(&Author::Unknown);
    let title = match request {
        _ if step.edits.is_empty() => Line::new(Role::Dim, "written, with no value changed"),
        _ if !step.continuous => Line::new(Role::Warning, "gap: changed while it was not watched"),
        Some(request) => Line::new(Role::Plain, format!("changed by {}", audited(request))),
        None => Line::new(Role::Plain, format!("changed {}", by(main))),
    };
    let note = |author: &Author| match author == main || request.is_some() {
        true => Line::blank(),
        false => Line::new(Role::Dim, format!("  {}", by(author))),
    };
    (title, fields(key, step.edits.iter().map(|edit| (&edit.change, note(&edit.author)))))
}

fn by(author: &Author) -> String {
    match author {
        Author::Sure(manager) => format!("by {manager}"),
        Author::Likely(manager) => format!("probably by {manager}"),
        Author::Unknown => "by an unknown writer".to_owned(),
    }
}

fn audited(request: &AuditedRequest) -> String {
    format!("{} as {} (audit log)", request.user, request.manager)
}

fn fields<'a>(key: &ObjectKey, changes: impl ExactSizeIterator<Item = (&'a Change, Line)>) -> Vec<Line> {
    let more = changes.len().saturating_sub(MOST_CHANGES);
    let mut lines = Vec::new();
    for (change, note) in changes.take(MOST_CHANGES) {
        let all = diff::change(key, change, note, Layout::Unified);
        let cut = all.len().saturating_sub(MOST_LINES_OF_CHANGE);
        lines.extend(all.into_iter().take(MOST_LINES_OF_CHANGE));
        lines.extend((cut > 0).then(|| Line::new(Role::Dim, format!("  and {}", count(cut, "more line")))));
    }
    lines.extend((more > 0).then(|| Line::new(Role::Dim, format!("and {}", count(more, "more field")))));
    lines
}
