//! What is known of other projects: the files of `projects/`, built in, and the user's own.
//!
//! This is the format and the list. Whoever needs a fact asks here, and names no project. Nothing here knows an `Object`,
//! since objects are judged by these facts as they are decoded.

mod checks;
mod format;
mod matcher;
mod path;
mod read;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::OnceLock;

pub use format::*;
pub use matcher::{Tests, Words};
pub use path::{Hop, Mark, ValuePath};
pub use read::{ProjectMistake, read};

/// Made by `build.rs`. A test checks that it holds every file.
const BUILT_IN: &str = include_str!(concat!(env!("OUT_DIR"), "/projects.json"));

static IN_FORCE: OnceLock<Vec<Project>> = OnceLock::new();

fn built_in() -> Vec<Project> {
    serde_json::from_str(BUILT_IN).unwrap_or_default()
}

/// Puts the user's projects before the built-in ones, for the rest of the run. Call it before any object is decoded.
pub fn add(mut own: Vec<Project>) {
    if !own.is_empty() {
        own.extend(built_in());
        IN_FORCE.get_or_init(|| own);
    }
}

/// Leaves the general reading alone, for the rest of the run: `--no-projects`.
pub fn turn_off() {
    IN_FORCE.get_or_init(Vec::new);
}

/// Where only one fact can count, it is the first.
pub fn all() -> &'static [Project] {
    IN_FORCE.get_or_init(built_in)
}

type Entries = Rc<[(&'static str, &'static KindEntry)]>;

/// Each entry that speaks of a kind, with the name of its project.
pub fn about(group: &str, kind: &str) -> impl Iterator<Item = (&'static str, &'static KindEntry)> + use<> {
    // This is asked for every object that is decoded, and objects come in runs of one kind.
    thread_local!(static LAST: RefCell<Option<(String, String, Entries)>> = const { RefCell::new(None) });
    let found = LAST.with_borrow_mut(|last| match last {
        Some((last_group, last_kind, found)) if last_kind == kind && last_group == group => found.clone(),
        _ => {
            let found =
                entries().filter(|(_, entry)| entry.groups.has(group) && entry.kinds.has_in_any_case(kind)).collect();
            last.insert((group.to_owned(), kind.to_owned(), found)).2.clone()
        }
    });
    (0..found.len()).map(move |at| found[at])
}

pub fn entries() -> impl Iterator<Item = (&'static str, &'static KindEntry)> {
    all().iter().flat_map(|project| project.resources.iter().map(|entry| (project.name.as_str(), entry)))
}

/// Each deployer, with the name of its project.
pub fn deployers() -> impl Iterator<Item = (&'static str, &'static Deployer)> {
    all().iter().flat_map(|project| project.deployers.iter().map(|deployer| (project.name.as_str(), deployer)))
}

/// What an annotation holds, if some project keeps a copy of the object in it.
pub fn copy_in(annotation: &str) -> Option<&'static CopyRule> {
    all().iter().flat_map(|project| &project.copies).find(|copy| copy.annotation.has(annotation))
}
