//! Rendering the chart that `--chart` names, with the `helm` program, as an upgrade of an installed release.
//!
//! The values may be passwords. They reach Helm on its standard input, and are masked in what it says.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::*;
use serde_json::{Value, json};

use super::manifests;
use crate::analysis::desired::{self, ManifestFile, Manifests};
use crate::analysis::drift::{ReleaseSettings, deployed, hook_events};
use crate::analysis::finding::{command, listed};
use crate::analysis::manifests::ChartOrigin;
use crate::analysis::plan::edit;
use crate::analysis::projects::helm::releases::Release;
use crate::analysis::projects::helm::{MANAGER, records};
use crate::analysis::store::{Catalog, Origin, Query, Question, View};
use crate::model::object::{GroupKind, secret, text};
use crate::model::yaml;

/// Shorter values stand in any message by chance.
const SHORTEST_MASKED: usize = 4;

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct ChartArgs {
    /// A chart's folder or archive, which helm renders with the installed release's values
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    pub chart: Option<PathBuf>,
    /// The Helm release to upgrade, if not the only one of that chart
    #[arg(long, requires = "chart", value_name = "NAME")]
    release: Option<String>,
    /// Values that go on top of the release's own; can be repeated
    #[arg(long, requires = "chart", value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    values: Vec<PathBuf>,
}

/// A chart, and what was passed with it.
pub struct Chart {
    path: PathBuf,
    name: String,
    release: Option<String>,
    values: Vec<Value>,
}

/// What the cluster says of an upgrade. Holds no `Debug`, since the values may be passwords.
pub struct Upgrade {
    release: Release,
    namespace: String,
    /// None if they cannot be read.
    values: Option<Value>,
    deployed: Manifests,
    kube_version: Option<String>,
    /// Helm's flags for this very cluster, if it can be sent there.
    connection: Option<Vec<String>>,
}

pub struct Rendering {
    pub files: Vec<ManifestFile>,
    pub notes: Vec<String>,
}

impl ChartArgs {
    pub fn open(&self) -> anyhow::Result<Option<Chart>> {
        let Some(path) = self.chart.clone() else { return Ok(None) };
        ensure!(
            path.exists(),
            "--chart takes a folder or an archive, and {} is none: helm pull fetches one",
            path.display()
        );
        let shown = helm(&["show", "chart", "--"], &path, "")
            .with_context(|| format!("cannot read chart {}", path.display()))?;
        let name = text(&yaml::value(&shown)?["name"]).to_owned();
        let mut values = Vec::new();
        for file in &self.values {
            let read = || -> anyhow::Result<Vec<_>> {
                let bytes = std::fs::File::open(file).and_then(manifests::read)?;
                Ok(yaml::documents(&bytes).into_iter().collect::<Result<_, _>>()?)
            };
            values.extend(
                read().with_context(|| format!("cannot read {}", file.display()))?.into_iter().map(|it| it.value),
            );
            values.retain(|values| !values.is_null());
            ensure!(values.iter().all(Value::is_object), "{} holds no map of values", file.display());
        }
        Ok(Some(Chart { path, name, release: self.release.clone(), values }))
    }
}

impl Chart {
    /// Finds the release in the namespace that was named, or else anywhere that the user may look.
    pub fn upgrade(&self, view: &View, named: Option<&str>, home: &str) -> anyhow::Result<Upgrade> {
        let (connection, kube_version) = (connection(view), kube_version(view));
        let mut releases = records(view, named);
        if releases.is_empty() && named.is_none() {
            releases = records(view, Some(home));
        }
        releases.retain(|(_, name), history| {
            self.release.as_ref().is_none_or(|asked| **asked == **name)
                && history.iter().all(|(revision, _)| &*revision.status != "uninstalled")
        });
        let mut found: Vec<_> =
            releases.iter().map(|(id, history)| (id, ReleaseSettings::read(view, history))).collect();
        if self.release.is_none() {
            found.retain(|(_, settings)| settings.as_ref().is_some_and(|settings| settings.chart() == self.name));
        }
        found.sort_by_key(|(id, _)| *id);
        let may_be_hidden = view.origin() == Origin::Archive || !view.unchecked().is_empty();
        let place = named.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let (release, settings) = match (found.pop(), &self.release) {
            (Some((id, settings)), _) if found.is_empty() => (id.clone(), settings),
            (Some((last, _)), _) => {
                let all = found.iter().map(|(id, _)| *id).chain([last]);
                let choices: Vec<_> = all.map(|(namespace, name)| format!("--release {name} -n {namespace}")).collect();
                bail!("several releases fit: pass {}", choices.join(", or "))
            }
            (None, Some(name)) if may_be_hidden => ((named.unwrap_or(home).into(), name.as_str().into()), None),
            (None, Some(name)) => bail!("no Helm release is called {name}{place}"),
            (None, None) => bail!("no release of chart {} was found{place}: pass --release NAME and -n", self.name),
        };
        let namespace = settings.as_ref().map_or_else(|| release.0.to_string(), |settings| settings.namespace.clone());
        let values = settings.filter(ReleaseSettings::has_values).map(|settings| settings.values);
        ensure!(
            values.is_some() || !self.values.is_empty(),
            "the values of release {}/{} cannot be read from Helm's Secrets: pass them all with --values",
            release.0,
            release.1
        );
        let deployed = deployed(view, &release).unwrap_or_default();
        Ok(Upgrade { release, namespace, values, deployed, kube_version, connection })
    }

