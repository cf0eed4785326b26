//! What a manifest leaves out. A server-side apply would remove it from under its manager, and `kubectl apply` would not.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::model::fields::{FieldPath, FieldSet, Ownership, Scalar, Segment};
use crate::model::object::{GroupKind, text};

#[derive(Default)]
pub struct Omitted {
    pub kept: Vec<FieldPath>,
    /// The maps that kubectl does not merge either.
    pub replaced: Vec<FieldPath>,
}

/// Adds to `body` the live values that its manager `held` and that it leaves out, but for those that `may_go`.
/// A null names what it removes.
pub fn keep_omitted(
    body: &mut Value,
    live: &Value,
    ownership: &Ownership,
    held: &FieldSet,
    may_go: impl Fn(&FieldPath) -> bool,
) -> Omitted {
    let kind = GroupKind::of(text(&live["apiVersion"]), text(&live["kind"]));
    let mut keeper = Keeper { kind, ownership, held, may_go: &may_go, found: Omitted::default() };
    keeper.within(body, live, ownership.named(), &FieldPath::root());
    keeper.found
}

struct Keeper<'a> {
    kind: GroupKind,
    ownership: &'a Ownership,
    held: &'a FieldSet,
    may_go: &'a dyn Fn(&FieldPath) -> bool,
    found: Omitted,
}

impl Keeper<'_> {
    /// `named` is what any manager holds at `path`.
    fn within(&mut self, body: &mut Value, live: &Value, named: &FieldSet, path: &FieldPath) {
        if self.kind.is("policy", "PodDisruptionBudget") && *path == FieldPath::of(["spec", "selector"]) {
            return self.found.replaced.push(path.clone());
        } else if self.ownership.is_atomic(path) {
            return self.whole(body, live, path, self.held.contains(path));
        }
        let is_switched = self.kind.is_built_in() && is_union(path) && chooses_another(body, live);
        self.found.replaced.extend(is_switched.then(|| path.clone()));
        let mut omitted = Vec::new();
        for (segment, below) in named.children() {
            let (Some(old), path) = (segment.get(live), path.child(segment.clone())) else { continue };
            match segment.get_mut(body) {
                Some(Value::Null) => drop(body.as_object_mut().zip(segment.as_field()).map(|(map, it)| map.remove(it))),
                Some(new) => self.within(new, old, below, &path),
                None if is_switched => {}
                None => {
                    let Some(part) = self.held.at(&path).and_then(|held| self.part(old, held, &path)) else { continue };
                    omitted.push((segment, part));
                    self.found.kept.push(path);
                }
            }
        }
        put(body, live, omitted);
    }

    /// A map that is owned whole is replaced whole. kubectl merges it, and replaces only lists.
    fn whole(&mut self, body: &mut Value, live: &Value, path: &FieldPath, is_held: bool) {
        let (Some(new), Some(old)) = (body.as_object_mut(), live.as_object()) else { return };
        for (name, old) in old {
            let path = path.field(name);
            match new.get_mut(name) {
                Some(Value::Null) => drop(new.remove(name)),
                Some(new) => self.whole(new, old, &path, is_held),
                None if is_held && (self.may_go)(&path) => {}
                None => {
                    new.insert(name.clone(), old.clone());
                    self.found.kept.push(path);
                }
            }
        }
    }

    /// The part of a live value that is held and must stay.
    fn part(&self, live: &Value, held: &FieldSet, path: &FieldPath) -> Option<Value> {
        if (self.may_go)(path) {
            return None;
        }
        let is_container = live.is_object() && !self.ownership.is_atomic(path) && !held.is_empty();
        let mut part = match live {
            _ if held.is_leaf() && !is_container => return Some(live.clone()),
            Value::Array(_) => Value::Array(Vec::new()),
            _ => Value::Object(Map::new()),
        };
        if let (Some(Segment::Key(key)), Some(item)) = (path.last(), part.as_object_mut()) {
            // A key that was left to its default is not held, and naming it would claim it.
            let is_named = |name: &String| held.child(&Segment::field(name)).is_some() || name != "protocol";
            item.extend(
                key.iter().filter(|(name, _)| is_named(name)).map(|(name, it)| (name.clone(), it.value().clone())),
            );
        }
        let below = |(segment, held): (&'_ Segment, &FieldSet)| {
            self.part(segment.get(live)?, held, &path.child(segment.clone()))
        };
        let parts: Vec<_> = held.children().filter_map(|child| Some((child.0, below(child)?))).collect();
        let is_wanted = held.is_member() || !parts.is_empty();
        put(&mut part, live, parts);
        is_wanted.then_some(part)
    }
}

/// Adds fields to a map, or items to a list. An item goes after the one that it follows in the live list, since the
/// server takes the body's order and a new order of containers restarts Pods.
fn put(body: &mut Value, live: &Value, parts: Vec<(&Segment, Value)>) {
    match (body, live) {
        (Value::Object(fields), _) => {
            fields.extend(parts.into_iter().filter_map(|(segment, part)| Some((segment.as_field()?.to_owned(), part))));
        }
        (Value::Array(items), Value::Array(live)) => {
            let Some((sample, _)) = parts.first() else { return };
            let name = |item: &Value| match sample {
                Segment::Key(key) => {
                    Segment::key(key.iter().filter_map(|(name, _)| Some((name.clone(), item.get(name)?.clone()))))
                }
                _ => Segment::Member(Scalar::new(item.clone())),
            };
            let names: Vec<_> = live.iter().map(name).collect();
            let mut parts: HashMap<_, _> = parts.into_iter().collect();
            let mut at = 0;
            for name in &names {
                if let Some(part) = parts.remove(name) {
                    items.insert(at, part);
                    at += 1;
                } else if let Some(position) = name.position(items) {
                    at = position + 1;
                }
            }
            items.extend(parts.into_values());
        }
        _ => {}
    }
}

/// The maps of which kubectl keeps only what a manifest names, once that chooses another member.
fn is_union(path: &FieldPath) -> bool {
    match path.segments() {
        [.., list, Segment::Key(_)] => matches!(list.as_field(), Some("volumes" | "resourceClaims")),
        [_, last] => last.as_field() == Some("strategy"),
        _ => false,
    }
}

fn chooses_another(body: &Value, live: &Value) -> bool {
    let differs = |(name, new): (&String, &Value)| live.get(name).is_none_or(|old| !old.is_object() && old != new);
    body.as_object().is_some_and(|fields| fields.iter().any(differs))
}
