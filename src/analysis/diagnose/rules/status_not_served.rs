//! `schema-mismatch`: an operator writes a status subresource that the installed CRD does not have.
//!
//! The server then says only that the resource is not found, though it is there.

use crate::analysis::definitions;
use crate::analysis::diagnose::facts::{LONGEST_BACKOFF, is_older};
use crate::analysis::diagnose::{Context, Sink, words};
use crate::analysis::drift::check_first;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::model::object::Object;

pub fn check(context: &Context, sink: &mut Sink) {
    // A dump does not tell which subresources a kind has.
    if !context.view.catalog().is_partial() {
        context.resources().filter_map(|resource| finding(context, resource)).for_each(|finding| sink.cause(finding));
    }
}

fn finding(context: &Context, resource: &Object) -> Option<Finding> {
    let served = context.view.catalog().get(resource.kind())?;
    if served.has_status() || resource.deleting_since.is_some() {
        return None;
    }
    let crd = served.full_name();
    let answer = format!("{crd} \"{}\" not found", resource.name());
    // The same words are true of a namesake that was deleted.
    let is_current = |last| last >= resource.created && !is_older(context, last, LONGEST_BACKOFF);
    let mut complaints = context.complaints().near(context, resource).into_iter();
    let logged =
        complaints.find(|one| one.seen.streak > 1 && is_current(one.seen.last) && one.seen.said.contains(&answer));
    let told = || {
        let mut events = context.events.about(resource);
        let event = events.find(|event| event.warning && is_current(event.last) && event.message.contains(&answer))?;
        Some(Evidence::new("event", words::quoted(&event.message)))
    };
    let evidence = logged.map(|complaint| complaint.evidence(context)).or_else(told)?;
    let key = definitions::crd_key(&crd);
    let summary = format!(
        "CRD {crd} has no status subresource, so its operator's status updates are answered with \"not found\" for resources that exist."
    );
    let next = format!(
        "Apply the CRD of the release that is running, whose versions need subresources: {{status: {{}}}}. But {check}",
        check = check_first(context.view)
    );
    Some(Finding {
        certainty: Certainty::Inferred,
        related: vec![resource.reference()],
        evidence: vec![evidence],
        ..Finding::new(Code::SchemaMismatch, Severity::Error, words::reference(context, &key), summary, next)
    })
}
