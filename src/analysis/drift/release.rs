//! The Helm release that some manifests are to replace: its values, and the objects that its upgrade deletes.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::analysis::manifests::{Manifest, Manifests};
use crate::analysis::projects::helm;
use crate::analysis::projects::helm::releases::{Release, Revisions, releases_in, releases_of};
use crate::analysis::store::View;

use crate::model::object::{GroupKind, Object, text};

/// So many of the files' objects are asked for their release.
const SAMPLES: usize = 4;

/// What the next upgrade starts from. Holds no `Debug`, since the values may be passwords.
#[derive(Deserialize)]
pub struct ReleaseSettings {
    /// That of its objects. Its records may be kept elsewhere.
    pub namespace: String,
    /// Those that were passed to Helm, without the chart's own.
    #[serde(default, rename = "config")]
    pub values: Value,
    /// A recording keeps neither this nor the values.
    name: Option<String>,
    chart: StoredChart,
}

#[derive(Deserialize)]
struct StoredChart {
    metadata: Value,
}

impl ReleaseSettings {
    /// Of the deployed revision, or else of the last, as Helm chooses.
    pub fn read(view: &View, history: &Revisions) -> Option<Self> {
        let (_, record) = history.iter().max_by_key(|(it, _)| (&*it.status == "deployed", it.number))?;
        helm::decode(&*view.get(&record.key).found()?).ok()
    }

    pub fn chart(&self) -> &str {
        text(&self.chart.metadata["name"])
    }

    pub fn has_values(&self) -> bool {
        self.name.is_some()
    }
}

/// What the deployed revision of a release rendered.
pub fn deployed(view: &View, release: &Release) -> Option<Manifests> {
    let history = releases_in(view, &release.0).remove(release)?;
    let revisions = helm::current(view, &history);
    let rendered = revisions.iter().flat_map(|one| one.as_ref()).find(|one| !one.revision.is_unfinished())?;
    Some(rendered.manifests.clone())
}

/// The live objects that `helm upgrade` to these manifests would delete.
pub fn deleted(view: &View, manifests: &Manifests) -> Vec<Arc<Object>> {
    let is_chart = manifests.release().is_some();
    let old = match manifests.release() {
        Some(release) => deployed(view, release),
        None => replaced_by_files(view, manifests),
    };
    let has_crds = is_chart || manifests.iter().any(is_crd);
    // Helm takes no notice of a CRD that has moved from the templates to `crds/`.
    let is_dropped =
        |old: &&Manifest| manifests.get(&old.key).is_none_or(Manifest::is_in_crds_folder) && (has_crds || !is_crd(old));
    let dropped = old.iter().flat_map(Manifests::iter).filter(is_dropped);
    let live = dropped.filter_map(|old| view.get_metadata(&old.key).found());
    live.filter(|object| object.annotation("helm.sh/resource-policy").is_none_or(|policy| policy != "keep")).collect()
}

/// What the release of these files rendered last, unless they are only a part of it.
fn replaced_by_files(view: &View, manifests: &Manifests) -> Option<Manifests> {
    let workloads = manifests.iter().filter(|manifest| manifest.key.kind.is_workload());
    let samples: Vec<_> = workloads.take(SAMPLES).filter_map(|manifest| view.get(&manifest.key).found()).collect();
    let mut releases = samples.iter().flat_map(|object| releases_of(view, object));
    let old = releases.find_map(|release| deployed(view, &release))?;
    let (kept, dropped): (Vec<_>, Vec<_>) =
        old.iter().filter(|old| !is_crd(old)).partition(|old| manifests.get(&old.key).is_some());
    is_nearly_all(kept.len(), kept.len() + dropped.len()).then_some(old)
}

/// Whether files that have so many of a release's objects stand for all of it, so that what they lack is dropped.
pub fn is_nearly_all(held: usize, all: usize) -> bool {
    held > 0 && held * 4 >= all * 3
}

/// The events at which Helm runs a manifest, if it is a hook.
pub fn hook_events(manifest: &Manifest) -> Option<&str> {
    manifest.value["metadata"]["annotations"]["helm.sh/hook"].as_str()
}

/// Whether it is one of the objects that a chart's release consists of.
pub fn is_template(manifest: &Manifest) -> bool {
    manifest.chart.is_some() && !manifest.is_in_crds_folder() && hook_events(manifest).is_none()
}

/// The objects that are new to a chart, and exist already without the marks of its release.
pub fn unowned(view: &View, manifests: &Manifests) -> Vec<Arc<Object>> {
    let Some(release) = manifests.release() else { return Vec::new() };
    let Some(old) = deployed(view, release) else { return Vec::new() };
    let new = manifests.iter().filter(|it| is_template(it) && old.get(&it.key).is_none());
    let is_marked = |object: &Object| {
        helm::release_name(object).as_deref() == Some(&*release.1)
            && object.label("app.kubernetes.io/managed-by") == Some("Helm")
    };
    new.filter_map(|manifest| view.get(&manifest.key).found()).filter(|object| !is_marked(object)).collect()
}

fn is_crd(manifest: &Manifest) -> bool {
    manifest.key.kind == GroupKind::crd()
}
