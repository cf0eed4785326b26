//! The first screen: the findings, and then every API group with its kinds, the worst first.

mod kind_summary;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
pub(super) use kind_summary::KindSummaries;
use kind_summary::{Held, KindSummary};
use ratatui::layout::{Position, Rect};

use super::diagnosis::{self, Diagnosis, UNASKED_LIMIT};
use super::paint::{Canvas, inside, row};
use super::pane::{Pane, Stops};
use super::screen::{Output, Place, Screen, ScreenInputs, ScreenJob, ScreenRequest};
use super::workers::Worker;
use crate::analysis::diagnose::Scope;
use crate::analysis::finding::Severity;
use crate::analysis::store::{Resource, Store};
use crate::io::config::Action;
use crate::model::object::{Credentials, GroupKind, ObjectKey, State};
use crate::ui::present::{Anchor, Line, Role, count, findings, width};

const MOST_FINDINGS: usize = 6;
const LARGE: &str = "This is large, so only health and operators are judged. Type :why to look for causes.";

pub(super) struct Overview {
    summaries: Option<KindSummaries>,
    diagnosis: Option<Diagnosis>,
    /// The admin asked for every finding, however many resources there are.
    thorough: bool,
    filter: String,
    area: Rect,
    header: Line,
    pane: Pane,
    outdated: bool,
    /// Until the admin moves it, the cursor stays on the worst row as rows arrive.
    moved: bool,
}

impl Overview {
    pub fn new(thorough: bool) -> Self {
        let (filter, area, header) = Default::default();
        Self {
            summaries: None,
            diagnosis: None,
            thorough,
            filter,
            area,
            header,
            pane: Pane::new(Stops::Anchors),
            outdated: true,
            moved: false,
        }
    }

    fn is_diagnosed(&self) -> bool {
        self.summaries.as_ref().is_some_and(|summaries| self.thorough || !summaries.loading)
    }

    fn is_large(&self) -> bool {
        !self.thorough && self.summaries.as_ref().is_some_and(|summaries| summaries.resources > UNASKED_LIMIT)
    }

