//! What each of the inspector's six tabs shows. All of it is worked out off the UI thread.

mod diff;
mod logs;
mod timeline;
mod why;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::definitions;
use crate::analysis::desired::{self, Comparison};
use crate::analysis::diagnose::{Report, crds};
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::store::{Gap, Lookup, View};
use crate::analysis::timeline::Timeline;
use crate::io::config::Action;
use crate::model::fields::Ownership;
use crate::model::object::{GroupKind, Object, ObjectKey, age};
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::present::diff::Layout;
use crate::ui::present::findings::Fixer;
use crate::ui::present::{self, Line, Role, fields};
use crate::ui::tui::pane::wrapped;
use crate::ui::tui::screen::ScreenInputs;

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
    /// The finding that the inspector was opened for, which Why shows first.
    pub came_for: Option<Arc<Finding>>,
    pub fields: fields::Options,
    pub wrap: bool,
    /// Which of the object's sources the Diff tab compares with, counted round.
    pub source: usize,
    pub side_by_side: bool,
    /// Which log the Logs tab shows, counted round.
    pub log: usize,
    pub every_log_line: bool,
    /// Why lists all that was not checked.
    pub unchecked: bool,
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
    /// The report whose findings the lines are anchored to.
    Findings(Arc<Report>),
    Logs {
        title: Line,
        sources: usize,
        /// A container's log, whose newest line is its last.
        is_tail: bool,
    },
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
        let (lines, extra) = match self.tab {
            Tab::Why => self.why(view),
            Tab::Fields => self.fields(view),
            Tab::Diff => self.diff(view),
            Tab::Timeline => self.timeline(view),
            Tab::Logs => self.logs(view),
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
