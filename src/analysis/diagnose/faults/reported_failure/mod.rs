//! `reported-failure`: an object, or its operator, says in its own words that it is failing.

mod claim;
pub mod logged;
mod named;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::named::named_in;
use crate::analysis::desired::spec;
use crate::analysis::diagnose::evidence::{Channel, Sighting, liveness};
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule, unexplained};
use crate::analysis::diagnose::trail::references::Dependency;
use crate::analysis::diagnose::trail::{pod, references};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::logs::{Level, tells_a_reason};
use crate::analysis::projects::olm;
use crate::model::object::{Condition, Object, PodProblem, State, Status, text};
use crate::model::text::{Pattern, shortened};

pub const CODE: Code = Code("reported-failure");

pub struct ReportedFailure;

impl Rule for ReportedFailure {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "The resource or its operator gives an error message.",
            means: "The finding quotes that message. No deeper cause was found in the cluster.",
            action: "Remove the cause that the message names.",
            found: &[
                "[The status](families.md#when-it-is-a-finding), or an error that the operator keeps logging while a \
                    change waits.",
                "An operator that cannot list its own kind.",
                "A condition such as `Synced` that has been false for 10 minutes, since the last change.",
                "A resize that has failed, or has taken 10 minutes.",
                "A failed built-in object that you asked about.",
                "A failed run, such as a backup, is `info` unless you asked about it.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let resources = context.resources().filter(|resource| !olm::is_copy(resource));
        let found = resources.filter_map(|resource| match resource.health.state {
            State::Failed => Some(of_status(context, resource)),
            State::Progressing if has_stalled(context, resource) => Some(of_status(context, resource)),
            // At rest, an error matters only if a change waits.
            State::Ready | State::Unreported => {
                let in_log = || {
                    logged::in_log(context, resource).filter(|found| found.is_alarm() || !resource.health.is_at_rest())
                };
                not_applied(context, resource).or_else(in_log)
            }
            _ => None,
        });
        let built_ins = judged_built_ins(context).filter_map(|object| match object.health.state {
            State::Failed => Some(built_in(context, object)),
            _ => claim::not_grown(context, object),
        });
        found.chain(built_ins).chain(logged::unreadable_kinds(context)).collect()
    }
}

/// In bytes.
const LONGEST_SUMMARY: usize = 440;
const LONGEST_EVIDENCE: usize = 4000;

/// Those whose failure no other rule looks for: the one that was asked about, and a Pod or claim that cannot be resized.
fn judged_built_ins<'c>(context: &'c Context) -> impl Iterator<Item = &'c Arc<Object>> {
    // A StatefulSet's claims are only needed by its family.
    let members = context.families.iter().flat_map(|family| &family.members);
    let is_claim = |object: &Object| object.kind().is("", "PersistentVolumeClaim");
    let claims = members.filter_map(|member| member.lookup.object()).filter(move |object| is_claim(object));
    let mut seen = HashSet::new();
    context.objects.iter().chain(claims).filter(move |object| {
        let may_have_failed = object.health.state == State::Failed || is_claim(object);
        if !may_have_failed || !object.kind().is_built_in() || &*object.kind().group == "apps" {
            return false;
        }
        let is_target = context.scope.target() == Some(&object.key);
        let is_reported = if object.kind().is_pod() {
            object.health.pod_problem() == Some(PodProblem::Resize) || (is_target && facts::is_broken(context, object))
        } else {
            is_target || is_claim(object) || is_failing_child(context, object)
        };
        is_reported && seen.insert(&object.key)
    })
}

/// Such as an autoscaler that cannot read its metric. Many say so for their first minutes.
fn is_failing_child(context: &Context, child: &Object) -> bool {
    let has_lasted = |status: Status| {
        status.states_failure() && status.since.is_some() && is_older(context, status.since, PROGRESS_DEADLINE)
    };
    !child.is_one_off() && context.resource_of(&child.key).is_some() && has_lasted(child.status())
}

