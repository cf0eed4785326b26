//! What a write will send and what it will cost, worked out before anything is sent.
//!
//! Values here hold Secret data unless they say otherwise. A [`Review`] and a [`Written`] never do.

pub(crate) mod aftermath;
pub(crate) mod claims;
pub(crate) mod client_side;
pub(crate) mod command;
pub(crate) mod edit;
pub mod editor;
pub(crate) mod effect;
pub(crate) mod goal;
mod intent;
pub(crate) mod kind;
pub(crate) mod losses;
pub(crate) mod masks;
pub(crate) mod offers;
pub(crate) mod patch;
pub mod pause;
pub(crate) mod ports;
pub(crate) mod record;
pub(crate) mod recreate;
mod repair;
mod review;
#[cfg(test)]
mod tests;
mod verdict;

pub use intent::{Choice, Error, Intent, Offer, PatchType};
pub use offers::{missing_right, repairs_for};
pub use repair::Repair;
pub(crate) use review::some_of;
pub use review::{Action, Again, Conflict, Loss, Review, Step, Takeover, Undoable};
pub use verdict::{Verdict, Written, verdict};

use crate::diff::merge;

/// The field manager of our own writes. Flux takes over, and then removes, what a name that begins with `kubectl` holds.
pub const MANAGER: &str = "operand";
