//! Questions that several rules ask of an object.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::words;
use crate::analysis::desired::{self, DesiredSource};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, REACTION, Scope};
use crate::analysis::diff;
use crate::analysis::family::Family;
use crate::analysis::plan::pause::{Switch, paused_by};
use crate::model::fields::{FieldPath, ListKeys, ManagedEntry};
use crate::model::object::{Object, ObjectKey, Selector, State, items, timestamp};

/// Time enough for a busy controller to get round to a change.
pub const MOMENT: SignedDuration = SignedDuration::from_mins(2);
/// Time enough for ordinary work to finish. It is also a Deployment's default deadline.
pub const WHILE: SignedDuration = SignedDuration::from_mins(10);
/// controller-runtime retries at least every 1000 s, so an error that is quiet for longer has stopped.
pub const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(20);

/// What node autoscalers say of a Pod that they are making room for.
const NODE_COMING: &[&str] = &["TriggeredScaleUp", "Nominated"];

/// An unknown time counts as old, as it is in a dump without managedFields.
pub fn is_older(context: &Context, time: Option<Timestamp>, span: SignedDuration) -> bool {
    time.is_none_or(|time| context.view.now().duration_since(time) > span)
}

/// Whether a controller has had time to react. If not, the report asks to be made again.
pub fn is_ripe(context: &Context, time: Option<Timestamp>) -> bool {
    let is_ripe = is_older(context, time, REACTION);
    context.is_provisional.set(context.is_provisional.get() || !is_ripe);
    is_ripe
}

/// The entry, of those that hold a part of this top-level field, that was written last.
pub fn last_writer(context: &Context, object: &Object, part: &str) -> Option<ManagedEntry> {
    let ownership = context.ownership(object);
    ownership.holders_within(&FieldPath::of([part])).into_iter().max_by_key(|entry| entry.time).cloned()
}

pub fn last_write(context: &Context, object: &Object, part: &str) -> Option<Timestamp> {
    last_writer(context, object, part)?.time
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

/// When a Pod last stopped being ready, or was made.
pub fn unready_since(context: &Context, pod: &Object) -> Option<Timestamp> {
    let value = context.value(pod);
    let changed = |kind| timestamp(&condition(&value, kind)?["lastTransitionTime"]);
    changed("Ready").or_else(|| changed("PodScheduled")).or(pod.created)
}

/// Whether the admin asked about this object, or an operator is involved in it. Other objects are
/// only met on the way through a namespace, and their untidiness is no alarm.
pub fn is_of_interest(context: &Context, object: &Object) -> bool {
    !matches!(context.scope, Scope::Namespace { .. })
        || context.resource_of(&object.key).is_some()
        || context.operators().iter().any(|operator| operator.workload.key == object.key)
}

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
    Some(Lag { sign, fields, written: last_writer(context, resource, "spec") })
}

/// As [`lag`], unless the operator was told to leave the resource alone.
pub fn awaited(context: &Context, resource: &Object) -> Option<Lag> {
    lag(context, resource).filter(|_| switches(context, resource).is_empty())
}

pub fn switches(context: &Context, object: &Object) -> Arc<Vec<Switch>> {
    context.view.memo((&object.key, object.content_stamp()), || paused_by(object))
}

/// When the conditions that tell of a resource's trouble last flipped, or else its status was last written.
pub fn failing_since(context: &Context, resource: &Object) -> Option<Timestamp> {
    resource.status().since.or_else(|| last_write(context, resource, "status"))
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
    if is_by_condition && answered > changed || is_unused && answered >= changed {
        return None;
    }
    let sign = format!("its observedGeneration is {observed} and its generation {generation}");
    Some((sign, vec![FieldPath::of(["status", "observedGeneration"])]))
}

fn unhandled(context: &Context, resource: &Object) -> Option<(String, Vec<FieldPath>)> {
    resource.annotation_keys().find(|key| key.ends_with("/last-handled-configuration"))?;
    let records = desired::recorded(resource);
    let handled = records.iter().find(|record| matches!(record.source, DesiredSource::Handled { .. }))?;
    let changes = diff::changes(handled.manifest(), &context.value(resource), &ListKeys::default());
    let fields: Vec<_> =
        changes.into_iter().map(|change| change.path).filter(|path| path.is_under(&["spec"])).collect();
    (!fields.is_empty()).then(|| (format!("{} changed after kopf last handled it", words::listed(&fields)), fields))
}

pub fn children<'a>(context: &'a Context, resource: &Object) -> impl Iterator<Item = &'a Arc<Object>> {
    let members = context.family_of(&resource.key).into_iter().flat_map(Family::own);
    members.filter(|child| child.owners.iter().any(|owner| owner.uid == resource.uid))
}

