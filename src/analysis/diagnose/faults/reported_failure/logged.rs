//! What only the operator's log or events tell of a resource.

use jiff::Timestamp;

use super::{CODE, identity, named_in};
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::{Sighting, errors, liveness};
use crate::analysis::diagnose::facts::{LONGEST_BACKOFF, is_older, last_write};
use crate::analysis::finding::{Certainty, Finding, Goal, Severity};
use crate::model::object::Object;

/// The operator's most telling words about a resource that is troubled or held, and not only from before a time.
pub fn reason(context: &Context, resource: &Object, since: Option<Timestamp>) -> Option<Sighting<String>> {
    errors::latest(context, resource, since).cloned()
}

/// A reconcile that returns early with an error writes no status, so the resource looks as it did before.
pub(super) fn in_log(context: &Context, resource: &Object) -> Option<Finding> {
    let complaint = errors::latest(context, resource, None)?;
    let last = complaint
        .seen
        .last
        .filter(|last| liveness::is_repeating(complaint).is_ok() && !is_older(context, Some(*last), LONGEST_BACKOFF))?;
    let (answered, changed) = (last_write(context, resource, "status"), last_write(context, resource, "spec"));
    if answered.max(changed) > Some(last) {
        return None;
    }
    let is_unanswered = resource.observed_generation.is_none() && changed > answered;
    let summary = format!("The operator of {} keeps failing with: {}.", resource.key.short(), complaint.words());
    let (severity, next) = match is_unanswered {
        true => (Severity::Warning, "Remove that cause. The status does not show it, and may describe an older spec."),
        false => (Severity::Info, "No change is seen to be waiting. Remove that cause before the next one."),
    };
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: vec![complaint.evidence(context)],
        identity: identity(resource, &complaint.words()),
        blocks: vec![Goal::Reconcile(resource.key.clone())],
        waits_on: [vec![Goal::CleanLog(resource.key.clone())], named_in(context, resource, &complaint.words(), true)]
            .concat(),
        ..Finding::new(CODE, severity, resource.reference(), summary, next.to_owned())
    })
}
