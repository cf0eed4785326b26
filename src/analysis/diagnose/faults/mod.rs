//! The kinds of fault, one to a file. Each has its detection from every kind of evidence, its words, its fix and its manual.

pub mod annotation_too_long;
pub mod api_unavailable;
pub mod change_ignored;
pub mod conversion_failed;
pub mod disruption_blocked;
pub mod dropped_field;
pub mod field_fight;
pub mod hot_loop;
pub mod immutable_field;
pub mod invalid_owner;
pub mod invalid_resource;
pub mod list_replaced;
pub mod missing_reference;
pub mod name_taken;
pub mod node_down;
pub mod not_reconciled;
pub mod not_selected;
pub mod operator_down;
pub mod operator_duplicated;
pub mod out_of_sync;
pub mod ownership_conflict;
pub mod paused;
pub mod pod_lost;
pub mod pod_stuck;
pub mod pruned_field;
pub mod quota_exceeded;
pub mod rbac_denied;
pub mod reported_failure;
pub mod rollout_stuck;
pub mod schema_mismatch;
pub mod service_empty;
pub mod stale_manager;
pub mod stored_version;
pub mod stuck_finalizer;
pub mod unexplained;
pub mod upgrade_blocked;
pub mod version_not_served;
pub mod webhook_denied;
pub mod webhook_unavailable;
pub mod write_conflict;
pub mod write_refused;

use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::drift::CrdAnalysis;
use crate::analysis::finding::{Code, Finding};
use crate::analysis::store::View;

/// A refusal goes to the first rule that knows it. Of causes that are otherwise equal, the earlier is shown first.
pub(super) const RULES: &[&dyn Rule] = &[
    &dropped_field::DroppedField,
    &immutable_field::ImmutableField,
    &conversion_failed::ConversionFailed,
    &webhook_unavailable::WebhookUnavailable,
    &version_not_served::VersionNotServed,
    &annotation_too_long::AnnotationTooLong,
    &invalid_owner::InvalidOwner,
    &stored_version::StoredVersion,
    &schema_mismatch::SchemaMismatch,
    &ownership_conflict::OwnershipConflict,
    &rbac_denied::RbacDenied,
    &webhook_denied::WebhookDenied,
    &quota_exceeded::QuotaExceeded,
    &write_refused::WriteRefused,
    &invalid_resource::InvalidResource,
    &pruned_field::PrunedField,
    &missing_reference::MissingReference,
    &field_fight::FieldFight,
    &list_replaced::ListReplaced,
    &write_conflict::WriteConflict,
    &upgrade_blocked::UpgradeBlocked,
    &stuck_finalizer::StuckFinalizer,
    &operator_down::OperatorDown,
    &api_unavailable::ApiUnavailable,
    &name_taken::NameTaken,
    &node_down::NodeDown,
    &disruption_blocked::DisruptionBlocked,
    &operator_duplicated::OperatorDuplicated,
    &rollout_stuck::RolloutStuck,
    &pod_stuck::PodStuck,
    &not_selected::NotSelected,
    &service_empty::ServiceEmpty,
    &stale_manager::StaleManager,
    &hot_loop::HotLoop,
    &out_of_sync::OutOfSync,
    &change_ignored::ChangeIgnored,
    &not_reconciled::NotReconciled,
    &pod_lost::PodLost,
    &reported_failure::ReportedFailure,
    &paused::Paused,
    &unexplained::Unexplained,
];

/// A rule sees no other's findings. It says what its own block and wait on, and `chain` does the rest.
pub(super) trait Rule {
    fn manual(&self) -> Manual;

    /// The objects in scope, with their events, logged errors and recent changes.
    fn in_cluster(&self, _: &Context) -> Vec<Finding> {
        Vec::new()
    }

    /// A refusal that is not over. None leaves it to the next rule. What it blocks is added to the finding.
    fn in_refusal(&self, _: &RefusedWrite) -> Option<Judgement> {
        None
    }

    /// For a fault that several refusals make up together.
    fn in_all_refusals(&self, _: &Context, _: &[RefusedWrite]) -> Vec<Finding> {
        Vec::new()
    }

    /// One CRD with its resources and the release to come. `crds` asks this too.
    fn in_crd(&self, _: &CrdAnalysis) -> Vec<Finding> {
        Vec::new()
    }

    /// The admin's files, whatever their kinds. `crds` asks this too.
    fn in_manifests(&self, _: &View, _: &Manifests) -> Vec<Finding> {
        Vec::new()
    }
}

/// A rule's entry in docs/findings.md, in Markdown.
pub struct Manual {
    pub code: Code,
    /// What the admin noticed before they asked.
    pub see: &'static str,
    pub means: &'static str,
    pub action: &'static str,
    /// The signs and thresholds, for docs/detection.md.
    pub found: &'static [&'static str],
}

pub fn manuals() -> impl Iterator<Item = Manual> {
    RULES.iter().map(|rule| rule.manual())
}

pub(super) fn order(code: Code) -> Option<usize> {
    manuals().position(|manual| manual.code == code)
}

/// A refused dry run is the present, so it is a finding even where its rule sees no obstacle.
pub(super) fn judge_refusal(attempt: &RefusedWrite) -> Option<Judgement> {
    match RULES.iter().find_map(|rule| rule.in_refusal(attempt)) {
        None | Some(Err(_)) if attempt.is_dry_run() => Some(write_refused::in_its_words(attempt)),
        judgement => judgement,
    }
}
