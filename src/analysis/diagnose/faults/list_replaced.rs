//! `list-replaced`: a write sets a whole list, and loses the items that somebody else had put in it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::analysis::diagnose::evidence::edits;
use crate::analysis::diagnose::evidence::edits::{EditHistory, TimedEdit, victim};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::diff::Delta;
use crate::analysis::finding::{Certainty, Code, Finding, Identity, Severity};
use crate::analysis::plan::Repair;
use crate::model::fields::{FieldPath, Keying, ListKeys, Operation, Segment};
use crate::model::object::items;

pub const CODE: Code = Code("list-replaced");

pub struct ListReplaced;

impl Rule for ListReplaced {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "An item disappears from a list, such as a finalizer, a variable or a toleration.",
            means: "One writer set the whole list, and lost an item that another manager had added.",
            action: "Put the item back with `F`. To stop it for good, the writer must send the resourceVersion or \
                apply server-side.",
            found: &["While watching: a write removes an item that its writer did not own."],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        for history in context.histories() {
            findings
                .extend(losses(history).iter().filter_map(|(list, losses)| finding(context, history, list, losses)));
        }
        findings
    }
}

/// Lists that are one value.
const WHOLE: &[&str] = &["args", "command"];
/// Lists whose items are there to be taken out by others. Only a write that also adds one has replaced them.
const SHARED: &[&str] = &["finalizers", "ownerReferences"];

struct LostItems<'a> {
    turn: TimedEdit<'a>,
    /// Each lost item, with its name in the list.
    lost: Vec<(Segment, &'a Value)>,
}

/// The lists of an object that this rule has something to say about.
pub fn lists(context: &Context, history: &EditHistory) -> Vec<FieldPath> {
    let alarming = losses(history)
        .into_iter()
        .filter(|(list, losses)| finding(context, history, list, losses).is_some_and(|found| found.is_alarm()));
    alarming.map(|(list, _)| list).collect()
}

fn losses(history: &EditHistory) -> BTreeMap<FieldPath, Vec<LostItems<'_>>> {
    let mut lists: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for turn @ (step, edit) in history.turns().filter(|(_, edit)| victim(edit).is_some()) {
        let path = &edit.change.path;
        let (list, lost) = match (&edit.change.delta, path.last().zip(path.parent())) {
            (Delta::Removed(item), Some((last, list))) if last.as_field().is_none() => {
                (list, vec![(last.clone(), item)])
            }
            (Delta::Changed { before: Value::Array(before), after: Value::Array(after) }, _) => {
                // With nothing kept, it is one value changed for another.
                let is_other_value = before.len() == after.len() && before.iter().all(|item| !after.contains(item));
                let gone = before.iter().filter(|item| !is_other_value && !after.contains(item));
                (path.clone(), gone.map(|item| (Keying::Set.segment(0, item), item)).collect())
            }
            _ => continue,
        };
        let name = list.last().and_then(Segment::as_field).unwrap_or_default();
        let adds =
            || step.edits.iter().any(|other| other.change.path.starts_with(&list) && other.change.after().is_some());
        let is_exempt = WHOLE.contains(&name) || SHARED.contains(&name) && !adds();
        // An editor shows the whole list, so what a person deletes there is meant. A patch does not.
        let is_meant = edit.author.manager().is_some_and(|by| by.is_person() && by.name != "kubectl-patch");
        if !lost.is_empty() && !is_exempt && !is_meant {
            lists.entry(list).or_default().push(LostItems { turn, lost });
        }
    }
    // When each side sets a whole value against the other in turn, it is a fight.
    lists.retain(|_, losses| {
        let mut writers = losses
            .iter()
            .filter(|loss| loss.turn.1.change.after().is_some())
            .filter_map(|loss| loss.turn.1.author.name());
        writers.next().is_none_or(|first| writers.all(|other| other == first))
    });
    lists
}

