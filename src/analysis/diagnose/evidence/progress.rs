//! kopf keeps each failing handler's message in an annotation of the resource until the handler succeeds.

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::model::object::{Object, text, timestamp};

pub struct FailedHandler {
    pub message: String,
    pub started: Option<Timestamp>,
    pub tries: usize,
    /// It will not be tried again.
    pub is_final: bool,
    /// When a change is undone, kopf stops trying without a word, and leaves the annotation.
    pub is_withdrawn: bool,
}

pub fn failed_handlers(context: &Context, resource: &Object) -> Vec<FailedHandler> {
    // An operator may choose its own prefix, and then marks the resource as `kopf-managed`.
    if !resource.annotation_keys().any(|key| key.contains("kopf")) {
        return Vec::new();
    }
    let value = context.value(resource);
    let annotations = value["metadata"]["annotations"].as_object().into_iter().flatten();
    let records: Vec<(&String, Value)> =
        annotations.filter_map(|(key, json)| Some((key, text(json).parse().ok()?))).collect();
    let is_handled = records.iter().any(|(key, handled)| {
        key.ends_with("/last-handled-configuration")
            && handled.get("spec") == value.get("spec")
            && handled["metadata"]["labels"] == value["metadata"]["labels"]
    });
    let failed = records.iter().map(|(_, record)| record).filter(|record| record["success"] == false);
    let handler = |record: &Value| {
        Some(FailedHandler {
            message: record["message"].as_str()?.to_owned(),
            started: timestamp(&record["started"]),
            tries: usize::try_from(record["retries"].as_u64()?).ok()?,
            is_final: record["failure"] == true,
            is_withdrawn: is_handled && record["purpose"] == "update",
        })
    };
    failed.filter_map(handler).collect()
}
