//! What a patch is to achieve, in a form that can be worked out again on each new version of its object.

use std::sync::Arc;

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::Value;

use super::losses::{NamedRemovals, brief};
use super::managed_fields::Claims;
use super::merge::{self, Keys, Merge};
use super::record::WriteRecord;
use super::{Loss, MANAGER, PatchType, WriteError, client_side, edit, masks, some_of};
use crate::analysis::desired;
use crate::model::fields::{FieldPath, FieldSet, ListKeys, ManagedEntry, Manager, Ownership, Segment};
use crate::model::object::{items, text};
use crate::model::schema::Schema;

/// The manager under which kubectl applies on the client side.
pub const CLIENT_SIDE: &str = "kubectl-client-side-apply";

#[derive(Clone)]
pub enum PatchGoal {
    Edit {
        shown: Arc<Value>,
        edited: Arc<Value>,
    },
    Fields(Vec<(FieldPath, Option<Value>)>),
    Patch {
        kind: PatchType,
        patch: Arc<Value>,
    },
    /// What `kubectl apply` does without `--server-side`.
    ClientSide {
        manifest: Arc<Value>,
    },
    RemoveFinalizer(String),
    RemoveFieldsOf(Manager),
    /// Sets a pause switch, or removes it.
    Switch(FieldPath, Option<Value>),
    /// The values from before a write.
    Revert(Arc<WriteRecord>),
    /// The managers from before a write.
    Reclaim(Arc<WriteRecord>),
    DropManager {
        manager: Manager,
        fields: Option<Vec<FieldPath>>,
    },
    /// Takes everyone's claims off these fields.
    Release(Vec<FieldPath>),
    /// Makes these fields ours alone.
    Take(FieldSet),
    /// Gives our fields to those who held them here. The rest become nobody's.
    HandBack(Claims),
    /// No change but to the version that managedFields name. The server stores the object anew.
    Rewrite,
}

#[derive(Default)]
pub struct Draft {
    pub target: Value,
    pub named: NamedRemovals,
    pub losses: Vec<Loss>,
    pub cautions: Vec<String>,
    pub notes: Vec<String>,
    /// JSON pointers of values that the target depends on.
    pub read: Vec<String>,
}

impl From<Value> for Draft {
    fn from(target: Value) -> Self {
        Self { target, ..Self::default() }
    }
}

/// What is known of an object besides its content.
#[derive(Clone, Copy, Default)]
pub struct Setting<'a> {
    pub schema: Option<&'a Schema>,
    /// The server's own result of a strategic patch, where it has one.
    pub merged: Option<&'a Value>,
    /// Whether a path means the same in every version.
    pub versions_agree: bool,
}

impl PatchGoal {
    pub fn manager(&self) -> &'static str {
        if matches!(self, Self::ClientSide { .. }) { CLIENT_SIDE } else { MANAGER }
    }

    pub fn draft(&self, live: &Value, setting: Setting) -> Result<Draft, WriteError> {
        let mut draft = match self {
            Self::Edit { shown, edited } => edit(shown, edited, live)?,
            Self::Fields(fields) => {
                Draft { named: NamedRemovals::Nothing, ..with_fields(live, fields.iter().cloned())?.into() }
            }
            Self::Patch { kind: PatchType::Json, patch } => json_patch(live, patch)?,
            Self::Patch { kind, patch } => merge_patch(live, *kind, patch, setting)?,
            Self::ClientSide { manifest } => client_side::applied(live, manifest)?.into(),
            Self::RemoveFinalizer(finalizer) => remove_finalizer(live, finalizer)?,
            Self::RemoveFieldsOf(manager) => remove_fields_of(live, manager)?,
            Self::Switch(path, value) => with_fields(live, [(path.clone(), value.clone())])?.into(),
            Self::Revert(record) => record.reverted(live)?.into(),
            Self::Reclaim(record) => with_claims(live, record.reclaimed(live)),
            Self::DropManager { manager, fields } => drop_manager(live, manager, fields.as_deref())?,
            Self::Release(fields) => {
                let roots = fields.iter().collect();
                let released = Claims::of(live).without(|entry| entry.fields.within(&roots));
                with_claims(live, released)
            }
            Self::Take(fields) => with_claims(live, Claims::of(live).taking(fields, text(&live["apiVersion"]))),
            Self::HandBack(former) => with_claims(live, Claims::of(live).returned_to(former)),
            Self::Rewrite => rewrite(live, setting),
        };
        keep_identity(live, &mut draft.target)?;
        if let Some(secret) = draft.target.as_object_mut().filter(|_| live["kind"] == "Secret") {
            desired::encode_string_data(secret);
        }
        Ok(draft)
    }
}

