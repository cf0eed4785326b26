//! The timeline as lines: when, what and who, and below that the fields.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::diff::{self, Layout};
use super::findings::some_of;
use super::{Anchor, Line, Role, count};
use crate::analysis::diff::{Change, changes};
use crate::analysis::logs::AuditedRequest;
use crate::analysis::store::View;
use crate::analysis::timeline::{Author, Timeline, TimelineRow, Transition, What};
use crate::model::fields::{FieldPath, ListKeys};
use crate::model::object::{Object, ObjectKey, age};
use crate::model::refusal::masked;

const INDENT: usize = 6;
/// The rest of a long change is for the diff of its two versions to show.
const MOST_CHANGES: usize = 6;
const MOST_LINES_OF_CHANGE: usize = 8;

/// Newest first. Every line is anchored to its row's index.
pub fn lines(timeline: &Timeline, now: Timestamp) -> Vec<Line> {
    if timeline.rows.is_empty() {
        return vec![Line::prose(Role::Dim, "Nothing has changed since watching began, and nothing tells of earlier.")];
    }
    let rows = timeline.rows.iter().enumerate();
    let mut lines: Vec<_> =
        rows.flat_map(|(index, one)| row(one, now).into_iter().map(move |line| line.at(Anchor::Item(index)))).collect();
    if timeline.omitted_rows > 0 {
        lines.push(Line::prose(Role::Dim, format!("Not shown: {}.", count(timeline.omitted_rows, "older row"))));
    }
    if timeline.omitted_pasts > 0 {
        let objects = count(timeline.omitted_pasts, "object");
        lines.push(Line::prose(
            Role::Dim,
            format!("Not shown: the earlier times of {objects}. Select one to see its own."),
        ));
    }
    lines
}

/// What changed from one version of an object to another.
pub fn between(view: &View, before: &Object, after: &Object, layout: Layout) -> Vec<Line> {
    let found = view.memo(("versions", before.content_stamp(), after.content_stamp()), || {
        let (before, after) = (before.value(), after.value());
        changes(&before, &after, &ListKeys::of([&before, &after]))
    });
    if found.is_empty() {
        return vec![Line::prose(Role::Dim, "No field differs between these versions.")];
    }
    diff::changes(&after.key, &found, layout)
}

fn row(row: &TimelineRow, now: Timestamp) -> Vec<Line> {
    let plain = |text: &str| Line::new(Role::Plain, text);
    let (title, details) = match &row.what {
        What::Changed { step, request } => changed(&row.object, step, request.as_ref()),
        What::Created { by, .. } => {
            let by = by.as_ref().map(|manager| format!(" by {}", manager.name)).unwrap_or_default();
            (Line::new(Role::Added, "created").and(Role::Plain, by), Vec::new())
        }
        What::Deleted(_) => (Line::new(Role::Removed, "deleted").and(Role::Dim, ", last state kept"), Vec::new()),
        What::Event(event) => {
            let (role, kind) = if event.warning { (Role::Warning, "warning") } else { (Role::Dim, "event") };
            let message = masked(&event.message);
            let message = some_of(&message.lines().collect::<Vec<_>>(), MOST_LINES_OF_CHANGE);
            let from = if event.reporter.is_empty() { String::new() } else { format!(" from {}", event.reporter) };
            let title = Line::new(role, format!("{kind} {}", event.reason)).and(Role::Dim, from);
            (title, message.iter().map(|text| plain(text).hanging(0)).collect())
        }
        What::Wrote { manager, fields } => {
            let holds = Line::new(Role::Dim, format!("holds {}", some_of(fields, 5).join(", "))).hanging(0);
            (plain(&format!("last written by {manager}")), vec![holds])
        }
        What::Revision { number, changes } => {
            (plain(&format!("is revision {number}")), fields(&row.object, changes.iter().map(|c| (c, Line::blank()))))
        }
        What::Audited(request) => {
            let part = request.subresource.as_ref().map(|part| format!(" of {part}")).unwrap_or_default();
            (plain(&format!("{}{part} by {}", request.verb, audited(request))), Vec::new())
        }
        What::Forgotten(changes) => {
            (Line::new(Role::Warning, format!("gap: {} no longer held", count(*changes, "older version"))), Vec::new())
        }
    };
    let repeats =
        if row.count > 1 { format!(", {} times in {}", row.count, age(row.first, row.last)) } else { String::new() };
    let head = Line::new(Role::Dim, format!("{:>4}  ", age(row.last, now))).and(Role::Strong, row.object.short());
    let head = head.and(Role::Plain, " ").then(title).and(Role::Info, repeats).hanging(INDENT);
    let indented = details.into_iter().map(|line| {
        let hang = line.hang.map(|hang| hang + INDENT);
        let mut line = plain(&" ".repeat(INDENT)).then(line);
        line.hang = hang;
        line
    });
    [head].into_iter().chain(indented).collect()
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
