//! `field-fight`: two managers keep undoing each other's value of a field.

use jiff::SignedDuration;

use crate::analysis::diagnose::evidence::edits;
use crate::analysis::diagnose::evidence::edits::{EditHistory, TimedEdit};
use crate::analysis::diagnose::faults::{Manual, Rule, list_replaced};
use crate::analysis::diagnose::{Context, REACTION, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity};
use crate::analysis::logs::{AuditedRequest, Write};
use crate::model::fields::{FieldPath, ManagedEntry, Operation};
use crate::model::object::Object;

pub const CODE: Code = Code("field-fight");

pub struct FieldFight;

impl Rule for FieldFight {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A value changes back soon after it is set. Pods may restart again and again.",
            means: "Two managers want different values for one field, and each undoes the other.",
            action: "Let only one of them set the field, or make both want the same value.",
            found: &[
                "While watching: the field changes its manager 3 times and returns to an earlier value, or 5 times \
                    with new values. One revert is `info`.",
                "In an audit log: 10 turns in 5 minutes.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        for history in context.histories() {
            let lists = list_replaced::lists(context, history);
            let fields =
                history.by_field().into_iter().filter(|(path, _)| lists.iter().all(|list| !path.starts_with(list)));
            let mut fights: Vec<_> =
                fields.filter_map(|(path, turns)| Fight::of(context, history, path, &turns)).collect();
            fights.sort_by_key(|fight| std::cmp::Reverse(fight.turns.len()));
            if let Some(worst) = fights.first() {
                let fields = fights.iter().filter(|fight| fight.sides == worst.sides).map(|fight| fight.path.clone());
                findings.push(worst.finding(context, &history.object, fields.collect()));
            }
        }
        for (object, writes) in edits::audited(context, AUDITED.1) {
            findings.extend(audited(context, object, &writes));
        }
        findings
    }
}

const UNKNOWN: &str = "an unknown writer";
/// How often, and within what time, two writers must take turns in an audit log, which does not show what they change.
const AUDITED: (usize, SignedDuration) = (10, SignedDuration::from_mins(5));

struct Fight<'a> {
    path: &'a FieldPath,
    /// By name, sorted.
    sides: Vec<String>,
    /// The edits at which the writer changed.
    turns: Vec<TimedEdit<'a>>,
}

impl<'a> Fight<'a> {
    fn of(context: &Context, history: &EditHistory, path: &'a FieldPath, edits: &[TimedEdit<'a>]) -> Option<Self> {
        let mut turns = edits.to_vec();
        turns.dedup_by(|later, earlier| later.1.author.name() == earlier.1.author.name());
        let mut sides: Vec<_> = turns.iter().filter_map(|(_, edit)| edit.author.name().map(str::to_owned)).collect();
        sides.sort();
        sides.dedup();
        if let [only] = sides.as_slice() {
            // A removal leaves no name. The object's own writer is the suspect, unless it is the one who sets the field.
            let main = edits::main_writer(context, &history.object)?;
            let is_removal = |turn: &TimedEdit| turn.1.author.name().is_some() || turn.1.change.after().is_none();
            let suspect = (main != *only && turns.len() >= 4 && turns.iter().all(is_removal)).then_some(main)?;
            sides.push(suspect);
            sides.sort();
        }
        let mut pairs = turns.iter().zip(turns.iter().skip(1));
        let is_undone = pairs.any(|(one, next)| next.1.change.after() == one.1.change.before());
        let least = match (path.is_under(&["status"]), is_undone) {
            // Controllers may well hand a phase back and forth.
            (true, true) => 6,
            (true, false) => return None,
            (false, true) => 2,
            (false, false) => 5,
        };
        (sides.len() > 1 && turns.len() >= least).then_some(Self { path, sides, turns })
    }

    fn finding(&self, context: &Context, object: &Object, fields: Vec<FieldPath>) -> Finding {
        let last: Vec<_> = self.turns.iter().rev().take(2).rev().copied().collect();
        let named: Vec<_> = last.iter().filter_map(|(_, edit)| edit.author.name()).collect();
        let suspect = self.sides.iter().find(|side| !named.contains(&side.as_str())).map_or(UNKNOWN, String::as_str);
        let moves = last.iter().map(|(_, edit)| {
            let who = edit.author.name().map_or_else(|| format!("probably {suspect}"), str::to_owned);
            edit.change
                .after()
                .map_or(format!("{who} removes it"), |set| format!("{who} sets {}", words::value(Some(set))))
        });
        let moves = moves.collect::<Vec<_>>().join(", then ");
        let (field, name) = (words::field(self.path), object.key.short());
        let times = self.turns.first().zip(self.turns.last()).map(|(first, last)| (first.0.at, last.0.at));
        // Putting a field back once is what an operator is for.
        let (severity, summary) = match times.filter(|_| self.turns.len() > 2) {
            Some((first, last)) => {
                let (sides, pace) = (words::listed(&self.sides), edits::pace(self.turns.len(), first, last));
                (Severity::Error, format!("{sides} fight over {field} of {name}: {moves}. It changed hands {pace}."))
            }
            None => (Severity::Info, format!("A change to {field} of {name} was put back: {moves}.")),
        };
        let resource = context.resource_of(&object.key).filter(|resource| resource.key != object.key);
        let mut next = "Give the field to one of them: have the other leave it out, or want the same value.".to_owned();
        if let Some(resource) = resource {
            next += &format!(
                " The operator takes its value from {}, so that is the object to change or scale.",
                resource.key.short()
            );
        }
        Finding {
            certainty: if named.len() < 2 { Certainty::Inferred } else { Certainty::Observed },
            fields,
            managers: self.sides.clone(),
            blocks: facts::held_by(context, &object.key),
            related: resource.map(|resource| resource.reference()).into_iter().collect(),
            evidence: last.into_iter().map(|turn| edits::evidence(context, turn)).collect(),
            identity: Identity::of((object.kind(), self.path, &self.sides)),
            ..Finding::new(CODE, severity, object.reference(), summary, next)
        }
    }
}

