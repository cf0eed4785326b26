//! How a live object differs from one desired state.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::inferred::Pair;
use super::{Authority, Desired, DesiredSource, LeftoverField, Refused};
use crate::analysis::diff::Change;
use crate::analysis::store::Failure;
use crate::model::fields::{FieldPath, Manager};
use crate::model::object::{Object, ObjectKey};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// The server worked out the result.
    DryRun,
    /// No guess was needed: the object has every value already, or the server stored both sides.
    Exact,
    /// We worked out the result, for this reason.
    Local(String),
    /// Which field stands for which is a guess.
    Inferred,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// From what is to what is desired, with Secret values masked.
    pub change: Change,
    /// Who holds the field now.
    pub managers: Vec<Manager>,
    /// An apply that is not forced would be refused for this field.
    pub conflict: bool,
    /// An autoscaler or an injector is meant to set this field, whatever the manifest says.
    pub delegated: bool,
}

/// The gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncState {
    /// Nothing differs but delegated fields, or the source is superseded.
    InSync,
    /// An operator is at work on the difference.
    UnderWay,
    /// All of the manifest is there, and so are fields that it dropped.
    Leftover,
    /// The object was changed after the source was written.
    Drifted,
    Pending,
    Missing,
    Refused,
}

/// Holds no `Debug`, since its body has Secret values.
#[derive(Clone)]
pub struct Comparison {
    pub desired: Desired,
    pub live: Option<Arc<Object>>,
    /// The field manager that an apply would use.
    pub manager: Option<String>,
    pub method: Method,
    pub differences: Vec<Difference>,
    pub kept: Vec<LeftoverField>,
    /// Fields of the manifest that the schema lacks.
    pub pruned: Vec<FieldPath>,
    pub refusal: Option<Refused>,
    /// A refusal that the comparison went on from: of fields that the schema lacks, for want of the namespace,
    /// or of a write that changes nothing.
    pub objection: Option<Failure>,
    /// What could not be compared.
    pub caveats: Vec<&'static str>,
    /// What else is known, in sentences.
    pub remarks: Vec<String>,
    /// For the source `spec`: also the values that the object has.
    pub pairs: Vec<Pair>,
    pub is_under_way: bool,
    pub(super) body: Result<Arc<Value>, &'static str>,
}

impl Comparison {
    pub fn key(&self) -> &ObjectKey {
        &self.desired.key
    }

    /// The manifest to apply as [`Self::manager`], with its Secret values, or why there is none.
    pub fn applicable(&self) -> Result<&Arc<Value>, &'static str> {
        self.body.as_ref().map_err(|reason| *reason)
    }

    pub fn pair_at(&self, path: &FieldPath) -> Option<&Pair> {
        self.pairs.iter().find(|pair| pair.path == *path)
    }

    /// The differences that someone should act on.
    pub fn pending(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|difference| !difference.delegated)
    }

    pub fn verdict(&self) -> SyncState {
        let is_unobserved = matches!(self.desired.source, DesiredSource::Unobserved { .. });
        let differs = self.pending().next().is_some() || !self.pruned.is_empty() || is_unobserved;
        match self.desired.standing {
            Authority::Superseded => SyncState::InSync,
            Authority::Wanted if self.refusal.is_some() => SyncState::Refused,
            _ if self.live.is_none() => SyncState::Missing,
            Authority::Wanted if differs && self.is_under_way => SyncState::UnderWay,
            Authority::Wanted if differs => SyncState::Pending,
            Authority::Written if differs => SyncState::Drifted,
            _ if !self.kept.is_empty() => SyncState::Leftover,
            _ => SyncState::InSync,
        }
    }

    /// Whether it sets the exit status.
    pub fn is_alarm(&self) -> bool {
        self.is_notable() && self.verdict() != SyncState::UnderWay
    }

    /// Whether a report must list it. Applying a file would undo an autoscaler's work too.
    pub fn is_notable(&self) -> bool {
        self.verdict() != SyncState::InSync
            || (matches!(self.desired.source, DesiredSource::File { .. }) && !self.differences.is_empty())
    }
}
