//! Puts a log's lines in the order in which they were written.

use std::io::{self, BufWriter, Cursor, Read, Seek, SeekFrom, Write};

use jiff::Timestamp;
use tempfile::SpooledTempFile;

use super::envelope::SavedLine;
use super::too_long;
use crate::analysis::logs::{Level, LogRecord, LogTime};
use crate::model::text::Pattern;

/// More text than this waits in a file that has no name.
const IN_MEMORY: usize = 16 << 20;
const MAX_LINES: usize = 10_000_000;
/// So many places in a log, and lines at each, tell whether it is in order.
const PLACES: u64 = 64;
const PLACE_BYTES: u64 = 64 << 10;
const LINES_EACH: usize = 64;
/// Threads that log at once may be this many nanoseconds out of order.
const JITTER: i64 = 2_000_000_000;

/// What is known of a line while its text waits. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
struct LineFacts {
    start: u64,
    length: u32,
    /// The collector's time, and the program's.
    received: Option<i64>,
    own: Option<i64>,
    own_has_zone: bool,
    shows_received: bool,
    level: Option<Level>,
    is_indented: bool,
    is_partial: bool,
}

/// One of the times that a line may have. Two of a different sort cannot be compared.
type LineClock = fn(&LineFacts) -> Option<i64>;

const RECEIVED: LineClock = |line| line.received;
/// For logs that were joined, of which only some have a collector's times.
const EITHER: LineClock = |line| line.received.or(line.own);
const WITH_ZONE: LineClock = |line| line.own.filter(|_| line.own_has_zone);
const WITHOUT_ZONE: LineClock = |line| line.own.filter(|_| !line.own_has_zone);

impl LineFacts {
    fn of(record: LogRecord<'_>, collected: Option<LogTime>, now: Timestamp) -> Self {
        static AUDITED: Pattern = Pattern::new(r#""stageTimestamp": ?"(?<time>[^"]+)""#);
        let audited = AUDITED.first(record.text).and_then(|found| LogTime::parse(found.get("time")?));
        let own = audited.or_else(|| if record.is_indented() { None } else { record.own_time(now) });
        let received = audited.or(record.received().map(LogTime::exact)).or(collected);
        let nanoseconds = |time: Option<LogTime>| time?.at.as_nanosecond().try_into().ok();
        Self {
            received: nanoseconds(received),
            own: nanoseconds(own),
            own_has_zone: own.is_some_and(|time| time.zone.is_some()),
            shows_received: received.is_some_and(|time| time.zone.is_some()),
            ..Self::default()
        }
    }
}

/// Each change of time from one line to the next.
fn steps(lines: &[LineFacts], clock: LineClock) -> impl Iterator<Item = i64> {
    let times = lines.iter().filter_map(clock);
    times.clone().zip(times.skip(1)).map(|(before, after)| after.saturating_sub(before)).filter(|step| *step != 0)
}

/// The clock that tells the most, and whether it is the collector's, which every line has.
fn best_clock(lines: &[LineFacts]) -> (LineClock, bool) {
    let is_mixed = lines.iter().any(|line| line.received.is_none() && line.own.is_some());
    match [RECEIVED, WITH_ZONE, WITHOUT_ZONE].map(|clock| steps(lines, clock).count()) {
        [received, ..] if received > 0 && is_mixed => (EITHER, false),
        [received, ..] if received > 0 => (RECEIVED, true),
        [_, with, without] => (if with >= without { WITH_ZONE } else { WITHOUT_ZONE }, false),
    }
}

fn is_newest_first(lines: &[LineFacts], clock: LineClock) -> bool {
    steps(lines, clock).map(i64::signum).sum::<i64>() < 0
}

/// Whether a plain log is in order, by samples from its start to its end. It is left at its start.
pub(super) fn is_kept(log: &mut (impl Read + Seek)) -> io::Result<bool> {
    let (size, now) = (log.seek(SeekFrom::End(0))?, Timestamp::now());
    let places = size.div_ceil(PLACE_BYTES).min(PLACES);
    let (mut lines, mut bytes) = (Vec::new(), Vec::new());
    for end in (1..=places).map(|place| size * place / places) {
        let start = log.seek(SeekFrom::Start(end - (size / places).min(PLACE_BYTES)))?;
        bytes.clear();
        log.by_ref().take(end - start).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        // A place may start and end within a line.
        let whole =
            text.split_inclusive('\n').skip(usize::from(start > 0)).filter(|line| line.ends_with('\n') || end == size);
        let records: Vec<_> =
            whole.map(|line| LogRecord::of_line(line.trim_end())).filter(|it| !it.is_indented()).collect();
        let sample = records.chunks(records.len() / LINES_EACH + 1).filter_map(<[_]>::last);
        lines.extend(sample.map(|record| LineFacts::of(*record, None, now)));
    }
    log.rewind()?;
    let (clock, _) = best_clock(&lines);
    Ok(!is_newest_first(&lines, clock) && steps(&lines, clock).all(|step| step > -JITTER))
}

/// In a log that is newest first, whether the lines of each record are too.
fn is_upside_down(lines: &[LineFacts]) -> bool {
    let gravity = |line: &LineFacts| match line.level {
        Some(Level::Error) => 4,
        Some(Level::Warning) => 2,
        _ => 0,
    };
    // A trace follows an error or a warning, and it starts at the margin more often than it ends there.
    let as_start = |head: &LineFacts, trace: &LineFacts| match (head.own, trace.own) {
        (Some(_), None) => gravity(head) - i64::from(trace.is_indented),
        _ => 0,
    };
    let pairs = lines.iter().zip(lines.iter().skip(1));
    pairs.map(|(upper, lower)| as_start(lower, upper) - as_start(upper, lower)).sum::<i64>() >= 0
}

fn sorted(mut lines: Vec<LineFacts>) -> Vec<LineFacts> {
    let (clock, is_collectors) = best_clock(&lines);
    let is_reversed = is_newest_first(&lines, clock);
    let by_line = is_reversed && !is_collectors && is_upside_down(&lines);
    if by_line {
        lines.reverse();
    }
    let mut records: Vec<_> = lines.chunk_by(|_, next| clock(next).is_none()).collect();
    if is_reversed && !by_line {
        records.reverse();
    }
    records.sort_by_key(|record| record.first().and_then(clock));
    records.concat()
}

pub(super) struct LineSpool {
    texts: BufWriter<SpooledTempFile>,
    written: u64,
    lines: Vec<LineFacts>,
    has_own_times: bool,
    now: Timestamp,
}

impl LineSpool {
    pub fn new() -> Self {
        let texts = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
        Self { texts, written: 0, lines: Vec::new(), has_own_times: false, now: Timestamp::now() }
    }

