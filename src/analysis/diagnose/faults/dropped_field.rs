//! `dropped-field`: a writer replaces a whole object, and leaves out a field that it does not know.

use serde_json::Value;

use crate::analysis::desired::{DesiredSource, LAST_APPLIED};
use crate::analysis::diagnose::evidence::edits::{EditHistory, TimedEdit, victim};
use crate::analysis::diagnose::evidence::submitted;
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, edits};
use crate::analysis::diagnose::faults::{Manual, Rule, immutable_field};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::diff::Delta;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity};
use crate::analysis::plan::pause::paused_by;
use crate::analysis::plan::{Offer, Repair};
use crate::analysis::{definitions, desired, diff};
use crate::model::fields::{FieldPath, ListKeys, Operation};
use crate::model::object::Object;
use crate::model::refusal::{FieldError, RefusedChange};

pub const CODE: Code = Code("dropped-field");

pub struct DroppedField;

impl Rule for DroppedField {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A field that you set disappears, or the operator cannot update a Pod.",
            means: "A writer replaces the whole object with a copy that lacks the field. Often the writer was built \
                for an older Kubernetes or an older CRD.",
            action: "Upgrade the writer. `F` puts the field back. If an audit log shows the refused change, `F` \
                makes that change. Otherwise it opens the object in your editor.",
            found: &[
                "The diff in a refused update of a Pod.",
                "A watched update that removes another manager's field.",
                "A field that kubectl applied, and that is gone after the operator's update.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        refused(attempt, &immutable_field::frozen_errors(attempt)).map(Ok)
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let watched = context.histories().iter().filter_map(|history| watched(context, history));
        let applied = context.resources().filter(|resource| resource.annotation_keys().any(|key| key == LAST_APPLIED));
        watched.chain(applied.filter_map(|resource| earlier(context, resource))).collect()
    }
}

fn watched(context: &Context, history: &EditHistory) -> Option<Finding> {
    let value = context.value(&history.object);
    let is_dropped = |(step, edit): &TimedEdit| {
        let path = &edit.change.path;
        // Changing a type clears the fields that belong to the old one.
        let is_switch = step.edits.iter().any(|other| {
            other
                .change
                .path
                .parent()
                .is_some_and(|parent| path.starts_with(&parent) && parent.field("type") == other.change.path)
        });
        // A person sets an annotation as a request, and the operator removes it as its answer.
        let is_request = path.is_under(&["metadata"]) && victim(edit).is_some_and(|holder| holder.is_person());
        let is_resume = || paused_by(&step.before).iter().any(|switch| switch.path == *path);
        matches!(&edit.change.delta, Delta::Removed(was) if !is_zero(was) || was.is_boolean())
            && path.last().is_some_and(|last| last.as_field().is_some())
            && !path.is_under(&["status"])
            && !path.is_under(&["metadata", "finalizers"])
            && !path.is_under(&["metadata", "ownerReferences"])
            && victim(edit).is_some()
            && edit.author.manager().is_none_or(|by| by.operation == Operation::Update && !by.is_person())
            && path.get(&value).is_none()
            && !is_switch
            && !is_request
            && !is_resume()
    };
    let dropped: Vec<_> = history.turns().filter(is_dropped).collect();
    let (step, edit) = *dropped.last()?;
    // A field that comes back and goes again is fought over.
    if history.turns().filter(|(_, other)| other.change.path == edit.change.path).count() > 3
        && edit.author.name().is_none()
    {
        return None;
    }
    let same: Vec<_> = dropped.into_iter().filter(|(other, _)| std::ptr::eq(*other, step)).collect();
    let fields = same.iter().map(|(_, edit)| (edit.change.path.clone(), edit.change.before().cloned())).collect();
    let finding = finding(context, &history.object, edit.author.name(), &victim(edit)?.name, fields);
    Some(Finding {
        // With no writer, the holder may have removed its own field.
        severity: if edit.author.name().is_some() { Severity::Error } else { Severity::Info },
        evidence: same.into_iter().take(3).map(|turn| edits::evidence(context, turn)).collect(),
        ..finding
    })
}

