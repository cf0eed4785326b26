//! A printed command acts on the cluster that was asked about, and its advice names what it destroys.

use kubectl_operand::model::object::{GroupKind, State};
use kubectl_operand::ui::present::findings;
use serde_json::{Value, json};

use super::releases::{why, workload};
use super::scene::Scene;
use crate::support::key::ENTER;
use crate::support::{Client, Plane};

fn settings(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}, "immutable": true, "data": {"a": value}})
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

fn next(admin: &Client, words: &str) -> String {
    let report = admin.operand(&format!("{words} -o json")).exits(1).json();
    report["findings"][0]["next"].as_str().unwrap().to_owned()
}

#[test]
fn advice_to_delete_names_its_cluster_and_what_goes_with_the_object() {
    let admin = Plane::shared().namespace("why-advice");
    admin.apply("ci", &settings("1").to_string());
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "own", "uid": admin.get("cm own")["metadata"]["uid"]});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": "precious", "ownerReferences": [owner]}, "spec": claim_spec()});
    admin.apply("ci", &claim.to_string());
    let mut marked = settings("2");
    marked["metadata"]["annotations"] = json!({"kustomize.toolkit.fluxcd.io/force": "enabled"});
    why(&admin, &marked.to_string()).exits(1).says("PersistentVolumeClaim precious");

    admin.write("next.json", settings("2").to_string());
    admin.kubectl("config set-context prod --cluster test --user test --namespace why-advice").ok();
    admin.write("other", std::fs::read(admin.kubeconfig()).unwrap());
    let advice = next(&admin, "why -f next.json --kubeconfig other --context prod");
    assert!(advice.contains("PersistentVolumeClaim precious would be deleted"), "{advice}");
    let (_, command) = advice.rsplit_once(": kubectl ").unwrap();
    assert_eq!(command, "delete configmap/own -n why-advice --kubeconfig=other --context=prod");

    admin.kubectl("create secret generic bystander").ok();
    admin.operand("record taken.gz -f next.json --watch-for 0 --kubeconfig other --context prod").ok();
    assert_eq!(next(&admin, "--from taken.gz why -f next.json"), advice);

    admin.operand("record family.gz cm/own -f next.json --watch-for 0").ok();
    assert!(next(&admin, "--from family.gz why").contains("PersistentVolumeClaim precious"));
    admin.program("gzip").words("-dc family.gz").run().ok().never_says("bystander");

    let ui = admin.ui("cm/own -f next.json");
    ui.resize(240, 50)
        .wait_for("--context=")
        .keys(&format!(":ctx prod{ENTER}"))
        .wait_for("prod ›")
        .wait_for("configmaps (2)");
    ui.keys(&format!("/own{ENTER}")).wait_gone("kube-root").keys(ENTER).wait_for("--context=prod");

    admin.kubectl(command).ok();
    admin.kubectl("get cm own").exits(1);
}

#[test]
fn a_renamed_claim_template_is_warned_of_beside_any_other_change() {
    let admin = Plane::shared().namespace("why-advice-claims");
    let set = |service: &str, claim: &str| {
        let mut set = workload("StatefulSet", "db", json!({"image": "db:1"}));
        set["spec"]["serviceName"] = service.into();
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": claim}, "spec": claim_spec()}]);
        set.to_string()
    };
    admin.apply("ci", &set("a", "data"));
    why(&admin, &set("b", "store")).exits(1).says("empty volumes");
    why(&admin, &set("b", "data")).exits(1).says("--cascade=orphan").never_says("empty volumes");
}

#[test]
fn a_tree_has_no_tick_while_the_operator_is_down_or_a_child_fails() {
    let admin = Client::offline();
    let operator = super::rules::operator(1, "--x", "11:59:58");
    let parts: Vec<_> = operator.split_inclusive("---").collect();
    let placed = |yaml: &str| yaml.replace("metadata: {name: thing-", "metadata: {namespace: a, name: thing-");
    let check = |name: &str, operator: &str, ready: &str, mark: &str| {
        let thing = format!(
            "{{apiVersion: x.example/v1, kind: Thing, metadata: {{name: t, namespace: a, uid: t, generation: 1}},
              status: {{observedGeneration: 1, conditions: [{{type: Ready, status: '{ready}', reason: Broken}}]}}}}"
        );
        admin.write(name, format!("{}\n{}", placed(operator), thing.replace("'True', reason: Broken", "'True'")));
        admin.operand(&format!("--from {name} tree thing/t -n a")).ok().says(&format!("{mark} Thing t"));
    };
    let child = "{apiVersion: v1, kind: Pod, status: {phase: Running, containerStatuses: [
          {name: c, restartCount: 9, state: {waiting: {reason: CrashLoopBackOff}}}]},
        metadata: {name: thing-0, ownerReferences: [{apiVersion: x.example/v1, kind: Thing, name: t, uid: t}]}}\n---";
    check("crashing.yaml", &format!("{}\n{child}", parts[..4].concat()), "True", "✗");
    check("unknown.yaml", &parts[..2].concat(), "True", "·");
    check("failed.yaml", &parts[..2].concat(), "False", "!");
    let started =
        "status: {conditions: [{type: Progressing, status: 'True', lastUpdateTime: '2030-01-01T12:00:00Z'}], ";
    let starting = parts[..4].concat().replace("readyReplicas: 1", "readyReplicas: 0").replace("status: {", started);
    check("starting.yaml", &starting, "True", "i");

    // A dump cannot show that there is no workload anywhere.
    let absent = Scene::of(&(parts[..3].concat() + &super::rules::thing("t", 2, "10:00:00", "10:00:00")));
    let report = absent.report_on("x.example", "Thing", "t");
    let mark = findings::doubt(&report, &GroupKind::new("x.example", "Thing"), State::Ready);
    assert_eq!(mark.unwrap().to_string().trim(), "i");
    assert!(absent.alarms().is_empty(), "it may run outside the cluster");
}
