//! What the first screens put in front of someone on call, and what they fold away.

use serde_json::{Value, json};

use super::object;
use crate::support::{Client, Terminal, key, tests_path};

const NAMESPACES: [&str; 3] = ["east", "north", "west"];

fn owned(parent: &Value, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let (namespace, meta) = (parent["metadata"]["namespace"].as_str().unwrap(), &parent["metadata"]);
    let mut child = object(api_version, kind, namespace, name, rest);
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": parent["apiVersion"], "kind": parent["kind"],
        "name": meta["name"], "uid": meta["uid"], "controller": true}]);
    child
}

/// A Store with four healthy Pods, an old ReplicaSet, and a fifth Pod that crashes.
fn crashing_store(namespace: &str) -> Vec<Value> {
    let ready =
        |status: &str| json!([{"type": "Ready", "status": status, "lastTransitionTime": "2030-01-01T12:00:00Z"}]);
    let store = object("db.example/v1", "Store", namespace, "db", json!({"status": {"conditions": ready("True")}}));
    let scale = |wanted: u8, ready: u8| json!({"spec": {"replicas": wanted}, "status": {"replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready}});
    let deployment = owned(&store, "apps/v1", "Deployment", "db", scale(5, 4));
    let new = owned(&deployment, "apps/v1", "ReplicaSet", "db-new", scale(5, 4));
    let spec = json!({"containers": [{"name": "main", "envFrom": [{"secretRef": {"name": "login"}}]}]});
    let pod = |number: u8| {
        let container = match number {
            4 => json!({"name": "main", "ready": false, "restartCount": 9,
                "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}}}),
            _ => json!({"name": "main", "ready": true, "state": {"running": {}}}),
        };
        let conditions = ready(if number == 4 { "False" } else { "True" });
        let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]});
        owned(&new, "v1", "Pod", &format!("db-new-{number}"), json!({"spec": spec, "status": status}))
    };
    let others = [
        owned(&store, "v1", "ConfigMap", "settings", json!({})),
        owned(&deployment, "apps/v1", "ReplicaSet", "db-old", scale(0, 0)),
        object("v1", "Secret", namespace, "login", json!({"data": {"word": "c3Vuc2hpbmUtZm9yZXZlcg=="}})),
    ];
    (0..5).map(pod).chain(others).chain([store, deployment, new.clone()]).collect()
}

/// Three such Stores, a kind of the same name in another group, and a workload that nothing ties to them.
fn open(user: &Client, words: &str) -> Terminal {
    let mut items: Vec<_> = NAMESPACES.into_iter().flat_map(crashing_store).collect();
    let running = json!({"spec": {"replicas": 1}, "status": {"replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}});
    items.push(object("apps/v1", "Deployment", "tools", "keeper", running));
    let later = json!({"metadata": {"creationTimestamp": "2030-01-01T15:00:00Z"}});
    items.push(object("shop.example/v1", "Store", "mall", "corner", later));
    user.write("dump/all.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    for namespace in NAMESPACES {
        let logs = format!("dump/namespaces/{namespace}/pods/db-new-4/main/main/logs");
        user.write(&format!("{logs}/previous.log"), "starting\ngiving up on sunshine-forever\n");
        user.write(&format!("{logs}/current.log"), "starting again\n");
    }
    user.command(&format!("--from dump -A {words}")).terminal(80, 24)
}

#[test]
fn one_cause_is_one_line_that_leads_to_its_places_their_trouble_and_its_log() {
    let user = Client::offline();
    let ui = open(&user, "");
    ui.wait_for("✗ Store.db.example east/db and 2 more ▸").wait_for("built-in kinds");
    assert!(!ui.text().contains("ConfigMap") && !ui.text().contains("west"), "{}", ui.text());
    ui.has_row(&["✗ Store.db.example", "3 failing"]).wait_for("Store.shop.example");

    ui.keys(" ").wait_for("west/db").keys(&format!("jj{}", key::ENTER)).wait_gone("Overview").wait_for("Failing.");
    ui.has_row(&["Chain", "Store.db.example north/db"]).wait_for("→ Deployment north/db");
    let place = |text: &str| ui.text().find(text).unwrap_or_else(|| panic!("no {text} in {}", ui.text()));
    assert!(place("Chain") < place("Next") && place("Next") < place("Evidence"));
    assert!(!ui.text().contains("Family"), "Why has the whole width");

    ui.keys(key::TAB).has_row(&["Deployment db", "▸1 old ReplicaSet"]).has_row(&["db-new", "▸4 Pods"]);
    assert!(place("Pod db-new-4") < place("ConfigMap settings") && !ui.text().contains("db-new-0"));
    ui.keys("j ").wait_for("db-old").keys(" ").wait_gone("db-old");
    ui.keys(&format!("/new-2{}", key::ENTER)).wait_for("db-new-0").keys(key::ESC).wait_gone("db-new-0");
    ui.keys("c").wait_for("Copied db-new-2");

    ui.seek("Deployment db").keys("5").wait_for("db-new-4/main, previous run (1 of").wait_for("giving up on <masked");
    ui.keys("s").wait_for("starting again").keys("sssss").wait_for("No operator was found");
    assert!(!String::from_utf8_lossy(&ui.output()).contains("sunshine"));
}

#[test]
fn the_overview_heeds_the_named_operator_and_why_folds_what_was_not_checked() {
    let user = Client::offline();
    let ui = open(&user, "--operator tools/keeper");
    ui.has_row(&["keeper", "1/1"]).command("ns").wait_for("mall").keys(&format!("west{}", key::ENTER));
    ui.wait_for("✗ Store.db.example west/db:")
        .keys(key::ENTER)
        .wait_for("Failing.")
        .keys("G")
        .wait_for("▸ Not checked");
    ui.keys(" ").wait_for("▾ Not checked").wait_for("limitranges").keys(key::ESC).wait_for("Overview");
}

#[test]
fn a_fault_of_a_crd_takes_its_kinds_tick_and_opens_where_it_can_be_fixed() {
    let fixture = tests_path("cases/crd-behind-helm-release/fixture.jsonl.gz");
    let ui = Client::offline().command("-A --from").args([fixture.to_str().unwrap()]).terminal(80, 24);
    ui.wait_for("help").command("ns all").wait_for("Enter why").has_row(&["· Archive", "says ready"]);
    ui.keys(key::ENTER).wait_for("[6 CRD]").wait_for("schema-mismatch").wait_for("F fix");
}

/// Each is the only one of its kind, in a dump whose lists are whole.
fn overview_of(user: &Client, items: &[Value]) -> Terminal {
    for item in items {
        let kind = item["kind"].as_str().unwrap();
        let group = item["apiVersion"].as_str().unwrap().split_once('/').map_or("core", |(group, _)| group);
        let list = json!({"apiVersion": item["apiVersion"], "kind": format!("{kind}List"), "items": [item]});
        user.write(&format!("dump/namespaces/lab/{group}/{}s.yaml", kind.to_lowercase()), list.to_string());
    }
    user.command("--from dump -A").terminal(200, 24)
}

fn saying(kind: &str, name: &str, status: Value) -> Value {
    object("batch.example/v1", kind, "lab", name, json!({"status": status}))
}

#[test]
fn a_missing_resource_is_not_counted_as_a_failing_one() {
    let user = Client::offline();
    let failed = json!({"type": "Ready", "status": "False", "reason": "Error", "message": r#"Pool "gone" not found"#});
    let run = saying("Task", "nightly", json!({"conditions": [failed]}));
    let other = saying("Pool", "spare", json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    let ui = overview_of(&user, &[run, other]);
    ui.wait_for("✗ Task lab/nightly: Pool gone does not exist");
    ui.has_row(&["✗ Task", "1 failing"]).has_row(&["· Pool", "says ready"]);
}

#[test]
fn the_overview_points_to_the_why_of_a_resource_that_waits_in_a_queue() {
    let user = Client::offline();
    let message = "insufficient unused quota for cpu in flavor default";
    let waiting = json!({"type": "Progressing", "status": "True", "reason": "Pending", "message": message,
        "lastTransitionTime": "2030-01-01T12:00:00Z"});
    let clock =
        object("v1", "ConfigMap", "lab", "c", json!({"metadata": {"creationTimestamp": "2030-01-01T15:00:00Z"}}));
    let ui = overview_of(&user, &[saying("Task", "nightly", json!({"conditions": [waiting]})), clock]);
    ui.wait_for("Its own Why may give the reason: kubectl operand why task.batch.example/nightly -n lab");
    assert!(!ui.text().contains("No cause"), "{}", ui.text());
    let own = user.operand("why task.batch.example/nightly -n lab --from dump -o json").exits(1).json();
    assert!(own["findings"][0]["summary"].to_string().contains(message), "{own}");
}
