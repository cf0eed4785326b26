//! `rollout-stuck`: a workload has its new template, and its Pods do not follow.

mod held;

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::Value;

use crate::analysis::diagnose::evidence::releases;
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::pod::PodAccount;
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::projects::helm;

use crate::analysis::desired::spec;
use crate::analysis::diagnose::trail::pod;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::{Offer, Repair};
use crate::model::object::{Condition, Object, ObjectKey, PodProblem, Replicas, State, text};

pub const CODE: Code = Code("rollout-stuck");

pub struct RolloutStuck;

impl Rule for RolloutStuck {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A workload has its new template, but its Pods are old, not ready, or missing.",
            means: "A new Pod cannot start, or something holds the rollout back. The finding says which, and quotes \
                the Pod or its log.",
            action: "Repair what the Pod waits for. `F` leads to the field to change, rolls the workload back, \
                lowers a partition, or deletes a Pod that blocks its own update.",
            found: &[
                "A Pod that cannot start, unless a newer revision is replacing it.",
                "A passed deadline, or 10 minutes without progress.",
                "A partition or `OnDelete` that holds Pods back while the resource says that it is ready.",
                "A failed Job that is a hook, that you asked about, or whose resource is in trouble.",
                "The last Pod of a failed resource, after it has ended.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let objects =
            context.objects.iter().chain(context.outside_workloads()).filter(|object| object.deleting_since.is_none());
        // Pods that OnDelete keeps on an old template are ready, and only their count tells.
        let suspects = objects.filter(|object| object.health.is_troubled() || object.health.has_old_pods());
        suspects.filter_map(|object| judge(context, object)).collect()
    }
}

/// An operator says within this time that a Job of its own has failed.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(6);

fn judge(context: &Context, object: &Object) -> Option<Finding> {
    let (kind, key) = (object.kind(), &object.key);
    let mut finding = if kind.is_workload() {
        Rollout::of(context, object).fault()?
    } else if object.controller().is_some_and(|owner| owner.group_kind().is_built_in()) {
        return None;
    } else if kind.is_pod() {
        bare_pod(context, object)?
    } else if kind.is("batch", "Job") {
        job(context, object)?
    } else {
        return None;
    };
    for operator in context.operators().iter().filter(|operator| operator.workload.key == *key) {
        let waiting = context.resources().filter(|one| {
            *one.kind() == operator.kind && facts::is_held_up(context, one) && context.is_served_by(one, operator)
        });
        for resource in waiting {
            finding.related.push(resource.reference());
            finding.blocks.push(Goal::Reconcile(resource.key.clone()));
        }
    }
    finding.since = facts::unavailable_since(context, object);
    let unready = context.descendants(key).filter(|one| one.health.is_troubled());
    let pods = [&finding.object].into_iter().chain(&finding.related).filter(|one| one.key().kind.is_pod());
    if let Some(pod) = pods.into_iter().find_map(|pod| context.view.get(&pod.key()).found()) {
        finding.ways.extend(pod::field_at_fault(context, &pod).map(|field| Offer::edit(&pod.key, Some(field))));
        // Nothing but its operator replaces a Pod that has no workload.
        finding.ways.extend((kind.is_pod() && pod.controller().is_some()).then(|| Offer::replace(&pod)));
    }
    finding.blocks.extend(unready.map(|one| Goal::Ready(one.key.clone())));
    // Its operator may pass on no change, not even the one that would mend it.
    let pairs = context.resources_above(key).map(|resource| unmet::pairs(context, resource));
    for pairs in pairs.filter(|_| kind.is_workload()) {
        let lacking = pairs.iter().filter(|pair| !pair.is_met && pair.child.key == *key);
        finding.ways.extend(lacking.map(unmet::way));
    }
    Some(
        finding
            .blocking([Goal::Ready(key.clone()), Goal::CleanStatus(key.clone())])
            .waiting_on([Goal::CleanStatus(key.clone())]),
    )
}

/// What may keep a Pod from being ready. `top` is its workload, or itself.
fn needs(context: &Context, top: &Object, pod: Option<&Object>) -> Vec<Goal> {
    match pod.and_then(|pod| pod.health.pod_problem()) {
        Some(PodProblem::Image) => vec![Goal::Pull(top.key.clone())],
        // It was given all that it needs to start.
        Some(PodProblem::Crash) => Vec::new(),
        _ => {
            let below = context.below(&top.key).map(|member| &member.key);
            [&top.key].into_iter().chain(below).cloned().map(Goal::Run).collect()
        }
    }
}

