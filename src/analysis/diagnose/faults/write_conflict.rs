//! `write-conflict`: a locked write loses to another writer every time.
//!
//! Every healthy operator loses a lock now and then and retries, so only an unbroken run counts.

use jiff::{SignedDuration, Timestamp};

use crate::analysis::diagnose::REACTION;
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, liveness};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::words;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity};
use crate::model::fields::ManagedEntry;
use crate::model::refusal::RefusalKind;

pub const CODE: Code = Code("write-conflict");

pub struct WriteConflict;

impl Rule for WriteConflict {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "The operator says `the object has been modified` again and again.",
            means: "The operator reads an object, changes it and writes it back. Each time, another writer changes \
                it first.",
            action: "Slow down or stop the other writer. Or have the operator patch without a resourceVersion.",
            found: &[
                "A run of conflicts with no success between them, and the other writer in managedFields. A single \
                    conflict is normal.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        (attempt.refusal().cause == RefusalKind::Modified).then(|| judge(attempt))
    }
}

/// With a resource that looks well, it takes this many conflicts, this close together on average.
const LONG_RUN: usize = 8;
const CLOSE: SignedDuration = SignedDuration::from_secs(30);
/// A rival's last write is about as recent as the last conflict.
const SLACK: SignedDuration = SignedDuration::from_mins(2);

fn judge(attempt: &RefusedWrite) -> Judgement {
    let (seen, object) = (&attempt.sighting.seen, attempt.found().ok_or("the object was not found")?);
    let is_contested_by_design =
        matches!(&*object.kind().kind, "Lease" | "Endpoints" | "EndpointSlice" | "Event" | "Node");
    if is_contested_by_design || attempt.resource.is_none() || !is_unbroken(attempt) {
        return Err("a working operator loses a lock now and then, and tries again");
    }
    let (own, ownership) = (attempt.managers(), attempt.context.ownership(object));
    let last = seen.last.unwrap_or(attempt.context.view.now());
    let is_recent = |entry: &&ManagedEntry| {
        let is_in_run = |time| seen.first.is_none_or(|first| first == last || !liveness::is_after(Some(first), time));
        entry.time.is_some_and(|time| time.duration_until(last) <= SLACK && is_in_run(time))
    };
    let mut rivals: Vec<_> = ownership
        .entries()
        .iter()
        .filter(|entry| !own.contains(&entry.manager.name) && !entry.manager.is_bookkeeping())
        .filter(is_recent)
        .collect();
    let is_routine = |entry: &ManagedEntry| liveness::is_status_write(entry) && object.kind().is_built_in();
    rivals.sort_by_key(|entry| (is_routine(entry), std::cmp::Reverse(entry.time)));
    let latest = rivals.first().map(|first| (is_routine(first), first.time));
    rivals.retain(|entry| Some((is_routine(entry), entry.time)) == latest);
    // Any rollout brings a few conflicts with the status writes of Kubernetes' own controllers.
    let is_ordinary = rivals.iter().all(|entry| is_routine(entry));
    if is_ordinary && !(attempt.is_troubled() && (seen.streak >= LONG_RUN || attempt.is_current_reason())) {
        return Err("any rollout brings a few conflicts");
    }
    let (names, writer) = (words::listed(rivals.iter().map(|entry| &entry.manager.name)), attempt.writer());
    let (reason, next) = if rivals.is_empty() {
        (
            "its copy is out of date each time, and no other writer shows in managedFields".to_owned(),
            "pass --watch-for 30s or --audit-log to see who writes. If nobody does, look for a second running copy of the operator, or restart it to refresh its cache".to_owned(),
        )
    } else {
        (
            format!("{names} keeps changing it in between, so the resourceVersion is always out of date"),
            if is_ordinary {
                format!("upgrade {writer} to a release that patches, or that reads the object again before it retries")
            } else {
                format!("stop {names} or have it write less often, or have {writer} patch without a resourceVersion")
            },
        )
    };
    let wrote = |entry: &&ManagedEntry| {
        let fields = words::listed(entry.fields.leaves());
        Evidence::new(
            ReadFrom::ManagedFields,
            format!("{} wrote{}, and holds {fields}", entry.manager, words::ago(attempt.context, entry.time)),
        )
    };
    Ok(Finding {
        severity: if attempt.is_troubled() { Severity::Error } else { Severity::Warning },
        certainty: Certainty::Inferred,
        fields: rivals
            .iter()
            .filter(|entry| !is_routine(entry))
            .flat_map(|entry| entry.fields.leaves())
            .take(5)
            .collect(),
        managers: rivals.iter().map(|entry| entry.manager.name.clone()).collect(),
        evidence: rivals.iter().map(wrote).collect(),
        identity: Identity::of((object.kind(), names)),
        ..attempt.finding(CODE, &reason, next)?
    })
}

fn is_unbroken(attempt: &RefusedWrite) -> bool {
    let seen = &attempt.sighting.seen;
    if liveness::has_stopped(&attempt.sighting) && !attempt.is_current_reason() {
        return false;
    }
    let span = seen.first.zip(seen.last).map_or(SignedDuration::ZERO, |(first, last)| first.duration_until(last));
    let written = liveness::own_writes(attempt);
    if attempt.is_troubled() {
        // An operator that writes a status in quick steps trips over its own cache, and one that is busy over each edit.
        let is_stumble = |first| span < REACTION || written.iter().any(|time| liveness::is_after(Some(*time), first));
        let is_short = seen.streak < LONG_RUN && !attempt.is_current_reason();
        return attempt.is_persistent() && !(is_short && seen.first.is_some_and(is_stumble));
    }
    let is_dense = span <= CLOSE.saturating_mul(i32::try_from(seen.count).unwrap_or(i32::MAX));
    let got_through = |first: Timestamp| written.iter().any(|time| !liveness::is_after(Some(first), *time));
    seen.streak >= LONG_RUN && is_dense && !seen.first.is_some_and(got_through)
}
