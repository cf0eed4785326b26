//! Helm's release records: what a revision rendered, and the CRDs of its chart.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::releases::{Release, Revisions};
use crate::analysis::manifests::{self, ManifestFile, Manifests};
use crate::analysis::projects::deployers;
use crate::analysis::store::{Gap, Query, View};
use crate::model::object::encoding::{self, MAX_RELEASE, Unreadable};
use crate::model::object::{Credentials, GroupKind, Name, Object, ObjectKey, Selector, items, secret, text, timestamp};
use crate::model::schema::Crd;
use crate::model::yaml;

/// The kinds that Helm's two storage drivers use.
const DRIVERS: [&str; 2] = ["Secret", "ConfigMap"];
const CRDS: &str = "crds/";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    /// Where the record is kept.
    pub namespace: Name,
    pub name: Name,
    pub number: u64,
    pub status: Name,
}

impl Revision {
    /// From the labels of a record, whose metadata will do.
    pub fn of(record: &Object) -> Option<Self> {
        Some(Self {
            namespace: record.key.namespace.clone()?,
            name: record.label("name")?.into(),
            number: record.label("version")?.parse().ok()?,
            status: record.label("status")?.into(),
        })
    }

    /// Where the records of an object's release may be. A deployer that runs Helm keeps them beside its own resource.
    pub fn releases_of(object: &Object) -> Vec<Release> {
        let Some(name) = super::release_or_hook_of(object) else { return Vec::new() };
        let of_hook = || object.namespace().filter(|_| super::release_name(object).is_none()).map(String::from);
        let own = super::release_namespace(object).map(String::from).or_else(of_hook);
        let beside = super::runners().filter_map(|runner| deployers::parent_namespace(runner, object));
        let mut namespaces: Vec<_> = own.into_iter().chain(beside).collect();
        namespaces.dedup();
        namespaces.into_iter().map(|namespace| (namespace.into(), Name::from(&*name))).collect()
    }

    /// Whether it holds what was attempted, and not what was written.
    pub fn is_unfinished(&self) -> bool {
        &*self.status == "failed" || self.status.starts_with("pending")
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Helm release {}/{}, revision {}", self.namespace, self.name, self.number)?;
        if self.is_unfinished() { write!(f, " ({})", self.status) } else { Ok(()) }
    }
}

pub(crate) struct Rendered {
    pub revision: Revision,
    pub manifests: Manifests,
}

/// The metadata of the records in a namespace, which is small beside their content.
pub fn records(view: &View, namespace: Option<&str>) -> HashMap<Release, Revisions> {
    let query =
        |kind| Query::new(GroupKind::core(kind), namespace).labelled(Selector::equal([("owner", "helm")])).metadata();
    let records = DRIVERS.into_iter().flat_map(|kind| view.list(query(kind)).objects);
    let mut releases = HashMap::<_, Revisions>::new();
    for (revision, record) in records.filter_map(|record| Some((Revision::of(&record)?, record))) {
        releases.entry((revision.namespace.clone(), revision.name.clone())).or_default().push((revision, record));
    }
    releases
}

/// The revisions that count, the newest first: the last if it is unfinished, and the deployed one.
pub(crate) fn current(
    view: &View,
    records: &[(Revision, Arc<Object>)],
) -> Vec<Arc<Result<Rendered, (Revision, Unreadable)>>> {
    let number = |(revision, _): &&(Revision, _)| revision.number;
    let attempted = records.iter().max_by_key(number).filter(|(revision, _)| revision.is_unfinished());
    let deployed = records.iter().filter(|(revision, _)| &*revision.status == "deployed").max_by_key(number);
    let rendered = attempted.into_iter().chain(deployed).filter_map(|(revision, record)| {
        let record = view.get(&record.key).found()?;
        let catalog = view.catalog();
        Some(view.memo((identity(&record), revision, catalog.resources().len()), || {
            #[derive(Deserialize)]
            struct Record {
                #[serde(default)]
                manifest: String,
                namespace: Option<String>,
            }
            let release: Record = decode(&record).map_err(|reason| (revision.clone(), reason))?;
            let home = release.namespace.as_deref().unwrap_or(&revision.namespace);
            let manifests = Manifests::new(&[ManifestFile::new(&revision.name, release.manifest)], catalog, home);
            Ok(Rendered { revision: revision.clone(), manifests })
        }))
    });
    rendered.collect()
}

