//! Why something is not known.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::object::{items, secret, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Unauthorized,
    /// RBAC, but also quota and some admission: read the message.
    Forbidden,
    NotFound,
    /// A lost lock, an apply conflict, or a name that is taken: read the reason.
    Conflict,
    /// The resourceVersion or continue token has expired.
    Gone,
    Throttled,
    /// Any other 4xx.
    Refused,
    /// Any 5xx.
    Broken,
    /// No answer in time. A write may have happened all the same.
    Slow,
    /// The connection failed. A write may have happened all the same.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureCause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

/// A request that did not succeed. Its texts are safe to show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub code: Option<u16>,
    /// The Status's reason, such as `AlreadyExists`.
    pub reason: String,
    pub message: String,
    pub causes: Vec<FailureCause>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, code: None, reason: String::new(), message: message.into(), causes: Vec::new() }
    }

    /// Reads an error answer, which need not be a Status.
    pub fn from_answer(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) => safe(message),
            None if body.trim_ascii().is_empty() => format!("HTTP {code}"),
            None => safe(String::from_utf8_lossy(body).trim()).chars().take(300).collect(),
        };
        let cause = |cause: &Value| FailureCause {
            reason: text(&cause["reason"]).to_owned(),
            field: text(&cause["field"]).to_owned(),
            message: safe(text(&cause["message"])),
        };
        let kind = match code {
            401 => FailureKind::Unauthorized,
            403 => FailureKind::Forbidden,
            404 => FailureKind::NotFound,
            409 => FailureKind::Conflict,
            410 => FailureKind::Gone,
            429 => FailureKind::Throttled,
            400..500 => FailureKind::Refused,
            _ => FailureKind::Broken,
        };
        let causes = items(&status["details"]["causes"]).iter().map(cause).collect();
        Self { kind, code: Some(code), reason: text(&status["reason"]).to_owned(), message, causes }
    }

    pub fn word(&self) -> &'static str {
        match self.kind {
            FailureKind::Unauthorized => "login expired",
            FailureKind::Forbidden => "forbidden",
            FailureKind::NotFound => "not served",
            FailureKind::Throttled => "throttled",
            FailureKind::Slow => "slow",
            FailureKind::Unreachable => "unreachable",
            FailureKind::Conflict | FailureKind::Gone | FailureKind::Refused | FailureKind::Broken => "broken",
        }
    }
}

fn safe(message: &str) -> String {
    // Before these words, the error of a patch quotes the whole object.
    let start = message.rfind("strict decoding error:").filter(|_| message.contains("Invalid value: \""));
    secret::scrub(message.split_at(start.unwrap_or(0)).1).into_owned()
}

/// The reason why an answer is unknown. It never means "none".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    Loading,
    Failed(Failure),
    /// A dump or recording does not have it.
    NotHeld,
}

impl Gap {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Loading => "loading",
            Self::Failed(failure) => failure.word(),
            Self::NotHeld => "not in the archive",
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            Self::Loading | Self::NotHeld => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.failure().is_some_and(|failure| failure.kind == FailureKind::Forbidden)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(failure) if !self.is_forbidden() => write!(f, "{}: {failure}", self.word()),
            _ => f.write_str(self.word()),
        }
    }
}
