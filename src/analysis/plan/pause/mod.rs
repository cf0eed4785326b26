//! Which switch a pause sets, and which a resume clears.

#[cfg(test)]
mod tests;

use super::{WriteError, managed_fields, some_of};
use crate::analysis::projects::pause::switches;
pub use crate::analysis::projects::pause::{Switch, SwitchRole, is_known_key, paused_by};
use crate::model::fields::Ownership;
use crate::model::object::Object;

/// The switches that are on, and that may be cleared.
pub fn clearable(object: &Object) -> Vec<Switch> {
    let mut all = switches(object, &object.value());
    all.retain(|switch| switch.is_on && switch.role != SwitchRole::Sign);
    all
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
