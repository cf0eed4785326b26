//! What objects tell of the time before they were watched: managedFields times, and revisions.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{TimelineRow, What};
use crate::analysis::diff;
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, FieldSet, ListKeys, Ownership, Segment};
use crate::model::object::{Name, Object};

/// An object's creation, and the last write of each of its managers.
pub(super) fn marks(view: &View, object: &Arc<Object>) -> Arc<Vec<TimelineRow>> {
    view.memo((&object.key, object.content_stamp()), || {
        let ownership = Ownership::of(&object.value());
        let writes = ownership.entries().iter().filter(|entry| !entry.manager.is_bookkeeping()).filter_map(|entry| {
            let what = What::Wrote { manager: entry.manager.clone(), fields: outline(&entry.fields) };
            Some(TimelineRow::once(&object.key, entry.time.filter(|time| Some(*time) != object.created)?, what))
        });
        let creator = ownership.entries().iter().find(|entry| entry.time.is_some() && entry.time == object.created);
        let by = creator.filter(|entry| entry.manager.subresource.is_none()).map(|entry| entry.manager.clone());
        let created =
            object.created.map(|at| TimelineRow::once(&object.key, at, What::Created { object: object.clone(), by }));
        created.into_iter().chain(writes).collect()
    })
}

/// The fields of a set two levels down, which is enough to tell one manager's business from another's.
fn outline(fields: &FieldSet) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for (top, below) in fields.children() {
        let path = FieldPath::root().child(top.clone());
        let before = paths.len();
        paths.extend(below.children().map(|(segment, _)| path.child(Segment::clone(segment))));
        if paths.len() == before {
            paths.push(path);
        }
    }
    paths
}

/// Each revision of a workload's template against the one before it.
pub(super) fn revisions(view: &View, objects: &[Arc<Object>]) -> Vec<TimelineRow> {
    let mut by_owner: HashMap<&Name, Vec<_>> = HashMap::new();
    for object in objects.iter().filter(|object| is_revision(object)) {
        let revision = view.memo(object.content_stamp(), || read(object));
        if let Some((owner, (number, template))) = object.controller().zip(Option::clone(&revision)) {
            by_owner.entry(&owner.uid).or_default().push((number, template, object));
        }
    }
    let mut rows = Vec::new();
    for mut revisions in by_owner.into_values() {
        revisions.sort_by_key(|(number, ..)| *number);
        for ((_, before, earlier), (number, after, object)) in revisions.iter().zip(revisions.iter().skip(1)) {
            let stamps = (earlier.content_stamp(), object.content_stamp());
            let changes = view.memo(stamps, || diff::changes(before, after, &ListKeys::default()));
            // A rollback gives an old object the newest number.
            let at = object.created.max(earlier.created);
            rows.extend(at.map(|at| TimelineRow::once(&object.key, at, What::Revision { number: *number, changes })));
        }
    }
    rows
}

pub(super) fn is_revision(object: &Object) -> bool {
    object.kind().is("apps", "ReplicaSet") || object.kind().is("apps", "ControllerRevision")
}

fn read(object: &Object) -> Option<(i64, Arc<Value>)> {
    let value = object.value();
    let annotated = || object.annotation("deployment.kubernetes.io/revision")?.parse().ok();
    let number = value["revision"].as_i64().or_else(annotated)?;
    let mut template = value.pointer("/spec/template").or(value.pointer("/data/spec/template"))?.clone();
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove("pod-template-hash");
    }
    Some((number, Arc::new(json!({"spec": {"template": template}}))))
}
