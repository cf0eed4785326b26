//! All that the admin can do about a finding from here, and what came of it. Both are worked out only on request.

use std::collections::HashSet;
use std::sync::Arc;

use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::{Inputs, Scope, Verdict, why};
use crate::analysis::family::{self, Family};
use crate::analysis::finding::{Code, Finding, command};
use crate::analysis::plan::{self, Intent, Offer, Repair, Suggested, lead, workloads};
use crate::analysis::projects::helm;
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, Ownership};
use crate::model::object::{Object, ObjectKey, ObjectRef};
use crate::model::text::names_in;

/// Each has a digit for its key.
const MOST_WAYS: usize = 9;
/// A cause in many places is mended in the first few.
const MOST_OBJECTS: usize = 5;

/// The likeliest first: the finding's own, the fields that it names, its workload, and then whole objects to edit.
pub fn ways(view: &View, finding: &Finding) -> Vec<Offer> {
    let (objects, key) = (involved(view, finding), finding.object.key());

    let lasting = |way: &Offer| match &way.choice {
        Suggested::Edit(key, Some(field)) if key.kind.is_pod() => lasting_edit(view, key, field),
        _ => way.clone(),
    };
    let mut ways: Vec<_> = finding.ways.iter().take(MOST_WAYS).map(lasting).collect();
    // An operator may put its children back as they were, so changes to them come last.
    let (is_made, mut of_children) = (|object: &Object| object.controller().is_some(), Vec::new());
    let missing = view.get_metadata(&key).is_absent().then(|| (*key.name).into());
    let is_exact =
        |field: &&FieldPath| field.segments().len() > 1 && !field.is_under(&["status"]) && finding.fix.is_none();
    // The fields of a finding are its own object's, unless that lacks them.
    let is_own = objects
        .first()
        .is_some_and(|own| own.key == key && finding.fields.iter().any(|field| field.get(&own.value()).is_some()));
    for object in objects.iter().take(if is_own { 1 } else { usize::MAX }) {
        let value = object.value();
        let fields = finding.fields.iter().filter(is_exact).filter(|field| field.get(&value).is_some());
        let naming = missing.as_ref().and_then(|name| lead::only_field_with(object, name));
        for field in fields.take(2).chain(&naming) {
            let (own, lasting) =
                (Offer::edit(&object.key, Some(field.clone())), lasting_edit(view, &object.key, field));
            ways.extend((!is_made(object) || lasting.label != own.label).then_some(lasting));
            of_children.extend((!object.kind().is_pod()).then_some(own));
        }
    }

    if let Some(workload) = objects.first().filter(|one| one.key == key && key.kind.is_workload() && !is_made(one)) {
        ways.extend(helm_rollback(view, workload).into_iter().chain(workloads::roll_back_offer(view, workload)));
        ways.push(workloads::restart_offer(workload));
    }
    let of_effects = finding.chain().skip(1).flat_map(|(_, effect)| &effect.ways).take(MOST_WAYS);
    // A restart is for an operator that is silent for no known reason.
    let is_restart = |way: &&Offer| matches!(way.choice, Suggested::Write(Intent::Repair(Repair::Restart { .. })));
    ways.extend(of_effects.filter(|way| !is_restart(way)).map(lasting));
    ways.extend(objects.iter().filter_map(|object| plan::reconcile_offer(object)));
    let editable = objects.iter().filter(|object| !is_made(object) || !object.kind().is_built_in());
    let (own, made): (Vec<_>, Vec<_>) = editable.partition(|object| !is_made(object));
    ways.extend(own.into_iter().chain(made).map(|object| Offer::edit(&object.key, None)));
    ways.extend(of_children);
    let mut labels = HashSet::new();
    ways.into_iter().filter(|way| labels.insert(way.label.clone())).take(MOST_WAYS).collect()
}

/// The objects that a finding is about or names, the top of their family, and what its resource names in two steps.
fn involved(view: &View, finding: &Finding) -> Vec<Arc<Object>> {
    let family = Family::of(view, &subject(view, finding));
    let names: HashSet<_> = names_in(&finding.summary).collect();
    let used = family.members.iter().filter(|member| !member.link.is_descent()).map(|member| member.key.clone());
    let own = view.get(&finding.object.key()).found();
    let needs = own.iter().flat_map(|object| family::needs_of(view, object));
    let needed = used.chain(needs.map(|(key, _)| key)).filter(|key| names.contains(&*key.name));
    let related = finding.related.iter().map(ObjectRef::key).take(MOST_OBJECTS);
    let effects = finding.chain().map(|(_, one)| one.object.key()).take(MOST_OBJECTS);
    let keys = [finding.object.key()].into_iter().chain(needed.take(MOST_OBJECTS));
    let mut seen = HashSet::new();
    let named_by = |user: &Arc<Object>| {
        let named = if user.kind().is_built_in() { Vec::new() } else { references::of(view, user) };
        named.into_iter().take(MOST_OBJECTS).filter_map(|named| view.get(&named.key).found())
    };
    let near: Vec<_> = own.iter().flat_map(named_by).collect();
    let named = near.iter().cloned().chain(near.iter().flat_map(named_by)).map(|object| object.key.clone());
    let keys = keys.chain(related).chain(effects).chain([subject(view, finding), family.root().clone()]).chain(named);
    let keys = keys.filter(|key| seen.insert(key.clone()) && !key.kind.is("", "ServiceAccount"));
    keys.filter_map(|key| view.get(&key).found()).filter(|object| !helm::is_record(object)).collect()
}

