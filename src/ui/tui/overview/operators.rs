//! The overview's table: each operator with its kinds, the worst first, and the kinds that fold away.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::kind_summary::{Held, KindSummaries, KindSummary};
use super::{Row, Sheet};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Sureness};
use crate::analysis::finding::Severity;
use crate::analysis::store::{Gap, View};
use crate::model::object::{GroupKind, State, age, stamp};
use crate::ui::present::diagnosis::Diagnosis;
use crate::ui::present::{Anchor, Line, Role, count, findings, tree};

/// With more columns than this, there is room for an operator's namespace.
const WIDE: usize = 90;

/// What a diagnosis says of the resources of one kind.
#[derive(Clone, Copy, Default)]
pub(super) struct KindVerdict {
    alarm: Option<Severity>,
    failing: usize,
    proven: usize,
    is_operator_down: bool,
}

pub(super) fn verdicts(view: &View, diagnosis: &Diagnosis) -> HashMap<GroupKind, KindVerdict> {
    let mut verdicts: HashMap<_, KindVerdict> = HashMap::new();
    let severity = |place: &usize| diagnosis.report.findings.get(*place).map(|finding| finding.severity);
    for (key, place) in diagnosis.marks.iter().filter(|(key, _)| !view.lacks(key)) {
        let verdict = verdicts.entry(key.kind.clone()).or_default();
        verdict.alarm = verdict.alarm.max(severity(place));
        verdict.failing += 1;
    }
    for (kind, place) in &diagnosis.report.outages.kinds {
        let verdict = verdicts.entry(kind.clone()).or_default();
        verdict.alarm = verdict.alarm.max(severity(place));
        verdict.is_operator_down = true;
    }
    for key in diagnosis.proven().into_iter().flatten() {
        verdicts.entry(key.kind.clone()).or_default().proven += 1;
    }
    verdicts
}

/// Why a kind has no row until it is asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Folded {
    Unread(&'static str),
    Empty,
    BuiltIn,
}

impl Folded {
    fn of(kind: &KindSummary, verdict: KindVerdict) -> Option<Self> {
        let Some(held) = &kind.held else { return Some(Self::BuiltIn) };
        if held.count() > 0 || held.worst() == State::Failed || kind.drift.is_some() || verdict.alarm.is_some() {
            return None;
        }
        Some(held.gap.as_ref().map_or(Self::Empty, |gap| Self::Unread(gap.word())))
    }

    fn title(self, kinds: usize) -> String {
        match self {
            Self::Unread(why) => format!("{}: {why}", count(kinds, "kind")),
            Self::Empty => count(kinds, "empty kind"),
            Self::BuiltIn => count(kinds, "built-in kind"),
        }
    }
}

/// The kinds of one operator, or those that have none for one reason.
struct OperatorKinds<'a> {
    operator: Result<&'a Operator, String>,
    kinds: Vec<&'a KindSummary>,
}

fn operator_or_excuse(search: Option<&OperatorSearch>) -> Result<&Operator, String> {
    match search {
        Some(OperatorSearch::Found(operator)) => Ok(operator),
        Some(OperatorSearch::None { equals, .. }) if !equals.is_empty() => Err("several operators fit".to_owned()),
        Some(OperatorSearch::None { .. }) => Err("no operator found".to_owned()),
        Some(OperatorSearch::Unknown(gap)) => Err(format!("operator: {}", gap.word())),
        None => Err("operator not looked for".to_owned()),
    }
}

