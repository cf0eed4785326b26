//! What `kubectl apply` does without `--server-side`.

use serde_json::{Value, json};

use super::merge::{Keys, Merge};
use super::{Error, edit, masks, patch};
use crate::desired;
use crate::diff::Delta;
use crate::fields::{FieldPath, ListKeys};
use crate::object::ObjectKey;

fn recorded(live: &Value) -> Option<Value> {
    serde_json::from_str(live["metadata"]["annotations"][desired::LAST_APPLIED].as_str()?).ok()
}

/// What kubectl removes if the next manifest lacks it: the manifest that it last applied. A Secret's `stringData` is
/// not among that, since it is never stored.
pub fn last_applied(live: &Value) -> Option<Value> {
    let mut last = recorded(live)?;
    last.as_object_mut()?.remove("stringData");
    Some(desired::clean(&last, &ObjectKey::of(live)?))
}

/// The live object with a manifest applied. That is as its file has it.
pub fn applied(live: &Value, written: &Value) -> Result<Value, Error> {
    let key = super::effect::reference(live)?.key();
    let mut manifest = desired::clean(written, &key);
    masks::resolve(&mut manifest, &[live]);
    let keys = ListKeys::of([live]);
    let mut target = live.clone();
    for change in crate::diff::changes(&last_applied(live).unwrap_or_default(), &manifest, &keys) {
        let is_removed = matches!(change.delta, Delta::Removed(_)) && edit::above_indexes(&change.path) == change.path;
        // A deployer adds its marks to the manifest that it sends, so that no file has them.
        if is_removed && !desired::is_mark(&change.path) {
            edit::set(&mut target, &change.path, None)?;
        }
    }
    // The one union that the server fills with defaults: they must go when another member is chosen.
    let strategy = FieldPath::of(["spec", "strategy"]);
    if live["apiVersion"] == "apps/v1" && manifest["spec"]["strategy"]["type"] == "Recreate" {
        edit::set(&mut target, &strategy, None)?;
    }
    Merge::new(Keys::Learnt(&keys), true).merge(&mut target, &manifest, &FieldPath::root())?;
    if recorded(live).is_none_or(|last| desired::clean(&last, &key) != manifest) {
        let annotation = FieldPath::of(["metadata", "annotations", desired::LAST_APPLIED]);
        let text = format!("{}\n", patch::as_go_encodes(&as_kubectl_records(manifest, written)));
        edit::set(&mut target, &annotation, Some(text.into()))?;
    }
    Ok(target)
}

/// In any other spelling, kubectl's next apply would find a change. With `data` for `stringData`, it would remove that whole.
fn as_kubectl_records(mut manifest: Value, written: &Value) -> Value {
    json_patch::merge(&mut manifest, &json!({"metadata": {"annotations": {}}}));
    let plain = written["stringData"].as_object().filter(|_| written["kind"] == "Secret").into_iter().flatten();
    for (name, value) in plain.filter(|(_, value)| !masks::is_in(value)) {
        json_patch::merge(&mut manifest, &json!({"data": {name: written["data"][name]}, "stringData": {name: value}}));
    }
    if written["data"].is_null() && manifest["data"] == json!({}) {
        json_patch::merge(&mut manifest, &json!({"data": null}));
    }
    manifest
}
