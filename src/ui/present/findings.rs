//! Findings as lines: the cause, the chain from the resource down to it, the next step, and the evidence.

use std::collections::BTreeMap;

use super::tree::KindNames;
use super::{Anchor, Line, Role, count};
use crate::analysis::diagnose::operator::{Operator, Sureness};
use crate::analysis::diagnose::{Report, Verdict, faults};
use crate::analysis::finding::{Certainty, Finding, Severity, listed};
use crate::analysis::store::Unchecked;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, State, age};

/// Labels stand in a column this wide, which leaves a narrow pane room for the text.
const LABEL: usize = 9;
const MOST_FIELDS: usize = 6;
const MOST_EFFECTS: usize = 6;
const MOST_RELATED: usize = 4;
const MOST_EVIDENCE_LINES: usize = 12;

/// In bytes. A step of a chain that says more is cut, and stands whole among the effects.
const LONGEST_STEP: usize = 190;
/// In bytes, for all that is listed of what was not checked.
const LONGEST_UNCHECKED: usize = 120;

/// The mark of a severity, and a space.
pub fn mark(severity: Severity) -> Line {
    match severity {
        Severity::Error => Line::new(Role::Error, "✗ "),
        Severity::Warning => Line::new(Role::Warning, "! "),
        Severity::Info => Line::new(Role::Info, "i "),
    }
}

pub fn role(severity: Severity) -> Role {
    match severity {
        Severity::Error => Role::Error,
        Severity::Warning => Role::Warning,
        Severity::Info => Role::Info,
    }
}

/// What follows an object's name, so that a sentence which begins with that name does not repeat it.
pub fn said_of(key: &ObjectKey, sentence: &str) -> String {
    let rest = [key.short(), key.to_string()].into_iter().find_map(|name| sentence.strip_prefix(&format!("{name} ")));
    rest.map_or_else(|| format!(": {sentence}"), |rest| format!(" {rest}"))
}

/// One sentence for what was not checked, if that is too much to list.
pub fn unchecked_in_brief(entries: &[Unchecked]) -> Option<Line> {
    let mut reasons: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        reasons.entry(entry.why.split(':').next().unwrap_or_default()).or_default().push(&entry.what);
    }
    let part = |(why, all): (&&str, &Vec<&String>)| match all.as_slice() {
        [one] if one.len() <= LONGEST_UNCHECKED / 3 => format!("{one} ({why})"),
        all => format!("{} ({why})", count(all.len(), "item")),
    };
    let text = format!("Not checked: {}.", listed(reasons.iter().map(part)));
    let length: usize = entries.iter().map(|entry| entry.what.len() + entry.why.len()).sum();
    (entries.len() > 2 || length > LONGEST_UNCHECKED).then(|| Line::new(Role::Dim, text))
}

