//! One write to an object, as the fields that it changed and who changed them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::notes::masked_pair;
use crate::analysis::diff::{self, Change, Delta};
use crate::analysis::store::{Seen, Track, View};
use crate::model::fields::{ListKeys, ManagedEntry, Manager, Operation, Ownership};
use crate::model::object::{Credentials, Object};

/// managedFields name who holds a field, not who wrote last, so an author is always a deduction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// The field's new holder, whose entry changed with it.
    Sure(Manager),
    /// The only holder of a value, or for a removal the only manager that the same write left a mark of.
    Likely(Manager),
    Unknown,
}

impl Author {
    pub fn manager(&self) -> Option<&Manager> {
        match self {
            Self::Sure(manager) | Self::Likely(manager) => Some(manager),
            Self::Unknown => None,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.manager().map(|manager| manager.name.as_str())
    }
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub change: Change,
    pub author: Author,
    /// Who held the field, or a part of it, before.
    pub former: Vec<Manager>,
}

#[derive(Clone, Debug)]
pub struct Transition {
    /// When it was seen.
    pub at: Timestamp,
    /// False when a new list found it, so that it may be the sum of several writes.
    pub continuous: bool,
    pub before: Arc<Object>,
    pub after: Arc<Object>,
    /// None when only the ownership changed.
    pub edits: Vec<Edit>,
}

/// The changes in a track, oldest first. Each is worked out once, however many passes ask for it.
pub fn steps(view: &View, track: &Track) -> Vec<Arc<Transition>> {
    let pairs = track.versions.iter().zip(track.versions.iter().skip(1));
    let changed = pairs.filter(|(before, after)| {
        before.object.uid == after.object.uid && matches!(after.seen, Seen::Changed | Seen::Before)
    });
    let step = changed.map(|(before, after)| {
        let stamps = (before.object.content_stamp(), after.object.content_stamp());
        view.memo((stamps, after.at), || {
            let (at, continuous) = (after.at, after.continuous);
            let edits = edits(&[before.object.value(), after.object.value()], continuous);
            Transition { at, continuous, before: before.object.clone(), after: after.object.clone(), edits }
        })
    });
    step.collect()
}

impl Transition {
    /// The everyday work of Kubernetes' own controllers, which must not push what operators and people do off the screen.
    pub fn is_routine(&self) -> bool {
        let kind = self.after.kind();
        let is_routine = |edit: &Edit| {
            let path = &edit.change.path;
            path.is_under(&["status"]) || kind.is("", "Pod") && path.is_under(&["spec", "nodeName"])
        };
        kind.is_built_in() && !self.edits.is_empty() && self.edits.iter().all(is_routine)
    }

    /// The same without credentials, to be shown.
    pub(super) fn masked(&self, view: &View, credentials: &mut Credentials, known: u64) -> Arc<Self> {
        view.memo((self.before.content_stamp(), self.after.content_stamp(), self.at, known), || {
            let values = masked_pair(credentials, &self.before.value(), &self.after.value());
            Self { edits: edits(&values, self.continuous), ..self.clone() }
        })
    }
}

fn edits([before, after]: &[Value; 2], continuous: bool) -> Vec<Edit> {
    let (old, new) = (Ownership::of(before), Ownership::of(after));
    let has_moved = |entry: &&ManagedEntry| {
        old.entry(&entry.manager)
            .is_none_or(|was| was.time != entry.time || !entry.fields.difference(&was.fields).is_empty())
    };
    let movers: Vec<_> =
        new.entries().iter().filter(has_moved).filter(|entry| !entry.manager.is_bookkeeping()).collect();
    let changes = diff::changes(before, after, &ListKeys::learn([&old, &new]));
    let edit = |change: Change| {
        let former: Vec<_> = old.holders_within(&change.path).iter().map(|entry| entry.manager.clone()).collect();
        let author = if continuous { author(&change, &former, &new, &movers) } else { Author::Unknown };
        Edit { change, author, former }
    };
    let mut edits: Vec<_> = changes.into_iter().map(edit).collect();
    // Within one second a manager's entry does not move, but what it set still shows that it wrote.
    let mut known = edits.iter().filter_map(|edit| edit.author.manager());
    if let Some(writer) = known.next().filter(|first| known.all(|other| other == *first)).cloned() {
        let is_unclaimed = |edit: &&mut Edit| edit.author == Author::Unknown && edit.change.after().is_none();
        edits.iter_mut().filter(is_unclaimed).for_each(|edit| edit.author = Author::Likely(writer.clone()));
    }
    edits
}

fn author(change: &Change, former: &[Manager], new: &Ownership, movers: &[&ManagedEntry]) -> Author {
    let holders = new.holders_within(&change.path);
    let is_removal = matches!(change.delta, Delta::Removed(_)) && holders.is_empty();
    let moved: Vec<_> = holders.iter().filter(|holder| movers.contains(holder)).collect();
    match (moved.as_slice(), holders.as_slice(), movers) {
        (_, _, [only]) if is_removal => match only.manager.operation {
            Operation::Apply if former.contains(&only.manager) => Author::Sure(only.manager.clone()),
            _ => Author::Likely(only.manager.clone()),
        },
        ([only], ..) => Author::Sure(only.manager.clone()),
        // If another entry moved, this was its request, and a webhook overwrote the holder's value.
        ([], [only], []) if !only.manager.is_bookkeeping() => Author::Likely(only.manager.clone()),
        _ => Author::Unknown,
    }
}
