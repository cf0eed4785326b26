//! The places where a refusal may have been written down.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::{Channel, Sighting, dry_runs, errors};
use crate::analysis::logs::{Digest, Logged};
use crate::model::object::{Condition, Detail, Health, Object, timestamp};
use crate::model::refusal::Refusal;

const MAX_STATUS_DEPTH: usize = 12;

/// Those that tell the most come first, since the first of a kind words the finding.
pub fn refusals(context: &Context) -> Vec<Sighting> {
    let (inputs, now) = (context.inputs, context.view.now());
    let mut sightings = Vec::new();
    let mut read = |digest: &Digest, source: Channel, until: Option<Timestamp>| {
        let sighting = |seen: &Logged| Sighting {
            channel: source.clone(),
            seen: seen.clone(),
            watched_until: until.unwrap_or(now),
        };
        sightings.extend(digest.refusals.iter().rev().map(sighting));
    };
    if let Some(audit) = &inputs.audit {
        read(audit, Channel::Audit, audit.end);
        if audit.damaged > 0 {
            context.not_checked(format!("{} of the audit log's events", audit.damaged), "cut short or damaged");
        }
    }
    if let Some(log) = &inputs.logs {
        read(log, Channel::Log { operator: None, is_pasted: log.records <= 2, restart: None }, log.end);
    }
    let forgotten: usize = inputs.logs.iter().chain(&inputs.audit).map(|digest| digest.forgotten).sum();
    if forgotten > 0 {
        context.not_checked(format!("the {forgotten} oldest refusals in the log"), "it has too many different ones");
    }
    for (operator, source) in context.operator_logs() {
        match Digest::of_container(context.view, &source) {
            Ok(digest) => {
                let restart = digest.end.filter(|_| source.previous);
                read(&digest, Channel::Log { operator: Some(operator.clone()), is_pasted: false, restart }, None);
            }
            Err(gap) if inputs.logs.is_none() && !source.previous => {
                context
                    .not_checked(format!("the log of {} (pass a saved one with --logs)", operator.object), gap.word());
            }
            Err(_) => {}
        }
    }
    sightings.extend(
        context.objects.iter().chain(context.outside_workloads()).flat_map(|object| in_status(context, object)),
    );
    sightings.extend(in_events(context));
    sightings.extend(dry_runs::sightings(context));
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
            let sighting = Sighting::of_event(context, event, refusal.clone());
            // Many operators post a new event each time, and not a count.
            let repeats = |known: &&mut Sighting| {
                known.seen.said == *refusal
                    && matches!(&known.channel, Channel::Event { about, .. } if *about == event.about.key())
            };
            match sightings.iter_mut().rev().take(64).find(repeats) {
                Some(Sighting { seen, .. }) => {
                    seen.count = seen.count.saturating_add(sighting.seen.count);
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
    let handlers = errors::failed_handlers(context, object);
    texts.extend(handlers.iter().map(|handler| (handler.message.as_str(), None)));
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
            let condition = Condition(value);
            if condition.is_false() && Health::tells_of_failure(condition.name()) {
                return;
            }
            let time = fields.values().filter_map(timestamp).max().or(time);
            fields.values().for_each(|field| find_texts(field, time, depth, found));
        }
        _ => {}
    }
}
