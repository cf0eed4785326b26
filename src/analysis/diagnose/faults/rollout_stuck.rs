//! `rollout-stuck`: a workload has its new template, and its Pods do not follow.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, PodProblem, Replicas, State};

pub const CODE: Code = Code("rollout-stuck");

pub struct RolloutStuck;

impl Rule for RolloutStuck {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            means: "A workload has its new template, and its Pods do not follow.",
            found: "From a Pod that cannot start, unless a newer revision is replacing it. From a passed deadline, or \
                10 minutes without progress. From a partition or `OnDelete` that holds Pods back while the \
                resource says that it is ready. From a failed Job of a resource that is in trouble.",
            action: "Mend what the Pod waits for, or lower the partition (`F`).",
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

fn judge(context: &Context, object: &Object) -> Option<Finding> {
    let (kind, key) = (object.kind(), &object.key);
    let mut finding = if kind.is_workload() {
        Rollout::of(context, object).fault()?
    } else if object.controller().is_none_or(|owner| owner.group_kind().is_built_in()) {
        return None;
    } else if kind.is_pod() {
        bare_pod(context, object)?
    } else if kind.is("batch", "Job") {
        failed_job(context, object)?
    } else {
        return None;
    };
    for operator in context.operators().iter().filter(|operator| operator.workload.key == *key) {
        let waiting = context.resources().filter(|one| *one.kind() == operator.kind && facts::is_held_up(context, one));
        for resource in waiting {
            finding.related.push(resource.reference());
            finding.blocks.push(Goal::Reconcile(resource.key.clone()));
        }
    }
    finding.since = facts::unavailable_since(context, object);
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
        let mut finding = self.broken_pod(&pods).or_else(|| self.held()).or_else(|| self.stalled(&pods))?;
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
        let mut trouble = facts::pod_trouble(self.context, pod);
        let mut next = facts::pod_remedy(self.context, pod);
        if is_outdated(pod) {
            trouble +=
                ". That Pod has an older template, and a StatefulSet waits for it to be ready before it replaces it";
            next = format!(
                "If the current template is right, delete the Pod, which loses what it holds outside its claims: {}",
                words::kubectl(self.context, &["delete"], &pod.key)
            );
        }
        let mut evidence = vec![Evidence::new(ReadFrom::Status, words::status(pod))];
        evidence.extend(words::warnings(self.context, pod));
        Some(Finding {
            severity: Severity::Error,
            related: vec![pod.reference()],
            waits_on: needs(self.context, self.workload, Some(pod)),
            evidence,
            ..self.finding(&trouble, next)
        })
    }

    /// A partition or OnDelete is how an operator steers a rollout, so it is a fault only once nothing moves.
    fn held(&self) -> Option<Finding> {
        let (context, workload) = (self.context, self.workload);
        let strategy = &self.value["spec"]["updateStrategy"];
        let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let is_partitioned = partition > 0 && self.updated >= self.wanted.saturating_sub(partition);
        let is_on_delete = strategy["type"] == "OnDelete";
        if self.updated >= self.wanted
            || !(is_partitioned || is_on_delete)
            || self.value["status"]["replicas"] == self.updated
        {
            return None;
        }
        let written = last_write(context, workload, "spec");
        let moved = last_write(context, workload, "status").filter(|_| is_on_delete && self.updated > 0).max(written);
        // An operator that is still steering does not call its resource ready.
        let is_called_done =
            context.resource_of(&workload.key).is_none_or(|resource| resource.health.state == State::Ready)
                && self.value["status"]["readyReplicas"] == self.wanted;
        let is_alarm = facts::is_of_interest(context, workload)
            && (is_older(context, moved, PROGRESS_DEADLINE)
                || (is_called_done || self.is_long_awaited(State::Progressing))
                    && facts::had_time_to_react(context, moved));
        let (path, finding) = if is_on_delete {
            let trouble = "its updateStrategy is OnDelete, and nothing has deleted the old Pods";
            let next = "Find out why the operator does not restart them, or delete them one at a time. Each loses what it holds outside its claims.";
            (FieldPath::of(["spec", "updateStrategy", "type"]), self.finding(trouble, next.to_owned()))
        } else {
            let path = FieldPath::of(["spec", "updateStrategy", "rollingUpdate", "partition"]);
            let trouble =
                format!("its partition is {partition}, which keeps the Pods below that ordinal on the old revision");
            let next = "If the updated Pods are sound and the operator is not waiting on purpose, lower the partition. That replaces the next Pod, which loses what it holds outside its claims.";
            let fields = vec![(path.clone(), Some(partition.min(self.wanted).saturating_sub(1).into()))];
            let fix = is_alarm.then(|| Repair::Set { object: workload.key.clone(), fields });
            (path, Finding { fix, ..self.finding(&trouble, next.to_owned()) })
        };
        Some(Finding {
            severity: if is_alarm { Severity::Warning } else { Severity::Info },
            managers: context
                .ownership(workload)
                .holders(&path)
                .iter()
                .map(|entry| entry.manager.name.clone())
                .collect(),
            fields: vec![path],
            waits_on: context
                .resource_of(&workload.key)
                .map(|resource| Goal::Reconcile(resource.key.clone()))
                .into_iter()
                .collect(),
            evidence: vec![Evidence::new(
                ReadFrom::ManagedFields,
                format!("the spec was last written{}", words::ago(context, written)),
            )],
            ..finding
        })
    }