fn built_in(context: &Context, object: &Object) -> Finding {
    let severity = if facts::is_of_interest(context, object) { Severity::Warning } else { Severity::Info };
    let said = words::status(object);
    let (summary, next) = if object.kind().is_pod() && facts::is_broken(context, object) {
        let account = pod::account(context, object);
        (words::capitalised(account.trouble), account.remedy)
    } else {
        let next = "Remove the cause that it names, or take back the change that it cannot carry out.";
        (format!("{} reports {said}.", object.key.short()), next.to_owned())
    };
    Finding {
        evidence: words::warnings(context, object),
        identity: identity(object, &said),
        blocks: vec![Goal::Ready(object.key.clone()), Goal::Run(object.key.clone())],
        waits_on: vec![Goal::CleanStatus(object.key.clone()), Goal::Run(object.key.clone())],
        ..Finding::new(CODE, severity, object.reference(), summary, next)
    }
}

/// A resource may be ready as it was, and say in a side condition that the last change has not been carried out.
fn not_applied(context: &Context, resource: &Object) -> Option<Finding> {
    static OF_CHANGE: Pattern = Pattern::new(r"(?:Reconciled|Synced|Applied|UpToDate|Updated|Upgraded|RolledOut)$");
    // A resource that was never changed may never have needed an update.
    let is_of_interest = resource.generation > Some(1) || context.scope.target() == Some(&resource.key);
    if !is_of_interest || resource.health.is_at_rest() {
        return None;
    }
    let (value, changed) = (context.value(resource), last_write(context, resource, "spec")?);
    let began_with_it = |since: Timestamp| since.duration_since(changed).abs() < BUSY_CONTROLLER;
    let condition = Condition::all(&value["status"]).find(|one| {
        one.is_false()
            && OF_CHANGE.is_in(text(&one.0["type"]))
            && one.since().is_some_and(began_with_it)
            && !one.message().is_empty()
    })?;
    let said = words::statement(condition.reason(), condition.message(), LONGEST_SUMMARY);
    let (name, ty) = (resource.key.short(), text(&condition.0["type"]));
    let summary =
        format!("{name} has not been {ty} since its last change{}: {said}.", words::ago(context, Some(changed)));
    let next = format!("See to what it names. {}", unexplained::where_to_look(context, resource));
    let severity =
        if is_older(context, condition.since(), PROGRESS_DEADLINE) { Severity::Warning } else { Severity::Info };
    let finding = Finding::new(CODE, severity, resource.reference(), summary, next);
    Some(
        finding.waiting_on(named_in(context, resource, &said, false)).blocking([Goal::Reconcile(resource.key.clone())]),
    )
}

/// Whether a resource has long said that it is on its way, while it is not ready or its operator fails or is silent.
fn has_stalled(context: &Context, resource: &Object) -> bool {
    // An old observedGeneration is for `not-reconciled` to judge, which knows when it means nothing.
    let is_behind = resource.observed_generation.is_some_and(|seen| Some(seen) < resource.generation);
    if is_behind || facts::lag(context, resource).is_some() {
        return false;
    }
    let is_long = |since: Option<Timestamp>, span| since.is_some() && is_older(context, since, span);
    let status = resource.status();
    // Across a cluster, much waits in a queue. The one that was asked about has waited long enough to say why.
    let says_why = context.scope.target().is_some() && status.is_explained() && tells_a_reason(&status.said.message);
    let since = status.since.or_else(|| last_write(context, resource, "status"));
    if (status.says_unready && is_long(status.since, PROGRESS_DEADLINE))
        || (says_why && is_long(since, PROGRESS_DEADLINE))
    {
        return true;
    }
    match logged::reason(context, resource, since).filter(|error| liveness::is_repeating(error).is_ok()) {
        Some(complaint) => is_long(since, PROGRESS_DEADLINE) || is_long(complaint.seen.first, PROGRESS_DEADLINE),
        // Some resources wait by design, for a first user or an approval.
        None => {
            context.scope.target() == Some(&resource.key)
                && is_long(last_write(context, resource, "status"), PROGRESS_DEADLINE * 6)
        }
    }
}

