//! Which objects are wanted.

use serde::{Deserialize, Serialize};

use crate::model::object::{Detail, GroupKind, Name, Object, ObjectKey, Selector};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QueryFilter {
    All,
    Name(Name),
    Labels(Selector),
    /// A field selector that the kind supports, such as `type` = `Warning` on events.
    Field {
        path: Name,
        value: Name,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Query {
    pub kind: GroupKind,
    /// With none, the preferred version is read, or another if that one cannot be.
    pub version: Option<Name>,
    /// With none, all namespaces.
    pub namespace: Option<Name>,
    pub filter: QueryFilter,
    pub detail: Detail,
}

impl Query {
    /// Whether an object can leave the answer by a change, and not only by being deleted.
    pub(super) fn can_be_left(&self) -> bool {
        matches!(self.filter, QueryFilter::Labels(_) | QueryFilter::Field { .. })
    }

    /// Every object of a kind, whole. The namespace of a cluster-scoped kind is ignored.
    pub fn new(kind: GroupKind, namespace: Option<&str>) -> Self {
        Self {
            kind,
            version: None,
            namespace: namespace.map(Name::from),
            filter: QueryFilter::All,
            detail: Detail::Full,
        }
    }

    pub fn one(key: &ObjectKey) -> Self {
        Self {
            namespace: key.namespace.clone(),
            filter: QueryFilter::Name(key.name.clone()),
            ..Self::new(key.kind.clone(), None)
        }
    }

    /// The one object that the query names, if it names one.
    pub(super) fn key(&self) -> Option<ObjectKey> {
        let QueryFilter::Name(name) = &self.filter else { return None };
        Some(ObjectKey { kind: self.kind.clone(), namespace: self.namespace.clone(), name: name.clone() })
    }

    /// All CRDs, without their schemas.
    pub fn crd_outlines() -> Self {
        Self { detail: Detail::Outline, ..Self::new(GroupKind::crd(), None) }
    }

    /// One CRD, without its schemas.
    pub fn crd_outline(name: &str) -> Self {
        Self { filter: QueryFilter::Name(name.into()), ..Self::crd_outlines() }
    }

    pub fn metadata(self) -> Self {
        Self { detail: Detail::Metadata, ..self }
    }

    pub fn labelled(self, selector: Selector) -> Self {
        Self { filter: if selector.is_empty() { QueryFilter::All } else { QueryFilter::Labels(selector) }, ..self }
    }

    pub fn with_field(self, path: &str, value: &str) -> Self {
        Self { filter: QueryFilter::Field { path: path.into(), value: value.into() }, ..self }
    }

    pub fn in_version(self, version: &str) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Whether this query's answer has all of the other's in it.
    pub fn covers(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.version == other.version
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.filter == QueryFilter::All || self.filter == other.filter)
            && self.detail >= other.detail
    }

    pub(super) fn passes(&self, object: &Object) -> bool {
        match &self.filter {
            QueryFilter::All => true,
            QueryFilter::Name(name) => *name == object.key.name,
            QueryFilter::Labels(selector) => selector.matches(object),
            QueryFilter::Field { path, value } => {
                object.value().pointer(&format!("/{}", path.replace('.', "/"))).is_some_and(|found| *found == **value)
            }
        }
    }
}