    fn stalled(&self, pods: &[Arc<Object>]) -> Option<Finding> {
        let (context, workload) = (self.context, self.workload);
        let is_waiting = |pod: &&Arc<Object>| matches!(pod.health.state, State::Progressing | State::Terminating);
        let since = |pod: &Object| pod.deleting_since.or_else(|| facts::unready_since(context, pod));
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
        let mut clauses =
            Vec::from_iter((workload.health.state == State::Failed || pod.is_none()).then(|| words::status(workload)));
        clauses.extend(pod.map(|pod| format!("Pod {} is {}", pod.name(), words::status(pod))));
        let next = format!("See what it waits for: {}", words::kubectl(context, &["describe"], &subject.key));
        Some(Finding {
            related: pod.map(|pod| pod.reference()).into_iter().collect(),
            evidence: words::warnings(context, subject),
            waits_on: needs(context, workload, None),
            ..self.finding(&clauses.join("; "), next)
        })
    }
}

/// Some operators manage Pods with no workload in between.
fn bare_pod(context: &Context, pod: &Object) -> Option<Finding> {
    let owner = controller_name(pod)?;
    facts::is_broken(context, pod).then(|| {
        let summary = format!("{owner} does not become ready: {}.", facts::pod_trouble(context, pod));
        Finding {
            evidence: words::warnings(context, pod),
            identity: Identity::of((pod.controller().map(|owner| &owner.uid), pod.health.pod_problem())),
            waits_on: needs(context, pod, Some(pod)),
            ..Finding::new(CODE, Severity::Error, pod.reference(), summary, facts::pod_remedy(context, pod))
        }
    })
}

/// A migration that fails holds up the update that waits for it. Any other failed Job is a record.
fn failed_job(context: &Context, job: &Object) -> Option<Finding> {
    let owner = controller_name(job)?;
    let resource = context.resource_of(&job.key).filter(|resource| resource.health.is_troubled())?;
    let pods = facts::pods_of(context, job);
    let broken = pods.iter().find(|pod| facts::is_broken(context, pod));
    let (trouble, next) = match broken {
        Some(pod) => (format!("cannot finish: {}", facts::pod_trouble(context, pod)), facts::pod_remedy(context, pod)),
        None if job.health.state == State::Failed => {
            let next = format!("Read why it failed: {}", words::kubectl(context, &["logs"], &job.key));
            (format!("has failed ({})", words::status(job)), next)
        }
        None => return None,
    };
    let summary = format!("{owner} is {}, and its Job {} {trouble}.", resource.health.reason, job.name());
    Some(Finding {
        certainty: Certainty::Inferred,
        related: vec![resource.reference()],
        identity: Identity::of(&resource.key),
        waits_on: needs(context, job, broken.map(Arc::as_ref)),
        ..Finding::new(CODE, Severity::Warning, job.reference(), summary, next)
    })
}

fn controller_name(object: &Object) -> Option<String> {
    object.controller().map(|owner| format!("{} {}", owner.kind, owner.name))
}
