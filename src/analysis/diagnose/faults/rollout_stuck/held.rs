//! A partition or OnDelete is how an operator steers a rollout, so it is a fault only once nothing moves.

use std::sync::Arc;

use jiff::Timestamp;

use super::Rollout;
use crate::analysis::desired::spec;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::faults::reported_failure::logged;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, State};
use crate::model::text::shortened;

pub(super) fn finding(rollout: &Rollout, pods: &[Arc<Object>]) -> Option<Finding> {
    let Rollout { context, workload, wanted, updated, .. } = *rollout;
    let (strategy, status) = (&rollout.value["spec"]["updateStrategy"], &rollout.value["status"]);
    let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let is_partitioned = partition > 0 && updated >= wanted.saturating_sub(partition);
    let is_on_delete = strategy["type"] == "OnDelete";
    // While a Pod is not ready, that is what the operator waits for.
    let is_waiting = pods.iter().any(|pod| matches!(pod.health.state, State::Progressing | State::Terminating));
    if updated >= wanted || !(is_partitioned || is_on_delete) || status["replicas"] == updated || is_waiting {
        return None;
    }
    let resource = context.resource_of(&workload.key);
    let written = last_write(context, workload, "spec");
    let moved = last_write(context, workload, "status").filter(|_| is_on_delete && updated > 0).max(written);
    // An operator that is still steering does not call its resource ready.
    let is_called_done =
        resource.is_none_or(|resource| resource.health.state == State::Ready) && status["readyReplicas"] == wanted;
    // One that lowers a partition has only to see the last Pod ready. One that deletes Pods may drain each first.
    let has_answered = resource.is_some_and(|resource| {
        resource.observed_generation.is_some() && resource.observed_generation == resource.generation
    });
    let is_left = || {
        if has_answered && !is_on_delete {
            facts::had_time_to_react(context, moved)
        } else {
            is_older(context, moved, BUSY_CONTROLLER)
        }
    };
    let is_overdue = is_older(context, moved, PROGRESS_DEADLINE) || (is_called_done && is_left());
    let is_alarm = is_overdue && facts::is_of_interest(context, workload);
    let strategy_path = FieldPath::of(["spec", "updateStrategy"]);
    let path = if is_on_delete {
        strategy_path.field("type")
    } else {
        strategy_path.field("rollingUpdate").field("partition")
    };
    let reason = resource.filter(|_| !is_called_done).and_then(|resource| reason(context, resource, pods, written));
    // A hold that has a reason is the operator at work, whatever else its resource reports.
    let awaited = |resource: &Arc<Object>| match reason {
        Some(_) => Goal::ReconcileAll(resource.kind().clone()),
        None => Goal::Reconcile(resource.key.clone()),
    };
    let finding = if let Some(reason) = &reason {
        let next = "Remove that reason, and the operator goes on by itself. Restarting the Pods by hand would skip the check that it makes.";
        let finding =
            rollout.finding(&format!("its operator holds the old Pods back, and says: {reason}"), next.to_owned());
        finding.blocking(resource.map(|resource| Goal::Ready(resource.key.clone())))
    } else if !is_overdue && !is_called_done {
        return None;
    } else if is_on_delete {
        let trouble = "its updateStrategy is OnDelete, and nothing has deleted the old Pods";
        let next = "Find out why the operator does not restart them. If it leaves that to you, delete them one at a time. Each loses what it holds outside its claims.";
        rollout.finding(trouble, next.to_owned())
    } else {
        let trouble =
            format!("its partition is {partition}, which keeps the Pods below that ordinal on the old revision");
        let next = "If the updated Pods are sound and the operator is not waiting on purpose, lower the partition. That replaces the next Pod, which loses what it holds outside its claims.";
        let fields = vec![(path.clone(), Some(partition.min(wanted).saturating_sub(1).into()))];
        let fix = is_alarm.then(|| Repair::Set { object: workload.key.clone(), fields });
        Finding { fix, ..rollout.finding(&trouble, next.to_owned()) }
    };
    let written = format!("the spec was last written{}", words::ago(context, written));
    Some(Finding {
        severity: if is_alarm { Severity::Warning } else { Severity::Info },
        managers: context.ownership(workload).holders(&path).iter().map(|entry| entry.manager.name.clone()).collect(),
        fields: vec![path],
        waits_on: resource.map(awaited).into_iter().collect(),
        evidence: vec![Evidence::new(ReadFrom::ManagedFields, written)],
        ..finding
    })
}

/// What the operator says of one of the Pods, anywhere in its resource's status, or else of the resource in its log.
fn reason(context: &Context, resource: &Object, pods: &[Arc<Object>], since: Option<Timestamp>) -> Option<String> {
    let (value, mut said) = (context.value(resource), None);
    spec::walk(&value["status"], &mut |_, part| {
        let texts = || part.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        let is_pod = |text: &str| pods.iter().any(|pod| pod.name() == text);
        let has_words = part["message"].is_string() || part["reason"].is_string();
        if said.is_none() && has_words && texts().any(is_pod) {
            let own = texts().filter(|text| !is_pod(text) && text.parse::<Timestamp>().is_err());
            said = Some(own.collect::<Vec<_>>().join(", "));
        }
    });
    let said = said.or_else(|| Some(logged::reason(context, resource, since)?.seen.said))?;
    Some(shortened(&words::quoted(&said), 280))
}
