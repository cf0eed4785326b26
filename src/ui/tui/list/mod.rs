//! One kind's resources, the worst first. A change costs one row, and a frame only the rows on screen.

mod columns;
mod filter;
mod rows;
mod table;

use std::cmp::Reverse;
use std::sync::Arc;

use columns::Cell;
pub(super) use columns::Columns;
use filter::RowFilter;
use jiff::Timestamp;
use ratatui::layout::{Position, Rect};
use rows::{Rank, Rows};

use super::paint::{Canvas, inside, row};
use super::pane::Cursor;
use super::screen::{Output, Place, Relevance, Screen, ScreenInputs, ScreenJob, ScreenRequest};
use super::workers::Worker;
use super::writing::WriteRequest;
use crate::analysis::diagnose::Scope;
use crate::analysis::finding::Finding;
use crate::analysis::store::{Gap, Origin, Query, Resource, Store, StoreEvent};
use crate::io::config::{Action, ThemeSlot};
use crate::model::object::{GroupKind, Object, ObjectKey, State};
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::present::{Line, Role};
use crate::ui::tui::fixes;

/// In a longer list, only the resources that say that they are in trouble are looked into. The overview judges all.
const LONG: usize = 2000;

fn rank(diagnosis: Option<&Diagnosis>, object: &Object) -> Rank {
    let alarm = diagnosis.and_then(|diagnosis| diagnosis.about(&object.key));
    Reverse((alarm.map(|finding| finding.severity), object.health.state.max(State::Ready)))
}

pub(super) struct List {
    resource: Arc<Resource>,
    query: Query,
    filter: RowFilter,
    rows: Rows,
    gap: Option<Gap>,
    /// The rows must be read from the store again.
    outdated: bool,
    cursor: Cursor,
    /// Until the admin moves it, the cursor stays on the worst row as rows arrive.
    moved: bool,
    left: usize,
    columns: Columns,
    diagnosis: Option<Diagnosis>,
    area: Rect,
    /// The rows on screen, with their cells.
    window: Vec<(Arc<Object>, Vec<Cell>)>,
    lines: Vec<Line>,
    title: Line,
    /// What the lines were made for: the first row, and the second.
    shown: Option<(usize, i64)>,
}

impl List {
    pub fn new(resource: Arc<Resource>, version: Option<String>, given: &ScreenInputs) -> Self {
        let namespace = given.namespace.as_deref().filter(|_| resource.namespaced);
        let query = Query::new(resource.kind.clone(), namespace).labelled(given.selector.clone());
        Self {
            query: Query { version: version.filter(|_| resource.versions.len() > 1).map(Into::into), ..query },
            resource,
            filter: RowFilter::default(),
            rows: Rows::default(),
            gap: Some(Gap::Loading),
            outdated: true,
            cursor: Cursor::default(),
            moved: false,
            left: 0,
            columns: Columns::default(),
            diagnosis: None,
            area: Rect::default(),
            window: Vec::new(),
            lines: Vec::new(),
            title: Line::blank(),
            shown: None,
        }
    }

