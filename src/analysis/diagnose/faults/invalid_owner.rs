//! `invalid-owner`: an ownerReference that the garbage collector cannot follow.

use std::collections::HashSet;

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::family::{Event, Events};
use crate::analysis::finding::{Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::store::{Lookup, Query};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::{GroupKind, Object, ObjectKey, Owner, split_api_version};
use crate::model::refusal::{FieldError, RefusalKind};
use crate::model::text::{Pattern, shortened};

pub const CODE: Code = Code("invalid-owner");

pub struct InvalidOwner;

impl Rule for InvalidOwner {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An object is deleted by mistake, or it stays after its owner is gone.",
            means: "The garbage collector cannot follow one of its ownerReferences.",
            action: "Correct the reference with `F`, or remove it.",
            found: &[
                "An `OwnerRefInvalidNamespace` event.",
                "An owner that has another uid or scope, or a version that is not served.",
                "A writer's error about an owner.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        if attempt.refusal().cause == RefusalKind::OwnerElsewhere {
            return Some(elsewhere(attempt));
        }
        let first = attempt.field_errors().first()?;
        first.path.is_under(&["metadata", "ownerReferences"]).then(|| invalid(attempt, first))
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        find(context)
    }
}

const REASON: &str = "OwnerRefInvalidNamespace";
static OWNER: Pattern =
    Pattern::new(r"ownerRef \[(?:\S*/)?(?<kind>\w+), namespace: [^,]*, name: (?<name>[^,]+), uid: (?<uid>[^\]]*)\]");

fn collected(context: &Context, event: &Event, times: usize) -> Option<Finding> {
    let (key, owner) = (event.about.key(), OWNER.first(&event.message)?);
    let (kind, name, uid) = (owner.get("kind")?, owner.get("name")?, owner.get("uid")?);
    let is_near = context.scope.namespace().is_none_or(|own| key.namespace.as_deref() == Some(own));
    let is_operator = is_near && context.operators().iter().any(|operator| *operator.workload.uid == *uid);
    let concerned = context.resources().filter(|resource| {
        *resource.uid == *uid || resource.namespace() == key.namespace.as_deref() && key.name.contains(resource.name())
    });
    let related: Vec<_> = concerned.map(|resource| resource.reference()).collect();
    let is_in_scope = is_near && matches!(context.scope, Scope::Namespace { .. })
        || context.family_of(&key).is_some()
        || context.scope.target() == Some(&key);
    if !is_in_scope && related.is_empty() && !is_operator || !context.view.get_metadata(&key).is_absent() {
        return None;
    }
    let again = if times > 1 { format!(", {times} times so far") } else { String::new() };
    let summary = format!(
        "{} is deleted by the garbage collector as soon as it is made{again}: its ownerReference names {kind} {name}, which is in another namespace.",
        key.short()
    );
    let next = "An owner must be cluster-wide or in its child's namespace. Have the operator leave the ownerReference out, or keep both in one namespace.";
    Some(Finding {
        fields: vec![FieldPath::of(["metadata", "ownerReferences"])],
        blocks: related
            .iter()
            .map(|resource| Goal::Reconcile(resource.key()))
            .chain([Goal::Ready(key.clone())])
            .collect(),
        related,
        evidence: vec![Evidence::new(
            ReadFrom::Event,
            format!("{REASON}{}: {}", words::ago(context, event.last), words::quoted(&event.message)),
        )],
        identity: Identity::of(uid),
        ..Finding::new(CODE, Severity::Error, event.about.clone(), summary, next.to_owned())
    })
}

