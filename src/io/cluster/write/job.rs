//! Previewing: each task is worked out on its object as it is now, and dry-run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::stash::Stash;
use super::tasks::{Work, WriteTask};
use super::{Brake, Preview, Writer};
use crate::analysis::desired::{self, Refused};
use crate::analysis::plan::aftermath::{self, Aftermath, ClaimRelease, Deletion, DryRunResult};
use crate::analysis::plan::command::Kubectl;
use crate::analysis::plan::kind::KindFacts;
use crate::analysis::plan::patch::Patch;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::{WriteKind, WriteRecord, uid};
use crate::analysis::plan::{
    Action, Again, Intent, Offer, Repair, Review, Suggested, Undoable, WriteError, WriteStep, edit, masks, recreate,
    reverting, some_of,
};
use crate::analysis::store::{Failure, FailureKind, View};
use crate::io::cluster::ask::WEBHOOK_PATIENCE;
use crate::model::fields::{FieldPath, ListKeys};
use crate::model::object::{GroupKind, Object, ObjectKey, ObjectRef, split_api_version};
use crate::model::refusal::Refusal;
use crate::model::schema::{Crd, compare_crds};

/// How many objects are dry-run or migrated at once.
pub(super) const AT_ONCE: usize = 8;
/// How long a review waits to learn of an object's operator.
pub(super) const ADVICE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct WriteJob {
    pub writer: Writer,
    pub intent: Intent,
    pub kinds: HashMap<GroupKind, Arc<KindFacts>>,
    pub brake: Brake,
}

/// The request that a step makes.
#[derive(Clone)]
pub(super) enum StepRequest {
    Nothing,
    /// It cannot be worked out before earlier steps are written.
    Later,
    Patch {
        patch: Patch,
        manager: &'static str,
    },
    Apply {
        body: Value,
        manager: String,
        /// Whether it has conflicts that the admin forces.
        force: bool,
    },
    Create {
        body: Value,
        manager: &'static str,
    },
    Delete {
        keeps_dependents: bool,
    },
    Recreate {
        body: Value,
    },
    Migrate,
}

#[derive(Clone)]
pub(super) struct Ready {
    pub task: WriteTask,
    pub step: WriteStep,
    pub act: StepRequest,
    /// The version that the act is locked on, or null if there is no object.
    pub live: Arc<Value>,
    /// The dry run's object, and what it started from.
    pub before: Arc<Value>,
    pub after: Arc<Value>,
    pub touched: Vec<FieldPath>,
    /// A second patch, of managedFields alone. The server ignores them beside changed values.
    pub then: Option<PatchGoal>,
    /// Where the object's Secret values are kept until this step is done.
    pub stash: Option<Stash>,
    /// What the review adds to the step.
    pub aftermath: Aftermath,
    pub offers: Vec<Offer>,
}

impl Ready {
    pub fn new(task: &WriteTask, step: WriteStep, act: StepRequest, live: impl Into<Arc<Value>>) -> Self {
        let live = live.into();
        let uid = task.uid.clone().or_else(|| live.is_object().then(|| uid(&live).to_owned()));
        let task = WriteTask { uid, ..task.clone() };
        let (after, touched, then, stash, aftermath, offers) = Default::default();
        Self { task, step, act, before: live.clone(), live, after, touched, then, stash, aftermath, offers }
    }

    /// The object that undo brings back if this recreate stops halfway.
    pub fn kept(&self) -> &Value {
        match &self.task.work {
            Work::Undo { record, .. } => &record.before,
            _ => &self.live,
        }
    }

    fn effect(&self) -> DryRunResult {
        let key = self.step.object.key();
        let deletion = match self.step.action {
            Action::Recreate if recreate::keeps_dependents(&key.kind) => Some(Deletion::Orphaning),
            Action::Delete if matches!(self.act, StepRequest::Delete { keeps_dependents: true }) => {
                Some(Deletion::Orphaning)
            }
            Action::Recreate | Action::Delete => Some(Deletion::Cascading),
            _ => None,
        };
        let release = match &self.task.work {
            Work::Patch(PatchGoal::DropManager { fields: Some(_), .. }) => Some(ClaimRelease::ForConflict),
            Work::Patch(PatchGoal::DropManager { fields: None, .. }) => Some(ClaimRelease::OfManager),
            Work::HandBack => Some(ClaimRelease::HandBack),
            _ => None,
        };
        let after = match self.step.action {
            Action::Change | Action::Create | Action::Recreate => self.after.clone(),
            Action::Delete => Arc::default(),
            Action::Unchanged | Action::Migrate | Action::Forget => self.before.clone(),
        };
        DryRunResult { key, before: self.before.clone(), after, deletion, release }
    }

