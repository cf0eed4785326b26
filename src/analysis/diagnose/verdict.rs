//! The answer in a word. No fault is not enough for `settled`: that needs proof.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::analysis::desired::inferred::{self, Matter};
use crate::analysis::diagnose::evidence::{Channel, errors, liveness};
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::faults::{paused, reported_failure};
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::diagnose::{Context, REACTION, Report, Scope, facts, words};
use crate::analysis::finding::{Finding, Goal, Severity, listed};
use crate::model::object::{Condition, Name, Object, ObjectKey, PodProblem, State};
use crate::model::text::count;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Settled,
    UnderWay,
    Failing,
    #[default]
    Unknown,
}

/// The verdict, and what it rests on.
pub(super) fn of(context: &Context, report: &Report) -> (Verdict, String) {
    let tally = [(Severity::Error, "error"), (Severity::Warning, "warning")]
        .map(|(severity, noun)| (report.findings.iter().filter(|finding| finding.severity == severity).count(), noun));
    let alarms = listed(tally.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)));
    if !alarms.is_empty() {
        return (Verdict::Failing, format!("{alarms}."));
    }
    if let Some(key) = &report.absent {
        return (Verdict::Unknown, format!("{key} does not exist."));
    }
    if report.checked == 0 {
        let but = if report.unchecked.is_empty() { "" } else { ", but not everything could be checked" };
        return (Verdict::Unknown, format!("There is nothing here to judge{but}."));
    }
    let no_fault = format!("No fault found in {}", count(report.checked, "object"));
    let is_release = matches!(context.scope, Scope::Release { .. });
    let present = report.findings.iter().filter(|finding| finding.is_already_so).count();
    if present > 0 {
        let but = if report.unchecked.is_empty() { "" } else { ", and not everything could be checked" };
        let faults = count(present, "fault");
        return (Verdict::Unknown, format!("No new fault found, but the cluster has {faults} already{but}."));
    }
    let unfinished: Vec<_> = context.objects.iter().filter(|object| is_unfinished(context, object)).collect();
    let mut moving = unfinished.iter().filter_map(|object| Some((object, last_progress(context, object)?)));
    if let Some((object, last)) = moving.next() {
        let changed = object.deleting_since.or(facts::last_write(context, object, "spec")).or(object.created);
        let changed =
            changed.map(|time| format!("was changed{} and ", words::ago(context, Some(time)))).unwrap_or_default();
        let (name, said, last) = (object.key.short(), reason(object), words::ago(context, Some(last)));
        return (Verdict::UnderWay, format!("{name} is not finished ({said}). It {changed}last moved{last}."));
    }
    if let Some(object) = unfinished.first() {
        let (name, said) = (object.key.short(), reason(object));
        // A survey takes waiting for normal, where the diagnosis of one resource gives the reason for it.
        let cause = if context.scope.target().is_some() {
            "No cause was found.".to_owned()
        } else {
            let command = words::kubectl(context, &["operand", "why"], &object.key);
            format!("Its own Why may give the reason: {command}")
        };
        return (Verdict::Unknown, format!("{name} is not finished ({said}), and shows no progress. {cause}"));
    }
    let pairs = context.asked_resource().map(|resource| (resource, unmet::pairs(context, resource)));
    if let Some((resource, pairs)) = pairs
        && let Some(pair) = pairs.iter().find(|pair| !pair.is_met)
    {
        let lack = match pair.matter {
            Matter::Setting => format!("has a value in {} that {} seems to lack", pair.field, pair.child.key.short()),
            _ => unmet::told(pair),
        };
        let verdict = if is_moving(context, resource) { Verdict::UnderWay } else { Verdict::Unknown };
        return (verdict, format!("{} {lack}. No cause was found.", resource.key.short()));
    }
    let doubt = if !report.outages.is_empty() {
        Some("an operator does not seem to run".to_owned())
    } else if let Some((_, doubt)) = unsettling(context, report) {
        Some(doubt)
    } else if !report.unchecked.is_empty() {
        Some("not everything could be checked".to_owned())
    } else if is_release {
        None
    } else {
        unproven(context)
    };
    match doubt {
        Some(doubt) => (Verdict::Unknown, format!("{no_fault}, but {doubt}.")),
        None => (Verdict::Settled, format!("{no_fault}.")),
    }
}

/// The namespaces of what is unfinished or paused. With no alarm, the summary speaks of one of them first.
pub(super) fn stirring(context: &Context, report: &Report) -> BTreeSet<Name> {
    let unfinished = context.objects.iter().filter(|object| is_unfinished(context, object));
    let namespaces: BTreeSet<_> = unfinished.filter_map(|object| object.key.namespace.clone()).collect();
    if namespaces.is_empty() {
        unsettling(context, report).and_then(|(key, _)| key.namespace).into_iter().collect()
    } else {
        namespaces
    }
}

/// Whether a resource, or something of its own, is not finished and has moved lately.
pub(super) fn is_moving(context: &Context, resource: &Arc<Object>) -> bool {
    let all = [resource].into_iter().chain(context.descendants(&resource.key));
    let mut unfinished = all.filter(|object| is_unfinished(context, object));
    !is_older(context, facts::last_write(context, resource, "spec"), REACTION)
        || unfinished.any(|object| last_progress(context, object).is_some())
}

