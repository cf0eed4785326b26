use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::analysis::store::Catalog;
use crate::model::fields::Ownership;

fn read(text: &str) -> Manifests {
    Manifests::new(&[ManifestFile::new("f", text)], &Catalog::default(), "home")
}

fn places(manifests: &Manifests) -> Vec<String> {
    manifests.iter().map(|manifest| format!("{} at {}", manifest.key, manifest.place())).collect()
}

#[test]
fn lists_are_unwrapped_and_the_last_manifest_of_an_object_counts() {
    let manifests = read(
        "{apiVersion: v1, kind: PodList, items: [{metadata: {name: a}}, {metadata: {name: b, namespace: x}}]}\n\
         ---\n{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: home}}\n---\n{apiVersion: v1, kind: List, items: []}",
    );
    assert_eq!(places(&manifests), ["Pod home/a at f:3", "Pod x/b at f:1"]);
    assert_eq!(manifests.problems()[0].to_string(), "f:1: Pod home/a is defined again at f:3, which counts");
    assert!(!manifests.has_broken());
}

#[test]
fn a_broken_manifest_is_named_with_its_cause() {
    for (text, cause) in [
        ("{apiVersion: v1, metadata: {name: a}}", "has no kind"),
        ("{apiVersion: v1, kind: Pod, metadata: {name: 1}}", "metadata.name must be a string"),
        ("{apiVersion: v1, kind: Pod, metadata: {generateName: a}}", "generateName"),
        ("{apiVersion: v1, kind: Pod, metadata: []}", "has no metadata.name"),
        ("just words", "not a manifest"),
    ] {
        let manifests = read(text).for_writing();
        assert!(manifests.has_broken() && manifests.problems()[0].message.contains(cause), "{text}");
    }
}

#[test]
fn masked_files_keep_their_lines_and_no_secret() {
    let manifests = read(
        "\n{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: hunter2}}\n---\n\n{apiVersion: v1, kind: Pod, metadata: {name: b}}",
    );
    let (_, text) = &manifests.masked_files()[0];
    assert!(!text.contains("hunter2"));
    assert_eq!(places(&read(text)), places(&manifests));
}

#[test]
fn a_manager_that_only_labels_is_not_the_applier() {
    let manifest = json!({"metadata": {"labels": {"team": "a"}}, "data": {"a": "1", "b": "2", "c": "3"}});
    let labeller =
        json!({"manager": "labeller", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:labels": {"f:team": {}}}}});
    for (operation, expected) in [("Apply", Some("operator")), ("Update", None)] {
        let operator = json!({"manager": "operator", "operation": operation, "fieldsV1": {"f:data": {"f:a": {}, "f:b": {}, "f:c": {}}}});
        let ownership = Ownership::of(&json!({"metadata": {"managedFields": [labeller, operator]}}));
        assert_eq!(applier(&manifest, &ownership), expected);
    }
}

#[test]
fn dropping_many_fields_takes_no_time_to_speak_of() {
    let keys =
        |prefix: &str, value: Value| (0..30_000).map(|n| (format!("{prefix}{n}"), value.clone())).collect::<Value>();
    let (kind, body) = (crate::model::object::GroupKind::core("ConfigMap"), json!({"data": {}}));
    for (operation, removed, left_over) in [("Apply", 30_000, 0), ("Update", 0, 30_000)] {
        let entry = json!({"manager": KUBECTL, "operation": operation, "fieldsV1": {"f:data": keys("f:", json!({}))}});
        let live = json!({"metadata": {"managedFields": [entry]}, "data": keys("", json!("a"))});
        let (ownership, defaults) = (Ownership::of(&live), Defaults::new(&kind, None));
        let predictor = predict::Predictor::new(&ownership, Some(KUBECTL), defaults);
        let result = predictor.predict(&live, &body);
        assert_eq!(predictor.changes(&live, &result).len(), removed);
        assert_eq!(leftover_fields::kept(&body, &live, &result, &ownership, KUBECTL, defaults).len(), left_over);
    }
}

fn junk() -> impl Strategy<Value = Value> {
    let names =
        prop::sample::select(vec!["metadata", "annotations", "data", "stringData", "status", "name", "items", "spec"]);
    let leaf = prop_oneof![Just(Value::Null), Just(json!(0)), Just(json!("")), Just(json!("a"))];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(names.clone(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn a_clean_manifest_stays_so_and_does_not_differ_from_itself(manifest in junk(), other in junk()) {
        let key = crate::model::object::ObjectKey::new(crate::model::object::GroupKind::core("Secret"), Some("x"), "a");
        let body = clean(&manifest, &key);
        prop_assert_eq!(&clean(&body, &key), &body);
        prop_assert_eq!(predict::changes_locally(&body, &body, &key.kind), []);
        for change in predict::changes_locally(&clean(&other, &key), &body, &key.kind) {
            prop_assert!(!change.path.is_root());
        }
    }
}
