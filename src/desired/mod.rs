//! What an object should be, by the word of a file or of the cluster itself, and how the live one differs.

mod annotations;
mod body;
mod case;
pub(crate) mod client_side;
mod compare;
mod comparison;
mod defaults;
mod embedded;
mod finder;
mod helm;
mod kept;
mod manifests;
mod omitted;
mod predict;
mod refused;
pub mod releases;
mod rollout;
mod source;
mod survey;
#[cfg(test)]
mod tests;

pub use annotations::recorded;
pub use body::{KUBECTL, LAST_APPLIED, applier, clean, encode_string_data, is_mark, keep_marks, placed};
pub use compare::{compare, refusal_in};
pub use comparison::{Comparison, Difference, Method, Verdict};
pub use defaults::Defaults;
pub use finder::{released, sources};
pub use helm::{ReleaseCrd, ReleaseInfo, Revision, helm_crds, redacted_record, release_info};
pub use kept::Kept;
pub use manifests::{File, Manifest, Manifests, Problem};
pub use omitted::keep_omitted;
pub use refused::{Refused, keyed};
pub use source::{Desired, Source, Standing};
pub use survey::{Survey, everything, family, files, objects};
