//! What the name of a status field says of its value.

use super::memory::Memory;
use super::phrase::{Word, words};

pub(super) const PHASES: &[&str] = &[
    "phase",
    "state",
    "status",
    "health",
    "result",
    "outcome",
    "compliant",
    "compliance",
    "stage",
    "progress",
    "verdict",
    "conclusion",
];
const ERRORS: &[&str] = &[
    "error",
    "errors",
    "err",
    "failure",
    "failures",
    "exception",
    "errormsg",
    "errmsg",
    "problem",
    "problems",
    "issues",
];
const EXPLANATIONS: &[&str] = &["message", "msg", "description", "details", "detail", "reason", "reasons", "info"];
const READY: &[&str] = &["ready", "available", "healthy"];
const SETTINGS: &[&str] = &["level", "severity", "policy", "action", "mode", "strategy", "type", "kind", "name"];
/// With these words first or last, a key holds the past or a wish, and not how the object is now.
const ELSEWHEN: &[&str] =
    &["history", "previous", "prev", "old", "desired", "target", "expected", "requested", "max", "ignore", "on"];
/// With these last, it holds a copy of settings or of data.
const COPIES: &[&str] =
    &["spec", "template", "labels", "annotations", "parameters", "params", "values", "inputs", "outputs", "events"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyRole {
    /// Not to be read.
    Elsewhere,
    Conditions,
    /// `error`, `syncErrors` or `failureMessage`.
    Error,
    Phase,
    /// `readyReplicas`, if it is a number.
    Ready,
    /// `logLevel` or `reason`: a word of failure in it is no phase.
    Text,
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct StatusKey {
    pub role: KeyRole,
    pub first: Word,
    pub last: Word,
    /// In words.
    pub length: usize,
    /// `lastError` may outlast its cause.
    pub is_past: bool,
}

impl StatusKey {
    pub fn of(name: &str) -> Self {
        thread_local!(static KEYS: Memory<StatusKey> = Memory::new());
        KEYS.with(|keys| keys.recall(name, Self::read))
    }

    fn read(name: &str) -> Self {
        let all: Vec<_> = words(name).collect();
        let (first, last) = (all.first().copied().unwrap_or_default(), all.last().copied().unwrap_or_default());
        let has = |any| all.iter().any(|word| word.is_any(any));
        let role = if first.is_any(ELSEWHEN) || last.is_any(ELSEWHEN) || last.is_any(COPIES) {
            KeyRole::Elsewhere
        } else if last.is_any(&["conditions", "condition"]) {
            KeyRole::Conditions
        } else if last.is_any(ERRORS) || last.is_any(EXPLANATIONS) && (has(ERRORS) || has(&["failed"])) {
            KeyRole::Error
        } else if last.is_any(PHASES) || last.is_any(&["name", "text", "summary"]) && has(PHASES) {
            KeyRole::Phase
        } else if has(READY) {
            KeyRole::Ready
        } else if last.is_any(SETTINGS) || last.is_any(EXPLANATIONS) {
            KeyRole::Text
        } else {
            KeyRole::Other
        };
        let length = all.len();
        Self { role, first, last, length, is_past: length > 1 && first.is_any(&["last", "latest", "recent"]) }
    }
}

/// Whether `total` counts all of what `ready` counts some of: `desiredNodes` or `nodeCount` for `readyNodes`.
pub(super) fn is_total_of(ready: &str, total: &str) -> bool {
    fn subject<'k>(key: &'k str, without: &'static [&str]) -> impl Iterator<Item = Word> + 'k {
        words(key).filter(|word| !word.is_any(without) && !word.is_any(&["count", "number", "num"]))
    }
    subject(total, &["desired", "expected", "total", "wanted"]).eq(subject(ready, READY))
        || matches!(total, "size" | "replicas") && subject(ready, READY).next().is_none()
}
