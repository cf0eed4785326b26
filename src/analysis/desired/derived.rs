//! Comparisons with a desired state that nothing stores. None of them can be applied.

use std::sync::Arc;

use serde_json::Value;

use super::inferred::Pair;
use super::prepare::stored;
use super::source::Coverage;
use super::{Authority, Comparison, Desired, DesiredSource, Method, Refused, compare};
use crate::analysis::diff::Change;
use crate::analysis::store::{Failure, FailureKind, View};
use crate::model::fields::ListKeys;
use crate::model::object::{Object, ObjectKey};

impl Comparison {
    pub fn of_changes(source: DesiredSource, live: &Arc<Object>, changes: &[Change]) -> Self {
        let form = Coverage::Changes(changes.into());
        let desired = Desired::new(live.key.clone(), source, Authority::Wanted, form, Value::Null);
        stored(&desired, Some(live.clone()), changes)
    }

    /// The pairs are all of this child.
    pub fn of_pairs(resource: &ObjectKey, child: &Arc<Object>, pairs: Vec<Pair>) -> Self {
        let changes: Vec<_> = pairs.iter().filter(|pair| !pair.is_met).map(Pair::change).collect();
        let comparison = Self::of_changes(DesiredSource::Spec { resource: resource.clone() }, child, &changes);
        Self {
            method: Method::Inferred,
            pairs,
            body: Err("the pairing is a guess, and no guess is written"),
            ..comparison
        }
    }

    /// An object or a merge patch that was sent.
    pub fn of_request(view: &View, source: DesiredSource, key: &ObjectKey, body: Value) -> Option<Self> {
        let form = Coverage::Partial("the request may not be the whole object");
        let comparison = compare(view, &Desired::new(key.clone(), source, Authority::Wanted, form, body), None).ok()?;
        Some(Self::clone(&comparison))
    }

    pub fn remarking(mut self, sentence: String) -> Self {
        self.remarks.push(sentence);
        self
    }

    pub fn under_way(self, is_under_way: bool) -> Self {
        Self { is_under_way, ..self }
    }

    pub fn refused(self, message: &str) -> Self {
        let changes: Vec<_> = self.differences.iter().map(|difference| difference.change.clone()).collect();
        let live = self.live.as_ref().map(|live| live.value()).unwrap_or_default();
        let refusal =
            Refused::new(Failure::new(FailureKind::Refused, message), &changes, &live, &ListKeys::of([&live]));
        Self { refusal: Some(refusal), body: Err("the server has refused this write"), ..self }
    }
}
