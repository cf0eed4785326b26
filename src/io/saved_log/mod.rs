//! A saved log or audit log, however it was packed and exported, as the lines that were written, oldest first.
//!
//! `forms` cuts a file into lines or rows, `envelope` takes off what collectors put around each, and `order` sorts them.

mod envelope;
mod forms;
mod managed_audit;
mod order;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Chain, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use forms::LogForm;
use order::LineSpool;

/// How much of a file's start tells its form.
const HEAD: usize = 512 << 10;
/// How much of a stream is looked at to tell its order. It cannot be read twice.
const LOOK_AHEAD: usize = 64 << 20;
/// The most of a file that is not plain and in order. One that is, is read as it comes, and has no limit.
const MAX_EXPORT: u64 = 2 << 30;

const GZIP: &[u8] = b"\x1f\x8b";
/// Where each has its mark, the mark, and what it is.
const PACKED: [(usize, &[u8], &str); 5] = [
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar", "a tar archive"),
    (0, b"\xfd7zXZ\0", "compressed with xz"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (4, b"1AY&SY", "compressed with bzip2"),
];

/// A plain file that is in order from its start to its end is read as it is.
pub fn open(mut file: File) -> io::Result<Box<dyn Read>> {
    if !file.metadata()?.is_file() {
        return read(file);
    }
    let is_kept = order::is_kept(&mut file)?;
    let input = with_head(file, HEAD)?;
    // Its order is only seen once it is unpacked or decoded.
    if head(&input).starts_with(GZIP) || Encoding::for_bom(head(&input)).is_some() {
        return read(input);
    }
    let (form, input) = text(input)?;
    if form == LogForm::Plain && is_kept { Ok(Box::new(input)) } else { rewritten(form, input) }
}

pub fn read<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let input = with_head(input, GZIP.len())?;
    let input: Box<dyn Read> =
        if head(&input) == GZIP { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let (form, input) = text(input)?;
    if form != LogForm::Plain {
        return rewritten(form, input);
    }
    let input = with_head(input, LOOK_AHEAD)?;
    if order::is_kept(&mut Cursor::new(head(&input)))? { Ok(Box::new(input)) } else { rewritten(form, input) }
}

/// In UTF-8.
fn text(input: impl Read) -> io::Result<(LogForm, impl Read)> {
    let input = with_head(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input), HEAD)?;
    ensure_text(head(&input))?;
    Ok((LogForm::of(&String::from_utf8_lossy(head(&input)))?, input))
}

fn rewritten(form: LogForm, input: impl Read) -> io::Result<Box<dyn Read>> {
    let (mut spool, mut input) = (LineSpool::new(), input.take(MAX_EXPORT));
    let read = form.each_line(&mut input, &mut |line| spool.push(line));
    if input.limit() == 0 {
        return Err(too_long(&format!("{} GiB", MAX_EXPORT >> 30)));
    }
    read?;
    Ok(Box::new(spool.oldest_first()?))
}

fn with_head<R: Read>(mut input: R, length: usize) -> io::Result<Chain<Cursor<Vec<u8>>, R>> {
    let mut head = Vec::with_capacity(length);
    input.by_ref().take(length as u64).read_to_end(&mut head)?;
    Ok(Cursor::new(head).chain(input))
}

fn head<R>(input: &Chain<Cursor<Vec<u8>>, R>) -> &[u8] {
    input.get_ref().0.get_ref()
}

/// Anything else would read as a log with nothing wrong in it.
fn ensure_text(head: &[u8]) -> io::Result<()> {
    if let Some((.., what)) = PACKED.iter().find(|(at, mark, _)| head.get(*at..at + mark.len()) == Some(mark)) {
        return Err(io::Error::other(format!("it is {what}: unpack it, and pass the log itself")));
    }
    // A log that was rotated by truncation starts with zeros.
    let start: Vec<u8> = head.iter().copied().skip_while(|byte| *byte == 0).take(4096).collect();
    if String::from_utf8_lossy(&start).matches(['\0', '\u{fffd}']).count() > start.len() / 4 {
        return Err(io::Error::other("it is not text in UTF-8, or in UTF-16 with a byte order mark"));
    }
    Ok(())
}

fn too_long(limit: &str) -> io::Error {
    io::Error::other(format!("it must be unwrapped or sorted, and has more than {limit}: export a shorter time"))
}
