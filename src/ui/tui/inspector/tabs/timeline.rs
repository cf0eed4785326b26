//! The Timeline tab.

use std::sync::Arc;

use super::{TabRequest, TabState, note};
use crate::analysis::store::View;
use crate::analysis::timeline;
use crate::model::object::Object;
use crate::ui::present::{self, Line, Role};

impl TabRequest {
    pub(super) fn timeline(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let Some(shown) = &self.settings.version else {
            let whole = self.key == *self.family.root();
            let keys: Vec<_> = if whole { self.family.keys().into_iter().collect() } else { vec![self.key.clone()] };
            let timeline = timeline::of(view, &keys, self.given.inputs.audit.as_ref());
            return (self.finish(present::timeline::lines(&timeline, view.now())), TabState::Timeline(timeline));
        };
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
}
