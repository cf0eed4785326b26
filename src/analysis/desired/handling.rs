//! What the tool that deploys an object does in place of a plain update, going by its marks.

use serde_json::Value;

use crate::analysis::store::View;
use crate::model::fields::{ManagedEntry, Operation, Ownership};
use crate::model::object::{GroupKind, Object, ObjectKey, text};

const FLUX: &str = "kustomize.toolkit.fluxcd.io";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_POLICY: &str = "helm.sh/hook-delete-policy";

/// Each with a clause that says who does it, and why.
pub enum Handling {
    Skipped(&'static str),
    Recreated(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Helm,
    Argo,
    Flux,
}

/// A mark counts only for its own tool. If no tool is known to deploy the object, any of them may.
pub fn handling(view: &View, key: &ObjectKey, manifest: &Value, live: Option<&Object>) -> Option<Handling> {
    let wanted = &manifest["metadata"];
    let Some(live) = live else { return by_flux(view, wanted, &Value::Null) };
    let value = live.value();
    let ownership = Ownership::of(&value);
    let flux = || by_flux(view, wanted, &value["metadata"]);
    let argo = || by_argo(key, wanted, ownership.entries());
    match deployer(live, ownership.entries()) {
        Some(Tool::Helm) => by_helm(wanted),
        Some(Tool::Argo) => argo(),
        Some(Tool::Flux) => flux(),
        // Argo CD runs at every sync the hooks that Helm runs only once.
        None if is_sync_hook(wanted) => argo(),
        None => by_helm(wanted).or_else(argo).or_else(flux),
    }
}

/// The tool that wrote last, since an object that has moved to another keeps the marks of the first.
fn deployer(live: &Object, entries: &[ManagedEntry]) -> Option<Tool> {
    let tool = |entry: &ManagedEntry| match entry.manager.name.as_str() {
        "helm" | "helm-controller" => Some(Tool::Helm),
        "kustomize-controller" => Some(Tool::Flux),
        name => name.starts_with("argocd").then_some(Tool::Argo),
    };
    let writers = entries.iter().filter_map(|entry| Some((entry.time, tool(entry)?)));
    let marks = [
        (live.label(&format!("{FLUX}/name")).is_some(), Tool::Flux),
        (live.annotation("argocd.argoproj.io/tracking-id").is_some(), Tool::Argo),
        (live.annotation("meta.helm.sh/release-name").is_some(), Tool::Helm),
    ];
    let marked = marks.into_iter().find_map(|(is_marked, tool)| is_marked.then_some(tool));
    writers.max_by_key(|(time, _)| *time).map(|(_, tool)| tool).or(marked)
}

fn values<'a>(metadata: &'a Value, key: &str) -> Vec<&'a str> {
    text(&metadata["annotations"][key]).split(',').map(str::trim).filter(|value| !value.is_empty()).collect()
}

/// Both tools delete the old hook first, unless they are given other policies alone.
fn deletes_first(policies: &[&str]) -> bool {
    policies.is_empty()
        || policies.iter().any(|policy| matches!(*policy, "before-hook-creation" | "BeforeHookCreation"))
}

/// Whether it is a Helm hook that Argo CD runs in a sync.
fn is_sync_hook(wanted: &Value) -> bool {
    values(wanted, HELM_HOOK).iter().any(|event| event.ends_with("-install") || event.ends_with("-upgrade"))
}

fn by_helm(wanted: &Value) -> Option<Handling> {
    let events = values(wanted, HELM_HOOK);
    if events.is_empty() {
        None
    } else if !events.iter().any(|event| event.ends_with("-upgrade")) {
        Some(Handling::Skipped("it is a Helm hook that no upgrade runs"))
    } else {
        deletes_first(&values(wanted, HELM_POLICY))
            .then_some(Handling::Recreated("it is a Helm hook, which is deleted and created again"))
    }
}

fn by_argo(key: &ObjectKey, wanted: &Value, entries: &[ManagedEntry]) -> Option<Handling> {
    let hooks = values(wanted, "argocd.argoproj.io/hook");
    if hooks == ["Skip"] {
        return Some(Handling::Skipped("Argo CD is told to skip it"));
    }
    let is_hook = !hooks.is_empty() || is_sync_hook(wanted);
    if !is_hook && !values(wanted, HELM_HOOK).is_empty() {
        return Some(Handling::Skipped("it is a Helm hook that no sync runs"));
    }
    let policies = [values(wanted, "argocd.argoproj.io/hook-delete-policy"), values(wanted, HELM_POLICY)].concat();
    if is_hook && deletes_first(&policies) {
        return Some(Handling::Recreated("it is a hook, which is deleted and created again"));
    }
    let options = values(wanted, "argocd.argoproj.io/sync-options");
    let is_argos_apply = |ManagedEntry { manager, .. }: &ManagedEntry| {
        manager.name.starts_with("argocd") && manager.operation == Operation::Apply
    };
    let can_force = if options.contains(&"Replace=true") {
        // It updates these two in place of replacing them.
        key.kind != GroupKind::crd() && !key.kind.is("", "Namespace")
    } else {
        // `kubectl apply --force` deletes and creates what is invalid, but only on the client side.
        !options.contains(&"ServerSideApply=true") && !entries.iter().any(is_argos_apply)
    };
    (can_force && options.contains(&"Force=true"))
        .then_some(Handling::Recreated("Argo CD is told to delete it and create it again"))
}

/// `live` is null for an object that is absent.
fn by_flux(view: &View, wanted: &Value, live: &Value) -> Option<Handling> {
    let has = |metadata: &Value, name: &str, value: &str| {
        let key = format!("{FLUX}/{name}");
        ["labels", "annotations"].iter().any(|map| text(&metadata[map][&key]).eq_ignore_ascii_case(value))
    };
    let either_has = |name: &str, value: &str| has(wanted, name, value) || has(live, name, value);
    if either_has("reconcile", "disabled") || either_has("ssa", "Ignore") {
        Some(Handling::Skipped("Flux is told to skip it"))
    } else if live.is_null() {
        None
    } else if has(wanted, "ssa", "IfNotPresent") {
        Some(Handling::Skipped("Flux is told to skip it once it exists"))
    } else {
        (either_has("force", "enabled") || kustomization_forces(view, live))
            .then_some(Handling::Recreated("Flux is told to delete it and create it again"))
    }
}

fn kustomization_forces(view: &View, live: &Value) -> bool {
    let label = |name: &str| live["labels"][format!("{FLUX}/{name}")].as_str();
    let Some((namespace, name)) = label("namespace").zip(label("name")) else { return false };
    let key = ObjectKey::new(GroupKind::new(FLUX, "Kustomization"), Some(namespace), name);
    view.get(&key).found().is_some_and(|found| found.value()["spec"]["force"] == true)
}
