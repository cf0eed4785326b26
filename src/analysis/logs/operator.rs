//! Folds an operator's log into its refusals and its other errors.
//!
//! A failing operator repeats itself, so each record is understood once: one that differs from a
//! known record only in its times and ids has the same meaning.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::folds::{ErrorWords, Fold, Folds, MAX_KNOWN};
use super::record::{FRAME, Success};
use super::time::{LogClock, RecordHead};
use super::{Digest, LogRecord, LogTime, Logged, records, tells_a_reason};
use crate::analysis::store::{Gap, LogSource, View};
use crate::model::refusal::{Named, Refusal, Unescaped};
use crate::model::text::{Pattern, shortened};

/// An operator's "finished" within this time of an error is the end of the failed attempt.
const SAME_ATTEMPT: SignedDuration = SignedDuration::from_secs(2);

enum Meaning {
    Refused(Vec<usize>),
    Failed(usize),
    Remarked(usize),
    Succeeded(Box<Named>, Success),
    /// Only this step has succeeded.
    Stepped(Box<Named>, String),
    Nothing,
}

#[derive(Default)]
struct LastRecords {
    first: Option<LogTime>,
    last: RecordHead,
    /// The latest record since then that only says that a reconcile ended.
    ended: RecordHead,
}

impl<Said: ErrorWords> Folds<Said, LastRecords> {
    fn repeat(&mut self, index: usize, number: usize, record: LogRecord<'_>, now: Timestamp) {
        if let Some(fold) = self.get_mut(index) {
            if fold.logged.count == 0 {
                fold.extra.first = record.time(now);
            }
            fold.repeat(number);
            fold.extra.last.keep(record);
            fold.extra.ended = RecordHead::default();
        }
    }

    fn succeed(&mut self, resource: &Named, success: Success, record: LogRecord<'_>) {
        self.of_resource(resource, |fold| match success {
            Success::Stated => fold.logged.recovered = true,
            Success::Ended => fold.extra.ended.keep(record),
        });
    }

    fn finish_step(&mut self, resource: &Named, step: &str) {
        self.of_resource(resource, |fold| fold.logged.recovered |= fold.logged.context.contains(step));
    }

    fn dated(self, clock: &LogClock) -> Vec<Logged<Said>> {
        let zone = clock.zone();
        let time = |record: &RecordHead| Some(record.time(clock.now)?.in_zone(zone));
        self.finish(|Fold { logged, extra, .. }| {
            let (first, last) = (extra.first.map(|first| first.in_zone(zone)), time(&extra.last));
            let ended_later =
                last.zip(time(&extra.ended)).is_some_and(|(last, ended)| last.duration_until(ended) > SAME_ATTEMPT);
            Logged { first, last, recovered: logged.recovered || ended_later, ..logged }
        })
    }
}

#[derive(Default)]
struct LogReader {
    refusals: Folds<Refusal, LastRecords>,
    errors: Folds<String, LastRecords>,
    remarks: Folds<String, LastRecords>,
    known: HashMap<u64, Meaning>,
    signature: Vec<u8>,
    records: usize,
}

impl Digest {
    /// Reads an operator's log, or one pasted error. `now` supplies the year that klog leaves out.
    pub fn of_log(input: impl Read, now: Timestamp) -> io::Result<Self> {
        let (mut reader, mut clock) = (LogReader::default(), LogClock::new(now));
        records(input, |record| {
            clock.see(record);
            reader.take(record, now);
        })?;
        Ok(Self {
            forgotten: reader.refusals.forgotten,
            refusals: without_echoes(reader.refusals.dated(&clock)),
            remarks: reader.remarks.dated(&clock),
            errors: reader.errors.dated(&clock),
            records: reader.records,
            end: clock.end(),
            ..Self::default()
        })
    }

    /// A container's log, folded once for as long as it does not grow.
    pub fn of_container(view: &View, source: &LogSource) -> Result<Arc<Self>, Gap> {
        let log = view.log(source)?;
        let fold = || Self::of_log(log.chunks().collect::<String>().as_bytes(), view.now()).unwrap_or_default();
        Ok(view.memo((source, log.revision()), fold))
    }
}

impl LogReader {
    fn take(&mut self, record: LogRecord<'_>, now: Timestamp) {
        self.records += 1;
        let is_failing = !self.refusals.is_empty() || !self.errors.is_empty() || !self.remarks.is_empty();
        if !(record.may_be_error() || record.may_be_remark() || is_failing && record.may_be_success()) {
            return;
        }
        if self.refusals.make_room()
            || self.errors.make_room()
            || self.remarks.make_room()
            || self.known.len() >= MAX_KNOWN
        {
            self.known.clear();
        }
        without_times_and_ids(record.text.as_bytes(), &mut self.signature);
        let signature = self.known.hasher().hash_one(&self.signature);
        let learn = || understand(record, &mut self.refusals, &mut self.errors, &mut self.remarks);
        match self.known.entry(signature).or_insert_with(learn) {
            Meaning::Refused(indexes) => {
                indexes.iter().for_each(|index| self.refusals.repeat(*index, self.records, record, now))
            }
            Meaning::Failed(index) => self.errors.repeat(*index, self.records, record, now),
            Meaning::Remarked(index) => self.remarks.repeat(*index, self.records, record, now),
            Meaning::Stepped(resource, step) => {
                self.refusals.finish_step(resource, step);
                self.errors.finish_step(resource, step);
            }
            Meaning::Succeeded(resource, success) => {
                self.remarks.succeed(resource, *success, record);
                self.refusals.succeed(resource, *success, record);
                self.errors.succeed(resource, *success, record);
            }
            Meaning::Nothing => {}
        }
    }
}

