//! Differences between versions of an object.

mod changes;
pub(crate) mod edit;
pub(crate) mod merge;
#[cfg(test)]
mod tests;
pub mod text;

pub use changes::{Change, Delta, changes, is_bookkeeping};
