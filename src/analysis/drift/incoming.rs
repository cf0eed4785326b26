//! The CRDs that should be installed: those in the admin's files, or else those in deployed Helm releases.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::core::Version;
use serde::Serialize;
use serde_json::Value;

use super::check_first;
use super::installed::Installed;
use crate::analysis::definitions::{crd_key, crd_name};
use crate::analysis::desired::{self, Manifest, Manifests, ReleaseCrd, releases};
use crate::analysis::finding::Severity;
use crate::analysis::plan::Repair;
use crate::analysis::projects::{helm, olm};
use crate::analysis::store::View;
use crate::model::fields::Ownership;
use crate::model::object::GroupKind;
use crate::model::schema::{Aspect, Compatibility, Crd, SchemaChange};

#[derive(Clone, Debug, Serialize)]
pub struct Incoming {
    /// A file and line, or a Helm release.
    pub source: String,
    /// From the installed CRD to this one, breaking changes first.
    pub changes: Arc<Vec<SchemaChange>>,
    #[serde(skip)]
    pub crd: Arc<Crd>,
    #[serde(skip)]
    pub is_file: bool,
    /// Whether it is yet to be applied. A chart's CRD may have been overtaken on purpose.
    #[serde(skip)]
    pub is_due: bool,
    /// A chart's later CRD, where nothing shows that the installed one is that release's to upgrade.
    #[serde(skip)]
    pub is_foreign: bool,
    /// Another release that is behind has a different one.
    #[serde(skip)]
    is_contested: bool,
    #[serde(skip)]
    pub stamp: u64,
    #[serde(skip)]
    manifest: Arc<Value>,
}

impl Incoming {
    /// Of harm that applying it would do. Nobody has asked to apply a chart's.
    pub fn severity(&self) -> Severity {
        if self.is_file { Severity::Error } else { Severity::Warning }
    }

    pub fn how_to_install(&self, view: &View) -> String {
        let how = match self.is_file {
            true => format!("apply the CRD from {} before the rest (helm upgrade never applies crds/)", self.source),
            false => {
                "apply the chart's CRD, as helm upgrade does not (helm show crds CHART --version VERSION prints it)"
                    .to_owned()
            }
        };
        let breaking = self.changes.iter().find(|change| change.effect == Compatibility::Breaking);
        match breaking {
            Some(change) => format!("{how}. It has breaking changes ({change}), so {check}", check = check_first(view)),
            None => how,
        }
    }

    /// Offered only when nothing can break by it.
    pub fn harmless_upgrade(&self) -> Option<Repair> {
        let is_wanted = self.is_file || self.is_due && !self.is_contested;
        let is_harmless = is_wanted && self.changes.iter().all(|change| change.effect == Compatibility::Safe);
        (is_harmless && self.manifest["apiVersion"] == "apiextensions.k8s.io/v1")
            .then(|| Repair::Apply { manifests: vec![self.manifest.clone()] })
    }
}

/// Where incoming CRDs come from.
pub struct Candidates<'a> {
    pub manifests: &'a Manifests,
    charts: Vec<ReleaseCrd>,
    /// Where to look when the user may not look everywhere.
    namespace: Option<String>,
}

impl<'a> Candidates<'a> {
    pub fn gather(view: &View, manifests: &'a Manifests, near: &[String], namespace: Option<&str>) -> Self {
        Self { manifests, charts: desired::helm_crds(view, near, namespace), namespace: namespace.map(str::to_owned) }
    }

    /// The one in the files, or else those in charts, each compared with the installed one.
    pub fn named(&self, view: &View, name: &str, installed: Option<&Installed>) -> Vec<Incoming> {
        let incoming = |crd: Arc<Crd>, source, is_file, stamp, manifest: &Arc<Value>| {
            let changes =
                installed.map(|old| view.memo((old.stamp, stamp), || old.changes_to(&crd))).unwrap_or_default();
            let is_due =
                !changes.is_empty() && (is_file || installed.is_some_and(|old| is_later(&crd, &old.crd, &changes)));
            let (is_foreign, is_contested) = (false, false);
            Incoming {
                source,
                changes,
                crd,
                is_file,
                is_due,
                is_foreign,
                is_contested,
                stamp,
                manifest: manifest.clone(),
            }
        };
        if let Some((file, crd)) = crds_in(view, self.manifests).find(|(_, crd)| crd.name == name) {
            return vec![incoming(crd, file.place(), true, file.stamp, &file.value)];
        }
        let charts = self.charts.iter().filter(|chart| chart.value["metadata"]["name"] == name).filter_map(|chart| {
            let crd = parse(view, chart.stamp, &chart.value)?;
            let incoming = incoming(crd, chart.revision.to_string(), false, chart.stamp, &chart.value);
            let is_foreign = incoming.is_due && installed.is_some_and(|installed| !self.is_own(view, chart, installed));
            Some(Incoming { is_due: incoming.is_due && !is_foreign, is_foreign, ..incoming })
        });
        let mut charts: Vec<_> = charts.collect();
        charts.sort_by_key(|chart| !chart.is_due);
        let mut seen = BTreeSet::new();
        charts.retain(|chart| seen.insert(chart.stamp));
        let is_contested = charts.iter().filter(|chart| chart.is_due).count() > 1;
        charts.into_iter().map(|chart| Incoming { is_contested, ..chart }).collect()
    }

