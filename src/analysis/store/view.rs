//! How reasoning reads the store.
//!
//! A view answers from what is held and notes what was wanted. A driver fetches that and runs the
//! reasoning again, so the reasoning itself never waits and works the same on a dump.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Catalog, Checkpoint, Failure, FailureKind, Feed, FeedState, Gap, History, Log, LogSource, Needs, OldAndNew, Origin,
    Pace, Query, QueryFilter, Question, QuestionId, Reply, Store,
};
use crate::model::object::{Credentials, GroupKind, Object, ObjectKey, secret};

/// With a gap, the objects are only those known so far.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub objects: Vec<Arc<Object>>,
    pub gap: Option<Gap>,
}

#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Arc<Object>),
    Absent,
    Unknown(Gap),
}

impl Lookup {
    pub fn object(&self) -> Option<&Arc<Object>> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown(_) => None,
        }
    }

    pub fn found(self) -> Option<Arc<Object>> {
        self.object().cloned()
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unchecked {
    pub what: String,
    pub why: String,
}

/// What a piece of reasoning asked for, in its own words.
#[derive(Clone, Default)]
pub struct Reads {
    pub queries: BTreeSet<Query>,
    pub questions: BTreeMap<QuestionId, Question>,
    pub logs: BTreeSet<LogSource>,
}

#[derive(Default)]
struct Notes {
    needs: Needs,
    gaps: BTreeMap<Query, Gap>,
    loading: bool,
    doubts_sifted: bool,
    /// The pass goes on from a checkpoint, so what it does not use is still of use.
    is_resumed: bool,
    /// Only while [`View::noting`] runs.
    reads: Option<Reads>,
}

pub struct View<'a> {
    store: &'a Store,
    now: Timestamp,
    notes: Mutex<Notes>,
}

impl<'a> View<'a> {
    pub(super) fn new(store: &'a Store, now: Timestamp) -> Self {
        Self { store, now, notes: Mutex::default() }
    }

