//! Puts each finding under its cause, and the causes in order. Nothing here knows any one fault.
//!
//! A explains B only if A blocks what B waits on, and did not begin after it. A finding that nothing explains is a cause.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};

use crate::analysis::diagnose::crds::gate;
use crate::analysis::diagnose::evidence::Dismissed;
use crate::analysis::diagnose::facts::BUSY_CONTROLLER;
use crate::analysis::diagnose::{Context, Scope, facts, faults, merge};
use crate::analysis::family::Family;
use crate::analysis::finding::{Finding, Goal, Severity};
use crate::model::object::{ObjectKey, ObjectRef};
use crate::model::text::names_in;

/// Effects that lie deeper than this are listed side by side.
const DEEPEST: usize = 12;

pub(super) fn build(context: &Context, findings: Vec<Finding>) -> Vec<Finding> {
    ranked(context, merged(context, linked(context, findings)))
}

/// The causes with their effects, each place by itself.
pub(super) fn linked(context: &Context, mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_cached_key(|finding| (Reverse(finding.severity), faults::order(finding.code)));
    let causes = causes(context, &findings);
    nested(findings, &causes)
}

pub(super) fn merged(context: &Context, causes: Vec<Finding>) -> Vec<Finding> {
    let mut roots = merge::repeats(causes);
    // One who passes a log asks what is wrong today.
    let is_gate = matches!(context.scope, Scope::Release { .. })
        && context.inputs.logs.is_none()
        && context.inputs.audit.is_none();
    for root in &mut roots {
        root.affects = affected(context, root);
        let afterwards: Vec<_> = root.chain().skip(1).filter_map(|(_, effect)| effect.afterwards.clone()).collect();
        root.next = [vec![root.next.clone()], afterwards].concat().join("\n");
        if is_gate {
            gate::weigh(&context.inputs.manifests, root);
        }
    }
    roots
}

pub(super) fn ranked(context: &Context, mut roots: Vec<Finding>) -> Vec<Finding> {
    let is_aside = aside(context, &roots);
    roots.sort_by_cached_key(|root| {
        let is_harmless = root.blocks.is_empty() && root.severity < Severity::Error;
        // While an operator does not run, its other errors are of the past.
        let mut blocked = root.chain().flat_map(|(_, finding)| &finding.blocks);
        let stops_operator = blocked.any(|goal| matches!(goal, Goal::ReconcileAll(_)));
        let weight = Reverse((root.severity, stops_operator, !root.is_symptom, root.affects.len()));
        (!root.is_alarm(), is_aside(root), is_harmless, weight, faults::order(root.code))
    });
    roots
}

/// For each finding, the place of the one that explains it.
fn causes(context: &Context, findings: &[Finding]) -> Vec<Option<usize>> {
    let mut blockers: HashMap<&Goal, Vec<(usize, &Finding)>> = HashMap::new();
    for (place, finding) in findings.iter().enumerate().filter(|(_, finding)| finding.is_alarm()) {
        finding.blocks.iter().for_each(|goal| blockers.entry(goal).or_default().push((place, finding)));
    }
    let mut roots = Roots((0..findings.len()).collect());
    let mut causes = vec![None; findings.len()];
    // The least goes first, so that of two which explain each other, the graver is left as the cause.
    for ((place, effect), link) in findings.iter().enumerate().zip(&mut causes).rev() {
        let goals = effect.waits_on.iter().flat_map(|goal| [Some(goal.clone()), behind(context, goal)]).flatten();
        for &(candidate, cause) in goals.filter_map(|goal| blockers.get(&goal)).flatten() {
            if roots.of(candidate) == place {
                continue;
            }
            if began_after(cause, effect) {
                context.dismiss(|| Dismissed::link(cause, effect));
                continue;
            }
            roots.attach(place, candidate);
            *link = Some(candidate);
            break;
        }
    }
    causes
}

/// The wider goal without which this one cannot be met.
fn behind(context: &Context, goal: &Goal) -> Option<Goal> {
    match goal {
        Goal::Reconcile(key) => Some(Goal::ReconcileAll(key.kind.clone())),
        Goal::Serve(service) => Some(Goal::Ready(facts::stopped_server(context, service)?.workload.key.clone())),
        _ => None,
    }
}

/// Controllers note one event at different times, so a short lead counts for nothing.
fn began_after(cause: &Finding, effect: &Finding) -> bool {
    cause.since.zip(effect.since).is_some_and(|(cause, effect)| cause.duration_since(effect) > BUSY_CONTROLLER)
}

/// For each finding, one nearer to the top of its chain, or itself at the top.
struct Roots(Vec<usize>);

impl Roots {
    fn of(&mut self, mut place: usize) -> usize {
        while let Some(above) = self.0.get(place).copied().filter(|above| *above != place) {
            let higher = self.0.get(above).copied().unwrap_or(above);
            self.attach(place, higher);
            place = higher;
        }
        place
    }

