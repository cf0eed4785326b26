//! `annotation-too-long`: an object's annotations, or the copy that client-side apply adds, exceed 256 KiB.

use crate::analysis::desired::{LAST_APPLIED, Manifest};
use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diff::Delta;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::projects::deployers;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, text};
use crate::model::refusal::FieldProblem;

pub const CODE: Code = Code("annotation-too-long");

pub struct AnnotationTooLong;

impl Rule for AnnotationTooLong {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An apply fails with `metadata.annotations: Too long`. Most often the object is a large CRD.",
            means: "The annotations of an object may hold 256 KiB. A client-side apply keeps a copy of the whole \
                object in one of them.",
            action: "Apply the object with `--server-side`. If you passed its manifest with `-f`, `F` does that.",
            found: &["The error.", "The size of a manifest that you pass with `-f`."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let first = attempt.field_errors().first()?;
        (first.problem == FieldProblem::TooLong && first.path.is_under(&["metadata", "annotations"]))
            .then(|| judge(attempt))
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        foresee(context)
    }
}

const LIMIT: usize = 256 << 10;
/// How the known deployers are told to apply on the server side.
fn options() -> String {
    let each = deployers::server_side_options().map(|(project, option)| format!(" ({project}: {option})"));
    each.collect()
}

fn next() -> String {
    format!("apply it with kubectl apply --server-side{}, which keeps no copy", options())
}

fn judge(attempt: &RefusedWrite) -> Judgement {
    let reason = "its annotations would exceed the limit of 256 KiB, as they do when a last-applied copy of a large object is kept in one";
    let next = match &attempt.resource {
        Some(resource) if !attempt.is_dry_run() => format!(
            "have {} use server-side apply if it can{}, or make the object smaller through {}",
            attempt.writer(),
            options(),
            resource.key.short()
        ),
        _ => self::next(),
    };
    Ok(Finding {
        fields: vec![FieldPath::of(["metadata", "annotations"])],
        identity: Identity::of(attempt.reference()?),
        ..attempt.finding(CODE, reason, next)?
    })
}

/// A dry run is a server-side apply, so it cannot show this.
fn foresee(context: &Context) -> Vec<Finding> {
    let manifests = &context.inputs.manifests;
    let live = |manifest: &Manifest| context.view.get(&manifest.key).found();
    let is_client_side = |object: &Object| {
        let entries = context.ownership(object);
        let was_migrated = entries.entries().iter().any(|entry| entry.manager.name == "kubectl-last-applied");
        object.annotation_keys().any(|key| key == LAST_APPLIED) && !was_migrated
    };
    let of_manifest = |manifest: &Manifest| {
        let size = *context.view.memo(("annotated size", manifest.stamp), || annotated_size(manifest));
        if size <= LIMIT {
            return None;
        }
        // How a new object will be applied shows in the others of its release.
        let sample = live(manifest).or_else(|| manifests.iter().take(32).find_map(live));
        let severity = match &sample {
            Some(sample) if is_client_side(sample) => Severity::Error,
            Some(_) => return None,
            None => Severity::Info,
        };
        let summary = format!(
            "kubectl apply will refuse {}: its last-applied annotation would take {} KiB, and the limit is 256 KiB",
            manifest.key.short(),
            size >> 10
        );
        let applied = sample
            .iter()
            .map(|sample| Evidence::new(ReadFrom::Cluster, format!("{} was applied client-side", sample.key.short())));
        Some(Finding {
            certainty: Certainty::Inferred,
            fields: vec![FieldPath::of(["metadata", "annotations", LAST_APPLIED])],
            evidence: [Evidence::new(ReadFrom::File, manifest.place())].into_iter().chain(applied).collect(),
            fix: (severity == Severity::Error && !removes_fields(context, manifest))
                .then(|| Repair::Apply { manifests: vec![manifest.value.clone()] }),
            identity: Identity::of(manifest.reference()),
            blocks: vec![Goal::Write(manifest.key.clone())],
            ..Finding::new(CODE, severity, manifest.reference(), summary, self::next())
        })
    };
    manifests.iter().filter_map(of_manifest).collect()
}

/// How the object will be applied is a guess, and no ground for removing anything.
fn removes_fields(context: &Context, manifest: &Manifest) -> bool {
    let own = context.comparisons().iter().filter(|comparison| *comparison.key() == manifest.key);
    own.flat_map(|comparison| &comparison.differences)
        .any(|difference| matches!(difference.change.delta, Delta::Removed(_)))
}

fn annotated_size(manifest: &Manifest) -> usize {
    let json = manifest.value.to_string();
    // Go writes each of these as a six-byte escape.
    let copy = json.len() + 5 * json.bytes().filter(|byte| matches!(byte, b'<' | b'>' | b'&')).count();
    let annotations = manifest.value["metadata"]["annotations"].as_object().into_iter().flatten();
    let (old_copies, others): (Vec<_>, Vec<_>) = annotations.partition(|(key, _)| *key == LAST_APPLIED);
    let old_copy: usize = old_copies.iter().map(|(_, copy)| copy.to_string().len()).sum();
    copy.saturating_sub(old_copy)
        + LAST_APPLIED.len()
        + others.iter().map(|(key, value)| key.len() + text(value).len()).sum::<usize>()
}