/// Many operators say "not ready" all through an ordinary update. Whether this one may still be in one.
fn may_be_settling(context: &Context, resource: &Object, since: Option<Timestamp>, is_explained: bool) -> bool {
    if is_older(context, since, PROGRESS_DEADLINE) {
        return false;
    }
    let is_moving = |member: &Arc<Object>| matches!(member.health.state, State::Progressing | State::Terminating);
    // A dump's clock is the latest time in it, which may be this very one.
    let is_fresh = !context.view.catalog().is_partial() && !is_older(context, since, BUSY_CONTROLLER);
    is_fresh
        || (!is_explained && !is_older(context, resource.created, BUSY_CONTROLLER))
        || !is_older(context, last_write(context, resource, "spec"), PROGRESS_DEADLINE)
        || facts::near_below(context, &resource.key)
            .filter(|member| member.link.is_descent())
            .filter_map(|member| member.lookup.object())
            .any(is_moving)
}

fn of_status(context: &Context, resource: &Object) -> Finding {
    let status = resource.status();
    let answered = last_write(context, resource, "status");
    let since = status.since.or(answered);
    let is_record = resource.is_one_off() && context.scope.target() != Some(&resource.key);
    let is_only_unready = status.state() == State::Failed && !status.states_failure();
    let is_excused = is_record || (is_only_unready && may_be_settling(context, resource, since, status.is_explained()));
    let error = logged::reason(context, resource, since.and_then(|since| since.checked_sub(BUSY_CONTROLLER).ok()));
    let logged = error.as_ref().map(Sighting::words);

    let whole = words::statement(&status.said.reason, &status.said.message, LONGEST_EVIDENCE);
    let room = LONGEST_SUMMARY.saturating_sub(resource.key.short().len()).max(LONGEST_SUMMARY / 2);
    let more = match &logged {
        Some(logged) if !whole.contains(logged.trim_start_matches("Reconciler error: ")) => {
            let is_logged = error.as_ref().is_some_and(|error| matches!(error.channel, Channel::Log { .. }));
            let verb = if is_logged { "logs" } else { "says" };
            format!(" Its operator {verb}: {}.", shortened(logged, room.saturating_sub(whole.len()).max(room / 2)))
        }
        _ => {
            let also = status.others.first().map(|other| words::statement(&other.reason, &other.message, room / 3));
            also.filter(|also| whole.len() + also.len() < room).map(|also| format!(" Also {also}.")).unwrap_or_default()
        }
    };
    let said =
        words::statement(&status.said.reason, &status.said.message, room.saturating_sub(more.len()).max(room / 2));
    let field = status.said.message.is_empty().then(|| field_in(context, resource, &status.said.reason)).flatten();
    let summary = format!("{} reports {said}.{more}{}", resource.key.short(), field.unwrap_or_default());
    let gives_reason = status.is_explained() || logged.is_some();
    let mut finding = if gives_reason {
        let next = format!("Remove the cause that it names. {}", unexplained::where_to_look(context, resource));
        // An event with the status's own reason tells more of the same failure.
        let events = context.events.about(resource).filter(|event| event.warning && event.reason == status.said.reason);
        let details = logged.iter().chain(events.last().map(|event| &event.message));
        let all = details.fold(whole.clone(), |all, detail| all + " " + detail);
        let mut named = named_in(context, resource, &all, status.states_failure());
        if !status.is_explained() {
            named.push(Goal::CleanLog(resource.key.clone()));
            // A passing remark must not cut the chain.
            let is_firm = |error: &Sighting<String>| {
                error.seen.streak > 1 && error.seen.level.is_none_or(|level| level == Level::Error)
            };
            if !error.as_ref().is_some_and(is_firm) {
                named.extend(unexplained::finding(context, resource, &summary).waits_on);
            }
        }
        Finding::new(CODE, Severity::Warning, resource.reference(), summary, next).waiting_on(named)
    } else {
        // A word such as UpdateFailed is a report, though it does not say why.
        let code = if status.states_failure() { CODE } else { unexplained::CODE };
        Finding { code, ..unexplained::finding(context, resource, &summary) }
    };
    if is_excused {
        finding.severity = Severity::Info;
    }
    finding.identity = identity(resource, &format!("{whole} {}", logged.as_deref().unwrap_or_default()));
    finding.since = status.since.map(|since| since.max(resource.created.unwrap_or(since)));
    finding.is_symptom = !gives_reason
        || (status.state() == State::Progressing && logged.is_none())
        || only_counts(&status.said.message);
    finding.blocks.push(Goal::Ready(resource.key.clone()));
    // An operator that fails may never say that it has seen the change. An older failure says nothing of that.
    let has_failed = status.states_failure() || logged.is_some();
    if gives_reason && has_failed && answered >= last_write(context, resource, "spec") {
        finding.blocks.push(Goal::Reconcile(resource.key.clone()));
    }

    let others = status.others.iter().map(|other| words::statement(&other.reason, &other.message, LONGEST_SUMMARY));
    let unsaid =
        (whole != said).then_some(whole).into_iter().chain(others.filter(|other| !more.contains(other.as_str())));
    finding.evidence.extend(unsaid.map(|text| Evidence::new(ReadFrom::Status, text)));
    finding.evidence.extend(words::warnings(context, resource));
    finding.evidence.extend(error.map(|error| error.evidence(context)));
    let own = facts::near_below(context, &resource.key).filter(|member| member.link.is_descent() && !member.repeat);
    for member in own.filter_map(|member| member.lookup.object()).filter(|one| one.health.is_troubled()).take(3) {
        finding
            .evidence
            .push(Evidence::new(ReadFrom::Status, format!("{} is {}", member.key.short(), words::status(member))));
        finding.related.push(member.reference());
    }
    finding
}

