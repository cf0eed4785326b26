//! `service-empty`: a resource's Service selects no Pod, and others are told to call it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::analysis::diagnose::facts::last_write;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::trail::pod;
use crate::analysis::diagnose::trail::references::{self, Dependency};
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::family::Family;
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
            see: "All Pods look ready, but they cannot reach each other, or traffic gets errors.",
            means: "A Service that is in use has no ready Pod behind it, and none is coming.",
            action: "Correct the selector of the Service, or have the operator make the missing workload again.",
            found: &["The Service's selector, and the labels of Pods and their templates. A Service is in use if the \
                    resource sends traffic to it, or if the arguments or variables of its other Pods name it."],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let is_judged = |service: &&Arc<Object>| context.resource_of(&service.key).is_some();
        let services = context.objects.iter().filter(|object| object.kind().is("", "Service")).filter(is_judged);
        let named = context.looked_into("\"Service\"").flat_map(|target| named_by(context, target));
        let empty = services.filter(|service| selects_none(context, service));
        empty.filter_map(|service| finding(context, service)).chain(named).collect()
    }
}

fn selector_of(context: &Context, service: &Object) -> Selector {
    let spec = &context.value(service)["spec"];
    if spec["type"] == "ExternalName" {
        Selector::default()
    } else {
        Selector::from_value(&json!({"matchLabels": spec["selector"]}))
    }
}

fn selects_none(context: &Context, service: &Object) -> bool {
    let selector = selector_of(context, service);
    let mut own = context.family_of(&service.key).into_iter().flat_map(Family::own);
    !selector.is_empty() && !own.any(|member| member.kind().is_pod() && selector.matches(member))
}

fn finding(context: &Context, service: &Object) -> Option<Finding> {
    let resource = context
        .resource_of(&service.key)
        .filter(|resource| !resource.health.is_at_rest() && resource.deleting_since.is_none())?;
    let family = context.family_of(&service.key)?;
    let selector = selector_of(context, service);
    let runners: Vec<_> = family.own().filter(|member| member.kind().is_pod() || member.kind().is_workload()).collect();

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
    let named =
        references::in_spec(context.view, resource).into_iter().filter(|named| named.key.kind.is("", "Service"));
    named.filter(|_| !resource.health.is_at_rest()).filter_map(|named| backend(context, resource, &named)).collect()
}

fn backend(context: &Context, user: &Object, Dependency { key, field }: &Dependency) -> Option<Finding> {
    let service = context.view.get(key).found().filter(|_| context.family_of(key).is_none())?;
    let selector = selector_of(context, &service);
    let listing = context.view.list(Query::new(GroupKind::core("Pod"), service.namespace()));
    let pods: Vec<_> = listing.objects.iter().filter(|pod| selector.matches(pod)).collect();
    if selector.is_empty() || listing.gap.is_some() || pods.iter().any(|pod| !pod.health.is_troubled()) {
        return None;
    }
    let (name, names_it) = (key.short(), format!("though {} names it in {field}", user.key.short()));
    let (severity, summary, next) = if !pods.is_empty() {
        let account = pod::account(context, pods.iter().find(|pod| facts::is_broken(context, pod))?);
        (Severity::Warning, format!("{name} has no ready Pod, {names_it}: {}.", account.trouble), account.remedy)
    } else if let Some(idle) = scaled_to_zero(context, &service) {
        let summary = format!("{name} selects no Pod, {names_it}: {} is scaled to 0.", idle.key.short());
        (Severity::Info, summary, "Scale it up, unless something does that on demand.".to_owned())
    } else if facts::had_time_to_react(context, last_write(context, &service, "spec")) {
        let next = "Correct the selector, or start the Pods that belong behind it.";
        (Severity::Warning, format!("{name} selects no Pod, {names_it}. No Pod has {selector}."), next.to_owned())
    } else {
        return None;
    };
    Some(Finding {
        related: vec![user.reference()],
        blocks: vec![Goal::Ready(key.clone()), Goal::Serve(key.clone())],
        ..Finding::new(CODE, severity, service.reference(), summary, next)
    })
}

fn scaled_to_zero(context: &Context, service: &Object) -> Option<Arc<Object>> {
    let wanted = context.value(service);
    let is_behind = |workload: &Arc<Object>| {
        let labels = &context.value(workload)["spec"]["template"]["metadata"]["labels"];
        wanted["spec"]["selector"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
    };
    let of_kind = |kind| context.view.list(Query::new(GroupKind::apps(kind), service.namespace())).objects;
    ["Deployment", "StatefulSet"].into_iter().flat_map(of_kind).find(|one| one.health.wants_no_pods() && is_behind(one))
}
