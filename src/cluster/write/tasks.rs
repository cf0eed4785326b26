//! From an intent to the work on each object.

use std::sync::Arc;

use serde_json::Value;

use super::Writer;
use crate::desired;
use crate::diff::{Change, Delta};
use crate::fields::FieldPath;
use crate::journal::Slot;
use crate::object::{Detail, GroupKind, Object, ObjectKey, ObjectRef};
use crate::plan::claims::Claims;
use crate::plan::goal::Goal;
use crate::plan::record::{Deed, Record, uid};
use crate::plan::{Choice, Error, Intent, Offer, Repair, edit, effect, masks};

#[derive(Clone)]
pub(super) struct Task {
    /// In the version that the work's paths belong to.
    pub object: ObjectRef,
    /// The object that is meant, once one has been seen.
    pub uid: Option<String>,
    pub work: Work,
}

#[derive(Clone)]
pub(super) enum Work {
    Patch(Goal),
    /// Gives our fields back by the journal's word.
    HandBack,
    /// With the name of a switch, or else the usual one.
    Pause(Option<String>),
    Resume(Option<String>),
    Apply {
        /// As its source has it, in its namespace.
        manifest: Arc<Value>,
        manager: Option<String>,
        force: bool,
    },
    Recreate {
        replacement: Arc<Value>,
    },
    Restore {
        last: Arc<Value>,
    },
    Migrate,
    Undo {
        slot: Slot,
        record: Arc<Record>,
    },
}

impl Work {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Patch(_) | Self::HandBack => "change",
            Self::Pause(_) => "pause",
            Self::Resume(_) => "resume",
            Self::Apply { .. } => "apply",
            Self::Recreate { .. } => "recreate",
            Self::Restore { .. } => "restore",
            Self::Migrate => "migrate",
            Self::Undo { .. } => "undo the write to",
        }
    }
}

impl Writer {
    pub(super) fn tasks(&self, intent: &Intent) -> Result<Vec<Task>, Error> {
        let task = match intent {
            Intent::Edit { shown, edited } => edit_task(shown, Value::clone(edited), None),
            Intent::Set { shown, path, value } => edit_task(shown, with_field(shown, path, value.clone())?, None),
            Intent::Change { shown, change, manifest } => {
                edit_task(shown, with_change(shown, change)?, manifest.as_deref())
            }
            Intent::Patch { object, version, kind, patch } => {
                masks::refuse(patch)?;
                let task = self.task(object, Work::Patch(Goal::Patch { kind: *kind, patch: patch.clone() }));
                Task { object: version.as_ref().map_or(task.object, |version| ObjectRef::new(object, version)), ..task }
            }
            Intent::Apply { manifests, manager, force_conflicts } => {
                return apply_tasks(manifests, manager, *force_conflicts);
            }
            Intent::Repair(Repair::Apply { manifests }) => return apply_tasks(manifests, &None, false),
            Intent::Undo { skip } => {
                return self.undo_tasks(*skip).map_err(|error| self.with_earlier_write(intent, error));
            }
            Intent::Repair(Repair::Set { object, fields }) => {
                self.task(object, Work::Patch(Goal::Fields(fields.clone())))
            }
            Intent::Repair(Repair::Recreate { object, replacement }) => {
                let version = super::wire::version_of(replacement);
                Task {
                    object: ObjectRef::new(object, version),
                    uid: None,
                    work: Work::Recreate { replacement: replacement.clone() },
                }
            }
            Intent::Repair(Repair::DropManager { object, manager, fields }) => {
                self.task(object, Work::Patch(Goal::DropManager { manager: manager.clone(), fields: fields.clone() }))
            }
            Intent::Repair(Repair::RemoveFieldsOf { object, manager }) => {
                self.task(object, Work::Patch(Goal::RemoveFieldsOf(manager.clone())))
            }
            Intent::Repair(Repair::HandBack { object }) => self.task(object, Work::HandBack),
            Intent::Repair(Repair::MigrateStoredVersions { crd }) => {
                self.task(&ObjectKey::new(GroupKind::crd(), None, crd), Work::Migrate)
            }
            Intent::Repair(Repair::Restore { last }) if last.detail != Detail::Full => {
                return Err(Error::new(format!("cannot restore {}: only a part of it was seen", last.key)));
            }
            Intent::Repair(Repair::Restore { last }) => {
                Task { object: last.reference(), uid: None, work: Work::Restore { last: Arc::new(last.unmasked()) } }
            }
            Intent::Repair(Repair::RemoveFinalizer { object, finalizer }) => {
                self.task(object, Work::Patch(Goal::RemoveFinalizer(finalizer.clone())))
            }
            Intent::Repair(Repair::Pause { object, switch }) => self.task(object, Work::Pause(switch.clone())),
            Intent::Repair(Repair::Resume { object, switch }) => self.task(object, Work::Resume(switch.clone())),
        };
        Ok(vec![task])
    }

