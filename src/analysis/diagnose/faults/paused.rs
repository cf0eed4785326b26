//! `paused`: a switch tells the controller to leave an object alone.

use std::sync::Arc;

use crate::analysis::diagnose::facts::last_write;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::pause::{Switch, SwitchRole};
use crate::analysis::plan::{Repair, pause};
use crate::model::fields::{FieldPath, ManagedEntry};
use crate::model::object::{Object, State};
use crate::model::text::Pattern;

pub const CODE: Code = Code("paused");

pub struct Paused;

impl Rule for Paused {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A change waits, and there is no error.",
            means: "A switch, such as an annotation or `spec.paused`, tells the controller to leave the object \
                alone.",
            action: "Resume it, if the reason for the pause is over. `F` does that for a [known \
                switch](write-safety.md#pausing).",
            found: &[
                "A known switch, or a field that is named like one. It is `info` if nothing waits.",
                "A resource that says that it is stopped, if the status of a resource in trouble names it.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();

        for object in &context.objects {
            let is_controlled = !object.kind().is_built_in() || object.kind().is("apps", "Deployment");
            if !is_controlled {
                continue;
            }
            let switches = facts::switches(context, object);
            if let Some(switch) = switches.first() {
                findings.push(finding(context, object, switch));
            } else if let Some(switch) = facts::lag(context, object).and_then(|_| suspect(object)) {
                findings.push(finding(context, object, &switch));
            } else if !object.kind().is_built_in() && object.health.is_troubled() {
                findings.extend(awaited_at_rest(context, object));
            }
        }
        findings
    }
}

/// The resources that are suspended or idle, and that this one's status names as what it waits for.
fn awaited_at_rest(context: &Context, resource: &Object) -> Vec<Finding> {
    let said = resource.health.message.as_deref().unwrap_or_default();
    let named = references::in_words(context.view, resource, said).into_iter();
    let found = named.filter_map(|named| context.view.get(&named.key).found());
    let finding = |other: Arc<Object>| {
        let summary = format!(
            "{} reports {}, and {} waits for it.",
            other.key.short(),
            words::status(&other),
            resource.key.short()
        );
        let next = "Start it again, if the reason for stopping it is over.".to_owned();
        Finding {
            related: vec![resource.reference()],
            identity: Identity::of(&other.key),
            blocks: vec![Goal::Ready(other.key.clone())],
            ..Finding::new(CODE, Severity::Warning, other.reference(), summary, next)
        }
    };
    found.filter(|other| other.health.is_at_rest() && !other.kind().is_built_in()).map(finding).collect()
}

/// On a resource that does wait, a mark that only sounds like a switch is worth naming.
fn suspect(object: &Object) -> Option<Switch> {
    static STOPS: Pattern = Pattern::new(
        r"(?i)paus|suspend|freez|frozen|maintenance|unmanaged|(?:skip|stop|disable|ignore|no|not).?reconcil|^(?:ignored?|skip|hold|disabled?)$",
    );
    static RUNS: Pattern = Pattern::new(r"(?i)^(?:managed?|enabled|reconcile.?enabled)$");
    let annotations = object.annotation_keys().filter_map(|key| Some(("annotations", key, object.annotation(key)?)));
    let mut marks = annotations.chain(object.labels().map(|(key, value)| ("labels", key, value.into())));
    let (map, key, value) = marks.find(|(map, key, value)| {
        if pause::is_known_key(&FieldPath::of(["metadata", map, key])) {
            return false;
        }
        let name = key.rsplit('/').next().unwrap_or_default();
        match value.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" | "" => STOPS.is_in(name),
            "false" | "no" | "off" => RUNS.is_in(name),
            other => other == "paused" || other == "suspended",
        }
    })?;
    let path = FieldPath::of(["metadata", map, key]);
    (!object.kind().is_built_in()).then(|| Switch::guessed(path, value.into()))
}

