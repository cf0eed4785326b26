//! The errors that are no refusals: what operators log about their resources, and warning events.
//!
//! Working operators log errors too, and few log a success. So such an error explains what is wrong for other reasons,
//! and is a fault by itself only while it repeats.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::{Channel, Dismissal, Sighting, liveness};
use crate::analysis::logs::Digest;
use crate::model::object::Object;
use crate::model::text::names_in;

/// The most errors of one log that name no resource. Each is searched for every resource.
const MOST_UNNAMED: usize = 32;

#[derive(Default)]
pub struct LoggedErrors {
    named: HashMap<String, Vec<Sighting<String>>>,
    unnamed: Vec<Sighting<String>>,
}

impl LoggedErrors {
    pub fn read(context: &Context) -> Self {
        let (mut all, now) = (Self::default(), context.view.now());
        if let Some(log) = &context.inputs.logs {
            all.add(log, &Channel::Log { operator: None, is_pasted: false }, log.end.unwrap_or(now));
        }
        for operator in context.operators() {
            for source in operator.log_sources(context.view) {
                if let Ok(log) = Digest::of_container(context.view, &source) {
                    all.add(&log, &Channel::Log { operator: Some(operator.clone()), is_pasted: false }, now);
                }
            }
        }
        all
    }

    fn add(&mut self, log: &Digest, channel: &Channel, watched_until: Timestamp) {
        let room = self.unnamed.len() + MOST_UNNAMED;
        for seen in log.errors.iter().rev() {
            let error = Sighting { channel: channel.clone(), seen: seen.clone(), watched_until };
            match &seen.about.name {
                Some(name) => self.named.entry(name.clone()).or_default().push(error),
                None if self.unnamed.len() < room && !seen.recovered => self.unnamed.push(error),
                None => {}
            }
        }
    }
}

/// The errors of a resource's operator that name it and still hold, the latest first. For one that is troubled or was
/// asked about, also those that name none.
pub fn logged<'c>(context: &'c Context, resource: &Object) -> Vec<&'c Sighting<String>> {
    let all = context.logged_errors();
    let takes_unnamed = resource.health.is_troubled() || context.scope.target() == Some(&resource.key);
    let unnamed = if takes_unnamed { all.unnamed.as_slice() } else { &[] };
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
    };
    let named = all.named.get(resource.name()).into_iter().flatten();
    let mut found: Vec<_> = named.chain(unnamed).filter(fits).filter(|error| holds(context, resource, error)).collect();
    found.sort_by_key(|error| Reverse(error.seen.last));
    found
}

/// The latest that was logged more than once about this very resource, and not only before a time.
pub fn latest<'c>(context: &'c Context, resource: &Object, since: Option<Timestamp>) -> Option<&'c Sighting<String>> {
    // Any error may have these words in it.
    let is_telling = !["default", "cluster", resource.namespace().unwrap_or_default()].contains(&resource.name());
    logged(context, resource).into_iter().find(|Sighting { seen, .. }| {
        let is_named =
            || seen.about.name.is_some() || (is_telling && names_in(&seen.said).any(|word| word == resource.name()));
        seen.streak > 1 && (seen.last.is_none() || seen.last >= since) && is_named()
    })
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
    let dismiss =
        |why: &Dismissal| context.dismiss(|| error.dismissed(context, Some(&object.key), &error.seen.said, why));
    liveness::of_error(context, object, error).inspect_err(dismiss).is_ok()
}
