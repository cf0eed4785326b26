//! The children and the dependencies that the project files declare for a kind.

use std::collections::HashSet;

use serde_json::Value;

use crate::analysis::projects::about;
use crate::analysis::store::{Catalog, View};
use crate::model::fields::FieldPath;
use crate::model::object::{Detail, GroupKind, Object, ObjectKey, split_api_version};
use crate::model::project::{KindEntry, ReferenceFormat, ReferenceRule};

/// The objects that a resource waits for, each with the field that names it. They may not exist, and may form a cycle.
/// Only a whole object has any.
pub fn dependencies(view: &View, object: &Object) -> Vec<(ObjectKey, FieldPath)> {
    let Some(json) = custom_json(object) else { return Vec::new() };
    let found = declared(view, (object, &json), "dependencies", |entry| &entry.depends_on);
    found.into_iter().map(|(_, key, field)| (key, field)).collect()
}

/// The objects that a resource lists as its own, each with the name of its project.
pub(super) fn children(view: &View, object: &Object, json: &[u8]) -> Vec<(&'static str, ObjectKey)> {
    let found = declared(view, (object, json), "children", |entry| &entry.children);
    found.into_iter().map(|(project, key, _)| (project, key)).collect()
}

/// The JSON of a whole custom resource, which can be searched far faster than it is parsed.
pub(super) fn custom_json(object: &Object) -> Option<Vec<u8>> {
    (!object.kind().is_built_in() && object.detail == Detail::Full).then(|| object.json())
}

fn declared(
    view: &View,
    (object, json): (&Object, &[u8]),
    purpose: &str,
    rules_of: fn(&KindEntry) -> &Vec<ReferenceRule>,
) -> Vec<(&'static str, ObjectKey, FieldPath)> {
    let catalog = view.catalog();
    let rules = about(object.kind()).flat_map(|(project, entry)| rules_of(entry).iter().map(move |it| (project, it)));
    let rules: Vec<_> = rules.filter(|(_, rule)| rule.path.may_be_in(json)).collect();
    if rules.is_empty() {
        return Vec::new();
    }
    let read = || {
        let (value, mut found, mut seen) = (object.value(), Vec::new(), HashSet::from([object.key.clone()]));
        for (project, rule) in rules.into_iter().filter(|(_, rule)| rule.when.hold_for(&value)) {
            for (way, reference) in rule.path.locate(&value) {
                let key = target(catalog, rule, (object, &value), reference);
                found.extend(
                    key.filter(|key| seen.insert(key.clone())).map(|key| (project, key, FieldPath::from(&*way))),
                );
            }
        }
        found
    };
    Vec::clone(&view.memo((purpose, &object.key, object.content_stamp(), catalog.resources().len()), read))
}

/// A reference as it is written.
#[derive(Default)]
struct Spelling<'a> {
    group: Option<&'a str>,
    kind: Option<&'a str>,
    namespace: Option<&'a str>,
    name: String,
}

impl<'a> Spelling<'a> {
    fn of(reference: &'a Value, format: ReferenceFormat) -> Option<Self> {
        let field = |name: &str| reference[name].as_str().filter(|text| !text.is_empty());
        Some(match reference.as_str() {
            Some(id) if format == ReferenceFormat::InventoryId => {
                let (namespace, rest) = id.split_once('_')?;
                let (rest, kind) = rest.rsplit_once('_')?;
                let (name, group) = rest.rsplit_once('_')?;
                // A colon in the name of a role is written as two underscores.
                Self { group: Some(group), kind: Some(kind), namespace: Some(namespace), name: name.replace("__", ":") }
            }
            Some(text) => match text.split_once('/') {
                Some((namespace, name)) => Self { namespace: Some(namespace), name: name.into(), ..Self::default() },
                None => Self { name: text.into(), ..Self::default() },
            },
            None => {
                let of_version = field("apiVersion").map(|version| split_api_version(version).0);
                let group = reference["group"].as_str().or(reference["apiGroup"].as_str()).or(of_version);
                Self { group, kind: field("kind"), namespace: field("namespace"), name: field("name")?.into() }
            }
        })
    }
}

fn target(catalog: &Catalog, rule: &ReferenceRule, from: (&Object, &Value), reference: &Value) -> Option<ObjectKey> {
    let (object, value) = from;
    let Spelling { group, kind, namespace, name } = Spelling::of(reference, rule.format)?;
    let kind = kind.or(rule.kind.as_deref()).filter(|kind| !kind.is_empty() && !name.is_empty())?;
    let (kind, namespace) = if rule.format == ReferenceFormat::Usual {
        let given = rule.namespace.as_deref().or_else(|| rule.namespace_from.as_ref()?.text(value));
        (resolve(catalog, group, kind, rule, object), namespace.or(given).or(object.namespace()))
    } else {
        (GroupKind::new(group.unwrap_or_default(), kind), namespace)
    };
    let is_namespaced = catalog.get(&kind).is_none_or(|resource| resource.namespaced);
    let key = ObjectKey::new(kind, namespace.filter(|_| is_namespaced), &name);
    (is_namespaced == key.namespace.is_some()).then_some(key)
}

/// An empty group is the core group to some operators, and the usual one to others. With no group in the file, the
/// usual one is the resource's own, or the nearest domain above it that has the kind.
fn resolve(catalog: &Catalog, written: Option<&str>, kind: &str, rule: &ReferenceRule, object: &Object) -> GroupKind {
    if let Some(group) = written.filter(|group| !group.is_empty()) {
        return GroupKind::new(group, kind);
    }
    let usual = rule.group.as_deref().unwrap_or(&object.kind().group);
    let above = usual.match_indices('.').filter(|_| rule.group.is_none()).filter_map(|(at, _)| usual.get(at + 1..));
    let mut candidates = written.into_iter().chain([usual]).chain(above).map(|group| GroupKind::new(group, kind));
    candidates
        .find(|kind| catalog.get(kind).is_some())
        .unwrap_or_else(|| GroupKind::new(written.unwrap_or(usual), kind))
}
