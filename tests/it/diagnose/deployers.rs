//! A release is judged by what its own deployer will send, delete and create.

use serde_json::{Value, json};

use super::releases::{why, workload};
use crate::support::{Plane, eventually};

const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";

fn service(name: &str, port: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": port}]}})
}

fn job(name: &str, image: &str, marks: &Value) -> String {
    let mut job = workload("Job", name, json!({"image": image}));
    job["metadata"]["annotations"] = marks.clone();
    job.to_string()
}

#[test]
fn what_a_client_side_apply_takes_is_not_called_refused() {
    let admin = Plane::shared().namespace("why-client-side");
    let with = |name: &str, container: Value, spec: Value| {
        let mut deployment = workload("Deployment", name, container);
        json_patch::merge(&mut deployment["spec"], &spec);
        deployment
    };
    let probe = |probe| with("probe", json!({"image": "a", "livenessProbe": probe}), json!({}));
    let env = |variable| with("env", json!({"image": "a", "env": [variable]}), json!({}));
    let strategy = |spec| with("strategy", json!({"image": "a"}), spec);
    let volume = |volume| with("volume", json!({"image": "a"}), json!({"template": {"spec": {"volumes": [volume]}}}));
    let repeated = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}, {"name": "A", "value": "3"}]);
    let repeating = |image: &str| with("repeating", json!({"image": image, "env": repeated}), json!({}));
    let field = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    let (old, new): (String, String) = [
        (service("web", 80), service("web", 8080)),
        (probe(json!({"httpGet": {"port": 80}})), probe(json!({"tcpSocket": {"port": 80}}))),
        (env(json!({"name": "A", "value": "1"})), env(json!({"name": "A", "valueFrom": field}))),
        (strategy(json!({})), strategy(json!({"strategy": {"type": "Recreate"}}))),
        (volume(json!({"name": "v", "emptyDir": {}})), volume(json!({"name": "v", "hostPath": {"path": "/v"}}))),
        (repeating("a"), repeating("b")),
    ]
    .iter()
    .map(|(old, new)| (old.to_string(), new.to_string()))
    .unzip();
    admin.feed("apply", &old);
    admin.feed("apply --dry-run=server", &new);
    why(&admin, &new).exits(0).says("✓");
    let report = admin.command("diff -f - -o json").stdin(&new).run().exits(1).json();
    let diffs = report["diffs"].as_array().unwrap();
    assert!(diffs.len() == 6 && diffs.iter().all(|diff| diff["verdict"] == "pending"), "{report:#}");
    assert_eq!(diffs[5]["changes"].as_array().unwrap().len(), 1, "only the image changes: {report:#}");
    why(&admin, &probe(json!({"tcpSocket": {"port": 0}})).to_string()).exits(1).says("tcpSocket.port");

    // What the manifest drops is removed, and that can be refused.
    let job = |container| workload("Job", "once", container).to_string();
    admin.feed("apply", &job(json!({"image": "a", "workingDir": "/tmp"})));
    admin.program("kubectl").words("apply --dry-run=server -f -").stdin(job(json!({"image": "a"}))).run().exits(1);
    why(&admin, &job(json!({"image": "a"}))).exits(1).says("workingDir").says("immutable");

    admin.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    admin.write("chart/templates/shop.yaml", service("shop", 80).to_string());
    admin.helm("install shop chart --server-side=false").ok();
    why(&admin, &service("shop", 8080).to_string()).exits(0).says("✓");

    // A server-side deployer does meet what another manager has left there.
    admin.apply("ci", &service("shop", 80).to_string());
    why(&admin, &service("shop", 8080).to_string()).exits(1).says("Duplicate value");
}

#[test]
fn a_mark_counts_only_for_the_tool_that_deploys_the_object() {
    let admin = Plane::shared().namespace("why-whose-mark");
    let install_hook = json!({"helm.sh/hook": "post-install", "helm.sh/hook-delete-policy": "hook-failed"});
    let cases = [
        ("helm", json!({FORCE: "enabled"}), 1),
        ("kustomize-controller", json!({FORCE: "enabled"}), 0),
        ("kustomize-controller", json!({"helm.sh/hook": "pre-upgrade"}), 1),
        ("helm", json!({"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}), 1),
        ("helm", install_hook.clone(), 0),
        ("argocd-controller", install_hook, 1),
        ("argocd-controller", json!({"helm.sh/hook": "post-install"}), 0),
    ];
    for (index, (manager, marks, status)) in cases.into_iter().enumerate() {
        let name = format!("job-{index}");
        admin.apply(manager, &job(&name, "app:1", &marks));
        why(&admin, &job(&name, "app:2", &marks)).exits(status).says("immutable");
    }

    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
      metadata: {name: tubs.marks.example, annotations: {argocd.argoproj.io/sync-options: 'Force=true,Replace=true'}},
      spec: {group: marks.example, scope: Namespaced, names: {kind: Tub, plural: tubs},
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
    admin.apply("argocd-controller", crd);
    why(&admin, &crd.replace("Namespaced", "Cluster")).exits(1).says("error").never_says("create it again");
}

#[test]
fn a_recreation_that_loses_something_is_an_alarm() {
    let admin = Plane::shared().namespace("why-recreated");
    let secret = |kind: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "annotations": {FORCE: "enabled"}},
            "type": kind, "stringData": {"given": "x"}})
        .to_string()
    };
    admin.apply("ci", &secret("Opaque"));
    why(&admin, &secret("example.com/x")).exits(0);
    admin.apply("operator", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {generated: hunter2}}");
    why(&admin, &secret("example.com/x")).exits(1).says("value of generated").never_says("hunter2");

    let mut web = service("web", 80);
    web["metadata"]["annotations"] = json!({FORCE: "enabled"});
    admin.apply("ci", &web.to_string());
    web["spec"]["clusterIP"] = "None".into();
    why(&admin, &web.to_string()).exits(1).says("loses its address");
}

#[test]
fn a_recreation_whose_create_is_denied_is_an_error() {
    let admin = Plane::shared().namespace("why-recreate-denied");
    let marks = json!({FORCE: "enabled"});
    let pod = |command: &str| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": marks},
            "spec": {"containers": [{"name": "c", "image": "i", "command": [command]}]}})
        .to_string()
    };
    eventually("the account exists", || admin.kubectl("get sa default").code == 0);
    admin.apply("kustomize-controller", &pod("old"));
    why(&admin, &pod("new")).exits(0).says("Flux is told");
    admin.kubectl("label namespace why-recreate-denied pod-security.kubernetes.io/enforce=restricted").ok();
    eventually("the level is enforced", || why(&admin, &pod("new")).code == 1);
    why(&admin, &pod("new")).says("the create will be refused").says("PodSecurity");
}
