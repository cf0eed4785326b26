//! Whether a refusal is a thing of the past.
//!
//! Logs and events outlive their causes, and managedFields times are whole seconds. So only what
//! happened in a later second than the last repeat counts as having come after it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::attempt::RefusedWrite;
use super::sightings::Channel;
use crate::analysis::diagnose::facts::{self, LONGEST_BACKOFF};
use crate::model::fields::{FieldPath, ManagedEntry};
use crate::model::object::{Object, State, items, text, timestamp};
use crate::model::refusal::{Refusal, RefusalKind};

/// Some frameworks give up retrying. But a resource that has been ready this long since does not need the write.
const FORGOTTEN: SignedDuration = SignedDuration::from_hours(6);
/// How long a new resource takes to get its children.
pub(super) const SETTLING: SignedDuration = SignedDuration::from_mins(1);
const SUCCESSES: &[&str] = &["Ready", "Reconciled", "Synced", "ReconcileSuccess", "Successful"];

/// Whether something shows that the writer got through afterwards.
pub(super) fn is_overcome(attempt: &RefusedWrite) -> bool {
    let seen = &attempt.sighting.seen;
    if attempt.is_standing() {
        return false;
    }
    // A pruned field is lost in a write that succeeds.
    if matches!(seen.said.cause, RefusalKind::Pruned(_)) {
        return false;
    }
    if seen.recovered && (seen.relapses == 0 || seen.request.is_some() || seen.said.cause == RefusalKind::Modified) {
        return true;
    }
    if let Some(workload) = attempt.workload() {
        let is_event = matches!(attempt.sighting.source, Channel::Event { .. });
        return !workload.health.is_troubled() || is_event && (has_stopped(attempt) || has_its_pods(attempt, workload));
    }
    if was_withdrawn(attempt) {
        return true;
    }
    let Some(last) = seen.last else { return false };
    // A family that was restored or made again has new times whether it was fixed or not, apart from those it kept.
    let born = attempt.subject().and_then(|subject| subject.created);
    let margin = if attempt.is_troubled() { SETTLING } else { SignedDuration::ZERO };
    let is_older = born.is_none_or(|born| born.duration_until(last) >= margin);
    let is_later = |time: Option<Timestamp>| is_after(time, last) && (is_older || time < born);
    became_ready(attempt, last)
        || was_reconciled(attempt, is_later)
        || is_older && was_changed_quietly(attempt, last)
        || was_written(attempt, is_later)
        || !attempt.is_troubled() && was_written(attempt, |time| is_after(time, last) && time >= last_change(attempt))
        || is_older && was_replaced(attempt, last)
}

/// Whether it stopped so long ago that it no longer matters.
pub(super) fn has_faded(attempt: &RefusedWrite, is_confirmed: bool) -> bool {
    if attempt.is_standing() {
        return false;
    }
    if attempt.is_troubled() {
        let remains = is_confirmed || matches!(attempt.sighting.source, Channel::Status { .. });
        return !remains && quiet_for(attempt) > Some(FORGOTTEN);
    }

    let is_ready = attempt.subject().is_some_and(|subject| subject.health.state == State::Ready);
    match (quiet_for(attempt), &attempt.sighting.source) {
        (Some(quiet), _) => quiet > if is_confirmed || !is_ready { FORGOTTEN } else { LONGEST_BACKOFF },
        // Such as a `lastError` that nothing clears.
        (None, Channel::Status { .. }) => is_ready && !is_confirmed,
        (None, _) => false,
    }
}

pub(super) fn has_stopped(attempt: &RefusedWrite) -> bool {
    quiet_for(attempt) > Some(LONGEST_BACKOFF)
}

fn quiet_for(attempt: &RefusedWrite) -> Option<SignedDuration> {
    attempt.sighting.seen.last.map(|last| last.duration_until(attempt.sighting.watched_until))
}

pub(super) fn is_after(time: Option<Timestamp>, last: Timestamp) -> bool {
    time.is_some_and(|time| time.as_second() > last.as_second())
}

pub(super) fn is_status_write(entry: &ManagedEntry) -> bool {
    entry.fields.at(&FieldPath::of(["status"])).is_some()
}

fn is_spec_write(entry: &ManagedEntry) -> bool {
    entry.fields.at(&FieldPath::of(["spec"])).is_some()
}

/// A Deployment counts the old Pods too, but the events about creating them are its ReplicaSet's.
fn has_its_pods(attempt: &RefusedWrite, workload: &Object) -> bool {
    let value = attempt.context.value(workload);
    value["spec"]["replicas"].as_u64().is_some_and(|wanted| value["status"]["replicas"].as_u64().unwrap_or(0) >= wanted)
}

fn last_change(attempt: &RefusedWrite) -> Option<Timestamp> {
    facts::last_write(attempt.context, attempt.resource.as_ref()?, "spec")
}

