//! From an intent to the work on each object.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Writer;
use crate::analysis::desired;
use crate::analysis::diff::{Change, Delta};
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::{WriteKind, WriteRecord, uid};
use crate::analysis::plan::{
    Intent, Offer, PatchType, Repair, Suggested, WriteError, edit, effect, masks, suggestions, workloads,
};
use crate::io::journal::JournalSlot;
use crate::model::fields::FieldPath;
use crate::model::object::{Detail, GroupKind, Object, ObjectKey, ObjectRef};

#[derive(Clone)]
pub(super) struct WriteTask {
    /// In the version that the work's paths belong to.
    pub object: ObjectRef,
    /// The object that is meant, once one has been seen.
    pub uid: Option<String>,
    pub work: Work,
}

#[derive(Clone)]
pub(super) enum Work {
    Patch(PatchGoal),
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
    /// Deletes an object that its controller makes again.
    Replace,
    Migrate,
    Undo {
        slot: JournalSlot,
        record: Arc<WriteRecord>,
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
            Self::Replace => "replace",
            Self::Migrate => "migrate",
            Self::Undo { .. } => "undo the write to",
        }
    }
}

impl Writer {
    pub(super) fn tasks(&self, intent: &Intent) -> Result<Vec<WriteTask>, WriteError> {
        let task = match intent {
            Intent::Edit { shown, edited } => edit_task(shown, Value::clone(edited), None),
            Intent::Set { shown, path, value } => edit_task(shown, with_field(shown, path, value.clone())?, None),
            Intent::Change { shown, change, manifest } => {
                edit_task(shown, with_change(shown, change)?, manifest.as_deref())
            }
            Intent::Patch { object, version, kind, patch } => {
                masks::refuse(patch)?;
                let task = self.task(object, Work::Patch(PatchGoal::Patch { kind: *kind, patch: patch.clone() }));
                WriteTask {
                    object: version.as_ref().map_or(task.object, |version| ObjectRef::new(object, version)),
                    ..task
                }
            }
            Intent::Apply { manifests, manager, force_conflicts } => {
                return apply_tasks(manifests, manager, *force_conflicts);
            }
            Intent::Repair(Repair::Apply { manifests }) => return apply_tasks(manifests, &None, false),
            Intent::Undo { skip } => {
                return self.undo_tasks(*skip).map_err(|error| self.with_earlier_write(intent, error));
            }
            Intent::Repair(Repair::Set { object, fields }) => {
                self.task(object, Work::Patch(PatchGoal::Fields(fields.clone())))
            }
            Intent::Repair(Repair::Recreate { object, replacement }) => {
                let version = super::wire::version_of(replacement);
                WriteTask {
                    object: ObjectRef::new(object, version),
                    uid: None,
                    work: Work::Recreate { replacement: replacement.clone() },
                }
            }
            Intent::Repair(Repair::DropManager { object, manager, fields }) => self
                .task(object, Work::Patch(PatchGoal::DropManager { manager: manager.clone(), fields: fields.clone() })),
            Intent::Repair(Repair::RemoveFieldsOf { object, manager }) => {
                self.task(object, Work::Patch(PatchGoal::RemoveFieldsOf(manager.clone())))
            }
            Intent::Repair(Repair::Grant { role, rules }) => {
                let steps = rules.iter().map(|rule| json!({"op": "add", "path": "/rules/-", "value": rule}));
                let patch = Arc::new(steps.collect());
                self.task(role, Work::Patch(PatchGoal::Patch { kind: PatchType::Json, patch }))
            }
            Intent::Repair(Repair::Replace { object }) => {
                WriteTask { uid: Some(object.uid.to_string()), ..self.task(&object.key, Work::Replace) }
            }
            Intent::Repair(Repair::Restart { workload }) => {
                self.task(workload, Work::Patch(PatchGoal::Fields(vec![workloads::restart_stamp(Timestamp::now())])))
            }
            Intent::Repair(Repair::RollBack { workload, template }) => {
                let fields = vec![(FieldPath::of(["spec", "template"]), Some(Value::clone(template)))];
                self.task(workload, Work::Patch(PatchGoal::Fields(fields)))
            }
            Intent::Repair(Repair::Reconcile { resource }) => {
                let rule = suggestions::reconcile_rule(&resource.kind)
                    .ok_or_else(|| WriteError::new(format!("no way is known to ask for a reconcile of {resource}")))?;
                let value = rule.value.clone().unwrap_or_else(|| Timestamp::now().to_string());
                let path = FieldPath::of(["metadata", "annotations", &rule.annotation]);
                self.task(resource, Work::Patch(PatchGoal::Fields(vec![(path, Some(value.into()))])))
            }
            Intent::Repair(Repair::Several(repairs)) => {
                let each = repairs.iter().map(|repair| self.tasks(&Intent::Repair(repair.clone())));
                return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
            }
            Intent::Repair(Repair::HandBack { object }) => self.task(object, Work::HandBack),
            Intent::Repair(Repair::MigrateStoredVersions { crd }) => {
                self.task(&ObjectKey::new(GroupKind::crd(), None, crd), Work::Migrate)
            }
            Intent::Repair(Repair::Restore { last }) if last.detail != Detail::Full => {
                return Err(WriteError::new(format!("cannot restore {}: only a part of it was seen", last.key)));
            }
            Intent::Repair(Repair::Restore { last }) => WriteTask {
                object: last.reference(),
                uid: None,
                work: Work::Restore { last: Arc::new(last.unmasked()) },
            },
            Intent::Repair(Repair::RemoveFinalizer { object, finalizer }) => {
                self.task(object, Work::Patch(PatchGoal::RemoveFinalizer(finalizer.clone())))
            }
            Intent::Repair(Repair::Pause { object, switch }) => self.task(object, Work::Pause(switch.clone())),
            Intent::Repair(Repair::Resume { object, switch }) => self.task(object, Work::Resume(switch.clone())),
        };
        Ok(vec![task])
    }

