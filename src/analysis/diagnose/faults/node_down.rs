//! `node-down`: a Pod waits on a Node that is not ready.

use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, is_older};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::pod;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Code, Finding, Goal, Identity, Severity};
use crate::model::object::PodProblem;
use crate::model::object::{Condition, Object};

pub const CODE: Code = Code("node-down");

pub struct NodeDown;

impl Rule for NodeDown {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A Pod is not ready, or stays `Terminating` or `Pending`.",
            means: "The Pod is on a Node that is not ready, or it can run only on that Node.",
            action: "Repair the Node. If the machine will not come back, delete the Node.",
            found: &["The Node of a Pod that has been in trouble for 2 minutes."],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let waiting = context.objects.iter().filter(|object| object.kind().is_pod() && object.health.is_troubled());
        let waiting = waiting.filter(|pod| pod.health.pod_problem() != Some(PodProblem::Ended));
        // Across a cluster, some Node is always coming or going.
        waiting.filter(|pod| facts::is_of_interest(context, pod)).filter_map(|pod| finding(context, pod)).collect()
    }
}

fn finding(context: &Context, pod: &Object) -> Option<Finding> {
    let key = pod::node_of(&context.value(pod))?;
    let node = context.view.get(&key).found()?;
    let value = context.value(&node);
    let ready = Condition::find(&value["status"], "Ready").filter(|ready| !ready.is_true())?;
    // Nodes restart. A new one takes a moment too, unless the Pod that waits is older than it.
    let is_new =
        ready.since().zip(node.created).is_some_and(|(since, created)| created.duration_until(since) < BUSY_CONTROLLER);
    let since = ready.since().into_iter().chain(facts::unready_since(context, pod).filter(|_| is_new)).min();
    if !is_older(context, since, BUSY_CONTROLLER) {
        return None;
    }
    let said = words::statement(ready.reason(), ready.message(), 250);
    let summary = format!("Node {} is not ready, and Pod {} waits on it: {said}.", node.name(), pod.name());
    let next = "Repair the Node, or delete it if the machine is gone for good. Do not force its Pods away while they may still run there.";
    let resource = context.resource_of(&pod.key);
    Some(Finding {
        related: [pod.reference()].into_iter().chain(resource.map(|resource| resource.reference())).collect(),
        identity: Identity::of(&key),
        blocks: vec![Goal::Ready(key.clone()), Goal::Run(pod.key.clone()), Goal::Delete(pod.key.clone())],
        ..Finding::new(CODE, Severity::Error, node.reference(), summary, next.to_owned())
    })
}