struct Rollout<'a> {
    context: &'a Context<'a>,
    workload: &'a Object,
    value: Arc<Value>,
    wanted: i64,
    updated: i64,
}

impl<'a> Rollout<'a> {
    fn of(context: &'a Context, workload: &'a Object) -> Self {
        let value = context.value(workload);
        let Replicas { wanted, updated, .. } = Replicas::of(&value);
        Self { context, workload, value, wanted, updated }
    }

    fn is_unfinished(&self) -> bool {
        !Replicas::of(&self.value).is_rolled_out()
    }

    /// Whether the resource above has said for a long time that it is in this state, or a worse one.
    fn is_long_awaited(&self, state: State) -> bool {
        let resource = self.context.resource_of(&self.workload.key).filter(|resource| resource.health.state >= state);
        resource
            .and_then(|resource| facts::failing_since(self.context, resource))
            .is_some_and(|since| is_older(self.context, Some(since), PROGRESS_DEADLINE))
    }

    fn finding(&self, trouble: &str, next: String) -> Finding {
        let name = self.workload.key.short();
        let summary = match self.is_unfinished() {
            true if self.updated >= self.wanted => {
                format!("The rollout of {name} is stuck with old Pods still running: {trouble}.")
            }
            true => format!(
                "The rollout of {name} is stuck at {} of {} Pods updated: {trouble}.",
                self.updated, self.wanted
            ),
            false => format!("{name} does not become ready: {trouble}."),
        };
        Finding::new(CODE, Severity::Warning, self.workload.reference(), summary, next)
    }

    fn fault(&self) -> Option<Finding> {
        let (context, workload) = (self.context, self.workload);
        let pods = facts::pods_of(context, workload);
        let mut finding =
            self.broken_pod(&pods).or_else(|| held::finding(self, &pods)).or_else(|| self.stalled(&pods))?;
        // Some node is always coming or going.
        let is_routine = &*workload.kind().kind == "DaemonSet" && !self.is_unfinished();
        if is_routine && !facts::is_of_interest(context, workload) {
            finding.severity = Severity::Info;
        }
        Some(finding)
    }

    /// A Deployment replaces the Pods of an earlier revision whatever their state, so a broken one holds nothing up.
    fn is_replacing(&self, pod: &Object) -> bool {
        const REVISION: &str = "deployment.kubernetes.io/revision";
        let is_earlier = || {
            let newest = self.workload.annotation(REVISION)?;
            let owner = pod.controller()?;
            let set =
                self.context.view.get(&ObjectKey::new(owner.group_kind(), pod.namespace(), &owner.name)).found()?;
            Some(set.annotation(REVISION)? != newest)
        };
        is_earlier() == Some(true)
    }

    fn broken_pod(&self, pods: &[Arc<Object>]) -> Option<Finding> {
        let newest = self.value["status"]["updateRevision"].as_str();
        let is_outdated =
            |pod: &Object| newest.zip(pod.label("controller-revision-hash")).is_some_and(|(new, own)| new != own);
        let broken = pods.iter().filter(|pod| facts::is_broken(self.context, pod) && !self.is_replacing(pod));
        let pod = broken.max_by_key(|pod| (!is_outdated(pod), pod.created))?;
        let PodAccount { mut trouble, remedy: mut next } = pod::account(self.context, pod);
        // Under OnDelete or below a partition, the operator says when a Pod is replaced.
        let strategy = &self.value["spec"]["updateStrategy"];
        let ordinal = pod.name().rsplit('-').next().and_then(|ordinal| ordinal.parse::<i64>().ok());
        let is_steered = strategy["type"] == "OnDelete" || ordinal < strategy["rollingUpdate"]["partition"].as_i64();
        if is_outdated(pod) && is_steered {
            next += &format!(
                "\nThat Pod has an older template, and the operator decides when to replace it. Only if the current template mends this fault, delete the Pod, which skips the operator's order and loses what it holds outside its claims: {}",
                words::kubectl(self.context, &["delete"], &pod.key)
            );
        } else if is_outdated(pod) {
            trouble +=
                ". That Pod has an older template, and a StatefulSet waits for it to be ready before it replaces it";
            next = format!(
                "If the current template is right, delete the Pod, which loses what it holds outside its claims: {}",
                words::kubectl(self.context, &["delete"], &pod.key)
            );
        } else if let Some(correction) = self.correction() {
            next = correction;
        }
        let mut evidence = vec![Evidence::new(ReadFrom::Status, words::status(pod))];
        evidence.extend(words::warnings(self.context, pod));
        Some(Finding {
            severity: Severity::Error,
            related: vec![pod.reference()],
            waits_on: needs(self.context, self.workload, Some(pod)),
            identity: identity(self.context, pod, &trouble),
            fix: (is_outdated(pod) && !is_steered).then(|| Repair::Replace { object: pod.clone() }),
            ways: Vec::from_iter((is_outdated(pod) && is_steered).then(|| Offer::replace(pod))),
            evidence,
            ..self.finding(&trouble, next)
        })
    }

