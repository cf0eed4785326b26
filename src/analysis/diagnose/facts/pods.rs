//! The Pods of a workload, and what is wrong with them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, facts, words};
use crate::model::object::{Condition, Object, ObjectKey, PodProblem, Replicas, Selector, items, text};

/// What node autoscalers say of a Pod that they are making room for.
const NODE_COMING: &[&str] = &["TriggeredScaleUp", "Nominated"];

/// When a Pod last stopped being ready, or was made.
pub fn unready_since(context: &Context, pod: &Object) -> Option<Timestamp> {
    let value = context.value(pod);
    let changed = |name| Condition::find(&value["status"], name)?.since();
    changed("Ready").or_else(|| changed("PodScheduled")).or(pod.created)
}

/// Since when a Deployment has had too few ready Pods.
pub fn unavailable_since(context: &Context, workload: &Object) -> Option<Timestamp> {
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

/// A clause on what is wrong with a broken Pod.
pub fn pod_trouble(context: &Context, pod: &Object) -> String {
    let value = context.value(pod);
    let status = &value["status"];
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let Some(container) = containers.find(|container| container["state"]["waiting"]["reason"] == *pod.health.reason)
    else {
        return format!("Pod {} is {}", pod.name(), words::status(pod));
    };
    let (name, ended) = (text(&container["name"]), &container["lastState"]["terminated"]);
    let detail = match (ended["exitCode"].as_i64(), container["image"].as_str()) {
        (_, Some(image)) if pod.health.pod_problem() == Some(PodProblem::Image) => {
            format!("{} for image {image}", pod.health.reason)
        }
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
    match pod.health.pod_problem() {
        Some(PodProblem::Image) => "Check the image's name and tag, and the registry's pull Secret.".to_owned(),
        Some(PodProblem::Crash) => {
            format!(
                "Read why it exits: {}",
                words::kubectl(context, &["logs", "--previous", "--all-containers"], &pod.key)
            )
        }
        Some(PodProblem::Unschedulable) => {
            "Make room for the Pod, or ease its requests, affinity or volume.".to_owned()
        }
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
            && Replicas::of(&workload).ready == 0
            && !is_kept_out
    })
}
