//! Findings as a report to paste into a ticket. Cluster text stays text: it cannot link, mention or format.
//! Credentials in it are masked.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::findings::{classification, describe, effects_in_full, some_of, verdict};
use super::{Line, Role};
use crate::analysis::desired::Manifests;
use crate::analysis::diagnose::Report;
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::store::{Unchecked, View};
use crate::model::object::{Credentials, Object};

const MOST_LISTED: usize = 30;
/// Bounds the requests that a report adds to a survey.
const MOST_FAMILIES: usize = 25;

/// The objects whose credentials these findings may quote without a key. A diagnosis need not have read them.
pub fn sources(view: &View, findings: &[Finding]) -> Vec<Arc<Object>> {
    let named = findings.iter().flat_map(|finding| finding.related.iter().chain([&finding.object]));
    let namespaces: BTreeSet<_> = named.filter_map(|object| object.key().namespace).collect();
    let keys = findings.iter().map(|finding| finding.object.key());
    let mut objects: Vec<_> = namespaces.iter().flat_map(|namespace| view.secrets(Some(namespace))).collect();
    // Some may get a Secret, but not list them.
    for key in keys.filter(|key| key.namespace.is_some() || !key.kind.is_built_in()).take(MOST_FAMILIES) {
        objects.extend(Family::of(view, &key).objects().cloned());
    }
    objects
}

/// Adds those of the [`sources`] and the manifests to the credentials that a store holds.
pub fn credentials(mut held: Credentials, sources: &[Arc<Object>], manifests: &Manifests) -> Credentials {
    sources.iter().for_each(|object| held.learn_object(object));
    manifests.iter().for_each(|manifest| held.learn((*manifest.value).clone()));
    held
}

/// A diagnosis, with its operators. `credentials` has learnt those of the objects that it was made from.
pub fn report(title: &str, report: &Report, now: Timestamp, mut credentials: Credentials) -> Vec<Line> {
    let mut blocks = vec![format!("# {}", prose(title)), format!("As of {now:.0}.")];
    let effects = report.dismissed.iter().flat_map(|_| effects_in_full(report));
    let numbered = numbered(&report.findings.iter().cloned().chain(effects).collect::<Vec<_>>(), &mut credentials);
    blocks.push(prose(&credentials.masked_sentence(&verdict(report), &[])));
    blocks.extend(numbered);
    blocks.extend(list("Operators", report.operators.iter().map(|operator| describe(operator, now)), &mut credentials));
    let dismissed = report.dismissed.iter().flatten().map(|one| format!("{} (because {})", one.what, one.why));
    blocks.extend(list("Dismissed", dismissed, &mut credentials));
    finish(blocks, &report.unchecked, &mut credentials)
}

pub fn findings(title: &str, findings: &[Finding], unchecked: &[Unchecked], mut credentials: Credentials) -> Vec<Line> {
    let mut blocks = vec![format!("# {}", prose(title))];
    blocks.extend(findings.is_empty().then(|| "No findings.".to_owned()));
    blocks.extend(numbered(findings, &mut credentials));
    finish(blocks, unchecked, &mut credentials)
}

fn finish(mut blocks: Vec<String>, unchecked: &[Unchecked], credentials: &mut Credentials) -> Vec<Line> {
    let entries = unchecked.iter().map(|entry| format!("{} ({})", entry.what, entry.why));
    blocks.extend(list("Not checked", entries, credentials));
    blocks.join("\n\n").split('\n').map(|text| Line::new(Role::Plain, text)).collect()
}

fn list(heading: &str, items: impl Iterator<Item = String>, credentials: &mut Credentials) -> Vec<String> {
    let items: Vec<_> = items.map(|item| format!("- {}", prose(&credentials.masked_sentence(&item, &[])))).collect();
    if items.is_empty() { Vec::new() } else { vec![format!("## {heading}"), items.join("\n")] }
}

fn numbered(findings: &[Finding], credentials: &mut Credentials) -> Vec<String> {
    for (_, finding) in findings.iter().flat_map(Finding::chain) {
        finding.related.iter().chain([&finding.object]).for_each(|object| credentials.spare(&object.name));
        finding.managers.iter().for_each(|manager| credentials.spare(manager));
        finding.evidence.iter().for_each(|evidence| credentials.learn_text(&evidence.text));
    }
    findings.iter().enumerate().flat_map(|(index, finding)| one(index + 1, finding, credentials)).collect()
}

