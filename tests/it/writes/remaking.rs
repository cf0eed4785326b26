//! An object that is recreated or restored comes back able to work, whatever happens on the way.

use std::sync::{Barrier, mpsc};
use std::time::Duration;

use super::secrets::assert_no_file_tells;
use super::*;

fn recreate(admin: &Client, manifest: &Value, flags: &str) -> Run {
    admin.command(&format!("repair recreate -f - --yes {flags}")).stdin(manifest.to_string()).run()
}

fn secret(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "immutable": true, "stringData": data})
}

fn secrets(admin: &Client) -> String {
    admin.kubectl("get secrets -o name").ok().stdout
}

/// The proxy holds up the create that follows the delete. The test is given a way to wait for that, and one to let it
/// go on. With `is_lost`, it never reaches the server.
fn at_the_create(proxy: &HttpProxy, is_lost: bool, start_and_end: impl FnOnce(&dyn Fn(), &dyn Fn())) {
    let is_create = |seen: &Seen| seen.is_write() && seen.method == "POST" && !seen.body.contains("operand-saved");
    let (arrived, gate) = (mpsc::channel(), Arc::new(Barrier::new(2)));
    let held = gate.clone();
    let hold = move || {
        arrived.0.send(()).unwrap();
        held.wait();
        if is_lost {
            std::thread::sleep(Duration::MAX);
        }
    };
    proxy.inject(1, Fault::Before(Arc::new(hold)), is_create);
    start_and_end(&|| arrived.1.recv_timeout(Duration::from_secs(60)).unwrap(), &|| _ = gate.wait());
}

#[test]
fn no_signal_between_the_delete_and_the_create_loses_a_secret() {
    let admin = namespace("signals");
    let proxy = HttpProxy::start(&admin);
    admin.apply("ops", &secret(json!({"password": "hunter2-old"})).to_string());
    for (signal, flags) in [("KILL", ""), ("KILL", "--show-secrets"), ("HUP", ""), ("TERM", "")] {
        let before = admin.get("secret s")["data"].take();
        proxy.client.write("s.json", secret(json!({"password": format!("hunter2-{signal}")})).to_string());
        at_the_create(&proxy, signal == "KILL", |wait, go_on| {
            let running = proxy.client.command(&format!("repair recreate -f s.json --yes {flags}")).spawn();
            wait();
            running.signal(signal);
            go_on();
            if signal != "KILL" {
                running.wait().ok().says("recreated");
            }
        });
        if signal == "KILL" {
            admin.kubectl("get secret s").exits(1);
            proxy.client.operand("undo --yes").ok().says("created");
        }
        assert_eq!(admin.get("secret s")["data"] == before, signal == "KILL");
        assert_eq!(secrets(&admin), "secret/s\n");
    }
    assert_no_file_tells(&proxy.client);
}

#[test]
fn the_ui_finishes_a_recreate_before_it_ends() {
    let admin = namespace("ui-hangup");
    let proxy = HttpProxy::start(&admin);
    admin.apply("ops", &secret(json!({"password": "old"})).to_string());
    proxy.client.write("s.json", secret(json!({"password": "new"})).to_string());
    let mut ui = proxy.client.command("secret/s -f s.json").terminal(120, 40);
    at_the_create(&proxy, false, |wait, go_on| {
        ui.wait_for("● live")
            .keys(":Recreate")
            .wait_for("Recreate Secret s")
            .keys(key::ENTER)
            .wait_for("typing the name");
        ui.keys("y").keys("s").keys(key::ENTER);
        wait();
        ui.signal("HUP").wait_for("Stopping after");
        go_on();
    });
    ui.exit_code();
    assert_eq!(
        (secrets(&admin), admin.get("secret s")["data"]["password"].take()),
        ("secret/s\n".into(), json!("bmV3"))
    );
}

#[test]
fn an_undo_that_is_killed_while_it_recreates_can_be_run_again() {
    let admin = namespace("undo-killed");
    let proxy = HttpProxy::start(&admin);
    let frozen = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "immutable": true, "data": {"k": value}});
    admin.apply("ops", &frozen("old").to_string());
    // An outage is sat out.
    proxy.inject(2, Fault::Status(504), |seen| seen.is_write() && seen.method == "POST");
    recreate(&proxy.client, &frozen("new"), "").ok();
    at_the_create(&proxy, true, |wait, go_on| {
        let running = proxy.client.command("undo --yes").spawn();
        wait();
        running.signal("KILL");
        go_on();
    });
    proxy.client.operand("undo --yes").ok();
    assert_eq!(admin.get("cm a")["data"]["k"], "old");
}

#[test]
fn a_recreate_names_what_its_manifest_leaves_out_and_refuses_a_stale_export() {
    let admin = namespace("left-out");
    admin.apply("helm", &secret(json!({"user": "a", "key": "b"})).to_string());
    recreate(&admin, &secret(json!({"user": "c"})), "").exits(2).says(".data.key (").says("not in the replacement");
    let mut export = admin.get("secret s");
    export["data"]["user"] = "Yw==".into();
    admin.kubectl("label secret s a=b").ok();
    recreate(&admin, &export, "--force").exits(2).says("has changed since the manifest was exported");
    let keeper = Plane::shared().user_in(&admin.namespace, "[{apiGroups: [''], resources: [secrets], resourceNames: [s], verbs: [get, delete]}, {apiGroups: [''], resources: [secrets], verbs: [create]}]");
    recreate(&keeper, &secret(json!({"user": "c", "key": "b"})), "").exits(2).says("its copy cannot be kept");
}

