//! Making an object anew: in place of one with an immutable field, or of one that was deleted.

use serde_json::Value;

use super::losses::{self, brief};
use super::managed_fields::Claims;
use super::{Action, Loss, WriteError, WriteStep, client_side, edit, effect, masks, ports, some_of};
use crate::analysis::desired;
use crate::model::fields::{FieldPath, Ownership, Scalar, Segment};
use crate::model::object::{Condition, GroupKind, Object, ObjectKey, Selector, items, text};

const POD_STOPS: &str = "Its containers stop, and their files and emptyDir volumes go.";

/// The annotations in which controllers note how a claim was bound.
const BINDING: [&str; 3] =
    ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node"];

/// Kinds whose deletion takes data with it that no copy of the object can bring back.
pub fn holds_data(kind: &GroupKind) -> Option<&'static str> {
    match (&*kind.group, &*kind.kind) {
        ("", "Namespace") => Some("everything in the namespace"),
        ("", "PersistentVolumeClaim" | "PersistentVolume") => Some("the data on the volume"),
        ("", "Node") => Some("every Pod on the node"),
        _ if *kind == GroupKind::crd() => Some("every resource of that kind"),
        _ => None,
    }
}

/// Whether what the old object owns is left for the new one. Under a new selector or template,
/// nothing would adopt these kinds' Pods, and they would run on unmanaged. A Pod uses only claims that were made for it.
pub fn keeps_dependents(kind: &GroupKind) -> bool {
    !matches!(
        (&*kind.group, &*kind.kind),
        ("apps", "Deployment" | "ReplicaSet" | "DaemonSet") | ("batch", "Job") | ("", "Pod" | "ReplicationController")
    )
}

/// A copy of an object that the server will take in a create.
pub fn creatable(object: &Value, key: &ObjectKey) -> Result<Value, WriteError> {
    let mut body = desired::clean(object, key);
    let last_applied = FieldPath::of(["metadata", "annotations", desired::LAST_APPLIED]);
    let mut fields = vec![(last_applied.clone(), last_applied.get(object).cloned())];
    if key.kind.is("batch", "Job") && body["spec"]["manualSelector"] != true {
        // The server derives these from the uid.
        fields.push((FieldPath::of(["spec", "selector"]), None));
        for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
            fields.push((FieldPath::of(["metadata", "labels", label]), None));
            fields.push((FieldPath::of(["spec", "template", "metadata", "labels", label]), None));
        }
    }
    if key.kind.is("", "PersistentVolumeClaim") {
        // A claim that says it is bound, to a volume that names another uid, is Lost for good.
        for name in BINDING {
            fields.push((FieldPath::of(["metadata", "annotations", name]), None));
        }
    }
    if key.kind.is("", "Pod") {
        fields.push((FieldPath::of(["spec", "ephemeralContainers"]), None));
        // What the scheduler chose is no manager's, and that node may have gone.
        let node = FieldPath::of(["spec", "nodeName"]);
        let ownership = Ownership::of(object);
        if !ownership.entries().is_empty() && ownership.holders(&node).is_empty() {
            fields.push((node, None));
        }
    }
    for by_delete in ["orphan", "foregroundDeletion"] {
        let member = Segment::Member(Scalar::new(by_delete.into()));
        fields.push((FieldPath::of(["metadata", "finalizers"]).child(member), None));
    }
    fields.into_iter().try_for_each(|(path, value)| edit::set(&mut body, &path, value))?;
    Ok(body)
}

/// The replacement, with what ties the old object to its owner, its release and its autoscaler.
pub fn replacement(live: &Value, manifest: &Value, key: &ObjectKey) -> Result<Value, WriteError> {
    if let Some(data) = holds_data(&key.kind) {
        return Err(WriteError::new(format!("deleting it would destroy {data}")));
    } else if !live["metadata"]["deletionTimestamp"].is_null() {
        return Err(WriteError::new("it is being deleted already"));
    }
    let mut body = creatable(manifest, key)?;
    masks::resolve(&mut body, &[live]);
    let old = creatable(live, key)?;
    let mut carried = vec![FieldPath::of(["metadata", "ownerReferences"]), FieldPath::of(["spec", "replicas"])];
    if key.kind.is("", "Service") {
        ports::carry(&old, &mut body);
    }
    for map in ["labels", "annotations"] {
        let keys = old["metadata"][map].as_object().into_iter().flat_map(|map| map.keys());
        carried.extend(keys.map(|name| FieldPath::of(["metadata", map, name])));
    }
    for path in carried {
        if path.get(&body).is_none() {
            edit::set(&mut body, &path, path.get(&old).cloned())?;
        }
    }
    Ok(body)
}