pub(super) fn lines(sheet: &mut Sheet, summaries: &KindSummaries, now: Timestamp) -> Vec<Line> {
    let (judged, columns) = (sheet.judged, sheet.columns);
    let diagnosis = judged.map(|judged| &judged.diagnosis);
    let verdict = |kind: &KindSummary| {
        judged.and_then(|judged| judged.kinds.get(&kind.resource.kind).copied()).unwrap_or_default()
    };
    let rank = |kind: &KindSummary| {
        let worst = kind.held.as_ref().map(Held::worst).filter(|state| *state > State::Ready);
        Reverse((verdict(kind).alarm, worst, kind.held.as_ref().map(|held| held.count() > 0), kind.drift.is_some()))
    };
    let mut kinds: Vec<_> = summaries.kinds.iter().collect();
    kinds.sort_by_cached_key(|kind| (rank(kind), &kind.resource.kind));

    let mut served: Vec<OperatorKinds> = Vec::new();
    let mut folds: BTreeMap<Folded, Vec<&KindSummary>> = BTreeMap::new();
    for kind in kinds {
        // The diagnosis has more clues, and knows --operator.
        let found = diagnosis.and_then(|diagnosis| diagnosis.report.outages.operators.get(&kind.resource.kind));
        let operator = operator_or_excuse(found.or(kind.operator.as_ref()));
        let operator_name = operator.as_ref().map(|operator| operator.workload.name()).unwrap_or_default();
        if !sheet.passes(|| format!("{} {} {operator_name}", kind.resource.kind.kind, kind.resource.full_name())) {
            continue;
        }
        if let Some(folded) = Folded::of(kind, verdict(kind)) {
            folds.entry(folded).or_default().push(kind);
            continue;
        }
        let is_same = |known: &&mut OperatorKinds| {
            known.operator.as_ref().map(|one| &one.object) == operator.as_ref().map(|one| &one.object)
        };
        match served.iter_mut().find(is_same) {
            Some(known) => known.kinds.push(kind),
            None => served.push(OperatorKinds { operator, kinds: vec![kind] }),
        }
    }

    let kind_row = |sheet: &mut Sheet, kind: &KindSummary| {
        let anchor = sheet.anchor(stamp(&kind.resource.kind), Row::Kind(kind.resource.clone()));
        (kind_cells(kind, verdict(kind), summaries, diagnosis), Some(anchor))
    };
    let mut rows: Vec<(Vec<Line>, Option<Anchor>)> = Vec::new();
    if !served.is_empty() {
        let titles = ["  OPERATOR, KIND", "COUNT", "HEALTH", "VERSION", ""];
        rows.push((titles.map(|title| Line::new(Role::Dim, title)).into(), None));
    }
    for OperatorKinds { operator, kinds } in served {
        rows.push(match operator {
            Ok(operator) => {
                let key = &operator.workload.key;
                (
                    operator_cells(operator, diagnosis, columns, now),
                    Some(sheet.anchor(stamp(key), Row::Operator(key.clone()))),
                )
            }
            Err(excuse) => (vec![Line::new(Role::Dim, format!("? {excuse}"))], None),
        });
        rows.extend(kinds.into_iter().map(|kind| kind_row(sheet, kind)));
    }
    for (folded, kinds) in folds {
        let (title, is_open) = sheet.fold(stamp(folded), Line::new(Role::Dim, folded.title(kinds.len())));
        let anchor = title.anchor.clone();
        rows.push((vec![title], anchor));
        rows.extend(kinds.into_iter().filter(|_| is_open).map(|kind| kind_row(sheet, kind)));
    }
    let (cells, anchors): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let widest = |column| if column == 0 { columns * 2 / 5 } else { columns / 5 };
    let mut lines = Line::table(cells, widest);
    lines.iter_mut().zip(anchors).for_each(|(line, anchor)| line.anchor = anchor);
    lines
}

