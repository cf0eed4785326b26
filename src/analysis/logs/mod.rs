//! Operator logs and audit logs, read once from start to end in constant memory.

mod audit;
mod excerpt;
mod folds;
mod lines;
mod operator;
mod record;
mod records;
mod subjects;
#[cfg(test)]
mod tests;
mod time;

use std::collections::VecDeque;

use jiff::Timestamp;
use serde_json::Value;

pub use audit::MAX_EVENT;
pub use excerpt::{audit_excerpt, excerpt};
pub use lines::each_line;
pub use record::{Level, LogRecord, tells_a_reason};
pub use records::records;
pub use subjects::{LoggedObject, Piece, audit_pieces, pieces};
pub use time::LogTime;

use crate::model::refusal::{Named, Refusal};

/// What a log says about refused requests and other errors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest {
    /// In the order in which each was last seen.
    pub refusals: Vec<Logged>,
    /// An operator's other errors, each in its own words and without Secret values. In the same order.
    pub errors: Vec<Logged<String>>,
    /// What it logs below the level of an error that may be a reason, such as what it waits for. In the same order.
    pub remarks: Vec<Logged<String>>,
    /// An audit log's latest successful writes, oldest first.
    pub writes: VecDeque<Write>,
    /// How many records, or audit events, were read.
    pub records: usize,
    /// How many distinct refusals were forgotten to make room for later ones.
    pub forgotten: usize,
    /// How many audit events could not be read. Collectors cut long ones short.
    pub damaged: usize,
    /// The time of the last record.
    pub end: Option<Timestamp>,
}

/// One refusal, or another error, with all its repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged<Said = Refusal> {
    pub said: Said,
    /// The resource that the operator was reconciling, as far as the record says.
    pub about: Named,
    /// The record's own words, unescaped, for finding the names in them. Never shown: it may quote anything.
    /// For what is no refusal, only its step and the fields that may name its resource, as `key=value`.
    pub context: String,
    /// The highest that it was logged at.
    pub level: Option<Level>,
    pub count: usize,
    /// The repeats since the last success.
    pub streak: usize,
    /// How often it came back after a success. A success that it came back after proves little.
    pub relapses: usize,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    /// Whether the log has a success for the same resource after the last repeat.
    pub recovered: bool,
    /// Only an audit log has it.
    pub request: Option<AuditedRequest>,
}

impl<Said> Logged<Said> {
    /// The handler that failed, for an error that is no refusal. Its successes are logged too.
    pub fn step(&self) -> Option<&str> {
        self.context.strip_prefix('\'')?.split('\'').next()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AuditedRequest {
    pub user: String,
    /// The field manager: the one that the request named, or else the start of its user agent.
    pub manager: String,
    /// `create`, `update`, `patch`, `delete` and so on. A server-side apply is a `patch`.
    pub verb: String,
    pub subresource: Option<String>,
    /// The object or patch that was sent, at audit level Request. Never a Secret's.
    pub body: Option<Value>,
}

/// A write that the server accepted, with its exact author. Its request has no body.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub object: Named,
    pub request: AuditedRequest,
    pub time: Option<Timestamp>,
}
