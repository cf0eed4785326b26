//! What the overview knows of each kind: its count, health, drift and operator.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::analysis::diagnose::operator::{OperatorSearch, Operators};
use crate::analysis::store::{Failure, Feed, FeedState, Gap, Origin, Pace, Query, Resource, View};
use crate::analysis::{definitions, drift};
use crate::model::object::State;
use crate::ui::present::tree::KindNames;
use crate::ui::tui::screen::ScreenInputs;

#[derive(Default)]
pub(in crate::ui::tui) struct KindSummaries {
    pub(super) kinds: Vec<KindSummary>,
    pub(super) broken: BTreeMap<String, Failure>,
    pub(super) names: KindNames,
    pub(super) resources: usize,
}

pub(super) struct KindSummary {
    pub resource: Arc<Resource>,
    /// None for a built-in kind, which is read only when it is opened.
    pub held: Option<Held>,
    /// The first flag of its CRD.
    pub drift: Option<String>,
    /// None for a kind with no resources.
    pub operator: Option<OperatorSearch>,
}

pub(super) struct Held {
    /// The worst state first.
    pub tally: Vec<(State, usize)>,
    pub gap: Option<Gap>,
    pub stale: bool,
}

impl Held {
    fn read(view: &View, query: Query) -> Self {
        if view.origin() == Origin::Archive {
            let listing = view.list(query);
            let mut tally = BTreeMap::new();
            listing.objects.iter().for_each(|object| *tally.entry(object.health.state).or_default() += 1);
            return Self {
                gap: listing.gap.filter(|_| tally.is_empty()),
                tally: tally.into_iter().rev().collect(),
                stale: false,
            };
        }
        let feed = view.feed(&query, Pace::Watch);
        let gap = feed.map_or(Some(Gap::Loading), Feed::gap);
        let stale = matches!(feed.map(Feed::state), Some(FeedState::Stale { .. }));
        Self { tally: feed.into_iter().flat_map(Feed::tally).collect(), gap, stale }
    }

    pub fn count(&self) -> usize {
        self.tally.iter().map(|(_, count)| count).sum()
    }

    pub fn worst(&self) -> State {
        match &self.gap {
            Some(gap @ Gap::Failed(_)) if !gap.is_forbidden() => State::Failed,
            _ => self.tally.first().map_or(State::Unreported, |(state, _)| *state),
        }
    }
}

impl KindSummaries {
    pub(super) fn read(view: &View, given: &ScreenInputs) -> Self {
        let outlines = view.list(Query::crd_outlines()).objects;
        let crds: HashMap<_, _> = outlines.iter().map(|crd| (crd.name(), crd)).collect();
        let query = |resource: &Resource| {
            Query::new(resource.kind.clone(), given.namespace.as_deref().filter(|_| resource.namespaced))
                .labelled(given.selector.clone())
        };
        // There are only so many watches, and kinds that have resources get them first.
        let mut listable: Vec<_> =
            view.catalog().resources().iter().filter(|resource| resource.allows("list")).collect();
        listable.sort_by_key(|resource| view.held(&query(resource)) == 0);
        let mut kinds: Vec<_> = listable
            .into_iter()
            .map(|resource| {
                let is_custom =
                    !resource.kind.is_built_in() && (resource.allows("watch") || view.origin() == Origin::Archive);
                let crd = crds.get(resource.full_name().as_str()).and_then(|crd| definitions::parsed(view, crd));
                let flag = crd.as_deref().and_then(|crd| drift::flags(crd).into_iter().next());
                KindSummary {
                    resource: resource.clone(),
                    held: is_custom.then(|| Held::read(view, query(resource))),
                    drift: flag.map(|flag| flag.to_string()),
                    operator: None,
                }
            })
            .collect();
        let resources = kinds.iter().filter_map(|kind| kind.held.as_ref()).map(Held::count).sum();
        if resources > 0 {
            let operators = Operators::survey(view, given.namespace.as_deref());
            for kind in kinds.iter_mut().filter(|kind| kind.held.as_ref().is_some_and(|held| held.count() > 0)) {
                kind.operator = Some(operators.of(view, &kind.resource.kind, &[]));
            }
        }
        Self { kinds, names: KindNames::new(view.catalog()), broken: view.catalog().broken().clone(), resources }
    }
}
