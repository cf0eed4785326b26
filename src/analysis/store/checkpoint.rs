//! What a pass of reasoning saw, so that a later one can do only what has changed since.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::feed::OldAndNew;
use super::{Catalog, Feed, Needs, Query, Store};
use crate::model::object::GroupKind;

#[derive(Clone)]
pub struct Checkpoint {
    catalog: Arc<Catalog>,
    feeds: BTreeMap<GroupKind, BTreeMap<Query, Arc<Feed>>>,
    pub(super) needs: Needs,
}

impl Checkpoint {
    pub(super) fn of(store: &Store, needs: Needs) -> Self {
        Self { catalog: store.catalog.clone(), feeds: store.feeds.clone(), needs }
    }

    /// None if more than objects has changed: the kinds, or which of them can be read.
    pub(super) fn changes(&self, store: &Store) -> Option<Vec<OldAndNew>> {
        if !Arc::ptr_eq(&self.catalog, &store.catalog) || !self.needs.are_met(store) {
            return None;
        }
        let mut changes = Vec::new();
        for (query, old) in self.feeds.values().flatten() {
            match store.feed(query) {
                Some(new) if std::ptr::eq(new, &**old) => {}
                Some(new) if new.is_whole() == old.is_whole() => changes.extend(new.changes_since(old)),
                Some(_) => return None,
                // It is not among the needs.
                None => {}
            }
        }
        Some(changes)
    }
}
