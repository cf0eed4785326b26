//! Carrying the differences between two versions of an object over to a third.

use serde_json::{Map, Value};

use super::WriteError;
use crate::analysis::diff::edit::Misfit;
pub use crate::analysis::diff::edit::{above_indexes, arrange};
use crate::analysis::diff::{Change, Delta, changes};
use crate::model::fields::{FieldPath, FieldSet, Keying, ListKeys, Segment};
use crate::model::object::items;

pub fn between(before: &Value, after: &Value) -> Vec<Change> {
    // Reading the keys from managedFields costs far more than the comparison.
    let keys = if differ_in_a_list(before, after) { ListKeys::of([before, after]) } else { ListKeys::default() };
    changes(before, after, &keys)
}

fn differ_in_a_list(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => one.iter().any(|(name, one)| {
            name != "managedFields" && other.get(name).is_some_and(|other| differ_in_a_list(one, other))
        }),
        (Value::Array(one), Value::Array(other)) => one != other,
        _ => false,
    }
}

/// A test of whether a path is at, above or below any of these. It takes no longer for many of them.
pub fn overlapping(paths: &[FieldPath]) -> impl Fn(&FieldPath) -> bool + use<> {
    let set: FieldSet = paths.iter().collect();
    move |path| {
        let mut segments = path.segments().iter();
        let end = segments.try_fold(&set, |node, step| if node.is_member() { Some(node) } else { node.child(step) });
        end.is_some_and(|node| !node.is_empty())
    }
}

/// The path up to its first list.
pub fn above_lists(path: &FieldPath) -> FieldPath {
    path.segments().iter().take_while(|segment| segment.as_field().is_some()).cloned().collect()
}

impl From<Misfit> for WriteError {
    fn from(misfit: Misfit) -> Self {
        Self::new(misfit)
    }
}

/// [`crate::analysis::diff::edit::set`], as part of a write.
pub fn set(root: &mut Value, path: &FieldPath, value: Option<Value>) -> Result<(), WriteError> {
    Ok(crate::analysis::diff::edit::set(root, path, value)?)
}

pub struct Rebased {
    pub target: Value,
    /// The changed fields that had a third value in the live object.
    pub overtaken: Vec<FieldPath>,
}

/// Does to `live` what turned `shown` into `edited`, for the paths that are `wanted`.
pub fn rebase(
    shown: &Value,
    edited: &Value,
    live: &Value,
    wanted: impl Fn(&FieldPath) -> bool,
) -> Result<Rebased, WriteError> {
    let (mut target, mut overtaken) = (live.clone(), Vec::new());
    let mut done = None;
    let mut lists: Vec<(FieldPath, Keying)> = Vec::new();
    for change in between(shown, edited).into_iter().filter(|change| wanted(&change.path)) {
        let unit = above_indexes(&change.path);
        if let (Delta::Reordered { after, .. }, true) = (&change.delta, unit == change.path) {
            lists.extend(after.first().map(|item| (unit, keying_of(item))));
            continue;
        } else if done.replace(unit.clone()).as_ref() == Some(&unit) {
            continue;
        }
        let (before, after, now) = (unit.get(shown), unit.get(edited), unit.get(live));
        if now != before && now != after {
            overtaken.push(unit.clone());
        }
        set(&mut target, &unit, after.cloned())?;
        let (Some(parent), Some(last)) = (unit.parent(), unit.last()) else { continue };
        let is_left_empty = parent.get(&target).and_then(Value::as_object).is_some_and(Map::is_empty);
        if is_left_empty && parent.get(edited).is_none() {
            set(&mut target, &parent, None)?;
        }
        let is_inserted = before.is_none() && parent.get(edited).and_then(|list| list.as_array()?.last()) != after;
        if last.as_field().is_none() && is_inserted && lists.last().is_none_or(|(list, _)| *list != parent) {
            lists.push((parent, keying_of(last)));
        }
    }
    for (list, keying) in lists {
        if let (Some(Value::Array(target)), Some(model)) = (list.get_mut(&mut target), list.get(edited)) {
            arrange(target, items(model), |item| keying.segment(0, item));
        }
    }
    Ok(Rebased { target, overtaken })
}

pub fn keying_of(item: &Segment) -> Keying {
    match item {
        Segment::Key(key) => Keying::Keys(key.iter().map(|(name, _)| name.clone()).collect()),
        _ => Keying::Set,
    }
}
