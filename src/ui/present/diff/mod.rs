//! Changes to fields, and comparisons of desired with live.

mod change;
mod comparison;
mod json;

pub use change::{Layout, change, changes};
pub use comparison::{comparison, grouped, mark, no_source, survey};
pub use json::to_json;
