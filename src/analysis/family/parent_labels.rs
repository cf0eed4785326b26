//! The labels and annotations by which other projects tie an object to its parent.

use serde_json::Value;

use crate::analysis::store::Catalog;
use crate::model::object::{GroupKind, Object, ObjectKey, text};

#[derive(Clone, Copy)]
enum ParentLabel {
    Label(&'static str),
    Annotation(&'static str),
}

use ParentLabel::{Annotation, Label};

impl ParentLabel {
    fn on(self, object: &Object) -> Option<String> {
        match self {
            Label(key) => object.label(key).map(str::to_owned),
            Annotation(key) => object.annotation(key).map(Into::into),
        }
    }
}

#[derive(Clone, Copy)]
enum Parent {
    /// Of one of these kinds, in a group that ends like this.
    Kind(&'static str, &'static [&'static str]),
    /// Of the kind that another mark names.
    NamedBy(ParentLabel),
    AnyCustom,
    /// A built-in object that goes by an id: see [`names`].
    ById,
}

#[derive(Clone, Copy, PartialEq)]
enum ParentRole {
    /// The parent's operator made the object, so that opening the object opens the parent's family.
    Operator,
    /// The parent only deploys it, along with much else.
    Deployer,
}

struct Convention {
    title: &'static str,
    name: ParentLabel,
    namespace: Option<ParentLabel>,
    parent: Parent,
    role: ParentRole,
}

const fn operator(
    title: &'static str,
    name: ParentLabel,
    namespace: Option<ParentLabel>,
    parent: Parent,
) -> Convention {
    Convention { title, name, namespace, parent, role: ParentRole::Operator }
}

const fn deployer(
    title: &'static str,
    name: ParentLabel,
    namespace: Option<ParentLabel>,
    parent: Parent,
) -> Convention {
    Convention { title, name, namespace, parent, role: ParentRole::Deployer }
}

const INSTANCE: &str = "app.kubernetes.io/instance";
const GUESS: &str = "instance label, a guess";

#[rustfmt::skip]
const CONVENTIONS: &[Convention] = &[
    operator("operator-sdk", Annotation("operator-sdk/primary-resource"), None, Parent::NamedBy(Annotation("operator-sdk/primary-resource-type"))),
    operator("OLM", Label("olm.owner"), Some(Label("olm.owner.namespace")), Parent::NamedBy(Label("olm.owner.kind"))),
    operator("OLM", Label("olm.operatorframework.io/owner-name"), None, Parent::NamedBy(Label("olm.operatorframework.io/owner-kind"))),
    operator("Crossplane", Label("crossplane.io/composite"), None, Parent::AnyCustom),
    operator("Crossplane", Label("crossplane.io/claim-name"), Some(Label("crossplane.io/claim-namespace")), Parent::AnyCustom),
    operator("wrangler", Annotation("objectset.rio.cattle.io/owner-name"), Some(Annotation("objectset.rio.cattle.io/owner-namespace")), Parent::NamedBy(Annotation("objectset.rio.cattle.io/owner-gvk"))),
    operator("Cluster API", Label("cluster.x-k8s.io/cluster-name"), None, Parent::Kind("cluster.x-k8s.io", &["Cluster"])),
    operator("Strimzi", Label("strimzi.io/cluster"), None, Parent::NamedBy(Label("strimzi.io/kind"))),
    operator("Strimzi", Label("strimzi.io/cluster"), None, Parent::Kind("strimzi.io", &["Kafka", "KafkaConnect"])),
    operator("ECK", Label("eck.k8s.elastic.co/owner-name"), Some(Label("eck.k8s.elastic.co/owner-namespace")), Parent::NamedBy(Label("eck.k8s.elastic.co/owner-kind"))),
    operator("ECK", Label("elasticsearch.k8s.elastic.co/cluster-name"), None, Parent::Kind("k8s.elastic.co", &["Elasticsearch"])),
    operator("CloudNativePG", Label("cnpg.io/cluster"), None, Parent::Kind("cnpg.io", &["Cluster"])),
    operator("KUDO", Label("kudo.dev/instance"), None, Parent::Kind("", &["Instance"])),
    operator("casskop", Label("cassandracluster"), None, Parent::Kind("", &["CassandraCluster"])),
    operator("nifikop", Label("nifi_cr"), None, Parent::Kind("", &["NifiCluster"])),
    deployer("Argo CD", Annotation("argocd.argoproj.io/tracking-id"), None, Parent::Kind("argoproj.io", &["Application"])),
    deployer("Argo CD", Label(INSTANCE), None, Parent::Kind("argoproj.io", &["Application"])),
    deployer("Flux", Label("kustomize.toolkit.fluxcd.io/name"), Some(Label("kustomize.toolkit.fluxcd.io/namespace")), Parent::Kind("fluxcd.io", &["Kustomization"])),
    deployer("Flux", Label("helm.toolkit.fluxcd.io/name"), Some(Label("helm.toolkit.fluxcd.io/namespace")), Parent::Kind("fluxcd.io", &["HelmRelease"])),
    deployer("Helm", Annotation("meta.helm.sh/release-name"), Some(Annotation("meta.helm.sh/release-namespace")), Parent::Kind("", &["HelmRelease", "HelmChart"])),
    deployer("Helm", Annotation("meta.helm.sh/release-name"), Some(Annotation("meta.helm.sh/release-namespace")), Parent::ById),
    deployer("kapp", Label("kapp.k14s.io/app"), None, Parent::ById),
    deployer("ApplySet", Label("applyset.kubernetes.io/part-of"), None, Parent::ById),
    operator(GUESS, Label(INSTANCE), None, Parent::AnyCustom),
];

/// What an object says of its parent.
pub(super) struct ParentClaim {
    pub convention: &'static str,
    pub name: String,
    namespace: Option<String>,
    /// The kind, where a mark names it, with its group if that is named too.
    kind: Option<String>,
    parent: Parent,
    role: ParentRole,
}

/// Whether resources of this kind only deploy what they are given, as Flux's and Argo CD's do.
pub fn is_deployer(kind: &GroupKind) -> bool {
    let is_parent = |convention: &Convention| matches!(convention.parent, Parent::Kind(group, kinds) if kind.group.ends_with(group) && kinds.contains(&&*kind.kind));
    CONVENTIONS.iter().filter(|convention| convention.role == ParentRole::Deployer).any(is_parent)
}

pub(super) fn claims(object: &Object) -> Vec<ParentClaim> {
    CONVENTIONS.iter().filter_map(|convention| read(convention, object)).collect()
}

fn read(convention: &Convention, object: &Object) -> Option<ParentClaim> {
    let mut name = convention.name.on(object)?;
    let mut namespace = convention.namespace.and_then(|mark| mark.on(object));
    if let Some((app, tracked)) = name.split_once(':').filter(|_| convention.title == "Argo CD") {
        // Controllers copy annotations, so an id counts only on the object that it names.
        let own = tracked.starts_with(&format!("{}/{}:", object.kind().group, object.kind().kind));
        name = (own && tracked.ends_with(&format!("/{}", object.name()))).then(|| app.replace('_', "/"))?;
    }
    if let Some((first, rest)) = name.split_once('/') {
        (namespace, name) = (Some(first.to_owned()), rest.to_owned());
    }
    if convention.title == GUESS {
        // Deployers write the same label, for a release that may share its name with a resource.
        let manager = object.label("app.kubernetes.io/managed-by")?.to_lowercase();
        let deployed =
            ["helm", "argocd", "kustomize", "flux", "terraform", "olm"].iter().any(|tool| manager.starts_with(tool));
        (!deployed && object.kind().is_built_in() && object.owners.is_empty()).then_some(())?;
    }
    let kind = match convention.parent {
        Parent::NamedBy(mark) => Some(mark.on(object)?).map(|kind| match kind.split_once(", Kind=") {
            Some((api_version, kind)) => format!("{kind}.{}", crate::model::object::split_api_version(api_version).0),
            None => kind,
        }),
        _ => None,
    };
    let Convention { title, parent, role, .. } = *convention;
    Some(ParentClaim {
        convention: title,
        name,
        namespace: namespace.filter(|namespace| !namespace.is_empty()),
        kind,
        parent,
        role,
    })
}

/// The names by which marks may refer to an object.
pub(super) fn names(parent: &Object) -> Vec<String> {
    [parent.name().to_owned()].into_iter().chain(id(parent)).collect()
}

fn id(parent: &Object) -> Option<String> {
    if parent.label("kapp.k14s.io/is-app").is_some() {
        let spec: Value = serde_json::from_str(text(&parent.value()["data"]["spec"])).ok()?;
        return Some(text(&spec["labelValue"]).to_owned());
    }
    let release = parent.label("name").filter(|_| parent.label("owner") == Some("helm"));
    release.or(parent.label("applyset.kubernetes.io/id")).map(str::to_owned)
}

impl ParentClaim {
    pub fn leads_up(&self, child: &Object) -> bool {
        self.role == ParentRole::Operator && child.kind().is_built_in()
    }

    /// Where the parent stands, if the claim says so in full.
    pub fn place(&self, catalog: &Catalog) -> Option<ObjectKey> {
        let (resource, _) = catalog.resolve(self.kind.as_ref()?.trim_end_matches('.')).ok()?;
        let namespace = if resource.namespaced { Some(self.namespace.as_deref()?) } else { None };
        Some(ObjectKey::new(resource.kind.clone(), namespace, &self.name))
    }

    /// Whether an object that goes by the claim's name is the one meant.
    pub fn fits(&self, child: &Object, parent: &Object) -> bool {
        let kind = parent.kind();
        let is_named = parent.name() == self.name;
        let right_kind = match self.parent {
            Parent::ById => id(parent).as_ref() == Some(&self.name),
            Parent::AnyCustom => is_named && !kind.is_built_in(),
            Parent::Kind(group, kinds) => is_named && kind.group.ends_with(group) && kinds.contains(&&*kind.kind),
            Parent::NamedBy(_) => {
                is_named
                    && self.kind.as_ref().is_some_and(|named| {
                        named.eq_ignore_ascii_case(&kind.kind)
                            || named.trim_end_matches('.').eq_ignore_ascii_case(&kind.to_string())
                    })
            }
        };
        let right_place = match (&self.namespace, parent.namespace()) {
            (Some(named), place) => place == Some(named),
            (None, None) => self.convention != GUESS,
            (None, place) => place == child.namespace() || self.role == ParentRole::Deployer,
        };
        right_kind && right_place && child.key != parent.key
    }
}
