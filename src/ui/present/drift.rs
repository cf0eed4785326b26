//! CRD drift as lines: the versions, the findings, and what an incoming CRD changes.

use std::collections::BTreeMap;

use super::findings::Fixer;
use super::tree::KindNames;
use super::{Line, Role, count, findings, width};
use crate::analysis::diagnose::crds::{CrdReport, CrdSurvey};
use crate::analysis::drift::Incoming;
use crate::analysis::finding::{Finding, Severity};
use crate::model::schema::{Aspect, Compatibility, Conversion, Crd, CrdVersion, SchemaChange};

/// How many rows of breaking changes a folded comparison has.
const MOST_ROWS: usize = 12;
/// How many columns such a row gives to a long rule or pattern.
const MOST_DETAIL: usize = 90;

/// One CRD, for its tab. `unfolded` lists every change.
pub fn report(report: &CrdReport, unfolded: bool, fix: Fixer) -> Vec<Line> {
    let is_judged = report.installed.is_some() && report.gap.is_none();
    let verdict = verdict(&report.findings, is_judged && report.unchecked.is_empty(), fix);
    paragraphs([definition(report), verdict, comparisons(report, unfolded), super::unchecked(&report.unchecked)])
}

/// The findings, and then each CRD in full.
pub fn detailed(survey: &CrdSurvey, unfolded: bool, fix: Fixer) -> Vec<Line> {
    let crds = survey.crds.iter().map(|report| [definition(report), comparisons(report, unfolded)].concat());
    paragraphs([verdict(&survey.findings, survey.unchecked.is_empty(), fix)].into_iter().chain(crds))
}

/// A row for each CRD, and then the findings.
pub fn overview(survey: &CrdSurvey, fix: Fixer) -> Vec<Line> {
    if survey.crds.is_empty() {
        return vec![Line::new(Role::Plain, "No CRDs found.")];
    }
    let head = ["  NAME", "SERVED", "STORAGE", "RESOURCES", "DRIFT"].map(|title| Line::new(Role::Dim, title));
    let rows = survey.crds.iter().map(|report| {
        let crd = report.installed.as_deref();
        let served: Vec<_> = crd.iter().flat_map(|crd| crd.served_versions()).map(|it| &*it.name).collect();
        let mut codes: Vec<_> = report.findings.iter().map(|finding| finding.code.to_string()).collect();
        codes.sort();
        codes.dedup();
        [
            mark(report).and(Role::Plain, &report.name),
            Line::new(Role::Plain, served.join(", ")),
            Line::new(Role::Plain, crd.and_then(Crd::storage_version).map_or("?", |version| &version.name)),
            Line::new(
                Role::Plain,
                report.gap.as_ref().map_or_else(|| report.resources.to_string(), |gap| gap.word().into()),
            ),
            Line::new(Role::Warning, codes.join(", ")),
        ]
    });
    let table = table([head].into_iter().chain(rows).collect());
    paragraphs([table, verdict(&survey.findings, survey.unchecked.is_empty(), fix)])
}

pub(super) fn paragraphs(paragraphs: impl IntoIterator<Item = Vec<Line>>) -> Vec<Line> {
    paragraphs.into_iter().filter(|lines| !lines.is_empty()).collect::<Vec<_>>().join(&Line::blank())
}

fn table<const N: usize>(rows: Vec<[Line; N]>) -> Vec<Line> {
    let widths: Vec<_> =
        (0..N).map(|at| rows.iter().filter_map(|row| row.get(at)).map(Line::width).max().unwrap_or(0)).collect();
    let line = |row: [Line; N]| {
        let (mut line, mut column) = (Line::blank(), 0);
        for (cell, width) in row.into_iter().zip(&widths) {
            if cell.width() > 0 {
                let padding = " ".repeat(column - line.width().min(column));
                line = line.and(Role::Plain, padding).then(cell);
            }
            column += width + 2;
        }
        line
    };
    rows.into_iter().map(line).collect()
}

fn verdict(found: &[Finding], is_complete: bool, fix: Fixer) -> Vec<Line> {
    match (found, is_complete) {
        ([], true) => vec![Line::new(Role::Good, "✓ ").and(Role::Strong, "No drift found.")],
        ([], false) => vec![Line::new(Role::Dim, "· ").and(Role::Strong, "No drift found in what could be checked.")],
        // The name of a CRD holds its group.
        _ => findings::lines(found, fix, &KindNames::default()),
    }
}

fn mark(report: &CrdReport) -> Line {
    match report.findings.iter().map(|finding| finding.severity).max() {
        Some(worst) if worst > Severity::Info => findings::mark(worst),
        _ if report.gap.is_some() || report.installed.is_none() => Line::new(Role::Dim, "· "),
        _ => Line::new(Role::Good, "✓ "),
    }
}