fn became_ready(attempt: &RefusedWrite, last: Timestamp) -> bool {
    // Its health does not matter: it may have failed since, for another reason.
    let Some(value) = attempt.subject().map(|resource| attempt.context.value(resource)) else { return false };
    // A resource does not turn ready as its own write fails, but it may as another's does.
    let is_since = |time| {
        is_after(time, last)
            || !attempt.is_shared && !attempt.is_troubled() && time.is_some_and(|time| !is_after(Some(last), time))
    };
    items(&value["status"]["conditions"]).iter().any(|condition| {
        (SUCCESSES.contains(&text(&condition["type"])) || condition["type"] == "Available" && !attempt.is_troubled())
            && condition["status"] == "True"
            && is_since(timestamp(&condition["lastTransitionTime"]))
    })
}

fn was_reconciled(attempt: &RefusedWrite, is_later: impl Fn(Option<Timestamp>) -> bool) -> bool {
    let ready = attempt.subject().filter(|subject| subject.health.state == State::Ready);
    let Some(ownership) = ready.map(|resource| attempt.context.ownership(resource)) else { return false };
    let mut later = ownership.entries().iter().filter(|entry| is_later(entry.time));
    let was_changed = later.clone().any(is_spec_write);
    // A status alone may be a heartbeat between two failures.
    later.any(is_status_write) && (was_changed || has_stopped(attempt))
}

/// With no status to go by: a change to a resource is tried at once, and would have been refused again by now.
fn was_changed_quietly(attempt: &RefusedWrite, last: Timestamp) -> bool {
    let is_silent = attempt.resource.as_ref().is_some_and(|resource| resource.health.state == State::Unreported);
    let is_settled = |time: Timestamp| time.duration_until(attempt.sighting.watched_until) > SETTLING;
    is_silent
        && !attempt.is_shared
        && last_change(attempt).is_some_and(|time| is_after(Some(time), last) && is_settled(time))
}

/// When a change is undone, kopf stops trying without a word, and leaves the handler's last error in its annotation.
fn was_withdrawn(attempt: &RefusedWrite) -> bool {
    let is_kopf = |resource: &&Arc<Object>| resource.annotation_keys().any(|key| key.contains("kopf"));
    let Some(value) = attempt.resource.as_ref().filter(is_kopf).map(|resource| attempt.context.value(resource)) else {
        return false;
    };
    let annotations = value["metadata"]["annotations"].as_object().into_iter().flatten();
    let records: Vec<Value> =
        annotations.filter(|(key, _)| key.contains("kopf")).filter_map(|(_, json)| text(json).parse().ok()).collect();
    let is_handled = |handled: &Value| {
        handled.get("spec") == value.get("spec") && handled["metadata"]["labels"] == value["metadata"]["labels"]
    };
    let is_its_update = |progress: &Value| {
        progress["purpose"] == "update"
            && Refusal::parse(text(&progress["message"]))
                .is_some_and(|refusal| refusal.cause == attempt.refusal().cause)
    };
    records.iter().any(is_handled) && records.iter().any(is_its_update)
}

/// The refused writer's own entries on the object, apart from the one that only dates its creation.
pub(super) fn own_writes(attempt: &RefusedWrite) -> Vec<Timestamp> {
    let Some(object) = attempt.found() else { return Vec::new() };
    let (managers, ownership) = (attempt.managers(), attempt.context.ownership(object));
    let is_update =
        |time: &Timestamp| object.created.is_none_or(|created| created.duration_until(*time).as_secs().abs() > 1);
    // A status write says nothing of a refused change to the spec, but a lost lock may be either's.
    let is_comparable = |entry: &&ManagedEntry| {
        attempt.refusal().cause == RefusalKind::Modified
            || is_status_write(entry) == attempt.refusal().fields().iter().any(|path| path.is_under(&["status"]))
    };
    let own = ownership.entries().iter().filter(|entry| managers.contains(&entry.manager.name));
    own.filter(is_comparable).filter_map(|entry| entry.time).filter(is_update).collect()
}

fn was_written(attempt: &RefusedWrite, is_later: impl Fn(Option<Timestamp>) -> bool) -> bool {
    // Another verb on the same object needs another right.
    !matches!(attempt.refusal().cause, RefusalKind::Forbidden { .. })
        && own_writes(attempt).into_iter().any(|time| is_later(Some(time)))
}

fn was_replaced(attempt: &RefusedWrite, last: Timestamp) -> bool {
    let Some(created) = attempt.found().and_then(|object| object.created) else { return false };
    // Some operators answer a refusal by replacing the object at once.
    let is_late_child = attempt
        .subject()
        .and_then(|subject| subject.created)
        .is_some_and(|parent| parent.duration_until(created) > SETTLING);
    let is_since = is_after(Some(created), last) || is_late_child && !is_after(Some(last), created);
    is_since && !matches!(attempt.refusal().cause, RefusalKind::Forbidden { .. })
}
