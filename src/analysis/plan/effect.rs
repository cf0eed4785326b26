//! What the server's answer to a write means: for values, for managers and for Pods.

use serde_json::Value;

use super::losses::{self, is_zero};
use super::managed_fields::{self, Claims};
use super::patch_goal::CLIENT_SIDE;
use super::{Action, Conflict, Takeover, Undoable, WriteError, WriteStep, edit, masks, some_of};
use crate::analysis::diff::{Change, Delta};
use crate::analysis::projects::{deployers, helm};
use crate::model::fields::{FieldPath, Manager, Operation, Ownership};
use crate::model::object::quantity::Quantity;
use crate::model::object::{GroupKind, ObjectKey, ObjectRef, items, split_api_version, text};

pub fn reference(object: &Value) -> Result<ObjectRef, WriteError> {
    let key =
        ObjectKey::of(object).ok_or_else(|| WriteError::new("an object needs apiVersion, kind and metadata.name"))?;
    Ok(ObjectRef::new(&key, split_api_version(text(&object["apiVersion"])).1))
}

/// The changes between two versions, safe to show.
pub fn shown_changes(before: &Value, after: &Value) -> Vec<Change> {
    edit::between(&masks::masked(before), &masks::masked(after))
}

/// The content of a new object, safe to show.
pub fn content(object: &Value) -> Vec<Change> {
    let is_news = |change: &Change| {
        let names = [&["apiVersion"][..], &["kind"], &["status"], &["metadata", "name"], &["metadata", "namespace"]];
        !names.iter().any(|names| change.path.is_under(names))
    };
    shown_changes(&Value::Object(Default::default()), object).into_iter().filter(is_news).collect()
}

/// Whether two versions of an object differ in nothing that a write to its main resource can depend on.
pub fn differ_in_status_alone(one: &Value, other: &Value) -> bool {
    super::record::uid(one) == super::record::uid(other)
        && edit::between(one, other).iter().all(|change| change.path.is_under(&["status"]))
        && Claims::of(one).but_status().agrees_with(&Claims::of(other).but_status())
}

/// The object as it stood just before a write that was locked on its `touched` values alone: the
/// answer, with those values and their claims as they were in an earlier version.
pub fn just_before(earlier: &Value, answer: &Value, touched: &[FieldPath]) -> Result<Value, WriteError> {
    let touched: Vec<_> = touched.iter().map(edit::above_lists).collect();
    let before = edit::rebase(answer, earlier, answer, edit::overlapping(&touched))?.target;
    let former = Claims::of(earlier);
    if touched.is_empty() || Claims::of(answer).is_empty() {
        return Ok(former.onto(&before));
    }
    let untouched = Claims::of(answer).without(|entry| managed_fields::around(&entry.fields, &touched));
    Ok(untouched.with(&former.only(|entry| managed_fields::around(&entry.fields, &touched))).onto(&before))
}

/// The step for an object that goes from `before` to `after` in a write by `writer`.
pub fn describe(before: &Value, after: &Value, writer: &Manager) -> Result<WriteStep, WriteError> {
    let (old, new) = (Claims::of(before), Claims::of(after));
    let has_new_values = !edit::between(before, after).is_empty();
    let is_same = !has_new_values && old.agrees_with(&new);
    let mut step = WriteStep::new(reference(before)?, if is_same { Action::Unchanged } else { Action::Change });
    step.changes = shown_changes(before, after);
    step.losses.extend(losses::wiped(before, after));
    for entry in old.beyond(&new).entries().filter(|_| step.losses.is_empty()) {
        if has_new_values && (entry.manager == *writer || managed_fields::is_ours(entry)) {
            continue;
        }
        let fields = entry.fields.leaves();
        let is_taken = fields.iter().any(|path| path.get(after).is_some());
        let consequence = consequence(&entry.manager, is_taken, &step.object.key().kind).filter(|_| has_new_values);
        step.takeovers.push(Takeover { manager: entry.manager.clone(), fields, consequence });
    }
    for entry in new.beyond(&old).entries().filter(|entry| entry.manager != *writer || !has_new_values) {
        step.notes.push(format!("{} will manage {}.", entry.manager, some_of(&entry.fields.leaves())));
    }
    step.cautions.extend(for_pods(before, after));
    if is_one_way(&step.object.key().kind, before, after) {
        step.undo = Undoable::Never;
    }
    let finalizers = |object: &Value| items(&object["metadata"]["finalizers"]).len();
    if !before["metadata"]["deletionTimestamp"].is_null() && finalizers(after) < finalizers(before) {
        // No finalizer can be added to an object that is being deleted.
        step.undo = Undoable::Never;
        if finalizers(after) == 0 {
            step.cautions.push("It is being deleted and this is its last finalizer, so it will go at once.".to_owned());
            step.action = Action::Delete;
        }
    }
    Ok(step)
}

/// Whether the server refuses the way back.
fn is_one_way(kind: &GroupKind, before: &Value, after: &Value) -> bool {
    let size = |claim: &Value| Quantity::of(&claim["spec"]["resources"]["requests"]["storage"]);
    let count = |pod: &Value, list: &str| items(&pod["spec"][list]).len();
    match (&*kind.group, &*kind.kind) {
        ("", "ConfigMap" | "Secret") => before["immutable"] != true && after["immutable"] == true,
        ("", "PersistentVolumeClaim") => size(after) > size(before),
        ("", "Pod") => {
            count(after, "schedulingGates") < count(before, "schedulingGates")
                || count(after, "tolerations") > count(before, "tolerations")
        }
        _ => false,
    }
}

