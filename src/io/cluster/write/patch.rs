//! Previewing a patch.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::job::{Ready, StepRequest, WriteJob, refused};
use super::tasks::WriteTask;
use super::wire::{self, Call, Verb};
use crate::analysis::plan::kind::KindFacts;
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch::{Lock, Patch};
use crate::analysis::plan::patch_goal::{Draft, PatchGoal, Setting};
use crate::analysis::plan::record::{WriteKind, WriteRecord, is_same_version};
use crate::analysis::plan::{Action, Loss, MANAGER, PatchType, WriteError, edit, effect, losses, masks};
use crate::io::journal::JournalSlot;
use crate::model::fields::{FieldPath, Manager, Operation};

/// How often a lock is tried for before the object is called too busy.
pub(super) const ATTEMPTS: usize = 20;

/// How many of those tries are locked on the resourceVersion.
pub(super) const VERSION_LOCKED: usize = 2;

/// The resourceVersion is the simplest lock, but on a busy object it is stale by the time that it arrives.
pub(super) fn lock_for(attempt: usize) -> Lock {
    if attempt < VERSION_LOCKED { Lock::Version } else { Lock::Values }
}

pub(super) fn too_busy() -> WriteError {
    WriteError::new(format!("what it touches changed {ATTEMPTS} times while this was tried: pause whoever writes it"))
}

impl WriteJob {
    pub(super) async fn prepare_patch(
        &self,
        task: &WriteTask,
        goal: &PatchGoal,
        then: Option<PatchGoal>,
    ) -> Result<Ready, WriteError> {
        let kind = self.kind(&task.object)?;
        let mut lost: Option<(Arc<Value>, WriteError)> = None;
        for attempt in 0..ATTEMPTS {
            let live = Arc::new(self.read_existing(task).await?);
            if let Some((_, error)) = lost.take().filter(|(tried, _)| is_same_version(tried, &live)) {
                return Err(error);
            }
            let draft = self.draft(kind, goal, &live).await?;
            let patch = Patch::between(&live, &draft.target).guarding(draft.read.clone());
            let (mut act, mut result, mut warnings) = (StepRequest::Nothing, live.clone(), Vec::new());
            if !patch.is_empty() || matches!(goal, PatchGoal::Rewrite) {
                let verb = Verb::JsonPatch(patch.body(&live, lock_for(attempt))?);
                let call =
                    Call { verb, path: wire::path_of(&kind.resource, &live), manager: goal.manager().to_owned() };
                match self.writer.dry_run(&call).await {
                    Ok(answer) => (result, warnings) = (Arc::new(answer.object), answer.warnings),
                    Err(failure) => {
                        let error = refused(&failure, &live, &draft.target);
                        if !wire::is_lost_lock(&failure) {
                            return Err(error);
                        }
                        lost = Some((live, error));
                        continue;
                    }
                }
                act = StepRequest::Patch { patch, manager: goal.manager() };
            }
            let mut ready = judge(task, kind, goal, &draft, (live, result), then)?;
            let is_claims_alone = matches!(act, StepRequest::Nothing) && ready.step.action == Action::Change;
            let kubectl = self.kubectl(kind, &ready.step.object);
            ready.step.command =
                if is_claims_alone { kubectl.edit(true) } else { kubectl.patch(&ready.live, &draft.target) };
            ready.warn(&warnings);
            return Ok(Ready { act, ..ready });
        }
        Err(too_busy())
    }

