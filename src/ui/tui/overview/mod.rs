//! The first screen: what needs attention, the worst first, and then the operators with their kinds.

mod attention;
mod judged;
mod kind_summary;
mod operators;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
pub(super) use judged::Judged;
pub(super) use kind_summary::KindSummaries;
use ratatui::layout::{Position, Rect};

use super::paint::{Canvas, inside, row};
use super::pane::{Pane, Stops, wrapped};
use super::screen::{Output, Place, Screen, ScreenInputs, ScreenJob, ScreenRequest};
use super::workers::Worker;
use crate::analysis::diagnose::Report;
use crate::analysis::finding::Finding;
use crate::analysis::store::{Resource, Store};
use crate::io::config::Action;
use crate::model::object::{Credentials, GroupKind, ObjectKey, stamp};
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::present::{Anchor, Line, Role, count, findings};
use crate::ui::tui::fixes;

/// What the keys act on.
enum Row {
    /// One of a report's, with the resource to open it by. With `has_list`, the row stands for several resources.
    Finding {
        report: Arc<Report>,
        index: usize,
        resource: ObjectKey,
        has_list: bool,
    },
    Operator(ObjectKey),
    Kind(Arc<Resource>),
    Fold,
}

impl Row {
    fn finding(&self) -> Option<&Finding> {
        if let Self::Finding { report, index, .. } = self { report.findings.get(*index) } else { None }
    }
}

/// The screen while it is laid out.
struct Sheet<'a> {
    judged: Option<&'a Judged>,
    filter: &'a str,
    unfolded: &'a HashSet<u64>,
    columns: usize,
    rows: HashMap<u64, Row>,
}

impl Sheet<'_> {
    fn passes(&self, text: impl Fn() -> String) -> bool {
        self.filter.is_empty() || text().to_lowercase().contains(self.filter)
    }

    fn anchor(&mut self, id: u64, row: Row) -> Anchor {
        self.rows.insert(id, row);
        Anchor::Id(id)
    }

    /// A line that opens, and whether it is open. A filter opens all.
    fn fold(&mut self, id: u64, title: Line) -> (Line, bool) {
        let is_open = self.unfolded.contains(&id) || !self.filter.is_empty();
        (Line::fold(is_open).then(title).at(self.anchor(id, Row::Fold)), is_open)
    }
}

pub(super) struct Overview {
    summaries: Option<KindSummaries>,
    judged: Option<Arc<Judged>>,
    /// The admin asked for every finding, and not only those that fit.
    thorough: bool,
    filter: String,
    unfolded: HashSet<u64>,
    rows: HashMap<u64, Row>,
    area: Rect,
    header: Line,
    pane: Pane,
    outdated: bool,
    /// Until the admin moves it, the cursor stays on the worst row as rows arrive.
    moved: bool,
}

impl Overview {
    pub fn new(thorough: bool) -> Self {
        let (filter, unfolded, rows, area, header) = Default::default();
        let (summaries, judged, pane) = (None, None, Pane::new(Stops::Anchors));
        Self { summaries, judged, thorough, filter, unfolded, rows, area, header, pane, outdated: true, moved: false }
    }

    fn lay_out(&mut self, now: Timestamp) {
        let Some(summaries) = &self.summaries else { return };
        let (area, judged) = (inside(self.area), self.judged.as_deref());
        let diagnosis = judged.map(|judged| &judged.diagnosis);
        let (columns, height) = (usize::from(area.width), usize::from(area.height));
        let mut sheet = Sheet { judged, filter: &self.filter, unfolded: &self.unfolded, columns, rows: HashMap::new() };
        let table = operators::lines(&mut sheet, summaries, now);
        let room = height.saturating_sub(table.len() + 1).max(height * 2 / 3);
        let mut lines = attention::lines(&mut sheet, &summaries.names, Some(room).filter(|_| !self.thorough));
        let note = |text: &str| Line::prose(Role::Dim, text);
        match diagnosis {
            Some(found) if !found.loading => {
                if found.marks.is_empty() && self.filter.is_empty() {
                    lines.push(findings::verdict_line(&found.report));
                }
                if self.filter.is_empty() && (found.marks.is_empty() || self.thorough) {
                    let id = stamp("not checked");
                    let (is_open, anchor) = (self.unfolded.contains(&id), sheet.anchor(id, Row::Fold));
                    let mut unchecked = findings::unchecked_fold(&found.report.unchecked, is_open, anchor);
                    // The cursor stops at each, so that a long list scrolls.
                    for line in unchecked.iter_mut().skip(1).filter(|_| is_open) {
                        line.anchor = Some(Anchor::Id(stamp(line.text())));
                    }
                    lines.extend(unchecked);
                }
            }
            _ => lines.push(note("Looking for causes…")),
        }
        for (group, failure) in &summaries.broken {
            lines.push(Line::new(Role::Warning, format!("? The API group {group} is not answering: {failure}")));
        }
        lines.extend((!lines.is_empty()).then(Line::blank));
        self.rows = sheet.rows;
        self.header = Line::new(Role::Strong, "Overview")
            .and(Role::Dim, format!("  {}", count(summaries.resources, "custom resource")));
        self.pane.set(wrapped(lines.into_iter().chain(table), columns));
        if !self.moved {
            self.pane.rewind();
            let is_kind = |id| matches!(self.rows.get(&id), Some(Row::Kind(_)));
            if self.rows.values().all(|row| !matches!(row, Row::Finding { .. })) {
                self.pane.seek(|anchor| matches!(anchor, Anchor::Id(id) if is_kind(*id)));
            }
        }
    }

