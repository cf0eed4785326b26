//! `conversion-failed`: the conversion webhook does not answer, or will not.

use crate::analysis::definitions;
use crate::analysis::diagnose::evidence::{Judgement, NO_CRD, RefusedWrite};
use crate::analysis::diagnose::facts;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::drift::{CrdAnalysis, Incoming};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::store::{Gap, Query, QueryFilter, View};
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef};
use crate::model::refusal::{CallFailure, FailedCall, Refusal, RefusalKind};
use crate::model::schema::{Conversion, ServiceRef};

pub const CODE: Code = Code("conversion-failed");

pub struct ConversionFailed;

impl Rule for ConversionFailed {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "`kubectl get` of a custom resource fails with `conversion webhook for … failed`.",
            means: "The CRD converts between its versions with a webhook, and the webhook does not answer.",
            action: "Start the webhook's server again, or correct `spec.conversion` in the CRD.",
            found: &[
                "A read that fails, or the error in a log or status.",
                "The webhook's Service, if it is missing or has no endpoints.",
                "With `-f`, a new webhook whose Service is not in the cluster and not in the files.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        let RefusalKind::ConversionFailed(call) = &attempt.refusal().cause else { return None };
        Some(refused(attempt, call))
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        installed(analysis)
            .into_iter()
            .chain(analysis.due().filter_map(|(_, incoming)| upcoming(analysis, incoming)))
            .collect()
    }
}

fn finding(
    analysis: &CrdAnalysis,
    conversion: &Conversion,
    severity: Severity,
    summary: String,
    next: String,
) -> Finding {
    let service = if let Conversion::Service(service) = conversion { Some(service.key()) } else { None };
    Finding {
        fields: vec![FieldPath::of(["spec", "conversion", "webhook", "clientConfig"])],
        waits_on: service.iter().cloned().map(Goal::Serve).collect(),
        related: service.iter().map(|service| ObjectRef::new(service, "v1")).collect(),
        ..Finding::new(CODE, severity, analysis.reference(), summary, next)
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
        Conversion::Service(service) => facts::outage(analysis.view, service),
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
        evidence: failed_read.iter().map(|(_, text)| Evidence::new(ReadFrom::Cluster, *text)).collect(),
        blocks: analysis.reconciles().into_iter().collect(),
        ..finding(analysis, &conversion, severity, summary, next)
    })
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
    if is_provided || !analysis.view.get(&service.key()).is_absent() {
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
    Some(finding(analysis, conversion, severity, summary, next).blocking([Goal::Write(analysis.reference().key())]))
}

fn refused(attempt: &RefusedWrite, call: &FailedCall) -> Judgement {
    let view = attempt.context.view;
    let (served, crd) =
        attempt.kind.as_ref().and_then(|kind| view.catalog().get(kind).zip(attempt.crd(kind))).ok_or(NO_CRD)?;
    // A list fails in any version that one of its objects has to be converted to.
    let list = |version: &String| {
        view.sweep(Query::new(served.kind.clone(), attempt.namespace()).in_version(version).metadata())
    };
    let gaps: Vec<_> = served.versions.iter().filter_map(|version| list(version).gap).collect();
    let fails_now =
        gaps.iter().filter_map(|gap| Refusal::parse(&gap.failure()?.message)).find_map(|refusal| match refusal.cause {
            RefusalKind::ConversionFailed(call) => Some(call),
            _ => None,
        });
    let service = |call: &FailedCall| call.service.clone().map(|(namespace, name)| ServiceRef { namespace, name });
    let has_webhook =
        definitions::crd_of(view, &served.kind).ok().flatten().is_none_or(|crd| crd.conversion != Conversion::None);
    let is_down = has_webhook && service(call).and_then(|service| facts::outage(view, &service)).is_some();
    if (gaps.is_empty() && !is_down) || gaps.contains(&Gap::Loading) {
        return Err("every version can be read now");
    }
    let call = fails_now.as_ref().unwrap_or(call);
    let conversion = service(call).map_or(Conversion::None, Conversion::Service);
    let server = service(call).map_or_else(|| "server".to_owned(), |service| service.key().to_string());
    let summary = format!(
        "{} cannot use {}: its conversion webhook's {server} {}",
        attempt.writer(),
        crd.name,
        call.failure.fault()
    );
    let mut finding = Finding::new(CODE, Severity::Error, crd, summary, cure(view, &conversion, call.failure));
    if fails_now.is_some() || is_down {
        finding.evidence.push(Evidence::new(ReadFrom::Cluster, "the webhook still fails"));
    }
    Ok(finding.waiting_on(service(call).map(|service| Goal::Serve(service.key()))))
}