    fn reviewed(&self) -> WriteStep {
        let mut step = self.step.clone();
        step.losses.extend(self.aftermath.losses.iter().cloned());
        step.cautions.extend(self.aftermath.cautions.iter().cloned());
        let crd = |value: &Value| Crd::is_crd(value).then(|| Crd::from_value(value).ok())?;
        if step.action == Action::Change {
            step.schema_changes = crd(&self.before).zip(crd(&self.after)).map(|(old, new)| compare_crds(&old, &new));
        }
        step
    }

    pub fn warn(&mut self, warnings: &[String]) {
        self.step.warnings = warnings.iter().map(|text| masks::scrubbed(text, &[&self.live, &self.after])).collect();
    }

    /// Counts the hidden fields as lost. Their claims go too, or every later write would seem to lose them again.
    pub fn erase_hidden(&mut self, kind: &KindFacts) {
        let hidden = kind.hidden(&self.live);
        if self.then.is_none() && !hidden.is_empty() {
            self.then = Some(PatchGoal::Release(hidden.iter().filter_map(|loss| loss.field.clone()).collect()));
        }
        self.step.losses.extend(hidden);
    }

    /// What the journal is to hold, if anything.
    pub fn record(&self) -> Option<WriteRecord> {
        let deed = match self.step.action {
            _ if matches!(self.task.work, Work::Undo { .. }) => return None,
            Action::Unchanged | Action::Forget => return None,
            _ if self.step.undo == Undoable::Never => WriteKind::Final,
            Action::Delete | Action::Migrate => WriteKind::Final,
            Action::Change => WriteKind::Changed,
            Action::Create => WriteKind::Created,
            Action::Recreate => WriteKind::Recreated,
        };
        let (object, before, after) = (self.step.object.clone(), self.before.clone(), self.after.clone());
        Some(WriteRecord { object, deed, confirmed: false, lacks_secrets: false, before, after })
    }
}

impl WriteJob {
    pub fn new(writer: &Writer, intent: Intent) -> Self {
        Self { writer: writer.clone(), intent, kinds: HashMap::new(), brake: Brake::default() }
    }

    /// Reads these kinds' CRDs afresh, and says which of them are not as they were.
    pub async fn survey(&mut self, wanted: BTreeSet<GroupKind>) -> Result<BTreeSet<GroupKind>, WriteError> {
        let cluster = &self.writer.cluster;
        if wanted.iter().any(|kind| cluster.catalog().get(kind).is_none()) {
            cluster.discover().await.map_err(WriteError::new)?;
        }
        let survey = |view: &View| wanted.iter().map(|kind| KindFacts::survey(view, kind)).collect::<Vec<_>>();
        let mut changed = BTreeSet::new();
        for (name, kind) in wanted.iter().zip(cluster.reason(WEBHOOK_PATIENCE, survey).await) {
            let kind =
                kind.map_err(|gap| WriteError::new(format!("cannot read the CRD of {name}: {gap}")))?.map(Arc::new);
            if self.kinds.get(name) != kind.as_ref() {
                self.kinds.remove(name);
                self.kinds.extend(kind.map(|kind| (name.clone(), kind)));
                changed.insert(name.clone());
            }
        }
        Ok(changed)
    }

    pub fn kind(&self, object: &ObjectRef) -> Result<&KindFacts, WriteError> {
        let kind = object.key().kind;
        self.kinds.get(&kind).map(Arc::as_ref).ok_or_else(|| WriteError::new(format!("the server has no kind {kind}")))
    }

    pub fn kubectl(&self, kind: &KindFacts, object: &ObjectRef) -> Kubectl {
        Kubectl::new(self.writer.cluster.kubectl_flags(), &kind.resource, object)
    }

