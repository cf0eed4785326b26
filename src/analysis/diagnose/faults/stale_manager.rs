//! `stale-manager`: an earlier writer still holds fields that the present one has dropped, so they never go.

use memchr::memmem;
use serde_json::Value;

use crate::analysis::definitions;
use crate::analysis::desired::{Defaults, LAST_APPLIED};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity};
use crate::model::fields::{FieldPath, FieldSet, ManagedEntry, Operation, Ownership, Segment};
use crate::model::object::Object;

pub const CODE: Code = Code("stale-manager");

pub struct StaleManager;

impl Rule for StaleManager {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "You removed a field from a manifest, and it stays in the cluster.",
            means: "An earlier writer still owns the field. An apply removes only the fields that its own manager \
                owns.",
            action: "If nothing needs the fields, remove them yourself. `F` does not: the object may have the only \
                copy of their values.",
            found: &[
                "managedFields: two entries share most of an object, and only the older one owns some values that \
                    are not defaults.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        for object in context.objects.iter().filter(|object| object.deleting_since.is_none() && has_two_writers(object))
        {
            let ownership = context.ownership(object);
            let writers = || ownership.entries().iter().filter(|entry| entry.manager.subresource.is_none());
            let appliers = writers().filter(|entry| entry.manager.operation == Operation::Apply);
            let pairs = appliers
                .flat_map(|heir| writers().filter(move |old| has_succeeded(heir, old)).map(move |old| (heir, old)));
            let found = pairs.filter_map(|(heir, old)| finding(context, object, &ownership, heir, old));
            findings.extend(found.max_by_key(|finding| finding.severity));
        }
        findings
    }
}

/// Counts words in the JSON, which spares nearly every object a parse.
fn has_two_writers(object: &Object) -> bool {
    let json = object.json();
    let count = |word: &str| memmem::find_iter(&json, word).count();
    count(r#""Apply""#) > 0 && count(r#""operation":"#) >= count(r#""subresource":"#) + 2
}

/// An apply that changes no value leaves no time, and so came after whoever set the values.
fn has_succeeded(heir: &ManagedEntry, old: &ManagedEntry) -> bool {
    let is_later = match (heir.time, old.time) {
        (Some(heir), Some(time)) => heir > time || heir == time && old.manager.operation == Operation::Update,
        (heir, old_time) => {
            heir.is_none() && (old_time.is_some() || old.manager.is_bookkeeping()) || old.manager.is_bookkeeping()
        }
    };
    heir.manager != old.manager && is_later && old.manager.name != "kubectl-last-applied"
}

fn finding(
    context: &Context,
    object: &Object,
    ownership: &Ownership,
    heir: &ManagedEntry,
    old: &ManagedEntry,
) -> Option<Finding> {
    // A person's apply to an operator's child is a hot fix. The operator goes on writing it.
    let is_child = context.resource_of(&object.key).is_some_and(|resource| resource.key != object.key);
    if is_child && heir.manager.is_person() && !old.manager.is_person() && !old.manager.is_bookkeeping() {
        return None;
    }
    // Both wrote the whole object, and not each a part of it, if they share much of the heir's content.
    let content = |fields: &FieldSet| fields.leaves().iter().filter(|path| !path.is_under(&["metadata"])).count();
    let shared = content(&heir.fields.intersection(&old.fields));
    if shared == 0 || shared * 3 < content(&heir.fields) {
        return None;
    }
    let value = context.value(object);
    let schema = (!object.kind().is_built_in())
        .then(|| definitions::schema_of(context.view, object.kind(), object.version()))
        .transpose()
        .ok()?;
    let mut search =
        StaleSearch { ownership, old, defaults: Defaults::new(object.kind(), schema.as_deref()), left: Vec::new() };
    search.walk(&old.fields, &FieldPath::root(), &value);
    let left = search.left;
    let is_vital = |path: &FieldPath| {
        matches!(
            path.last().and_then(Segment::as_field),
            Some("selector" | "image" | "containers" | "template" | "spec")
        )
    };
    // One that leaves out so much is tuning a few fields, and has not taken the object over.
    if left.is_empty() || left.len() > shared * 2 || left.iter().any(|(path, _)| is_vital(path)) {
        return None;
    }
    // A key that a person put there, such as a password, is often kept out of the manifest on purpose.
    let is_entered =
        |path: &FieldPath| old.manager.is_person() && (path.is_under(&["data"]) || path.is_under(&["binaryData"]));
    let is_beside = left.iter().all(|(path, _)| path.is_under(&["metadata"]) || is_entered(path));
    // People and pipelines do apply one manifest side by side, each with a little of its own.
    let is_joint = old.manager.operation == Operation::Apply && (old.manager.is_person() || heir.manager.is_person());
    let is_alarm = !is_beside && !is_joint && facts::is_of_interest(context, object);
    let fields: Vec<_> = left.iter().map(|(path, _)| path.clone()).collect();
    let summary = format!(
        "{} keeps {}, which {} does not apply, because the older manager {} still holds {}.",
        object.key.short(),
        words::listed(fields.iter().map(words::field)),
        heir.manager.name,
        old.manager,
        if fields.len() == 1 { "it" } else { "them" }
    );
    // No fix: the applier may leave them out on purpose, and the object may hold the only copy of a value.
    let next = format!(
        "An apply removes only what no other manager holds. If nothing needs these values, save them and remove them yourself, once: {}",
        words::kubectl(context, &["edit"], &object.key)
    );
    let written = format!(
        "{} last wrote{}, and shares {shared} fields with {}",
        old.manager,
        words::ago(context, old.time),
        heir.manager
    );
    let values = left.iter().take(3).map(|(path, value)| {
        Evidence::new(ReadFrom::Cluster, format!("{} is {}", words::field(path), words::value(Some(value))))
    });
    Some(Finding {
        certainty: Certainty::Inferred,
        managers: vec![old.manager.name.clone(), heir.manager.name.clone()],
        evidence: [Evidence::new(ReadFrom::ManagedFields, written)].into_iter().chain(values).collect(),
        identity: Identity::of((object.kind(), &old.manager, &fields)),
        fields,
        ..Finding::new(
            CODE,
            if is_alarm { Severity::Warning } else { Severity::Info },
            object.reference(),
            summary,
            next,
        )
    })
}

/// Finds the topmost values that only the old manager holds, and that it chose: a create holds every default too.
struct StaleSearch<'a> {
    ownership: &'a Ownership,
    old: &'a ManagedEntry,
    defaults: Defaults<'a>,
    left: Vec<(FieldPath, &'a Value)>,
}

impl<'a> StaleSearch<'a> {
    fn walk(&mut self, fields: &FieldSet, parent: &FieldPath, value: &'a Value) {
        for (segment, below) in fields.children() {
            let path = parent.child(segment.clone());
            let name = segment.as_field().unwrap_or_default();
            // An autoscaler takes over replicas that an applier leaves out, and a restart stamps the template.
            let is_exempt = matches!(name, "status" | "finalizers" | "ownerReferences" | "replicas" | LAST_APPLIED)
                || name.starts_with("kubectl.kubernetes.io/");
            let Some(value) = segment.get(value).filter(|_| !is_exempt) else { continue };
            let is_alone = self.ownership.holders_within(&path).iter().all(|holder| *holder == self.old);
            if !is_alone || matches!(name, "metadata" | "labels" | "annotations" | "data") {
                self.walk(below, &path, value);
            } else if !self.defaults.is_default(&path, value) {
                self.left.push((path, value));
            }
        }
    }
}
