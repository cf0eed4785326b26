//! Pieces of the sentences in findings.

use crate::analysis::family::PodSecrets;
pub use crate::analysis::finding::listed;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::diagnose::Context;
use crate::analysis::diagnose::evidence::errors;
use crate::analysis::finding::{Evidence, Finding, ReadFrom, command};
use crate::analysis::logs::Logged;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, ObjectRef, age};
use crate::model::refusal::masked;
use crate::model::text::{Pattern, shortened};

/// The most bytes of a message in a sentence.
const LONGEST_QUOTE: usize = 400;

/// A path without the way to a Pod's spec, which a sentence can do without.
pub fn field(path: &FieldPath) -> String {
    let text = path.to_string();
    text.strip_prefix(".spec.template.spec.").map_or_else(|| text.clone(), str::to_owned)
}

pub fn value(value: Option<&Value>) -> String {
    value.map_or_else(|| "not set".to_owned(), |value| shortened(&value.to_string(), 120))
}

/// A status or event message, safe to show and on one line.
pub fn quoted(message: &str) -> String {
    shortened(&on_one_line(message), LONGEST_QUOTE)
}

/// Masked before anything is cut, since a Secret's data is known by the words that lead up to it.
fn on_one_line(message: &str) -> String {
    masked(message).split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}

/// What an object's status says: its reason, and its message if it has one.
pub fn status(object: &Object) -> String {
    let health = &object.health;
    if health.is_cut {
        let said = object.status().said;
        return statement(&said.reason, &said.message, LONGEST_QUOTE);
    }
    statement(&health.reason, health.message.as_deref().unwrap_or_default(), LONGEST_QUOTE)
}

/// A reason and its message, safe to show, on one line and in at most so many bytes.
pub fn statement(reason: &str, message: &str, limit: usize) -> String {
    let (reason, message) = (on_one_line(reason), on_one_line(message));
    if message.is_empty() || message == reason {
        return shortened(&reason, limit);
    }
    let reason = shortened(&reason, limit.saturating_sub(message.len() + 2).max(limit / 4));
    format!("{reason}: {}", shortened(&message, limit.saturating_sub(reason.len() + 2)))
}

/// ` 5m ago`, or nothing when the time is not known.
pub fn ago(context: &Context, time: Option<Timestamp>) -> String {
    time.map(|time| format!(" {} ago", age(time, context.view.now()))).unwrap_or_default()
}

/// An object's latest warnings that still hold.
pub fn warnings(context: &Context, object: &Object) -> Vec<Evidence> {
    let mut warnings = errors::warnings(context, object);
    warnings.truncate(2);
    for warning in warnings.iter_mut().filter(|_| object.kind().is_pod()) {
        warning.seen.said = quoted_from(context, object, &warning.seen.said);
    }
    warnings.iter().map(|warning| warning.evidence(context)).collect()
}

/// An error in a log, with how often and when.
pub fn logged(context: &Context, seen: &Logged<String>) -> Evidence {
    let times = if seen.count > 1 { format!("{} times", seen.count) } else { "once".to_owned() };
    let last = seen.last.map(|last| format!(", last{}", ago(context, Some(last)))).unwrap_or_default();
    Evidence::new(ReadFrom::Log, format!("{times}{last}: {}", quoted(&seen.said)))
}

/// For an object that is not at hand.
pub fn reference(context: &Context, key: &ObjectKey) -> ObjectRef {
    context.view.catalog().reference(key)
}

/// `kubectl VERB… kind/name -n namespace`.
pub fn kubectl(context: &Context, verb: &[&str], key: &ObjectKey) -> String {
    let kind = if key.kind.is_built_in() { key.kind.kind.to_string() } else { key.kind.to_string() };
    let target = format!("{}/{}", kind.to_lowercase(), key.name);
    command::kubectl(context.view, &[verb, &[target.as_str()]].concat(), key.namespace.as_deref())
}

/// Rules build their texts from clauses, any of which may come first or last.
pub fn punctuated(mut finding: Finding) -> Finding {
    static ENDS_IN_COMMAND: Pattern = Pattern::new(r"(?::|with) (?:HELM_DRIVER=\w+ )?(?:kubectl|helm) [^\n()]*$|[.}]$");
    // Any other first word may be a name.
    if finding.summary.starts_with("the ") || finding.summary.starts_with("a ") {
        finding.summary = capitalised(finding.summary);
    }
    if !finding.summary.ends_with('.') {
        finding.summary.push('.');
    }
    finding.next = capitalised(finding.next);
    // What is to be copied gets no full stop.
    if !ENDS_IN_COMMAND.is_in(&finding.next) {
        finding.next.push('.');
    }
    finding
}

pub fn capitalised(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// A value without the quotes of a string.
pub fn plain(shown: &Value) -> String {
    shown.as_str().map_or_else(|| value(Some(shown)), quoted)
}

/// What a Pod's container said, without the values of its Secrets. It is masked before it is cut.
pub fn quoted_from(context: &Context, pod: &Object, said: &str) -> String {
    quoted(&PodSecrets::of(context.view, pod).masked_for_quoting(said))
}