fn keep_identity(live: &Value, target: &mut Value) -> Result<(), WriteError> {
    if !target["metadata"].is_object() {
        return Err(WriteError::new("the result would not be an object with metadata"));
    }
    let in_metadata = |name: &str| FieldPath::of(["metadata", name]);
    let fixed = [FieldPath::of(["kind"]), in_metadata("name"), in_metadata("namespace"), in_metadata("uid")];
    if let Some(path) = fixed.iter().find(|path| path.get(target) != path.get(live)) {
        return Err(WriteError::new(format!("{path} cannot be changed: that would be another object")));
    }
    let version = text(&target["metadata"]["resourceVersion"]);
    if !matches!(version, "" | "0") && version != text(&live["metadata"]["resourceVersion"]) {
        return Err(WriteError::new(format!(
            "the object has changed since resourceVersion {version}, which the patch names"
        )));
    }
    let own = ["resourceVersion", "generation", "creationTimestamp"].map(in_metadata);
    own.iter()
        .chain([&FieldPath::of(["apiVersion"])])
        .try_for_each(|path| edit::set(target, path, path.get(live).cloned()))
}

fn with_fields(
    live: &Value,
    fields: impl IntoIterator<Item = (FieldPath, Option<Value>)>,
) -> Result<Value, WriteError> {
    let mut target = live.clone();
    fields.into_iter().try_for_each(|(path, value)| edit::set(&mut target, &path, value))?;
    masks::resolve(&mut target, &[live]);
    Ok(target)
}

fn edit(shown: &Value, edited: &Value, live: &Value) -> Result<Draft, WriteError> {
    let rebased = edit::rebase(shown, edited, live, |_| true)?;
    let masked = masks::masked(live);
    let overwrites = |path: &FieldPath| {
        Loss::of(
            path,
            format!("was changed after you saw it, and is now {}: that would be overwritten", brief(path.get(&masked))),
        )
    };
    Ok(Draft { losses: rebased.overtaken.iter().map(overwrites).collect(), ..rebased.target.into() })
}

fn json_patch(live: &Value, patch: &Value) -> Result<Draft, WriteError> {
    let mut draft = Draft::from(live.clone());
    let mut overwritten = Vec::new();
    let steps = patch.as_array().ok_or_else(|| WriteError::new("a JSON patch is a list of operations"))?;
    for (number, step) in (1..).zip(steps) {
        let at = text(&step["path"]);
        let operation = PatchOperation::deserialize(step).map_err(|_| {
            WriteError::new(format!(
                "operation {number} is not one of JSON patch, which has op, path, and value or from"
            ))
        })?;
        let parent = at.rsplit_once('/').and_then(|(parent, _)| draft.target.pointer(parent));
        let overwrites = match &operation {
            PatchOperation::Replace(_) => true,
            PatchOperation::Remove(_) | PatchOperation::Test(_) => false,
            _ => !parent.is_some_and(Value::is_array),
        };
        if overwrites && draft.target.pointer(at).is_some_and(|old| old.is_object() || old.is_array()) {
            let tokens = operation.path().tokens().filter(|token| token.to_index().is_err());
            overwritten.push(tokens.map(|token| token.decoded().into_owned()).collect());
        }
        let read = if step["op"] == "test" { Some(at) } else { step["from"].as_str() };
        draft.read.extend(read.filter(|at| live.pointer(at).is_some()).map(str::to_owned));
        // As on the server, replacing an absent key adds it, and an absent key passes for null.
        let is_absent_key = parent.is_some_and(Value::is_object) && draft.target.pointer(at).is_none();
        let operation = match operation {
            PatchOperation::Replace(it) if is_absent_key => {
                PatchOperation::Add(json_patch::AddOperation { path: it.path, value: it.value })
            }
            PatchOperation::Test(it) if is_absent_key && it.value.is_null() => continue,
            other => other,
        };
        json_patch::patch_unsafe(&mut draft.target, &[operation]).map_err(|error| {
            WriteError::new(format!("operation {number} ({} {at}) fails: {}", text(&step["op"]), error.kind))
        })?;
        // A list can double with each `copy`.
        if step["op"] == "copy" && draft.target.to_string().len() > 8 << 20 {
            return Err(WriteError::new(format!("operation {number} makes the object larger than 8 MiB")));
        }
    }
    Ok(Draft { named: NamedRemovals::Outside(overwritten), ..draft })
}

