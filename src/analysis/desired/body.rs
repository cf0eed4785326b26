//! From a manifest to what is sent to the server: the body, and the manager to send it as.

use base64::prelude::*;
use serde_json::{Map, Value, json};

use crate::analysis::projects;
use crate::model::fields::{FieldPath, FieldSet, ManagedEntry, Operation, Ownership, Segment, children};
use crate::model::object::{ObjectKey, secret};

/// The name under which kubectl applies. The server lets it take over from client-side apply.
pub const KUBECTL: &str = "kubectl";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// With no more fields than this, any manifest may be the next version of an object.
const SMALL: usize = 6;

const SERVER_METADATA: &[&str] = &[
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
pub(super) const SERVER_ANNOTATIONS: &[&str] =
    &[LAST_APPLIED, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// Parts of the keys of labels and annotations that many tools add to a manifest as they send it.
const MARKS: &[&str] =
    &["app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "last-applied", "-hash", "/hash"];

/// A manifest without what only the server writes, placed at `key`, and with `stringData` moved to
/// `data`: applying `stringData` would leave a dropped key behind.
pub fn clean(manifest: &Value, key: &ObjectKey) -> Value {
    let mut body = manifest.as_object().cloned().unwrap_or_default();
    body.remove("status");
    let mut metadata = take_map(&mut body, "metadata").unwrap_or_default();
    metadata.retain(|name, _| name != "namespace" && !SERVER_METADATA.contains(&name.as_str()));
    metadata.insert("name".to_owned(), (*key.name).into());
    metadata.extend(key.namespace.as_deref().map(|namespace| ("namespace".to_owned(), namespace.into())));
    if let Some(mut annotations) = take_map(&mut metadata, "annotations") {
        annotations.retain(|name, _| !SERVER_ANNOTATIONS.contains(&name.as_str()));
        metadata.extend((!annotations.is_empty()).then(|| ("annotations".to_owned(), annotations.into())));
    }
    body.insert("metadata".to_owned(), metadata.into());
    if key.kind.is("", "Secret") {
        encode_string_data(&mut body);
    }
    let mut body = Value::Object(body);
    if key.kind.is_built_in() {
        drop_unset_timestamps(&mut body);
    }
    body
}

/// A manifest as it was written, in the namespace that it is for. A write needs its resourceVersion and its spelling.
pub fn placed(manifest: &Value, key: &ObjectKey) -> Value {
    let mut placed = manifest.clone();
    json_patch::merge(&mut placed, &json!({"metadata": {"namespace": key.namespace}}));
    placed
}

/// The manifest in kubectl's annotation, unless it is absent or masked.
pub fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

/// Removes a field if it is a map. Any other value stays, for the server to refuse.
fn take_map(parent: &mut Map<String, Value>, name: &str) -> Option<Map<String, Value>> {
    let map = std::mem::take(parent.get_mut(name)?.as_object_mut()?);
    parent.remove(name);
    Some(map)
}

/// Moves a Secret's `stringData` to `data`, as the server does.
pub fn encode_string_data(secret: &mut Map<String, Value>) {
    let Some(mut plain) = take_map(secret, "stringData") else { return };
    let mut data = take_map(secret, "data").unwrap_or_default();
    plain.retain(|name, value| {
        let Some(text) = value.as_str() else { return true };
        let is_masked = secret::is_masked(text);
        data.insert(name.clone(), if is_masked { text.into() } else { BASE64_STANDARD.encode(text).into() });
        false
    });
    secret.extend(
        [("data", data), ("stringData", plain)]
            .into_iter()
            .filter(|(_, map)| !map.is_empty())
            .map(|(name, map)| (name.to_owned(), Value::Object(map))),
    );
}

/// Go clients write `creationTimestamp: null` into every template.
pub(super) fn drop_unset_timestamps(value: &mut Value) {
    drop_nulls_named(value, |name| name == "creationTimestamp");
}

pub(super) fn drop_nulls(value: &mut Value) {
    drop_nulls_named(value, |_| true);
}

fn drop_nulls_named(value: &mut Value, is_meant: fn(&str) -> bool) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() || !is_meant(name));
            fields.values_mut().for_each(|value| drop_nulls_named(value, is_meant));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls_named(item, is_meant)),
        _ => {}
    }
}

