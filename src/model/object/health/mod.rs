//! How an object is doing, by its own account. This is the one place that reads a status.
//!
//! `vocabulary` and `phrase` know words. `search` finds what a status says, with `key`, `condition` and `counts`, as `sign`s.
//! `status` weighs those. None of them knows a project or a kind: Kubernetes' own kinds are in `built_in`,
//! and `by_file` adds what the project files say.

mod built_in;
mod by_file;
mod condition;
mod counts;
mod key;
mod memory;
mod phrase;
mod search;
mod sign;
mod status;
#[cfg(test)]
mod tests;
mod vocabulary;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
pub use status::Status;
use status::{Pods, Standing};
use vocabulary::Tone;

use super::key::shared;
use super::{Detail, GroupKind, Name, Object, PodProblem, items};
use crate::model::project;
use crate::model::text::shortened;

/// In bytes, for the summary that every object keeps.
const LONGEST_REASON: usize = 60;
const LONGEST_MESSAGE: usize = 1000;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Nothing proves health or trouble: the object reports nothing, is suspended or idle, or only its metadata is held.
    Unreported,
    Ready,
    Progressing,
    Terminating,
    Failed,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unreported => "no status",
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Terminating => "terminating",
            Self::Failed => "failed",
        }
    }
}

/// The summary of a [`Status`] that is kept with each object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub state: State,
    /// A word or two: a condition's reason, a phase, or `2/3`.
    pub reason: Name,
    /// The status's most telling explanation, for an object that is not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<str>>,
    /// Whether the reason or the message is longer than is kept here. [`Object::status`] has them whole.
    #[serde(skip)]
    pub is_cut: bool,
    #[serde(skip)]
    standing: Standing,
    #[serde(skip)]
    pods: Pods,
}

impl Health {
    fn bare(state: State, reason: &str) -> Self {
        let (standing, pods) = Default::default();
        Self { state, reason: shared(reason), message: None, is_cut: false, standing, pods }
    }

    fn of(status: &Status) -> Self {
        let reason = shortened(&status.said.reason, LONGEST_REASON);
        let message = shortened(before_quoted_values(&status.said.message), LONGEST_MESSAGE);
        Self {
            state: status.state(),
            is_cut: reason != status.said.reason || message != status.said.message,
            reason: shared(&reason),
            message: (!message.is_empty()).then(|| message.into()),
            standing: status.standing,
            pods: status.pods,
        }
    }

    pub fn is_troubled(&self) -> bool {
        self.state > State::Ready
    }

    /// Whether it says that it is paused, stopped or has nothing to do.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.standing, Standing::Suspended | Standing::Idle)
    }

    pub fn is_suspended(&self) -> bool {
        self.standing == Standing::Suspended
    }

    pub fn is_completed(&self) -> bool {
        self.standing == Standing::Completed
    }

    /// Whether its status holds nothing at all that could be read.
    pub fn is_silent(&self) -> bool {
        self.standing == Standing::Unreported && self.reason.is_empty()
    }

    /// Of a workload.
    pub fn wants_no_pods(&self) -> bool {
        self.pods == Pods::NoneWanted
    }

    /// Of a workload: some Pods still have an earlier template.
    pub fn has_old_pods(&self) -> bool {
        self.pods == Pods::SomeOld
    }

    pub fn pod_problem(&self) -> Option<PodProblem> {
        if let Pods::Problem(problem) = self.pods { Some(problem) } else { None }
    }

    /// Whether any text, such as a reason or a message, tells of a failure, and not of work under way.
    pub fn tells_of_failure(text: &str) -> bool {
        phrase::of_sentences(text) >= Tone::Lack
    }
}

/// The API server quotes a Secret's data in some errors. A summary is shown as it is, so it stops before them.
fn before_quoted_values(message: &str) -> &str {
    const OPENINGS: &[&str] = &[
        "patch: Invalid value: ",
        "error when applying patch:",
        ", got &",
        ", got {",
        ", got value.",
        ", error found in #",
    ];
    if message.is_empty() {
        return message;
    }
    let of_secret = message.contains("Secret \"").then_some(&"Invalid value: ");
    let ends = OPENINGS.iter().chain(of_secret).filter_map(|opening| Some(message.find(opening)? + opening.len()));
    ends.min().and_then(|end| message.get(..end)).unwrap_or(message)
}

