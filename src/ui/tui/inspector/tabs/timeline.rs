//! The Timeline tab.

use std::sync::Arc;

use super::{TabRequest, TabState, note};
use crate::analysis::diagnose::{self, Report};
use crate::analysis::projects::helm::{self, Revision};
use crate::analysis::store::View;
use crate::analysis::timeline::{self, Telling};
use crate::model::object::Object;
use crate::ui::present::timeline::Clock;
use crate::ui::present::{self, Line, Role};

impl TabRequest {
    pub(super) fn timeline(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let Some(shown) = &self.settings.version else { return self.story(view) };
        if let Some(revision) = Revision::of(shown).filter(|_| helm::is_record(shown)) {
            return self.revision(view, shown, &revision);
        }
        let versions: Vec<_> = timeline::versions(view, &shown.key).into_iter().map(|version| version.object).collect();
        let place =
            |object: &Object| versions.iter().position(|known| known.resource_version == object.resource_version);
        let number =
            |object: &Object| place(object).map_or("an old version".to_owned(), |at| format!("version {}", at + 1));
        let earlier = place(shown).and_then(|at| versions.get(at.checked_sub(1)?));
        let title = format!("{}: {} of {}", shown.key.short(), number(shown), versions.len());
        let lines = match self.settings.base.as_ref().filter(|base| base.key == shown.key).or(earlier) {
            Some(base) => {
                let heading = Line::prose(Role::Heading, format!("{title}, against {}", number(base)));
                [vec![heading], present::timeline::between(view, base, shown, self.layout())].concat()
            }
            None => {
                [vec![Line::prose(Role::Heading, title)], note("This is the first version that was seen.")].concat()
            }
        };
        (self.finish(lines), TabState::Versions(versions))
    }

    /// The root has the whole story, and any other object its own.
    fn story(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let telling = Telling { audit: self.given.inputs.audit.as_ref(), since: None, all: self.settings.every_row };
        let timeline = match &self.diagnosis {
            _ if self.key != *self.family.root() => {
                timeline::tell(view, std::slice::from_ref(&self.key), Vec::new(), telling)
            }
            Some(found) if !found.loading => diagnose::story(view, &self.family, &found.report, telling),
            // One slow kind holds the diagnosis up, and must not hold up the rest.
            _ => timeline::tell(view, &diagnose::cast(view, &self.family, &Report::default()), Vec::new(), telling),
        };
        let lines = present::timeline::lines(&timeline, Clock::Ages(view.now()), "");
        (self.finish(lines), TabState::Timeline(timeline))
    }

    /// A Helm revision against the marked one, or else the one before it. Their records stand for them as versions.
    fn revision(&self, view: &View, record: &Arc<Object>, revision: &Revision) -> (Arc<Vec<Line>>, TabState) {
        let histories = timeline::histories(view, std::slice::from_ref(record));
        let history: Vec<_> = histories.into_iter().flat_map(|(_, revisions)| revisions).collect();
        let marked = self.settings.base.as_ref().and_then(|base| history.iter().find(|(_, it)| it.key == base.key));
        let base = marked.or(history.iter().rfind(|(earlier, _)| earlier.number < revision.number));
        let lines = match base
            .map(|base| timeline::compare_revisions(view, &[base.clone(), (revision.clone(), record.clone())]))
        {
            Some(Ok(comparison)) => present::timeline::comparison(&comparison, self.layout()),
            _ if view.is_loading() => note("Loading…"),
            Some(Err(gap)) => present::unchecked(&[gap]),
            None => [vec![Line::prose(Role::Heading, revision.to_string())], note("Helm keeps no earlier revision.")]
                .concat(),
        };
        (self.finish(lines), TabState::Versions(history.into_iter().map(|(_, record)| record).collect()))
    }
}