    pub fn render(&self, upgrade: &Upgrade, catalog: &Catalog) -> anyhow::Result<Rendering> {
        let mut values = upgrade.values.clone().filter(Value::is_object).unwrap_or_else(|| json!({}));
        self.values.iter().for_each(|more| overlay(&mut values, more));
        let (place, name) = &upgrade.release;
        let whose = if upgrade.values.is_some() { "its values" } else { "only the values that you passed" };
        let mut notes =
            vec![format!("Rendered chart {} as an upgrade of release {place}/{name}, with {whose}.", self.name)];
        let twice = |flags: &[String]| self.render_twice(upgrade, flags, &values.to_string(), catalog);
        let rendered = match upgrade.connection.as_ref().map(|flags| twice(&[flags.clone(), server_flags()].concat())) {
            Some(Ok(both)) => Ok(both),
            // The chart itself has refused what it found in the cluster.
            Some(Err(error)) if error.to_string().contains("execution error") => Err(error),
            _ => {
                notes.push(
                    "warning: Helm rendered it without the cluster, so any lookup in it found nothing.".to_owned(),
                );
                if upgrade.kube_version.is_none() {
                    notes.push("warning: the cluster's version is not known, so Helm assumed its own.".to_owned());
                }
                twice(&offline_flags(upgrade, catalog))
            }
        };
        let (first, second) = rendered.map_err(|error| {
            let said = without_values(&error.to_string(), &values, &self.name);
            anyhow!("helm cannot render {} for release {place}/{name}: {said}", self.path.display())
        })?;
        let (mut files, mut random) = (Vec::new(), BTreeSet::new());
        for manifest in first.iter().filter(|it| hook_events(it).is_none_or(|events| events.contains("-upgrade"))) {
            let mut value = desired::placed(&manifest.value, &manifest.key);
            let (again, old) = (second.get(&manifest.key), upgrade.deployed.get(&manifest.key));
            if let Some((again, old)) = again.zip(old) {
                for change in edit::between(&manifest.value, &again.value) {
                    if let Some((slot, old)) = change.path.get_mut(&mut value).zip(change.path.get(&old.value)) {
                        slot.clone_from(old);
                        random.insert(format!("{} of {}", change.path, manifest.key.short()));
                    }
                }
            }
            let is_in_crds_folder = again.is_none() && manifest.key.kind == GroupKind::crd();
            let chart = Some(ChartOrigin { release: upgrade.release.clone(), is_in_crds_folder });
            files.push(ManifestFile { chart, ..ManifestFile::new(&manifest.file, value.to_string()) });
        }
        notes.extend((!random.is_empty()).then(|| {
            format!("warning: the chart makes {} anew at each rendering. It is not compared, and the upgrade may change it.", listed(random))
        }));
        Ok(Rendering { files, notes })
    }

    /// The second rendering lacks `crds/`, and has other random values.
    fn render_twice(
        &self,
        upgrade: &Upgrade,
        flags: &[String],
        values: &str,
        catalog: &Catalog,
    ) -> anyhow::Result<(Manifests, Manifests)> {
        let render = |crds: &str| {
            let mut words = vec!["template", "--is-upgrade", "--values=-", "--namespace", &upgrade.namespace, crds];
            words.extend(flags.iter().map(String::as_str).chain(["--", &upgrade.release.1]));
            let manifests =
                Manifests::new(&by_template(&helm(&words, &self.path, values)?), catalog, &upgrade.namespace);
            match manifests.problems().iter().find(|problem| problem.broken) {
                Some(problem) => bail!("{}: {}", problem.file, problem.message),
                None => Ok(manifests),
            }
        };
        thread::scope(|scope| {
            let second = scope.spawn(|| render("--include-crds=false"));
            Ok((render("--include-crds")?, second.join().map_err(|_| anyhow!("its output cannot be read"))??))
        })
    }
}

