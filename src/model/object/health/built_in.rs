//! The kinds whose status Kubernetes itself defines, and that the general reading would get wrong.

use serde::Deserialize;
use serde_json::Value;

use super::status::{Pods, Standing, Status};
use super::{StatusInput, condition};
use crate::model::object::{Condition, PodProblem, Replicas, items, text, timestamp};

fn find<'a>(status: &'a Value, kind: &str, truth: bool) -> Option<&'a Value> {
    let condition = Condition::find(status, kind).filter(if truth { Condition::is_true } else { Condition::is_false });
    condition.map(|condition| condition.0)
}

fn from_condition(standing: Standing, condition: &Value) -> Status {
    let reason = condition::reason(text(&condition["type"]), condition);
    let since = timestamp(&condition["lastTransitionTime"]);
    Status { since, ..Status::new(standing, &reason, text(&condition["message"])) }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<i64>,
    update_strategy: Value,
}

pub(super) fn workload(subject: &StatusInput) -> Status {
    let status = subject.status;
    let spec: WorkloadSpec = subject.spec.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    let Replicas { wanted, running, ready, updated } = Replicas::read(&subject.kind.kind, spec.replicas, status);
    if let Some(failure) = find(status, "ReplicaFailure", true).or(find(status, "Progressing", false)) {
        return from_condition(Standing::Failed, failure);
    }
    if updated < wanted && running > updated {
        // With OnDelete, old Pods are the owner's choice and not a rollout.
        let is_chosen = spec.update_strategy["type"] == "OnDelete" && ready >= wanted;
        let standing = if is_chosen { Standing::Ready } else { Standing::Progressing };
        let reason = format!("{ready}/{wanted}, {updated} updated");
        return Status { pods: Pods::SomeOld, ..Status::new(standing, &reason, "") };
    }
    let standing = if ready < wanted || running > wanted { Standing::Progressing } else { Standing::Ready };
    let pods = if wanted == 0 && ready == 0 { Pods::NoneWanted } else { Pods::Ordinary };
    Status { pods, ..Status::new(standing, &format!("{ready}/{wanted}"), "") }
}

pub(super) fn pod(status: &Value) -> Status {
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let mut waiting = containers.map(|container| &container["state"]["waiting"]);
    let stuck = |state: &&Value| ["BackOff", "Err", "Invalid"].iter().any(|stem| text(&state["reason"]).contains(stem));
    match text(&status["phase"]) {
        "Succeeded" => Status::new(Standing::Completed, "Completed", ""),
        "Failed" => {
            let (reason, message) = (status["reason"].as_str().unwrap_or("Failed"), text(&status["message"]));
            Status { pods: Pods::Problem(PodProblem::Ended), ..Status::new(Standing::Failed, reason, message) }
        }
        _ if find(status, "Ready", true).is_some() => {
            Status { says_ready: true, ..resize(status).unwrap_or_else(|| Status::new(Standing::Ready, "Running", "")) }
        }
        phase => match waiting.find(stuck).or_else(|| find(status, "PodScheduled", false)) {
            Some(cause) => {
                let pods = Pods::Problem(PodProblem::of(text(&cause["reason"])));
                Status { pods, ..from_condition(Standing::Failed, cause) }
            }
            None => Status::new(Standing::Progressing, if phase == "Running" { "NotReady" } else { "Pending" }, ""),
        },
    }
}

/// A change of a running Pod's resources that has not taken effect. Before 1.33 it is told in `status.resize`.
fn resize(status: &Value) -> Option<Status> {
    let conditions =
        ["PodResizePending", "PodResizeInProgress"].into_iter().filter_map(|kind| find(status, kind, true));
    let has_failed = |reason: &str| matches!(reason, "Infeasible" | "Error");
    let condition = conditions.min_by_key(|one| !has_failed(text(&one["reason"])));
    let reason = match condition {
        Some(condition) => condition["reason"].as_str().filter(|reason| !reason.is_empty()).unwrap_or("InProgress"),
        None => status["resize"].as_str().filter(|reason| !reason.is_empty())?,
    };
    let standing = if has_failed(reason) { Standing::Failed } else { Standing::Progressing };
    let mut resize = from_condition(standing, condition.unwrap_or(&Value::Null));
    resize.said.reason = format!("Resize{reason}");
    if has_failed(reason) {
        resize.pods = Pods::Problem(PodProblem::Resize);
    }
    Some(resize)
}

pub(super) fn job(status: &Value) -> Status {
    if let Some(failed) = find(status, "Failed", true) {
        from_condition(Standing::Failed, failed)
    } else if find(status, "Complete", true).is_some() {
        Status::new(Standing::Completed, "Complete", "")
    } else if find(status, "Suspended", true).is_some() {
        Status::new(Standing::Suspended, "Suspended", "")
    } else {
        Status::new(Standing::Progressing, "Running", "")
    }
}

pub(super) fn definition(status: &Value) -> Status {
    let refused = find(status, "Established", false).filter(|one| one["reason"] != "Installing");
    match find(status, "NamesAccepted", false).or(refused).or(find(status, "NonStructuralSchema", true)) {
        Some(fault) => from_condition(Standing::Failed, fault),
        None if find(status, "Established", true).is_some() => Status::new(Standing::Ready, "", ""),
        None => Status::new(Standing::Progressing, "NotEstablished", ""),
    }
}
