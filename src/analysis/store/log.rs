//! The end of a container's log.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Failure;
use crate::model::object::{Name, stamp};

const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogSource {
    pub namespace: Name,
    pub pod: Name,
    pub container: Name,
    pub previous: bool,
}

/// Lines from a cluster begin with the kubelet's timestamp and a space.
#[derive(Clone, Debug, Default)]
pub struct Log {
    chunks: VecDeque<Arc<str>>,
    bytes: usize,
    revision: u64,
    pub(super) failure: Option<Failure>,
}

impl Log {
    /// Runs of whole lines, oldest first.
    pub fn chunks(&self) -> impl Iterator<Item = &str> {
        self.chunks.iter().map(Arc::as_ref)
    }

    /// Changes whenever the text changes: a key for what was worked out from it.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Why it could not be read.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub(super) fn append(&mut self, text: Arc<str>, first: bool) {
        if first {
            *self = Self::default();
        }
        self.failure = None;
        self.bytes += text.len();
        self.revision = stamp((self.revision, &text));
        self.chunks.push_back(text);
        while self.bytes > MAX_BYTES && self.chunks.len() > 1 {
            self.bytes -= self.chunks.pop_front().map_or(0, |chunk| chunk.len());
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        if self.chunks.is_empty() {
            self.failure = Some(failure);
        }
    }
}
