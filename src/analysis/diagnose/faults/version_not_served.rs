//! `version-not-served`: a writer or a manifest uses a kind or a version that the server does not serve, or soon will not.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::definitions::kind_of;
use crate::analysis::desired::{Manifest, Manifests};
use crate::analysis::diagnose::evidence::{Judgement, RefusedWrite, attribute};
use crate::analysis::diagnose::faults::{Manual, Rule};
use crate::analysis::diagnose::operator::Operator;
use crate::analysis::drift::{CrdAnalysis, Examined, Flag, Hit, check_first, crds_in, flags, is_template};
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Identity, ReadFrom, Severity, listed};
use crate::analysis::logs::Level;
use crate::analysis::plan::Repair;
use crate::analysis::store::{Origin, View};
use crate::model::fields::FieldPath;
use crate::model::object::Replicas;
use crate::model::object::{GroupKind, Object, split_api_version, text};
use crate::model::refusal::{Named, RefusalKind};
use crate::model::schema::Crd;

pub const CODE: Code = Code("version-not-served");

pub struct VersionNotServed;

impl Rule for VersionNotServed {
    fn manual(&self) -> Manual {
        Manual {
            code: CODE,
            see: "A write fails with `no matches for kind`, or `the server could not find the requested resource`.",
            means: "A writer or a manifest uses a kind or a version that the server does not serve, or soon will \
                not.",
            action: "Install the CRD, or use a release that fits this cluster. `F` rewrites a managedFields entry \
                that is in a removed version.",
            found: &[
                "The error, while the server still lacks the version.",
                "managedFields in a version that is deprecated, not served or removed.",
                "The manifests and CRDs of `-f`.",
                "A CRD whose names clash with another CRD's.",
            ],
        }
    }

    fn in_refusal(&self, attempt: &RefusedWrite) -> Option<Judgement> {
        match attempt.refusal().cause {
            RefusalKind::NotServed => Some(refused(attempt)),
            RefusalKind::RemovedVersion { stored: false } => Some(refused_for_entry(attempt)),
            _ => None,
        }
    }