    /// The task's object, in a version through which a write erases nothing.
    pub async fn read(&self, task: &WriteTask) -> Result<Option<Value>, WriteError> {
        let (kind, object) = (self.kind(&task.object)?, &task.object);
        let asked = split_api_version(&object.api_version).1;
        let get = |version: &str| {
            let path = kind.resource.path(version, object.namespace.as_deref(), Some(&object.name));
            async move { self.writer.get(&path).await }
        };
        let live = match kind.storage.as_deref().filter(|storage| *storage != asked) {
            Some(storage) if kind.versions_agree() => get(storage).await,
            Some(storage) => match get(asked).await {
                // Without the CRD, only the object can tell whether the two versions have one shape.
                Ok(Some(live))
                    if kind.crd.is_none()
                        && kind.schema_in(storage).is_some_and(|schema| schema.pruned(&live).is_empty()) =>
                {
                    get(storage).await
                }
                // The conversion webhook is down, and the storage version needs none.
                Err(failure) if failure.kind == FailureKind::Broken => get(storage).await.map_err(|_| failure),
                other => other,
            },
            None => get(asked).await,
        };
        let live = live.map_err(|failure| match failure.kind {
            FailureKind::NotFound => WriteError::new(format!("the server does not serve {}", object.api_version)),
            _ => WriteError::new(failure),
        })?;
        match (&task.uid, &live) {
            (Some(_), None) => Err(WriteError::new("it has been deleted")),
            (Some(meant), Some(live)) if meant != uid(live) => {
                Err(WriteError::new("it has been deleted, and another object has its name"))
            }
            _ => Ok(live),
        }
    }

    pub async fn read_existing(&self, task: &WriteTask) -> Result<Value, WriteError> {
        self.read(task).await?.ok_or_else(|| WriteError::new("not found"))
    }

    pub async fn prepare(&self, task: &WriteTask) -> Result<Ready, WriteError> {
        let ready = match &task.work {
            Work::Patch(goal) => self.prepare_patch(task, goal, None).await,
            Work::HandBack => match self.read_existing(task).await {
                Ok(live) => {
                    self.prepare_patch(task, &PatchGoal::HandBack(self.writer.former_claims(&live)), None).await
                }
                Err(error) => Err(error),
            },
            Work::Pause(name) => self.prepare_pause(task, name.as_deref()).await,
            Work::Resume(name) => self.prepare_resume(task, name.as_deref()).await,
            Work::Apply { manifest, manager, force } => {
                self.prepare_apply(task, manifest, manager.as_deref(), *force).await
            }
            Work::Recreate { replacement } => self.prepare_recreate(task, replacement, None).await,
            Work::Restore { last } => self.prepare_restore(task, last).await,
            Work::Replace => self.prepare_replace(task).await,
            Work::Migrate => self.prepare_migration(task).await,
            Work::Undo { slot, record } => self.prepare_undo(task, slot, record).await,
        };
        let mut ready = ready.map_err(|error| failed(task, error))?;
        self.check_resources_of_crd(&mut ready).await;
        Ok(ready)
    }

