//! The places where a refusal may have been written down.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::manifests;
use crate::analysis::desired::Comparison;
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, Sink};
use crate::analysis::logs::{Digest, Level, Logged};
use crate::model::object::{Detail, Health, Object, ObjectKey, text, timestamp};
use crate::model::refusal::{Named, Refusal, Unescaped};
use crate::model::text::shortened;

const MAX_STATUS_DEPTH: usize = 12;
const MAX_CONTEXT: usize = 1536;

#[derive(Clone)]
pub(super) enum Channel {
    /// Of a manifest that the admin passed. Nobody has tried this write yet.
    DryRun(Arc<Comparison>),
    Audit,
    /// The operator is known for a log that was read from its Pod.
    Log {
        operator: Option<Arc<Operator>>,
        is_pasted: bool,
    },
    /// `is_verdict`: the text is the very reason that the object gives for not being ready.
    Status {
        holder: Arc<Object>,
        is_verdict: bool,
    },
    Event {
        about: ObjectKey,
        uid: Arc<str>,
    },
    /// The description of a Helm release's latest revision, which failed.
    Helm {
        release: String,
        namespace: String,
    },
}

pub(super) struct Sighting {
    pub source: Channel,
    pub seen: Logged,
    /// Up to when a repeat would have been seen.
    pub watched_until: Timestamp,
}

impl Sighting {
    pub fn once(context: &Context, source: Channel, refusal: Refusal, message: &str, time: Option<Timestamp>) -> Self {
        let words = Unescaped::new(&shortened(message, MAX_CONTEXT)).as_str().to_owned();
        let seen = Logged {
            count: 1,
            streak: 1,
            first: time,
            last: time,
            ..Logged::new(refusal, Named::default(), words, None)
        };
        Self { source, seen, watched_until: context.view.now() }
    }
}

/// Those that tell the most come first, since the first of a kind words the finding.
pub(super) fn gather(context: &Context, sink: &mut Sink) -> Vec<Sighting> {
    let (inputs, now) = (context.inputs, context.view.now());
    let mut sightings = Vec::new();
    let mut read = |digest: &Digest, source: Channel, until: Option<Timestamp>| {
        let sighting = |seen: &Logged| Sighting {
            source: source.clone(),
            seen: seen.clone(),
            watched_until: until.unwrap_or(now),
        };
        sightings.extend(digest.refusals.iter().rev().map(sighting));
    };
    if let Some(audit) = &inputs.audit {
        read(audit, Channel::Audit, audit.end);
    }
    if let Some(log) = &inputs.logs {
        read(log, Channel::Log { operator: None, is_pasted: log.records <= 2 }, log.end);
    }
    let forgotten: usize = inputs.logs.iter().chain(&inputs.audit).map(|digest| digest.forgotten).sum();
    if forgotten > 0 {
        sink.unchecked(format!("the {forgotten} oldest refusals in the log"), "it has too many different ones");
    }
    for operator in context.operators() {
        for source in operator.log_sources(context.view) {
            match Digest::of_container(context.view, &source) {
                Ok(digest) => read(&digest, Channel::Log { operator: Some(operator.clone()), is_pasted: false }, None),
                Err(gap) if inputs.logs.is_none() && !source.previous => {
                    sink.unchecked(
                        format!("the log of {} (pass a saved one with --logs)", operator.object),
                        gap.word(),
                    );
                }
                Err(_) => {}
            }
        }
    }
    sightings.extend(
        context.objects.iter().chain(context.outside_workloads()).flat_map(|object| in_status(context, object)),
    );
    sightings.extend(in_events(context));
    sightings.extend(manifests::sightings(context, sink));
    sightings
}

fn in_events(context: &Context) -> Vec<Sighting> {
    let mut events: Vec<_> =
        context.events.all().filter(|event| Refusal::may_be_in(event.message.as_bytes())).collect();
    events.sort_by(|a, b| (b.last, &a.about).cmp(&(a.last, &b.about)));
    let mut sightings: Vec<Sighting> = Vec::new();
    for event in events {
        let refusals = context.view.memo(&event.message, || Refusal::find_all(&event.message));
        for refusal in refusals.iter() {
            let source = Channel::Event { about: event.about.key(), uid: event.uid.clone() };
            let mut sighting = Sighting::once(context, source, refusal.clone(), &event.message, event.last);
            let count = usize::try_from(event.count).unwrap_or(usize::MAX).max(1);
            let level = (!event.warning && !event.reason.contains("Fail")).then_some(Level::Info);
            sighting.seen = Logged { count, streak: count, first: event.first, level, ..sighting.seen };
            // Many operators post a new event each time, and not a count.
            let repeats = |known: &&mut Sighting| {
                known.seen.said == *refusal
                    && matches!(&known.source, Channel::Event { about, .. } if *about == event.about.key())
            };
            match sightings.iter_mut().rev().take(64).find(repeats) {
                Some(Sighting { seen, .. }) => {
                    seen.count = seen.count.saturating_add(count);
                    (seen.streak, seen.first) = (seen.count, event.first);
                }
                None => sightings.push(sighting),
            }
        }
    }
    sightings
}

fn in_status(context: &Context, object: &Arc<Object>) -> Vec<Sighting> {
    let may_report = !object.kind().is_built_in() || object.health.is_troubled();
    if object.detail != Detail::Full || !may_report || !Refusal::may_be_in(&object.json()) {
        return Vec::new();
    }
    let value = context.value(object);
    let mut texts = Vec::new();
    find_texts(&value["status"], None, MAX_STATUS_DEPTH, &mut texts);
    // kopf keeps a failing handler's message in an annotation until the handler succeeds.
    let annotations = value["metadata"]["annotations"].as_object().into_iter().flatten();
    let progress = annotations.filter(|(key, _)| key.contains("kopf") && !key.ends_with("last-handled-configuration"));
    texts.extend(progress.map(|(_, progress)| (text(progress), None)));
    let (mut sightings, verdict) = (Vec::new(), object.status().said.message);
    for (message, time) in texts {
        let is_verdict = object.health.message.is_some() && !verdict.is_empty() && verdict.contains(message.trim());
        let source = Channel::Status { holder: object.clone(), is_verdict };
        let refusals = context.view.memo(message, || Refusal::find_all(message));
        sightings.extend(
            refusals.iter().map(|refusal| Sighting::once(context, source.clone(), refusal.clone(), message, time)),
        );
    }
    sightings
}

/// Each string that may hold a refusal, with the latest time that stands beside it.
fn find_texts<'v>(
    value: &'v Value,
    time: Option<Timestamp>,
    depth: usize,
    found: &mut Vec<(&'v str, Option<Timestamp>)>,
) {
    match (value, depth.checked_sub(1)) {
        (Value::String(message), _) if Refusal::may_be_in(message.as_bytes()) => found.push((message, time)),
        (Value::Array(items), Some(depth)) => items.iter().for_each(|item| find_texts(item, time, depth, found)),
        (Value::Object(fields), Some(depth)) => {
            let is_cleared = value["status"] == "False" && Health::tells_of_failure(text(&value["type"]));
            let time = fields.values().filter_map(timestamp).max().or(time);
            fields.values().filter(|_| !is_cleared).for_each(|field| find_texts(field, time, depth, found));
        }
        _ => {}
    }
}
