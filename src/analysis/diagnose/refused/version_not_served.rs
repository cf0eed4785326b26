//! `version-not-served`: a writer uses a kind, or a version of it, that the server does not have.

use super::attempt::{CONFIRMED, RefusedWrite};
use crate::analysis::drift::check_first;
use crate::analysis::finding::{Certainty, Code, Evidence, Finding, Severity};
use crate::analysis::logs::Level;
use crate::analysis::store::Origin;
use crate::model::fields::FieldPath;
use crate::model::refusal::Named;

pub(super) fn judge(attempt: &RefusedWrite) -> Option<Finding> {
    let (named, view) = (&attempt.refusal().object, attempt.context.view);
    // Operators look for optional kinds, such as ServiceMonitor, and say so when they are not there.
    let is_remark = attempt.sighting.seen.level.is_some_and(|level| level < Level::Error);
    if !attempt.is_troubled() && (is_remark || !attempt.is_persistent()) {
        return None;
    }
    let Some(name) = named.kind.as_ref().or(named.resource.as_ref()) else { return without_kind(attempt) };
    let anywhere = Named { group: None, ..named.clone() };
    let in_group = super::ties::served(view.catalog(), named);
    if in_group.is_some_and(|served| named.version.as_ref().is_none_or(|version| served.versions.contains(version))) {
        return None;
    }
    let asked = match (&named.group, &named.version) {
        (Some(group), Some(version)) if !group.is_empty() => format!("{name} in {group}/{version}"),
        (_, Some(version)) => format!("{name} in {version}"),
        _ => name.clone(),
    };
    let is_own = |group: &String| !group.contains('.') || group.ends_with(".k8s.io");
    let moved = super::ties::served(view.catalog(), &anywhere)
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
    // A dump has only the kinds that were dumped.
    let is_confirmed = view.origin() == Origin::Cluster;
    Some(Finding {
        fields: Vec::from_iter((!attempt.is_shared).then(|| FieldPath::of(["apiVersion"]))),
        evidence: is_confirmed
            .then(|| Evidence::new(CONFIRMED, "discovery still does not list it"))
            .into_iter()
            .collect(),
        cause: Some(asked),
        ..Finding::new(Code::VersionNotServed, Severity::Error, attempt.reference()?, summary, next)
    })
}

/// Discovery names only the group and version that it missed.
fn without_kind(attempt: &RefusedWrite) -> Option<Finding> {
    let named = &attempt.refusal().object;
    let Some((group, version)) = named.group.as_ref().zip(named.version.as_ref()) else { return unnamed(attempt) };
    let resources = attempt.context.view.catalog().resources();
    if resources.iter().any(|served| *served.kind.group == **group && served.versions.contains(version)) {
        return None;
    }
    let reason = format!("it uses {group}/{version}, which this cluster does not serve");
    let next = "upgrade it to a release for this Kubernetes version, or install the CRDs of that group".to_owned();
    Some(Finding {
        cause: Some(format!("{group}/{version}")),
        ..attempt.finding(Code::VersionNotServed, &reason, next)?
    })
}

/// The server's 404 names nothing. With manifests, the drift rules find the version in them.
fn unnamed(attempt: &RefusedWrite) -> Option<Finding> {
    let (catalog, manifests) = (attempt.context.view.catalog(), &attempt.context.inputs.manifests);
    let is_unserved = |manifest: &crate::analysis::desired::Manifest| {
        let version =
            crate::model::object::split_api_version(crate::model::object::text(&manifest.value["apiVersion"])).1;
        catalog.get(&manifest.key.kind).is_none_or(|served| !served.versions.iter().any(|known| known == version))
    };
    if manifests.iter().any(is_unserved) || !attempt.is_persistent() {
        return None;
    }
    let served = attempt
        .kind
        .as_ref()
        .and_then(|kind| Some(format!(" (it has {})", kind.api_version(catalog.get(kind)?.version()))));
    let reason = format!("it uses an API version that this cluster does not serve{}", served.unwrap_or_default());
    let next = "upgrade it to a release for this Kubernetes version. Pass its manifests with -f, or --audit-log, to see the version".to_owned();
    Some(Finding { certainty: Certainty::Inferred, ..attempt.finding(Code::VersionNotServed, &reason, next)? })
}
