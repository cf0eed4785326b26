//! Reading a kind's resources as they are stored, and noting why that fails.

use std::collections::HashSet;
use std::sync::Arc;

use crate::analysis::store::{FailureKind, Gap, Query, View};
use crate::model::object::{Detail, GroupKind, Object};
use crate::model::refusal::Refusal;
use crate::model::schema::{Conversion, Crd};

pub struct ResourceReader<'a> {
    view: &'a View<'a>,
    kind: GroupKind,
    /// The storage version, unless it is not served or is the one that is read anyway. Any other may hide fields.
    storage: Option<&'a str>,
    pub refused: Vec<Refusal>,
    pub is_slow: bool,
}

impl<'a> ResourceReader<'a> {
    pub fn new(view: &'a View<'a>, kind: GroupKind, crd: &'a Crd) -> Self {
        let preferred = view.catalog().get(&kind).map(|resource| resource.version());
        let storage = crd.storage_version().filter(|version| version.served && Some(&*version.name) != preferred);
        Self { view, kind, storage: storage.map(|it| &*it.name), refused: Vec::new(), is_slow: false }
    }

    fn note(&mut self, gap: Option<&Gap>) {
        if let Some(failure) = gap.and_then(Gap::failure) {
            self.is_slow |= failure.kind == FailureKind::Slow;
            self.refused.extend(Refusal::parse(&failure.message));
        }
    }

    fn as_stored(&self, query: Query) -> Query {
        Query { version: self.storage.map(Into::into), ..query }
    }

    /// Every resource, or else those in `fallback`. With a gap, they are not all.
    pub fn all(&mut self, fallback: Option<&str>) -> (Vec<Arc<Object>>, Option<Gap>) {
        let view = self.view;
        let mut list = |namespace| {
            let query = Query::new(self.kind.clone(), namespace);
            let stored = view.list(self.as_stored(query.clone()));
            self.note(stored.gap.as_ref());
            // A dump has one version only, and so has a cluster whose conversion webhook is dead.
            let is_barred = stored.gap.as_ref().is_some_and(|gap| *gap != Gap::Loading && !gap.is_forbidden());
            if is_barred { view.list(query) } else { stored }
        };
        let everywhere = list(None);
        let is_forbidden = everywhere.gap.as_ref().is_some_and(Gap::is_forbidden);
        (if is_forbidden && fallback.is_some() { list(fallback).objects } else { everywhere.objects }, everywhere.gap)
    }

    /// The same objects, read again where they are held in another version or only in part.
    pub fn these(&mut self, objects: &[Arc<Object>]) -> Vec<Arc<Object>> {
        let mut seen = HashSet::new();
        let mut stored = Vec::new();
        for object in objects.iter().filter(|object| seen.insert(&object.key)) {
            if object.detail == Detail::Full && self.storage.is_none_or(|version| version == object.version()) {
                stored.push(object.clone());
                continue;
            }
            let again = self.view.list(self.as_stored(Query::one(&object.key)));
            if self.refused.is_empty() {
                self.note(again.gap.as_ref());
            }
            let held = (object.detail == Detail::Full && again.gap != Some(Gap::Loading)).then(|| object.clone());
            stored.extend(again.objects.into_iter().next().or(held));
        }
        stored
    }

    /// Makes the reads that show a dead webhook or a lost version. One object is enough to call a webhook.
    pub fn probe(&mut self, crd: &Crd, is_whole: bool, sample: Option<&Object>, namespace: Option<&str>) {
        let query =
            sample.map_or_else(|| Query::new(self.kind.clone(), namespace), |it| Query::one(&it.key)).metadata();
        let may_convert = crd.conversion != Conversion::None || !is_whole;
        let others =
            crd.served_versions().filter(|it| may_convert && sample.is_none_or(|held| held.version() != it.name));
        let queries = others.map(|version| query.clone().in_version(&version.name));
        for query in queries.chain(sample.is_none().then(|| query.clone())) {
            self.note(self.view.sweep(query).gap.as_ref());
        }
    }
}
