//! The JSON patch that turns one object into another, and the locks that it is sent under.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{WriteError, masks};
use crate::model::object::text;

const MANAGED_FIELDS: &str = "/metadata/managedFields";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// On the uid and the resourceVersion.
    Version,
    /// On the uid and the touched values, each list taken whole. It can be won on an object that
    /// changes elsewhere more often than a request takes.
    Values,
}

#[derive(Clone, Default)]
pub struct Patch {
    operations: Vec<Value>,
    /// Tests of the names of the list items that are reached by their index.
    landmarks: Vec<Value>,
    /// The pointers whose values [`Lock::Values`] tests.
    guarded: BTreeSet<String>,
}

fn below(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// The uid and the resourceVersion. The server takes an empty or zero version for no lock at all.
pub fn identity(live: &Value) -> Result<(&str, &str), WriteError> {
    match (text(&live["metadata"]["uid"]), text(&live["metadata"]["resourceVersion"])) {
        ("", _) | (_, "" | "0") => {
            Err(WriteError::new("it has no uid or no resourceVersion, so a write cannot be locked"))
        }
        both => Ok(both),
    }
}

impl Patch {
    pub fn between(live: &Value, target: &Value) -> Self {
        let mut patch = Self::default();
        patch.compare("", None, Some(live), Some(target));
        patch
    }

    /// `list` is the outermost list around `at`.
    fn compare(&mut self, at: &str, list: Option<&str>, live: Option<&Value>, target: Option<&Value>) {
        let operation = match (live, target) {
            _ if live == target => return,
            (Some(Value::Object(live)), Some(Value::Object(target))) => {
                for name in live.keys().chain(target.keys()).collect::<BTreeSet<_>>() {
                    self.compare(&below(at, name), list, live.get(name), target.get(name));
                }
                return;
            }
            (Some(Value::Array(live)), Some(Value::Array(target))) if at != MANAGED_FIELDS => {
                return self.lists(at, list.unwrap_or(at), live, target);
            }
            (Some(_), Some(value)) => json!({"op": "replace", "path": at, "value": value}),
            (None, Some(value)) => json!({"op": "add", "path": at, "value": value}),
            (_, None) => json!({"op": "remove", "path": at}),
        };
        self.operations.push(operation);
        self.guarded.insert(list.unwrap_or(at).to_owned());
    }

    fn lists(&mut self, at: &str, list: &str, live: &[Value], target: &[Value]) {
        let head = live.iter().zip(target).take_while(|(a, b)| a == b).count();
        let (live, target) = (live.split_at(head).1, target.split_at(head).1);
        let tail = live.iter().rev().zip(target.iter().rev()).take_while(|(a, b)| a == b).count();
        let (live, target) = (live.split_at(live.len() - tail).0, target.split_at(target.len() - tail).0);
        // Removals go from the back, so that every index is still that of the live object.
        let surplus = (target.len()..live.len()).rev();
        for index in (0..target.len()).chain(surplus) {
            let item = format!("{at}/{}", head + index);
            if let Some(name) = live.get(index).and_then(|item| item.get("name")) {
                self.landmarks.push(json!({"op": "test", "path": below(&item, "name"), "value": name}));
            }
            self.compare(&item, Some(list), live.get(index), target.get(index));
        }
    }

    /// Has [`Lock::Values`] test more than the patch changes.
    pub fn guarding(mut self, pointers: impl IntoIterator<Item = String>) -> Self {
        self.guarded.extend(pointers);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Whether what the patch touches is the same in two versions of an object.
    pub fn fits_both(&self, one: &Value, other: &Value) -> bool {
        self.guarded.iter().all(|at| one.pointer(at) == other.pointer(at))
    }

    /// The operations without a lock, for a person to send.
    pub fn portable(&self) -> Value {
        self.landmarks.iter().chain(&self.operations).cloned().collect()
    }

    pub fn body(&self, live: &Value, lock: Lock) -> Result<String, WriteError> {
        let (uid, version) = identity(live)?;
        self.operations.iter().try_for_each(masks::refuse)?;
        let operation = |op: &str, path: &str, value: Value| json!({"op": op, "path": path, "value": value});
        let mut all = Vec::new();
        match lock {
            Lock::Version => all.extend([
                operation("replace", "/metadata/resourceVersion", version.into()),
                operation("replace", "/metadata/uid", uid.into()),
            ]),
            Lock::Values => {
                all.push(operation("test", "/metadata/uid", uid.into()));
                // A test for null passes on an absent key.
                let test = |at: &String| operation("test", at, live.pointer(at).cloned().unwrap_or_default());
                all.extend(self.guarded.iter().map(test));
            }
        }
        all.extend(self.operations.iter().cloned());
        // `test` compares encoded bytes.
        Ok(as_go_encodes(&all.into()))
    }
}

pub fn as_go_encodes(value: &Value) -> String {
    json_escaping(&value.to_string(), |c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'))
}

/// JSON text with these characters as escapes. None of them may be one of JSON's own.
pub fn json_escaping(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match is_escaped(c) {
            true => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => escaped.push(c),
        }
    }
    escaped
}
