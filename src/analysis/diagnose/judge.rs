//! Shows each kind of evidence to every rule.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::analysis::diagnose::evidence::{attribute, collect, dry_runs, liveness};
use crate::analysis::diagnose::faults::RULES;
use crate::analysis::diagnose::{Context, Scope, faults, merge};
use crate::analysis::drift;
use crate::analysis::drift::DriftSubject;
use crate::analysis::finding::{Finding, Goal, Severity};
use crate::analysis::projects::helm;
use crate::analysis::store::Resource;

pub(super) fn everything(context: &Context) -> Vec<Finding> {
    let mut findings = in_crds(context);
    let refused = in_refusals(context, &mut findings);
    merge::join(&mut findings, refused);
    merge::join(&mut findings, RULES.iter().flat_map(|rule| rule.in_cluster(context)).collect());
    findings
}

fn in_refusals(context: &Context, known: &mut [Finding]) -> Vec<Finding> {
    let mut attempts = attribute::refused_writes(context, collect::refusals(context));
    attempts.retain(|attempt| liveness::of_write(attempt).inspect_err(|why| attempt.dismiss(why)).is_ok());
    let mut findings = Vec::new();
    for attempt in attempts.iter().filter(|attempt| !dry_runs::confirms(attempt, known)) {
        match faults::judge_refusal(attempt) {
            Some(Ok(finding)) => match attempt.still_matters(finding.is_confirmed()) {
                Ok(()) => findings.push(attempt.attest(finding)),
                Err(why) => attempt.dismiss(why),
            },
            Some(Err(why)) => attempt.dismiss(why),
            None => {}
        }
    }
    findings.extend(RULES.iter().flat_map(|rule| rule.in_all_refusals(context, &attempts)));
    findings
}

fn in_crds(context: &Context) -> Vec<Finding> {
    let (view, scope, manifests) = (context.view, context.scope, &context.inputs.manifests);
    let namespace = match scope {
        Scope::Release { namespace } => namespace.as_deref(),
        _ => scope.namespace(),
    };
    let (kinds, release_namespaces) = (&scope.kinds(view), &release_namespaces(context));
    let subject = DriftSubject { kinds, resources: &context.objects, manifests, release_namespaces, namespace };
    let mut findings = Vec::new();
    for analysis in drift::analyses(view, &subject) {
        findings.extend(RULES.iter().flat_map(|rule| rule.in_crd(&analysis)));
        context.unchecked.borrow_mut().extend(analysis.unchecked());
    }
    findings.extend(RULES.iter().flat_map(|rule| rule.in_manifests(view, manifests)));
    findings.retain(|finding| is_in_scope(context, finding));
    findings
}

/// One namespace's diagnosis reads the Helm releases there and beside its operators, and not the whole cluster's.
fn release_namespaces(context: &Context) -> Vec<String> {
    let Some(own) = context.scope.namespace() else { return Vec::new() };
    let mut namespaces = BTreeSet::from([own.to_owned()]);
    for operator in context.operators() {
        let release = helm::release_namespace(&operator.workload);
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
    finding.severity == Severity::Error && finding.blocks.iter().any(|goal| matches!(goal, Goal::ReconcileAll(_)))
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