    /// The present, or for an archive the time that it shows.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn origin(&self) -> Origin {
        self.store.origin
    }

    pub fn catalog(&self) -> &'a Catalog {
        &self.store.catalog
    }

    pub fn history(&self) -> &'a History {
        &self.store.history
    }

    /// Objects that are kept current by a watch. A kind that the server does not have has none.
    pub fn list(&self, query: Query) -> Listing {
        self.read(query, Pace::Watch)
    }

    /// As [`Self::list`], for what may be half a minute old.
    pub fn sweep(&self, query: Query) -> Listing {
        self.read(query, Pace::Sweep)
    }

    pub fn get(&self, key: &ObjectKey) -> Lookup {
        self.find(Query::one(key))
    }

    /// As [`Self::get`], when the metadata will do. No Secret value is fetched for it.
    pub fn get_metadata(&self, key: &ObjectKey) -> Lookup {
        self.find(Query::one(key).metadata())
    }

    /// Whether what is held proves that an object does not exist. It asks for nothing.
    pub fn lacks(&self, key: &ObjectKey) -> bool {
        let query = Query::one(key).metadata();
        self.answering(&query).is_some_and(|(held, feed)| select(&query, held, feed).is_empty())
    }

    /// The Secrets with their values, without Helm's records. What is passed on may quote any of them.
    pub fn secrets(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let selector = secret::NO_RECORDS.parse().unwrap_or_default();
        self.list(Query::new(GroupKind::core("Secret"), namespace).labelled(selector)).objects
    }

    /// As [`Store::credentials`]. It asks for nothing.
    pub fn credentials(&self) -> Credentials {
        self.store.credentials()
    }

    /// The one object that a query names.
    pub fn find(&self, query: Query) -> Lookup {
        let Listing { objects, gap } = self.list(query);
        match (objects.into_iter().next(), gap) {
            (Some(object), _) => Lookup::Found(object),
            (None, Some(gap)) => Lookup::Unknown(gap),
            (None, None) => Lookup::Absent,
        }
    }

    /// The feed of exactly this query, for its counts. It copies no objects.
    pub fn feed(&self, query: &Query, pace: Pace) -> Option<&'a Feed> {
        self.note(|reads| reads.queries.insert(query.clone()));
        self.notes().needs.add(query, pace);
        self.store.feed(query)
    }

    /// Watches a list that is to be shown, with its first rows fetched ahead of the rest.
    pub fn show(&self, query: &Query) {
        let needs = &mut self.notes().needs;
        needs.add(query, Pace::Watch);
        needs.awaited = Some(query.clone());
    }

    /// How many objects the feed of exactly this query has so far. It asks for nothing.
    pub fn held(&self, query: &Query) -> usize {
        self.store.feed(query).map_or(0, Feed::count)
    }

    /// A refusal is `Gap::Failed`.
    pub fn ask(&self, question: Question) -> Result<Arc<Reply>, Gap> {
        let id = question.id();
        let is_recording = self.store.origin == Origin::Archive && !self.store.answers.is_empty();
        let recorded = || self.store.answer(is_recording.then(|| question.recorded_id(&mut Credentials::default()))?);
        let answer = self.store.answer(id).or_else(recorded);
        self.note(|reads| reads.questions.insert(id, question.clone()));
        self.notes().needs.questions.insert(id, question);
        answer.ok_or_else(|| self.not_yet())?.clone().map_err(Gap::Failed)
    }

    pub fn log(&self, source: &LogSource) -> Result<&'a Log, Gap> {
        self.note(|reads| reads.logs.insert(source.clone()));
        self.notes().needs.logs.insert(source.clone());
        let log = self.store.logs.get(source).ok_or_else(|| self.not_yet())?;
        log.failure.clone().map_or(Ok(log), |failure| Err(Gap::Failed(failure)))
    }

    /// Reuses the last pass's result for this key and type. `make` must not read the view.
    pub fn memo<T: Send + Sync + 'static>(&self, key: impl Hash, make: impl FnOnce() -> T) -> Arc<T> {
        self.store.memo.get(key, make)
    }

    /// Whether anything that this pass has read so far is still on its way. Costly work can wait for the next pass then.
    pub fn is_loading(&self) -> bool {
        self.notes().loading
    }

    /// As [`Self::is_loading`], or a list that is held is half way through being read again.
    pub fn is_unsettled(&self) -> bool {
        self.is_loading() || self.store.feeds().any(|(_, feed)| feed.is_relisting())
    }

    /// The lists that this pass could not read in full. Kinds with the same excuse share an entry when they are many.
    pub fn unchecked(&self) -> Vec<Unchecked> {
        let mut kinds: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (query, gap) in &self.notes().gaps {
            let plural =
                self.catalog().get(&query.kind).map_or_else(|| query.kind.to_string(), |kind| kind.plural.clone());
            let what = match &query.filter {
                QueryFilter::Name(name) => format!("{plural}/{name}"),
                _ => plural,
            };
            let same = kinds.entry((gap.to_string(), query.namespace.clone())).or_default();
            if same.last() != Some(&what) {
                same.push(what);
            }
        }
        let entries = kinds.into_iter().flat_map(|((why, namespace), mut kinds)| {
            if kinds.len() > 6 {
                let more = kinds.split_off(5).len();
                kinds = vec![format!("{} and {more} more", kinds.join(", "))];
            }
            let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            kinds.into_iter().map(move |kind| Unchecked { what: format!("{kind}{place}"), why: why.clone() })
        });
        self.catalog().unread().iter().cloned().chain(entries).collect()
    }

    /// Runs a piece of reasoning, and adds what it asks for to `reads`.
    pub fn noting<T>(&self, reads: &mut Reads, reason: impl FnOnce() -> T) -> T {
        self.notes().reads = Some(std::mem::take(reads));
        let result = reason();
        *reads = self.notes().reads.take().unwrap_or_default();
        result
    }

    /// For a question other than the recorded one: a list that a recording has left objects out of has a gap.
    pub fn doubt_sifted_lists(&self) {
        self.notes().doubts_sifted = true;
    }

    /// What this pass has seen and asked for so far.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(self.store, self.notes().needs.clone().coalesced(self.store))
    }

    /// Goes on from an earlier pass, whose needs stay wanted. `reason` gets the objects that have changed since. With
    /// None, nothing is left of the attempt, and all must be done anew.
    pub fn resuming<T>(&self, from: &Checkpoint, reason: impl FnOnce(Vec<OldAndNew>) -> Option<T>) -> Option<T> {
        let changes = from.changes(self.store)?;
        let fresh = std::mem::replace(
            &mut *self.notes(),
            Notes { needs: from.needs.clone(), is_resumed: true, ..Notes::default() },
        );
        let result = reason(changes);
        if result.is_none() {
            *self.notes() = fresh;
        }
        result
    }

    /// Ends the pass.
    pub fn into_needs(self) -> Needs {
        if !self.notes().is_resumed {
            self.store.memo.end_pass();
        }
        self.notes.into_inner().unwrap_or_else(PoisonError::into_inner).needs.coalesced(self.store)
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note<T>(&self, add: impl FnOnce(&mut Reads) -> T) {
        self.notes().reads.as_mut().map(add);
    }

    fn not_yet(&self) -> Gap {
        match self.store.origin {
            Origin::Archive => Gap::NotHeld,
            Origin::Cluster => {
                self.notes().loading = true;
                Gap::Loading
            }
        }
    }

    fn read(&self, mut query: Query, pace: Pace) -> Listing {
        let listing = match self.catalog().get(&query.kind) {
            Some(resource) => {
                query.namespace = query.namespace.filter(|_| resource.namespaced);
                if query.version.as_deref() == Some(resource.version()) && resource.versions.len() == 1 {
                    query.version = None;
                }
                self.note(|reads| reads.queries.insert(query.clone()));
                self.read_feeds(&query, pace)
            }
            None if self.catalog().is_partial() => Listing { objects: Vec::new(), gap: Some(Gap::NotHeld) },
            None => Listing {
                objects: Vec::new(),
                gap: self.catalog().broken().get(&*query.kind.group).cloned().map(Gap::Failed),
            },
        };
        if let Some(gap) = &listing.gap {
            self.notes().gaps.insert(query, gap.clone());
        }
        listing
    }

    /// The whole list that answers a query best.
    fn answering(&self, query: &Query) -> Option<(&'a Query, &'a Feed)> {
        let is_recorded = !self.notes().doubts_sifted;
        let answering = self.store.feeds_of(&query.kind).filter(|(held, feed)| {
            feed.is_whole() && answers(held, feed, query) && self.store.sifting.answers(held, query, is_recorded)
        });
        answering.max_by_key(|(held, feed)| {
            let breadth = (held.filter == QueryFilter::All, held.namespace.is_none(), held.detail);
            (*feed.state() == FeedState::Live, held.covers(query), breadth)
        })
    }

    fn read_feeds(&self, query: &Query, pace: Pace) -> Listing {
        if let Some((held, feed)) = self.answering(query) {
            self.notes().needs.add(held, pace);
            return Listing { objects: select(query, held, feed), gap: None };
        }
        self.notes().needs.add(query, pace);
        let gap = match self.store.feed(query).map(Feed::state) {
            // The kind was removed, and its objects with it.
            Some(FeedState::Failed(Failure { kind: FailureKind::NotFound, .. })) if query.version.is_none() => {
                return Listing::default();
            }
            Some(FeedState::Failed(failure)) => Gap::Failed(failure.clone()),
            _ => self.not_yet(),
        };
        if let Some(feed) = self.store.feed(query).filter(|_| gap == Gap::Loading) {
            return Listing { objects: select(query, query, feed), gap: Some(gap) };
        }
        // Other feeds may hold a part of the answer.
        let others = self.store.feeds_of(&query.kind).filter(|(held, _)| held.detail >= query.detail);
        let known = others.flat_map(|(held, feed)| select(query, held, feed));
        let known = known.filter(|object| query.version.as_deref().is_none_or(|version| version == object.version()));
        let objects: Vec<_> =
            known.map(|object| (object.key.clone(), object)).collect::<BTreeMap<_, _>>().into_values().collect();
        let is_answered = matches!(query.filter, QueryFilter::Name(_)) && !objects.is_empty();
        Listing { objects, gap: (!is_answered).then_some(gap) }
    }
}

/// Beside a list that covers a query for one object, so does any that has the object, and a list of metadata that lacks it.
fn answers(held: &Query, feed: &Feed, query: &Query) -> bool {
    if held.covers(query) {
        return true;
    }
    match query.key().filter(|key| key.namespace.is_some() && held.version == query.version) {
        Some(key) if feed.get(&key).is_some() => held.detail >= query.detail,
        Some(_) => held.covers(&query.clone().metadata()),
        None => false,
    }
}

fn select(query: &Query, held: &Query, feed: &Feed) -> Vec<Arc<Object>> {
    match query.key() {
        Some(key)
            if query.namespace.is_some() || feed.objects(None).next().is_none_or(|any| any.namespace().is_none()) =>
        {
            feed.get(&key).into_iter().cloned().collect()
        }
        _ => {
            let objects = feed.objects(query.namespace.as_ref());
            objects.filter(|object| query.filter == held.filter || query.passes(object)).cloned().collect()
        }
    }
}