#[test]
fn a_service_keeps_its_address_and_node_ports() {
    let admin = namespace("node-ports");
    let service = |more: Value| {
        let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"},
            "spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [{"name": "a", "port": 80}]}});
        json_patch::merge(&mut service["spec"], &more);
        service
    };
    let known = || {
        let spec = admin.get("svc s")["spec"].take();
        [spec["ports"][0]["nodePort"].clone(), spec["healthCheckNodePort"].clone(), spec["clusterIP"].clone()]
    };
    admin.apply("ops", &service(json!({})).to_string());
    let before = known();
    recreate(&admin, &service(json!({"loadBalancerClass": "a.io/one"})), "").ok().never_says("New node ports");
    assert_eq!(known(), before);
    let ports = json!([{"name": "a", "port": 80, "nodePort": before[0]}, {"name": "b", "port": 81}]);
    let run = recreate(&admin, &service(json!({"loadBalancerClass": "a.io/two", "ports": ports})), "").ok();
    run.says(&format!("New node ports: {}.", admin.get("svc s")["spec"]["ports"][1]["nodePort"]));
    admin.operand("undo --yes").ok();
    assert_eq!(known(), before);
}

#[test]
fn a_pod_gets_a_claim_of_its_own_or_is_not_recreated() {
    let admin = namespace("ephemeral");
    let pod = |argument: &str| {
        let volume = json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"},
            "spec": {"containers": [{"name": "a", "image": "a:1", "args": [argument]}], "volumes": [volume]}})
    };
    let has_claim = || {
        let owner = admin.kubectl("get pvc p-data -o jsonpath={.metadata.ownerReferences[0].uid}").stdout;
        admin.get("pod p")["metadata"]["uid"] == *owner
    };
    eventually("the account", || admin.kubectl("get sa default").code == 0);
    admin.apply("ops", &pod("old").to_string());
    eventually("its claim", has_claim);
    let refusal = recreate(&admin, &pod("new"), "").exits(2).says("PersistentVolumeClaim p-data would be deleted");
    assert_eq!(refusal.stdout.matches("  Loss ").count(), 1, "{}", refusal.stdout);
    recreate(&admin, &pod("new"), "--force").ok();
    eventually("a claim of its own", has_claim);
}

#[test]
fn a_restored_claim_and_a_restored_volume_bind_again() {
    let admin = namespace("rebind");
    let pv = format!("pv/{}", admin.namespace);
    let mut data = claim("data");
    data["spec"]["storageClassName"] = admin.namespace.clone().into();
    let phase = |name: &str| admin.get(name)["status"]["phase"].take();
    admin.apply("ops", &volume(&admin).to_string());
    eventually("the volume", || phase(&pv) == "Available");
    admin.apply("ops", &data.to_string());
    eventually("the binding", || phase("pvc/data") == "Bound");
    admin.write("dump.json", admin.get(&format!("pvc/data {pv}")).to_string());
    let restore = |name: &str| admin.operand(&format!("repair restore {name} --recording dump.json --yes"));

    admin.kubectl("delete pvc/data").ok();
    eventually("the release", || phase(&pv) == "Released");
    follow_hint(&admin, &restore("pvc/data").exits(2).says("would not bind")).ok();
    restore("pvc/data").ok();
    eventually("the second binding", || phase("pvc/data") == "Bound");

    admin.kubectl(&format!("delete pvc/data {pv}")).ok();
    restore("pvc/data --dry-run").ok().says("asks for a new volume");
    restore(&pv).ok();
    restore("pvc/data").ok();
    eventually("the third binding", || phase("pvc/data") == "Bound");
}

#[test]
fn a_recreate_does_not_cut_a_service_from_its_backends_or_you_from_your_rights() {
    let admin = namespace("cut-off");
    let service = |name: &str, spec: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    let headless = json!({"clusterIP": "None", "ports": [{"port": 80}]});
    admin.apply("ops", &service("a", json!({"selector": {"app": "a"}, "ports": [{"port": 80}]})).to_string());
    recreate(&admin, &service("a", headless.clone()), "").exits(2).says(".spec.selector (");
    admin.apply("ops", &service("b", json!({"ports": [{"port": 80}]})).to_string());
    admin.apply("ops", "{apiVersion: v1, kind: Endpoints, metadata: {name: b}}");
    recreate(&admin, &service("b", headless), "").exits(2).says("Endpoints b would be deleted");

    let rules = "[{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: [get, create, delete, bind]}]";
    let user = Plane::shared().user_in(&admin.namespace, rules);
    let mut binding = admin.get("rolebindings")["items"][0].take();
    binding["roleRef"]["name"] = "other".into();
    recreate(&user, &binding, "--force").exits(2).says("would go with the delete");
}
