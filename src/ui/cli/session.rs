//! A command's source of facts, and the objects that its arguments name.

use std::io::{IsTerminal, stderr, stdin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::args::{Global, TargetArgs};
use super::output;
use crate::analysis::desired::{ManifestFile, Manifests};
use crate::analysis::store::{Query, QueryFilter, Resource, Store, StoreEvent, View};
use crate::io::archive::chart::ChartArgs;
use crate::io::archive::manifests::{self, ManifestUse};
use crate::io::archive::{Archive, FileRole};
use crate::io::cluster::{self, Cluster, Driver, Mode};
use crate::io::config::Config;
use crate::model::object::{Object, ObjectKey, Selector};
use crate::ui::present::escape;

/// What the arguments name.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub resource: Arc<Resource>,
    pub version: Option<String>,
    pub name: Option<String>,
}

/// Sees each event before the store does.
pub(super) type Tap = Box<dyn FnMut(Timestamp, &StoreEvent)>;

pub(super) struct Session {
    store: Store,
    source: Backend,
    /// The namespace for what names none.
    pub home: String,
    /// The namespace to look in, or none for all.
    pub namespace: Option<String>,
    pub selector: Selector,
    pub tap: Tap,
    /// For the files that were recorded with it.
    pub archive: Option<Archive>,
}

enum Backend {
    Cluster(Box<Driver>),
    Archive { time: Timestamp },
}

