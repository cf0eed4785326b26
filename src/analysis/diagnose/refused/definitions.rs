//! The CRD codes, where an error's text is the evidence. The drift rules find them from the CRDs themselves.

use std::sync::Arc;

use super::attempt::{CONFIRMED, RefusedWrite};
use crate::analysis::definitions::{crd_of, schema_of};
use crate::analysis::diagnose::words;
use crate::analysis::drift::check_first;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::store::{Gap, Query};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef};
use crate::model::refusal::{FailedCall, FieldError, FieldProblem, Refusal, RefusalKind};
use crate::model::schema::{Schema, Type};

fn upgrade_crd(attempt: &RefusedWrite) -> String {
    format!(
        "apply the CRD of the release that is running, as Helm does not upgrade crds/. But {check}",
        check = check_first(attempt.context.view)
    )
}

pub(super) fn is_about_crd(finding: &Finding) -> bool {
    finding.object.key().kind == GroupKind::crd()
}

/// The kind that was written. A message that names none is most often about the operator's own.
fn kind<'a>(attempt: &'a RefusedWrite) -> Option<&'a GroupKind> {
    attempt.kind.as_ref().or(attempt.resource.as_ref().map(|resource| resource.kind()))
}

fn crd_reference(attempt: &RefusedWrite, kind: &GroupKind) -> Option<ObjectRef> {
    let resource = attempt.context.view.catalog().get(kind).filter(|_| !kind.is_built_in())?;
    Some(ObjectRef::new(&ObjectKey::new(GroupKind::crd(), None, &resource.full_name()), "v1"))
}

fn schema(attempt: &RefusedWrite, kind: &GroupKind) -> Result<Arc<Schema>, Gap> {
    let served = attempt.context.view.catalog().get(kind).ok_or(Gap::NotHeld)?;
    let named = attempt.refusal().object.version.as_ref().filter(|version| served.versions.contains(version));
    schema_of(attempt.context.view, kind, named.map_or(served.version(), String::as_str))
}

/// Whether the writer and the schema disagree on a field's shape. Only the operator writes a status, so any fault there is that.
pub(super) fn is_mismatch(attempt: &RefusedWrite, error: &FieldError) -> bool {
    let is_custom = kind(attempt).is_some_and(|kind| !kind.is_built_in());
    error.problem == FieldProblem::Unknown
        || is_custom && (matches!(error.problem, FieldProblem::WrongType { .. }) || error.path.is_under(&["status"]))
}

pub(super) fn mismatch(attempt: &RefusedWrite, errors: &[FieldError]) -> Option<Finding> {
    let kind = kind(attempt)?;
    let schema = schema(attempt, kind);
    let is_decoding = |error: &FieldError| error.detail.starts_with("cannot unmarshal");
    let remains = |error: &&FieldError| match (&schema, &error.problem) {
        (Err(gap), _) => *gap != Gap::Loading,
        (Ok(schema), FieldProblem::Unknown) => schema.at(&error.path).is_none(),
        (Ok(schema), FieldProblem::WrongType { expected }) if !is_decoding(error) => {
            schema.at(&error.path).is_none_or(|field| is_still(field.ty, expected))
        }
        _ => true,
    };
    let errors: Vec<_> = errors.iter().filter(remains).collect();
    let (first, fields) = (errors.first()?, errors.iter().map(|error| error.path.clone()).collect::<Vec<_>>());
    let crd = crd_reference(attempt, kind);
    let (names, whose) = (
        words::listed(&fields),
        crd.as_ref().map_or_else(|| format!("this cluster's {}", kind.kind), |crd| format!("CRD {}", crd.name)),
    );
    let reason = match &first.problem {
        FieldProblem::Unknown => format!("it sets {names}, which {whose} does not have"),
        FieldProblem::WrongType { expected } => {
            format!("{whose} wants {} to be of type {expected}, and is sent another", first.path)
        }
        FieldProblem::Required => format!("it leaves out {}, which {whose} requires", first.path),
        _ => format!("{whose} does not accept its {}: {}", first.path, first.detail),
    };
    let next = if crd.is_some() {
        upgrade_crd(attempt)
    } else {
        "correct the field's name, or use a release that supports this Kubernetes version".to_owned()
    };
    let mut finding = attempt.finding(Code::SchemaMismatch, &reason, next)?;
    if let (FieldProblem::WrongType { expected }, true) = (&first.problem, is_decoding(first)) {
        finding.summary = format!(
            "{} cannot read its {} resources: it expects {expected} in {}, and one has another type",
            attempt.writer(),
            kind.kind,
            first.path
        );
        finding.next = format!("correct that field in the stored resources, and {}", upgrade_crd(attempt));
    } else if schema.is_ok() && first.problem != FieldProblem::Other {
        finding.evidence.push(Evidence::new(CONFIRMED, "the schema has not changed in that since"));
    }
    Some(Finding { object: crd.unwrap_or(finding.object.clone()), fields, ..finding })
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

/// The warning names no kind, so it counts only where the resource's own schema has the field's parent.
pub(super) fn pruned(attempt: &RefusedWrite, path: &FieldPath) -> Option<Finding> {
    // Go types write an empty one into every embedded template.
    if path.last()?.as_field() == Some("creationTimestamp") {
        return None;
    }
    let kind = attempt.resource.as_ref()?.kind();
    let schema = schema(attempt, kind).ok()?;
    let lacks = |schema: &Schema| schema.missing(path).as_ref() == Some(path);
    let has_it =
        |other: &GroupKind| other != kind && self::schema(attempt, other).is_ok_and(|schema| schema.at(path).is_some());
    if !lacks(&schema) || attempt.context.kinds().iter().take(8).any(has_it) {
        return None;
    }
    let crd = crd_reference(attempt, kind)?;
    let summary = format!(
        "{} writes {path}, which CRD {} does not have, so the server drops it without an error",
        attempt.writer(),
        crd.name
    );
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: vec![path.clone()],
        ..Finding::new(Code::PrunedField, Severity::Warning, crd, summary, upgrade_crd(attempt))
    })
}

