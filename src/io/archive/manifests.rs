//! Finding and reading the files that `-f`, `-R` and `-k` name.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::analysis::desired::ManifestFile;
use crate::model::yaml;

const EXTENSIONS: &[&str] = &["json", "yaml", "yml"];

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct ManifestArgs {
    /// A file or folder of manifests, or - for standard input
    #[arg(short, long, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    pub filename: Vec<PathBuf>,
    /// Read every subfolder of a folder. Without it, a write reads only the top level
    #[arg(short = 'R', long)]
    pub recursive: bool,
    /// A folder to build with `kubectl kustomize`
    #[arg(short, long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub kustomize: Option<PathBuf>,
    /// What `--chart` has rendered.
    #[arg(skip)]
    pub rendered: Vec<ManifestFile>,
    /// What came from standard input and pipes, which can be read only once.
    #[arg(skip)]
    streams: Arc<Mutex<HashMap<PathBuf, Arc<[u8]>>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManifestUse {
    /// Subfolders are read even without `-R`: an answer that missed a release's `crds/` would be wrong.
    Read,
    /// No more is read than kubectl would read.
    Write,
}

impl ManifestArgs {
    pub fn is_empty(&self) -> bool {
        self.filename.is_empty() && self.kustomize.is_none() && self.rendered.is_empty()
    }

    pub fn reads_stdin(&self) -> bool {
        self.filename.iter().any(|path| path == "-")
    }

    /// A path that was named and cannot be read is an error. A file found in a folder carries its own.
    pub fn load(&self, purpose: ManifestUse) -> anyhow::Result<Vec<ManifestFile>> {
        let mut files = self.rendered.clone();
        for path in &self.filename {
            let name = if path == "-" { "stdin".into() } else { path.to_string_lossy() };
            if name.starts_with("http://") || name.starts_with("https://") {
                bail!("-f takes files and folders, not URLs: download it, or pipe it to -f -");
            }
            if path.is_dir() && path != "-" {
                let before = files.len();
                files.extend(self.walk(path, purpose).into_iter().map(found));
                let advice =
                    if purpose == ManifestUse::Write && !self.recursive { "; -R reads its subfolders" } else { "" };
                ensure!(files.len() > before, "{name} has no .json, .yaml or .yml file{advice}");
            } else {
                let content = self.read_named(path).with_context(|| format!("cannot read {name}"))?;
                files.push(ManifestFile { name: name.into(), content: Ok(content), found: false, chart: None });
            }
        }
        files.extend(self.kustomize.as_deref().map(kustomize).transpose()?);
        Ok(files)
    }

    /// How many files in the named folders a reading command takes and a write does not.
    pub fn passed_over(&self) -> usize {
        let count = |purpose| self.filename.iter().map(|path| self.walk(path, purpose).len()).sum::<usize>();
        count(ManifestUse::Read).saturating_sub(count(ManifestUse::Write))
    }

    /// Changes when a file is changed, added or removed. It reads none of them. For `-k`, it sees
    /// the folder's own files and not its bases elsewhere.
    pub fn fingerprint(&self) -> u64 {
        let named = self.filename.iter().flat_map(|path| match path.is_dir() {
            true => self.walk(path, ManifestUse::Read).into_iter().flatten().map(DirEntry::into_path).collect(),
            false => vec![path.clone()],
        });
        let kustomized = self.kustomize.iter().flat_map(|folder| {
            WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| !is_aside(entry)).flatten()
        });
        let mut hasher = DefaultHasher::new();
        for path in named.chain(kustomized.map(DirEntry::into_path)) {
            if let Some(metadata) = path.metadata().ok().filter(std::fs::Metadata::is_file) {
                (path, metadata.len(), metadata.modified().ok()).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    fn read_named(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        if path != "-" && path.is_file() {
            return read(std::fs::File::open(path)?);
        }
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = streams.get(path) {
            return Ok(known.clone());
        }
        let content = if path == "-" { read(io::stdin().lock()) } else { read(std::fs::File::open(path)?) }?;
        streams.insert(path.to_owned(), content.clone());
        Ok(content)
    }

    fn walk(&self, folder: &Path, purpose: ManifestUse) -> Vec<walkdir::Result<DirEntry>> {
        let depth = if self.recursive || purpose == ManifestUse::Read { usize::MAX } else { 1 };
        let entries = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter();
        let entries = entries.filter_entry(|entry| self.recursive || !is_aside(entry));
        let mut entries: Vec<_> =
            entries.filter(|entry| entry.as_ref().map_or(true, |entry| is_manifest_file(entry, purpose))).collect();
        if !self.recursive {
            // Of two manifests for one object the later counts, and that must be the one that a write would read.
            entries.sort_by_key(|entry| entry.as_ref().is_ok_and(|entry| entry.depth() == 1));
        }
        entries
    }
}

/// A subfolder that is hidden, or holds a chart's templates, which are not YAML yet.
fn is_aside(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_templates = || name == "templates" && entry.path().with_file_name("Chart.yaml").exists();
    entry.depth() > 0 && entry.file_type().is_dir() && (name.starts_with('.') || is_templates())
}

fn is_manifest_file(entry: &DirEntry, purpose: ManifestUse) -> bool {
    // kubectl passes over `.YAML`.
    let is_known = |extension: &OsStr, known: &str| match purpose {
        ManifestUse::Read => extension.eq_ignore_ascii_case(known),
        ManifestUse::Write => extension == known,
    };
    let path = entry.path();
    // A dangling link is reported, but a pipe would block.
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| is_known(extension, known)))
        && (path.is_file() || !path.exists())
}

fn found(entry: walkdir::Result<DirEntry>) -> ManifestFile {
    let (name, content) = match entry {
        Ok(entry) => (entry.path().to_owned(), std::fs::File::open(entry.path()).and_then(read)),
        Err(error) => (error.path().map(Path::to_owned).unwrap_or_default(), Err(error.into())),
    };
    let content = content.map_err(|error| format!("cannot be read: {error}"));
    ManifestFile { name: name.to_string_lossy().into(), content, found: true, chart: None }
}

/// One byte past the limit is enough for the YAML reader to refuse it.
pub fn read(input: impl Read) -> io::Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    input.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

fn kustomize(folder: &Path) -> anyhow::Result<ManifestFile> {
    let name = folder.display();
    ensure!(folder.is_dir(), "-k takes a folder, and {name} is none");
    // kubectl tells its plugins where it is.
    let kubectl = std::env::var_os("KUBECTL_PATH").unwrap_or_else(|| "kubectl".into());
    let run = Command::new(kubectl).args(["kustomize", "--"]).arg(folder).stdin(Stdio::null()).output();
    let output = run.context("-k needs kubectl on PATH")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot build {name}: {}", complaint.trim().trim_start_matches("error: "));
    Ok(ManifestFile::new(&format!("kustomize {name}"), output.stdout))
}
