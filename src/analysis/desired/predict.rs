//! What applying a manifest would make of an object, worked out without the server.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::defaults::Defaults;
use super::{annotations, body};
use crate::analysis::diff::{Change, Delta, changes};
use crate::model::fields::{FieldPath, FieldSet, Keying, ListKeys, ManagedEntry, Ownership, Segment};
use crate::model::object::{GroupKind, items};

/// Lists in a Pod that admission adds to.
const INJECTED: &[&str] = &["tolerations"];

pub(super) struct Predictor<'a> {
    ownership: &'a Ownership,
    pub keys: ListKeys,
    /// The entry of the manager that would apply. What it alone holds goes when the manifest lacks it.
    own: Option<&'a ManagedEntry>,
    defaults: Defaults<'a>,
}

/// For an object that is not in this cluster. Both values must be masked.
pub(super) fn changes_locally(live: &Value, body: &Value, kind: &GroupKind) -> Vec<Change> {
    let ownership = Ownership::of(live);
    let predictor = Predictor::new(&ownership, body::applier(body, &ownership), Defaults::new(kind, None));
    predictor.changes(live, &predictor.predict(live, body))
}

impl<'a> Predictor<'a> {
    pub fn new(ownership: &'a Ownership, manager: Option<&str>, defaults: Defaults<'a>) -> Self {
        let own = manager.and_then(|name| body::apply_entry(ownership, name));
        Self { ownership, keys: ListKeys::learn([ownership]), own, defaults }
    }

    /// The changes that matter: none to status, to a tool's own copy, to the server's counters, or to a quantity's spelling.
    pub fn changes(&self, live: &Value, result: &Value) -> Vec<Change> {
        let is_noise = |change: &Change| match (change.path.segments(), &change.delta) {
            ([Segment::Field(name), ..], _) if name == "status" || name == "apiVersion" => true,
            ([_, _, Segment::Field(key)], _) if change.path.is_under(&["metadata", "annotations"]) => {
                annotations::is_record(key) || body::SERVER_ANNOTATIONS.contains(&key.as_str())
            }
            (_, Delta::Changed { before, after }) => self.defaults.is_same_quantity(&change.path, before, after),
            _ => false,
        };
        changes(live, result, &self.keys).into_iter().filter(|change| !is_noise(change)).collect()
    }

    /// True only if the server's merge must give the live object back, so that a dry run can be saved.
    pub fn is_no_op(&self, live: &Value, body: &Value) -> bool {
        self.holds(&FieldPath::root(), live, body)
    }

    fn holds(&self, path: &FieldPath, live: &Value, wanted: &Value) -> bool {
        if live == wanted {
            return true;
        }
        // Only managedFields that name its parts prove that a value is merged and not replaced.
        let is_top = path.is_root() || *path == FieldPath::of(["metadata"]);
        if !is_top && self.ownership.named().at(path).is_none_or(FieldSet::is_leaf) {
            return false;
        }
        match (live, wanted) {
            (Value::Object(fields), Value::Object(wanted_fields)) => {
                let mut own = self.own.and_then(|own| own.fields.at(path)).into_iter().flat_map(FieldSet::children);
                own.all(|(segment, _)| segment.get(wanted).is_some() || segment.get(live).is_none())
                    && wanted_fields.iter().all(|(name, wanted)| {
                        fields
                            .get(name)
                            .is_some_and(|live| live == wanted || self.holds(&path.field(name), live, wanted))
                    })
            }
            (Value::Array(live), Value::Array(wanted)) => {
                let Some(keying) = self.keys.declared(path).filter(|_| live.len() == wanted.len()) else {
                    return false;
                };
                *keying == self.keys.matching(path, &[live, wanted])
                    && live.iter().zip(wanted).enumerate().all(|(index, (live, wanted))| {
                        let segment = keying.segment(index, live);
                        segment == keying.segment(index, wanted) && self.holds(&path.child(segment), live, wanted)
                    })
            }
            _ => false,
        }
    }

    /// Close to the server's result, but blind to webhooks and to defaults that are in no table.
    pub fn predict(&self, live: &Value, body: &Value) -> Value {
        self.merge(&FieldPath::root(), Some(live), body, false).unwrap_or_default()
    }

