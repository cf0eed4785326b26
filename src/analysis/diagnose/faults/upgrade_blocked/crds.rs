//! Fields that a release's CRD calls ignored, and the CRDs that `helm upgrade` leaves behind.

use std::collections::BTreeMap;

use crate::analysis::definitions::{crd_key, parsed};
use crate::analysis::desired::{Manifest, Manifests};

use crate::analysis::drift::{CrdAnalysis, Hit, Incoming, crds_in, is_due};
use crate::analysis::finding::{Certainty, Evidence, Finding, ReadFrom, Severity, listed};
use crate::analysis::store::{Lookup, View};
use crate::model::fields::FieldPath;
use crate::model::object::RbacRule;
use crate::model::schema::{Aspect, Crd};

pub fn ignored_fields(analysis: &CrdAnalysis, incoming: &Incoming) -> Vec<Finding> {
    let ignored = incoming.changes.iter().filter(|change| change.aspect == Aspect::Ignored);
    let ignored: BTreeMap<_, _> = ignored.filter_map(|change| Some((change.path.as_ref()?, change))).collect();
    let mut uses: BTreeMap<_, (FieldPath, Hit)> = BTreeMap::new();
    for resource in analysis.examined.iter().filter(|_| !ignored.is_empty()) {
        let (object, live) = (&resource.object, resource.object.value());
        let schema = analysis.installed.as_ref().and_then(|crd| crd.schema(object.version()));
        let manifest = analysis.manifests.get(&object.key);
        let is_meant = |field: &FieldPath| {
            !field.is_under(&["status"])
                && !schema.is_some_and(|schema| schema.holds_default(field, &live))
                && manifest.is_none_or(|manifest| field.get(&manifest.value).is_some())
        };
        for (path, change) in &ignored {
            if let Some(field) = path.fields_in(&live).into_iter().find(is_meant) {
                uses.entry(change).or_insert_with(|| (field, Hit::default())).1.add(object.reference());
            }
        }
    }
    let findings = uses.into_iter().map(|(change, (field, hit))| {
        let summary = format!("{field} is set in {}, and in the release's CRD it {}", hit.names(), change.detail);
        let next = "before the upgrade, move off that field as the release notes say, and remove it".to_owned();
        Finding {
            certainty: Certainty::Inferred,
            fields: vec![field],
            evidence: vec![Evidence::new(ReadFrom::File, &incoming.source)],
            ..hit.finding(analysis, super::CODE, Severity::Warning, summary, next)
        }
    });
    findings.collect()
}

/// The CRDs in a chart's `crds/` that differ from the cluster's. It is an alarm only if the operator seems to need them.
pub fn left_behind(view: &View, manifests: &Manifests) -> Vec<Finding> {
    let (mut needed, mut others) = (Vec::new(), Vec::new());
    for (manifest, crd) in crds_in(view, manifests).filter(|(manifest, _)| manifest.is_in_crds_folder()) {
        match need_for(view, manifests, &crd) {
            Some(need) => needed.push((manifest, need)),
            None if is_due(view, manifests, &crd.name) => others.push((manifest, crd.name.clone())),
            None => {}
        }
    }
    let finding = |severity, lack: &str, crds: Vec<(&Manifest, String)>| {
        let summary =
            format!("helm upgrade never applies a chart's crds/, so {lack} {}", listed(crds.iter().map(|it| &it.1)));
        let next = "apply the chart's CRDs before the upgrade: helm show crds CHART prints them".to_owned();
        let ((first, _), others) = crds.split_first()?;
        Some(Finding {
            certainty: Certainty::Inferred,
            related: others.iter().map(|(manifest, _)| manifest.reference()).collect(),
            evidence: vec![Evidence::new(ReadFrom::File, first.place())],
            ..Finding::new(super::CODE, severity, first.reference(), summary, next)
        })
    };
    let needed = finding(Severity::Warning, "the new operator would find no", needed);
    needed.into_iter().chain(finding(Severity::Info, "it would not bring the changes to", others)).collect()
}

/// The kind or the storage version that is not served, if a role of the release is to watch that kind.
fn need_for(view: &View, manifests: &Manifests, crd: &Crd) -> Option<String> {
    let watches = |role: &Manifest| {
        RbacRule::all(&role.value)
            .iter()
            .any(|rule| rule.names_group(&crd.group) && rule.covers("watch", &crd.names.plural))
    };
    let storage = &crd.storage_version()?.name;
    let need = match view.get(&crd_key(&crd.name)) {
        Lookup::Absent => crd.name.clone(),
        Lookup::Found(live) if parsed(view, &live)?.version(storage).is_none() => format!("{storage} of {}", crd.name),
        Lookup::Found(_) | Lookup::Unknown(_) => return None,
    };
    manifests.iter().any(watches).then_some(need)
}
