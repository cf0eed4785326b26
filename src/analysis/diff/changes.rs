//! The fields in which two versions of an object differ, with list items matched by key.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use crate::model::fields::{FieldPath, Keying, ListKeys, Segment};

#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    Added(Value),
    Removed(Value),
    Changed {
        before: Value,
        after: Value,
    },
    /// The items that both versions of a keyed list have stand in another order.
    Reordered {
        before: Vec<Segment>,
        after: Vec<Segment>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub delta: Delta,
}

impl Change {
    pub fn before(&self) -> Option<&Value> {
        match &self.delta {
            Delta::Removed(before) | Delta::Changed { before, .. } => Some(before),
            Delta::Added(_) | Delta::Reordered { .. } => None,
        }
    }

    pub fn after(&self) -> Option<&Value> {
        match &self.delta {
            Delta::Added(after) | Delta::Changed { after, .. } => Some(after),
            Delta::Removed(_) | Delta::Reordered { .. } => None,
        }
    }
}

/// Whether this is metadata that the server keeps for itself.
pub fn is_bookkeeping(path: &FieldPath) -> bool {
    ["resourceVersion", "generation", "managedFields", "uid", "creationTimestamp", "selfLink"]
        .into_iter()
        .any(|field| path.is_under(&["metadata", field]))
}

/// Every change but bookkeeping. An added or removed value is one change at its top, except in
/// maps such as labels, where each key is one.
pub fn changes(before: &Value, after: &Value, keys: &ListKeys) -> Vec<Change> {
    let mut walk = DiffWalk { keys, path: FieldPath::root(), found: Vec::new() };
    walk.compare(Some(before), Some(after));
    walk.found
}

struct DiffWalk<'a> {
    keys: &'a ListKeys,
    path: FieldPath,
    found: Vec<Change>,
}

impl DiffWalk<'_> {
    fn note(&mut self, delta: Delta) {
        self.found.push(Change { path: self.path.clone(), delta });
    }

    fn within(&mut self, segment: Segment, before: Option<&Value>, after: Option<&Value>) {
        self.path.push(segment);
        if !is_bookkeeping(&self.path) {
            self.compare(before, after);
        }
        self.path.pop();
    }

    fn compare(&mut self, before: Option<&Value>, after: Option<&Value>) {
        let name = self.path.last().and_then(Segment::as_field);
        let by_key = matches!(name, Some("metadata" | "labels" | "annotations" | "data" | "binaryData"));
        match (before, after) {
            _ if before == after => {}
            (Some(Value::Object(before)), Some(Value::Object(after))) => self.maps(before, after),
            (None, Some(Value::Object(after))) if by_key && !after.is_empty() => self.maps(&Map::new(), after),
            (Some(Value::Object(before)), None) if by_key && !before.is_empty() => self.maps(before, &Map::new()),
            (Some(Value::Array(before)), Some(Value::Array(after))) => self.lists(before, after),
            (Some(before), Some(after)) => self.note(Delta::Changed { before: before.clone(), after: after.clone() }),
            (Some(before), None) => self.note(Delta::Removed(before.clone())),
            (None, Some(after)) => self.note(Delta::Added(after.clone())),
            (None, None) => {}
        }
    }

    fn maps(&mut self, before: &Map<String, Value>, after: &Map<String, Value>) {
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            if before.get(name) != after.get(name) {
                self.within(Segment::field(name), before.get(name), after.get(name));
            }
        }
    }

    fn lists(&mut self, before: &[Value], after: &[Value]) {
        let keying = self.keys.matching(&self.path, &[before, after]);
        if keying == Keying::Index && (before.len() != after.len() || !before.iter().chain(after).all(Value::is_object))
        {
            return self.note(Delta::Changed { before: before.into(), after: after.into() });
        }
        let name = |(index, item)| (keying.segment(index, item), item);
        let (before, after): (Vec<_>, Vec<_>) =
            (before.iter().enumerate().map(name).collect(), after.iter().enumerate().map(name).collect());
        let old: HashSet<_> = before.iter().map(|(segment, _)| segment).collect();
        let new: HashMap<_, _> = after.iter().map(|(segment, item)| (segment, *item)).collect();
        for (segment, item) in &before {
            self.within(segment.clone(), Some(item), new.get(segment).copied());
        }
        for (segment, item) in after.iter().filter(|(segment, _)| !old.contains(segment)) {
            self.within(segment.clone(), None, Some(item));
        }
        let order = |items: &[(Segment, &Value)]| -> Vec<Segment> {
            items
                .iter()
                .map(|(segment, _)| segment)
                .filter(|s| old.contains(s) && new.contains_key(s))
                .cloned()
                .collect()
        };
        let (before, after) = (order(&before), order(&after));
        if before != after {
            self.note(Delta::Reordered { before, after });
        }
    }
}
