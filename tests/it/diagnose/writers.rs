//! Where each rule about writers draws its line, on a watch and in an audit log.

use kubectl_operand::model::object::{GroupKind, ObjectKey};

use serde_json::{Value, json};

use super::rules::{operator, thing};
use super::scene::Scene;

/// The alarms after ten versions of a Thing, a second apart.
fn watched(parts: impl Fn(i64) -> Value) -> Vec<String> {
    let version = |turn: i64| {
        let mut thing = parts(turn);
        (thing["apiVersion"], thing["kind"]) = ("x.example/v1".into(), "Thing".into());
        for (key, value) in [("name", "t"), ("namespace", "a"), ("uid", "t"), ("resourceVersion", &turn.to_string())] {
            thing["metadata"][key] = value.into();
        }
        thing
    };
    let mut scene = Scene::new(&[version(0)]);
    (1..=10).for_each(|turn| scene.change(1000, &version(turn)));
    scene.verdicts()
}

#[test]
fn a_loop_is_told_from_progress_by_what_its_writes_bring() {
    let loops = |pause: i64, field: &str, value: &dyn Fn(i64) -> Value| {
        let version = |turn: i64| {
            let entry = json!({"manager": "op", "operation": "Update", "subresource": "status", "fieldsV1": {"f:status": {format!("f:{field}"): {}}}});
            let metadata = json!({"name": "t", "namespace": "a", "uid": "t", "resourceVersion": turn.to_string(), "managedFields": [entry]});
            json!({"apiVersion": "x.example/v1", "kind": "Thing", "metadata": metadata, "status": {field: value(turn)}})
        };
        let mut scene = Scene::new(&[version(0)]);
        (1..10).for_each(|turn| scene.change(pause, &version(turn)));
        scene.verdicts() == ["hot-loop Thing/t"]
    };
    let time = |turn| json!(format!("checked at 2030-01-01T12:00:{turn:02}Z"));
    assert!(loops(1000, "message", &time));
    assert!(!loops(10_000, "message", &time), "a heartbeat");
    assert!(loops(200, "lastSync", &|turn| json!(1_893_499_200 + turn)));
    assert!(loops(200, "reconciles", &|turn| json!(turn)));
    assert!(loops(200, "note", &|turn| json!(["a", "b"][turn as usize % 2])));
    assert!(loops(200, "note", &|turn| json!(format!("request id 0a1b2c3d4e5f6a7{turn}"))));
    assert!(!loops(200, "bytesDone", &|turn| json!(1_500_000_000 + turn)));
    assert!(!loops(200, "connections", &|turn| json!(turn % 2)));
    assert!(!loops(200, "step", &|turn| json!(format!("copied {turn} of 10"))));
}

#[test]
fn an_autoscaler_that_goes_up_and_down_is_no_loop() {
    let by = |subresource: Value| {
        let entry = json!({"manager": "m", "operation": "Update", "subresource": subresource, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        watched(|turn| json!({"metadata": {"managedFields": [entry]}, "spec": {"replicas": 2 + turn % 2}}))
    };
    assert_eq!(by(Value::Null), ["hot-loop Thing/t"]);
    assert!(by("scale".into()).is_empty());
}

#[test]
fn a_request_that_its_controller_answers_is_neither_dropped_nor_fought_over() {
    let set_by = |operation: &str| {
        watched(|turn| {
            let answered = format!("2030-01-01T12:00:{:02}Z", turn / 2);
            let controller = json!({"manager": "op", "operation": "Update", "time": answered, "fieldsV1": {"f:status": {"f:done": {}}}});
            let asker = json!({"manager": "ui", "operation": operation, "fieldsV1": {"f:metadata": {"f:annotations": {"f:refresh": {}}}}});
            let metadata = match turn % 2 {
                0 => json!({"managedFields": [controller]}),
                _ => json!({"managedFields": [controller, asker], "annotations": {"refresh": "now"}}),
            };
            json!({"metadata": metadata, "status": {"done": turn / 2}})
        })
    };
    assert!(set_by("Update").is_empty());
    assert!(!set_by("Apply").is_empty());
}

/// ConfigMap `c`, whose manager `op` last changed it at this time.
fn written(operation: &str, time: &str) -> Scene {
    Scene::of(&format!(
        "{{apiVersion: v1, kind: ConfigMap, data: {{a: b}}, metadata: {{name: c, managedFields: [
  {{manager: op, operation: {operation}, time: '2030-01-01T{time}Z', fieldsV1: {{'f:data': {{'f:a': {{}}}}}}}}]}}}}"
    ))
}

#[test]
fn an_audit_log_shows_a_fight_only_between_writers_that_change_something() {
    let (rivals, copies) = ([("one", "op"), ("other", "sync")], [("old", "op"), ("new", "op")]);
    let fight = ["field-fight ConfigMap/c"];
    assert_eq!(written("Apply", "11:59:59").audited(&rivals, 12).verdicts(), fight);
    assert_eq!(written("Update", "11:59:59").audited(&copies, 12).verdicts(), fight);
    assert!(written("Apply", "11:59:59").audited(&rivals, 4).verdicts().is_empty());
    assert!(written("Apply", "09:00:00").audited(&rivals, 12).verdicts().is_empty());
    assert!(written("Update", "09:00:00").audited(&rivals, 12).verdicts().is_empty());
}

#[test]
fn an_audit_log_shows_a_loop_and_names_its_author() {
    let scene = written("Update", "11:59:59").audited(&[("robot", "op")], 40);
    assert_eq!(scene.verdicts(), ["hot-loop ConfigMap/c"]);
    let key = ObjectKey::new(GroupKind::core("ConfigMap"), Some("a"), "c");
    let text = super::timeline::told(&scene, key).concat();
    assert!(text.contains("patch by robot as op (audit log), 40 times"), "{text}");
}

#[test]
fn a_few_lost_locks_are_no_fault_if_a_write_got_through_between_them() {
    let is_blamed = |answered: &str, times: &[&str]| {
        let error = r#"Operation cannot be fulfilled on things.x.example "t": the object has been modified; please apply your changes to the latest version and try again"#;
        let scene = Scene::of(&(operator(1, "--x", "11:59:58") + &thing("t", 1, "11:59:40", answered)));
        scene.logging(error, times).verdicts().contains(&"write-conflict Thing/t".to_owned())
    };
    let few = ["11:57:00", "11:58:30", "11:59:45"];
    assert!(is_blamed("11:00:00", &few));
    assert!(!is_blamed("11:58:00", &few));
    // An operator may get its status written while its other write is lost each time.
    let many = ["11:57:00", "11:58:30", "11:59:00", "11:59:10", "11:59:20", "11:59:30", "11:59:40", "11:59:45"];
    assert!(is_blamed("11:58:00", &many));
}
