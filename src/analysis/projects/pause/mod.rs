//! The switches by which operators are told to leave an object alone, as they stand in an object.

mod guess;

use serde_json::Value;

use super::{about, deployers};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::Object;
use crate::model::project::{self, Deployer, SwitchRule, SwitchUse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchRole {
    /// It stops the kind's own controller from reconciling, and does nothing else.
    Pause,
    /// It holds up some of the reconciling. It is never set, and is cleared only by name.
    Hold,
    /// It stops whoever deploys the object, and not the object's operator.
    Deployer,
    /// It may explain why nothing happens, and is never written.
    Sign,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// Whose switch it is. With none, it is only named like one.
    pub project: Option<&'static str>,
    pub role: SwitchRole,
    pub path: FieldPath,
    pub is_on: bool,
    /// The value that pauses.
    pub on: Value,
    /// The usual value of a field that has several states. With none, the field is left out.
    pub off: Option<Value>,
    effect: Option<&'static str>,
}

impl Switch {
    pub fn guessed(path: FieldPath, on: Value) -> Self {
        Self { project: None, role: SwitchRole::Sign, path, is_on: true, on, off: None, effect: None }
    }

    /// `role` is that of a switch which may be set.
    fn known(project: &'static str, rule: &'static SwitchRule, role: SwitchRole, object: &Value) -> Option<Self> {
        let path = path_of(rule).filter(|_| rule.when.hold_for(object))?;
        let set = path.get(object).filter(|set| rule.is_on(set));
        Some(Self {
            project: Some(project),
            role: match rule.role {
                SwitchUse::Pause => role,
                SwitchUse::ResumeOnly => SwitchRole::Hold,
                SwitchUse::ReadOnly => SwitchRole::Sign,
            },
            is_on: set.is_some(),
            on: set.unwrap_or(&rule.value).clone(),
            off: rule.resume_value.clone(),
            effect: rule.effect.as_deref(),
            path,
        })
    }

    /// What `--switch` takes: the key of an annotation or a label, or a path such as `spec.suspend`.
    pub fn name(&self) -> String {
        match self.path.last().and_then(Segment::as_field) {
            Some(key) if self.path.is_under(&["metadata"]) => key.to_owned(),
            _ => self.path.to_string().trim_start_matches('.').to_owned(),
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name() == name.trim_start_matches('.') || self.path.to_string() == name
    }

    /// What setting it does.
    pub fn effect(&self) -> &'static str {
        self.effect.unwrap_or(match self.role {
            SwitchRole::Deployer => "Until it is resumed, its deployer leaves it alone. No operator is stopped.",
            _ => "Until it is resumed, nothing repairs it and changes to it have no effect.",
        })
    }
}

fn path_of(rule: &SwitchRule) -> Option<FieldPath> {
    rule.path.fields().map(FieldPath::of)
}

/// Every switch of an object, on or off, the usual one first. Guesses are among them only if they seem on.
pub fn switches(object: &Object, value: &Value) -> Vec<Switch> {
    let own = about(object.kind()).map(|(name, entry)| (name, &entry.pause, SwitchRole::Pause));
    let deployed = deployers::marked_on(object).map(|(name, deployer)| (name, &deployer.pause, SwitchRole::Deployer));
    let mut found: Vec<Switch> = Vec::new();
    for (name, rules, role) in own.chain(deployed) {
        for switch in rules.iter().filter_map(|rule| Switch::known(name, rule, role, value)) {
            if found.iter().all(|other| other.path != switch.path) {
                found.push(switch);
            }
        }
    }
    // A project's key on a kind that does not read it is no pause.
    let is_taken = |path: &FieldPath| found.iter().any(|known| known.path == *path) || is_known_key(path);
    let mut guesses = guess::in_object(object, value);
    guesses.retain(|guess| !is_taken(&guess.path));
    found.extend(guesses);
    found
}

/// Whether this is the key of some project's switch, which says nothing on the kinds of others.
pub fn is_known_key(path: &FieldPath) -> bool {
    let own = project::entries().flat_map(|(_, entry)| &entry.pause);
    let mut rules = own.chain(project::deployers().flat_map(|(_, deployer)| &deployer.pause));
    let is_it = |names: Vec<&str>| names.len() == path.segments().len() && path.is_under(&names);
    path.is_under(&["metadata"])
        && rules.any(|rule| rule.path.root() == "metadata" && rule.path.fields().is_some_and(is_it))
}

/// A quick test: if it fails, [`paused_by`] finds nothing.
pub fn may_be_paused(object: &Object) -> bool {
    about(object.kind()).any(|(_, entry)| !entry.pause.is_empty()) || guess::SOUNDS_USUAL.is_in(object.json())
}

/// The switches that hold up an object's own controller, or seem to. It parses the object, so ask only about those of
/// interest.
pub fn paused_by(object: &Object) -> Vec<Switch> {
    let mut all = switches(object, &object.value());
    all.retain(|switch| switch.is_on && switch.role != SwitchRole::Deployer);
    all
}

/// The switch by which a deployer is told to leave an object alone.
pub fn of_deployer(name: &'static str, deployer: &'static Deployer, object: &Value) -> Option<Switch> {
    let all = deployer.pause.iter().filter_map(|rule| Switch::known(name, rule, SwitchRole::Deployer, object));
    all.filter(|switch| switch.role == SwitchRole::Deployer).min_by_key(|switch| !switch.is_on)
}
