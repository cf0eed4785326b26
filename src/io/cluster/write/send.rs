//! Sending one step's request until it is written once, or is known not to be.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::commit::Stop;
use super::job::{Ready, StepRequest, WriteJob};
use super::patch::{ATTEMPTS, VERSION_LOCKED, lock_for, too_busy};
use super::tasks::{Work, WriteTask};
use super::wire::{self, Call, Verb};
use super::{apply, replace};
use crate::analysis::plan::managed_fields::Claims;
use crate::analysis::plan::patch::Lock;
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::{WriteKind, WriteRecord, is_same_version, uid};
use crate::analysis::plan::{Action, MANAGER, WriteError, edit, effect, masks, recreate, some_of};
use crate::analysis::store::{Failure, FailureKind};

/// The pauses before each look at an object whose write was not answered.
const CHECKS: [u64; 3] = [0, 400, 1200];

pub(super) struct Sent {
    /// Null where there was no object, or is none.
    pub before: Arc<Value>,
    pub after: Arc<Value>,
    pub notes: Vec<String>,
}

impl WriteJob {
    pub(super) async fn send(&self, ready: Ready) -> Result<Sent, Stop> {
        self.attempts(ready, ATTEMPTS).await?.map_err(|_| too_busy().into())
    }

    /// An apply can be locked only on the whole object. Where that changes too fast, the reviewed values are written by
    /// a patch that tests each of them, and then given to the managers that the apply would have left.
    pub(super) async fn send_apply(&self, ready: Ready) -> Result<Sent, Stop> {
        let ready = match self.attempts(ready, VERSION_LOCKED).await? {
            Ok(sent) => return Ok(sent),
            Err(ready) => ready,
        };
        // That is the undo of a write that led from the dry run's result to the object as it is.
        let (object, before, after) = (ready.step.object.clone(), ready.after.clone(), ready.before.clone());
        let backwards = Arc::new(WriteRecord {
            object,
            deed: WriteKind::Changed,
            confirmed: true,
            lacks_secrets: false,
            before,
            after,
        });
        let task = WriteTask { work: Work::Patch(PatchGoal::Revert(backwards.clone())), ..ready.task.clone() };
        let mut sent = self.send(self.prepare(&task).await.map_err(|_| Stop::Overtaken)?).await?;
        if let Err(error) = self.hand_over(&sent.after, &PatchGoal::Reclaim(backwards)).await {
            sent.notes.push(format!("Its values are written, but {MANAGER} holds them: {error}"));
        }
        Ok(sent)
    }

    /// Gives the step back, on the newest version of its object, if it lost its lock each time.
    async fn attempts(&self, mut ready: Ready, most: usize) -> Result<Result<Sent, Ready>, Stop> {
        for attempt in 0..most {
            let lock = lock_for(attempt);
            let Some(call) = self.call(&ready, lock)? else {
                return Ok(Ok(sent(&ready, ready.live.clone(), Lock::Version)?));
            };
            let failure = match self.writer.write(&call).await {
                Ok(answer) => return sent(&ready, answer.object.into(), lock).map(Ok).map_err(Stop::Unsure),
                Err(failure) => failure,
            };
            let error = WriteError::new(masks::scrubbed(&failure.message, &[&ready.live, &ready.after]));
            if wire::is_inconclusive(&failure) {
                return self.check(&ready, &failure, error).await.map(Ok);
            } else if failure.reason == "AlreadyExists" && matches!(ready.task.work, Work::Apply { .. }) {
                return Err(Stop::Overtaken);
            } else if !wire::is_lost_lock(&failure) || matches!(ready.act, StepRequest::Create { .. }) {
                return Err(error.into());
            }
            let live = self.read(&ready.task).await?.unwrap_or_default();
            if is_same_version(&live, &ready.live) {
                return Err(error.into());
            }
            ready = self.moved_on(ready, live).await?;
        }
        Ok(Err(ready))
    }

    /// For a write that follows from a reviewed one, and holds whatever the object has become.
    pub(super) async fn send_unasked(&self, mut ready: Ready) -> Result<Arc<Value>, WriteError> {
        for _ in 0..ATTEMPTS {
            match self.send(ready.clone()).await {
                Err(Stop::Overtaken) => {
                    let fresh = self.prepare(&ready.task).await?;
                    if fresh.step.losses != ready.step.losses {
                        return Err(Stop::Overtaken.into_error());
                    }
                    ready = fresh;
                }
                sent => return sent.map(|sent| sent.after).map_err(Stop::into_error),
            }
        }
        Err(too_busy())
    }

