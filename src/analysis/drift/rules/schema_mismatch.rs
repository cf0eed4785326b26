//! `schema-mismatch`: the installed CRD is not the one that a release or a manifest was written for.

use super::{Hit, enclosing_fields, evidence};
use crate::analysis::drift::crd_analysis::CrdAnalysis;
use crate::analysis::drift::incoming::Incoming;
use crate::analysis::drift::{Flag, check_first, flags};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity, listed};
use crate::model::schema::{Aspect, Compatibility, SchemaChange, Violation, ViolationKind};

const MOST_EVIDENCE: usize = 3;

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
    let mut findings = mistyped_manifests(analysis);
    for (_, incoming) in analysis.due() {
        findings.extend(outdated_for_manifests(analysis, incoming).or_else(|| differs(analysis, incoming)));
    }
    findings.extend(
        analysis.incoming.iter().filter(|incoming| incoming.is_foreign).map(|incoming| bundled(analysis, incoming)),
    );
    findings.extend(non_structural(analysis));
    findings
}

fn bundled(analysis: &CrdAnalysis, incoming: &Incoming) -> Finding {
    let summary = format!(
        "{} bundles a later CRD {}, but the installed one does not seem to be its own",
        incoming.source, analysis.name
    );
    let next =
        "nothing, unless that release needs the newer fields. Then upgrade whatever installed the CRD".to_owned();
    Finding {
        certainty: Certainty::Inferred,
        ..Finding::new(Code::SchemaMismatch, Severity::Info, analysis.reference(), summary, next)
    }
}

/// With no other CRD at hand, a value of the wrong type is the only sign that one exists.
fn mistyped_manifests(analysis: &CrdAnalysis) -> Vec<Finding> {
    let unexplained = analysis.proposed.iter().filter(|proposal| proposal.incoming.is_none());
    let mistyped = unexplained.filter_map(|proposal| {
        let wrong: Vec<_> =
            proposal.installed.violations.iter().filter(|it| it.problem == ViolationKind::Type).collect();
        let Violation { path, message, .. } = wrong.first()?;
        let hit = Hit { objects: vec![proposal.reference.clone()], ..Hit::default() };
        let summary = format!("The installed CRD refuses {} in {}: {path} {message}", hit.names(), proposal.place);
        let next = format!(
            "if the manifest is for a newer release, install that release's CRD {}, but {check}",
            analysis.name,
            check = check_first(analysis.view)
        );
        Some(Finding {
            fields: wrong.iter().map(|violation| violation.path.clone()).collect(),
            ..hit.finding(analysis, Code::SchemaMismatch, Severity::Error, summary, next)
        })
    });
    mistyped.collect()
}

/// Manifests that the release's CRD accepts and the installed one refuses.
fn outdated_for_manifests(analysis: &CrdAnalysis, incoming: &Incoming) -> Option<Finding> {
    let refused: Vec<_> = (analysis.proposed.iter())
        .filter(|proposal| proposal.incoming.as_ref().is_some_and(|verdict| verdict.violations.is_empty()))
        .filter_map(|proposal| Some((proposal, proposal.installed.violations.first()?)))
        .collect();
    let (first, Violation { path, message, .. }) = refused.first()?;
    let hit =
        Hit { objects: refused.iter().map(|(proposal, _)| proposal.reference.clone()).collect(), ..Hit::default() };
    let summary = format!(
        "The installed CRD {} differs from the one in {}, and refuses {}: {path} {message}",
        analysis.name,
        incoming.source,
        hit.names()
    );
    let causes = incoming.changes.iter().filter(|change| change.path.as_ref().is_some_and(|at| at.contains(path)));
    let causes = causes.filter(|change| change.aspect != Aspect::Description).take(MOST_EVIDENCE);
    let mut evidence: Vec<_> = causes.map(|change| Evidence { source: "schema", text: change.to_string() }).collect();
    evidence.push(Evidence { source: "file", text: first.place.clone() });
    Some(Finding {
        fields: refused.iter().map(|(_, violation)| violation.path.clone()).collect(),
        related: hit.objects,
        evidence,
        fix: incoming.harmless_upgrade(),
        ..Finding::new(
            Code::SchemaMismatch,
            Severity::Error,
            analysis.reference(),
            summary,
            incoming.how_to_install(analysis.view),
        )
    })
}

fn differs(analysis: &CrdAnalysis, incoming: &Incoming) -> Option<Finding> {
    // Other rules speak of versions and of conversion, and say whom they hit.
    let is_of_note = |change: &&SchemaChange| match change.aspect {
        _ if !incoming.is_file => change.extends(),
        Aspect::Version | Aspect::Conversion => change.effect == Compatibility::Breaking && analysis.is_survey(),
        _ => change.effect == Compatibility::Breaking,
    };
    let changes: Vec<_> = incoming.changes.iter().filter(is_of_note).collect();
    let (first, name, source) = (changes.first()?, &analysis.name, &incoming.source);
    let others = match changes.len() - 1 {
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    let (severity, summary, next) = if !incoming.is_file {
        let summary =
            format!("The installed CRD {name} is older than the one in {source}, in which {}", listed(&changes));
        // A field that is lost because of it says more, and names the same cure.
        let is_felt = analysis
            .asked()
            .flat_map(|resource| &resource.inspection.losses)
            .any(|loss| changes.iter().any(|change| change.path.as_ref().is_some_and(|at| at.contains(&loss.path))));
        (if is_felt { analysis.latent() } else { Severity::Warning }, summary, incoming.how_to_install(analysis.view))
    } else if first.aspect == Aspect::Scope {
        let next = "that takes a new CRD, and deleting this one deletes its resources: save them first".to_owned();
        (Severity::Error, format!("The server will refuse CRD {name} from {source}: {first}"), next)
    } else {
        // A new type breaks every client that was written for the old one, whatever is stored.
        let is_grave = changes.iter().any(|change| matches!(change.aspect, Aspect::Type | Aspect::Subresource));
        let summary = format!("The CRD in {source} has a breaking change: {first}{others}");
        let next = "update the manifests and clients that rely on what changes".to_owned();
        (if is_grave { Severity::Warning } else { analysis.latent() }, summary, next)
    };
    let named = changes.iter().filter(|change| !incoming.is_file || change.aspect == first.aspect);
    Some(Finding {
        fields: enclosing_fields(named.filter_map(|change| change.path.as_ref())),
        fix: incoming.harmless_upgrade(),
        ..Finding::new(Code::SchemaMismatch, severity, analysis.reference(), summary, next)
    })
}

fn non_structural(analysis: &CrdAnalysis) -> Option<Finding> {
    let condition = flags(analysis.whole_crd()?).into_iter().find_map(|flag| match flag {
        Flag::Failing(condition) if condition.ty == "NonStructuralSchema" => Some(condition),
        _ => None,
    })?;
    let summary =
        format!("The schema of CRD {} is not structural, so it cannot prune, default or convert", analysis.name);
    let next = format!(
        "install a release whose CRD is apiextensions.k8s.io/v1. That prunes unknown fields, so {check}",
        check = check_first(analysis.view)
    );
    Some(Finding {
        evidence: evidence("condition", condition.message),
        ..Finding::new(Code::SchemaMismatch, analysis.latent(), analysis.reference(), summary, next)
    })
}