/// An owner that is merely absent is no fault: its children are about to be collected, as they should be.
fn dangling(context: &Context, child: &Object, owner: &Owner) -> Option<Finding> {
    let (catalog, kind) = (context.view.catalog(), owner.group_kind());
    if catalog.is_partial() || catalog.broken().contains_key(&*kind.group) || owner.uid.is_empty() {
        return None;
    }
    let item =
        FieldPath::of(["metadata", "ownerReferences"]).child(Segment::key([("uid".to_owned(), (*owner.uid).into())]));
    let named = format!("{} {}", owner.kind, owner.name);
    let version = split_api_version(&owner.api_version).1;
    let (trouble, next, change) = match catalog.get(&kind) {
        None => {
            let trouble = format!(
                "names {named} of {}, a kind that the cluster does not have, so it is never collected",
                owner.api_version
            );
            (trouble, "Remove the reference, or delete the object if nothing needs it or what it owns.", None)
        }
        Some(resource) if resource.namespaced && child.namespace().is_none() => {
            let trouble = format!(
                "names {named}, but a namespaced object cannot own a cluster-wide one, so it is never collected"
            );
            (trouble, "Have the operator tie it by a label and delete it in a finalizer.", None)
        }
        Some(resource) => {
            let key = ObjectKey::new(kind, child.namespace().filter(|_| resource.namespaced), &owner.name);
            let Lookup::Found(found) = context.view.get_metadata(&key) else { return None };
            if found.uid != owner.uid && !key.kind.is_built_in() {
                let trouble = format!(
                    "names an earlier {named}, with another uid, as after a restore. The garbage collector will delete it"
                );
                (
                    trouble,
                    "Point the reference at the present owner. Otherwise the operator may make the object again, but without its data.",
                    Some((item.field("uid"), (*found.uid).into())),
                )
            } else if resource.versions.iter().all(|served| served != version) {
                let trouble = format!(
                    "names {named} in {}, which is no longer served, so it is never collected",
                    owner.api_version
                );
                if found.uid == owner.uid && found.deleting_since.is_none() {
                    let change = (item.field("apiVersion"), (*found.api_version).into());
                    (trouble, "Rewrite the reference with a served version.", Some(change))
                } else {
                    (
                        trouble,
                        "Its owner is gone or going, so with a served version the garbage collector would delete it. To keep it, remove the reference.",
                        None,
                    )
                }
            } else {
                return None;
            }
        }
    };
    // What is never collected is only untidy, until somebody asks about it.
    let is_alarm = change.is_some()
        || !matches!(context.scope, Scope::Namespace { .. })
        || context.events.at(&child.key).any(|event| event.reason == REASON);
    let severity = if is_alarm { Severity::Warning } else { Severity::Info };
    let summary = format!("The ownerReference of {} {trouble}.", child.key.short());
    Some(Finding {
        fields: vec![item],
        fix: change.map(|(path, value)| Repair::Set { object: child.key.clone(), fields: vec![(path, Some(value))] }),
        identity: Identity::of((&owner.uid, &owner.api_version, next)),
        ..Finding::new(CODE, severity, child.reference(), summary, next.to_owned())
    })
}

fn find(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    let present: HashSet<_> = context.objects.iter().map(|object| &object.uid).collect();
    // No family holds these, since the reference to their owner is the very thing that does not work.
    let kinds = ["ClusterRole", "ClusterRoleBinding"].into_iter().filter(|_| context.scope.namespace().is_some());
    let mut strays: Vec<_> =
        kinds.flat_map(|kind| context.view.sweep(Query::new(GroupKind::rbac(kind), None)).objects).collect();
    strays.retain(|stray| stray.owners.iter().any(|owner| present.contains(&owner.uid)));
    for object in context.objects.iter().chain(&strays).filter(|object| object.deleting_since.is_none()) {
        let is_doubtful = |owner: &&Owner| object.namespace().is_none() || !present.contains(&owner.uid);
        let doubtful = object.owners.iter().filter(is_doubtful).filter(|owner| &*owner.kind != "Node");
        findings.extend(doubtful.filter_map(|owner| dangling(context, object, owner)));
    }
    // The event is in the namespace of the child, which is not that of a resource that reaches across.
    // Finding it makes the server read every event, which an open screen must not repeat for a healthy family.
    let is_repeated = matches!(context.scope, Scope::Family(_));
    let reaches_out =
        context.scope.namespace().is_some() && context.resources().any(|one| !is_repeated || one.health.is_troubled());
    let reports = reaches_out
        .then(|| context.view.sweep(Query::new(GroupKind::core("Event"), None).with_field("reason", REASON)).objects);
    let namespaces: HashSet<_> = reports.iter().flatten().filter_map(|event| event.namespace()).collect();
    let others = namespaces.into_iter().filter(|namespace| Some(*namespace) != context.scope.namespace());
    let elsewhere: Vec<_> = others.map(|namespace| Events::warnings(context.view, Some(namespace))).collect();
    let mut events: Vec<_> = context
        .events
        .all()
        .chain(elsewhere.iter().flat_map(Events::all))
        .filter(|event| event.reason == REASON)
        .collect();
    events.sort_by(|a, b| (&a.about, b.last).cmp(&(&b.about, a.last)));
    for same in events.chunk_by(|a, b| a.about == b.about) {
        let times = same.iter().map(|event| &event.uid).collect::<HashSet<_>>().len();
        findings.extend(same.first().and_then(|latest| collected(context, latest, times)));
    }
    findings
}

fn elsewhere(attempt: &RefusedWrite) -> Judgement {
    let reason = "it gives an object an owner from a namespace that the object is not in";
    let next = "an owner must be cluster-wide or in its child's namespace. Keep both in one namespace, or use a release that ties them by a label";
    refused(attempt, reason, next)
}

fn invalid(attempt: &RefusedWrite, error: &FieldError) -> Judgement {
    let reason = format!("its ownerReferences would be invalid: {}", shortened(&error.detail, 240));
    let next = match error.detail.starts_with("Only one reference") {
        true => "remove the reference of an earlier controller from the object, or upgrade the writer",
        false => "the writer makes that reference itself: correct what it takes the owner from, or upgrade it",
    };
    refused(attempt, &reason, next)
}

fn refused(attempt: &RefusedWrite, reason: &str, next: &str) -> Judgement {
    Ok(Finding {
        fields: vec![FieldPath::of(["metadata", "ownerReferences"])],
        identity: Identity::of((attempt.writer(), reason)),
        ..attempt.finding(CODE, reason, next.to_owned())?
    })
}
