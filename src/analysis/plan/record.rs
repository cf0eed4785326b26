//! What is kept of a write, and how it is taken back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::losses::brief;
use super::managed_fields::Claims;
use super::{WriteError, edit, masks};
use crate::analysis::diff::{Change, Delta};
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::{ObjectRef, secret, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WriteKind {
    Changed,
    Created,
    Recreated,
    /// Nothing can take it back. It is recorded so that undo does not pass over it to an earlier write.
    Final,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteRecord {
    pub object: ObjectRef,
    pub deed: WriteKind,
    /// False until the server has answered. `after` is then the dry run's, and the write may never have arrived.
    pub confirmed: bool,
    /// Undoing it takes Secret values that this record does not have.
    pub lacks_secrets: bool,
    /// Null for an object that was created.
    pub before: Arc<Value>,
    pub after: Arc<Value>,
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn is_same_version(one: &Value, other: &Value) -> bool {
    one["metadata"]["resourceVersion"] == other["metadata"]["resourceVersion"]
}

/// Refuses a manifest that was exported from another version of the object, as kubectl does.
pub fn require_current(manifest: &Value, live: &Value) -> Result<(), WriteError> {
    for field in ["resourceVersion", "uid"] {
        let named = &manifest["metadata"][field];
        if live.is_object()
            && !named.is_null()
            && !matches!(named.as_str(), Some("" | "0"))
            && *named != live["metadata"][field]
        {
            return Err(WriteError::new(format!(
                "it has changed since the manifest was exported: its {field} is no longer {named}\n  \
                 export it again, or remove metadata.{field} from the manifest to overwrite those changes"
            )));
        }
    }
    Ok(())
}

fn is_status(path: &FieldPath) -> bool {
    path.is_under(&["status"])
}

impl WriteRecord {
    /// Why the write cannot be undone from this record, if it cannot.
    pub fn why_final(&self) -> Option<&'static str> {
        // The cluster has a copy for as long as a recreate is unfinished.
        let is_stashed = self.deed == WriteKind::Recreated && !self.confirmed;
        match self.deed {
            WriteKind::Final => Some("it cannot be taken back"),
            _ if self.lacks_secrets && !is_stashed => Some("it took Secret values, which are never put in the journal"),
            _ => None,
        }
    }

    /// The record as it may be written to a file.
    pub fn without_secrets(&self) -> Self {
        let both = [&self.before, &self.after];
        if self.deed == WriteKind::Final {
            return Self { before: Arc::default(), after: Arc::default(), ..self.clone() };
        } else if !both.iter().any(|object| masks::may_hold_secret(object)) {
            return self.clone();
        } else if secret::is_shown() {
            // Masking is switched off, so nothing of the object can be kept but which one it was.
            let [before, after] = both.map(|object| Arc::new(serde_json::json!({"metadata": {"uid": uid(object)}})));
            return Self { lacks_secrets: true, before, after, ..self.clone() };
        }
        let [before, after] = both.map(|object| Arc::new(secret::masked(Value::clone(object))));
        let lacks_secrets = match self.deed {
            WriteKind::Created | WriteKind::Final => false,
            _ if before == self.before && after == self.after => false,
            WriteKind::Changed => self
                .changed()
                .iter()
                .any(|path| path.get(&before) != path.get(&self.before) || path.get(&after) != path.get(&self.after)),
            WriteKind::Recreated => true,
        };
        Self { lacks_secrets, before, after, ..self.clone() }
    }

    fn changed(&self) -> Vec<FieldPath> {
        edit::between(&self.before, &self.after).iter().map(|change| edit::above_indexes(&change.path)).collect()
    }

    pub fn wrote_only(&self, field: &FieldPath) -> bool {
        self.changed().into_iter().filter(self.wrote()).all(|path| path.overlaps(field))
    }

    /// Tells what the write changed from a `status` that it merely found moved on.
    fn wrote(&self) -> impl Fn(&FieldPath) -> bool {
        let wrote_status = Claims::of(&self.after).ours().all_fields().at(&FieldPath::of(["status"])).is_some();
        move |path| wrote_status || !is_status(path)
    }

    /// Tells the values that a webhook sets anew with every write, such as a timestamp. They are nobody's change.
    fn restamped(&self, live: &Value) -> impl Fn(&FieldPath) -> bool {
        let claims = [Claims::of(&self.after), Claims::of(live)];
        move |path| {
            path.get(&self.after).zip(path.get(live)).is_some_and(|(then, now)| then != now)
                && claims.iter().all(|claims| claims.is_stamp(path))
        }
    }

    /// The live object with the old values, unless someone has changed them since.
    pub fn reverted(&self, live: &Value) -> Result<Value, WriteError> {
        let (wrote, restamped) = (self.wrote(), self.restamped(live));
        let rebased = edit::rebase(&self.after, &self.before, live, |path| wrote(path) && !restamped(path))
            .map_err(|error| error.within("it has changed since"))?;
        let mut overtaken = rebased.overtaken;
        if self.changed().is_empty() {
            // The write only moved claims. They would now be claims on someone else's values.
            let moved = Claims::of(&self.before).beyond(&Claims::of(&self.after)).but_status().all_fields().leaves();
            let since = edit::between(&masks::masked(&self.after), &masks::masked(live));
            let is_new = |change: &&Change| !change.before().is_some_and(masks::is_in);
            let since = since.iter().filter(is_new).map(|change| change.path.clone());
            overtaken.extend(since.filter(edit::overlapping(&moved)));
        }
        refuse_changed(live, &overtaken).map(|()| rebased.target)
    }

    /// The live object's claims, with the fields of the write held as they were before it.
    pub fn reclaimed(&self, live: &Value) -> Claims {
        let changed: Vec<_> = self.changed().into_iter().filter(self.wrote()).collect();
        Claims::of(live).reverted(&Claims::of(&self.before), &Claims::of(&self.after), &changed)
    }

    /// Refuses to delete an object that holds anything but what the write put there.
    pub fn require_untouched(&self, live: &Value) -> Result<(), WriteError> {
        // Where the record has masks, this is the only way to tell.
        if is_same_version(&self.after, live) {
            return Ok(());
        }
        let restamped = self.restamped(live);
        let is_routine = |change: &Change| {
            is_status(&change.path)
                || restamped(&change.path)
                || (change.path.is_under(&["metadata"]) && matches!(change.delta, Delta::Added(_)))
        };
        let since = edit::between(&self.after, live).into_iter().filter(|change| !is_routine(change));
        let ownership = Ownership::of(live);
        let by_controller = |path: &FieldPath| {
            ownership.holders(path).iter().any(|entry| entry.manager.subresource.as_deref() == Some("status"))
        };
        refuse_changed(live, &since.map(|change| change.path).filter(|path| !by_controller(path)).collect::<Vec<_>>())
    }
}

fn refuse_changed(live: &Value, paths: &[FieldPath]) -> Result<(), WriteError> {
    if paths.is_empty() {
        return Ok(());
    }
    let (masked, ownership) = (masks::masked(live), Ownership::of(live));
    let lines = paths.iter().take(8).map(|path| {
        let by = ownership.holders_within(path).first().map(|entry| format!(", set by {}", entry.manager.name));
        format!("\n  {path} is now {}{}", brief(path.get(&masked)), by.unwrap_or_default())
    });
    Err(WriteError::new(format!("it has changed since that write{}", lines.collect::<String>())))
}
