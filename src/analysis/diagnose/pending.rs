//! What is pending although nothing stores it: refused writes, a generation that waits, and values that children lack.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired::inferred::{self, Pair};
use crate::analysis::desired::{Comparison, DesiredSource, client_side};
use crate::analysis::diagnose::evidence::{Channel, RefusedWrite, attribute, collect, liveness, submitted};
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::diagnose::{Context, facts, verdict, words};
use crate::analysis::diff::{Change, changes};
use crate::analysis::finding::{Finding, Goal};
use crate::analysis::timeline;
use crate::model::fields::{FieldPath, ListKeys, ManagedEntry};
use crate::model::object::{Object, ObjectKey};

/// A writer that holds more fields than this may have changed any one of them.
const MOST_HELD: usize = 8;

pub(super) fn of(context: &Context, findings: &[Finding]) -> Vec<Arc<Comparison>> {
    let alarms = findings.iter().filter(|finding| finding.is_alarm());
    let troubled: HashSet<_> = alarms.clone().flat_map(|finding| &finding.affects).collect();
    let mut all = attempts(context, alarms);
    // A resource comes before those that it makes, so a field is tied to the spec that the admin can change.
    let mut taken = HashSet::new();
    for resource in context.resources() {
        let mut own = Vec::from_iter(unobserved(context, resource));
        let mut by_child: BTreeMap<ObjectKey, Vec<Pair>> = BTreeMap::new();
        let mut pairs = Vec::clone(&unmet::pairs(context, resource));
        if let Some(operator) = context.operator_of(&resource.key) {
            let below = inferred::carriers(context.below(&resource.key));
            pairs
                .extend(inferred::lagging_sidecars(context.view, resource, &below, &operator.workload).iter().cloned());
        }
        for pair in pairs.into_iter().filter(|pair| taken.insert((pair.child.key.clone(), pair.path.clone()))) {
            by_child.entry(pair.child.key.clone()).or_default().push(pair);
        }
        let mut lower = context.descendants(&resource.key).filter(|object| !object.kind().is_built_in());
        for count in by_child.get(&resource.key).into_iter().flatten() {
            taken.extend(lower.clone().map(|lower| (lower.key.clone(), count.path.clone())));
        }
        let compare =
            |pairs: Vec<Pair>| Some(Comparison::of_pairs(&resource.key, &pairs.first()?.child.clone(), pairs));
        own.extend(by_child.into_values().filter_map(compare));
        let is_under_way = own.iter().any(Comparison::is_notable)
            && !troubled.contains(&resource.key)
            && !lower.any(|lower| troubled.contains(&lower.key))
            && verdict::is_moving(context, resource);
        all.extend(own.into_iter().map(|comparison| comparison.under_way(is_under_way)));
    }
    all.into_iter().map(Arc::new).collect()
}

/// Only the writes that a finding holds to be refused still.
fn attempts<'f>(context: &Context, alarms: impl Iterator<Item = &'f Finding>) -> Vec<Comparison> {
    let goals = alarms.flat_map(Finding::chain).flat_map(|(_, finding)| &finding.blocks);
    let mut blocked: HashSet<_> =
        goals.filter_map(|goal| if let Goal::Write(key) = goal { Some(key) } else { None }).collect();
    if blocked.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for attempt in attribute::refused_writes(context, collect::refusals(context)) {
        // These have sources of their own.
        let is_stored = matches!(attempt.sighting.channel, Channel::DryRun(_) | Channel::Helm { .. });
        if let Some(key) = attempt.target.as_ref().filter(|key| blocked.contains(key) && !is_stored)
            && liveness::of_write(&attempt).is_ok()
            && let Some(comparison) = content(&attempt, key).filter(|one| !one.differences.is_empty())
        {
            blocked.remove(key);
            let (source, origin) = attempt.sighting.origin(context);
            found.push(comparison.refused(&attempt.refusal().text).remarking(format!("Evidence: {source} {origin}.")));
        }
    }
    found
}

