//! What is known of a cluster, whether it came from watches, a dump or a recording.
//!
//! Only [`Event`]s change the store, and reasoning reads it only through a [`View`]. A clone is a
//! cheap snapshot: the parts are shared, and copied when they are first written to.

mod catalog;
mod checkpoint;
mod event;
mod failure;
mod feed;
mod history;
mod log;
mod memo;
mod needs;
mod query;
mod question;
mod sifting;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

pub use catalog::{Catalog, Resource, UnknownKind};
pub use checkpoint::Checkpoint;
pub use event::StoreEvent;
pub use failure::{Failure, FailureCause, FailureKind, Gap};
pub use feed::{Feed, FeedState, OldAndNew};
pub use history::{History, ObjectVersion, Seen, Track};
use jiff::Timestamp;
pub use log::{Log, LogSource};
pub use memo::Memo;
pub use needs::{Needs, Pace};
pub use query::{Query, QueryFilter};
pub use question::{AccessReview, Answer, DryRun, DryRunMethod, Question, QuestionId, Reply};
use sifting::Sifting;
pub use view::{Listing, Lookup, Reads, Unchecked, View};

use crate::model::object::{Credentials, GroupKind, ObjectKey};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// Whatever is not held can be fetched.
    #[default]
    Cluster,
    /// Nothing can be fetched, and what is not held is unknown.
    Archive,
}

#[derive(Clone, Default)]
pub struct Store {
    origin: Origin,
    catalog: Arc<Catalog>,
    feeds: BTreeMap<GroupKind, BTreeMap<Query, Arc<Feed>>>,
    answers: Arc<HashMap<QuestionId, Answer>>,
    logs: BTreeMap<LogSource, Arc<Log>>,
    history: Arc<History>,
    sifting: Arc<Sifting>,
    memo: Arc<Memo>,
}

impl Store {
    pub fn new(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    /// A copy to reason over on another thread. Each line of reasoning keeps its own memo.
    pub fn snapshot(&self, memo: &Arc<Memo>) -> Self {
        Self { memo: memo.clone(), ..self.clone() }
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn view(&self, now: Timestamp) -> View<'_> {
        View::new(self, now)
    }

    pub fn feed(&self, query: &Query) -> Option<&Feed> {
        self.feeds.get(&query.kind)?.get(query).map(Arc::as_ref)
    }

    pub fn feeds(&self) -> impl Iterator<Item = (&Query, &Feed)> {
        self.feeds.values().flatten().map(|(query, feed)| (query, feed.as_ref()))
    }

    /// Whether a recording has left objects out of this feed.
    pub fn is_sifted(&self, query: &Query) -> bool {
        self.sifting.feeds.contains_key(query)
    }

    pub fn is_vouched(&self, query: &Query) -> bool {
        self.sifting.vouched.contains(query)
    }

    fn feeds_of(&self, kind: &GroupKind) -> impl Iterator<Item = (&Query, &Feed)> {
        self.feeds.get(kind).into_iter().flatten().map(|(query, feed)| (query, feed.as_ref()))
    }

    pub fn answer(&self, id: QuestionId) -> Option<&Answer> {
        self.answers.get(&id)
    }

    pub fn log(&self, source: &LogSource) -> Option<&Log> {
        self.logs.get(source).map(Arc::as_ref)
    }

    /// The credentials in every object that is held, and in its earlier versions.
    pub fn credentials(&self) -> Credentials {
        let mut credentials = Credentials::default();
        let current = self.feeds().flat_map(|(_, feed)| feed.objects(None));
        let earlier = self.history.tracks().flat_map(|(_, track)| &track.versions).map(|version| &version.object);
        current.chain(earlier).for_each(|object| credentials.learn_object(object));
        credentials
    }

    /// Lets go of all but the catalog and the history, for a new connection to the same cluster.
    pub fn forget_feeds(&mut self) {
        *self = Self { catalog: self.catalog.clone(), history: self.history.clone(), ..Self::new(self.origin) };
    }

    /// Keeps the history of these objects when memory runs short, at the cost of all others'.
    pub fn keep_history_of(&mut self, keys: HashSet<ObjectKey>) {
        if *self.history.favoured() != keys {
            Arc::make_mut(&mut self.history).favour(keys);
        }
    }

    /// Takes in an event that happened at `at`.
    pub fn apply(&mut self, at: Timestamp, event: StoreEvent) {
        match event {
            StoreEvent::Catalog(catalog) => self.catalog = catalog,
            StoreEvent::Page { query, objects, first } => self.feed_mut(&query).add_page(objects, first, at),
            StoreEvent::Listed { query } => {
                let found = self.feed_mut(&query).finish_list().into_iter();
                for (before, after) in found.filter(|(_, after)| after.is_some() || !query.can_be_left()) {
                    Arc::make_mut(&mut self.history).observe(at, before, after, false);
                }
            }
            StoreEvent::Changed { query, object } => {
                let before = self.feed_mut(&query).put(object.clone());
                Arc::make_mut(&mut self.history).observe(at, before, Some(object), true);
            }
            StoreEvent::Deleted { query, object } => {
                self.feed_mut(&query).remove(&object.key);
                if !query.can_be_left() {
                    Arc::make_mut(&mut self.history).observe(at, Some(object), None, true);
                }
            }
            StoreEvent::Added { query, object } => drop(self.feed_mut(&query).put(object)),
            StoreEvent::Sifted { query, whole_in } => {
                drop(Arc::make_mut(&mut self.sifting).feeds.insert(query, whole_in))
            }
            StoreEvent::Vouched { query } => drop(Arc::make_mut(&mut self.sifting).vouched.insert(query)),
            StoreEvent::Resumed { query } => self.feed_mut(&query).resume(),
            StoreEvent::Failed { query, failure } => self.feed_mut(&query).fail(failure, at),
            StoreEvent::Dropped { query } => {
                self.feeds.get_mut(&query.kind).map(|feeds| feeds.remove(&query));
            }
            StoreEvent::Answered { id, answer } => drop(Arc::make_mut(&mut self.answers).insert(id, answer)),
            StoreEvent::Forgotten { id } => drop(Arc::make_mut(&mut self.answers).remove(&id)),
            StoreEvent::LogText { source, text, first } => {
                Arc::make_mut(self.logs.entry(source).or_default()).append(text, first)
            }
            StoreEvent::LogFailed { source, failure } => {
                Arc::make_mut(self.logs.entry(source).or_default()).fail(failure)
            }
            StoreEvent::LogDropped { source } => drop(self.logs.remove(&source)),
        }
    }

    fn feed_mut(&mut self, query: &Query) -> &mut Feed {
        Arc::make_mut(self.feeds.entry(query.kind.clone()).or_default().entry(query.clone()).or_default())
    }
}