/// kubectl's annotation outlives the fields that it lists.
fn earlier(context: &Context, resource: &Object) -> Option<Finding> {
    let lost = context.view.memo((LAST_APPLIED, &resource.key, resource.content_stamp()), || {
        let records = desired::recorded(resource);
        let is_kubectls =
            |source: &DesiredSource| matches!(source, DesiredSource::Annotation { key } if **key == *LAST_APPLIED);
        let record = records.iter().find(|record| is_kubectls(&record.source))?.manifest();
        let is_same_version = record["apiVersion"] == *resource.api_version;
        let changes =
            diff::changes(record, &resource.value(), &ListKeys::default()).into_iter().filter(|_| is_same_version);
        let lost = changes.filter(|change| {
            matches!(&change.delta, Delta::Removed(was) if !is_zero(was))
                && change.path.is_under(&["spec"])
                && change.path.last().is_some_and(|last| last.as_field().is_some())
        });
        Some(lost.map(|change| (change.path.clone(), change.before().cloned())).collect::<Vec<_>>())
    });
    let mut lost = Option::clone(&lost).filter(|lost| !lost.is_empty())?;
    let ownership = context.ownership(resource);
    let applier = *ownership.holders(&FieldPath::of(["metadata", "annotations", LAST_APPLIED])).first()?;
    let later = ownership.entries().iter().filter(|entry| {
        entry.manager != applier.manager && entry.manager.subresource.is_none() && entry.time >= applier.time
    });
    let later: Vec<_> = later.map(|entry| &entry.manager).collect();
    // Anybody else may have removed it on purpose.
    let [writer] = later.as_slice() else { return None };
    let is_operator = context.managers_of(resource).contains(&writer.name)
        || (!resource.finalizers.is_empty() && !writer.is_person());
    let schema = definitions::schema_of(context.view, resource.kind(), resource.version()).ok()?;
    lost.retain(|(path, _)| schema.at(path).is_some() && ownership.holders_within(path).is_empty());
    (is_operator && writer.operation == Operation::Update && !lost.is_empty()).then(|| {
        let listed = lost.iter().map(|(path, was)| format!("{path}: {}", words::value(was.as_ref())));
        let text = format!("last applied with {}, which the schema has and the object does not", words::listed(listed));
        Finding {
            evidence: vec![Evidence::new(ReadFrom::Annotation, text)],
            ..finding(context, resource, Some(&writer.name), &applier.manager.name, lost)
        }
    })
}

/// Typed clients leave these out, and mean the same by it.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_zero),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || *other == false || *other == 0 || *other == "",
    }
}

fn finding(
    context: &Context,
    object: &Object,
    writer: Option<&str>,
    holder: &str,
    lost: Vec<(FieldPath, Option<Value>)>,
) -> Finding {
    let fields: Vec<_> = lost.iter().map(|(path, _)| path.clone()).collect();
    let (names, name) = (words::listed(fields.iter().map(words::field)), object.key.short());
    let summary = match writer {
        Some(writer) => format!(
            "{writer} updated {name} and dropped {names}, which {holder} had set. It seems to replace the whole object from a copy without that."
        ),
        None => format!("{names}, which {holder} had set, was dropped from {name} by a write that left no name."),
    };
    let next = "Have the writer patch in place of replacing, or upgrade it to a release that knows the field. Until then, a value put back lasts until its next write.";
    Finding {
        certainty: Certainty::Inferred,
        managers: writer.into_iter().chain([holder]).map(str::to_owned).collect(),
        identity: Identity::of((object.kind(), writer, &fields)),
        blocks: facts::held_by(context, &object.key),
        fields,
        fix: Some(Repair::Set { object: object.key.clone(), fields: lost }),
        ..Finding::new(CODE, Severity::Warning, object.reference(), summary, next.to_owned())
    }
}

