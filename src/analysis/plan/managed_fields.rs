//! Rewriting managedFields, which moves fields between managers and changes no value.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::MANAGER;
use crate::model::fields::{FieldPath, FieldSet, ManagedEntry, Manager, Operation, Ownership};
use crate::model::object::{split_api_version, text};

#[derive(Clone, Debug, Default)]
pub struct Claims(Vec<ManagedEntry>);

/// The server keeps one Update entry for each version that a manager wrote in, but one Apply entry.
fn is_same_entry(a: &ManagedEntry, b: &ManagedEntry) -> bool {
    a.manager == b.manager && (a.manager.operation == Operation::Apply || a.api_version == b.api_version)
}

/// Clusters and journals hold the name `kubectl-operand` from version 0.1.
pub fn is_ours(entry: &ManagedEntry) -> bool {
    [MANAGER, "kubectl-operand"].contains(&entry.manager.name.as_str()) && entry.manager.operation == Operation::Update
}

/// The members at, below or on the way to any of `paths`.
pub fn around(fields: &FieldSet, paths: &[FieldPath]) -> FieldSet {
    let above: FieldSet =
        paths.iter().flat_map(|path| std::iter::successors(path.parent(), FieldPath::parent)).collect();
    fields.within(&paths.iter().collect()).union(&fields.intersection(&above))
}

impl Claims {
    pub fn of(object: &Value) -> Self {
        Self(Ownership::of(object).entries().to_vec())
    }

    pub fn entries(&self) -> impl Iterator<Item = &ManagedEntry> {
        self.0.iter().filter(|entry| !entry.fields.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    /// The fields of the entry that corresponds to this one.
    fn held_by(&self, entry: &ManagedEntry) -> Cow<'_, FieldSet> {
        self.0.iter().find(|own| is_same_entry(own, entry)).map(|own| Cow::Borrowed(&own.fields)).unwrap_or_default()
    }

    /// What each manager holds here and not in `other`.
    pub fn beyond(&self, other: &Self) -> Self {
        let rest = |entry: &ManagedEntry| ManagedEntry {
            manager: entry.manager.clone(),
            api_version: entry.api_version.clone(),
            time: entry.time,
            fields: entry.fields.difference(&other.held_by(entry)),
        };
        Self(self.0.iter().map(rest).collect())
    }

    pub fn without(mut self, taken: impl Fn(&ManagedEntry) -> FieldSet) -> Self {
        self.0.iter_mut().for_each(|entry| entry.fields = entry.fields.difference(&taken(entry)));
        self
    }

    pub fn only(mut self, kept: impl Fn(&ManagedEntry) -> FieldSet) -> Self {
        self.0.iter_mut().for_each(|entry| entry.fields = kept(entry));
        self
    }

    pub fn with(mut self, more: &Self) -> Self {
        for entry in more.entries() {
            match self.0.iter_mut().find(|own| is_same_entry(own, entry)) {
                Some(own) => own.fields.absorb(&entry.fields),
                None => self.0.push(entry.clone()),
            }
        }
        self
    }

    pub fn all_fields(&self) -> FieldSet {
        self.0.iter().fold(FieldSet::default(), |all, entry| all.union(&entry.fields))
    }

    /// Only the claims on fields that this object has.
    pub fn present_in(self, object: &Value) -> Self {
        self.only(|entry| entry.fields.paths().into_iter().filter(|path| path.get(object).is_some()).collect())
    }

    /// Without the claims on `status`, which come and go as an operator works.
    pub fn but_status(self) -> Self {
        let status: FieldSet = [FieldPath::of(["status"])].into_iter().collect();
        self.without(|entry| match entry.manager.subresource.as_deref() {
            Some("status") => entry.fields.clone(),
            _ => entry.fields.within(&status),
        })
    }

    /// Whether this is a label or an annotation that is surely no manager's, as one that a webhook has set.
    /// Elsewhere an unowned value proves nothing: a Secret's data is unowned when it was applied as stringData.
    pub fn is_stamp(&self, path: &FieldPath) -> bool {
        let is_mark = path.segments().windows(2).any(|pair| {
            pair[0].as_field() == Some("metadata") && matches!(pair[1].as_field(), Some("labels" | "annotations"))
        });
        let may_hold = |entry: &ManagedEntry| {
            let mut node = &entry.fields;
            for segment in path.segments() {
                match node.child(segment) {
                    Some(child) => node = child,
                    // A leaf may be atomic, and a list may be keyed otherwise than the path has it.
                    None => return node.is_leaf() || segment.as_field().is_none(),
                }
            }
            true
        };
        is_mark && !self.is_empty() && !self.entries().any(may_hold)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.beyond(other).is_empty() && other.beyond(self).is_empty()
    }

    /// Takes back what one write did to the claims, now that its `changed` values are restored.
    pub fn reverted(self, before: &Self, after: &Self, changed: &[FieldPath]) -> Self {
        let gained = after.beyond(before);
        let former = before.clone().only(|entry| around(&entry.fields, changed)).with(&before.beyond(after));
        let by_undo =
            |entry: &ManagedEntry| if is_ours(entry) { around(&entry.fields, changed) } else { FieldSet::default() };
        self.without(|entry| gained.held_by(entry).union(&by_undo(entry))).with(&former)
    }

    /// Gives up all of our fields, to whoever holds them in `former`.
    pub fn returned_to(self, former: &Self) -> Self {
        let ours = self.clone().ours().all_fields();
        let others = |claims: Self| claims.beyond(&claims.clone().ours());
        others(self).with(&others(former.clone()).only(|entry| entry.fields.intersection(&ours)))
    }

    /// With these fields ours, and nobody else's.
    pub fn taking(self, fields: &FieldSet, api_version: &str) -> Self {
        let manager = Manager { name: MANAGER.to_owned(), operation: Operation::Update, subresource: None };
        let ours = ManagedEntry { manager, api_version: api_version.to_owned(), time: None, fields: fields.clone() };
        self.without(|_| fields.clone()).with(&Self(vec![ours]))
    }

    pub fn ours(mut self) -> Self {
        self.0.retain(is_ours);
        self
    }

    /// With the chosen entries written in another version.
    pub fn moved_to(&self, api_version: &str, chosen: impl Fn(&ManagedEntry) -> bool) -> Self {
        let moved = |entry: &ManagedEntry| match chosen(entry) {
            true => ManagedEntry { api_version: api_version.to_owned(), ..entry.clone() },
            false => entry.clone(),
        };
        Self::default().with(&Self(self.0.iter().map(moved).collect()))
    }

    /// The versions that entries were written in, other than the one that the object was read in.
    pub fn other_versions<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a str> {
        let others = self.entries().filter(|entry| entry.api_version != text(&object["apiVersion"]));
        others.map(|entry| split_api_version(&entry.api_version).1)
    }

    /// The object with these claims. `[{}]` is how the server is told that there are none.
    pub fn onto(&self, object: &Value) -> Value {
        let write = |entry: &ManagedEntry| {
            let mut written = json!({
                "manager": entry.manager.name,
                "operation": entry.manager.operation,
                "apiVersion": entry.api_version,
                "fieldsType": "FieldsV1",
                "fieldsV1": entry.fields.to_fields_v1(),
                "time": entry.time,
                "subresource": entry.manager.subresource,
            });
            written.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            written
        };
        let entries: Value = if self.is_empty() { json!([{}]) } else { self.entries().map(write).collect() };
        let mut object = object.clone();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.insert("managedFields".to_owned(), entries);
        }
        object
    }
}
