//! `webhook-unavailable`: an admission webhook that fails closed does not answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, probe};
use crate::analysis::diagnose::facts::webhooks;
use crate::analysis::diagnose::facts::webhooks::Webhook;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::store::Gap;
use crate::model::object::{GroupKind, Object, ObjectRef};
use crate::model::refusal::{CallFailure, FailedCall, RefusalKind};
use crate::model::schema::ServiceRef;

pub const CODE: Code = Code("webhook-unavailable");

pub struct WebhookUnavailable;

impl Rule for WebhookUnavailable {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "Writes fail with `failed calling webhook`.",
            means: "The server must ask an admission webhook about the write, and the webhook does not answer.",
            action: "Start the webhook's server again. If the webhook belongs to something that was uninstalled, \
                delete its configuration.",
            found: &[
                "The error, and the webhook's Service and endpoints.",
                "A dry run that changes nothing. It is sent for the object that you asked about, and for one whose \
                    resource is in trouble.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let RefusalKind::WebhookFailed { webhook, call } = &attempt.refusal().cause else { return None };
        Some(judge(attempt, webhook, call))
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        foresee(context)
    }
}

/// A probe's answer is kept for this many seconds, since a webhook can recover with no object changing.
const PROBE_LASTS: i64 = 60;

fn judge(attempt: &RefusedWrite, name: &str, call: &FailedCall) -> Judgement {
    let context = attempt.context;
    let webhook = webhooks::named(context, name)?;
    if webhook.as_ref().is_some_and(|webhook| !webhook.fails_closed()) {
        return Err("the server now goes on without the webhook");
    }
    let in_text = || call.service.clone().map(|(namespace, name)| ServiceRef { namespace, name });
    let service = webhook.as_ref().map_or_else(in_text, Webhook::service);
    let mut now = service.as_ref().and_then(|service| facts::outage(context.view, service));
    if now.is_none() && !attempt.is_dry_run() {
        let covered = webhook.as_ref().zip(attempt.found().or(attempt.resource.as_ref()));
        let covered = covered.filter(|(webhook, object)| {
            webhook.covers_kind(context, object.kind(), "UPDATE") && webhook.selects(context, object)
        });
        let is_readable = service.as_ref().is_some_and(|service| context.view.get(&service.key()).object().is_some());
        match covered.map(|(webhook, object)| failure_now(context, webhook, object)) {
            Some(Ok(failure)) => now = Some(failure.ok_or("the webhook answers now")?),
            _ if is_readable && matches!(call.failure, CallFailure::NoService | CallFailure::NoEndpoints) => {
                return Err("the webhook's Service is back");
            }
            _ => {}
        }
    }
    let object = webhook
        .as_ref()
        .map(|webhook| webhook.configuration.reference())
        .or(service.as_ref().map(reference))
        .map_or_else(|| attempt.reference(), Ok)?;
    let mut finding = finding(context, name, service.as_ref(), now.unwrap_or(call.failure), object, &attempt.opening());
    finding
        .evidence
        .extend(now.map(|failure| Evidence::new(ReadFrom::Cluster, format!("it still {}", failure.fault()))));
    Ok(finding)
}

/// Webhooks that do not answer and stand in the way of the families, though no error has been seen.
fn foresee(context: &Context) -> Vec<Finding> {
    let (webhooks, _) = webhooks::all(context);
    let mut members: Vec<_> = context
        .objects
        .iter()
        .filter(|object| context.resource_of(&object.key).is_some() || context.scope.target().is_some())
        .collect();
    if webhooks.is_empty() || members.is_empty() {
        return Vec::new();
    }
    members.sort_by_key(|object| (object.kind().is_built_in(), &*object.kind().kind == "Pod"));
    let kinds: BTreeSet<_> = members.iter().map(|object| object.kind()).collect();
    // A bad certificate or a firewall shows only in a call, which is made for what was asked about or is in trouble.
    let is_suspect = |object: &&Arc<Object>| {
        context.scope.target() == Some(&object.key)
            || context.resource_of(&object.key).is_some_and(|resource| resource.health.is_troubled())
    };
    let suspects: Vec<_> =
        members.iter().copied().filter(is_suspect).filter(|object| !object.kind().is_pod()).collect();
    let of_webhook = |webhook: &Webhook| {
        // Pods are replaced, not updated, and anything else already exists.
        let operation = |kind: &GroupKind| if kind.is_pod() { "CREATE" } else { "UPDATE" };
        let covered: Vec<_> = kinds.iter().filter(|kind| webhook.covers_kind(context, kind, operation(kind))).collect();
        let is_asked = |object: &&Arc<Object>| covered.contains(&&object.kind()) && webhook.selects(context, object);
        let service = webhook.service().filter(|_| !covered.is_empty());
        let (failure, candidates) = match service.and_then(|service| facts::outage(context.view, &service)) {
            Some(failure) => (failure, &members),
            None => (failure_now(context, webhook, suspects.iter().copied().find(is_asked)?).ok()??, &suspects),
        };
        in_the_way(context, webhook, failure, &candidates.iter().copied().filter(is_asked).collect::<Vec<_>>())
    };
    webhooks.iter().filter(|webhook| webhook.fails_closed()).filter_map(of_webhook).collect()
}

