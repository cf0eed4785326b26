//! A desired state, and whose word it is.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Manifest, Revision};
use crate::analysis::diff::Change;
use crate::analysis::projects::helm;
use crate::model::object::{ObjectKey, stamp};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DesiredSource {
    File {
        /// `FILE:LINE`.
        place: String,
    },
    Helm(Revision),
    /// A copy of what a tool last wrote.
    Annotation {
        key: String,
    },
    /// A copy of the resource as its operator last dealt with it. Here the live object is what is wanted.
    Handled {
        key: String,
    },
    /// Another object carries the manifest.
    Embedded {
        holder: ObjectKey,
    },
    /// A workload's template, against the revision that a Pod was made from.
    Template {
        workload: ObjectKey,
    },
    /// The values of a resource's spec that seem to be meant for this object.
    Spec {
        resource: ObjectKey,
    },
    /// A write that the server refused.
    Attempt {
        writer: String,
    },
    /// The live resource, against the generation that its operator has seen.
    Unobserved {
        generation: i64,
    },
}

impl DesiredSource {
    /// The name of its type, in JSON.
    pub fn word(&self) -> &'static str {
        match self {
            Self::File { .. } => "file",
            Self::Helm(_) => helm::MANAGER,
            Self::Annotation { .. } => "annotation",
            Self::Handled { .. } => "handled",
            Self::Embedded { .. } => "embedded",
            Self::Template { .. } => "template",
            Self::Spec { .. } => "spec",
            Self::Attempt { .. } => "attempt",
            Self::Unobserved { .. } => "unobserved",
        }
    }

    /// Whether it was worked out by the diagnosis. Nothing stores such a source.
    pub fn is_derived(&self) -> bool {
        matches!(self, Self::Spec { .. } | Self::Attempt { .. } | Self::Unobserved { .. })
    }
}

impl fmt::Display for DesiredSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { place } => f.write_str(place),
            Self::Helm(revision) => revision.fmt(f),
            Self::Annotation { key } | Self::Handled { key } => key.fmt(f),
            Self::Embedded { holder } => write!(f, "the manifest in {holder}"),
            Self::Template { workload } => write!(f, "the template of {}", workload.short()),
            Self::Spec { resource } => write!(f, "the spec of {}", resource.short()),
            Self::Attempt { writer } => write!(f, "what {writer} sent"),
            Self::Unobserved { generation } => write!(f, "generation {generation}"),
        }
    }
}

/// How much a difference from the source means, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Authority {
    /// Someone wants it, and it may not have been written yet.
    Wanted,
    /// It was written, so a difference is a later change.
    Written,
    /// It was written, and another tool has taken the object over since.
    Superseded,
}

#[derive(Clone)]
pub(super) enum Coverage {
    /// The manifest is all that its writer sends.
    Whole,
    /// It cannot stand for a write, for this reason.
    Partial(&'static str),
    /// Both sides were stored by the server, and differ in these masked changes.
    Changes(Arc<[Change]>),
}

#[derive(Clone)]
pub struct Desired {
    pub key: ObjectKey,
    pub source: DesiredSource,
    pub standing: Authority,
    pub(super) form: Coverage,
    /// Helm will write it, and never conflicts with itself.
    pub(super) is_of_chart: bool,
    manifest: Arc<Value>,
    /// Changes whenever the manifest or the form does.
    pub(super) stamp: u64,
}

impl Desired {
    pub(super) fn new(
        key: ObjectKey,
        source: DesiredSource,
        standing: Authority,
        form: Coverage,
        manifest: Value,
    ) -> Self {
        let changes = match &form {
            Coverage::Changes(changes) => changes.iter().map(|change| (&change.path, change.before())).collect(),
            Coverage::Whole | Coverage::Partial(_) => Vec::new(),
        };
        let stamp = stamp((&manifest, changes));
        Self { key, source, standing, form, is_of_chart: false, manifest: Arc::new(manifest), stamp }
    }

    pub fn of_file(manifest: &Manifest) -> Self {
        Self::of_manifest(manifest, DesiredSource::File { place: manifest.place() }, Authority::Wanted)
    }

    pub(super) fn of_manifest(manifest: &Manifest, source: DesiredSource, standing: Authority) -> Self {
        let Manifest { key, value, stamp, chart, .. } = manifest.clone();
        Self { key, source, standing, form: Coverage::Whole, is_of_chart: chart.is_some(), manifest: value, stamp }
    }

    /// As its source has it, with Secret values.
    pub fn manifest(&self) -> &Arc<Value> {
        &self.manifest
    }
}

/// Leaves out the manifest, which may hold Secret values.
impl fmt::Debug for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}", self.key, self.source)
    }
}
