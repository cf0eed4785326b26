//! Manifests that one object carries for others.

use std::sync::Arc;

use serde_json::{Value, json};

use super::source::Coverage;
use super::{Authority, Desired, DesiredSource, predict};
use crate::analysis::store::{Query, View};
use crate::model::fields::Segment;
use crate::model::object::{GroupKind, Object, ObjectKey, items, secret, text};

struct EmbeddingKind {
    group: &'static str,
    kind: &'static str,
    /// Whether its objects are tied to it by nothing, so that all holders must be searched.
    unlinked: bool,
    read: fn(&Object, &Value) -> Vec<Carried>,
}

const HOLDERS: &[EmbeddingKind] = &[
    EmbeddingKind { group: "kubernetes.crossplane.io", kind: "Object", unlinked: true, read: provider_object },
    EmbeddingKind { group: "kubernetes.m.crossplane.io", kind: "Object", unlinked: true, read: provider_object },
    EmbeddingKind {
        group: "operators.coreos.com",
        kind: "ClusterServiceVersion",
        unlinked: false,
        read: csv_deployments,
    },
    EmbeddingKind { group: "core.strimzi.io", kind: "StrimziPodSet", unlinked: false, read: pod_set },
];

pub(super) struct Carried {
    pub desired: Desired,
    /// A holder may be for another cluster. Then only the uid that it saw proves that it means our object.
    uid: Option<String>,
}

impl Carried {
    pub fn is_for(&self, object: &Object) -> bool {
        self.desired.key == object.key && self.uid.as_deref().is_none_or(|uid| uid == &*object.uid)
    }

    /// Whether the object belongs in this cluster, even if it is not here.
    pub fn is_local(&self) -> bool {
        self.uid.is_none()
    }
}

fn holder(kind: &GroupKind) -> Option<&'static EmbeddingKind> {
    HOLDERS.iter().find(|holder| kind.is(holder.group, holder.kind))
}

pub(super) fn is_holder(kind: &GroupKind) -> bool {
    holder(kind).is_some()
}

/// The holders that no ownerReference leads to.
pub(super) fn unlinked(view: &View) -> Vec<Arc<Object>> {
    let kinds = HOLDERS.iter().filter(|holder| holder.unlinked).map(|holder| GroupKind::new(holder.group, holder.kind));
    let served = kinds.filter(|kind| view.catalog().get(kind).is_some());
    served.flat_map(|kind| view.sweep(Query::new(kind, None)).objects).collect()
}

pub(super) fn carried(view: &View, object: &Object) -> Arc<Vec<Carried>> {
    let read = || holder(object.kind()).map(|holder| (holder.read)(object, &object.unmasked())).unwrap_or_default();
    view.memo(object.content_stamp(), read)
}

fn carry(holder: &Object, key: ObjectKey, standing: Authority, form: Coverage, manifest: Value) -> Carried {
    Carried {
        desired: Desired::new(key, DesiredSource::Embedded { holder: holder.key.clone() }, standing, form, manifest),
        uid: None,
    }
}

/// Gives the target's manifest, and for the holder itself that manifest against the copy that the
/// provider last saw, which is all there is of a target in another cluster.
fn provider_object(holder: &Object, value: &Value) -> Vec<Carried> {
    let (manifest, seen) = (&value["spec"]["forProvider"]["manifest"], &value["status"]["atProvider"]["manifest"]);
    let policies = items(&value["spec"]["managementPolicies"]);
    let updates = (policies.is_empty() || policies.iter().any(|policy| policy == "*" || policy == "Update"))
        && !text(&value["spec"]["managementPolicy"]).starts_with("Observe");
    let Some(key) = ObjectKey::of(seen).filter(|_| updates && manifest["kind"] == seen["kind"]) else {
        return Vec::new();
    };
    if manifest["metadata"]["name"].as_str().is_some_and(|name| name != &*key.name) {
        return Vec::new();
    }
    let place = ["spec", "forProvider", "manifest"].map(Segment::field);
    let body = secret::masked(super::clean(manifest, &key));
    let mut changes = predict::changes_locally(&secret::masked(seen.clone()), &body, &key.kind);
    for change in &mut changes {
        change.path = place.iter().chain(change.path.segments()).cloned().collect();
    }
    let own = carry(holder, holder.key.clone(), Authority::Wanted, Coverage::Changes(changes.into()), value.clone());
    let target = carry(holder, key, Authority::Wanted, Coverage::Whole, manifest.clone());
    vec![own, Carried { uid: Some(text(&seen["metadata"]["uid"]).to_owned()), ..target }]
}

fn csv_deployments(holder: &Object, value: &Value) -> Vec<Carried> {
    let standing = match text(&value["status"]["phase"]) {
        _ if holder.label("olm.copiedFrom").is_some() => return Vec::new(),
        "Replacing" | "Deleting" => Authority::Superseded,
        // What differs now is a Subscription's own configuration, or a later edit.
        "Succeeded" => Authority::Written,
        _ => Authority::Wanted,
    };
    let deployments = items(&value["spec"]["install"]["spec"]["deployments"]).iter().filter_map(|deployment| {
        let key = ObjectKey::new(GroupKind::apps("Deployment"), holder.namespace(), deployment["name"].as_str()?);
        let metadata = json!({"labels": deployment["label"]});
        let manifest =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment["spec"]});
        Some(carry(holder, key, standing, Coverage::Partial("OLM adds to this manifest before it writes it"), manifest))
    });
    deployments.collect()
}

fn pod_set(holder: &Object, value: &Value) -> Vec<Carried> {
    let pods = items(&value["spec"]["pods"]).iter().filter_map(|pod| {
        let key = ObjectKey::new(GroupKind::core("Pod"), holder.namespace(), pod["metadata"]["name"].as_str()?);
        Some(carry(holder, key, Authority::Wanted, Coverage::Partial("a Pod is replaced, not updated"), pod.clone()))
    });
    pods.collect()
}
