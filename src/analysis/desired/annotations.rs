//! The copies of an object that tools keep in its annotations.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::body::{self, KUBECTL, LAST_APPLIED};
use super::source::Coverage;
use super::{Authority, Desired, DesiredSource};
use crate::analysis::diff::changes;
use crate::analysis::projects::{deployers, kopf};
use crate::model::fields::{FieldPath, ListKeys, ManagedEntry, Operation, Ownership};
use crate::model::object::encoding::{self, MAX_OBJECT, Unreadable};
use crate::model::object::{Object, secret, text};
use crate::model::project::{self, CopyContent};

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    /// The manifest that was last written.
    Manifest,
    /// That manifest, with its strings cut to so many bytes.
    Shortened(usize),
    /// Something of a tool that we do not know. It counts if it looks like the object.
    Anything,
    /// The resource as its operator last dealt with it.
    Handled,
    /// The same, but only its `spec` is kept faithfully.
    Accepted,
}

fn holds(key: &str) -> Option<Holds> {
    if ["-md5", "hash", "time"].iter().any(|end| key.ends_with(end)) {
        return None;
    }
    if key == LAST_APPLIED {
        return Some(Holds::Manifest);
    }
    let Some(copy) = project::copy_in(key) else { return key.contains("/last-applied").then_some(Holds::Anything) };
    Some(match copy.holds {
        CopyContent::Manifest => copy.cut_at.map_or(Holds::Manifest, Holds::Shortened),
        CopyContent::HandledResource => Holds::Handled,
        CopyContent::HandledSpec => Holds::Accepted,
    })
}

pub(super) fn is_record(key: &str) -> bool {
    holds(key).is_some()
}

/// A quick test: false means that [`recorded`] finds nothing.
pub(super) fn may_have_record(object: &Object) -> bool {
    object.annotation_keys().any(is_record) || kopf::has_finalizer(object)
}

/// The manifests in an object's annotations.
pub fn recorded(object: &Object) -> Vec<Desired> {
    read(object).into_iter().flatten().collect()
}

