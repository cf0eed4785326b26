//! Field paths and who manages them. Pure values: nothing here knows of a client or a screen.

mod blame;
mod children;
mod keys;
mod ownership;
mod path;
mod set;
#[cfg(test)]
mod tests;

pub use blame::{BlameRow, absent, blame};
pub use children::children;
pub use keys::{Keying, ListKeys};
pub use ownership::{ManagedEntry, Manager, Operation, Ownership};
pub use path::{FieldPath, InvalidPath, Scalar, Segment};
pub use set::{FieldSet, MalformedFields};
