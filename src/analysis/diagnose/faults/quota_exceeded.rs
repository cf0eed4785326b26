//! `quota-exceeded`: a ResourceQuota has no room, is missing or not counted, or needs amounts that a container does not state.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::diagnose::evidence::{Dismissal, Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Code, Evidence, Finding, Identity, ReadFrom};
use crate::analysis::store::{Lookup, Query};
use crate::model::object::quantity::Quantity;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, text};
use crate::model::refusal::RefusalKind;

pub const CODE: Code = Code("quota-exceeded");

pub struct QuotaExceeded;

impl Rule for QuotaExceeded {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "Pods or other children are not created. The error names a quota.",
            means: "A ResourceQuota is full, or it needs requests and limits that a container does not have. \
                Or a quota is missing, or has not been counted yet.",
            action: "Raise or create the quota, ask for less, or add the requests and limits.",
            found: &["The error, while the quota still has no room."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        match &attempt.refusal().cause {
            RefusalKind::QuotaExceeded { quota, requested } => Some(exceeded(attempt, quota, requested)),
            RefusalKind::QuotaUnspecified { quota, resources } => Some(unspecified(attempt, quota, resources)),
            RefusalKind::QuotaUncounted { quota } => Some(uncounted(attempt, quota)),
            RefusalKind::QuotaMissing { needed } => Some(missing(attempt, needed)),
            _ => None,
        }
    }
}

struct Quota {
    key: ObjectKey,
    /// None when it cannot be read.
    value: Option<Arc<Value>>,
}

impl Quota {
    fn read(attempt: &RefusedWrite, name: &str) -> Result<Self, Dismissal> {
        let key = ObjectKey::new(
            GroupKind::core("ResourceQuota"),
            Some(attempt.namespace().ok_or("its namespace is not known")?),
            name,
        );
        let value = match attempt.context.view.get(&key) {
            Lookup::Found(quota) => Some(attempt.context.value(&quota)),
            Lookup::Absent => return Err("the quota no longer exists"),
            Lookup::Unknown(_) => None,
        };
        Ok(Self { key, value })
    }

    fn finding(&self, attempt: &RefusedWrite, reason: &str, next: String, still: Option<String>) -> Judgement {
        Ok(Finding {
            object: ObjectRef::new(&self.key, "v1"),
            evidence: still.map(|still| Evidence::new(ReadFrom::Cluster, still)).into_iter().collect(),
            identity: Identity::of(&self.key),
            ..attempt.finding(CODE, &format!("{} {reason}", self.key.short()), next)?
        })
    }
}

fn exceeded(attempt: &RefusedWrite, name: &str, requested: &[(String, String)]) -> Judgement {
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
        return Err("the quota has room now");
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

fn unspecified(attempt: &RefusedWrite, name: &str, resources: &[String]) -> Judgement {
    let quota = Quota::read(attempt, name)?;
    let is_limited =
        |resource: &&String| quota.value.as_ref().is_none_or(|value| value["spec"]["hard"].get(resource).is_some());
    let names = words::listed(resources.iter().filter(is_limited));
    if names.is_empty() {
        return Err("the quota no longer limits that");
    }
    let containers = attempt.refusal().text.split_once(" for: ").and_then(|(_, rest)| rest.split([';', ' ']).next());
    let reason = format!("needs every container to state {names}, and {} does not", containers.unwrap_or("one"));
    let next = "set them for each container, init containers too, or add a LimitRange with defaults to the namespace"
        .to_owned();
    let still = quota.value.as_ref().map(|_| format!("it still limits {names}"));
    quota.finding(attempt, &reason, next, still)
}

fn uncounted(attempt: &RefusedWrite, name: &str) -> Judgement {
    let quota = Quota::read(attempt, name)?;
    let is_counted = |value: &Arc<Value>| {
        let mut limited = value["spec"]["hard"].as_object().into_iter().flatten();
        limited.all(|(resource, _)| value["status"]["used"].get(resource).is_some())
    };
    if quota.value.as_ref().is_some_and(is_counted) {
        return Err("the quota has been counted since");
    }
    let next = "check that kube-controller-manager runs, and that every APIService is available: it counts quotas";
    quota.finding(attempt, "admits nothing until its use has been counted", next.to_owned(), None)
}

fn missing(attempt: &RefusedWrite, needed: &str) -> Judgement {
    let namespace = attempt.namespace().ok_or("its namespace is not known")?;
    let quotas = attempt.context.view.sweep(Query::new(GroupKind::core("ResourceQuota"), Some(namespace))).objects;
    if attempt.sighting.seen.last.is_some_and(|last| quotas.iter().any(|quota| quota.created > Some(last))) {
        return Err("a quota was created since");
    }
    let reason = format!("the cluster admits {needed} only under a ResourceQuota for it, and {namespace} has none");
    let next = format!("create such a ResourceQuota in {namespace}, or stop asking for it");
    Ok(Finding { identity: Identity::of((namespace, needed)), ..attempt.finding(CODE, &reason, next)? })
}