impl Session {
    pub async fn open(global: &Global) -> anyhow::Result<Self> {
        let archive = open_archive(global)?;
        let (store, source, home) = match &archive {
            Some(archive) => {
                archive.notes.iter().for_each(|note| output::note(&escape(note)));
                (archive.store(), Backend::Archive { time: archive.end }, archive.namespace.clone())
            }
            None => {
                let cluster = connect(global).await?;
                let home = cluster.namespace().to_owned();
                (cluster.store(), Backend::Cluster(Box::new(Driver::new(cluster))), Some(home))
            }
        };
        let named = global.namespace.clone().filter(|namespace| !namespace.is_empty()).or(home);
        Ok(Self {
            store,
            source,
            home: named.clone().unwrap_or_else(|| "default".to_owned()),
            namespace: named.filter(|_| !global.all_namespaces),
            selector: global.selector.clone().unwrap_or_default(),
            tap: Box::new(|_, _| {}),
            archive,
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The cluster, for a command that cannot work on an archive.
    pub fn cluster(&self) -> anyhow::Result<&Cluster> {
        match &self.source {
            Backend::Cluster(driver) => Ok(driver.cluster()),
            Backend::Archive { .. } => bail!("this needs a cluster: a dump or a recording can only be read"),
        }
    }

    /// Renders the chart, if one is named, and adds it to the files.
    pub async fn render(
        &mut self,
        chart: &ChartArgs,
        files: &mut manifests::ManifestArgs,
        global: &Global,
    ) -> anyhow::Result<()> {
        let Some(chart) = chart.open()? else { return Ok(()) };
        let (named, home) = (global.namespace.as_deref().filter(|name| !name.is_empty()), self.home.clone());
        let upgrade = self.settle(|view| chart.upgrade(view, named, &home)).await?;
        let rendering = chart.render(&upgrade, self.store.catalog())?;
        rendering.notes.iter().for_each(|note| output::note(&escape(note)));
        ensure!(!rendering.files.is_empty(), "the chart renders no manifest");
        files.rendered = rendering.files;
        Ok(())
    }

    /// The files that the arguments name, or else those of the recording.
    pub fn files(&self, args: &manifests::ManifestArgs, purpose: ManifestUse) -> anyhow::Result<Vec<ManifestFile>> {
        let recorded = self.archive.iter().flat_map(|archive| &archive.files);
        let recorded = recorded.filter(|file| args.is_empty() && file.role == FileRole::Manifests);
        Ok(args
            .load(purpose)?
            .into_iter()
            .chain(recorded.map(|file| ManifestFile::new(&file.name, &file.text)))
            .collect())
    }

    /// The manifests in [`Self::files`]. Their problems are printed.
    pub fn manifests(&self, args: &manifests::ManifestArgs, purpose: ManifestUse) -> anyhow::Result<Manifests> {
        let mut manifests = Manifests::new(&self.files(args, purpose)?, self.store.catalog(), &self.home);
        if purpose == ManifestUse::Write {
            manifests = manifests.for_writing();
        }
        for problem in manifests.problems() {
            output::note(&escape(&format!("{}: {problem}", if problem.broken { "error" } else { "warning" })));
        }
        ensure!(args.is_empty() || !manifests.is_empty(), "the files hold no manifest that can be read");
        Ok(manifests)
    }

    pub fn target(&self, args: &TargetArgs) -> anyhow::Result<Option<Target>> {
        let Some((kind, name)) = args.split()? else { return Ok(None) };
        let (resource, version) = self.store.catalog().resolve(kind)?;
        Ok(Some(Target { resource, version, name: name.map(str::to_owned) }))
    }

    /// The query for a target, within `-n` or `-A`, and `-l`.
    pub fn query(&self, target: &Target) -> Query {
        let namespace = self.namespace.as_deref().filter(|_| target.resource.namespaced);
        let mut query = Query::new(target.resource.kind.clone(), namespace).labelled(self.selector.clone());
        query.version = target.version.as_deref().map(Into::into);
        if let Some(name) = &target.name {
            query.filter = QueryFilter::Name(name.as_str().into());
        }
        query
    }

    /// The place that a named target means, if no search is needed to tell. The object may not exist.
    pub fn place(&self, target: &Target) -> Option<ObjectKey> {
        let namespace = if target.resource.namespaced { Some(self.namespace.as_deref()?) } else { None };
        Some(ObjectKey::new(target.resource.kind.clone(), namespace, target.name.as_ref()?))
    }

    /// The objects that a target names. A name that matches none, or several, is an error.
    pub async fn objects(&mut self, target: &Target) -> anyhow::Result<Vec<Arc<Object>>> {
        let query = self.query(target);
        let listing = self.settle(|view| view.list(query.clone())).await;
        let place = query.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let what = format!(
            "{}{}{place}",
            target.resource.plural,
            target.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default()
        );
        match (listing.objects.as_slice(), listing.gap) {
            ([], Some(gap)) => {
                bail!("cannot read {what}: {}", gap.failure().map_or_else(|| gap.to_string(), ToString::to_string))
            }
            ([], None) if target.name.is_some() => bail!("{what} not found"),
            ([first, second, ..], _) if target.name.is_some() => {
                bail!("{} and {} both match: pass -n", first.key, second.key)
            }
            _ => Ok(listing.objects),
        }
    }

    /// The one object that the arguments must name.
    pub async fn object(&mut self, args: &TargetArgs) -> anyhow::Result<Arc<Object>> {
        let target = self.target(args)?.filter(|target| target.name.is_some() || !self.selector.is_empty());
        match self.objects(&target.context("name a resource, as TYPE/NAME")?).await?.as_slice() {
            [one] => Ok(one.clone()),
            many => bail!("the selector matches {} resources, and this needs one", many.len()),
        }
    }

    /// Runs reasoning, fetching what it asks for, until it asks for nothing new.
    pub async fn settle<T>(&mut self, mut reason: impl FnMut(&View) -> T) -> T {
        let driver = match &mut self.source {
            Backend::Cluster(driver) => driver,
            Backend::Archive { time } => return reason(&self.store.view(*time)),
        };
        let (started, mut bar) = (Instant::now(), None);
        let progress = |done, all| {
            if started.elapsed() > Duration::from_millis(300) {
                let bar = bar.get_or_insert_with(|| output::progress_bar("Reading {bar:30} {pos}/{len}"));
                bar.set_length(all as u64);
                bar.set_position(done as u64);
            }
        };
        driver.settle(&mut self.store, &mut self.tap, progress, reason).await
    }

    /// Keeps what reasoning needs current for a while, and then settles it. An archive has its history already.
    pub async fn watch_for<T>(&mut self, duration: Duration, mut reason: impl FnMut(&View) -> T) -> T {
        if let Backend::Cluster(driver) = &mut self.source {
            driver.go_live();
            self.settle(&mut reason).await;
        }
        if let Backend::Cluster(driver) = &mut self.source {
            driver.follow(&mut self.store, &mut self.tap, duration, &mut reason).await;
        }
        self.settle(reason).await
    }
}

pub(super) fn open_archive(global: &Global) -> anyhow::Result<Option<Archive>> {
    Ok(global.from.as_deref().map(Archive::open).or_else(|| global.demo.then(Archive::demo)).transpose()?)
}

async fn connect(global: &Global) -> anyhow::Result<Cluster> {
    let config = Config::load()?;
    let mode = |context: &str| Mode::read_only_if(global.readonly || config.is_readonly(context));
    if global.connection.wants_requests_shown() {
        cluster::trace_requests(show_request);
    }
    // With manifests piped in, a login plugin must still be able to show its code.
    Cluster::connect(&global.connection, mode, stdin().is_terminal() || stderr().is_terminal()).await
}

fn show_request(line: &str) {
    let is_under_ui = stderr().is_terminal() && crossterm::terminal::is_raw_mode_enabled().unwrap_or(false);
    if !is_under_ui {
        output::note(&escape(line));
    }
}
