//! What the Operator Lifecycle Manager says of an upgrade, in whichever of its objects it says it.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::analysis::diagnose::facts::{BUSY_CONTROLLER, PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::{Context, Scope, facts, words};
use crate::analysis::finding::{Evidence, Finding, Goal, Identity, ReadFrom, Severity};
use crate::analysis::plan::Repair;
use crate::analysis::store::Query;
use crate::model::fields::FieldPath;
use crate::model::object::{
    Condition, GroupKind, Health, Object, ObjectKey, ObjectRef, Selector, items, text, timestamp,
};

const GROUP: &str = "operators.coreos.com";
const EXTENSION: (&str, &str) = ("olm.operatorframework.io", "ClusterExtension");
/// A Subscription's conditions that stop it when true, the most telling first, each with what to do.
const BLOCKERS: &[(&str, &str)] = &[
    ("InstallPlanFailed", "Remove the cause, then delete the failed InstallPlan so that a new one is made."),
    (
        "BundleUnpackFailed",
        "Check that the bundle image can be pulled, then delete the unpack Job and its ConfigMap in the catalog's namespace.",
    ),
    (
        "ResolutionFailed",
        "Correct the channel or source, or delete the leftover ClusterServiceVersion that the message names. That stops its operator and webhooks until OLM installs another; its CRDs and resources stay.",
    ),
    ("CatalogSourcesUnhealthy", "Check the CatalogSource and its Pod."),
    ("InstallPlanMissing", "Create the Subscription again, so that a new InstallPlan is made."),
];

pub fn find(context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    let operators = context.operators();
    let installers = operators.iter().filter_map(|operator| {
        let name = operator.workload.label("olm.operatorframework.io/owner-name")?;
        context.view.get(&ObjectKey::new(GroupKind::new(EXTENSION.0, EXTENSION.1), None, name)).found()
    });
    for extension in
        context.resources().filter(|one| one.kind().is(EXTENSION.0, EXTENSION.1)).cloned().chain(installers)
    {
        findings.extend(cluster_extension(context, &extension));
    }
    let installed = operators.iter().map(|operator| &operator.workload);
    let own = context.resources().filter(|resource| &*resource.kind().group == GROUP);
    let namespaces: BTreeSet<_> = installed.chain(own).filter_map(|object| object.namespace()).collect();
    let namespaces = if context.scope.namespace().is_none() && namespaces.len() > 3 {
        vec![None]
    } else {
        namespaces.into_iter().map(Some).collect()
    };
    findings.extend(namespaces.into_iter().flat_map(|namespace| in_namespace(context, namespace)));
    // OLM's objects repeat each other's troubles.
    for finding in &mut findings {
        finding.waits_on.push(Goal::CleanStatus(finding.object.key()));
        let keys = [&finding.object].into_iter().chain(&finding.related).map(ObjectRef::key);
        finding.blocks.extend(
            keys.flat_map(|key| [Goal::CleanStatus(key.clone()), Goal::Reconcile(key.clone()), Goal::Write(key)]),
        );
    }
    findings
}

fn in_namespace(context: &Context, namespace: Option<&str>) -> Vec<Finding> {
    let query = |kind| Query::new(GroupKind::new(GROUP, kind), namespace);
    // OLM copies a ClusterServiceVersion into every namespace that its operator watches.
    let originals = query("ClusterServiceVersion").labelled("!olm.copiedFrom".parse::<Selector>().unwrap_or_default());
    let [versions, subscriptions] = [originals, query("Subscription")].map(|query| context.view.list(query).objects);
    let kinds = context.kinds();
    let is_in_scope = |object: &Object| context.family_of(&object.key).is_some();
    let mut concerned: HashSet<_> = HashSet::new();
    for version in &versions {
        let value = context.value(version);
        let mut owned = items(&value["spec"]["customresourcedefinitions"]["owned"]).iter();
        let is_ours = |crd: &Value| {
            kinds.iter().any(|kind| crd["kind"] == *kind.kind && text(&crd["name"]).ends_with(&*kind.group))
        };
        if is_in_scope(version) || owned.any(is_ours) {
            concerned.insert(version.key.clone());
        }
    }
    let mut found = Vec::new();
    for subscription in &subscriptions {
        let value = context.value(subscription);
        let named = ["currentCSV", "installedCSV"]
            .map(|field| key("ClusterServiceVersion", subscription, text(&value["status"][field])));
        if is_in_scope(subscription) || named.iter().any(|version| concerned.contains(version)) {
            let finding = install_plan(context, subscription, &value)
                .or_else(|| operator_groups(context, subscription, &value))
                .or_else(|| blocked(context, subscription, &value))
                .or_else(|| unpacking(context, subscription, &value));
            found.extend(finding.map(|finding| {
                Finding {
                    related: named
                        .iter()
                        .filter(|version| !version.name.is_empty())
                        .map(|version| words::reference(context, version))
                        .chain([subscription.reference()])
                        .collect(),
                    ..finding
                }
            }));
            concerned.extend(named);
        }
    }
    let concerned = versions.iter().filter(|version| concerned.contains(&version.key));
    let stuck = concerned.filter_map(|version| vetoed(context, version).or_else(|| service_version(context, version)));
    stuck.chain(found).collect()
}