fn finding(context: &Context, history: &EditHistory, list: &FieldPath, losses: &[LostItems]) -> Option<Finding> {
    let object = &history.object;
    let (step, edit) = losses.last()?.turn;
    let latest = losses.iter().filter(|loss| std::ptr::eq(loss.turn.0, step));
    let lost: Vec<_> = latest.flat_map(|loss| &loss.lost).collect();
    let is_repeated = losses.iter().any(|loss| !std::ptr::eq(loss.turn.0, step));
    let value = context.value(object);
    let now = list.get(&value).map(items).unwrap_or_default();
    let keying = ListKeys::learn([&*context.ownership(object)]).matching(list, &[now]);
    let is_back = |(segment, item): &&(Segment, &Value)| {
        now.contains(item) || segment.position(now).is_some() && keying != Keying::Index
    };
    let missing: Vec<_> = lost.iter().copied().filter(|lost| !is_back(lost)).collect();
    if missing.is_empty() && !is_repeated {
        return None;
    }
    let (writer, holder) = (edit.author.manager(), &victim(edit)?.name);
    let names = words::listed(lost.iter().map(|(segment, item)| match segment {
        Segment::Key(_) => segment.to_string(),
        _ => words::value(Some(item)),
    }));
    let (field, name) = (words::field(list), object.key.short());
    let summary = match writer {
        Some(writer) => format!(
            "{} replaced the whole list {field} of {name}, and lost {names}, which {holder} had set.",
            writer.name
        ),
        None => {
            format!("{names}, which {holder} had set, was taken out of {field} of {name} by a write that left no name.")
        }
    };
    let next = match writer.map(|writer| writer.operation) {
        Some(Operation::Apply) => {
            "The list is atomic, so an apply sets all of it. Have one manager write the whole list, or give it x-kubernetes-list-type: map in the CRD."
        }
        _ => {
            "A merge patch or an update sets a list whole, from the writer's own copy. Put the item back, and have the writer send the resourceVersion or use server-side apply."
        }
    };
    // With no writer, the holder may have removed its own item.
    let severity = if writer.is_some() || is_repeated { Severity::Error } else { Severity::Info };
    let restored = now.iter().chain(missing.iter().map(|(_, item)| *item)).cloned().collect();
    let can_restore = !missing.is_empty() && !list.is_under(&["status"]);
    Some(Finding {
        certainty: if writer.is_some() { Certainty::Observed } else { Certainty::Inferred },
        fields: vec![list.clone()],
        managers: writer
            .map(|writer| writer.name.clone())
            .into_iter()
            .chain([holder.clone()])
            .chain(suspect(context, history, holder).filter(|_| writer.is_none()))
            .collect(),
        evidence: losses.iter().rev().take(3).map(|loss| edits::evidence(context, loss.turn)).collect(),
        fix: can_restore
            .then(|| Repair::Set { object: object.key.clone(), fields: restoration(list, &missing, restored) }),
        identity: Identity::of((object.kind(), list, writer.map(|writer| &writer.name))),
        blocks: facts::held_by(context, &object.key),
        ..Finding::new(CODE, severity, object.reference(), summary, next.to_owned())
    })
}

/// The object's main writer, which a removal without a name most often comes from.
fn suspect(context: &Context, history: &EditHistory, holder: &str) -> Option<String> {
    edits::main_writer(context, &history.object).filter(|name| name != holder)
}

/// By key where the items have one, so that the repair does not replace the list in its turn.
fn restoration(list: &FieldPath, missing: &[&(Segment, &Value)], whole: Value) -> Vec<(FieldPath, Option<Value>)> {
    match missing.iter().all(|(segment, _)| matches!(segment, Segment::Key(_))) {
        true => missing.iter().map(|(segment, item)| (list.child(segment.clone()), Some((*item).clone()))).collect(),
        false => vec![(list.clone(), Some(whole))],
    }
}
