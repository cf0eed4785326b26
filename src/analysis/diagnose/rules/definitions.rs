//! The CRD findings, which `drift` works out for `crds` too.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::diagnose::{Context, Scope, Sink};
use crate::analysis::drift;
use crate::analysis::finding::{Code, Finding, Severity};
use crate::analysis::store::Resource;

pub fn check(context: &Context, sink: &mut Sink) {
    let (view, scope) = (context.view, context.scope);
    let namespace = match scope {
        Scope::Release { namespace } => namespace.as_deref(),
        _ => scope.namespace(),
    };
    let subject = drift::DriftSubject {
        kinds: &scope.kinds(view),
        resources: &context.objects,
        manifests: &context.inputs.manifests,
        release_namespaces: &release_namespaces(context),
        namespace,
    };
    let found = drift::findings(view, &subject);
    found.findings.into_iter().filter(|finding| is_in_scope(context, finding)).for_each(|finding| sink.cause(finding));
    found.unchecked.into_iter().for_each(|entry| sink.unchecked(entry.what, entry.why));
}

/// One namespace's diagnosis reads the Helm releases there and beside its operators, and not the whole cluster's.
fn release_namespaces(context: &Context) -> Vec<String> {
    let Some(own) = context.scope.namespace() else { return Vec::new() };
    let mut namespaces = BTreeSet::from([own.to_owned()]);
    for operator in context.operators() {
        let release = operator.workload.annotation("meta.helm.sh/release-namespace");
        namespaces.extend(release.as_deref().or(operator.workload.namespace()).map(str::to_owned));
    }
    namespaces.into_iter().collect()
}

/// Files may hold more than was asked about, and a CRD's fault is no news in a namespace that does not use it.
fn is_in_scope(context: &Context, finding: &Finding) -> bool {
    let Some(namespace) = context.scope.namespace() else { return true };
    let definitions: Vec<_> =
        context.kinds().iter().filter_map(|kind| Some(context.view.catalog().get(kind)?.full_name())).collect();
    // A kind that cannot be listed may have resources here.
    matches!((finding.code, finding.severity), (Code::ConversionFailed, _) | (Code::StoredVersion, Severity::Error))
        || [&finding.object].into_iter().chain(&finding.related).any(|object| {
            object.namespace.as_deref() == Some(namespace)
                || definitions.iter().any(|name| *name == *object.name)
                || context.family_of(&object.key()).is_some()
        })
        || context.inputs.manifests.iter().any(|manifest| {
            let is_defined = |resource: &Arc<Resource>| resource.full_name() == *finding.object.name;
            manifest.key.namespace.as_deref() == Some(namespace)
                && context.view.catalog().get(&manifest.key.kind).is_some_and(is_defined)
        })
}