    fn call(&self, ready: &Ready, lock: Lock) -> Result<Option<Call>, WriteError> {
        let (kind, live) = (self.kind(&ready.task.object)?, &ready.live);
        Ok(Some(match &ready.act {
            StepRequest::Nothing | StepRequest::Later | StepRequest::Migrate => return Ok(None),
            StepRequest::Patch { patch, manager } => Call {
                verb: Verb::JsonPatch(patch.body(live, lock)?),
                path: wire::path_of(&kind.resource, live),
                manager: (*manager).to_owned(),
            },
            StepRequest::Apply { body, manager, force } => Call {
                verb: Verb::Apply { body: apply::locked(body, live, lock)?, force: *force },
                path: wire::path_of(&kind.resource, body),
                manager: manager.clone(),
            },
            StepRequest::Create { body, manager } => {
                Call { manager: (*manager).to_owned(), ..replace::create(kind, body)? }
            }
            StepRequest::Delete { keeps_dependents } => replace::delete(kind, live, *keeps_dependents, lock)?,
            StepRequest::Recreate { .. } => {
                replace::delete(kind, live, recreate::keeps_dependents(&kind.resource.kind), lock)?
            }
        }))
    }

    /// The same step on a newer version of its object, if it still does what was reviewed.
    async fn moved_on(&self, ready: Ready, live: Value) -> Result<Ready, Stop> {
        let fits = match &ready.act {
            StepRequest::Patch { patch, .. } => patch.fits_both(&ready.live, &live),
            _ => true,
        };
        if fits && effect::differ_in_status_alone(&ready.live, &live) {
            return Ok(Ready { live: live.into(), ..ready });
        }
        // Preparing it again for the second review will give any error, in its own words.
        let fresh = self.prepare(&ready.task).await.map_err(|_| Stop::Overtaken)?;
        if fresh.step.has_effect_of(&ready.step) { Ok(fresh) } else { Err(Stop::Overtaken) }
    }

    /// Looks whether a write that got no clear answer was made. It is never sent again.
    async fn check(&self, ready: &Ready, failure: &Failure, error: WriteError) -> Result<Sent, Stop> {
        let is_unanswered =
            failure.kind != FailureKind::Broken || failure.code != Some(500) || failure.reason.contains("Timeout");
        let subject = if ready.live.is_null() { &ready.after } else { &ready.live };
        let path = wire::path_of(&self.kind(&ready.task.object)?.resource, subject);
        let mut finding = "The object could not be read since";
        for pause in CHECKS.into_iter().take(if is_unanswered { CHECKS.len() } else { 1 }) {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let Ok(now) = self.writer.get(&path).await.map(Option::unwrap_or_default) else { continue };
            if is_written(ready, &now) {
                let mut sent = sent(ready, now.into(), Lock::Values).map_err(Stop::Unsure)?;
                sent.notes
                    .push(format!("The answer was lost ({error}), but the object shows that the write was made."));
                return Ok(sent);
            } else if !is_unanswered {
                return Err(error.into());
            }
            finding = "The object does not show the write now";
        }
        Err(Stop::Unsure(WriteError::new(format!(
            "{error}. {finding}, so it may or may not have been made. It was not sent again"
        ))))
    }
}

fn is_written(ready: &Ready, now: &Value) -> bool {
    let is_same_object = uid(now) == uid(&ready.live);
    match &ready.act {
        StepRequest::Delete { .. } | StepRequest::Recreate { .. } => {
            !is_same_object || !now["metadata"]["deletionTimestamp"].is_null()
        }
        _ if ready.step.action == Action::Delete && now.is_null() => true,
        act if ready.live.is_null() => {
            let writer = match act {
                StepRequest::Apply { manager, .. } => manager.as_str(),
                StepRequest::Create { manager, .. } => manager,
                _ => MANAGER,
            };
            Claims::of(now).entries().any(|entry| entry.manager.name == writer)
        }
        _ if !is_same_object || is_same_version(now, &ready.live) => false,
        _ => {
            let changes = edit::between(&ready.before, &ready.after);
            let mut paths = changes.iter().map(|change| edit::above_indexes(&change.path));
            paths.all(|path| path.get(now) == path.get(&ready.after))
                && (!changes.is_empty()
                    || Claims::of(now).but_status().agrees_with(&Claims::of(&ready.after).but_status()))
        }
    }
}

fn sent(ready: &Ready, answer: Arc<Value>, lock: Lock) -> Result<Sent, WriteError> {
    let deletes = matches!(ready.act, StepRequest::Delete { .. } | StepRequest::Recreate { .. })
        || ready.step.action == Action::Delete;
    if deletes || ready.live.is_null() {
        return Ok(Sent {
            before: ready.live.clone(),
            after: if deletes { Arc::default() } else { answer },
            notes: Vec::new(),
        });
    }
    let before = if lock == Lock::Version {
        ready.live.clone()
    } else {
        effect::just_before(&ready.live, &answer, &ready.touched)?.into()
    };
    let changes = edit::between(&ready.before, &ready.after).into_iter().chain(edit::between(&before, &answer));
    let paths: BTreeSet<_> = changes.map(|change| change.path).collect();
    let unlike: Vec<_> = paths.into_iter().filter(|path| path.get(&answer) != path.get(&ready.after)).collect();
    let notes = (!unlike.is_empty())
        .then(|| format!("The server or a webhook set {} differently from the review.", some_of(&unlike)));
    Ok(Sent { before, after: answer, notes: notes.into_iter().collect() })
}
