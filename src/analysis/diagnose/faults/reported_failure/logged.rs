//! What only the operator's log, its events or its annotations tell of a resource.

use jiff::Timestamp;
use serde_json::Value;

use super::{CODE, LONGEST_SUMMARY, identity, named_in};
use crate::analysis::diagnose::evidence::liveness::{self, Liveness, SETTLING};
use crate::analysis::diagnose::evidence::{Channel, Dismissal, Sighting, errors};
use crate::analysis::diagnose::facts::{LONGEST_BACKOFF, PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::words;
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::finding::Identity;
use crate::analysis::finding::{Certainty, Finding, Goal, Severity};
use crate::analysis::logs::{Level, tells_a_reason};
use crate::model::object::{Object, ObjectKey, State};
use crate::model::refusal::Refusal;
use crate::model::schema::ServiceRef;
use crate::model::text::{Pattern, names_in, shortened};

static PANICS: Pattern = Pattern::new(r"\bpanic|NullPointerException");
static WAITS: Pattern = Pattern::new(r"(?i)\bwait|not (?:yet|ready)|in progress|pending");

/// The operator's most telling words about a resource that is troubled or held, and not only from before a time.
///
/// An error that repeats comes first, then one that was given once, and then what it says at lower levels.
pub fn reason(context: &Context, resource: &Object, since: Option<Timestamp>) -> Option<Sighting<String>> {
    if let Some(error) = errors::latest(context, resource, since) {
        return Some(error.clone());
    }
    // A resource that says why it has failed needs no lesser words beside that.
    if resource.health.state == State::Failed && resource.status().is_explained() {
        return None;
    }
    let is_current = |said: &Sighting<String>| said.lasts_past(since);
    let once = || {
        let mut all = errors::logged(context, resource).into_iter();
        all.find(|error| is_current(error) && errors::is_about(context, error, resource)).cloned()
    };
    let warning = || errors::warnings(context, resource).into_iter().find(is_current);
    let lesser = || {
        let events = context.events.about(resource).filter(|event| {
            !event.warning && event.count > 1 && (tells_a_reason(&event.message) || tells_a_reason(&event.reason))
        });
        let events = events.map(|event| Sighting::of_event(context, event, event.message.clone()));
        let events = events.filter(|event| liveness::of_error(context, resource, event).is_ok());
        // What it waited for a while ago is a step that it has left behind, unless it has failed there.
        let goes_on = |said: &Sighting<String>| resource.health.state == State::Failed || !liveness::has_stopped(said);
        let all = errors::remarks(context, resource).into_iter().cloned().chain(events);
        all.filter(|said| is_current(said) && goes_on(said))
            .max_by_key(|said| (said.seen.level >= Some(Level::Warning), said.seen.last))
    };
    failed_handler(context, resource).or_else(once).or_else(warning).or_else(lesser)
}

/// A failure of a resource whose status shows none.
pub(super) fn in_log(context: &Context, resource: &Object) -> Option<Finding> {
    let dropped = || dropped(context, resource);
    let unhandled = || {
        let handler = failed_handler(context, resource)?;
        let next = "Remove that cause. The status does not show it.";
        Some(finding(context, resource, &handler, Severity::Warning, "fails with", next))
    };
    unhandled().or_else(|| repeated(context, resource)).or_else(dropped).or_else(|| warned(context, resource))
}

/// An operator that cannot decode one resource cannot list any of that kind, so it reconciles none.
pub(super) fn unreadable_kinds(context: &Context) -> Vec<Finding> {
    static FAILED_LIST: Pattern = Pattern::new(r"[Ff]ailed to list \*?[\w/.-]*\.(?<kind>[A-Z]\w*): ");
    static FAILED_WATCH: Pattern = Pattern::new(r"Failed to watch \*?[\w/.-]*\.(?<kind>[A-Z]\w*): failed to list ");
    let finding = |error: &Sighting<String>| {
        // A long line is cut in the middle, where the kind is named for the second time.
        let found = FAILED_LIST
            .first(&error.seen.said)
            .or_else(|| FAILED_WATCH.first(&error.seen.said))
            .filter(|_| liveness::is_repeating(error).is_ok())?;
        let resource = context.resources().find(|resource| Some(&*resource.kind().kind) == found.get("kind"))?;
        let operator = context.operator_of(&resource.key);
        let object = operator.map_or_else(|| resource.reference(), |operator| operator.object.clone());
        let kind = resource.kind();
        let said = shortened(&words::quoted(found.after()), LONGEST_SUMMARY * 3 / 4);
        let summary =
            format!("The operator of {} cannot list that kind, so it sees no change to any: {said}.", kind.kind);
        let next = "If it cannot decode a field, correct that field in every resource that has it, also in its status, or go back to the operator that could read it.";
        Some(Finding {
            evidence: vec![error.evidence(context)],
            related: vec![resource.reference()],
            identity: Identity::of(kind),
            blocks: vec![Goal::ReconcileAll(kind.clone()), Goal::Run(object.key())],
            ..Finding::new(CODE, Severity::Error, object, summary, next.to_owned())
        })
    };
    // The part of an object that it quotes may look like the name of a resource.
    errors::all(context).filter_map(finding).collect()
}

/// A warning event, where the status tells nothing. A queue says the same of whatever waits its turn, so it is no alarm.
fn warned(context: &Context, resource: &Object) -> Option<Finding> {
    if resource.health.state != State::Unreported || context.scope.target().is_none() {
        return None;
    }
    let latest = context.events.about(resource).last().filter(|event| event.warning)?;
    let changed = last_write(context, resource, "spec");
    let said = errors::warnings(context, resource)
        .into_iter()
        .find(|said| said.seen.said == latest.message && said.lasts_past(changed))?;
    Some(finding(context, resource, &said, Severity::Info, "last said", "If it does not go on, see to what it names."))
}

fn finding(
    context: &Context,
    resource: &Object,
    said: &Sighting<String>,
    severity: Severity,
    verb: &str,
    next: &str,
) -> Finding {
    let (key, words) = (&resource.key, said.words());
    let summary = format!("The operator of {} {verb}: {words}.", key.short());
    let mut waits_on = [vec![Goal::CleanLog(key.clone())], named_in(context, resource, &words, true)].concat();
    // The rule that knows a refusal says more of it.
    waits_on.extend(Refusal::parse(&said.seen.said).map(|_| Goal::Reconcile(key.clone())));
    Finding {
        certainty: Certainty::Inferred,
        evidence: vec![said.evidence(context)],
        identity: identity(resource, &words),
        blocks: vec![Goal::Reconcile(key.clone())],
        waits_on,
        ..Finding::new(CODE, severity, resource.reference(), summary, next.to_owned())
    }
}

/// A reconcile that returns early with an error writes no status, so the resource looks as it did before.
fn repeated(context: &Context, resource: &Object) -> Option<Finding> {
    let complaint = errors::latest(context, resource, None)?;
    let last = complaint
        .seen
        .last
        .filter(|last| liveness::is_repeating(complaint).is_ok() && !is_older(context, Some(*last), LONGEST_BACKOFF))?;
    let (answered, changed) = (last_write(context, resource, "status"), last_write(context, resource, "spec"));
    if answered.max(changed) > Some(last) {
        return None;
    }
    let (severity, next) = if resource.observed_generation.is_none() && changed > answered {
        (Severity::Warning, "Remove that cause. The status does not show it, and may describe an older spec.")
    } else if PANICS.is_in(&complaint.seen.said) {
        (
            Severity::Warning,
            "That is a fault in the operator. Look for a release that mends it, or go back to the last one.",
        )
    } else {
        (Severity::Info, "No change is seen to be waiting. Remove that cause before the next one.")
    };
    Some(finding(context, resource, complaint, severity, "keeps failing with", next))
}

/// A handler that has given up, or has failed for longer than a new resource takes. Handlers also wait by failing.
fn failed_handler(context: &Context, resource: &Object) -> Option<Sighting<String>> {
    let handler = errors::standing_handlers(context, resource).into_iter().find(|handler| {
        let patience = if WAITS.is_in(&handler.message) { PROGRESS_DEADLINE } else { SETTLING };
        let is_lasting = handler.is_final || (handler.tries > 1 && is_older(context, handler.started, patience));
        is_lasting && Refusal::parse(&handler.message).is_none()
    })?;
    let channel = Channel::Status { holder: context.resource_of(&resource.key)?.clone(), is_verdict: false };
    let mut said = Sighting::once(context, channel, handler.message.clone(), "", None);
    (said.seen.count, said.seen.streak, said.seen.first) = (handler.tries, handler.tries, handler.started);
    Some(said)
}

/// A controller that keeps no status says once that it cannot use a resource, and does not try again.
fn dropped(context: &Context, resource: &Object) -> Option<Finding> {
    static DROPS: Pattern =
        Pattern::new(r"(?i)\b(?:skipping|ignoring|dropping|rejecting|rejected|discarding|giving up)\b");
    static IS_FAULT: Pattern =
        Pattern::new(r"(?i)invalid|fail|error|cannot|unable|not found|missing|not (?:allowed|supported)|unsupported");
    if !resource.health.is_silent() || resource.deleting_since.is_some() {
        return None;
    }
    let drops = |said: &&Sighting<String>| {
        said.seen.level >= Some(Level::Warning) && DROPS.is_in(&said.seen.said) && IS_FAULT.is_in(&said.seen.said)
    };
    let only_watches = || context.operator_of(&resource.key).is_some_and(|operator| operator.only_watches);
    let errors = errors::logged(context, resource).into_iter().filter(|error| drops(error) || only_watches());
    let all = errors.chain(errors::remarks(context, resource).into_iter().filter(drops));
    let said = all.filter(|said| said.seen.about.name.is_some()).find(|said| {
        let dismiss =
            |why: &Dismissal| context.dismiss(|| said.dismissed(context, Some(&resource.key), &said.seen.said, why));
        still_dropped(context, resource, said).inspect_err(dismiss).is_ok()
    })?;
    // What it lacks may be the next object of the same apply.
    let severity = if facts::had_time_to_react(context, said.seen.first) { Severity::Warning } else { Severity::Info };
    let next = format!(
        "Correct what it names. {} has no status, so only the log tells when it is taken up.",
        resource.kind().kind
    );
    Some(finding(context, resource, said, severity, "cannot use it, and logs", &next))
}

/// No success is logged either, so it is over once anything that it is about has changed.
fn still_dropped(context: &Context, resource: &Object, said: &Sighting<String>) -> Liveness {
    static NO_PODS: Pattern = Pattern::new(r"(?i)endpoint|subset|no servers");
    let Some(last) = said.seen.last else { return Ok(()) };
    if liveness::is_after(last_write(context, resource, "spec").max(resource.created), last) {
        return Err("the resource was changed later, and nothing was logged of that");
    }
    if matches!(said.channel, Channel::Log { restart: Some(_), .. }) {
        return Err("it is from before the operator's last restart");
    }
    let value = context.value(resource);
    let mut names = Vec::new();
    quoted_names(&value["spec"], &said.seen.said, &mut names);
    let kinds = names_in(&said.seen.said).filter(|word| word.len() > 4).take(MOST_WORDS);
    let named = kinds.flat_map(|kind| names.iter().map(move |(namespace, name)| (kind, namespace, name)));
    let keys = named.filter_map(|(kind, namespace, name)| {
        references::place(context.view, resource, &kind.to_lowercase(), *namespace, name)
    });
    let is_newer = |key: ObjectKey| {
        let found = context.view.get_metadata(&key).found().filter(|found| found.key != resource.key);
        // It may have come within the second, and is there now.
        let was_missing = said.seen.said.contains("not found") || said.seen.said.contains("not exist");
        found.is_some_and(|found| {
            liveness::is_after(found.created, last)
                || (was_missing && !liveness::is_after(Some(last), found.created.unwrap_or(last)))
        })
    };
    if keys.into_iter().any(is_newer) {
        return Err("the object that it names was created since");
    }
    let has_pods = |(namespace, name): &(Option<&str>, &str)| {
        let namespace = namespace.or(resource.namespace()).unwrap_or_default().to_owned();
        let service = ServiceRef { namespace, name: (*name).to_owned() };
        context.view.get(&service.key()).object().is_some() && facts::outage(context.view, &service).is_none()
    };
    if NO_PODS.is_in(&said.seen.said) && names.iter().any(has_pods) {
        return Err("the Service that it names has endpoints now");
    }
    Ok(())
}

const MOST_WORDS: usize = 24;
const MOST_NAMES: usize = 4;

/// The objects that a spec refers to by a name which the words have too, each with its namespace if it gives one.
fn quoted_names<'v>(value: &'v Value, words: &str, found: &mut Vec<(Option<&'v str>, &'v str)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| quoted_names(item, words, found)),
        Value::Object(fields) => {
            let names = fields.iter().filter(|(key, _)| *key == "name" || key.ends_with("Name"));
            for name in names.filter_map(|(_, name)| name.as_str()) {
                let is_quoted = names_in(words)
                    .any(|word| word.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('-')));
                if is_quoted && found.len() < MOST_NAMES {
                    found.push((value["namespace"].as_str(), name));
                }
            }
            fields.values().for_each(|field| quoted_names(field, words, found));
        }
        _ => {}
    }
}
