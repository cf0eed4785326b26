//! Manifests that one object carries for others.

use std::sync::Arc;

use serde_json::Value;

use super::source::Coverage;
use super::{Authority, Desired, DesiredSource, predict};
use crate::analysis::projects::{about, olm};
use crate::analysis::store::{Query, View};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, Object, ObjectKey, secret, text};
use crate::model::project::ManifestRule;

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

fn rules(kind: &GroupKind) -> impl Iterator<Item = &'static ManifestRule> {
    about(kind).flat_map(|(_, entry)| &entry.manifests)
}

pub(super) fn is_holder(kind: &GroupKind) -> bool {
    !kind.is_built_in() && (olm::is_csv(kind) || rules(kind).next().is_some())
}

/// The holders that no ownerReference leads to.
pub(super) fn unlinked(view: &View) -> Vec<Arc<Object>> {
    let served = view.catalog().resources().iter().map(|resource| &resource.kind).filter(|kind| !kind.is_built_in());
    let kinds = served.filter(|kind| rules(kind).any(|rule| rule.observed.is_some()));
    kinds.flat_map(|kind| view.sweep(Query::new(kind.clone(), None)).objects).collect()
}

pub(super) fn carried(view: &View, holder: &Object) -> Arc<Vec<Carried>> {
    view.memo(holder.content_stamp(), || {
        let value = holder.unmasked();
        let mut found = if olm::is_csv(holder.kind()) { csv_deployments(holder, &value) } else { Vec::new() };
        for rule in rules(holder.kind()).filter(|rule| rule.when.hold_for(&value)) {
            let form = || rule.not_applied_because.as_deref().map_or(Coverage::Whole, Coverage::Partial);
            for (way, manifest) in rule.path.locate(&value) {
                let Some(observed) = &rule.observed else {
                    found.extend(
                        beside(view, holder, manifest)
                            .map(|key| carry(holder, key, Authority::Wanted, form(), manifest.clone())),
                    );
                    continue;
                };
                for seen in observed.find(&value) {
                    found.extend(against_observed((holder, &value), (FieldPath::from(&*way), manifest), seen, form()));
                }
            }
        }
        found
    })
}

/// Where a manifest's object stands: in the holder's namespace, unless it names another or needs none.
fn beside(view: &View, holder: &Object, manifest: &Value) -> Option<ObjectKey> {
    let key = ObjectKey::of(manifest)?;
    let is_namespaced = view.catalog().get(&key.kind).is_none_or(|resource| resource.namespaced);
    let namespace = key.namespace.as_deref().or(holder.namespace()).filter(|_| is_namespaced);
    Some(ObjectKey::new(key.kind.clone(), namespace, &key.name))
}

fn carry(holder: &Object, key: ObjectKey, standing: Authority, form: Coverage, manifest: Value) -> Carried {
    Carried {
        desired: Desired::new(key, DesiredSource::Embedded { holder: holder.key.clone() }, standing, form, manifest),
        uid: None,
    }
}

/// Gives the target's manifest, and for the holder itself that manifest against the copy that its
/// operator last saw, which is all there is of a target in another cluster.
fn against_observed(
    (holder, value): (&Object, &Value),
    (place, manifest): (FieldPath, &Value),
    seen: &Value,
    form: Coverage,
) -> Vec<Carried> {
    let Some(key) = ObjectKey::of(seen).filter(|_| manifest["kind"] == seen["kind"]) else { return Vec::new() };
    if manifest["metadata"]["name"].as_str().is_some_and(|name| name != &*key.name) {
        return Vec::new();
    }
    let body = secret::masked(super::clean(manifest, &key));
    let mut changes = predict::changes_locally(&secret::masked(seen.clone()), &body, &key.kind);
    for change in &mut changes {
        change.path = place.segments().iter().chain(change.path.segments()).cloned().collect();
    }
    let own = carry(holder, holder.key.clone(), Authority::Wanted, Coverage::Changes(changes.into()), value.clone());
    let target = carry(holder, key, Authority::Wanted, form, manifest.clone());
    vec![own, Carried { uid: Some(text(&seen["metadata"]["uid"]).to_owned()), ..target }]
}

fn csv_deployments(holder: &Object, value: &Value) -> Vec<Carried> {
    let standing = if olm::is_replaced(value) {
        Authority::Superseded
    } else if olm::has_succeeded(value) {
        // What differs now is a Subscription's own configuration, or a later edit.
        Authority::Written
    } else {
        Authority::Wanted
    };
    let deployments = olm::deployments(holder, value).into_iter();
    deployments
        .map(|(key, manifest)| carry(holder, key, standing, Coverage::Partial(olm::ADDS_MORE), manifest))
        .collect()
}
