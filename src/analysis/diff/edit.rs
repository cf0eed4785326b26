//! Changing a value at a path.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::model::fields::{FieldPath, Segment};

/// Why a change does not fit the value that it is for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misfit(pub(super) String);

/// The path up to its first list without keys, whose items cannot be told apart once it changes.
pub fn above_indexes(path: &FieldPath) -> FieldPath {
    path.segments().iter().take_while(|segment| !matches!(segment, Segment::Index(_))).cloned().collect()
}

/// Sets a field, making the maps that lead to it, or removes it.
pub fn set(root: &mut Value, path: &FieldPath, value: Option<Value>) -> Result<(), Misfit> {
    let no_place = || Misfit(format!("there is no place for {path}: what it belongs to is not in the object"));
    let (last, parents) = path.segments().split_last().ok_or_else(no_place)?;
    let Some(value) = value else {
        match (last, parents.iter().try_fold(root, |parent, segment| segment.get_mut(parent))) {
            (Segment::Field(name), Some(Value::Object(fields))) => drop(fields.remove(name)),
            (_, Some(Value::Array(items))) => drop(last.position(items).map(|index| items.remove(index))),
            _ => {}
        }
        return Ok(());
    };
    let parent = parents.iter().try_fold(root, slot).ok_or_else(no_place)?;
    if matches!(last, Segment::Key(_) | Segment::Member(_)) && last.get(parent).is_none() {
        if parent.is_null() {
            *parent = Value::Array(Vec::new());
        }
        parent.as_array_mut().ok_or_else(no_place)?.push(value);
    } else {
        *slot(parent, last).ok_or_else(no_place)? = value;
    }
    Ok(())
}

fn slot<'a>(parent: &'a mut Value, segment: &Segment) -> Option<&'a mut Value> {
    let Segment::Field(name) = segment else { return segment.get_mut(parent) };
    if parent.is_null() {
        *parent = Map::new().into();
    }
    Some(parent.as_object_mut()?.entry(name).or_insert(Value::Null))
}

/// Puts items in the model's order. One that the model lacks stays behind the item that it followed.
pub fn arrange(list: &mut Vec<Value>, model: &[Value], name: impl Fn(&Value) -> Segment) {
    let ranks: HashMap<_, _> = model.iter().map(&name).zip(1usize..).collect();
    let mut rank = 0;
    let mut ranked: Vec<_> = std::mem::take(list)
        .into_iter()
        .map(|item| {
            rank = ranks.get(&name(&item)).copied().unwrap_or(rank);
            (rank, item)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    list.extend(ranked.into_iter().map(|(_, item)| item));
}
