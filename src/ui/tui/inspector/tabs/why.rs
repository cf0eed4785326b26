//! The Why tab: the family's findings, and then the selected object's health and events.

use std::sync::Arc;

use super::{TabRequest, TabState, note, unknown};
use crate::analysis::family::Events;
use crate::analysis::store::{Lookup, View};
use crate::model::object::age;
use crate::ui::present::diagnosis;
use crate::ui::present::findings::{self, Fixer};
use crate::ui::present::tree::KindNames;
use crate::ui::present::{Anchor, Line, Role};

const MOST_EVENTS: usize = 8;

impl TabRequest {
    pub(super) fn why(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let (fix, kinds) = (Fixer::Key(&self.given.fix_key), KindNames::new(view.catalog()));
        let mut lines = match &self.diagnosis {
            Some(found) if !found.loading => {
                let unchecked =
                    findings::unchecked_fold(&found.report.unchecked, self.settings.unchecked, Anchor::Id(0));
                let came_for = self.settings.came_for.as_ref();
                let first = came_for.and_then(|finding| diagnosis::place_of(finding, &found.report.findings));
                [findings::report_from(&found.report, first.unwrap_or(0), fix, &kinds, view.now()), unchecked].concat()
            }
            Some(found) => {
                let first = Line::prose(Role::Dim, "Still reading, so this may change.").at(Anchor::Item(0));
                [vec![first, Line::blank()], findings::lines(&found.report.findings, fix, &kinds)].concat()
            }
            None => note("Looking for the cause…"),
        };
        lines.push(Line::blank());
        lines.extend(self.selection(view, &kinds));
        let shown = self.diagnosis.as_ref().map(|found| TabState::Findings(found.report.clone()));
        (self.finish(lines), shown.unwrap_or_default())
    }

    fn selection(&self, view: &View, kinds: &KindNames) -> Vec<Line> {
        let mut lines = vec![Line::prose(Role::Heading, kinds.name(&self.key, None).text())];
        let lookup = view.get(&self.key);
        match &lookup {
            Lookup::Found(object) => {
                let health = &object.health;
                let state = if health.reason.is_empty() { health.state.word() } else { &health.reason };
                let message = health.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                let mark = diagnosis::mark_in(&self.family, self.diagnosis.as_ref(), object);
                let said = if health.reason.is_empty() { "" } else { "Its status: " };
                let line = mark.and(Role::Dim, said);
                lines.push(line.and(Role::Plain, format!("{state}{message}")).hanging(2));
            }
            Lookup::Absent => lines.extend(note("It does not exist.")),
            Lookup::Unknown(gap) => lines.extend(unknown(&self.key, gap)),
        }
        let needs = self.family.member(&self.key).into_iter().flat_map(|member| &member.needed_by).take(MOST_EVENTS);
        lines.extend(needs.map(|need| {
            Line::new(Role::Plain, format!("Needed by {} at ", need.by.short()))
                .and(Role::Key, need.field.to_string())
                .hanging(2)
        }));
        let events = Events::read(view, self.key.namespace.as_deref().or(Some("default")));
        let about: Vec<_> = match lookup.object() {
            Some(object) => events.about(object).collect(),
            None => events.at(&self.key).collect(),
        };
        for event in about.iter().rev().take(MOST_EVENTS) {
            let when = event.last.map(|last| age(last, view.now())).unwrap_or_default();
            let times = if event.count > 1 { format!(" ×{}", event.count) } else { String::new() };
            let reason = Line::new(
                if event.warning { Role::Warning } else { Role::Key },
                format!("{}{}{times}", if event.warning { "! " } else { "" }, event.reason),
            );
            let message: String = event.message.lines().next().unwrap_or_default().chars().take(400).collect();
            lines.push(
                Line::new(Role::Dim, format!("{when:>4} "))
                    .then(reason)
                    .and(Role::Plain, format!(" {message}"))
                    .hanging(5),
            );
        }
        if about.is_empty() {
            lines.extend(note(events.gap.map_or("No events.".to_owned(), |gap| format!("Events: {}", gap.word()))));
        }
        lines
    }
}