    /// Whether the installed CRD is an earlier one of this chart's release. Charts bundle other projects' CRDs too, and
    /// Helm records neither `--skip-crds` nor that it found one installed already.
    fn is_own(&self, view: &View, chart: &ReleaseCrd, installed: &Installed) -> bool {
        let (crd, release) = (&installed.crd, &chart.revision);
        let object = view.get(&crd_key(&crd.name)).found();
        let is_marked_for_another = object.as_ref().is_some_and(|object| {
            helm::release_name(object).is_some_and(|name| *name != *release.name) || olm::installed(object)
        });
        let is_installed_copy = |other: &ReleaseCrd| {
            let copy = (other.value["metadata"]["name"] == *crd.name).then(|| parse(view, other.stamp, &other.value));
            copy.flatten().is_some_and(|copy| {
                view.memo((installed.stamp, other.stamp), || installed.changes_to(&copy)).is_empty()
            })
        };
        if is_marked_for_another
            || desired::helm_crds(view, &[], self.namespace.as_deref()).iter().any(is_installed_copy)
        {
            return false;
        }
        // A dump may have no managedFields, and not every user may read the CRD.
        let may_be_helms = object.is_none_or(|object| {
            let ownership = view.memo(("ownership", object.content_stamp()), || Ownership::of(&object.value()));
            let entries = ownership.entries();
            entries.is_empty() || entries.iter().any(|entry| helm::is_manager(&entry.manager.name))
        });
        // A first revision that had installed the CRD would have installed its own copy.
        release.number > 1 && may_be_helms
            || releases::brings_operator_role(view, release, &crd.group, &crd.names.plural)
    }
}

/// Whether a CRD is from a later release than the installed one. Releases add versions, and more fields
/// than they remove, so an earlier CRD has things that the installed one lacks too.
fn is_later(crd: &Crd, installed: &Crd, changes: &[SchemaChange]) -> bool {
    let newest = |crd: &Crd| crd.served_versions().map(|it| Version::parse(&it.name).generation()).max();
    let gained = changes.iter().filter(|it| it.extends() && it.aspect != Aspect::VersionAdded).count();
    let lost = changes.iter().filter(|it| it.aspect == Aspect::FieldRemoved).count();
    newest(crd).cmp(&newest(installed)).then(gained.cmp(&lost.max(1))).is_ge()
}

fn parse(view: &View, stamp: u64, manifest: &Value) -> Option<Arc<Crd>> {
    Option::clone(&view.memo(("manifest", stamp), || Crd::from_value(manifest).ok().map(Arc::new)))
}

pub fn crds_in<'a>(view: &'a View, manifests: &'a Manifests) -> impl Iterator<Item = (&'a Manifest, Arc<Crd>)> {
    let definitions = manifests.iter().filter(|manifest| manifest.key.kind == GroupKind::crd());
    definitions.filter_map(|manifest| Some((manifest, parse(view, manifest.stamp, &manifest.value)?)))
}

/// The CRDs that the manifests define, or whose resources they are.
pub fn names_in(view: &View, manifests: &Manifests) -> BTreeSet<String> {
    let used = manifests.iter().filter_map(|manifest| crd_name(view, &manifest.key.kind));
    crds_in(view, manifests).map(|(_, crd)| crd.name.clone()).chain(used).collect()
}

/// Whether applying the manifests' CRD of this name would change anything.
pub fn is_due(view: &View, manifests: &Manifests, name: &str) -> bool {
    let files = Candidates { manifests, charts: Vec::new(), namespace: None };
    match Installed::read(view, name) {
        Ok(Some(installed)) => files.named(view, name, Some(&installed)).iter().any(|incoming| incoming.is_due),
        Ok(None) => true,
        Err(_) => false,
    }
}