/// The Apply manager whose manifest this is a version of, if the object has one. Applying under any
/// other name would leave behind what the manifest dropped.
pub fn applier<'a>(manifest: &Value, ownership: &'a Ownership) -> Option<&'a str> {
    let size = |entry: &ManagedEntry| entry.fields.leaves().iter().filter(|path| !is_mark(path)).count();
    let writers = ownership.entries().iter().filter(|entry| entry.manager.subresource.is_none());
    let scored: Vec<_> = writers.map(|entry| ((overlap(&entry.fields, manifest), size(entry)), entry)).collect();
    let (most, _) = scored.iter().max_by_key(|(score, _)| *score)?;
    let appliers = scored
        .iter()
        .filter(|(_, entry)| entry.manager.operation == Operation::Apply && !entry.manager.is_bookkeeping());
    let (score @ (shared, size), entry) = appliers.max_by_key(|(score, entry)| (*score, entry.time))?;
    // One that only added a label or two is not the manifest's.
    let is_main = score == most || (*shared > 0 && shared * 2 >= most.0);
    // A few fields, applied in the name of the one who wrote all the rest, would delete the rest.
    let is_fragment = *size > SMALL && shared * 3 < *size && entry.manager.name != KUBECTL;
    (is_main && !is_fragment).then_some(&entry.manager.name)
}

/// How many of a set's leaves a value has.
pub(super) fn overlap(fields: &FieldSet, value: &Value) -> usize {
    let in_value = children(fields, value);
    let below = fields.children().filter_map(|(segment, child)| Some(overlap(child, in_value(segment)?)));
    usize::from(fields.is_leaf()) + below.sum::<usize>()
}

pub(super) fn apply_entry<'a>(ownership: &'a Ownership, name: &str) -> Option<&'a ManagedEntry> {
    ownership.entries().iter().find(|ManagedEntry { manager, .. }| {
        manager.name == name && manager.operation == Operation::Apply && manager.subresource.is_none()
    })
}

fn leading_fields(path: &FieldPath) -> Vec<&str> {
    path.segments().iter().map_while(Segment::as_field).collect()
}

/// Whether this is something that a tool adds to a manifest as it sends it, so that a file lacks it.
pub fn is_mark(path: &FieldPath) -> bool {
    match leading_fields(path).as_slice() {
        ["metadata", "ownerReferences" | "finalizers", ..] | ["status", ..] => true,
        ["metadata", "labels" | "annotations", key] => {
            SERVER_ANNOTATIONS.contains(key)
                || MARKS.iter().any(|part| key.contains(part))
                || projects::is_added_key(key)
        }
        _ => false,
    }
}

/// Adds the marks that `manager` put on the live object and the manifest lacks. Without them, an
/// apply in an operator's name would orphan its child, and one in Helm's would leave the release.
pub fn keep_marks(body: &mut Value, live: &Value, ownership: &Ownership, manager: &str) {
    let Some(entry) = apply_entry(ownership, manager) else { return };
    let mut marks = entry.fields.leaves();
    marks.retain(|path| is_mark(path) && FieldPath::of(leading_fields(path)).get(body).is_none());
    for path in &marks {
        let names = leading_fields(path);
        let is_item = names.len() < path.segments().len();
        let unit = path.segments().iter().take(names.len() + 1).cloned().collect::<FieldPath>();
        let Some(value) = unit.get(live).filter(|_| names.last() != Some(&LAST_APPLIED)) else { continue };
        let slot = names.iter().try_fold(&mut *body, |parent, name| {
            if parent.is_null() {
                *parent = Map::new().into();
            }
            Some(parent.as_object_mut()?.entry(*name).or_insert(Value::Null))
        });
        match slot {
            Some(Value::Array(items)) if is_item && !items.contains(value) => items.push(value.clone()),
            Some(slot @ Value::Null) => *slot = if is_item { vec![value.clone()].into() } else { value.clone() },
            _ => {}
        }
    }
}
