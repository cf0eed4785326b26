//! Committing a recreate. At every moment the old object is in the cluster, or kept where undo finds it.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Progress;
use super::commit::{OnProgress, POLL, Stop};
use super::job::{Ready, StepRequest, WriteJob};
use super::send::Sent;
use super::tasks::{Work, WriteTask};
use crate::analysis::plan::record::uid;
use crate::analysis::plan::{MANAGER, Undoable, WriteError, Written, effect, recreate};
use crate::analysis::store::FailureKind;
use crate::io::journal::JournalSlot;

/// How long the garbage collector may take to release an object's dependents, or a server to come back.
const PATIENCE: Duration = Duration::from_secs(120);
/// A Service's ports are freed a moment after it has gone.
const RELEASING: Duration = Duration::from_secs(3);

impl WriteJob {
    pub(super) async fn swap(
        &self,
        ready: &Ready,
        body: &Value,
        slot: &JournalSlot,
        written: &mut Vec<Written>,
        done: &mut Written,
        report: OnProgress<'_>,
    ) -> Result<Sent, Stop> {
        let key = ready.step.object.key();
        let old = recreate::creatable(&ready.live, &key)?;
        self.keep(ready, &old, slot, done).await?;
        let before = match self.send(ready.clone()).await {
            Ok(sent) => sent.before,
            Err(Stop::Unsure(error)) => return Err(unfinished(ready, &error)),
            Err(stop) => {
                self.mark_undo(ready, true).ok();
                self.unstash(ready).await;
                return Err(stop);
            }
        };
        report(Progress { what: format!("Waiting for {key} to go"), done: 0, total: 1 });
        match self.replace(ready, &before, body, &old).await {
            Ok(sent) => Ok(Sent { before, ..sent }),
            Err(stop) => {
                written.push(done.only_deleted());
                Err(stop)
            }
        }
    }

    /// Saves what undo would need if this run ended after the delete.
    async fn keep(&self, ready: &Ready, old: &Value, slot: &JournalSlot, done: &mut Written) -> Result<(), WriteError> {
        if ready.step.undo == Undoable::Later {
            let saved = self.writer.journal.save_manifest(slot, old);
            let path = saved.map_err(|error| WriteError::new(error).within("it cannot be saved"))?;
            done.notes.push(format!("The old object is saved in {}.", path.display()));
        }
        if let Some(stash) = &ready.stash {
            stash.put(&self.writer, ready.kept()).await?;
        }
        self.mark_undo(ready, false)
    }

    /// An undo has no record of its own. While it has deleted the object, the record that it works from says so.
    fn mark_undo(&self, ready: &Ready, confirmed: bool) -> Result<(), WriteError> {
        let Work::Undo { slot, .. } = &ready.task.work else { return Ok(()) };
        let marked = self.writer.journal.set_confirmed(slot, confirmed);
        marked.map_err(|error| WriteError::new(error).within("the journal cannot be written"))
    }

    pub(super) async fn unstash(&self, ready: &Ready) -> Option<String> {
        ready.stash.as_ref()?.remove(&self.writer).await
    }

    /// Creates the new object once the old one has gone, or else the old one again.
    async fn replace(&self, ready: &Ready, deleted: &Value, new: &Value, old: &Value) -> Result<Sent, Stop> {
        self.until_gone(deleted).await.map_err(|error| unfinished(ready, &error))?;
        let error = match self.create(ready, new).await {
            Ok(sent) => return Ok(sent),
            Err(error) => error.within("the replacement was not created"),
        };
        let Ok(back) = self.create(ready, old).await else { return Err(unfinished(ready, &error)) };
        if let Some(goal) = &ready.then {
            self.hand_over(&back.after, goal).await.ok();
        }
        self.unstash(ready).await;
        Err(Stop::Unsure(WriteError::new(format!("{error}\nThe old object was put back, with a new uid."))))
    }

    /// A create that may have been made can be sent again, since a name is taken only once.
    async fn create(&self, ready: &Ready, body: &Value) -> Result<Sent, WriteError> {
        let task = WriteTask { uid: None, ..ready.task.clone() };
        let act = StepRequest::Create { body: body.clone(), manager: MANAGER };
        let making = Ready { after: ready.after.clone(), ..Ready::new(&task, ready.step.clone(), act, Value::Null) };
        let start = Instant::now();
        loop {
            match self.send(making.clone()).await {
                Err(Stop::Unsure(_)) if start.elapsed() < PATIENCE => {}
                Err(Stop::Failed(error))
                    if error.message.contains("already allocated") && start.elapsed() < RELEASING => {}
                sent => return sent.map_err(Stop::into_error),
            }
            sleep(POLL).await;
        }
    }

    /// A deleted object lingers, and holds its name, until its finalizers are done.
    async fn until_gone(&self, old: &Value) -> Result<(), WriteError> {
        let path = super::wire::path_of(&self.kind(&effect::reference(old)?)?.resource, old);
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match self.writer.get(&path).await {
                Ok(now) if now.as_ref().is_none_or(|now| uid(now) != uid(old)) => return Ok(()),
                Err(failure) if failure.kind == FailureKind::Forbidden => return Err(WriteError::new(failure)),
                _ => sleep(POLL).await,
            }
        }
        Err(WriteError::new(format!("it was not seen to go within {} s", PATIENCE.as_secs())))
    }
}

fn unfinished(ready: &Ready, error: &WriteError) -> Stop {
    let copy = ready.stash.as_ref().map(|stash| format!(", from {stash}")).unwrap_or_default();
    Stop::Unsure(WriteError::new(format!("{error}\nIf it is absent, undo creates it as it was{copy}.")))
}
