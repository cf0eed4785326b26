//! A cluster in files: dumps that kubectl and its index wrote, and our own recordings.
//!
//! Both become the same [`Event`]s that a live cluster sends, so no reasoning knows of either.

pub mod chart;
mod dump;
mod files;
pub mod manifests;
mod packing;
pub mod recording;
mod replay;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use jiff::Timestamp;
pub use recording::{CarriedFile, FileRole};
pub use replay::Replay;

use self::packing::{Allowance, Peeked};
use crate::analysis::store::{Origin, Store, StoreEvent};
use crate::model::object::{ObjectKey, Selector};

/// The most text that is held at once: an object, a document without its list's items, or a line of a recording.
const MAX_PIECE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveKind {
    Dump,
    Recording,
    Demo,
}

impl fmt::Display for ArchiveKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dump => "dump",
            Self::Recording => "recording",
            Self::Demo => "demo recording",
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open {path}: {cause}")]
pub struct ArchiveError {
    path: String,
    cause: std::io::Error,
}

pub struct Archive {
    pub form: ArchiveKind,
    /// The kubeconfig context that was recorded, or a dump's file name.
    pub context: String,
    /// The one namespace that it is about, if there is one.
    pub namespace: Option<String>,
    /// The one resource whose family was recorded, if it was not a whole namespace.
    pub target: Option<ObjectKey>,
    /// The labels of the objects whose families were recorded.
    pub selector: Selector,
    /// Whether the families that its manifests would change were recorded.
    pub release: bool,
    /// What it cannot tell, and what was left out in reading it.
    pub notes: Vec<String>,
    /// The files that `record` was given.
    pub files: Vec<CarriedFile>,
    /// When the opening state was whole.
    pub start: Timestamp,
    pub end: Timestamp,
    events: Vec<(Timestamp, StoreEvent)>,
}

impl Archive {
    /// Opens a file, a folder, or standard input as `-`.
    pub fn open(path: &Path) -> Result<Self, ArchiveError> {
        let name = path.display().to_string();
        let read = || {
            if path.is_dir() {
                dump::read(&name, &Allowance::new(), |mut walk| walk.folder(path))
            } else if name == "-" {
                Self::read("standard input", std::io::stdin().lock())
            } else if path.is_file() && !is_recording(File::open(path)?) {
                dump::read(&name, &Allowance::new(), |mut walk| walk.file(&[], File::open(path)?))
            } else {
                Self::read(&name, File::open(path)?)
            }
        };
        read().map_err(|cause| ArchiveError { path: name.clone(), cause })
    }

    /// The recording that `tests/bin/record-demo` made.
    pub fn demo() -> Result<Self, ArchiveError> {
        let demo = Self::read("demo", &include_bytes!("demo.jsonl.gz")[..]);
        Ok(Self { form: ArchiveKind::Demo, ..demo.map_err(|cause| ArchiveError { path: "the demo".into(), cause })? })
    }

    fn read(name: &str, input: impl Read) -> std::io::Result<Self> {
        let allowance = Allowance::new();
        let content = Peeked::new(input).decompressed(&allowance);
        if recording::starts(content.head()) {
            recording::read(content)
        } else {
            dump::read(name, &allowance, |mut walk| walk.stream(&[], content, 0))
        }
    }

    /// The state at the end, with the history that led to it.
    pub fn store(&self) -> Store {
        let mut store = Store::new(Origin::Archive);
        self.events.iter().for_each(|(at, event)| store.apply(*at, event.clone()));
        store
    }
}

fn is_recording(file: File) -> bool {
    recording::starts(Peeked::new(file).decompressed(&Allowance::new()).head())
}
