//! The three-way merge of deployers that do not apply server-side: kubectl, Argo CD and Helm.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::body;
pub use super::body::last_applied as recorded;
use crate::analysis::diff::edit::{self, Misfit};
use crate::analysis::diff::merge::{Keys, Merge};
use crate::analysis::diff::{Delta, changes};
use crate::analysis::family;
use crate::model::fields::{FieldPath, Keying, ListKeys};
use crate::model::object::{GroupKind, ObjectKey, text};

/// What kubectl removes if the next manifest lacks it: the manifest that it last applied. A Secret's `stringData` is
/// not among that, since it is never stored.
pub fn last_applied(live: &Value) -> Option<Value> {
    let mut last = recorded(live)?;
    last.as_object_mut()?.remove("stringData");
    Some(body::clean(&last, &ObjectKey::of(live)?))
}

/// The lists of a Pod's spec, and of each of its containers, that kubectl merges, with their keys.
const OF_PODS: &[(&str, &[&str])] = &[
    ("containers", &["name"]),
    ("initContainers", &["name"]),
    ("volumes", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("hostAliases", &["ip"]),
];
const OF_CONTAINERS: &[(&str, &[&str])] = &[
    ("env", &["name"]),
    ("ports", &["containerPort", "protocol"]),
    ("volumeMounts", &["mountPath"]),
    ("volumeDevices", &["devicePath"]),
];

/// managedFields give the key only of a list that somebody holds.
fn keys_of(live: &Value) -> ListKeys {
    let mut keys = ListKeys::of([live]);
    let mut declare = |parent: &FieldPath, lists: &[(&str, &[&str])]| {
        for (list, names) in lists {
            keys.declare(&parent.field(*list), Keying::Keys(names.iter().map(ToString::to_string).collect()));
        }
    };
    let kind = GroupKind::of(text(&live["apiVersion"]), text(&live["kind"]));
    if let Some(pod) = family::pod_spec_path(&kind) {
        declare(&pod, OF_PODS);
        declare(&pod.field("containers"), OF_CONTAINERS);
        declare(&pod.field("initContainers"), OF_CONTAINERS);
    } else if kind.is("", "Service") {
        declare(&FieldPath::of(["spec"]), &[("ports", &["port", "protocol"])]);
    }
    keys
}

/// What goes from the live object, since the manifest has dropped it after the `last` one.
fn dropped(last: &Value, manifest: &Value, keys: &ListKeys) -> Vec<FieldPath> {
    let removed = changes(last, manifest, keys).into_iter().filter(|change| matches!(change.delta, Delta::Removed(_)));
    let mut paths: Vec<_> = removed.map(|change| change.path).collect();
    // A deployer adds its marks to the manifest that it sends, so that no file has them.
    paths.retain(|path| edit::above_indexes(path) == *path && !body::is_mark(path));
    // The one union that the server fills with defaults: they must go when another member is chosen.
    if manifest["apiVersion"] == "apps/v1" && manifest["spec"]["strategy"]["type"] == "Recreate" {
        paths.push(FieldPath::of(["spec", "strategy"]));
    }
    paths
}

/// The live object without what the manifest has dropped, and with all that it has.
pub fn three_way(live: &Value, last: &Value, manifest: &Value) -> Result<Value, Misfit> {
    let keys = keys_of(live);
    let mut target = live.clone();
    for path in dropped(last, manifest, &keys) {
        edit::set(&mut target, &path, None)?;
    }
    Merge::new(Keys::Learnt(&keys), true).merge(&mut target, manifest, &FieldPath::root())?;
    Ok(target)
}

/// [`three_way`] as a request.
pub(super) struct ClientSidePatch {
    /// A JSON merge patch. It names its kind, by which a Secret's is known and masked.
    pub body: Arc<Value>,
    pub dropped: Vec<FieldPath>,
}

pub(super) fn patch(live: &Value, last: &Value, manifest: &Value) -> Option<ClientSidePatch> {
    // Charts render null for what is not set. A deployer fills the metadata with its marks, so no null is sent there.
    let (mut last, mut manifest) = (last.clone(), manifest.clone());
    body::drop_nulls(&mut last);
    manifest.get_mut("metadata")?.as_object_mut()?.retain(|_, value| !value.is_null());
    let (last, manifest) = (&last, &manifest);
    let mut patch = merge_patch(live, &three_way(live, last, manifest).ok()?);
    let fields = patch.as_object_mut()?;
    fields.extend(["apiVersion", "kind"].map(|name| (name.to_owned(), manifest[name].clone())));
    Some(ClientSidePatch { body: Arc::new(patch), dropped: dropped(last, manifest, &keys_of(live)) })
}

fn merge_patch(live: &Value, target: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (live, target) else { return target.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed = changed.map(|(name, value)| (name.clone(), merge_patch(&live[name], value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}
