//! `rollout-stuck`: a workload has its new template, and its Pods do not follow.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::facts::{self, WHILE, is_older, last_write};
use crate::analysis::diagnose::words;
use crate::analysis::diagnose::{Context, Sink};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, State};

pub fn check(context: &Context, sink: &mut Sink) {
    let operators = context.operators();

    for object in
        context.objects.iter().chain(context.outside_workloads()).filter(|object| object.deleting_since.is_none())
    {
        // Pods that OnDelete keeps on an old template are ready, and only their count tells.
        if !object.health.is_troubled() && !object.health.reason.contains("updated") {
            continue;
        }
        let is_operators = object.controller().is_some_and(|owner| !owner.group_kind().is_built_in());
        let found = match (&*object.kind().group, &*object.kind().kind) {
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => Rollout::of(context, object).fault(),
            ("", "Pod") if is_operators => bare_pod(context, object),
            ("batch", "Job") => failed_job(context, object),
            _ => None,
        };
        let Some(mut finding) = found else { continue };
        let served = operators.iter().filter(|operator| operator.workload.key == object.key);
        let waiting = served.flat_map(|operator| context.resources().filter(|one| *one.kind() == operator.kind));
        finding.related.extend(waiting.filter(|one| facts::is_held_up(context, one)).map(|one| one.reference()));
        sink.symptom(finding);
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
        let status = &value["status"];
        let wanted = status["desiredNumberScheduled"].as_i64().or(value["spec"]["replicas"].as_i64()).unwrap_or(1);
        let updated = status["updatedNumberScheduled"].as_i64().or(status["updatedReplicas"].as_i64()).unwrap_or(0);
        Self { context, workload, value, wanted, updated }
    }

    fn is_unfinished(&self) -> bool {
        self.updated < self.wanted || self.value["status"]["replicas"].as_i64() > Some(self.updated)
    }

    /// Whether the resource above has said for a long time that it is in this state, or a worse one.
    fn is_long_awaited(&self, state: State) -> bool {
        let resource = self.context.resource_of(&self.workload.key).filter(|resource| resource.health.state >= state);
        resource
            .and_then(|resource| facts::failing_since(self.context, resource))
            .is_some_and(|since| is_older(self.context, Some(since), WHILE))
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
        Finding::new(Code::RolloutStuck, Severity::Warning, self.workload.reference(), summary, next)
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
        let mut evidence = vec![Evidence::new("status", words::status(pod))];
        evidence.extend(words::warnings(self.context, pod));
        Some(Finding {
            severity: Severity::Error,
            related: vec![pod.reference()],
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
            && (is_older(context, moved, WHILE)
                || (is_called_done || self.is_long_awaited(State::Progressing)) && facts::is_ripe(context, moved));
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
            evidence: vec![Evidence::new(
                "managedFields",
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
        let is_overdue = match pod {
            Some(pod) => {
                let mut warnings = context.events.about(pod).filter(|event| event.warning);
                is_older(context, since(pod), WHILE)
                    || warnings.any(|event| is_older(context, event.first, WHILE))
                    || self.is_long_awaited(State::Failed)
            }
            None => false,
        } || ["spec", "status"]
            .iter()
            .all(|part| last_write(context, workload, part).is_some_and(|at| is_older(context, Some(at), WHILE)));
        if workload.health.state != State::Failed && !is_overdue || self.value["spec"]["paused"] == true {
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
            cause: Some(format!("{owner} {:?} {}", pod.namespace(), pod.health.reason)),
            ..Finding::new(
                Code::RolloutStuck,
                Severity::Error,
                pod.reference(),
                summary,
                facts::pod_remedy(context, pod),
            )
        }
    })
}

/// A migration that fails holds up the update that waits for it. Any other failed Job is a record.
fn failed_job(context: &Context, job: &Object) -> Option<Finding> {
    let owner =
        controller_name(job).filter(|_| job.controller().is_some_and(|owner| !owner.group_kind().is_built_in()))?;
    let resource = context.resource_of(&job.key).filter(|resource| resource.health.is_troubled())?;
    let pods = facts::pods_of(context, job);
    let (trouble, next) = match pods.iter().find(|pod| facts::is_broken(context, pod)) {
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
        cause: Some(resource.key.to_string()),
        ..Finding::new(Code::RolloutStuck, Severity::Warning, job.reference(), summary, next)
    })
}

fn controller_name(object: &Object) -> Option<String> {
    object.controller().map(|owner| format!("{} {}", owner.kind, owner.name))
}
