//! The manifests in an admin's files, and what is wrong with those that cannot be read.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::store::Catalog;
use crate::model::object::{GroupKind, Name, ObjectKey, ObjectRef, secret, split_api_version, stamp, text};
use crate::model::schema::Crd;
use crate::model::yaml;

pub(super) const UNNAMED: &str = "the manifest has generateName and no name, so it stands for no one object";

pub(super) fn is_unnamed(manifest: &Value) -> bool {
    let metadata = &manifest["metadata"];
    (metadata["name"].is_null() || metadata["name"] == "") && !text(&metadata["generateName"]).is_empty()
}

/// A manifest that is safe to show, even that of a Secret whose kind, version or fields are misspelled.
pub(super) fn masked(manifest: Value) -> Value {
    let is_secret =
        text(&manifest["kind"]).eq_ignore_ascii_case("Secret") && !text(&manifest["apiVersion"]).contains('.');
    let mut manifest = secret::masked(manifest);
    let fields = manifest.as_object_mut().filter(|_| is_secret).into_iter().flatten();
    for (name, value) in
        fields.filter(|(name, _)| !["apiVersion", "kind", "metadata", "type", "immutable"].contains(&name.as_str()))
    {
        let field = if name == "data" { "data" } else { "stringData" };
        *value = secret::masked(json!({"kind": "Secret", field: value}))[field].take();
    }
    manifest
}

/// A file as it was read.
#[derive(Clone)]
pub struct ManifestFile {
    pub name: Name,
    /// The bytes, or why there are none.
    pub content: Result<Arc<[u8]>, String>,
    /// It was found in a folder, where other YAML may lie beside the manifests.
    pub found: bool,
    pub chart: Option<ChartOrigin>,
}

/// Of what Helm has rendered from a chart.
#[derive(Clone)]
pub struct ChartOrigin {
    /// The namespace of the records, and the name, of the release that it upgrades.
    pub release: (Name, Name),
    pub is_in_crds_folder: bool,
}

impl ManifestFile {
    pub fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self { name: name.into(), content: Ok(content.as_ref().into()), found: false, chart: None }
    }
}

#[derive(Clone)]
pub struct Manifest {
    /// With the namespace filled in, or dropped for a cluster-scoped kind. For a generateName, the name is made up.
    pub key: ObjectKey,
    /// As written, with its Secret values.
    pub value: Arc<Value>,
    pub file: Name,
    pub line: usize,
    /// Changes whenever the value does.
    pub stamp: u64,
    pub chart: Option<ChartOrigin>,
}

impl Manifest {
    /// `FILE:LINE`, or a chart's template.
    pub fn place(&self) -> String {
        if self.chart.is_some() { self.file.to_string() } else { format!("{}:{}", self.file, self.line) }
    }

