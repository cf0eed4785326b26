//! One thing that a status says, and how much it counts.

use std::borrow::Cow;

use serde_json::Value;

use super::phrase;
use super::vocabulary::Tone;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Failed,
    /// A failure, unless work is under way that may mend it.
    Lacking,
    /// Not ready, with no word of why.
    Unready,
    /// Work is under way, which accounts for being unready.
    Working,
    /// Not there yet, with no sign that anything is being done.
    Unfinished,
    Suspended,
    Idle,
    Completed,
    Ready,
    /// `Degraded=False` and its like.
    NotFailing,
    /// A phase in words that are not known.
    Unknown,
}

impl Claim {
    /// For a phase.
    pub fn of(tone: Tone) -> Self {
        match tone {
            Tone::Fault => Self::Failed,
            Tone::Lack => Self::Lacking,
            Tone::Unmet | Tone::Warning => Self::Unready,
            Tone::Busy => Self::Working,
            Tone::Retrying => Self::Unfinished,
            Tone::Suspended => Self::Suspended,
            Tone::Idle => Self::Idle,
            Tone::Done => Self::Completed,
            Tone::Good => Self::Ready,
            Tone::Step | Tone::Clear | Tone::Neutral => Self::Unknown,
        }
    }

    /// For what is not known to be well, with the message beside it.
    pub fn explained_by(self, message: &str) -> Self {
        match phrase::of_sentences(message) {
            Tone::Fault => Self::Failed,
            Tone::Lack if matches!(self, Self::Unready | Self::Unknown) => Self::Lacking,
            _ => self,
        }
    }
}

/// Ordered from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// A counter, or something that may be over. It decides only when nothing else does.
    Aside,
    /// About one side of the object. A true summary outweighs it.
    Slight,
    /// A failure of one side. A true summary outweighs it only together with a denial of failure.
    Side,
    /// About the object as a whole.
    Whole,
    /// `Ready`, `Available`, `Healthy` or `Succeeded`, by which an operator sums up the rest.
    Summary,
}

#[derive(Clone, Debug)]
pub(super) struct Sign<'a> {
    pub claim: Claim,
    pub weight: Weight,
    /// Whether it stands below the top of the status, and so tells of a part.
    pub is_nested: bool,
    pub reason: Cow<'a, str>,
    pub message: &'a str,
    /// The condition that it comes from, or null.
    pub condition: &'a Value,
}

impl<'a> Sign<'a> {
    pub fn new(claim: Claim, weight: Weight, reason: impl Into<Cow<'a, str>>, message: &'a str) -> Self {
        Self { claim, weight, is_nested: false, reason: reason.into(), message, condition: &Value::Null }
    }
}