    pub(super) fn task(&self, key: &ObjectKey, work: Work) -> Task {
        let catalog = self.cluster.catalog();
        Task {
            object: ObjectRef::new(key, catalog.get(&key.kind).map_or("", |resource| resource.version())),
            uid: None,
            work,
        }
    }

    fn undo_tasks(&self, skip: usize) -> Result<Vec<Task>, Error> {
        let slots = self.journal.writes().into_iter().nth(skip).ok_or_else(|| {
            let so_many = if skip == 0 { "no write" } else { "not that many writes" };
            Error::new(format!("nothing to undo: the journal has {so_many} to {}", self.cluster.server()))
        })?;
        let task = |slot: Slot| {
            let record = self.journal.load(&slot).map_err(Error::new)?.record;
            if let Some(why) = record.why_final() {
                return Err(Error::new(format!("cannot undo the write to {}: {why}", record.object)));
            }
            let uid = (record.deed == Deed::Changed).then(|| uid(&record.after).to_owned());
            Ok(Task { object: record.object.clone(), uid, work: Work::Undo { slot, record } })
        };
        slots.into_iter().map(task).collect()
    }

    /// A write that cannot be undone must not bar the way to those before it.
    pub(super) fn with_earlier_write(&self, intent: &Intent, mut error: Error) -> Error {
        if let Intent::Undo { skip } = intent
            && self.journal.writes().len().saturating_sub(1) > *skip
        {
            let choice = Choice::Write(Intent::Undo { skip: skip + 1 });
            error.offers = vec![Offer { label: "Undo the write before that one".to_owned(), choice }];
        }
        error
    }

    /// Who held each field before we took it, by the latest write that took it.
    pub(super) fn former_claims(&self, live: &Value) -> Claims {
        self.journal.records().filter(|record| uid(&record.after) == uid(live)).fold(
            Claims::default(),
            |known, record| {
                let (before, after) = (Claims::of(&record.before), Claims::of(&record.after));
                let (lost, settled) = (before.beyond(&after), known.all_fields());
                known.with(&lost.beyond(&lost.clone().ours()).without(|_| settled.clone()))
            },
        )
    }
}

fn edit_task(shown: &Object, mut edited: Value, manifest: Option<&Value>) -> Task {
    let raw = shown.unmasked();
    let manifest = manifest.map(|manifest| desired::clean(manifest, &shown.key));
    masks::resolve(&mut edited, &[&raw].into_iter().chain(&manifest).collect::<Vec<_>>());
    let goal = Goal::Edit { shown: Arc::new(raw), edited: Arc::new(edited) };
    Task { object: shown.reference(), uid: Some(shown.uid.to_string()), work: Work::Patch(goal) }
}

fn with_field(shown: &Object, path: &FieldPath, value: Option<Value>) -> Result<Value, Error> {
    let mut edited = shown.value();
    edit::set(&mut edited, path, value).map(|()| edited)
}

fn with_change(shown: &Object, change: &Change) -> Result<Value, Error> {
    let Delta::Reordered { after, .. } = &change.delta else {
        return with_field(shown, &change.path, change.after().cloned());
    };
    let mut edited = shown.value();
    if let (Some(Value::Array(list)), Some(first)) = (change.path.get_mut(&mut edited), after.first()) {
        let model: Vec<_> = after.iter().filter_map(|name| list.get(name.position(list)?).cloned()).collect();
        let keying = edit::keying_of(first);
        edit::arrange(list, &model, |item| keying.segment(0, item));
    }
    Ok(edited)
}

fn apply_tasks(manifests: &[Arc<Value>], manager: &Option<String>, force: bool) -> Result<Vec<Task>, Error> {
    let task = |manifest: &Arc<Value>| {
        let object = effect::reference(manifest)?;
        Ok(Task {
            object,
            uid: None,
            work: Work::Apply { manifest: manifest.clone(), manager: manager.clone(), force },
        })
    };
    let mut tasks = manifests.iter().map(task).collect::<Result<Vec<_>, Error>>()?;
    tasks.sort_by_key(|task| rank(&task.object.key().kind));
    Ok(tasks)
}

/// What others need comes first. Webhooks come last, since their servers may not run yet.
fn rank(kind: &GroupKind) -> u8 {
    match &*kind.kind {
        _ if !kind.is_built_in() => 4,
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        "ServiceAccount" | "ConfigMap" | "Secret" | "Role" | "ClusterRole" | "PriorityClass" => 2,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => 5,
        _ => 3,
    }
}
