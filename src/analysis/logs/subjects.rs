//! A log cut into records, each with the object that it is about, so that those about others can be left out.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::records;
use crate::model::refusal::{Named, Refusal};

/// An object, as far as a log names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoggedObject {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl LoggedObject {
    fn of(Named { namespace, name, .. }: Named) -> Option<Self> {
        (namespace.is_some() || name.is_some()).then_some(Self { namespace, name })
    }
}

/// One record, with its line end.
pub struct Piece {
    pub subject: Option<LoggedObject>,
    pub text: String,
    /// What keeps the log's length and times when the record is left out.
    pub stand_in: String,
}

pub fn pieces(log: &str) -> Vec<Piece> {
    let (mut pieces, now) = (Vec::new(), Timestamp::now());
    let read = records(log.as_bytes(), |record| {
        let refused = || LoggedObject::of(Refusal::parse(record.text)?.object);
        let subject = LoggedObject::of(record.about()).or_else(refused);
        let stand_in = subject.as_ref().map(|_| {
            let time = record.time(now).map(|time| format!("{} ", time.at)).unwrap_or_default();
            record.line(&format!("{time}INFO a line about another object was left out"))
        });
        pieces.push(Piece { subject, text: record.line(record.text), stand_in: stand_in.unwrap_or_default() });
    });
    read.map(|()| pieces).unwrap_or_default()
}

pub fn audit_pieces(log: &str) -> Vec<Piece> {
    let piece = |line: &str| {
        let event: Value = serde_json::from_str(line).ok()?;
        let part = |name: &str| event["objectRef"][name].as_str().map(str::to_owned);
        let blank =
            json!({"stage": "", "verb": "", "requestURI": "", "user": {}, "stageTimestamp": event["stageTimestamp"]});
        Some(Piece {
            subject: Some(LoggedObject { namespace: part("namespace"), name: part("name") }),
            text: format!("{line}\n"),
            stand_in: format!("{blank}\n"),
        })
    };
    log.lines().filter_map(piece).collect()
}
