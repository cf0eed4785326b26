use proptest::prelude::*;
use serde_json::{Value, json};

use super::text::{Hunk, LinePieces, hunks};
use super::*;
use crate::model::fields::{ListKeys, Segment};

fn check(before: Value, after: Value, expected: &[&str]) {
    let found = changes(&before, &after, &ListKeys::of([&before]));
    assert_eq!(found.iter().map(|change| change.path.to_string()).collect::<Vec<_>>(), expected);
}

#[test]
fn an_inserted_item_does_not_disturb_the_others() {
    let env = |names: &[&str]| json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    check(env(&["a", "c"]), env(&["a", "b", "c"]), &[r#".env[name="b"]"#]);
    check(env(&["a", "c"]), env(&["c", "a"]), &[".env"]);
    check(env(&["a", "a"]), env(&["a", "b"]), &[".env[1].name"]);
}

#[test]
fn labels_change_by_key_and_bookkeeping_never() {
    let after = json!({"metadata": {"resourceVersion": "2", "labels": {"a": "1", "b": "2"}}});
    check(json!({"metadata": {"resourceVersion": "1"}}), after, &[".metadata.labels.a", ".metadata.labels.b"]);
}

fn object() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from), "[xy]".prop_map(Value::from)];
    let value = leaf.prop_recursive(3, 24, 4, |inner| {
        let named = prop::collection::btree_map("[p-s]", inner.clone(), 0..4).prop_map(|items| {
            items.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>()
        });
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            named.prop_shuffle().prop_map(Value::from),
            prop::collection::btree_map("[ab]", inner, 0..3).prop_map(Value::from_iter),
        ]
    });
    prop::collection::btree_map("[ab]", value, 1..3).prop_map(Value::from_iter)
}

/// Makes one change. Added items go to the end of their list.
fn make(change: &Change, value: &mut Value) {
    let (parent, last) = (change.path.parent().unwrap(), change.path.last().unwrap());
    match (&change.delta, parent.get_mut(value).unwrap(), last) {
        (Delta::Changed { after, .. }, parent, _) => *last.get_mut(parent).unwrap() = after.clone(),
        (Delta::Added(after), Value::Array(items), _) => items.push(after.clone()),
        (Delta::Added(after), parent, Segment::Field(name)) => parent[name] = after.clone(),
        (Delta::Removed(_), Value::Array(items), _) => drop(items.remove(last.position(items).unwrap())),
        (Delta::Removed(_), Value::Object(fields), Segment::Field(name)) => drop(fields.remove(name)),
        (delta, ..) => assert!(matches!(delta, Delta::Reordered { .. })),
    }
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn making_the_changes_leaves_nothing_to_change_but_order(before in object(), after in object()) {
        let keys = ListKeys::default();
        let found = changes(&before, &after, &keys);
        prop_assert_eq!(found.is_empty(), before == after);
        let mut made = before.clone();
        for change in found.iter().filter(|change| !matches!(change.delta, Delta::Reordered { .. })) {
            prop_assert_eq!((change.before(), change.after()), (change.path.get(&before), change.path.get(&after)));
            make(change, &mut made);
        }
        let is_order = |change: &Change| matches!(change.delta, Delta::Reordered { .. });
        prop_assert!(changes(&made, &after, &keys).iter().all(is_order));
    }

    #[test]
    fn the_way_back_has_the_same_paths(before in object(), after in object()) {
        let paths = |a, b| changes(a, b, &ListKeys::default()).into_iter().map(|change| change.path).collect::<std::collections::BTreeSet<_>>();
        prop_assert_eq!(paths(&before, &after), paths(&after, &before));
    }

    #[test]
    fn hunks_spell_the_new_text_from_the_old(before in "([abé] ?[abé]?\n){0,16}", edit in "([abé] ?c?\n){0,2}", at in 0..16usize) {
        let old: Vec<_> = before.lines().collect();
        let new: Vec<_> = old.iter().copied().take(at).chain(edit.lines()).chain(old.iter().copied().skip(at + 1)).collect();
        let joined = |words: &LinePieces| words.iter().map(|(word, _)| *word).collect::<String>();
        let (mut left, mut right) = (Vec::<String>::new(), Vec::<String>::new());
        for hunk in hunks(&old, &new) {
            let same = match hunk {
                Hunk::Skipped(lines) => old[left.len()..][..lines].to_vec(),
                Hunk::Same(line) => vec![line],
                Hunk::Changed { before, after } => {
                    left.extend(before.iter().map(joined));
                    right.extend(after.iter().map(joined));
                    continue;
                }
            };
            left.extend(same.iter().map(|line| (*line).to_owned()));
            right.extend(same.iter().map(|line| (*line).to_owned()));
        }
        prop_assert_eq!(left, old);
        prop_assert_eq!(right, new);
    }
}
