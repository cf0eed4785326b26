//! What each of the inspector's six tabs shows. All of it is worked out off the UI thread.

mod diff;
mod timeline;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::definitions;
use crate::analysis::desired::{self, Comparison};
use crate::analysis::diagnose::crds;
use crate::analysis::family::{Events, Family};
use crate::analysis::finding::Finding;
use crate::analysis::store::{Gap, Lookup, View};
use crate::analysis::timeline::Timeline;
use crate::io::config::Action;
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Object, ObjectKey, age};
use crate::ui::present::diff::Layout;
use crate::ui::present::findings::Fixer;
use crate::ui::present::{self, Line, Role, fields};
use crate::ui::tui::diagnosis::Diagnosis;
use crate::ui::tui::pane::wrapped;
use crate::ui::tui::screen::ScreenInputs;

const MOST_EVENTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tab {
    Why,
    Fields,
    Diff,
    Timeline,
    Logs,
    Crd,
}

impl Tab {
    /// Each tab, its key, its title, and its title where there is little room.
    pub const ALL: [(Self, Action, &str, &str); 6] = [
        (Self::Why, Action::Why, "Why", "Why"),
        (Self::Fields, Action::Fields, "Fields", "Fields"),
        (Self::Diff, Action::Diff, "Diff", "Diff"),
        (Self::Timeline, Action::Timeline, "Timeline", "Time"),
        (Self::Logs, Action::Logs, "Logs", "Logs"),
        (Self::Crd, Action::Crd, "CRD", "CRD"),
    ];
}

/// The admin's choices about how the tabs show things.
#[derive(Clone, Default)]
pub(super) struct TabSettings {
    pub fields: fields::Options,
    pub wrap: bool,
    /// Which of the object's sources the Diff tab compares with, counted round.
    pub source: usize,
    pub side_by_side: bool,
    pub every_log_line: bool,
    pub safe_changes: bool,
    /// The Timeline tab shows its routine rows too.
    pub every_row: bool,
    /// The version that the Timeline tab shows in place of its rows.
    pub version: Option<Arc<Object>>,
    /// The version to compare that one with, in place of the one before it.
    pub base: Option<Arc<Object>>,
}

pub(super) struct TabRequest {
    pub tab: Tab,
    pub key: ObjectKey,
    pub family: Arc<Family>,
    pub diagnosis: Option<Diagnosis>,
    pub settings: TabSettings,
    pub given: ScreenInputs,
    pub columns: usize,
}

/// What keys need to know beside the lines.
#[derive(Default)]
pub(super) enum TabState {
    #[default]
    None,
    Ownership(Arc<Ownership>),
    Comparison {
        shown: Option<Arc<Comparison>>,
        sources: usize,
    },
    Timeline(Timeline),
    /// With the manifest that the files have for it.
    Crd {
        key: ObjectKey,
        findings: Vec<Finding>,
        manifest: Option<Arc<Value>>,
    },
    /// All versions of the object whose version is shown.
    Versions(Vec<Arc<Object>>),
}

pub(in crate::ui::tui) struct TabContent {
    pub(super) tab: Tab,
    pub(super) key: ObjectKey,
    pub(super) lines: Arc<Vec<Line>>,
    pub(super) extra: TabState,
    pub(super) loading: bool,
}

fn note(text: impl AsRef<str>) -> Vec<Line> {
    vec![Line::prose(Role::Dim, text)]
}

fn unknown(key: &ObjectKey, gap: &Gap) -> Vec<Line> {
    match gap {
        Gap::Loading => note("Loading…"),
        _ => vec![Line::prose(Role::Warning, format!("{key} cannot be read ({gap})."))],
    }
}

impl TabRequest {
    pub fn answer(self, view: &View) -> TabContent {
        let plain = |lines| (self.finish(lines), TabState::None);
        let (lines, extra) = match self.tab {
            Tab::Why => plain(self.why(view)),
            Tab::Fields => self.fields(view),
            Tab::Diff => self.diff(view),
            Tab::Timeline => self.timeline(view),
            Tab::Logs => plain(match &self.diagnosis {
                Some(found) => present::logs::lines(
                    view,
                    &self.family,
                    &found.report.operators,
                    &self.given.inputs,
                    self.settings.every_log_line,
                ),
                None => note("Looking for the operator…"),
            }),
            Tab::Crd => self.crd(view),
        };
        TabContent { tab: self.tab, key: self.key, lines, extra, loading: view.is_loading() }
    }