/// The resource that it holds up, or else an object that exists.
fn subject(view: &View, finding: &Finding) -> ObjectKey {
    let own = finding.object.key();
    let held_up = finding.affects.iter().filter(|key| **key != own).cloned();
    let mut keys = held_up.chain([own.clone()]).chain(finding.related.iter().map(ObjectRef::key));
    keys.find(|key| !view.get(key).is_absent()).unwrap_or(own)
}

/// The diagnosis of the family that a finding is about, as it is now.
pub fn judged_again(view: &View, finding: &Finding, inputs: &Inputs) -> Vec<Finding> {
    why(view, &Scope::Resource(subject(view, finding)), inputs).findings
}

/// In the spec that the value comes from, or else in the template.
fn lasting_edit(view: &View, key: &ObjectKey, field: &FieldPath) -> Offer {
    let family = Family::of(view, key);
    let (key, field) =
        lead::spec_field(view, &family, key, field).unwrap_or_else(|| lead::in_template(&family, key, field));
    Offer::edit(&key, Some(field))
}

/// If Helm was the last to write the workload's template. A release that failed has its way back in its own finding.
fn helm_rollback(view: &View, workload: &Arc<Object>) -> Option<Offer> {
    let ownership = Ownership::of(&workload.value());
    let writers = ownership.holders_within(&FieldPath::of(["spec", "template"]));
    writers.into_iter().max_by_key(|entry| entry.time).filter(|entry| entry.manager.name == helm::MANAGER)?;
    let release = helm::releases::releases_of(view, workload).into_iter().next()?;
    let mut history = helm::releases::releases_in(view, &release.0).remove(&release)?;
    history.sort_by_key(|(revision, _)| revision.number);
    history.pop().filter(|(last, _)| !last.is_unfinished() && helm::releases::helm_release_of(workload).is_none())?;
    let (good, record) = history.iter().rfind(|(revision, _)| &*revision.status == "superseded")?;
    let driver = if record.kind().is("", "ConfigMap") { "HELM_DRIVER=configmap " } else { "" };
    let words = ["rollback", &good.name, &good.number.to_string()];
    let line = format!("{driver}{}", command::helm(view, &words, &good.namespace));
    Some(Offer { label: format!("Copy, to take the whole release back: {line}"), choice: Suggested::Copy(line) })
}

/// A finding as it stood before its fix.
#[derive(Clone, Debug)]
pub struct Fixing {
    subject: ObjectKey,
    /// The cause first, and then its effects.
    before: Vec<(Code, ObjectKey)>,
    fix: Option<Repair>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The cause is still reported. An operator's last error stands until it tries again.
    Unchanged,
    /// The cause is gone, and one of its effects is still reported.
    Waiting(String),
    /// No fault is left, and the work goes on.
    UnderWay(String),
    /// Another fault is in the way.
    Blocked(String),
    /// No fault is left, and nothing proves health.
    Unproven(String),
    Recovered(ObjectKey),
}

impl Fixing {
    pub fn of(view: &View, finding: &Finding) -> Self {
        // What a resource made may be replaced as it recovers.
        let subject = Family::of(view, &subject(view, finding)).root().clone();
        let before = finding.chain().map(|(_, one)| (one.code, one.object.key())).collect();
        Self { subject, before, fix: finding.fix.clone() }
    }

    /// None while the facts are on their way.
    pub fn recovery(&self, view: &View, inputs: &Inputs) -> Option<Recovery> {
        // A saved log cannot tell what happened after the fix.
        let inputs = Inputs { logs: None, audit: None, ..inputs.clone() };
        let report = why(view, &Scope::Resource(self.subject.clone()), &inputs);
        let alarms: Vec<_> = report.findings.iter().filter(|finding| finding.is_alarm()).collect();
        let place = |one: &Finding| {
            let place = self.before.iter().position(|(code, key)| *code == one.code && *key == one.object.key())?;
            // An account that was given one right may lack the next.
            let lacks_next = matches!((&self.fix, &one.fix),
                (Some(Repair::Grant { rules: given, .. }), Some(Repair::Grant { rules, .. })) if given != rules);
            (!lacks_next).then_some(place)
        };
        let other = alarms.iter().find(|one| place(one).is_none() && !one.is_symptom);
        let recovery = match (report.verdict, other, alarms.first()) {
            _ if alarms.iter().any(|one| place(one) == Some(0)) => Recovery::Unchanged,
            (_, Some(other), _) => Recovery::Blocked(other.summary.clone()),
            (_, _, Some(effect)) => Recovery::Waiting(effect.summary.clone()),
            (Verdict::Settled, ..) => Recovery::Recovered(self.subject.clone()),
            (Verdict::UnderWay, ..) => Recovery::UnderWay(report.summary),
            _ => Recovery::Unproven(report.summary),
        };
        (!view.is_loading()).then_some(recovery)
    }
}
