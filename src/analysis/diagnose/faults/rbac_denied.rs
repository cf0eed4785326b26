//! `rbac-denied`: an account lacks a right that it uses, or that it tries to grant.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use crate::analysis::diagnose::budget::Costly;
use crate::analysis::diagnose::evidence::RefusedWrite;
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::{Operator, Sureness};
use crate::analysis::diagnose::{Context, facts, words};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Goal, ReadFrom, Severity};
use crate::analysis::logs::Level;
use crate::analysis::plan::Repair;
use crate::analysis::store::AccessReview;
use crate::analysis::store::{Gap, Question};
use crate::model::object::{GroupKind, ObjectKey, ObjectRef};
use crate::model::refusal::{Access, RefusalKind};

pub const CODE: Code = Code("rbac-denied");

pub struct RbacDenied;

impl Rule for RbacDenied {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "The operator says `is forbidden: User \"…\" cannot …`, often after an upgrade.",
            means: "An account lacks a right that it uses or tries to grant. A new release often needs rights that \
                the old roles do not give.",
            action: "Apply the RBAC of the release that is running, or add the rule that the finding gives. `F` adds \
                the rule to the operator's role. It does not if another account has that role, or if the rule would \
                give power over other rights.",
            found: &[
                "The error, while an access review says that the right is still missing.",
                "An access review alone, if a change waits and no role ties the operator to the kind.",
            ],
        }
    }

    fn in_all_refusals(&self, context: &Context, attempts: &[RefusedWrite]) -> Vec<Finding> {
        findings(context, attempts)
    }

    fn in_cluster(&self, context: &Context) -> Vec<Finding> {
        foresee(context)
    }
}

const MOST_EVIDENCE: usize = 3;
const MOST_RIGHTS: usize = 32;

/// What one refusal showed to be missing, and whether a review has just confirmed it.
struct Lack<'a> {
    attempt: &'a RefusedWrite<'a>,
    access: Access,
    review: Result<(), Gap>,
}

fn findings(context: &Context, attempts: &[RefusedWrite]) -> Vec<Finding> {
    let mut by_user: BTreeMap<String, Vec<Lack>> = BTreeMap::new();
    // The refusals that got no review, and whose right no role lists.
    let mut unreviewed = HashSet::new();
    for (place, attempt) in attempts.iter().enumerate() {
        let Some((user, accesses)) = asked(attempt) else { continue };
        for access in accesses {
            let lacks = by_user.entry(user.clone()).or_default();
            // Each review is a request, and a role that is gone refuses every object.
            let is_repeat = lacks.iter().any(|lack| {
                lack.access == access && lack.attempt.is_troubled() >= attempt.is_troubled() && !is_minor(lack)
            });
            if is_repeat {
                continue;
            }
            let right = (&user, &access.verb, &access.group, &access.resource);
            if !context.may_check(Costly::AccessReview, (right, &access.namespace), right) || lacks.len() >= MOST_RIGHTS
            {
                if !account(&user).is_some_and(|its| context.rbac.lets(&its, &access))
                    && attempt.still_matters(false).is_ok()
                {
                    unreviewed.insert(place);
                }
                continue;
            }
            let is_direct = matches!(attempt.refusal().cause, RefusalKind::Forbidden { .. });
            let name = attempt.refusal().object.name.as_deref().filter(|_| is_direct);
            let review = match is_allowed(context, &user, &access, name) {
                Err(Gap::Loading) => continue,
                Ok(true) => {
                    attempt.dismiss("an access review says that it has the right now");
                    continue;
                }
                // No review can be had in a dump.
                Err(_)
                    if !attempt.is_troubled() && account(&user).is_some_and(|its| context.rbac.lets(&its, &access)) =>
                {
                    attempt.dismiss("its role lists the right now");
                    continue;
                }
                answer => answer.map(drop),
            };
            match attempt.still_matters(review.is_ok()) {
                Ok(()) => lacks.push(Lack { attempt, access, review }),
                Err(why) => attempt.dismiss(why),
            }
        }
    }
    let of_user = |(user, mut lacks): (String, Vec<Lack>)| {
        lacks.sort_by_key(is_minor);
        if let Some(gap) = lacks.iter().find_map(|lack| lack.review.as_ref().err()) {
            context.not_checked(format!("whether {user} has been given the rights since"), gap.word());
        }
        let mut finding = finding(context, &user, &lacks)?;
        let refused = attempts.iter().enumerate().filter(|(place, attempt)| {
            asked(attempt).is_some_and(|(its, asked)| {
                its == user && (unreviewed.contains(place) || lacks.iter().any(|lack| asked.contains(&lack.access)))
            })
        });
        for (_, attempt) in refused {
            let held_up = Vec::from_iter(attempt.resource.as_ref().map(|resource| resource.reference()));
            finding.blocks.extend(attempt.blocked(&held_up));
            finding.related.extend(held_up);
        }
        lacks.dedup_by(|a, b| std::ptr::eq(a.attempt, b.attempt));
        Some(lacks.iter().take(MOST_EVIDENCE).rev().fold(finding, |finding, lack| lack.attempt.attest(finding)))
    };
    by_user.into_iter().filter_map(of_user).collect()
}

