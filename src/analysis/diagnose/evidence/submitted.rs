//! What the error of a refused write tells of its content.

use serde_json::Value;

use crate::analysis::desired::spec::containers;
use crate::analysis::diagnose::evidence::RefusedWrite;
use crate::analysis::diff::{self, Change, Delta};
use crate::analysis::store::Question;
use crate::model::fields::{FieldPath, ListKeys, Segment};
use crate::model::object::{items, text};
use crate::model::refusal::{FieldError, RefusedChange};
use crate::model::text::Pattern;

static LABELS: Pattern = Pattern::new(r#"(?i:matchLabels)"?:(?:map\[string\]string)?(?<labels>\{[^}]*\})"#);
static IMAGE: Pattern = Pattern::new(r#"\bImage"?:"(?<image>[^"]+)""#);

/// What the diff in an error says, located in the live object.
pub fn in_diff(attempt: &RefusedWrite, error: &FieldError) -> Vec<RefusedChange> {
    let Some(diff) = &error.diff else { return Vec::new() };
    let version = attempt.context.view.ask(Question::Document { path: "/version".to_owned() }).ok();
    let minor = version.and_then(|reply| text(&reply.body["minor"]).trim_end_matches('+').parse().ok());
    let located = |change: RefusedChange| RefusedChange { path: attempt.located(&change.path), ..change };
    diff.changes(attempt.value().as_deref(), minor).into_iter().map(located).collect()
}

/// A Job's error quotes the whole template, in which a new image is the usual change: its field, the old one and the new.
pub fn image<'a>(
    attempt: &RefusedWrite,
    error: &'a FieldError,
    live: &'a Value,
) -> Option<(FieldPath, &'a str, &'a str)> {
    let path = attempt.located(&error.path).field("spec");
    let pod = path.get(live)?;
    let submitted: Vec<_> = IMAGE.all(error.value.as_deref()?).filter_map(|found| found.get("image")).collect();
    let new = submitted.iter().find(|image| containers(pod).all(|container| container["image"] != **image))?;
    let mut images = items(&pod["containers"]).iter().map(|container| text(&container["image"])).enumerate();
    let (index, old) = images.find(|(_, image)| !submitted.contains(image))?;
    Some((attempt.located(&path.field("containers").child(Segment::Index(index)).field("image")), old, new))
}

/// A plain value or a selector's labels that the error quotes, and its field.
pub fn value(attempt: &RefusedWrite, error: &FieldError, live: &Value) -> Option<(FieldPath, Value)> {
    let (path, quoted) = (attempt.located(&error.path), error.value.as_deref().filter(|_| !live.is_null())?);
    // A CEL rule quotes the value's type, and the error of one of a Service's IPs quotes them all.
    let is_type = attempt.kind.as_ref().is_some_and(|kind| !kind.is_built_in())
        && matches!(quoted.trim_matches('"'), "string" | "object" | "array" | "integer" | "number" | "boolean");
    let (path, submitted) = match (LABELS.first(quoted), quoted.strip_prefix("[]string{")) {
        (Some(labels), _) if path.last().and_then(Segment::as_field) == Some("selector") => {
            (path.field("matchLabels"), labels.get("labels"))
        }
        (_, Some(list)) => (path, list.split([',', '}']).next()),
        _ if path.is_under(&["spec", "clusterIPs"]) => (path, quoted.trim_start_matches('[').split([',', ']']).next()),
        _ => (path, Some(quoted).filter(|quoted| !is_type && !quoted.contains('{'))),
    };
    Some((path, submitted?.parse().ok()?))
}

/// The changes to the live object that the errors tell of. A Secret's are left out.
pub fn changes(attempt: &RefusedWrite, live: &Value) -> Vec<Change> {
    let change = |path: FieldPath, before: Option<Value>, after: Option<Value>| {
        let delta = match (before, after) {
            (Some(before), Some(after)) if before != after => Delta::Changed { before, after },
            (Some(before), None) => Delta::Removed(before),
            (None, Some(after)) => Delta::Added(after),
            _ => return None,
        };
        Some(Change { path, delta })
    };
    let spelled = |side: String| side.parse().unwrap_or(Value::String(side));
    let mut changes = Vec::new();
    for error in attempt.field_errors().iter().filter(|_| live["kind"] != "Secret") {
        if error.diff.is_some() {
            let all = in_diff(attempt, error).into_iter();
            changes.extend(all.filter_map(|one| change(one.path, one.live.map(spelled), one.submitted.map(spelled))));
        } else if let Some((path, old, new)) = image(attempt, error, live) {
            changes.extend(change(path, Some(old.into()), Some(new.into())));
        } else if let Some((path, submitted)) = value(attempt, error, live) {
            match (path.get(live), &submitted) {
                (Some(old @ Value::Object(_)), Value::Object(_)) => {
                    let within = diff::changes(old, &submitted, &ListKeys::default()).into_iter();
                    changes.extend(within.map(|one| Change { path: path.joined(one.path.segments()), ..one }));
                }
                // The error of a label quotes its value, and not its key.
                (Some(Value::Object(_) | Value::Array(_)), _) => {}
                (old, _) => changes.extend(change(path.clone(), old.cloned(), Some(submitted))),
            }
        }
    }
    changes
}
