//! One cause, with its object, fields, managers, evidence and next step.

pub mod command;
mod goal;

use std::hash::Hash;

pub use goal::Goal;
use jiff::Timestamp;
use serde::Serialize;

use crate::analysis::plan::{Offer, Repair};
use crate::model::fields::FieldPath;
use crate::model::object::{ObjectKey, ObjectRef, stamp};

/// The name of a kind of fault. Each is declared by its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Code(pub &'static str);

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadFrom {
    /// The cluster as it is now. Such evidence confirms that the fault is still there.
    Cluster,
    Status,
    Condition,
    Annotation,
    #[serde(rename = "managedFields")]
    ManagedFields,
    Lease,
    Event,
    Log,
    Audit,
    Timeline,
    /// The upgrade, rollout or write that the fault began with.
    Change,
    Helm,
    File,
    Manifest,
    Schema,
    Diff,
    DryRun,
    /// The clues that tie a workload to a kind.
    Operator,
}

impl std::fmt::Display for ReadFrom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Evidence {
    pub source: ReadFrom,
    pub text: String,
}

impl Evidence {
    pub fn new(source: ReadFrom, text: impl Into<String>) -> Self {
        Self { source, text: text.into() }
    }
}

/// Findings of one code that have the same identity are one fault in several places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64);

impl Identity {
    /// From the values that make the fault what it is, and never from our own sentences about it.
    pub fn of(values: impl Hash) -> Option<Self> {
        Some(Self(stamp(values)))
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
    /// What it causes. Each has effects of its own.
    pub effects: Vec<Finding>,
    /// What `F` and `why --fix` offer.
    #[serde(skip)]
    pub fix: Option<Repair>,
    /// Other ways to mend it, between which the admin must choose. `diagnose::ways` adds those that any finding has.
    #[serde(skip)]
    pub ways: Vec<Offer>,
    /// It tells that something is not ready, and not why.
    #[serde(skip)]
    pub is_symptom: bool,
    /// It would be an alarm, but the release that was asked about does not cause it.
    #[serde(skip)]
    pub is_already_so: bool,
    /// What is still to be done once its cause is mended. That cause's next step ends with this.
    #[serde(skip)]
    pub afterwards: Option<String>,
    /// With none, it is merged only with an exact repeat.
    #[serde(skip)]
    pub identity: Option<Identity>,
    /// When it began, if that is known. When it was first seen is not enough.
    #[serde(skip)]
    pub since: Option<Timestamp>,
    /// The time of its first error that was read. It may have begun earlier.
    #[serde(skip)]
    pub first_seen: Option<Timestamp>,
    /// What cannot happen while it lasts. Nothing, for a fault that does no harm yet.
    #[serde(skip)]
    pub blocks: Vec<Goal>,
    /// What would explain it if it were blocked, the nearest first.
    #[serde(skip)]
    pub waits_on: Vec<Goal>,
    /// The custom resources that it bears on, for marking them. It is filled in as the chain is built.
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
            effects: Vec::new(),
            fix: None,
            ways: Vec::new(),
            is_symptom: false,
            is_already_so: false,
            afterwards: None,
            identity: None,
            since: None,
            first_seen: None,
            blocks: Vec::new(),
            waits_on: Vec::new(),
            affects: Vec::new(),
        }
    }

    pub fn blocking(mut self, goals: impl IntoIterator<Item = Goal>) -> Self {
        self.blocks.extend(goals);
        self
    }

    pub fn waiting_on(mut self, goals: impl IntoIterator<Item = Goal>) -> Self {
        self.waits_on.extend(goals);
        self
    }

    /// Itself and all its effects, each before its own effects, with its depth.
    pub fn chain(&self) -> impl Iterator<Item = (usize, &Self)> {
        let mut stack = vec![(0, self)];
        std::iter::from_fn(move || {
            let (depth, finding) = stack.pop()?;
            stack.extend(finding.effects.iter().rev().map(|effect| (depth + 1, effect)));
            Some((depth, finding))
        })
    }

    /// The objects that it and its effects name. One may come more than once.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.chain().flat_map(|(_, one)| [&one.object].into_iter().chain(&one.related))
    }

    /// Whether it, or one of its effects, keeps a resource from being reconciled or ready.
    pub fn holds_up(&self, resource: &ObjectKey) -> bool {
        self.chain().flat_map(|(_, finding)| &finding.blocks).any(|goal| match goal {
            Goal::Reconcile(key) | Goal::Ready(key) => key == resource,
            Goal::ReconcileAll(kind) => *kind == resource.kind,
            _ => false,
        })
    }

    /// The earliest sign of it or of an effect, and whether that is only the first error that was read.
    pub fn onset(&self) -> Option<(Timestamp, bool)> {
        let signs = |one: &Self| [one.since.map(|at| (at, false)), one.first_seen.map(|at| (at, true))];
        self.chain().flat_map(|(_, one)| signs(one)).flatten().min()
    }

    pub fn is_confirmed(&self) -> bool {
        self.evidence.iter().any(|evidence| evidence.source == ReadFrom::Cluster)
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
