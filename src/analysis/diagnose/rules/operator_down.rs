//! `operator-down`: the operator is scaled away, cannot run, or has no working leader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::facts::{self, MOMENT, WHILE, is_older};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Sureness};
use crate::analysis::diagnose::words;
use crate::analysis::diagnose::{Context, Scope, Sink};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::analysis::logs::Digest;
use crate::analysis::plan::Repair;
use crate::analysis::store::Query;
use crate::model::fields::{FieldPath, ManagedEntry};
use crate::model::object::{GroupKind, Object, ObjectKey, State, items, text, timestamp};

pub fn check(context: &Context, sink: &mut Sink) {
    let mut waiting: BTreeMap<&GroupKind, Vec<&Arc<Object>>> = BTreeMap::new();
    for resource in context.resources().filter(|resource| facts::awaited(context, resource).is_some()) {
        waiting.entry(resource.kind()).or_default().push(resource);
    }
    let hosted = hosted_kinds(context);
    for kind in context.kinds().iter().chain(&hosted) {
        let mut waiting: Vec<_> = waiting.remove(kind).into_iter().flatten().cloned().collect();
        let search = context.operator(kind);
        if hosted.contains(kind) {
            // Its resources are elsewhere, and are read only if it shows a sign of trouble.
            let is_suspect = |operator: &&Arc<Operator>| {
                context.family_of(&operator.workload.key).is_some() && outage(context, operator, true).is_some()
            };
            let resources =
                search.found().filter(is_suspect).map(|_| context.view.sweep(Query::new(kind.clone(), None)));
            let Some(resources) = resources.filter(|listing| !listing.objects.is_empty()) else { continue };
            waiting
                .extend(resources.objects.into_iter().filter(|resource| facts::awaited(context, resource).is_some()));
        }
        match search {
            OperatorSearch::Found(operator) => {
                let Some(mut finding) = outage(context, &operator, !waiting.is_empty()) else { continue };
                if operator.sureness < Sureness::Sure {
                    finding.certainty = Certainty::Inferred;
                }
                if waiting.is_empty() && finding.is_alarm() {
                    finding.severity = Severity::Warning;
                }
                if waiting.is_empty() && operator.sureness == Sureness::Guess {
                    (finding.severity, finding.fix) = (Severity::Info, None);
                }
                let failing = context.resources().filter(|one| one.kind() == kind && one.health.state == State::Failed);
                finding.related.extend(waiting.iter().chain(failing).map(|resource| resource.reference()));
                finding.evidence.push(Evidence::new("operator", operator.reasons.join("; ")));
                sink.cause(Finding { cause: Some(operator.object.to_string()), ..finding });
            }
            OperatorSearch::None { account: Some(account) } => {
                let overdue = |one: &&Arc<Object>| {
                    facts::awaited(context, one).is_some_and(|lag| facts::is_ripe(context, lag.since()))
                };
                let overdue: Vec<_> = waiting.iter().filter(overdue).collect();
                if overdue.is_empty() {
                    sink.cause(unseen(context, kind, &account));
                }
                overdue.into_iter().for_each(|resource| sink.symptom(gone(context, resource, &account)));
            }
            OperatorSearch::None { .. } | OperatorSearch::Unknown(_) => {}
        }
    }
}

/// The kinds with no resource in scope whose operator may itself be in scope.
fn hosted_kinds(context: &Context) -> Vec<GroupKind> {
    let is_everywhere = matches!(context.scope, Scope::Namespace { namespace: None, .. });
    let roots = context
        .families
        .iter()
        .map(|family| family.root())
        .filter(|root| root.kind.is_built_in() || &*root.kind.kind == "ClusterServiceVersion");
    let namespaces: BTreeSet<_> =
        roots.filter(|_| !is_everywhere).filter_map(|root| root.namespace.as_deref()).collect();
    let kinds = context.rbac.kinds_served_from(context.view, |at| namespaces.contains(at)).into_iter();
    kinds.filter(|kind| !context.kinds().contains(kind)).cloned().collect()
}

/// Why an operator is not working, if it is not.
pub fn outage(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let value = context.value(&operator.workload);
    let ready = facts::ready_pods(&value);
    if value["spec"]["replicas"] == 0 {
        let has_successor =
            operator.peers.iter().any(|peer| peer.health.state == State::Ready && &*peer.health.reason != "0/0");
        return (is_awaited || !has_successor).then(|| scaled_away(context, operator));
    }
    // A Pod that waits for the lock may or may not call itself ready.
    let lock = (is_awaited || ready == 0).then(|| locked_out(context, operator)).flatten();
    lock.or_else(|| match ready {
        0 => not_running(context, operator, is_awaited),
        _ => leaderless(context, operator, is_awaited).or_else(|| restarting(context, operator)),
    })
}

fn about(operator: &Operator, trouble: &str, next: String) -> Finding {
    let summary = format!("{}, the operator of {}, {trouble}.", operator.object, operator.kind.kind);
    Finding::new(Code::OperatorDown, Severity::Error, operator.object.clone(), summary, next)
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
        ..about(operator, &format!("was scaled to 0{by}, so nothing is reconciled"), next)
    }
}

