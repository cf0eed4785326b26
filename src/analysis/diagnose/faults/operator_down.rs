//! `operator-down`: the operator is scaled away, cannot run, or has no working leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Sureness};
use crate::analysis::diagnose::{Context, Scope, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::logs::Digest;
use crate::analysis::plan::Repair;
use crate::analysis::projects::{kopf, olm};
use crate::analysis::store::{LogSource, Query};
use crate::model::fields::{FieldPath, ManagedEntry};
use crate::model::object::{GroupKind, Object, ObjectKey, PodProblem, Replicas, State, items, text, timestamp};

pub const CODE: Code = Code("operator-down");

pub struct OperatorDown;

impl Rule for OperatorDown {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "Resources do not change any more. They may still say `Ready`.",
            means: "The operator does no work. The statuses of its resources are old, and prove nothing.",
            action: "Repair the operator's Pod. `F` scales the operator up, or rolls it back to its last good \
                revision.",
            found: &[
                "Its workload is scaled to 0, has no ready Pod, or restarts often.",
                "Its leader Lease has expired, or a dead Pod holds its lock.",
                "A resource waits, and each of its Pods has paused itself for another copy (kopf's peering).",
                "An account has the operator's rights, and no workload uses that account.",
                "Each copy of an operator is judged for its own namespaces.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let is_waiting = |resource: &&Arc<Object>| facts::awaited(context, resource).is_some();
        let mut waiting: BTreeMap<&GroupKind, Vec<Arc<Object>>> = BTreeMap::new();
        for resource in context.resources().filter(is_waiting) {
            waiting.entry(resource.kind()).or_default().push(resource.clone());
        }
        let mut findings = Vec::new();
        for kind in context.kinds() {
            findings.extend(of_kind(context, kind, &waiting.remove(kind).unwrap_or_default()));
        }
        for kind in hosted_kinds(context) {
            let resources = elsewhere(context, &kind);
            if !resources.is_empty() {
                findings.extend(of_kind(
                    context,
                    &kind,
                    &resources.iter().filter(is_waiting).cloned().collect::<Vec<_>>(),
                ));
            }
        }
        findings
    }
}

fn of_kind(context: &Context, kind: &GroupKind, waiting: &[Arc<Object>]) -> Vec<Finding> {
    match context.operator(kind) {
        OperatorSearch::Found(first) => {
            let copies = [&first].into_iter().chain(&first.copies);
            let in_scope = context.operator(kind).within(context.scope.namespace());
            let serving =
                context.resources().filter(|one| one.kind() == kind && !first.copies.is_empty()).chain(waiting);
            let mut used: BTreeSet<_> =
                serving.filter_map(|one| Some(context.operator_for(&one.key).found()?.object.clone())).collect();
            if used.is_empty() {
                used.extend(in_scope.found().map(|operator| operator.object.clone()));
            }
            let copies =
                copies.filter(|copy| used.contains(&copy.object) || context.scope.target() == Some(&copy.workload.key));
            let findings: Vec<_> =
                copies.filter_map(|copy| of_copy(context, copy, waiting, first.copies.is_empty())).collect();
            if findings.is_empty() { of_several(context, &first.partners, waiting) } else { findings }
        }
        OperatorSearch::None { equals, .. } if !equals.is_empty() => of_several(context, &equals, waiting),
        OperatorSearch::None { account: Some(account), .. } => {
            let is_overdue = |one: &&Arc<Object>| {
                facts::awaited(context, one).is_some_and(|lag| facts::had_time_to_react(context, lag.since()))
            };
            let overdue: Vec<_> = waiting.iter().filter(is_overdue).map(|one| gone(context, one, &account)).collect();
            if overdue.is_empty() { vec![unseen(context, kind, &account)] } else { overdue }
        }
        OperatorSearch::None { .. } | OperatorSearch::Unknown(_) => Vec::new(),
    }
}

fn of_copy(context: &Context, operator: &Operator, waiting: &[Arc<Object>], is_sole: bool) -> Option<Finding> {
    let is_its = |resource: &&Arc<Object>| is_sole || context.is_served_by(resource, operator);
    let waiting: Vec<_> = waiting.iter().filter(is_its).collect();
    let mut finding = outage(context, operator, !waiting.is_empty())?;
    if waiting.is_empty() && operator.sureness == Sureness::Guess {
        (finding.severity, finding.fix) = (Severity::Info, None);
    } else if waiting.is_empty() && finding.is_alarm() {
        finding.severity = Severity::Warning;
    }
    let served = || context.resources().filter(|one| *one.kind() == operator.kind).filter(is_its);
    let failing = served().filter(|one| one.health.state == State::Failed);
    finding.related.extend(waiting.into_iter().chain(failing).map(|resource| resource.reference()));
    if !is_sole {
        finding.blocks.retain(|goal| !matches!(goal, Goal::ReconcileAll(_)));
        finding.blocks.extend(served().map(|resource| Goal::Reconcile(resource.key.clone())));
    }
    Some(finding)
}

/// Where several controllers share the work on a kind, any of them may be the one that a change waits for.
fn of_several(context: &Context, controllers: &[Arc<Operator>], waiting: &[Arc<Object>]) -> Vec<Finding> {
    let Some(kind) = controllers.first().map(|first| &first.kind) else { return Vec::new() };
    let stuck = context.resources().filter(|one| one.kind() == kind && one.health.is_troubled() && !one.is_one_off());
    let held: Vec<_> = waiting.iter().chain(stuck).map(|resource| resource.reference()).collect();
    let down = controllers.iter().filter_map(|controller| {
        let finding = outage(context, controller, !waiting.is_empty())?;
        // One that is scaled to 0 may be a leftover.
        let is_meant = controller.health.wants_no_pods() && waiting.is_empty();
        let severity =
            if held.is_empty() || is_meant { Severity::Info } else { finding.severity.min(Severity::Warning) };
        let summary = finding.summary.replacen(", the operator of ", ", one of the controllers of ", 1);
        let summary = summary.replacen(", so nothing is reconciled", "", 1);
        let related = [finding.related.clone(), held.clone()].concat();
        (!held.is_empty() || !is_meant).then_some(Finding { severity, summary, related, fix: None, ..finding })
    });
    down.collect()
}

/// The resources of a kind that is not in scope, though its operator is. They are read only if that shows trouble.
fn elsewhere(context: &Context, kind: &GroupKind) -> Vec<Arc<Object>> {
    let is_suspect = |operator: &Arc<Operator>| {
        context.family_of(&operator.workload.key).is_some() && trouble(context, operator, true).is_some()
    };
    if !context.operator(kind).found().is_some_and(is_suspect) {
        return Vec::new();
    }
    context.view.sweep(Query::new(kind.clone(), None)).objects
}

/// Why an operator is not working, if it is not.
pub fn outage(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let mut finding = trouble(context, operator, is_awaited)?;
    if operator.sureness < Sureness::Sure {
        finding.certainty = Certainty::Inferred;
    }
    finding.evidence.push(Evidence::new(ReadFrom::Operator, operator.reasons.join("; ")));
    finding.identity = Identity::of(&operator.object);
    let key = &operator.workload.key;
    Some(finding.blocking([
        Goal::ReconcileAll(operator.kind.clone()),
        Goal::Ready(key.clone()),
        Goal::CleanStatus(key.clone()),
    ]))
}

/// The kinds with no resource in scope whose operator may itself be in scope.
fn hosted_kinds(context: &Context) -> Vec<GroupKind> {
    let is_everywhere = matches!(context.scope, Scope::Namespace { namespace: None, .. });
    let roots = context
        .families
        .iter()
        .map(|family| family.root())
        .filter(|root| root.kind.is_built_in() || olm::is_csv(&root.kind));
    let namespaces: BTreeSet<_> =
        roots.filter(|_| !is_everywhere).filter_map(|root| root.namespace.as_deref()).collect();
    let kinds = context.rbac.kinds_served_from(context.view, |at| namespaces.contains(at)).into_iter();
    kinds.filter(|kind| !context.kinds().contains(kind)).cloned().collect()
}

fn trouble(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let value = context.value(&operator.workload);
    let ready = Replicas::of(&value).ready;
    if value["spec"]["replicas"] == 0 {
        let has_successor =
            operator.peers.iter().any(|peer| peer.health.state == State::Ready && !peer.health.wants_no_pods());
        return (is_awaited || !has_successor).then(|| scaled_away(context, operator));
    }
    // A Pod that waits for the lock may or may not call itself ready.
    let lock = (is_awaited || ready == 0).then(|| locked_out(context, operator)).flatten();
    let finding = lock.or_else(|| match ready {
        0 => not_running(context, operator, is_awaited),
        _ => leaderless(context, operator, is_awaited)
            .or_else(|| restarting(context, operator))
            .or_else(|| is_awaited.then(|| outranked(context, operator))?),
    })?;

    let key = &operator.workload.key;
    Some(finding.waiting_on([Goal::Run(key.clone()), Goal::Pull(key.clone())]))
}

fn about(context: &Context, operator: &Operator, trouble: &str, next: String) -> Finding {
    let summary = format!("{}, the operator of {}, {trouble}.", operator.object, operator.kind.kind);
    let since = facts::unavailable_since(context, &operator.workload);
    Finding { since, ..Finding::new(CODE, Severity::Error, operator.object.clone(), summary, next) }
}

fn scaled_away(context: &Context, operator: &Operator) -> Finding {
    let replicas = FieldPath::of(["spec", "replicas"]);
    let ownership = context.ownership(&operator.workload);
    let managers: Vec<_> = ownership.holders(&replicas).iter().map(|entry| entry.manager.name.clone()).collect();
    let by = managers.first().map(|name| format!(" by {name}")).unwrap_or_default();
    let next = format!(
        "Scale it up again: {}",
        words::kubectl(context, &["scale", "--replicas", "1"], &operator.workload.key)
    );
    Finding {
        managers,
        fix: Some(Repair::Set {
            object: operator.workload.key.clone(),
            fields: vec![(replicas.clone(), Some(1.into()))],
        }),
        fields: vec![replicas],
        ..about(context, operator, &format!("was scaled to 0{by}, so nothing is reconciled"), next)
    }
}

fn not_running(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let (workload, pods) = (&operator.workload, operator.pods(context.view).objects);
    if let Some(pod) = pods.iter().find(|pod| facts::is_broken(context, pod)) {
        let trouble = format!("has no ready Pod: {}", facts::pod_trouble(context, pod));
        return Some(Finding {
            related: vec![pod.reference()],
            evidence: [Evidence::new(ReadFrom::Status, words::status(pod))]
                .into_iter()
                .chain(last_words(context, operator, pod))
                .collect(),
            ..about(context, operator, &trouble, facts::pod_remedy(context, pod))
        });
    }
    let since = pods.iter().filter_map(|pod| facts::unready_since(context, pod)).max().or(operator.last_rollout);
    // Every upgrade has a while with no ready Pod.
    let is_overdue = is_older(context, since, if is_awaited { BUSY_CONTROLLER } else { PROGRESS_DEADLINE });
    let subject = pods.first().unwrap_or(workload);
    let next = format!("See what it waits for: {}", words::kubectl(context, &["describe"], &subject.key));
    let finding = about(context, operator, &format!("has no ready Pod ({})", words::status(workload)), next);
    let severity = if is_overdue || workload.health.state == State::Failed { Severity::Error } else { Severity::Info };
    Some(Finding { severity, ..finding })
}

/// kopf has no Lease. Each copy pauses while it sees another of the same or a higher priority, even one on a laptop.
fn outranked(context: &Context, operator: &Operator) -> Option<Finding> {
    let sources: Vec<_> = operator.log_sources(context.view).into_iter().filter(|source| !source.previous).collect();
    let stands_back = |source: &&LogSource| {
        let log = context.view.log(source);
        log.is_ok_and(|log| *context.view.memo(("peering", source, log.revision()), || kopf::stands_back(log.chunks())))
    };
    let paused: BTreeSet<_> = sources.iter().filter(stands_back).map(|source| &source.pod).collect();
    if paused.is_empty() || paused.len() < operator.pods(context.view).objects.len() {
        return None;
    }
    let next = format!(
        "Its log names the other copies. Stop those that should not run, or give one the highest --priority: {}",
        words::kubectl(context, &["logs"], &operator.workload.key)
    );
    let evidence = vec![Evidence::new(ReadFrom::Log, "each Pod logs that it is pausing, and not that it resumes")];
    Some(Finding { evidence, ..about(context, operator, "has paused itself, because another copy of it runs", next) })
}

fn leaderless(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let leader = operator.leader(context.view)?;
    // A dump is taken over many minutes, and its clock is that of its last file.
    let slack = SignedDuration::from_mins(if context.view.catalog().is_partial() { 30 } else { 0 });
    let has_lapsed = leader.has_lapsed(context.view.now().checked_sub(slack).ok()?);
    // A release that no longer elects a leader leaves its Lease behind.
    let is_used = match operator.settings.elects() {
        true => is_awaited || has_lapsed,
        false => is_awaited && !has_written_lately(context, operator, leader.renewed),
    };
    if !is_used {
        return None;
    }
    let pods = operator.pods(context.view);
    let is_gone = pods.gap.is_none() && pods.objects.iter().all(|pod| pod.name() != leader.pod());
    // After a restart the new Pod waits out the old term, which is usually seconds.
    let is_long_wait =
        is_older(context, leader.renewed, BUSY_CONTROLLER) || leader.duration_seconds > PROGRESS_DEADLINE.as_secs();
    if !(has_lapsed || is_gone && is_long_wait) {
        return None;
    }
    let holder = match (leader.pod(), is_gone) {
        ("", _) => "has no holder".to_owned(),
        (pod, true) => format!("still names Pod {pod}, which no longer exists,"),
        (pod, false) => format!("is held by Pod {pod}"),
    };
    let trouble = format!(
        "has no working leader: Lease {} {holder} and was last renewed{}",
        leader.lease.name(),
        words::ago(context, leader.renewed)
    );
    let next = format!(
        "Its log says why it cannot take the Lease, often for want of rights on leases: {}\nIf it is hung, restart it.",
        words::kubectl(context, &["logs"], &operator.workload.key)
    );
    let term = format!("holderIdentity {:?}, leaseDurationSeconds {}", leader.holder, leader.duration_seconds);
    Some(Finding {
        object: leader.lease.reference(),
        since: leader.renewed,
        related: vec![operator.object.clone()],
        evidence: vec![Evidence::new(ReadFrom::Lease, term)],
        ..about(context, operator, &trouble, next)
    })
}

/// Whether the operator itself has written to a waiting resource or its children, lately and well after a time.
fn has_written_lately(context: &Context, operator: &Operator, after: Option<Timestamp>) -> bool {
    let is_late = |time: Timestamp| {
        !is_older(context, Some(time), PROGRESS_DEADLINE)
            && after.is_none_or(|after| time.duration_since(after) > BUSY_CONTROLLER)
    };
    let resources = context.resources().filter(|resource| *resource.kind() == operator.kind);
    resources.filter(|one| facts::awaited(context, one).is_some()).any(|resource| {
        let managers = context.managers_of(resource);
        [resource].into_iter().chain(facts::children(context, resource).take(50)).any(|object| {
            let is_its =
                |entry: &ManagedEntry| managers.contains(&entry.manager.name) && entry.time.is_some_and(is_late);
            context.ownership(object).entries().iter().any(is_its)
        })
    })
}

/// With "leader for life", a ConfigMap is the lock until its owner is deleted, which an evicted Pod never is.
fn locked_out(context: &Context, operator: &Operator) -> Option<Finding> {
    let pods = operator.pods(context.view).objects;
    // A Pod that cannot even start has a fault of its own. One that waits for the lock may be killed by its probes.
    if pods.iter().any(|pod| facts::is_broken(context, pod) && pod.health.pod_problem() != Some(PodProblem::Crash)) {
        return None;
    }
    // In every restart the old Pod holds the lock until it has ended.
    let is_dead = |pod: &&Arc<Object>| match pod.deleting_since {
        Some(since) => is_older(context, Some(since), BUSY_CONTROLLER),
        None => pod.health.pod_problem() == Some(PodProblem::Ended),
    };
    let (dead, lock) = pods.iter().filter(is_dead).find_map(|dead| {
        let maps = context.view.sweep(Query::new(GroupKind::core("ConfigMap"), dead.namespace()).metadata()).objects;
        Some((dead, maps.into_iter().find(|map| map.owners.iter().any(|owner| owner.uid == dead.uid))?))
    })?;
    // A later release may have gone over to a Lease.
    if operator.leader(context.view).is_some_and(|leader| !leader.has_lapsed(context.view.now())) {
        return None;
    }
    let delete: &[&str] = if dead.deleting_since.is_some() { &["delete", "--force"] } else { &["delete"] };
    let trouble = format!(
        "has no working leader: ConfigMap {} is its lock, and belongs to Pod {}, which is {}",
        lock.name(),
        dead.name(),
        dead.health.reason
    );
    let next = format!(
        "Once you are sure that the Pod no longer runs, delete it: {}",
        words::kubectl(context, delete, &dead.key)
    );
    Some(Finding { related: vec![lock.reference(), dead.reference()], ..about(context, operator, &trouble, next) })
}

/// Between two crashes a Pod is ready.
fn restarting(context: &Context, operator: &Operator) -> Option<Finding> {
    operator.pods(context.view).objects.iter().find_map(|pod| {
        let value = context.value(pod);
        items(&value["status"]["containerStatuses"]).iter().find_map(|container| {
            let ended = &container["lastState"]["terminated"];
            let (started, finished) = (timestamp(&ended["startedAt"]), timestamp(&ended["finishedAt"])?);
            let restarts = container["restartCount"].as_u64().filter(|count| *count >= 3)?;
            let was_brief = started.is_none_or(|started| finished.duration_since(started) < PROGRESS_DEADLINE);
            (was_brief && !is_older(context, Some(finished), PROGRESS_DEADLINE)).then(|| {
                let (reason, when) = (text(&ended["reason"]), words::ago(context, Some(finished)));
                let trouble =
                    format!("keeps dying: Pod {} has restarted {restarts} times, last{when} by {reason}", pod.name());
                let next = format!(
                    "Read why it ended: {}",
                    words::kubectl(context, &["logs", "--previous", "--all-containers"], &pod.key)
                );
                let evidence = Vec::from_iter(last_words(context, operator, pod));
                Finding { related: vec![pod.reference()], evidence, ..about(context, operator, &trouble, next) }
            })
        })
    })
}

/// The last error that a Pod logged before it ended.
fn last_words(context: &Context, operator: &Operator, pod: &Object) -> Option<Evidence> {
    let mut sources = operator.log_sources(context.view).into_iter();
    let source = sources.find(|source| source.previous && source.pod == pod.key.name)?;
    let ended = Digest::of_container(context.view, &source).ok();
    let seen = ended.as_deref().into_iter().chain(&context.inputs.logs).find_map(|log| log.errors.last())?;
    Some(words::logged(context, seen))
}

/// With nothing waiting, this is how an operator outside the cluster looks too.
fn unseen(context: &Context, kind: &GroupKind, account: &ObjectKey) -> Finding {
    let summary = format!(
        "No operator of {} seems to run: no workload uses {account}, which has the rights to reconcile it.",
        kind.kind
    );
    let next = "Nothing, if it runs outside the cluster. Otherwise install it again: until then, no status is kept up.";
    Finding {
        certainty: Certainty::Inferred,
        identity: Identity::of(account),
        ..Finding::new(CODE, Severity::Info, words::reference(context, account), summary, next.to_owned())
    }
}

fn gone(context: &Context, resource: &Object, account: &ObjectKey) -> Finding {
    let summary = format!(
        "{} waits for an operator that does not seem to run: no workload uses {account}, which has the rights to reconcile it.",
        resource.key.short()
    );
    let next =
        "Install the operator again. If it runs outside the cluster, check it there and pass its log with --logs.";
    Finding {
        certainty: Certainty::Inferred,
        related: vec![words::reference(context, account)],
        blocks: vec![Goal::Reconcile(resource.key.clone())],
        waits_on: vec![Goal::Reconcile(resource.key.clone())],
        identity: Identity::of(account),
        ..Finding::new(CODE, Severity::Error, resource.reference(), summary, next.to_owned())
    }
}
