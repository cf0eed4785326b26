//! The objects that a status, an event, a log or a failing resource's fields name, and that are indeed not there.

use super::Absences;
use crate::analysis::diagnose::evidence::{errors, liveness};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::family::Need;
use crate::analysis::finding::{Evidence, Goal, ReadFrom, Severity};
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, State, text};
use crate::model::text::Pattern;

static NOT_FOUND: Pattern = Pattern::new(
    r#"(?<kind>[A-Za-z][\w.-]*) \\*"(?<name>[\w.:-]+)\\*" not found|no (?<class>PriorityClass) with name (?<named>\S+) was found|(?<plain>(?i:secret|configmap)) \W?(?:(?<namespace>[\w-]+)/)?(?<bare>[\w.-]+)\W? (?:was not found|not found|does not exist)"#,
);

pub(super) fn note(context: &Context, object: &Object, absences: &mut Absences) {
    let mut note = |key: &ObjectKey, field, evidence: Option<Evidence>| {
        if !matches!(&*key.kind.kind, "Pod" | "Node") && context.view.get_metadata(key).is_absent() {
            let user =
                context.resource_of(&object.key).map_or_else(|| object.reference(), |resource| resource.reference());
            let guessed = evidence.is_none() && !object.kind().is_built_in();
            let need = Need { by: object.key.clone(), field, optional: false, guessed };
            let absence = absences.note(key, Severity::Error, need, Some(user));
            match evidence.as_ref().map(|evidence| evidence.source) {
                Some(ReadFrom::Status) => absence.blocks.push(Goal::CleanStatus(object.key.clone())),
                Some(ReadFrom::Log) => absence.blocks.push(Goal::CleanLog(object.key.clone())),
                _ => {}
            }
            absence.evidence.extend(evidence);
        }
    };
    if !object.kind().is_built_in() {
        in_log(context, object).into_iter().for_each(|(key, evidence)| note(&key, FieldPath::root(), Some(evidence)));
    }
    if !object.health.is_troubled() {
        return;
    }
    let warnings = errors::warnings(context, object);
    let said = object.health.message.as_deref().map(|message| (ReadFrom::Status, message));
    for (source, message) in
        said.into_iter().chain(warnings.iter().map(|warning| (ReadFrom::Event, &*warning.seen.said)))
    {
        for key in in_message(context, object, message) {
            note(&key, FieldPath::root(), Some(Evidence::new(source, words::quoted(message))));
        }
    }
    in_fields(context, object).into_iter().for_each(|(key, field)| note(&key, field, None));
}

fn in_message(context: &Context, user: &Object, message: &str) -> Vec<ObjectKey> {
    // These name the Service of a webhook, which is in a namespace of its own.
    let found = NOT_FOUND.all(message).filter(|_| !message.contains("webhook"));
    let keys = found.filter_map(|found| {
        let kind = ["kind", "class", "plain"].iter().find_map(|group| found.get(group))?;
        let name = ["name", "named", "bare"].iter().find_map(|group| found.get(group))?;
        facts::place(context, user, kind, found.get("namespace"), name)
    });
    keys.collect()
}

/// What the operator's log says was not found while it reconciled this resource.
fn in_log(context: &Context, resource: &Object) -> Vec<(ObjectKey, Evidence)> {
    let (is_troubled, mut keys) = (resource.health.is_troubled(), Vec::new());
    let complaints = errors::logged(context, resource).into_iter();
    for complaint in complaints.filter(|complaint| is_troubled || liveness::is_repeating(complaint).is_ok()) {
        // A child that is not found was not made, which has a cause of its own.
        let is_needed = |key: &ObjectKey| {
            is_troubled && complaint.seen.about.name.is_some() && matches!(&*key.kind.kind, "Secret" | "ConfigMap")
                || facts::has_text(&context.value(resource)["spec"], &key.name)
        };
        let needed = in_message(context, resource, &complaint.seen.said).into_iter().filter(is_needed);
        keys.extend(needed.map(|key| (key, complaint.evidence(context))));
    }
    keys
}

fn in_fields(context: &Context, object: &Object) -> Vec<(ObjectKey, FieldPath)> {
    if object.kind().is("", "PersistentVolumeClaim") {
        let class = facts::place(
            context,
            object,
            "storageclasses",
            None,
            text(&context.value(object)["spec"]["storageClassName"]),
        );
        return Vec::from_iter(class.map(|class| (class, FieldPath::of(["spec", "storageClassName"]))));
    }
    if object.kind().is_built_in() || object.health.state != State::Failed {
        return Vec::new();
    }
    facts::references(context, object)
}
