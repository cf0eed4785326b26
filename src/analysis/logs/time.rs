//! When a record was written, though its log may not say in which zone.

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::LogRecord;
use super::record::{FRAME, KLOG};
use crate::model::text::{Pattern, shortened};

/// Every zone is a whole number of these from UTC.
const QUARTER_HOUR: i64 = 900;
/// How many seconds a runtime's or a collector's time may be from the record's own.
const LAG: i64 = 10;
/// How many seconds two records may be out of order.
const DISORDER: i64 = 120;
/// Reading the times of every pair of records would be most of the work.
const MAX_COMPARISONS: usize = 1024;

static TIME: Pattern = Pattern::new(
    r#"(?x)(?:^[^\d\n]{0,24}|(?i:\b(?:ts|time|timestamp|asctime|t))\\*"?[=:]\ ?\\*"?)(?:
      (?<year>\d{4})[-/](?<month>\d\d)[-/](?<day>\d\d)[T\ ](?<clock>\d\d:\d\d:\d\d)(?:[.,](?<fraction>\d{1,9}))?
      (?:(?<zone>Z|\ ?[+-]\d\d:?\d\d|[+-]\d\d\b)|(?<utc>\ (?:UTC|GMT)\b))?
    | (?<epoch>\d\.\d+e\+09|\d{10}(?:\.\d+|\d{3})?)\b )"#,
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogTime {
    /// Read as UTC if it has no zone.
    pub at: Timestamp,
    pub zone: Option<Offset>,
}

impl LogTime {
    pub fn exact(at: Timestamp) -> Self {
        Self { at, zone: Some(Offset::UTC) }
    }

    /// ISO 8601, or the seconds since 1970 in any unit down to nanoseconds.
    pub fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if matches!(whole.len(), 10 | 13 | 16 | 19) && whole.bytes().all(|byte| byte.is_ascii_digit()) {
            let nanoseconds = format!("{:0<19.19}", [whole, fraction].concat()).parse().ok()?;
            return Timestamp::from_nanosecond(nanoseconds).ok().map(Self::exact);
        }
        let pieces = Pieces::parse(text).ok()?;
        let zone = pieces.to_numeric_offset();
        let at = zone.unwrap_or(Offset::UTC).to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?;
        Some(Self { at, zone })
    }

    /// The moment that it is, in a log whose times without a zone are this far ahead of UTC.
    pub(super) fn in_zone(self, ahead: SignedDuration) -> Timestamp {
        if self.zone.is_some() { self.at } else { self.at.checked_sub(ahead).unwrap_or(self.at) }
    }
}

impl LogRecord<'_> {
    /// When it was written. `now` supplies the year that klog leaves out.
    pub fn time(&self, now: Timestamp) -> Option<LogTime> {
        let Some(received) = self.received() else { return self.own_time(now) };
        let Some(own) = self.own_time(received) else { return Some(LogTime::exact(received)) };
        if own.zone.is_some() {
            return Some(own);
        }
        let ahead = received.duration_until(own.at).as_secs() + LAG;
        let zone = if ahead.rem_euclid(QUARTER_HOUR) <= 2 * LAG { ahead - ahead.rem_euclid(QUARTER_HOUR) } else { 0 };
        Some(LogTime::exact(own.in_zone(SignedDuration::from_secs(zone))))
    }

    /// When the runtime took it.
    pub fn received(&self) -> Option<Timestamp> {
        Some(self.stamp).filter(|stamp| !stamp.is_empty())?.parse().ok()
    }

    /// The time that the program itself put in it.
    pub fn own_time(&self, now: Timestamp) -> Option<LogTime> {
        let frame = self.frame();
        let found = KLOG.first(&frame).or_else(|| TIME.first(&frame))?;
        if let Some(epoch) = found.get("epoch") {
            return LogTime::parse(epoch).or_else(|| LogTime::parse(&epoch.parse::<f64>().ok()?.to_string()));
        }
        let (month, day, clock) = (found.get("month")?, found.get("day")?, found.get("clock")?);
        let fraction = found.get("fraction").unwrap_or("0");
        let zone = found.get("zone").or(found.get("utc").map(|_| "Z")).unwrap_or_default().trim_start();
        let in_year = |year: &str| LogTime::parse(&format!("{year}-{month}-{day}T{clock}.{fraction}{zone}"));
        if let Some(year) = found.get("year") {
            return in_year(year);
        }
        let this_year = Offset::UTC.to_datetime(now).year();
        let is_past = |time: &LogTime| time.at.duration_until(now) > SignedDuration::from_hours(-24);
        (this_year - 1..=this_year + 1).rev().find_map(|year| in_year(&year.to_string()).filter(is_past))
    }
}

