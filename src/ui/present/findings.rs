//! Findings as lines: the cause, the chain that leads to it, the next step, and the evidence.

use super::{Anchor, Line, Role};
use crate::analysis::diagnose::operator::{Operator, Sureness};
use crate::analysis::diagnose::{Report, Verdict, faults};
use crate::analysis::finding::{Certainty, Finding, Severity};
use crate::model::object::{GroupKind, ObjectKey, State, age};

/// Labels stand in a column this wide, which leaves a narrow pane room for the text.
const LABEL: usize = 9;
const MOST_FIELDS: usize = 6;
const MOST_EFFECTS: usize = 6;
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

/// The verdict, the findings, and then the operator that they are about.
pub fn report(report: &Report, fix: Fixer, now: jiff::Timestamp) -> Vec<Line> {
    let mark = match report.verdict {
        Verdict::Settled => Line::mark(State::Ready),
        Verdict::UnderWay => Line::mark(State::Progressing),
        Verdict::Unknown => Line::mark(State::Unreported),
        // Each finding has a mark of its own.
        Verdict::Failing => Line::blank(),
    };
    let first = mark.and(Role::Strong, verdict(report)).hanging(2);
    // The cursor starts here, where keys should mean the first cause.
    let mut all = vec![if report.verdict == Verdict::Failing { first.at(Anchor::Item(0)) } else { first }];
    all.extend((!report.findings.is_empty()).then(Line::blank));
    all.extend(lines(&report.findings, fix));
    if let [operator] = report.operators.as_slice() {
        all.extend([Line::blank(), Line::new(Role::Dim, format!("Operator: {}", describe(operator, now))).hanging(2)]);
    }
    all.extend(explanation(report));
    all
}

pub fn verdict(report: &Report) -> String {
    let word = match report.verdict {
        Verdict::Settled => "Settled",
        Verdict::UnderWay => "Under way",
        Verdict::Failing => "Failing",
        Verdict::Unknown => "Unknown",
    };
    format!("{word}. {}", report.summary)
}

/// Each effect as a finding of its own. Its fix waits until its cause is mended.
pub(super) fn effects_in_full(report: &Report) -> impl Iterator<Item = Finding> {
    let effects = report.findings.iter().flat_map(|cause| cause.chain().skip(1));
    effects.map(|(_, effect)| Finding {
        fix: None,
        effects: Vec::new(),
        summary: format!("Effect: {}", effect.summary),
        ..effect.clone()
    })
}

/// Each effect in full, what each code means, and what was dismissed, if that was asked for.
fn explanation(report: &Report) -> Vec<Line> {
    let Some(dismissed) = &report.dismissed else { return Vec::new() };
    let is_shown = |code| report.findings.iter().flat_map(Finding::chain).any(|(_, finding)| finding.code == code);
    let mut lines = Vec::new();
    for effect in effects_in_full(report) {
        lines.extend([Line::blank()].into_iter().chain(one(&effect, Fixer::Command(""))));
    }
    for manual in faults::manuals().filter(|manual| is_shown(manual.code)) {
        let meaning = Line::new(Role::Strong, format!("{}: ", manual.code)).and(Role::Plain, manual.means);
        lines.extend([Line::blank(), meaning.hanging(2)]);
    }
    lines.extend([
        Line::blank(),
        Line::new(Role::Heading, if dismissed.is_empty() { "Nothing was dismissed." } else { "Dismissed" }),
    ]);
    for one in dismissed {
        lines.push(Line::new(Role::Plain, format!("  {}", one.what)).hanging(4));
        lines.push(Line::new(Role::Dim, format!("    because {}", one.why)).hanging(4));
    }
    lines
}

/// The objects on the way from the resource that is held up down to the cause. Empty if that is all one object.
fn path(cause: &Finding) -> Vec<String> {
    let (mut way, mut longest) = (Vec::new(), Vec::new());
    for (depth, finding) in cause.chain() {
        way.truncate(depth);
        way.push(finding);
        if way.len() > longest.len() {
            longest.clone_from(&way);
        }
    }
    let mut keys: Vec<_> = longest.iter().rev().map(|finding| finding.object.key()).collect();
    let held_up = cause.affects.first().filter(|resource| cause.is_alarm() && cause.holds_up(resource));
    match held_up.map(|resource| (resource, keys.iter().position(|key| key == resource))) {
        Some((_, Some(place))) => drop(keys.drain(..place)),
        Some((resource, None)) => keys.insert(0, resource.clone()),
        None => {}
    }
    keys.dedup();
    if keys.len() > 1 { keys.iter().map(ObjectKey::short).collect() } else { Vec::new() }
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
    let path = path(finding);
    section("Object", rows(Role::Plain, vec![finding.object.to_string()]));
    section("Chain", rows(Role::Plain, Vec::from_iter((!path.is_empty()).then(|| path.join(" → ")))));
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
        Fixer::Key(key) if finding.is_alarm() => Some((key, "shows what you can change from here".to_owned())),
        _ => None,
    };
    section(
        "Fix",
        offer.iter().map(|(how, what)| Line::new(Role::Hint, how).and(Role::Plain, format!(" {what}"))).collect(),
    );
    // After the next step, since they are long, and a small screen must show what to do.
    let effect = |(depth, effect): (usize, &Finding)| {
        Line::new(Role::Dim, format!("{}└ ", "  ".repeat(depth - 1))).and(Role::Plain, &effect.summary)
    };
    let mut effects: Vec<_> = finding.chain().skip(1).map(effect).collect();
    if effects.len() > MOST_EFFECTS {
        let more = effects.split_off(MOST_EFFECTS - 1).len();
        effects.push(Line::new(Role::Dim, format!("and {more} more")));
    }
    section("Effects", effects);
    section("Evidence", evidence.collect());
    section("Related", rows(Role::Plain, some_of(&finding.related, MOST_RELATED)));
    lines
}