fn key(kind: &str, beside: &Object, name: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::new(GROUP, kind), beside.namespace(), name)
}

fn finding(object: &Object, summary: String, next: &str) -> Finding {
    Finding::new(super::CODE, Severity::Error, object.reference(), summary, next.to_owned())
}

fn explanation(status: &Value) -> String {
    words::quoted([text(&status["reason"]), text(&status["message"])].join(": ").trim_matches([':', ' ']))
}

fn service_version(context: &Context, version: &Object) -> Option<Finding> {
    let value = context.value(version);
    let status = &value["status"];
    let (phase, since) = (text(&status["phase"]), timestamp(&status["lastTransitionTime"]));
    let patience = match phase {
        _ if status["reason"] == "Copied" => return None,
        "Failed" => jiff::SignedDuration::MIN,
        "Pending" => BUSY_CONTROLLER,
        "InstallReady" | "Installing" => PROGRESS_DEADLINE,
        _ => return None,
    };
    let unmet: Vec<_> = items(&status["requirementStatus"]).iter().filter(|one| one["status"] != "Present").collect();
    let lacks = unmet.iter().map(|one| {
        let unmet =
            items(&one["dependents"]).iter().find(|dependent| dependent["status"] != "Satisfied").unwrap_or(one);
        let lack = match one["status"] == "NotPresent" {
            true => "is not there".to_owned(),
            false => format!("is not as required ({})", words::quoted(text(&unmet["message"]))),
        };
        format!("{} {} {lack}", text(&one["kind"]), text(&one["name"]))
    });
    let (reason, next) = match unmet.is_empty() {
        true => (explanation(status), "Remove the cause that the message names. OLM then tries again by itself."),
        false => (
            words::listed(lacks),
            "Create or correct what is required; the bundle should have brought it. OLM then goes on by itself.",
        ),
    };
    let details = unmet
        .iter()
        .flat_map(|one| [*one].into_iter().chain(items(&one["dependents"])))
        .filter(|one| one["status"] != "Satisfied");
    let details = details.map(|one| words::quoted(text(&one["message"]))).filter(|message| !message.is_empty());
    let replaced = value["spec"]["replaces"]
        .as_str()
        .map(|name| words::reference(context, &key("ClusterServiceVersion", version, name)));
    is_older(context, since, patience).then(|| Finding {
        related: replaced.into_iter().collect(),
        waits_on: awaited(context, version, &value),
        evidence: [format!("{phase} since{}: {}", words::ago(context, since), explanation(status))]
            .into_iter()
            .chain(details.take(4))
            .map(|text| Evidence::new(ReadFrom::Status, text))
            .collect(),
        ..finding(version, format!("OLM cannot install {}, which stays {phase}: {reason}.", version.name()), next)
    })
}

/// A version waits for its plan, and then for the Deployments that it makes.
fn awaited(context: &Context, version: &Object, value: &Value) -> Vec<Goal> {
    let plans = context.view.list(Query::new(GroupKind::new(GROUP, "Subscription"), version.namespace())).objects;
    let plans = plans.iter().map(|subscription| (subscription, context.value(subscription)));
    let own = plans.filter(|(_, value)| value["status"]["currentCSV"] == version.name());
    let plans = own.filter_map(|(subscription, value)| plan_of(subscription, &value));
    let deployments = items(&value["spec"]["install"]["spec"]["deployments"]).iter();
    let deployments =
        deployments.map(|one| ObjectKey::new(GroupKind::apps("Deployment"), version.namespace(), text(&one["name"])));
    plans.map(Goal::Reconcile).chain(deployments.map(Goal::Ready)).collect()
}

