//! `quota-exceeded`: a ResourceQuota has no room, or needs amounts that a container does not state.

use std::sync::Arc;

use serde_json::Value;

use super::attempt::{CONFIRMED, RefusedWrite};
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Code, Evidence, Finding};
use crate::analysis::store::Lookup;
use crate::model::object::quantity::Quantity;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, text};

struct Quota {
    key: ObjectKey,
    /// None when it cannot be read.
    value: Option<Arc<Value>>,
}

impl Quota {
    /// None when it was deleted.
    fn read(attempt: &RefusedWrite, name: &str) -> Option<Self> {
        let key = ObjectKey::new(GroupKind::core("ResourceQuota"), Some(attempt.namespace()?), name);
        let value = match attempt.context.view.get(&key) {
            Lookup::Found(quota) => Some(attempt.context.value(&quota)),
            Lookup::Absent => return None,
            Lookup::Unknown(_) => None,
        };
        Some(Self { key, value })
    }

    fn finding(&self, attempt: &RefusedWrite, reason: &str, next: String, still: Option<String>) -> Option<Finding> {
        Some(Finding {
            object: ObjectRef::new(&self.key, "v1"),
            evidence: still.map(|still| Evidence::new(CONFIRMED, still)).into_iter().collect(),
            cause: Some(self.key.to_string()),
            ..attempt.finding(Code::QuotaExceeded, &format!("{} {reason}", self.key.short()), next)?
        })
    }
}

pub(super) fn exceeded(attempt: &RefusedWrite, name: &str, requested: &[(String, String)]) -> Option<Finding> {
    let quota = Quota::read(attempt, name)?;
    let shortfall = |value: &Value, (resource, amount): &(String, String)| {
        let (used, hard) = (&value["status"]["used"][resource], &value["spec"]["hard"][resource]);
        let needed = Quantity::of(used).map_or(0, |used| used.0).saturating_add(Quantity::parse(amount)?.0);
        (needed > Quantity::of(hard)?.0).then(|| format!("{resource}: {} of {} in use", text(used), text(hard)))
    };
    let short = quota
        .value
        .as_ref()
        .filter(|_| !requested.is_empty())
        .map(|value| requested.iter().filter_map(|asked| shortfall(value, asked)).collect::<Vec<_>>());
    if short.as_ref().is_some_and(Vec::is_empty) {
        return None;
    }
    let amounts = words::listed(requested.iter().map(|(resource, amount)| format!("{amount} more {resource}")));
    let usage = short.map(|short| short.join(", "));
    let reason = format!(
        "has no room for {}{}",
        if amounts.is_empty() { "it" } else { &amounts },
        usage.iter().map(|usage| format!(" ({usage})")).collect::<String>()
    );
    let room = if attempt.workload().is_some() { ". A rollout needs room for old and new Pods at once" } else { "" };
    let next = format!(
        "free some of it, ask for less, or raise the quota{room}: {}",
        words::kubectl(attempt.context, &["edit"], &quota.key)
    );
    quota.finding(attempt, &reason, next, usage)
}

pub(super) fn unspecified(attempt: &RefusedWrite, name: &str, resources: &[String]) -> Option<Finding> {
    let quota = Quota::read(attempt, name)?;
    let is_limited =
        |resource: &&String| quota.value.as_ref().is_none_or(|value| value["spec"]["hard"].get(resource).is_some());
    let names = Some(words::listed(resources.iter().filter(is_limited))).filter(|names| !names.is_empty())?;
    let containers = attempt.refusal().text.split_once(" for: ").and_then(|(_, rest)| rest.split([';', ' ']).next());
    let reason = format!("needs every container to state {names}, and {} does not", containers.unwrap_or("one"));
    let next = "set them for each container, init containers too, or add a LimitRange with defaults to the namespace"
        .to_owned();
    let still = quota.value.as_ref().map(|_| format!("it still limits {names}"));
    quota.finding(attempt, &reason, next, still)
}