/// The step that replaces `live` by `new`, which has the server's defaults. `pods` are those that `live` selects.
pub fn describe(live: &Value, new: &Value, pods: &[std::sync::Arc<Object>]) -> Result<WriteStep, WriteError> {
    let mut step = WriteStep::new(effect::reference(live)?, Action::Recreate);
    let key = step.object.key();
    let (old, new) = (creatable(live, &key)?, creatable(new, &key)?);
    step.changes = effect::shown_changes(&old, &new);
    if key.kind.is("apps", "StatefulSet") {
        let selector = Selector::from_value(&new["spec"]["selector"]);
        let strays: Vec<_> = pods.iter().filter(|pod| !selector.matches(pod)).map(|pod| pod.name()).collect();
        if !strays.is_empty() {
            return Err(WriteError::new(format!(
                "the new selector {selector} does not match the Pods {}, which would be left behind and hold their names: label them first",
                some_of(&strays)
            )));
        }
        step.notes.push("Its Pods and claims are kept, and the new StatefulSet adopts them.".to_owned());
        step.cautions.extend(effect::for_pods(live, &new));
        for name in claim_names(&old).filter(|name| claim_names(&new).all(|other| other != *name)) {
            let claims = format!("{name}-{}-*", key.name);
            step.losses.push(Loss::new(format!(
                "its Pods would restart without the data in the claims {claims}, whose template is gone"
            )));
        }
        if old["spec"]["volumeClaimTemplates"] != new["spec"]["volumeClaimTemplates"] {
            step.cautions
                .push("Existing claims keep their size and class. Only new ones follow the new template.".to_owned());
        }
    } else if key.kind.is("", "Pod") {
        if let Some(owner) =
            items(&live["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
        {
            let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
            step.cautions.push(format!("{kind} {name} may make a Pod of its own as soon as this one is deleted."));
        }
        step.cautions.push(POD_STOPS.to_owned());
    } else if !keeps_dependents(&key.kind) {
        step.cautions
            .push("Its Pods are deleted with it, all at once. There are none until the new ones start.".to_owned());
    } else {
        step.cautions.push("It is absent for a moment, and comes back with a new uid and no status.".to_owned());
        if !key.kind.is_built_in() || key.kind.is("batch", "CronJob") {
            step.cautions.push(
                "What it owns is kept, but without an owner until a controller adopts it. Not all do.".to_owned(),
            );
        }
    }
    Ok(step)
}

/// The step that deletes a Pod, or a StatefulSet without its Pods, for its controller to make again.
pub fn describe_replace(live: &Value) -> Result<WriteStep, WriteError> {
    let mut step = WriteStep::new(effect::reference(live)?, Action::Delete);
    let kind = step.object.key().kind;
    let owner = items(&live["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    let owner = owner.filter(|owner| owner["kind"] != "Node");
    let owner = owner.ok_or_else(|| WriteError::new("it has no controller that would make it again"))?;
    let owner = format!("{} {}", text(&owner["kind"]), text(&owner["name"]));
    if !live["metadata"]["deletionTimestamp"].is_null() {
        return Err(WriteError::new("it is being deleted already"));
    } else if kind.is_pod() {
        step.cautions.push(POD_STOPS.to_owned());
        if Condition::find(&live["status"], "Ready").is_some_and(|ready| ready.is_true()) {
            step.cautions.push("It is ready now, and no disruption budget is asked.".to_owned());
        }
    } else if kind.is("apps", "StatefulSet") {
        step.notes.push("Its Pods and claims are kept.".to_owned());
        step.cautions.push(
            "The new one adopts the Pods only if its selector fits them, and may then restart them. Existing claims keep their size.".to_owned(),
        );
    } else {
        return Err(WriteError::new("only a Pod or a StatefulSet is replaced: recreate it from a manifest"));
    }
    step.cautions.push(format!("It is gone until the controller of {owner} makes it again."));
    Ok(step)
}

fn claim_names(set: &Value) -> impl Iterator<Item = &str> {
    items(&set["spec"]["volumeClaimTemplates"]).iter().map(|template| text(&template["metadata"]["name"]))
}

/// Whether this is a part of a selector that the manifest spells anew, or the Pods' label that went with that part.
fn is_reselected(path: &FieldPath, old: &Value, sent: &Value) -> bool {
    let label =
        path.last().and_then(Segment::as_field).filter(|_| path.is_under(&["spec", "template", "metadata", "labels"]));
    let is_selected = label.is_some_and(|label| old["spec"]["selector"]["matchLabels"].get(label).is_some());
    sent["spec"]["selector"].is_object() && (path.is_under(&["spec", "selector"]) || is_selected)
}

/// What the old object has and its replacement lacks. `new` is the `sent` body with the server's defaults.
pub fn left_out(live: &Value, sent: &Value, new: &Value) -> Result<Vec<Loss>, WriteError> {
    let key = effect::reference(live)?.key();
    let (old, new) = (creatable(live, &key)?, creatable(new, &key)?);
    let claims = Claims::of(live).but_status();
    let main = claims.entries().max_by_key(|entry| entry.fields.leaves().len()).map(|entry| &entry.manager);
    let (ownership, masked, last_applied) = (Ownership::of(live), masks::masked(live), client_side::last_applied(live));
    let defaults = desired::Defaults::new(&key.kind, None);
    let mut paths = losses::dropped(&old, &new);
    // A value that falls back to its default is lost too.
    let fallen = edit::between(&old, &new).into_iter().filter(|change| change.before().and(change.after()).is_some());
    paths.extend(fallen.map(|change| change.path).filter(|path| path.get(sent).is_none()));
    paths.sort();
    paths.dedup();
    let lose = |path: FieldPath| {
        let holders = ownership.holders_within(&path);
        let is_secret = key.kind.is("", "Secret") && path.is_under(&["data"]);
        // What nobody holds, the server or a webhook added, and adds again.
        let is_set = is_secret || claims.is_empty() || !holders.is_empty();
        let is_by_others = !holders.is_empty() && holders.iter().all(|entry| Some(&entry.manager) != main);
        // Selectors and lists without keys are spelled out whole, and kubectl removes what the last manifest had.
        let is_named = edit::above_indexes(&path) != path
            || is_reselected(&path, &old, sent)
            || last_applied.as_ref().is_some_and(|last| path.get(last).is_some());
        let is_default = path.get(&old).is_some_and(|value| defaults.is_default(&path, value));
        if path.is_under(&["metadata"]) || !is_set || is_default || (is_named && !is_by_others) {
            return None;
        }
        let by = holders.first().map(|entry| format!(" was set by {}, and", entry.manager.name)).unwrap_or_default();
        Some(Loss::of(&path, format!("({}){by} is not in the replacement", brief(path.get(&masked)))))
    };
    Ok(paths.into_iter().filter_map(lose).collect())
}