/// Records are large, so they are not hashed.
pub(super) fn identity(record: &Object) -> (&ObjectKey, &str, &str) {
    (&record.key, &record.uid, &record.resource_version)
}

pub(crate) fn decode<T: DeserializeOwned>(record: &Object) -> Result<T, Unreadable> {
    let value = record.unmasked();
    let stored = text(&value["data"]["release"]).as_bytes();
    let packed = if record.kind().is("", "Secret") { encoding::base64(stored)? } else { stored.to_vec() };
    serde_json::from_slice(&encoding::unpack(&packed, MAX_RELEASE)?).map_err(|_| Unreadable::Unknown)
}

/// What Helm says of a revision.
#[derive(Clone, Debug)]
pub struct ReleaseInfo {
    pub revision: Revision,
    /// For a failed revision, the error. It may quote what was sent.
    pub description: String,
    pub last_deployed: Option<jiff::Timestamp>,
    /// `NAME-VERSION`.
    pub chart: String,
}

/// Reads a whole record.
pub fn release_info(view: &View, record: &Object) -> Option<ReleaseInfo> {
    #[derive(Deserialize)]
    struct Record {
        info: Value,
        chart: Option<Chart>,
    }
    #[derive(Deserialize)]
    struct Chart {
        metadata: Value,
    }
    let read = || {
        let (revision, Record { info, chart }) = (Revision::of(record)?, decode(record).ok()?);
        let chart =
            chart.map(|chart| format!("{}-{}", text(&chart.metadata["name"]), text(&chart.metadata["version"])));
        Some(ReleaseInfo {
            revision,
            description: secret::scrub(text(&info["description"])).into_owned(),
            last_deployed: timestamp(&info["last_deployed"]),
            chart: chart.unwrap_or_default(),
        })
    };
    Option::clone(&view.memo(identity(record), read))
}

/// Notes the credentials among a record's values and in its manifests. Any other object has none.
pub fn learn_record(record: &Object, credentials: &mut Credentials) {
    let Some(mut release) = secret::is_helm_record(record).then(|| decode::<Value>(record).ok()).flatten() else {
        return;
    };
    credentials.learn(release.get_mut("config").map(Value::take).unwrap_or_default());
    let texts = items(&release["hooks"]).iter().chain([&release]).map(|part| text(&part["manifest"]));
    let documents = texts.flat_map(|text| yaml::documents(text.as_bytes())).flatten();
    documents.for_each(|document| credentials.learn(document.value));
}

/// A record that is safe to pass on, after [`learn_record`]. It holds what is read here of CRDs and of the objects that are wanted, with
/// credentials masked, and of the values only their names. Any other object gives `None`.
pub fn redacted_record(
    record: &Object,
    credentials: &mut Credentials,
    is_wanted: impl Fn(&ObjectKey) -> bool,
) -> Option<Value> {
    let mut value = secret::is_helm_record(record).then(|| record.value())?;
    credentials.mask(&mut value);
    let slot = value.pointer_mut("/data/release")?;
    let release = decode(record).ok().map(|release| redacted(&release, credentials, is_wanted));
    let packed = release.and_then(|release| encoding::pack(&release)).unwrap_or_default();
    *slot = if record.kind().is("", "Secret") { BASE64_STANDARD.encode(packed) } else { packed }.into();
    Some(value)
}