fn plan_of(subscription: &Object, value: &Value) -> Option<ObjectKey> {
    let name = value["status"]["installPlanRef"]["name"].as_str().or(value["status"]["installplan"]["name"].as_str())?;
    Some(key("InstallPlan", subscription, name))
}

/// The running operator may forbid its own replacement.
fn vetoed(context: &Context, successor: &Object) -> Option<Finding> {
    let waiting = context.value(successor);
    let running = waiting["spec"]["replaces"].as_str().filter(|_| waiting["status"]["phase"] == "Pending")?;
    let object = context.view.get(&key("OperatorCondition", successor, running)).found()?;
    let value = context.value(&object);
    let lists = [&value["spec"]["overrides"], &value["spec"]["conditions"], &value["status"]["conditions"]];
    let veto = lists
        .into_iter()
        .flat_map(items)
        .find(|one| one["type"] == "Upgradeable")
        .filter(|one| one["status"] == "False")?;
    let summary = format!(
        "{running} says that it is not Upgradeable, which holds back {}: {}.",
        successor.name(),
        explanation(veto)
    );
    Some(Finding {
        related: vec![
            successor.reference(),
            words::reference(context, &key("ClusterServiceVersion", successor, running)),
        ],
        ..finding(
            &object,
            summary,
            "Finish what the operator waits for. An Upgradeable entry in spec.overrides overrules it.",
        )
    })
}

fn install_plan(context: &Context, subscription: &Object, value: &Value) -> Option<Finding> {
    let plan = context.view.get(&plan_of(subscription, value)?).found()?;
    let name = plan.name();
    let value = context.value(&plan);
    let versions = words::listed(items(&value["spec"]["clusterServiceVersionNames"]).iter().map(text));
    match text(&value["status"]["phase"]) {
        "Failed" => {
            let reason =
                explanation(Condition::find(&value["status"], "Installed").map_or(&value["status"], |found| found.0));
            let next = BLOCKERS.first().map_or("", |(_, next)| next);
            let summary = format!("InstallPlan {name} for {versions} has failed: {reason}.");
            let refused = [Goal::CleanStatus(plan.key.clone())];
            Some(Finding {
                afterwards: Some(format!("As for OLM: {next}")),
                ..finding(&plan, summary, next).waiting_on(refused)
            })
        }
        "RequiresApproval" if value["spec"]["approved"] != true => {
            let approved = FieldPath::of(["spec", "approved"]);
            // OLM makes one plan for a whole namespace, and that is manual if any Subscription there is.
            let is_manual = |one: &Object| context.value(one)["spec"]["installPlanApproval"] == "Manual";
            let neighbours =
                context.view.list(Query::new(subscription.kind().clone(), subscription.namespace())).objects;
            let manual = words::listed(neighbours.iter().filter(|one| is_manual(one)).map(|one| one.name()));
            let why = if is_manual(subscription) || manual.is_empty() {
                "it is not approved yet".to_owned()
            } else {
                format!(
                    "Subscription {} is Automatic, but {manual} in the same namespace is Manual, and they share every plan",
                    subscription.name()
                )
            };
            let summary = format!("InstallPlan {name} for {versions} waits for manual approval: {why}.");
            // Across a cluster, operators that are pinned in this way are the rule.
            let is_routine = matches!(context.scope, Scope::Namespace { namespace: None, .. });
            Some(Finding {
                severity: if is_routine { Severity::Info } else { Severity::Warning },
                fields: vec![approved.clone()],
                fix: Some(Repair::Set { object: plan.key.clone(), fields: vec![(approved, Some(true.into()))] }),
                ..finding(
                    &plan,
                    summary,
                    "If you want the upgrade, set spec.approved to true. It starts at once, and OLM cannot roll it back.",
                )
            })
        }
        "Complete" | "RequiresApproval" => None,
        // OLM leaves a plan unfinished, and not failed, for what it hopes will pass.
        phase => {
            let stop = Condition::find(&value["status"], "Installed").filter(Condition::is_false);
            let since = facts::last_write(context, &plan, "spec").max(plan.created);
            let reason = match stop {
                Some(stop) if facts::had_time_to_react(context, since) => explanation(stop.0),
                None if since.is_some() && is_older(context, since, PROGRESS_DEADLINE * 3) => {
                    format!("it began{} and is still {phase}", words::ago(context, since))
                }
                _ => return None,
            };
            let next = "Remove the cause that it names, or that the log of OLM's catalog-operator does. OLM then goes on by itself.";
            Some(finding(&plan, format!("InstallPlan {name} for {versions} does not finish: {reason}."), next))
        }
    }
}