/// A workload that is ready may still do no work, so it gets its tick only from a diagnosis.
fn operator_cells(operator: &Operator, diagnosis: Option<&Diagnosis>, columns: usize, now: Timestamp) -> Vec<Line> {
    let (workload, health) = (&operator.workload, &operator.health);
    let finding = diagnosis.and_then(|diagnosis| diagnosis.about(&workload.key));
    let (mark, role) = match finding {
        Some(finding) => (findings::mark(finding.severity), findings::role(finding.severity)),
        None if health.is_troubled() || diagnosis.is_some_and(|diagnosis| !diagnosis.loading) => {
            (tree::health_mark(workload), tree::role(health.state))
        }
        None => (Line::mark(State::Unreported), Role::Dim),
    };
    let doubt = if operator.sureness == Sureness::Guess { "?" } else { "" };
    let failing = if finding.is_some() { ", failing" } else { "" };
    let rollout = operator.last_rollout.map(|at| format!("rolled out {} ago", age(at, now)));
    let namespace = workload.namespace().filter(|_| columns > WIDE).map(|namespace| format!("in {namespace}"));
    let copies = (!operator.copies.is_empty()).then(|| format!("and {} more like it", operator.copies.len()));
    vec![
        mark.and(Role::Heading, workload.name()).and(Role::Dim, doubt),
        Line::blank(),
        Line::new(role, format!("{}{failing}", health.reason)),
        Line::new(Role::Plain, operator.version.as_deref().unwrap_or_default()),
        Line::new(Role::Dim, [rollout, namespace, copies].into_iter().flatten().collect::<Vec<_>>().join(", ")),
    ]
}

fn kind_cells(
    kind: &KindSummary,
    verdict: KindVerdict,
    summaries: &KindSummaries,
    diagnosis: Option<&Diagnosis>,
) -> Vec<Line> {
    let resource = &kind.resource;
    let (mark, count, health) = match &kind.held {
        None => (Line::new(Role::Plain, "  "), String::new(), Line::blank()),
        Some(held) => {
            let count = if held.gap.is_some() && held.count() == 0 { "?".to_owned() } else { held.count().to_string() };
            let (mark, health) = standing(held, verdict);
            let doubt = diagnosis.and_then(|found| findings::doubt(&found.report, &resource.kind, held.worst()));
            let mark = doubt.filter(|_| verdict.alarm.is_none()).unwrap_or(mark);
            (mark, count, Line::new(Role::Warning, if held.stale { "stale: " } else { "" }).then(health))
        }
    };
    vec![
        Line::new(Role::Plain, "  ").then(mark).and(Role::Plain, summaries.names.of(&resource.kind)),
        Line::new(Role::Plain, format!("{count:>5}")),
        health,
        Line::new(Role::Dim, resource.version()),
        match &kind.drift {
            Some(flag) => Line::new(Role::Warning, format!("drift: {flag}")),
            None => Line::new(Role::Dim, &resource.kind.group),
        },
    ]
}

/// A kind's mark, and its health in a word or two.
fn standing(held: &Held, verdict: KindVerdict) -> (Line, Line) {
    let (state, number) = held.tally.first().copied().unwrap_or((State::Unreported, 0));
    let is_proven = verdict.proven >= held.count();
    let mark = match verdict.alarm {
        Some(severity) => findings::mark(severity),
        None if held.worst() == State::Ready && !is_proven => Line::mark(State::Unreported),
        None => Line::mark(held.worst()),
    };
    let health = match (&held.gap, verdict.alarm) {
        (Some(gap), _) => Line::new(if *gap == Gap::Loading { Role::Dim } else { Role::Warning }, gap.word()),
        (None, _) if number == 0 => Line::blank(),
        (None, Some(severity)) if verdict.is_operator_down => Line::new(findings::role(severity), "operator down"),
        (None, Some(severity)) => {
            let failing = verdict.failing.max(if state == State::Failed { number } else { 0 }).min(held.count());
            Line::new(findings::role(severity), format!("{failing} failing"))
        }
        (None, None) if state > State::Ready => Line::new(tree::role(state), format!("{number} {}", state.word())),
        (None, None) if state == State::Ready && !is_proven => Line::new(Role::Dim, "says ready"),
        (None, None) => Line::new(Role::Dim, state.word()),
    };
    (mark, health)
}
