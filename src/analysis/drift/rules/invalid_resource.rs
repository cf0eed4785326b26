//! `invalid-resource`: a resource or a manifest breaks the installed schema, or would break an incoming one.

use std::collections::BTreeMap;

use super::Hit;
use crate::analysis::drift::crd_analysis::CrdAnalysis;
use crate::analysis::finding::{Certainty, Code, Finding, Severity};
use crate::model::object::ObjectRef;
use crate::model::schema::{SchemaPath, Violation, ViolationKind};

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
    let mut findings = manifests(analysis);
    for (index, incoming) in analysis.due() {
        let impacts = analysis.impacts(index);
        for (violation, hit) in causes(impacts.iter().map(|(object, impact)| (object.clone(), &*impact.violations))) {
            let summary = format!("{} would be invalid under the CRD in {}", hit.names(), incoming.source);
            let next =
                format!("change {} before the CRD is applied: the server will not check it then", violation.path);
            findings.push(finding(analysis, hit, violation, incoming.severity(), summary, next));
        }
    }
    for (violation, hit) in causes(analysis.asked().map(|it| (it.object.reference(), &*it.inspection.violations))) {
        let summary = format!("The installed CRD does not accept the stored {}", hit.names());
        let (severity, consequence) = match violation.problem {
            ViolationKind::Type => (Severity::Error, "server-side apply fails, and a typed client cannot read it"),
            _ => (Severity::Warning, "updates that touch it are refused, and before Kubernetes 1.30 all updates are"),
        };
        let next = format!("correct {}: until then {consequence}", violation.path);
        findings.push(finding(analysis, hit, violation, severity, summary, next));
    }
    findings
}

/// A release's manifests answer to its CRD if it has one, and else to the installed one.
fn manifests(analysis: &CrdAnalysis) -> Vec<Finding> {
    let judged = analysis.proposed.iter().filter_map(|proposal| match &proposal.incoming {
        Some(verdict) => Some((proposal, verdict)),
        // A wrong type is a `schema-mismatch`.
        None if proposal.installed.violations.iter().any(|it| it.problem == ViolationKind::Type) => None,
        None => Some((proposal, &proposal.installed)),
    });
    let causes = causes(judged.map(|(proposal, verdict)| (proposal.reference.clone(), &*verdict.violations)));
    let findings = causes.into_iter().map(|(violation, hit)| {
        let first = analysis.proposed.iter().find(|proposal| Some(&proposal.reference) == hit.objects.first());
        let place = first.map_or("", |proposal| &proposal.place);
        let summary = format!("The server will refuse the manifest of {}", hit.names());
        finding(analysis, hit, violation, Severity::Error, summary, format!("correct {} in {place}", violation.path))
    });
    findings.collect()
}

/// One for each place in the schema and kind of problem, with its first instance. The widest comes first.
fn causes<'a>(judged: impl Iterator<Item = (ObjectRef, &'a [Violation])>) -> Vec<(&'a Violation, Hit)> {
    let mut causes: BTreeMap<_, (&Violation, Hit)> = BTreeMap::new();
    for (object, violations) in judged {
        for violation in violations {
            let rule = (violation.problem == ViolationKind::Rule).then_some(&violation.message);
            let cause = causes.entry((violation.problem, SchemaPath::from(&violation.path), rule));
            cause.or_insert_with(|| (violation, Hit::default())).1.add(object.clone());
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|(_, hit)| std::cmp::Reverse(hit.objects.len()));
    causes
}

fn finding(
    analysis: &CrdAnalysis,
    hit: Hit,
    violation: &Violation,
    severity: Severity,
    claim: String,
    next: String,
) -> Finding {
    let summary = format!("{claim}: {} {}", violation.path, violation.message);
    Finding {
        // Rules are evaluated by another implementation of CEL than the server's.
        certainty: if violation.problem == ViolationKind::Rule { Certainty::Inferred } else { Certainty::Observed },
        fields: vec![violation.path.clone()],
        ..hit.finding(analysis, Code::InvalidResource, severity, summary, next)
    }
}
