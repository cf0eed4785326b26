//! `invalid-resource`: the server's validation refuses what is written.

use super::attempt::RefusedWrite;
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Code, Finding};
use crate::model::fields::FieldPath;
use crate::model::refusal::{FieldError, FieldProblem};
use crate::model::text::shortened;

const MAX_SHOWN_VALUE: usize = 80;

pub(super) fn judge(attempt: &RefusedWrite, errors: &[FieldError]) -> Option<Finding> {
    let first = errors.first()?;
    let fields: Vec<_> = errors.iter().map(|error| attempt.located(&error.path)).collect();
    let path =
        fields.first().filter(|path| !path.is_root()).map_or_else(|| "the object".to_owned(), ToString::to_string);
    let value = first
        .value
        .as_ref()
        .filter(|value| value.len() <= MAX_SHOWN_VALUE)
        .map(|value| format!(" ({value})"))
        .unwrap_or_default();
    let others = if fields.len() > 1 {
        format!(". Also invalid: {}", words::listed(fields.iter().skip(1)))
    } else {
        String::new()
    };
    let reason = match first.problem {
        FieldProblem::Required => format!("{path} is required and missing{others}"),
        _ if first.detail.is_empty() => format!("{path}{value} is invalid{others}"),
        _ => format!("{path}{value} is invalid: {}{others}", shortened(&first.detail, 160)),
    };
    let old = fields.first().and_then(|path| displaced(attempt, path, &first.detail));
    let next = match &attempt.resource {
        _ if let Some((old, object)) = old.as_ref().zip(attempt.found()) => format!(
            "the live object still has {}, which a merge does not remove. Make the change yourself, and remove that field in the same write: {}",
            words::field(old),
            words::kubectl(attempt.context, &["edit"], &object.key)
        ),
        _ if first.path.is_under(&["metadata", "resourceVersion"]) => {
            "this is a bug in the writer, which must read the object before it replaces it: upgrade it".to_owned()
        }
        Some(resource) if !attempt.is_dry_run() => format!(
            "correct the value in {} that it comes from. If there is none, the operator does not fit this cluster: upgrade it",
            resource.key.short()
        ),
        _ => "correct that field in the manifest".to_owned(),
    };
    Some(Finding {
        cause: Some(format!("{:?} {} {}", attempt.kind, first.path, first.detail)),
        fields,
        ..attempt.finding(Code::InvalidResource, &reason, next)?
    })
}

/// Of two fields that exclude each other, the one that the live object has. The server may name either.
fn displaced(attempt: &RefusedWrite, named: &FieldPath, detail: &str) -> Option<FieldPath> {
    let (live, parent) = (attempt.value().filter(|_| attempt.workload().is_none())?, named.parent()?);
    let rivals = if detail.starts_with("may not specify more than 1") {
        let alternatives = parent.get(&live)?.as_object()?.iter().filter(|(_, value)| value.is_object());
        alternatives.map(|(name, _)| parent.field(name)).collect()
    } else if detail.starts_with("may not be specified when") {
        vec![named.clone(), parent.field("value")]
    } else {
        return None;
    };
    rivals.into_iter().find(|path| path.get(&live).is_some())
}
