//! A Helm release whose last revision failed, or never ended.

use crate::analysis::desired;
use crate::analysis::desired::Revision;
use crate::analysis::desired::releases::added_by_last;
use crate::analysis::diagnose::evidence::releases;
use crate::analysis::diagnose::evidence::releases::Unfinished;
use crate::analysis::diagnose::facts::{PROGRESS_DEADLINE, is_older};
use crate::analysis::diagnose::{Context, Scope, words};
use crate::analysis::finding::{Evidence, Finding, Goal, ReadFrom, Severity, command};
use crate::model::object::ObjectRef;

/// Helm's answer while a revision is pending. It names no release.
const BUSY: &str = "another operation (install/upgrade/rollback) is in progress";

pub fn find(context: &Context) -> Vec<Finding> {
    releases::unfinished(context).iter().map(|release| finding(context, release)).collect()
}

fn finding(context: &Context, release: &Unfinished) -> Finding {
    let Unfinished { revision, record, .. } = release;
    let info = context.view.get(&record.key).found().and_then(|whole| desired::release_info(context.view, &whole));
    let began = info.as_ref().and_then(|info| info.last_deployed).or(record.created);
    let said = info.as_ref().map(|info| words::quoted(&info.description)).filter(|said| !said.is_empty());
    let Revision { name, number, status, .. } = revision;
    let back = way_back(context, release);
    let when = words::ago(context, began);
    let mut passed = context.inputs.logs.iter().flat_map(|log| &log.errors);
    let refusal = passed.find(|seen| &**status != "failed" && seen.said.contains(BUSY));
    let (severity, summary, next) = if &**status == "failed" {
        let reason = said.as_ref().map(|said| format!(": {said}")).unwrap_or_default();
        // A release that is about to be tried again is not blocked by its last failure.
        let severity = if matches!(context.scope, Scope::Release { .. }) { Severity::Info } else { Severity::Error };
        let next = format!("Part of it may have been applied. Remove the cause and upgrade again, or {back}");
        (severity, format!("Revision {number} of Helm release {name} failed{when}{reason}."), next)
    } else {
        let severity = if is_older(context, began, PROGRESS_DEADLINE) || matches!(context.scope, Scope::Release { .. })
        {
            Severity::Error
        } else if refusal.is_some() {
            Severity::Warning
        } else {
            Severity::Info
        };
        let summary = format!(
            "Revision {number} of Helm release {name} began{when} and is still {status}, so Helm refuses any other operation on it."
        );
        (severity, summary, format!("If no Helm command is still running for it, {back}"))
    };
    let members = release.members.iter().map(ObjectRef::key);
    let deployer =
        release.deployer.iter().cloned().flat_map(|key| [Goal::CleanStatus(key.clone()), Goal::Reconcile(key)]);
    Finding {
        // Mending the cause does not finish a release, nor take it back.
        afterwards: Some(format!("As for the Helm release: {next}")),
        since: began,
        blocks: members.clone().chain([record.key.clone()]).map(Goal::Write).chain(deployer).collect(),
        waits_on: [Goal::CleanStatus(record.key.clone())]
            .into_iter()
            .chain(members.flat_map(|key| [Goal::Ready(key.clone()), Goal::Write(key)]))
            .collect(),
        managers: vec!["helm".to_owned()],
        related: release.members.clone(),
        evidence: info
            .iter()
            .map(|info| Evidence::new(ReadFrom::Helm, format!("chart {}, status {status}", info.chart)))
            .chain(refusal.map(|seen| words::logged(context, seen)))
            .collect(),
        ..Finding::new(super::CODE, severity, record.reference(), summary, next)
    }
}

/// How to give the revision up, and what that deletes.
fn way_back(context: &Context, release: &Unfinished) -> String {
    let Revision { namespace, name, number, .. } = &release.revision;
    let driver = if release.record.kind().is("", "ConfigMap") { "HELM_DRIVER=configmap " } else { "" };
    let helm = |words: &[&str]| format!("{driver}{}", command::helm(context.view, words, namespace));
    let Some(good) = release.deployed else {
        let cost = "That deletes all that it has made, with the data of its claims and the resources of its CRDs";
        return match &release.deployer {
            Some(deployer) => format!("delete {deployer}, which runs it. {cost}."),
            None => format!("remove it. {cost}: {}", helm(&["uninstall", name])),
        };
    };
    let added = added_by_last(context.view, &release.history).map(|mut added| {
        added.sort_by_key(|key| !key.kind.is("", "PersistentVolumeClaim"));
        words::listed(added.iter().map(|key| key.short()))
    });
    let deleted = match added.as_deref() {
        Some("") => String::new(),
        Some(added) => format!(" and deletes {added}, which revision {number} added, with any data in them"),
        None => format!(" and deletes whatever revision {number} added, with any data in it"),
    };
    let cost = format!("That puts back the old values, replica counts and CRDs of its templates{deleted}");
    match &release.deployer {
        // Flux would upgrade it again, and Helm would take the namespace of the records for that of the objects.
        Some(deployer) => format!("revert the change in {deployer}, which runs it. {cost}."),
        None => format!("go back. {cost}: {}", helm(&["rollback", name, &good.to_string()])),
    }
}
