//! The kinds of a dump, which has no discovery: from its CRDs, from Kubernetes' own names, else from its objects.

use std::collections::BTreeMap;

use crate::analysis::store::{Catalog, Resource};
use crate::model::object::{GroupKind, Object, items, text};

/// The apiVersion, whether its kinds are namespaced, and each kind with its short names. These are known even when a
/// dump has none of them, so that a reference to one is unknown rather than meaningless.
const BUILT_IN: &[(&str, bool, &str)] = &[
    ("v1", true, "ConfigMap,cm Endpoints,ep Event,ev LimitRange,limits PersistentVolumeClaim,pvc Pod,po"),
    ("v1", true, "ReplicationController,rc ResourceQuota,quota Secret Service,svc ServiceAccount,sa"),
    ("v1", false, "Namespace,ns Node,no PersistentVolume,pv"),
    ("apps/v1", true, "ControllerRevision DaemonSet,ds Deployment,deploy ReplicaSet,rs StatefulSet,sts"),
    ("autoscaling/v2", true, "HorizontalPodAutoscaler,hpa"),
    ("batch/v1", true, "CronJob,cj Job"),
    ("networking.k8s.io/v1", true, "Ingress,ing NetworkPolicy,netpol"),
    ("policy/v1", true, "PodDisruptionBudget,pdb"),
    ("rbac.authorization.k8s.io/v1", true, "Role RoleBinding"),
    ("rbac.authorization.k8s.io/v1", false, "ClusterRole ClusterRoleBinding"),
    ("storage.k8s.io/v1", false, "StorageClass,sc"),
    ("admissionregistration.k8s.io/v1", false, "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", false, "CustomResourceDefinition,crd,crds"),
    ("apiregistration.k8s.io/v1", false, "APIService"),
    ("scheduling.k8s.io/v1", false, "PriorityClass,pc"),
    ("coordination.k8s.io/v1", true, "Lease"),
    ("discovery.k8s.io/v1", true, "EndpointSlice"),
];

/// The apiVersion and kind that a folder's name stands for.
pub(super) fn named(word: &str) -> Option<(&'static str, &'static str)> {
    let built_in = BUILT_IN.iter().map(|&(api_version, _, kinds)| (api_version, kinds));
    find(built_in, word).or_else(|| of_insights(word))
}

/// As [`named`], where an Ingress is OpenShift's setting.
pub(super) fn of_insights(word: &str) -> Option<(&'static str, &'static str)> {
    let rows = include_str!("insights-kinds.txt").lines().filter(|line| !line.starts_with('#'));
    find(rows.filter_map(|row| row.split_once(' ')), word)
}

fn find<'a>(table: impl Iterator<Item = (&'a str, &'a str)>, word: &str) -> Option<(&'a str, &'a str)> {
    let mut kinds = table.flat_map(|(api_version, kinds)| kinds.split(' ').map(move |names| (api_version, names)));
    let is_meant = |name: &str| name.eq_ignore_ascii_case(word) || plural_of(name) == word;
    let (api_version, names) = kinds.find(|(_, names)| names.split(',').any(is_meant))?;
    Some((api_version, names.split(',').next()?))
}

pub(super) fn infer<'a>(objects: impl Iterator<Item = &'a Object>) -> Catalog {
    let (mut defined, mut seen) = (Vec::new(), BTreeMap::new());
    for object in objects {
        if *object.kind() == GroupKind::crd() {
            defined.push(from_crd(object));
        }
        let guess = || guessed(object.kind().clone(), object.version(), object.namespace().is_some());
        seen.entry((object.kind(), object.version())).or_insert_with(guess);
    }
    let built_in = BUILT_IN.iter().flat_map(|&(api_version, namespaced, kinds)| {
        kinds.split(' ').map(move |names| {
            let mut names = names.split(',');
            let kind = GroupKind::of(api_version, names.next().unwrap_or_default());
            let version = crate::model::object::split_api_version(api_version).1;
            Resource { short_names: names.map(String::from).collect(), ..guessed(kind, version, namespaced) }
        })
    });
    let known = built_in.chain(defined).map(|mut resource| {
        // The version that was dumped is the one to read.
        resource.versions.sort_by_key(|version| !seen.contains_key(&(&resource.kind, version.as_str())));
        resource
    });
    Catalog::partial(known.chain(seen.values().cloned()).collect::<Vec<_>>())
}

fn from_crd(crd: &Object) -> Resource {
    let spec = &crd.value()["spec"];
    let names = &spec["names"];
    let served = || items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let kind = GroupKind::new(text(&spec["group"]), text(&names["kind"]));
    let guess = guessed(kind, "", spec["scope"] != "Cluster");
    let subresources = served().filter_map(|version| version["subresources"].as_object()).next();
    Resource {
        plural: names["plural"].as_str().map_or(guess.plural.clone(), String::from),
        singular: names["singular"].as_str().map_or(guess.singular.clone(), String::from),
        short_names: items(&names["shortNames"]).iter().map(|name| text(name).to_owned()).collect(),
        versions: served().map(|version| text(&version["name"]).to_owned()).collect(),
        subresources: subresources.into_iter().flat_map(|names| names.keys().cloned()).collect(),
        ..guess
    }
}

fn guessed(kind: GroupKind, version: &str, namespaced: bool) -> Resource {
    Resource {
        plural: plural_of(&kind.kind),
        singular: kind.kind.to_lowercase(),
        kind,
        short_names: Vec::new(),
        namespaced,
        versions: vec![version.to_owned()],
        verbs: ["get", "list", "watch"].map(String::from).into(),
        subresources: Vec::new(),
    }
}

/// Right for every built-in kind, and for nearly all others.
pub(super) fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        _ if singular == "endpoints" => singular,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) => singular + "es",
        _ => singular + "s",
    }
}
