//! `stuck-finalizer`: a deletion waits for a finalizer that nobody is removing.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;

use crate::analysis::diagnose::evidence::{Sighting, errors};
use crate::analysis::diagnose::facts::{is_older, webhooks};
use crate::analysis::diagnose::faults::{Manual, Rule, operator_down};
use crate::analysis::diagnose::operator::{Leader, OperatorSearch, Operators};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::drift::{CrdAnalysis, Flag, flags};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::store::Query;
use crate::model::fields::{FieldPath, Scalar, Segment};
use crate::model::object::{Condition, GroupKind, Health, Name, Object, ObjectKey, ObjectRef, items, text};
use crate::model::text::names_in;

pub const CODE: Code = Code("stuck-finalizer");

pub struct StuckFinalizer;

impl Rule for StuckFinalizer {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A deleted object stays, or a namespace stays `Terminating`.",
            means: "The deletion waits for a finalizer, and nobody removes it.",
            action: "Start the controller again. `F` removes the finalizer only if it can show that the controller \
                is gone.",
            found: &[
                "At once if the controller is gone or down, or reports or logs a failure. Also at once if a Pod \
                    still uses the volume claim, or if no workload fits the controller.",
                "Otherwise after 15 minutes, because load balancers and volumes take time.",
                "The controller counts as gone if its leader Lease expired 15 minutes ago and the holder's Pod is \
                    gone. It also does if every account that may write the kind is deleted.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let (mut findings, mut newest) = (Vec::new(), Newest::new());
        for object in context.objects.iter().filter(|object| object.deleting_since.is_some()) {
            let is_overdue = is_older(context, object.deleting_since, PATIENCE);
            if object.kind().is("", "Namespace") && is_overdue {
                findings.push(namespace(context, object));
            }
            let found =
                object.finalizers.iter().filter_map(|name| finding(context, object, name, is_overdue, &mut newest));
            if let Some((worst, outage)) = found.min_by_key(|(finding, _)| std::cmp::Reverse(finding.severity)) {
                findings.extend(outage.into_iter().chain([worst]));
            }
        }
        findings
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let is_terminating = |flag: Flag| matches!(flag, Flag::Failing(condition) if condition.ty == "Terminating");
        if !analysis.installed.as_ref().is_some_and(|crd| flags(crd).into_iter().any(is_terminating)) {
            return Vec::new();
        }
        let summary =
            format!("CRD {} is being deleted with all its resources, and no new one can be created", analysis.name);
        let next = "save the resources that you need; the CRD goes once their finalizers have run".to_owned();
        vec![
            Finding::new(CODE, Severity::Warning, analysis.reference(), summary, next)
                .blocking([Goal::Delete(analysis.reference().key())]),
        ]
    }
}

/// A working operator may take this long to delete something in a cloud.
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);

const BY_HAND: &str =
    "Removing the finalizer by hand skips its clean-up, which may leave things behind outside the cluster.";

/// Who is to remove a finalizer, as far as can be told.
enum Remover {
    /// Kubernetes itself, once the reason in the clause is gone.
    Cluster(String),
    /// A claim is held for as long as this Pod runs.
    InUse(Arc<Object>),
    Running(Option<ObjectRef>),
    Down(Box<Finding>),
    /// The operator runs, and now uses this finalizer in its place.
    Renamed(String),
    /// No workload seems to be it. It may run on the control plane, as a sidecar, or outside the cluster.
    Unseen,
    /// It ran in this cluster and no longer does, as the clause shows.
    Gone(String),
}

/// The youngest object that is not being deleted, of each kind and namespace that was asked about.
type Newest = HashMap<Query, Option<Arc<Object>>>;