impl Object {
    /// Whether it stands for one run, such as a backup. One that failed stays failed, as a record.
    pub fn is_one_off(&self) -> bool {
        const RUNS: &[&str] = &[
            "Backup", "Restore", "Run", "Job", "Workflow", "Build", "Report", "Request", "Order", "Snapshot",
            "Revision",
        ];
        let GroupKind { group, kind } = self.kind();
        let by_file = project::about(group, kind).find_map(|(_, entry)| entry.one_off);
        by_file.unwrap_or_else(|| RUNS.iter().any(|run| kind.ends_with(run)))
    }

    /// Reads the status again, whole. This takes a parse: [`Object::health`] is the summary.
    pub fn status(&self) -> Status {
        #[derive(Default, Deserialize)]
        struct Parts {
            spec: Option<Box<RawValue>>,
            #[serde(default)]
            status: Value,
        }
        let Parts { spec, status } = self.parse().unwrap_or_default();
        let deleting = self.deleting_since.is_some();
        read(&StatusInput {
            kind: self.kind(),
            generation: self.generation,
            deleting,
            spec: spec.as_deref(),
            status: &status,
        })
    }
}

pub(super) struct StatusInput<'a> {
    pub kind: &'a GroupKind,
    pub generation: Option<i64>,
    pub deleting: bool,
    pub spec: Option<&'a RawValue>,
    pub status: &'a Value,
}

impl StatusInput<'_> {
    fn wants_no_replicas(&self) -> bool {
        #[derive(Deserialize)]
        struct Spec {
            replicas: u64,
        }
        self.spec.and_then(|raw| serde_json::from_str(raw.get()).ok()).is_some_and(|spec: Spec| spec.replicas == 0)
    }
}

/// The generation that a status or a condition describes.
fn generation_of(part: &Value) -> Option<i64> {
    let value = &part["observedGeneration"];
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn observed_generation(status: &Value) -> Option<i64> {
    generation_of(status).or_else(|| items(&status["conditions"]).iter().filter_map(generation_of).max())
}

pub(super) fn judge(subject: &StatusInput, detail: Detail) -> Health {
    if subject.deleting {
        return Health::bare(State::Terminating, "Terminating");
    }
    if detail == Detail::Metadata {
        return Health::bare(State::Unreported, "");
    }
    Health::of(&read(subject))
}

fn read(subject: &StatusInput) -> Status {
    let mut status = match (&*subject.kind.group, &*subject.kind.kind) {
        ("", "Pod") => return built_in::pod(subject.status),
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet" | "DaemonSet") => built_in::workload(subject),
        ("batch", "Job") => built_in::job(subject.status),
        ("apiextensions.k8s.io", _) => built_in::definition(subject.status),
        _ if subject.kind.is_built_in() => Status::read(subject.status),
        _ => by_file::read(subject, Status::read),
    };
    let is_only_unready = matches!(status.standing, Standing::Unready | Standing::Progressing) && !status.says_working;
    if is_only_unready && !subject.kind.is_built_in() && subject.wants_no_replicas() {
        status = Status::new(Standing::Idle, "ScaledToZero", "");
    }
    // Most of Kubernetes' own kinds are all that they should be as soon as they exist.
    if status.standing == Standing::Unreported && status.said.reason.is_empty() && subject.kind.is_built_in() {
        status.standing = Standing::Ready;
    }
    match (subject.generation, observed_generation(subject.status)) {
        (Some(generation), Some(seen)) if seen < generation && status.state() != State::Failed => {
            let message = format!("the status describes generation {seen}, not {generation}");
            let Status { says_ready, says_working, succeeded_at, .. } = status;
            Status { says_ready, says_working, succeeded_at, ..Status::new(Standing::Progressing, "Behind", &message) }
        }
        _ => status,
    }
}
