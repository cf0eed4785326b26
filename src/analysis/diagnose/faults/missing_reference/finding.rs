//! What to say of an absent object, and how to bring it back.

use std::sync::Arc;

use super::Absence;
use crate::analysis::diagnose::evidence::edits;
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, words};
use crate::analysis::family::pod_spec_path;
use crate::analysis::finding::{Finding, Goal, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::{desired, family};

use crate::model::object::{ObjectKey, items, text};

pub(super) fn finding(context: &Context, key: &ObjectKey, absence: Absence) -> Finding {
    let Absence { severity, certainty, needs, mut users, mut evidence, mut blocks } = absence;
    blocks.extend(needs.iter().map(super::blocked_by).chain([Goal::Ready(key.clone())]));
    let mut needers: Vec<_> = needs.iter().map(|need| &need.by).collect();
    needers.sort_by_key(|by| (&*by.kind.kind == "Pod", *by));
    needers.dedup();
    users.sort();
    users.dedup();
    evidence.dedup();
    evidence.truncate(3);
    let names = words::listed(needers.iter().map(|by| by.short()));
    let last = context.view.history().deleted(key);
    let gone = last.map_or_else(
        || "does not exist".to_owned(),
        |last| format!("was deleted{}", words::ago(context, Some(last.at))),
    );
    let effect = match needers.first() {
        Some(binding) if binding.kind.is_binding() => {
            let accounts = grantees(context, binding);
            format!(
                "so {names} grants nothing{}",
                if accounts.is_empty() { accounts } else { format!(" to {accounts}") }
            )
        }
        _ if severity == Severity::Info && needs.iter().all(|need| need.guessed) => {
            format!("and {names} has not made it again")
        }
        Some(by) if severity == Severity::Warning && pod_spec_path(&by.kind).is_some() => {
            format!("and no new Pod of {names} can start without it")
        }
        _ => format!("but is needed by {names}"),
    };
    let manifest = context
        .inputs
        .manifests
        .get(key)
        .map(|manifest| Repair::Apply { manifests: vec![desired::clean(&manifest.value, key).into()] });
    let fix =
        last.map(|last| Repair::Restore { last: last.object.clone() }).or(manifest).or_else(|| from_helm(context, key));
    let maker = needers
        .first()
        .filter(|_| fix.is_none() && severity > Severity::Info)
        .and_then(|binding| maker(context, binding));
    let next = match (&fix, &maker) {
        _ if key.kind.is("", "ServiceAccount") && severity == Severity::Error => {
            let source = if fix.is_some() { "which is at hand" } else { "which you can pass with -f" };
            format!(
                "Create it from its manifest, {source}. Then restart any Pod that still runs with a token of the old one."
            )
        }
        _ if key.kind.is("", "PersistentVolumeClaim") => {
            "Create it, or correct the name. A new claim starts empty, unless it is bound to the volume that has the data.".to_owned()
        }
        (Some(_), _) => "Create it from its last state or its manifest, which is at hand.".to_owned(),
        (None, Some(operator)) => format!(
            "The operator made the binding, and so probably the role, but does not watch it. Restart {} so that it reconciles again, or pass the role's manifest with -f.",
            operator.object
        ),
        (None, None) => "Create it, or correct the name. To create it from here, pass its manifest with -f.".to_owned(),
    };
    let fix = fix.or(maker.map(|operator| Repair::Restart { workload: operator.workload.key.clone() }));
    let is_near = needers.iter().all(|by| by.namespace == key.namespace);
    let name = if is_near { key.short() } else { key.to_string() };
    let mut fields: Vec<_> = needs.iter().map(|need| need.field.clone()).filter(|field| !field.is_root()).collect();
    fields.sort();
    fields.dedup();
    Finding {
        certainty,
        fields,
        related: needers.iter().map(|by| words::reference(context, by)).chain(users).collect(),
        evidence,
        fix,
        blocks,
        since: last.map(|last| last.at),
        ..Finding::new(super::CODE, severity, words::reference(context, key), format!("{name} {gone}, {effect}."), next)
    }
}

/// The operator that wrote a binding, if one did.
fn maker(context: &Context, binding: &ObjectKey) -> Option<Arc<Operator>> {
    let resource = context.resource_of(binding).filter(|_| binding.kind.is_binding())?;
    let live = context.view.get(binding).found().filter(|_| !family::is_deployer(resource.kind()))?;
    let writer = edits::main_writer(context, &live)?;
    context.operator_of(binding).filter(|_| context.managers_of(resource).contains(&writer))
}

fn from_helm(context: &Context, key: &ObjectKey) -> Option<Repair> {
    let sources = desired::sources(context.view, key, &context.inputs.manifests);
    sources.first().map(|source| Repair::Apply { manifests: vec![desired::clean(source.manifest(), key).into()] })
}

fn grantees(context: &Context, binding: &ObjectKey) -> String {
    let live = || context.view.get(binding).found().map(|binding| context.value(&binding));
    let binding =
        context.inputs.manifests.get(binding).map(|manifest| manifest.value.clone()).or_else(live).unwrap_or_default();
    words::listed(
        items(&binding["subjects"])
            .iter()
            .map(|subject| format!("{} {}", text(&subject["kind"]), text(&subject["name"]))),
    )
}
