//! Names of kinds and objects.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A short string that many objects share.
pub type Name = Arc<str>;

/// Shares one allocation between the repeats of a namespace, kind or label.
pub(super) fn shared(text: &str) -> Name {
    thread_local!(static SEEN: RefCell<HashSet<Name>> = RefCell::default());
    SEEN.with_borrow_mut(|seen| {
        if let Some(name) = seen.get(text) {
            return name.clone();
        }
        if seen.len() >= 3000 {
            seen.clear();
        }
        let name = Name::from(text);
        seen.insert(name.clone());
        name
    })
}

/// Splits an apiVersion into group and version. The core group is `""`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    pub group: Name,
    pub kind: Name,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: shared(group), kind: shared(kind) }
    }

    pub fn core(kind: &str) -> Self {
        Self::new("", kind)
    }

    pub fn apps(kind: &str) -> Self {
        Self::new("apps", kind)
    }

    pub fn rbac(kind: &str) -> Self {
        Self::new("rbac.authorization.k8s.io", kind)
    }

    pub fn crd() -> Self {
        Self::new("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(split_api_version(api_version).0, kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        &*self.kind == kind && &*self.group == group
    }

    pub fn is_pod(&self) -> bool {
        self.is("", "Pod")
    }

    pub fn is_binding(&self) -> bool {
        &*self.group == "rbac.authorization.k8s.io" && self.kind.ends_with("Binding")
    }

    /// A Deployment, a StatefulSet or a DaemonSet.
    pub fn is_workload(&self) -> bool {
        &*self.group == "apps" && matches!(&*self.kind, "Deployment" | "StatefulSet" | "DaemonSet")
    }

    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }

    /// Whether Kubernetes itself defines the kind. CRDs may use other `k8s.io` groups.
    pub fn is_built_in(&self) -> bool {
        const GROUPS: &[&str] = &[
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "lifecycle",
            "metrics",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ];
        !self.group.contains('.') || self.group.strip_suffix(".k8s.io").is_some_and(|group| GROUPS.contains(&group))
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.kind) } else { write!(f, "{}.{}", self.kind, self.group) }
    }
}

/// A place for an object. A uid tells the objects apart that have stood there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub kind: GroupKind,
    pub namespace: Option<Name>,
    pub name: Name,
}

impl ObjectKey {
    pub fn new(kind: GroupKind, namespace: Option<&str>, name: &str) -> Self {
        Self { kind, namespace: namespace.filter(|namespace| !namespace.is_empty()).map(shared), name: name.into() }
    }

    pub fn of(object: &Value) -> Option<Self> {
        let kind = GroupKind::of(object["apiVersion"].as_str()?, object["kind"].as_str()?);
        Some(Self::new(kind, object["metadata"]["namespace"].as_str(), object["metadata"]["name"].as_str()?))
    }

    /// `Deployment web`, where the namespace goes without saying.
    pub fn short(&self) -> String {
        format!("{} {}", self.kind.kind, self.name)
    }
}

/// `Deployment shop/web`.
impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
            None => write!(f, "{} {}", self.kind.kind, self.name),
        }
    }
}

/// An object as the JSON output names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: Name,
    pub kind: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    pub name: Name,
}

impl ObjectRef {
    pub fn new(key: &ObjectKey, version: &str) -> Self {
        Self {
            api_version: shared(&key.kind.api_version(version)),
            kind: key.kind.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(GroupKind::of(&self.api_version, &self.kind), self.namespace.as_deref(), &self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}