    fn in_crd(&self, analysis: &CrdAnalysis) -> Vec<Finding> {
        let Some(crd) = &analysis.installed else { return Vec::new() };
        let mut findings: Vec<_> = flags(crd).into_iter().filter_map(|flag| not_established(analysis, flag)).collect();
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
                    next +=
                        ", and rewrite their entries in managedFields: an entry in a removed version fails every apply";
                }
                // The release replaces the operator and its own manifests. Any other writer is left behind.
                let mut others = analysis.examined.iter().filter(|it| analysis.manifests.get(&it.object.key).is_none());
                let strands =
                    others.any(|resource| resource.inspection.authors().any(|writer| writer.version == version));
                let severity = if is_removed || strands { Severity::Warning } else { analysis.latent() };
                let blocked = hit.writes().into_iter().chain(analysis.applying(incoming));
                findings.push(hit.finding(analysis, CODE, severity, summary, next).blocking(blocked));
            }
        }
        findings
    }

    fn in_manifests(&self, view: &View, manifests: &Manifests) -> Vec<Finding> {
        unserved_manifests(view, manifests)
    }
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
    let blocked = [hit.writes(), hit.reconciles()].concat();
    let finding = |severity, summary, next| hit.finding(analysis, CODE, severity, summary, next).blocking(blocked);
    match crd.version(version) {
        None if analysis.whole_crd().is_some() => Some(of_dead_entry(
            finding(Severity::Error, String::new(), next),
            &managers,
            &names,
            version,
            &analysis.name,
        )),
        Some(known) if known.served && !known.deprecated => None,
        Some(known) if known.served => Some(Finding {
            evidence: known
                .deprecation_warning
                .iter()
                .map(|warning| Evidence::new(ReadFrom::Cluster, warning))
                .collect(),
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

fn not_established(analysis: &CrdAnalysis, flag: Flag) -> Option<Finding> {
    let Flag::Failing(condition) = flag else { return None };
    let summary = format!("CRD {} is not served as it is defined: {}", analysis.name, condition.message);
    let next = "change the names in this CRD or in the other of its group. Deleting a CRD deletes all its resources";
    matches!(&*condition.ty, "NamesAccepted" | "Established").then(|| Finding {
        evidence: vec![Evidence::new(ReadFrom::Condition, format!("{}: {}", condition.ty, condition.reason))],
        blocks: analysis.reconciles().into_iter().collect(),
        ..Finding::new(CODE, Severity::Error, analysis.reference(), summary, next.to_owned())
    })
}

/// `finding` is about the resources whose managedFields have an entry in a version that is gone.
fn of_dead_entry(finding: Finding, managers: &str, names: &str, version: &str, crd: &str) -> Finding {
    let summary = format!(
        "The managedFields entry of {managers} on {names} is in {version}, which the CRD no longer has: \
         every server-side apply fails, and the next update wipes all managedFields"
    );
    Finding {
        summary,
        next: "rewrite the entry's apiVersion to the storage version".to_owned(),
        fields: vec![FieldPath::of(["metadata", "managedFields"])],
        fix: Some(Repair::MigrateStoredVersions { crd: crd.to_owned() }),
        ..finding
    }
}

fn refused_for_entry(attempt: &RefusedWrite) -> Judgement {
    let (kind, version, crd) = attempt.removed_version()?;
    let object = attempt.found().or(attempt.resource.as_ref()).ok_or("it names no object")?;
    let ownership = attempt.context.ownership(object);
    let entry = ownership.entries().iter().find(|entry| entry.api_version == kind.api_version(version));
    let manager = &entry.ok_or("no entry of its managedFields is in that version now")?.manager;
    let finding = Finding::new(CODE, Severity::Error, object.reference(), String::new(), String::new());
    let finding = Finding { managers: vec![manager.name.clone()], related: vec![crd.clone()], ..finding };
    Ok(of_dead_entry(finding, &manager.name, &object.key.short(), version, &crd.name))
}

/// Manifests of any kind whose version will not be served once the CRDs beside them are applied.
fn unserved_manifests(view: &View, manifests: &Manifests) -> Vec<Finding> {
    let release: BTreeMap<GroupKind, _> = crds_in(view, manifests).map(|(_, crd)| (kind_of(&crd), crd)).collect();
    let mut by_version: BTreeMap<_, Vec<&Manifest>> = BTreeMap::new();
    for manifest in manifests.iter() {
        by_version.entry((&manifest.key.kind, manifest.reference().api_version)).or_default().push(manifest);
    }
    let findings = by_version.into_iter().filter_map(|((kind, api_version), manifests)| {
        // Helm looks up the kinds of all its templates before it writes any, be it their CRD.
        let is_needed_first = manifests.iter().any(|manifest| is_template(manifest));
        let defined = release.get(kind).filter(|_| !is_needed_first);
        let served: Vec<_> = match (defined, view.catalog().get(kind)) {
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
        let whose = if defined.is_some() { "the release's CRD" } else { "this cluster" };
        let summary = format!("{} is written as {api_version}, which {whose} does not serve", hit.names());
        let moved = view.catalog().resources().iter().find(|it| it.kind.kind == kind.kind && kind.is_built_in());
        let next = match (served.first(), moved) {
            _ if is_needed_first && release.contains_key(kind) => "apply the chart's CRD before the upgrade".to_owned(),
            (Some(version), _) => format!("use {}, or a release that does", kind.api_version(version)),
            (None, Some(moved)) => format!("use {}, or a release that does", moved.kind.api_version(moved.version())),
            (None, None) if kind.is_built_in() => "use a release that does without this kind".to_owned(),
            (None, None) => format!("install the CRD of {kind} first"),
        };
        let blocks = hit.writes();
        let mut objects = hit.objects.into_iter();
        let finding = Finding::new(CODE, Severity::Error, objects.next()?, summary, next);
        Some(Finding {
            fields: vec![FieldPath::of(["apiVersion"])],
            related: objects.collect(),
            blocks,
            evidence: vec![Evidence::new(ReadFrom::File, manifests.first()?.place())],
            ..finding
        })
    });
    findings.collect()
}

fn refused(attempt: &RefusedWrite) -> Judgement {
    let (named, view) = (&attempt.refusal().object, attempt.context.view);
    // Operators look for optional kinds, such as ServiceMonitor, and say so when they are not there.
    let is_remark = attempt.sighting.seen.level.is_some_and(|level| level < Level::Error);
    if !attempt.is_troubled() && (is_remark || !attempt.is_persistent()) {
        return Err("operators look for optional kinds, and the resource is well");
    }
    let is_running = |operator: &Operator| Replicas::of(&attempt.context.value(&operator.workload)).ready > 0;
    let is_of_another_project = |resource: &Arc<Object>| {
        let runs = attempt.context.operator_of(&resource.key).is_some_and(|one| is_running(&one));
        runs && named.group.as_deref().is_some_and(|group| group != &*resource.kind().group)
    };
    if attempt.is_shared && !attempt.is_persistent() && attempt.resource.as_ref().is_some_and(is_of_another_project) {
        return Err("operators look for optional kinds as they start, and this one ran on");
    }
    let Some(name) = named.kind.as_ref().or(named.resource.as_ref()) else { return without_kind(attempt) };
    let anywhere = Named { group: None, ..named.clone() };
    let in_group = attribute::served(view.catalog(), named);
    if in_group.is_some_and(|served| named.version.as_ref().is_none_or(|version| served.versions.contains(version))) {
        return Err("the cluster serves it now");
    }
    let asked = match (&named.group, &named.version) {
        (Some(group), Some(version)) if !group.is_empty() => format!("{name} in {group}/{version}"),
        (_, Some(version)) => format!("{name} in {version}"),
        _ => name.clone(),
    };
    let is_own = |group: &String| !group.contains('.') || group.ends_with(".k8s.io");
    let moved = attribute::served(view.catalog(), &anywhere)
        .filter(|served| served.kind.is_built_in() && named.group.as_ref().is_none_or(is_own));
    let (served, writer) = (in_group.or(moved), attempt.writer());
    let offer = served.map(|served| served.kind.api_version(served.version()));
    let next = match (served, &offer) {
        (Some(served), Some(offer)) if served.kind.is_built_in() => {
            format!("upgrade {writer} to a release that uses {offer}")
        }
        (Some(_), _) => {
            format!(
                "run the release of {writer} that fits this CRD, or apply the CRD of the one that is running, but {check}",
                check = check_first(attempt.context.view)
            )
        }
        _ if named.group.as_ref().is_some_and(is_own) => format!("upgrade {writer} to a release that does without it"),
        _ => format!("install the CRD of {name}, or turn off the feature that needs it"),
    };
    let instead = offer.map(|offer| format!(": it has {offer}")).unwrap_or_default();
    let summary = format!("{writer} uses {asked}, which this cluster does not serve{instead}");
    // An operator that cannot watch a kind does not start, whichever resource was asked about.
    let operator = attempt.resource.as_ref().and_then(|resource| attempt.context.operator_of(&resource.key));
    let stopped = operator.filter(|operator| attempt.is_shared && !is_running(operator));
    let object = stopped.map_or_else(|| attempt.reference(), |operator| Ok(operator.object.clone()))?;
    // A dump has only the kinds that were dumped.
    let is_confirmed = view.origin() == Origin::Cluster;
    Ok(Finding {
        fields: Vec::from_iter((!attempt.is_shared).then(|| FieldPath::of(["apiVersion"]))),
        evidence: is_confirmed
            .then(|| Evidence::new(ReadFrom::Cluster, "discovery still does not list it"))
            .into_iter()
            .collect(),
        identity: Identity::of((name, &named.group, &named.version)),
        ..Finding::new(CODE, Severity::Error, object, summary, next)
    })
}

/// Discovery names only the group and version that it missed.
fn without_kind(attempt: &RefusedWrite) -> Judgement {
    let named = &attempt.refusal().object;
    let Some((group, version)) = named.group.as_ref().zip(named.version.as_ref()) else { return unnamed(attempt) };
    let resources = attempt.context.view.catalog().resources();
    if resources.iter().any(|served| *served.kind.group == **group && served.versions.contains(version)) {
        return Err("the cluster serves it now");
    }
    let reason = format!("it uses {group}/{version}, which this cluster does not serve");
    let next = "upgrade it to a release for this Kubernetes version, or install the CRDs of that group".to_owned();
    Ok(Finding { identity: Identity::of((group, version)), ..attempt.finding(CODE, &reason, next)? })
}

/// The server's 404 names nothing. With manifests, the drift rules find the version in them.
fn unnamed(attempt: &RefusedWrite) -> Judgement {
    let (catalog, manifests) = (attempt.context.view.catalog(), &attempt.context.inputs.manifests);
    let is_unserved = |manifest: &Manifest| {
        let version = split_api_version(text(&manifest.value["apiVersion"])).1;
        catalog.get(&manifest.key.kind).is_none_or(|served| !served.versions.iter().any(|known| known == version))
    };
    if manifests.iter().any(is_unserved) {
        return Err("the manifests show which version it is");
    }
    if !attempt.is_persistent() {
        return Err("it names no version, and was not seen often");
    }
    let served = attempt
        .kind
        .as_ref()
        .and_then(|kind| Some(format!(" (it has {})", kind.api_version(catalog.get(kind)?.version()))));
    let reason = format!("it uses an API version that this cluster does not serve{}", served.unwrap_or_default());
    let next = "upgrade it to a release for this Kubernetes version. Pass its manifests with -f, or --audit-log, to see the version".to_owned();
    Ok(Finding { certainty: Certainty::Inferred, ..attempt.finding(CODE, &reason, next)? })
}