/// OLM resolves nothing in a namespace without exactly one OperatorGroup, and sets no condition for it.
fn operator_groups(context: &Context, subscription: &Object, value: &Value) -> Option<Finding> {
    let kind = GroupKind::new(GROUP, "OperatorGroup");
    context.view.catalog().get(&kind)?;
    // What is installed already says so itself, in its ClusterServiceVersion.
    if value["status"]["state"] == "AtLatestKnown" {
        return None;
    }
    let groups = context.view.list(Query::new(kind, subscription.namespace()));
    let (has, next) = match groups.objects.as_slice() {
        [] if groups.gap.is_none() && facts::had_time_to_react(context, subscription.created) => {
            ("no OperatorGroup".to_owned(), "Create one, for the namespaces that the operator is to watch.")
        }
        [] | [_] => return None,
        many => (
            format!("the OperatorGroups {}", words::listed(many.iter().map(|group| group.name()))),
            "Delete all but one. Every operator in the namespace then watches only the namespaces of the one that is left.",
        ),
    };
    let summary = format!(
        "OLM does nothing for Subscription {}: its namespace has {has}, and needs exactly one.",
        subscription.name()
    );
    Some(Finding { identity: Identity::of(subscription.namespace()), ..finding(subscription, summary, next) })
}

fn blocked(context: &Context, subscription: &Object, value: &Value) -> Option<Finding> {
    let is_current = value["status"]["state"] == "AtLatestKnown";
    let kinds = Condition::all(&value["status"]).map(Condition::name);
    let others = kinds
        .filter(|kind| Health::tells_of_failure(kind))
        .map(|kind| (kind, "Remove the cause that the message names."));
    BLOCKERS.iter().copied().chain(others).find_map(|(kind, next)| {
        let condition = Condition::find(&value["status"], kind).filter(Condition::is_true)?;
        // Old plans are pruned, and a catalog restarts now and then.
        let is_harmless = is_current && kind == "InstallPlanMissing"
            || kind == "CatalogSourcesUnhealthy" && !is_older(context, condition.since(), PROGRESS_DEADLINE);
        let summary =
            format!("Subscription {} cannot upgrade, with {kind}: {}.", subscription.name(), explanation(condition.0));
        (!is_harmless).then(|| finding(subscription, summary, next))
    })
}

/// OLM gives a bundle 10 minutes to unpack, unless it is told otherwise.
fn unpacking(context: &Context, subscription: &Object, value: &Value) -> Option<Finding> {
    let condition = Condition::find(&value["status"], "BundleUnpacking").filter(Condition::is_true)?;
    let since = condition.since().or(timestamp(&value["status"]["lastUpdated"]))?;
    let summary = format!(
        "Subscription {} cannot upgrade: OLM began to unpack its bundle{} and has not finished.",
        subscription.name(),
        words::ago(context, Some(since))
    );
    let next = "See what the Pod of the unpack Job waits for, in the catalog's namespace. Often the bundle image cannot be pulled.";
    is_older(context, Some(since), PROGRESS_DEADLINE * 2).then(|| finding(subscription, summary, next))
}

fn cluster_extension(context: &Context, extension: &Object) -> Option<Finding> {
    let value = context.value(extension);
    // OLM keeps Progressing true after a success, and makes it false when it gives up, for whatever reason.
    let has_stopped = |condition: &Condition| match condition.reason() {
        "Succeeded" => false,
        reason => condition.is_false() || matches!(reason, "Retrying" | "Blocked") || Health::tells_of_failure(reason),
    };
    let progress = Condition::find(&value["status"], "Progressing").filter(has_stopped)?.0;
    // The spec may have been corrected since.
    if progress["observedGeneration"].as_i64().is_some_and(|seen| Some(seen) < extension.generation) {
        return None;
    }
    let summary = format!("OLM cannot install ClusterExtension {}: {}.", extension.name(), explanation(progress));
    Some(finding(extension, summary, "Remove the cause that the message names, or ask for another version."))
}
