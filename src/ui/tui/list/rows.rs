//! A list's rows, kept compact so that filtering and ordering 100,000 of them touches no object.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::filter::RowFilter;
use crate::analysis::finding::Severity;
use crate::model::object::{Labels, Object, ObjectKey, State};

/// Rows are shown in order of rank, and then of namespace and name.
pub(super) type Rank = Reverse<(Option<Severity>, State)>;

struct ListRow {
    object: Arc<Object>,
    rank: Rank,
    words: Box<str>,
    labels: Labels,
}

impl ListRow {
    fn new(object: &Arc<Object>, rank: Rank) -> Self {
        Self { words: RowFilter::words_of(object), labels: object.shared_labels(), object: object.clone(), rank }
    }

    fn order(&self, key: &ObjectKey) -> Ordering {
        (&self.object.key.namespace, &self.object.key.name).cmp(&(&key.namespace, &key.name))
    }
}

#[derive(Default)]
pub(super) struct Rows {
    /// In the store's order: by namespace and name.
    all: Vec<ListRow>,
    /// The places in `all` of the rows that pass the filter.
    shown: Vec<usize>,
}

impl Rows {
    pub fn held(&self) -> usize {
        self.all.len()
    }

    pub fn len(&self) -> usize {
        self.shown.len()
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn get(&self, at: usize) -> Option<&Arc<Object>> {
        Some(&self.all.get(*self.shown.get(at)?)?.object)
    }

    pub fn position(&self, key: &ObjectKey) -> Option<usize> {
        let place = self.all.binary_search_by(|row| row.order(key)).ok()?;
        self.shown.iter().position(|shown| *shown == place)
    }

    /// Takes the objects that the store has now. Only those that changed are read. [`Self::arrange`] must follow.
    pub fn load<'a>(&mut self, objects: impl Iterator<Item = &'a Arc<Object>>, rank: impl Fn(&Object) -> Rank) {
        let room = Vec::with_capacity(self.all.len());
        let mut known = std::mem::replace(&mut self.all, room).into_iter().peekable();
        self.all.extend(objects.map(|object| {
            while known.next_if(|row| !Arc::ptr_eq(&row.object, object) && row.order(&object.key).is_le()).is_some() {}
            known.next_if(|row| Arc::ptr_eq(&row.object, object)).unwrap_or_else(|| ListRow::new(object, rank(object)))
        }));
    }

    /// [`Self::arrange`] must follow.
    pub fn rank_again(&mut self, rank: impl Fn(&Object) -> Rank) {
        self.all.iter_mut().for_each(|row| row.rank = rank(&row.object));
    }

    pub fn arrange(&mut self, filter: &RowFilter) {
        let mut ranks: BTreeMap<Rank, Vec<usize>> = BTreeMap::new();
        for (place, row) in self.all.iter().enumerate().filter(|(_, row)| filter.passes(&row.words, &row.labels)) {
            ranks.entry(row.rank).or_default().push(place);
        }
        self.shown = ranks.into_values().flatten().collect();
    }

    /// Puts an object's new version in its row, and says so, unless the row would move, come or go.
    pub fn replace(&mut self, object: &Arc<Object>, rank: Rank, filter: &RowFilter) -> bool {
        let place = self.all.binary_search_by(|row| row.order(&object.key)).ok();
        let new = ListRow::new(object, rank);
        let standing = |row: &ListRow| (row.rank, filter.passes(&row.words, &row.labels));
        let row = place.and_then(|place| self.all.get_mut(place)).filter(|row| standing(row) == standing(&new));
        row.map(|row| *row = new).is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn rank(object: &Object) -> Rank {
        Reverse((None, object.health.state))
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn rows_follow_the_store_through_any_changes(
            changes in prop::collection::vec(("[ab]", "[xy]{1,2}", prop::option::of("Ready|Failed"), any::<bool>()), 0..40),
            typed in "|x|!fail|A/Y",
        ) {
            let (mut store, mut rows, filter) = (BTreeMap::new(), Rows::default(), RowFilter::new(&typed));
            let mut outdated = false;
            for (namespace, name, phase, is_drawn) in changes {
                let value = json!({"apiVersion": "a.example/v1", "kind": "Thing",
                    "metadata": {"namespace": namespace, "name": name}, "status": {"phase": phase}});
                let object = Arc::new(Object::from_value(&value).unwrap());
                outdated = outdated || phase.is_none() || !rows.replace(&object, rank(&object), &filter);
                match phase {
                    Some(_) => store.insert(object.key.clone(), object),
                    None => store.remove(&object.key),
                };
                if !is_drawn {
                    continue;
                }
                if std::mem::take(&mut outdated) {
                    rows.load(store.values(), rank);
                    rows.arrange(&filter);
                }
                let passes = |object: &&Arc<Object>| match typed.as_str() {
                    "x" => object.name().contains('x'),
                    "!fail" => object.health.state != State::Failed,
                    "A/Y" => object.namespace() == Some("a") && object.name().starts_with('y'),
                    _ => true,
                };
                let mut expected: Vec<_> = store.values().filter(passes).collect();
                expected.sort_by_key(|object| rank(object));
                prop_assert_eq!((rows.held(), rows.len()), (store.len(), expected.len()));
                for (at, object) in expected.into_iter().enumerate() {
                    prop_assert!(Arc::ptr_eq(rows.get(at).unwrap(), object));
                    prop_assert_eq!(rows.position(&object.key), Some(at));
                }
            }
        }
    }
}