fn understand(
    record: LogRecord<'_>,
    refusals: &mut Folds<Refusal, LastRecords>,
    errors: &mut Folds<String, LastRecords>,
    remarks: &mut Folds<String, LastRecords>,
) -> Meaning {
    let found = Refusal::find_all(record.text);
    if !found.is_empty() {
        let (about, level) = (record.about(), record.level());
        let context = Unescaped::new(&shortened(record.text, FRAME)).as_str().to_owned();
        let enter =
            |refusal| refusals.enter(Logged { level, ..Logged::new(refusal, about.clone(), context.clone(), None) });
        return Meaning::Refused(found.into_iter().map(enter).collect());
    }
    let about = record.about();
    let in_its_words = |about: Named| {
        let tags = record.tags(&about);
        Logged { level: record.level(), ..Logged::new(record.words(), about, tags, None) }
    };
    if record.is_error() {
        return Meaning::Failed(errors.enter(in_its_words(about)));
    }
    if about.name.is_some() {
        if let Some(success) = record.success() {
            return Meaning::Succeeded(Box::new(about), success);
        }
        if let Some(step) = record.finished_step() {
            return Meaning::Stepped(Box::new(about), step);
        }
    }
    // A count, as in `1 failed`, is no reason.
    static TALLY: Pattern = Pattern::new(r"\d (?:failed|skipped)");
    match record.may_be_remark().then(|| in_its_words(about)) {
        Some(remark) if tells_a_reason(&remark.said) && !TALLY.is_in(&remark.said) => {
            Meaning::Remarked(remarks.enter(remark))
        }
        _ => Meaning::Nothing,
    }
}

/// Some operators log each error twice, and only one of the two records says which resource it is about.
fn without_echoes(all: Vec<Logged>) -> Vec<Logged> {
    let telling = |seen: &Logged| match &seen.about.name {
        None => 0,
        name if *name == seen.said.object.name || seen.about.namespace.is_none() => 1,
        _ => 2,
    };
    let mut alike: HashMap<_, Vec<&Logged>> = HashMap::new();
    all.iter().for_each(|seen| alike.entry((&seen.said.cause, &seen.said.object.name)).or_default().push(seen));
    let is_echo = |seen: &Logged| {
        let says_more = |other: &&Logged| {
            let apart = seen.last.zip(other.last).map(|(one, other)| one.duration_until(other).abs());
            telling(other) > telling(seen)
                && other.said.object.agrees_with(&seen.said.object)
                && apart.is_some_and(|apart| apart <= SAME_ATTEMPT)
        };
        telling(seen) < 2
            && alike.get(&(&seen.said.cause, &seen.said.object.name)).is_some_and(|all| all.iter().any(says_more))
    };
    let echoes: Vec<_> = all.iter().map(is_echo).collect();
    all.into_iter().zip(echoes).filter(|(_, is_echo)| !is_echo).map(|(seen, _)| seen).collect()
}

/// Copies a record without its numbers and ids. Those in names, such as `orders-0`, stay, and so do
/// a level and single digits, as in `0 failed`.
fn without_times_and_ids(mut rest: &[u8], kept: &mut Vec<u8>) {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let in_id =
        |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b'-' | b'T' | b'Z' | b'I' | b'W' | b'x' | b'm' | b's');
    kept.clear();
    while let Some(digit) = first_digit(rest) {
        let (before, after) = rest.split_at(digit);
        let (before, word) = rest.split_at(digit - before.iter().rev().take_while(|byte| in_word(byte)).count());
        let (word, after) =
            word.split_at(word.len() - after.len() + after.iter().take_while(|byte| in_word(byte)).count());
        kept.extend_from_slice(before);
        let is_id = word.iter().all(in_id)
            && (word.len() >= 16 || word.first().is_some_and(|first| !first.is_ascii_lowercase()));
        let is_name = || {
            before.ends_with(b"/")
                || before.ends_with(b"level\":")
                || before.ends_with(b" \\\"")
                || before.ends_with(b"name\":\"")
                || before.ends_with(b"name\": \"")
        };
        if !is_id || word.len() == 1 || is_name() {
            kept.extend_from_slice(word);
        }
        rest = after;
    }
    kept.extend_from_slice(rest);
}

fn first_digit(bytes: &[u8]) -> Option<usize> {
    // Testing whole blocks without stopping early lets the compiler use vector instructions.
    let clear = |block: &&[u8; 16]| !block.iter().fold(false, |found, byte| found | byte.is_ascii_digit());
    let skipped = bytes.as_chunks().0.iter().take_while(clear).count() * 16;
    Some(skipped + bytes.get(skipped..)?.iter().position(u8::is_ascii_digit)?)
}
