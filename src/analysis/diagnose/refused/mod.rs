//! Rules about refused writes, one to a file.
//!
//! A refusal is gathered from wherever it was written down (`sightings`), tied to its object and
//! its writer (`attempt`), and passed over if it was overcome (`history`). Its rule then checks it
//! against the cluster as it is now, and finds nothing if the obstacle is gone. A refused
//! dry run is the present, so one that no rule takes is a finding in the server's own words.

mod annotation_too_long;
mod attempt;
mod definitions;
mod dropped_field;
mod history;
mod immutable_field;
mod invalid_owner;
mod invalid_resource;
mod manifests;
mod ownership_conflict;
mod quota_exceeded;
mod rbac_denied;
mod recreated;
mod replacing;
mod sightings;
mod ties;
mod version_not_served;
mod webhook_denied;
mod webhook_unavailable;
mod webhooks;
mod write_conflict;
mod write_refused;

use std::collections::HashSet;
use std::mem::discriminant;

use self::attempt::{CONFIRMED, RefusedWrite};
use super::{Context, Sink};
use crate::analysis::finding::Finding;
use crate::model::refusal::{FieldError, FieldProblem, RefusalKind};

pub(super) fn check(context: &Context, sink: &mut Sink) {
    let attempts = ties::attempts(context, sightings::gather(context, sink));
    let current: Vec<_> = attempts.into_iter().filter(|attempt| !history::is_overcome(attempt)).collect();
    let mut told = HashSet::new();
    let mut findings = Vec::new();
    for attempt in &current {
        if manifests::confirms_drift(attempt, sink) {
            continue;
        }
        let judged = recreated::judge(attempt, sink).or_else(|| judge(attempt));
        let Some(finding) = judged.or_else(|| write_refused::in_its_words(attempt)) else { continue };
        let is_confirmed = finding.evidence.iter().any(|evidence| evidence.source == CONFIRMED);
        // The drift rules see the same fault in the CRD itself, and know more about it.
        let is_known =
            !attempt.is_dry_run() && definitions::is_about_crd(&finding) && sink.has(finding.code, &finding.object);
        // One sighting from each kind of place is evidence enough.
        let sighting = (
            finding.code,
            finding.cause.clone(),
            finding.fields.clone(),
            attempt.reference(),
            discriminant(&attempt.sighting.source),
        );
        if !history::has_faded(attempt, is_confirmed) && !is_known && told.insert(sighting) {
            findings.push(attempt.attest(finding));
        }
    }
    findings.extend(rbac_denied::findings(context, &current, sink));
    let seen: HashSet<_> = findings.iter().map(|finding| (finding.code, finding.object.clone())).collect();
    let foreseen =
        [webhook_unavailable::foresee, annotation_too_long::foresee, ownership_conflict::foresee, rbac_denied::foresee];
    let foreseen = foreseen.into_iter().flat_map(|foresee| foresee(context));
    findings.extend(foreseen.filter(|finding| !seen.contains(&(finding.code, finding.object.clone()))));
    findings.into_iter().for_each(|finding| sink.cause(as_sentences(finding)));
}

/// Many next steps end in a command to copy, so they get no full stop.
fn as_sentences(mut finding: Finding) -> Finding {
    finding.summary.push('.');
    finding.next.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    finding
}

fn judge(attempt: &RefusedWrite) -> Option<Finding> {
    match &attempt.refusal().cause {
        RefusalKind::Invalid(errors) => judge_fields(attempt, errors),
        RefusalKind::Pruned(path) => definitions::pruned(attempt, path),
        RefusalKind::Modified => write_conflict::judge(attempt),
        RefusalKind::ApplyConflict(conflicts) => ownership_conflict::of_fields(attempt, conflicts),
        RefusalKind::AlreadyExists => ownership_conflict::of_object(attempt).or_else(|| write_refused::unseen(attempt)),
        RefusalKind::ForeignToRelease | RefusalKind::AlreadyOwned => ownership_conflict::of_object(attempt),
        RefusalKind::OwnerElsewhere => invalid_owner::elsewhere(attempt),
        RefusalKind::WebhookFailed { webhook, call } => webhook_unavailable::judge(attempt, webhook, call),
        RefusalKind::Denied { by, reason } => webhook_denied::judge(attempt, by, reason),
        RefusalKind::QuotaExceeded { quota, requested } => quota_exceeded::exceeded(attempt, quota, requested),
        RefusalKind::QuotaUnspecified { quota, resources } => quota_exceeded::unspecified(attempt, quota, resources),
        RefusalKind::ConversionFailed(call) => definitions::conversion_failed(attempt, call),
        RefusalKind::RemovedVersion { stored } => definitions::removed_version(attempt, *stored),
        RefusalKind::NotServed => version_not_served::judge(attempt),
        RefusalKind::NamespaceTerminating
        | RefusalKind::TooLarge
        | RefusalKind::UnsupportedPatch
        | RefusalKind::Rejected => write_refused::judge(attempt),
        // Judged together, so that an account's missing rights are one finding.
        RefusalKind::Forbidden { .. } | RefusalKind::Escalation { .. } | RefusalKind::OwnerFinalizers => None,
        // The object was deleted under the writer, whose next attempt starts afresh.
        RefusalKind::Gone => None,
        RefusalKind::Other => None,
    }
}

fn judge_fields(attempt: &RefusedWrite, errors: &[FieldError]) -> Option<Finding> {
    let frozen: Vec<_> = errors.iter().filter(|error| immutable_field::is_frozen(attempt, error)).collect();
    if !frozen.is_empty() {
        return dropped_field::judge(attempt, &frozen).or_else(|| immutable_field::judge(attempt, &frozen));
    }
    let first = errors.first()?;
    match first.problem {
        FieldProblem::TooLong if first.path.is_under(&["metadata", "annotations"]) => {
            annotation_too_long::judge(attempt)
        }
        _ if first.path.is_under(&["status", "storedVersions"]) => definitions::stored_version(attempt, first),
        _ if first.path.is_under(&["metadata", "ownerReferences"]) => invalid_owner::invalid(attempt, first),
        // The object was deleted as the writer was adding its finalizer.
        _ if first.detail.starts_with("no new finalizers can be added") => None,
        _ if definitions::is_mismatch(attempt, first) => definitions::mismatch(attempt, errors),
        _ => invalid_resource::judge(attempt, errors),
    }
}
