//! `version-not-served`: a manifest or a manager uses a version that the server does not serve, or soon will not.

use std::collections::BTreeMap;

use super::{Hit, evidence, punctuated};
use crate::analysis::definitions::kind_of;
use crate::analysis::desired::{Manifest, Manifests};
use crate::analysis::drift::crd_analysis::{CrdAnalysis, Examined};
use crate::analysis::drift::incoming::crds_in;
use crate::analysis::drift::{Flag, flags};
use crate::analysis::finding::{Certainty, Code, Finding, Severity, listed};
use crate::analysis::plan::Repair;
use crate::analysis::store::View;
use crate::model::fields::FieldPath;
use crate::model::object::{GroupKind, split_api_version};
use crate::model::schema::Crd;

pub(super) fn find(analysis: &CrdAnalysis) -> Vec<Finding> {
    let Some(crd) = &analysis.installed else { return Vec::new() };
    let mut findings: Vec<_> = flags(crd).into_iter().filter_map(|flag| failing(analysis, flag)).collect();
    for (version, hit) in users(analysis.asked()) {
        findings.extend(in_use(analysis, crd, version, hit));
    }
    for (_, incoming) in analysis.due().filter(|(_, incoming)| incoming.is_file) {
        let is_served = |crd: &Crd, name: &str| crd.version(name).is_some_and(|version| version.served);
        let ending = users(analysis.examined.iter()).into_iter();
        for (version, hit) in
            ending.filter(|(version, _)| is_served(crd, version) && !is_served(&incoming.crd, version))
        {
            let summary = format!(
                "The CRD in {} no longer serves {version}, in which {} last wrote {}",
                incoming.source,
                listed(&hit.managers),
                hit.names()
            );
            let mut next = format!("move them to {}", listed(incoming.crd.served_versions().map(|it| &it.name)));
            let is_removed = incoming.crd.version(version).is_none();
            if is_removed {
                next += ", and rewrite their entries in managedFields: an entry in a removed version fails every apply";
            }
            // The release replaces the operator and its own manifests. Any other writer is left behind.
            let mut others = analysis.examined.iter().filter(|it| analysis.manifests.get(&it.object.key).is_none());
            let strands = others.any(|resource| resource.inspection.authors().any(|writer| writer.version == version));
            let severity = if is_removed || strands { Severity::Warning } else { analysis.latent() };
            findings.push(hit.finding(analysis, Code::VersionNotServed, severity, summary, next));
        }
    }
    findings
}

/// Who wrote which resources, by the version that they wrote in.
fn users<'a>(resources: impl Iterator<Item = &'a Examined>) -> BTreeMap<&'a str, Hit> {
    let mut users: BTreeMap<&str, Hit> = BTreeMap::new();
    for resource in resources {
        for writer in &resource.inspection.writers {
            let hit = users.entry(&writer.version).or_default();
            hit.add(resource.object.reference());
            hit.managers.insert(writer.manager.clone());
        }
    }
    users
}

fn in_use(analysis: &CrdAnalysis, crd: &Crd, version: &str, hit: Hit) -> Option<Finding> {
    let (managers, names) = (listed(&hit.managers), hit.names());
    let current = crd.served_versions().filter(|it| !it.deprecated).map(|it| &it.name);
    let next = match listed(current) {
        none if none.is_empty() => "look for this kind's successor in the operator's release notes".to_owned(),
        current => format!("have {managers} use {current}"),
    };
    let finding = |severity, summary, next| hit.finding(analysis, Code::VersionNotServed, severity, summary, next);
    match crd.version(version) {
        None if analysis.whole_crd().is_some() => {
            let summary = format!(
                "The managedFields entry of {managers} on {names} is in {version}, which the CRD no longer has: \
                 every server-side apply fails, and the next update wipes all managedFields"
            );
            let next = "rewrite the entry's apiVersion to the storage version".to_owned();
            Some(Finding {
                fields: vec![FieldPath::of(["metadata", "managedFields"])],
                fix: Some(Repair::MigrateStoredVersions { crd: analysis.name.clone() }),
                ..finding(Severity::Error, summary, next)
            })
        }
        Some(known) if known.served && !known.deprecated => None,
        Some(known) if known.served => Some(Finding {
            evidence: known.deprecation_warning.iter().flat_map(|warning| evidence("cluster", warning)).collect(),
            ..finding(
                analysis.latent(),
                format!("{managers} last wrote {names} in {version}, which is deprecated"),
                next,
            )
        }),
        _ => {
            let summary = format!("{managers} last wrote {names} in {version}, which is no longer served");
            // An old entry proves nothing by itself. With work left undone, its manager is locked out.
            Some(if analysis.asked().any(|resource| is_waiting_for(resource, version)) {
                Finding { certainty: Certainty::Inferred, ..finding(Severity::Error, summary, next) }
            } else {
                finding(analysis.latent(), summary, next)
            })
        }
    }
}

