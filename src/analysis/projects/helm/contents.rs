//! All that one revision of a release holds, for comparing it with another.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::records::{ChartFile, crds_among, decode, identity};
use super::{MANAGER, ReleaseCrd, Revision};
use crate::analysis::manifests::{Manifest, ManifestFile, Manifests};
use crate::analysis::store::{Query, View};
use crate::model::object::encoding::{self, Unreadable};
use crate::model::object::{Object, ObjectKey, Selector, secret, text, timestamp};

/// A shorter value stands in a Secret by chance.
const SHORTEST_SECRET: usize = 4;

/// It has Secret values and passwords. Mask whatever is taken from it.
pub struct ReleaseContents {
    pub revision: Revision,
    pub record: Arc<Object>,
    pub began: Option<jiff::Timestamp>,
    pub description: String,
    pub chart: String,
    pub chart_version: String,
    pub app_version: String,
    /// Those that were passed to Helm, without the chart's own.
    pub values: Value,
    pub manifests: BTreeMap<ObjectKey, Manifest>,
    /// Also those among its hooks.
    pub secrets: Vec<Arc<Value>>,
    crd_files: Vec<ChartFile>,
}

impl ReleaseContents {
    pub fn read(view: &View, revision: &Revision, record: &Arc<Object>) -> Result<Arc<Self>, Unreadable> {
        let key = (identity(record), revision, view.catalog().resources().len());
        Result::clone(&view.memo(key, || Self::decode(view, revision, record).map(Arc::new)))
    }

    fn decode(view: &View, revision: &Revision, record: &Arc<Object>) -> Result<Self, Unreadable> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Record {
            info: Value,
            chart: Option<Chart>,
            config: Value,
            manifest: String,
            hooks: Option<Vec<Value>>,
            namespace: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Chart {
            metadata: Value,
            files: Option<Vec<ChartFile>>,
        }
        let Record { info, chart, config, manifest, hooks, namespace } = decode(record)?;
        let Chart { metadata, files } = chart.unwrap_or_default();
        let home = namespace.as_deref().unwrap_or(&revision.namespace);
        // Most documents are the same in every revision, and are parsed once.
        let parse = |document: &str| {
            let read = || Manifests::new(&[ManifestFile::new(&revision.name, document)], view.catalog(), home);
            Vec::from_iter(view.memo((document, home, view.catalog().resources().len()), read).iter().cloned())
        };
        let manifests: Vec<_> = manifest.split("\n---\n").flat_map(parse).collect();
        let hooks: Vec<_> = hooks.iter().flatten().flat_map(|hook| parse(text(&hook["manifest"]))).collect();
        let secrets = manifests.iter().chain(&hooks).filter(|manifest| manifest.key.kind.is("", "Secret"));
        Ok(Self {
            revision: revision.clone(),
            record: record.clone(),
            began: timestamp(&info["last_deployed"]),
            description: text(&info["description"]).to_owned(),
            chart: text(&metadata["name"]).to_owned(),
            chart_version: text(&metadata["version"]).to_owned(),
            app_version: text(&metadata["appVersion"]).to_owned(),
            values: config,
            secrets: secrets.map(|manifest| manifest.value.clone()).collect(),
            manifests: manifests.into_iter().map(|manifest| (manifest.key.clone(), manifest)).collect(),
            crd_files: files.into_iter().flatten().filter(ChartFile::is_crd).collect(),
        })
    }

    /// The CRDs of those files in `crds/` that the other revision does not have as they are.
    pub fn crds_unlike(&self, view: &View, other: &Self) -> Arc<Vec<ReleaseCrd>> {
        let files: Vec<_> = self.crd_files.iter().filter(|file| !other.crd_files.contains(file)).collect();
        view.memo(&files, || crds_among(view, &self.revision, files.iter().copied()))
    }

    /// Whether a value went into one of its Secrets, alone or as a part of a file.
    pub fn is_in_secret(&self, value: &str) -> bool {
        let holds = |secret: &Arc<Value>| {
            let values = |field: &str| secret[field].as_object().into_iter().flatten().map(|(_, value)| text(value));
            let is_in_bytes = |bytes: Vec<u8>| memchr::memmem::find(&bytes, value.as_bytes()).is_some();
            values("stringData").chain(values("data")).any(|data| data.contains(value))
                || values("data").filter_map(|data| encoding::base64(data.as_bytes()).ok()).any(is_in_bytes)
        };
        value.len() >= SHORTEST_SECRET && !secret::is_shown() && self.secrets.iter().any(holds)
    }
}

/// The whole records of some revisions of one release, in one request. Those that cannot be had are left out.
pub fn whole_records(view: &View, wanted: &[(Revision, Arc<Object>)]) -> Vec<Arc<Object>> {
    let Some((revision, record)) = wanted.first() else { return Vec::new() };
    let numbers: Vec<_> = wanted.iter().map(|(revision, _)| revision.number.to_string()).collect();
    let selector = Selector::from_value(&json!({
        "matchLabels": {"owner": MANAGER, "name": revision.name},
        "matchExpressions": [{"key": "version", "operator": "In", "values": numbers}],
    }));
    view.list(Query::new(record.kind().clone(), Some(&revision.namespace)).labelled(selector)).objects
}

/// Whether charts put their own version in this label, so that every upgrade changes it on every object.
pub fn is_version_label(key: &str) -> bool {
    matches!(key, "helm.sh/chart" | "chart" | "app.kubernetes.io/version")
}

/// From Helm's description of a revision.
pub fn is_rollback(description: &str) -> bool {
    description.starts_with("Rollback to ")
}
