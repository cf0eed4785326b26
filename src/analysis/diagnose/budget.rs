//! The checks that cost a request for each object. Their number must not grow with the trouble.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;

use crate::analysis::store::Unchecked;
use crate::model::object::stamp;

/// So many checks of a sort are made in any case.
const FEW: usize = 10;
/// Up to this many, one is made if it is the first for its cause.
const MOST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Costly {
    PodLog,
    /// Of an operator that has a copy for each tenant.
    CopyLog,
    AccessReview,
    DryRun,
}

#[derive(Default)]
pub(super) struct Budget(BTreeMap<Costly, Spent>);

#[derive(Default)]
struct Spent {
    made: HashSet<u64>,
    causes: HashSet<u64>,
    left: HashSet<u64>,
}

impl Budget {
    /// Asking again about a subject gives the same answer.
    pub fn allows(&mut self, check: Costly, subject: impl Hash, cause: impl Hash) -> bool {
        let (spent, subject) = (self.0.entry(check).or_default(), stamp(subject));
        let is_new_cause = spent.causes.insert(stamp(cause));
        let is_allowed = spent.made.contains(&subject) || spent.made.len() < if is_new_cause { MOST } else { FEW };
        if is_allowed { &mut spent.made } else { &mut spent.left }.insert(subject);
        is_allowed
    }

    pub fn unchecked(&self) -> Vec<Unchecked> {
        let over = self.0.iter().filter(|(_, spent)| !spent.left.is_empty());
        let told = over.map(|(check, Spent { made, left, .. })| {
            let what = match check {
                Costly::PodLog => "the logs of failing Pods",
                Costly::CopyLog => "the logs of an operator's copies",
                Costly::AccessReview => "whether missing rights have been given since",
                Costly::DryRun => "whether refused writes would pass now",
            };
            let what = format!("{what}, for {} of {}", left.len(), left.len() + made.len());
            Unchecked { what, why: ASK_FOR_ONE.to_owned() }
        });
        told.collect()
    }
}

pub(super) const ASK_FOR_ONE: &str = "each costs a request; ask about one resource";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_of_one_cause_leave_room_for_the_others() {
        let mut budget = Budget::default();
        assert_eq!((0..500).filter(|pod| budget.allows(Costly::PodLog, pod, "same")).count(), FEW);
        assert!(budget.allows(Costly::PodLog, 0, "same") && budget.allows(Costly::DryRun, 499, "same"));
        assert_eq!((500..1000).filter(|pod| budget.allows(Costly::PodLog, pod, pod)).count(), MOST - FEW);
        let told: Vec<_> = budget.unchecked().into_iter().map(|one| one.what).collect();
        assert_eq!(told, ["the logs of failing Pods, for 968 of 1000"]);
    }
}