/// A Pod or a run that has failed for good is a record, unless it is what was asked about.
pub(super) fn is_unfinished(context: &Context, object: &Object) -> bool {
    if !object.health.is_troubled() {
        return !object.kind().is_built_in() && facts::awaited(context, object).is_some();
    }
    let has_ended = object.health.pod_problem() == Some(PodProblem::Ended)
        || (object.health.state == State::Failed && object.is_one_off());
    // A run that its resource made for the present spec may be a part of the update.
    let is_current = || {
        let parent =
            context.resource_of(&object.key).filter(|parent| parent.key != object.key && !object.kind().is_pod());
        parent.is_some_and(|parent| object.created >= facts::last_write(context, parent, "spec"))
    };
    !has_ended || context.scope.target() == Some(&object.key) || is_current()
}

/// Only a word or two: a message may quote anything.
fn reason(object: &Object) -> String {
    if object.health.is_troubled() { words::quoted(&object.health.reason) } else { "a change waits".to_owned() }
}

/// What is no alarm, and still speaks against health: a pause, or an error that goes on.
fn unsettling(context: &Context, report: &Report) -> Option<(ObjectKey, String)> {
    let is_about_work = |finding: &&Finding| finding.blocks.iter().any(|goal| matches!(goal, Goal::Reconcile(_)));
    if let Some(note) = report
        .findings
        .iter()
        .filter(|finding| [paused::CODE, reported_failure::CODE].contains(&finding.code))
        .find(is_about_work)
    {
        let is = if note.code == paused::CODE { "is paused" } else { "has an error, or a change that waits" };
        return Some((note.object.key(), format!("{} {is}", note.object.key().short())));
    }
    context.resources().find_map(|resource| {
        let warning = repeated_warning(context, resource)?;
        Some((resource.key.clone(), format!("{} keeps getting the warning {warning}", resource.key.short())))
    })
}

/// The reason of a warning event that the resource still gets, quoted.
pub(super) fn repeated_warning(context: &Context, resource: &Object) -> Option<String> {
    let warnings = errors::warnings(context, resource);
    match &warnings.iter().find(|one| liveness::is_repeating(one).is_ok())?.channel {
        Channel::Event { reason, .. } => Some(words::quoted(reason)),
        _ => None,
    }
}

/// When the object or a member below it last changed, if that was lately. A status that is only written again is no change.
fn last_progress(context: &Context, object: &Arc<Object>) -> Option<Timestamp> {
    if object.health.state == State::Failed && object.status().states_failure() {
        return None;
    }
    let objects = [object].into_iter().chain(facts::near_descendants(context, &object.key));
    let times = objects.map(|one| {
        let event = context.events.about(one).filter(|event| !event.warning).filter_map(|event| event.first).max();
        let flipped = Condition::all(&context.value(one)["status"]).filter_map(Condition::since).max();
        event.max(flipped).max(facts::last_write(context, one, "spec")).max(one.created).max(one.deleting_since)
    });
    times.max().flatten().filter(|last| !is_older(context, Some(*last), PROGRESS_DEADLINE))
}

/// What is missing for a proof that the resources are well. A child with no status of its own is vouched for by its parent.
fn unproven(context: &Context) -> Option<String> {
    // In a survey, what Kubernetes itself runs is well if nothing is wrong with it.
    let target = context.scope.target().filter(|key| key.kind.is_built_in() && context.resources().next().is_none());
    if let Some(key) = target.filter(|_| !context.objects.iter().any(|object| object.kind().is_pod())) {
        return Some(format!("{} has no running Pod to prove its health", key.short()));
    }
    let mut doubts = context.resources().filter_map(|resource| Some((resource, doubt(context, resource)?)));
    let (first, doubt) = doubts.next()?;
    let others = match doubts.count() {
        0 => String::new(),
        more => format!(", and nothing proves the health of {}", count(more, "more resource")),
    };
    Some(format!("{} {doubt}{others}", first.key.short()))
}

pub(super) fn doubt(context: &Context, resource: &Object) -> Option<&'static str> {
    let (health, is_asked) = (&resource.health, context.scope.target() == Some(&resource.key));
    if !is_asked && context.family_of(&resource.key).is_some_and(|family| *family.root() != resource.key) {
        return None;
    }
    let workloads = || {
        context.below(&resource.key).filter_map(|member| member.lookup.object()).filter(|one| one.kind().is_workload())
    };
    if health.is_silent() {
        Some("reports no health")
    } else if health.is_at_rest() {
        Some("is suspended or idle")
    } else if health.state != State::Ready {
        Some("has a status that proves nothing")
    } else if workloads().next().is_some() && workloads().all(|workload| workload.health.wants_no_pods()) {
        Some("has all its workloads scaled to 0")
    } else if inferred::has_unseen_version(resource, &inferred::carriers(context.below(&resource.key))) {
        Some("asks for a version that none of its images shows")
    } else if context.operator_for(&resource.key).found().is_none() {
        Some("has no operator that could be found")
    } else if resource.observed_generation.is_none()
        && context.below(&resource.key).all(|member| !member.link.is_descent())
    {
        Some("has no children that could be found, and does not say which spec its status describes")
    } else {
        None
    }
}
