//! A value that a resource's spec asks for and its children lack.

use std::sync::Arc;

use crate::analysis::desired::inferred::{self, Matter, Pair};
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::plan::Offer;
use crate::model::object::Object;
use crate::model::object::quantity::Quantity;

pub fn pairs(context: &Context, resource: &Arc<Object>) -> Arc<Vec<Pair>> {
    inferred::pairs(context.view, resource, &inferred::carriers(context.below(&resource.key)))
}

/// The most telling one that is sure enough for a finding.
pub fn find(context: &Context, resource: &Arc<Object>) -> Option<Pair> {
    let pairs = pairs(context, resource);
    let has_got = |unmet: &Pair| pairs.iter().any(|other| other.is_met && other.field == unmet.field);
    // Members get a new version one by one, so a pause must be long.
    let has_stopped = || {
        let moved = pairs.iter().filter_map(|pair| last_write(context, &pair.child, "spec")).max();
        moved.is_some() && is_older(context, moved, PROGRESS_DEADLINE)
    };
    let amounts = |pair: &Pair| (pair.actual.as_ref().and_then(Quantity::of), Quantity::of(&pair.wanted));
    let is_sure = |pair: &&Pair| match (pair.matter, amounts(pair)) {
        (Matter::Image | Matter::Version, _) if has_got(pair) => has_stopped(),
        (Matter::Image | Matter::Storage, _) => true,
        // Admission changes a Pod's amounts, and raises those of a template. That is no fault while the child is well.
        (Matter::Amount, (Some(actual), Some(wanted))) => {
            !has_got(pair) && (pair.child.health.is_troubled() || (!pair.child.kind().is_pod() && actual < wanted))
        }
        (Matter::Count, (Some(actual), Some(wanted))) => {
            pair.field == pair.path && !pair.is_count_of_children() && Quantity(0) < actual && actual < wanted
        }
        _ => false,
    };
    pairs.iter().filter(|pair| !pair.is_met).find(is_sure).cloned()
}

/// What follows the resource's name in a sentence.
pub fn told(pair: &Pair) -> String {
    let (field, child) = (&pair.field, pair.child.key.short());
    let actual = pair.actual.as_ref().map_or_else(|| "none".to_owned(), words::plain);
    let has = if pair.is_count_of_children() { "has".to_owned() } else { format!("{child} still has") };
    format!("asks for {} in {field}, but {has} {actual}", words::plain(&pair.wanted))
}

/// How to give the child the value by hand. A Pod is made again from the spec.
pub fn way(pair: &Pair) -> Offer {
    if pair.child.kind().is_pod() {
        Offer::replace(&pair.child)
    } else {
        Offer::edit(&pair.child.key, Some(pair.path.clone()))
    }
}