/// Enough of a record to read its time later: doing so for each repeat would be most of the work.
#[derive(Default)]
pub(super) struct RecordHead {
    text: String,
    stamp: String,
}

impl RecordHead {
    pub fn keep(&mut self, record: LogRecord<'_>) {
        if record.text.len() <= FRAME {
            record.text.clone_into(&mut self.text);
        } else {
            self.text = shortened(record.text, FRAME - 8);
        }
        record.stamp.clone_into(&mut self.stamp);
    }

    pub fn time(&self, now: Timestamp) -> Option<LogTime> {
        LogRecord { text: &self.text, stamp: &self.stamp }.time(now)
    }
}

/// Works out the zone of the times that have none: each lies between its neighbours that have one, and in the past.
pub(super) struct LogClock {
    /// Supplies the year that klog leaves out.
    pub now: Timestamp,
    last: RecordHead,
    /// The least and the most seconds by which they can be ahead of UTC.
    least: i64,
    most: i64,
    /// What the neighbours give as their own zone.
    stated: i64,
    comparisons: usize,
}

impl LogClock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, last: RecordHead::default(), least: -12 * 3600, most: 14 * 3600, stated: 0, comparisons: 0 }
    }

    /// Takes each record in turn.
    pub fn see(&mut self, record: LogRecord<'_>) {
        if record.stamp.is_empty() && self.comparisons < MAX_COMPARISONS && style(record.text) != style(&self.last.text)
        {
            self.comparisons += 1;
            if let Some((before, after)) = self.last.time(self.now).zip(record.time(self.now)) {
                let gap = before.at.duration_until(after.at).as_secs();
                match (before.zone, after.zone) {
                    (Some(zone), None) => (self.most, self.stated) = (self.most.min(gap), zone.seconds().into()),
                    (None, Some(zone)) => (self.least, self.stated) = (self.least.max(-gap), zone.seconds().into()),
                    _ => {}
                }
            }
        }
        self.last.keep(record);
    }

    /// The time of the last record.
    pub fn end(&self) -> Option<Timestamp> {
        Some(self.last.time(self.now)?.in_zone(self.zone()))
    }

    /// How far ahead of UTC they are: as the neighbours, if that fits, or else as little as fits.
    pub fn zone(&self) -> SignedDuration {
        // Not `now`: a log may well be saved later than the dump that it comes with.
        let end = self.last.time(self.now).filter(|end| end.zone.is_none());
        let least = end.map_or(self.least, |end| self.least.max(Timestamp::now().duration_until(end.at).as_secs()));
        let quarters = (0..=56).flat_map(|count| [count * QUARTER_HOUR, -count * QUARTER_HOUR]);
        let fits = |zone: &i64| (least - DISORDER..=self.most + DISORDER).contains(zone);
        // No zone is less than an hour from UTC. A clock that is wrong may be.
        let zone = [self.stated].into_iter().chain(quarters).find(fits).filter(|zone| zone.abs() >= 3600);
        SignedDuration::from_secs(zone.unwrap_or(0))
    }
}

/// A quick sign of which logger wrote a record. One logger gives all its times a zone, or none.
fn style(text: &str) -> [u8; 2] {
    match text.as_bytes() {
        [b'0'..=b'9', _, _, _, in_date, _, _, _, _, _, after_date, ..] => [*in_date, *after_date],
        [b'I' | b'W' | b'E' | b'F', ..] | [] => [0, 0],
        [first, ..] => [*first, 0],
    }
}