fn not_running(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let (workload, pods) = (&operator.workload, operator.pods(context.view).objects);
    if let Some(pod) = pods.iter().find(|pod| facts::is_broken(context, pod)) {
        let trouble = format!("has no ready Pod: {}", facts::pod_trouble(context, pod));
        return Some(Finding {
            related: vec![pod.reference()],
            evidence: [Evidence::new("status", words::status(pod))]
                .into_iter()
                .chain(last_words(context, operator, pod))
                .collect(),
            ..about(operator, &trouble, facts::pod_remedy(context, pod))
        });
    }
    let since = pods.iter().filter_map(|pod| facts::unready_since(context, pod)).max().or(operator.last_rollout);
    let is_overdue = if is_awaited { facts::is_ripe(context, since) } else { is_older(context, since, WHILE) };
    let subject = pods.first().unwrap_or(workload);
    let next = format!("See what it waits for: {}", words::kubectl(context, &["describe"], &subject.key));
    let finding = about(operator, &format!("has no ready Pod ({})", words::status(workload)), next);
    let severity = if is_overdue || workload.health.state == State::Failed { Severity::Error } else { Severity::Info };
    Some(Finding { severity, ..finding })
}

fn leaderless(context: &Context, operator: &Operator, is_awaited: bool) -> Option<Finding> {
    let leader = operator.leader(context.view)?;
    // A dump is taken over many minutes, and its clock is that of its last file.
    let slack = SignedDuration::from_mins(if context.view.catalog().is_partial() { 30 } else { 0 });
    let has_lapsed = leader.has_lapsed(context.view.now().checked_sub(slack).ok()?);
    // A release that no longer elects a leader leaves its Lease behind.
    let is_used = match elects(context, &operator.workload) {
        true => is_awaited || has_lapsed,
        false => is_awaited && !is_at_work(context, operator, leader.renewed),
    };
    if !is_used {
        return None;
    }
    let pods = operator.pods(context.view);
    let is_gone = pods.gap.is_none() && pods.objects.iter().all(|pod| pod.name() != leader.pod());
    // After a restart the new Pod waits out the old term, which is usually seconds.
    let is_long_wait = is_older(context, leader.renewed, MOMENT) || leader.duration_seconds > WHILE.as_secs();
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
        related: vec![operator.object.clone()],
        evidence: vec![Evidence::new("lease", term)],
        ..about(operator, &trouble, next)
    })
}

/// Whether the operator itself has written to a waiting resource or its children, lately and well after a time.
fn is_at_work(context: &Context, operator: &Operator, after: Option<Timestamp>) -> bool {
    let is_late = |time: Timestamp| {
        !is_older(context, Some(time), WHILE) && after.is_none_or(|after| time.duration_since(after) > MOMENT)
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

fn elects(context: &Context, workload: &Object) -> bool {
    let value = context.value(workload);
    let containers = items(&value["spec"]["template"]["spec"]["containers"]).iter();
    let mut flags = containers.flat_map(|one| items(&one["args"]).iter().chain(items(&one["command"]))).map(text);
    flags.any(|flag| {
        ["leader-elect", "leader-election"].iter().any(|name| flag.trim_end_matches("=true").ends_with(name))
    })
}

/// With "leader for life", a ConfigMap is the lock until its owner is deleted, which an evicted Pod never is.
fn locked_out(context: &Context, operator: &Operator) -> Option<Finding> {
    let pods = operator.pods(context.view).objects;
    // A Pod that cannot even start has a fault of its own. One that waits for the lock may be killed by its probes.
    if pods.iter().any(|pod| facts::is_broken(context, pod) && &*pod.health.reason != "CrashLoopBackOff") {
        return None;
    }
    // In every restart the old Pod holds the lock until it has ended.
    let is_dead = |pod: &&Arc<Object>| match pod.deleting_since {
        Some(since) => is_older(context, Some(since), MOMENT),
        None => pod.health.state == State::Failed && context.value(pod)["status"]["phase"] == "Failed",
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
    Some(Finding { related: vec![lock.reference(), dead.reference()], ..about(operator, &trouble, next) })
}

/// Between two crashes a Pod is ready.
fn restarting(context: &Context, operator: &Operator) -> Option<Finding> {
    operator.pods(context.view).objects.iter().find_map(|pod| {
        let value = context.value(pod);
        items(&value["status"]["containerStatuses"]).iter().find_map(|container| {
            let ended = &container["lastState"]["terminated"];
            let (started, finished) = (timestamp(&ended["startedAt"]), timestamp(&ended["finishedAt"])?);
            let restarts = container["restartCount"].as_u64().filter(|count| *count >= 3)?;
            let was_brief = started.is_none_or(|started| finished.duration_since(started) < WHILE);
            (was_brief && !is_older(context, Some(finished), WHILE)).then(|| {
                let (reason, when) = (text(&ended["reason"]), words::ago(context, Some(finished)));
                let trouble =
                    format!("keeps dying: Pod {} has restarted {restarts} times, last{when} by {reason}", pod.name());
                let next = format!(
                    "Read why it ended: {}",
                    words::kubectl(context, &["logs", "--previous", "--all-containers"], &pod.key)
                );
                let evidence = Vec::from_iter(last_words(context, operator, pod));
                Finding { related: vec![pod.reference()], evidence, ..about(operator, &trouble, next) }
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
        cause: Some(account.to_string()),
        ..Finding::new(Code::OperatorDown, Severity::Info, words::reference(context, account), summary, next.to_owned())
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
        cause: Some(account.to_string()),
        ..Finding::new(Code::OperatorDown, Severity::Error, resource.reference(), summary, next.to_owned())
    }
}
