//! `schema-mismatch`: the installed CRD is not the one that a writer, a release or a manifest was made for.

use std::sync::Arc;

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, Sighting, errors, liveness};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::drift::{CrdAnalysis, Flag, Hit, Incoming, check_first, enclosing_fields, flags};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, ReadFrom, Severity, listed};
use crate::analysis::store::{Gap, Query};
use crate::analysis::{definitions, drift};
use crate::model::object::{GroupKind, Object, text};
use crate::model::refusal::{FieldError, FieldProblem};
use crate::model::schema::{Aspect, Compatibility, SchemaChange, Type, Violation, ViolationKind};

pub const CODE: Code = Code("schema-mismatch");

pub struct SchemaMismatch;

impl Rule for SchemaMismatch {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "After an upgrade, the operator says `unknown field`, or `not found` for a resource that exists.",
            means: "The installed CRD is not the one that the operator, the release or the manifest was made for. \
                Helm never upgrades the CRDs in a chart's `crds/` folder.",
            action: "Apply the CRD of the release that is running. First run `crds -f` to see what your resources \
                would lose. `F` applies the CRD if nothing can break.",
            found: &[
                "An error about an unknown field or a wrong type.",
                "\"Not found\" for a resource that exists, if its CRD has no status subresource.",
                "A comparison of the installed CRD with the one in `-f` or in its Helm release.",
                "A schema that is not structural.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        is_mismatch(attempt, attempt.field_errors().first()?).then(|| refused(attempt))
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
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

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        // A dump does not tell which subresources a kind has.
        if context.view.catalog().is_partial() {
            return Vec::new();
        }
        context.resources().filter_map(|resource| status_not_served(context, resource)).collect()
    }
}

const MOST_EVIDENCE: usize = 3;

fn bundled(analysis: &CrdAnalysis, incoming: &Incoming) -> Finding {
    let summary = format!(
        "{} bundles a later CRD {}, but the installed one does not seem to be its own",
        incoming.source, analysis.name
    );
    let next =
        "nothing, unless that release needs the newer fields. Then upgrade whatever installed the CRD".to_owned();
    Finding {
        certainty: Certainty::Inferred,
        ..Finding::new(CODE, Severity::Info, analysis.reference(), summary, next)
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
            blocks: hit.writes(),
            fields: wrong.iter().map(|violation| violation.path.clone()).collect(),
            ..hit.finding(analysis, CODE, Severity::Error, summary, next)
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
    let mut evidence: Vec<_> = causes.map(|change| Evidence::new(ReadFrom::Schema, change.to_string())).collect();
    evidence.push(Evidence::new(ReadFrom::File, first.place.clone()));
    Some(Finding {
        fields: refused.iter().map(|(_, violation)| violation.path.clone()).collect(),
        blocks: hit.writes(),
        related: hit.objects,
        evidence,
        fix: incoming.harmless_upgrade(),
        ..Finding::new(CODE, Severity::Error, analysis.reference(), summary, incoming.how_to_install(analysis.view))
    })
}

fn differs(analysis: &CrdAnalysis, incoming: &Incoming) -> Option<Finding> {
    // Other rules speak of versions, of conversion and of ignored fields, and say whom they hit.
    let is_of_note = |change: &&SchemaChange| match change.aspect {
        _ if !incoming.is_file => change.extends(),
        Aspect::Version | Aspect::Conversion | Aspect::Ignored => {
            change.effect == Compatibility::Breaking && analysis.is_survey()
        }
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
        // Other rules name the resources that a change of schema hits.
        let (severity, change) = match changes.iter().find(|change| is_subresource_in_use(analysis, change)) {
            Some(change) => (Severity::Warning, change),
            None if analysis.gap.as_ref().is_some_and(|gap| gap.failure().is_some()) => (Severity::Warning, first),
            None => (Severity::Info, first),
        };
        let summary = format!("The CRD in {source} has a breaking change: {change}{others}");
        let next = "update the manifests and clients that rely on what changes".to_owned();
        (severity, summary, next)
    };
    let named = changes.iter().filter(|change| !incoming.is_file || change.aspect == first.aspect);
    Some(Finding {
        blocks: if incoming.is_file {
            vec![Goal::Write(analysis.reference().key())]
        } else {
            Vec::from_iter(analysis.reconciles())
        },
        fields: enclosing_fields(named.filter_map(|change| change.path.as_ref())),
        fix: incoming.harmless_upgrade(),
        ..Finding::new(CODE, severity, analysis.reference(), summary, next)
    })
}

/// Whether a change takes away a subresource through which a status is written, or an autoscaler works.
fn is_subresource_in_use(analysis: &CrdAnalysis, change: &SchemaChange) -> bool {
    let (Aspect::Subresource, Some(name), Some(old)) = (change.aspect, &change.version, &analysis.installed) else {
        return false;
    };
    let new = analysis.due().find_map(|(_, incoming)| incoming.crd.version(name));
    let Some((before, after)) = old.version(name).zip(new) else { return false };
    let scales_it = |scaler: &Arc<Object>| {
        let target = &scaler.value()["spec"]["scaleTargetRef"];
        GroupKind::of(text(&target["apiVersion"]), text(&target["kind"])) == definitions::kind_of(old)
    };
    let scalers = || analysis.view.sweep(Query::new(GroupKind::new("autoscaling", "HorizontalPodAutoscaler"), None));
    before.status_subresource && !after.status_subresource && !analysis.examined.is_empty()
        || before.scale.is_some() && after.scale.is_none() && scalers().objects.iter().any(scales_it)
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
        evidence: vec![Evidence::new(ReadFrom::Condition, condition.message)],
        ..Finding::new(CODE, analysis.latent(), analysis.reference(), summary, next)
    })
}

