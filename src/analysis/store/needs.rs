//! What a pass of reasoning wanted, for a driver to fetch.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{FeedState, LogSource, Origin, Query, QueryFilter, Question, QuestionId, Store};
use crate::model::object::{Detail, GroupKind, secret};

/// Past this many requests for one kind, one list is cheaper.
const MOST_REQUESTS: usize = 12;
/// What is wanted in no more namespaces than this is never read from the whole cluster.
const MOST_NAMESPACES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Listed again from time to time, which holds no connection.
    Sweep,
    Watch,
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// In the order first wanted, which is their priority.
    queries: Vec<(Query, Pace)>,
    places: HashMap<Query, usize>,
    /// A list whose first rows somebody is waiting to see.
    pub awaited: Option<Query>,
    pub questions: BTreeMap<QuestionId, Question>,
    pub logs: BTreeSet<LogSource>,
}

impl Needs {
    pub fn queries(&self) -> &[(Query, Pace)] {
        &self.queries
    }

    pub fn add(&mut self, query: &Query, pace: Pace) {
        match self.places.get(query).and_then(|place| self.queries.get_mut(*place)) {
            Some((_, known)) => *known = pace.max(*known),
            None => {
                self.places.insert(query.clone(), self.queries.len());
                self.queries.push((query.clone(), pace));
            }
        }
    }

    /// Adds another pass's needs, at a lower priority.
    pub fn absorb(&mut self, other: &Self) {
        other.queries.iter().for_each(|(query, pace)| self.add(query, *pace));
        self.awaited = self.awaited.take().or_else(|| other.awaited.clone());
        self.questions.extend(other.questions.clone());
        self.logs.extend(other.logs.iter().cloned());
    }

    /// How many of the needs the store has neither an answer nor a failure for, and how many there are.
    pub fn progress(&self, store: &Store) -> (usize, usize) {
        let listing = |query| store.feed(query).is_none_or(|feed| *feed.state() == FeedState::Listing);
        let open = self.queries.iter().filter(|(query, _)| listing(query)).count()
            + self.questions.keys().filter(|id| !store.answers.contains_key(id)).count()
            + self.logs.iter().filter(|source| !store.logs.contains_key(source)).count();
        let all = self.queries.len() + self.questions.len() + self.logs.len();
        (if store.origin == Origin::Archive { 0 } else { open }, all)
    }

    pub fn are_met(&self, store: &Store) -> bool {
        self.progress(store).0 == 0
    }

    /// Replaces each query that a wider one will answer, unless the wider one has failed.
    pub(super) fn coalesced(self, store: &Store) -> Self {
        self.within_namespaces(store).across_namespaces(store)
    }

    fn within_namespaces(self, store: &Store) -> Self {
        let viable =
            |query: &Query| !store.feed(query).is_some_and(|feed| matches!(feed.state(), FeedState::Failed(_)));
        let mut by_name: HashMap<Query, usize> = HashMap::new();
        for (query, _) in self.queries.iter().filter(|(query, _)| matches!(query.filter, QueryFilter::Name(_))) {
            *by_name.entry(Query { filter: QueryFilter::All, ..query.clone() }).or_default() += 1;
        }
        // CRDs are too large to fetch unasked.
        by_name.retain(|query, count| *count > MOST_REQUESTS && query.kind != GroupKind::crd());
        let lists = self.queries.iter().map(|(query, _)| query).filter(|query| query.filter == QueryFilter::All);
        let mut wide: HashMap<&GroupKind, Vec<&Query>> = HashMap::new();
        for query in lists.chain(by_name.keys()).filter(|query| viable(query)) {
            wide.entry(&query.kind).or_default().push(query);
        }
        let mut needs = self.without_queries();
        // A failed list stays wanted, so that it is tried again and not asked for anew.
        by_name.keys().filter(|query| !viable(query)).for_each(|query| needs.add(query, Pace::Sweep));
        for (query, pace) in &self.queries {
            let covering = wide.get(&query.kind).into_iter().flatten().filter(|wide| wide.covers(query));
            let widest = covering.max_by_key(|wide| (wide.namespace.is_none(), wide.detail));
            // What is on screen stays until its replacement has arrived.
            if store.feed(query).is_some_and(|feed| feed.is_whole()) {
                needs.add(query, *pace);
            }
            needs.add(widest.unwrap_or(&query), *pace);
        }
        needs
    }

    fn across_namespaces(self, store: &Store) -> Self {
        let mut alike: HashMap<Query, (usize, HashSet<_>)> = HashMap::new();
        for (query, _) in self.queries.iter().filter(|(query, _)| query.namespace.is_some()) {
            let (requests, namespaces) = alike.entry(everywhere(query)).or_default();
            *requests += 1;
            namespaces.insert(&query.namespace);
        }
        alike.retain(|_, (requests, namespaces)| *requests > MOST_REQUESTS && namespaces.len() > MOST_NAMESPACES);
        let mut needs = self.without_queries();
        for (query, pace) in &self.queries {
            let wide = everywhere(query);
            let mut is_replaced = false;
            if alike.contains_key(&wide) && self.awaited.as_ref() != Some(query) {
                needs.add(&wide, *pace);
                // Once the list has failed or is whole, what is still asked for is what it does not answer.
                is_replaced = store.feed(&wide).is_none_or(|feed| *feed.state() == FeedState::Listing);
            }
            if !is_replaced || store.feed(query).is_some_and(|feed| feed.is_whole()) {
                needs.add(query, *pace);
            }
        }
        needs
    }

    fn without_queries(&self) -> Self {
        let (awaited, questions, logs) = (self.awaited.clone(), self.questions.clone(), self.logs.clone());
        Self { awaited, questions, logs, ..Self::default() }
    }
}

/// The list that stands for a query and its like in all namespaces.
fn everywhere(query: &Query) -> Query {
    let filter = match &query.filter {
        QueryFilter::Name(name) if query.kind.is("", "Secret") && query.detail == Detail::Full => {
            QueryFilter::Labels(secret::likely_selector(name).parse().unwrap_or_default())
        }
        QueryFilter::Name(_) => QueryFilter::All,
        other => other.clone(),
    };
    Query { namespace: None, filter, ..query.clone() }
}
