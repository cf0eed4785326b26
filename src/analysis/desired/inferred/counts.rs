//! How many Pods or workloads a part of a spec asks for.

use std::sync::Arc;

use serde_json::Value;

use super::children::Child;
use super::parts::Part;
use super::{Matter, Pair};
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::{Object, items};
use crate::model::text::Pattern;

static MADE_UP: Pattern = Pattern::new(r"-(?:[0-9a-f]{8,}|[b-df-hj-np-tv-z0-9]{5}|\d+)$");
const NAMES: &[&str] = &["replicas", "replicaCount", "instances", "count", "size", "members"];

pub(super) fn of(part: &Part, resource: &Arc<Object>, spec: &Value) -> Option<Pair> {
    let (name, wanted) = NAMES.iter().find_map(|name| Some((*name, part.value[name].as_i64()?)))?;
    if part.container.is_some() || resource.is_one_off() || is_autoscaled(part, spec) {
        return None;
    }
    let replicas = |child: &&Child| match child.object.kind().is_pod() {
        true => Some(1),
        false => child.value["spec"]["replicas"].as_i64(),
    };
    let each: Vec<_> = part.children.iter().map(replicas).collect::<Option<_>>()?;
    let total = each.iter().fold(0_i64, |sum, count| sum.saturating_add(*count));
    // The count may be that of each shard or zone, or of the workloads.
    let is_factor = |other: &Value| other.as_i64().and_then(|other| other.checked_mul(wanted)) == Some(total);
    let is_met = total == wanted
        || (each.len() > 1 && !part.children.iter().any(|child| child.object.kind().is_pod()) && {
            each.iter().all(|count| *count == wanted) || usize::try_from(wanted) == Ok(each.len())
        })
        || (total > wanted && part.value.as_object()?.iter().any(|(other, value)| other != name && is_factor(value)));
    let field = part.path.field(name);
    let pair = match part.children.as_slice() {
        [] if !has_template(part.value) => return None,
        // A workload with a made-up name is one of many, each for a single Pod.
        [child]
            if !child.object.kind().is_pod() && !MADE_UP.is_in(child.object.name().replace(resource.name(), "")) =>
        {
            part.pair(Matter::Count, field, &wanted.into(), child, FieldPath::of(["spec", "replicas"]))
        }
        _ => Pair {
            matter: Matter::Count,
            tie: part.tie,
            wanted: wanted.into(),
            child: resource.clone(),
            path: field.clone(),
            field,
            actual: Some(total.into()),
            is_met,
        },
    };
    Some(Pair { is_met, ..pair })
}

/// A part with no child is known to want Pods only if it says what they are.
fn has_template(part: &Value) -> bool {
    [&part["spec"], &part["template"]["spec"]].iter().any(|pod| !items(&pod["containers"]).is_empty())
}

fn is_autoscaled(part: &Part, spec: &Value) -> bool {
    let is_switch = |(name, value): (&String, &Value)| {
        let name = name.to_lowercase();
        (name.contains("autoscal") || name == "hpa" || name == "scaling") && !value.is_null() && value != false
    };
    let has_switch = |part: &Value| part.as_object().is_some_and(|fields| fields.iter().any(is_switch));
    let is_scaled = |child: &&Child| {
        let ownership = Ownership::of(&child.value);
        let holders = ownership.holders(&FieldPath::of(["spec", "replicas"]));
        holders.iter().any(|entry| entry.manager.subresource.is_some() && !entry.manager.is_person())
    };
    has_switch(spec)
        || has_switch(part.value)
        || part.children.iter().filter(|child| !child.object.kind().is_pod()).any(is_scaled)
}