/// Whether the writer and the schema disagree on a field's shape. Only the operator writes a status, so any fault there is that.
fn is_mismatch(attempt: &RefusedWrite, error: &FieldError) -> bool {
    let is_custom = written_kind(attempt).is_some_and(|kind| !kind.is_built_in());
    error.problem == FieldProblem::Unknown
        || (is_custom && (matches!(error.problem, FieldProblem::WrongType { .. }) || error.path.is_under(&["status"])))
}

/// A dump may hold nothing of the kind that a message names.
fn written_kind(attempt: &RefusedWrite) -> Option<GroupKind> {
    let named = &attempt.refusal().object;
    attempt.written_kind().cloned().or_else(|| Some(GroupKind::new(named.group.as_deref()?, named.kind.as_deref()?)))
}

/// The resource's stored status lacks a field that its CRD has come to require, so no change to it is accepted.
fn stale_status(attempt: &RefusedWrite, error: &FieldError, whose: &str) -> Option<Judgement> {
    let (stored, entry) = (attempt.value()?, error.path.parent()?);
    let is_stale = error.problem == FieldProblem::Required
        && entry.is_under(&["status"])
        && entry.get(&stored).is_some()
        && error.path.get(&stored).is_none();
    let reason = format!("its stored status has no {}, which {whose} has come to require", error.path);
    let next = format!(
        "if the operator and the CRD are of one release, remove the old {entry} and its like, so that they are written afresh. What they record is lost: {}",
        words::kubectl(attempt.context, &["edit", "--subresource=status"], attempt.target.as_ref()?)
    );
    is_stale.then(|| attempt.finding(CODE, &reason, next))
}