    /// Whether it is in a chart's `crds/`, which `helm upgrade` never applies.
    pub fn is_in_crds_folder(&self) -> bool {
        self.chart.as_ref().is_some_and(|chart| chart.is_in_crds_folder)
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.key, split_api_version(text(&self.value["apiVersion"])).1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ManifestProblem {
    pub file: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub message: String,
    /// A manifest may be missing because of it. Otherwise it is only a warning.
    pub broken: bool,
}

impl fmt::Display for ManifestProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// One manifest for each object, in the order of the files. Clones share their content.
#[derive(Clone, Default)]
pub struct Manifests {
    manifests: Arc<[Manifest]>,
    places: Arc<HashMap<ObjectKey, usize>>,
    problems: Arc<[ManifestProblem]>,
}

impl Manifests {
    /// `namespace` is for the manifests that name none, and the catalog tells which kinds need one.
    pub fn new(files: &[ManifestFile], catalog: &Catalog, namespace: &str) -> Self {
        let mut reader = ManifestReader::default();
        files.iter().for_each(|file| reader.file(file));
        let ManifestReader { mut manifests, mut problems, .. } = reader;
        let scopes: HashMap<_, _> = manifests.iter().filter_map(|manifest| scope_defined(&manifest.value)).collect();
        for Manifest { key, .. } in &mut manifests {
            let served = catalog.get(&key.kind).map(|resource| resource.namespaced);
            let is_namespaced =
                served.or_else(|| scopes.get(&key.kind).copied()).unwrap_or(key.kind != GroupKind::crd());
            key.namespace = is_namespaced.then(|| key.namespace.take().unwrap_or_else(|| namespace.into()));
        }
        let mut places = HashMap::new();
        let mut unique: Vec<Manifest> = Vec::new();
        for manifest in manifests {
            let place = *places.entry(manifest.key.clone()).or_insert(unique.len());
            match unique.get_mut(place) {
                None => unique.push(manifest),
                Some(earlier) if earlier.value == manifest.value => {}
                Some(earlier) => {
                    let message = format!("{} is defined again at {}, which counts", manifest.key, manifest.place());
                    problems.push(ManifestProblem {
                        file: earlier.file.clone(),
                        line: Some(earlier.line),
                        message,
                        broken: false,
                    });
                    *earlier = manifest;
                }
            }
        }
        Self { manifests: unique.into(), places: Arc::new(places), problems: problems.into() }
    }

    /// The manifests that pass a test, and all of the problems.
    pub fn only(&self, is_chosen: impl Fn(&Manifest) -> bool) -> Self {
        let manifests: Arc<[_]> = self.iter().filter(|manifest| is_chosen(manifest)).cloned().collect();
        let places = manifests.iter().enumerate().map(|(place, manifest)| (manifest.key.clone(), place)).collect();
        Self { manifests, places: Arc::new(places), problems: self.problems.clone() }
    }

    /// For a write, to which a manifest without a name of its own is a broken one.
    pub fn for_writing(&self) -> Self {
        let unnamed = self.iter().filter(|manifest| is_unnamed(&manifest.value)).map(|manifest| ManifestProblem {
            file: manifest.file.clone(),
            line: Some(manifest.line),
            message: UNNAMED.to_owned(),
            broken: true,
        });
        let problems = self.problems.iter().cloned().chain(unnamed).collect();
        Self { problems, ..self.only(|manifest| !is_unnamed(&manifest.value)) }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Manifest> {
        self.manifests.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty()
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Manifest> {
        self.manifests.get(*self.places.get(key)?)
    }

    /// The Helm release that they were rendered for, and of which they are the whole.
    pub fn release(&self) -> Option<&(Name, Name)> {
        self.iter().find_map(|manifest| Some(&manifest.chart.as_ref()?.release))
    }

    pub fn problems(&self) -> &[ManifestProblem] {
        &self.problems
    }

    pub fn has_broken(&self) -> bool {
        self.problems.iter().any(|problem| problem.broken)
    }

    /// Names and texts that are safe to keep, and that read back as these manifests on the same lines.
    pub fn masked_files(&self) -> Vec<(String, String)> {
        let mut manifests: Vec<_> = self.iter().collect();
        manifests.sort_by_key(|manifest| (&manifest.file, manifest.line));
        let texts = manifests.chunk_by(|a, b| a.file == b.file).filter_map(|manifests| {
            let (mut text, mut line) = (String::new(), 1);
            for manifest in manifests {
                text.push_str(&"\n".repeat(manifest.line.saturating_sub(line)));
                text.push_str(&masked(Value::clone(&manifest.value)).to_string());
                line = manifest.line;
            }
            Some((manifests.first()?.file.to_string(), text))
        });
        texts.collect()
    }
}

/// The kind that a CRD defines, and whether it is namespaced.
fn scope_defined(value: &Value) -> Option<(GroupKind, bool)> {
    let spec = &value["spec"];
    Crd::is_crd(value)
        .then(|| (GroupKind::new(text(&spec["group"]), text(&spec["names"]["kind"])), spec["scope"] != "Cluster"))
}

#[derive(Default)]
struct ManifestReader {
    manifests: Vec<Manifest>,
    problems: Vec<ManifestProblem>,
    /// How many manifests have had each generateName.
    generated: HashMap<String, usize>,
}

impl ManifestReader {
    /// With a name such as the server would make up, so that it can be dry-run as a new object.
    fn named(&mut self, manifest: &Value) -> Value {
        let start = text(&manifest["metadata"]["generateName"]);
        let count = self.generated.entry(start.to_owned()).or_default();
        *count += 1;
        let mut named = manifest.clone();
        json_patch::merge(&mut named, &json!({"metadata": {"name": format!("{start:.58}{count:x>5}")}}));
        named
    }

    fn note(&mut self, file: &ManifestFile, line: Option<usize>, message: impl Into<String>, broken: bool) {
        self.problems.push(ManifestProblem { file: file.name.clone(), line, message: message.into(), broken });
    }

    fn file(&mut self, file: &ManifestFile) {
        let documents = match &file.content {
            Ok(bytes) => yaml::documents(bytes),
            Err(reason) => return self.note(file, None, reason, true),
        };
        for document in documents {
            match document {
                Err(error) => self.note(file, Some(error.line), error.message, true),
                Ok(document) => match other_yaml(&document.value) {
                    Some(what) => self.note(file, Some(document.line), what, !file.found),
                    None => {
                        for warning in &document.warnings {
                            self.note(file, Some(warning.line), warning.message, false);
                        }
                        self.document(file, document.line, document.value);
                    }
                },
            }
        }
    }

    fn document(&mut self, file: &ManifestFile, line: usize, value: Value) {
        let mut pending = vec![value];
        while let Some(mut value) = pending.pop() {
            if let Some(items) = list_items(&mut value) {
                pending.extend(items.into_iter().rev());
                continue;
            }
            let key = if is_unnamed(&value) { key_of(&self.named(&value)) } else { key_of(&value) };
            match key {
                Ok(key) => {
                    let stamp = stamp(&value);
                    let (chart, file) = (file.chart.clone(), file.name.clone());
                    self.manifests.push(Manifest { key, value: Arc::new(value), file, line, stamp, chart });
                }
                Err(message) => self.note(file, Some(line), message, true),
            }
        }
    }
}

/// Says so when a document was never meant as a manifest, such as a chart's values.
fn other_yaml(value: &Value) -> Option<&'static str> {
    let is_kustomization = text(&value["apiVersion"]).starts_with("kustomize.config.k8s.io/")
        || (value["kind"] == "Kustomization" && value["apiVersion"].is_null());
    if is_kustomization {
        return Some("skipped: this is a kustomization; pass its folder to -k");
    }
    let has_field =
        |name: &str| value.as_object().is_some_and(|map| map.keys().any(|key| key.eq_ignore_ascii_case(name)));
    let is_meant = (has_field("kind") && has_field("items"))
        || ["apiVersion", "kind", "metadata"].into_iter().filter(|name| has_field(name)).count() >= 2;
    (!is_meant).then_some("skipped: this is not a manifest, which has apiVersion, kind and metadata")
}

/// Takes the items out of a `List`. Those of a typed list, such as `PodList`, get its type.
fn list_items(list: &mut Value) -> Option<Vec<Value>> {
    let kind = list["kind"].as_str()?.strip_suffix("List")?.to_owned();
    let api_version = list["apiVersion"].clone();
    let mut items = match list.get_mut("items")? {
        Value::Array(items) => std::mem::take(items),
        Value::Null => Vec::new(),
        _ => return None,
    };
    for item in items.iter_mut().filter_map(Value::as_object_mut).filter(|_| !kind.is_empty()) {
        item.entry("kind").or_insert_with(|| kind.as_str().into());
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
    }
    Some(items)
}

fn key_of(value: &Value) -> Result<ObjectKey, String> {
    let metadata = &value["metadata"];
    let required =
        [("apiVersion", &value["apiVersion"]), ("kind", &value["kind"]), ("metadata.name", &metadata["name"])];
    if let Some((name, _)) = required.iter().find(|(_, value)| value.is_null() || **value == "") {
        return Err(format!("the manifest has no {name}"));
    }
    let mut names = required.into_iter().chain([("metadata.namespace", &metadata["namespace"])]);
    match names.find(|(_, value)| !value.is_string() && !value.is_null()) {
        Some((name, _)) => Err(format!("{name} must be a string: put it in quotes")),
        None => ObjectKey::of(value).ok_or_else(|| "the manifest names no object".to_owned()),
    }
}