/// Whether the operator has written the status or a child, or said anything, since the change and lately.
pub fn is_at_work(context: &Context, resource: &Object, since: Option<Timestamp>) -> bool {
    let is_lately = |time: Option<Timestamp>| time >= since && !is_older(context, time, WHILE);
    // Times have whole seconds, so within the second of the change only the content tells what came after.
    let answered = last_write(context, resource, "status");
    let status = resource.status();
    // A status that says ready for an old spec, long after the change, is only a heartbeat.
    let is_heartbeat = is_older(context, since, WHILE) && status.says_ready;
    is_lately(answered) && (answered > since && !is_heartbeat || status.says_working)
        || context.events.about(resource).any(|event| !event.warning && event.last > since && is_lately(event.last))
        || children(context, resource).take(50).any(|child| {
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

/// The Pods of a workload, from its family if it is in one.
pub fn pods_of(context: &Context, workload: &Object) -> Vec<Arc<Object>> {
    let Some(family) = context.family_of(&workload.key) else {
        let own = context.operators().iter().find(|operator| operator.workload.key == workload.key);
        return own.map(|operator| operator.pods(context.view).objects).unwrap_or_default();
    };
    let mut members = family.members.iter().skip_while(|member| member.key != workload.key || member.repeat);
    let depth = members.next().map_or(0, |member| member.depth);
    let below = members.take_while(|member| member.depth > depth).filter(|member| member.link.is_descent());
    below.filter_map(|member| member.lookup.object()).filter(|object| object.kind().is("", "Pod")).cloned().collect()
}

/// Whether a Pod cannot start or keep running. One that waits for a new node gets time, and one that ended is history.
pub fn is_broken(context: &Context, pod: &Object) -> bool {
    pod.health.state == State::Failed
        && match &*pod.health.reason {
            "Unschedulable" if context.events.about(pod).any(|event| NODE_COMING.contains(&event.reason.as_str())) => {
                is_older(context, unready_since(context, pod), WHILE)
            }
            "Unschedulable" => is_ripe(context, unready_since(context, pod)),
            "SchedulingGated" => is_older(context, unready_since(context, pod), WHILE),
            // One that is ready has failed only at a resize.
            _ => context.value(pod)["status"]["phase"] != "Failed" && !pod.status().says_ready,
        }
}

/// A clause on what is wrong with a broken Pod.
pub fn pod_trouble(context: &Context, pod: &Object) -> String {
    let value = context.value(pod);
    let status = &value["status"];
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let Some(container) = containers.find(|container| container["state"]["waiting"]["reason"] == *pod.health.reason)
    else {
        return format!("Pod {} is {}", pod.name(), words::status(pod));
    };
    let (name, ended) = (crate::model::object::text(&container["name"]), &container["lastState"]["terminated"]);
    let detail = match (ended["exitCode"].as_i64(), container["image"].as_str()) {
        (_, Some(image)) if pod.health.reason.contains("Image") => format!("{} for image {image}", pod.health.reason),
        (Some(code), _) => {
            let reason = ended["reason"].as_str().unwrap_or("Error");
            format!("{}, last ended by {reason} with exit code {code}", pod.health.reason)
        }
        _ => words::status(pod),
    };
    format!("container {name} of Pod {} is in {detail}", pod.name())
}

/// The next step for a broken Pod.
pub fn pod_remedy(context: &Context, pod: &Object) -> String {
    match &*pod.health.reason {
        reason if reason.contains("Image") => {
            "Check the image's name and tag, and the registry's pull Secret.".to_owned()
        }
        "CrashLoopBackOff" => {
            format!(
                "Read why it exits: {}",
                words::kubectl(context, &["logs", "--previous", "--all-containers"], &pod.key)
            )
        }
        "Unschedulable" => "Make room for the Pod, or ease its requests, affinity or volume.".to_owned(),
        _ => format!("See what it waits for: {}", words::kubectl(context, &["describe"], &pod.key)),
    }
}

/// The operator whose own Pods are behind a webhook's Service, if none of them is ready.
pub fn stopped_server<'c>(context: &'c Context, service: &ObjectKey) -> Option<&'c Arc<Operator>> {
    let service = context.view.get(service).found()?;
    let selector = Selector::from_value(&json!({"matchLabels": context.value(&service)["spec"]["selector"]}));
    context.operators().iter().filter(|_| !selector.is_empty()).find(|operator| {
        let workload = context.value(&operator.workload);
        // A webhook that is asked about its own server's Pods is the cause of their absence.
        let is_kept_out =
            operator.health.message.as_deref().is_some_and(|message| message.contains("failed calling webhook"));
        operator.workload.namespace() == service.namespace()
            && selector.accepts(|label| workload["spec"]["template"]["metadata"]["labels"][label].as_str())
            && ready_pods(&workload) == 0
            && !is_kept_out
    })
}

pub fn ready_pods(workload: &Value) -> i64 {
    workload["status"]["readyReplicas"].as_i64().or(workload["status"]["numberReady"].as_i64()).unwrap_or(0)
}
