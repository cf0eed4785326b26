//! `invalid-resource`: an object breaks its schema, or would break an incoming one.

use std::collections::BTreeMap;

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::drift::{CrdAnalysis, Hit};
use crate::analysis::finding::{Certainty, Code, Finding, Identity, Severity};
use crate::model::fields::FieldPath;
use crate::model::object::ObjectRef;
use crate::model::refusal::{FieldError, FieldProblem};
use crate::model::schema::{SchemaPath, Violation, ViolationKind};
use crate::model::text::shortened;

pub const CODE: Code = Code("invalid-resource");

pub struct InvalidResource;

impl Rule for InvalidResource {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A write fails with `is invalid`, or a check before an upgrade says that it will.",
            means: "The object breaks its schema, or the schema of the new CRD.",
            action: "Correct the field that the finding names.",
            found: &[
                "The error.",
                "A check of stored resources, and of the manifests of `-f`, against the installed CRD and the new \
                    one.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        attempt.field_errors().first().map(|first| refused(attempt, first))
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let mut findings = manifests(analysis);
        for (index, incoming) in analysis.due() {
            let impacts = analysis.impacts(index);
            for (violation, hit) in causes(impacts.iter().map(|(object, impact)| (object.clone(), &*impact.violations)))
            {
                let summary = format!("{} would be invalid under the CRD in {}", hit.names(), incoming.source);
                let next =
                    format!("change {} before the CRD is applied: the server will not check it then", violation.path);
                let finding = finding(analysis, hit, violation, incoming.severity(), summary, next);
                findings.push(finding.blocking(analysis.applying(incoming)));
            }
        }
        for (violation, hit) in causes(analysis.asked().map(|it| (it.object.reference(), &*it.inspection.violations))) {
            let summary = format!("The installed CRD does not accept the stored {}", hit.names());
            let (severity, consequence) = match violation.problem {
                ViolationKind::Type => (Severity::Error, "server-side apply fails, and a typed client cannot read it"),
                _ => {
                    (Severity::Warning, "updates that touch it are refused, and before Kubernetes 1.30 all updates are")
                }
            };
            let next = format!("correct {}: until then {consequence}", violation.path);
            let blocked = hit.reconciles();
            findings.push(finding(analysis, hit, violation, severity, summary, next).blocking(blocked));
        }
        findings
    }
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
        blocks: hit.writes(),
        ..hit.finding(analysis, CODE, severity, summary, next)
    }
}

const MAX_SHOWN_VALUE: usize = 80;

fn refused(attempt: &RefusedWrite, first: &FieldError) -> Judgement {
    if first.detail.starts_with("no new finalizers can be added") {
        return Err("the object was deleted as its writer was adding a finalizer");
    }
    let errors = attempt.field_errors();
    let fields: Vec<_> = errors.iter().map(|error| attempt.located(&error.path)).collect();
    let path =
        fields.first().filter(|path| !path.is_root()).map_or_else(|| "the object".to_owned(), ToString::to_string);
    let value = first
        .value
        .as_ref()
        .filter(|value| value.len() <= MAX_SHOWN_VALUE)
        .map(|value| format!(" ({value})"))
        .unwrap_or_default();
    let others = if fields.len() > 1 {
        format!(". Also invalid: {}", words::listed(fields.iter().skip(1)))
    } else {
        String::new()
    };
    let reason = match first.problem {
        FieldProblem::Required => format!("{path} is required and missing{others}"),
        _ if first.detail.is_empty() => format!("{path}{value} is invalid{others}"),
        _ => format!("{path}{value} is invalid: {}{others}", shortened(&first.detail, 160)),
    };
    let old = fields.first().and_then(|path| displaced(attempt, path, &first.detail));
    let next = match &attempt.resource {
        _ if let Some((old, object)) = old.as_ref().zip(attempt.found()) => format!(
            "the live object still has {}, which a merge does not remove. Make the change yourself, and remove that field in the same write: {}",
            words::field(old),
            words::kubectl(attempt.context, &["edit"], &object.key)
        ),
        _ if first.path.is_under(&["metadata", "resourceVersion"]) => {
            "this is a bug in the writer, which must read the object before it replaces it: upgrade it".to_owned()
        }
        Some(resource) if !attempt.is_dry_run() => format!(
            "correct the value in {} that it comes from. If there is none, the operator does not fit this cluster: upgrade it",
            resource.key.short()
        ),
        _ => "correct that field in the manifest".to_owned(),
    };
    Ok(Finding {
        identity: Identity::of((&attempt.kind, &first.path, &first.detail)),
        fields,
        ..attempt.finding(CODE, &reason, next)?
    })
}

/// Of two fields that exclude each other, the one that the live object has. The server may name either.
fn displaced(attempt: &RefusedWrite, named: &FieldPath, detail: &str) -> Option<FieldPath> {
    let (live, parent) = (attempt.value().filter(|_| attempt.workload().is_none())?, named.parent()?);
    let rivals = if detail.starts_with("may not specify more than 1") {
        let alternatives = parent.get(&live)?.as_object()?.iter().filter(|(_, value)| value.is_object());
        alternatives.map(|(name, _)| parent.field(name)).collect()
    } else if detail.starts_with("may not be specified when") {
        vec![named.clone(), parent.field("value")]
    } else {
        return None;
    };
    rivals.into_iter().find(|path| path.get(&live).is_some())
}