    /// Many operators pass on no change until the last one has rolled out, even the change that would mend it.
    fn correction(&self) -> Option<String> {
        let resource = self.context.resource_of(&self.workload.key)?;
        let pair = unmet::find(self.context, resource).filter(|pair| pair.child.key == self.workload.key)?;
        let (resource, unmet, wanted) = (resource.key.short(), unmet::told(&pair), words::plain(&pair.wanted));
        let edit = words::kubectl(self.context, &["edit"], &self.workload.key);
        Some(format!(
            "{resource} {unmet}: its operator may be waiting for this very rollout. If {wanted} is right, put it in the Pod template yourself: {edit}"
        ))
    }

    fn stalled(&self, pods: &[Arc<Object>]) -> Option<Finding> {
        let (context, workload) = (self.context, self.workload);
        let is_waiting = |pod: &&Arc<Object>| matches!(pod.health.state, State::Progressing | State::Terminating);
        let since = |pod: &Object| pod::stopping_since(context, pod).or_else(|| facts::unready_since(context, pod));
        let pod = pods.iter().filter(is_waiting).min_by_key(|pod| since(pod));
        let has_waited_long = pod.is_some_and(|pod| {
            let mut warnings = context.events.about(pod).filter(|event| event.warning);
            is_older(context, since(pod), PROGRESS_DEADLINE)
                || warnings.any(|event| is_older(context, event.first, PROGRESS_DEADLINE))
                || self.is_long_awaited(State::Failed)
        });
        let is_old =
            |part| last_write(context, workload, part).is_some_and(|at| is_older(context, Some(at), PROGRESS_DEADLINE));
        let is_stuck =
            workload.health.state == State::Failed || has_waited_long || (is_old("spec") && is_old("status"));
        if !is_stuck || self.value["spec"]["paused"] == true {
            return None;
        }
        let subject = pod.map_or(workload, Arc::as_ref);
        // A refusal of its Pods is the workload's own news. That a deadline has passed adds nothing to what a Pod says.
        let pod =
            pod.filter(|_| !Condition::find(&self.value["status"], "ReplicaFailure").is_some_and(|one| one.is_true()));
        let account = pod.map(|pod| pod::account(context, pod));
        let trouble = account.as_ref().map_or_else(|| words::status(workload), |account| account.trouble.clone());
        let next = self.correction().or(account.map(|account| account.remedy));
        let next = next.unwrap_or_else(|| "Remove the cause that its status or its events name.".to_owned());
        Some(Finding {
            related: pod.map(|pod| pod.reference()).into_iter().collect(),
            evidence: words::warnings(context, subject),
            waits_on: needs(context, workload, None),
            ..self.finding(&trouble, next)
        })
    }
}

/// One image that cannot be pulled is one fault, however many workloads use it. So is one way to crash, in one resource.
fn identity(context: &Context, pod: &Object, trouble: &str) -> Option<Identity> {
    let value = context.value(pod);
    let images: Vec<_> = spec::containers(&value["spec"]).map(|container| text(&container["image"])).collect();
    match pod.health.pod_problem()? {
        PodProblem::Image => Identity::of(images),
        _ => {
            let said = trouble.replace(pod.name(), "").replace(|c: char| c.is_ascii_digit(), "");
            Identity::of((&context.resource_of(&pod.key)?.key, images, said))
        }
    }
}