    async fn draft(&self, kind: &KindFacts, goal: &PatchGoal, live: &Value) -> Result<Draft, WriteError> {
        let mut merged = None;
        if let PatchGoal::Patch { kind: PatchType::Strategic, patch } = goal
            && !kind.is_custom()
            && patch.is_object()
        {
            // The server knows its own types' rules best. Only the paths that this changes are sent for real.
            let verb = Verb::StrategicPatch(Value::clone(patch));
            let call = Call { verb, path: wire::path_of(&kind.resource, live), manager: MANAGER.to_owned() };
            match self.writer.dry_run(&call).await {
                Ok(answer) => merged = Some(answer.object),
                Err(failure) if failure.code == Some(415) => {}
                Err(failure) => {
                    let sent = goal.draft(live, Setting::default()).map_or_else(|_| live.clone(), |draft| draft.target);
                    let mut error = refused(&failure, live, &sent);
                    error.message = masks::scrubbed(&error.message, &[&masks::as_kind_of(live, patch)]);
                    return Err(error);
                }
            }
        }
        goal.draft(
            live,
            Setting { schema: kind.schema(live), merged: merged.as_ref(), versions_agree: kind.versions_agree() },
        )
    }

    pub(super) async fn prepare_undo(
        &self,
        task: &WriteTask,
        slot: &JournalSlot,
        record: &Arc<WriteRecord>,
    ) -> Result<Ready, WriteError> {
        let mut ready = match record.deed {
            WriteKind::Changed => {
                let (values, claims) = (PatchGoal::Revert(record.clone()), PatchGoal::Reclaim(record.clone()));
                self.prepare_patch(task, &values, Some(claims)).await?
            }
            WriteKind::Created | WriteKind::Recreated => self.prepare_unmaking(task, record).await?,
            WriteKind::Final => return Err(WriteError::new("it cannot be taken back")),
        };
        if ready.live.is_null() && !slot.names_its_cluster() {
            ready.step.losses.push(Loss::new(
                "the journal knows that write's cluster only by its address, and no object shows that it was this one",
            ));
        }
        if ready.step.action == Action::Unchanged {
            (ready.step.action, ready.act) = (Action::Forget, StepRequest::Nothing);
            ready.step.command.clear();
            ready
                .step
                .notes
                .push("It is already as it was before that write, which is only taken off the journal.".to_owned());
        }
        Ok(ready)
    }
}

/// What the dry run's result means, for a task whose act is still to be filled in.
fn judge(
    task: &WriteTask,
    kind: &KindFacts,
    goal: &PatchGoal,
    draft: &Draft,
    (live, after): (Arc<Value>, Arc<Value>),
    then: Option<PatchGoal>,
) -> Result<Ready, WriteError> {
    let touched: Vec<FieldPath> = edit::between(&live, &draft.target).into_iter().map(|change| change.path).collect();
    let (before, target) = if is_same_version(&live, &after) {
        (live.clone(), Cow::Borrowed(&draft.target))
    } else {
        let before = effect::just_before(&live, &after, &touched)?;
        let target = edit::rebase(&live, &draft.target, &before, |_| true)?.target;
        (Arc::new(before), Cow::Owned(target))
    };
    if touched.is_empty()
        && !Claims::of(&after).is_empty()
        && !Claims::of(&draft.target).but_status().agrees_with(&Claims::of(&after).but_status())
    {
        return Err(WriteError::new("the server ignores this change to managedFields"));
    }
    let last = then.as_ref().map(|then| then.draft(&after, Setting::default())).transpose()?;
    let writer = Manager { name: goal.manager().to_owned(), operation: Operation::Update, subresource: None };
    let mut step = effect::describe(&before, last.as_ref().map_or(&*after, |last| &last.target), &writer)?;
    step.cautions.extend(effect::ignored(&before, &target, &after)?);
    step.losses.extend(losses::unnamed(&before, &target, &after, &draft.named));
    let is_sent = step.action != Action::Unchanged || matches!(goal, PatchGoal::Rewrite);
    if is_sent {
        step.losses.extend(draft.losses.iter().cloned());
        step.cautions.extend(draft.cautions.iter().cloned());
        step.notes.extend(draft.notes.iter().cloned());
    }
    if step.object.api_version != task.object.api_version {
        step.notes.push(format!(
            "It is written through {}, the storage version, so that no stored field is erased.",
            step.object.api_version
        ));
    }
    let mut ready = Ready { before, after, touched, then, ..Ready::new(task, step, StepRequest::Nothing, live) };
    if is_sent {
        ready.erase_hidden(kind);
    }
    Ok(ready)
}
