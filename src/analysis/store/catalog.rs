//! The kinds that a server offers, and the names that they go by.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{Failure, Unchecked};
use crate::model::object::{GroupKind, ObjectKey, ObjectRef};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub kind: GroupKind,
    pub plural: String,
    pub short_names: Vec<String>,
    pub singular: String,
    pub namespaced: bool,
    /// The served versions, the preferred one first.
    pub versions: Vec<String>,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
}

impl Resource {
    /// Whether the status is written through a subresource.
    pub fn has_status(&self) -> bool {
        self.subresources.iter().any(|name| name == "status")
    }

    pub fn version(&self) -> &str {
        self.versions.first().map_or("", String::as_str)
    }

    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    /// `deployments.apps`, which for a custom kind is also the name of its CRD.
    pub fn full_name(&self) -> String {
        if self.kind.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.kind.group) }
    }

    /// The URL path of an object, or of the collection when there is no name.
    pub fn path(&self, version: &str, namespace: Option<&str>, name: Option<&str>) -> String {
        let root = if self.kind.group.is_empty() { vec!["api"] } else { vec!["apis", &self.kind.group] };
        let scope = namespace.filter(|_| self.namespaced).into_iter().flat_map(|namespace| ["namespaces", namespace]);
        let parts = root.into_iter().chain([version]).chain(scope).chain([self.plural.as_str()]).chain(name);
        parts.map(|part| format!("/{}", Self::escape(part))).collect()
    }

    /// Makes a text safe as one segment of a URL's path, or one value of its query.
    pub fn escape(text: &str) -> String {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        // No object can have these names, and the server would resolve them to another path.
        if matches!(text, "." | "..") {
            return text.replace('.', "%252E");
        }
        utf8_percent_encode(text, RESERVED).to_string()
    }

    fn names(&self) -> impl Iterator<Item = String> {
        [self.plural.clone(), self.singular.clone(), self.kind.kind.to_lowercase()].into_iter()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredCatalog", into = "StoredCatalog")]
pub struct Catalog {
    /// In the server's order of priority, which settles a name that several groups use.
    resources: Vec<Arc<Resource>>,
    by_kind: BTreeMap<GroupKind, Arc<Resource>>,
    broken: BTreeMap<String, Failure>,
    partial: bool,
    /// The parts of a dump that could not be read, which may have held any kind.
    unread: Vec<Unchecked>,
}

#[derive(Serialize, Deserialize)]
struct StoredCatalog {
    resources: Vec<Resource>,
    broken: BTreeMap<String, Failure>,
}

impl From<StoredCatalog> for Catalog {
    fn from(stored: StoredCatalog) -> Self {
        Self::new(stored.resources, stored.broken)
    }
}

impl From<Catalog> for StoredCatalog {
    fn from(catalog: Catalog) -> Self {
        Self { resources: catalog.resources.into_iter().map(Arc::unwrap_or_clone).collect(), broken: catalog.broken }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no kind is called {name:?}{advice}")]
pub struct UnknownKind {
    name: String,
    advice: String,
}

impl Catalog {
    /// Folds the entries that a kind has in several versions into one. `broken` is by group name.
    pub fn new(entries: impl IntoIterator<Item = Resource>, broken: BTreeMap<String, Failure>) -> Self {
        let mut folded: Vec<Resource> = Vec::new();
        let mut places = BTreeMap::new();
        for entry in entries {
            let place = *places.entry(entry.kind.clone()).or_insert(folded.len());
            match folded.get_mut(place) {
                Some(known) => {
                    let fresh: Vec<_> = entry.versions.into_iter().filter(|v| !known.versions.contains(v)).collect();
                    known.versions.extend(fresh);
                }
                None => folded.push(entry),
            }
        }
        let resources: Vec<_> = folded.into_iter().map(Arc::new).collect();
        let by_kind = resources.iter().map(|resource| (resource.kind.clone(), resource.clone())).collect();
        Self { resources, by_kind, broken, partial: false, unread: Vec::new() }
    }

    /// The kinds that a dump happens to hold. The cluster had others too.
    pub fn partial(entries: impl IntoIterator<Item = Resource>) -> Self {
        Self { partial: true, ..Self::new(entries, BTreeMap::new()) }
    }

    pub fn with_unread(self, unread: Vec<Unchecked>) -> Self {
        Self { unread, ..self }
    }

    pub(super) fn unread(&self) -> &[Unchecked] {
        &self.unread
    }

    pub fn is_partial(&self) -> bool {
        self.partial
    }

    pub fn resources(&self) -> &[Arc<Resource>] {
        &self.resources
    }

    pub fn get(&self, kind: &GroupKind) -> Option<&Arc<Resource>> {
        self.by_kind.get(kind)
    }

    /// Names an object that may not exist, in its kind's preferred version.
    pub fn reference(&self, key: &ObjectKey) -> ObjectRef {
        ObjectRef::new(key, self.get(&key.kind).map_or("v1", |resource| resource.version()))
    }

    /// The groups that did not answer discovery.
    pub fn broken(&self) -> &BTreeMap<String, Failure> {
        &self.broken
    }

    /// Finds a kind by any spelling that kubectl takes, with the version if the spelling has one.
    pub fn resolve(&self, spelling: &str) -> Result<(Arc<Resource>, Option<String>), UnknownKind> {
        let lower = spelling.to_lowercase();
        let (name, qualifier) = lower.split_once('.').map_or((&*lower, None), |(name, rest)| (name, Some(rest)));
        let by_name = self.resources.iter().filter(|resource| resource.names().any(|known| known == name));
        let by_short = self.resources.iter().filter(|resource| resource.short_names.iter().any(|known| known == name));
        let named: Vec<_> = by_name.chain(by_short).collect();
        let find = |accept: &dyn Fn(&Resource) -> bool| named.iter().find(|r| accept(r)).map(|r| Arc::clone(r));
        let found = match qualifier {
            None => find(&|_| true).map(|resource| (resource, None)),
            Some(qualifier) => {
                let (version, group) = qualifier.split_once('.').unwrap_or((qualifier, ""));
                find(&|r| &*r.kind.group == group && r.versions.iter().any(|known| known == version))
                    .map(|resource| (resource, Some(version.to_owned())))
                    .or_else(|| find(&|r| &*r.kind.group == qualifier).map(|resource| (resource, None)))
                    .or_else(|| find(&|r| r.kind.group.starts_with(qualifier)).map(|resource| (resource, None)))
            }
        };
        found.ok_or_else(|| {
            let advice = match named.first() {
                Some(near) => format!("; {} is served as {}", near.full_name(), near.versions.join(", ")),
                None => self.nearest(name).map(|near| format!("; did you mean {near}?")).unwrap_or_default(),
            };
            let silent = self.broken.keys().map(|group| format!(" (the API group {group} is not answering)"));
            UnknownKind { name: spelling.to_owned(), advice: silent.take(3).fold(advice, |all, one| all + &one) }
        })
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let names = self.resources.iter().flat_map(|resource| resource.names().chain(resource.short_names.clone()));
        let scored = names.map(|known| (strsim::damerau_levenshtein(name, &known), known));
        scored
            .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, known)| known)
    }
}
