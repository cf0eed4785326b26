//! One error with its repeats, and where it was read.

use std::sync::Arc;

use jiff::Timestamp;

use crate::analysis::desired::{Comparison, Revision};
use crate::analysis::diagnose::evidence::{Dismissal, Dismissed};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::diagnose::{Context, words};
use crate::analysis::family::Event;
use crate::analysis::finding::{Evidence, ReadFrom};
use crate::analysis::logs::{Level, Logged};
use crate::model::object::{Object, ObjectKey};
use crate::model::refusal::RefusalKind;
use crate::model::refusal::{Named, Refusal, Unescaped};
use crate::model::text::shortened;

const MAX_CONTEXT: usize = 1536;

#[derive(Clone)]
pub enum Channel {
    /// Of a manifest that the admin passed. Nobody has tried this write yet.
    DryRun(Arc<Comparison>),
    Audit,
    /// The operator is known for a log that was read from its Pod.
    Log {
        operator: Option<Arc<Operator>>,
        is_pasted: bool,
        /// When the container that wrote it ended, if another has taken its place.
        restart: Option<Timestamp>,
    },
    /// `is_verdict`: the text is the very reason that the object gives for not being ready.
    Status {
        holder: Arc<Object>,
        is_verdict: bool,
    },
    Event {
        about: ObjectKey,
        uid: Arc<str>,
        reason: String,
    },
    /// The description of a Helm release's latest revision, which failed.
    Helm {
        revision: Revision,
        record: ObjectKey,
    },
}

#[derive(Clone)]
pub struct Sighting<Said = Refusal> {
    pub channel: Channel,
    pub seen: Logged<Said>,
    /// Up to when a repeat would have been seen.
    pub watched_until: Timestamp,
}

impl<Said> Sighting<Said> {
    pub fn once(context: &Context, channel: Channel, said: Said, message: &str, time: Option<Timestamp>) -> Self {
        let words = Unescaped::new(&shortened(message, MAX_CONTEXT)).as_str().to_owned();
        let seen =
            Logged { count: 1, streak: 1, first: time, last: time, ..Logged::new(said, Named::default(), words, None) };
        Self { channel, seen, watched_until: context.view.now() }
    }

    pub fn of_event(context: &Context, event: &Event, said: Said) -> Self {
        let channel = Channel::Event { about: event.about.key(), uid: event.uid.clone(), reason: event.reason.clone() };
        let mut sighting = Self::once(context, channel, said, &event.message, event.last);
        let count = usize::try_from(event.count).unwrap_or(usize::MAX).max(1);
        let level = (!event.warning && !event.reason.contains("Fail")).then_some(Level::Info);
        sighting.seen = Logged { count, streak: count, first: event.first, level, ..sighting.seen };
        sighting
    }

    /// Whether it was not only seen before a time.
    pub fn lasts_past(&self, since: Option<Timestamp>) -> bool {
        self.seen.last.is_none() || self.seen.last >= since
    }

    /// Whether it describes the present, and not a moment in the past.
    pub fn is_standing(&self) -> bool {
        matches!(self.channel, Channel::Status { is_verdict: true, .. } | Channel::DryRun(_) | Channel::Helm { .. })
    }

    /// Where it was read, how often and when.
    pub fn origin(&self, context: &Context) -> (ReadFrom, String) {
        let seen = &self.seen;
        let (source, place) = match &self.channel {
            Channel::DryRun(comparison) => (ReadFrom::DryRun, format!("of {}", comparison.desired.source)),
            Channel::Audit => (
                ReadFrom::Audit,
                seen.request.iter().map(|request| format!("{} by {}", request.verb, request.user)).collect(),
            ),
            Channel::Log { operator: Some(operator), .. } => (ReadFrom::Log, format!("of {}", operator.object.name)),
            Channel::Log { .. } => (ReadFrom::Log, "in --logs".to_owned()),
            Channel::Status { holder, .. } => (ReadFrom::Status, format!("of {}", holder.key.short())),
            Channel::Event { about, .. } => (ReadFrom::Event, format!("on {}", about.short())),
            Channel::Helm { revision, .. } => (ReadFrom::Helm, format!("the last revision of {}", revision.name)),
        };
        let times = if seen.count > 1 { format!(", {} times", seen.count) } else { String::new() };
        let last = if seen.count > 1 && seen.last.is_some() { ", last" } else { "" };
        (source, format!("{place}{times}{last}{}", words::ago(context, seen.last)))
    }

    pub fn dismissed(&self, context: &Context, about: Option<&ObjectKey>, text: &str, why: Dismissal) -> Dismissed {
        let (source, origin) = self.origin(context);
        let is_news = |key: &&ObjectKey| !origin.contains(&key.short());
        let about = about.filter(is_news).map(|key| format!(", about {key}")).unwrap_or_default();
        Dismissed { what: format!("{source} {origin}{about}: {}", words::quoted(text)), why }
    }
}

impl Sighting<String> {
    pub fn words(&self) -> String {
        // The fields at the end of a line say again which resource it is about.
        let said = &self.seen.said;
        let is_frame = |(_, fields): &(&str, &str)| {
            fields.ends_with('}') && !fields.contains("\"err") && fields.contains("\"name")
        };
        words::quoted(said.split_once(" {\"controller\"").filter(is_frame).map_or(said, |(words, _)| words))
    }

    pub fn evidence(&self, context: &Context) -> Evidence {
        match &self.channel {
            Channel::Event { reason, .. } => Evidence::new(
                ReadFrom::Event,
                format!("{reason}{}: {}", words::ago(context, self.seen.last), self.words()),
            ),
            Channel::Status { .. } => {
                Evidence::new(ReadFrom::Status, format!("{}: {}", self.origin(context).1, self.words()))
            }
            _ => words::logged(context, &self.seen),
        }
    }
}

impl Sighting {
    /// Policies and quotas differ from one namespace to the next.
    pub fn is_local(&self) -> bool {
        matches!(self.seen.said.cause, RefusalKind::Denied { .. } | RefusalKind::QuotaExceeded { .. })
    }
}
