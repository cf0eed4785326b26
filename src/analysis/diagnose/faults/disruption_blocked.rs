//! `disruption-blocked`: a PodDisruptionBudget allows no eviction, and an update waits for one.

use std::sync::Arc;

use crate::analysis::diagnose::evidence::errors;
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::store::Query;
use crate::model::object::{GroupKind, Object, ObjectKey, Selector};
use crate::model::text::Pattern;

pub const CODE: Code = Code("disruption-blocked");

pub struct DisruptionBlocked;

impl Rule for DisruptionBlocked {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An update stops with old Pods still running. The operator says `Cannot evict pod`.",
            means: "The update has to evict a Pod, and a PodDisruptionBudget does not allow it.",
            action: "Repair the Pods that are not healthy, add a replica, or lower the budget.",
            found: &[
                "A refused eviction in a status, an event or a log. The resource must be in trouble for 10 minutes, \
                    and the budget must still allow no eviction.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        // Every drain waits for a budget now and then.
        let has_waited = |resource: &&Arc<Object>| {
            resource.health.is_troubled()
                && is_older(context, facts::failing_since(context, resource), PROGRESS_DEADLINE)
        };
        context.resources().filter(has_waited).filter_map(|resource| finding(context, resource)).collect()
    }
}

static REFUSED: Pattern =
    Pattern::new(r"(?i)violate the pod's disruption budget|disruption ?budget.{0,40}(?:block|prevent|needs|not allow)");
static POD: Pattern = Pattern::new(r#"pods?/\W*(?<name>[\w.-]+)\W* -n \W*(?<namespace>[\w-]+)"#);

fn finding(context: &Context, resource: &Object) -> Option<Finding> {
    let status = resource.health.message.as_deref().filter(|said| REFUSED.is_in(said));
    let (warnings, logged) = (errors::warnings(context, resource), errors::logged(context, resource));
    let error = warnings.iter().chain(logged).find(|error| REFUSED.is_in(&error.seen.said));
    let said = status.or(error.map(|error| error.seen.said.as_str()))?;
    let named = POD
        .first(said)
        .and_then(|found| Some(ObjectKey::new(GroupKind::core("Pod"), found.get("namespace"), found.get("name")?)));
    let pods = match named {
        Some(key) => Vec::from_iter(context.view.get(&key).found()),
        None => facts::pods_of(context, resource),
    };
    let kind = GroupKind::new("policy", "PodDisruptionBudget");
    let budgets = context.view.sweep(Query::new(kind, pods.first()?.namespace())).objects;
    let (budget, value) = budgets.iter().map(|budget| (budget, context.value(budget))).find(|(_, value)| {
        let selector = Selector::from_value(&value["spec"]["selector"]);
        value["status"]["disruptionsAllowed"] == 0 && pods.iter().any(|pod| selector.matches(pod))
    })?;
    let count = |name: &str| value["status"][name].as_i64().unwrap_or(0);
    let (healthy, needed, all) = (count("currentHealthy"), count("desiredHealthy"), count("expectedPods"));
    let summary = format!(
        "{} allows no eviction, and {} waits for one: it needs {needed} healthy Pods, and has {healthy} of {all}.",
        budget.key,
        resource.key.short()
    );
    let next = if healthy < all {
        "Mend the Pods that are not healthy. Evictions then go on by themselves."
    } else {
        "Add a replica, or lower the budget. Deleting a Pod by hand takes the outage that the budget is there to prevent."
    };
    let key = &resource.key;
    Some(Finding {
        related: vec![resource.reference()],
        evidence: vec![
            error.map_or_else(|| Evidence::new(ReadFrom::Status, words::quoted(said)), |error| error.evidence(context)),
        ],
        identity: Identity::of(&budget.key),
        blocks: [Goal::Reconcile(key.clone()), Goal::CleanLog(key.clone())]
            .into_iter()
            .chain(status.map(|_| Goal::CleanStatus(key.clone())))
            .collect(),
        // With a Pod that is not healthy, the budget only does its job.
        waits_on: if healthy < all { facts::awaited_members(context, key) } else { Vec::new() },
        ..Finding::new(CODE, Severity::Warning, budget.reference(), summary, next.to_owned())
    })
}