    pub async fn preview(mut self, tasks: Vec<WriteTask>, again: Option<Again>) -> Result<Preview, WriteError> {
        if again.is_some() {
            // The CRDs that have been written may serve other versions.
            self.writer.cluster.discover().await.map_err(WriteError::new)?;
        }
        self.survey(tasks.iter().map(|task| task.object.key().kind).collect()).await?;
        let prepared: Vec<_> = tasks.iter().map(|task| self.prepare(task)).collect();
        let prepared: Vec<_> = stream::iter(prepared).buffered(AT_ONCE).collect().await;
        let (mut steps, mut errors) = (Vec::new(), Vec::new());
        for (task, ready) in tasks.iter().zip(prepared) {
            let ready = match ready {
                Err(error) => self.postpone(task, error, &steps).await,
                ready => ready,
            };
            match ready {
                Ok(ready) => steps.push(ready),
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            let message = errors.iter().map(|error| error.message.as_str()).collect::<Vec<_>>().join("\n");
            return Err(WriteError { message, offers: errors.into_iter().flat_map(|error| error.offers).collect() });
        }
        let is_journaled = self.writer.journal.is_writable();
        for ready in &mut steps {
            ready.step.undo = match ready.record() {
                None | Some(WriteRecord { deed: WriteKind::Final, .. }) => Undoable::Never,
                Some(record) if record.without_secrets().lacks_secrets => Undoable::ThisRunSecret,
                Some(_) if is_journaled => Undoable::Later,
                Some(_) => Undoable::ThisRunUnjournaled,
            };
            if !is_journaled && ready.step.action == Action::Recreate {
                return Err(failed(
                    &ready.task,
                    WriteError::new("the journal cannot be written, so the old object cannot be saved"),
                ));
            }
        }
        let aftermaths = self.foresee(steps.iter()).await;
        for (ready, aftermath) in steps.iter_mut().zip(aftermaths) {
            ready.aftermath = aftermath;
        }
        let offers = self.advise(&mut steps).await;
        let cluster = &self.writer.cluster;
        let review = Review {
            title: self.intent.title().to_owned(),
            context: cluster.context().to_owned(),
            server: cluster.server().to_owned(),
            again,
            steps: steps.iter().map(Ready::reviewed).collect(),
            offers,
        };
        Ok(Preview { job: self, steps, review, slot: None })
    }

    /// What the cluster would do after each of these steps.
    pub async fn foresee(&self, steps: impl Iterator<Item = &Ready>) -> Vec<Aftermath> {
        let effects: Vec<_> = steps.map(Ready::effect).collect();
        self.writer.cluster.reason(WEBHOOK_PATIENCE, |view| aftermath::of(view, &effects)).await
    }

    async fn advise(&self, steps: &mut [Ready]) -> Vec<Offer> {
        let mut offers = Vec::new();
        if steps.iter().any(|ready| !ready.step.conflicts.is_empty()) {
            offers.extend(
                self.intent
                    .forcing_conflicts()
                    .map(|forced| Offer { label: "Force the conflicts".to_owned(), choice: Suggested::Write(forced) }),
            );
        }
        if let [only] = steps {
            offers.append(&mut only.offers);
        }
        let may_be_reverted = |ready: &&mut Ready| {
            let is_switch = matches!(ready.task.work, Work::Undo { .. } | Work::Pause(_) | Work::Resume(_));
            !is_switch
                && !ready.step.changes.is_empty()
                && matches!(ready.step.action, Action::Change | Action::Recreate)
        };
        let children = steps.iter_mut().filter(may_be_reverted);
        let (objects, steps): (Vec<_>, Vec<_>) = children
            .filter_map(|ready| {
                let changed: Vec<_> = ready.step.changes.iter().map(|change| change.path.clone()).collect();
                Some(((Arc::new(Object::from_value(&ready.live).ok()?), changed), &mut ready.step))
            })
            .unzip();
        let ask = |view: &View| {
            objects.iter().map(|(object, changed)| reverting::of(view, object, changed)).collect::<Vec<_>>()
        };
        let mut sources = HashSet::new();
        for (step, advice) in steps.into_iter().zip(self.writer.cluster.reason(ADVICE_PATIENCE, ask).await) {
            step.is_operated |= advice.caution.is_some();
            step.cautions.extend(advice.caution);
            step.notes.extend(advice.source.filter(|source| sources.insert(source.clone())));
            for offer in advice.offers {
                if offers.iter().all(|known: &Offer| known.label != offer.label) {
                    offers.push(offer);
                }
            }
        }
        offers
    }
}

pub(super) fn failed(task: &WriteTask, error: WriteError) -> WriteError {
    error.within(format!("cannot {} {}", task.work.verb(), task.object))
}

/// The server's refusal to turn `live` into `sent`, with the way around an immutable field.
pub(super) fn refused(failure: &Failure, live: &Value, sent: &Value) -> WriteError {
    let mut error = WriteError::new(masks::scrubbed(&failure.message, &[live, sent]));
    if let Some(key) = ObjectKey::of(live).filter(|key| recreate::holds_data(&key.kind).is_none())
        && Refusal::parse(&failure.message).is_some_and(|refusal| refusal.is_immutable())
    {
        let fields = Refused::new(failure.clone(), &edit::between(live, sent), sent, &ListKeys::of([live])).fields;
        if !fields.is_empty() {
            error.message += &format!("\n  {} cannot be changed in place", some_of(&fields));
        }
        let label = format!("Recreate {} with this change", key.short());
        let replacement = Arc::new(desired::clean(sent, &key));
        error.offers.push(Offer::repair(label, Repair::Recreate { object: key, replacement }));
    }
    error
}