fn content(attempt: &RefusedWrite, key: &ObjectKey) -> Option<Comparison> {
    let source = DesiredSource::Attempt { writer: attempt.writer() };
    let request = attempt.sighting.seen.request.as_ref().filter(|request| request.subresource.is_none());
    let live = attempt.value().unwrap_or_default();
    match request.and_then(|request| request.body.clone()) {
        Some(Value::Array(steps)) => {
            let (patch, mut patched) =
                (serde_json::from_value::<json_patch::Patch>(steps.into()).ok()?, Value::clone(&live));
            json_patch::patch(&mut patched, &patch).ok()?;
            Some(Comparison::of_changes(source, attempt.found()?, &changes(&live, &patched, &ListKeys::of([&*live]))))
        }
        Some(mut body @ Value::Object(_)) => {
            drop_directives(&mut body);
            for name in ["apiVersion", "kind"].into_iter().filter(|name| live[name].is_string()) {
                body.as_object_mut()?.entry(name).or_insert_with(|| live[name].clone());
            }
            Comparison::of_request(attempt.context.view, source, key, body)
        }
        _ => {
            let comparison = Comparison::of_changes(source, attempt.found()?, &submitted::changes(attempt, &live));
            Some(comparison.remarking("Only what the error quotes is known.".to_owned()))
        }
    }
}

/// Those of a strategic merge patch, such as `$setElementOrder/containers`.
fn drop_directives(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !name.starts_with('$'));
            fields.values_mut().for_each(drop_directives);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_directives),
        _ => {}
    }
}

fn unobserved(context: &Context, resource: &Arc<Object>) -> Option<Comparison> {
    let (generation, observed) =
        resource.generation.zip(resource.observed_generation).filter(|(at, seen)| seen < at)?;
    let lag = facts::lag(context, resource)?;
    let live = context.value(resource);
    let since = |earlier: &Value| {
        let mut changes = changes(earlier, &live, &ListKeys::of([&*live]));
        changes.retain(|change: &Change| change.path.is_under(&["spec"]));
        changes
    };
    let versions = context.view.history().track(&resource.key).into_iter().flat_map(|track| &track.versions);
    let seen = versions.rev().find(|old| old.object.uid == resource.uid && old.object.generation == Some(observed));
    let held = lag.written.iter().flat_map(|entry| entry.fields.leaves()).filter(|path| path.is_under(&["spec"]));
    let held: Vec<_> = held.collect();
    let is_only_writer = context.ownership(resource).holders_within(&FieldPath::of(["spec"])).len() < 2;
    let (changes, limit) = match (seen, client_side::recorded(&live)) {
        (Some(seen), _) => (since(&seen.object.value()), None),
        _ if held.is_empty() || held.len() > MOST_HELD || is_only_writer => {
            (Vec::new(), Some("Nothing keeps the spec as it was.".to_owned()))
        }
        (None, Some(applied)) if held.iter().all(|path| path.get(&applied) != path.get(&live)) => {
            let mut changes = since(&applied);
            changes.retain(|change| held.iter().any(|path| path.overlaps(&change.path)));
            (changes, Some("The old values are those that kubectl last applied.".to_owned()))
        }
        (None, _) => {
            let values = held.iter().map(|path| format!("{path} ({})", words::value(path.get(&live))));
            (
                Vec::new(),
                Some(format!("That writer holds only {}. The old values are not known.", words::listed(values))),
            )
        }
    };
    let written = written(context, resource, lag.written.as_ref());
    let comparison = Comparison::of_changes(DesiredSource::Unobserved { generation }, resource, &changes)
        .remarking(format!("The operator has seen generation {observed}.{written}"));
    Some(limit.into_iter().fold(comparison, Comparison::remarking))
}

/// A sentence on who last wrote the spec. An audit log knows the user behind a manager.
fn written(context: &Context, resource: &Object, entry: Option<&ManagedEntry>) -> String {
    let Some(entry) = entry else { return String::new() };
    let mut writes = context.inputs.audit.iter().flat_map(|audit| &audit.writes).rev();
    let write = writes.find(|write| {
        write.request.manager == entry.manager.name
            && write.request.subresource == entry.manager.subresource
            && timeline::is_about(context.view, write, &resource.key)
    });
    let user = write.map(|write| format!("{}, as ", write.request.user)).unwrap_or_default();
    format!(" The spec was last written{} by {user}{}.", words::ago(context, entry.time), entry.manager.name)
}
