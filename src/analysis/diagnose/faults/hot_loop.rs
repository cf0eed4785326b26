//! `hot-loop`: one manager rewrites an object again and again, and gets nowhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::analysis::diagnose::evidence::edits;
use crate::analysis::diagnose::evidence::edits::{EditHistory, TimedEdit};
use crate::analysis::diagnose::facts::is_older;
use crate::analysis::diagnose::faults::{Manual, Rule, operator_duplicated};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::logs::Write;
use crate::analysis::store::Seen;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, State};
use crate::model::text::Pattern;

pub const CODE: Code = Code("hot-loop");

pub struct HotLoop;

impl Rule for HotLoop {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "The generation or the resourceVersion of an object climbs, and nothing else changes.",
            means: "One manager writes the object again and again, and makes no progress.",
            action: "Check that only one copy of the operator runs. Then go back to an earlier image, and report the \
                bug.",
            found: &[
                "While watching: 5 writes at most 1.5 s apart, or 8 writes to the spec at most a minute apart. They \
                    must bring only a new time, id or order, or an old value.",
                "While watching: the object is created 3 times in 2 minutes.",
                "In an audit log: 30 writes in 30 s.",
                "A status that counts up is progress. Scaling is not judged.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        // Kubernetes' own controllers only follow what is done to the object above.
        let is_follower = |object: &Object| {
            object.kind().is("apps", "ReplicaSet")
                && object.controller().is_some_and(|owner| owner.group_kind().is_built_in())
        };
        let histories = context.histories().iter().filter(|history| !is_follower(&history.object));
        let watched =
            histories.filter_map(|history| rewritten(context, history).or_else(|| recreated(context, history)));
        let writes = edits::audited(context, SignedDuration::from_mins(1));
        watched.chain(writes.iter().filter_map(|(object, writes)| audited(object, writes))).collect()
    }
}

/// So many writes, this far apart on average, are a loop. A status heartbeat is slower than the first.
const QUICK: (usize, SignedDuration) = (5, SignedDuration::from_millis(1500));
const SLOW: (usize, SignedDuration) = (8, SignedDuration::from_secs(60));
const RECREATIONS: (usize, SignedDuration) = (3, SignedDuration::from_secs(60));
const AUDITED: (usize, SignedDuration) = (30, SignedDuration::from_secs(1));

/// Times, and ids that are new each time.
static NOISE: Pattern = Pattern::new(
    r"\d{4}-\d\d-\d\d[T ]|\d\d:\d\d:\d\d(?:\.\d+)?|\b1\d{9}(?:\d{3}){0,3}\b(?:\.\d+)?|(?i:\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b[0-9a-f]{12,}\b)",
);
static TALLY: Pattern = Pattern::new(r"(?i)reconcil|attempt|retr(?:y|ies)|resourceVersion|sync.?count|nonce");

/// Whether the latest of these times are as many and as close as the limit says.
fn is_rapid(times: &[Timestamp], (count, pause): (usize, SignedDuration)) -> bool {
    let latest = times.len().checked_sub(count).and_then(|start| times.get(start)).zip(times.last());
    let allowed = pause.saturating_mul(i32::try_from(count.saturating_sub(1)).unwrap_or(i32::MAX));
    latest.is_some_and(|(first, last)| last.duration_since(*first) <= allowed)
}

fn rewritten(context: &Context, history: &EditHistory) -> Option<Finding> {
    let fields = history.by_field();
    let is_idle = |(step, edit): TimedEdit| {
        let turns = fields.get(&edit.change.path).map(Vec::as_slice).unwrap_or_default();
        let mut earlier = turns.iter().take_while(|(other, _)| !std::ptr::eq(*other, step));
        let is_contested = turns
            .iter()
            .filter_map(|(_, other)| other.author.name())
            .any(|name| edit.author.name().is_some_and(|own| own != name));
        let is_repeat = earlier.any(|(_, other)| other.change.before() == edit.change.after());
        !is_contested && is_pointless(&edit.change.path, edit.change.before(), edit.change.after(), is_repeat)
    };
    let mut by_writer: BTreeMap<&str, Vec<Vec<TimedEdit>>> = BTreeMap::new();
    for step in &history.steps {
        let turns = step.edits.iter().filter(|edit| !history.is_routine(&edit.change.path)).map(|edit| (&**step, edit));
        // Each change of the spec moves this along, whatever the change was worth.
        let turns: Vec<_> =
            turns.filter(|(_, edit)| !edit.change.path.to_string().ends_with("bservedGeneration")).collect();
        let writer = turns.iter().find_map(|(_, edit)| edit.author.manager().or(edit.former.first()));
        // An autoscaler follows its load up and down.
        let writer = writer.filter(|writer| writer.subresource.as_deref() != Some("scale"));
        if let Some(writer) = writer.filter(|_| turns.iter().copied().all(is_idle)) {
            by_writer.entry(&writer.name).or_default().push(turns);
        }
    }
    let (writer, writes) = by_writer.into_iter().max_by_key(|(_, writes)| writes.len())?;
    let times: Vec<_> = writes.iter().filter_map(|turns| Some(turns.first()?.0.at)).collect();
    let latest = writes.last()?;
    let paths: Vec<_> = latest.iter().map(|(_, edit)| edit.change.path.clone()).collect();
    let is_in_spec = paths.iter().any(|path| path.is_under(&["spec"]));
    let (first, last) = (*times.first()?, *times.last()?);
    if !(is_rapid(&times, QUICK) || is_in_spec && is_rapid(&times, SLOW)) || is_older(context, Some(last), SLOW.1 * 2) {
        return None;
    }
    // While Pods are replaced one by one, a status rightly goes back and forth.
    let has_moved = |pod: &Arc<Object>| {
        let versions = context.view.history().track(&pod.key).into_iter().flat_map(|track| &track.versions);
        pod.kind().is_pod() && versions.into_iter().any(|version| (first..=last).contains(&version.at))
    };
    if paths.iter().all(|path| path.is_under(&["status"])) && context.descendants(&history.object.key).any(has_moved) {
        return None;
    }
    let summary = format!(
        "{writer} is in a loop: it rewrote {} of {} {}, with nothing to show for it.",
        words::listed(paths.iter().map(words::field)),
        history.object.key.short(),
        edits::pace(times.len(), first, last)
    );
    let next = match paths.iter().all(|path| path.is_under(&["status"])) {
        true => {
            "Each write wakes the operator for the next. It should write its status only when something has changed. Report it, or go back to an image without the fault. Keep the CRDs: older ones can drop values."
        }
        false => {
            "The operator never finds the object as it wants it, or two copies of it disagree. Check that only one runs, then report it or go back to an earlier image. Keep the CRDs: older ones can drop values."
        }
    };
    let rivals =
        context.resource_of(&history.object.key).and_then(|resource| operator_duplicated::rivals(context, resource));
    Some(Finding {
        waits_on: Vec::from_iter(rivals.map(|_| Goal::Write(history.object.key.clone()))),
        managers: vec![writer.to_owned()],
        evidence: writes
            .iter()
            .rev()
            .take(2)
            .rev()
            .filter_map(|turns| Some(edits::evidence(context, *turns.first()?)))
            .collect(),
        identity: Identity::of((writer, history.object.kind(), &paths)),
        fields: paths,
        ..Finding::new(CODE, Severity::Warning, history.object.reference(), summary, next.to_owned())
    })
}

