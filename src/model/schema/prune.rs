//! What the server drops from an object and adds to it, on every read and write.

use serde_json::Value;

use super::model::{Schema, Type};
use super::path_stack::PathStack;
use crate::model::fields::FieldPath;

impl Schema {
    /// The fields of `value` that this schema lacks, which the server drops.
    pub fn pruned(&self, value: &Value) -> Vec<FieldPath> {
        let mut found = Vec::new();
        self.find_pruned(value, PathStack::Root, &mut found);
        found
    }

    /// Whether a field of an object has just the value that the server gives it where it is left out.
    pub fn holds_default(&self, path: &FieldPath, object: &Value) -> bool {
        let Some(field) = self.at(path) else { return false };
        let Some(mut default) = field.default.clone() else { return false };
        field.prune_and_default(&mut default);
        path.get(object) == Some(&default)
    }

    fn find_pruned(&self, value: &Value, at: PathStack, found: &mut Vec<FieldPath>) {
        match value {
            Value::Object(map) if self.ty.includes(Type::Object) => {
                for (name, value) in map {
                    let at = PathStack::Field(&at, name);
                    match self.field(name) {
                        Some(schema) => schema.find_pruned(value, at, found),
                        None if value.is_null() => {}
                        None => found.push(at.path()),
                    }
                }
            }
            Value::Array(items) => {
                let Some(schema) = &self.items else { return };
                for (index, item) in items.iter().enumerate() {
                    schema.find_pruned(item, PathStack::Item { parent: &at, list: self, index, item }, found);
                }
            }
            _ => {}
        }
    }

    /// Does to a custom resource what the server does before it validates: drops unknown fields and
    /// nulls that are not allowed, and fills in defaults.
    pub fn prune_and_default(&self, value: &mut Value) {
        if let (Value::Null, false, Some(default)) = (&*value, self.nullable, &self.default) {
            *value = default.clone();
        }
        match value {
            Value::Object(map) if self.ty.includes(Type::Object) => {
                for (name, schema) in &self.properties {
                    if let Some(default) = &schema.default
                        && !map.contains_key(name)
                    {
                        map.insert(name.clone(), default.clone());
                    }
                }
                map.retain(|name, value| {
                    self.field(name).is_some_and(|schema| {
                        schema.prune_and_default(value);
                        schema.nullable || !value.is_null()
                    })
                });
            }
            Value::Array(items) => {
                let Some(schema) = &self.items else { return };
                items.iter_mut().for_each(|item| schema.prune_and_default(item));
            }
            _ => {}
        }
    }
}