/// An operator that may not even read a resource which waits for it. It may have had nowhere to say so.
fn foresee(context: &Context) -> Vec<Finding> {
    let unbound = context.operators().iter().filter(|operator| {
        // A binding whose role is gone is a missing reference.
        operator.role.is_none()
            && operator.sureness > Sureness::Guess
            && context.rbac.missing_roles(&operator.account).is_empty()
    });
    unbound.filter_map(|operator| shut_out(context, operator)).collect()
}

fn shut_out(context: &Context, operator: &Operator) -> Option<Finding> {
    let mut of_kind = context.resources().filter(|resource| context.is_served_by(resource, operator));
    let resource = of_kind.find(|resource| facts::awaited(context, resource).is_some())?;
    let served = context.view.catalog().get(resource.kind())?;
    let access = Access {
        verb: "list".to_owned(),
        group: served.kind.group.to_string(),
        resource: served.plural.clone(),
        namespace: resource.namespace().map(str::to_owned),
    };
    if is_allowed(context, &operator.user(), &access, None).ok()? {
        return None;
    }
    let place = resource.namespace().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let (account, name) = (&operator.account, &operator.object.name);
    let summary = format!(
        "{account} may not list {}{place}, so {name} does not see {}",
        qualified(&access),
        resource.key.short()
    );
    let next = "apply the RBAC of the release that is running, and check that its binding names this account in this namespace";
    Some(Finding {
        certainty: Certainty::Inferred,
        evidence: vec![Evidence::new(ReadFrom::Cluster, "an access review says that it may not")],
        related: vec![operator.object.clone(), resource.reference()],
        blocks: vec![Goal::Reconcile(resource.key.clone()), Goal::Run(operator.workload.key.clone())],
        ..Finding::new(CODE, Severity::Error, ObjectRef::new(account, "v1"), summary, next.to_owned())
    })
}

fn asked(attempt: &RefusedWrite) -> Option<(String, Vec<Access>)> {
    match &attempt.refusal().cause {
        RefusalKind::Forbidden { user, access } => Some((user.clone(), vec![access.clone()])),
        RefusalKind::Escalation { user, missing } => {
            let is_namespaced =
                attempt.refusal().object.resource.as_deref().is_some_and(|resource| resource.starts_with("role"));
            let namespace = attempt.namespace().filter(|_| is_namespaced).map(str::to_owned);
            Some((
                user.clone(),
                missing.iter().map(|access| Access { namespace: namespace.clone(), ..access.clone() }).collect(),
            ))
        }
        RefusalKind::OwnerFinalizers => {
            let owner = attempt.resource.as_ref()?;
            let served = attempt.context.view.catalog().get(owner.kind())?;
            let (group, resource) = (served.kind.group.to_string(), format!("{}/finalizers", served.plural));
            let access =
                Access { verb: "update".to_owned(), group, resource, namespace: owner.namespace().map(str::to_owned) };
            Some((attempt.context.operator_of(&owner.key)?.user(), vec![access]))
        }
        _ => None,
    }
}

fn account(user: &str) -> Option<ObjectKey> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    Some(ObjectKey::new(GroupKind::core("ServiceAccount"), Some(namespace), name))
}

fn is_allowed(context: &Context, user: &str, access: &Access, name: Option<&str>) -> Result<bool, Gap> {
    let (resource, subresource) = access.resource.split_once('/').unwrap_or((&access.resource, ""));
    let of_account = account(user).and_then(|account| account.namespace).into_iter();
    let groups = of_account
        .flat_map(|namespace| ["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")]);
    let review = AccessReview {
        user: Some(user.to_owned()),
        groups: groups.chain(["system:authenticated".to_owned()]).collect(),
        verb: access.verb.clone(),
        group: access.group.clone(),
        resource: resource.to_owned(),
        subresource: subresource.to_owned(),
        namespace: access.namespace.clone().unwrap_or_default(),
        name: name.unwrap_or_default().to_owned(),
    };
    Ok(context.view.ask(Question::Access(review))?.body["status"]["allowed"] == true)
}

/// Events are a courtesy, and a read that is only mentioned in passing is a probe for an optional feature.
fn is_minor(lack: &Lack) -> bool {
    let is_probe = is_read(&lack.access) && lack.attempt.sighting.seen.level.is_some_and(|level| level <= Level::Info);
    lack.access.resource == "events" || (is_probe && !lack.attempt.is_troubled())
}

fn is_read(access: &Access) -> bool {
    matches!(access.verb.as_str(), "get" | "list" | "watch")
}

fn qualified(access: &Access) -> String {
    let (resource, subresource) = access
        .resource
        .split_once('/')
        .map_or((&*access.resource, String::new()), |(resource, sub)| (resource, format!("/{sub}")));
    let group = if access.group.is_empty() { String::new() } else { format!(".{}", access.group) };
    format!("{resource}{group}{subresource}")
}

