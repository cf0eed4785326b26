//! What an object itself tells of the time before it was watched: its managedFields and its conditions.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{TimelineRow, What};
use crate::analysis::projects::olm;
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, FieldSet, Ownership, Segment};
use crate::model::object::{Condition, GroupKind, Object, items, text};

/// An object's creation first, then the last write of each of its managers, and the last turn of each condition.
pub fn marks(view: &View, object: &Arc<Object>) -> Arc<Vec<TimelineRow>> {
    view.memo((&object.key, object.content_stamp()), || {
        let value = object.value();
        let ownership = Ownership::of(&value);
        let is_csv = olm::is_csv(object.kind());
        // An operator writes within a second of the creation too, so one of several managers is not known to be the creator.
        let writers: Vec<_> = ownership.entries().iter().filter(|entry| entry.manager.subresource.is_none()).collect();
        let by = match writers.as_slice() {
            [only] if only.time == object.created => Some(only.manager.clone()),
            _ => None,
        };
        let created = object.created.map(|at| TimelineRow {
            message: if is_csv { olm::lineage(&value) } else { String::new() },
            ..TimelineRow::once(&object.key, at, What::Created { object: object.clone(), by })
        });
        let writes = ownership.entries().iter().filter(|entry| !entry.manager.is_bookkeeping()).filter_map(|entry| {
            let fields = outline(&entry.fields);
            let holds_spec = fields.iter().any(|path| path.is_under(&["spec"]));
            // The generation counts the changes of the spec, whoever made them.
            let is_of_spec = holds_spec && object.generation > Some(1);
            let is_crd = *object.kind() == GroupKind::crd();
            let at = entry.time.filter(|time| Some(*time) != object.created)?;
            Some(TimelineRow {
                message: if is_crd && holds_spec { versions(&value) } else { String::new() },
                ..TimelineRow::once(&object.key, at, What::Wrote { manager: entry.manager.clone(), fields, is_of_spec })
            })
        });
        let mut rows: Vec<_> = created.into_iter().chain(writes).collect();
        rows.extend(conditions(object, &value, is_csv));
        rows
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

fn versions(crd: &Value) -> String {
    let having = |flag: &str| {
        let versions = items(&crd["spec"]["versions"]).iter().filter(|version| version[flag] == true);
        versions.map(|version| text(&version["name"])).collect::<Vec<_>>().join(", ")
    };
    format!("now serves {}, and stores {}", having("served"), having("storage"))
}

/// One row for those that turned at the same time.
fn conditions(object: &Object, value: &Value, is_csv: bool) -> Vec<TimelineRow> {
    let mut by_time = BTreeMap::<_, Vec<_>>::new();
    for condition in Condition::all(&value["status"]).filter(|_| !object.kind().is_pod()) {
        by_time.entry(condition.since()).or_default().push(condition);
    }
    let row = |(at, conditions): (Option<_>, Vec<Condition>)| {
        let state = |one: &Condition| match is_csv {
            true => olm::phase(one.0).to_owned(),
            false => format!("{}={}", one.name(), one.0["status"].to_string().trim_matches('"')),
        };
        let mut messages: Vec<_> = conditions.iter().map(|one| one.message()).filter(|it| !it.is_empty()).collect();
        messages.dedup();
        let what = What::Conditions(conditions.iter().map(state).collect());
        Some(TimelineRow { message: messages.join("\n"), ..TimelineRow::once(&object.key, at?, what) })
    };
    by_time.into_iter().filter_map(row).collect()
}