fn in_the_way(context: &Context, webhook: &Webhook, failure: CallFailure, blocked: &[&Arc<Object>]) -> Option<Finding> {
    let (first, service) = (blocked.first()?, webhook.service());
    let answer = webhook.covers_kind(context, first.kind(), "UPDATE").then(|| failure_now(context, webhook, first));
    let is_proven = match answer {
        Some(Ok(Some(_))) => true,
        Some(Ok(None) | Err(Gap::Loading)) => return None,
        _ if webhook.has_conditions() => return None,
        _ => false,
    };
    let kinds: BTreeSet<_> = blocked.iter().map(|object| &object.kind().kind).collect();
    let opening = match (blocked.len(), first.kind().is_pod()) {
        (_, true) => format!("{} could not be replaced", first.key.short()),
        (1, _) => format!("Nobody can update {}", first.key.short()),
        (count, _) => format!("Nobody can update {count} objects ({})", words::listed(kinds)),
    };
    let mut finding =
        finding(context, webhook.name(), service.as_ref(), failure, webhook.configuration.reference(), &opening);
    let resources: Vec<_> = blocked.iter().map(|object| context.resource_of(&object.key).unwrap_or(object)).collect();
    if !is_proven && !resources.iter().any(|resource| resource.health.is_troubled()) {
        finding.severity = Severity::Warning;
    }
    finding.certainty = if is_proven { Certainty::Observed } else { Certainty::Inferred };
    finding
        .evidence
        .push(Evidence::new(ReadFrom::Cluster, format!("it {}, and failurePolicy is Fail", failure.fault())));
    finding.evidence.extend(
        is_proven
            .then(|| Evidence::new(ReadFrom::DryRun, format!("an empty update of {} is refused", first.key.short()))),
    );
    for object in blocked {
        if object.kind().is_pod() {
            finding.blocks.push(Goal::Run(object.key.clone()));
        } else {
            finding.blocks.extend(facts::held_by(context, &object.key));
        }
    }
    finding.related.extend(resources.into_iter().map(|resource| resource.reference()));
    Some(finding)
}

/// How the webhook fails when it is asked about this object now. Another's failure, which comes first, tells nothing.
fn failure_now(context: &Context, webhook: &Webhook, object: &Object) -> Result<Option<CallFailure>, Gap> {
    let as_of = format!("{} {}", webhook.configuration.resource_version, context.view.now().as_second() / PROBE_LASTS);
    match probe(context, object, as_of)?.map(|refusal| refusal.cause) {
        None => Ok(None),
        Some(RefusalKind::WebhookFailed { webhook: name, call }) if name == webhook.name() => Ok(Some(call.failure)),
        Some(_) => Err(Gap::NotHeld),
    }
}

fn reference(service: &ServiceRef) -> ObjectRef {
    ObjectRef::new(&service.key(), "v1")
}

fn finding(
    context: &Context,
    name: &str,
    service: Option<&ServiceRef>,
    failure: CallFailure,
    object: ObjectRef,
    opening: &str,
) -> Finding {
    let server = service.map_or_else(|| "server".to_owned(), |service| service.key().to_string());
    let summary = format!("{opening}: the webhook {name} must be asked first, and its {server} {}", failure.fault());
    let leftover = if object.kind.ends_with("WebhookConfiguration") {
        format!(
            "If it was left behind by something that is gone, delete it, which turns off every webhook in it: {}",
            words::kubectl(context, &["delete"], &object.key())
        )
    } else {
        "If it was left behind by something that is gone, delete its configuration, which turns off every webhook in it"
            .to_owned()
    };
    let next = match failure {
        CallFailure::NoService => format!("install the webhook's server again. {leftover}"),
        CallFailure::NoEndpoints => match service.and_then(|service| facts::stopped_server(context, &service.key())) {
            Some(operator) => {
                format!("the operator serves this webhook, and has no ready Pod: bring {} back first", operator.object)
            }
            None => format!("start the Pods behind the Service, or correct its selector. {leftover}"),
        },
        CallFailure::Certificate => {
            "renew the webhook's certificate and restart it, or correct the configuration's caBundle".to_owned()
        }
        CallFailure::Refused => {
            "check that the webhook's server is running, and on the Service's target port".to_owned()
        }
        CallFailure::Timeout => {
            "check that firewalls and NetworkPolicies let the API server reach the webhook's port".to_owned()
        }
        CallFailure::Other => {
            "read the log of the webhook's server, and check the path in its configuration".to_owned()
        }
    };
    Finding {
        related: service.map(reference).into_iter().collect(),
        waits_on: service.map(|service| Goal::Serve(service.key())).into_iter().collect(),
        identity: Identity::of(service.map(ServiceRef::key).ok_or(name)),
        ..Finding::new(CODE, Severity::Error, object, summary, next)
    }
}
