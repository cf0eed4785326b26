//! `change-ignored`: the operator is done with a change of the spec, and the children do not have it.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::desired;
use crate::analysis::desired::DesiredSource;
use crate::analysis::desired::inferred::Pair;
use crate::analysis::desired::spec;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::faults::reported_failure::logged;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};

use crate::model::object::{Object, items, timestamp};

pub const CODE: Code = Code("change-ignored");

pub struct ChangeIgnored;

impl Rule for ChangeIgnored {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "You changed a resource, and its Pods still have the old image, size or count. There is no error.",
            means: "The spec asks for one value and the children have another. The operator is not working on it.",
            action: "Look in the operator's manual whether this field can change. If it cannot, change the child \
                too, or create the resource again. `F` lists the ways.",
            found: &[
                "An image, a count of replicas, or an amount of memory, CPU or storage that [`diff` shows as \
                    pending](desired-sources.md#when-nothing-is-stored). It counts at once if the operator says that \
                    it has handled the spec, and otherwise after 2 minutes. If some children have the new image, it \
                    counts after 10 minutes.",
                "A `replicas` that is above the `maxReplicas` beside it.",
                "A ConfigMap that changed after a Pod read it, 10 minutes later.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let capped = context.looked_into("maxReplicas").filter_map(|resource| capped(context, resource));
        let stale = context
            .resources()
            .filter(|resource| context.scope.target().is_none_or(|asked| *asked == resource.key))
            .filter_map(|resource| stale_settings(context, resource));
        context.resources().filter_map(|resource| finding(context, resource)).chain(capped).chain(stale).collect()
    }
}

fn finding(context: &Context, resource: &Arc<Object>) -> Option<Finding> {
    let is_changed =
        resource.generation > Some(1) && !resource.health.is_at_rest() && resource.deleting_since.is_none();
    // A workload that is on its way may be why the operator holds the change back.
    let is_moving = || {
        context
            .below(&resource.key)
            .filter_map(|member| member.lookup.object())
            .any(|one| one.kind().is_built_in() && one.health.is_troubled())
    };
    if !is_changed || resource.health.is_troubled() || is_moving() {
        return None;
    }
    let pair = unmet::find(context, resource)?;
    let changed = last_write(context, resource, "spec");
    let is_answered = resource.observed_generation == resource.generation
        || desired::recorded(resource).iter().any(|record| matches!(record.source, DesiredSource::Handled { .. }));
    let is_overdue = if is_answered {
        facts::had_time_to_react(context, changed)
    } else {
        is_older(context, changed, BUSY_CONTROLLER)
    };
    if !is_overdue || facts::lag(context, resource).is_some() || !facts::switches(context, resource).is_empty() {
        return None;
    }
    let (said, unmet) = (logged::reason(context, resource, changed), unmet::told(&pair));
    let summary = match &said {
        Some(said) => format!("{} {unmet}. Its operator says: {}.", resource.key.short(), said.words()),
        None => format!("{} {unmet}, and the operator shows no work on it.", resource.key.short()),
    };
    let way = unmet::way(&pair);
    let Pair { field, child, .. } = pair;
    let by_hand = format!(
        "Some operators apply such a field only when they create a child, or only in a maintenance window. See what its manual says. Otherwise change the child too: {}",
        words::kubectl(context, &["edit"], &child.key)
    );
    let next = if said.is_some() { "See to what it names.".to_owned() } else { by_hand };
    Some(Finding {
        evidence: Vec::from_iter(said.map(|said| said.evidence(context))),
        certainty: Certainty::Inferred,
        fields: vec![field],
        ways: vec![way],
        related: vec![child.reference()],
        blocks: vec![Goal::Ready(resource.key.clone())],
        waits_on: vec![Goal::Write(child.key.clone()), Goal::Reconcile(resource.key.clone())],
        ..Finding::new(CODE, Severity::Warning, resource.reference(), summary, next)
    })
}

/// The server takes a spec that contradicts itself, unless its CRD has a rule for that.
fn capped(context: &Context, resource: &Object) -> Option<Finding> {
    let (value, mut found) = (context.value(resource), None);
    spec::walk(&value["spec"], &mut |path, part| {
        let counts = part["replicas"].as_i64().zip(part["maxReplicas"].as_i64());
        if let Some((wanted, most)) = counts.filter(|(wanted, most)| wanted > most && *most > 0) {
            found.get_or_insert((path.field("replicas"), wanted, most));
        }
    });
    let (field, wanted, most) = found?;
    let summary =
        format!("{} asks for {wanted} in {field}, but the maxReplicas beside it is {most}.", resource.key.short());
    let next = "Raise maxReplicas, or ask for fewer.".to_owned();
    Some(Finding { fields: vec![field], ..Finding::new(CODE, Severity::Warning, resource.reference(), summary, next) })
}

/// A container reads a variable, or a file that is mounted by its `subPath`, only when it starts.
fn stale_settings(context: &Context, resource: &Object) -> Option<Finding> {
    let own = || facts::near_descendants(context, &resource.key);
    let mut settings = own().filter(|member| member.kind().is("", "ConfigMap")).peekable();
    if resource.generation <= Some(1) || settings.peek().is_none() {
        return None;
    }
    let asked = last_write(context, resource, "spec")?;
    let (map, pod) = settings.find_map(|map| {
        let changed = last_write(context, map, "data")
            .filter(|changed| *changed >= asked && asked.duration_until(*changed) < BUSY_CONTROLLER)?;
        let is_stale =
            |pod: &&Arc<Object>| pod.kind().is_pod() && has_read_before(&context.value(pod), map.name(), asked);
        is_older(context, Some(changed), PROGRESS_DEADLINE).then(|| Some((map, own().find(is_stale)?)))?
    })?;
    let summary = format!(
        "{} was written after the last change of {}, but {} started before that, and reads it only as it starts.",
        map.key.short(),
        resource.key.short(),
        pod.key.short()
    );
    let next =
        "If the change is not in effect, restart its Pods. Each loses what it holds outside its claims.".to_owned();
    Some(Finding {
        certainty: Certainty::Inferred,
        related: vec![pod.reference(), resource.reference()],
        waits_on: vec![Goal::Reconcile(resource.key.clone())],
        ..Finding::new(CODE, Severity::Warning, map.reference(), summary, next)
    })
}

/// Whether a container that has run since before a time took a copy of this ConfigMap.
fn has_read_before(pod: &Value, map: &str, time: Timestamp) -> bool {
    let is_of_map = |mount: &Value| {
        let is_it = |volume: &Value| volume["name"] == mount["name"] && volume["configMap"]["name"] == map;
        mount["subPath"].is_string() && items(&pod["spec"]["volumes"]).iter().any(is_it)
    };
    let has_started = |container: &&Value| {
        let status =
            items(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == container["name"]);
        status
            .and_then(|status| timestamp(&status["state"]["running"]["startedAt"]))
            .is_some_and(|started| started < time)
    };
    items(&pod["spec"]["containers"]).iter().filter(has_started).any(|container| {
        items(&container["volumeMounts"]).iter().any(is_of_map)
            || items(&container["envFrom"]).iter().any(|source| source["configMapRef"]["name"] == map)
    })
}
