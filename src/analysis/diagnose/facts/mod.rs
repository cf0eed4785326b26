//! Questions that several rules ask of an object.

mod lag;
mod pods;

mod service;
pub mod webhooks;

pub use lag::{Lag, Queue, awaited, is_at_work, is_held_up, lag};
pub use pods::{is_broken, pod_remedy, pod_trouble, pods_of, stopped_server, unavailable_since, unready_since};

pub use service::outage;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::{Context, REACTION, Scope};
use crate::analysis::family::{Link, Member};
use crate::analysis::finding::Goal;
use crate::analysis::plan::pause::{Switch, paused_by};
use crate::analysis::projects::pause::may_be_paused;
use crate::model::fields::{FieldPath, ManagedEntry, Operation};
use crate::model::object::{Object, ObjectKey};
use crate::model::refusal::FieldConflict;

/// Time enough for a busy controller to get round to a change.
pub const BUSY_CONTROLLER: SignedDuration = SignedDuration::from_mins(2);
/// Time enough for ordinary work to finish. It is also a Deployment's default deadline.
pub const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);
/// controller-runtime retries at least every 1000 s, so an error that is quiet for longer has stopped.
pub const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(20);

/// So many levels lead from a resource to the Pods of those that it makes, and to what these need.
const NEAR_LEVELS: usize = 8;

/// An unknown time counts as old, as it is in a dump without managedFields.
pub fn is_older(context: &Context, time: Option<Timestamp>, span: SignedDuration) -> bool {
    time.is_none_or(|time| context.view.now().duration_since(time) > span)
}

/// Whether a controller has had time to react. Asking too early also asks for the report to be made again.
pub fn had_time_to_react(context: &Context, time: Option<Timestamp>) -> bool {
    let had_time = is_older(context, time, REACTION);
    if !had_time {
        context.is_provisional.set(true);
    }
    had_time
}

/// The entry, of those that hold a part of this top-level field, that was written last.
pub fn last_writer(context: &Context, object: &Object, part: &str) -> Option<ManagedEntry> {
    let ownership = context.ownership(object);
    ownership.holders_within(&FieldPath::of([part])).into_iter().max_by_key(|entry| entry.time).cloned()
}

pub fn last_write(context: &Context, object: &Object, part: &str) -> Option<Timestamp> {
    last_writer(context, object, part)?.time
}

/// Whether the admin asked about this object, or an operator is involved in it. Other objects are
/// only met on the way through a namespace, and their untidiness is no alarm.
pub fn is_of_interest(context: &Context, object: &Object) -> bool {
    !matches!(context.scope, Scope::Namespace { .. })
        || context.resource_of(&object.key).is_some()
        || context.operators().iter().any(|operator| operator.workload.key == object.key)
}

pub fn switches(context: &Context, object: &Object) -> Arc<Vec<Switch>> {
    if !may_be_paused(object) {
        return Arc::default();
    }
    context.view.memo((&object.key, object.content_stamp()), || paused_by(object))
}

/// When the conditions that tell of a resource's trouble last flipped, or else its status was last written.
pub fn failing_since(context: &Context, resource: &Object) -> Option<Timestamp> {
    resource.status().since.or_else(|| last_write(context, resource, "status"))
}

pub fn children<'a>(context: &'a Context, resource: &Object) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    context
        .within(&resource.key, 1)
        .filter(|member| member.link == Link::Owned)
        .filter_map(|member| member.lookup.object())
}

/// What is held up when an object cannot be written, or does not stay as it is written.
pub fn held_by(context: &Context, key: &ObjectKey) -> Vec<Goal> {
    let resource = context.resource_of(key).map(|resource| Goal::Reconcile(resource.key.clone()));
    resource.into_iter().chain([Goal::Write(key.clone())]).collect()
}

/// The readiness of each member below an object that may lack it.
pub fn awaited_members(context: &Context, key: &ObjectKey) -> Vec<Goal> {
    let is_unready = |member: &&Member| {
        member.lookup.object().is_none_or(|object| object.health.is_troubled() || !object.kind().is_built_in())
    };
    near_below(context, key).filter(is_unready).map(|member| Goal::Ready(member.key.clone())).collect()
}

/// The entry that still holds a conflicting field.
pub fn conflicting_entry(context: &Context, object: &Object, conflict: &FieldConflict) -> Option<ManagedEntry> {
    let path = conflict.path.rejoined(&context.value(object));
    let ownership = context.ownership(object);
    let entries = ownership.holders_within(&path).into_iter().filter(|entry| entry.manager.name == conflict.manager);
    // A writer can conflict with its own name, but only with the entry that it left as an Update.
    entries.max_by_key(|entry| entry.manager.operation == Operation::Update).cloned()
}

/// The members below an object. Only a family's top gets all levels, so that a deep family costs no more than a wide one.
pub fn near_below<'c>(context: &'c Context, key: &ObjectKey) -> impl Iterator<Item = &'c Member> + use<'c> {
    let is_top = context.family_of(key).is_some_and(|family| family.root() == key);
    context.within(key, if is_top { usize::MAX } else { NEAR_LEVELS })
}

/// The objects among [`near_below`] that are its own, and not only needed by it.
pub fn near_descendants<'c>(context: &'c Context, key: &ObjectKey) -> impl Iterator<Item = &'c Arc<Object>> + use<'c> {
    near_below(context, key).filter(|member| member.link.is_descent()).filter_map(|member| member.lookup.object())
}
