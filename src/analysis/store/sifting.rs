//! What a recording has left out, so that it is never taken for absent.

use std::collections::{HashMap, HashSet};

use super::{Query, QueryFilter};
use crate::model::object::Name;

#[derive(Clone, Default)]
pub(super) struct Sifting {
    /// The feeds that lack objects, each with the namespace in which it lacks none.
    pub feeds: HashMap<Query, Option<Name>>,
    /// The queries of the recorded diagnosis. It came to the same findings without those objects.
    pub vouched: HashSet<Query>,
}

impl Sifting {
    /// Whether the feed `held` has all that `query` needs. `is_recorded`: the question is the one that was recorded.
    pub fn answers(&self, held: &Query, query: &Query, is_recorded: bool) -> bool {
        let Some(whole_in) = self.feeds.get(held) else { return true };
        whole_in.is_some() && *whole_in == query.namespace
            || (is_recorded || matches!(query.filter, QueryFilter::Name(_))) && self.vouched.contains(query)
    }
}
