//! What the cluster does after a write: what it deletes, and what it overwrites. Every write is judged here.

mod collector;
mod next_apply;
mod retention;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use super::Loss;
use crate::analysis::store::{Lookup, View};
use crate::model::object::ObjectKey;

/// A loss names this many objects, and counts the rest.
const MOST_NAMED: usize = 50;

/// One object's part in a write, as it was dry-run.
pub struct DryRunResult {
    pub key: ObjectKey,
    /// Null where there is no object.
    pub before: Arc<Value>,
    pub after: Arc<Value>,
    pub deletion: Option<Deletion>,
    pub release: Option<ClaimRelease>,
}

/// What becomes of the dependents of an object that is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    Cascading,
    Orphaning,
}

/// Why a manager's claims are taken away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClaimRelease {
    /// They stand in the way of an apply, which will now go through.
    ForConflict,
    /// The admin named the manager, and expects its values to stay.
    OfManager,
    /// They are ours, and the admin wants their former manager to have its way again.
    HandBack,
}

#[derive(Clone, Default)]
pub struct Aftermath {
    pub losses: Vec<Loss>,
    pub cautions: Vec<String>,
}

/// The aftermath of each part of one write. It asks for nothing unless a part can have one.
pub fn of(view: &View, effects: &[DryRunResult]) -> Vec<Aftermath> {
    let named: HashSet<_> = effects.iter().filter(|effect| effect.deletion.is_some()).map(|it| &it.key).collect();
    let mut collector = collector::Collector::new(view, named);
    let judge = |effect: &DryRunResult| {
        let mut aftermath = Aftermath::default();
        collector.judge(effect, &mut aftermath);
        aftermath.losses.extend(retention::losses(view, &effect.key, &effect.before, &effect.after));
        next_apply::judge(view, effect, &mut aftermath);
        aftermath
    };
    effects.iter().map(judge).collect()
}

/// Whether the object that a reference names by its uid is known to be gone, or to be going.
fn is_gone(view: &View, key: &ObjectKey, uid: &str) -> bool {
    match view.get_metadata(key) {
        Lookup::Found(found) => *found.uid != *uid || found.deleting_since.is_some(),
        Lookup::Absent => true,
        Lookup::Unknown(_) => false,
    }
}

fn by_name<T: Display>(things: &[T]) -> String {
    super::review::at_most(MOST_NAMED, things)
}
