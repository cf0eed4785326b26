//! `dropped-field`, where the server accepted it: a writer replaces a whole object and leaves out what it does not know.

use serde_json::Value;

use super::writers::{self, EditHistory, Turn, victim};
use crate::analysis::definitions;
use crate::analysis::desired::{self, DesiredSource, LAST_APPLIED};
use crate::analysis::diagnose::words;
use crate::analysis::diagnose::{Context, Sink};
use crate::analysis::diff::{self, Delta};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::analysis::plan::Repair;
use crate::model::fields::{FieldPath, ListKeys, Operation};
use crate::model::object::Object;

pub fn check(context: &Context, stories: &[EditHistory], sink: &mut Sink) {
    stories.iter().filter_map(|story| watched(context, story)).for_each(|finding| sink.cause(finding));
    let applied = context.resources().filter(|resource| resource.annotation_keys().any(|key| key == LAST_APPLIED));
    applied.filter_map(|resource| earlier(context, resource)).for_each(|finding| sink.cause(finding));
}

fn watched(context: &Context, story: &EditHistory) -> Option<Finding> {
    let value = context.value(&story.object);
    let is_dropped = |(step, edit): &Turn| {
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
    };
    let dropped: Vec<_> = story.turns().filter(is_dropped).collect();
    let (step, edit) = *dropped.last()?;
    // A field that comes back and goes again is fought over.
    if story.turns().filter(|(_, other)| other.change.path == edit.change.path).count() > 3
        && edit.author.name().is_none()
    {
        return None;
    }
    let same: Vec<_> = dropped.into_iter().filter(|(other, _)| std::ptr::eq(*other, step)).collect();
    let fields = same.iter().map(|(_, edit)| (edit.change.path.clone(), edit.change.before().cloned())).collect();
    let finding = finding(&story.object, edit.author.name(), &victim(edit)?.name, fields);
    Some(Finding {
        // With no writer, the holder may have removed its own field.
        severity: if edit.author.name().is_some() { Severity::Error } else { Severity::Info },
        evidence: same.into_iter().take(3).map(|turn| writers::evidence(context, turn)).collect(),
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
    let is_operator =
        context.managers_of(resource).contains(&writer.name) || !resource.finalizers.is_empty() && !writer.is_person();
    let schema = definitions::schema_of(context.view, resource.kind(), resource.version()).ok()?;
    lost.retain(|(path, _)| schema.at(path).is_some() && ownership.holders_within(path).is_empty());
    (is_operator && writer.operation == Operation::Update && !lost.is_empty()).then(|| {
        let listed = lost.iter().map(|(path, was)| format!("{path}: {}", words::value(was.as_ref())));
        let text = format!("last applied with {}, which the schema has and the object does not", words::listed(listed));
        Finding {
            evidence: vec![Evidence::new("annotation", text)],
            ..finding(resource, Some(&writer.name), &applier.manager.name, lost)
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

fn finding(object: &Object, writer: Option<&str>, holder: &str, lost: Vec<(FieldPath, Option<Value>)>) -> Finding {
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
        cause: Some(format!("{} {writer:?} {fields:?}", object.kind())),
        fields,
        fix: Some(Repair::Set { object: object.key.clone(), fields: lost }),
        ..Finding::new(Code::DroppedField, Severity::Warning, object.reference(), summary, next.to_owned())
    }
}
