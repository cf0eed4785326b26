//! Whether a change waits for its operator.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::desired::DesiredSource;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::{Context, REACTION, facts, words};
use crate::analysis::projects::kopf;
use crate::analysis::{desired, diff};
use crate::model::fields::{FieldPath, ListKeys, ManagedEntry};
use crate::model::object::{GroupKind, Object, State};

/// A change to a custom resource that its operator has not dealt with.
pub struct Lag {
    /// A clause that says how this is known.
    pub sign: String,
    pub fields: Vec<FieldPath>,
    pub written: Option<ManagedEntry>,
}

impl Lag {
    pub fn since(&self) -> Option<Timestamp> {
        self.written.as_ref()?.time
    }
}

pub fn lag(context: &Context, resource: &Object) -> Option<Lag> {
    if resource.deleting_since.is_some() {
        return None;
    }
    let (sign, fields) = behind(context, resource).or_else(|| unhandled(context, resource))?;
    Some(Lag { sign, fields, written: facts::last_writer(context, resource, "spec") })
}

/// As [`lag`], unless the operator was told to leave the resource alone.
pub fn awaited(context: &Context, resource: &Object) -> Option<Lag> {
    lag(context, resource).filter(|_| facts::switches(context, resource).is_empty())
}

fn behind(context: &Context, resource: &Object) -> Option<(String, Vec<FieldPath>)> {
    let (generation, observed) =
        resource.generation.zip(resource.observed_generation).filter(|(at, seen)| seen < at)?;
    let kind = context.view.catalog().get(resource.kind())?;
    // Without the subresource, writing the status is itself a new generation.
    let has_subresource = context.view.catalog().is_partial() || kind.has_status();
    if !has_subresource && generation.saturating_sub(observed) == 1 {
        return None;
    }
    // Some operators stamp a condition only when it flips, so a later status write is the better word.
    let value = context.value(resource);
    let (answered, changed) = (last_write(context, resource, "status"), last_write(context, resource, "spec"));
    let is_by_condition = value["status"].get("observedGeneration").is_none();
    // Others never fill it in, and write their language's zero.
    let is_unused = observed == 0 && resource.status().says_ready;
    if (is_by_condition && answered > changed) || (is_unused && answered >= changed) {
        return None;
    }
    let sign = format!("its observedGeneration is {observed} and its generation {generation}");
    Some((sign, vec![FieldPath::of(["status", "observedGeneration"])]))
}

fn unhandled(context: &Context, resource: &Object) -> Option<(String, Vec<FieldPath>)> {
    if !kopf::has_copy(resource) {
        return None;
    }
    // Several rules ask. The version counts too, since the stamp does not see a masked value change.
    let key = ("unhandled", &resource.key, &resource.resource_version, resource.content_stamp());
    Option::clone(&context.view.memo(key, || changed_since_handled(context, resource)))
}

fn changed_since_handled(context: &Context, resource: &Object) -> Option<(String, Vec<FieldPath>)> {
    let records = desired::recorded(resource);
    let handled = records.iter().find(|record| matches!(record.source, DesiredSource::Handled { .. }))?;
    let changes = diff::changes(handled.manifest(), &context.value(resource), &ListKeys::default());
    let fields: Vec<_> =
        changes.into_iter().map(|change| change.path).filter(|path| path.is_under(&["spec"])).collect();
    (!fields.is_empty()).then(|| (format!("{} changed after kopf last handled it", words::listed(&fields)), fields))
}

/// Whether the operator has written the status or a child, or said anything, since the change and lately.
pub fn is_at_work(context: &Context, resource: &Object, since: Option<Timestamp>) -> bool {
    let is_lately = |time: Option<Timestamp>| time >= since && !is_older(context, time, PROGRESS_DEADLINE);
    // Times have whole seconds, so within the second of the change only the content tells what came after.
    let answered = last_write(context, resource, "status");
    let status = resource.status();
    // A status that says ready for an old spec, long after the change, is only a heartbeat.
    let is_heartbeat = is_older(context, since, PROGRESS_DEADLINE) && status.says_ready;
    let has_answered = (answered > since && !is_heartbeat) || status.says_working;
    (is_lately(answered) && has_answered)
        || context.events.about(resource).any(|event| !event.warning && event.last > since && is_lately(event.last))
        || facts::children(context, resource).any(|child| {
            let written = last_write(context, child, "spec").max(last_write(context, child, "data"));
            is_lately(written)
                && written > child.created.filter(|_| child.generation <= Some(1))
                && (written > since || child.generation > Some(1))
        })
}

/// Whether a resource is failing, or waits for its operator.
pub fn is_held_up(context: &Context, resource: &Object) -> bool {
    resource.health.state == State::Failed || lag(context, resource).is_some()
}

/// So many resources, the latest written, show how a queue moves.
const MOST_READ: usize = 50;

/// How an operator is getting on with the resources of a kind that are in scope.
pub struct Queue {
    waiting: usize,
    /// When each of the others was last changed, and when it was answered.
    answered: Vec<(Timestamp, Timestamp)>,
    last_answer: Option<Timestamp>,
}

impl Queue {
    pub fn of(context: &Context, kind: &GroupKind) -> Self {
        let all = context.all_of(kind);
        let mut latest: Vec<_> = all.iter().collect();
        latest.sort_by_key(|resource| Reverse((resource.resource_version.len(), &resource.resource_version)));
        let older = latest.split_off(latest.len().min(MOST_READ));
        let is_behind = |resource: &&&Arc<Object>| {
            resource.observed_generation.is_some_and(|seen| Some(seen) < resource.generation)
        };
        let (mut waiting, mut answered) = (older.iter().filter(is_behind).count(), Vec::new());
        for resource in latest {
            let answer = last_write(context, resource, "status");
            if answer.is_none() || lag(context, resource).is_some() {
                waiting += 1;
            } else {
                answered.extend(last_write(context, resource, "spec").zip(answer));
            }
        }
        Self { waiting, last_answer: answered.iter().map(|(_, answer)| *answer).max(), answered }
    }

    /// Whether a change of which the operator says nothing has waited for longer than its turn can take.
    pub fn is_overdue(&self, context: &Context, changed: Option<Timestamp>) -> bool {
        let is_busy =
            self.waiting > 1 && self.last_answer >= changed && !is_older(context, self.last_answer, BUSY_CONTROLLER);
        is_older(context, changed, if is_busy { PROGRESS_DEADLINE } else { BUSY_CONTROLLER })
            || (self.was_passed_over(changed) && facts::had_time_to_react(context, self.last_answer))
    }

    /// It alone waits, and the changes that came with it or later were all answered at once.
    fn was_passed_over(&self, changed: Option<Timestamp>) -> bool {
        let mut later = self.answered.iter().filter(|(other, _)| Some(*other) >= changed).peekable();
        self.waiting == 1
            && later.peek().is_some()
            && later.all(|(change, answer)| answer >= change && change.duration_until(*answer) <= REACTION * 2)
    }
}
