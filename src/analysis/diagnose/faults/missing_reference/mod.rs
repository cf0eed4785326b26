//! `missing-reference`: an object names another that does not exist.

mod finding;
mod from_messages;
mod keys;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use self::finding::finding;
use crate::analysis::desired::Manifest;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::{Context, Scope, facts};
use crate::analysis::family::{Family, Link, Need, pod_spec_path};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::{desired, family};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::{GroupKind, Object, ObjectKey, ObjectRef, PodProblem, State, items, text};
use crate::model::text::names_in;

pub const CODE: Code = Code("missing-reference");

pub struct MissingReference;

impl Rule for MissingReference {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A Pod does not start, or a resource says `not found`.",
            means: "An object names another that does not exist: a role, an account, a ConfigMap, a Secret or one of \
                its keys, a volume claim or a class.",
            action: "Create the missing object, or correct the name. `F` restores it from its last state, from `-f` \
                or from Helm. It can also restart the operator that made it.",
            found: &[
                "Pod templates, role bindings, and the `…Ref` fields of a failing resource.",
                "\"Not found\" in a status, an event, a log or a failing kopf handler, if the object is really absent.",
                "Optional references and workloads with no Pods are not judged.",
            ],
        }
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        let mut absences = Absences::default();
        context.families.iter().for_each(|family| in_family(context, family, &mut absences));
        for object in context.objects.iter().filter(|object| object.deleting_since.is_none()) {
            from_messages::note(context, object, &mut absences);
        }
        for claim in context.families.iter().flat_map(|family| awaited_claims(context, family)) {
            from_messages::note(context, claim, &mut absences);
        }
        of_operators(context, &mut absences);
        if matches!(context.scope, Scope::Release { .. }) {
            in_release(context, &mut absences);
            // The release itself may bring what is missing now.
            absences.0.retain(|key, _| context.inputs.manifests.get(key).is_none());
        }
        let absent = absences.0.into_iter().map(|(key, absence)| finding(context, &key, absence));
        absent.chain(context.families.iter().flat_map(|family| keys::missing(context, family))).collect()
    }
}

/// One absent object, and all that is known of who misses it.
struct Absence {
    severity: Severity,
    certainty: Certainty,
    needs: Vec<Need>,
    /// The resources and workloads that suffer.
    users: Vec<ObjectRef>,
    evidence: Vec<Evidence>,
    /// What is held up, beyond what the needs show.
    blocks: Vec<Goal>,
}

#[derive(Default)]
struct Absences(BTreeMap<ObjectKey, Absence>);

impl Absences {
    fn note(&mut self, key: &ObjectKey, severity: Severity, need: Need, user: Option<ObjectRef>) -> &mut Absence {
        let (certainty, (needs, users, evidence, blocks)) = (Certainty::Inferred, Default::default());
        let absence =
            self.0.entry(key.clone()).or_insert(Absence { severity, certainty, needs, users, evidence, blocks });
        absence.severity = absence.severity.max(severity);
        if !need.guessed {
            absence.certainty = Certainty::Observed;
        }
        absence.users.extend(user);
        absence.needs.push(need);
        absence
    }
}

fn in_family(context: &Context, family: &Family, absences: &mut Absences) {
    for member in family.members.iter().filter(|member| member.lookup.is_absent() && !member.repeat) {
        let root = family.member(family.root()).and_then(|root| root.lookup.object());
        for need in &member.needed_by {
            let user = context.view.get(&need.by).found();
            if let Some((user, root)) = user.as_ref().zip(root)
                && let Some(severity) = severity(context, user, root, need)
            {
                absences.note(&member.key, severity, need.clone(), Some(root.reference()));
            }
        }
        // An operator deletes children on purpose too.
        if member.link == Link::Owned
            && let Some(root) = root
        {
            let need = Need { by: root.key.clone(), field: FieldPath::root(), optional: false, guessed: true };
            absences.note(&member.key, Severity::Info, need, None);
        }
    }
}

/// The claims that are only needed, as a StatefulSet's are, and that keep a member from being ready.
fn awaited_claims<'f>(context: &'f Context, family: &'f Family) -> impl Iterator<Item = &'f Arc<Object>> {
    let is_waiting = |need: &Need| context.view.get(&need.by).found().is_some_and(|user| user.health.is_troubled());
    let claims = family.members.iter().filter(|member| member.key.kind.is("", "PersistentVolumeClaim"));
    let awaited = claims.filter(move |claim| claim.link == Link::Needed && claim.needed_by.iter().any(is_waiting));
    awaited.filter_map(|claim| claim.lookup.object()).filter(|claim| claim.deleting_since.is_none())
}

fn severity(context: &Context, user: &Object, root: &Object, need: &Need) -> Option<Severity> {
    let is_idle = user.health.wants_no_pods()
        || user.health.is_completed()
        || user.deleting_since.is_some()
        || root.deleting_since.is_some()
        || (user.kind().is("batch", "Job") && user.health.state == State::Failed)
        || (user.kind().is("batch", "CronJob") && context.value(user)["spec"]["suspend"] == true);
    if is_idle {
        None
    } else if need.optional {
        let cannot_pull = |pod: &Arc<Object>| pod.health.pod_problem() == Some(PodProblem::Image);
        let is_felt =
            is_for_pulling(need) && user.health.is_troubled() && facts::pods_of(context, user).iter().any(cannot_pull);
        is_felt.then_some(Severity::Error)
    } else if is_for_default_account(context, user) {
        Some(Severity::Info)
    } else if need.guessed {
        // A field called secretRef may as well name where a result is to go.
        facts::is_held_up(context, user).then_some(Severity::Warning)
    } else if user.health.is_troubled() {
        Some(Severity::Error)
    } else if pod_spec_path(user.kind()).is_some() || facts::is_of_interest(context, root) {
        Some(Severity::Warning)
    } else {
        Some(Severity::Info)
    }
}

