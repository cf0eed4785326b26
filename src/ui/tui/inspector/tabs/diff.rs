//! The Diff tab.

use std::sync::Arc;

use super::{TabRequest, TabState, note, unknown};
use crate::analysis::desired::{self, Comparison, Desired, DiffSurvey, SyncState};
use crate::analysis::store::View;
use crate::ui::present::{self, Anchor, Line, Role, tree};

const MOST_IN_FULL: usize = 50;

enum Choice<'a> {
    Stored(&'a Desired),
    Derived(&'a Arc<Comparison>),
}

impl TabRequest {
    pub(super) fn diff(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let manifests = &self.given.inputs.manifests;
        let family = self.diagnosis.iter().flat_map(|found| found.comparisons.iter());
        let (own, mut others): (Vec<_>, Vec<_>) = family.partition(|other| *other.key() == self.key);
        others.retain(|other| other.verdict() != SyncState::InSync);
        let stored = desired::sources(view, &self.key, manifests);
        // The family's survey has only the best sources, so a derived one stands where it put it.
        let derived = own.iter().filter(|one| one.desired.source.is_derived()).map(|one| Choice::Derived(one));
        let mut sources: Vec<_> = derived.collect();
        let place = if own.iter().all(|one| one.desired.source.is_derived()) { sources.len() } else { 0 };
        sources.splice(place..place, stored.iter().map(Choice::Stored));
        let chosen = self.settings.source % sources.len().max(1);
        let compared = sources.get(chosen).map(|source| match source {
            Choice::Stored(source) => desired::compare(view, source, None),
            Choice::Derived(comparison) => Ok(Arc::clone(comparison)),
        });
        let problems = manifests.problems().iter().map(|problem| Line::prose(Role::Warning, problem.to_string()));
        let mut lines: Vec<_> = problems.collect();
        if sources.len() > 1 {
            lines.extend(note(format!("Source {} of {}", chosen + 1, sources.len())));
        }
        let is_root = self.key == *self.family.root();
        let is_quiet = matches!(&compared, Some(Ok(own)) if !own.is_notable()) && chosen == 0;
        lines.extend(match &compared {
            // What is pending below a resource matters more than that it is in sync itself.
            Some(Ok(own)) if is_root && is_quiet && !others.is_empty() => {
                note(format!("{} itself is in sync with {}.", self.key.short(), own.desired.source))
            }
            Some(Ok(comparison)) => present::release::comparison(comparison, self.layout()),
            Some(Err(gap)) => unknown(&self.key, gap),
            None if view.is_loading() || self.diagnosis.is_none() => note("Loading…"),
            None if is_root && others.is_empty() => {
                let comparisons = self.diagnosis.iter().flat_map(|found| found.comparisons.iter().cloned()).collect();
                present::diff::survey(&DiffSurvey { comparisons, ..DiffSurvey::default() }, self.layout())
            }
            None if is_root => Vec::new(),
            None => note(format!("No desired state is known for {}.", self.key.short())),
        });
        if !others.is_empty() && !lines.is_empty() {
            lines.extend([Line::blank(), Line::new(Role::Heading, "Elsewhere in the family")]);
        }
        // From the root, the whole family's differences are shown. From a member, they are only named.
        let named = others.split_off(if is_root { others.len().min(MOST_IN_FULL) } else { 0 });
        lines.extend(present::diff::grouped(others.into_iter(), self.layout()));
        for other in named {
            let name = tree::name(other.key(), self.key.namespace.as_deref()).and(Role::Plain, "  ");
            lines.push(name.then(present::diff::mark(other)).at(Anchor::Object(other.key().clone())));
        }
        (self.finish(lines), TabState::Comparison { shown: compared.and_then(Result::ok), sources: sources.len() })
    }
}
