//! The Pods of a workload, and what is wrong with them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::trail::pod;
use crate::analysis::diagnose::{Context, facts};
use crate::model::object::{Condition, Object, ObjectKey, PodProblem, Replicas, Selector, items};

/// What node autoscalers say of a Pod that they are making room for.
const NODE_COMING: &[&str] = &["TriggeredScaleUp", "Nominated"];

/// When a Pod last stopped being ready, or was made.
pub fn unready_since(context: &Context, pod: &Object) -> Option<Timestamp> {
    let value = context.value(pod);
    let changed = |name| Condition::find(&value["status"], name)?.since();
    changed("Ready").or_else(|| changed("PodScheduled")).or(pod.created)
}

/// Since when a Deployment has had too few ready Pods. That is not known if one keeps crashing, and is ready in between.
pub fn unavailable_since(context: &Context, workload: &Object) -> Option<Timestamp> {
    let has_restarted = |pod: &Arc<Object>| {
        items(&context.value(pod)["status"]["containerStatuses"])
            .iter()
            .any(|one| one["restartCount"].as_u64() > Some(0))
    };
    let is_crashing = |pod: &Arc<Object>| pod.health.pod_problem() == Some(PodProblem::Crash) || has_restarted(pod);
    if pods_of(context, workload).iter().any(is_crashing) {
        return None;
    }
    Condition::find(&context.value(workload)["status"], "Available").filter(Condition::is_false)?.since()
}

/// The Pods of a workload, from its family if it is in one.
pub fn pods_of(context: &Context, workload: &Object) -> Vec<Arc<Object>> {
    if context.family_of(&workload.key).is_none() {
        let own = context.operators().iter().find(|operator| operator.workload.key == workload.key);
        return own.map(|operator| operator.pods(context.view).objects).unwrap_or_default();
    }
    let own = context.below(&workload.key).filter(|member| member.link.is_descent() && member.key.kind.is_pod());
    own.filter_map(|member| member.lookup.object().cloned()).collect()
}

/// Whether a Pod cannot start or keep running. One that waits for a new node gets time, and one that ended is history.
pub fn is_broken(context: &Context, pod: &Object) -> bool {
    let is_node_coming = || context.events.about(pod).any(|event| NODE_COMING.contains(&event.reason.as_str()));
    match pod.health.pod_problem() {
        None | Some(PodProblem::Ended | PodProblem::Resize) => false,
        Some(PodProblem::Unschedulable) if !is_node_coming() => {
            facts::had_time_to_react(context, unready_since(context, pod))
        }
        Some(PodProblem::Unschedulable | PodProblem::Gated) => {
            is_older(context, unready_since(context, pod), PROGRESS_DEADLINE)
        }
        Some(PodProblem::Image | PodProblem::Crash | PodProblem::Setup) => true,
    }
}

/// A clause on what is wrong with a Pod.
pub fn pod_trouble(context: &Context, pod: &Object) -> String {
    pod::account(context, pod).trouble
}

/// The next step for it.
pub fn pod_remedy(context: &Context, pod: &Object) -> String {
    pod::account(context, pod).remedy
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
            && Replicas::of(&workload).ready == 0
            && !is_kept_out
    })
}