    fn row(&self) -> Option<(u64, &Row)> {
        let Anchor::Id(id) = self.pane.anchor()? else { return None };
        Some((*id, self.rows.get(id)?))
    }
}

impl Screen for Overview {
    fn crumb(&self, _: Option<&Place>) -> String {
        "overview".to_owned()
    }

    fn job(&self, worker: Worker, given: &ScreenInputs) -> Option<ScreenJob> {
        let (given, last) = (given.clone(), self.judged.clone());
        match worker {
            Worker::Outline => Some(Box::new(move |view| Output::Overview(KindSummaries::read(view, &given)))),
            Worker::Findings if self.summaries.is_some() => {
                Some(Box::new(move |view| Output::Causes(Judged::of(view, &given, last.as_deref()).map(Arc::new))))
            }
            _ => None,
        }
    }

    fn accept(&mut self, output: Output) -> ScreenRequest {
        self.outdated = true;
        match output {
            Output::Overview(summaries) => {
                let is_first = self.summaries.replace(summaries).is_none();
                if is_first {
                    return ScreenRequest::Outdate(&[Worker::Findings]);
                }
            }
            Output::Causes(Some(judged)) if judged.diagnosis.improves_on(self.diagnosis()) => {
                self.judged = Some(judged)
            }
            _ => {}
        }
        ScreenRequest::Nothing
    }

    fn prepare(&mut self, _: &Store, area: Rect, now: Timestamp) -> bool {
        self.outdated |= std::mem::replace(&mut self.area, area) != area;
        self.pane.resize(inside(area));
        if std::mem::take(&mut self.outdated) {
            self.lay_out(now);
        }
        false
    }

    fn act(&mut self, action: Action) -> ScreenRequest {
        if action == Action::Back && self.thorough {
            return ScreenRequest::Command("overview".to_owned());
        }
        if self.pane.go(action) {
            self.moved = !self.rows.is_empty();
            return ScreenRequest::Nothing;
        }
        let Some((id, row)) = self.row() else { return ScreenRequest::Nothing };
        match (action, row, row.finding()) {
            (Action::Open | Action::Mark, Row::Fold, _) | (Action::Mark, Row::Finding { has_list: true, .. }, _) => {
                if !self.unfolded.remove(&id) {
                    self.unfolded.insert(id);
                }
                (self.outdated, self.moved) = (true, true);
                ScreenRequest::Nothing
            }
            (Action::Open | Action::Why, Row::Finding { resource, .. }, Some(finding)) => {
                ScreenRequest::Open(Place::Finding(resource.clone(), finding.clone().into()))
            }
            (Action::Open, Row::Operator(key), _) => ScreenRequest::Open(Place::Object(key.clone())),
            (Action::Open, Row::Kind(resource), _) => {
                ScreenRequest::Open(Place::List { resource: resource.clone(), version: None })
            }
            (Action::Crd, Row::Kind(resource), _) if !resource.kind.is_built_in() => {
                ScreenRequest::Open(Place::Object(ObjectKey::new(GroupKind::crd(), None, &resource.full_name())))
            }
            (Action::Copy, _, Some(finding)) => {
                ScreenRequest::Copy(Credentials::default().masked_sentence(&finding.summary, &[]).to_string())
            }
            (Action::Copy, Row::Operator(key), _) => ScreenRequest::Copy(key.name.to_string()),
            (Action::Copy, Row::Kind(resource), _) => ScreenRequest::Copy(resource.full_name()),
            (Action::Fix, _, finding @ Some(_)) => fixes::fix(self.diagnosis(), finding),
            (Action::Fix, ..) => ScreenRequest::Say(Line::prose(Role::Info, "Move to a finding to fix it.")),

            _ => ScreenRequest::Nothing,
        }
    }

    fn click(&mut self, position: Position) -> ScreenRequest {
        self.moved = true;
        if self.pane.click(position) { self.act(Action::Open) } else { ScreenRequest::Nothing }
    }

    fn filter(&self) -> &str {
        &self.filter
    }

    fn set_filter(&mut self, text: &str) -> ScreenRequest {
        (self.filter, self.outdated, self.moved) = (text.to_lowercase(), true, false);
        ScreenRequest::Nothing
    }

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.judged.as_ref().map(|judged| &judged.diagnosis)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let mut hints = Vec::new();
        match self.row() {
            Some((id, row @ Row::Finding { has_list, .. })) => {
                hints.push((Action::Open, "why"));
                hints.extend(row.finding().is_some_and(fixes::can_fix).then_some((Action::Fix, "fix")));
                hints.extend(
                    has_list.then_some((Action::Mark, if self.unfolded.contains(&id) { "fold" } else { "list" })),
                );
            }
            Some((id, Row::Fold)) => {
                hints.push((Action::Open, if self.unfolded.contains(&id) { "fold" } else { "open" }))
            }
            Some((_, Row::Kind(_))) => hints.extend([(Action::Open, "list"), (Action::Crd, "CRD")]),
            Some((_, Row::Operator(_))) => hints.push((Action::Open, "inspect")),
            None => {}
        }
        hints.extend([(Action::Filter, "filter"), (Action::GoTo, "go to"), (Action::AllNamespaces, "namespaces")]);
        hints
    }

    fn draw(&self, canvas: &mut Canvas) {
        canvas.frame(self.area, true, &self.header, &self.pane.place());
        self.pane.draw(canvas, true);
        if self.summaries.is_none() {
            canvas.line(row(inside(self.area), 0), &Line::new(Role::Dim, "Loading…"), 0);
        }
    }
}
