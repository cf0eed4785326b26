//! The switches by which operators are told to leave an object alone.

mod guess;
mod known;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::{WriteError, managed_fields, some_of};
use crate::model::fields::{FieldPath, Ownership, Segment};
use crate::model::object::Object;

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
}

impl Switch {
    pub fn guessed(path: FieldPath, on: Value) -> Self {
        Self { project: None, role: SwitchRole::Sign, path, is_on: true, on, off: None }
    }

    /// What `--switch` takes: the key of an annotation or a label, or a path such as `spec.suspend`.
    pub fn name(&self) -> String {
        match self.path.last().and_then(Segment::as_field) {
            Some(key) if self.path.is_under(&["metadata"]) => key.to_owned(),
            _ => self.path.to_string().trim_start_matches('.').to_owned(),
        }
    }

    fn is_called(&self, name: &str) -> bool {
        self.name() == name.trim_start_matches('.') || self.path.to_string() == name
    }

    /// What setting it does.
    pub fn effect(&self) -> &'static str {
        match (self.role, self.project) {
            (SwitchRole::Deployer, _) => {
                "Until it is resumed, Flux neither applies nor prunes it. No operator is stopped."
            }
            (_, Some("Kubernetes")) => "Until it is resumed, a new template is not rolled out. Scaling goes on.",
            (_, Some("KEDA")) => "Until it is resumed, its workload is not scaled.",
            _ => "Until it is resumed, nothing repairs it and changes to it have no effect.",
        }
    }
}

/// Every switch of an object, on or off, the usual one first. Guesses are among them only if they seem on.
fn switches(object: &Object, value: &Value) -> Vec<Switch> {
    let mut found: Vec<Switch> = Vec::new();
    for row in known::ROWS.iter().filter(|row| row.fits(object, value)) {
        let switch = row.switch(value);
        if found.iter().all(|other| other.path != switch.path) {
            found.push(switch);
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
    path.is_under(&["metadata"]) && known::ROWS.iter().any(|row| row.path() == *path)
}

/// The switches that hold up an object's own controller, or seem to. It parses the object, so ask only about those of
/// interest.
pub fn paused_by(object: &Object) -> Vec<Switch> {
    let mut all = switches(object, &object.value());
    all.retain(|switch| switch.is_on && switch.role != SwitchRole::Deployer);
    all
}

/// The switches that are on, and that may be cleared.
pub fn clearable(object: &Object) -> Vec<Switch> {
    let mut all = switches(object, &object.value());
    all.retain(|switch| switch.is_on && switch.role != SwitchRole::Sign);
    all
}

/// The switch by which whoever deploys an object is told to leave it alone.
pub fn of_deployer(object: &Object) -> Option<Switch> {
    let mut all = switches(object, &object.value());
    all.retain(|switch| switch.role == SwitchRole::Deployer);
    all.iter().find(|switch| switch.is_on).or(all.first()).cloned()
}

/// A built-in kind has no operator, so that its deployer is all there is to pause.
fn is_usual(switch: &Switch, object: &Object) -> bool {
    switch.role == SwitchRole::Pause || (switch.role == SwitchRole::Deployer && object.kind().is_built_in())
}

/// The switch that a pause sets: the one that is named, or else the usual one.
pub fn to_set(object: &Object, name: Option<&str>) -> Result<Switch, WriteError> {
    let value = object.value();
    let mut all = switches(object, &value);
    all.retain(|switch| matches!(switch.role, SwitchRole::Pause | SwitchRole::Deployer));
    let chosen = match name {
        Some(name) => all.iter().find(|switch| switch.is_called(name)).ok_or_else(|| unknown(name, &all))?,
        None => all.iter().find(|switch| is_usual(switch, object)).ok_or_else(|| {
            WriteError::new("no pause switch is known for this kind: scale its operator to zero instead")
        })?,
    };
    if let (Some(state), Some(usual)) = (chosen.path.get(&value), &chosen.off)
        && !chosen.is_on
        && state != usual
    {
        return Err(WriteError::new(format!("{} is {state}, and only what is {usual} can be paused", chosen.path)));
    }
    Ok(chosen.clone())
}

/// The switch that a resume clears: the one that is named, or that we set, or else the usual one. None if it is off.
pub fn to_clear(object: &Object, name: Option<&str>) -> Result<Option<Switch>, WriteError> {
    let value = object.value();
    let (signs, all): (Vec<_>, Vec<_>) =
        switches(object, &value).into_iter().partition(|switch| switch.role == SwitchRole::Sign);
    if let Some(name) = name {
        let mut named = all.iter().filter(|switch| switch.is_called(name)).peekable();
        named.peek().ok_or_else(|| unknown(name, &all))?;
        return Ok(named.find(|switch| switch.is_on).cloned());
    }
    let ownership = Ownership::of(&value);
    let on: Vec<_> = all.iter().filter(|switch| switch.is_on).collect();
    let ours =
        on.iter().copied().find(|switch| ownership.holders(&switch.path).into_iter().any(managed_fields::is_ours));
    let usual = all.iter().find(|switch| is_usual(switch, object));
    if let Some(switch) = ours.or(usual.filter(|switch| switch.is_on)) {
        return Ok(Some(switch.clone()));
    }
    if !on.is_empty() {
        let names: Vec<_> = on.iter().map(|switch| switch.name()).collect();
        return Err(WriteError::new(format!(
            "someone else set {}: to clear that, name it with --switch",
            some_of(&names)
        )));
    }
    match signs.iter().find(|switch| switch.is_on) {
        Some(sign) => Err(WriteError::new(format!(
            "{} is {}, which is not known to be a pause and nothing else: see its operator's manual, then use patch",
            sign.path, sign.on
        ))),
        None => Ok(None),
    }
}

fn unknown(name: &str, known: &[Switch]) -> WriteError {
    let mut names: Vec<_> = known.iter().map(Switch::name).collect();
    names.dedup();
    let has = if names.is_empty() { "none".to_owned() } else { some_of(&names) };
    WriteError::new(format!("{name} is no switch that this can write for its kind, which has {has}"))
}
