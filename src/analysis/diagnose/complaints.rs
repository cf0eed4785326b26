//! What operators log as errors about their resources, apart from refusals.
//!
//! Working operators log errors too, and few log a success. So a complaint explains what is wrong for other reasons,
//! and is a fault by itself only while it goes on.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::facts::{LONGEST_BACKOFF, MOMENT};
use super::{Context, words};
use crate::analysis::finding::Evidence;
use crate::analysis::logs::{Digest, Logged};
use crate::model::object::{Object, ObjectRef};
use crate::model::text::names_in;

/// The most errors of one log that name no resource. Each is searched for every resource.
const MOST_UNNAMED: usize = 32;
/// Retries start within milliseconds, so a shorter run may be one stumble.
const BURST: SignedDuration = SignedDuration::from_secs(5);

pub struct LoggedError {
    pub seen: Logged<String>,
    /// None for a log that was passed.
    operator: Option<ObjectRef>,
    /// Up to when a repeat would have been seen.
    watched_until: Timestamp,
}

#[derive(Default)]
pub struct LoggedErrors {
    named: HashMap<String, Vec<LoggedError>>,
    unnamed: Vec<LoggedError>,
}

impl LoggedErrors {
    pub(super) fn read(context: &Context) -> Self {
        let (mut all, now) = (Self::default(), context.view.now());
        if let Some(log) = &context.inputs.logs {
            all.add(log, None, log.end.unwrap_or(now));
        }
        for operator in context.operators() {
            for source in operator.log_sources(context.view) {
                if let Ok(log) = Digest::of_container(context.view, &source) {
                    all.add(&log, Some(&operator.object), now);
                }
            }
        }
        all
    }

    fn add(&mut self, log: &Digest, operator: Option<&ObjectRef>, watched_until: Timestamp) {
        let room = self.unnamed.len() + MOST_UNNAMED;
        for seen in log.errors.iter().rev().filter(|seen| !seen.recovered) {
            let complaint = LoggedError { seen: seen.clone(), operator: operator.cloned(), watched_until };
            match &seen.about.name {
                Some(name) => self.named.entry(name.clone()).or_default().push(complaint),
                None if self.unnamed.len() < room => self.unnamed.push(complaint),
                None => {}
            }
        }
    }

    /// Those of a resource's operator that name it, the latest first. For one that is troubled or was asked about,
    /// also those that name none.
    pub fn near(&self, context: &Context, resource: &Object) -> Vec<&LoggedError> {
        let takes_unnamed = resource.health.is_troubled() || context.scope.target() == Some(&resource.key);
        let unnamed = if takes_unnamed { self.unnamed.as_slice() } else { &[] };
        let operator = LazyCell::new(|| context.operator_of(&resource.key));
        let fits = |complaint: &&LoggedError| {
            let about = &complaint.seen.about;
            let is_its = |logger: &ObjectRef| operator.as_ref().is_some_and(|its| its.object == *logger);
            about.kind.as_deref().is_none_or(|kind| *kind == *resource.kind().kind)
                && about.namespace.as_deref().zip(resource.namespace()).is_none_or(|(named, its)| named == its)
                && complaint.operator.as_ref().is_none_or(is_its)
        };
        let named = self.named.get(resource.name()).into_iter().flatten();
        let mut found: Vec<_> = named.chain(unnamed).filter(fits).collect();
        found.sort_by_key(|complaint| Reverse(complaint.seen.last));
        found
    }

    /// The latest that was repeated about this resource, and not only before a time.
    pub fn latest(&self, context: &Context, resource: &Object, since: Option<Timestamp>) -> Option<&LoggedError> {
        let is_since = |seen: &Logged<String>| seen.last.is_none() || seen.last >= since;
        // Any error may have these words in it.
        let is_telling = !["default", "cluster", resource.namespace().unwrap_or_default()].contains(&resource.name());
        let is_named = |seen: &Logged<String>| {
            seen.about.name.is_some() || is_telling && names_in(&seen.said).any(|word| word == resource.name())
        };
        let mut near = self.near(context, resource).into_iter();
        near.find(|LoggedError { seen, .. }| seen.streak > 1 && is_since(seen) && is_named(seen))
    }
}

impl LoggedError {
    /// A backoff at most doubles, so the next attempt is due within about the time that the run has taken so far.
    pub fn goes_on(&self) -> bool {
        let Some((first, last)) = self.seen.first.zip(self.seen.last) else { return false };
        let (run, repeats) = (first.duration_until(last), i32::try_from(self.seen.streak).unwrap_or(i32::MAX));
        let is_run = repeats >= 3 && run >= BURST && run / (repeats - 1) <= LONGEST_BACKOFF;
        let patience = run.clamp(SignedDuration::ZERO, LONGEST_BACKOFF) + MOMENT;
        is_run && last.duration_until(self.watched_until) <= patience
    }

    pub fn words(&self) -> String {
        words::quoted(&self.seen.said)
    }

    pub fn evidence(&self, context: &Context) -> Evidence {
        words::logged(context, &self.seen)
    }
}
