use proptest::prelude::*;
use serde_json::{Value, json};

use super::parts::word_of;
use super::settings::carries;

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(1..9).prop_map(Value::from), "[xy]".prop_map(Value::from), Just(json!(true))];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from),
            prop::collection::btree_map("[a-c]", inner, 1..4).prop_map(Value::from_iter),
        ]
    })
}

/// As an operator or the server adds to what it was given.
fn enriched(value: &Value) -> Value {
    match value {
        Value::Array(items) => [json!("added")].into_iter().chain(items.iter().rev().map(enriched)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| (name.clone(), enriched(field)));
            fields.chain([("added".to_owned(), json!(1))]).collect()
        }
        other => other.clone(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_child_may_have_more_than_the_spec_and_not_less(field in any_value()) {
        let wanted = json!({"field": field});
        prop_assert!(carries(&enriched(&wanted), &wanted));
        prop_assert!(!carries(&wanted, &enriched(&wanted)));
        prop_assert!(!carries(&Value::Null, &wanted));
    }
}

#[test]
fn a_name_keeps_only_its_telling_words() {
    let names = ["entityOperator", "headGroupSpec", "podTemplate", "statefulSet", "small-group", "GPU", ""];
    assert_eq!(names.map(word_of), ["entity-operator", "head", "", "", "small", "gpu", ""]);
}