fn redacted(release: &Value, credentials: &mut Credentials, is_wanted: impl Fn(&ObjectKey) -> bool) -> Value {
    let (info, chart, about) = (&release["info"], &release["chart"], &release["chart"]["metadata"]);
    let documents: Vec<_> = yaml::documents(text(&release["manifest"]).as_bytes()).into_iter().flatten().collect();

    let is_kept = |manifest: &Value| {
        let Some(key) = ObjectKey::of(manifest) else { return false };
        let at_home = ObjectKey::new(key.kind.clone(), release["namespace"].as_str(), &key.name);
        Crd::is_crd(manifest) || is_wanted(&key) || key.namespace.is_none() && is_wanted(&at_home)
    };
    let mut manifest = String::new();
    for document in documents {
        let list = document.value["items"].as_array().filter(|_| text(&document.value["kind"]).ends_with("List"));
        for value in list.map_or(std::slice::from_ref(&document.value), Vec::as_slice).iter().filter(|it| is_kept(it)) {
            let mut value = manifests::masked(value.clone());
            credentials.mask(&mut value);
            manifest.push_str(&format!("{value}\n"));
        }
    }
    let crds: Vec<_> = items(&chart["files"]).iter().filter(|file| text(&file["name"]).starts_with(CRDS)).collect();
    json!({
        "namespace": release["namespace"],
        "manifest": manifest,
        "info": {"description": credentials.masked(text(&info["description"])), "last_deployed": info["last_deployed"]},
        "chart": {"metadata": {"name": about["name"], "version": about["version"], "appVersion": about["appVersion"]}, "files": crds},
        "config": without_values(&release["config"]),
    })
}

/// With a mask for each value, which shows whether it changed.
fn without_values(values: &Value) -> Value {
    match values {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), without_values(value))).collect(),
        Value::Null | Value::Bool(_) => values.clone(),
        other => secret::mask_for(other.to_string().as_bytes()).into(),
    }
}

/// A CRD from a chart's `crds/` folder, which Helm installs once and never upgrades.
#[derive(Clone)]
pub struct ReleaseCrd {
    pub revision: Revision,
    pub file: String,
    pub value: Arc<Value>,
    /// Changes whenever the value does.
    pub stamp: u64,
}

/// The CRDs of the deployed releases in the namespaces `near`. Those CRDs carry no mark of their release,
/// so with no namespaces all are searched, or `namespace` for a user who may not do that.
pub fn helm_crds(view: &View, near: &[String], namespace: Option<&str>) -> Vec<ReleaseCrd> {
    let deployed = Selector::equal([("owner", "helm"), ("status", "deployed")]);
    let records = DRIVERS.into_iter().flat_map(|kind| {
        // Records are large and seldom change, so a watch costs less than sweeps.
        let list = |namespace: Option<&str>| {
            view.list(Query::new(GroupKind::core(kind), namespace).labelled(deployed.clone()))
        };
        if !near.is_empty() {
            return near.iter().flat_map(|namespace| list(Some(namespace)).objects).collect();
        }
        let everywhere = list(None);
        let is_barred = namespace.is_some() && everywhere.gap.as_ref().is_some_and(Gap::is_forbidden);
        if is_barred { list(namespace).objects } else { everywhere.objects }
    });
    records
        .flat_map(|record| Vec::clone(&view.memo(identity(&record), || crds_in(view, &record).unwrap_or_default())))
        .collect()
}

#[derive(PartialEq, Hash, Deserialize)]
pub(super) struct ChartFile {
    name: String,
    data: Option<String>,
}

impl ChartFile {
    pub(super) fn is_crd(&self) -> bool {
        self.name.starts_with(CRDS)
    }
}

fn crds_in(view: &View, record: &Object) -> Option<Vec<ReleaseCrd>> {
    #[derive(Deserialize)]
    struct Record {
        chart: Chart,
    }
    #[derive(Deserialize)]
    struct Chart {
        files: Option<Vec<ChartFile>>,
    }
    let files = decode::<Record>(record).ok()?.chart.files?;
    Some(crds_among(view, &Revision::of(record)?, files.iter().filter(|file| file.is_crd())))
}

pub(super) fn crds_among<'a>(
    view: &View,
    revision: &Revision,
    files: impl Iterator<Item = &'a ChartFile>,
) -> Vec<ReleaseCrd> {
    let files = files
        .filter_map(|file| Some(ManifestFile::new(&file.name, encoding::base64(file.data.as_ref()?.as_bytes()).ok()?)));
    let manifests = Manifests::new(&files.collect::<Vec<_>>(), view.catalog(), &revision.namespace);
    let crds = manifests.iter().filter(|manifest| Crd::is_crd(&manifest.value)).map(|manifest| ReleaseCrd {
        revision: revision.clone(),
        file: manifest.file.to_string(),
        value: manifest.value.clone(),
        stamp: manifest.stamp,
    });
    crds.collect()
}
