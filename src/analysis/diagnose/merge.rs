//! Makes one finding of one fault, however many places and kinds of evidence show it.

use std::collections::{HashMap, HashSet};

use crate::analysis::diagnose::words;
use crate::analysis::finding::{Finding, Identity};
use crate::model::object::ObjectRef;
use crate::model::text::shortened;

/// In bytes. The evidence has what is cut.
const LONGEST_SUMMARY: usize = 500;

/// Adds what another kind of evidence shows. A fault that is known already only gains that evidence.
pub(super) fn join(known: &mut Vec<Finding>, more: Vec<Finding>) {
    let mut places: HashMap<_, Vec<usize>> = HashMap::new();
    for (place, finding) in known.iter().enumerate().filter(|(_, finding)| finding.is_alarm()) {
        for object in [&finding.object].into_iter().chain(&finding.related) {
            places.entry((finding.code, object.key())).or_default().push(place);
        }
    }
    for finding in more {
        let is_same = |place: &&usize| known.get(**place).is_some_and(|first| is_same_fault(first, &finding));
        let place = places.get(&(finding.code, finding.object.key())).into_iter().flatten().find(is_same);
        match place.and_then(|place| known.get_mut(*place)) {
            Some(first) => absorb(first, finding),
            None => known.push(finding),
        }
    }
}

fn is_same_fault(first: &Finding, other: &Finding) -> bool {
    if first.fields.is_empty() || other.fields.is_empty() {
        return first.object == other.object;
    }
    first.fields.iter().any(|one| other.fields.iter().any(|field| one.overlaps(field)))
}

/// Merges the findings that have one identity, and then their effects. The first of each words it.
pub(super) fn repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<(Finding, Vec<ObjectRef>)> = Vec::new();
    let mut places = HashMap::new();
    for finding in findings {
        let identity = finding.identity.or_else(|| Identity::of((&finding.object, &finding.summary)));
        let place = *places.entry((finding.code, finding.is_alarm(), identity)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some((first, others)) => {
                if finding.object != first.object {
                    others.push(finding.object.clone());
                }
                absorb(first, finding);
            }
            None => merged.push((finding, Vec::new())),
        }
    }
    merged.into_iter().map(|(finding, others)| finished(finding, others)).collect()
}

fn absorb(first: &mut Finding, other: Finding) {
    first.severity = first.severity.max(other.severity);
    first.related.extend(other.related);
    first.effects.extend(other.effects);
    first.affects.extend(other.affects);
    first.blocks.extend(other.blocks);
    first.waits_on.extend(other.waits_on);
    if other.object == first.object {
        // One piece from each kind of place is enough.
        let sources: Vec<_> = first.evidence.iter().map(|evidence| evidence.source).collect();
        first.evidence.extend(other.evidence.into_iter().filter(|evidence| !sources.contains(&evidence.source)));
        first.fix = first.fix.take().or(other.fix);
    }
}

fn finished(finding: Finding, mut others: Vec<ObjectRef>) -> Finding {
    let mut finding = words::punctuated(finding);
    others.sort();
    others.dedup();
    match others.as_slice() {
        [] => {}
        [one] => finding.summary += &format!(" The same goes for {one}."),
        many => finding.summary += &format!(" The same goes for {} more objects.", many.len()),
    }
    finding.summary = shortened(&finding.summary, LONGEST_SUMMARY);
    others.append(&mut finding.related);
    others.extend(finding.chain().map(|(_, effect)| effect.object.clone()));
    let mut seen = HashSet::from([finding.object.clone()]);
    finding.related = others.into_iter().filter(|object| seen.insert(object.clone())).collect();
    finding.effects = repeats(std::mem::take(&mut finding.effects));
    finding
}
