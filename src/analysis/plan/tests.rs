use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::patch::{Lock, Patch};
use super::patch_goal::{PatchGoal, Setting};
use super::*;
use crate::model::object::Object;

fn object(spec: Value) -> Value {
    json!({"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a", "uid": "u", "resourceVersion": "7"}, "spec": spec})
}

/// Small enough for two of them to have much in common, with keyed lists, plain lists and awkward keys.
fn spec() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(0..3).prop_map(Value::from), "[a<&\u{2028}]{0,2}".prop_map(Value::from)];
    leaf.prop_recursive(3, 24, 4, |inner| {
        let named = |items: Vec<(u8, Value)>| {
            let mut seen = std::collections::HashSet::new();
            items
                .into_iter()
                .filter(|(name, _)| seen.insert(*name))
                .map(|(name, v)| json!({"name": name, "v": v}))
                .collect()
        };
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((0..5u8, inner.clone()), 0..5).prop_map(named),
            prop::collection::btree_map("a|a/~b|data", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn patched(object: &Value, body: &str) -> Option<Value> {
    let mut object = object.clone();
    let operations: Vec<Value> = serde_json::from_str(body).unwrap();
    // The server lets an absent key pass for null.
    let is_vacuous = |it: &Value| {
        it["value"].is_null() && it["op"] == "test" && object.pointer(it["path"].as_str().unwrap()).is_none()
    };
    let operations: Value = operations.into_iter().filter(|operation| !is_vacuous(operation)).collect();
    json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(operations).unwrap())
        .ok()
        .map(|()| object)
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn a_patch_reaches_its_target_under_either_lock(live in spec(), target in spec()) {
        let (live, target) = (object(live), object(target));
        let patch = Patch::between(&live, &target);
        for body in [patch.body(&live, Lock::Version).unwrap(), patch.body(&live, Lock::Values).unwrap(), patch.portable().to_string()] {
            prop_assert_eq!(patched(&live, &body), Some(target.clone()));
        }
    }

    #[test]
    fn a_lock_on_values_fails_if_any_of_them_has_changed(live in spec(), target in spec(), other in spec()) {
        let (live, other) = (object(live), object(other));
        let patch = Patch::between(&live, &object(target));
        prop_assert!(patch.fits_both(&live, &other) || patched(&other, &patch.body(&live, Lock::Values).unwrap()).is_none());
    }

    #[test]
    fn an_edit_carries_over_exactly_and_keeps_the_rest(shown in spec(), edited in spec()) {
        let [shown, edited] = [shown, edited].map(object);
        let moved_on = |object: &Value| json!({"status": 1}).as_object().unwrap().clone().into_iter().chain(object.as_object().unwrap().clone()).collect::<Value>();
        let rebased = edit::rebase(&shown, &edited, &moved_on(&shown), |_| true).unwrap();
        prop_assert_eq!((rebased.target, rebased.overtaken), (moved_on(&edited), Vec::new()));
    }

    #[test]
    fn an_untouched_editor_asks_for_nothing(spec in spec()) {
        let shown = Arc::new(Object::from_value(&object(json!({"a": spec, "b": 1.0, "c": "yes"}))).unwrap());
        prop_assert!(editor::read(&shown, &editor::text(&shown)).unwrap().is_none());
    }
}

#[track_caller]
fn check_losses(live: Value, kind: PatchType, patch: Value, lost: &[&str]) {
    let (live, patch) = (object(live), if kind == PatchType::Json { patch } else { json!({"spec": patch}) });
    let draft = PatchGoal::Patch { kind, patch: Arc::new(patch) }.draft(&live, Setting::default()).unwrap();
    let losses = losses::unnamed(&live, &draft.target, &draft.target, &draft.named);
    assert_eq!(losses.iter().map(|loss| loss.field.as_ref().unwrap().to_string()).collect::<Vec<_>>(), lost);
}

#[test]
fn only_what_a_patch_does_not_name_is_a_loss() {
    use PatchType::{Json, Merge, Strategic};
    let items = || json!({"l": [{"name": "a", "x": 1}, {"name": "b"}]});
    check_losses(items(), Merge, json!({"l": [{"name": "a"}]}), &[r#".spec.l[name="a"].x"#, r#".spec.l[name="b"]"#]);
    check_losses(items(), Merge, json!({"l": [{"name": "b"}, {"name": "a", "x": 2}]}), &[]);
    check_losses(items(), Merge, json!({"l": null}), &[]);
    check_losses(items(), Merge, json!({"l": "text"}), &[".spec.l"]);
    check_losses(items(), Strategic, json!({"l": [{"$patch": "replace"}, {"name": "c"}]}), &[]);
    check_losses(items(), Json, json!([{"op": "remove", "path": "/spec/l/0"}]), &[]);
    check_losses(
        items(),
        Json,
        json!([{"op": "replace", "path": "/spec/l/0", "value": {"name": "a"}}]),
        &[r#".spec.l[name="a"].x"#],
    );
    check_losses(json!({"l": ["a", "b"]}), Merge, json!({"l": ["a", "c"]}), &[]);
    check_losses(json!({"l": ["a"]}), Merge, json!({"l": ["c"]}), &[".spec.l[0]"]);
    check_losses(
        json!({"l": [{"k": 1, "x": 1}, {"k": 2}]}),
        Merge,
        json!({"l": [{"k": 1}, {"k": 2}]}),
        &[".spec.l[0].x"],
    );
}

#[test]
fn an_object_that_cannot_be_locked_is_not_written() {
    for version in [json!(""), json!("0"), Value::Null] {
        let mut live = object(json!(1));
        live["metadata"]["resourceVersion"] = version;
        assert!(Patch::between(&live, &object(json!(2))).body(&live, Lock::Version).is_err());
    }
}

#[test]
fn a_refused_edit_reopens_with_one_reason_on_the_right_line() {
    let shown = Arc::new(Object::from_value(&object(json!({"size": 1}))).unwrap());
    let broken = editor::text(&shown).replace("size: 1", "size: *nothing");
    let error = editor::read(&shown, &broken).unwrap_err();
    let reopened = editor::reopened(&editor::reopened(&broken, &WriteError::new("one\ntwo")), &error);
    let line = reopened.lines().position(|line| line.contains("*nothing")).unwrap() + 1;
    assert_eq!(reopened, format!("#! {error}\n{broken}"));
    assert!(error.message.starts_with(&format!("line {line}:")), "{error}");
    assert!(editor::read(&shown, &reopened.replace("*nothing", "2")).unwrap().is_some());
}

#[test]
fn a_typed_value_keeps_the_type_of_its_field() {
    let shown = Arc::new(Object::from_value(&object(json!({"text": "1", "number": 1, "empty": ""}))).unwrap());
    let read = |field: &str, typed: &str| match editor::read_field(
        &shown,
        &format!(".spec.{field}").parse().unwrap(),
        typed,
    ) {
        Ok(Intent::Set { value, .. }) => value,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        [read("text", "2"), read("text", "no"), read("number", "2")],
        [json!("2"), json!("no"), json!(2)].map(Some)
    );
    assert_eq!((read("text", " "), read("empty", "\"\"")), (None, Some(json!(""))));
}
