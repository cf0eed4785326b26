//! The Diff tab.

use std::sync::Arc;

use super::{TabRequest, TabState, note, unknown};
use crate::analysis::desired::{self, SyncState};
use crate::analysis::store::View;
use crate::ui::present::{self, Anchor, Line, Role, tree};

impl TabRequest {
    pub(super) fn diff(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let manifests = &self.given.inputs.manifests;
        let sources = desired::sources(view, &self.key, manifests);
        let problems = manifests.problems().iter().map(|problem| Line::prose(Role::Warning, problem.to_string()));
        let mut lines: Vec<_> = problems.collect();
        let chosen = self.settings.source % sources.len().max(1);
        let compared = sources.get(chosen).map(|source| desired::compare(view, source, None));
        if sources.len() > 1 {
            lines.extend(note(format!("Source {} of {}", chosen + 1, sources.len())));
        }
        let family = self.diagnosis.iter().flat_map(|found| found.comparisons.iter());
        let others: Vec<_> =
            family.filter(|other| *other.key() != self.key && other.verdict() != SyncState::InSync).collect();
        let is_root = self.key == *self.family.root();
        lines.extend(match &compared {
            Some(Ok(comparison)) => present::diff::comparison(comparison, self.layout()),
            Some(Err(gap)) => unknown(&self.key, gap),
            None if view.is_loading() => note("Loading…"),
            None if others.is_empty() => present::diff::no_source(),
            None if is_root => Vec::new(),
            None => note(format!("No desired state is known for {}.", self.key.short())),
        });
        // From the root, the whole family's differences are shown. From a member, they are only named.
        let in_full = if is_root { 50 } else { 0 };
        if !others.is_empty() && !lines.is_empty() {
            lines.extend([Line::blank(), Line::new(Role::Heading, "Elsewhere in the family")]);
        }
        for (index, other) in others.iter().enumerate() {
            if index < in_full {
                lines.extend(present::diff::comparison(other, self.layout()).into_iter().chain([Line::blank()]));
            } else {
                let name = tree::name(other.key(), self.key.namespace.as_deref()).and(Role::Plain, "  ");
                lines.push(name.then(present::diff::mark(other)).at(Anchor::Object(other.key().clone())));
            }
        }
        (self.finish(lines), TabState::Comparison { shown: compared.and_then(Result::ok), sources: sources.len() })
    }
}
