//! When each cause began, and with which change. Nothing here knows any one fault.
//!
//! A change is named if the finding speaks of the very thing that it changed, or if it was made to the finding's own
//! subject a moment before the trouble began. It is never named if any sign of the trouble is older.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::diagnose::budget::ASK_FOR_ONE;
use crate::analysis::diagnose::evidence::errors;
use crate::analysis::diagnose::facts::{self, BUSY_CONTROLLER};
use crate::analysis::diagnose::operator::{Operator, Sureness};
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::finding::{Evidence, Finding, Goal, ReadFrom};
use crate::analysis::store::Unchecked;
use crate::analysis::timeline::{self, ChangeNote, TimelineRow, Topic, What};
use crate::model::object::{Condition, Object, ObjectKey, ObjectRef, PodProblem, age};
use crate::model::text::{count, names_in};

/// Only the first causes are looked into, so that the cost does not grow with the trouble.
const MOST_CAUSES: usize = 10;
const MOST_WORKLOADS: usize = 3;
const MOST_PODS: usize = 20;

/// Says what it has left out.
pub(super) fn explain(context: &Context, findings: &mut [Finding]) -> Option<Unchecked> {
    // Until all is read, a healthy cluster may have findings too. Those of a release to come have not begun.
    if context.view.is_loading() || matches!(context.scope, Scope::Release { .. }) {
        return None;
    }
    let is_foreseen = |one: &Evidence| matches!(one.source, ReadFrom::DryRun | ReadFrom::File);
    let mut causes = findings.iter_mut().filter(|one| one.is_alarm() && !one.evidence.iter().any(is_foreseen));
    for finding in causes.by_ref().take(MOST_CAUSES) {
        let resource = finding.affects.first().and_then(|key| context.resource_of(key)).or(context.asked_resource());
        let workloads = workloads(context, finding);
        date(context, finding, resource, &workloads);
        let changes = changes(context, finding, resource, &workloads);
        finding.evidence.splice(..0, changes.into_iter().map(|text| Evidence::new(ReadFrom::Change, text)));
    }
    let left = Some(causes.count()).filter(|left| *left > 0)?;
    Some(Unchecked { what: format!("which change began {}", count(left, "more cause")), why: ASK_FOR_ONE.to_owned() })
}

/// Those that a finding names, if the diagnosis has read them already.
fn workloads(context: &Context, finding: &Finding) -> Vec<Arc<Object>> {
    let is_read = |key: &ObjectKey| {
        context.family_of(key).is_some() || context.operators().iter().any(|one| one.workload.key == *key)
    };
    let keys = [&finding.object].into_iter().chain(&finding.related).map(ObjectRef::key);
    let keys = keys.filter(|key| key.kind.is_workload() && is_read(key)).take(MOST_WORKLOADS);
    keys.filter_map(|key| context.view.get(&key).found()).collect()
}

/// Moves a finding's start back to the earliest sign of the trouble that the cluster keeps.
fn date(context: &Context, finding: &mut Finding, resource: Option<&Arc<Object>>, workloads: &[Arc<Object>]) {
    let mut signs = Vec::from_iter(finding.since);
    let is_in_status = |resource: &&Arc<Object>| finding.blocks.contains(&Goal::CleanStatus(resource.key.clone()));
    signs.extend(resource.filter(is_in_status).and_then(troubled_since));
    // Pods that are unready for another reason, such as that they are starting, say nothing of this fault.
    let is_about_pods = |workload: &Object| {
        let mut goals = finding.chain().flat_map(|(_, one)| one.blocks.iter().chain(&one.waits_on));
        goals.any(|goal| matches!(goal, Goal::Ready(key) | Goal::Run(key) | Goal::Pull(key) if *key == workload.key))
    };
    for workload in workloads.iter().filter(|workload| workload.health.is_troubled() && is_about_pods(workload)) {
        let value = context.value(workload);
        signs.extend(
            Condition::find(&value["status"], "Available").filter(Condition::is_false).and_then(Condition::since),
        );
        let mut pods = facts::pods_of(context, workload);
        pods.sort_by_key(|pod| pod.created);
        pods.retain(|pod| pod.health.is_troubled() && pod.health.pod_problem() != Some(PodProblem::Ended));
        signs.extend(pods.iter().take(MOST_PODS).filter_map(|pod| facts::unready_since(context, pod)));
    }
    finding.since = signs.into_iter().min();
    let is_logged = finding.evidence.iter().any(|evidence| evidence.source == ReadFrom::Log);
    if let Some(resource) = resource.filter(|resource| is_logged && resource.key == finding.object.key()) {
        let own = errors::logged(context, resource).into_iter().filter(|it| errors::is_about(context, it, resource));
        finding.first_seen = own.filter_map(|error| error.seen.first).chain(finding.first_seen).min();
    }
}

fn troubled_since(resource: &Arc<Object>) -> Option<Timestamp> {
    resource.health.is_troubled().then(|| resource.status().since)?
}

/// The last rollout and Helm revisions of each object, and the last write of the resource's spec. The oldest first.
fn latest_changes(context: &Context, objects: &[&Arc<Object>]) -> Vec<TimelineRow> {
    let (view, mut rows) = (context.view, Vec::new());
    for &object in objects {
        rows.extend(timeline::last_releases(view, object));
        rows.extend(timeline::rollouts(view, std::slice::from_ref(object), &mut Vec::new()).pop());
        if !object.kind().is_built_in() {
            // An operator fills in defaults.
            let operators = context.managers_of(object);
            let is_spec = |row: &&TimelineRow| match &row.what {
                What::Wrote { manager, is_of_spec, .. } => *is_of_spec && !operators.contains(&manager.name),
                _ => false,
            };
            rows.extend(timeline::marks(view, object).iter().filter(is_spec).max_by_key(|row| row.last).cloned());
        }
    }
    let mut seen = HashSet::new();
    rows.retain(|row| seen.insert(row.object.clone()));
    rows.sort_by_key(|row| row.last);
    rows
}