    fn body(&self) -> Rect {
        let inside = inside(self.area);
        Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside }
    }

    fn selected(&self) -> Option<&Arc<Object>> {
        self.rows.get(self.cursor.at)
    }

    fn finding(&self) -> Option<&Finding> {
        self.diagnosis.as_ref()?.about(&self.selected()?.key)
    }

    fn reread(&mut self, store: &Store, now: Timestamp) {
        let selected = self.selected().filter(|_| self.moved).map(|object| object.key.clone());
        let rank = |object: &Object| rank(self.diagnosis.as_ref(), object);
        self.gap = match (store.origin(), store.feed(&self.query)) {
            (Origin::Cluster, Some(feed)) => {
                self.rows.load(feed.objects(None), rank);
                feed.gap()
            }
            // An archive, or a wider feed, can show the rows before our own feed has any.
            _ => {
                let listing = store.view(now).list(self.query.clone());
                self.rows.load(listing.objects.iter(), rank);
                listing.gap
            }
        };
        if self.rows.held() > LONG && self.diagnosis.as_ref().is_some_and(|found| !found.skipped) {
            self.diagnosis = None;
            self.rank_again();
        }
        self.arrange(selected);
    }

    fn arrange(&mut self, selected: Option<ObjectKey>) {
        self.rows.arrange(&self.filter);
        if let Some(at) = selected.and_then(|key| self.rows.position(&key)) {
            self.cursor = Cursor { at, top: (self.cursor.top + at).saturating_sub(self.cursor.at) };
        }
        self.shown = None;
    }

    fn rank_again(&mut self) {
        self.rows.rank_again(|object| rank(self.diagnosis.as_ref(), object));
    }

    /// A list of workloads may hold operators.
    fn is_diagnosed(&self) -> bool {
        let kind = &self.resource.kind;

        self.gap != Some(Gap::Loading) && self.rows.held() > 0 && (!kind.is_built_in() || kind.is_workload())
    }

    fn title(&self) -> Line {
        let count = match self.rows.len() {
            shown if shown < self.rows.held() => format!("{shown} of {}", self.rows.held()),
            shown => shown.to_string(),
        };
        let mut title = Line::new(Role::Strong, self.resource.full_name());
        match &self.gap {
            None => title.push(Role::Plain, format!(" ({count})")),
            Some(Gap::NotHeld) if self.rows.held() > 0 => title.push(Role::Plain, format!(" ({count} in the archive)")),
            Some(Gap::Loading) if self.rows.held() > 0 => title.push(Role::Plain, format!(" ({count}, loading)")),
            Some(gap) => title.push(Role::Warning, format!(" ({})", gap.word())),
        }
        title.and(
            Role::Warning,
            self.columns.drift.as_ref().map(|flag| format!("  CRD drift: {flag}")).unwrap_or_default(),
        )
    }

    fn emptiness(&self) -> Line {
        let plural = &self.resource.plural;
        match (&self.gap, &self.query.namespace) {
            (Some(Gap::Failed(failure)), _) => Line::prose(Role::Warning, format!("Cannot list {plural}: {failure}")),
            (Some(Gap::Loading), _) => Line::new(Role::Dim, "Loading…"),
            _ if self.rows.held() > 0 => Line::new(Role::Dim, "Nothing matches the filter."),
            (Some(Gap::NotHeld), _) => {
                Line::prose(Role::Dim, format!("The archive holds no {plural} here. The cluster may have had some."))
            }
            (None, Some(namespace)) => Line::prose(
                Role::Dim,
                format!("There are no {plural} in {namespace}. Type :ns all to look everywhere."),
            ),
            (None, None) => Line::new(Role::Dim, format!("There are no {plural}.")),
        }
    }
}

impl Screen for List {
    fn crumb(&self, _: Option<&Place>) -> String {
        self.resource.plural.clone()
    }

    fn job(&self, worker: Worker, given: &ScreenInputs) -> Option<ScreenJob> {
        let (resource, query, given) = (self.resource.clone(), self.query.clone(), given.clone());
        match worker {
            Worker::Outline => Some(Box::new(move |view| {
                view.show(&query);
                Output::Columns(Columns::read(view, &resource, &query))
            })),
            Worker::Findings if self.is_diagnosed() => {
                let diagnose = match self.rows.held() {
                    _ if resource.kind.is_built_in() => Diagnosis::of_operators,
                    ..=LONG => Diagnosis::of,
                    _ => Diagnosis::of_troubled,
                };
                Some(Box::new(move |view| Output::Diagnosis(diagnose(view, &Scope::Kind(query), &given.inputs))))
            }
            _ => None,
        }
    }

    fn accept(&mut self, output: Output) -> ScreenRequest {
        match output {
            Output::Columns(columns) if !columns.loading && columns != self.columns => {
                (self.columns, self.window, self.shown) = (columns, Vec::new(), None);
            }
            Output::Diagnosis(diagnosis) => {
                // Ranking costs every row.
                let is_alike = diagnosis.marks_as(self.diagnosis.as_ref().unwrap_or(&Diagnosis::default()));
                if Diagnosis::update(&mut self.diagnosis, diagnosis) && !is_alike {
                    self.outdated = true;
                    self.rank_again();
                }
                self.shown = None;
            }
            _ => {}
        }
        ScreenRequest::Nothing
    }

    fn observe(&mut self, event: &StoreEvent) -> Relevance {
        match event {
            StoreEvent::Changed { query, object } if *query == self.query && !self.outdated => {
                self.outdated = !self.rows.replace(object, rank(self.diagnosis.as_ref(), object), &self.filter);
                if self.window.iter().any(|(shown, _)| shown.key.name == object.key.name) {
                    self.shown = None;
                }
            }
            _ => self.outdated |= event.query().is_some_and(|query| query.kind == self.query.kind),
        }
        let is_routine = match event {
            StoreEvent::Page { query, .. } => *query == self.query,
            StoreEvent::Changed { query, object } | StoreEvent::Deleted { query, object } => {
                let is_marked = self.diagnosis.as_ref().is_some_and(|found| found.marks.contains_key(&object.key));
                *query == self.query && !object.health.is_troubled() && !is_marked
            }
            _ => false,
        };
        if is_routine && self.rows.held() > LONG { Relevance::Handled } else { Relevance::Rerun }
    }