fn finding(context: &Context, user: &str, lacks: &[Lack]) -> Option<Finding> {
    let first = lacks.first()?;
    let attempt = first.attempt;
    let mut verbs: Vec<(&Access, Vec<&str>)> = Vec::new();
    for access in lacks.iter().map(|lack| &lack.access) {
        match verbs.iter_mut().find(|(known, _)| (&known.resource, &known.group) == (&access.resource, &access.group)) {
            Some((_, known)) if known.contains(&&*access.verb) => {}
            Some((_, known)) => known.push(&access.verb),
            None => verbs.push((access, vec![&access.verb])),
        }
    }
    let rights =
        words::listed(verbs.iter().map(|(access, verbs)| format!("{} {}", verbs.join(", "), qualified(access))));
    let namespace = first
        .access
        .namespace
        .as_deref()
        .filter(|_| lacks.iter().all(|lack| lack.access.namespace == first.access.namespace));
    let place = namespace.map_or_else(|| "across the cluster".to_owned(), |namespace| format!("in {namespace}"));
    let account = account(user);
    let who = account.as_ref().map_or_else(|| format!("User {user}"), ToString::to_string);
    let effect = match attempt.refusal().cause {
        RefusalKind::Escalation { .. } => format!(", so {}, which would grant that", attempt.opening()),
        RefusalKind::OwnerFinalizers => format!(", so {}, which it would own", attempt.opening()),
        _ if first.access.verb == "list" && first.access.namespace.is_none() => {
            ", and an operator whose cache cannot fill reconciles nothing".to_owned()
        }
        _ => String::new(),
    };
    let operator = context.operators().iter().find(|operator| operator.user() == user);
    let role = operator.as_ref().and_then(|operator| operator.role.clone());
    let whose = role.as_ref().map_or_else(|| "a role that is bound to it".to_owned(), ObjectKey::short);
    for (_, verbs) in verbs.iter_mut().filter(|(_, verbs)| verbs.contains(&"list")) {
        // A cache that lists will watch next, and would be refused again.
        let more: Vec<_> = ["get", "watch"].into_iter().filter(|verb| !verbs.contains(verb)).collect();
        verbs.extend(more);
    }
    let rules = verbs.iter().map(|(access, verbs)| {
        format!("{{apiGroups: [{:?}], resources: [{}], verbs: [{}]}}", access.group, access.resource, verbs.join(", "))
    });
    let dangling = account.as_ref().and_then(|account| context.rbac.missing_roles(account).first());
    let gone = dangling
        .map(|(binding, role)| format!(". Its {} names {}, which does not exist", binding.short(), role.short()))
        .unwrap_or_default();
    let restore = dangling.map(|(_, role)| format!("restore {}, ", role.short())).unwrap_or_default();
    let next =
        format!("{restore}apply the RBAC of the release that is running, or add to {whose}: {}", words::listed(rules));
    let is_confirmed = lacks.iter().any(|lack| lack.review.is_ok());
    let severity = if is_minor(first) { Severity::Info } else { Severity::Error };
    let object = account.map(|account| ObjectRef::new(&account, "v1")).or_else(|| attempt.reference().ok())?;
    Some(Finding {
        certainty: if is_confirmed { Certainty::Observed } else { Certainty::Inferred },
        evidence: is_confirmed
            .then(|| Evidence::new(ReadFrom::Cluster, "an access review says that it still may not"))
            .into_iter()
            .collect(),
        fix: operator
            .filter(|_| lacks.iter().all(|lack| lack.review.is_ok()))
            .and_then(|operator| grant(context, operator, &verbs)),
        waits_on: dangling.iter().map(|(_, role)| Goal::Ready(role.clone())).collect(),
        related: role
            .iter()
            .chain(dangling.into_iter().flat_map(|(binding, role)| [role, binding]))
            .map(|role| words::reference(context, role))
            .chain(operator.map(|operator| operator.object.clone()))
            .collect(),
        ..Finding::new(CODE, severity, object, format!("{who} may not {rights} {place}{effect}{gone}"), next)
    })
}

/// Anyone who can write an event can make an error up, so a right that leads to all others is left to the admin.
fn grant(context: &Context, operator: &Operator, wanted: &[(&Access, Vec<&str>)]) -> Option<Repair> {
    let role = context.view.get(operator.role.as_ref()?).found()?;
    let is_safe = |(access, verbs): &(&Access, Vec<&str>)| {
        let is_plain = |verb: &&str| ["get", "list", "watch", "create", "update", "patch", "delete"].contains(verb);
        let is_over_rights = access.group == "rbac.authorization.k8s.io" || access.resource == "serviceaccounts/token";
        verbs.iter().all(is_plain)
            && !format!("{}{}", access.group, access.resource).contains('*')
            && (!is_over_rights || verbs.iter().all(|verb| ["get", "list", "watch"].contains(verb)))
            && context.rbac.is_own_role(&role.key, &operator.account, access)
    };
    let rule = |(access, verbs): &(&Access, Vec<&str>)| json!({"apiGroups": [access.group], "resources": [access.resource], "verbs": verbs});
    // The rules of an aggregated role are overwritten.
    (wanted.iter().all(is_safe) && context.value(&role)["aggregationRule"].is_null())
        .then(|| Repair::Grant { role: role.key.clone(), rules: wanted.iter().map(rule).collect() })
}
