//! No answer depends on size, and requests do not grow with the trouble.

use kubectl_operand::analysis::diagnose::{self, KeptReport, Scope};
use kubectl_operand::model::object::Selector;
use serde_json::{Value, json};

use super::scene::Scene;
use crate::support::{HttpProxy, Plane, eventually};

const EVERYWHERE: fn() -> Scope<'static> = || Scope::Namespace { namespace: None, selector: Selector::default() };

/// It is ready if it has no trouble.
fn thing(namespace: &str, name: &str, trouble: &str, spec: Value) -> Value {
    let ready = json!({"type": "Ready", "status": if trouble.is_empty() { "True" } else { "False" }, "message": trouble,
        "reason": if trouble.is_empty() { "Reconciled" } else { "ReconcileError" }, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    json!({"apiVersion": "x.example/v1", "kind": "Thing", "spec": spec, "status": {"observedGeneration": 1, "conditions": [ready]},
        "metadata": {"namespace": namespace, "name": name, "uid": format!("{namespace}-{name}"), "generation": 1}})
}

fn owned(mut child: Value, owners: &[Value]) -> Value {
    let reference = |owner: &Value| {
        let metadata = &owner["metadata"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]})
    };
    child["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    child
}

#[test]
fn a_pause_is_seen_among_many_objects() {
    let mut things: Vec<_> = (0..300).map(|n| thing("a", &format!("t{n}"), "", json!({}))).collect();
    things.push(thing("a", "resting", "", json!({"paused": true})));
    let scene = Scene::new(&things);
    let findings = diagnose::why(&scene.store.view(scene.now), &EVERYWHERE(), &scene.inputs).findings;
    assert_eq!(findings.iter().map(|one| (one.code.0, &*one.object.name)).collect::<Vec<_>>(), [("paused", "resting")]);
}

#[test]
fn a_trail_is_followed_to_its_end_past_any_number_of_steps_and_references() {
    let waiting = |n: usize| {
        let mut names: Vec<_> = (0..40).map(|_| json!({"name": "well"})).collect();
        names.push(json!({"name": format!("t{}", n + 1)}));
        let trouble = format!("dependency t{} is not ready", n + 1);
        thing("a", &if n == 0 { "t".to_owned() } else { format!("t{n}") }, &trouble, json!({"dependsOn": names}))
    };
    let mut things: Vec<_> = (0..70).map(waiting).collect();
    things.extend([thing("a", "well", "", json!({})), thing("a", "t70", "the licence has expired", json!({}))]);
    let alarms = Scene::new(&things).alarms_of_thing();
    assert_eq!(alarms.iter().map(|one| &*one.object.name).collect::<Vec<_>>(), ["t70"]);
}

#[test]
fn a_child_of_many_owners_does_not_pass_the_trouble_of_one_to_the_others() {
    let owners: Vec<_> =
        (0..20).map(|n| thing("a", &format!("t{n}"), if n == 7 { "disk full" } else { "" }, json!({}))).collect();
    let shared = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "a", "name": "shared"}});
    let scene = Scene::new(&[owners.clone(), vec![owned(shared, &owners)]].concat());
    assert_eq!(scene.verdicts(), ["reported-failure Thing/t7"]);
    assert_eq!(scene.alarms()[0].affects.len(), 1);
}

#[test]
fn a_quota_of_one_namespace_does_not_hold_up_a_resource_of_another() {
    let mut scene =
        Scene::new(&[thing("a", "t", "disk full", json!({})), thing("b", "u", "no workers", json!({}))]).partial();
    let refusal = r#"Failed to create pod in namespace b - pods "w" is forbidden: exceeded quota: team, requested: pods=1, used: pods=3, limited: pods=3"#;
    let log: String = (1..6).map(|n| format!("2030-01-01T11:59:5{n}Z\tERROR\t{refusal}\n")).collect();
    scene.inputs.logs = Some(kubectl_operand::analysis::logs::Digest::of_log(log.as_bytes(), scene.now).unwrap());
    let alarms = scene.alarms();
    let quota = alarms.iter().find(|one| one.code.0 == "quota-exceeded").unwrap();
    assert_eq!(quota.affects.iter().map(|key| &*key.name).collect::<Vec<_>>(), ["u"]);
}

#[test]
fn a_change_is_judged_within_its_namespace_and_comes_to_what_a_whole_survey_does() {
    let tenant = |n: usize, trouble: &str| thing(&format!("n{n}"), "t", trouble, json!({}));
    let top = json!({"apiVersion": "x.example/v1", "kind": "ClusterThing", "metadata": {"name": "top", "uid": "top"}});
    let tied = |trouble| owned(tenant(9, trouble), std::slice::from_ref(&top));
    let tenants = (0..6).map(|n| tenant(n, if n < 3 { "disk full" } else { "" }));
    let mut scene = Scene::new(&tenants.chain([tied(""), top.clone()]).collect::<Vec<_>>());
    let whole = |scene: &Scene| KeptReport::whole(&scene.store.view(scene.now), &EVERYWHERE(), &scene.inputs).unwrap();
    let updated =
        |scene: &Scene, kept: &KeptReport| kept.updated(&scene.store.view(scene.now), &EVERYWHERE(), &scene.inputs);
    let told = |kept: &KeptReport| {
        let findings = kept.report.findings.iter().map(|one| (one.summary.clone(), one.affects.clone()));
        (kept.report.summary.clone(), findings.collect::<Vec<_>>(), kept.report.outages.proven.clone())
    };
    let mut kept = whole(&scene);
    for (n, trouble) in [(4, "disk full"), (5, "licence expired"), (0, ""), (1, "no route to host"), (5, "")] {
        scene.change(1000, &tenant(n, trouble));
        let before = told(&kept);
        kept = updated(&scene, &kept).unwrap();
        assert_ne!(told(&kept), before);
        assert_eq!(told(&kept), told(&whole(&scene)), "after n{n} said {trouble:?}");
    }
    let mut heartbeat = tenant(3, "");
    heartbeat["status"]["checked"] = "11:59".into();
    scene.change(1000, &heartbeat);
    assert!(std::sync::Arc::ptr_eq(&updated(&scene, &kept).unwrap().report, &kept.report));
    scene.change(1000, &tied("disk full"));
    assert!(updated(&scene, &kept).is_none(), "its family reaches out of the namespace");
}

