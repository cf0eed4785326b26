//! The Pod templates that a workload has had, from its ReplicaSets or ControllerRevisions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{TimelineRow, What, missed, notes};
use crate::analysis::desired;
use crate::analysis::projects::helm;
use crate::analysis::store::{Query, Unchecked, View};
use crate::model::fields::{FieldPath, ManagedEntry, Ownership};
use crate::model::object::{GroupKind, Name, Object, ObjectKey};

/// A controller makes a revision within this time of the write that asked for it.
const PROMPTLY: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug)]
pub struct RolloutStep {
    pub number: i64,
    /// The revision whose template it went back to. No object keeps the time of that, so the row has the latest possible.
    pub back_to: Option<i64>,
    pub by: Option<String>,
}

/// What a ReplicaSet or a ControllerRevision holds.
struct KeptTemplate {
    stamp: u64,
    /// A rollback gives an old object the newest number. Only a ReplicaSet keeps those that it had before.
    numbers: Vec<i64>,
    template: Value,
    created: Timestamp,
    written: Option<Timestamp>,
    /// When a rollout took its last Pod away.
    replaced: Option<Timestamp>,
}

pub fn is_revision(object: &Object) -> bool {
    object.kind().is("apps", "ReplicaSet") || object.kind().is("apps", "ControllerRevision")
}

/// Each revision against the one before it. Those of one workload come oldest first.
pub fn rollouts(view: &View, workloads: &[Arc<Object>], unchecked: &mut Vec<Unchecked>) -> Vec<TimelineRow> {
    let mut lists: BTreeMap<Query, HashMap<Name, Vec<Arc<Object>>>> = BTreeMap::new();
    let mut rows = Vec::new();
    for workload in workloads.iter().filter(|one| one.kind().is_workload() && one.generation != Some(1)) {
        let kind = if workload.kind().is("apps", "Deployment") { "ReplicaSet" } else { "ControllerRevision" };
        let by_owner =
            lists.entry(Query::new(GroupKind::apps(kind), workload.namespace())).or_insert_with_key(|query| {
                let mut by_owner = HashMap::<_, Vec<_>>::new();
                let listing = view.list(query.clone());
                let what = format!("the {kind}s in {}", workload.namespace().unwrap_or_default());
                unchecked.extend(missed(what, listing.gap.as_ref()));
                for revision in listing.objects {
                    let owner = revision.controller().map(|owner| owner.uid.clone());
                    owner.into_iter().for_each(|owner| by_owner.entry(owner).or_default().push(revision.clone()));
                }
                by_owner
            });
        let revisions = by_owner.get(&workload.uid).filter(|revisions| revisions.len() > 1).into_iter().flatten();
        let kept = revisions.filter_map(|one| Option::clone(&view.memo(one.content_stamp(), || read(one))));
        rows.extend(of_workload(view, workload, &kept.collect::<Vec<_>>()));
    }
    rows
}

fn of_workload(view: &View, workload: &Object, kept: &[Arc<KeptTemplate>]) -> Vec<TimelineRow> {
    let mut sequence: BTreeMap<i64, &KeptTemplate> = BTreeMap::new();
    sequence.extend(kept.iter().flat_map(|one| one.numbers.iter().map(move |number| (*number, &**one))));
    for one in kept.iter().filter(|one| one.numbers.len() == 1) {
        // One that is older than a lower number has had a place before that.
        let first_later = kept.iter().filter(|other| other.created > one.created).flat_map(|it| &it.numbers).min();
        if let Some(later) = first_later.filter(|later| Some(*later) < one.numbers.first()) {
            sequence.entry(later.saturating_sub(1)).or_insert(one);
        }
    }
    let sequence = Vec::from_iter(sequence);
    let mut writer = None;
    if sequence.len() > 1 {
        let read = || last_holder(&workload.value(), &["spec", "template"]);
        writer = Option::clone(&view.memo(("template", workload.content_stamp()), read));
    }
    let mut next = writer.as_ref().and_then(|entry| entry.time).unwrap_or(view.now());
    let mut rows = Vec::new();
    for [(_, before), (number, after)] in sequence.array_windows().rev() {
        let first = sequence.iter().find(|(_, one)| one.stamp == after.stamp).map(|(first, _)| *first);
        let back_to = first.filter(|first| first < number);
        let bounds = [after.written, before.replaced, Some(next)].into_iter().flatten();
        let floor = before.created.max(after.created);
        let at = if back_to.is_some() { bounds.min().unwrap_or(next).max(floor) } else { after.created };
        // Only the latest write is known.
        let by = writer.take().filter(|entry| entry.time.is_some_and(|time| time.duration_until(at).abs() <= PROMPTLY));
        let step = RolloutStep { number: *number, back_to, by: by.map(|entry| entry.manager.name) };
        let notes = view.memo((before.stamp, after.stamp), || notes::of_templates(&before.template, &after.template));
        rows.push(TimelineRow {
            notes: Vec::clone(&notes),
            ..TimelineRow::once(&workload.key, at, What::Rollout(step))
        });
        next = at;
    }
    rows.reverse();
    rows
}

/// Gives a rollback the time of the Helm rollback that made it. `rows` are as [`rollouts`] gives them.
pub(super) fn date_rollbacks(rows: &mut [TimelineRow], releases: &[TimelineRow]) {
    let mut previous: Option<(ObjectKey, Timestamp)> = None;
    for row in rows {
        let floor = previous.filter(|(key, _)| *key == row.object).map(|(_, at)| at);
        let made_it = |release: &&TimelineRow| {
            helm::is_rollback(&release.message)
                && (floor < Some(release.last) && release.last <= row.last)
                && release.notes.iter().any(|note| note.object.as_ref() == Some(&row.object))
        };
        if let Some(at) = releases.iter().find(made_it).map(|release| release.last)
            && let What::Rollout(step @ RolloutStep { back_to: Some(_), by: None, .. }) = &mut row.what
        {
            (row.first, row.last, step.by) = (at, at, Some(helm::MANAGER.to_owned()));
        }
        previous = Some((row.object.clone(), row.last));
    }
}

fn last_holder(value: &Value, path: &[&str]) -> Option<ManagedEntry> {
    let ownership = Ownership::of(value);
    ownership.holders_within(&FieldPath::of(path.iter().copied())).into_iter().max_by_key(|entry| entry.time).cloned()
}

fn read(object: &Object) -> Option<Arc<KeptTemplate>> {
    let value = object.value();
    let annotation = |name: &str| object.annotation(&format!("deployment.kubernetes.io/{name}")).unwrap_or_default();
    let annotated = [annotation("revision-history"), annotation("revision")].join(",");
    let numbers = annotated.split(',').filter_map(|number| number.parse().ok()).chain(value["revision"].as_i64());
    let template = desired::template_in(value.get("data").unwrap_or(&value));
    let holder = last_holder(&value, if value["revision"].is_null() { &["spec"] } else { &["revision"] });
    let written = holder.and_then(|entry| entry.time);
    let is_replaced = value["spec"]["replicas"] == 0 && annotation("desired-replicas") != "0";
    Some(Arc::new(KeptTemplate {
        stamp: object.content_stamp(),
        numbers: numbers.collect(),
        template,
        created: object.created?,
        written,
        replaced: written.filter(|_| is_replaced),
    }))
}