/// Fields that are set after an object is sent, and so are missing from one that is built afresh.
const ASSIGNED: [&str; 4] = ["clusterIP", "clusterIPs", "volumeName", "nodeName"];

/// None when the error does not show what was submitted.
fn changes(attempt: &RefusedWrite, error: &FieldError) -> Option<Vec<RefusedChange>> {
    if error.diff.is_some() {
        return Some(submitted::in_diff(attempt, error));
    }
    let value = attempt.value()?;
    let live = Some(error.path.get(&value)?.to_string());
    (error.value.as_deref() == Some("\"\""))
        .then(|| vec![RefusedChange { path: error.path.clone(), live, submitted: None }])
}

/// None where the write is refused for more than what it drops.
fn refused(attempt: &RefusedWrite, errors: &[&FieldError]) -> Option<Finding> {
    let changes: Vec<_> = errors.iter().map(|error| changes(attempt, error)).collect::<Option<Vec<_>>>()?.concat();
    // A writer that also sets a frozen field wants another object, and would be refused whatever it knew.
    if changes.is_empty() || !changes.iter().all(RefusedChange::is_drop) || attempt.is_absent() || attempt.is_dry_run()
    {
        return None;
    }
    let fields: Vec<_> = changes.into_iter().map(|change| change.path).collect();
    let (names, writer, live) = (words::listed(&fields), attempt.writer(), attempt.value().unwrap_or_default());
    let kind = attempt.kind.as_ref().map_or("object", |kind| &kind.kind);
    let is_assigned = fields.iter().any(|path| ASSIGNED.iter().any(|field| path.is_under(&["spec", field])));
    let why = if is_assigned { "which Kubernetes filled in" } else { "which its client does not seem to know" };
    let reason = format!("it replaces the whole {kind} and drops {names}, {why}");
    let wanted = wanted_metadata(attempt);
    let by_hand = match (wanted.is_empty(), &attempt.target) {
        (false, _) => format!("set {} yourself, by a patch", words::listed(wanted.iter().map(|(path, _)| path))),
        (true, Some(key)) => {
            format!(
                "make its change yourself (the error does not say what it is): {} -p PATCH",
                words::kubectl(attempt.context, &["operand", "patch"], key)
            )
        }
        (true, None) => "make its change yourself, as a patch".to_owned(),
    };
    let next = format!(
        "upgrade {writer} to a release that patches, or that is built for this Kubernetes version. Until then, {by_hand}"
    );
    let held = fields.iter().filter_map(|path| Some(format!("{path} is {}", words::value(Some(path.get(&live)?)))));
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: held.take(3).map(|held| Evidence::new(ReadFrom::Cluster, held)).collect(),

        ways: attempt.target.iter().filter(|_| wanted.is_empty()).map(|object| Offer::edit(object, None)).collect(),
        fix: attempt.target.clone().filter(|_| !wanted.is_empty()).map(|object| Repair::Set { object, fields: wanted }),
        identity: Identity::of((kind, &fields)),
        fields,
        ..attempt.finding(CODE, &reason, next).ok()?
    })
}

/// The labels and annotations that the audited request was meant to set.
fn wanted_metadata(attempt: &RefusedWrite) -> Vec<(FieldPath, Option<serde_json::Value>)> {
    let body = attempt.sighting.seen.request.as_ref().and_then(|request| request.body.as_ref());
    let Some((body, live)) = body.zip(attempt.value()) else { return Vec::new() };
    let entries = ["labels", "annotations"].into_iter().flat_map(|map| {
        let sent = body["metadata"][map].as_object().into_iter().flatten();
        sent.map(move |(key, value)| (FieldPath::of(["metadata", map, key]), value))
    });
    entries
        .filter(|(path, value)| path.get(&live) != Some(value))
        .map(|(path, value)| (path, Some(value.clone())))
        .collect()
}
