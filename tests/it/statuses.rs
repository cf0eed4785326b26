//! What `tree` and `why` make of a status, on dumps of made-up kinds.

use serde_json::{Value, json};

use crate::support::{Client, Run};

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message})
}

fn thing(name: &str, status: Value) -> Value {
    json!({"apiVersion": "x.example/v1", "kind": "Thing", "status": status,
        "metadata": {"name": name, "namespace": "a", "uid": name}})
}

fn child(api_version: &str, kind: &str, status: Value) -> Value {
    let owner = json!({"apiVersion": "x.example/v1", "kind": "Thing", "name": "t", "uid": "t", "controller": true});
    json!({"apiVersion": api_version, "kind": kind, "status": status,
        "metadata": {"name": "t-0", "namespace": "a", "uid": "t-0", "ownerReferences": [owner]}})
}

/// A Lease gives a dump its time.
fn clock(time: &str) -> Value {
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"renewTime": time},
        "metadata": {"name": "clock", "namespace": "b", "creationTimestamp": time}})
}

fn run(objects: &[Value], words: &str) -> Run {
    let admin = Client::offline();
    admin.write("dump.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    admin.operand(&format!("--from dump.json {words} -n a -o json"))
}

fn state(objects: &[Value], name: &str) -> Value {
    let tree = run(objects, "tree thing/t").json();
    tree["members"].as_array().unwrap().iter().find(|member| member["name"] == name).unwrap()["health"]["state"].clone()
}

#[track_caller]
fn first_summary(objects: &[Value], words: &str) -> String {
    let report = run(objects, words).exits(1).json();
    let finding = &report["findings"][0];
    let has_no_words = finding["summary"].as_str().unwrap().ends_with("reports NOT_READY.");
    assert_eq!(finding["code"], if has_no_words { "unexplained" } else { "reported-failure" });
    report["findings"][0]["summary"].as_str().unwrap().to_owned()
}

#[test]
fn a_stated_failure_is_reported_in_its_own_words() {
    let reconciled = condition("ReconcileSuccess", "True", "Done", "");
    let statuses = [
        (
            "a hook has failed",
            json!({"health": {"status": "Healthy"}, "operation": {"phase": "Failed"},
                "conditions": [{"type": "SyncError", "message": "a hook has failed"}]}),
        ),
        ("Stalled", json!({"phase": "Stalled", "health": "green"})),
        (
            "shard 2 has no Pod",
            json!({"conditions": [condition("Available", "Degraded", "", "shard 2 has no Pod"), reconciled]}),
        ),
        (
            "nothing serves",
            json!({"conditions": [condition("PoolAvailable", "False", "", "nothing serves"), reconciled]}),
        ),
        ("node b is full", json!({"conditions": [condition("InstallerDegraded", "True", "", "node b is full")]})),
        (
            "the plugin is gone",
            json!({"phase": "Unable to make its objects", "phaseReason": "the plugin is gone",
                "conditions": [condition("Ready", "False", "ThingIsNotReady", "Thing Is Not Ready")]}),
        ),
        ("NOT_READY", json!({"state": "NOT_READY"})),
    ];
    for (words, status) in statuses {
        let objects = [thing("t", status)];
        assert_eq!(state(&objects, "t"), "failed", "{words}");
        let summary = first_summary(&objects, "why thing/t");
        assert!(summary.contains(words), "{summary}");
    }
}

#[test]
fn health_work_and_rest_raise_no_alarm() {
    let statuses = [
        (
            "ready",
            json!({"conditions": [condition("Ready", "True", "", ""), condition("Failed", "False", "NoErrors", "")]}),
        ),
        ("progressing", json!({"conditions": [condition("NotReady", "True", "Creating", "It is being deployed")]})),
        ("progressing", json!({"phase": "ApplyingChanges", "health": "green"})),
        ("unreported", json!({"phase": "Deprovisioned"})),
        ("unreported", json!({"phase": "Hibernated", "conditions": [condition("Ready", "False", "", "")]})),
    ];
    for (expected, status) in statuses {
        let objects = [thing("t", status)];
        assert_eq!(state(&objects, "t"), expected, "{}", objects[0]);
        run(&objects, "why thing/t").exits(0);
    }
}

#[test]
fn not_ready_is_an_alarm_unless_an_update_is_young_and_moving() {
    for status in ["False", "Degraded"] {
        let mut unready =
            condition("Available", status, "PodsNotReady", "pod t-1: containers with unready status: [t]");
        unready["lastTransitionTime"] = "2030-01-01T12:00:00Z".into();
        let resource = thing("t", json!({"conditions": [unready]}));
        let starting = child("batch/v1", "Job", json!({"active": 1}));
        let (soon, late) = (clock("2030-01-01T12:03:00Z"), clock("2030-01-01T12:30:00Z"));
        run(&[resource.clone(), starting.clone(), soon.clone()], "why thing/t").exits(0);
        run(&[resource.clone(), soon], "why thing/t").exits(1).says("PodsNotReady");
        run(&[resource, starting, late], "why thing/t").exits(1).says("PodsNotReady");
    }
}

#[test]
fn a_long_message_shows_its_cause_and_is_kept_whole_as_evidence() {
    let message = "failed to reconcile a part: ".repeat(60) + "the licence ran out";
    let report = run(&[thing("t", json!({"error": message}))], "why thing/t").exits(1).json();
    let summary = report["findings"][0]["summary"].as_str().unwrap();
    assert!(summary.len() <= 500 && summary.ends_with("the licence ran out."), "{summary}");
    assert!(report["findings"][0]["evidence"].to_string().contains(&message));
}

#[test]
fn a_secret_value_at_the_end_of_a_long_message_is_not_shown() {
    let steps = "failed to step: ".repeat(40);
    let quoted = format!(r#"{{"pad":"{}","key":"correct-horse"}}"#, "x".repeat(900));
    let objects = [thing("t", json!({"error": format!("{steps}patch: Invalid value: {quoted}")}))];
    run(&objects, "why thing/t").exits(1).never_says("correct-horse");
    run(&objects, "tree thing/t").ok().never_says("correct-horse");
}

#[test]
fn resources_share_a_finding_only_if_they_say_the_same() {
    let failing = |name, message| thing(name, json!({"conditions": [condition("Ready", "False", "Error", message)]}));
    let objects =
        [failing("one", "one has no licence"), failing("two", "two has no licence"), failing("six", "disk full")];
    let report = run(&objects, "why").exits(1).says("disk full").says("has no licence").json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 2);
}

#[test]
fn a_resize_that_cannot_be_done_is_reported_below_a_ready_resource() {
    let ready = condition("Ready", "True", "", "");
    let pod = json!({"phase": "Running",
        "conditions": [ready, condition("PodResizePending", "True", "Infeasible", "the node has 2 CPUs")]});
    let claim =
        json!({"phase": "Bound", "conditions": [condition("ControllerResizeError", "True", "", "the pool is full")]});
    for (kind, status, words) in
        [("Pod", pod, "the node has 2 CPUs"), ("PersistentVolumeClaim", claim, "the pool is full")]
    {
        let objects = [thing("t", json!({"conditions": [ready]})), child("v1", kind, status)];
        assert_eq!(state(&objects, "t-0"), "failed");
        let summary = first_summary(&objects, "why thing/t");
        assert!(summary.starts_with(kind) && summary.contains(words), "{summary}");
    }
}
