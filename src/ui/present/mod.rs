//! Results as styled lines, which the commands print and the UI draws. It knows of neither.

pub mod diagnosis;
pub mod diff;
pub mod drift;
pub mod fields;
pub mod findings;
pub mod logs;
pub mod markdown;
pub mod release;
pub mod review;
mod text;
pub mod timeline;
pub mod tree;

pub use text::{Anchor, Line, Role, count, escape, width};

pub fn unchecked(entries: &[crate::analysis::store::Unchecked]) -> Vec<Line> {
    entries
        .iter()
        .map(|entry| Line::new(Role::Dim, format!("Not checked: {} ({})", entry.what, entry.why)).hanging(2))
        .collect()
}
