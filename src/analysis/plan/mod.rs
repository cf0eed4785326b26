//! What a write will send and what it will cost, worked out before anything is sent.
//!
//! Values here hold Secret data unless they say otherwise. A [`Review`] and a [`Written`] never do.

pub(crate) mod aftermath;
pub(crate) mod client_side;
pub(crate) mod command;
pub(crate) mod edit;
pub mod editor;
pub(crate) mod effect;
mod intent;
pub(crate) mod kind;
pub mod lead;
pub(crate) mod losses;
pub(crate) mod managed_fields;
pub(crate) mod masks;
pub(crate) mod patch;
pub(crate) mod patch_goal;
pub mod pause;
mod persistence;
pub(crate) mod ports;
pub(crate) mod record;
pub(crate) mod recreate;
mod repair;
pub(crate) mod reverting;
mod review;
pub(crate) mod suggestions;
#[cfg(test)]
mod tests;
pub mod workloads;

pub use intent::{Intent, Offer, PatchType, Suggested, WriteError};
pub use persistence::{Persistence, Written, verdict};
pub use repair::Repair;
pub(crate) use review::some_of;
pub use review::{Action, Again, Conflict, Loss, Review, Takeover, Undoable, WriteStep};
pub use suggestions::{missing_right, reconcile_offer, repairs_for};

use crate::analysis::diff::merge;

/// The field manager of our own writes. Some deployers take over, and then remove, what a name that begins with `kubectl` holds.
pub const MANAGER: &str = "operand";
