//! Fields that are only named like a switch. They may be shown, and are never written: Percona's `spec.pause` and
//! KubeRay's `spec.suspend` delete the Pods.

use serde_json::Value;

use super::Switch;
use crate::model::fields::FieldPath;
use crate::model::object::Object;
use crate::model::text::Pattern;

/// The names, without punctuation or case, that other operators give to a switch.
const USUAL: &[(&str, &[&str])] = &[
    ("pause", &["true"]),
    ("paused", &["true"]),
    ("suspend", &["true"]),
    ("suspended", &["true"]),
    ("pausereconcile", &["true"]),
    ("pausereconciliation", &["true"]),
    ("reconcilepaused", &["true"]),
    ("reconciliationpaused", &["true"]),
    ("skipreconcile", &["true"]),
    ("skipreconciliation", &["true"]),
    ("suspendreconcile", &["true"]),
    ("suspendreconciliation", &["true"]),
    ("stopreconcile", &["true"]),
    ("stopreconciliation", &["true"]),
    ("disablereconcile", &["true"]),
    ("disablereconciliation", &["true"]),
    ("unmanaged", &["true"]),
    ("reconcile", &["false", "disabled", "paused"]),
    ("reconciliation", &["false", "disabled", "paused"]),
    ("reconciliationloop", &["disabled"]),
    ("managementstate", &["unmanaged"]),
];

/// Any of them as a key in JSON.
pub(super) static SOUNDS_USUAL: Pattern =
    Pattern::new(r#"(?i)(?:paus|suspend|reconcil|un.?managed|management)[\w.-]*"\s*:"#);

/// Those that seem to be on.
pub(super) fn in_object(object: &Object, value: &Value) -> Vec<Switch> {
    let mut maps = vec![FieldPath::of(["metadata", "annotations"]), FieldPath::of(["metadata", "labels"])];
    if !object.kind().is_built_in() {
        maps.push(FieldPath::of(["spec"]));
    }
    let mut found = Vec::new();
    for map in maps {
        for (name, set) in map.get(value).and_then(Value::as_object).into_iter().flatten() {
            if seems_on(name, set) {
                found.push(Switch::guessed(map.field(name), set.clone()));
            }
        }
    }
    found
}

fn seems_on(name: &str, set: &Value) -> bool {
    let word = name.rsplit('/').next().unwrap_or_default().replace(['-', '_', '.'], "").to_lowercase();
    let Some((_, values)) = USUAL.iter().find(|(usual, _)| *usual == word) else { return false };
    values.contains(&set.as_str().map_or_else(|| set.to_string(), str::to_lowercase).as_str())
}
