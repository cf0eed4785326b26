use serde_json::{Value, json};

use super::*;

fn object(api_version: &str, kind: &str, marks: Value, spec: Value) -> Object {
    let metadata = json!({"name": "a", "annotations": marks["annotations"], "labels": marks["labels"]});
    Object::from_value(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).unwrap()
}

fn annotated(api_version: &str, kind: &str, key: &str, value: &str) -> Object {
    object(api_version, kind, json!({"annotations": {key: value}}), json!({}))
}

fn pauses(object: &Object) -> Vec<String> {
    paused_by(object).iter().map(Switch::name).collect()
}

fn usual(object: &Object) -> Option<String> {
    to_set(object, None).ok().map(|switch| switch.name())
}

#[test]
fn a_known_switch_pauses_by_its_own_rule_and_only_the_kinds_that_read_it() {
    let (strimzi, capi) = ("strimzi.io/pause-reconciliation", "cluster.x-k8s.io/paused");
    let replicas = "autoscaling.keda.sh/paused-replicas";
    assert_eq!(pauses(&annotated("kafka.strimzi.io/v1", "Kafka", strimzi, "True")), [strimzi]);
    assert_eq!(pauses(&annotated("infrastructure.cluster.x-k8s.io/v1", "AWSMachine", capi, "false")), [capi]);
    assert_eq!(pauses(&annotated("keda.sh/v1alpha1", "ScaledObject", replicas, "0")), [replicas]);
    for silent in [
        annotated("core.strimzi.io/v1", "StrimziPodSet", strimzi, "true"),
        annotated("pkg.crossplane.io/v1", "Provider", "crossplane.io/paused", "True"),
        annotated("postgresql.cnpg.io/v1", "Cluster", "crossplane.io/paused", "true"),
        annotated("cert-manager.io/v1", "Certificate", "kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ] {
        assert_eq!(pauses(&silent), [""; 0], "{silent:?}");
    }
}

#[test]
fn a_guess_is_read_and_never_written() {
    let key = "a.io/pause-reconciliation";
    assert_eq!(pauses(&annotated("a.io/v1", "A", key, "true")), [key]);
    assert_eq!(pauses(&object("batch/v1", "Job", json!({}), json!({"suspend": true}))), [""; 0]);
    let ray = object("ray.io/v1", "RayCluster", json!({}), json!({"suspend": true}));
    assert_eq!((pauses(&ray), usual(&ray)), (vec!["spec.suspend".to_owned()], None));
    assert!(to_set(&ray, Some("spec.suspend")).is_err() && to_clear(&ray, Some("spec.suspend")).is_err());
    assert!(to_clear(&ray, None).is_err() && clearable(&ray).is_empty());
}

#[test]
fn the_usual_switch_is_the_one_that_the_objects_own_controller_reads() {
    let flux = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}});
    let composed = json!({"labels": {"crossplane.io/composite": "shop"}});
    for (api_version, kind, marks, spec, switch) in [
        ("postgresql.cnpg.io/v1", "Cluster", &composed, json!({}), Some("cnpg.io/reconciliationLoop")),
        ("s3.aws.upbound.io/v1", "Bucket", &composed, json!({"forProvider": {}}), Some("crossplane.io/paused")),
        ("shop.io/v1", "XShop", &composed, json!({"compositionRef": {}}), Some("crossplane.io/paused")),
        ("shop.io/v1", "Shop", &composed, json!({}), None),
        ("aws.upbound.io/v1", "ProviderConfig", &flux, json!({}), None),
        ("kafka.strimzi.io/v1", "KafkaNodePool", &flux, json!({}), None),
        ("source.toolkit.fluxcd.io/v1", "ExternalArtifact", &flux, json!({}), None),
        ("operator.openshift.io/v1", "IngressController", &flux, json!({}), None),
        ("operator.openshift.io/v1", "Console", &flux, json!({"managementState": "Removed"}), None),
        ("v1", "ConfigMap", &flux, json!({}), Some("kustomize.toolkit.fluxcd.io/reconcile")),
    ] {
        assert_eq!(usual(&object(api_version, kind, marks.clone(), spec)).as_deref(), switch, "{kind}");
    }
}

#[test]
fn a_hold_is_cleared_only_by_its_name() {
    let key = "cnpg.io/reconcilePodSpec";
    let held = annotated("postgresql.cnpg.io/v1", "Cluster", key, "disabled");
    assert!(to_clear(&held, None).unwrap_err().message.contains("--switch"));
    assert_eq!(to_clear(&held, Some(key)).unwrap().unwrap().name(), key);
    assert!(to_set(&held, Some(key)).is_err());
}
