//! `service-empty`: a resource's Service selects no Pod, and others are told to call it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::analysis::diagnose::facts::last_write;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::references::{self, Dependency};
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::finding::{Certainty, Code, Finding, Goal, Severity};
use crate::analysis::store::Query;
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, Object, Selector};
use crate::model::text::names_in;

pub const CODE: Code = Code("service-empty");

pub struct ServiceEmpty;

impl Rule for ServiceEmpty {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            means: "A Service of a resource has no Pod behind it, and none is on its way, though other Pods of that \
                resource are told to call it, or the resource sends traffic to it.",
            found: "For the family that you asked about, or one whose resource is in trouble: from the Service's \
                selector, the labels of the Pods and their templates, and their arguments and variables.",
            action: "Have the operator make the missing workload again, or correct the selector.",
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let is_judged = |service: &&Arc<Object>| {
            context.scope.target().is_some()
                || context.resource_of(&service.key).is_some_and(|one| one.health.is_troubled())
        };
        let services = context.objects.iter().filter(|object| object.kind().is("", "Service")).filter(is_judged);
        let target = context.scope.target().and_then(|key| context.resource_of(key).filter(|one| one.key == *key));
        let named = target.into_iter().flat_map(|target| named_by(context, target));
        services.filter_map(|service| finding(context, service)).chain(named).collect()
    }
}

fn finding(context: &Context, service: &Object) -> Option<Finding> {
    let resource = context
        .resource_of(&service.key)
        .filter(|resource| !resource.health.is_at_rest() && resource.deleting_since.is_none())?;
    let family = context.family_of(&service.key)?;
    let selector = Selector::from_value(&json!({"matchLabels": context.value(service)["spec"]["selector"]}));
    let runners: Vec<_> = family.own().filter(|member| member.kind().is_pod() || member.kind().is_workload()).collect();
    if selector.is_empty() || runners.iter().any(|pod| pod.kind().is_pod() && selector.matches(pod)) {
        return None;
    }
    let template = |runner: &Object| {
        let value = context.value(runner);
        if runner.kind().is_pod() { Value::clone(&value) } else { value["spec"]["template"].clone() }
    };
    // An operator may add labels to a Pod later, such as its role, so one that has all that its template can have will do.
    let could_be_behind = |runner: &&Arc<Object>| {
        let labels = template(runner)["metadata"]["labels"].take();
        context.value(service)["spec"]["selector"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(key, wanted)| labels.get(key).is_none_or(|own| own == wanted))
    };
    if runners.iter().any(could_be_behind) {
        return None;
    }
    // A spare Service, as one for replicas that do not exist, is called by nobody.
    let calls_it = |runner: &&&Arc<Object>| {
        let containers = template(runner)["spec"]["containers"].to_string();
        names_in(&containers).any(|host| host.split('.').next() == Some(service.name()))
    };
    let caller = runners.iter().find(calls_it)?;
    let pods = context.view.list(Query::new(GroupKind::core("Pod"), service.namespace()));
    let changed = last_write(context, resource, "spec").max(service.created);
    if pods.gap.is_some()
        || pods.objects.iter().any(|pod| selector.matches(pod))
        || !facts::had_time_to_react(context, changed)
    {
        return None;
    }
    let summary = format!(
        "{} selects no Pod, though {} is told to call it. No Pod or template has {selector}.",
        service.key.short(),
        caller.key.short()
    );
    let next = format!(
        "If the workload behind it was deleted, have the operator of {} make it again. Otherwise correct the selector.",
        resource.key.short()
    );
    Some(Finding {
        certainty: Certainty::Inferred,
        fields: vec![FieldPath::of(["spec", "selector"])],
        related: vec![caller.reference(), resource.reference()],
        blocks: vec![Goal::Ready(service.key.clone()), Goal::Serve(service.key.clone())],
        waits_on: vec![Goal::Reconcile(resource.key.clone())],
        ..Finding::new(CODE, Severity::Warning, service.reference(), summary, next)
    })
}

/// The Services that a resource refers to, as a route does to its backends.
fn named_by(context: &Context, resource: &Object) -> Vec<Finding> {
    let empty = |Dependency { key, field }: Dependency| {
        let service = context.view.get(&key).found().filter(|_| context.family_of(&key).is_none())?;
        let selector = Selector::from_value(&json!({"matchLabels": context.value(&service)["spec"]["selector"]}));
        let pods = context.view.list(Query::new(GroupKind::core("Pod"), service.namespace()));
        let is_served =
            selector.is_empty() || pods.gap.is_some() || pods.objects.iter().any(|pod| selector.matches(pod));
        if is_served || !facts::had_time_to_react(context, last_write(context, &service, "spec")) {
            return None;
        }
        let summary = format!(
            "{} selects no Pod, though {} names it in {field}. No Pod has {selector}.",
            key.short(),
            resource.key.short()
        );
        let next = "Correct the selector, or start the Pods that belong behind it.".to_owned();
        Some(Finding {
            fields: vec![FieldPath::of(["spec", "selector"])],
            related: vec![resource.reference()],
            blocks: vec![Goal::Ready(key.clone()), Goal::Serve(key)],
            ..Finding::new(CODE, Severity::Warning, service.reference(), summary, next)
        })
    };
    let named =
        references::in_spec(context.view, resource).into_iter().filter(|named| named.key.kind.is("", "Service"));
    named.filter(|_| !resource.health.is_at_rest()).filter_map(empty).collect()
}
