//! The way past an immutable field: whether to advise replacing the object, and what goes with it.

use std::sync::Arc;

use crate::analysis::diagnose::evidence::RefusedWrite;
use crate::analysis::diagnose::words;
use crate::analysis::plan::aftermath;
use crate::analysis::plan::aftermath::{Aftermath, Deletion, DryRunResult};
use crate::model::fields::FieldPath;

const POD_DATA: &str = "what they hold outside lasting claims is lost";
pub(super) const CLAIMS: &str =
    "Existing claims keep their size until each is expanded, and a renamed claim template gets empty volumes";

pub(super) struct Remedy {
    pub next: String,
    /// Whether the object can be replaced without losing stored data.
    pub is_replaceable: bool,
}

impl Remedy {
    pub fn of(attempt: &RefusedWrite, kind: &str, fields: &[FieldPath]) -> Self {
        let is_built_in = attempt.kind.as_ref().is_some_and(|kind| kind.is_built_in());
        let delete = |cost: &str| Self::replace(attempt, kind, cost, Deletion::Cascading);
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

    fn of_stateful_set(attempt: &RefusedWrite, fields: &[FieldPath]) -> Self {
        let changes = |name: &str| fields.iter().any(|path| path.is_under(&["spec", name]));
        // Only a dry run shows all that changes.
        let claims =
            if changes_claims(fields) || !attempt.is_dry_run() { format!(". {CLAIMS}") } else { String::new() };
        if !changes("selector") {
            // A log's error names no field, and a guessed one may not be the only one.
            let unless = if attempt.is_dry_run() {
                ""
            } else {
                ". Check first that its selector and Pod labels stay the same: otherwise the Pods are left without an owner, holding the names that the new one needs"
            };
            let cost = format!("Its Pods and claims stay{claims}{unless}");
            return Self::replace(attempt, "StatefulSet", &cost, Deletion::Orphaning);
        }
        const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
        match attempt.value().map(|live| live["spec"][POLICY]["whenDeleted"] == "Delete") {
            Some(false) => {
                let cost =
                    format!("The new selector would not adopt its Pods, so they all stop, and {POD_DATA}{claims}");
                Self::replace(attempt, "StatefulSet", &cost, Deletion::Cascading)
            }
            is_deleted => Self::undo(format!(
                "undo the change to the selector. Deleting the StatefulSet {} its claims and their data, unless {POLICY}.whenDeleted is first set to Retain",
                if is_deleted.is_some() { "deletes" } else { "may delete" }
            )),
        }
    }

    fn replace(attempt: &RefusedWrite, kind: &str, cost: &str, deletion: Deletion) -> Self {
        let verb: &[&str] = if deletion == Deletion::Orphaning { &["delete", "--cascade=orphan"] } else { &["delete"] };
        let Aftermath { losses, cautions } = aftermath(attempt, deletion);
        let losses = losses.iter().map(|loss| format!(" Also, {}.", loss.text));
        let more: String = losses.chain(cautions.iter().map(|caution| format!(" {caution}"))).collect();
        let again = if attempt.is_dry_run() { "apply it again" } else { "let it be created again" };
        let command = attempt
            .target
            .as_ref()
            .map(|key| format!(" To go ahead: {}", words::kubectl(attempt.context, verb, key)))
            .unwrap_or_default();
        Self {
            next: format!("undo the change, or delete the {kind} and {again}. {cost}.{more}{command}"),
            is_replaceable: true,
        }
    }

    fn undo(next: String) -> Self {
        Self { next, is_replaceable: false }
    }
}

/// What goes with the refused object if it is deleted, judged as a write of our own would be.
pub(super) fn aftermath(attempt: &RefusedWrite, deletion: Deletion) -> Aftermath {
    let view = attempt.context.view;
    let effect = attempt.found().zip(attempt.value()).map(|(live, before)| DryRunResult {
        key: live.key.clone(),
        before,
        after: Arc::default(),
        deletion: Some(deletion),
        release: None,
    });
    let mut aftermath = aftermath::of(view, effect.as_slice()).pop().unwrap_or_default();
    // A dump need not hold every kind.
    if deletion == Deletion::Cascading && (effect.is_none() || view.catalog().is_partial()) {
        aftermath.cautions.push("Whatever it owns is deleted too.".to_owned());
    }
    aftermath
}

/// Whether a StatefulSet that is created again may not find its claims.
pub(super) fn changes_claims(fields: &[FieldPath]) -> bool {
    fields.iter().any(|path| path.is_under(&["spec", "volumeClaimTemplates"]))
}
