//! A claim that has asked for more room than it has, for longer than a resize takes.

use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Finding, Goal, Identity, Severity};
use crate::model::object::quantity::Quantity;
use crate::model::object::{Condition, Object, text};

pub fn not_grown(context: &Context, claim: &Object) -> Option<Finding> {
    let asked_at = last_write(context, claim, "spec").filter(|_| claim.deleting_since.is_none())?;
    let value = context.value(claim);
    let (wanted, has) =
        (text(&value["spec"]["resources"]["requests"]["storage"]), text(&value["status"]["capacity"]["storage"]));
    if Quantity::parse(wanted)?.0 <= Quantity::parse(has)?.0 || !is_older(context, Some(asked_at), PROGRESS_DEADLINE) {
        return None;
    }
    let waits_for_pod = Condition::find(&value["status"], "FileSystemResizePending").is_some_and(|one| one.is_true());
    let next = match waits_for_pod {
        true => "The volume has grown. Its file system follows when a Pod that mounts it starts.",
        false => "Check that the driver of its StorageClass can expand volumes, and that its resizer runs.",
    };
    let (name, since) = (claim.key.short(), words::ago(context, Some(asked_at)));
    let summary = format!("{name} asked for {wanted}{since}, and still has {has}.");
    let severity = if facts::is_of_interest(context, claim) { Severity::Warning } else { Severity::Info };
    Some(Finding {
        evidence: words::warnings(context, claim),
        identity: Identity::of((&claim.key.kind, text(&value["spec"]["storageClassName"]), waits_for_pod)),
        blocks: vec![Goal::Ready(claim.key.clone())],
        ..Finding::new(super::CODE, severity, claim.reference(), summary, next.to_owned())
    })
}