fn consequence(manager: &Manager, is_taken: bool, kind: &GroupKind) -> Option<&'static str> {
    if let Some(upgrade) = helm::next_upgrade(manager, is_taken, kind) {
        return Some(upgrade);
    }
    Some(match (manager.name.as_str(), manager.operation, is_taken) {
        _ if manager.is_bookkeeping() => return None,
        (name, Operation::Apply, true) if deployers::forces(name) => "its next apply will undo this",
        (_, Operation::Apply, true) => "its next apply will conflict, or undo this if it is forced",
        (_, Operation::Apply, false) => "its next apply will put this back",
        (CLIENT_SIDE, ..) => "the next kubectl apply will undo this, unless its manifest is changed too",
        _ if manager.is_person() => return None,
        _ => "its next write may undo this",
    })
}

/// The fields that an apply by `writer` would take from others by changing them.
pub fn conflicts(before: &Value, after: &Value, writer: &Manager) -> Vec<Conflict> {
    let held = Ownership::of(after).entry(writer).map(|entry| entry.fields.clone()).unwrap_or_default();
    let lost = Claims::of(before).beyond(&Claims::of(after));
    let others =
        lost.entries().filter(|entry| entry.manager != *writer && entry.manager.name != "kubectl-last-applied");
    let taken = others.flat_map(|entry| {
        let fields = entry.fields.intersection(&held).leaves().into_iter();
        fields.map(|field| Conflict { manager: entry.manager.clone(), field })
    });
    taken.collect()
}

/// Says which of the requested changes the server left out. It is an error if that is all of them.
pub fn ignored(live: &Value, target: &Value, result: &Value) -> Result<Vec<String>, WriteError> {
    let mut said = Vec::new();
    let mut is_refused = false;
    for Change { path, delta } in edit::between(live, target) {
        let (asked, kept) = (path.get(target), path.get(live));
        let is_respelled = asked.and_then(Quantity::of).is_some_and(|asked| Some(asked) == kept.and_then(Quantity::of));
        if path.get(result) != kept || is_respelled || (kept.is_none() && asked.is_some_and(is_zero)) {
            continue;
        }
        is_refused |= path.is_under(&["status"]) || !matches!(delta, Delta::Removed(_));
        said.push(match delta {
            _ if path.is_under(&["status"]) => {
                format!("The server ignores {path}: status is written through /status alone.")
            }
            Delta::Removed(_) => format!("{path} comes back as its default."),
            _ => format!("The server or a webhook leaves {path} as it is."),
        });
    }
    match is_refused && edit::between(live, result).is_empty() {
        true => Err(WriteError::new(format!("the write would have no effect. {}", said.join(" ")))),
        false => Ok(said),
    }
}

/// What becomes of the running Pods.
pub fn for_pods(before: &Value, after: &Value) -> Vec<String> {
    let Some(key) = ObjectKey::of(before) else { return Vec::new() };
    let (old, new) = (&before["spec"], &after["spec"]);
    let mut said = Vec::new();
    if key.kind.is("", "Pod") {
        let pairs = items(&old["containers"]).iter().zip(items(&new["containers"]));
        let changed = pairs.filter(|(old, new)| old["image"] != new["image"]);
        said.extend(changed.map(|(old, _)| format!("Container {} will restart.", text(&old["name"]))));
    }
    if key.kind.is("batch", "Job") && old["suspend"] != true && new["suspend"] == true {
        said.push("Its running Pods will be deleted, with their ephemeral volumes.".to_owned());
    }
    if &*key.kind.group != "apps" {
        return said;
    }
    let running = before["status"]["desiredNumberScheduled"].as_u64().or(old["replicas"].as_u64()).unwrap_or_default();
    let remaining = new["replicas"].as_u64().unwrap_or(running).min(running);
    let pods = |count: u64| if count == 1 { "1 Pod".to_owned() } else { format!("{count} Pods") };
    if remaining < running {
        said.push(format!("{} will be deleted.", pods(running - remaining)));
    }
    let partition = |spec: &Value| spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or_default();
    let is_held = |spec: &Value| spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete";
    let rolled = remaining.saturating_sub(partition(new));
    // Older servers put `creationTimestamp: null` into every template, so only these parts are compared.
    let parts = ["/template/spec", "/template/metadata/labels", "/template/metadata/annotations"];
    if parts.iter().any(|part| old.pointer(part) != new.pointer(part)) && remaining > 0 {
        said.push(match is_held(new) || rolled == 0 || &*key.kind.kind == "ReplicaSet" {
            true => "The Pod template changes, but running Pods are not replaced yet.".to_owned(),
            false if new["strategy"]["type"] == "Recreate" => format!("{} will restart, all at once.", pods(rolled)),
            false => format!("{} will restart, since the Pod template changes.", pods(rolled)),
        });
    } else if !is_held(new) && (is_held(old) || partition(new) < partition(old)) {
        said.push("Pods that are behind the template will restart.".to_owned());
    }
    said
}
