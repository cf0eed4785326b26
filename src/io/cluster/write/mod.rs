//! The one place that changes a cluster. A write is previewed, and only a [`Preview`] can be committed.
//!
//! What to send is worked out in [`crate::analysis::plan`]. Here are the requests, their order and their retries.

mod apply;
mod commit;
mod identity;
mod job;
mod later;
mod migrate;
mod patch;
mod pause;
mod replace;
mod restore;
mod send;
mod stash;
mod swap;
mod tasks;
mod wire;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde::Serialize;

use self::job::{Ready, WriteJob};
use super::Cluster;
use crate::analysis::plan::{Intent, Review, WriteError, Written};
use crate::io::journal::{Journal, JournalSlot};
use crate::model::object::ObjectRef;

/// Keep one for as long as the run lasts: it holds what undoes a write to a Secret.
#[derive(Clone)]
pub struct Writer {
    cluster: Cluster,
    journal: Journal,
}

/// A write in the journal.
#[derive(Serialize)]
pub struct Past {
    pub at: Timestamp,
    pub title: String,
    pub objects: Vec<ObjectRef>,
    /// False if the server's answer never came.
    pub confirmed: bool,
    pub undoable: bool,
}

impl Writer {
    pub fn new(cluster: Cluster) -> Self {
        Self::with_journal(cluster, Journal::usual_root().as_deref())
    }

    /// With no folder for the journal, writes can be undone in this run alone.
    pub fn with_journal(cluster: Cluster, root: Option<&Path>) -> Self {
        Self { journal: Journal::under(root), cluster }
    }

    /// The same writer on another connection, to this cluster or another.
    pub fn reconnected(self, cluster: Cluster) -> Self {
        Self { cluster, ..self }
    }

    /// Dry-runs a write. Nothing is changed.
    pub async fn preview(&self, intent: Intent) -> Result<Preview, WriteError> {
        self.require_writable()?;
        let (writer, tasks) = if matches!(intent, Intent::Undo { .. }) {
            let writer = self.identified(None).await?;
            let tasks = writer.tasks(&intent)?;
            (writer, tasks)
        } else {
            let tasks = self.tasks(&intent)?;
            (self.identified(tasks.iter().find_map(|task| task.object.namespace.as_deref())).await?, tasks)
        };
        let preview = WriteJob::new(&writer, intent.clone()).preview(tasks, None).await;
        preview.map_err(|error| writer.with_earlier_write(&intent, error))
    }

    /// The writes in the journal, the newest first.
    pub async fn past(&self) -> Result<Vec<anyhow::Result<Past>>, WriteError> {
        let journal = self.identified(None).await?.journal;
        let read = |slots: &Vec<JournalSlot>| {
            let entries = slots.iter().rev().map(|slot| journal.load(slot)).collect::<anyhow::Result<Vec<_>>>()?;
            let (at, title) = entries.first().map(|entry| (entry.at, entry.title.clone())).unwrap_or_default();
            let objects = entries.iter().map(|entry| entry.record.object.clone()).collect();
            let confirmed = entries.iter().all(|entry| entry.record.confirmed);
            let undoable = entries.iter().all(|entry| entry.record.why_final().is_none());
            Ok(Past { at, title, objects, confirmed, undoable })
        };
        Ok(journal.writes().iter().map(read).collect())
    }
}

/// The requests that were dry-run, with the versions of the objects that they were run on.
pub struct Preview {
    job: WriteJob,
    steps: Vec<Ready>,
    review: Review,
    /// Where the journal goes on, if this is the rest of a write that has begun.
    slot: Option<JournalSlot>,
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
    /// For a signal handler, which pulls it by setting this.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub fn pull(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> Result<(), WriteError> {
        if self.0.load(Ordering::Relaxed) { Err(WriteError::new("interrupted")) } else { Ok(()) }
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

pub struct WriteOutcome {
    /// Exactly what was written, however it ended.
    pub written: Vec<Written>,
    pub end: End,
}

pub enum End {
    Done,
    /// What is left would no longer do what was reviewed.
    Changed(Box<Preview>),
    Failed(WriteError),
}
