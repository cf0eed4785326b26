//! `write-refused`: the refusals that have no code of their own.

use serde_json::Value;

use crate::analysis::desired;
use crate::analysis::desired::{Comparison, Manifests};
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, liveness};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Certainty, Code, Finding, Identity, Severity};
use crate::analysis::logs::Level;
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::quantity::Quantity;
use crate::model::object::{GroupKind, ObjectKey};
use crate::model::refusal::RefusalKind;
use crate::model::text::Pattern;

pub const CODE: Code = Code("write-refused");

pub struct WriteRefused;

impl Rule for WriteRefused {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A write fails with an error that no other entry describes.",
            means: "The server refuses the write. For example, the object is too large, or its namespace is being \
                deleted. The finding quotes the server.",
            action: "Correct what the server names.",
            found: &[
                "The error, or a dry run of `-f`.",
                "An operator that keeps creating a child that already exists.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        match attempt.refusal().cause {
            RefusalKind::NamespaceTerminating
            | RefusalKind::TooLarge
            | RefusalKind::UnsupportedPatch
            | RefusalKind::Rejected => Some(judge(attempt)),
            RefusalKind::AlreadyExists => {
                Some(unseen(attempt).ok_or("many operators create first, and update when that fails"))
            }
            RefusalKind::Gone => Some(Err("the object was deleted under its writer, whose next try starts afresh")),
            RefusalKind::Other => Some(in_its_words(attempt)),
            _ => None,
        }
    }
}

fn judge(attempt: &RefusedWrite) -> Judgement {
    let (reason, next) = match attempt.refusal().cause {
        RefusalKind::NamespaceTerminating => {
            let key = ObjectKey::new(GroupKind::core("Namespace"), None, attempt.namespace().unwrap_or_default());
            let namespace = attempt.context.view.get_metadata(&key).found();
            namespace.and_then(|namespace| namespace.deleting_since).ok_or("the namespace is not seen to be going")?;
            // Whatever is itself being deleted with the namespace has no need of the write.
            if attempt.subject().is_some_and(|subject| subject.namespace() == Some(&key.name)) && !attempt.is_dry_run()
            {
                return Err("the resource is being deleted with its namespace");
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
        _ if attempt.is_dry_run() => return in_its_words(attempt),
        // A JSON patch with a failed test is a lost lock, and is retried.
        _ if !attempt.is_troubled() || !attempt.is_persistent() => {
            return Err("a patch whose test fails is tried again");
        }
        _ => {
            let said = words::quoted(&attempt.refusal().text);
            let reason = format!("{said}. It gives no reason, as for a JSON patch whose path is not in the object");
            return attempt.finding(CODE, &reason, "pass an --audit-log of level Request to see the patch".to_owned());
        }
    };
    attempt.finding(CODE, reason, next.to_owned())
}

/// A refusal in words that no rule knows, or a refused dry run that none has taken.
pub fn in_its_words(attempt: &RefusedWrite) -> Judgement {
    let refusal = attempt.refusal();

    let said = words::quoted(&refusal.text);
    if let Some(resource) =
        attempt.resource.as_ref().filter(|_| said.contains("quantities must match") && !attempt.is_dry_run())
        && let Some((path, value)) = bad_quantity(&attempt.context.value(resource)["spec"], &FieldPath::of(["spec"]))
    {
        let reason = format!("it has an amount that is no quantity, and {path} of {} is {value}", resource.key.short());
        let next = format!("write {path} with a suffix such as m, M, G, Mi or Gi");
        return Ok(Finding { certainty: Certainty::Inferred, ..attempt.finding(CODE, &reason, next)? });
    }
    let (severity, next) = match &attempt.resource {
        // Some deployers make the namespace themselves.
        _ if said.starts_with("namespaces \"") && said.ends_with("not found") => (
            Severity::Warning,
            "create the namespace first, unless the deployer does (Helm: --create-namespace)".to_owned(),
        ),
        Some(resource) if !attempt.sighting.is_standing() => {
            (Severity::Error, format!("correct what the server names, in {} or in the cluster", resource.key.short()))
        }
        _ => (Severity::Error, "correct what the server names, in the manifest or in the cluster".to_owned()),
    };
    let finding = attempt.finding(CODE, &said, next)?;
    let name = &finding.object.name;
    let unnamed = said.replace(&format!("\"{name}\""), "").replace(&format!("/{name};"), "");
    Ok(Finding { severity, fields: refusal.fields(), identity: Identity::of(unnamed), ..finding })
}

/// The first amount in a spec that is no quantity. A CRD often takes any string for one.
fn bad_quantity(value: &Value, path: &FieldPath) -> Option<(FieldPath, String)> {
    static AMOUNT: Pattern = Pattern::new(r"(?i)(?:cpu|memory|storage|size|capacity|sizeLimit)$");
    match value {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| match field.as_str() {
            Some(text) => {
                let is_amount = AMOUNT.is_in(name) && text.starts_with(|first: char| first.is_ascii_digit());
                (is_amount && Quantity::parse(text).is_none()).then(|| (path.field(name), words::value(Some(field))))
            }
            None => bad_quantity(field, &path.field(name)),
        }),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| bad_quantity(item, &path.child(Segment::Index(index))))
        }
        _ => None,
    }
}

/// An operator that keeps creating a child which it has had for long.
fn unseen(attempt: &RefusedWrite) -> Option<Finding> {
    let (child, resource, seen) = (attempt.found()?, attempt.resource.as_ref()?, &attempt.sighting.seen);
    let times: Vec<_> = attempt.context.ownership(child).entries().iter().filter_map(|entry| entry.time).collect();
    let made = times.into_iter().chain(child.created).min()?;
    // A cache lags behind a new object, and many operators create first and update when that fails.
    let is_old = made.duration_until(seen.last.unwrap_or(attempt.sighting.watched_until)) > liveness::SETTLING;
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
        identity: Identity::of(&writer),
        ..Finding::new(CODE, Severity::Error, child.reference(), summary, next.to_owned())
    })
}

/// Dry-runs the CRDs of these names among the manifests.
pub fn of_crds(view: &View, manifests: &Manifests, names: &[&str]) -> Vec<Finding> {
    let crds = manifests.only(|manifest| manifest.key.kind == GroupKind::crd() && names.contains(&&*manifest.key.name));
    let refused = |comparison: &Comparison| {
        // A failure without a code is our own word that the version is not served.
        let refusal = comparison.refusal.as_ref().filter(|refusal| refusal.failure.code.is_some())?;
        let (key, source) = (comparison.key(), &comparison.desired.source);
        let summary = format!("The server will refuse CRD {} from {source}: {}", key.name, refusal.words());
        let next = "correct what the server names".to_owned();
        Some(Finding::new(CODE, Severity::Error, view.catalog().reference(key), summary, next))
    };
    desired::files(view, &crds, None).comparisons.iter().filter_map(|one| refused(one)).collect()
}
