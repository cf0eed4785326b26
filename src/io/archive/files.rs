//! The files in a folder or an archive, and in the archives that those hold, as streams. Nothing is written to disk.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use super::packing::{Allowance, Packing, Peeked};

/// How many layers of packing may lie on a file. A `.tar.gz` in a `.zip` has three.
const MAX_LAYERS: usize = 8;
/// A zip's index is at its end, so one that is no file on disk is held in memory.
const MAX_HELD_ZIP: u64 = 512 << 20;

/// How much of a file is of use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Want {
    Nothing,
    Whole,
    /// At least this many bytes from its end.
    Tail(u64),
}

/// A `path` is a file's folders and name, from the top of what was opened. It is empty for that itself.
pub(super) trait Visitor {
    fn wants(&self, path: &[String]) -> Want;
    /// An error of the kind `FileTooLarge` ends the walk.
    fn visit(&mut self, path: &[String], content: Peeked) -> io::Result<()>;
    fn leave_out(&mut self, path: &[String], cause: String);
    /// A link that leads out of the folder, and is not followed.
    fn pass_link(&mut self, path: &[String]);
}

pub(super) struct Walk<'a> {
    pub visitor: &'a mut dyn Visitor,
    pub allowance: &'a Allowance,
}

impl Walk<'_> {
    pub fn folder(&mut self, root: &Path) -> io::Result<()> {
        // The root's own name is part of the layout when it is one namespace's folder.
        let root = root.canonicalize()?;
        let name = |path: &Path| {
            let inner = root.parent().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path);
            within(&[], &inner.to_string_lossy())
        };
        for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let path = name(entry.path());
                    self.member(&path, |walk| walk.file(&path, File::open(entry.path())?))?;
                }
                Ok(entry) if entry.path_is_symlink() => {
                    if !entry.path().canonicalize().is_ok_and(|target| target.starts_with(&root)) {
                        self.visitor.pass_link(&name(entry.path()));
                    }
                }
                Ok(_) => {}
                Err(error) if error.depth() == 0 => return Err(error.into()),
                Err(error) => self.visitor.leave_out(&name(error.path().unwrap_or(&root)), error.to_string()),
            }
        }
        Ok(())
    }

    /// A regular file, in which it can skip.
    pub fn file(&mut self, path: &[String], mut file: File) -> io::Result<()> {
        let size = file.metadata()?.len();
        let packing = Packing::of(Peeked::new(&file).head());
        let start = match self.visitor.wants(path) {
            Want::Tail(length) if packing == Packing::Plain => size.saturating_sub(length),
            _ => 0,
        };
        file.seek(SeekFrom::Start(start))?;
        if packing != Packing::Plain {
            self.allowance.raise_for(size);
        }
        match packing {
            Packing::Zip => self.zip(path, BufReader::new(file), 1),
            _ => self.stream(path, Peeked::new(file), 0),
        }
    }

    pub fn stream(&mut self, path: &[String], content: Peeked, layers: usize) -> io::Result<()> {
        match Packing::of(content.head()) {
            Packing::Plain => self.visitor.visit(path, content),
            Packing::Other(name) => Err(io::Error::other(format!("it is packed with {name}: unpack it first"))),
            _ if layers == MAX_LAYERS => {
                Err(io::Error::other(format!("it is packed more than {MAX_LAYERS} times over")))
            }
            Packing::Gzip | Packing::Xz => self.stream(path, content.decompressed(self.allowance), layers + 1),
            Packing::Tar => self.tar(path, content, layers + 1),
            Packing::Zip => {
                let mut bytes = Vec::new();
                if content.take(MAX_HELD_ZIP + 1).read_to_end(&mut bytes)? as u64 > MAX_HELD_ZIP {
                    let size = MAX_HELD_ZIP >> 20;
                    return Err(io::Error::other(format!(
                        "it is a zip of over {size} MiB: open it as a file of its own"
                    )));
                }
                self.zip(path, Cursor::new(bytes), layers + 1)
            }
        }
    }

    fn tar(&mut self, archive: &[String], content: Peeked, layers: usize) -> io::Result<()> {
        let mut tar = tar::Archive::new(BufReader::new(content));
        // Another archive may follow the end of the first.
        tar.set_ignore_zeros(true);
        for entry in tar.entries()? {
            let entry = entry?;
            self.allowance.after(entry.size())?;
            if entry.header().entry_type().is_file() {
                let path = within(archive, &String::from_utf8_lossy(&entry.path_bytes()));
                self.member(&path, |walk| walk.stream(&path, Peeked::new(entry), layers))?;
            }
        }
        // The checksum of gzip or xz comes last.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop)
    }

    fn zip(&mut self, archive: &[String], content: impl Read + Seek, layers: usize) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(content)?;
        self.allowance.after(zip.decompressed_size().map_or(0, |size| size.try_into().unwrap_or(u64::MAX)))?;
        let allowance = self.allowance;
        for index in 0..zip.len() {
            let path = within(archive, &zip.name_for_index(index).transpose()?.unwrap_or_default());
            self.member(&path, |walk| match zip.by_index(index)? {
                entry if entry.is_file() => walk.stream(&path, Peeked::new(allowance.meter(entry)), layers),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    /// One file of many. If it cannot be read, the others still are.
    fn member(&mut self, path: &[String], read: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        if self.visitor.wants(path) == Want::Nothing {
            return Ok(());
        }
        match read(self) {
            Err(error) if error.kind() != ErrorKind::FileTooLarge => self.visitor.leave_out(path, error.to_string()),
            other => other?,
        }
        Ok(())
    }
}

/// Zips from Windows may have backslashes.
fn within(archive: &[String], name: &str) -> Vec<String> {
    let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "." | ".."));
    archive.iter().cloned().chain(parts.map(String::from)).collect()
}