#[test]
fn a_pause_and_its_end_change_the_kept_summary_at_once() {
    let tenant = |n: usize, paused: &str| {
        let mut kafka = thing(&format!("n{n}"), "k", "", json!({}));
        (kafka["apiVersion"], kafka["kind"]) = ("kafka.strimzi.io/v1".into(), "Kafka".into());
        kafka["metadata"]["annotations"] = json!({"strimzi.io/pause-reconciliation": paused});
        kafka
    };
    let mut scene = Scene::new(&(0..4).map(|n| tenant(n, "false")).collect::<Vec<_>>());
    let whole = |scene: &Scene| KeptReport::whole(&scene.store.view(scene.now), &EVERYWHERE(), &scene.inputs).unwrap();
    let mut kept = whole(&scene);
    for paused in ["true", "false"] {
        scene.change(1000, &tenant(2, paused));
        let updated = kept.updated(&scene.store.view(scene.now), &EVERYWHERE(), &scene.inputs);
        kept = updated.unwrap_or_else(|| whole(&scene));
        assert_eq!(kept.report.summary, whole(&scene).report.summary);
        assert_eq!(kept.report.summary.contains("is paused"), paused == "true", "{}", kept.report.summary);
    }
}

/// In each namespace, one resource lacks its Secret, and the Pod of another has a Secret and crashes.
#[test]
fn requests_do_not_grow_with_the_number_of_failures() {
    const TENANTS: usize = 120;
    let plane = Plane::options().no_controllers().start();
    let admin = plane.admin();
    admin.apply(
        "test",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.x.example},
          spec: {group: x.example, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true,
            storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    );
    for namespace in (0..TENANTS).map(|n| format!("n{n}")) {
        let (core, things) =
            (format!("/api/v1/namespaces/{namespace}"), format!("/apis/x.example/v1/namespaces/{namespace}/things"));
        let create = |path: &str, body: Value| admin.api("POST", path).body(body).ok();
        create("/api/v1/namespaces", json!({"metadata": {"name": namespace}}));
        create(&format!("{core}/serviceaccounts"), json!({"metadata": {"name": "default"}}));
        create(&format!("{core}/secrets"), json!({"metadata": {"name": "key"}, "stringData": {"key": "x"}}));
        create(
            &things,
            thing(&namespace, "lacking", r#"Secret "login" not found"#, json!({"secretRef": {"name": "login"}})),
        );
        let owner = create(&things, thing(&namespace, "crashing", "", json!({})));
        let variable = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "key"}}});
        let pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "db:1", "env": [variable]}]}});
        create(&format!("{core}/pods"), owned(pod, &[owner]));
        let status = json!({"status": {"phase": "Running", "containerStatuses": [{"name": "c", "image": "db:1", "imageID": "",
            "ready": false, "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1}}}]}});
        admin.api("PATCH", &format!("{core}/pods/p/status")).body(status).ok();
    }
    // The first list of a kind may be turned away while the server fills its cache.
    admin.operand("why -A").exits(1);

    let proxy = HttpProxy::start(&admin);
    let report = proxy.client.operand("why -A -o json").exits(1).json();
    let count = |code: &str| report["findings"].as_array().unwrap().iter().filter(|one| one["code"] == code).count();
    assert_eq!((count("missing-reference"), count("rollout-stuck")), (TENANTS, TENANTS));
    assert!(
        report["unchecked"].to_string().contains("the logs of failing Pods, for 110 of 120"),
        "{}",
        report["unchecked"]
    );
    let paths = |proxy: &HttpProxy| proxy.requests().into_iter().map(|request| request.path).collect::<Vec<_>>();
    assert!(paths(&proxy).len() <= 75, "{:#?}", paths(&proxy));

    let proxy = HttpProxy::start(&admin);
    let ui = proxy.client.ui("-A");
    ui.wait_for("Thing n0/lacking and 119 more");
    eventually("the watches are open", || proxy.requests().iter().any(|request| request.is_watch()));
    admin.api("POST", "/api/v1/namespaces/n0/secrets").body(json!({"metadata": {"name": "login"}})).ok();
    ui.wait_for("Thing n1/lacking and 118 more");
    assert!(paths(&proxy).len() <= 150, "{:#?}", paths(&proxy));
}
