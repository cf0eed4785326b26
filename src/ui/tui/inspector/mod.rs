//! A family beside six tabs about its selected member.

mod folds;
mod keys;
mod outline;
mod tabs;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use folds::Unfolded;
use jiff::Timestamp;
pub(super) use outline::Outline;
use ratatui::layout::{Position, Rect};
pub(super) use tabs::TabContent;
use tabs::{Tab, TabRequest, TabSettings, TabState};

use super::paint::{Canvas, inside, row};
use super::pane::{Pane, Stops};
use super::screen::{Output, Place, Screen, ScreenInputs, ScreenJob, ScreenRequest};
use super::workers::Worker;
use crate::analysis::desired::Manifests;
use crate::ui::present::diagnosis::{self, Diagnosis};

use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::store::{Store, View};
use crate::io::config::Action;
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey};
use crate::ui::present::tree::KindNames;
use crate::ui::present::{Anchor, Line, Role, fields, markdown};

/// Under so many columns, the pane that has the focus has the whole width.
const TWO_PANES: u16 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Focus {
    Tree,
    Tab,
}

/// A finding on its way to the clipboard. The tab's worker masks it, since that takes reading the cluster.
struct Copying {
    title: String,
    finding: Finding,
    text: OnceLock<String>,
}

impl Copying {
    fn advance(&self, view: &View, manifests: &Manifests) {
        let findings = std::slice::from_ref(&self.finding);
        let sources = markdown::sources(view, findings);
        if !view.is_loading() {
            let credentials = markdown::credentials(view.credentials(), &sources, manifests);
            let lines = markdown::findings(&self.title, findings, &[], credentials);
            self.text.get_or_init(|| lines.iter().map(|line| format!("{line}\n")).collect());
        }
    }
}

pub(super) struct Inspector {
    opened: ObjectKey,
    /// It stays on an object that leaves the tree, so that no key acts on a neighbour by accident.
    selected: ObjectKey,
    family: Option<Arc<Family>>,
    diagnosis: Option<Diagnosis>,
    tree: Pane,
    unfolded: Unfolded,
    foldable: HashSet<ObjectKey>,
    kinds: KindNames,
    /// A search is to be run again once the tree is unfolded.
    is_searching: bool,
    /// Going back from a tab leads to the tree only if the admin has been there.
    has_seen_tree: bool,
    tab: Tab,
    panes: [Pane; 6],
    /// What the current tab's lines are about. None while they are another tab's or object's.
    shown: Option<TabState>,
    /// A field to put the cursor on when its lines arrive.
    sought: Option<FieldPath>,
    copying: Option<Arc<Copying>>,
    settings: TabSettings,
    focus: Focus,
    /// With no value, the width of the terminal decides.
    zoomed: Option<bool>,
    area: Rect,
    footnote: Line,
}

impl Inspector {
    pub fn new(key: ObjectKey) -> Self {
        let (tab, focus) = if key.kind == GroupKind::crd() { (Tab::Crd, Focus::Tab) } else { (Tab::Why, Focus::Tree) };
        Self {
            tab,
            selected: key.clone(),
            opened: key,
            family: None,
            diagnosis: None,
            tree: Pane::new(Stops::Anchors),
            unfolded: Unfolded::default(),
            foldable: HashSet::new(),
            kinds: KindNames::default(),
            is_searching: false,
            has_seen_tree: false,
            panes: Default::default(),
            shown: None,
            sought: None,
            copying: None,
            settings: TabSettings::default(),
            focus,
            zoomed: None,
            area: Rect::default(),
            footnote: Line::blank(),
        }
    }

    pub fn at_finding(key: ObjectKey, finding: Arc<Finding>) -> Self {
        let diagnosis = Some(Diagnosis::borrowed(&finding));
        let settings = TabSettings { came_for: Some(finding), ..TabSettings::default() };
        Self { focus: Focus::Tab, diagnosis, settings, ..Self::new(key) }
    }

    fn pane(&self) -> &Pane {
        &self.panes[self.tab as usize]
    }

