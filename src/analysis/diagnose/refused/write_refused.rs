//! `write-refused`: the refusals that have no code of their own.

use super::attempt::RefusedWrite;
use super::history::SETTLING;
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Certainty, Code, Finding, Severity};
use crate::analysis::logs::Level;
use crate::model::object::{GroupKind, ObjectKey};
use crate::model::refusal::RefusalKind;

pub(super) fn judge(attempt: &RefusedWrite) -> Option<Finding> {
    let (reason, next) = match attempt.refusal().cause {
        RefusalKind::NamespaceTerminating => {
            let key = ObjectKey::new(GroupKind::core("Namespace"), None, attempt.namespace()?);
            attempt.context.view.get_metadata(&key).found()?.deleting_since?;
            // Whatever is itself being deleted with the namespace has no need of the write.
            if attempt.subject().is_some_and(|subject| subject.namespace() == Some(&key.name)) && !attempt.is_dry_run()
            {
                return None;
            }
            ("its namespace is being deleted", "wait until the namespace is gone, and create it again")
        }
        RefusalKind::TooLarge => (
            "it is larger than the server stores, which is about 1.5 MiB",
            "split the object, or move its bulk to a volume",
        ),
        RefusalKind::UnsupportedPatch => (
            "it sends a strategic merge patch, which custom resources do not take",
            "upgrade the writer to a release that sends a merge patch or applies",
        ),
        _ if attempt.is_dry_run() => return None,
        // A JSON patch with a failed test is a lost lock, and is retried.
        _ if !attempt.is_troubled() || !attempt.is_persistent() => return None,
        _ => (
            "the server rejects the request without a reason, as it does a JSON patch whose path is not in the object",
            "pass an --audit-log of level Request to see the patch",
        ),
    };
    attempt.finding(Code::WriteRefused, reason, next.to_owned())
}

/// A refusal in words that no rule knows, or a refused dry run that none has taken.
pub(super) fn in_its_words(attempt: &RefusedWrite) -> Option<Finding> {
    let refusal = attempt.refusal();
    if !attempt.is_dry_run() && refusal.cause != RefusalKind::Other {
        return None;
    }
    let said = words::quoted(&refusal.text);
    let (severity, next) = match &attempt.resource {
        // Some deployers make the namespace themselves.
        _ if said.starts_with("namespaces \"") && said.ends_with("not found") => (
            Severity::Warning,
            "create the namespace first, unless the deployer does (Helm: --create-namespace)".to_owned(),
        ),
        Some(resource) if !attempt.is_standing() => {
            (Severity::Error, format!("correct what the server names, in {} or in the cluster", resource.key.short()))
        }
        _ => (Severity::Error, "correct what the server names, in the manifest or in the cluster".to_owned()),
    };
    let finding = attempt.finding(Code::WriteRefused, &said, next)?;
    let name = &finding.object.name;
    let cause = said.replace(&format!("\"{name}\""), "").replace(&format!("/{name};"), "");
    Some(Finding { severity, fields: refusal.fields(), cause: Some(cause), ..finding })
}

/// An operator that keeps creating a child which it has had for long.
pub(super) fn unseen(attempt: &RefusedWrite) -> Option<Finding> {
    let (child, resource, seen) = (attempt.found()?, attempt.resource.as_ref()?, &attempt.sighting.seen);
    let times: Vec<_> = attempt.context.ownership(child).entries().iter().filter_map(|entry| entry.time).collect();
    let made = times.into_iter().chain(child.created).min()?;
    // A cache lags behind a new object, and many operators create first and update when that fails.
    let is_old = made.duration_until(seen.last.unwrap_or(attempt.sighting.watched_until)) > SETTLING;
    let is_failure = seen.level.is_none_or(|level| level >= Level::Error) && seen.request.is_none();
    let is_own = child.deleting_since.is_none() && child.owners.iter().any(|owner| owner.uid == resource.uid);
    if !(is_old && is_failure && is_own && attempt.is_troubled() && attempt.is_persistent()) {
        return None;
    }
    let (writer, name) = (attempt.writer(), child.key.short());
    let summary =
        format!("{writer} keeps trying to create {name}, which exists and is its own: it does not seem to see it");
    let next = "a release that watches only labelled objects misses those that an earlier one made. Give it the labels that the operator puts on new objects";
    Some(Finding {
        certainty: Certainty::Inferred,
        cause: Some(format!("{writer} does not see its objects")),
        ..Finding::new(Code::WriteRefused, Severity::Error, child.reference(), summary, next.to_owned())
    })
}