/// Only by way of the kubeconfig: with `--server`, Helm would send the context's login to another address than we do.
/// It refuses any flag of kubectl's that it lacks.
fn connection(view: &View) -> Option<Vec<String>> {
    let flags = shlex::split(&command::helm(view, &[], "-"))?.into_iter().filter(|word| word.starts_with("--"));
    let flags: Vec<_> = flags.collect();
    let has = |name: &str| flags.iter().any(|flag| flag.starts_with(name));
    (view.origin() == Origin::Cluster && has("--kube-context=") && !has("--kube-apiserver=")).then_some(flags)
}

/// A dump has no `/version`, but its Nodes are close to it.
fn kube_version(view: &View) -> Option<String> {
    let version = match view.ask(Question::Document { path: "/version".to_owned() }) {
        Ok(reply) => reply.body["gitVersion"].clone(),
        Err(_) if view.origin() == Origin::Cluster => return None,
        Err(_) => {
            let node = view.list(Query::new(GroupKind::core("Node"), None)).objects.into_iter().next()?;
            node.value()["status"]["nodeInfo"]["kubeletVersion"].take()
        }
    };
    version.as_str().filter(|version| version.starts_with('v')).map(str::to_owned)
}

/// With these Helm reads the cluster's version, its APIs and whatever the chart looks up.
fn server_flags() -> Vec<String> {
    let version = Command::new(MANAGER).args(["version", "--short"]).stdin(Stdio::null()).output();
    let needs_validate = version.is_ok_and(|output| output.stdout.starts_with(b"v3."));
    let flags = ["--dry-run=server", "--disable-openapi-validation"].into_iter();
    flags.chain(needs_validate.then_some("--validate")).map(str::to_owned).collect()
}

fn offline_flags(upgrade: &Upgrade, catalog: &Catalog) -> Vec<String> {
    let mut flags = BTreeSet::from_iter(upgrade.kube_version.iter().map(|version| format!("--kube-version={version}")));
    for resource in catalog.resources() {
        for api in resource.versions.iter().map(|version| resource.kind.api_version(version)) {
            flags.extend([format!("--api-versions={api}"), format!("--api-versions={api}/{}", resource.kind.kind)]);
        }
    }
    flags.into_iter().collect()
}

fn helm(words: &[&str], chart: &Path, input: &str) -> anyhow::Result<String> {
    let mut command = Command::new(MANAGER);
    command.args(words).arg(chart).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // These would send it to another cluster, or make it print the values.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("HELM_KUBE") || name == "HELM_DEBUG") {
            command.env_remove(name);
        }
    }
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("--chart needs helm on PATH. Or render the chart elsewhere, and pass that with -f")
        }
        _ => anyhow!("cannot run helm: {error}"),
    })?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        // A Helm that ends before it has read this says why.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    })?;
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.split_once("Error: ").map_or(&*said, |(_, error)| error);
    ensure!(output.status.success(), "{}", error.split("\nUse --debug").next().unwrap_or(error).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn by_template(output: &str) -> Vec<ManifestFile> {
    let parts = output.split("---\n# Source: ").skip(1).filter_map(|part| part.split_once('\n'));
    parts.map(|(name, content)| ManifestFile::new(name, content)).collect()
}

/// As Helm merges its values files. A null stays, since it takes away one of the chart's own values.
fn overlay(values: &mut Value, more: &Value) {
    match (values, more) {
        (Value::Object(values), Value::Object(more)) => {
            more.iter().for_each(|(name, value)| overlay(values.entry(name).or_insert(Value::Null), value));
        }
        (values, more) => values.clone_from(more),
    }
}

/// A template's error may quote any value, and nothing tells which of them are passwords.
fn without_values(message: &str, values: &Value, chart: &str) -> String {
    let (mut pending, mut spellings) = (vec![values], Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(fields) => pending.extend(fields.values()),
            Value::Array(items) => pending.extend(items),
            Value::Number(number) => spellings.push(number.to_string()),
            Value::String(text) if text.len() >= SHORTEST_MASKED && text != chart => {
                spellings.extend([BASE64_STANDARD.encode(text), value.to_string().trim_matches('"').to_owned()]);
                spellings.extend(text.lines().map(|line| line.trim().to_owned()));
            }
            _ => {}
        }
    }
    spellings.retain(|spelling| spelling.len() >= SHORTEST_MASKED && !secret::is_shown());
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    spellings.iter().fold(message.to_owned(), |message, spelling| message.replace(spelling, "<masked>"))
}