    fn pane_mut(&mut self) -> &mut Pane {
        &mut self.panes[self.tab as usize]
    }

    fn is_zoomed(&self) -> bool {
        self.zoomed.unwrap_or(self.area.width < TWO_PANES)
    }

    /// The frames of the tree and of the tab. One may be empty.
    fn frames(&self) -> (Rect, Rect) {
        let area = self.area;
        let split = match (self.is_zoomed(), self.focus) {
            (true, Focus::Tree) => area.width,
            (true, Focus::Tab) => 0,
            (false, _) => (area.width / 5 * 2).min(area.width / 4 + 14),
        };
        (Rect { width: split, ..area }, Rect { x: area.x + split, width: area.width - split, ..area })
    }

    fn tab_titles(&self) -> Vec<(Tab, Line)> {
        let roomy = self.frames().1.width >= 60;
        let title = |(number, (tab, _, long, short)): (usize, (Tab, Action, &str, &str))| {
            let text = format!("{} {}", number + 1, if roomy { long } else { short });
            let gap = if roomy || number == 0 { "" } else { " " };
            let line = match (tab == self.tab, roomy) {
                (true, _) => Line::new(Role::Heading, format!("{gap}[{text}]")),
                (false, true) => Line::new(Role::Dim, format!(" {text} ")),
                (false, false) => Line::new(Role::Dim, format!("{gap}{text}")),
            };
            (tab, line)
        };
        Tab::ALL.into_iter().enumerate().map(title).collect()
    }

    fn select(&mut self, key: ObjectKey) -> ScreenRequest {
        if key == self.selected {
            return ScreenRequest::Nothing;
        }
        let is_in_sight = self.tree.seek(|anchor| *anchor == Anchor::Object(key.clone()));
        self.selected = key;
        self.settings = TabSettings { source: 0, log: 0, version: None, base: None, ..self.settings.clone() };
        self.settings.fields.only = None;
        for tab in [Tab::Fields, Tab::Diff, Tab::Timeline, Tab::Logs, Tab::Crd] {
            self.panes[tab as usize].clear();
        }
        self.shown = None;
        let unfold = if is_in_sight { ScreenRequest::Nothing } else { ScreenRequest::Hurry(Worker::Outline) };
        ScreenRequest::All(vec![unfold, ScreenRequest::Hurry(Worker::Tab)])
    }

    /// Puts a tab's new lines in its pane. The cursor stays on its finding, or at the end of a log.
    fn fill(&mut self, content: TabContent) {
        let pane = &mut self.panes[self.tab as usize];
        let pointed = match (&self.shown, pane.anchor()) {
            (Some(TabState::Findings(report)), Some(Anchor::Item(index))) => report.findings.get(*index),
            _ => None,
        };
        let (was_at_start, was_at_end) = (pane.is_at_start(), pane.is_at_end());
        pane.set(content.lines);
        match (&content.extra, pointed) {
            (TabState::Logs { is_tail: true, .. }, _) if was_at_end => drop(pane.go(Action::Bottom)),
            (TabState::Findings(report), Some(pointed)) if !was_at_start => {
                let place = diagnosis::place_of(pointed, &report.findings).map(Anchor::Item);
                if place.is_some() && place.as_ref() != pane.anchor() {
                    pane.seek(|anchor| Some(anchor) == place.as_ref());
                }
            }
            _ => {}
        }
        self.shown = Some(content.extra);
    }

    fn follow_tree(&mut self) -> ScreenRequest {
        match self.tree.anchor().cloned() {
            Some(Anchor::Object(key)) => self.select(key),
            _ => ScreenRequest::Nothing,
        }
    }

    fn show(&mut self, tab: Tab) -> ScreenRequest {
        if std::mem::replace(&mut self.tab, tab) != tab {
            self.shown = None;
        }
        self.focus = Focus::Tab;
        ScreenRequest::Hurry(Worker::Tab)
    }

    fn is_selection_in_tree(&self) -> bool {
        matches!(self.tree.anchor(), Some(Anchor::Object(key)) if *key == self.selected)
    }
}