fn one(number: usize, finding: &Finding, credentials: &mut Credentials) -> Vec<String> {
    let fields: Vec<_> = finding.fields.iter().map(ToString::to_string).collect();
    let listed = some_of(&finding.fields, MOST_LISTED);
    let is_custom = !finding.object.key().kind.is_built_in();
    let facts = [
        ("Object", vec![finding.object.to_string()]),
        ("API version", is_custom.then(|| finding.object.api_version.to_string()).into_iter().collect()),
        ("Fields", listed.iter().map(|field| credentials.masked(field).into_owned()).collect()),
        ("Managers", finding.managers.clone()),
        ("Related", some_of(&finding.related, MOST_LISTED)),
    ];
    let facts = facts.into_iter().filter(|(_, values)| !values.is_empty()).map(|(label, values)| {
        format!("- {label}: {}", values.iter().map(|value| code(value)).collect::<Vec<_>>().join(", "))
    });
    let mut safe = |text: &str| credentials.masked_sentence(text, &fields);
    let mut blocks = vec![
        format!("## {number}. {}", classification(finding)),
        prose(&safe(&finding.summary)),
        facts.collect::<Vec<_>>().join("\n"),
    ];
    if !finding.evidence.is_empty() {
        let lines: Vec<_> = finding.evidence.iter().map(|one| format!("{}: {}", one.source, safe(&one.text))).collect();
        let text = lines.join("\n");
        let fence = fence(&text, 3);
        blocks.push(format!("{fence}text\n{text}\n{fence}"));
    }
    let effect =
        |(depth, effect): (usize, &Finding)| format!("{}- {}", "  ".repeat(depth - 1), prose(&safe(&effect.summary)));
    let mut effects: Vec<_> = finding.chain().skip(1).map(effect).collect();
    if effects.len() > MOST_LISTED {
        let more = effects.split_off(MOST_LISTED).len();
        effects.push(format!("- and {more} more"));
    }
    if !effects.is_empty() {
        blocks.extend(["**Effects:**".to_owned(), effects.join("\n")]);
    }
    blocks.push(format!("**Next:** {}", prose(&safe(&finding.next))));

    blocks
}

/// Longer than any run of backticks in the text, so that the text cannot end it.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let (text, fence) = (text.replace('\n', " "), fence(text, 1));
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Trackers link mentions, issue numbers and addresses even when they are escaped, but never in code.
fn prose(text: &str) -> String {
    let word = |(index, word): (usize, &str)| {
        let starts_block = index == 0 && !word.starts_with(char::is_alphabetic);
        let is_special =
            word.contains(|c| "\\`*_[]<>&|~#@$!".contains(c)) || word.contains("://") || word.contains("www.");
        if starts_block || is_special { code(word) } else { word.to_owned() }
    };
    let mut words: Vec<String> = Vec::new();
    for next in text.split_whitespace() {
        match words.last_mut().filter(|last| last.ends_with("<masked")) {
            Some(mask) => *mask = format!("{mask} {next}"),
            None => words.push(next.to_owned()),
        }
    }
    words.iter().map(String::as_str).enumerate().map(word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::finding::{Code, Evidence, ReadFrom, Severity};
    use crate::model::object::{GroupKind, ObjectKey, ObjectRef};

    #[test]
    fn cluster_text_cannot_format_link_or_leave_its_block() {
        let object = ObjectRef::new(&ObjectKey::new(GroupKind::core("Pod"), Some("a"), "b`c"), "v1");
        let summary = "- [x](http://e.example) <img>\n# tell @all".to_owned();
        let finding = Finding {
            evidence: vec![Evidence::new(ReadFrom::Log, "one\n```\n\x1b[2J")],
            ..Finding::new(Code("paused"), Severity::Warning, object, summary, "Wait.".to_owned())
        };
        let lines: Vec<_> =
            findings("Report", &[finding], &[], Credentials::default()).iter().map(Line::to_string).collect();
        let body = [
            "`-` `[x](http://e.example)` `<img>` `#` tell `@all`",
            "",
            "- Object: `` Pod a/b`c ``",
            "",
            "````text",
            "log: one",
            "```",
            r"\u{1b}[2J",
            "````",
        ];
        assert_eq!(lines[4..13], body);
    }
}
