//! Reading kubeconfig files. As in client-go, an empty or null field is not set, and the first file to name a thing wins.
//!
//! No message from here quotes a file, which holds credentials.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, anyhow, bail, ensure};
use base64::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::object::{items, text};
use crate::model::yaml;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ContextEntry {
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct ClusterEntry {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: PathBuf,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub disable_compression: bool,
    pub extensions: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct UserEntry {
    pub client_certificate: PathBuf,
    pub client_certificate_data: String,
    pub client_key: PathBuf,
    pub client_key_data: String,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: PathBuf,
    pub username: String,
    pub password: String,
    #[serde(rename = "as")]
    pub as_user: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<Provider>,
    pub exec: Option<Plugin>,
    #[serde(skip)]
    pub name: String,
    /// The file that defines the user.
    #[serde(skip)]
    pub file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Provider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Plugin {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: String,
    pub interactive_mode: String,
    pub provide_cluster_info: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
}

pub(super) struct Kubeconfig {
    /// Every place that was looked at, with null for a file that is not there.
    files: Vec<(PathBuf, Value)>,
}

impl Kubeconfig {
    /// Reads the named file, which must exist, or else those of $KUBECONFIG, or else the one at home.
    pub fn load(named: Option<&Path>) -> anyhow::Result<Self> {
        let named = named.filter(|path| is_set(path));
        let paths = match (named, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.to_owned()],
            (None, Some(list)) => std::env::split_paths(&list).filter(|path| is_set(path)).collect(),
            (None, None) => Vec::from_iter(folder().map(|folder| folder.join("config"))),
        };
        let mut files = Vec::new();
        for path in paths {
            let content = if named.is_some() || path.exists() { read(&path)? } else { Value::Null };
            files.push((path, content));
        }
        Ok(Self { files })
    }

    pub fn places(&self) -> String {
        self.files.iter().map(|(path, _)| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    pub fn current_context(&self) -> Option<&str> {
        self.files.iter().map(|(_, content)| text(&content["current-context"])).find(|name| !name.is_empty())
    }

    pub fn contexts(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.entries("context").map(|(name, ..)| name.to_owned()).filter(|name| seen.insert(name.clone())).collect()
    }

    pub fn has(&self, what: &str, name: &str) -> bool {
        self.entries(what).any(|(known, ..)| known == name)
    }

    pub fn context(&self, name: &str) -> anyhow::Result<ContextEntry> {
        Ok(self.find("context", name)?.0)
    }

    pub fn cluster(&self, name: &str) -> anyhow::Result<ClusterEntry> {
        let (mut cluster, file): (ClusterEntry, _) = self.find("cluster", name)?;
        resolve(&mut cluster.certificate_authority, file);
        Ok(cluster)
    }

    pub fn user(&self, name: &str) -> anyhow::Result<UserEntry> {
        let (mut user, file): (UserEntry, _) = self.find("user", name)?;
        for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
            resolve(path, file);
        }
        // A bare name is looked for on PATH.
        if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.command.components().count() > 1) {
            resolve(&mut plugin.command, file);
        }
        Ok(UserEntry { name: name.to_owned(), file: file.to_owned(), ..user })
    }

    /// The name, content and file of each context, cluster or user.
    fn entries<'a>(&'a self, what: &str) -> impl Iterator<Item = (&'a str, &'a Value, &'a Path)> {
        self.files.iter().flat_map(move |(path, content)| {
            let list = items(&content[format!("{what}s")]);
            list.iter().map(move |entry| (text(&entry["name"]), &entry[what], path.as_path()))
        })
    }

    fn find<T: DeserializeOwned>(&self, what: &str, name: &str) -> anyhow::Result<(T, &Path)> {
        let Some((_, entry, file)) = self.entries(what).find(|(known, ..)| *known == name) else {
            let names = self.entries(what).map(|(known, ..)| known);
            let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(name, known));
            let hint = nearest.map(|near| format!("; the nearest is {near:?}")).unwrap_or_default();
            bail!("the kubeconfig has no {what} {name:?}{hint}");
        };
        let mut entry = if entry.is_null() { json!({}) } else { entry.clone() };
        drop_nulls(&mut entry);
        let typed = T::deserialize(&entry).map_err(|_| {
            let mut fields = entry.as_object().into_iter().flatten();
            let wrong = fields.find(|(key, value)| T::deserialize(json!({*key: value})).is_err());
            let field = wrong.map_or(what, |(key, _)| key);
            anyhow!("{} is not a valid kubeconfig: {field} of {what} {name:?} has the wrong type", file.display())
        })?;
        Ok((typed, file))
    }
}

/// kubectl's folder. On Windows it prefers HOME, which Git's shell sets, if the kubeconfig is there.
pub(super) fn folder() -> Option<PathBuf> {
    let by_variable = std::env::var_os("HOME").map(|home| Path::new(&home).join(".kube"));
    by_variable.filter(|folder| folder.join("config").exists()).or_else(|| Some(std::env::home_dir()?.join(".kube")))
}

/// Unlike a manifest, a kubeconfig may open with a directive such as `%YAML 1.1`.
pub(super) fn documents(bytes: &[u8]) -> Vec<Result<yaml::Document, yaml::YamlError>> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let lines: Vec<_> = text.lines().map(|line| if line.starts_with('%') { "" } else { line }).collect();
    yaml::documents(lines.join("\n").as_bytes())
}

/// A file's first document, which is all that kubectl reads.
fn read(path: &Path) -> anyhow::Result<Value> {
    let invalid = format!("{} is not a valid kubeconfig", path.display());
    let first = documents(&read_file(path)?).into_iter().next().transpose();
    let Some(document) = first.map_err(|error| anyhow!("{invalid} at line {}", error.line))? else {
        return Ok(Value::Null);
    };
    // Passing over a name such as `123` would let a later file choose the cluster.
    let content = document.value;
    let lists = ["contexts", "clusters", "users"].map(|list| &content[list]);
    let names = lists.iter().flat_map(|list| items(list)).map(|entry| &entry["name"]);
    ensure!(content.is_object() && lists.iter().all(|list| list.is_array() || list.is_null()), invalid);
    ensure!(
        names.chain([&content["current-context"]]).all(|name| name.is_string() || name.is_null()),
        "{invalid}: a name that looks like a number or a boolean needs quotes"
    );
    Ok(content)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Makes a path that is relative to a file's folder absolute. Like Go, it resolves `..` without following links.
fn resolve(path: &mut PathBuf, file: &Path) {
    if !is_set(path) || path.is_absolute() {
        return;
    }
    let joined = std::path::absolute(file).unwrap_or_else(|_| file.to_owned()).with_file_name(&path);
    path.clear();
    for part in joined.components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
}

pub(super) fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}

pub(super) fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// What `FIELD-data` holds in base64, or else the file that `FIELD` names.
pub(super) fn data_or_file(field: &str, data: &str, file: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    if data.is_empty() {
        return is_set(file).then(|| read_file(file).with_context(|| field.to_owned())).transpose();
    }
    let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
    decoded.map(Some).map_err(|_| anyhow!("{field}-data in the kubeconfig is not base64"))
}
