//! The records that kopf keeps on a resource: its copy as it was last handled, and each handler's progress.

use serde_json::Value;

use crate::model::object::{Object, text};

/// Its name, and the field manager of every operator that is built with it.
pub const NAME: &str = "kopf";
/// Where it keeps its copy when it is told to leave annotations alone.
pub const STATUS_COPY: &str = ".status.kopf.last-handled-configuration";
const COPY: &str = "/last-handled-configuration";

pub fn copy_in_status(resource: &Value) -> Option<&str> {
    resource["status"][NAME]["last-handled-configuration"].as_str()
}

pub fn has_finalizer(resource: &Object) -> bool {
    resource.finalizers.iter().any(|finalizer| finalizer.contains(NAME))
}

pub fn has_copy(resource: &Object) -> bool {
    resource.annotation_keys().any(|key| key.ends_with(COPY))
}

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

fn records(resource: &Value) -> impl Iterator<Item = (&String, &str)> {
    let annotations = resource["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter(|(key, _)| key.contains(NAME)).map(|(key, record)| (key, text(record)))
}

/// Each handler's record, which has its last error until it succeeds.
pub fn progress(resource: &Value) -> impl Iterator<Item = &str> {
    records(resource).filter(|(key, _)| !key.ends_with(COPY)).map(|(_, record)| record)
}

/// When a change is undone, kopf stops trying without a word. These are the errors that it then leaves behind.
pub fn withdrawn_errors(resource: &Value) -> Vec<String> {
    let records: Vec<Value> = records(resource).filter_map(|(_, json)| json.parse().ok()).collect();
    let is_handled = |copy: &Value| {
        copy.get("spec") == resource.get("spec") && copy["metadata"]["labels"] == resource["metadata"]["labels"]
    };
    if !records.iter().any(is_handled) {
        return Vec::new();
    }
    let updates = records.iter().filter(|record| record["purpose"] == "update");
    updates.map(|record| text(&record["message"]).to_owned()).collect()
}