    fn prepare(&mut self, store: &Store, area: Rect, now: Timestamp) -> bool {
        if std::mem::replace(&mut self.area, area) != area {
            self.shown = None;
        }
        if std::mem::take(&mut self.outdated) {
            self.reread(store, now);
        }
        let height = self.body().height.into();
        self.cursor.settle(self.rows.len(), height);
        let moment = (self.cursor.top, now.as_second());
        if self.shown.replace(moment) == Some(moment) {
            return false;
        }
        let mut known = std::mem::take(&mut self.window);
        for object in (self.cursor.top..).take(height).filter_map(|at| self.rows.get(at)) {
            let same = known.iter().position(|(shown, _)| Arc::ptr_eq(shown, object));
            self.window
                .push(same.map_or_else(|| (object.clone(), self.columns.cells(object)), |at| known.swap_remove(at)));
        }
        let with_namespace = self.resource.namespaced && self.query.namespace.is_none();
        let mut lines = table::lines(
            &self.window,
            &self.columns.titles,
            with_namespace,
            self.diagnosis.as_ref(),
            self.body().width.into(),
            now,
        );
        if self.rows.is_empty() {
            lines.extend(self.emptiness().wrapped(self.body().width.into()));
        }
        let title = self.title();
        let changed = lines != self.lines || title != self.title;
        (self.lines, self.title) = (lines, title);
        changed
    }

    fn act(&mut self, action: Action) -> ScreenRequest {
        self.moved = true;
        match (action, self.selected()) {
            (Action::Open, Some(object)) => {
                return ScreenRequest::Open(match self.finding() {
                    Some(finding) => Place::Finding(object.key.clone(), finding.clone().into()),
                    None => Place::Object(object.key.clone()),
                });
            }
            // A kind that cannot be listed is explained by its CRD.
            (Action::Crd, _) | (Action::Open, None) if !self.resource.kind.is_built_in() => {
                return ScreenRequest::Open(Place::Object(ObjectKey::new(
                    GroupKind::crd(),
                    None,
                    &self.resource.full_name(),
                )));
            }
            (Action::Edit, Some(object)) => {
                return ScreenRequest::Write(WriteRequest::Change(object.key.clone(), None));
            }
            (Action::Copy, Some(object)) => return ScreenRequest::Copy(object.name().to_owned()),
            (Action::Fix, Some(_)) => return fixes::fix(self.diagnosis.as_ref(), self.finding()),
            (Action::Left, _) => self.left = self.left.saturating_sub(16),
            (Action::Right, _)
                if self.lines.iter().any(|line| line.width() > self.left + usize::from(self.body().width)) =>
            {
                self.left += 16
            }
            _ => drop(self.cursor.go(action, self.rows.len(), self.body().height.into())),
        }
        ScreenRequest::Nothing
    }

    fn click(&mut self, position: Position) -> ScreenRequest {
        self.moved = true;
        match self.cursor.row_at(self.body(), position).filter(|at| *at < self.rows.len()) {
            Some(at) if std::mem::replace(&mut self.cursor.at, at) == at => self.act(Action::Open),
            _ => ScreenRequest::Nothing,
        }
    }

    fn filter(&self) -> &str {
        &self.filter.text
    }

    fn set_filter(&mut self, text: &str) -> ScreenRequest {
        let selected = self.selected().filter(|_| text.is_empty()).map(|object| object.key.clone());
        (self.filter, self.moved, self.cursor) = (RowFilter::new(text), text.is_empty(), Cursor::default());
        self.arrange(selected);
        ScreenRequest::Nothing
    }

    fn subject(&self) -> Option<ObjectKey> {
        self.selected().map(|object| object.key.clone())
    }

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let fix = self.finding().is_some_and(fixes::can_fix).then_some((Action::Fix, "fix"));
        let always = [
            (Action::Back, "back"),
            (Action::Filter, "filter"),
            (Action::GoTo, "go to"),
            (Action::Edit, "edit"),
            (Action::AllNamespaces, "namespaces"),
        ];
        [(Action::Open, "inspect")].into_iter().chain(fix).chain(always).collect()
    }

    fn draw(&self, canvas: &mut Canvas) {
        let body = self.body();
        let place = self.cursor.place(self.rows.len(), 0);
        canvas.frame(self.area, true, &self.title, &place);
        if !self.rows.is_empty() {
            canvas.fill(row(body, self.cursor.at.saturating_sub(self.cursor.top)), ThemeSlot::Selected);
        }
        for (line, area) in self.lines.iter().zip(inside(self.area).rows()) {
            canvas.line(area, line, self.left);
        }
    }
}
