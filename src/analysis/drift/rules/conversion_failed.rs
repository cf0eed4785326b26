//! `conversion-failed`: the conversion webhook does not answer, or will not.

use super::evidence;
use crate::analysis::drift::crd_analysis::CrdAnalysis;
use crate::analysis::drift::incoming::Incoming;
use crate::analysis::finding::{Certainty, Code, Finding, Severity};
use crate::analysis::store::{Query, QueryFilter, View};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, Selector, items};
use crate::model::refusal::{CallFailure, RefusalKind};
use crate::model::schema::{Conversion, ServiceRef};

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
    installed(analysis)
        .into_iter()
        .chain(analysis.due().filter_map(|(_, incoming)| upcoming(analysis, incoming)))
        .collect()
}

fn key(service: &ServiceRef) -> ObjectKey {
    ObjectKey::new(GroupKind::core("Service"), Some(&service.namespace), &service.name)
}

fn finding(
    analysis: &CrdAnalysis,
    conversion: &Conversion,
    severity: Severity,
    summary: String,
    next: String,
) -> Finding {
    let service = if let Conversion::Service(service) = conversion { Some(key(service)) } else { None };
    Finding {
        fields: vec![FieldPath::of(["spec", "conversion", "webhook", "clientConfig"])],
        related: service.iter().map(|service| ObjectRef::new(service, "v1")).collect(),
        ..Finding::new(Code::ConversionFailed, severity, analysis.reference(), summary, next)
    }
}

fn installed(analysis: &CrdAnalysis) -> Option<Finding> {
    let failed_read = analysis.refused_reads.iter().find_map(|refusal| match &refusal.cause {
        RefusalKind::ConversionFailed(call) => Some((call, &refusal.text)),
        _ => None,
    });
    // Without the CRD, the error still names the Service.
    let conversion = analysis.whole_crd().map(|crd| crd.conversion.clone()).or_else(|| {
        let (namespace, name) = failed_read?.0.service.clone()?;
        Some(Conversion::Service(ServiceRef { namespace, name }))
    })?;
    let outage = match &conversion {
        Conversion::None => return None,
        Conversion::Service(service) => outage(analysis.view, service),
        Conversion::Url(_) => None,
    };
    let failure =
        outage.or(failed_read.map(|(call, _)| call.failure)).or(analysis.is_slow.then_some(CallFailure::Timeout))?;
    let (fault, next) = (failure.fault(), cure(analysis.view, &conversion, failure));
    let (name, is_failing) = (&analysis.name, failed_read.is_some() || analysis.is_slow);
    let (severity, summary) = if is_failing {
        (Severity::Error, format!("Requests for {name} that need conversion fail: the {conversion} {fault}"))
    } else {
        (analysis.latent(), format!("The conversion {conversion} {fault}: {name} will fail once one needs converting"))
    };
    Some(Finding {
        certainty: if failed_read.is_none() && is_failing { Certainty::Inferred } else { Certainty::Observed },
        evidence: failed_read.map(|(_, text)| evidence("cluster", text)).unwrap_or_default(),
        ..finding(analysis, &conversion, severity, summary, next)
    })
}

/// Why no call to a webhook's Service can succeed, as far as the Service and its endpoints show.
pub fn outage(view: &View, service: &ServiceRef) -> Option<CallFailure> {
    let found = view.get(&key(service));
    let slices = Query::new(GroupKind::new("discovery.k8s.io", "EndpointSlice"), Some(&service.namespace));
    let slices = view.list(slices.labelled(Selector::equal([("kubernetes.io/service-name", &*service.name)])));
    if found.is_absent() {
        return Some(CallFailure::NoService);
    }
    let is_ready = |endpoint: &serde_json::Value| endpoint["conditions"]["ready"] != false;
    let has_endpoint = slices.objects.iter().any(|slice| items(&slice.value()["endpoints"]).iter().any(is_ready));
    let needs_endpoint = found.object()?.value()["spec"]["type"] != "ExternalName";
    (needs_endpoint && slices.gap.is_none() && !has_endpoint).then_some(CallFailure::NoEndpoints)
}

fn cure(view: &View, conversion: &Conversion, failure: CallFailure) -> String {
    if let (Conversion::Service(service), CallFailure::NoService) = (conversion, failure)
        && let Some(found) = namesake(view, service)
    {
        return format!("{found} exists: if that is the webhook, name it in spec.conversion");
    }
    let cure = match failure {
        CallFailure::NoService => "install the Service, or correct its name in spec.conversion",
        CallFailure::NoEndpoints => "start the Pods behind the Service, or correct its selector",
        CallFailure::Certificate => "renew the webhook's certificate, or correct the CRD's caBundle",
        CallFailure::Refused => "check the webhook's port, and that it is running",
        CallFailure::Timeout => "check that the API server can reach the webhook",
        CallFailure::Other => "read the webhook's log",
    };
    cure.to_owned()
}

/// A Service of that name in another namespace. A namespace left as its template had it is a common slip.
fn namesake(view: &View, service: &ServiceRef) -> Option<ObjectKey> {
    let everywhere = Query::new(GroupKind::core("Service"), None).metadata();
    let named = view.sweep(Query { filter: QueryFilter::Name(service.name.as_str().into()), ..everywhere });
    named.objects.first().map(|service| service.key.clone())
}

fn upcoming(analysis: &CrdAnalysis, incoming: &Incoming) -> Option<Finding> {
    let conversion = &incoming.crd.conversion;
    let Conversion::Service(service) = conversion else { return None };
    let is_new = analysis.whole_crd().is_some_and(|crd| crd.conversion != *conversion);
    if !incoming.is_file || !is_new || incoming.crd.versions.len() < 2 || analysis.examined.is_empty() {
        return None;
    }
    let in_release = || analysis.manifests.iter().filter(|manifest| manifest.key.kind.is("", "Service"));
    // A manifest without a namespace can be installed into any.
    let is_provided = in_release().any(|manifest| {
        *manifest.key.name == service.name
            && manifest.value["metadata"]["namespace"].as_str().is_none_or(|namespace| namespace == service.namespace)
    });
    if is_provided || !analysis.view.get(&key(service)).is_absent() {
        return None;
    }
    let summary = format!(
        "CRD {} from {} needs the conversion {conversion}, which is neither in the cluster nor in the files: \
         existing resources will be unreadable in other versions",
        analysis.name, incoming.source
    );
    // The Service may be in a part of the release that was not passed.
    let severity = if in_release().next().is_some() { Severity::Error } else { Severity::Warning };
    let next = "install the webhook's Service first, or correct its name and namespace in spec.conversion".to_owned();
    Some(finding(analysis, conversion, severity, summary, next))
}
