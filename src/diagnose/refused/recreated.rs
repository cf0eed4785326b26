//! A change to an immutable field that stops nothing, since the deployer deletes the object and creates it again.

use serde_json::Value;

use super::attempt::Attempt;
use super::immutable_field::is_frozen;
use super::sightings::Source;
use crate::diagnose::{Context, words};
use crate::finding::{Code, Finding, Severity};
use crate::object::{GroupKind, ObjectKey, text};
use crate::refusal::Cause;

const FLUX: &str = "kustomize.toolkit.fluxcd.io";

pub(super) fn judge(attempt: &Attempt) -> Option<Finding> {
    let (Source::DryRun(comparison), Cause::Invalid(errors)) = (&attempt.sighting.source, &attempt.refusal().cause)
    else {
        return None;
    };
    // The create would meet any other error too.
    if !errors.iter().all(|error| is_frozen(attempt, error)) {
        return None;
    }
    let (key, live) = (comparison.key(), attempt.value()?);
    let how = recreation(attempt.context, &comparison.desired.manifest()["metadata"], &live["metadata"])?;
    let fields: Vec<_> = errors.iter().map(|error| attempt.located(&error.path)).collect();
    let summary = format!("{} changes in {}, which is immutable, but {how}", key.short(), words::listed(&fields));
    let holds_data = !key.kind.is_built_in()
        || matches!(&*key.kind.kind, "PersistentVolumeClaim" | "PersistentVolume" | "CustomResourceDefinition")
        || live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    let (severity, next) = match holds_data {
        true => (Severity::Warning, "its data can be deleted with it: save that first, or undo the change"),
        false => (Severity::Info, "nothing, if it may be deleted with what it owns. A plain apply would be refused"),
    };
    Some(Finding {
        fields,
        ..Finding::new(Code::ImmutableField, severity, attempt.reference()?, summary, next.to_owned())
    })
}

/// Who replaces the object and why, going by the metadata of its manifest and of its live state.
fn recreation(context: &Context, wanted: &Value, live: &Value) -> Option<&'static str> {
    let values = |key: &str| -> Vec<&str> {
        text(&wanted["annotations"][key]).split(',').map(str::trim).filter(|value| !value.is_empty()).collect()
    };
    // Both tools delete the old hook first, unless they are given other policies alone.
    let deletes_first = |key: &str, policy: &str| values(key).is_empty() || values(key).contains(&policy);
    let (helm, argo) = (values("helm.sh/hook"), values("argocd.argoproj.io/hook"));
    let options = values("argocd.argoproj.io/sync-options");
    if !helm.is_empty() && !helm.iter().any(|event| event.ends_with("-upgrade")) {
        Some("it is a Helm hook that no upgrade runs")
    } else if !helm.is_empty() && deletes_first("helm.sh/hook-delete-policy", "before-hook-creation") {
        Some("it is a Helm hook, which is deleted and created again")
    } else if argo.contains(&"Skip") {
        Some("Argo CD is told to skip it")
    } else if !argo.is_empty() && deletes_first("argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation") {
        Some("it is an Argo CD hook, which is deleted and created again")
    } else if options.contains(&"Force=true") && options.contains(&"Replace=true") {
        Some("Argo CD is told to delete it and create it again")
    } else if has_force_mark(wanted) || has_force_mark(live) || kustomization_forces(context, live) {
        Some("Flux is told to delete it and create it again")
    } else {
        None
    }
}

fn has_force_mark(metadata: &Value) -> bool {
    let key = format!("{FLUX}/force");
    ["labels", "annotations"].iter().any(|map| text(&metadata[map][&key]).eq_ignore_ascii_case("enabled"))
}

fn kustomization_forces(context: &Context, live: &Value) -> bool {
    let label = |name: &str| live["labels"][format!("{FLUX}/{name}")].as_str();
    let Some((namespace, name)) = label("namespace").zip(label("name")) else { return false };
    let key = ObjectKey::new(GroupKind::new(FLUX, "Kustomization"), Some(namespace), name);
    context.view.get(&key).found().is_some_and(|found| context.value(&found)["spec"]["force"] == true)
}
