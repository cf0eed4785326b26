//! `pod-stuck`: a dump has a Pod that cannot run, and not the workload that it would be reported under.

use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::pod::{self, PodAccount};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Code, Finding, Goal, Identity, Severity};
use crate::analysis::store::{Lookup, Origin};
use crate::model::object::{Object, ObjectKey, PodProblem};

pub const CODE: Code = Code("pod-stuck");

pub struct PodStuck;

impl Rule for PodStuck {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A dump has a Pod that is Pending or keeps crashing.",
            means: "The Pod cannot start or keep running. Its workload is not in the dump, so it is not known how \
                many other Pods are ready.",
            action: "Repair what the Pod waits for. For the whole picture, ask for a dump with the workloads and events.",
            found: &[
                "A Pod that cannot start, if the dump lacks its ReplicaSet or its workload.",
                "A Pod that no Node takes is reported at once if the dump has no event about it, since the dump \
                    then does not show how long it has waited.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        if context.view.origin() != Origin::Archive {
            return Vec::new();
        }
        let is_suspect = |pod: &Object| pod.health.pod_problem().is_some() && pod.deleting_since.is_none();
        let pods = context.objects.iter().filter(|pod| pod.kind().is_pod() && is_suspect(pod));
        pods.filter_map(|pod| finding(context, pod)).collect()
    }
}

/// The workload or ReplicaSet above an object that the dump lacks.
fn lacking_owner(context: &Context, object: &Object) -> Option<ObjectKey> {
    let owner = object.controller().filter(|owner| &*owner.group_kind().group == "apps")?;
    let key = ObjectKey::new(owner.group_kind(), object.namespace(), &owner.name);
    match context.view.get(&key) {
        Lookup::Unknown(_) => Some(key),
        Lookup::Found(set) if object.kind().is_pod() && !set.kind().is_workload() => lacking_owner(context, &set),
        Lookup::Found(_) | Lookup::Absent => None,
    }
}

fn finding(context: &Context, pod: &Object) -> Option<Finding> {
    let (owner, problem) = (lacking_owner(context, pod)?, pod.health.pod_problem()?);
    let is_wait_unknown = problem == PodProblem::Unschedulable && context.events.about(pod).next().is_none();
    let severity =
        if facts::is_broken(context, pod) { Severity::Error } else { is_wait_unknown.then_some(Severity::Warning)? };
    let PodAccount { trouble, remedy } = pod::account(context, pod);
    let summary = format!("A Pod of {} does not become ready: {trouble}.", owner.short());
    let waits_on = match problem {
        PodProblem::Image => Some(Goal::Pull(pod.key.clone())),
        PodProblem::Crash => None,
        _ => Some(Goal::Run(pod.key.clone())),
    };
    Some(Finding {
        evidence: words::warnings(context, pod),
        identity: Identity::of((&owner, problem)),
        waits_on: Vec::from_iter(waits_on),
        blocks: vec![Goal::Ready(owner), Goal::Ready(pod.key.clone()), Goal::CleanStatus(pod.key.clone())],
        ..Finding::new(CODE, severity, pod.reference(), summary, remedy)
    })
}