    pub fn push(&mut self, line: SavedLine<'_>) -> io::Result<()> {
        if self.lines.len() == MAX_LINES {
            return Err(too_long(&format!("{MAX_LINES} lines")));
        }
        let record = LogRecord::of_line(line.text.trim_end_matches(['\r', '\n']));
        let facts = LineFacts::of(record, line.time, self.now);
        self.has_own_times |= facts.own.is_some();
        self.lines.push(LineFacts {
            start: self.written,
            length: record.text.len().try_into().map_err(io::Error::other)?,
            // A viewer's time with no zone may be that of the admin's desk.
            shows_received: facts.shows_received || !self.has_own_times,
            level: facts.own.filter(|_| facts.received.is_none()).and_then(|_| record.level()),
            is_indented: record.text.starts_with([' ', '\t']),
            is_partial: line.is_partial,
            ..facts
        });
        self.written += record.text.len() as u64;
        self.texts.write_all(record.text.as_bytes())
    }

    /// As `kubectl logs --timestamps` would give them.
    pub fn oldest_first(self) -> io::Result<impl Read> {
        if self.lines.is_empty() {
            return Err(io::Error::other("it is an export that has no lines"));
        }
        let (texts, lines) = (self.texts.into_inner()?, sorted(self.lines).into_iter());
        Ok(SortedLines { texts, lines, ready: Cursor::default() })
    }
}

struct SortedLines {
    texts: SpooledTempFile,
    lines: std::vec::IntoIter<LineFacts>,
    ready: Cursor<Vec<u8>>,
}

impl SortedLines {
    /// The next line with its time and all its parts, or nothing at the end.
    fn next(&mut self) -> io::Result<Vec<u8>> {
        let Some(first) = self.lines.as_slice().first() else { return Ok(Vec::new()) };
        let received = first.received.filter(|_| first.shows_received);
        let received = received.and_then(|time| Timestamp::from_nanosecond(time.into()).ok());
        let mut text = received.map(|time| format!("{time:.9} ")).unwrap_or_default().into_bytes();
        for part in self.lines.by_ref() {
            text.reserve(part.length as usize + 1);
            self.texts.seek(SeekFrom::Start(part.start))?;
            Read::by_ref(&mut self.texts).take(part.length.into()).read_to_end(&mut text)?;
            if !part.is_partial {
                break;
            }
        }
        text.push(b'\n');
        Ok(text)
    }
}

impl Read for SortedLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.position() == self.ready.get_ref().len() as u64 {
            self.ready = Cursor::new(self.next()?);
        }
        self.ready.read(buffer)
    }
}
