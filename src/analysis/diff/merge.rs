//! Strategic merge in the client, for the kinds on which the server refuses it.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::edit::{self, Misfit};
use crate::model::fields::{FieldPath, ListKeys, Segment};
use crate::model::object::items;
use crate::model::schema::{ListType, Schema};

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";

/// Where the keys of lists come from.
#[derive(Clone, Copy)]
pub enum Keys<'a> {
    Schema(&'a Schema),
    Learnt(&'a ListKeys),
}

impl Keys<'_> {
    /// The name of an item, if its list has keys.
    fn name(self, list: &FieldPath, item: &Value) -> Option<Segment> {
        match self {
            Self::Learnt(keys) => Some(keys.declared(list)?.segment(0, item)),
            Self::Schema(root) => {
                let schema = root.at(list).filter(|schema| schema.list_type != ListType::Atomic)?;
                Some(match (&schema.list_type, schema.item_segment(0, item)) {
                    (ListType::Map(keys), Segment::Key(key)) if key.len() < keys.len() => Segment::Index(0),
                    (_, segment) => segment,
                })
            }
        }
    }
}

pub struct Merge<'a> {
    keys: Keys<'a>,
    /// Whether merged lists take the patch's order, as they take a manifest's.
    is_ordered: bool,
    /// The lists with content that were replaced for want of a key.
    pub keyless: Vec<FieldPath>,
}

impl<'a> Merge<'a> {
    pub fn new(keys: Keys<'a>, is_ordered: bool) -> Self {
        Self { keys, is_ordered, keyless: Vec::new() }
    }

    pub fn merge(&mut self, target: &mut Value, patch: &Value, path: &FieldPath) -> Result<(), Misfit> {
        match patch {
            Value::Object(patch) => self.maps(target, patch, path),
            Value::Array(patch) => self.lists(target, patch, path),
            scalar => {
                *target = scalar.clone();
                Ok(())
            }
        }
    }

    fn maps(&mut self, target: &mut Value, patch: &Map<String, Value>, path: &FieldPath) -> Result<(), Misfit> {
        let mut fields = match target.take() {
            Value::Object(fields) if patch.get(PATCH).is_none_or(|how| how != "replace") => fields,
            _ => Map::new(),
        };
        for (name, value) in patch {
            match (name.as_str(), name.strip_prefix(DELETE_FROM)) {
                (PATCH, _) if value == "replace" || value == "merge" => {}
                (RETAIN_KEYS, _) => fields.retain(|name, _| items(value).iter().any(|kept| kept == name)),
                (_, Some(list)) => {
                    if let Some(Value::Array(list)) = fields.get_mut(list) {
                        list.retain(|item| !items(value).contains(item));
                    }
                }
                _ if name == PATCH || name.starts_with("$setElementOrder/") => {
                    return Err(Misfit(format!("{name} cannot be used like this at {path}: use --type json")));
                }
                _ if value.is_null() || value[PATCH] == "delete" => drop(fields.remove(name)),
                _ => self.merge(fields.entry(name).or_insert(Value::Null), value, &path.field(name))?,
            }
        }
        *target = fields.into();
        Ok(())
    }

    fn lists(&mut self, target: &mut Value, patch: &[Value], path: &FieldPath) -> Result<(), Misfit> {
        let is_replaced = patch.iter().any(is_replace_marker);
        let keys = self.keys;
        let mut list = match target.take() {
            Value::Array(list) if !is_replaced => list,
            _ => Vec::new(),
        };
        let is_keyless = keys.name(path, &Value::Null).is_none();
        if is_keyless && !std::mem::take(&mut list).is_empty() {
            self.keyless.push(path.clone());
        }
        // A manifest may repeat a key, as in env. Each repeat then stands for the next live item of that key.
        let (mut last_of, mut has_repeats) = (HashMap::<Segment, usize>::new(), false);
        for item in patch.iter().filter(|item| !is_replace_marker(item)) {
            let name = keys.name(path, item);
            let start = name.as_ref().and_then(|name| last_of.get(name)).map_or(0, |last| last + 1);
            has_repeats |= start > 0;
            let position = name.as_ref().and_then(|name| Some(start + name.position(list.get(start..)?)?));
            match (name, item[PATCH] == "delete") {
                (Some(Segment::Index(_)), _) => {
                    return Err(Misfit(format!("an item of {path} lacks the fields that are the list's key")));
                }
                (None, true) => {
                    return Err(Misfit(format!("{path} has no key to delete an item by: use --type json")));
                }
                (_, true) => drop(position.map(|index| list.remove(index))),
                (name, false) => {
                    let index = position.unwrap_or(list.len());
                    last_of.extend(name.clone().filter(|_| self.is_ordered).map(|name| (name, index)));
                    let at = path.child(name.unwrap_or(Segment::Index(list.len())));
                    list.extend(position.is_none().then_some(Value::Null));
                    list.get_mut(index).map(|slot| self.merge(slot, item, &at)).transpose()?;
                }
            }
        }
        if self.is_ordered && !is_keyless && !has_repeats {
            edit::arrange(&mut list, patch, |item| keys.name(path, item).unwrap_or(Segment::Index(0)));
        }
        *target = list.into();
        Ok(())
    }
}

fn is_replace_marker(item: &Value) -> bool {
    item[PATCH] == "replace" && item.as_object().is_some_and(|fields| fields.len() == 1)
}

/// Whether a merge or strategic patch asks in so many words for this path to go.
pub fn asks_to_remove(patch: &Value, path: &FieldPath) -> bool {
    let is_wholesale = |node: &Value| {
        node.is_null() || node.get(PATCH).is_some_and(|how| how != "merge") || items(node).iter().any(is_replace_marker)
    };
    let mut node = patch;
    for segment in path.segments() {
        let deletes_items = segment.as_field().is_some_and(|name| node.get(format!("{DELETE_FROM}{name}")).is_some());
        match segment.get(node) {
            _ if deletes_items => return true,
            Some(child) if is_wholesale(child) => return true,
            Some(child) => node = child,
            None => return node.get(RETAIN_KEYS).is_some(),
        }
    }
    false
}

/// Whether a strategic patch speaks of this path, or of the list that it is in.
pub fn speaks_of(patch: &Value, path: &FieldPath) -> bool {
    let mut node = patch;
    for name in path.segments().iter().map_while(Segment::as_field) {
        let Some(fields) = node.as_object().filter(|fields| !fields.keys().any(|key| key.starts_with('$'))) else {
            return true;
        };
        let Some(child) = fields.get(name) else { return name == "data" && fields.contains_key("stringData") };
        node = child;
    }
    true
}
