//! What was written, and what became of it.

use serde::Serialize;
use serde_json::Value;

use super::managed_fields::Claims;
use super::{Action, edit, masks};
use crate::analysis::store::{Lookup, View};
use crate::analysis::timeline;
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::{Name, Object, ObjectRef};

/// One object that a write changed. It is safe to show.
#[derive(Clone, Debug)]
pub struct Written {
    pub object: ObjectRef,
    pub action: Action,
    pub notes: Vec<String>,
    uid: Name,
    resource_version: Box<str>,
    generation: Option<i64>,
    /// The values that were left, or none for those removed.
    fields: Vec<(FieldPath, Option<Value>)>,
}

impl Written {
    /// A write that leaves nothing to watch.
    pub(crate) fn new(object: ObjectRef, action: Action) -> Self {
        let (uid, resource_version) = Default::default();
        Self { object, action, notes: Vec::new(), uid, resource_version, generation: None, fields: Vec::new() }
    }

    pub(crate) fn only_deleted(&self) -> Self {
        Self { action: Action::Delete, ..self.clone() }
    }

    pub(crate) fn changing(self, before: &Value, after: &Value) -> Self {
        let Ok(answer) = Object::from_value(after) else { return self };
        let masked = answer.value();
        let changed = edit::between(&masks::masked(before), &masked).into_iter();
        let paths = changed.map(|change| change.path).filter(|path| !path.is_root() && !path.is_under(&["status"]));
        let fields = paths.map(|path| (path.get(&masked).cloned(), path)).map(|(value, path)| (path, value)).collect();
        Self {
            uid: answer.uid,
            resource_version: answer.resource_version,
            generation: answer.generation,
            fields,
            ..self
        }
    }

    /// Without the labels and annotations that no manager holds in `object`: a webhook may set those anew with any write.
    pub(crate) fn but_stamps(mut self, object: &Value) -> Self {
        if self.action == Action::Change {
            let claims = Claims::of(object);
            self.fields.retain(|(path, value)| value.is_none() || !claims.is_stamp(path));
        }
        self
    }

    /// Whether [`verdict`] has anything to say of it.
    pub fn is_watchable(&self) -> bool {
        !self.uid.is_empty()
    }

    fn precedes(&self, object: &Object) -> bool {
        let number = |version: &str| version.parse::<u128>().ok();
        number(&object.resource_version) >= number(&self.resource_version)
    }

    fn undone_in(&self, object: &Object) -> Vec<FieldPath> {
        let value = object.value();
        let is_undone = |(path, written): &&(FieldPath, Option<Value>)| match (written, path.get(&value)) {
            // Others may add to what was written without undoing it.
            (Some(written), Some(now)) => edit::between(written, now)
                .iter()
                .any(|change| !matches!(change.delta, crate::analysis::diff::Delta::Added(_))),
            (written, now) => written.is_some() != now.is_some(),
        };
        self.fields.iter().filter(is_undone).map(|(path, _)| path.clone()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "state")]
pub enum Persistence {
    /// The write has not come back through a watch yet.
    Unseen,
    Held,
    /// It holds, and the object's controller has acted on it.
    Reconciled,
    /// `by` is empty when nothing tells who it was.
    Reverted {
        fields: Vec<FieldPath>,
        by: Vec<String>,
    },
    /// The object was deleted or replaced.
    Gone,
}

impl Persistence {
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Reverted { .. } | Self::Gone)
    }
}

pub fn verdict(view: &View, written: &Written) -> Persistence {
    let key = written.object.key();
    let query = crate::analysis::store::Query::one(&key);
    // The fields are those of the version that was written.
    let version = crate::model::object::split_api_version(&written.object.api_version).1;
    let is_preferred = view.catalog().get(&key.kind).is_none_or(|resource| resource.version() == version);
    let object = match view.find(if is_preferred { query } else { query.in_version(version) }) {
        _ if !written.is_watchable() => return Persistence::Unseen,
        Lookup::Found(object) if !written.precedes(&object) => return Persistence::Unseen,
        Lookup::Found(object) if object.uid == written.uid => object,
        Lookup::Found(_) => return Persistence::Gone,
        Lookup::Unknown(_) => return Persistence::Unseen,
        Lookup::Absent => {
            let has_gone = view.history().deleted(&key).is_some_and(|last| last.object.uid == written.uid);
            return if has_gone || written.action == Action::Change { Persistence::Gone } else { Persistence::Unseen };
        }
    };
    let fields = written.undone_in(&object);
    if !fields.is_empty() {
        let mut by = authors(view, written, &fields);
        if by.is_empty() {
            // It was reverted before the watch began, so that only the new values' holders tell.
            let value = object.value();
            let (ownership, set) = (Ownership::of(&value), fields.iter().filter(|path| path.get(&value).is_some()));
            by.extend(set.flat_map(|path| ownership.holders_within(path)).map(|entry| entry.manager.name.clone()));
        }
        by.sort();
        by.dedup();
        return Persistence::Reverted { fields, by };
    }
    let is_observed = written.generation.is_some() && object.observed_generation >= written.generation;
    let changes_spec = written.fields.iter().any(|(path, _)| !path.is_under(&["metadata"]));
    if is_observed && changes_spec { Persistence::Reconciled } else { Persistence::Held }
}

/// Who was seen to change these fields after the write.
fn authors(view: &View, written: &Written, fields: &[FieldPath]) -> Vec<String> {
    let steps =
        view.history().track(&written.object.key()).map(|track| timeline::steps(view, track)).unwrap_or_default();
    let later = steps
        .iter()
        .filter(|step| written.precedes(&step.after) && step.after.resource_version != written.resource_version);
    let is_touched = edit::overlapping(fields);
    let edits = later.flat_map(|step| &step.edits).filter(|edit| is_touched(&edit.change.path));
    edits.filter_map(|edit| edit.author.name()).map(str::to_owned).collect()
}
