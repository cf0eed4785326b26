//! The objects that a status, an event, a log or a failing resource's fields name, and that are indeed not there.

use serde_json::Value;

use super::Absences;
use crate::analysis::diagnose::facts::{WHILE, is_older};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::family::Need;
use crate::analysis::finding::{Evidence, Severity};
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
            absences.note(key, Severity::Error, need, Some(user)).evidence.extend(evidence);
        }
    };
    if !object.kind().is_built_in() {
        in_log(context, object).into_iter().for_each(|(key, evidence)| note(&key, FieldPath::root(), Some(evidence)));
    }
    if !object.health.is_troubled() {
        return;
    }
    let events =
        context.events.about(object).filter(|event| event.warning && !is_older(context, event.last, WHILE * 6));
    let said = object.health.message.as_deref().map(|message| ("status", message));
    for (source, message) in said.into_iter().chain(events.map(|event| ("event", event.message.as_str()))) {
        for key in in_message(context, object, message) {
            note(&key, FieldPath::root(), Some(Evidence::new(source, words::quoted(message))));
        }
    }
    in_fields(context, object).into_iter().for_each(|(key, field)| note(&key, field, None));
}

/// Where an object that `user` names would be. Of kinds that share a name, that of the user's own group is meant.
fn place(context: &Context, user: &Object, spelling: &str, namespace: Option<&str>, name: &str) -> Option<ObjectKey> {
    let (catalog, group) = (context.view.catalog(), &user.kind().group);
    let own = || catalog.resolve(&format!("{spelling}.{group}")).ok().filter(|(kind, _)| kind.kind.group == *group);
    let resolve = || own().or_else(|| catalog.resolve(spelling).ok());
    let (resource, _) = Option::clone(&context.view.memo((spelling, group, catalog.resources().len()), resolve))?;
    let key =
        ObjectKey::new(resource.kind.clone(), namespace.or(user.namespace()).filter(|_| resource.namespaced), name);
    // A bare "role" is as often a database's.
    (key.namespace.is_some() == resource.namespaced && !name.is_empty() && spelling != "role").then_some(key)
}

fn in_message(context: &Context, user: &Object, message: &str) -> Vec<ObjectKey> {
    // These name the Service of a webhook, which is in a namespace of its own.
    let found = NOT_FOUND.all(message).filter(|_| !message.contains("webhook"));
    let keys = found.filter_map(|found| {
        let kind = ["kind", "class", "plain"].iter().find_map(|group| found.get(group))?;
        let name = ["name", "named", "bare"].iter().find_map(|group| found.get(group))?;
        place(context, user, kind, found.get("namespace"), name)
    });
    keys.collect()
}

/// What the operator's log says was not found while it reconciled this resource.
fn in_log(context: &Context, resource: &Object) -> Vec<(ObjectKey, Evidence)> {
    let (is_troubled, mut keys) = (resource.health.is_troubled(), Vec::new());
    let complaints = context.complaints().near(context, resource).into_iter();
    for complaint in complaints.filter(|complaint| is_troubled || complaint.goes_on()) {
        // A child that is not found was not made, which has a cause of its own.
        let is_needed = |key: &ObjectKey| {
            is_troubled && complaint.seen.about.name.is_some() && matches!(&*key.kind.kind, "Secret" | "ConfigMap")
                || has_text(&context.value(resource)["spec"], &key.name)
        };
        let needed = in_message(context, resource, &complaint.seen.said).into_iter().filter(is_needed);
        keys.extend(needed.map(|key| (key, complaint.evidence(context))));
    }
    keys
}

fn has_text(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|value| has_text(value, wanted)),
        Value::Array(items) => items.iter().any(|item| has_text(item, wanted)),
        other => other == wanted,
    }
}

fn in_fields(context: &Context, object: &Object) -> Vec<(ObjectKey, FieldPath)> {
    if object.kind().is("", "PersistentVolumeClaim") {
        let class =
            place(context, object, "storageclasses", None, text(&context.value(object)["spec"]["storageClassName"]));
        return Vec::from_iter(class.map(|class| (class, FieldPath::of(["spec", "storageClassName"]))));
    }
    if object.kind().is_built_in() || object.health.state != State::Failed {
        return Vec::new();
    }
    let value = context.value(object);
    let references = value["spec"].as_object().into_iter().flatten().filter_map(|(name, target)| {
        let stem = name.strip_suffix("Ref")?;
        let kind = target["kind"].as_str().unwrap_or(stem);
        let group = target["group"].as_str().or(target["apiGroup"].as_str()).filter(|group| !group.is_empty());
        let spelling = group.map_or_else(|| kind.to_owned(), |group| format!("{kind}.{group}"));
        let key = place(context, object, &spelling, target["namespace"].as_str(), text(&target["name"]))?;
        Some((key, FieldPath::of(["spec", name])))
    });
    references.collect()
}