fn is_waiting_for(resource: &Examined, version: &str) -> bool {
    let mut reporters = resource.inspection.writers.iter().filter(|writer| writer.writes_status).peekable();
    resource.object.observed_generation.is_some_and(|observed| Some(observed) < resource.object.generation)
        && reporters.peek().is_some()
        && reporters.all(|writer| writer.version == version)
}

fn failing(analysis: &CrdAnalysis, flag: Flag) -> Option<Finding> {
    let Flag::Failing(condition) = flag else { return None };
    let name = &analysis.name;
    let (code, severity, summary, next) = match condition.ty.as_str() {
        "NamesAccepted" | "Established" => (
            Code::VersionNotServed,
            Severity::Error,
            format!("CRD {name} is not served as it is defined: {}", condition.message),
            "change the names in this CRD or in the other of its group. Deleting a CRD deletes all its resources",
        ),
        "Terminating" => (
            Code::StuckFinalizer,
            Severity::Warning,
            format!("CRD {name} is being deleted with all its resources, and no new one can be created"),
            "save the resources that you need; the CRD goes once their finalizers have run",
        ),
        _ => return None,
    };
    Some(Finding {
        evidence: evidence("condition", format!("{}: {}", condition.ty, condition.reason)),
        ..Finding::new(code, severity, analysis.reference(), summary, next.to_owned())
    })
}

/// Manifests of any kind whose version will not be served once the CRDs beside them are applied.
pub(in crate::analysis::drift) fn unserved_manifests(view: &View, manifests: &Manifests) -> Vec<Finding> {
    let release: BTreeMap<GroupKind, _> = crds_in(view, manifests).map(|(_, crd)| (kind_of(&crd), crd)).collect();
    let mut by_version: BTreeMap<_, Vec<&Manifest>> = BTreeMap::new();
    for manifest in manifests.iter() {
        by_version.entry((&manifest.key.kind, manifest.reference().api_version)).or_default().push(manifest);
    }
    let findings = by_version.into_iter().filter_map(|((kind, api_version), manifests)| {
        let served: Vec<_> = match (release.get(kind), view.catalog().get(kind)) {
            (Some(crd), _) => crd.served_versions().map(|version| version.name.clone()).collect(),
            // A dump knows only the versions that it holds.
            _ if view.catalog().is_partial() || view.catalog().broken().contains_key(&*kind.group) => return None,
            (None, Some(resource)) => resource.versions.clone(),
            (None, None) if kind.group.ends_with("config.k8s.io") => return None,
            (None, None) => Vec::new(),
        };
        if served.iter().any(|version| version == split_api_version(&api_version).1) {
            return None;
        }
        let hit = Hit { objects: manifests.iter().map(|manifest| manifest.reference()).collect(), ..Hit::default() };
        let whose = if release.contains_key(kind) { "the release's CRD" } else { "this cluster" };
        let summary = format!("{} is written as {api_version}, which {whose} does not serve", hit.names());
        let moved = view.catalog().resources().iter().find(|it| it.kind.kind == kind.kind && kind.is_built_in());
        let next = match (served.first(), moved) {
            (Some(version), _) => format!("use {}, or a release that does", kind.api_version(version)),
            (None, Some(moved)) => format!("use {}, or a release that does", moved.kind.api_version(moved.version())),
            (None, None) if kind.is_built_in() => "use a release that does without this kind".to_owned(),
            (None, None) => format!("install the CRD of {kind} first"),
        };
        let mut objects = hit.objects.into_iter();
        let finding = Finding::new(Code::VersionNotServed, Severity::Error, objects.next()?, summary, next);
        Some(Finding {
            fields: vec![FieldPath::of(["apiVersion"])],
            related: objects.collect(),
            evidence: evidence("file", manifests.first()?.place()),
            ..finding
        })
    });
    findings.map(punctuated).collect()
}