fn definition(report: &CrdReport) -> Vec<Line> {
    let title = mark(report).and(Role::Heading, &report.name);
    let Some(crd) = &report.installed else {
        let state = report.gap.as_ref().map_or_else(|| "not installed".to_owned(), ToString::to_string);
        return vec![title.and(Role::Dim, format!("  {state}")).hanging(2)];
    };
    let others = report.gap.as_ref().map(|gap| format!(" (others: {})", gap.word())).unwrap_or_default();
    let title = title.and(Role::Dim, format!("  {} checked{others}", count(report.resources, "resource")));
    let row = |name: &str, roles: Line| {
        let managers: Vec<_> = report.managers.get(name).into_iter().flatten().collect();
        let written = if managers.is_empty() {
            String::new()
        } else {
            format!("written by {}", findings::some_of(&managers, 4).join(", "))
        };
        [Line::new(Role::Key, format!("  {name}")), roles, Line::new(Role::Dim, written)]
    };
    let defined = crd.versions.iter().map(|version| row(&version.name, roles(crd, version)));
    let gone = report.managers.keys().filter(|name| crd.version(name).is_none());
    let gone =
        gone.map(|name| row(name, Line::new(Role::Error, if report.is_whole { "removed" } else { "not served" })));
    let mut lines = vec![title.hanging(2)];
    lines.extend(table(defined.chain(gone).collect()).into_iter().map(|line| line.hanging(4)));
    if !report.is_whole {
        lines.push(
            Line::new(Role::Dim, "  From OpenAPI: the CRD itself cannot be read, so its storage is unknown").hanging(2),
        );
    } else if crd.conversion != Conversion::None {
        lines.push(Line::new(Role::Dim, format!("  Converted by {}", crd.conversion)).hanging(2));
    }
    lines
}

fn roles(crd: &Crd, version: &CrdVersion) -> Line {
    let mut line = if version.served { Line::new(Role::Plain, "served") } else { Line::new(Role::Dim, "not served") };
    for (applies, role, word) in [
        (version.storage, Role::Good, "storage"),
        (crd.old_stored_versions().any(|name| name == version.name), Role::Warning, "still stored"),
        (version.deprecated, Role::Warning, "deprecated"),
    ] {
        if applies {
            line = line.and(Role::Plain, ", ").and(role, word);
        }
    }
    line
}

fn comparisons(report: &CrdReport, unfolded: bool) -> Vec<Line> {
    let comparison = |incoming: &Incoming| match report.installed {
        Some(_) => comparison(incoming, unfolded),
        None => vec![Line::new(Role::Dim, format!("  Defined in {}", incoming.source)).hanging(2)],
    };
    report.incoming.iter().flat_map(comparison).collect()
}

fn comparison(incoming: &Incoming, unfolded: bool) -> Vec<Line> {
    let (changes, has_versions) = (&incoming.changes, incoming.crd.versions.len() > 1);
    let head = Line::new(Role::Strong, format!("  Against {}: ", incoming.source)).and(Role::Plain, tally(changes));
    let rows = match unfolded {
        true => changes.iter().map(|change| row(change, None, has_versions)).collect(),
        false => folded(changes, has_versions),
    };
    [vec![head.hanging(4)], rows].concat()
}

pub(super) fn tally(changes: &[SchemaChange]) -> String {
    if changes.is_empty() {
        return "no change".to_owned();
    }
    let breaking = changes.iter().filter(|change| change.effect == Compatibility::Breaking).count();
    let described = changes.iter().filter(|change| change.aspect == Aspect::Description).count();
    let descriptions = if described > 0 { format!(", {}", count(described, "description")) } else { String::new() };
    format!("{breaking} breaking, {} safe{descriptions}", changes.len() - breaking - described)
}

/// The breaking changes, in a few rows.
pub(super) fn folded(changes: &[SchemaChange], has_versions: bool) -> Vec<Line> {
    let breaking: Vec<_> = changes.iter().filter(|change| change.effect == Compatibility::Breaking).collect();
    let groups = grouped(&breaking);
    let rows = groups.iter().take(MOST_ROWS).map(|(change, alike)| row(change, Some(*alike), has_versions));
    let hidden: usize = groups.iter().skip(MOST_ROWS).map(|(_, alike)| alike + 1).sum();
    let more = (hidden > 0).then(|| Line::new(Role::Dim, format!("    and {}", count(hidden, "more breaking change"))));
    rows.chain(more).collect()
}

/// The first of each run of like changes, and how many follow it. The more there are, the looser the likeness.
fn grouped<'a>(changes: &[&'a SchemaChange]) -> Vec<(&'a SchemaChange, usize)> {
    let group = |by_detail: bool| {
        let mut groups: BTreeMap<_, (&SchemaChange, usize)> = BTreeMap::new();
        for change in changes {
            let detail = (by_detail || change.aspect <= Aspect::Type).then_some(&change.detail);
            let key = (change.aspect, &change.version, detail);
            groups.entry(key).and_modify(|(_, alike)| *alike += 1).or_insert((change, 0));
        }
        groups.into_values().collect::<Vec<_>>()
    };
    if changes.len() <= MOST_ROWS {
        return changes.iter().map(|change| (*change, 0)).collect();
    }
    Some(group(true)).filter(|groups| groups.len() <= MOST_ROWS).unwrap_or_else(|| group(false))
}

/// In a folded comparison, `alike` is how many other changes the row stands for.
fn row(change: &SchemaChange, alike: Option<usize>, has_versions: bool) -> Line {
    let (role, word) =
        if change.effect == Compatibility::Breaking { (Role::Removed, "breaking") } else { (Role::Dim, "safe") };
    // A folded comparison shows breaking changes only, and needs the room.
    let label = if alike.is_some() { "    ! ".to_owned() } else { format!("    {word:10}") };
    let version = change.version.as_ref().filter(|_| has_versions || change.path.is_none());
    let mut line = Line::new(role, &label).and(Role::Plain, version.map(|name| format!("{name} ")).unwrap_or_default());
    if let Some(path) = &change.path {
        line.push(Role::Key, format!("{path} "));
    }
    line = line
        .then(Line::new(Role::Plain, &change.detail).window(0, if alike.is_some() { MOST_DETAIL } else { usize::MAX }));
    if let Some(alike @ 1..) = alike {
        line.push(Role::Dim, format!(" (+{alike} alike)"));
    }
    line.hanging(width(&label))
}
