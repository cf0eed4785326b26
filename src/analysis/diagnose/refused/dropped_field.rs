//! `dropped-field`: a writer replaces a whole object from types that lack one of its fields.

use super::attempt::{CONFIRMED, RefusedWrite};
use super::immutable_field::diff_changes;
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding};
use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::refusal::{FieldError, RefusedChange};

/// Fields that are set after an object is sent, and so are missing from one that is built afresh.
const ASSIGNED: [&str; 4] = ["clusterIP", "clusterIPs", "volumeName", "nodeName"];

/// None when the error does not show what was submitted.
fn changes(attempt: &RefusedWrite, error: &FieldError) -> Option<Vec<RefusedChange>> {
    if error.diff.is_some() {
        return Some(diff_changes(attempt, error));
    }
    let value = attempt.value()?;
    let live = Some(error.path.get(&value)?.to_string());
    (error.value.as_deref() == Some("\"\""))
        .then(|| vec![RefusedChange { path: error.path.clone(), live, submitted: None }])
}

pub(super) fn judge(attempt: &RefusedWrite, errors: &[&FieldError]) -> Option<Finding> {
    let changes: Vec<_> = errors.iter().map(|error| changes(attempt, error)).collect::<Option<Vec<_>>>()?.concat();
    // A writer that also sets a frozen field wants another object, and would be refused whatever it knew.
    if changes.is_empty() || !changes.iter().all(RefusedChange::is_drop) || attempt.is_absent() || attempt.is_dry_run()
    {
        return None;
    }
    let fields: Vec<_> = changes.into_iter().map(|change| change.path).collect();
    let (names, writer, live) = (words::listed(&fields), attempt.writer(), attempt.value().unwrap_or_default());
    let kind = attempt.kind.as_ref().map_or("object", |kind| &kind.kind);
    let is_assigned = fields.iter().any(|path| ASSIGNED.iter().any(|field| path.is_under(&["spec", field])));
    let why = if is_assigned { "which Kubernetes filled in" } else { "which its client does not seem to know" };
    let reason = format!("it replaces the whole {kind} and drops {names}, {why}");
    let wanted = wanted_metadata(attempt);
    let by_hand = match (wanted.is_empty(), &attempt.target) {
        (false, _) => format!("set {} yourself, by a patch", words::listed(wanted.iter().map(|(path, _)| path))),
        (true, Some(key)) => {
            format!(
                "make its change yourself (the error does not say what it is): {} -p PATCH",
                words::kubectl(attempt.context, &["operand", "patch"], key)
            )
        }
        (true, None) => "make its change yourself, as a patch".to_owned(),
    };
    let next = format!(
        "upgrade {writer} to a release that patches, or that is built for this Kubernetes version. Until then, {by_hand}"
    );
    let held = fields.iter().filter_map(|path| Some(format!("{path} is {}", words::value(Some(path.get(&live)?)))));
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: held.take(3).map(|held| Evidence::new(CONFIRMED, held)).collect(),
        fix: attempt.target.clone().filter(|_| !wanted.is_empty()).map(|object| Repair::Set { object, fields: wanted }),
        cause: Some(format!("{kind} {names}")),
        fields,
        ..attempt.finding(Code::DroppedField, &reason, next)?
    })
}

/// The labels and annotations that the audited request was meant to set.
fn wanted_metadata(attempt: &RefusedWrite) -> Vec<(FieldPath, Option<serde_json::Value>)> {
    let body = attempt.sighting.seen.request.as_ref().and_then(|request| request.body.as_ref());
    let Some((body, live)) = body.zip(attempt.value()) else { return Vec::new() };
    let entries = ["labels", "annotations"].into_iter().flat_map(|map| {
        let sent = body["metadata"][map].as_object().into_iter().flatten();
        sent.map(move |(key, value)| (FieldPath::of(["metadata", map, key]), value))
    });
    entries
        .filter(|(path, value)| path.get(&live) != Some(value))
        .map(|(path, value)| (path, Some(value.clone())))
        .collect()
}
