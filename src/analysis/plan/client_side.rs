//! What `kubectl apply` does without `--server-side`.

use serde_json::{Value, json};

use super::{WriteError, edit, masks, patch};
use crate::analysis::desired;
pub use crate::analysis::desired::client_side::last_applied;
use crate::analysis::desired::client_side::{recorded, three_way};
use crate::model::fields::FieldPath;

/// The live object with a manifest applied. That is as its file has it.
pub fn applied(live: &Value, written: &Value) -> Result<Value, WriteError> {
    let key = super::effect::reference(live)?.key();
    let mut manifest = desired::clean(written, &key);
    masks::resolve(&mut manifest, &[live]);
    let mut target = three_way(live, &last_applied(live).unwrap_or_default(), &manifest)?;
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
