//! The findings that need attention. One cause is one entry, however many places have it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Row, Sheet};
use crate::analysis::diagnose::Report;
use crate::analysis::finding::Finding;
use crate::model::object::{ObjectKey, stamp};
use crate::model::text::{Pattern, names_in};
use crate::ui::present::tree::KindNames;
use crate::ui::present::{Line, Role, count, findings};

/// Rows of the screen for one cause.
const LEAST_ROWS: usize = 2;
const MOST_ROWS: usize = 5;

static AGE: Pattern = Pattern::new(r"^(?:\d+[smhd])+$");

pub(super) struct Cause {
    /// The same from one diagnosis to the next.
    id: u64,
    /// Each resource that has it, with the index of its finding.
    places: Vec<(ObjectKey, usize)>,
}

/// In the order of the findings, so the worst comes first.
pub(super) fn causes(findings: &[Finding]) -> Vec<Cause> {
    let mut causes: Vec<Cause> = Vec::new();
    let (mut known, mut ids) = (HashMap::new(), HashSet::new());
    for (index, finding) in findings.iter().enumerate().filter(|(_, finding)| finding.is_alarm()) {
        let (likeness, places) = (likeness(finding), places(finding));
        let at = *known.entry(likeness).or_insert(causes.len());
        let places = places.into_iter().map(|key| (key, index));
        match causes.get_mut(at) {
            Some(cause) => cause.places.extend(places),
            None => {
                // Not from its words, which change when they hold a count.
                let mut id = stamp((finding.code, &finding.object));
                while !ids.insert(id) {
                    id = stamp(id);
                }
                causes.push(Cause { id, places: places.collect() });
            }
        }
    }
    causes
}

/// The resources that it bears on, the one at the top of its chain first. With none, its own object.
fn places(finding: &Finding) -> Vec<ObjectKey> {
    let mut keys = finding.affects.clone();
    let top = findings::path(finding).into_iter().next().map(|(key, _)| key);
    keys.sort_by_key(|key| Some(key) != top.as_ref());
    if keys.is_empty() { vec![finding.object.key()] } else { keys }
}

/// What a finding says, without its ages, its namespace, its resource's name and the names of Pods.
fn likeness(finding: &Finding) -> u64 {
    let object = finding.object.key();
    let resource = finding.affects.first().unwrap_or(&object);
    let pods = finding.related.iter().filter(|related| &*related.kind == "Pod").map(|pod| &*pod.name);
    let own: HashSet<_> = pods.chain(resource.namespace.as_deref()).collect();
    let words = names_in(&finding.summary).filter(|word| !own.contains(word) && !AGE.is_in(word));
    // A child is often named after its resource.
    let rest = |word| str::strip_prefix(word, &*resource.name).filter(|rest| rest.is_empty() || rest.starts_with('-'));
    let words: Vec<_> = words.map(|word| rest(word).unwrap_or(word)).collect();
    stamp((finding.code, finding.severity, &resource.kind, words))
}

/// The causes that fit in `room` rows, and a line that opens to the rest.
pub(super) fn lines(sheet: &mut Sheet, kinds: &KindNames, room: Option<usize>) -> Vec<Line> {
    let Some(judged) = sheet.judged else { return Vec::new() };
    let report = &judged.diagnosis.report;
    let passes = |(key, index): &&(ObjectKey, usize)| {
        report.findings.get(*index).is_some_and(|one| sheet.passes(|| format!("{key} {} {}", one.code, one.summary)))
    };
    let narrowed = judged.causes.iter().map(|cause| (cause.id, cause.places.iter().filter(passes).collect::<Vec<_>>()));
    let causes: Vec<_> = narrowed.filter(|(_, places)| !places.is_empty()).collect();
    let each = room.map_or(0, |room| room / causes.len().max(1)).clamp(LEAST_ROWS, MOST_ROWS);
    let fitting = room.filter(|room| causes.len() * each > *room).map(|room| (room.saturating_sub(2) / each).max(1));
    let mut lines = Vec::new();
    for (at, (id, places)) in causes.iter().enumerate() {
        if Some(at) == fitting {
            let title = Line::new(Role::Dim, count(causes.len() - at, "more cause"));
            let (title, is_open) = sheet.fold(stamp("more causes"), title);
            lines.push(title);
            if !is_open {
                break;
            }
        }
        // The worst is told more fully.
        let most_rows = if at == 0 { each.max(LEAST_ROWS + 1) } else { each };
        lines.extend(entry(sheet, kinds, report, *id, places, most_rows));
    }
    lines
}

