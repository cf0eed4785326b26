//! The way past an immutable field: whether to advise replacing the object, and what goes with it.

use super::attempt::Attempt;
use crate::diagnose::words;
use crate::fields::FieldPath;

/// Children that their controller makes again.
const REMADE: &[&str] = &["Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice"];
const POD_DATA: &str = "what they hold outside lasting claims is lost";

pub(super) struct Remedy {
    pub next: String,
    /// Whether the object can be replaced without losing stored data.
    pub is_replaceable: bool,
}

impl Remedy {
    pub fn of(attempt: &Attempt, kind: &str, fields: &[FieldPath]) -> Self {
        let is_built_in = attempt.kind.as_ref().is_some_and(|kind| kind.is_built_in());
        let delete = |cost: &str| Self::replace(attempt, kind, &format!("{cost}{}", owned(attempt)), &["delete"]);
        match if is_built_in { kind } else { "" } {
            "StatefulSet" => Self::of_stateful_set(attempt, fields),
            "Deployment" | "DaemonSet" => {
                delete(&format!("Its Pods stop until the new ones are ready, and {POD_DATA}"))
            }
            "Service" => delete("It gets a new address, and new node ports and a new load balancer if it has them"),
            "Job" => delete("Its Pods and their logs go, and it runs again"),
            "ConfigMap" => delete("Keys that the new one lacks are lost"),
            "RoleBinding" | "ClusterRoleBinding" => {
                delete("Its subjects lose these rights until then, and for good if the new one leaves them out")
            }
            "StorageClass" => delete("Existing volumes stay as they are"),
            "PodDisruptionBudget" => delete("Nothing limits evictions until then"),
            "Pod" => Self::undo(format!(
                "undo the change, or have the Pod replaced rather than updated. If Pods are replaced, {POD_DATA}"
            )),
            "PersistentVolumeClaim" => Self::undo(
                "undo the change, or copy the data to a new claim. Deleting this one can delete its data".to_owned(),
            ),
            _ => Self::undo(format!(
                "undo the change. Replacing the {kind} is the only way to make it, and can delete what it holds"
            )),
        }
    }

    fn of_stateful_set(attempt: &Attempt, fields: &[FieldPath]) -> Self {
        let changes = |name: &str| fields.iter().any(|path| path.is_under(&["spec", name]));
        if !changes("selector") {
            // A log's error names no field, and a guessed one may not be the only one.
            let unless = if attempt.is_dry_run() {
                ""
            } else {
                ". Check first that its selector and Pod labels stay the same: otherwise the Pods are left without an owner, holding the names that the new one needs"
            };
            let claims = if changes("serviceName") || changes("podManagementPolicy") {
                ""
            } else {
                ". Existing claims keep their size until each is expanded, and a renamed claim template gets empty volumes"
            };
            let cost = format!("Its Pods and claims stay{claims}{unless}");
            return Self::replace(attempt, "StatefulSet", &cost, &["delete", "--cascade=orphan"]);
        }
        const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
        match attempt.value().map(|live| live["spec"][POLICY]["whenDeleted"] == "Delete") {
            Some(false) => {
                let cost = format!(
                    "The new selector would not adopt its Pods, so they all stop, and {POD_DATA}{}",
                    owned(attempt)
                );
                Self::replace(attempt, "StatefulSet", &cost, &["delete"])
            }
            is_deleted => Self::undo(format!(
                "undo the change to the selector. Deleting the StatefulSet {} its claims and their data, unless {POLICY}.whenDeleted is first set to Retain",
                if is_deleted.is_some() { "deletes" } else { "may delete" }
            )),
        }
    }

    fn replace(attempt: &Attempt, kind: &str, cost: &str, verb: &[&str]) -> Self {
        let again = if attempt.is_dry_run() { "apply it again" } else { "let it be created again" };
        let command = attempt.target.as_ref().map(|key| format!(": {}", words::kubectl(verb, key))).unwrap_or_default();
        Self {
            next: format!("undo the change, or delete the {kind} and {again}. {cost}{command}"),
            is_replaceable: true,
        }
    }

    fn undo(next: String) -> Self {
        Self { next, is_replaceable: false }
    }
}

/// A sentence on what else the garbage collector deletes with the object, if anything.
fn owned(attempt: &Attempt) -> String {
    let Some(live) = attempt.found() else { return ". Whatever it owns is deleted too".to_owned() };
    let children = attempt.context.objects.iter().filter(|child| {
        child.owners.iter().any(|owner| owner.uid == live.uid) && !REMADE.contains(&&*child.kind().kind)
    });
    match words::listed(children.map(|child| child.key.short())).as_str() {
        "" => String::new(),
        names => format!(". What it owns is deleted too, with any data: {names}. To go ahead"),
    }
}