    fn finding_lines(&self) -> Vec<Line> {
        let note = |text: &str| vec![Line::new(Role::Dim, text), Line::blank()];
        let is_skipped = self.is_large() || self.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.skipped);
        let waiting = if is_skipped { LARGE } else { "Looking for causes…" };
        let Some(diagnosis) = &self.diagnosis else { return note(waiting) };
        let alarms = diagnosis.report.findings.iter().enumerate().filter(|(_, finding)| finding.is_alarm());
        let line = |(index, finding): (usize, &crate::analysis::finding::Finding)| {
            findings::mark(finding.severity).and(Role::Plain, &finding.summary).at(Anchor::Item(index))
        };
        let mut lines: Vec<_> =
            alarms.map(line).filter(|line| line.to_string().to_lowercase().contains(&self.filter)).collect();
        let room = MOST_FINDINGS.min(usize::from(self.area.height) / 7).max(2);
        if lines.len() > room + 1 && !self.thorough {
            let more = lines.split_off(room).len();
            lines.push(Line::new(Role::Dim, format!("  and {}: type :why for all", count(more, "more finding"))));
        }
        let columns = usize::from(inside(self.area).width);
        let two_rows = |line: Line| {
            let mut rows = line.hanging(2).wrapped(columns.saturating_sub(1));
            let is_cut = rows.len() > 2;
            rows.truncate(2);
            rows.last_mut().filter(|_| is_cut).into_iter().for_each(|row| row.push(Role::Dim, "…"));
            rows
        };
        let lines: Vec<_> = lines.into_iter().flat_map(two_rows).collect();
        match lines.is_empty() {
            _ if is_skipped => [lines, note(LARGE)].concat(),
            true if diagnosis.loading => note(waiting),
            true if self.filter.is_empty() => note(&findings::verdict(&diagnosis.report)),
            true => lines,
            false => [lines, vec![Line::blank()]].concat(),
        }
    }

    fn lay_out(&mut self) {
        let Some(summaries) = &self.summaries else { return };
        let mut alarms: HashMap<&GroupKind, Severity> = HashMap::new();
        if let Some(found) = &self.diagnosis {
            let marked = found.marks.iter().map(|(key, place)| (&key.kind, place));
            for (kind, place) in marked.chain(&found.report.outages.kinds) {
                let Some(severity) = found.report.findings.get(*place).map(|finding| finding.severity) else {
                    continue;
                };
                alarms.entry(kind).and_modify(|worst| *worst = severity.max(*worst)).or_insert(severity);
            }
        }
        let alarm = |kind: &KindSummary| alarms.get(&kind.resource.kind).copied().filter(|_| kind.held.is_some());
        let doubt =
            |kind: &KindSummary, state| findings::doubt(&self.diagnosis.as_ref()?.report, &kind.resource.kind, state);
        let rank = |kind: &KindSummary| {
            let worst = kind.held.as_ref().map(Held::worst).filter(|state| *state > State::Ready);
            Reverse((alarm(kind), worst, kind.held.as_ref().map(|held| held.count() > 0), kind.drifted))
        };
        let matches = |kind: &&KindSummary| {
            format!("{} {}", kind.resource.kind.kind, kind.resource.full_name()).to_lowercase().contains(&self.filter)
        };
        let mut groups: BTreeMap<&str, Vec<&KindSummary>> = BTreeMap::new();
        summaries
            .kinds
            .iter()
            .filter(matches)
            .for_each(|kind| groups.entry(&kind.resource.kind.group).or_default().push(kind));
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.iter_mut().for_each(|(_, kinds)| kinds.sort_by_key(|kind| (rank(kind), &kind.resource.kind.kind)));
        groups.sort_by_key(|(_, kinds)| kinds.first().map(|kind| rank(kind)));

        let columns = usize::from(inside(self.area).width);
        let custom = summaries.kinds.iter().filter(|kind| kind.held.is_some());
        let name_width = custom
            .clone()
            .map(|kind| width(&kind.resource.kind.kind) + 6)
            .max()
            .unwrap_or(0)
            .clamp(columns.min(72) / 4, columns / 3);
        let crd_width = custom.map(|kind| kind.versions.width() + 2).max().unwrap_or(0).max(10).min(columns / 4);
        let table = |name: Line, count: String, health: Line, crd: Line, operator: Line| {
            let row = name.fitted(name_width).and(Role::Plain, format!("{count:>6}  ")).then(health.fitted(15));
            row.then(crd.fitted(crd_width.saturating_sub(1))).and(Role::Plain, " ").then(operator)
        };
        let title = |text: &str| Line::new(Role::Dim, text);
        let header = table(title("  KIND"), "COUNT".into(), title("HEALTH"), title("CRD"), title("OPERATOR"));
        let mut lines = self.finding_lines();
        let silent = summaries
            .broken
            .iter()
            .map(|(group, failure)| format!("? The API group {group} is not answering: {failure}"));
        lines.extend(silent.map(|text| Line::new(Role::Warning, text)));
        lines.push(Line::new(Role::Dim, header.to_string()));
        for (group, kinds) in groups {
            lines.push(Line::new(Role::Heading, if group.is_empty() { "core" } else { group }));
            for kind in kinds {
                let name =
                    |mark: Line| Line::new(Role::Plain, "  ").then(mark).and(Role::Plain, &kind.resource.kind.kind);
                let line = match &kind.held {
                    None => name(Line::new(Role::Plain, "  ")),
                    Some(held) => {
                        let mark = alarm(kind).map(findings::mark).or_else(|| doubt(kind, held.worst()));
                        let mark = mark.unwrap_or_else(|| Line::mark(held.worst()));
                        let count = if held.gap.is_some() && held.count() == 0 {
                            "?".to_owned()
                        } else {
                            held.count().to_string()
                        };
                        let health = match alarm(kind)
                            .filter(|_| held.worst() <= State::Ready && held.gap.is_none() && !held.stale)
                        {
                            Some(Severity::Error) => Line::new(Role::Error, "has an error"),
                            Some(_) => Line::new(Role::Warning, "has a warning"),
                            None => held.health(),
                        };
                        let operator = kind
                            .operator
                            .as_ref()
                            .map(|search| kind_summary::operator(search, self.diagnosis.as_ref()));
                        table(name(mark), count, health, kind.versions.clone(), operator.unwrap_or_default())
                    }
                };
                lines.push(line.at(Anchor::Object(ObjectKey::new(kind.resource.kind.clone(), None, ""))));
            }
        }
        self.header = Line::new(Role::Strong, "Overview")
            .and(Role::Dim, format!("  {}", count(summaries.resources, "custom resource")));
        self.pane.set(lines.into());
        if !self.moved {
            self.pane.rewind();
            self.pane.seek(|anchor| matches!(anchor, Anchor::Object(_)) != self.thorough);
        }
    }

    fn finding(&self) -> Option<&crate::analysis::finding::Finding> {
        let Anchor::Item(index) = self.pane.anchor()? else { return None };
        self.diagnosis.as_ref()?.report.findings.get(*index)
    }

    fn resource(&self) -> Option<&Arc<Resource>> {
        let Anchor::Object(key) = self.pane.anchor()? else { return None };
        self.summaries.as_ref()?.kinds.iter().map(|kind| &kind.resource).find(|resource| resource.kind == key.kind)
    }
}