/// `✗ Store shop/db and 29 more ▸ Secret login does not exist.`, and its places if it is open.
fn entry(
    sheet: &mut Sheet,
    kinds: &KindNames,
    report: &Arc<Report>,
    id: u64,
    places: &[&(ObjectKey, usize)],
    most_rows: usize,
) -> Vec<Line> {
    let mut found =
        places.iter().filter_map(|(key, index)| Some((key, *index, report.findings.get(*index)?))).peekable();
    let Some(&(key, index, finding)) = found.peek() else { return Vec::new() };
    let (more, is_open) = (places.len() - 1, places.len() > 1 && sheet.unfolded.contains(&id));
    let name = findings::mark(finding.severity).and(Role::Strong, kinds.name(key, None).text());
    let line = match more {
        0 => name.and(Role::Plain, findings::said_of(key, &finding.summary)),
        _ => {
            let name = name.and(Role::Strong, format!(" and {more} more "));
            name.then(Line::fold(is_open)).and(Role::Plain, &finding.summary)
        }
    };
    let row = |key: &ObjectKey, index, has_list| Row::Finding {
        report: report.clone(),
        index,
        resource: key.clone(),
        has_list,
    };
    let anchor = sheet.anchor(id, row(key, index, more > 0));
    let mut lines: Vec<_> =
        cut(line, sheet.columns, most_rows).into_iter().map(|line| line.at(anchor.clone())).collect();
    for (key, index, finding) in found.take_while(|_| is_open) {
        let anchor = sheet.anchor(stamp((id, key, &finding.object)), row(key, index, false));
        let name = Line::new(Role::Plain, "    ").then(findings::mark(finding.severity)).then(kinds.name(key, None));
        lines.push(name.at(anchor));
    }
    lines
}

/// At most so many rows of a line. What is cut is before the last row, since an error's cause stands at its end.
fn cut(line: Line, columns: usize, most_rows: usize) -> Vec<Line> {
    let end = line.tail(columns.saturating_sub(3));
    let mut rows = line.hanging(2).wrapped(columns);
    if rows.len() > most_rows {
        let words = end.text().split_once(' ').map_or(end.text().trim_start_matches('…'), |(_, words)| words);
        rows.truncate(most_rows - 1);
        rows.push(Line::new(Role::Dim, "  … ").and(Role::Plain, words));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::finding::{Code, Severity};
    use crate::model::object::{GroupKind, ObjectRef};

    fn missing(namespace: &str, store: &str, secret: &str) -> Finding {
        let object = ObjectRef::new(&ObjectKey::new(GroupKind::core("Secret"), Some(namespace), secret), "v1");
        let summary = format!("Secret {secret} does not exist in {namespace}, but is needed by Store {store}.");
        Finding {
            affects: vec![ObjectKey::new(GroupKind::new("db.example", "Store"), Some(namespace), store)],
            ..Finding::new(Code("missing-reference"), Severity::Error, object, summary, String::new())
        }
    }

    #[test]
    fn only_the_same_cause_is_counted_as_one() {
        let findings = [
            missing("shop", "db", "login"),
            missing("shop", "cache", "licence"),
            missing("mail", "spool", "login"),
            missing("shop", "east", "east-tls"),
            missing("mail", "west", "west-tls"),
            missing("mail", "north", "north-password"),
        ];
        let stores = |cause: &Cause| cause.places.iter().map(|(key, _)| &*key.name).collect::<Vec<_>>().join(" ");
        assert_eq!(
            causes(&findings).iter().map(stores).collect::<Vec<_>>(),
            ["db spool", "cache", "east west", "north"]
        );
    }
}