impl Screen for Inspector {
    fn crumb(&self, behind: Option<&Place>) -> String {
        let key = self.family.as_ref().map_or(&self.opened, |family| family.root());
        match (behind, &key.namespace) {
            (Some(Place::List { resource, .. }), Some(namespace)) if resource.kind == key.kind => {
                format!("{namespace}/{}", key.name)
            }
            _ => self.kinds.name(key, None).to_string(),
        }
    }

    fn job(&self, worker: Worker, given: &ScreenInputs) -> Option<ScreenJob> {
        let (diagnosis, given) = (self.diagnosis.clone(), given.clone());
        match (worker, self.family.clone()) {
            (Worker::Outline, family) => {
                // Once the family is known, it outlives the member that it was opened by.
                let from = family.map_or_else(|| self.opened.clone(), |family| family.root().clone());
                let (unfolded, selected) = (self.unfolded.clone(), self.selected.clone());
                Some(Box::new(move |view| {
                    Output::Outline(Outline::read(view, &from, diagnosis.as_ref(), &unfolded, &selected))
                }))
            }
            (Worker::Findings, Some(family)) => Some(Box::new(move |view| {
                let family = Family::of(view, family.root());
                Output::Diagnosis(Diagnosis::of_family(view, &family, &given.inputs))
            })),
            (Worker::Tab, Some(family)) => {
                let columns = match inside(self.frames().1).width {
                    0 => inside(self.area).width,
                    columns => columns,
                };
                let (tab, key, settings) = (self.tab, self.selected.clone(), self.settings.clone());
                let question = TabRequest { tab, key, family, diagnosis, settings, given, columns: columns.into() };
                let copying = self.copying.clone();
                Some(Box::new(move |view| {
                    copying.iter().for_each(|copying| copying.advance(view, &question.given.inputs.manifests));
                    Output::Tab(question.answer(view))
                }))
            }
            _ => None,
        }
    }

    fn accept(&mut self, output: Output) -> ScreenRequest {
        match output {
            Output::Outline(Outline { family, lines, foldable, kinds, is_unfolded, .. }) => {
                (self.foldable, self.kinds) = (foldable, kinds);
                let is_first = self.family.replace(family).is_none();
                self.tree.set(lines);
                if !self.is_selection_in_tree() {
                    self.tree.seek(|anchor| *anchor == Anchor::Object(self.selected.clone()));
                }
                let outdate =
                    ScreenRequest::Outdate(if is_first { &[Worker::Tab, Worker::Findings] } else { &[Worker::Tab] });
                if self.is_searching && is_unfolded {
                    self.is_searching = false;
                    let text = self.tree.search().to_owned();
                    self.tree.search_for(&text);
                    return ScreenRequest::All(vec![outdate, self.follow_tree()]);
                }
                return outdate;
            }
            Output::Diagnosis(diagnosis) if diagnosis.loading && self.settings.came_for.is_some() => {}
            Output::Diagnosis(diagnosis) => {
                let is_new = Diagnosis::update(&mut self.diagnosis, diagnosis);
                return ScreenRequest::Outdate(if is_new { &[Worker::Outline, Worker::Tab] } else { &[] });
            }
            // A tab that is being fetched anew keeps what it showed.
            Output::Tab(content) if (content.tab, &content.key) == (self.tab, &self.selected) => {
                let is_placeholder = content.loading
                    && content.tab == Tab::Diff
                    && matches!(self.shown, Some(TabState::Comparison { shown: Some(_), .. }));
                let loading = content.loading;
                if !is_placeholder {
                    self.fill(content);
                }
                if let Some(path) = self.sought.take_if(|_| !loading) {
                    let ancestors = std::iter::successors(Some(path), FieldPath::parent);
                    ancestors.into_iter().any(|path| {
                        self.pane_mut().seek(|anchor| matches!(anchor, Anchor::Field(_, at) if *at == path))
                    });
                }
            }
            _ => {}
        }
        let Some(text) = self.copying.as_ref().and_then(|copying| copying.text.get().cloned()) else {
            return ScreenRequest::Nothing;
        };
        self.copying = None;
        ScreenRequest::All(vec![ScreenRequest::Copy(text), ScreenRequest::Outdate(&[Worker::Tab])])
    }

