//! An object's managedFields, and the question "who manages this field?".

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FieldPath, FieldSet, Segment, children};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operation {
    Apply,
    Update,
}

/// The server tells managers apart by all three: `helm`'s Apply conflicts with `helm`'s Update.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Manager {
    pub name: String,
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
}

impl Manager {
    /// Names under which the server or kubectl keeps books. Nobody writes as one.
    pub fn is_bookkeeping(&self) -> bool {
        matches!(self.name.as_str(), "ancient-changes" | "before-first-apply" | "kubectl-last-applied")
    }

    /// Whether the name is one that kubectl or this program uses, and so usually stands for a person.
    pub fn is_person(&self) -> bool {
        (matches!(self.name.as_str(), "kubectl" | "operand") || self.name.starts_with("kubectl-"))
            && !self.is_bookkeeping()
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subresource {
            Some(subresource) => write!(f, "{} ({:?}, {subresource})", self.name, self.operation),
            None => write!(f, "{} ({:?})", self.name, self.operation),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedEntry {
    pub manager: Manager,
    /// The version that the entry was written in, which need not be the one that was read.
    pub api_version: String,
    pub time: Option<Timestamp>,
    pub fields: FieldSet,
}

impl ManagedEntry {
    fn read(entry: &Value) -> Option<Self> {
        let text = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
        Some(Self {
            manager: Manager {
                name: text("manager").unwrap_or_default().to_owned(),
                operation: Operation::deserialize(&entry["operation"]).ok()?,
                subresource: text("subresource").map(str::to_owned),
            },
            api_version: text("apiVersion").unwrap_or_default().to_owned(),
            time: text("time").and_then(|time| time.parse().ok()),
            fields: match entry.get("fieldsV1") {
                Some(fields) => FieldSet::from_fields_v1(fields).ok()?,
                None => FieldSet::default(),
            },
        })
    }
}

/// Fields whose built-in types are atomic structs or maps, or lists of atomic structs.
const ATOMIC: &[&str] = &[
    "configMapKeyRef",
    "dataSource",
    "fieldRef",
    "fileKeyRef",
    "imagePullSecrets",
    "involvedObject",
    "labelSelector",
    "namespaceSelector",
    "nodeSelector",
    "objectSelector",
    "ownerReferences",
    "podSelector",
    "required",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "resourceFieldRef",
    "roleRef",
    "scopeSelector",
    "secretKeyRef",
    "secretRef",
    "secrets",
    "selector",
];

#[derive(Clone, Debug, Default)]
pub struct Ownership {
    entries: Vec<ManagedEntry>,
    malformed: usize,
    named: FieldSet,
    atomic: FieldSet,
}

impl Ownership {
    /// Reads an object's managedFields, judging what is atomic by the built-in types' field names.
    pub fn of(object: &Value) -> Self {
        Self::with_atomic_maps(object, |_| None)
    }

    /// As [`Self::of`], with a schema's word on whether the map at a path is atomic.
    ///
    /// `{}` in FieldsV1 stands for a whole atomic value, but also for a container whose content is
    /// someone else's or nobody's, such as `strategy: {}` filled in by defaults.
    pub fn with_atomic_maps(object: &Value, is_atomic: impl Fn(&FieldPath) -> Option<bool>) -> Self {
        let raw = object["metadata"]["managedFields"].as_array().map(Vec::as_slice).unwrap_or_default();
        let entries: Vec<_> = raw.iter().filter_map(ManagedEntry::read).collect();
        let mut named = FieldSet::default();
        entries.iter().for_each(|entry| named.absorb(&entry.fields));
        let mut atomic = FieldSet::default();
        let known = |path: &FieldPath| {
            path.segments().iter().rev().find_map(Segment::as_field).is_some_and(|name| ATOMIC.contains(&name))
        };
        find_wholes(&named, object, &mut FieldPath::root(), &mut |path, value| {
            if value.is_array() || is_atomic(path).unwrap_or_else(|| known(path)) {
                atomic.insert(path);
            }
        });
        Self { malformed: raw.len() - entries.len(), entries, named, atomic }
    }

    pub fn entries(&self) -> &[ManagedEntry] {
        &self.entries
    }

    pub fn entry(&self, manager: &Manager) -> Option<&ManagedEntry> {
        self.entries.iter().find(|entry| entry.manager == *manager)
    }

    /// How many entries could not be read.
    pub fn malformed(&self) -> usize {
        self.malformed
    }

    /// Every path that any entry names.
    pub fn named(&self) -> &FieldSet {
        &self.named
    }

    /// Whether the map or list at a path is owned as a whole.
    pub fn is_atomic(&self, path: &FieldPath) -> bool {
        self.atomic.contains(path)
    }

    /// The path that is owned as a unit: the atomic value around `path`, or else `path` itself.
    pub fn unit(&self, path: &FieldPath) -> FieldPath {
        path.segments().iter().take(self.unit_length(path)).cloned().collect()
    }

    fn unit_length(&self, path: &FieldPath) -> usize {
        let mut node = &self.atomic;
        for (depth, segment) in path.segments().iter().enumerate() {
            match node.child(segment) {
                Some(child) if child.is_member() => return depth + 1,
                Some(child) => node = child,
                None => break,
            }
        }
        path.segments().len()
    }

    /// The entries that hold this very field, or the atomic value around it.
    pub fn holders(&self, path: &FieldPath) -> Vec<&ManagedEntry> {
        self.matching(path, FieldSet::is_member)
    }

    /// The entries that hold this field or anything below it.
    pub fn holders_within(&self, path: &FieldPath) -> Vec<&ManagedEntry> {
        self.matching(path, |_| true)
    }

    fn matching(&self, path: &FieldPath, accept: fn(&FieldSet) -> bool) -> Vec<&ManagedEntry> {
        let length = self.unit_length(path);
        let holds = |entry: &&ManagedEntry| {
            let mut unit = path.segments().iter().take(length);
            unit.try_fold(&entry.fields, |node, segment| node.child(segment)).is_some_and(accept)
        };
        self.entries.iter().filter(holds).collect()
    }
}

/// Calls `see` with each leaf of the set whose live value has content of its own.
fn find_wholes(set: &FieldSet, value: &Value, path: &mut FieldPath, see: &mut impl FnMut(&FieldPath, &Value)) {
    let has_content = match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => return,
    };
    if set.is_leaf() && has_content {
        return see(path, value);
    }
    let below = children(set, value);
    for (segment, child, value) in set.children().filter_map(|(segment, child)| Some((segment, child, below(segment)?)))
    {
        path.push(segment.clone());
        find_wholes(child, value, path, see);
        path.pop();
    }
}
