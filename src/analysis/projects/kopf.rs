//! The records that kopf keeps on a resource: its copy as it was last handled, and each handler's progress.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::object::{Object, text, timestamp};
use crate::model::text::Pattern;

/// Its name, and the field manager of every operator that is built with it.
pub const NAME: &str = "kopf";
/// Where it keeps its copy when it is told to leave annotations alone.
pub const STATUS_COPY: &str = ".status.kopf.last-handled-configuration";
const COPY: &str = "/last-handled-configuration";

pub fn copy_in_status(resource: &Value) -> Option<&str> {
    resource["status"][NAME]["last-handled-configuration"].as_str()
}

/// Whether the last that a log says of peering is that this copy stands back for another.
pub fn stands_back<'a>(chunks: impl Iterator<Item = &'a str>) -> bool {
    static PEERING: Pattern = Pattern::new(
        "(?<paused>Pausing operations in favour of|Pausing all operators, including self)|Resuming operations after the pause",
    );
    chunks.flat_map(|chunk| PEERING.all(chunk)).last().is_some_and(|said| said.get("paused").is_some())
}

pub fn has_finalizer(resource: &Object) -> bool {
    resource.finalizers.iter().any(|finalizer| finalizer.contains(NAME))
}

pub fn has_copy(resource: &Object) -> bool {
    resource.annotation_keys().any(|key| key.ends_with(COPY))
}

/// An operator may choose its own prefix, and then marks the resource as `kopf-managed`.
pub fn has_records(resource: &Object) -> bool {
    resource.annotation_keys().any(|key| key.contains(NAME))
}

/// Whether an annotation is under its default prefix.
pub fn is_own_key(key: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, _)| prefix.ends_with("kopf.zalando.org"))
}

/// Whether an annotation says that an operator keeps its records under the same prefix.
pub fn marks_prefix(key: &str) -> bool {
    key.ends_with("/kopf-managed")
}

pub struct FailedHandler {
    pub message: String,
    pub started: Option<Timestamp>,
    pub tries: usize,
    /// It will not be tried again.
    pub is_final: bool,
    /// When a change is undone, kopf stops trying without a word, and leaves the annotation.
    pub is_withdrawn: bool,
}

/// kopf keeps each failing handler's message in an annotation until the handler succeeds.
pub fn failed_handlers(value: &Value) -> Vec<FailedHandler> {
    let annotations = value["metadata"]["annotations"].as_object().into_iter().flatten();
    let records: Vec<(&String, Value)> =
        annotations.filter_map(|(key, json)| Some((key, text(json).parse().ok()?))).collect();
    let is_handled = |handler: &str| {
        records.iter().any(|(key, handled)| {
            key.ends_with(COPY)
                && handled.get("spec") == value.get("spec")
                && handled["metadata"]["labels"] == value["metadata"]["labels"]
                && watched_status(handler).is_none_or(|field| handled["status"][field] == value["status"][field])
        })
    };
    let failed = records.iter().filter(|(_, record)| record["success"] == false);
    let handler = |(key, record): &(&String, Value)| {
        Some(FailedHandler {
            message: record["message"].as_str()?.to_owned(),
            started: timestamp(&record["started"]),
            tries: usize::try_from(record["retries"].as_u64()?).ok()?,
            is_final: record["failure"] == true,
            is_withdrawn: is_handled(key) && record["purpose"] == "update",
        })
    };
    failed.filter_map(handler).collect()
}

/// A handler of a field has that field in its name, and the copy then holds the field too.
fn watched_status(annotation: &str) -> Option<&str> {
    annotation.split_once('/')?.1.split_once(".status.")?.1.split('.').next()
}
