//! The files in a folder or a tar archive, within limits that a bomb meets quickly. Nothing is written to disk.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use flate2::bufread::MultiGzDecoder;

/// The most that one file or archive may unpack to.
pub(super) const MAX_UNPACKED: u64 = 2 << 30;
/// The largest file of objects.
pub(super) const MAX_FILE: u64 = 256 << 20;

/// How much of a file is of use.
#[derive(Clone, Copy)]
pub(super) enum Want {
    Nothing,
    Whole,
    /// This many bytes from its end.
    Tail(u64),
}

pub(super) trait Visitor {
    /// `path` is the file's folders and name, from the top of the folder or archive.
    fn wants(&self, path: &[String]) -> Want;
    fn visit(&mut self, path: &[String], content: io::Result<Vec<u8>>);
}

/// Takes off the gzip layer, if there is one. Gives the first bytes, and a reader of all of them.
pub(super) fn unpack<'a>(mut input: impl BufRead + 'a) -> io::Result<(Vec<u8>, impl Read + 'a)> {
    let is_gzip = input.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let inner: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let mut content = Limited { inner, left: MAX_UNPACKED };
    let mut head = Vec::new();
    // A recording that was cut off may end within its first bytes, and its reader deals with that.
    let rest = content.by_ref().take(512).read_to_end(&mut head).err();
    Ok((head.clone(), VecDeque::from(head).chain(Pending(rest)).chain(content)))
}

/// An error that was met while looking ahead.
struct Pending(Option<io::Error>);

impl Read for Pending {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

struct Limited<R> {
    inner: R,
    left: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(too_much)?;
        Ok(count)
    }
}

fn too_much() -> io::Error {
    let advice = "if you trust it, unpack it and open the folder";
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it unpacks to more than {} GiB; {advice}", MAX_UNPACKED >> 30))
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MiB", MAX_FILE >> 20))
}

pub(super) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

pub(super) fn read_whole(content: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE { Err(too_large()) } else { Ok(bytes) }
}

/// How many bytes to pass over, or `None` for a file that is not wanted.
fn offset(want: Want, size: u64) -> Option<io::Result<u64>> {
    match want {
        Want::Nothing => None,
        Want::Whole if size > MAX_FILE => Some(Err(too_large())),
        Want::Whole => Some(Ok(0)),
        Want::Tail(length) => Some(Ok(size.saturating_sub(length))),
    }
}

fn segments(path: &Path) -> Vec<String> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    names.map(|part| part.as_os_str().to_string_lossy().into_owned()).collect()
}

/// Links are not followed: one in an unpacked archive could point anywhere.
pub(super) fn walk_folder(root: &Path, visitor: &mut dyn Visitor) -> io::Result<()> {
    // The root's own name is part of the layout when it is one namespace's folder.
    let root = root.canonicalize()?;
    let name = |path: &Path| segments(root.parent().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path));
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) if metadata.is_file() => {
                let path = name(entry.path());
                let read = |offset| {
                    let mut file = std::fs::File::open(entry.path())?;
                    file.seek(SeekFrom::Start(offset))?;
                    read_whole(file)
                };
                if let Some(offset) = offset(visitor.wants(&path), metadata.len()) {
                    visitor.visit(&path, offset.and_then(read));
                }
            }
            Ok(_) => {}
            Err(error) if error.depth() == 0 => return Err(error.into()),
            Err(error) => visitor.visit(&name(error.path().unwrap_or(&root)), Err(error.into())),
        }
    }
    Ok(())
}

pub(super) fn walk_tar(content: impl Read, visitor: &mut dyn Visitor) -> io::Result<()> {
    let mut declared = 0u64;
    for entry in tar::Archive::new(content).entries()? {
        let mut entry = entry?;
        // Headers state sizes, so most bombs are refused before anything is unpacked.
        declared = declared.saturating_add(entry.size());
        if declared > MAX_UNPACKED {
            return Err(too_much());
        }
        let path = segments(&entry.path()?);
        let want = if entry.header().entry_type().is_file() { visitor.wants(&path) } else { Want::Nothing };
        match offset(want, entry.size()) {
            Some(Ok(offset)) => {
                io::copy(&mut entry.by_ref().take(offset), &mut io::sink())?;
                visitor.visit(&path, Ok(read_whole(entry)?));
            }
            Some(Err(error)) => visitor.visit(&path, Err(error)),
            None => {}
        }
    }
    Ok(())
}
