//! The errors that are no refusals: what operators log about their resources at any level, and warning events.
//!
//! Working operators log errors too, and few log a success. So such an error explains what is wrong for other reasons,
//! and is a fault by itself only while it repeats.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::Dismissed;
use crate::analysis::diagnose::evidence::{Channel, Dismissal, Sighting, liveness, subjects};
use crate::analysis::diagnose::words;
use crate::analysis::logs::{Digest, Logged};
use crate::analysis::projects::kopf::{self, FailedHandler};
use crate::model::object::Object;

/// The most errors of one log that name no resource. Each is searched for every resource that is in trouble.
const MOST_UNNAMED: usize = 32;

#[derive(Default)]
pub struct LoggedErrors {
    errors: BySubject,
    remarks: BySubject,
}

#[derive(Default)]
struct BySubject {
    named: HashMap<String, Vec<Sighting<String>>>,
    /// By what a field of the record may name, with that field.
    tagged: HashMap<String, Vec<(String, Sighting<String>)>>,
    unnamed: Vec<Sighting<String>>,
}

impl LoggedErrors {
    pub fn read(context: &Context) -> Self {
        let (mut all, now) = (Self::default(), context.view.now());
        let mut add = |log: &Digest, channel: Channel, watched_until| {
            all.errors.add(&log.errors, &channel, watched_until);
            all.remarks.add(&log.remarks, &channel, watched_until);
        };
        if let Some(log) = &context.inputs.logs {
            add(log, Channel::Log { operator: None, is_pasted: false, restart: None }, log.end.unwrap_or(now));
        }
        for (operator, source) in context.operator_logs() {
            if let Ok(log) = Digest::of_container(context.view, &source) {
                let restart = log.end.filter(|_| source.previous);
                add(&log, Channel::Log { operator: Some(operator.clone()), is_pasted: false, restart }, now);
            }
        }
        all
    }
}

impl BySubject {
    fn add(&mut self, all: &[Logged<String>], channel: &Channel, watched_until: Timestamp) {
        let room = self.unnamed.len() + MOST_UNNAMED;
        for seen in all.iter().rev() {
            let error = || Sighting { channel: channel.clone(), seen: seen.clone(), watched_until };
            if let Some(name) = &seen.about.name {
                self.named.entry(name.clone()).or_default().push(error());
                continue;
            }
            for (resource, field) in subjects::in_fields(seen) {
                let mut error = error();
                error.seen.about.name = Some(resource.clone());
                self.tagged.entry(resource).or_default().push((field.to_owned(), error));
            }
            if self.unnamed.len() < room && !seen.recovered {
                self.unnamed.push(error());
            }
        }
    }

    /// Whether or not they still hold. For a resource that is troubled or was asked about, also those that name none.
    fn about(&self, context: &Context, resource: &Object) -> Vec<&Sighting<String>> {
        let operator = LazyCell::new(|| context.operator_of(&resource.key));
        let fits = |error: &&Sighting<String>| {
            let about = &error.seen.about;
            let is_its_log = || match &error.channel {
                Channel::Log { operator: Some(logger), .. } => {
                    operator.as_ref().is_some_and(|its| its.object == logger.object)
                }
                _ => true,
            };
            about.kind.as_deref().is_none_or(|kind| *kind == *resource.kind().kind)
                && about.namespace.as_deref().zip(resource.namespace()).is_none_or(|(named, its)| named == its)
                && is_its_log()
                && !subjects::is_step_of_another_kind(context, &error.seen, resource)
        };
        let is_placed = |error: &&Sighting<String>| {
            let is_placed = error.seen.about.namespace.is_some() || !context.has_namesake(resource);
            if !is_placed {
                context.dismiss(|| error.dismissed(context, None, &error.seen.said, subjects::NAMESAKE));
            }
            is_placed
        };
        let named = self.named.get(resource.name()).into_iter().flatten();
        let mut found: Vec<_> = named.filter(fits).filter(is_placed).collect();
        if !self.tagged.is_empty() {
            let key = subjects::joined(resource.namespace().unwrap_or_default(), resource.name());
            let tagged = self.tagged.get(&key).into_iter().flatten();
            let tagged = tagged.filter(|(field, error)| subjects::is_field_for(field, &error.seen, resource));
            found.extend(tagged.map(|(_, error)| error).filter(fits));
            // A field that is named after the kind may give the name alone.
            let bare = self.tagged.get(&resource.name().replace('.', "-")).into_iter().flatten();
            let bare = bare.filter(|(field, _)| field.eq_ignore_ascii_case(&resource.kind().kind));
            found.extend(bare.map(|(_, error)| error).filter(fits).filter(is_placed));
        }
        if resource.health.is_troubled() || context.scope.target() == Some(&resource.key) {
            // One whose fields may name a resource of this kind is that one's.
            let is_unclaimed = |error: &&Sighting<String>| {
                subjects::in_fields(&error.seen)
                    .iter()
                    .all(|(_, field)| !subjects::is_field_for(field, &error.seen, resource))
            };
            found.extend(self.unnamed.iter().filter(fits).filter(is_unclaimed));
        }
        found.sort_by_key(|error| Reverse(error.seen.last));
        found
    }
}