pub(super) fn stored_version(attempt: &RefusedWrite, error: &FieldError) -> Option<Finding> {
    let version = error.value.as_deref()?.trim_matches('"');
    let stored = attempt.value().map(|crd| crd["status"]["storedVersions"].clone());
    if attempt.is_absent()
        || stored
            .as_ref()
            .is_some_and(|stored| !crate::model::object::items(stored).iter().any(|known| known == version))
    {
        return None;
    }
    let reason = format!("the new CRD drops {version}, in which objects may still be stored");
    let next = format!(
        "install a release that still has {version} and stores another version, migrate the stored objects, and upgrade again"
    );
    let can_migrate = attempt
        .found()
        .and_then(|crd| crate::analysis::definitions::parsed(attempt.context.view, crd))
        .is_some_and(|crd| crd.old_stored_versions().into_iter().any(|old| old == version));
    Some(Finding {
        fields: vec![FieldPath::of(["status", "storedVersions"])],
        evidence: stored
            .iter()
            .map(|stored| Evidence::new(CONFIRMED, format!("status.storedVersions is still {stored}")))
            .collect(),
        fix: attempt
            .target
            .as_ref()
            .filter(|_| can_migrate)
            .map(|crd| Repair::MigrateStoredVersions { crd: crd.name.to_string() }),
        ..attempt.finding(
            Code::StoredVersion,
            &reason,
            if can_migrate { "migrate the stored objects, and upgrade again".to_owned() } else { next },
        )?
    })
}

pub(super) fn conversion_failed(attempt: &RefusedWrite, call: &FailedCall) -> Option<Finding> {
    let (kind, view) = (attempt.kind.as_ref()?, attempt.context.view);
    // A list fails in any version that one of its objects has to be converted to.
    let versions = view.catalog().get(kind)?.versions.iter();
    let gaps: Vec<_> = versions
        .filter_map(|version| {
            view.sweep(Query::new(kind.clone(), attempt.namespace()).in_version(version).metadata()).gap
        })
        .collect();
    let fails_now =
        gaps.iter().filter_map(|gap| Refusal::parse(&gap.failure()?.message)).find_map(|refusal| match refusal.cause {
            RefusalKind::ConversionFailed(call) => Some(call),
            _ => None,
        });
    let service = |(namespace, name): (String, String)| crate::model::schema::ServiceRef { namespace, name };
    let has_webhook =
        crd_of(view, kind).ok().flatten().is_none_or(|crd| crd.conversion != crate::model::schema::Conversion::None);
    let is_down = has_webhook
        && call.service.clone().and_then(|named| crate::analysis::drift::outage(view, &service(named))).is_some();
    if gaps.is_empty() && !is_down || gaps.contains(&Gap::Loading) {
        return None;
    }
    let call = fails_now.as_ref().unwrap_or(call);
    let server = call
        .service
        .as_ref()
        .map_or_else(|| "server".to_owned(), |(namespace, name)| format!("Service {namespace}/{name}"));
    let crd = crd_reference(attempt, kind)?;
    let summary = format!(
        "{} cannot use {}: its conversion webhook's {server} {}",
        attempt.writer(),
        crd.name,
        call.failure.fault()
    );
    let next = "bring the webhook's server back, or correct spec.conversion in the CRD".to_owned();
    Some(Finding {
        evidence: (fails_now.is_some() || is_down)
            .then(|| Evidence::new(CONFIRMED, "the webhook still fails"))
            .into_iter()
            .collect(),
        ..Finding::new(Code::ConversionFailed, Severity::Error, crd, summary, next)
    })
}

pub(super) fn removed_version(attempt: &RefusedWrite, stored: bool) -> Option<Finding> {
    let (named, context) = (&attempt.refusal().object, attempt.context);
    let (group, version) = named.group.as_deref().zip(named.version.as_deref())?;
    let kind = kind(attempt).filter(|kind| &*kind.group == group)?;
    if crd_of(context.view, kind).ok().flatten().is_some_and(|crd| crd.version(version).is_some()) {
        return None;
    }
    let crd = crd_reference(attempt, kind)?;
    let (reason, next, fix) = if stored {
        context.view.sweep(Query::new(kind.clone(), attempt.namespace()).metadata()).gap?;
        let next = format!(
            "add {version} back to the CRD's spec.versions with its former schema, migrate the objects, and only then remove it"
        );
        (format!("some are stored as {version}, which CRD {} no longer has", crd.name), next, None)
    } else {
        let object = attempt.found().or(attempt.resource.as_ref())?;
        let entry = context
            .ownership(object)
            .entries()
            .iter()
            .find(|entry| entry.api_version == kind.api_version(version))?
            .manager
            .clone();
        let reason = format!(
            "the managedFields entry of {} on {} is in {version}, which CRD {} no longer has",
            entry.name,
            object.key.short(),
            crd.name
        );
        (
            reason,
            "drop that entry. The values stay, but the next apply may then overwrite them, or remove those that it shared".to_owned(),
            Some(Repair::DropManager { object: object.key.clone(), manager: entry, fields: None }),
        )
    };
    Some(Finding { object: crd, fix, ..attempt.finding(Code::StoredVersion, &reason, next)? })
}
