//! Findings as lines: the cause, the next step, and the evidence.

use super::{Anchor, Line, Role};
use crate::analysis::diagnose::Report;
use crate::analysis::diagnose::operator::{Operator, Sureness};
use crate::analysis::finding::{Certainty, Code, Finding, Severity};
use crate::model::object::{GroupKind, State, age};

/// Labels stand in a column this wide, which leaves a narrow pane room for the text.
const LABEL: usize = 9;
const MOST_FIELDS: usize = 6;
const MOST_RELATED: usize = 4;
const MOST_EVIDENCE_LINES: usize = 12;

/// The mark of a severity, and a space.
pub fn mark(severity: Severity) -> Line {
    match severity {
        Severity::Error => Line::new(Role::Error, "✗ "),
        Severity::Warning => Line::new(Role::Warning, "! "),
        Severity::Info => Line::new(Role::Info, "i "),
    }
}

/// What stands in place of a tick that nothing proves. A mark of trouble says more than a doubt, and stays.
pub fn doubt(report: &Report, kind: &GroupKind, state: State) -> Option<Line> {
    let finding = report.outages.doubted.get(kind).filter(|_| state == State::Ready)?;
    Some(if finding.is_some() { mark(Severity::Info) } else { Line::mark(State::Unreported) })
}

/// How the admin asks for a fix.
#[derive(Clone, Copy)]
pub enum Fixer<'a> {
    Key(&'a str),
    Command(&'a str),
}

/// Every line of a finding is anchored to its index.
pub fn lines(findings: &[Finding], fix: Fixer) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        lines.extend((index > 0).then(Line::blank));
        lines.extend(one(finding, fix).into_iter().map(|line| line.at(Anchor::Item(index))));
    }
    lines
}

/// The findings, or the word that there are none, and then whom the verdict is about.
pub fn report(report: &Report, fix: Fixer, now: jiff::Timestamp) -> Vec<Line> {
    let mut all = Vec::new();
    if !report.findings.iter().any(Finding::is_alarm) {
        let is_clean =
            !lacks_operator(report) && report.unchecked.is_empty() && report.absent.is_none() && report.checked > 0;
        let (role, mark) = if is_clean { (Role::Good, "✓ ") } else { (Role::Dim, "· ") };
        all.push(Line::new(role, mark).and(Role::Strong, verdict(report)).hanging(2));
        all.extend((!report.findings.is_empty()).then(Line::blank));
    }
    all.extend(lines(&report.findings, fix));
    if let [operator] = report.operators.as_slice() {
        all.extend([Line::blank(), Line::new(Role::Dim, format!("Operator: {}", describe(operator, now))).hanging(2)]);
    }
    all
}

/// What to say when there is no warning or error.
pub fn verdict(report: &Report) -> String {
    let but = if lacks_operator(report) {
        ", but an operator does not seem to run"
    } else if !report.unchecked.is_empty() {
        ", but not everything could be checked"
    } else {
        ""
    };
    match (&report.absent, report.checked) {
        (Some(key), _) => format!("{key} does not exist."),
        (None, 0) => format!("There is nothing here to judge{but}."),
        (None, checked) => format!("No fault found in {}{but}.", super::count(checked, "object")),
    }
}

fn lacks_operator(report: &Report) -> bool {
    report.findings.iter().any(|finding| finding.code == Code::OperatorDown)
}

pub(super) fn describe(operator: &Operator, now: jiff::Timestamp) -> String {
    let doubt = match operator.sureness {
        Sureness::Sure => "",
        Sureness::Likely => "probably ",
        Sureness::Guess => "perhaps ",
    };
    let version = operator.version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    let rollout = operator.last_rollout.map(|at| format!(", rolled out {} ago", age(at, now))).unwrap_or_default();
    format!("{doubt}{}{version}, {}{rollout}", operator.object, operator.health.reason)
}

pub(super) fn classification(finding: &Finding) -> String {
    let severity = format!("{:?}", finding.severity).to_lowercase();
    let certainty = if finding.certainty == Certainty::Inferred { "inferred" } else { "observed" };
    format!("{}, {severity}, {certainty}", finding.code)
}

/// The first few, and how many more.
pub(super) fn some_of<T: ToString>(all: &[T], most: usize) -> Vec<String> {
    let shown = if all.len() > most { most.saturating_sub(1) } else { most };
    let more = (all.len() > shown).then(|| format!("and {} more", all.len() - shown));
    all.iter().take(shown).map(T::to_string).chain(more).collect()
}

fn one(finding: &Finding, fix: Fixer) -> Vec<Line> {
    let mut lines = vec![
        mark(finding.severity).and(Role::Strong, &finding.summary).hanging(2),
        Line::new(Role::Dim, format!("  {}", classification(finding))).hanging(2),
    ];
    let mut section = |label: &str, rows: Vec<Line>| {
        for (index, row) in rows.into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            lines.push(Line::new(Role::Dim, format!("  {label:LABEL$}")).then(row).hanging(LABEL + 2));
        }
    };
    let rows = |role, texts: Vec<String>| texts.into_iter().map(|text| Line::new(role, text)).collect();
    section("Object", rows(Role::Plain, vec![finding.object.to_string()]));
    section("Fields", rows(Role::Key, some_of(&finding.fields, MOST_FIELDS)));
    let evidence = finding.evidence.iter().flat_map(|evidence| {
        let texts = some_of(&evidence.text.lines().collect::<Vec<_>>(), MOST_EVIDENCE_LINES).into_iter().enumerate();
        texts.map(|(index, text)| match text.chars().next() {
            _ if index == 0 => Line::new(Role::Dim, format!("{}: ", evidence.source)).and(Role::Plain, text),
            Some('-') => Line::new(Role::Removed, text),
            Some('+') => Line::new(Role::Added, text),
            _ => Line::new(Role::Plain, text),
        })
    });
    section("Next", finding.next.lines().map(|text| Line::new(Role::Plain, text)).collect());
    let offer = match fix {
        Fixer::Key(how) | Fixer::Command(how) if finding.fix.is_some() => {
            Some((how, "shows a repair to review".to_owned()))
        }
        Fixer::Key(key) if finding.is_fixed_by_hand() => {
            Some((key, format!("edits {}, and sends only your change", finding.object.key().short())))
        }
        _ => None,
    };
    section(
        "Fix",
        offer.iter().map(|(how, what)| Line::new(Role::Hint, how).and(Role::Plain, format!(" {what}"))).collect(),
    );
    // After the next step, since it is long, and a small screen must show what to do.
    section("Evidence", evidence.collect());
    section("Related", rows(Role::Plain, some_of(&finding.related, MOST_RELATED)));
    lines
}