    pub(super) fn task(&self, key: &ObjectKey, work: Work) -> WriteTask {
        let catalog = self.cluster.catalog();
        WriteTask {
            object: ObjectRef::new(key, catalog.get(&key.kind).map_or("", |resource| resource.version())),
            uid: None,
            work,
        }
    }

    fn undo_tasks(&self, skip: usize) -> Result<Vec<WriteTask>, WriteError> {
        let slots = self.journal.writes().into_iter().nth(skip).ok_or_else(|| {
            let so_many = if skip == 0 { "no write" } else { "not that many writes" };
            WriteError::new(format!("nothing to undo: the journal has {so_many} to {}", self.cluster.server()))
        })?;
        let task = |slot: JournalSlot| {
            let record = self.journal.load(&slot).map_err(WriteError::new)?.record;
            if let Some(why) = record.why_final() {
                return Err(WriteError::new(format!("cannot undo the write to {}: {why}", record.object)));
            }
            let uid = (record.deed == WriteKind::Changed).then(|| uid(&record.after).to_owned());
            Ok(WriteTask { object: record.object.clone(), uid, work: Work::Undo { slot, record } })
        };
        slots.into_iter().map(task).collect()
    }

    /// A write that cannot be undone must not bar the way to those before it.
    pub(super) fn with_earlier_write(&self, intent: &Intent, mut error: WriteError) -> WriteError {
        if let Intent::Undo { skip } = intent
            && self.journal.writes().len().saturating_sub(1) > *skip
        {
            let choice = Suggested::Write(Intent::Undo { skip: skip + 1 });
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

fn edit_task(shown: &Object, mut edited: Value, manifest: Option<&Value>) -> WriteTask {
    let raw = shown.unmasked();
    let manifest = manifest.map(|manifest| desired::clean(manifest, &shown.key));
    masks::resolve(&mut edited, &[&raw].into_iter().chain(&manifest).collect::<Vec<_>>());
    let goal = PatchGoal::Edit { shown: Arc::new(raw), edited: Arc::new(edited) };
    WriteTask { object: shown.reference(), uid: Some(shown.uid.to_string()), work: Work::Patch(goal) }
}

fn with_field(shown: &Object, path: &FieldPath, value: Option<Value>) -> Result<Value, WriteError> {
    let mut edited = shown.value();
    edit::set(&mut edited, path, value).map(|()| edited)
}

fn with_change(shown: &Object, change: &Change) -> Result<Value, WriteError> {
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

fn apply_tasks(manifests: &[Arc<Value>], manager: &Option<String>, force: bool) -> Result<Vec<WriteTask>, WriteError> {
    let task = |manifest: &Arc<Value>| {
        let object = effect::reference(manifest)?;
        Ok(WriteTask {
            object,
            uid: None,
            work: Work::Apply { manifest: manifest.clone(), manager: manager.clone(), force },
        })
    };
    let mut tasks = manifests.iter().map(task).collect::<Result<Vec<_>, WriteError>>()?;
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
