//! The record of past writes that undo works from.
//!
//! Each cluster has a folder that only the user can read, and each written object a file in it. A
//! file appears whole or not at all, and no two runs share a name, so nothing needs a lock.

mod landmark;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use etcetera::BaseStrategy;
use jiff::Timestamp;
pub(crate) use landmark::{Landmark, Site};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::analysis::plan::record::WriteRecord;

/// Version 2 has the deed `final`, and is otherwise as version 1.
const VERSION: u64 = 2;
/// Of each cluster, the newest this many writes are kept.
const MAX_WRITES: usize = 200;

/// Names one object of one write. Names sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JournalSlot {
    write: String,
    step: usize,
    folder: String,
}

impl JournalSlot {
    pub fn next(&self) -> Self {
        Self { step: self.step + 1, ..self.clone() }
    }

    /// False if the write is filed under an address, which another cluster may have had.
    pub fn names_its_cluster(&self) -> bool {
        Landmark::of_folder(&self.folder).is_some()
    }

    fn file_name(&self, extension: &str) -> String {
        format!("{}.{}.{extension}", self.write, self.step)
    }

    fn of_file(folder: &str, name: &str) -> Option<Self> {
        let (write, step) = name.strip_suffix(".json")?.split_once('.')?;
        Some(Self { write: write.to_owned(), step: step.parse().ok()?, folder: folder.to_owned() })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JournalEntry {
    version: u64,
    pub at: Timestamp,
    pub title: String,
    pub record: Arc<WriteRecord>,
}

#[derive(Clone)]
pub(crate) struct Journal {
    root: Option<PathBuf>,
    /// The folder that new writes go into.
    home: String,
    /// All of this cluster's folders. Users with other rights know it by other landmarks.
    folders: BTreeSet<String>,
    /// What has Secret values, or could not be filed, of every cluster.
    memory: Arc<Mutex<BTreeMap<JournalSlot, JournalEntry>>>,
}

fn names_in(folder: Option<PathBuf>) -> impl Iterator<Item = String> {
    let entries = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

impl Journal {
    /// Where journals are kept, in the user's state folder.
    pub fn usual_root() -> Option<PathBuf> {
        let base = etcetera::choose_base_strategy().ok()?;
        Some(base.state_dir().unwrap_or_else(|| base.data_dir()).join("kubectl-operand/journal"))
    }

    /// It shows no write until it is narrowed to a cluster.
    pub fn under(root: Option<&Path>) -> Self {
        Self { root: root.map(Path::to_owned), home: String::new(), folders: BTreeSet::new(), memory: Arc::default() }
    }

    /// Where the landmarks stand by which writes have been filed.
    pub fn sites(&self) -> Vec<Site> {
        let unfiled: Vec<_> = self.memory().keys().map(|slot| slot.folder.clone()).collect();
        let folders = names_in(self.root.clone()).chain(unfiled);
        folders.filter_map(|name| Some(Landmark::of_folder(&name)?.site)).collect()
    }

    /// The journal of the cluster that has these landmarks. With no `home`, and in version 1, writes go by address.
    pub fn of_cluster(&self, server: &str, home: Option<Landmark>, others: impl Iterator<Item = Landmark>) -> Self {
        let by_address: String = Sha256::digest(server).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let home = home.map_or_else(|| by_address.clone(), |landmark| landmark.folder());
        let folders = others.map(|landmark| landmark.folder()).chain([home.clone(), by_address]).collect();
        Self { home, folders, ..self.clone() }
    }

    pub fn new_slot(&self) -> JournalSlot {
        let write = format!("{:020}-{}", Timestamp::now().as_nanosecond(), std::process::id());
        JournalSlot { write, step: 0, folder: self.home.clone() }
    }

    fn memory(&self) -> MutexGuard<'_, BTreeMap<JournalSlot, JournalEntry>> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.root.as_ref().map(|root| root.join(name))
    }

    fn path(&self, slot: &JournalSlot, extension: &str) -> Option<PathBuf> {
        self.folder(&slot.folder).map(|folder| folder.join(slot.file_name(extension)))
    }

    fn scratch(&self, folder: &str) -> io::Result<(PathBuf, tempfile::NamedTempFile)> {
        let folder = self.folder(folder).ok_or_else(|| io::Error::other("there is no home folder"))?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        Ok((folder, file))
    }

    pub fn is_writable(&self) -> bool {
        self.scratch(&self.home).is_ok()
    }

    fn file(&self, slot: &JournalSlot, extension: &str, content: &[u8]) -> io::Result<PathBuf> {
        let (folder, mut scratch) = self.scratch(&slot.folder)?;
        scratch.write_all(content)?;
        scratch.as_file().sync_all()?;
        let path = folder.join(slot.file_name(extension));
        scratch.persist(&path)?;
        Ok(path)
    }

    /// If the file cannot be written, the record is still kept for this run.
    pub fn save(&self, slot: &JournalSlot, title: &str, record: WriteRecord) -> io::Result<()> {
        let entry = |record| JournalEntry {
            version: VERSION,
            at: Timestamp::now(),
            title: title.to_owned(),
            record: Arc::new(record),
        };
        let safe = entry(record.without_secrets());
        let filed = self.file(slot, "json", &serde_json::to_vec(&safe)?);
        if safe.record.lacks_secrets || filed.is_err() {
            self.memory().insert(slot.clone(), entry(record));
        }
        filed.map(drop)
    }

    /// Notes whether the object is known to be as a write left it.
    pub fn set_confirmed(&self, slot: &JournalSlot, confirmed: bool) -> anyhow::Result<()> {
        let JournalEntry { title, record, .. } = self.load(slot)?;
        Ok(self.save(slot, &title, WriteRecord { confirmed, ..WriteRecord::clone(&record) })?)
    }

    /// Keeps a manifest beside a record, for the admin's own use.
    pub fn save_manifest(&self, slot: &JournalSlot, manifest: &Value) -> io::Result<PathBuf> {
        self.file(slot, "yaml", crate::model::yaml::to_string(manifest).as_bytes())
    }

    pub fn discard(&self, slot: &JournalSlot) {
        self.memory().remove(slot);
        for path in ["json", "yaml"].into_iter().filter_map(|extension| self.path(slot, extension)) {
            std::fs::remove_file(path).ok();
        }
    }

    /// The writes, the newest first, and each one's objects likewise.
    pub fn writes(&self) -> Vec<Vec<JournalSlot>> {
        let mut slots: BTreeSet<_> =
            self.memory().keys().filter(|slot| self.folders.contains(&slot.folder)).cloned().collect();
        for folder in &self.folders {
            slots.extend(names_in(self.folder(folder)).filter_map(|name| JournalSlot::of_file(folder, &name)));
        }
        let slots: Vec<_> = slots.into_iter().rev().collect();
        slots.chunk_by(|a, b| a.write == b.write).map(<[_]>::to_vec).collect()
    }

    /// What can be read of the writes, the newest first.
    pub fn records(&self) -> impl Iterator<Item = Arc<WriteRecord>> {
        self.writes().into_iter().flatten().filter_map(|slot| Some(self.load(&slot).ok()?.record))
    }

    pub fn discard_oldest(&self) {
        // What is filed by address may be another cluster's.
        for slot in self.writes().iter().skip(MAX_WRITES).flatten().filter(|slot| slot.folder == self.home) {
            self.discard(slot);
        }
    }

    pub fn load(&self, slot: &JournalSlot) -> anyhow::Result<JournalEntry> {
        if let Some(entry) = self.memory().get(slot) {
            return Ok(entry.clone());
        }
        let path = self.path(slot, "json").unwrap_or_default();
        let read = || {
            let entry: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            anyhow::ensure!(
                entry["version"].as_u64().is_some_and(|version| (1..=VERSION).contains(&version)),
                "it is of version {}, and this program reads up to {VERSION}",
                entry["version"]
            );
            Ok(JournalEntry::deserialize(entry)?)
        };
        read().map_err(|error: anyhow::Error| anyhow::anyhow!("cannot read {}: {error}", path.display()))
    }
}