/// With the outage of its controller, if that is the reason.
fn finding(
    context: &Context,
    object: &Object,
    finalizer: &str,
    is_overdue: bool,
    newest: &mut Newest,
) -> Option<(Finding, Option<Finding>)> {
    let path = path_of(finalizer);
    let adder = context.ownership(object).holders(&path).first().map(|entry| entry.manager.clone());
    let managers: Vec<_> = adder.iter().filter(|adder| !adder.is_person()).map(|adder| adder.name.clone()).collect();

    let who = managers.first().map(|name| format!(" ({name})")).unwrap_or_default();
    let remover = remover(context, object, finalizer, &managers, newest);
    let variant = std::mem::discriminant(&remover);
    let is_gone = matches!(remover, Remover::Gone(_));
    let is_inferred = matches!(remover, Remover::Gone(_) | Remover::Unseen | Remover::Renamed(_));
    let (mut outage, mut waits_on) = (None, Vec::new());
    match &remover {
        Remover::Down(down) => waits_on.extend(down.blocks.iter().cloned()),
        Remover::Running(_) => waits_on.extend(facts::held_by(context, &object.key)),
        Remover::Cluster(_) => {
            waits_on.extend(context.below(&object.key).map(|member| Goal::Delete(member.key.clone())))
        }
        _ => {}
    }
    let (severity, reason, next, related) = match remover {
        Remover::Gone(sign) => {
            let reason = format!("the controller that removes it{who} is gone: {sign}");
            (
                Severity::Error,
                reason,
                format!("Run that controller again, and it will finish the deletion. {BY_HAND}"),
                None,
            )
        }
        Remover::Unseen => {
            let reason = format!("no workload in the cluster seems to be the controller that removes it{who}");
            let by_hand = words::kubectl(
                context,
                &["operand", "repair", "remove-finalizer", "--finalizer", finalizer],
                &object.key,
            );
            let next = format!(
                "It may run on the control plane, as a sidecar or outside the cluster, and be at work still. If it was removed, run it again, and it will finish the deletion.\n{BY_HAND} If you accept that: {by_hand}"
            );
            // Operators run as workloads. The controllers of built-in kinds are often the provider's.
            let is_operators = context.resource_of(&object.key).is_some() && !is_providers(context, object);
            (if is_overdue || is_operators { Severity::Error } else { Severity::Info }, reason, next, None)
        }
        Remover::InUse(pod) => {
            let next = "The claim goes, and its volume may too, as soon as that Pod is deleted. Save the data first if it is needed.";
            (Severity::Error, format!("{} still uses it", pod.key.short()), next.to_owned(), Some(pod.reference()))
        }
        Remover::Renamed(newer) => {
            let reason = format!("the operator now sets {newer} on its resources, and may no longer know this one");
            (Severity::Error, reason, format!("Check the operator's release notes. {BY_HAND}"), None)
        }
        Remover::Down(down) => {
            let (reason, operator) = ("the operator that removes it is down".to_owned(), down.object.clone());
            outage = Some(*down);
            (
                Severity::Error,
                reason,
                format!("Bring the operator back, and it will finish the deletion. {BY_HAND}"),
                Some(operator),
            )
        }
        Remover::Cluster(reason) if is_overdue => (Severity::Warning, reason, "Deal with that first.".to_owned(), None),
        Remover::Running(operator) if is_overdue || is_complaining(context, object) => {
            let next = match logged(context, object) {
                Some(complaint) => {
                    format!("Its clean-up fails with: {}.\nRemove that cause. {BY_HAND}", complaint.words())
                }
                None => format!("Find in the controller's log what its clean-up waits for. {BY_HAND}"),
            };
            match guard(context, object) {
                Some((policy, child)) => {
                    let reason = format!(
                        "its controller has not removed it, and {} may deny deleting {}",
                        policy.short(),
                        child.short()
                    );
                    let next = format!(
                        "See whether it does: {}\nIf so, ask the policy's owner for an exception. Removing the finalizer by hand would leave {} with no owner.",
                        words::kubectl(context, &["delete", "--dry-run=server"], &child),
                        child.short()
                    );
                    (Severity::Warning, reason, next, Some(words::reference(context, &policy)))
                }
                None => (Severity::Warning, "its controller has not removed it".to_owned(), next, operator),
            }
        }
        Remover::Running(operator) => {
            let next = "If it does not go, look in the controller's log for what its clean-up waits for.".to_owned();
            (Severity::Info, "its controller may still be cleaning up".to_owned(), next, operator)
        }
        Remover::Cluster(_) => return None,
    };
    let deleted = words::ago(context, object.deleting_since);
    let summary =
        format!("{} was deleted{deleted} and is held by the finalizer {finalizer}: {reason}.", object.key.short());
    let finding = Finding {
        certainty: if is_inferred { Certainty::Inferred } else { Certainty::Observed },
        fields: vec![path],
        managers,
        related: related.iter().cloned().collect(),
        evidence: words::warnings(context, object).into_iter().chain(complaints(context, object)).collect(),
        fix: is_gone.then(|| Repair::RemoveFinalizer { object: object.key.clone(), finalizer: finalizer.to_owned() }),
        identity: Identity::of((finalizer, variant, &related)),
        blocks: [
            vec![Goal::Delete(object.key.clone()), Goal::Ready(object.key.clone())],
            facts::held_by(context, &object.key),
        ]
        .concat(),
        waits_on,
        ..Finding::new(CODE, severity, object.reference(), summary, next)
    };
    Some((finding, outage))
}

