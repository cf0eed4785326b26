//! What the tool that deploys an object does in place of a plain update, going by its marks.

use std::cell::OnceCell;

use serde_json::Value;

use crate::analysis::projects::deployers;
use crate::analysis::store::View;
use crate::model::fields::Ownership;
use crate::model::object::Object;
use crate::model::project::{self, Deployer, HandlingRule, Treatment};

/// Each with a clause that says who does it, and why.
pub enum Handling {
    Skipped(&'static str),
    Recreated(&'static str),
}

/// A mark counts only for its own tool. If no tool is known to deploy the object, any of them may, and the one counts
/// that would send the most.
pub fn handling(view: &View, manifest: &Value, live: Option<&Object>) -> Option<Handling> {
    let value = live.map(Object::value).unwrap_or_default();
    let first_rule = |deployer: &'static Deployer| -> Option<&'static HandlingRule> {
        let parent = OnceCell::new();
        let read_parent = || Some(view.get(&deployers::parent(deployer, live?)?).found()?.value());
        let root = |name: &str| match name {
            "manifest" => manifest,
            "live" => &value,
            _ => parent.get_or_init(|| read_parent().unwrap_or_default()),
        };
        let tool = deployer.runs.as_deref().and_then(deployers::of_manager);
        let mut rules = deployer.rules.iter().chain(tool.into_iter().flat_map(|(_, tool)| &tool.rules));
        rules.find(|rule| (live.is_some() || rule.even_if_new) && rule.when.hold_in(&root))
    };
    let rule = match live.and_then(|live| deployers::last_to_write(live, Ownership::of(&value).entries())) {
        Some(deployer) => first_rule(deployer),
        None => project::deployers().filter_map(|(_, deployer)| first_rule(deployer)).max_by_key(|rule| rule.then),
    }?;
    match rule.then {
        Treatment::Skip => Some(Handling::Skipped(&rule.because)),
        Treatment::Recreate => Some(Handling::Recreated(&rule.because)),
        Treatment::Update => None,
    }
}