    /// `replaced` is true inside a value that is written as a whole.
    fn merge(&self, path: &FieldPath, live: Option<&Value>, wanted: &Value, replaced: bool) -> Option<Value> {
        match (wanted, live) {
            _ if live == Some(wanted) => live.cloned(),
            (Value::Null, _) => self.left_out(path, live?, replaced),
            (_, None) if self.defaults.is_unset(path, wanted) => None,
            (Value::Object(wanted), _) => {
                let merged = self.maps(path, live.and_then(Value::as_object), wanted, replaced);
                Some(merged).filter(|merged| !self.defaults.is_unset(path, merged))
            }
            (Value::Array(wanted), _) => {
                let merged = self.lists(path, live.map(items).unwrap_or_default(), wanted, replaced);
                Some(merged).filter(|merged| !self.defaults.is_unset(path, merged))
            }
            (_, Some(live)) if self.defaults.is_unset(path, wanted) => {
                self.defaults.is_default(path, live).then(|| live.clone())
            }
            _ => Some(wanted.clone()),
        }
    }

    fn is_atomic(&self, path: &FieldPath) -> bool {
        let inside = path.field("");
        self.ownership.unit(&inside) != inside
    }

    fn maps(
        &self,
        path: &FieldPath,
        live: Option<&Map<String, Value>>,
        wanted: &Map<String, Value>,
        replaced: bool,
    ) -> Value {
        let replaced = replaced || self.is_atomic(path);
        let written = wanted.iter().map(|(name, wanted)| {
            (name, self.merge(&path.field(name), live.and_then(|live| live.get(name)), wanted, replaced))
        });
        let others = live.into_iter().flatten().filter(|(name, _)| !wanted.contains_key(*name));
        let others = others.map(|(name, live)| (name, self.left_out(&path.field(name), live, replaced)));
        written.chain(others).filter_map(|(name, value)| Some((name.clone(), value?))).collect()
    }

    fn lists(&self, path: &FieldPath, live: &[Value], wanted: &[Value], replaced: bool) -> Value {
        let keying = self.keys.matching(path, &[live, wanted]);
        // With no managedFields to go by, a built-in list that has keys is most likely merged by them.
        let is_merged = self.keys.declared(path).is_some() || (self.defaults.is_built_in() && !self.is_atomic(path));
        let replaced = replaced || keying == Keying::Index || !is_merged;
        let named = |(index, item)| (keying.segment(index, item), item);
        let known: HashMap<_, _> = live.iter().enumerate().map(named).collect();
        let written = wanted.iter().enumerate().map(named).map(|(segment, wanted)| {
            let merged = self.merge(&path.child(segment.clone()), known.get(&segment).copied(), wanted, replaced);
            (segment, merged.unwrap_or_else(|| wanted.clone()))
        });
        if replaced {
            let is_injected = matches!(path.segments(), [_, Segment::Field(name)] if INJECTED.contains(&name.as_str()));
            let injected = live.iter().skip(wanted.len()).filter(|_| is_injected && self.defaults.is_built_in());
            return written.map(|(_, item)| item).chain(injected.cloned()).collect();
        }
        // The manifest's items take the places that they had, in the manifest's order.
        let (old, new): (Vec<_>, Vec<_>) = written.partition(|(segment, _)| known.contains_key(segment));
        let places: HashSet<_> = old.iter().map(|(segment, _)| segment.clone()).collect();
        let mut old = old.into_iter().map(|(_, item)| item);
        let merged = live.iter().enumerate().map(named).filter_map(|(segment, item)| {
            if places.contains(&segment) { old.next() } else { self.left_out(&path.child(segment), item, false) }
        });
        merged.chain(new.into_iter().map(|(_, item)| item)).collect()
    }

    /// What stays of a live value that the manifest does not have.
    fn left_out(&self, path: &FieldPath, live: &Value, replaced: bool) -> Option<Value> {
        let own = self.own.and_then(|own| own.fields.at(path));
        if (own.is_none() && !replaced) || self.defaults.is_default(path, live) {
            return Some(live.clone());
        }
        let own = own.filter(|_| !replaced)?;
        let is_other = |entry: &ManagedEntry| self.own.is_none_or(|own| own.manager != entry.manager);
        let is_shared = self.ownership.holders_within(path).into_iter().any(is_other);
        let rest = match live {
            _ if own.is_member() && !is_shared => return None,
            Value::Object(fields) => self.maps(path, Some(fields), &Map::new(), false),
            Value::Array(items) => self.lists(path, items, &[], false),
            _ => return Some(live.clone()),
        };
        let is_empty = rest.as_object().is_some_and(Map::is_empty) || rest.as_array().is_some_and(Vec::is_empty);
        (is_shared || !is_empty).then_some(rest)
    }
}
