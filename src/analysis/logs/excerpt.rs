//! The end of a log, cut down to what its digest is made from, and safe to keep.

use std::collections::VecDeque;
use std::io::{self, Read};

use jiff::Timestamp;
use serde_json::Value;

use super::audit::{MAX_EVENT, json_of};
use super::lines::each_line;
use super::time::LogClock;
use super::{LogRecord, records, tells_a_reason};
use crate::model::object::{secret, text};
use crate::model::refusal::{Refusal, masked};

const MAX_BYTES: usize = 4 << 20;
/// The parts of an audit event that are read. Its annotations may hold a webhook's patch of a Secret.
const READ: [&str; 8] =
    ["stage", "verb", "requestURI", "user", "impersonatedUser", "userAgent", "objectRef", "stageTimestamp"];

#[derive(Default)]
struct LastLines {
    lines: VecDeque<String>,
    bytes: usize,
}

impl LastLines {
    fn push(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.bytes > MAX_BYTES {
            self.bytes -= self.lines.pop_front().map_or(self.bytes, |line| line.len());
        }
    }

    fn text(self, safe: impl Fn(&str) -> Option<String>) -> String {
        self.lines.iter().filter_map(|line| safe(line)).map(|line| line + "\n").collect()
    }
}

/// An operator log's errors, reasons and successes, and the time of its last record.
pub fn excerpt(input: impl Read) -> io::Result<String> {
    let (mut tail, mut clock) = (LastLines::default(), LogClock::new(Timestamp::now()));
    records(input, |record| {
        clock.see(record);
        if Refusal::may_be_in(record.text.as_bytes())
            || record.may_be_success()
            || record.may_be_remark() && tells_a_reason(record.text)
            || record.is_error()
        {
            tail.push([record.stamp, if record.stamp.is_empty() { "" } else { " " }, record.text].concat());
        }
    })?;
    clock.end().into_iter().for_each(|end| tail.push(format!("{end} INFO the log ends")));
    let zone = clock.zone();
    Ok(tail.text(|record| {
        // The records that told the zone may be gone.
        let time = if zone.is_zero() { None } else { LogRecord::of_line(record).time(clock.now) };
        let stamp = time.filter(|time| time.zone.is_none()).map(|time| format!("{:.9} ", time.in_zone(zone)));
        Some(stamp.unwrap_or_default() + &masked(record))
    }))
}

/// An audit log's writes and failures. Only a refused request keeps its object, unless that is a Secret.
pub fn audit_excerpt(input: impl Read) -> io::Result<String> {
    let mut tail = LastLines::default();
    each_line(input, MAX_EVENT, |line| {
        let is_read = ["get", "list", "watch"].iter().any(|verb| line.contains(&format!("\"verb\":\"{verb}\"")));
        if !is_read || line.contains("\"Failure\"") {
            tail.push(json_of(line).to_owned());
        }
    })?;
    Ok(tail.text(|line| {
        let mut event: serde_json::Map<String, Value> = serde_json::from_str(line).ok()?;
        let status = event.get("responseStatus")?;
        let is_secret = event.get("objectRef")?["resource"] == "secrets";
        let message = text(&status["message"]);
        let message = Refusal::parse(message)
            .filter(|_| is_secret)
            .map_or_else(|| masked(message).into_owned(), |refusal| refusal.text);
        let status = serde_json::json!({"code": status["code"], "message": message});
        let keeps_request = !is_secret && status["code"].as_u64() >= Some(400);
        event.retain(|key, _| READ.contains(&key.as_str()) || keeps_request && key == "requestObject");
        event.insert("responseStatus".to_owned(), status);
        Some(secret::masked(Value::Object(event)).to_string())
    }))
}
