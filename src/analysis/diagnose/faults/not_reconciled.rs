//! `not-reconciled`: a change has waited too long for its operator.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::diagnose::evidence::liveness::is_after;
use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, Lag, Queue, is_older, last_write};
use crate::analysis::diagnose::faults::reported_failure::{logged, named_in};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::{Operator, OperatorSearch, Sureness, share_a_product};
use crate::analysis::diagnose::trail::unmet;
use crate::analysis::diagnose::{Context, REACTION, Scope, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::logs::Level;
use crate::analysis::plan::{Offer, workloads};
use crate::analysis::store::{Query, Resource};
use crate::model::object::{GroupKind, Object, ObjectKey};
use crate::model::refusal::Access;
use crate::model::refusal::Refusal;
use crate::model::text::shortened;

pub const CODE: Code = Code("not-reconciled");

const LONGEST_QUOTE: usize = 250;

pub struct NotReconciled;

impl Rule for NotReconciled {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "You created or changed a resource, and nothing happens.",
            means: "The operator has not acted on the change.",
            action: "Check which namespaces the operator watches, and read its log in the Logs tab. `F` can restart \
                the operator, or ask it to reconcile now.",
            found: &[
                "An `observedGeneration` that is behind, or kopf's record of the last spec that it handled.",
                "A resource with no status, where others of its kind have one.",
                "It is `info` while the operator writes a status, children or events. Silence is `info` for 2 \
                    minutes, or for 10 while the operator answers other resources.",
                "It is a warning at once if the operator logs a failure, or does not watch the namespace or the API \
                    group. The same goes if the operator has answered later changes and is now idle.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut findings = Vec::new();
        let (mut reported, mut successors, mut queues) = (HashMap::new(), HashMap::new(), HashMap::new());
        for resource in context.resources() {
            let kind = resource.kind();
            if let Some(successor) = successors.entry(kind).or_insert_with(|| successor(context, kind)) {
                findings.push(left_behind(resource, successor));
                continue;
            }
            let mut judge =
                |lag| finding(context, resource, lag, queues.entry(kind).or_insert_with(|| Queue::of(context, kind)));
            if let Some(lag) = facts::awaited(context, resource) {
                findings.push(judge(lag));
            } else if is_silent(resource)
                && has_no_children(context, resource)
                && *reported.entry(kind).or_insert_with(|| usually_reports(context, kind))
                && let Some(lag) = untouched(context, resource)
            {
                findings.push(Finding { certainty: Certainty::Inferred, ..judge(lag) });
            } else {
                findings.extend(out_of_reach(context, resource));
            }
        }
        findings
    }
}

/// No change is seen to wait, but nothing keeps the resource up, whatever its status says.
fn out_of_reach(context: &Context, resource: &Arc<Object>) -> Option<Finding> {
    let operator = context.operator_of(&resource.key)?;
    let is_sole = operator.sureness > Sureness::Guess && context.operator(resource.kind()).found()?.partners.is_empty();
    operator.confinement.as_ref().filter(|only| only.is_certain && is_sole)?;
    let (fact, next) = unwatched(context, &operator, resource)?;
    let summary = format!("Nothing works on {}, whatever its status says: {fact}.", resource.key.short());
    let is_asked = context.scope.namespace().is_some() && context.scope.namespace() == resource.namespace();
    Some(Finding {
        certainty: Certainty::Inferred,
        related: vec![operator.object.clone()],
        ways: vec![Offer::edit(&operator.workload.key, None)],
        identity: Identity::of(&fact),
        blocks: vec![Goal::Reconcile(resource.key.clone())],
        // Across a cluster, resources that were left out on purpose are common.
        ..Finding::new(
            CODE,
            if is_asked { Severity::Warning } else { Severity::Info },
            resource.reference(),
            summary,
            next,
        )
    })
}

fn is_silent(resource: &Arc<Object>) -> bool {
    resource.health.is_silent() && resource.observed_generation.is_none()
}

/// Many kinds never have a status, so only its siblings can show that one is missing.
fn usually_reports(context: &Context, kind: &GroupKind) -> bool {
    let siblings = match context.scope {
        Scope::Namespace { namespace: None, .. } => context.all_of(kind),
        _ if context.view.catalog().get(kind).is_some_and(|kind| kind.subresources.is_empty()) => Vec::new(),
        _ => context.view.sweep(Query::new(kind.clone(), None)).objects,
    };
    let silent = siblings.iter().filter(|sibling| is_silent(sibling)).count();
    silent < siblings.len() && silent <= siblings.len().div_ceil(2)
}

fn has_no_children(context: &Context, resource: &Arc<Object>) -> bool {
    resource.finalizers.is_empty() && facts::children(context, resource).next().is_none()
}

fn untouched(context: &Context, resource: &Arc<Object>) -> Option<Lag> {
    let has_status = context.value(resource)["status"].is_object();
    (!has_status).then(|| Lag {
        sign: "it has no status, no observedGeneration and no children, though others of its kind report".to_owned(),
        fields: Vec::new(),
        written: facts::last_writer(context, resource, "spec"),
    })
}

fn finding(context: &Context, resource: &Arc<Object>, lag: Lag, queue: &Queue) -> Finding {
    let (answered, changed) = (last_write(context, resource, "status"), lag.since());
    let search = context.operator_for(&resource.key);
    let unwatched = search.found().and_then(|operator| unwatched(context, operator, resource));
    let said = logged::reason(context, resource, changed);
    let is_failure = said.as_ref().is_some_and(|said| said.seen.level.is_none_or(|level| level == Level::Error));
    // Only silence needs time.
    let is_due = if unwatched.is_some() || is_failure {
        facts::had_time_to_react(context, changed)
    } else {
        queue.is_overdue(context, changed)
    };
    let by = lag.written.as_ref().map(|entry| format!(" by {}", entry.manager.name)).unwrap_or_default();
    let change = format!("the change made{by}{}", words::ago(context, changed));
    let is_fresh = facts::is_at_work(context, resource, changed) || !is_older(context, changed, REACTION);
    let verb = if is_fresh { "has not finished with" } else { "has not acted on" };
    let severity = if is_due && !is_fresh { Severity::Warning } else { Severity::Info };
    let mut summary = format!("The operator of {} {verb} {change}: {}.", resource.key.short(), lag.sign);
    let unmet = (severity > Severity::Info && said.is_none()).then(|| unmet::find(context, resource)).flatten();
    if let Some(unmet) = &unmet {
        summary += &format!(" It {}.", unmet::told(unmet));
    }
    let mut evidence = words::warnings(context, resource);
    if answered.is_some() {
        let text =
            format!("the status was last written{}, and may describe an older spec", words::ago(context, answered));
        evidence.push(Evidence::new(ReadFrom::ManagedFields, text));
    }
    evidence.extend(said.iter().map(|said| said.evidence(context)).find(|said| !evidence.contains(said)));
    let next = match (&unwatched, &said) {
        (Some((fact, next)), _) => {
            summary += &format!(" {fact}.");
            next.clone()
        }
        // The rule that knows a refusal words it better.
        (None, Some(said)) if Refusal::parse(&said.seen.said).is_some() => {
            format!("It fails with: {}.\nRemove that cause.", said.words())
        }
        (None, Some(said)) if is_failure => {
            summary += &format!(" It fails with: {}.", shortened(&said.words(), LONGEST_QUOTE));
            "Remove the cause that it names.".to_owned()
        }
        (None, Some(said)) => format!("It says: {}.\nSee to what it names.", said.words()),
        (None, None) if severity == Severity::Info => {
            "Nothing yet: an operator works through its resources in turn.".to_owned()
        }
        (None, None) => next(context, &search),
    };
    // An operator that says why it fails waits on what it names, and not on any child that is unwell.
    let awaited = match said.as_ref().filter(|said| is_failure && said.seen.streak > 1) {
        Some(said) => named_in(context, resource, &said.words(), true),
        None => facts::awaited_members(context, &resource.key),
    };
    let way = |operator: &Arc<Operator>| match (&unwatched, &said) {
        (Some(_), _) => Some(Offer::edit(&operator.workload.key, None)),
        (None, None) => Some(workloads::restart_offer(&operator.workload)),
        (None, Some(_)) => None,
    };
    Finding {
        ways: search.found().and_then(way).into_iter().chain(unmet.as_ref().map(unmet::way)).collect(),
        // A busy operator may yet get round to it.
        certainty: if is_older(context, changed, BUSY_CONTROLLER) { Certainty::Observed } else { Certainty::Inferred },
        fields: lag.fields,
        managers: context.managers_of(resource).into_iter().take(1).collect(),
        related: search.found().map(|operator| operator.object.clone()).into_iter().collect(),
        evidence,
        identity: Identity::of((
            resource.kind(),
            unwatched.map(|(fact, _)| fact),
            said.map(|said| said.seen.said.replace(resource.name(), "")),
        )),

        blocks: vec![Goal::Ready(resource.key.clone())],
        waits_on: [vec![Goal::Reconcile(resource.key.clone())], awaited].concat(),
        ..Finding::new(CODE, severity, resource.reference(), summary, next)
    }
}

fn next(context: &Context, search: &OperatorSearch) -> String {
    match search {
        OperatorSearch::Found(operator) => format!(
            "Look for this resource in the operator's log: {}\nIf it is not there, check the operator's namespace and label filters, or restart it.",
            words::kubectl(context, &["logs"], &operator.workload.key)
        ),
        OperatorSearch::None { equals, .. } if !equals.is_empty() => format!(
            "{} could each be its operator. Name the right one with --operator NAMESPACE/NAME.",
            words::listed(equals.iter().map(|one| &one.object))
        ),
        _ => "No workload could be tied to this kind. Check that its operator runs, and name it with --operator or pass its log with --logs."
            .to_owned(),
    }
}

/// That the operator is confined to other namespaces than the resource's, and what to do.
fn unwatched(context: &Context, operator: &Operator, resource: &Arc<Object>) -> Option<(String, String)> {
    let (only, own) = operator.confinement.as_ref().zip(resource.namespace())?;
    // A setting that has not kept it from this resource means something else.
    let has_answered =
        || operator.last_rollout.is_some_and(|start| is_after(last_write(context, resource, "status"), start));
    if only.namespaces.iter().any(|name| name == own) || has_answered() {
        return None;
    }
    let fact = format!("{} watches only {}, by {}", operator.object, words::listed(&only.namespaces), only.setting);
    Some((fact, format!("Add {own} to {}, or let it watch all namespaces. A restart does not help.", only.setting)))
}

/// The operator of the same kind in another API group, and the resources there.
struct Successor {
    operator: Arc<Operator>,
    moved: HashSet<ObjectKey>,
}

/// None unless the kind is left over from before a move to another group.
fn successor(context: &Context, kind: &GroupKind) -> Option<Successor> {
    let catalog = context.view.catalog();
    let served = catalog.get(kind)?;
    let is_twin = |other: &&Arc<Resource>| {
        other.kind.kind == kind.kind
            && other.kind.group != kind.group
            && share_a_product(&other.kind.group, &kind.group)
    };
    let twin = catalog.resources().iter().find(is_twin)?;
    if !context.rbac.is_known() || context.rbac.is_watched(served) {
        return None;
    }
    let access = Access {
        verb: "watch".to_owned(),
        group: kind.group.to_string(),
        resource: served.plural.clone(),
        namespace: context.scope.namespace().map(str::to_owned),
    };
    let operator = context.operator(&twin.kind).found().cloned()?;
    if operator.role.is_none() || context.rbac.lets(&operator.account, &access) {
        return None;
    }
    let twins = context.view.sweep(Query::new(twin.kind.clone(), context.scope.namespace())).objects;
    Some(Successor { operator, moved: twins.iter().map(|twin| twin.key.clone()).collect() })
}

fn left_behind(resource: &Arc<Object>, successor: &Successor) -> Finding {
    let operator = &successor.operator;
    let (old, new) = (&resource.kind().group, &operator.kind.group);
    let is_moved = successor.moved.contains(&ObjectKey { kind: operator.kind.clone(), ..resource.key.clone() });
    let summary = format!(
        "{} is in the API group {old}, which no role lets a workload watch. {} watches only those of {new}.",
        resource.key.short(),
        operator.object
    );
    let (severity, next) = match is_moved {
        true => (Severity::Info, format!("Nothing, if its namesake in {new} has taken its place.")),
        false => (
            Severity::Warning,
            format!("Create it again in {new}, after reading the release notes for fields that differ."),
        ),
    };
    Finding {
        certainty: Certainty::Inferred,
        related: vec![operator.object.clone()],
        identity: Identity::of(resource.kind()),
        blocks: vec![Goal::Reconcile(resource.key.clone()), Goal::Ready(resource.key.clone())],
        ..Finding::new(CODE, severity, resource.reference(), summary, next)
    }
}