    fn attach(&mut self, place: usize, above: usize) {
        if let Some(link) = self.0.get_mut(place) {
            *link = above;
        }
    }
}

/// Moves each finding into its cause, which is as grave as the gravest of its effects.
fn nested(findings: Vec<Finding>, causes: &[Option<usize>]) -> Vec<Finding> {
    let mut effects: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    causes.iter().enumerate().for_each(|(place, cause)| effects.entry(*cause).or_default().push(place));
    let mut slots: Vec<_> = findings.into_iter().map(Some).collect();
    take_effects(None, 0, &mut effects, &mut slots)
}

fn take_effects(
    cause: Option<usize>,
    depth: usize,
    effects: &mut HashMap<Option<usize>, Vec<usize>>,
    slots: &mut [Option<Finding>],
) -> Vec<Finding> {
    let mut places = VecDeque::from(effects.remove(&cause).unwrap_or_default());
    let mut taken = Vec::new();
    while let Some(place) = places.pop_front() {
        let Some(mut finding) = slots.get_mut(place).and_then(Option::take) else { continue };
        if depth == DEEPEST {
            places.extend(effects.remove(&Some(place)).unwrap_or_default());
        } else {
            for effect in take_effects(Some(place), depth + 1, effects, slots) {
                add_effect(&mut finding, effect);
            }
        }
        taken.push(finding);
    }
    taken
}

fn add_effect(cause: &mut Finding, effect: Finding) {
    cause.severity = cause.severity.max(effect.severity);
    if is_same_news(cause, &effect) {
        cause.effects.extend(effect.effects);
    } else {
        cause.effects.push(effect);
    }
}

/// Whether both were made from the status of one object, and the effect has no words of a resource that the cause lacks.
fn is_same_news(cause: &Finding, effect: &Finding) -> bool {
    /// Our own `reports`, and a reason.
    const MOST_NEW_WORDS: usize = 2;
    let key = effect.object.key();
    let status = Goal::CleanStatus(key.clone());
    if cause.object != effect.object || !cause.blocks.contains(&status) || !effect.waits_on.contains(&status) {
        return false;
    }
    let texts = cause.evidence.iter().map(|evidence| &evidence.text).chain([&cause.summary]);
    let known: HashSet<_> = texts.flat_map(|text| names_in(text)).chain([&*key.kind.kind, &*key.name]).collect();
    key.kind.is_built_in()
        || names_in(&effect.summary).filter(|word| !word.is_empty() && !known.contains(word)).count() <= MOST_NEW_WORDS
}

/// Tells the causes that are beside the question which was asked.
fn aside(context: &Context, roots: &[Finding]) -> impl Fn(&Finding) -> bool + use<> {
    let is_release = matches!(context.scope, Scope::Release { .. });
    // Unless the object has a reason of its own, any fault of its family may be what the admin is looking for.
    let has_own_reason = |target: &&ObjectKey| {
        let goals = [Goal::Reconcile((*target).clone()), Goal::Ready((*target).clone())];
        let mut own = roots.iter().filter(|root| root.is_alarm() && root.object.key() == **target);
        own.any(|root| goals.iter().all(|goal| root.blocks.contains(goal)))
    };
    let target = context.scope.target().filter(has_own_reason).cloned();
    move |root| {
        if is_release {
            // What is wrong today is often the very reason for the release.
            return !root.blocks.is_empty() && !root.blocks.iter().any(|goal| matches!(goal, Goal::Write(_)));
        }
        target.as_ref().is_some_and(|target| !root.holds_up(target))
    }
}

/// The custom resources that a cause bears on, the one that was asked about first.
pub(super) fn affected(context: &Context, root: &Finding) -> Vec<ObjectKey> {
    let works_for = |object: &ObjectRef| {
        let key = object.key();
        let resource = context.resource_of(&key).map(|resource| &resource.key);
        resource.or(context.family_of(&key).map(Family::root)).unwrap_or(&key).clone()
    };
    // What an effect only names may be in trouble for another reason.
    let objects = [&root.object].into_iter().chain(&root.related).chain(root.chain().map(|(_, one)| &one.object));
    let mut keys: Vec<_> = root.affects.iter().cloned().chain(objects.map(works_for)).collect();
    if root.severity == Severity::Error {
        let kinds: HashSet<_> = root.blocks.iter().filter(|goal| matches!(goal, Goal::ReconcileAll(_))).collect();
        let is_held = |key: &&ObjectKey| kinds.contains(&Goal::ReconcileAll(key.kind.clone()));
        if !kinds.is_empty() {
            keys.extend(context.resources().map(|resource| &resource.key).filter(is_held).cloned());
        }
    }
    let mut seen = HashSet::new();
    let is_or_will_be = |key: &ObjectKey| !context.view.lacks(key) || context.inputs.manifests.get(key).is_some();
    keys.retain(|key| !key.kind.is_built_in() && seen.insert(key.clone()) && is_or_will_be(key));
    keys.sort_by_key(|key| context.scope.target() != Some(key));
    keys
}