fn is_for_pulling(need: &Need) -> bool {
    need.field.segments().contains(&Segment::field("imagePullSecrets"))
}

/// What cannot happen while a need is not met.
fn blocked_by(need: &Need) -> Goal {
    if is_for_pulling(need) {
        Goal::Pull(need.by.clone())
    } else if need.by.kind.is_built_in() {
        Goal::Run(need.by.clone())
    } else {
        Goal::Reconcile(need.by.clone())
    }
}

/// Every Pod that names no account has the default one, so a binding to it says little of any of them.
fn is_for_default_account(context: &Context, binding: &Object) -> bool {
    binding.kind().is_binding()
        && binding.owners.is_empty()
        && items(&context.value(binding)["subjects"]).iter().all(|subject| subject["name"] == "default")
}

fn of_operators(context: &Context, absences: &mut Absences) {
    for operator in context.operators() {
        let held: Vec<_> = context
            .resources()
            .filter(|one| {
                *one.kind() == operator.kind && facts::is_held_up(context, one) && context.is_served_by(one, operator)
            })
            .collect();
        let mut note = |key: &ObjectKey, severity, need| {
            let absence = absences.note(key, severity, need, Some(operator.object.clone()));
            absence.users.extend(held.iter().map(|resource| resource.reference()));
            absence.blocks.push(Goal::Run(operator.workload.key.clone()));
            absence.blocks.extend(held.iter().map(|resource| Goal::Reconcile(resource.key.clone())));
        };
        for (binding, role) in context.rbac.missing_roles(&operator.account) {
            let is_needed = operator.role.is_none() || !held.is_empty();
            let need = Need { by: binding.clone(), field: FieldPath::of(["roleRef"]), optional: false, guessed: false };
            note(role, if is_needed { Severity::Error } else { Severity::Info }, need);
        }
        let is_troubled = operator.workload.health.is_troubled();
        if !is_troubled && held.is_empty() {
            continue;
        }
        for (key, need) in family::needs_of(context.view, &operator.workload) {
            // A Pod runs on without its account, but the server no longer takes its token.
            let is_locked_out = key == operator.account && &*key.name != "default";
            if !need.optional && (is_troubled || is_locked_out) && context.view.get_metadata(&key).is_absent() {
                note(&key, Severity::Error, need);
            }
        }
    }
}

fn in_release(context: &Context, absences: &mut Absences) {
    let manifests = &context.inputs.manifests;
    for manifest in manifests.iter().filter(|manifest| manifest.key.kind.is_built_in()) {
        if pod_spec_path(&manifest.key.kind).is_none() && !manifest.key.kind.is_binding() {
            continue;
        }
        let needs = needs(context, manifest).into_iter();
        for (key, need) in needs.filter(|(key, need)| !need.optional && manifests.get(key).is_none()) {
            let is_given = key.kind.is("", "ServiceAccount") && &*key.name == "default";
            if !is_given && context.view.get_metadata(&key).is_absent() {
                let is_made_later = matches!(&*key.kind.kind, "Secret" | "ConfigMap") && is_output(context, &key);
                let severity = if is_made_later { Severity::Info } else { Severity::Error };
                let evidence = Evidence::new(
                    ReadFrom::File,
                    format!("{} names it, and the release does not bring it", manifest.place()),
                );
                let absence = absences.note(&key, severity, need, None);
                absence.evidence.push(evidence);
                absence.blocks.push(Goal::Write(manifest.key.clone()));
            }
        }
    }
}

/// Whether the release names the object as a Certificate names the Secret that it makes: in a resource, an annotation,
/// a role, or the arguments of a program that can start without it.
fn is_output(context: &Context, key: &ObjectKey) -> bool {
    context.inputs.manifests.iter().filter(|maker| maker.key.kind != GroupKind::crd()).any(|maker| {
        let mut places = vec![&maker.value["metadata"]["annotations"]];
        places.extend(
            items(&maker.value["rules"]).iter().filter(|rule| may_write(rule)).map(|rule| &rule["resourceNames"]),
        );
        if let Some(pod) = pod_spec_path(&maker.key.kind).and_then(|path| path.get(&maker.value)) {
            if needs(context, maker).iter().any(|(needed, need)| needed == key && !need.optional) {
                return false;
            }
            let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
            places.extend(containers.flat_map(|one| [&one["command"], &one["args"], &one["env"]]));
        } else if !maker.key.kind.is_built_in() {
            places.extend([&maker.value["metadata"]["name"], &maker.value["spec"]]);
        }
        places.iter().any(|place| names_in(&place.to_string()).any(|word| *word == *key.name))
    })
}

fn may_write(rule: &Value) -> bool {
    items(&rule["verbs"]).iter().any(|verb| matches!(text(verb), "create" | "update" | "patch" | "*"))
}

fn needs(context: &Context, manifest: &Manifest) -> Vec<(ObjectKey, Need)> {
    let placed =
        context.view.memo(manifest.stamp, || Object::from_value(&desired::clean(&manifest.value, &manifest.key)).ok());
    placed.iter().flat_map(|object| family::needs_of(context.view, object)).collect()
}
