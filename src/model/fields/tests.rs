use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::seeded;

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![
        (0..3).prop_map(Value::from),
        "[a\"\\],=é]{0,2}".prop_map(Value::from),
        any::<bool>().prop_map(Value::from)
    ]
}

fn any_path(names: &'static str) -> impl Strategy<Value = FieldPath> {
    let segment = prop_oneof![
        4 => names.prop_map(Segment::Field),
        1 => (0..2usize).prop_map(Segment::Index),
        1 => scalar().prop_map(|value| Segment::Member(Scalar::new(value))),
        1 => prop::collection::btree_map("[kl]", scalar(), 1..3).prop_map(Segment::key),
    ];
    prop::collection::vec(segment, 1..4).prop_map(FieldPath::from_iter)
}

fn paths() -> impl Strategy<Value = BTreeSet<FieldPath>> {
    prop::collection::btree_set(any_path("a|b|\\.|f:x"), 0..12)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn sets_behave_as_sets_of_paths(a in paths(), b in paths()) {
        let (x, y): (FieldSet, FieldSet) = (a.iter().collect(), b.iter().collect());
        prop_assert_eq!(x.paths(), a.iter().cloned().collect::<Vec<_>>());
        prop_assert_eq!(x.union(&y), a.union(&b).collect());
        prop_assert_eq!(x.intersection(&y), a.intersection(&b).collect());
        prop_assert_eq!(x.difference(&y), a.difference(&b).collect());
        prop_assert_eq!(x.within(&y), a.iter().filter(|path| b.iter().any(|root| path.starts_with(root))).collect());
    }

    #[test]
    fn fields_v1_round_trips(paths in paths()) {
        let set: FieldSet = paths.iter().collect();
        prop_assert_eq!(FieldSet::from_fields_v1(&set.to_fields_v1()), Ok(set));
    }

    #[test]
    fn paths_round_trip(path in any_path("[a-c/_-]{1,3}")) {
        prop_assert_eq!(path.to_string().parse(), Ok(path));
    }

    #[test]
    fn any_text_parses_or_is_refused(text in "[\\[\\].=,\"\\\\a1é{}:fkvi]{0,16}") {
        if let Ok(path) = text.parse::<FieldPath>() {
            let rejoined = path.rejoined(&json!({"a": {"a.a": 1}}));
            prop_assert!(rejoined.segments().len() <= path.segments().len());
        }
        if let Ok(set) = FieldSet::from_fields_v1(&json!({ text: {} })) {
            prop_assert!(set.paths().len() <= 1);
        }
    }
}

fn holders(object: &Value, at: &str) -> Vec<String> {
    Ownership::of(object).holders(&path(at)).iter().map(|entry| entry.manager.name.clone()).collect()
}

#[test]
fn a_leaf_covers_an_atomic_value_but_not_defaults_in_a_container() {
    let object = json!({
        "metadata": {"managedFields": [
            {"manager": "a", "operation": "Apply", "fieldsV1": {"f:spec": {"f:selector": {}, "f:strategy": {}, "f:args": {}}}},
            {"manager": "bad", "operation": "Apply", "fieldsV1": {"k:{": {}}},
        ]},
        "spec": {"selector": {"app": "x"}, "strategy": {"type": "Recreate"}, "args": ["-v"]},
    });
    assert_eq!(holders(&object, ".spec.selector.app"), ["a"]);
    assert_eq!(holders(&object, ".spec.args[0]"), ["a"]);
    assert!(holders(&object, ".spec.strategy.type").is_empty());
    assert_eq!(Ownership::of(&object).malformed(), 1);
}

#[test]
fn a_key_matches_an_item_that_leaves_its_default_out() {
    let ports = json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "name": "tcp"}]});
    assert_eq!(path(r#".ports[port=53,protocol="TCP"].name"#).get(&ports), Some(&json!("tcp")));
}

#[test]
fn dotted_names_are_joined_again() {
    let joined = path(".metadata.labels.app.kubernetes.io/name").rejoined(&json!({}));
    assert_eq!(joined, FieldPath::of(["metadata", "labels", "app.kubernetes.io/name"]));
    assert_eq!(path("data.a.conf").rejoined(&json!({"data": {"a.conf": ""}})), FieldPath::of(["data", "a.conf"]));
}

#[test]
fn an_item_of_a_long_list_is_found_as_a_search_finds_it() {
    let key = |port: u32| format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#);
    let named = FieldSet::from_fields_v1(&(0..60).map(|port| (key(port), json!({}))).collect()).unwrap();
    for odd in [json!({"port": 50, "protocol": "UDP"}), json!({"port": 3, "twin": true}), json!({"protocol": "TCP"})] {
        let list: Value = (0..40).map(|port| json!({"port": port})).chain([odd]).collect();
        let found = children(&named, &list);
        named.children().for_each(|(segment, _)| assert_eq!(found(segment), segment.get(&list), "{segment}"));
    }
}
