//! One cause, with its object, fields, managers, evidence and next step.

pub mod command;

use serde::Serialize;

use crate::analysis::plan::Repair;
use crate::model::fields::FieldPath;
use crate::model::object::{ObjectKey, ObjectRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    ImmutableField,
    DroppedField,
    WriteConflict,
    OwnershipConflict,
    RbacDenied,
    WebhookUnavailable,
    WebhookDenied,
    QuotaExceeded,
    AnnotationTooLong,
    /// The server refuses a write for a reason that has no code of its own.
    WriteRefused,
    FieldFight,
    HotLoop,
    ListReplaced,
    StaleManager,
    SchemaMismatch,
    PrunedField,
    InvalidResource,
    StoredVersion,
    VersionNotServed,
    ConversionFailed,
    OutOfSync,
    MissingReference,
    InvalidOwner,
    StuckFinalizer,
    RolloutStuck,
    NotReconciled,
    Paused,
    OperatorDown,
    UpgradeBlocked,
    /// A resource, or its operator, says that it is failing, and no rule can tell why.
    Unexplained,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    Inferred,
    Observed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Evidence {
    /// Where it was read: `log`, `event`, `condition`, `audit`, `dry-run`, `managedFields`, `cluster` and so on.
    pub source: &'static str,
    pub text: String,
}

impl Evidence {
    pub fn new(source: &'static str, text: impl Into<String>) -> Self {
        Self { source, text: text.into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub certainty: Certainty,
    pub object: ObjectRef,
    pub summary: String,
    pub fields: Vec<FieldPath>,
    pub managers: Vec<String>,
    pub related: Vec<ObjectRef>,
    pub evidence: Vec<Evidence>,
    pub next: String,
    /// What `F` and `why --fix` offer.
    #[serde(skip)]
    pub fix: Option<Repair>,
    /// Findings of one code that give the same cause are merged, whatever their objects.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The custom resources that it holds up, for marking them. The ranking fills this in.
    #[serde(skip)]
    pub affects: Vec<ObjectKey>,
}

impl Finding {
    /// An observed finding with no details yet: fill them in with `..Finding::new(…)`.
    pub fn new(code: Code, severity: Severity, object: ObjectRef, summary: String, next: String) -> Self {
        Self {
            code,
            severity,
            certainty: Certainty::Observed,
            object,
            summary,
            fields: Vec::new(),
            managers: Vec::new(),
            related: Vec::new(),
            evidence: Vec::new(),
            next,
            fix: None,
            cause: None,
            affects: Vec::new(),
        }
    }

    /// Whether a patch by the admin gets round it, though only the admin can know what to put in one.
    pub fn is_fixed_by_hand(&self) -> bool {
        self.code == Code::DroppedField && self.severity == Severity::Error && self.fix.is_none()
    }

    /// Whether it is more than information, and so sets the exit status.
    pub fn is_alarm(&self) -> bool {
        self.severity > Severity::Info
    }
}

const MOST_NAMED: usize = 3;

/// `a`, `a and b`, `a, b, c and 4 more`.
pub fn listed<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    let mut names: Vec<_> = all.into_iter().map(|one| one.to_string()).collect();
    if names.len() > MOST_NAMED + 1 {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
