//! The one place that changes a cluster. A write is previewed, and only a [`Preview`] can be committed.
//!
//! What to send is worked out in [`crate::plan`]. Here are the requests, their order and their retries.

mod apply;
mod commit;
mod job;
mod migrate;
mod patch;
mod pause;
mod replace;
mod send;
mod tasks;
mod wire;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde::Serialize;

use self::job::{Job, Ready};
use super::Cluster;
use crate::journal::{Journal, Slot};
use crate::object::ObjectRef;
use crate::plan::{Error, Intent, Review, Written};

/// Keep one for as long as the run lasts: it holds what undoes a write to a Secret.
#[derive(Clone)]
pub struct Writer {
    cluster: Cluster,
    journal: Journal,
}

/// A write that can still be taken back.
#[derive(Serialize)]
pub struct Past {
    pub at: Timestamp,
    pub title: String,
    pub objects: Vec<ObjectRef>,
    /// False if the server's answer never came.
    pub confirmed: bool,
}

impl Writer {
    pub fn new(cluster: Cluster) -> Self {
        Self::with_journal(cluster, Journal::usual_root().as_deref())
    }

    /// With no folder for the journal, writes can be undone in this run alone.
    pub fn with_journal(cluster: Cluster, root: Option<&Path>) -> Self {
        Self { journal: Journal::under(root, cluster.server()), cluster }
    }

    /// The same writer on a new connection to its server, as after a new login.
    pub fn reconnected(self, cluster: Cluster) -> Self {
        if cluster.server() == self.cluster.server() { Self { cluster, ..self } } else { Self::new(cluster) }
    }

    /// Dry-runs a write. Nothing is changed.
    pub async fn preview(&self, intent: Intent) -> Result<Preview, Error> {
        self.require_writable()?;
        let tasks = self.tasks(&intent)?;
        let preview = Job::new(self, intent.clone()).preview(tasks, None).await;
        preview.map_err(|error| self.with_earlier_write(&intent, error))
    }

    /// The writes in the journal, the newest first.
    pub fn past(&self) -> Vec<anyhow::Result<Past>> {
        let read = |slots: &Vec<Slot>| {
            let entries = slots.iter().rev().map(|slot| self.journal.load(slot)).collect::<anyhow::Result<Vec<_>>>()?;
            let (at, title) = entries.first().map(|entry| (entry.at, entry.title.clone())).unwrap_or_default();
            let objects = entries.iter().map(|entry| entry.record.object.clone()).collect();
            Ok(Past { at, title, objects, confirmed: entries.iter().all(|entry| entry.record.confirmed) })
        };
        self.journal.writes().iter().map(read).collect()
    }
}

/// The requests that were dry-run, with the versions of the objects that they were run on.
pub struct Preview {
    job: Job,
    steps: Vec<Ready>,
    review: Review,
    /// Where the journal goes on, if this is the rest of a write that has begun.
    slot: Option<Slot>,
}

impl Preview {
    pub fn review(&self) -> &Review {
        &self.review
    }

    pub fn brake(&self) -> Brake {
        self.job.brake.clone()
    }
}

/// Stops a commit between two objects.
#[derive(Clone, Default)]
pub struct Brake(Arc<AtomicBool>);

impl Brake {
    pub fn pull(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> Result<(), Error> {
        if self.0.load(Ordering::Relaxed) { Err(Error::new("interrupted")) } else { Ok(()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Consent {
    Yes,
    /// Must be [`Review::name_to_type`], where there is one.
    Typed(String),
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub what: String,
    pub done: usize,
    pub total: usize,
}

pub struct Outcome {
    /// Exactly what was written, however it ended.
    pub written: Vec<Written>,
    pub end: End,
}

pub enum End {
    Done,
    /// What is left would no longer do what was reviewed.
    Changed(Box<Preview>),
    Failed(Error),
}