fn merge_patch(live: &Value, kind: PatchType, patch: &Arc<Value>, setting: Setting) -> Result<Draft, WriteError> {
    let mut draft = Draft { named: NamedRemovals::In(patch.clone()), ..live.clone().into() };
    let mut keyless = Vec::new();
    if !patch.is_object() {
        return Err(WriteError::new("this type of patch is a map: a list of operations needs --type json"));
    } else if kind == PatchType::Merge {
        json_patch::merge(&mut draft.target, patch);
    } else if let Some(merged) = setting.merged {
        draft.target = edit::rebase(live, merged, live, |path| merge::speaks_of(patch, path))?.target;
        // The main resource ignores `status`. It is sent all the same, so that the review can say so.
        if let (Some(status), Some(target)) = (patch.get("status"), draft.target.get_mut("status")) {
            json_patch::merge(target, status);
        }
        let keys = ListKeys::of([live, merged]);
        // A diff may match items by a key that it guessed, of which the server knows nothing.
        let is_keyless =
            |list: &FieldPath| list.get(live).is_some_and(Value::is_array) && keys.declared(list).is_none();
        let outermost =
            |path: FieldPath| std::iter::successors(Some(path), FieldPath::parent).filter(is_keyless).last();
        keyless.extend(edit::between(live, &draft.target).into_iter().filter_map(|change| outermost(change.path)));
        keyless.dedup();
    } else {
        let learnt = ListKeys::of([live]);
        let mut merge = Merge::new(setting.schema.map_or(Keys::Learnt(&learnt), Keys::Schema), false);
        merge.merge(&mut draft.target, patch, &FieldPath::root())?;
        keyless = merge.keyless;
    }
    draft
        .cautions
        .extend(keyless.iter().map(|list| format!("{list} has no key to merge by, so the patch replaces all of it.")));
    Ok(draft)
}

fn remove_finalizer(live: &Value, finalizer: &str) -> Result<Draft, WriteError> {
    let all: Vec<_> = items(&live["metadata"]["finalizers"]).iter().map(text).collect();
    if !all.contains(&finalizer) {
        let has = if all.is_empty() { "none".to_owned() } else { some_of(&all) };
        return Err(WriteError::new(format!("it has no finalizer {finalizer}; it has {has}")));
    }
    let rest: Vec<_> = all.into_iter().filter(|other| *other != finalizer).collect();
    let target = with_fields(live, [(FieldPath::of(["metadata", "finalizers"]), Some(rest.into()))])?;
    let caution = format!("Whatever {finalizer} was to clean up, in the cluster or outside it, will be left behind.");
    Ok(Draft { cautions: vec![caution], ..target.into() })
}

fn fields_of(live: &Value, manager: &Manager) -> Result<(FieldSet, FieldSet), WriteError> {
    let (mut own, mut others) = (FieldSet::default(), FieldSet::default());
    for entry in Ownership::of(live).entries() {
        (if entry.manager == *manager { &mut own } else { &mut others }).absorb(&entry.fields);
    }
    if own.is_empty() {
        Err(WriteError::new(format!("{manager} manages none of its fields")))
    } else {
        Ok((own, others))
    }
}

fn remove_fields_of(live: &Value, manager: &Manager) -> Result<Draft, WriteError> {
    let (own, others) = fields_of(live, manager)?;
    let ownership = Ownership::of(live);
    let is_removable = |path: &FieldPath| {
        let is_key = match (path.parent().as_ref().and_then(FieldPath::last), path.last().and_then(Segment::as_field)) {
            (Some(Segment::Key(key)), Some(field)) => key.iter().any(|(name, _)| name == field),
            _ => false,
        };
        // A map or list that is not owned whole may hold fields that nobody manages.
        let is_whole = path.last().is_some_and(|last| last.as_field().is_none())
            || path.get(live).is_some_and(|value| !value.is_object() && !value.is_array())
            || ownership.unit(&path.field("")) == *path;
        is_whole && !is_key && others.at(path).is_none()
    };
    let target = with_fields(live, own.paths().into_iter().filter(is_removable).map(|path| (path, None)))?;
    // No journal keeps a Secret's values, so naming their manager is not enough.
    Ok(Draft {
        named: if live["kind"] == "Secret" { NamedRemovals::Nothing } else { NamedRemovals::All },
        ..target.into()
    })
}

fn drop_manager(live: &Value, manager: &Manager, fields: Option<&[FieldPath]>) -> Result<Draft, WriteError> {
    let (own, _) = fields_of(live, manager)?;
    let taken = fields.map_or_else(|| own.clone(), |fields| own.within(&fields.iter().collect()));
    let claims =
        Claims::of(live).without(|entry| if entry.manager == *manager { taken.clone() } else { FieldSet::default() });
    let note = "Every value stays. The next apply can change or remove those fields without a conflict.";
    Ok(Draft { notes: vec![note.to_owned()], ..with_claims(live, claims) })
}

fn with_claims(live: &Value, claims: Claims) -> Draft {
    if claims.agrees_with(&Claims::of(live)) { live.clone() } else { claims.onto(live) }.into()
}

fn rewrite(live: &Value, setting: Setting) -> Draft {
    let fits = |entry: &ManagedEntry| {
        setting.versions_agree
            || setting
                .schema
                .is_some_and(|schema| entry.fields.leaves().iter().all(|path| schema.missing(path).is_none()))
    };
    let claims = Claims::of(live);
    let moved = claims.moved_to(text(&live["apiVersion"]), fits);
    let left = moved.other_versions(live).count();
    let mut draft =
        Draft::from(if left == claims.other_versions(live).count() { live.clone() } else { moved.onto(live) });
    draft.cautions.extend(moved.other_versions(live).map(|version| {
        format!("A manager still names {version}, whose fields differ. Drop it before that version is removed.")
    }));
    draft
}
