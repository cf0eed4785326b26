//! The record of past writes that undo works from.
//!
//! Each cluster has a folder that only the user can read, and each written object a file in it. A
//! file appears whole or not at all, and no two runs share a name, so nothing needs a lock.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use etcetera::BaseStrategy;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::plan::record::Record;

const VERSION: u64 = 1;
/// Of each cluster, the newest this many writes are kept.
const MAX_WRITES: usize = 200;

/// Names one object of one write. Names sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    write: String,
    step: usize,
}

impl Slot {
    pub fn first() -> Self {
        Self { write: format!("{:020}-{}", Timestamp::now().as_nanosecond(), std::process::id()), step: 0 }
    }

    pub fn next(&self) -> Self {
        Self { step: self.step + 1, ..self.clone() }
    }

    fn file_name(&self, extension: &str) -> String {
        format!("{}.{}.{extension}", self.write, self.step)
    }

    fn of_file(name: &str) -> Option<Self> {
        let (write, step) = name.strip_suffix(".json")?.split_once('.')?;
        Some(Self { write: write.to_owned(), step: step.parse().ok()? })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    version: u64,
    pub at: Timestamp,
    pub title: String,
    pub record: Arc<Record>,
}

#[derive(Clone)]
pub(crate) struct Journal {
    folder: Option<PathBuf>,
    /// What has Secret values, or could not be filed.
    memory: Arc<Mutex<BTreeMap<Slot, Entry>>>,
}

impl Journal {
    /// Where journals are kept, in the user's state folder.
    pub fn usual_root() -> Option<PathBuf> {
        let base = etcetera::choose_base_strategy().ok()?;
        Some(base.state_dir().unwrap_or_else(|| base.data_dir()).join("kubectl-operand/journal"))
    }

    /// The journal of the cluster at this address.
    pub fn under(root: Option<&Path>, server: &str) -> Self {
        let name: String = Sha256::digest(server).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        Self { folder: root.map(|root| root.join(name)), memory: Arc::default() }
    }

    fn memory(&self) -> MutexGuard<'_, BTreeMap<Slot, Entry>> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scratch(&self) -> io::Result<(&Path, tempfile::NamedTempFile)> {
        let folder = self.folder.as_deref().ok_or_else(|| io::Error::other("there is no home folder"))?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        Ok((folder, tempfile::NamedTempFile::new_in(folder)?))
    }

    pub fn is_writable(&self) -> bool {
        self.scratch().is_ok()
    }

    fn file(&self, name: &str, content: &[u8]) -> io::Result<PathBuf> {
        let (folder, mut scratch) = self.scratch()?;
        scratch.write_all(content)?;
        scratch.as_file().sync_all()?;
        let path = folder.join(name);
        scratch.persist(&path)?;
        Ok(path)
    }

    /// If the file cannot be written, the record is still kept for this run.
    pub fn save(&self, slot: &Slot, title: &str, record: Record) -> io::Result<()> {
        let entry = |record| Entry {
            version: VERSION,
            at: Timestamp::now(),
            title: title.to_owned(),
            record: Arc::new(record),
        };
        let safe = entry(record.without_secrets());
        let filed = self.file(&slot.file_name("json"), &serde_json::to_vec(&safe)?);
        if safe.record.lacks_secrets || filed.is_err() {
            self.memory().insert(slot.clone(), entry(record));
        }
        filed.map(drop)
    }

    /// Keeps a manifest beside a record, for the admin's own use.
    pub fn save_manifest(&self, slot: &Slot, manifest: &Value) -> io::Result<PathBuf> {
        self.file(&slot.file_name("yaml"), crate::yaml::to_string(manifest).as_bytes())
    }

    pub fn discard(&self, slot: &Slot) {
        self.memory().remove(slot);
        for path in self
            .folder
            .iter()
            .flat_map(|folder| ["json", "yaml"].map(|extension| folder.join(slot.file_name(extension))))
        {
            std::fs::remove_file(path).ok();
        }
    }

    /// The writes, the newest first, and each one's objects likewise.
    pub fn writes(&self) -> Vec<Vec<Slot>> {
        let files = self.folder.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let mut slots: BTreeSet<_> = files.filter_map(|file| Slot::of_file(file.file_name().to_str()?)).collect();
        slots.extend(self.memory().keys().cloned());
        let slots: Vec<_> = slots.into_iter().rev().collect();
        slots.chunk_by(|a, b| a.write == b.write).map(<[_]>::to_vec).collect()
    }

    /// What can be read of the writes, the newest first.
    pub fn records(&self) -> impl Iterator<Item = Arc<Record>> {
        self.writes().into_iter().flatten().filter_map(|slot| Some(self.load(&slot).ok()?.record))
    }

    pub fn discard_oldest(&self) {
        self.writes().iter().skip(MAX_WRITES).flatten().for_each(|slot| self.discard(slot));
    }

    pub fn load(&self, slot: &Slot) -> anyhow::Result<Entry> {
        if let Some(entry) = self.memory().get(slot) {
            return Ok(entry.clone());
        }
        let path = self.folder.clone().unwrap_or_default().join(slot.file_name("json"));
        let read = || {
            let entry: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            anyhow::ensure!(
                entry["version"] == VERSION,
                "it is of version {}, and this program reads {VERSION}",
                entry["version"]
            );
            Ok(Entry::deserialize(entry)?)
        };
        read().map_err(|error: anyhow::Error| anyhow::anyhow!("cannot read {}: {error}", path.display()))
    }
}
