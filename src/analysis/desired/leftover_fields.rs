//! Fields that a manifest dropped and an apply leaves in place, because an earlier writer still holds them.
//!
//! No dry run shows these, since the object does not change.

use serde_json::Value;

use super::body::{self, LAST_APPLIED};
use super::defaults::Defaults;
use crate::model::fields::{FieldPath, FieldSet, ManagedEntry, Manager, Ownership, children};

#[derive(Clone, Debug, PartialEq)]
pub struct LeftoverField {
    pub path: FieldPath,
    pub value: Value,
    pub manager: Manager,
}

struct LeftoverSearch<'a> {
    body: &'a Value,
    ownership: &'a Ownership,
    /// The manifest's earlier writers, and the one that applies it now.
    writers: Vec<&'a Manager>,
    defaults: Defaults<'a>,
    /// The earlier manifest itself, where there is one. It tells a chosen value from a default.
    earlier: Option<Value>,
    found: Vec<LeftoverField>,
    seen: FieldSet,
}

/// `result` is the masked object after the apply, and `ownership` that of the live one.
pub(super) fn kept(
    body: &Value,
    live: &Value,
    result: &Value,
    ownership: &Ownership,
    manager: &str,
    defaults: Defaults,
) -> Vec<LeftoverField> {
    let own = body::apply_entry(ownership, manager);
    let writers: Vec<_> = ownership.entries().iter().filter(|entry| entry.manager.subresource.is_none()).collect();
    let is_own = |entry: &ManagedEntry| own.is_some_and(|own| own.manager == entry.manager);
    if writers.iter().all(|entry| is_own(entry)) {
        return Vec::new();
    }
    let most = writers.iter().map(|entry| body::overlap(&entry.fields, body)).max().unwrap_or(0);
    let record = FieldPath::of(["metadata", "annotations", LAST_APPLIED]);
    // An earlier writer of the manifest holds much of it still, or made its `spec` or `data`. One that
    // adds a field of its own, such as an injector, does neither.
    let is_predecessor = |entry: &&ManagedEntry| {
        let made_top = entry.fields.children().any(|(name, top)| {
            let is_alone = writers.len() == 1 && name.as_field() != Some("metadata");
            (top.is_member() || is_alone) && name.get(body).is_some_and(Value::is_object)
        });
        let share = body::overlap(&entry.fields, body);
        !is_own(entry) && (made_top || entry.fields.contains(&record) || (share > 0 && share * 2 > most))
    };
    let predecessors: Vec<_> = writers.iter().copied().filter(is_predecessor).collect();
    let writers = predecessors.iter().chain(&own).map(|entry| &entry.manager).collect();
    let mut search = LeftoverSearch {
        body,
        ownership,
        writers,
        defaults,
        earlier: None,
        found: Vec::new(),
        seen: FieldSet::default(),
    };
    for entry in &predecessors {
        search.earlier = body::last_applied(live).filter(|_| entry.fields.contains(&record) && own.is_none());
        search.walk(entry, &entry.fields, &FieldPath::root(), result, body);
    }
    search.found
}

impl LeftoverSearch<'_> {
    fn walk(&mut self, entry: &ManagedEntry, fields: &FieldSet, path: &FieldPath, result: &Value, wanted: &Value) {
        let (in_result, in_wanted) = (children(fields, result), children(fields, wanted));
        for (segment, below) in fields.children() {
            let path = path.child(segment.clone());
            let Some(value) = in_result(segment).filter(|_| !body::is_mark(&path)) else { continue };
            let wanted = in_wanted(segment).unwrap_or(&Value::Null);
            let is_by_key =
                matches!(segment.as_field(), Some("metadata" | "labels" | "annotations" | "data" | "binaryData"));
            if !wanted.is_null() || (is_by_key && value.is_object()) || !self.is_left_to_predecessors(&path) {
                self.walk(entry, below, &path, value, wanted);
            } else if self.was_chosen(&path, value) && !overlaps(&self.seen, &path) {
                self.seen.insert(&path);
                self.found.push(LeftoverField { path, value: value.clone(), manager: entry.manager.clone() });
            }
        }
    }

    fn is_left_to_predecessors(&self, path: &FieldPath) -> bool {
        self.ownership.holders_within(path).into_iter().all(|holder| self.writers.contains(&&holder.manager))
    }

    /// A create makes its manager the holder of every default too.
    fn was_chosen(&self, path: &FieldPath, value: &Value) -> bool {
        match &self.earlier {
            Some(earlier) => path.get(earlier).is_some() && !self.defaults.is_empty_or_fixed(path, value),
            None => !self.defaults.is_default(path, value) && !self.defaults.follows_from(path, value, self.body),
        }
    }
}

/// Whether a set has a member at, above or below a path.
fn overlaps(set: &FieldSet, path: &FieldPath) -> bool {
    let reached =
        path.segments().iter().try_fold(set, |set, step| if set.is_member() { Some(set) } else { set.child(step) });
    reached.is_some_and(|set| !set.is_empty())
}
