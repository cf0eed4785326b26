//! What an object should be, by the word of a file or of the cluster itself, and how the live one differs.

mod annotations;
mod body;
pub(crate) mod client_side;
mod compare;
mod comparison;
mod defaults;
mod derived;
mod embedded;
mod finder;
pub mod handling;
pub mod inferred;
mod leftover_fields;
mod omitted;
mod predict;
mod prepare;
mod refused_fields;
mod rollout;
mod source;
pub mod spec;
mod survey;
#[cfg(test)]
mod tests;

pub use annotations::recorded;
pub use body::{KUBECTL, LAST_APPLIED, applier, clean, encode_string_data, is_mark, keep_marks, placed};
pub use compare::{compare, refusal_in};
pub use comparison::{Comparison, Difference, Method, SyncState};
pub use defaults::Defaults;
pub use finder::{released, sources};
pub use leftover_fields::LeftoverField;
pub use omitted::keep_omitted;
pub use refused_fields::{Refused, keyed};
pub use rollout::template_in;
pub use source::{Authority, Desired, DesiredSource};
pub use survey::{DiffSurvey, everything, family, files, objects};

pub use crate::analysis::manifests::{Manifest, ManifestFile, ManifestProblem, Manifests};
pub use crate::analysis::projects::helm::{
    ReleaseCrd, ReleaseInfo, Revision, helm_crds, redacted_record, release_info, releases,
};
