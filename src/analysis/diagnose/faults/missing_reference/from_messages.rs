//! The objects that a status, an event, a log or a failing resource's fields name, and that are indeed not there.

use serde_json::Value;

use super::Absences;
use crate::analysis::desired::spec;
use crate::analysis::diagnose::evidence::errors;
use crate::analysis::diagnose::facts::{had_time_to_react, last_write};
use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::trail::references::Dependency;
use crate::analysis::diagnose::{Context, words};
use crate::analysis::family::{self, Need};
use crate::analysis::finding::{Evidence, Goal, ReadFrom, Severity};
use crate::analysis::projects::kopf::FailedHandler;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, State, items, text};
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
            let severity = if object.health.state == State::Ready && evidence.is_none() {
                Severity::Warning
            } else {
                Severity::Error
            };
            let absence = absences.note(key, severity, need, Some(user));
            match evidence.as_ref().map(|evidence| evidence.source) {
                Some(ReadFrom::Status) => absence.blocks.push(Goal::CleanStatus(object.key.clone())),
                Some(ReadFrom::Log) => absence.blocks.push(Goal::CleanLog(object.key.clone())),
                _ => {}
            }
            absence.evidence.extend(evidence);
        }
    };
    let mut handlers = Vec::new();
    if !object.kind().is_built_in() {
        handlers = errors::standing_handlers(context, object);
        for (key, evidence) in in_log(context, object).into_iter().chain(in_handlers(context, object, &handlers)) {
            note(&key, FieldPath::root(), Some(evidence));
        }
    }
    in_fields(context, object, &handlers).into_iter().for_each(|(key, field)| note(&key, field, None));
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
}

fn in_message(context: &Context, user: &Object, message: &str) -> Vec<ObjectKey> {
    // These name the Service of a webhook, which is in a namespace of its own.
    let found = NOT_FOUND.all(message).filter(|_| !message.contains("webhook"));
    let keys = found.filter_map(|found| {
        let kind = ["kind", "class", "plain"].iter().find_map(|group| found.get(group))?;
        let name = ["name", "named", "bare"].iter().find_map(|group| found.get(group))?;
        let home = match (found.get("namespace"), home_in_spec(context, user, name)) {
            (Some(stated), _) => Some(stated.to_owned()),
            (None, Home::Remote) => return None,
            (None, Home::In(namespace)) => Some(namespace),
            (None, Home::Unsaid) => operators_namespace(context, user, name),
        };
        references::place(context.view, user, kind, home.as_deref(), name)
    });
    keys.collect()
}

/// Where a spec says that an object of some name is.
enum Home {
    Unsaid,
    In(String),
    /// In another cluster, or in no cluster.
    Remote,
}

fn home_in_spec(context: &Context, user: &Object, name: &str) -> Home {
    let value = context.value(user);
    let mut home = value["spec"]["targetNamespace"].as_str().map_or(Home::Unsaid, |target| Home::In(target.to_owned()));
    spec::walk(&value["spec"], &mut |path, part| {
        if part["name"] == name {
            home = part["namespace"].as_str().map_or(Home::Unsaid, |namespace| Home::In(namespace.to_owned()));
        } else if part["key"] == name && spec::name_of(path).starts_with("remote") {
            home = Home::Remote;
        }
    });
    home
}

/// What the operator's log says was not found while it reconciled this resource.
fn in_log(context: &Context, resource: &Object) -> Vec<(ObjectKey, Evidence)> {
    let (is_troubled, mut keys) = (resource.health.is_troubled(), Vec::new());

    for complaint in errors::logged(context, resource) {
        // A child that is not found was not made, which has a cause of its own.
        let is_needed = |key: &ObjectKey| {
            is_troubled && complaint.seen.about.name.is_some() && matches!(&*key.kind.kind, "Secret" | "ConfigMap")
                || references::has_text(&context.value(resource)["spec"], &key.name)
        };
        let needed = in_message(context, resource, &complaint.seen.said).into_iter().filter(is_needed);
        keys.extend(needed.map(|key| (key, complaint.evidence(context))));
    }
    keys
}

/// What the spec names, and a handler that still fails did not find.
fn in_handlers(context: &Context, resource: &Object, handlers: &[FailedHandler]) -> Vec<(ObjectKey, Evidence)> {
    let mut keys = Vec::new();
    for handler in handlers {
        let named = in_message(context, resource, &handler.message).into_iter();
        let needed = named.filter(|key| references::has_text(&context.value(resource)["spec"], &key.name));
        keys.extend(needed.map(|key| (key, Evidence::new(ReadFrom::Status, words::quoted(&handler.message)))));
    }
    keys
}

fn in_fields(context: &Context, object: &Object, handlers: &[FailedHandler]) -> Vec<(ObjectKey, FieldPath)> {
    if object.kind().is("", "PersistentVolumeClaim") && object.health.is_troubled() {
        let class = references::place(
            context.view,
            object,
            "storageclasses",
            None,
            text(&context.value(object)["spec"]["storageClassName"]),
        );
        return Vec::from_iter(class.map(|class| (class, FieldPath::of(["spec", "storageClassName"]))));
    }
    // What a resource refers to may be created a moment after it. One with no status is judged only when it is asked
    // about, or a handler of it fails.
    let is_judged = match object.health.state {
        _ if object.kind().is_built_in() => false,
        State::Failed | State::Progressing => true,
        State::Unreported => {
            (context.scope.target() == Some(&object.key) || !handlers.is_empty()) && !object.health.is_at_rest()
        }
        State::Ready if context.scope.target() == Some(&object.key) => {
            return family::dependencies(context.view, object);
        }
        State::Ready | State::Terminating => false,
    };
    let named = if is_judged { references::in_spec(context.view, object) } else { Vec::new() };
    // A bare name may be of something else, such as a cluster outside Kubernetes.
    let is_sure = |named: &Dependency| {
        let field = spec::name_of(&named.field);
        named.field.get(&context.value(object)).is_some_and(Value::is_object)
            || field.ends_with("Ref")
            || field.ends_with("ClassName")
    };
    let is_due = |named: &Dependency| {
        object.health.state == State::Failed
            || (context.view.get_metadata(&named.key).is_absent()
                && had_time_to_react(context, last_write(context, object, "spec")))
    };
    named.into_iter().filter(is_sure).filter(is_due).map(|named| (named.key, named.field)).collect()
}

/// A name that a cluster-wide resource gives has no namespace of its own, so its operator looks in the one that it runs in.
fn operators_namespace(context: &Context, user: &Object, name: &str) -> Option<String> {
    if user.kind().is_built_in() {
        return None;
    }
    let named = references::in_spec(context.view, user).into_iter().filter(|named| named.key.namespace.is_none());
    let mut givers = named.filter_map(|named| context.view.get(&named.key).found());
    if user.namespace().is_some() && !givers.any(|giver| references::has_text(&context.value(&giver)["spec"], name)) {
        return None;
    }
    let operator = context.operator_of(&user.key)?;
    let workload = context.value(&operator.workload);
    let mut flags = spec::containers(&workload["spec"]["template"]["spec"]).flat_map(|one| items(&one["args"]));
    let set =
        flags.find_map(|flag| Some(text(flag).split_once("resource-namespace=")?.1)).filter(|set| !set.contains('$'));
    set.or(operator.workload.namespace()).map(str::to_owned)
}
