//! Repeats of an error, folded into one entry, with a cap on the entries.

use std::collections::HashMap;
use std::hash::Hash;

use super::{AuditedRequest, Logged};
use crate::model::refusal::{Named, Refusal};

/// The most distinct entries that are kept. Past it, the half that was seen longest ago goes.
pub(super) const MAX_FOLDS: usize = 4096;
/// The most records whose meaning a reader remembers, to spare reading their repeats.
pub(super) const MAX_KNOWN: usize = 1 << 16;

/// What a record says went wrong.
pub(super) trait ErrorWords: Clone + Eq + Hash {
    /// Without what may differ between its repeats.
    fn gist(&self) -> Self {
        self.clone()
    }

    fn object(&self) -> Option<&Named> {
        None
    }
}

impl ErrorWords for String {}

impl ErrorWords for Refusal {
    fn gist(&self) -> Self {
        Self { text: String::new(), ..self.clone() }
    }

    fn object(&self) -> Option<&Named> {
        Some(&self.object)
    }
}

/// `Extra` is what a reader keeps beside each entry until the log ends.
pub(super) struct Fold<Said, Extra> {
    pub logged: Logged<Said>,
    pub extra: Extra,
    /// The number of the record that last repeated it.
    seen_at: usize,
}

impl<Said, Extra> Fold<Said, Extra> {
    pub fn repeat(&mut self, record: usize) {
        let logged = &mut self.logged;
        if std::mem::take(&mut logged.recovered) {
            logged.relapses += 1;
            logged.streak = 0;
        }
        logged.count += 1;
        logged.streak += 1;
        self.seen_at = record;
    }
}

type FoldKey<Said> = (Said, Named, Option<String>);

pub(super) struct Folds<Said, Extra> {
    folds: Vec<Fold<Said, Extra>>,
    by_identity: HashMap<FoldKey<Said>, usize>,
    by_name: HashMap<String, Vec<usize>>,
    pub forgotten: usize,
}

impl<Said, Extra> Default for Folds<Said, Extra> {
    fn default() -> Self {
        Self { folds: Vec::new(), by_identity: HashMap::new(), by_name: HashMap::new(), forgotten: 0 }
    }
}

fn identity<Said: ErrorWords>(logged: &Logged<Said>) -> FoldKey<Said> {
    let user = logged.request.as_ref().map(|request| request.user.clone());
    let tags = logged.said.object().is_none().then(|| logged.context.clone());
    (logged.said.gist(), logged.about.clone(), user.or(tags))
}

/// The resource whose success would end this error.
fn resource<Said: ErrorWords>(logged: &Logged<Said>) -> &Named {
    logged.said.object().filter(|_| logged.about.name.is_none()).unwrap_or(&logged.about)
}

impl<Said> Logged<Said> {
    pub fn new(said: Said, about: Named, context: String, request: Option<AuditedRequest>) -> Self {
        Self {
            said,
            about,
            context,
            request,
            level: None,
            count: 0,
            streak: 0,
            relapses: 0,
            first: None,
            last: None,
            recovered: false,
        }
    }
}

impl<Said: ErrorWords, Extra: Default> Folds<Said, Extra> {
    pub fn is_empty(&self) -> bool {
        self.folds.is_empty()
    }

    /// The index of this error's entry, which lasts until [`Folds::make_room`] says otherwise.
    pub fn enter(&mut self, logged: Logged<Said>) -> usize {
        match self.by_identity.get(&identity(&logged)) {
            Some(&index) => {
                if let Some(known) = self.folds.get_mut(index) {
                    known.logged.level = known.logged.level.max(logged.level);
                }
                index
            }
            None => self.push(Fold { logged, extra: Extra::default(), seen_at: 0 }),
        }
    }

    fn push(&mut self, fold: Fold<Said, Extra>) -> usize {
        let index = self.folds.len();
        self.by_identity.insert(identity(&fold.logged), index);
        self.by_name.entry(resource(&fold.logged).name.clone().unwrap_or_default()).or_default().push(index);
        self.folds.push(fold);
        index
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut Fold<Said, Extra>> {
        self.folds.get_mut(index)
    }

    /// Calls `visit` with each entry that a success of this resource bears on.
    pub fn of_resource(&mut self, named: &Named, mut visit: impl FnMut(&mut Fold<Said, Extra>)) {
        for index in self.by_name.get(named.name.as_deref().unwrap_or_default()).into_iter().flatten() {
            if let Some(fold) = self.folds.get_mut(*index).filter(|fold| resource(&fold.logged).agrees_with(named)) {
                visit(fold);
            }
        }
    }

    /// Whether entries had to be forgotten, which renumbers the rest.
    pub fn make_room(&mut self) -> bool {
        if self.folds.len() < MAX_FOLDS {
            return false;
        }
        let Self { mut folds, forgotten, .. } = std::mem::take(self);
        folds.sort_by_key(|fold| fold.seen_at);
        self.forgotten = forgotten + MAX_FOLDS / 2;
        for fold in folds.into_iter().skip(MAX_FOLDS / 2) {
            self.push(fold);
        }
        true
    }

    /// In the order in which each was last seen.
    pub fn finish(mut self, each: impl FnMut(Fold<Said, Extra>) -> Logged<Said>) -> Vec<Logged<Said>> {
        self.folds.sort_by_key(|fold| fold.seen_at);
        self.folds.into_iter().map(each).collect()
    }
}
