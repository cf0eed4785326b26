//! Refusals that nobody has met yet, from dry runs of the admin's manifests, and those of a failed Helm upgrade.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::analysis::desired::{Comparison, Method, release_info};
use crate::analysis::diagnose::evidence::{Channel, RefusedWrite, Sighting, releases};
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::finding::{Evidence, Finding, Goal, ReadFrom};
use crate::analysis::store::{Failure, FailureKind};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::ObjectKey;
use crate::model::refusal::{Named, Refusal, RefusalKind};
use crate::model::text::{Pattern, names_in};

static ABSENT: Pattern = Pattern::new(r"not found|was found|does not exist");

/// The objects that the manifests would create, by name.
type Unmade<'a> = HashMap<&'a str, Vec<&'a ObjectKey>>;

pub fn sightings(context: &Context) -> Vec<Sighting> {
    let is_release = matches!(context.scope, Scope::Release { .. });
    let mut unmade = Unmade::new();
    for key in context.comparisons().iter().filter(|one| one.live.is_none()).map(|one| one.key()) {
        unmade.entry(&key.name).or_default().push(key);
    }
    let (mut sightings, mut untried) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
    for comparison in context.comparisons().iter().filter(|one| is_release || !changes_nothing(one)) {
        let key = comparison.key();
        let failures: Vec<_> =
            comparison.refusal.iter().map(|refused| &refused.failure).chain(&comparison.objection).collect();
        if let (Method::Local(reason), []) = (&comparison.method, failures.as_slice()) {
            untried.entry(reason.clone()).or_default().push(key.short());
        }
        for failure in failures {
            let refusal = Refusal::of_answer(&failure.message, &named(key));
            match too_early(key, failure, &refusal, &unmade) {
                Some(reason) => untried.entry(reason).or_default().push(key.short()),
                None => sightings.push(Sighting::once(context, Channel::DryRun(comparison.clone()), refusal, "", None)),
            }
        }
    }
    if is_release {
        for (reason, names) in untried {
            context.not_checked(format!("whether the server accepts {}", words::listed(names)), reason);
        }
    }
    sightings.extend(of_failed_releases(context));
    sightings
}

fn named(key: &ObjectKey) -> Named {
    Named {
        kind: Some(key.kind.kind.to_string()),
        group: Some(key.kind.group.to_string()),
        namespace: key.namespace.as_deref().map(str::to_owned),
        name: Some(key.name.to_string()),
        ..Named::default()
    }
}

/// A client-side apply would not send such a write at all.
pub fn changes_nothing(comparison: &Comparison) -> bool {
    comparison.live.is_some() && comparison.differences.is_empty() && comparison.pruned.is_empty()
}

/// Why a refusal says nothing of the release: the server lacks something that the release itself would bring first.
fn too_early(key: &ObjectKey, failure: &Failure, refusal: &Refusal, unmade: &Unmade) -> Option<String> {
    // No request was sent. The drift rules know whether the release's CRDs will serve the version.
    if failure.kind == FailureKind::NotFound && failure.code.is_none() {
        return Some(failure.message.clone());
    }
    if refusal.cause != RefusalKind::Other || !ABSENT.is_in(&failure.message) {
        return None;
    }
    let message = failure.message.to_lowercase();
    let mut named = names_in(&message).filter_map(|name| unmade.get(name)).flatten();
    // A missing service account is no Service.
    let joined = message.replace("service account", "serviceaccount");
    let names_kind = |other: &ObjectKey| {
        let kind = other.kind.kind.to_lowercase();
        let mut words = joined.split(|c: char| !c.is_ascii_alphanumeric());
        words.any(|word| matches!(word.strip_prefix(&kind), Some("" | "s" | "es")))
    };
    let needed = named.find(|other| **other != key && names_kind(other))?;
    Some(format!("{} comes with the release, and does not exist yet", needed.short()))
}

/// Whether the CRD has shown the very fault that a dry run meets. That finding then gets the server's words.
pub fn confirms(attempt: &RefusedWrite, known: &mut [Finding]) -> bool {
    let (Channel::DryRun(comparison), refusal) = (&attempt.sighting.channel, attempt.refusal()) else { return false };
    if attempt.field_errors().is_empty() || refusal.is_immutable() {
        return false;
    }
    let (key, fields) = (comparison.key(), refusal.fields());
    let is_same = |finding: &&mut Finding| {
        finding.is_alarm()
            && finding.fields.iter().any(|found| fields.iter().any(|named| overlap_in_schema(found, named)))
            && [&finding.object].into_iter().chain(&finding.related).any(|it| it.name == key.name && it.key() == *key)
    };
    let Some(finding) = known.iter_mut().find(is_same) else { return false };
    if finding.evidence.iter().all(|evidence| evidence.source != ReadFrom::DryRun) {
        finding.evidence.push(Evidence::new(ReadFrom::DryRun, format!("of {}\n{}", attempt.writer(), refusal.text)));
    }
    finding.blocks.push(Goal::Write(key.clone()));
    true
}

/// One side may name a list's item by its index, and the other by its key.
fn overlap_in_schema(a: &FieldPath, b: &FieldPath) -> bool {
    let (a, b) = (a.segments().iter(), b.segments().iter());
    a.filter_map(Segment::as_field).zip(b.filter_map(Segment::as_field)).all(|(a, b)| a == b)
}

fn of_failed_releases(context: &Context) -> Vec<Sighting> {
    // The dry runs of a release say whether it will fail again.
    if matches!(context.scope, Scope::Release { .. }) {
        return Vec::new();
    }
    let mut sightings = Vec::new();
    for release in releases::unfinished(context) {
        let Some(info) =
            context.view.get(&release.record.key).found().and_then(|whole| release_info(context.view, &whole))
        else {
            continue;
        };
        let source = Channel::Helm { revision: release.revision.clone(), record: release.record.key.clone() };
        let sighting =
            |refusal| Sighting::once(context, source.clone(), refusal, &info.description, info.last_deployed);
        sightings.extend(Refusal::of_release(&info.description).into_iter().map(sighting));
    }
    sightings
}

/// The comparison with the admin's manifest of the refused object, if that is refused too.
pub fn refused_too<'a>(attempt: &'a RefusedWrite) -> Option<&'a Arc<Comparison>> {
    let target = attempt.target.as_ref()?;
    attempt.context.comparisons().iter().find(|comparison| comparison.key() == target && comparison.refusal.is_some())
}