impl Screen for Overview {
    fn crumb(&self, _: Option<&Place>) -> String {
        "overview".to_owned()
    }

    fn job(&self, worker: Worker, given: &ScreenInputs) -> Option<ScreenJob> {
        let unasked = if self.is_large() { Diagnosis::of_operators } else { Diagnosis::unasked };
        let (given, diagnose) = (given.clone(), if self.thorough { Diagnosis::of } else { unasked });
        match worker {
            Worker::Outline => Some(Box::new(move |view| Output::Overview(KindSummaries::read(view, &given)))),
            Worker::Findings if self.is_diagnosed() => Some(Box::new(move |view| {
                let scope = Scope::Namespace { namespace: given.namespace.clone(), selector: given.selector.clone() };
                Output::Diagnosis(diagnose(view, &scope, &given))
            })),
            _ => None,
        }
    }

    fn accept(&mut self, output: Output) -> ScreenRequest {
        self.outdated = true;
        match output {
            Output::Overview(summaries) => {
                let (was_diagnosed, was_large) = (self.is_diagnosed(), self.is_large());
                self.summaries = Some(summaries);
                return ScreenRequest::Outdate(if was_diagnosed && was_large == self.is_large() {
                    &[]
                } else {
                    &[Worker::Findings]
                });
            }
            Output::Diagnosis(diagnosis) => drop(Diagnosis::update(&mut self.diagnosis, diagnosis)),
            _ => {}
        }
        ScreenRequest::Nothing
    }

    fn prepare(&mut self, _: &Store, area: Rect, _: Timestamp) -> bool {
        self.outdated |= std::mem::replace(&mut self.area, area) != area;
        self.pane.resize(inside(area));
        if std::mem::take(&mut self.outdated) {
            self.lay_out();
        }
        false
    }

    fn act(&mut self, action: Action) -> ScreenRequest {
        self.moved = true;
        match (action, self.finding(), self.resource()) {
            (Action::Open, Some(finding), _) => ScreenRequest::Open(Place::Object(
                finding.affects.first().cloned().unwrap_or_else(|| finding.object.key()),
            )),
            (Action::Open, _, Some(resource)) => {
                ScreenRequest::Open(Place::List { resource: resource.clone(), version: None })
            }
            (Action::Crd, _, Some(resource)) if !resource.kind.is_built_in() => {
                ScreenRequest::Open(Place::Object(ObjectKey::new(GroupKind::crd(), None, &resource.full_name())))
            }
            (Action::Copy, Some(finding), _) => {
                ScreenRequest::Copy(Credentials::default().masked_sentence(&finding.summary, &[]).to_string())
            }
            (Action::Copy, _, Some(resource)) => ScreenRequest::Copy(resource.full_name()),
            (Action::Fix, finding @ Some(_), _) => diagnosis::fix(finding),
            (Action::Fix, _, Some(_)) => {
                ScreenRequest::Say(Line::prose(Role::Info, "Move to a finding, or open a resource, to fix it."))
            }
            (Action::Back, ..) if self.thorough => ScreenRequest::Command("overview".to_owned()),
            _ => {
                self.pane.go(action);
                ScreenRequest::Nothing
            }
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
        self.diagnosis.as_ref()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let extra = match self.finding() {
            Some(finding) => finding.fix.as_ref().map(|_| (Action::Fix, "fix")),
            None => Some((Action::Crd, "CRD")),
        };
        [(Action::Open, "open")]
            .into_iter()
            .chain(extra)
            .chain([(Action::Filter, "filter"), (Action::GoTo, "go to"), (Action::AllNamespaces, "namespaces")])
            .collect()
    }

    fn draw(&self, canvas: &mut Canvas) {
        canvas.frame(self.area, true, &self.header, &self.pane.place());
        self.pane.draw(canvas, true);
        if self.summaries.is_none() {
            canvas.line(row(inside(self.area), 0), &Line::new(Role::Dim, "Loading…"), 0);
        }
    }
}