/// A sentence for each change that a finding began with.
fn changes(
    context: &Context,
    finding: &Finding,
    resource: Option<&Arc<Object>>,
    workloads: &[Arc<Object>],
) -> Vec<String> {
    let key = finding.object.key();
    let is_named = |operator: &&Arc<Operator>| workloads.iter().any(|named| named.key == operator.workload.key);
    let operator = resource.and_then(|resource| context.operator_of(&resource.key));
    let operator = operator.or_else(|| context.operators().iter().find(is_named).cloned());
    let operator = operator.filter(|operator| operator.sureness > Sureness::Guess);
    let is_operators = operator.as_ref().is_some_and(|it| it.account == key || it.role.as_ref() == Some(&key));
    let operator = operator.as_ref().map(|operator| &operator.workload);
    let mut rows = latest_changes(context, &Vec::from_iter(workloads.iter().chain(operator).chain(resource)));
    // A failed revision is itself the change.
    if rows.iter().any(|row| matches!(row.what, What::Release(_)) && row.object == key) {
        return Vec::new();
    }
    let onset = finding.onset();
    rows.retain(|row| onset.is_none_or(|(sign, _)| sign >= row.last));

    let named: HashSet<_> = finding.related.iter().map(ObjectRef::key).chain([key.clone()]).collect();
    let exact = rows.iter().rev().find_map(|row| spoken_of(context, finding, &named, row));
    let Some((began, is_first_sight)) = onset.filter(|_| exact.is_none()) else { return Vec::from_iter(exact) };

    // What never worked did not begin to fail, and nor did what was failing already.
    let failing = workloads.iter().find(|workload| workload.key == key).or(resource).or(operator);
    let born = failing.and_then(|object| object.created);
    let troubled = resource.and_then(troubled_since).unwrap_or(began);
    rows.retain(|row| {
        born < Some(row.last) && row.last <= troubled && began.duration_since(row.last) <= BUSY_CONTROLLER
    });
    // A fault of a Node or of a webhook holds a resource up too, and no change of the resource brings it about.
    let own = resource.filter(|resource| {
        resource.key == key || context.below(&resource.key).any(|member| member.key == key && member.link.is_descent())
    });
    let operator = operator.filter(|_| own.is_some() || is_operators);
    let is_subject = |object: &ObjectKey| *object == key || own.into_iter().chain(operator).any(|it| it.key == *object);
    let fits = |row: &&TimelineRow| {
        let changes_subject = |note: &ChangeNote| note.object.as_ref().is_some_and(is_subject);
        let mentions =
            |value: &Option<Value>| value.iter().any(|it| names_in(&it.to_string()).any(|word| *word == *key.name));
        let refers_to_it =
            |note: &ChangeNote| note.topic > Topic::Image && mentions(&note.after) && !mentions(&note.before);
        // Every restart begins a new log, so a first error there says something only of a new program.
        let is_telling = !is_first_sight
            || matches!(row.what, What::Wrote { .. })
            || row.notes.iter().any(|note| matches!(note.topic, Topic::App | Topic::Image));
        let is_about = is_subject(&row.object) || row.notes.iter().any(changes_subject);
        let is_needed = named.contains(&row.object) && row.notes.iter().any(refers_to_it);
        is_about && is_telling || is_needed
    };
    let verb = if is_first_sight { "was first seen" } else { "began" };
    let sentence = |row: &TimelineRow| format!("it {verb} {} after {}{}", age(row.last, began), title(row), gist(row));
    rows.iter().filter(fits).map(sentence).collect()
}

/// A sentence on those of a row's changes that the finding names.
fn spoken_of(context: &Context, finding: &Finding, named: &HashSet<ObjectKey>, row: &TimelineRow) -> Option<String> {
    let words = finding.summary.split(|c: char| !c.is_alphanumeric() && !"-_./[]*".contains(c));
    let said: HashSet<_> = words.map(normal).chain(finding.fields.iter().map(ToString::to_string)).collect();
    let is_spoken_of = |note: &&ChangeNote| {
        let object = note.object.as_ref().unwrap_or(&row.object);
        let is_about =
            if note.topic == Topic::Object { *object == finding.object.key() } else { named.contains(object) };
        is_about && note.clues.iter().any(|clue| clue.split_whitespace().all(|word| said.contains(&normal(word))))
    };
    let notes = words::listed(row.notes.iter().filter(is_spoken_of).map(ChangeNote::heading));
    (!notes.is_empty()).then(|| format!("{},{}, {notes}", title(row), words::ago(context, Some(row.last))))
}

/// Programs answer a flag with one dash or with two.
fn normal(word: &str) -> String {
    word.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(word).trim_end_matches('.').to_owned()
}

fn title(row: &TimelineRow) -> String {
    match &row.what {
        What::Release(step) => format!("revision {} of Helm release {}", step.revision.number, step.revision.name),
        What::Rollout(step) => format!("revision {} of {}", step.number, row.object.short()),
        What::Wrote { manager, .. } => format!("{} last wrote the spec of {}", manager.name, row.object.short()),
        _ => row.object.short(),
    }
}

/// Only versions are given with their values, since any other may be a credential.
fn gist(row: &TimelineRow) -> String {
    let Some((first, others)) = row.notes.split_first() else { return String::new() };
    let told = if first.topic <= Topic::Image { first.to_string() } else { first.heading() };
    let more = if others.is_empty() { String::new() } else { format!(", with {}", count(others.len(), "more change")) };
    format!(", which {told}{more}")
}