/// As [`recorded`], with the keys of those that cannot be read.
pub(super) fn read(object: &Object) -> Vec<Result<Desired, (String, Unreadable)>> {
    if !may_have_record(object) {
        return Vec::new();
    }
    let live = object.unmasked();
    let annotations = live["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.filter_map(|(key, value)| Some((key.as_str(), holds(key)?, value.as_str()?)));
    let records =
        annotations.chain(kopf::copy_in_status(&live).map(|packed| (kopf::STATUS_COPY, Holds::Handled, packed)));
    let found = records.filter(|(.., packed)| !packed.is_empty()).filter_map(|(key, holds, packed)| {
        let parse =
            |json: Vec<u8>| serde_json::from_slice(&json).ok().filter(Value::is_object).ok_or(Unreadable::Unknown);
        match encoding::unpack(packed.as_bytes(), MAX_OBJECT).and_then(parse) {
            Ok(record) => is_about(&record, &live, holds).then(|| Ok(desired(object, &live, key, holds, record))),
            Err(_) if holds == Holds::Anything => None,
            Err(reason) => Some(Err((key.to_owned(), reason))),
        }
    });
    found.collect()
}

/// Controllers copy annotations down to their children, where they describe the parent.
fn is_about(record: &Value, live: &Value, holds: Holds) -> bool {
    let agrees =
        |pointer: &str| record.pointer(pointer).is_none_or(|said| said == "" || Some(said) == live.pointer(pointer));
    let is_named = record["metadata"]["name"].is_string();
    let shares_spec =
        record["spec"].as_object().is_some_and(|spec| spec.keys().any(|name| !live["spec"][name].is_null()));
    let is_inherited = live["kind"] == "ReplicaSet" || live["kind"] == "ControllerRevision";
    agrees("/kind")
        && agrees("/metadata/name")
        && (is_named || (!is_inherited && (holds != Holds::Anything || shares_spec)))
}

fn desired(object: &Object, live: &Value, key: &str, holds: Holds, mut record: Value) -> Desired {
    // Copies made from typed clients lack these.
    for name in ["apiVersion", "kind"] {
        if text(&record[name]).is_empty() {
            record[name] = live[name].clone();
        }
    }
    if matches!(holds, Holds::Handled | Holds::Accepted) {
        let mut changes = changes(&essence(&record, live), &essence(live, live), &ListKeys::of([live]));
        changes.retain(|change| holds == Holds::Handled || change.path.is_under(&["spec"]));
        let form = Coverage::Changes(changes.into());
        return Desired::new(
            object.key.clone(),
            DesiredSource::Handled { key: key.to_owned() },
            Authority::Wanted,
            form,
            record,
        );
    }
    let standing = if is_superseded(key, &record, live) { Authority::Superseded } else { Authority::Written };
    let form = match holds {
        Holds::Shortened(length) => {
            restore_cut_strings(&mut record, live, length);
            Coverage::Partial("this copy has its values cut short")
        }
        _ if standing == Authority::Superseded => Coverage::Partial("another tool has taken the object over"),
        Holds::Anything => Coverage::Partial("this copy may not be the whole manifest"),
        _ => Coverage::Whole,
    };
    Desired::new(object.key.clone(), DesiredSource::Annotation { key: key.to_owned() }, standing, form, record)
}

/// The masked part of a resource whose change makes its operator act.
fn essence(resource: &Value, live: &Value) -> Value {
    let keys = live["metadata"]["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys());
    let operators = keys.filter(|key| holds(key) == Some(Holds::Handled) || kopf::marks_prefix(key));
    let prefixes: Vec<_> = operators.filter_map(|key| key.split_once('/')).map(|(prefix, _)| prefix).collect();
    let is_operators =
        |key: &str| kopf::is_own_key(key) || key.split_once('/').is_some_and(|(prefix, _)| prefixes.contains(&prefix));
    let map = |name: &str| resource["metadata"][name].as_object().cloned().unwrap_or_default();
    let mut annotations = map("annotations");
    annotations.retain(|key, _| !is_record(key) && !is_operators(key));
    let mut essence = resource.as_object().cloned().unwrap_or_default();
    essence.retain(|name, value| name != "status" && *value != json!({}));
    essence.insert("apiVersion".to_owned(), live["apiVersion"].clone());
    essence.insert("metadata".to_owned(), json!({"labels": map("labels"), "annotations": annotations}));
    secret::masked(essence.into())
}

/// A string that the live one goes on from was the same, as far as can be told.
fn restore_cut_strings(record: &mut Value, live: &Value, length: usize) {
    match (record, live) {
        (Value::Object(fields), _) => {
            fields.iter_mut().for_each(|(name, value)| restore_cut_strings(value, &live[name], length))
        }
        (Value::Array(items), Value::Array(known)) => {
            let by_name: HashMap<_, _> = known.iter().rev().filter_map(|it| Some((it["name"].as_str()?, it))).collect();
            for (index, item) in items.iter_mut().enumerate() {
                let named = item["name"].as_str().and_then(|name| by_name.get(name).copied());
                restore_cut_strings(item, named.unwrap_or(&live[index]), length);
            }
        }
        // A cut through a character leaves a replacement for each of its bytes.
        (Value::String(cut), Value::String(whole))
            if cut.len() >= length
                && whole.len() > length
                && whole.starts_with(cut.trim_end_matches(char::REPLACEMENT_CHARACTER)) =>
        {
            cut.clone_from(whole);
        }
        _ => {}
    }
}

/// Whether a tool that does not keep this record has written the object since.
fn is_superseded(key: &str, record: &Value, live: &Value) -> bool {
    let ownership = Ownership::of(live);
    let writers = ownership.holders(&FieldPath::of(["metadata", "annotations", key]));
    let written = writers.iter().filter_map(|entry| entry.time).max();
    let is_later = |entry: &ManagedEntry| entry.time.is_none_or(|time| Some(time) >= written);
    let deploys = |entry: &ManagedEntry| {
        ["labels", "annotations"].into_iter().any(|map| {
            let keys = live["metadata"][map].as_object().into_iter().flat_map(|marks| marks.keys());
            keys.filter(|key| deployers::is_mark(key) && record["metadata"][map][key].is_null())
                .any(|key| entry.fields.contains(&FieldPath::of(["metadata", map, key])))
        })
    };
    let still_held = writers.iter().map(|entry| body::overlap(&entry.fields, record)).max().unwrap_or(0);
    // The server itself keeps kubectl's record current when kubectl applies.
    let keeps_record =
        |entry: &ManagedEntry| writers.contains(&entry) || (key == LAST_APPLIED && entry.manager.name == KUBECTL);
    ownership.entries().iter().any(|entry| {
        let is_hand_edit = entry.manager.is_person() && entry.manager.operation == Operation::Update;
        let is_tool = entry.manager.subresource.is_none() && !entry.manager.is_bookkeeping() && !is_hand_edit;
        let holds_most = || body::overlap(&entry.fields, record) >= still_held.max(1) && !writers.is_empty();
        is_tool && !keeps_record(entry) && is_later(entry) && (deploys(entry) || holds_most())
    })
}
