//! The values in a resource's spec, each beside the field of a child that should carry it.
//!
//! Nothing declares which child a field is for, so a pair is made only where little else could be meant. `parts` ties each
//! part of the spec to children, and the other files pair one sort of value.

mod children;
mod counts;
mod images;
mod parts;
mod settings;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use self::children::Child;
pub use self::images::has_unseen_version;
use crate::analysis::diff::{Change, Delta};
use crate::analysis::family::Member;
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::{Object, stamp, text};

/// What sort of value is paired, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Matter {
    Image,
    /// A version in an image's tag.
    Version,
    /// Of memory, CPU or the like.
    Amount,
    Storage,
    Count,
    /// A variable, an argument, or any other field of a Pod.
    Setting,
}

/// Why a field of a child is taken to stand for one of the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tie {
    ContainerName,
    PartName,
    OnlyWorkload,
    Repository,
    OperatorImage,
}

impl fmt::Display for Tie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ContainerName => "the container has the same name",
            Self::PartName => "the child is named for that part of the spec",
            Self::OnlyWorkload => "no other child could be meant",
            Self::Repository => "the child runs an image of that repository",
            Self::OperatorImage => "the container runs the operator's own image",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub matter: Matter,
    pub tie: Tie,
    /// In the resource, or in the operator's workload for a sidecar.
    pub field: FieldPath,
    pub wanted: Value,
    /// The resource itself, for a count of children.
    pub child: Arc<Object>,
    /// In the child.
    pub path: FieldPath,
    pub actual: Option<Value>,
    pub is_met: bool,
}

impl Pair {
    pub fn is_count_of_children(&self) -> bool {
        !self.child.kind().is_built_in()
    }

    pub fn change(&self) -> Change {
        let after = self.wanted.clone();
        let delta = match self.actual.clone() {
            Some(before) => Delta::Changed { before, after },
            None => Delta::Added(after),
        };
        Change { path: self.path.clone(), delta }
    }
}

/// Of the members below a resource, its descendants and the claims that they use.
pub fn carriers<'a>(below: impl Iterator<Item = &'a Member>) -> Vec<&'a Arc<Object>> {
    let below = below.filter(|member| member.link.is_descent() || member.key.kind.is("", "PersistentVolumeClaim"));
    below.filter(|member| !member.repeat).filter_map(|member| member.lookup.object()).collect()
}

/// Every pair for a resource and its [`carriers`].
pub fn pairs(view: &View, resource: &Arc<Object>, below: &[&Arc<Object>]) -> Arc<Vec<Pair>> {
    if below.is_empty() { Arc::default() } else { view.memo(stamp_of(resource, below), || find(resource, below)) }
}

pub fn lagging_sidecars(
    view: &View,
    resource: &Object,
    below: &[&Arc<Object>],
    operator: &Arc<Object>,
) -> Arc<Vec<Pair>> {
    view.memo((stamp_of(resource, below), operator.content_stamp()), || {
        images::lagging_sidecars(resource, below, operator)
    })
}

fn stamp_of(resource: &Object, below: &[&Arc<Object>]) -> u64 {
    stamp((resource.content_stamp(), below.iter().map(|object| object.content_stamp()).collect::<Vec<_>>()))
}

fn find(resource: &Arc<Object>, below: &[&Arc<Object>]) -> Vec<Pair> {
    let children = Child::all(resource, below);
    if children.is_empty() || resource.deleting_since.is_some() || resource.health.is_at_rest() {
        return Vec::new();
    }
    let value = resource.value();
    let spec = in_force(&value["spec"]);
    let parts = parts::of(&spec, &children);
    let mut pairs = Vec::new();
    for part in &parts {
        let mut found = [settings::of(part), images::of(part, &spec), storage::of(part, below)].concat();
        found.extend(counts::of(part, resource, &spec));
        // Among children that are not alike, a value may be for any one of them.
        found.retain(|pair| pair.is_met || part.is_sure());
        pairs.extend(found);
    }
    pairs.extend(images::by_repository(&spec, &children));
    // One field of the spec may override another.
    let mut taken = HashSet::new();
    pairs.sort_by_key(|pair| (!pair.is_met, pair.matter));
    pairs.retain(|pair| taken.insert((pair.child.key.clone(), pair.path.clone())));
    let changed = last_write(&Ownership::of(&value), &FieldPath::of(["spec"]));
    pairs.retain(|pair| pair.is_met || !is_operators_reading(pair, resource, changed));
    pairs
}

fn last_write(ownership: &Ownership, path: &FieldPath) -> Option<jiff::Timestamp> {
    ownership.holders_within(path).into_iter().filter_map(|entry| entry.time).max()
}

/// An operator may raise, cap or replace what the spec says. A child that it made from today's spec shows what it makes
/// of it, unless a person has changed that field since.
fn is_operators_reading(pair: &Pair, resource: &Object, changed: Option<jiff::Timestamp>) -> bool {
    let is_first_spec = resource.generation == Some(1);
    if pair.is_count_of_children() {
        return is_first_spec && pair.actual.as_ref().and_then(Value::as_i64) > pair.wanted.as_i64();
    }
    let is_seen = resource.observed_generation.is_none() || resource.observed_generation >= resource.generation;
    let is_newer = is_seen && changed.is_some() && pair.child.created > changed && pair.matter > Matter::Version;
    let is_edited =
        || Ownership::of(&pair.child.value()).holders_within(&pair.path).iter().any(|entry| entry.manager.is_person());
    (is_first_spec || is_newer) && !is_edited()
}

/// A copy without the parts that are turned off, and without a chart's values, which may be for anything.
fn in_force(value: &Value) -> Value {
    match value {
        Value::Object(_) if value["enabled"] == false || !text(&value["existingClaim"]).is_empty() => Value::Null,
        Value::Object(fields) => {
            let own = fields.iter().filter(|(name, _)| *name != "values");
            own.map(|(name, field)| (name.clone(), in_force(field))).collect()
        }
        Value::Array(items) => items.iter().map(in_force).collect(),
        other => other.clone(),
    }
}
