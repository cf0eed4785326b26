//! The switches that projects have, each for the kinds whose controller reads it in that project's source.

use serde_json::Value;

use super::{Switch, SwitchRole};
use crate::model::fields::FieldPath;
use crate::model::object::Object;

#[derive(Clone, Copy)]
enum SwitchPlace {
    Annotation(&'static str),
    Label(&'static str),
    Spec(&'static [&'static str]),
}

/// Which values pause.
#[derive(Clone, Copy)]
enum When {
    Text(&'static str),
    /// `true`, in any letter case.
    AnyCase,
    /// What Go's `strconv.ParseBool` reads as true.
    GoTrue,
    /// Whatever that does not read as false.
    NotGoFalse,
    /// Even `"false"`.
    Present,
    Flag(bool),
    /// A field with several states, of which the first pauses and the second is the usual one.
    State(&'static str, &'static str),
}

#[derive(Clone, Copy)]
enum On {
    /// These kinds, in this group or one below it.
    Kinds(&'static str, &'static [&'static str]),
    Group(&'static str),
    /// Crossplane's managed resources, composites and claims, which may be of any group.
    Crossplane,
    Labelled(&'static str),
}

use On::{Crossplane, Group, Kinds, Labelled};
use SwitchPlace::{Annotation, Label, Spec};
use SwitchRole::{Deployer, Hold, Pause, Sign};
use When::{AnyCase, Flag, GoTrue, NotGoFalse, Present, State, Text};

pub(super) struct SwitchRow(&'static str, SwitchRole, On, SwitchPlace, When);

const STRIMZI: On = Kinds(
    "kafka.strimzi.io",
    &[
        "Kafka",
        "KafkaBridge",
        "KafkaConnect",
        "KafkaConnector",
        "KafkaMirrorMaker2",
        "KafkaRebalance",
        "KafkaTopic",
        "KafkaUser",
    ],
);
const FLUX: On = Kinds(
    "toolkit.fluxcd.io",
    &[
        "Bucket",
        "GitRepository",
        "HelmChart",
        "HelmRelease",
        "HelmRepository",
        "ImageRepository",
        "ImageUpdateAutomation",
        "Kustomization",
        "OCIRepository",
    ],
);
const CLUSTER_API: On = Kinds(
    "cluster.x-k8s.io",
    &[
        "ClusterClass",
        "KubeadmConfig",
        "KubeadmControlPlane",
        "Machine",
        "MachineDeployment",
        "MachineHealthCheck",
        "MachinePool",
        "MachineSet",
    ],
);
const ECK: On = Kinds(
    "k8s.elastic.co",
    &[
        "Agent",
        "ApmServer",
        "Beat",
        "ElasticMapsServer",
        "Elasticsearch",
        "ElasticsearchAutoscaler",
        "EnterpriseSearch",
        "Kibana",
        "Logstash",
        "StackConfigPolicy",
    ],
);
const CNPG: On = Kinds("postgresql.cnpg.io", &["Cluster"]);
const PROMETHEUS: On =
    Kinds("monitoring.coreos.com", &["Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"]);
const ARGO_CD: On = Kinds("argoproj.io", &["Application"]);
const BY_FLUX: On = Labelled("kustomize.toolkit.fluxcd.io/name");

/// Of the rows that fit an object, the first is its usual switch.
#[rustfmt::skip]
pub(super) const ROWS: &[SwitchRow] = &[
    SwitchRow("Strimzi", Pause, STRIMZI, Annotation("strimzi.io/pause-reconciliation"), AnyCase),
    SwitchRow("Flux", Pause, FLUX, Spec(&["suspend"]), Flag(true)),
    SwitchRow("Cluster API", Pause, Kinds("cluster.x-k8s.io", &["Cluster"]), Spec(&["paused"]), Flag(true)),
    SwitchRow("Cluster API", Pause, CLUSTER_API, Annotation("cluster.x-k8s.io/paused"), Present),
    SwitchRow("Cluster API", Hold, Group("cluster.x-k8s.io"), Annotation("cluster.x-k8s.io/paused"), Present),
    SwitchRow("ECK", Pause, ECK, Annotation("eck.k8s.elastic.co/managed"), Text("false")),
    SwitchRow("ECK", Hold, ECK, Annotation("common.k8s.elastic.co/pause"), Text("true")),
    SwitchRow("ECK", Hold, ECK, Annotation("eck.k8s.elastic.co/pause-orchestration"), Text("true")),
    SwitchRow("CloudNativePG", Pause, CNPG, Annotation("cnpg.io/reconciliationLoop"), Text("disabled")),
    SwitchRow("CloudNativePG", Hold, CNPG, Annotation("cnpg.io/reconcilePodSpec"), Text("disabled")),
    SwitchRow("prometheus-operator", Pause, PROMETHEUS, Spec(&["paused"]), Flag(true)),
    SwitchRow("RabbitMQ", Pause, Kinds("rabbitmq.com", &["RabbitmqCluster"]), Label("rabbitmq.com/pauseReconciliation"), Text("true")),
    SwitchRow("Argo CD", Pause, ARGO_CD, Annotation("argocd.argoproj.io/skip-reconcile"), GoTrue),
    // Turning this on starts syncs, and with them pruning.
    SwitchRow("Argo CD", Sign, ARGO_CD, Spec(&["syncPolicy", "automated", "enabled"]), Flag(false)),
    SwitchRow("KEDA", Pause, Kinds("keda.sh", &["ScaledJob", "ScaledObject"]), Annotation("autoscaling.keda.sh/paused"), NotGoFalse),
    SwitchRow("KEDA", Hold, Kinds("keda.sh", &["ScaledObject"]), Annotation("autoscaling.keda.sh/paused-replicas"), Present),
    SwitchRow("OpenShift", Pause, Kinds("operator.openshift.io", &["Console"]), Spec(&["managementState"]), State("Unmanaged", "Managed")),
    SwitchRow("OpenShift", Pause, Kinds("imageregistry.operator.openshift.io", &["Config"]), Spec(&["managementState"]), State("Unmanaged", "Managed")),
    SwitchRow("OpenShift", Sign, Group("operator.openshift.io"), Spec(&["managementState"]), State("Unmanaged", "Managed")),
    SwitchRow("Crossplane", Pause, Kinds("pkg.crossplane.io", &["Configuration", "Function", "Provider"]), Annotation("crossplane.io/paused"), Text("true")),
    SwitchRow("Crossplane", Pause, Crossplane, Annotation("crossplane.io/paused"), Text("true")),
    SwitchRow("Kubernetes", Pause, Kinds("apps", &["Deployment"]), Spec(&["paused"]), Flag(true)),
    SwitchRow("Flux", Deployer, BY_FLUX, Annotation("kustomize.toolkit.fluxcd.io/reconcile"), Text("disabled")),
    SwitchRow("Flux", Deployer, BY_FLUX, Label("kustomize.toolkit.fluxcd.io/reconcile"), Text("disabled")),
];

fn is_within(group: &str, domain: &str) -> bool {
    // `apps` is no domain: others may call a group `x.apps`.
    group == domain || (domain.contains('.') && group.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
}

/// A label proves nothing, since Crossplane puts it on whatever it composes. These fields are its own.
fn is_crossplanes(object: &Object, spec: &Value) -> bool {
    let has = |name: &str| spec[name].is_object();
    let is_providers = ["crossplane.io", "upbound.io"].iter().any(|domain| is_within(&object.kind().group, domain));
    let is_managed = has("forProvider") && (is_providers || has("providerConfigRef"));
    is_managed || has("compositionRef") || spec["crossplane"]["compositionRef"].is_object()
}

impl SwitchRow {
    pub fn fits(&self, object: &Object, value: &Value) -> bool {
        let kind = object.kind();
        match self.2 {
            Kinds(group, kinds) => is_within(&kind.group, group) && kinds.contains(&&*kind.kind),
            Group(group) => is_within(&kind.group, group),
            Crossplane => is_crossplanes(object, &value["spec"]),
            Labelled(label) => object.label(label).is_some(),
        }
    }

    pub fn path(&self) -> FieldPath {
        match self.3 {
            Annotation(key) => FieldPath::of(["metadata", "annotations", key]),
            Label(key) => FieldPath::of(["metadata", "labels", key]),
            Spec(names) => FieldPath::of(["spec"].iter().chain(names).copied()),
        }
    }

    fn is_on(&self, set: &Value) -> bool {
        let is_any_of = |words: &[&str]| words.iter().any(|word| set == word);
        match self.4 {
            Text(on) | State(on, _) => set == on,
            AnyCase => set.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true")),
            GoTrue => is_any_of(&["1", "t", "T", "true", "True", "TRUE"]),
            NotGoFalse => !is_any_of(&["0", "f", "F", "false", "False", "FALSE"]),
            Present => true,
            Flag(on) => *set == on,
        }
    }

    /// This switch, as it stands in an object.
    pub fn switch(&self, value: &Value) -> Switch {
        let path = self.path();
        let set = path.get(value).filter(|set| self.is_on(set)).cloned();
        let (on, off) = match self.4 {
            Text(text) => (text.into(), None),
            AnyCase | GoTrue | NotGoFalse | Present => ("true".into(), None),
            Flag(flag) => (flag.into(), None),
            State(on, off) => (on.into(), Some(off.into())),
        };
        Switch { project: Some(self.0), role: self.1, path, is_on: set.is_some(), on: set.unwrap_or(on), off }
    }
}