/// Some operators manage Pods with no workload in between.
fn bare_pod(context: &Context, pod: &Object) -> Option<Finding> {
    let resource = context.resource_of(&pod.key)?;
    let has_waited_long = || {
        let is_waiting = pod.health.state == State::Progressing && resource.health.is_troubled();
        is_waiting && is_older(context, facts::unready_since(context, pod), PROGRESS_DEADLINE)
    };
    // One Pod that has ended is a record. With none left, it is why the resource has failed.
    let has_ended = |pod: &Object| pod.health.pod_problem() == Some(PodProblem::Ended);
    let was_last = || {
        let is_judged = resource.health.state == State::Failed
            && (!resource.is_one_off() || context.scope.target() == Some(&resource.key));
        is_judged && has_ended(pod) && facts::pods_of(context, resource).iter().all(|other| has_ended(other))
    };
    let severity = if facts::is_broken(context, pod) || was_last() {
        Severity::Error
    } else {
        has_waited_long().then_some(Severity::Warning)?
    };
    let PodAccount { trouble, mut remedy } = pod::account(context, pod);
    if has_ended(pod) && context.value(pod)["spec"]["restartPolicy"] == "Never" {
        remedy += "\nIts restartPolicy is Never, so only a new Pod can run again.";
    } else if resource.generation > Some(1)
        && pod.created.is_some()
        && pod.created < last_write(context, resource, "spec")
    {
        let delete = words::kubectl(context, &["delete"], &pod.key);
        remedy += &format!(
            "\nThe Pod is older than the last change of {}, and operators often replace none while one is not ready. If that change mends it, delete the Pod, which loses what it holds outside its claims: {delete}",
            resource.key.short()
        );
    }
    let summary = format!("{} does not become ready: {trouble}.", resource.key.short());
    Some(Finding {
        evidence: words::warnings(context, pod),
        identity: Identity::of((&resource.key, pod.health.pod_problem())),
        waits_on: needs(context, pod, Some(pod)),
        ..Finding::new(CODE, severity, pod.reference(), summary, remedy)
    })
}

/// A migration or a hook that fails, or never ends, holds up the update that waits for it. Any other Job is a record,
/// unless it is what was asked about.
fn job(context: &Context, job: &Object) -> Option<Finding> {
    let ended = Condition::find(&context.value(job)["status"], "Failed").and_then(Condition::since);
    let is_of_this_trouble = |resource: &&Arc<Object>| {
        let began = facts::failing_since(context, resource).and_then(|since| since.checked_sub(LONGEST_WAIT).ok());
        resource.health.is_troubled() && (ended.is_none() || ended >= began.max(last_write(context, resource, "spec")))
    };
    let resource = context.resource_of(&job.key).filter(is_of_this_trouble);
    let holds_release = || {
        helm::is_hook(job)
            && releases::unfinished(context).iter().any(|release| release.members.contains(&job.reference()))
    };
    if resource.is_none() && context.scope.target() != Some(&job.key) && !holds_release() {
        return None;
    }
    let mut pods = facts::pods_of(context, job);
    pods.sort_by_key(|pod| Reverse(pod.created));
    let has_failed = job.health.state == State::Failed;
    let is_stuck = |pod: &&Arc<Object>| {
        let is_late = pod.health.state == State::Progressing
            && is_older(context, facts::unready_since(context, pod), PROGRESS_DEADLINE);
        facts::is_broken(context, pod) || is_late || (has_failed && pod.health.state == State::Failed)
    };
    let pod = pods.iter().find(is_stuck);
    let (trouble, next) = match pod.map(|pod| pod::account(context, pod)) {
        Some(PodAccount { trouble, remedy }) => (trouble, remedy),
        None if has_failed => (
            words::status(job),
            "Its Pods are gone, and their logs with them. Run it again to see why it fails.".to_owned(),
        ),
        None => return None,
    };
    let verb = if has_failed { "has failed" } else { "cannot finish" };
    let of = resource.map(|resource| format!(" of {}", resource.key.short())).unwrap_or_default();
    let summary = format!("{}{of} {verb}: {trouble}.", job.key.short());
    Some(Finding {
        certainty: Certainty::Inferred,
        related: Vec::from_iter(resource.map(|resource| resource.reference())),
        identity: resource.and_then(|resource| Identity::of(&resource.key)),
        waits_on: needs(context, job, pod.map(Arc::as_ref)),
        ..Finding::new(CODE, Severity::Warning, job.reference(), summary, next)
    })
}
