//! The objects that a resource names in its spec.

use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, items, text};

/// Where an object that `user` names would be. Of kinds that share a name, that of the user's own group is meant.
pub fn place(
    context: &Context,
    user: &Object,
    spelling: &str,
    namespace: Option<&str>,
    name: &str,
) -> Option<ObjectKey> {
    let (catalog, group) = (context.view.catalog(), &user.kind().group);
    let own = || catalog.resolve(&format!("{spelling}.{group}")).ok().filter(|(kind, _)| kind.kind.group == *group);
    let resolve = || own().or_else(|| catalog.resolve(spelling).ok());
    let (resource, _) = Option::clone(&context.view.memo((spelling, group, catalog.resources().len()), resolve))?;
    let key =
        ObjectKey::new(resource.kind.clone(), namespace.or(user.namespace()).filter(|_| resource.namespaced), name);
    // A bare "role" is as often a database's.
    (key.namespace.is_some() == resource.namespaced && !name.is_empty() && spelling != "role").then_some(key)
}

/// What the `…Ref` fields at the top of its spec name.
pub fn references(context: &Context, object: &Object) -> Vec<(ObjectKey, FieldPath)> {
    let value = context.value(object);
    let references = value["spec"].as_object().into_iter().flatten().filter_map(|(name, target)| {
        let stem = name.strip_suffix("Ref")?;
        let kind = target["kind"].as_str().unwrap_or(stem);
        let group = target["group"].as_str().or(target["apiGroup"].as_str()).filter(|group| !group.is_empty());
        let spelling = group.map_or_else(|| kind.to_owned(), |group| format!("{kind}.{group}"));
        let key = place(context, object, &spelling, target["namespace"].as_str(), text(&target["name"]))?;
        Some((key, FieldPath::of(["spec", name])))
    });
    references.collect()
}

pub fn has_text(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|value| has_text(value, wanted)),
        Value::Array(items) => items.iter().any(|item| has_text(item, wanted)),
        other => other == wanted,
    }
}

/// The objects that a resource depends on, each with the field that says so.
pub fn dependencies(context: &Context, resource: &Object) -> Vec<(ObjectKey, FieldPath)> {
    let (value, field) = (context.value(resource), FieldPath::of(["spec", "dependsOn"]));
    let peers = items(&value["spec"]["dependsOn"]).iter().map(|peer| {
        let namespace = peer["namespace"].as_str().or(resource.namespace());
        (
            ObjectKey::new(resource.kind().clone(), namespace, peer.as_str().unwrap_or(text(&peer["name"]))),
            field.clone(),
        )
    });
    peers.chain(references(context, resource)).collect()
}