    fn finish(&self, lines: Vec<Line>) -> Arc<Vec<Line>> {
        let hang =
            |line: Line| if self.settings.wrap && line.hang.is_none() { line.hanging(self.columns / 3) } else { line };
        wrapped(lines.into_iter().map(hang), self.columns)
    }

    fn layout(&self) -> Layout {
        if self.settings.side_by_side { Layout::SideBySide(self.columns) } else { Layout::Unified }
    }

    fn why(&self, view: &View) -> Vec<Line> {
        let mut lines = match &self.diagnosis {
            Some(found) if !found.loading => {
                present::findings::report(&found.report, Fixer::Key(&self.given.fix_key), view.now())
            }
            Some(found) => [
                note("Still reading, so this may change."),
                present::findings::lines(&found.report.findings, Fixer::Key(&self.given.fix_key)),
            ]
            .concat(),
            None => note("Looking for the cause…"),
        };
        lines.extend(
            self.diagnosis
                .iter()
                .filter(|found| !found.loading)
                .flat_map(|found| present::unchecked(&found.report.unchecked)),
        );
        lines.extend([Line::blank(), Line::prose(Role::Heading, self.key.to_string())]);
        let lookup = view.get(&self.key);
        match &lookup {
            Lookup::Found(object) => {
                let health = &object.health;
                let state = if health.reason.is_empty() { health.state.word() } else { &health.reason };
                let message = health.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                let mark = self.diagnosis.as_ref().and_then(|found| found.mark(object));
                let mark = mark.unwrap_or_else(|| present::tree::health_mark(object));
                lines.push(mark.and(Role::Plain, format!("{state}{message}")).hanging(2));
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

    fn fields(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let (object, heading) = match (view.get(&self.key), view.history().deleted(&self.key)) {
            (Lookup::Found(object), _) => (object, None),
            (Lookup::Absent, Some(last)) => {
                (last.object.clone(), Some(Line::prose(Role::Warning, "It was deleted. This is its last state.")))
            }
            (Lookup::Absent, None) => {
                return (self.finish(note(format!("{} does not exist.", self.key))), TabState::None);
            }
            (Lookup::Unknown(gap), _) => return (self.finish(unknown(&self.key, &gap)), TabState::None),
        };
        let value = view.memo(object.content_stamp(), || object.value());
        let ownership = definitions::ownership(view, &object, &value);
        let asked = (&self.settings.fields, self.settings.wrap, self.columns, heading.is_some(), view.is_loading());
        // Only the managers' ages depend on the time, and they are redrawn at most every 5 s.
        let then = Timestamp::from_second(view.now().as_second() / 5 * 5).unwrap_or_default();
        let ages: Vec<_> = ownership.entries().iter().filter_map(|entry| Some(age(entry.time?, then))).collect();
        let lines = view.memo((object.content_stamp(), asked, ages), || {
            let lines = fields::lines(&self.key, &value, &ownership, &self.settings.fields, self.columns, then);
            self.finish(heading.into_iter().chain(lines).collect())
        });
        (Arc::clone(&lines), TabState::Ownership(ownership.into()))
    }

    fn crd(&self, view: &View) -> (Arc<Vec<Line>>, TabState) {
        let defined = (self.key.kind == GroupKind::crd()).then(|| self.key.name.to_string());
        let custom = [&self.key.kind, &self.family.root().kind].into_iter().find(|kind| !kind.is_built_in());
        let name = defined.or_else(|| Some(view.catalog().get(custom?)?.full_name()));
        let namespace = self.family.root().namespace.as_deref().or(self.given.namespace.as_deref());
        match name
            .map(|name| (crds::report(view, &name, &self.given.inputs.manifests, namespace), name))
            .filter(|_| !view.is_loading())
        {
            Some((report, name)) => {
                let key = ObjectKey::new(GroupKind::crd(), None, &name);
                let manifest =
                    self.given.inputs.manifests.get(&key).map(|file| desired::clean(&file.value, &key).into());
                let lines =
                    present::drift::report(&report, self.settings.safe_changes, Fixer::Key(&self.given.fix_key));
                (self.finish(lines), TabState::Crd { key, findings: report.findings, manifest })
            }
            None if view.is_loading() => (self.finish(note("Loading…")), TabState::None),
            None => (self.finish(note(format!("No CRD is known for {}.", self.key.short()))), TabState::None),
        }
    }
}