/// A policy that is asked about deletions, and an object that it covers which the clean-up has yet to delete.
fn guard(context: &Context, object: &Object) -> Option<(ObjectKey, ObjectKey)> {
    let complaint = logged(context, object)?;
    let is_its = |child: &Object| {
        child.key != object.key
            && child.deleting_since.is_none()
            && (context.resource_of(&child.key).is_some_and(|its| its.key == object.key)
                || names_in(&complaint.seen.said).any(|word| word == child.name()))
    };
    let kinds = context.view.catalog().resources();
    webhooks::denying_policies(context).iter().find_map(|(policy, binding)| {
        let covered =
            kinds.iter().filter(|served| served.namespaced && policy.covers_kind(context, &served.kind, "DELETE"));
        let mut objects = covered.take(MOST_GUARDED).flat_map(|served| {
            context.view.sweep(Query::new(served.kind.clone(), object.namespace()).metadata()).objects
        });
        let child =
            objects.find(|child| is_its(child) && policy.selects(context, child) && binding.selects(context, child))?;
        Some((policy.configuration.key.clone(), child.key.clone()))
    })
}

/// So many kinds are listed for one policy.
const MOST_GUARDED: usize = 4;

/// Whether a cloud's or a storage driver's controller cleans up after objects like this.
fn is_providers(context: &Context, object: &Object) -> bool {
    object.kind().is_built_in()
        && match &*object.kind().kind {
            "Service" => context.value(object)["spec"]["type"] == "LoadBalancer",
            kind => {
                matches!(kind, "Ingress" | "PersistentVolume" | "PersistentVolumeClaim" | "VolumeAttachment" | "Node")
            }
        }
}

fn is_complaining(context: &Context, object: &Object) -> bool {
    context.events.about(object).any(|event| event.warning && event.last >= object.deleting_since)
        || !complaints(context, object).is_empty()
}

fn logged<'c>(context: &'c Context, object: &Object) -> Option<&'c Sighting<String>> {
    if object.kind().is_built_in() { None } else { errors::latest(context, object, object.deleting_since) }
}

fn complaints(context: &Context, object: &Object) -> Vec<Evidence> {
    let value = context.value(object);
    let since = Condition::all(&value["status"]).filter(|condition| condition.since() >= object.deleting_since);
    let said = since.map(|condition| format!("{}: {}", condition.reason(), words::quoted(condition.message())));
    let plain = ["phase", "state", "message", "error"].iter().map(|field| words::quoted(text(&value["status"][field])));
    let is_answered = facts::last_write(context, object, "status") >= object.deleting_since;
    said.chain(plain.filter(|_| is_answered))
        .filter(|said| Health::tells_of_failure(said))
        .map(|said| Evidence::new(ReadFrom::Status, said))
        .chain(logged(context, object).map(|complaint| complaint.evidence(context)))
        .collect()
}

