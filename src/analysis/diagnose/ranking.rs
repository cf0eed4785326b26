//! Puts causes above symptoms, and makes one finding of one cause.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Context, Scope, facts};
use crate::analysis::finding::{Code, Evidence, Finding, Severity};
use crate::analysis::store::Unchecked;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef};

const MOST_EVIDENCE: usize = 8;

/// Where rules put what they find.
#[derive(Default)]
pub struct Sink {
    causes: Vec<Finding>,
    symptoms: Vec<Finding>,
    unchecked: Vec<Unchecked>,
}

impl Sink {
    /// Name the resources that it holds up in `related`, unless they are of the family of its object.
    pub fn cause(&mut self, finding: Finding) {
        self.causes.push(finding);
    }

    /// Something that any cause in the same family would explain. It is folded into such a cause, if one is found.
    pub fn symptom(&mut self, finding: Finding) {
        self.symptoms.push(finding);
    }

    /// Whether a warning or error of this code on this object is among the causes.
    pub fn has(&self, code: Code, object: &ObjectRef) -> bool {
        self.causes.iter().any(|cause| cause.code == code && cause.is_alarm() && cause.object == *object)
    }

    /// Adds evidence to the first warning or error among the causes that fits, and says whether one does.
    pub fn confirm(&mut self, fits: impl Fn(&Finding) -> bool, evidence: Evidence) -> bool {
        let Some(cause) = self.causes.iter_mut().find(|cause| cause.is_alarm() && fits(cause)) else { return false };
        if cause.evidence.iter().all(|known| known.source != evidence.source) {
            cause.evidence.push(evidence);
        }
        true
    }

    /// A check that could not be made. Lists that could not be read are noted without this.
    pub fn unchecked(&mut self, what: impl Into<String>, why: impl Into<String>) {
        self.unchecked.push(Unchecked { what: what.into(), why: why.into() });
    }

    pub(super) fn ranked(mut self, context: &Context) -> (Vec<Finding>, Vec<Unchecked>) {
        let order =
            |finding: &Finding| (!finding.is_alarm(), tier(finding.code, context.scope), Reverse(finding.severity));
        let is_release = matches!(context.scope, Scope::Release { .. });
        self.causes.sort_by_key(order);
        if !is_release {
            put_servers_first(context, &mut self.causes);
        }
        // A release that timed out did so for a rollout that is stuck.
        self.symptoms
            .sort_by_key(|symptom| (symptom.code != Code::RolloutStuck || !symptom.is_alarm(), order(symptom)));
        let mut findings = self.causes;
        let (mut explains, mut by_definition) = (HashMap::new(), HashMap::new());
        for (index, cause) in findings.iter().enumerate().filter(|(_, cause)| is_explanation(cause)) {
            for subject in [&cause.object].into_iter().chain(&cause.related).map(|object| subject(context, object)) {
                explains.entry(subject).or_insert(index);
            }
        }
        for (index, kind) in
            findings.iter().enumerate().filter_map(|(index, cause)| Some((index, defined(context, cause)?)))
        {
            by_definition.entry(kind).or_insert(index);
        }
        for symptom in self.symptoms {
            // A failed release is explained by a refusal of any of its objects.
            let members = symptom.related.iter().filter(|_| symptom.code == Code::UpgradeBlocked);
            let subjects: Vec<_> =
                [&symptom.object].into_iter().chain(members).map(|object| subject(context, object)).collect();
            let known = subjects.iter().find_map(|subject| {
                let root = context.family_of(subject).and_then(|family| explains.get(family.root()));
                explains.get(subject).or(root).or(by_definition.get(&subject.kind)).copied()
            });
            match known.and_then(|index| findings.get_mut(index)).filter(|cause| can_cause(cause, &symptom)) {
                Some(cause) if symptom.is_alarm() => fold(cause, symptom),
                Some(_) => {}
                None => {
                    let waiting = symptom.related.iter().filter(|object| !object.key().kind.is_built_in());
                    for subject in
                        subjects.into_iter().take(1).chain(waiting.map(ObjectRef::key)).filter(|_| symptom.is_alarm())
                    {
                        explains.entry(subject).or_insert(findings.len());
                    }
                    findings.push(symptom);
                }
            }
        }
        let mut findings = merged(findings);
        let has_broken_pod = !is_release && findings.iter().any(is_broken_pod);
        findings.sort_by_key(|finding| {
            let is_lesser = has_broken_pod && finding.severity == Severity::Warning && finding.code != Code::Paused;
            (!finding.is_alarm(), is_latent(finding) && !is_release, is_lesser)
        });
        for finding in &mut findings {
            finding.affects = affected(context, finding);
        }
        (findings, self.unchecked)
    }
}

/// A webhook outranks what it refuses, but not the outage of the operator that serves it.
fn put_servers_first(context: &Context, causes: &mut [Finding]) {
    let server = |call: &Finding| {
        let is_call = matches!(call.code, Code::WebhookUnavailable | Code::ConversionFailed) && call.is_alarm();
        let service = call.related.iter().filter(|_| is_call).find(|object| &*object.kind == "Service")?;
        facts::stopped_server(context, &service.key())
    };
    for index in (0..causes.len()).rev() {
        let (_, rest) = causes.split_at_mut(index);
        let Some((server, severity)) = rest.first().and_then(|call| Some((server(call)?, call.severity))) else {
            continue;
        };
        let is_outage = |(_, cause): &(usize, &mut Finding)| {
            cause.code == Code::OperatorDown && cause.is_alarm() && cause.object == server.object
        };
        if let Some((place, outage)) = rest.iter_mut().enumerate().find(is_outage) {
            outage.severity = outage.severity.max(severity);
            rest.split_at_mut(place + 1).0.rotate_left(1);
        }
    }
}

