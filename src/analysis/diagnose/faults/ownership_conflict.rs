//! `ownership-conflict`: a field, or a whole object, belongs to someone else.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::desired::Comparison;
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, Scope, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::projects::{deployers, helm};
use crate::analysis::store::Query;
use crate::model::fields::{FieldPath, ManagedEntry, Manager, Operation};
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::refusal::{FieldConflict, RefusalKind};

pub const CODE: Code = Code("ownership-conflict");

pub struct OwnershipConflict;

impl Rule for OwnershipConflict {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An apply fails with `conflict with \"…\"`, or Helm says `invalid ownership metadata`.",
            means: "Another manager owns a field that the apply would change. Or the whole object belongs to another \
                release or resource.",
            action: "Decide who should set the field. `F` takes it from the other manager. The next apply then \
                overwrites its value.",
            found: &["The error, while the other manager still owns the field.", "A dry run of `-f`."],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        match &attempt.refusal().cause {
            RefusalKind::ApplyConflict(conflicts) => Some(of_fields(attempt, conflicts)),
            RefusalKind::ForeignToRelease | RefusalKind::AlreadyOwned => Some(of_object(attempt)),
            // If it is the writer's own, that is another fault.
            RefusalKind::AlreadyExists => of_object(attempt).ok().map(Ok),
            _ => None,
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        foresee(context)
    }
}

fn of_fields(attempt: &RefusedWrite, conflicts: &[FieldConflict]) -> Judgement {
    let context = attempt.context;
    let Some(object) = attempt.found() else { return unlocated(attempt, conflicts) };
    let (value, own) = (context.value(object), attempt.managers());
    let is_rival =
        |entry: &ManagedEntry| entry.manager.operation == Operation::Update || own.first() != Some(&entry.manager.name);
    let held = |conflict: &FieldConflict| {
        Some((facts::conflicting_entry(context, object, conflict).filter(is_rival)?, conflict.path.rejoined(&value)))
    };
    let held: Vec<_> = conflicts.iter().filter_map(held).collect();
    let evidence = |(entry, path): &(ManagedEntry, FieldPath)| {
        let since = words::ago(context, entry.time);
        Evidence::new(
            ReadFrom::Cluster,
            format!("{} still holds {path} = {}, written{since}", entry.manager, words::value(path.get(&value))),
        )
    };
    let claims: Vec<_> = held.iter().map(|(entry, path)| (entry.manager.clone(), path.clone())).collect();
    let finding = about_claims(&object.key, &claims, |reason, next| attempt.finding(CODE, reason, next))?;
    let mut finding = Finding { evidence: held.iter().take(3).map(evidence).collect(), ..finding };
    let is_scaled =
        claims.iter().any(|(manager, _)| manager.subresource.as_deref() == Some("scale") && !manager.is_person());
    if let Some(autoscaler) = is_scaled.then(|| autoscaler(context, object)).flatten() {
        let name = autoscaler.key.short();
        finding.summary += &format!(". {name} scales it");
        finding.next = format!(
            "remove {name}, or have the writer leave replicas out or want the same number. Dropping the claim alone lets the next apply scale it, and the conflict comes back"
        );
        finding.related.push(autoscaler.reference());
        finding.fix = None;
    }
    Ok(finding)
}

fn autoscaler(context: &Context, object: &Object) -> Option<Arc<Object>> {
    let all =
        context.view.sweep(Query::new(GroupKind::new("autoscaling", "HorizontalPodAutoscaler"), object.namespace()));
    all.objects.into_iter().find(|autoscaler| {
        let target = &context.value(autoscaler)["spec"]["scaleTargetRef"];
        target["kind"] == *object.kind().kind && target["name"] == object.name()
    })
}

fn about_claims(
    key: &ObjectKey,
    claims: &[(Manager, FieldPath)],
    start: impl FnOnce(&str, String) -> Judgement,
) -> Judgement {
    let (first, _) = claims.first().ok_or("the other manager no longer holds the field")?;
    let managers: BTreeSet<_> = claims.iter().map(|(manager, _)| manager.name.clone()).collect();
    let fields: Vec<_> = claims.iter().map(|(_, path)| path.clone()).collect();
    let (who, what) = (words::listed(&managers), words::listed(fields.iter().map(words::field)));
    let verb = if managers.len() == 1 { "holds" } else { "hold" };
    let reason = format!("{who} {verb} {what} with another value, and the apply does not force");
    // A program would only take the field back.
    let is_one_off = first.is_person() || first.is_bookkeeping();
    let next = if is_one_off {
        format!(
            "if the value that {who} set is still needed, put it in the resource or manifest first. Then drop {who}'s claim: the next apply overwrites that value"
        )
    } else {
        format!(
            "decide who is to set it. Leave it out of what is applied, or stop {who} setting it and then drop its claim, after which the next apply overwrites its value"
        )
    };
    let of_first = claims.iter().filter(|(manager, _)| manager == first).map(|(_, path)| path.clone()).collect();
    Ok(Finding {
        fix: Some(Repair::DropManager { object: key.clone(), manager: first.clone(), fields: Some(of_first) }),
        identity: Identity::of((&key.kind, &managers, &fields)),
        managers: managers.into_iter().collect(),
        fields,
        ..start(&reason, next)?
    })
}