fn refused(attempt: &RefusedWrite) -> Judgement {
    let kind = &written_kind(attempt).ok_or("it names no kind")?;
    let schema = attempt.schema(kind);
    let is_decoding = |error: &FieldError| error.detail.starts_with("cannot unmarshal");
    let remains = |error: &&FieldError| match (&schema, &error.problem) {
        (Err(gap), _) => *gap != Gap::Loading,
        (Ok(schema), FieldProblem::Unknown) => schema.at(&error.path).is_none(),
        (Ok(schema), FieldProblem::WrongType { expected }) if !is_decoding(error) => {
            schema.at(&error.path).is_none_or(|field| is_still(field.ty, expected))
        }
        _ => true,
    };
    let errors: Vec<_> = attempt.field_errors().iter().filter(remains).collect();
    let (first, fields) = (
        errors.first().ok_or("the schema accepts that now")?,
        errors.iter().map(|error| error.path.clone()).collect::<Vec<_>>(),
    );
    let crd = attempt.crd(kind);
    let (names, whose) = (
        words::listed(&fields),
        match &crd {
            Some(crd) => format!("CRD {}", crd.name),
            None if kind.is_built_in() => format!("this cluster's {}", kind.kind),
            None => format!("the CRD of {kind}"),
        },
    );
    if let Some(finding) = stale_status(attempt, first, &whose) {
        return Ok(Finding { fields, ..finding? });
    }
    let reason = match &first.problem {
        FieldProblem::Unknown => format!("it sets {names}, which {whose} does not have"),
        FieldProblem::WrongType { expected } => {
            format!("{whose} wants {} to be of type {expected}, and is sent another", first.path)
        }
        FieldProblem::Required => format!("it leaves out {}, which {whose} requires", first.path),
        // The value of an enum is a word, and no secret.
        _ if let Some(word) =
            first.value.as_ref().filter(|word| word.len() < 64 && first.detail.starts_with("supported values")) =>
        {
            format!("{whose} does not accept {word} for its {}: {}", first.path, first.detail)
        }
        _ => format!("{whose} does not accept its {}: {}", first.path, first.detail),
    };
    let next = if crd.is_some() {
        drift::upgrade_crd(attempt.context.view)
    } else if !kind.is_built_in() {
        "that CRD and its writer seem to be of different releases: bring them in line".to_owned()
    } else {
        "correct the field's name, or use a release that supports this Kubernetes version".to_owned()
    };
    let mut finding = attempt.finding(CODE, &reason, next)?;
    if let (FieldProblem::WrongType { expected }, true) = (&first.problem, is_decoding(first)) {
        finding.summary = format!(
            "{} cannot read its {} resources: it expects {expected} in {}, and one has another type",
            attempt.writer(),
            kind.kind,
            first.path
        );
        finding.next =
            format!("correct that field in the stored resources, and {}", drift::upgrade_crd(attempt.context.view));
    } else if schema.is_ok() && first.problem != FieldProblem::Other {
        finding.evidence.push(Evidence::new(ReadFrom::Cluster, "the schema has not changed in that since"));
    }
    Ok(Finding { object: crd.unwrap_or(finding.object.clone()), fields, ..finding })
}

/// Validation and server-side apply have their own words for types.
fn is_still(ty: Type, expected: &str) -> bool {
    match ty {
        Type::Any => false,
        Type::Object => matches!(expected, "object" | "map"),
        Type::Array => matches!(expected, "array" | "list"),
        Type::String => {
            !matches!(expected, "object" | "map" | "array" | "list" | "integer" | "number" | "numeric" | "boolean")
        }
        Type::Boolean => expected == "boolean",
        Type::Integer | Type::Number | Type::IntOrString => {
            !matches!(expected, "object" | "map" | "array" | "list" | "string" | "boolean")
        }
    }
}

/// Without a status subresource, the server says only that the resource is not found, though it is there.
fn status_not_served(context: &Context, resource: &Object) -> Option<Finding> {
    let served = context.view.catalog().get(resource.kind())?;
    if served.has_status() || resource.deleting_since.is_some() {
        return None;
    }
    let crd = served.full_name();
    let answer = format!("{crd} \"{}\" not found", resource.name());
    // The same words are true of a namesake that was deleted.
    let is_current = |error: &&Sighting<String>| {
        error.seen.said.contains(&answer) && error.seen.last >= resource.created && !liveness::has_stopped(error)
    };
    let warnings = errors::warnings(context, resource);
    let logged = errors::logged(context, resource).into_iter().filter(|error| error.seen.streak > 1);
    let evidence = logged.chain(&warnings).find(is_current)?.evidence(context);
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
        blocks: vec![Goal::ReconcileAll(resource.kind().clone()), Goal::CleanLog(resource.key.clone())],
        ..Finding::new(CODE, Severity::Error, words::reference(context, &key), summary, next)
    })
}