/// The reference that a bare reason is about, as `NoMatchingParent` is about a `parentRef`.
fn field_in(context: &Context, resource: &Object, reason: &str) -> Option<String> {
    let reason = reason.to_lowercase();
    let is_meant = |named: &Dependency| {
        let stem = spec::first_word_of(&named.field);
        stem.len() > 3 && reason.contains(stem)
    };
    let named = references::in_spec(context.view, resource).into_iter().find(is_meant)?;
    let value = named.field.get(&context.value(resource))?.to_string();
    Some(format!(" Its {} is {}.", named.field, shortened(&value, LONGEST_SUMMARY / 2)))
}

/// `1 of 3 instances are unavailable` says how bad it is, and not why.
fn only_counts(message: &str) -> bool {
    static COUNTS: Pattern = Pattern::new(r"(?i)\b\d+\b[^.:]*(?:available|ready)");
    static REASON: Pattern = Pattern::new(r"(?i)\b(?:because|due to|error|failed|cannot|unable)\b");
    COUNTS.is_in(message) && !REASON.is_in(message)
}

/// Objects of a kind share a cause if they say the same, but for their own names, and for times and addresses.
fn identity(object: &Object, said: &str) -> Option<Identity> {
    let is_break = |c: char| !c.is_alphanumeric();
    let own: Vec<_> =
        object.name().split(is_break).chain(object.namespace().unwrap_or_default().split(is_break)).collect();
    // A status code tells two errors apart.
    let is_code = |word: &&str| word.len() == 3 && word.parse::<u16>().is_ok();
    let codes = said.split_whitespace().map(|word| word.trim_matches(is_break)).filter(is_code);
    let shared =
        said.split(is_break).filter(|word| !own.contains(word) && !word.contains(|c: char| c.is_ascii_digit()));
    Identity::of((object.kind(), shared.chain(codes).collect::<Vec<_>>()))
}