/// What was not checked, behind a line that opens if it is much.
pub fn unchecked_fold(entries: &[Unchecked], is_open: bool, anchor: Anchor) -> Vec<Line> {
    let Some(brief) = unchecked_in_brief(entries) else { return super::unchecked(entries) };
    let entry = |entry: &Unchecked| Line::new(Role::Dim, format!("  {} ({})", entry.what, entry.why)).hanging(4);
    let title = Line::fold(is_open).then(brief).hanging(2).at(anchor);
    [title].into_iter().chain(entries.iter().filter(|_| is_open).map(entry)).collect()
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
pub fn lines(findings: &[Finding], fix: Fixer, kinds: &KindNames) -> Vec<Line> {
    lines_from(findings, 0, fix, kinds)
}

fn lines_from(findings: &[Finding], first: usize, fix: Fixer, kinds: &KindNames) -> Vec<Line> {
    let mut ordered: Vec<_> = findings.iter().enumerate().collect();
    ordered.sort_by_key(|(index, _)| *index != first);
    let mut lines = Vec::new();
    for (index, finding) in ordered {
        lines.extend((!lines.is_empty()).then(Line::blank));
        lines.extend(one(finding, fix, kinds).into_iter().map(|line| line.at(Anchor::Item(index))));
    }
    lines
}

pub fn verdict_line(report: &Report) -> Line {
    let mark = match report.verdict {
        Verdict::Settled => Line::mark(State::Ready),
        Verdict::UnderWay => Line::mark(State::Progressing),
        Verdict::Unknown => Line::mark(State::Unreported),
        // Each finding has a mark of its own.
        Verdict::Failing => Line::blank(),
    };
    mark.and(Role::Strong, verdict(report)).hanging(2)
}

/// The verdict, the findings, and then the operator that they are about.
pub fn report(report: &Report, fix: Fixer, kinds: &KindNames, now: jiff::Timestamp) -> Vec<Line> {
    report_from(report, 0, fix, kinds, now)
}

/// As [`report`], with the finding at `first` before the others.
pub fn report_from(report: &Report, first: usize, fix: Fixer, kinds: &KindNames, now: jiff::Timestamp) -> Vec<Line> {
    let verdict = verdict_line(report);
    // The cursor starts here, where keys should mean the first cause.
    let mut all = vec![if report.verdict == Verdict::Failing { verdict.at(Anchor::Item(first)) } else { verdict }];
    all.extend((!report.findings.is_empty()).then(Line::blank));
    all.extend(lines_from(&report.findings, first, fix, kinds));
    if let [operator] = report.operators.as_slice() {
        all.extend([Line::blank(), Line::new(Role::Dim, format!("Operator: {}", describe(operator, now))).hanging(2)]);
    }
    all.extend(explanation(report, kinds));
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
fn explanation(report: &Report, kinds: &KindNames) -> Vec<Line> {
    let Some(dismissed) = &report.dismissed else { return Vec::new() };
    let is_shown = |code| report.findings.iter().flat_map(Finding::chain).any(|(_, finding)| finding.code == code);
    let mut lines = Vec::new();
    for effect in effects_in_full(report) {
        lines.extend([Line::blank()].into_iter().chain(one(&effect, Fixer::Command(""), kinds)));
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

/// The objects on the way from the resource that is held up down to the cause, each with what was found about it.
pub fn path(cause: &Finding) -> Vec<(ObjectKey, Option<&Finding>)> {
    let (mut way, mut longest) = (Vec::new(), Vec::new());
    for (depth, finding) in cause.chain() {
        way.truncate(depth);
        way.push(finding);
        if way.len() > longest.len() {
            longest.clone_from(&way);
        }
    }
    let mut steps: Vec<_> = longest.into_iter().map(|finding| (finding.object.key(), Some(finding))).collect();
    steps.dedup_by(|later, first| later.0 == first.0);
    let has_resource = steps.iter().any(|(key, _)| !key.kind.is_built_in());
    let is_held_up = |resource: &&ObjectKey| cause.is_alarm() && (!has_resource || cause.holds_up(resource));
    if let Some(resource) = cause.affects.first().filter(is_held_up)
        && steps.iter().all(|(key, _)| key != resource)
    {
        steps.push((resource.clone(), None));
    }
    steps.reverse();
    steps
}

/// A row for each step of a [`path`]. The last is the cause, of which all is said already.
fn chain(steps: &[(ObjectKey, Option<&Finding>)], kinds: &KindNames) -> Vec<Line> {
    let row = |(at, (key, found)): (usize, &(ObjectKey, Option<&Finding>))| {
        let said = found.filter(|_| at + 1 < steps.len()).map(|effect| said_of(key, &effect.summary));
        let mut said = said.unwrap_or_default();
        if said.len() > LONGEST_STEP {
            let start = said.get(..said.floor_char_boundary(LONGEST_STEP * 2 / 3)).unwrap_or_default();
            said = format!("{} …", start.rsplit_once(' ').map_or(start, |(words, _)| words));
        }
        let namespace = key.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let name = format!("{} {namespace}{}", kinds.of(&key.kind), key.name);
        let line = Line::new(Role::Dim, if at == 0 { "" } else { "→ " }).and(Role::Plain, name);
        line.and(Role::Dim, said).hanging(2)
    };
    steps.iter().enumerate().map(row).collect()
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

fn one(finding: &Finding, fix: Fixer, kinds: &KindNames) -> Vec<Line> {
    let mut lines = vec![
        mark(finding.severity).and(Role::Strong, &finding.summary).hanging(2),
        Line::new(Role::Dim, format!("  {}", classification(finding))).hanging(2),
    ];
    let mut section = |label: &str, rows: Vec<Line>| {
        for (index, row) in rows.into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            let hang = LABEL + 2 + row.hang.unwrap_or(0);
            lines.push(Line::new(Role::Dim, format!("  {label:LABEL$}")).then(row).hanging(hang));
        }
    };
    let rows = |role, texts: Vec<String>| texts.into_iter().map(|text| Line::new(role, text)).collect();
    let path = path(finding);
    section(if path.len() > 1 { "Chain" } else { "Object" }, chain(&path, kinds));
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
    section("Evidence", evidence.collect());
    section("Fields", rows(Role::Key, some_of(&finding.fields, MOST_FIELDS)));
    let is_in_chain = |effect: &Finding| {
        let mut steps = path.iter().filter(|(_, step)| step.is_some_and(|step| std::ptr::eq(step, effect)));
        steps.any(|(key, _)| said_of(key, &effect.summary).len() <= LONGEST_STEP)
    };
    let effects = finding.chain().skip(1).filter(|(_, effect)| !is_in_chain(effect));
    let mut effects: Vec<_> = effects.map(|(_, effect)| Line::new(Role::Plain, &effect.summary).hanging(2)).collect();
    if effects.len() > MOST_EFFECTS {
        let more = effects.split_off(MOST_EFFECTS - 1).len();
        effects.push(Line::new(Role::Dim, format!("and {more} more")));
    }
    section("Effects", effects);
    let is_aside = |object: &&ObjectRef| path.iter().all(|(key, _)| *key != object.key());
    let related: Vec<_> = finding.related.iter().filter(is_aside).collect();
    section("Related", rows(Role::Plain, some_of(&related, MOST_RELATED)));
    lines
}
