//! The Operator Lifecycle Manager: what it installed, and the Deployments that a ClusterServiceVersion stands for.

use serde_json::{Value, json};

use crate::analysis::store::{Query, View};
use crate::model::object::{GroupKind, Object, ObjectKey, items, text};

pub const NAME: &str = "OLM";

/// Whether this is the kind that owns the operators which it installs.
pub fn is_csv(kind: &GroupKind) -> bool {
    kind.is("operators.coreos.com", "ClusterServiceVersion")
}

/// It copies a ClusterServiceVersion, with its phase, into every namespace that the operator watches.
pub fn is_copy(object: &Object) -> bool {
    object.label("olm.copiedFrom").is_some()
}

/// It labels all that it installs with the operator's package and namespace.
fn packages(object: &Object) -> impl Iterator<Item = &str> {
    object.labels().map(|(key, _)| key).filter(|key| key.starts_with("operators.coreos.com/"))
}

pub fn installed(object: &Object) -> bool {
    packages(object).next().is_some()
}

pub fn installed_together(one: &Object, other: &Object) -> bool {
    packages(one).any(|key| other.label(key).is_some())
}

/// The ClusterServiceVersion that owns an operator's workload, and those of its package that come before or after it.
pub fn csvs_of(view: &View, workload: &Object) -> Vec<ObjectKey> {
    let Some(owner) = workload.owners.iter().find(|owner| is_csv(&owner.group_kind())) else { return Vec::new() };
    let all = view.sweep(Query::new(owner.group_kind(), workload.namespace()).metadata()).objects;
    let own = all.iter().filter(|csv| *csv.name() == *owner.name || installed_together(workload, csv));
    own.map(|csv| csv.key.clone()).collect()
}

/// Its version, and the one that it takes the place of.
pub fn lineage(csv: &Value) -> String {
    let replaces = csv["spec"]["replaces"].as_str().map(|old| format!(", which replaces {old}"));
    format!("version {}{}", text(&csv["spec"]["version"]), replaces.unwrap_or_default())
}

/// The conditions of a ClusterServiceVersion are the phases that it went through.
pub fn phase(condition: &Value) -> &str {
    text(&condition["phase"])
}

pub fn has_succeeded(csv: &Value) -> bool {
    csv["status"]["phase"] == "Succeeded"
}

pub fn is_replaced(csv: &Value) -> bool {
    matches!(text(&csv["status"]["phase"]), "Replacing" | "Deleting")
}

/// Why a manifest of [`deployments`] cannot stand for a write.
pub const ADDS_MORE: &str = "OLM adds to this manifest before it writes it";

pub fn deployments(csv: &Object, value: &Value) -> Vec<(ObjectKey, Value)> {
    if is_copy(csv) {
        return Vec::new();
    }
    let manifests = items(&value["spec"]["install"]["spec"]["deployments"]).iter().filter_map(|deployment| {
        let key = ObjectKey::new(GroupKind::apps("Deployment"), csv.namespace(), deployment["name"].as_str()?);
        let (metadata, spec) = (json!({"labels": deployment["label"]}), &deployment["spec"]);
        Some((key, json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})))
    });
    manifests.collect()
}
