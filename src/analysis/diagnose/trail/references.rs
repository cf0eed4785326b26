//! The objects of any kind that a resource names, in its spec or in the words of its status.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired::spec;
use crate::analysis::family;
use crate::analysis::store::{Resource, View};
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, split_api_version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependency {
    pub key: ObjectKey,
    /// The root, for one that a message names.
    pub field: FieldPath,
}

/// Where an object that `user` names would be. Of kinds that share a name, that of the user's own group is meant.
pub fn place(view: &View, user: &Object, spelling: &str, namespace: Option<&str>, name: &str) -> Option<ObjectKey> {
    let (catalog, group) = (view.catalog(), &user.kind().group);
    let own = || catalog.resolve(&format!("{spelling}.{group}")).ok().filter(|(kind, _)| kind.kind.group == *group);
    let resolve = || own().or_else(|| catalog.resolve(spelling).ok());
    let (resource, _) = Option::clone(&view.memo((spelling, group, catalog.resources().len()), resolve))?;
    // A bare "role" is as often a database's.
    key(&resource, namespace.or(user.namespace()), name).filter(|_| spelling != "role")
}

fn key(resource: &Resource, namespace: Option<&str>, name: &str) -> Option<ObjectKey> {
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte));
    let namespace = if resource.namespaced { Some(namespace.filter(|name| !name.is_empty())?) } else { None };
    is_name.then(|| ObjectKey::new(resource.kind.clone(), namespace, name))
}

/// What a resource's spec refers to: by its project's file, and else by the look of a field at any depth.
/// Secrets and ConfigMaps are members of its family.
pub fn in_spec(view: &View, resource: &Object) -> Vec<Dependency> {
    let declared = family::dependencies(view, resource).into_iter();
    let mut found: Vec<_> = declared.map(|(key, field)| Dependency { key, field }).collect();
    let (value, declared) = (resource.value(), found.len());
    spec::walk(&value["spec"], &mut |path, value| {
        // An embedded Pod template or manifest names things for its own sake.
        let is_embedded = || {
            path.segments()
                .iter()
                .skip(1)
                .any(|one| matches!(one.as_field(), Some("containers" | "volumes" | "values" | "metadata")))
        };
        let is_declared = found.iter().take(declared).any(|known| path.starts_with(&known.field));
        if !value.is_array() && !is_declared && value["weight"] != 0 && !is_embedded() {
            let key = target(view, resource, spec::name_of(path), value).filter(|key| *key != resource.key);
            let is_member = |key: &ObjectKey| key.kind.is("", "Secret") || key.kind.is("", "ConfigMap");
            found.extend(key.filter(|key| !is_member(key)).map(|key| Dependency { key, field: path.clone() }));
        }
    });
    found
}

fn target(view: &View, user: &Object, field: &str, value: &Value) -> Option<ObjectKey> {
    let name = value.as_str().or(value["name"].as_str())?;
    let namespace = value["namespace"].as_str().filter(|name| !name.is_empty()).or(user.namespace());
    let stem = ["Refs", "Ref", "Reference"].iter().find_map(|suffix| field.strip_suffix(suffix));
    if field == "dependsOn" && value.get("kind").is_none() {
        return key(view.catalog().get(user.kind())?, namespace, name);
    }
    if let (Some(kind), true) = (value["kind"].as_str(), stem.is_some() || field == "dependsOn") {
        let of_version = value["apiVersion"].as_str().map(|version| split_api_version(version).0);
        let group =
            value["group"].as_str().or(value["apiGroup"].as_str()).or(of_version).filter(|group| !group.is_empty());
        return place(
            view,
            user,
            &group.map_or_else(|| kind.to_owned(), |group| format!("{kind}.{group}")),
            namespace,
            name,
        );
    }
    if let Some(class) = field.strip_suffix("Name").filter(|class| class.ends_with("Class")) {
        return place(view, user, class, None, name);
    }
    // With no kind beside it, a field names a kind of the user's own project, as `cluster` does a `DbCluster`.
    let word = stem.or(field.strip_suffix("Name")).unwrap_or(field).to_ascii_lowercase();
    let is_named = |resource: &&Arc<Resource>| {
        let kind = resource.kind.kind.to_ascii_lowercase();
        // `clusterName` is as often the name that a cluster gives itself.
        resource.kind.group == user.kind().group
            && resource.kind != *user.kind()
            && word.len() > 3
            && (kind == word || resource.plural == word || (kind.ends_with(&word) && value.is_string()))
    };
    let mut keys: Vec<_> =
        view.catalog().resources().iter().filter(is_named).map(|kind| key(kind, namespace, name)).collect();
    if keys.len() > 1 {
        keys.retain(|key| key.as_ref().is_some_and(|key| view.get(key).object().is_some()));
    }
    match keys.as_slice() {
        [only] => only.clone(),
        _ => place(view, user, stem?, namespace, name),
    }
}

/// The resources and Nodes that a text names by kind and name, as in `MachineSet default/a` or `Issuer "b"`.
pub fn in_words(view: &View, user: &Object, said: &str) -> Vec<Dependency> {
    let is_break = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.' | '/');
    let words: Vec<_> =
        said.split(is_break).map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect();
    let kinds = view.memo(("kinds by word", view.catalog().resources().len()), || {
        let named = view.catalog().resources().iter().filter(|one| !one.kind.is_built_in() || one.kind.is("", "Node"));
        named.map(|one| one.kind.kind.to_ascii_lowercase()).collect::<HashSet<_>>()
    });
    let named = words.iter().enumerate().filter_map(|(at, word)| {
        let (kind, rest) = word.split_once('/').or_else(|| Some((*word, *words.get(at + 1)?)))?;
        let (namespace, name) = rest.split_once('/').map_or((None, rest), |(namespace, name)| (Some(namespace), name));
        let kind = kinds.get(&kind.to_ascii_lowercase())?;
        place(view, user, kind, namespace, name).filter(|key| *key != user.key)
    });
    named.map(|key| Dependency { key, field: FieldPath::root() }).collect()
}

/// All that a resource which is in trouble may wait for.
pub fn of(view: &View, resource: &Object) -> Vec<Dependency> {
    let said = resource.health.message.as_ref().map(|_| resource.status().said.message).unwrap_or_default();
    let mut told = in_words(view, resource, &said);
    // In "issuing certificate as planned", nothing is called "as".
    told.retain(|named| view.get(&named.key).object().is_some());
    [in_spec(view, resource), told].concat()
}

pub fn has_text(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|value| has_text(value, wanted)),
        Value::Array(items) => items.iter().any(|item| has_text(item, wanted)),
        other => other == wanted,
    }
}