fn remover(context: &Context, object: &Object, finalizer: &str, managers: &[String], newest: &mut Newest) -> Remover {
    let domain = finalizer.split('/').next().unwrap_or_default();
    match finalizer {
        "foregroundDeletion" | "orphan" => {
            return Remover::Cluster("the garbage collector waits for its children".to_owned());
        }
        "kubernetes.io/pvc-protection" => {
            return user_of(context, object)
                .map_or(Remover::Cluster("a Pod that is ending still uses it".to_owned()), Remover::InUse);
        }
        _ if domain.ends_with("kubernetes.io") || domain.ends_with(".k8s.io") && object.kind().is_built_in() => {
            return Remover::Cluster("a controller of Kubernetes or of its provider has not released it".to_owned());
        }
        _ => {}
    }
    let Some(search) = search(context, object, finalizer, managers) else { return Remover::Running(None) };
    match search {
        OperatorSearch::Found(operator) => {
            match operator_down::outage(context, &operator, true).filter(Finding::is_alarm) {
                Some(outage) => Remover::Down(Box::new(outage)),
                None => match successor(context, object, finalizer, managers, newest) {
                    Some(newer) => Remover::Renamed(newer),
                    None => Remover::Running(Some(operator.object.clone())),
                },
            }
        }
        OperatorSearch::None { equals, .. } if !equals.is_empty() => Remover::Running(None),
        // One that runs outside the cluster shows itself by answering the deletion.
        OperatorSearch::None { .. }
            if facts::last_write(context, object, "status") <= object.deleting_since
                && !is_complaining(context, object) =>
        {
            departure(context, object, domain, managers).map_or(Remover::Unseen, Remover::Gone)
        }
        OperatorSearch::None { .. } | OperatorSearch::Unknown(_) => Remover::Running(None),
    }
}

/// What shows that a controller which has no workload did run here, and has stopped. Its absence alone shows nothing.
fn departure(context: &Context, object: &Object, domain: &str, adders: &[String]) -> Option<String> {
    let (view, kind) = (context.view, object.kind());
    let is_own_finalizer =
        !kind.is_built_in() && (domain == &*kind.group || domain.ends_with(&format!(".{}", kind.group)));
    let is_its = |lease: &str| {
        let is_of = |group: &str| group.contains('.') && (lease == group || lease.ends_with(&format!(".{group}")));
        is_of(domain) || is_own_finalizer && is_of(&kind.group) || adders.iter().any(|adder| lease == adder)
    };
    let leaders = Leader::all(view, is_its)?;
    let has_left = |leader: &Leader| {
        let pod = ObjectKey::new(GroupKind::core("Pod"), leader.lease.namespace(), leader.pod());
        leader.has_lapsed(view.now())
            && is_older(context, leader.renewed, PATIENCE)
            && (leader.pod().is_empty() || view.get_metadata(&pod).is_absent())
    };
    if let Some(latest) = leaders.iter().max_by_key(|leader| leader.renewed) {
        let sign = format!("its {} was last renewed{}", latest.lease.key, words::ago(context, latest.renewed));
        return leaders.iter().all(has_left).then_some(sign);
    }
    let accounts = if is_own_finalizer { context.rbac.writers_of(view, kind) } else { Vec::new() };
    let are_deleted = !accounts.is_empty() && accounts.iter().all(|account| view.get_metadata(account).is_absent());
    are_deleted.then(|| format!("its {} no longer exists", words::listed(&accounts)))
}

