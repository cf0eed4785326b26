//! `api-unavailable`: an APIService has no server behind it, so a whole API group does not answer.

use std::sync::Arc;

use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, is_older};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, words};
use crate::analysis::finding::{Code, Finding, Goal, Severity};
use crate::analysis::store::Query;
use crate::model::object::{Condition, GroupKind, Object, ObjectKey, text};

pub const CODE: Code = Code("api-unavailable");

pub struct ApiUnavailable;

impl Rule for ApiUnavailable {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "Autoscalers get no metrics, or a namespace cannot be deleted.",
            means: "An APIService sends an API group to another server, and that server does not answer.",
            action: "Start the server again, or correct the Service that the APIService names. If the server was \
                removed on purpose, delete the APIService.",
            found: &[
                "The APIService's condition, if a status names its API group.",
                "With `-A`, the condition alone, after 2 minutes.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let catalog = context.view.catalog();
        let kind = GroupKind::new("apiregistration.k8s.io", "APIService");
        // Discovery shows whether any is down. A dump has no discovery.
        if catalog.get(&kind).is_none() || (catalog.broken().is_empty() && !catalog.is_partial()) {
            return Vec::new();
        }
        let services = context.view.sweep(Query::new(kind, None)).objects;
        let groups: Vec<_> = services.iter().filter_map(|one| Some(one.name().split_once('.')?.1.to_owned())).collect();
        services
            .iter()
            .filter(|one| one.health.is_troubled())
            .filter_map(|one| finding(context, one, &groups))
            .collect()
    }
}

fn finding(context: &Context, service: &Object, groups: &[String]) -> Option<Finding> {
    let value = context.value(service);
    let available = Condition::find(&value["status"], "Available").filter(Condition::is_false)?;
    let group = text(&value["spec"]["group"]);
    // One group's name may end in another's.
    let tells_of_it = |object: &&Arc<Object>| {
        let said = object.health.message.as_deref().unwrap_or_default();
        groups
            .iter()
            .filter(|known| said.contains(known.as_str()))
            .max_by_key(|known| known.len())
            .is_some_and(|named| named == group)
    };
    let users: Vec<_> = context.objects.iter().filter(|object| object.key != service.key).filter(tells_of_it).collect();
    let is_in_scope =
        context.scope.namespace().is_none() && context.objects.iter().any(|object| object.key == service.key);
    if users.is_empty() && !(is_in_scope && is_older(context, available.since(), BUSY_CONTROLLER)) {
        return None;
    }
    let server = &value["spec"]["service"];
    let server = ObjectKey::new(GroupKind::core("Service"), server["namespace"].as_str(), text(&server["name"]));
    let said = words::statement(available.reason(), available.message(), 300);
    let summary = format!("The API {group} does not answer, since {} is not available: {said}.", service.key.short());
    let next = match available.reason() {
        "ServiceNotFound" => format!(
            "Create {server}, or correct spec.service in the APIService. If its server was removed for good, delete the APIService."
        ),
        _ => format!("Bring back the Pods behind {server}, and check that the API server can reach them."),
    };
    let keys = || users.iter().map(|user| user.key.clone());
    Some(Finding {
        related: users.iter().map(|user| user.reference()).chain([words::reference(context, &server)]).collect(),
        blocks: keys()
            .chain([service.key.clone()])
            .flat_map(|key| [Goal::CleanStatus(key.clone()), Goal::Ready(key.clone()), Goal::Delete(key)])
            .collect(),
        waits_on: vec![Goal::Serve(server)],
        ..Finding::new(CODE, Severity::Error, service.reference(), summary, next)
    })
}