fn finding(context: &Context, object: &Object, switch: &Switch) -> Finding {
    let ownership = context.ownership(object);
    let setter = ownership.holders(&switch.path).first().copied();
    let waiting = waiting(context, object, switch, setter);
    let by = setter.map(|entry| format!(", set by {}", entry.manager.name)).unwrap_or_default();
    let (severity, effect) = match &waiting {
        Some(_) => (Severity::Warning, "so its latest change is not acted on"),
        None => (Severity::Info, "with no change seen to be waiting"),
    };
    let is = if switch.project.is_some() { "is" } else { "seems to be" };
    let summary = format!("{} {is} paused by {} = {}{by}, {effect}.", object.key.short(), switch.path, switch.on);
    let may_clear = switch.role != SwitchRole::Sign;
    let next = if may_clear {
        "If the reason for the pause is over, resume it. Whatever has waited is then applied at once."
    } else {
        "Ask who set it, and read in the operator's manual what else it does, before you turn it off."
    };
    // A pause that holds nothing up is somebody's choice.
    let fix = (may_clear && waiting.is_some())
        .then(|| Repair::Resume { object: object.key.clone(), switch: Some(switch.name()) });
    let written = setter.map(|entry| format!("{} last wrote{}", entry.manager, words::ago(context, entry.time)));
    let evidence = waiting.map(|sign| Evidence::new(ReadFrom::Status, sign)).into_iter();
    Finding {
        certainty: if switch.project.is_some() { Certainty::Observed } else { Certainty::Inferred },
        fields: vec![switch.path.clone()],
        managers: setter.map(|entry| entry.manager.name.clone()).into_iter().collect(),
        evidence: evidence.chain(written.map(|text| Evidence::new(ReadFrom::ManagedFields, text))).collect(),
        fix,
        identity: Identity::of((object.kind(), &switch.path)),
        blocks: vec![Goal::Reconcile(object.key.clone()), Goal::Run(object.key.clone())],
        // An entry has the time of its last write, whichever field that was to.
        since: setter.filter(|entry| entry.fields.leaves() == [switch.path.clone()]).and_then(|entry| entry.time),
        ..Finding::new(CODE, severity, object.reference(), summary, next.to_owned())
    }
}

/// The sign that the pause holds something up. A pause by itself is somebody's choice.
fn waiting(context: &Context, object: &Object, switch: &Switch, setter: Option<&ManagedEntry>) -> Option<String> {
    if object.deleting_since.is_some() {
        return Some("it is being deleted, and its finalizers wait too".to_owned());
    }
    if object.kind().is_built_in() {
        let is_unfinished = object.health.state == State::Progressing && object.health.has_old_pods();
        return (is_unfinished && switch.path.is_under(&["spec"]))
            .then(|| format!("its Pods are {}", object.health.reason));
    }
    let written = facts::last_writer(context, object, "spec");
    if let Some(lag) = facts::lag(context, object) {
        // A switch in the spec is a new generation of its own, which a paused operator never reports.
        let is_one_behind =
            object.generation.zip(object.observed_generation).is_some_and(|(at, seen)| at.saturating_sub(seen) == 1);
        let holds_only_switch = |entry: &ManagedEntry| {
            entry.fields.leaves().iter().all(|path| *path == switch.path || !path.is_under(&["spec"]))
        };
        let is_own_doing = is_one_behind
            && written.as_ref() == setter
            && setter.map_or(switch.path.is_under(&["spec"]), holds_only_switch);
        return (!is_own_doing).then_some(lag.sign);
    }
    let changed = written.filter(|entry| Some(entry) != setter)?.time?;
    let is_later = setter?.time.is_some_and(|paused| changed >= paused && object.generation > Some(1));
    let is_unanswered = last_write(context, object, "status").is_none_or(|answered| changed >= answered);
    // An operator that acknowledges a pause goes on reporting each generation.
    let is_acknowledged = object.health.is_suspended();
    (is_later && (is_unanswered || is_acknowledged))
        .then(|| format!("its spec was changed{}, after the pause", words::ago(context, Some(changed))))
}