/// Progress is a number that moves or a word that is new. A fresh time, another order or an old value is none.
fn is_pointless(path: &FieldPath, before: Option<&Value>, after: Option<&Value>, is_repeat: bool) -> bool {
    let name = path.last().and_then(|last| last.as_field()).unwrap_or_default();
    let (before, after) = match (before, after) {
        (None, None) => return true,
        // A gauge goes up and down by itself.
        (Some(Value::Number(_)), Some(after @ Value::Number(_))) if path.is_under(&["status"]) => {
            let is_clock =
                ["time", "last", "stamp"].iter().any(|word| name.to_lowercase().contains(word)) || name.ends_with("At");
            return TALLY.is_in(name) || is_clock && NOISE.is_in(after.to_string());
        }
        (Some(before), Some(after)) => (before, after),
        _ => return is_repeat,
    };
    let quiet = |value: &Value| {
        let mut parts: Vec<_> = value
            .as_array()
            .map_or_else(|| vec![value.to_string()], |items| items.iter().map(Value::to_string).collect());
        for part in &mut parts {
            let noise: Vec<_> = NOISE.all(part).map(|found| found.span()).collect();
            noise.into_iter().rev().for_each(|span| part.replace_range(span, ""));
        }
        parts.sort();
        parts
    };
    let is_stepping = before.is_number() && path.is_under(&["spec"]);
    let is_report = path.is_under(&["status"])
        || ["progress", "percent", "offset"].iter().any(|word| name.to_lowercase().contains(word));
    is_repeat || TALLY.is_in(name) || quiet(before) == quiet(after) || !(is_report || is_stepping)
}

fn recreated(context: &Context, history: &EditHistory) -> Option<Finding> {
    let object = &history.object;
    let births = history.track.versions.iter().filter(|version| version.seen == Seen::Created);
    let times: Vec<_> = births.map(|version| version.at).collect();
    let (first, last) = (*times.first()?, *times.last()?);
    // A StatefulSet makes its Pods again under the same names.
    let is_operators = object.owners.iter().all(|owner| !owner.group_kind().is_built_in());
    if !is_operators || !is_rapid(&times, RECREATIONS) || is_older(context, Some(last), RECREATIONS.1 * 2) {
        return None;
    }
    let managers: Vec<_> =
        context.ownership(object).entries().iter().take(1).map(|entry| entry.manager.name.clone()).collect();
    let by = managers.first().map(|name| format!(" by {name}")).unwrap_or_default();
    let summary =
        format!("{} was deleted and made again{by} {}.", object.key.short(), edits::pace(times.len(), first, last));
    let next = "A deletion leaves no name. Pass --audit-log to see who deletes it.".to_owned();
    Some(Finding { managers, ..Finding::new(CODE, Severity::Warning, object.reference(), summary, next) })
}

fn audited(object: &Object, writes: &[&Write]) -> Option<Finding> {
    let latest = &writes.last()?.request;
    // The log does not show whether a status counts up.
    if latest.subresource.is_some() && object.health.state == State::Progressing {
        return None;
    }
    let own = writes.iter().filter(|write| write.request.user == latest.user);
    let times: Vec<_> = own.filter_map(|write| write.time).collect();
    let pace = edits::pace(times.len(), *times.first()?, *times.last()?);
    let summary = format!("{} seems to be in a loop: it wrote {} {pace}.", latest.manager, object.key.short());
    let next = "Pass --watch-for 10s to see which fields it rewrites.".to_owned();
    is_rapid(&times, AUDITED).then(|| Finding {
        certainty: Certainty::Inferred,
        managers: vec![latest.manager.clone()],
        evidence: vec![Evidence::new(ReadFrom::Audit, format!("{} by {}", latest.verb, latest.user))],
        identity: Identity::of((&latest.user, object.kind())),
        ..Finding::new(CODE, Severity::Warning, object.reference(), summary, next)
    })
}