/// The errors of a resource's operator that name it and still hold, the latest first. For one that is troubled or was
/// asked about, also those that name none.
pub fn logged<'c>(context: &'c Context, resource: &Object) -> Vec<&'c Sighting<String>> {
    let mut found = context.logged_errors().errors.about(context, resource);
    found.retain(|error| holds(context, resource, error));
    found
}

/// What its operator logs about this very resource below the level of an error, and that still holds. The latest first.
pub fn remarks<'c>(context: &'c Context, resource: &Object) -> Vec<&'c Sighting<String>> {
    let mut found = context.logged_errors().remarks.about(context, resource);
    found.retain(|remark| is_about(context, remark, resource) && liveness::of_error(context, resource, remark).is_ok());
    found
}

/// Whether one of a resource's [`logged`] errors names it.
pub fn is_about(context: &Context, error: &Sighting<String>, resource: &Object) -> bool {
    error.seen.about.name.is_some() || subjects::is_in_words(context, &error.seen, resource)
}

/// The latest that was logged more than once about this very resource, and not only before a time.
pub fn latest<'c>(context: &'c Context, resource: &Object, since: Option<Timestamp>) -> Option<&'c Sighting<String>> {
    logged(context, resource)
        .into_iter()
        .find(|error| error.seen.streak > 1 && error.lasts_past(since) && is_about(context, error, resource))
}

/// The warning events about an object that still hold, the latest first.
pub fn warnings(context: &Context, object: &Object) -> Vec<Sighting<String>> {
    let events = context.events.about(object).filter(|event| event.warning);
    let all = events.map(|event| Sighting::of_event(context, event, event.message.clone()));
    let mut warnings: Vec<_> = all.filter(|warning| holds(context, object, warning)).collect();
    warnings.reverse();
    warnings
}

fn holds(context: &Context, object: &Object, error: &Sighting<String>) -> bool {
    let dismiss = |why: &Dismissal| context.dismiss(|| dismissed(context, object, error, why));
    liveness::of_error(context, object, error).inspect_err(dismiss).is_ok()
}

pub fn failed_handlers(context: &Context, resource: &Object) -> Vec<FailedHandler> {
    if kopf::has_records(resource) { kopf::failed_handlers(&context.value(resource)) } else { Vec::new() }
}

/// Those of a resource's failed handlers whose change was not taken back.
pub fn standing_handlers(context: &Context, resource: &Object) -> Vec<FailedHandler> {
    failed_handlers(context, resource).into_iter().filter(|handler| !handler.is_withdrawn).collect()
}

/// Every logged error, whichever resource it seems to name and whether or not it still holds.
pub fn all<'c>(context: &'c Context) -> impl Iterator<Item = &'c Sighting<String>> {
    let errors = &context.logged_errors().errors;
    errors.unnamed.iter().chain(errors.named.values().flatten())
}

pub(super) fn dismissed(context: &Context, object: &Object, error: &Sighting<String>, why: Dismissal) -> Dismissed {
    let masked = object.kind().is_pod().then(|| words::quoted_from(context, object, &error.seen.said));
    error.dismissed(context, Some(&object.key), masked.as_ref().unwrap_or(&error.seen.said), why)
}
