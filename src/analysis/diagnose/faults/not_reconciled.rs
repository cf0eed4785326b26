//! `not-reconciled`: a change has waited too long for its operator.

use std::collections::HashMap;

use crate::analysis::diagnose::evidence::errors;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, Lag, is_older, last_write};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::OperatorSearch;
use crate::analysis::diagnose::{Context, Scope, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::store::Query;
use crate::model::object::{GroupKind, Object, items, text};

pub const CODE: Code = Code("not-reconciled");

pub struct NotReconciled;

impl Rule for NotReconciled {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            means: "The operator has not acted on a change.",
            found: "From an `observedGeneration` that is behind, or kopf's record of the last spec that it handled. \
                From a resource with no status, where others of its kind have one. It is `info` while the operator \
                writes status, children or events.",
            action: "Read the operator's log, and check which namespaces it watches.",
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut reported = HashMap::new();
        for resource in context.resources() {
            if let Some(lag) = facts::awaited(context, resource) {
                findings.push(finding(context, resource, lag));
            } else if is_silent(resource)
                && has_no_children(context, resource)
                && *reported.entry(resource.kind()).or_insert_with(|| usually_reports(context, resource.kind()))
                && let Some(lag) = untouched(context, resource)
            {
                findings.push(Finding { certainty: Certainty::Inferred, ..finding(context, resource, lag) });
            }
        }
        findings
    }
}

fn is_silent(resource: &Object) -> bool {
    resource.health.is_silent() && resource.observed_generation.is_none()
}

/// Many kinds never have a status, so only its siblings can show that one is missing.
fn usually_reports(context: &Context, kind: &GroupKind) -> bool {
    let siblings = match context.scope {
        Scope::Namespace { namespace: None, .. } => {
            context.resources().filter(|one| one.kind() == kind).cloned().collect()
        }
        _ if context.view.catalog().get(kind).is_some_and(|kind| kind.subresources.is_empty()) => Vec::new(),
        _ => context.view.sweep(Query::new(kind.clone(), None)).objects,
    };
    let silent = siblings.iter().filter(|sibling| is_silent(sibling)).count();
    silent < siblings.len() && silent <= siblings.len().div_ceil(2)
}

fn has_no_children(context: &Context, resource: &Object) -> bool {
    resource.finalizers.is_empty() && facts::children(context, resource).next().is_none()
}

fn untouched(context: &Context, resource: &Object) -> Option<Lag> {
    let has_status = context.value(resource)["status"].is_object();
    (!has_status).then(|| Lag {
        sign: "it has no status, no observedGeneration and no children, though others of its kind report".to_owned(),
        fields: Vec::new(),
        written: facts::last_writer(context, resource, "spec"),
    })
}

fn finding(context: &Context, resource: &Object, lag: Lag) -> Finding {
    let answered = last_write(context, resource, "status");
    let is_fresh = facts::is_at_work(context, resource, lag.since()) || !facts::had_time_to_react(context, lag.since());
    let by = lag.written.as_ref().map(|entry| format!(" by {}", entry.manager.name)).unwrap_or_default();
    let change = format!("the change made{by}{}", words::ago(context, lag.since()));
    let (severity, verb) =
        if is_fresh { (Severity::Info, "has not finished with") } else { (Severity::Warning, "has not acted on") };
    let summary = format!("The operator of {} {verb} {change}: {}.", resource.key.short(), lag.sign);
    let mut evidence = words::warnings(context, resource);
    if answered.is_some() {
        let text =
            format!("the status was last written{}, and may describe an older spec", words::ago(context, answered));
        evidence.push(Evidence::new(ReadFrom::ManagedFields, text));
    }
    let changed = lag.since();
    let search = context.operator(resource.kind());
    let complaint = errors::latest(context, resource, lag.since());
    evidence.extend(complaint.map(|complaint| complaint.evidence(context)));
    let next = match complaint {
        Some(complaint) => format!("Each attempt fails with: {}.\nRemove that cause.", complaint.words()),
        None => next(context, resource, &search),
    };
    Finding {
        // A busy operator may yet get round to it.
        certainty: if is_older(context, lag.since(), BUSY_CONTROLLER) {
            Certainty::Observed
        } else {
            Certainty::Inferred
        },
        fields: lag.fields,
        managers: context.managers_of(resource).into_iter().take(1).collect(),
        related: search.found().map(|operator| operator.object.clone()).into_iter().collect(),
        evidence,
        identity: Identity::of(resource.kind()),
        since: changed.max(resource.created),
        blocks: vec![Goal::Ready(resource.key.clone())],
        waits_on: [vec![Goal::Reconcile(resource.key.clone())], facts::awaited_members(context, &resource.key)]
            .concat(),
        ..Finding::new(CODE, severity, resource.reference(), summary, next)
    }
}

fn next(context: &Context, resource: &Object, search: &OperatorSearch) -> String {
    let Some(operator) = search.found() else {
        return "No workload could be tied to this kind. Check that its operator runs, and pass its log with --logs."
            .to_owned();
    };
    match watched_namespaces(context, &operator.workload).zip(resource.namespace()) {
        Some(((setting, watched), own)) if watched.split(',').all(|name| name.trim() != own) => {
            format!("{} watches only {watched}, by {setting}. Add {own} there.", operator.object)
        }
        _ => format!(
            "Look for this resource in the operator's log: {}\nIf it is not there, check the operator's namespace and label filters, or restart it.",
            words::kubectl(context, &["logs"], &operator.workload.key)
        ),
    }
}

/// The setting that confines an operator to some namespaces, and its value.
fn watched_namespaces(context: &Context, workload: &Object) -> Option<(String, String)> {
    let value = context.value(workload);
    items(&value["spec"]["template"]["spec"]["containers"]).iter().find_map(|container| {
        let variables = items(&container["env"]).iter().map(|variable| {
            let is_own = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            (text(&variable["name"]), workload.namespace().filter(|_| is_own).unwrap_or(text(&variable["value"])))
        });
        let flags = items(&container["args"]).iter().filter_map(|flag| text(flag).split_once('='));
        let is_scope = |name: &str| {
            let name = name.to_lowercase().replace(['-', '_'], "");
            name == "namespaces" || ["watchnamespace", "watchednamespace"].iter().any(|stem| name.contains(stem))
        };
        let found =
            variables.chain(flags).find(|(name, set)| is_scope(name) && !set.is_empty() && !set.contains(['*', '$']));
        found.map(|(name, set)| (name.to_owned(), set.to_owned()))
    })
}