fn audited(context: &Context, object: &Object, writes: &[&Write]) -> Option<Finding> {
    // Two releases of one operator write under one name.
    let same = |a: &Write, b: &Write| (&a.request.user, &a.request.manager) == (&b.request.user, &b.request.manager);
    let mut turns = writes.to_vec();
    turns.retain(|write| write.request.subresource.as_deref() != Some("status"));
    turns.dedup_by(|later, earlier| same(later, earlier));
    let sides = *turns.last_chunk::<2>()?;
    turns.retain(|write| sides.iter().any(|side| same(side, write)));
    turns.dedup_by(|later, earlier| same(later, earlier));
    let (first, last) = turns.first()?.time.zip(turns.last()?.time).filter(|_| turns.len() >= AUDITED.0)?;

    // A request that changes nothing is audited all the same, but leaves the time of its manager's entry alone.
    let ownership = context.ownership(object);
    let entries = |side: &Write| -> Vec<&ManagedEntry> {
        let AuditedRequest { manager, subresource, .. } = &side.request;
        ownership
            .entries()
            .iter()
            .filter(|entry| entry.manager.name == *manager && entry.manager.subresource == *subresource)
            .collect()
    };
    let held = sides.map(entries);
    let is_old = |entry: &&ManagedEntry| entry.time.is_some_and(|time| time.duration_until(first) > REACTION);
    let idle: Vec<_> = held.iter().filter(|entries| entries.iter().all(is_old)).flatten().collect();
    // So does an update that only removes, which an apply cannot do to another's field.
    if idle.iter().any(|entry| entry.manager.operation == Operation::Apply) {
        return None;
    }

    let name = |side: &Write| match sides[0].request.manager == sides[1].request.manager {
        true => side.request.user.clone(),
        false => side.request.manager.clone(),
    };
    let (who, pace) = (words::listed(sides.map(name)), edits::pace(turns.len(), first, last));
    let summary = format!("{who} take turns writing {}, {pace}.", object.key.short());
    let next = "Pass --watch-for 30s to see which field they disagree on, and give it to one of them.".to_owned();
    let is_scaled = sides.iter().any(|side| side.request.subresource.as_deref() == Some("scale"));
    let fewest = held.iter().flatten().map(|entry| entry.fields.leaves()).find(|fields| fields.len() <= 3);
    let mut managers = sides.map(|side| side.request.manager.clone()).to_vec();
    managers.dedup();
    let seen = |write: &Write| {
        let when = words::ago(context, write.time);
        Evidence::new(ReadFrom::Audit, format!("{} by {}{when}", write.request.verb, write.request.user))
    };
    let severity = if idle.is_empty() { Severity::Warning } else { Severity::Info };
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: if is_scaled { vec![FieldPath::of(["spec", "replicas"])] } else { fewest.unwrap_or_default() },
        managers,
        blocks: facts::held_by(context, &object.key),
        evidence: sides.map(seen).into(),
        ..Finding::new(CODE, severity, object.reference(), summary, next)
    })
}