/// The message names no object, and none in the family is held as it says.
fn unlocated(attempt: &RefusedWrite, conflicts: &[FieldConflict]) -> Judgement {
    let family = attempt
        .resource
        .iter()
        .filter_map(|resource| attempt.context.family_of(&resource.key))
        .flat_map(|family| family.own());
    let has_field = |object: &Object| {
        let value = attempt.context.value(object);
        conflicts.iter().any(|conflict| conflict.path.rejoined(&value).get(&value).is_some())
    };
    if attempt.is_absent() || !attempt.is_troubled() || family.into_iter().any(|object| has_field(object)) {
        return Err("no object is held as the message says");
    }
    let managers: BTreeSet<_> = conflicts.iter().map(|conflict| conflict.manager.clone()).collect();
    let fields: Vec<_> = conflicts.iter().map(|conflict| conflict.path.clone()).collect();
    let reason = format!("{} holds {}, and the apply does not force", words::listed(&managers), words::listed(&fields));
    let next = "pass --audit-log to see which object it is, then drop that manager's claim on it if the next apply may overwrite its value".to_owned();
    Ok(Finding {
        certainty: Certainty::Inferred,
        managers: managers.into_iter().collect(),
        fields,
        ..attempt.finding(CODE, &reason, next)?
    })
}

fn of_object(attempt: &RefusedWrite) -> Judgement {
    let (object, resource) = (attempt.found().ok_or("the other object was not found")?, attempt.resource.as_ref());
    let controller = object.controller().filter(|owner| resource.is_none_or(|resource| resource.uid != owner.uid));
    let owned = controller.map(|owner| format!("it already belongs to {} {}", owner.kind, owner.name));
    let (reason, next) = match &attempt.refusal().cause {
        RefusalKind::ForeignToRelease => {
            let release = helm::release_name(object);
            let is_marked = release.as_ref().is_some_and(|release| {
                attempt.refusal().text.contains(&format!("must be set to \"{release}\""))
                    || attempt.refusal().text.contains(&format!("must equal \"{release}\""))
            });
            let whose = release.map_or_else(
                || "it was not made by Helm".to_owned(),
                |release| format!("it belongs to release {release}"),
            );
            let next = "give this release's object another name, or upgrade with --take-ownership. The chart's values then overwrite it, and uninstalling any release that lists it can delete it";
            if is_marked {
                return Err("the object now belongs to the release");
            }
            (whose, next)
        }
        RefusalKind::AlreadyOwned => (
            owned.ok_or("the object has no other controller now")?,
            "give their objects different names. Renaming a resource means deleting it, with its children and their data",
        ),
        // Many operators create first and update when that fails.
        _ if !attempt.is_troubled()
            || !attempt.is_persistent()
            || attempt.context.resource_of(&object.key).is_some() =>
        {
            return Err("many operators create first, and update when that fails");
        }
        _ => (
            owned.unwrap_or_else(|| "one of that name exists that it did not make".to_owned()),
            "use another name, or save that object and delete it if nothing needs it. Its data and whatever it owns go with it",
        ),
    };
    attempt.finding(CODE, &reason, next.to_owned())
}

/// Conflicts that a server-side apply of the admin's manifests will meet.
fn foresee(context: &Context) -> Vec<Finding> {
    context.comparisons().iter().filter_map(|comparison| in_comparison(context, comparison)).collect()
}

fn in_comparison(context: &Context, comparison: &Comparison) -> Option<Finding> {
    let (live, applier) = comparison.live.as_ref().zip(comparison.manager.as_ref())?;
    let conflicting = comparison.differences.iter().filter(|difference| difference.conflict);
    let claims = conflicting.flat_map(|difference| {
        difference.managers.iter().map(|manager| (manager.clone(), difference.change.path.clone()))
    });
    let claims: Vec<_> = claims.filter(|(manager, _)| manager.name != *applier).collect();
    // An operator whose resource is well is not being refused: it forces, or does not want the change.
    let is_at_stake = context
        .resource_of(&live.key)
        .filter(|resource| resource.key != live.key)
        .map_or(matches!(context.scope, Scope::Release { .. }), |resource| resource.health.is_troubled());
    // These deployers always force.
    let forces = deployers::forces(applier);
    let applies = || {
        context
            .ownership(live)
            .entries()
            .iter()
            .any(|entry| entry.manager.name == *applier && entry.manager.operation == Operation::Apply)
    };
    if claims.is_empty() || !is_at_stake || forces || !applies() {
        return None;
    }
    let source = &comparison.desired.source;
    let finding = about_claims(&live.key, &claims, |reason, next| {
        let summary = format!("{applier} cannot apply {} from {source}: {reason}", live.key.short());
        Ok(Finding::new(CODE, Severity::Warning, live.reference(), summary, next)
            .blocking(facts::held_by(context, &live.key)))
    })
    .ok()?;
    Some(Finding { evidence: vec![Evidence::new(ReadFrom::DryRun, format!("of {source}, as {applier}"))], ..finding })
}