/// Looks for the controller that a finalizer belongs to. None if it seems to be there, but is no operator of ours.
fn search(context: &Context, object: &Object, finalizer: &str, adders: &[String]) -> Option<OperatorSearch> {
    let domain = finalizer.split('/').next().unwrap_or_default();
    let is_named = |kind: &GroupKind| {
        !kind.is_built_in() && domain.contains('.') && (domain.ends_with(&*kind.group) || kind.group.ends_with(domain))
    };
    let resource = context.resource_of(&object.key);
    if let Some(resource) = resource {
        let current = context.managers_of(resource);
        let is_own = match (adders.first(), current.first()) {
            (Some(adder), Some(current)) if adder == current => true,
            (Some(_), Some(_)) => is_named(resource.kind()),
            _ => is_named(resource.kind()) || resource.key == object.key,
        };
        if is_own {
            return Some(context.operator_for(&resource.key));
        }
    }
    let mut kinds = context.view.catalog().resources().iter().map(|resource| &resource.kind);
    match kinds.find(|kind| is_named(kind) && resource.is_none_or(|own| own.kind().group != kind.group)) {
        Some(kind) if Operators::is_any_named(context.view, adders) != Some(true) => Some(context.operator(kind)),
        _ => (Operators::is_any_named(context.view, adders) == Some(false)).then_some(OperatorSearch::NONE),
    }
}

/// A release that renames its finalizer leaves the old one on the objects that an earlier release made.
fn successor(
    context: &Context,
    object: &Object,
    finalizer: &str,
    operator_names: &[String],
    known: &mut Newest,
) -> Option<String> {
    let newest = known.entry(Query::new(object.kind().clone(), object.namespace())).or_insert_with_key(|siblings| {
        let living = context.view.list(siblings.clone()).objects.into_iter().filter(|one| one.deleting_since.is_none());
        living.max_by_key(|sibling| sibling.created)
    });
    let newest = newest.as_ref()?;
    let ownership = context.ownership(newest);
    let is_operators = |name: &&Name| {
        let mut holders = ownership.holders(&path_of(name)).into_iter();
        holders.any(|holder| {
            context.managers_of(newest).contains(&holder.manager.name) || operator_names.contains(&holder.manager.name)
        })
    };
    let is_dropped = newest.finalizers.iter().all(|name| **name != *finalizer);
    // While it has that one too, the clean-up is under way: some resources have finalizers that others do not need.
    let newer =
        newest.finalizers.iter().find(is_operators).filter(|newer| is_dropped && !object.finalizers.contains(newer));
    newer.map(|name| name.to_string())
}

fn path_of(finalizer: &str) -> FieldPath {
    FieldPath::of(["metadata", "finalizers"]).child(Segment::Member(Scalar::new(finalizer.into())))
}

fn user_of(context: &Context, claim: &Object) -> Option<Arc<Object>> {
    let pods = context.view.list(Query::new(GroupKind::core("Pod"), claim.namespace())).objects;
    let mounts = |pod: &&Arc<Object>| {
        let value = context.value(pod);
        items(&value["spec"]["volumes"])
            .iter()
            .any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
    };
    pods.iter().filter(|pod| pod.deleting_since.is_none()).find(mounts).cloned()
}

fn namespace(context: &Context, namespace: &Object) -> Finding {
    let value = context.value(namespace);
    let open = Condition::all(&value["status"]).filter(Condition::is_true);
    let deleted = words::ago(context, namespace.deleting_since);
    let summary = format!("{} was deleted{deleted} and still waits for its content to go.", namespace.key.short());
    let is_going =
        |object: &&Arc<Object>| object.deleting_since.is_some() && object.namespace() == Some(namespace.name());
    let next = "Clear what the evidence names. Forcing the namespace away would leave that content in storage.";
    Finding {
        evidence: open
            .map(|condition| Evidence::new(ReadFrom::Condition, words::quoted(condition.message())))
            .collect(),
        blocks: vec![Goal::Delete(namespace.key.clone())],
        waits_on: context.objects.iter().filter(is_going).map(|object| Goal::Delete(object.key.clone())).collect(),
        ..Finding::new(CODE, Severity::Warning, namespace.reference(), summary, next.to_owned())
    }
}
