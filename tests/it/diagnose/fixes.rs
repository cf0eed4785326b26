//! No fix deletes on a guess, and advice says what it costs.

use kubectl_operand::analysis::finding::{Code, Finding, Severity};
use kubectl_operand::analysis::plan::Repair;

use super::rules::{operator, thing};
use super::scene::Scene;

const BYSTANDER: &str = "\n---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0}}";

#[track_caller]
fn only(yaml: &str, group: &str, kind: &str, code: Code) -> Finding {
    let found = Scene::of(yaml).report_on(group, kind, "t").findings;
    found.iter().find(|finding| finding.code == code).unwrap_or_else(|| panic!("{found:#?}")).clone()
}

fn deleted(at: &str, finalizer: &str, adder: &str) -> String {
    format!(
        "name: t, deletionTimestamp: '2030-01-01T{at}Z', finalizers: [{finalizer}], managedFields: [
          {{manager: {adder}, operation: Update, fieldsV1: {{'f:metadata': {{'f:finalizers': {{'v:\"{finalizer}\"': {{}}}}}}}}}}]"
    )
}

#[test]
fn a_controller_that_cannot_be_seen_keeps_its_finalizer() {
    let ingress = |at| {
        let metadata = deleted(at, "networking.gke.io/ingress-finalizer-V2", "glbc");
        let yaml = format!("{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{{metadata}}}}}{BYSTANDER}");
        let finding = only(&yaml, "networking.k8s.io", "Ingress", Code("stuck-finalizer"));
        (finding.severity, finding.fix.is_some())
    };
    assert_eq!(ingress("11:59:59"), (Severity::Info, false));
    assert_eq!(ingress("01:00:00"), (Severity::Error, false));
}

#[test]
fn a_finalizer_is_offered_for_removal_once_its_controller_is_shown_to_be_gone() {
    let is_offered = |traces: &str| {
        let metadata = deleted("11:00:00", "x.example/clean", "tidier");
        let yaml = format!("{traces}\n{{apiVersion: x.example/v1, kind: Thing, metadata: {{{metadata}}}}}{BYSTANDER}");
        matches!(only(&yaml, "x.example", "Thing", Code("stuck-finalizer")).fix, Some(Repair::RemoveFinalizer { .. }))
    };
    let lease = |renewed: &str| {
        format!(
            "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: 1a2b.x.example}},
              spec: {{holderIdentity: old_1, renewTime: '2030-01-01T{renewed}Z'}}}}\n---"
        )
    };
    assert!(!is_offered(""), "a long wait is no evidence");
    assert!(is_offered(&lease("09:00:00")));
    assert!(!is_offered(&lease("11:59:58")), "it is elected from outside the cluster");
    assert!(!is_offered(&(lease("09:00:00") + "\n{apiVersion: v1, kind: Pod, metadata: {name: old}}\n---")));
    let roles: Vec<_> = operator(1, "--x", "11:59:58").split_inclusive("---").map(str::to_owned).collect();
    assert!(!is_offered(&roles[..3].concat()), "its account may be used from outside");
    assert!(is_offered(&roles[..2].concat()), "its account is deleted");
    assert!(!is_offered(&(roles[..2].concat() + &lease("11:59:58"))));
}

#[test]
fn what_an_applier_leaves_out_is_never_removed_by_a_fix() {
    let yaml = "{apiVersion: v1, kind: Secret, data: {user: YQ==, host: Yg==, password: Yw==}, metadata: {name: t, managedFields: [
      {manager: kubectl-create, operation: Update, time: '2030-01-01T10:00:00Z', fieldsV1: {'f:data': {'f:user': {}, 'f:host': {}, 'f:password': {}}}},
      {manager: kustomize-controller, operation: Apply, time: '2030-01-01T11:00:00Z', fieldsV1: {'f:data': {'f:user': {}, 'f:host': {}}}}]}}";
    for (maker, severity) in [("kubectl-create", Severity::Info), ("installer", Severity::Warning)] {
        let finding = only(&yaml.replace("kubectl-create", maker), "", "Secret", Code("stale-manager"));
        assert_eq!((finding.severity, finding.fix.is_some()), (severity, false));
    }
}

#[test]
fn a_reference_is_not_mended_so_that_its_object_is_collected() {
    let has_fix = |uid: &str| {
        let yaml = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: t,
              ownerReferences: [{{apiVersion: apps/v1beta1, kind: Deployment, name: web, uid: {uid}}}]}}}}{BYSTANDER}"
        );
        Scene::of(&yaml).report_on("", "ConfigMap", "t").findings.iter().any(|finding| finding.fix.is_some())
    };
    assert!(!has_fix("of-an-earlier-one"));
}

#[test]
fn advice_to_replace_a_stateful_set_says_what_becomes_of_its_pods_and_claims() {
    let advice = |policy: &str, error: &str| {
        let set = format!(
            "\n---\n{{apiVersion: apps/v1, kind: StatefulSet, spec: {{replicas: 0, persistentVolumeClaimRetentionPolicy: {{whenDeleted: {policy}}}}},
              metadata: {{name: db, ownerReferences: [{{apiVersion: x.example/v1, kind: Thing, name: t, uid: t, controller: true}}]}}}}\n---
             {{apiVersion: v1, kind: Secret, metadata: {{name: key, ownerReferences: [{{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db}}]}}}}"
        );
        let scene = Scene::of(&(operator(1, "--x", "11:59:58") + &thing("t", 1, "11:00:00", "10:00:00") + &set));
        let error = format!("StatefulSet.apps \"db\" is invalid: {error}");
        scene.logging(&error, &["11:58:00", "11:58:30", "11:59:30"]).alarms_of_thing().remove(0).next
    };
    let unnamed =
        advice("Retain", "spec: Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden");
    assert!(unnamed.contains("--cascade=orphan") && unnamed.contains("Check first that its selector"), "{unnamed}");
    let selector = "spec.selector: Invalid value: {}: field is immutable";
    let kept = advice("Retain", selector);
    assert!(kept.ends_with("kubectl delete statefulset/db -n a") && kept.contains("Secret key"), "{kept}");
    let deleted = advice("Delete", selector);
    assert!(deleted.contains("deletes its claims") && !deleted.contains("kubectl delete"), "{deleted}");
}