fn affected(context: &Context, finding: &Finding) -> Vec<ObjectKey> {
    let named = [&finding.object].into_iter().chain(&finding.related).map(|object| subject(context, object));
    let of_kind = |kind| context.resources().filter(move |resource| resource.kind() == kind);
    let defined = defined(context, finding).into_iter().flat_map(of_kind);
    let mut seen = HashSet::new();
    let all = named.chain(defined.map(|resource| resource.key.clone()));
    all.filter(|key| !key.kind.is_built_in() && seen.insert(key.clone())).collect()
}

/// The kind whose CRD has this error, which holds up every resource of it.
fn defined<'c>(context: &'c Context, finding: &Finding) -> Option<&'c GroupKind> {
    if finding.severity < Severity::Error || &*finding.object.kind != "CustomResourceDefinition" {
        return None;
    }
    let mut resources = context.view.catalog().resources().iter();
    resources.find(|resource| resource.full_name() == *finding.object.name).map(|resource| &resource.kind)
}

/// The resource that an object works for, or else the top of its family.
fn subject(context: &Context, object: &ObjectRef) -> ObjectKey {
    let key = object.key();
    let resource = context.resource_of(&key).map(|resource| &resource.key);
    resource.or(context.family_of(&key).map(|family| family.root())).unwrap_or(&key).clone()
}

/// A leftover field or a busy loop does harm, but stops no update.
fn is_explanation(cause: &Finding) -> bool {
    cause.is_alarm() && !is_latent(cause) && !matches!(cause.code, Code::StaleManager | Code::HotLoop)
}

fn is_broken_pod(finding: &Finding) -> bool {
    finding.code == Code::RolloutStuck && finding.severity == Severity::Error
}

/// A refused or lost write does not keep a Pod from starting.
fn can_cause(cause: &Finding, symptom: &Finding) -> bool {
    !is_broken_pod(symptom)
        || cause.object == symptom.object
        || matches!(
            cause.code,
            Code::MissingReference | Code::QuotaExceeded | Code::OperatorDown | Code::UpgradeBlocked
        )
}

/// Worth mending before it does harm, but not what is wrong today.
fn is_latent(finding: &Finding) -> bool {
    finding.severity < Severity::Error && matches!(finding.code, Code::InvalidOwner | Code::StoredVersion)
}

/// The lower the tier, the more of the others a finding can cause.
fn tier(code: Code, scope: &Scope) -> u8 {
    use Code::*;
    let is_release = matches!(scope, Scope::Release { .. });
    match code {
        ConversionFailed => 0,
        // A release is often the cure for an operator that is down, and pausing is how one prepares for it.
        Paused | OperatorDown if is_release => 9,
        Paused => 1,
        WebhookUnavailable | VersionNotServed | SchemaMismatch | AnnotationTooLong => 2,
        StoredVersion | InvalidResource | PrunedField if is_release => 2,
        DroppedField | ImmutableField | OwnershipConflict | RbacDenied | WebhookDenied | QuotaExceeded => 3,
        WriteRefused | InvalidOwner | InvalidResource | PrunedField | MissingReference => 4,
        FieldFight | ListReplaced | WriteConflict => 5,
        UpgradeBlocked | StuckFinalizer => 6,
        OperatorDown | StoredVersion => 7,
        RolloutStuck | StaleManager | HotLoop => 8,
        OutOfSync => 10,
        NotReconciled => 11,
        Unexplained => 12,
    }
}

fn fold(cause: &mut Finding, symptom: Finding) {
    let is_news =
        symptom.code != Code::Unexplained && (symptom.object != cause.object || symptom.code == Code::NotReconciled);
    if is_news && cause.evidence.iter().filter(|evidence| evidence.source == "effect").count() < 2 {
        cause.evidence.push(Evidence::new("effect", symptom.summary));
        // Mending the cause does not finish a release, nor take it back.
        if symptom.code == Code::UpgradeBlocked && symptom.managers == ["helm"] {
            cause.next += &format!("\nAs for the Helm release: {}", symptom.next);
        }
    }
    cause.severity = cause.severity.max(symptom.severity);
    cause.related.push(symptom.object);
}

fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<(Finding, Vec<ObjectRef>)> = Vec::new();
    let mut places = HashMap::new();
    for finding in findings {
        let cause = finding.cause.clone().unwrap_or_else(|| format!("{} {}", finding.object, finding.summary));
        let place = *places.entry((finding.code, finding.is_alarm(), cause)).or_insert(merged.len());
        let Some((first, others)) = merged.get_mut(place) else {
            merged.push((finding, Vec::new()));
            continue;
        };
        first.severity = first.severity.max(finding.severity);
        first.related.extend(finding.related);
        if finding.object != first.object {
            others.push(finding.object);
            continue;
        }
        for evidence in finding.evidence {
            if first.evidence.len() < MOST_EVIDENCE && !first.evidence.contains(&evidence) {
                first.evidence.push(evidence);
            }
        }
        first.fix = first.fix.take().or(finding.fix);
    }
    merged.into_iter().map(|(finding, others)| with_others(finding, others)).collect()
}

fn with_others(mut finding: Finding, mut others: Vec<ObjectRef>) -> Finding {
    others.sort();
    others.dedup();
    if !others.is_empty() && !finding.summary.ends_with('.') {
        finding.summary.push('.');
    }
    match others.as_slice() {
        [] => {}
        [one] => finding.summary += &format!(" The same goes for {one}."),
        many => finding.summary += &format!(" The same goes for {} more objects.", many.len()),
    }
    others.append(&mut finding.related);
    let mut seen = HashSet::from([finding.object.clone()]);
    finding.related = others.into_iter().filter(|object| seen.insert(object.clone())).collect();
    finding
}
