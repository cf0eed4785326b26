//! A file's text a line at a time, and a long line in parts, with line ends and redactions made uniform.

use std::io::{self, BufRead, Read};

use super::redaction::Redactor;
use crate::io::archive::MAX_PIECE;

const LONGEST_PART: u64 = 64 << 10;

pub(super) struct Lines<'a> {
    input: &'a mut dyn BufRead,
    redactor: Redactor,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    used: usize,
    /// The number of the line that the buffer ends in.
    pub number: usize,
    /// False for the later parts of a long line.
    pub is_at_start: bool,
    /// The bytes read since [`Self::end_piece`].
    piece: u64,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a mut dyn BufRead, redactor: Redactor) -> io::Result<Self> {
        let mut lines = Self { input, redactor, buffer: Vec::new(), used: 0, number: 0, is_at_start: true, piece: 0 };
        lines.advance()?;
        Ok(lines)
    }

    /// Empty only at the end.
    pub fn text(&self) -> &[u8] {
        self.buffer.split_at(self.used).1
    }

    pub fn advance(&mut self) -> io::Result<()> {
        self.is_at_start = self.buffer.last().is_none_or(|last| *last == b'\n');
        self.buffer.clear();
        self.used = 0;
        self.number += usize::from(self.is_at_start);
        self.read()?;
        // Each of several files that were joined may have had one.
        if self.buffer.starts_with("\u{feff}".as_bytes()) {
            self.skip("\u{feff}".len())?;
        }
        Ok(())
    }

    /// Passes over the start of the text. What is left counts as a line.
    pub fn skip(&mut self, length: usize) -> io::Result<()> {
        self.used += length;
        self.is_at_start = true;
        if self.text().is_empty() { self.advance() } else { Ok(()) }
    }

    /// Adds the next line to the text. False at the end.
    pub fn extend(&mut self) -> io::Result<bool> {
        self.number += usize::from(self.buffer.ends_with(b"\n"));
        self.read()
    }

    /// Says that nothing of what was read so far is held any longer.
    pub fn end_piece(&mut self) {
        self.piece = 0;
    }

    fn read(&mut self) -> io::Result<bool> {
        let start = self.buffer.len();
        let length = self.input.take(LONGEST_PART).read_until(b'\n', &mut self.buffer)?;
        if length as u64 == LONGEST_PART {
            while Redactor::may_end_within_mark(&self.buffer) && self.input.take(1).read_to_end(&mut self.buffer)? > 0 {
            }
        }
        if self.buffer.ends_with(b"\r\n") {
            self.buffer.remove(self.buffer.len() - 2);
        }
        if let Some(masked) = self.redactor.masked(self.buffer.split_at(start).1) {
            self.buffer.splice(start.., masked);
        }
        self.piece += length as u64;
        if self.piece > MAX_PIECE {
            let (line, size) = (self.number, MAX_PIECE >> 20);
            return Err(io::Error::other(format!("line {line}: a document or an object is larger than {size} MiB")));
        }
        Ok(length > 0)
    }
}
