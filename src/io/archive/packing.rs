//! How a file is packed, by its first bytes, and how much it may unpack to.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

/// What any input may unpack to.
pub(super) const MAX_UNPACKED: u64 = 2 << 30;
/// A dump may unpack to so many times its size on top of that. A bomb packs far better.
const MAX_RATIO: u64 = 100;
/// Four times what `xz -9` needs.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;
const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Gzip,
    Xz,
    Tar,
    Zip,
    /// One that is known by name, and is not read.
    Other(&'static str),
}

impl Packing {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Other("zstd"),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Other("bzip2"),
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::Other("7-Zip"),
            [b'R', b'a', b'r', b'!', 0x1a, ..] => Self::Other("RAR"),
            _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => Self::Tar,
            _ => Self::Plain,
        }
    }
}

/// The bytes that may still be unpacked, by all layers together.
pub(super) struct Allowance(Cell<u64>);

impl Allowance {
    pub fn new() -> Self {
        Self(Cell::new(MAX_UNPACKED))
    }

    /// For a file on disk of this size.
    pub fn raise_for(&self, size: u64) {
        self.0.set(self.0.get().saturating_add(size.saturating_mul(MAX_RATIO)));
    }

    /// What would be left after so many bytes. Archives state sizes, so most bombs are refused unread.
    pub fn after(&self, size: u64) -> io::Result<u64> {
        self.0.get().checked_sub(size).ok_or_else(|| {
            let limit =
                format!("it unpacks to more than {} GiB, and over {MAX_RATIO} times its size", MAX_UNPACKED >> 30);
            io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("{limit}; if you trust it, unpack it and open the folder"),
            )
        })
    }

    pub fn meter(&self, inner: impl Read) -> impl Read {
        Metered { inner, allowance: self }
    }
}

struct Metered<'a, R> {
    inner: R,
    allowance: &'a Allowance,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.allowance.0.set(self.allowance.after(count as u64)?);
        Ok(count)
    }
}

/// A stream whose first bytes have been looked at. Reading starts with them.
pub(super) struct Peeked<'a> {
    head: Cursor<Vec<u8>>,
    /// What looking ahead met. It comes after the head, since what is cut off is read up to the cut.
    error: Option<io::Error>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Peeked<'a> {
    pub fn new(mut input: impl Read + 'a) -> Self {
        let mut head = Vec::new();
        let error = input.by_ref().take(HEAD_BYTES).read_to_end(&mut head).err();
        Self { head: Cursor::new(head), error, rest: Box::new(input) }
    }

    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Whether it broke off within its first bytes.
    pub fn is_broken(&self) -> bool {
        self.error.is_some()
    }

    /// Takes off one layer of gzip or xz, if there is one.
    pub fn decompressed(self, allowance: &'a Allowance) -> Self {
        match Packing::of(self.head()) {
            Packing::Gzip => Self::new(allowance.meter(MultiGzDecoder::new(BufReader::new(self)))),
            Packing::Xz => {
                Self::new(allowance.meter(XzReader::new_mem_limit(BufReader::new(self), true, MAX_XZ_MEMORY_KIB)))
            }
            _ => self,
        }
    }
}

impl Read for Peeked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self.error.take().map_or_else(|| self.rest.read(buffer), Err),
            count => Ok(count),
        }
    }
}
