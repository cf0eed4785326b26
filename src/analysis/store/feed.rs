//! The objects that one query has brought, and how far they can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Failure, FailureKind, Gap};
use crate::model::object::{Name, Object, ObjectKey, State};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FeedState {
    /// The first list is still arriving, or is all that a dump has.
    #[default]
    Listing,
    Live,
    /// The list was whole, but changes have not been seen since then.
    Stale {
        since: Timestamp,
        cause: Failure,
    },
    Failed(Failure),
}

type Objects = BTreeMap<Name, Arc<Object>>;

/// By namespace and then name, so that a write after a snapshot copies one namespace only.
#[derive(Clone, Default)]
struct Table {
    namespaces: BTreeMap<Option<Name>, Arc<Objects>>,
    tally: BTreeMap<State, usize>,
}

impl Table {
    fn get(&self, key: &ObjectKey) -> Option<&Arc<Object>> {
        self.namespaces.get(&key.namespace)?.get(&key.name)
    }

    fn iter(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.namespaces.values().flat_map(|objects| objects.values())
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        *self.tally.entry(object.health.state).or_default() += 1;
        let objects = Arc::make_mut(self.namespaces.entry(object.key.namespace.clone()).or_default());
        let before = objects.insert(object.key.name.clone(), object);
        self.uncount(before)
    }

    fn remove(&mut self, key: &ObjectKey) -> Option<Arc<Object>> {
        let objects = Arc::make_mut(self.namespaces.get_mut(&key.namespace)?);
        let before = objects.remove(&key.name);
        if objects.is_empty() {
            self.namespaces.remove(&key.namespace);
        }
        self.uncount(before)
    }

    /// Namespaces that both share cost nothing.
    fn changes_since(&self, old: &Self) -> Vec<OldAndNew> {
        let gone = old.unshared(self).filter(|object| self.get(&object.key).is_none());
        let changed = self.unshared(old).map(|object| (old.get(&object.key), object));
        let changed = changed.filter(|(known, object)| known.is_none_or(|known| !Arc::ptr_eq(known, object)));
        let changed = changed.map(|(known, object)| (known.cloned(), Some(object.clone())));
        gone.map(|object| (Some(object.clone()), None)).chain(changed).collect()
    }

    fn unshared(&self, other: &Self) -> impl Iterator<Item = &Arc<Object>> {
        let is_own = |(at, own): &(&Option<Name>, &Arc<Objects>)| {
            other.namespaces.get(*at).is_none_or(|its| !Arc::ptr_eq(its, own))
        };
        self.namespaces.iter().filter(is_own).flat_map(|(_, objects)| objects.values())
    }

    fn uncount(&mut self, gone: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let count = self.tally.entry(gone.as_ref()?.health.state).or_default();
        *count = count.saturating_sub(1);
        gone
    }
}

pub type OldAndNew = (Option<Arc<Object>>, Option<Arc<Object>>);

#[derive(Clone, Default)]
pub struct Feed {
    state: FeedState,
    table: Table,
    /// A later list, which replaces the table only once it is whole.
    incoming: Option<Table>,
    since: Option<Timestamp>,
}

impl Feed {
    pub fn state(&self) -> &FeedState {
        &self.state
    }

    /// Whether an object that the feed lacks is absent, or was when the feed went stale.
    pub fn is_whole(&self) -> bool {
        matches!(self.state, FeedState::Live | FeedState::Stale { .. })
    }

    /// Whether a later list is on its way in.
    pub fn is_relisting(&self) -> bool {
        self.incoming.is_some()
    }

    /// Why the feed is not whole.
    pub fn gap(&self) -> Option<Gap> {
        match &self.state {
            FeedState::Listing => Some(Gap::Loading),
            FeedState::Failed(failure) => Some(Gap::Failed(failure.clone())),
            FeedState::Live | FeedState::Stale { .. } => None,
        }
    }

    /// When the first objects arrived.
    pub fn since(&self) -> Option<Timestamp> {
        self.since
    }

    pub fn count(&self) -> usize {
        self.table.tally.values().sum()
    }

    /// How many objects are in each state, the worst first.
    pub fn tally(&self) -> impl Iterator<Item = (State, usize)> {
        self.table.tally.iter().rev().map(|(state, count)| (*state, *count)).filter(|(_, count)| *count > 0)
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<Object>> {
        self.table.get(key)
    }

    /// In order of namespace and name.
    pub fn objects(&self, namespace: Option<&Name>) -> impl Iterator<Item = &Arc<Object>> {
        let chosen = namespace.and_then(|namespace| self.table.namespaces.get(&Some(namespace.clone())));
        let all = namespace.is_none().then(|| self.table.iter());
        chosen.into_iter().flat_map(|objects| objects.values()).chain(all.into_iter().flatten())
    }

    pub(super) fn add_page(&mut self, objects: Vec<Arc<Object>>, first: bool, at: Timestamp) {
        self.since.get_or_insert(at);
        if !self.is_whole() {
            if first {
                self.table = Table::default();
            }
            self.state = FeedState::Listing;
            objects.into_iter().for_each(|object| drop(self.table.put(object)));
            return;
        }
        if first {
            self.incoming = None;
        }
        let incoming = self.incoming.get_or_insert_default();
        for object in objects {
            // Sharing what did not change keeps a relist from doubling the memory.
            let same = self.table.get(&object.key).filter(|known| known.content_stamp() == object.content_stamp());
            incoming.put(same.cloned().unwrap_or(object));
        }
    }

    /// Returns what a later list found changed.
    pub(super) fn finish_list(&mut self) -> Vec<OldAndNew> {
        self.state = FeedState::Live;
        let Some(new) = self.incoming.take() else { return Vec::new() };
        let old = std::mem::replace(&mut self.table, new);
        self.table.changes_since(&old)
    }

    pub(super) fn changes_since(&self, old: &Self) -> Vec<OldAndNew> {
        self.table.changes_since(&old.table)
    }

    pub(super) fn put(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        self.table.put(object)
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        self.table.remove(key);
    }

    pub(super) fn resume(&mut self) {
        if self.is_whole() {
            self.state = FeedState::Live;
        }
    }

    pub(super) fn fail(&mut self, cause: Failure, at: Timestamp) {
        self.incoming = None;
        self.state = match &self.state {
            FeedState::Live if cause.kind != FailureKind::NotFound => FeedState::Stale { since: at, cause },
            FeedState::Stale { since, .. } if cause.kind != FailureKind::NotFound => {
                FeedState::Stale { since: *since, cause }
            }
            _ => {
                self.table = Table::default();
                FeedState::Failed(cause)
            }
        };
    }
}