    fn prepare(&mut self, _: &Store, area: Rect, _: Timestamp) -> bool {
        if self.area.is_empty() && area.width < TWO_PANES {
            self.focus = Focus::Tab;
        }
        self.area = area;
        self.has_seen_tree |= self.focus == Focus::Tree;
        let (tree, tab) = self.frames();
        self.tree.resize(inside(tree));
        self.pane_mut().resize(inside(tab));
        self.footnote = match (&self.shown, self.pane().anchor()) {
            (Some(TabState::Ownership(ownership)), Some(Anchor::Field(_, path))) if self.focus == Focus::Tab => {
                fields::holders(path, ownership)
            }
            (Some(TabState::Logs { title, .. }), _) => title.clone(),
            _ => self.kinds.name(&self.selected, self.selected.namespace.as_deref()),
        };
        false
    }

    fn act(&mut self, action: Action) -> ScreenRequest {
        self.press(action)
    }

    fn click(&mut self, position: Position) -> ScreenRequest {
        let (tree, tab) = self.frames();
        if tree.contains(position) {
            self.focus = Focus::Tree;
            self.tree.click(position);
            self.follow_tree();
        } else if position.y == tab.y {
            let mut edge = usize::from(tab.x) + 2;
            let hit = self.tab_titles().into_iter().find(|(_, title)| {
                edge += title.width();
                usize::from(position.x) < edge
            });
            return hit.map_or(ScreenRequest::Nothing, |(tab, _)| self.show(tab));
        } else if tab.contains(position) {
            let had_focus = std::mem::replace(&mut self.focus, Focus::Tab) == Focus::Tab;
            if self.pane_mut().click(position) && had_focus {
                return self.press(Action::Open);
            }
        }
        ScreenRequest::Hurry(Worker::Tab)
    }

    fn scroll(&mut self, position: Position, direction: Action) -> ScreenRequest {
        if self.frames().0.contains(position) {
            self.tree.go(direction);
            return self.follow_tree();
        }
        self.pane_mut().scroll(direction);
        ScreenRequest::Nothing
    }

    fn filter(&self) -> &str {
        if self.focus == Focus::Tree { self.tree.search() } else { self.pane().search() }
    }

    fn set_filter(&mut self, text: &str) -> ScreenRequest {
        if self.focus == Focus::Tab {
            self.pane_mut().search_for(text);
            return ScreenRequest::Nothing;
        }
        self.tree.search_for(text);
        self.is_searching = !text.is_empty() && (self.is_searching || !self.unfolded.everything);
        self.unfolded.everything = !text.is_empty();
        let found = if text.is_empty() { ScreenRequest::Nothing } else { self.follow_tree() };
        ScreenRequest::All(vec![found, ScreenRequest::Hurry(Worker::Outline)])
    }

    fn subject(&self) -> Option<ObjectKey> {
        Some(self.selected.clone())
    }

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        self.useful_keys()
    }

    fn draw(&self, canvas: &mut Canvas) {
        let (tree, tab) = self.frames();
        let role = if self.focus == Focus::Tree { Role::Heading } else { Role::Dim };
        canvas.frame(tree, self.focus == Focus::Tree, &Line::new(role, "Family"), &self.tree.place());
        self.tree.draw(canvas, self.is_selection_in_tree());
        if self.family.is_none() {
            canvas.line(row(inside(tree), 0), &Line::new(Role::Dim, "Loading…"), 0);
        }
        let titles = self.tab_titles().into_iter().fold(Line::blank(), |all, (_, title)| all.then(title));
        let place = self.pane().place();
        // The end of a long path says more than its start.
        let room = usize::from(tab.width).saturating_sub(place.width() + 6);
        let note = self.footnote.tail(room);
        let note = if place.width() > 0 { note.and(Role::Plain, "  ").then(place) } else { note };
        canvas.frame(tab, self.focus == Focus::Tab, &titles, &note);
        self.pane().draw(canvas, self.focus == Focus::Tab);
    }
}
