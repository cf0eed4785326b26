//! The workloads below a resource, and the Pods that it runs by itself.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::desired::spec;
use crate::analysis::family::pod_spec_path;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::{Detail, Object, items, text};
use crate::model::text::Pattern;

pub(super) struct Child {
    pub object: Arc<Object>,
    pub value: Value,
    pub pod_path: FieldPath,
    /// What it is called beside its resource's name, as `-a-b-`.
    names: String,
}

#[derive(Clone, Copy)]
pub(super) struct ChildContainer<'a> {
    pub child: &'a Child,
    list: &'static str,
    pub value: &'a Value,
}

impl Child {
    pub fn all(resource: &Object, below: &[&Arc<Object>]) -> Vec<Self> {
        let is_top = |child: &&&Arc<Object>| {
            let is_bare = || child.controller().is_some_and(|owner| !owner.group_kind().is_built_in());
            (child.kind().is_workload() || (child.kind().is_pod() && is_bare()))
                && child.deleting_since.is_none()
                && child.detail == Detail::Full
        };
        let read = |object: &&Arc<Object>| {
            let (value, pod_path) = (object.value(), pod_spec_path(object.kind())?);
            let has_ended = matches!(text(&value["status"]["phase"]), "Failed" | "Succeeded");
            let names = names_of(object, resource.name());
            (!has_ended).then(|| Self { object: Arc::clone(object), value, pod_path, names })
        };
        below.iter().filter(is_top).filter_map(read).collect()
    }

    pub fn pod(&self) -> &Value {
        self.pod_path.get(&self.value).unwrap_or(&Value::Null)
    }

    /// The main one first.
    pub fn containers(&self) -> impl Iterator<Item = ChildContainer<'_>> + Clone {
        let of =
            move |list| items(&self.pod()[list]).iter().map(move |value| ChildContainer { child: self, list, value });
        of("containers").chain(of("initContainers"))
    }

    pub fn is_called(&self, word: &str) -> bool {
        has_word(&self.names, word)
    }

    /// Whether both are of one set, such as the members of a database.
    pub fn is_like(&self, other: &Self) -> bool {
        let program = |child: &Self| {
            child.containers().next().map(|main| (main.name().to_owned(), spec::repository(main.image()).to_owned()))
        };
        self.object.kind() == other.object.kind() && program(self) == program(other)
    }
}

impl<'a> ChildContainer<'a> {
    pub fn name(self) -> &'a str {
        text(&self.value["name"])
    }

    pub fn image(self) -> &'a str {
        text(&self.value["image"])
    }

    pub fn path(self) -> FieldPath {
        self.child.pod_path.field(self.list).child(named(&self.value["name"]))
    }
}

pub(super) fn named(name: &Value) -> Segment {
    Segment::key([("name".to_owned(), name.clone())])
}

/// A resource called `redis` must not make its sentinels the children of `spec.redis`.
fn names_of(child: &Object, resource: &str) -> String {
    static ROLE: Pattern = Pattern::new(r"(?i)(?:component|role|group|type|pool)(?:-?name)?$");
    let roles = child.labels().filter(|(key, _)| ROLE.is_in(key)).map(|(_, value)| value);
    let name = format!("-{}-", child.name()).replacen(&format!("-{resource}-"), "-", 1);
    roles.fold(name, |names, role| format!("{names}{}-", role.to_lowercase()))
}

/// Whether a name such as `db-entity-operator` holds a word such as `entity-operator`, `entityoperator` or their plural.
pub(super) fn has_word(name: &str, word: &str) -> bool {
    let name = format!("-{name}-");
    let spellings = [word, &word.replace('-', ""), word.trim_end_matches('s'), &format!("{word}s")];
    spellings.iter().any(|word| !word.is_empty() && name.contains(&format!("-{word}-")))
}
