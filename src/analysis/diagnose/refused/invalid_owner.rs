//! `invalid-owner`, where the ownerReference is refused before it is written.

use super::attempt::RefusedWrite;
use crate::analysis::finding::{Code, Finding};
use crate::model::fields::FieldPath;
use crate::model::refusal::FieldError;
use crate::model::text::shortened;

pub(super) fn elsewhere(attempt: &RefusedWrite) -> Option<Finding> {
    let reason = "it gives an object an owner from a namespace that the object is not in";
    let next = "an owner must be cluster-wide or in its child's namespace. Keep both in one namespace, or use a release that ties them by a label";
    finding(attempt, reason, next)
}

pub(super) fn invalid(attempt: &RefusedWrite, error: &FieldError) -> Option<Finding> {
    let reason = format!("its ownerReferences would be invalid: {}", shortened(&error.detail, 240));
    finding(attempt, &reason, "remove the reference of an earlier controller from the object, or upgrade the writer")
}

fn finding(attempt: &RefusedWrite, reason: &str, next: &str) -> Option<Finding> {
    Some(Finding {
        fields: vec![FieldPath::of(["metadata", "ownerReferences"])],
        cause: Some(format!("{} {reason}", attempt.writer())),
        ..attempt.finding(Code::InvalidOwner, reason, next.to_owned())?
    })
}
