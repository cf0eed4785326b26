//! Writes a recording so that it can be read up to the last flush, whatever ends the process.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;

use super::{FORMAT, Header, Masked, Milestone, RecordedLine, Stamp, StoredEvent, VERSION};
use crate::analysis::store::StoreEvent;
use crate::io::archive::packing::MAX_UNPACKED;

/// Even at the server's 3 MiB limit for an object, a line of these stays far below what a reader takes.
const OBJECTS_PER_LINE: usize = 32;

pub struct Recorder<W: Write> {
    output: GzEncoder<W>,
    written: u64,
}

impl<W: Write> Recorder<W> {
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        #[derive(Serialize)]
        struct First<'a> {
            #[serde(flatten)]
            stamp: Stamp,
            #[serde(flatten)]
            header: &'a Header,
        }
        let mut recorder = Self { output: GzEncoder::new(output, Compression::default()), written: 0 };
        recorder.line(&First { stamp: Stamp { format: FORMAT.into(), version: VERSION }, header })?;
        recorder.output.flush()?;
        Ok(recorder)
    }

    pub fn event(&mut self, at: Timestamp, Masked(event): &Masked) -> io::Result<()> {
        match event {
            StoreEvent::Page { query, objects, first } if objects.len() > OBJECTS_PER_LINE => {
                objects.chunks(OBJECTS_PER_LINE).enumerate().try_for_each(|(index, part)| {
                    self.event(
                        at,
                        &Masked(StoreEvent::Page {
                            query: query.clone(),
                            objects: part.to_vec(),
                            first: *first && index == 0,
                        }),
                    )
                })
            }
            _ => self.line(&RecordedLine { at, event: Some(StoredEvent(event.clone())), mark: None }),
        }
    }

    /// Everything up to a mark is in the file when this returns.
    pub fn mark(&mut self, at: Timestamp, mark: Milestone) -> io::Result<()> {
        self.line(&RecordedLine { at, event: None, mark: Some(mark) })?;
        self.output.flush()
    }

    /// Whether it is time to finish, if the recording is to stay within what a reader takes.
    pub fn is_full(&self) -> bool {
        self.written > MAX_UNPACKED / 8 * 7
    }

    pub fn finish(mut self, at: Timestamp) -> io::Result<W> {
        self.mark(at, Milestone::End)?;
        self.output.finish()
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.written += line.len() as u64;
        self.output.write_all(&line)
    }
}
