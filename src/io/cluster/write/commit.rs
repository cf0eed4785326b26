//! Committing: sending what was reviewed, and nothing else, however the objects change meanwhile.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::job::{Ready, StepRequest, WriteJob, failed};
use super::tasks::{Work, WriteTask};
use super::{Consent, End, Preview, Progress, WriteOutcome};
use crate::analysis::plan::patch_goal::PatchGoal;
use crate::analysis::plan::record::{WriteRecord, uid};
use crate::analysis::plan::{Action, Again, Intent, Repair, Undoable, WriteError, Written, effect, ports};
use crate::io::journal::JournalSlot;
use crate::model::object::GroupKind;
use crate::model::schema::Crd;

pub(super) type OnProgress<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// How long a new CRD may take to be served, or a new Namespace to be usable.
const SETTLING: Duration = Duration::from_secs(15);
pub(super) const POLL: Duration = Duration::from_millis(100);

pub(super) enum Stop {
    /// Nothing was written, since the write would no longer do what was reviewed.
    Overtaken,
    NowCheckable,
    /// Nothing was written.
    Failed(WriteError),
    /// Something may have been written, and the journal must keep it.
    Unsure(WriteError),
}

impl From<WriteError> for Stop {
    fn from(error: WriteError) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    pub fn into_error(self) -> WriteError {
        match self {
            Self::Failed(error) | Self::Unsure(error) => error,
            Self::Overtaken | Self::NowCheckable => WriteError::new("someone else changed it at the same time"),
        }
    }
}

impl Preview {
    /// Writes what was reviewed. Let it run to its end, and stop it by its [`super::Brake`].
    pub async fn commit(self, consent: Consent, progress: impl Fn(Progress) + Send + Sync) -> WriteOutcome {
        let Self { mut job, steps, review, slot } = self;
        let mut written = Vec::new();
        let refusal = match review.name_to_type() {
            _ if review.has_conflicts() => Some("other managers hold fields that it would change".to_owned()),
            Some(name) if consent != Consent::Typed(name.to_owned()) => {
                Some(format!("it must be confirmed by the name {name}"))
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return WriteOutcome { written, end: End::Failed(WriteError::new(refusal)) };
        }
        let mut left: VecDeque<_> = steps.into_iter().filter(|ready| ready.step.action != Action::Unchanged).collect();
        let mut slot = slot.unwrap_or_else(|| job.writer.journal.new_slot());
        let again = match job.run(&mut left, &mut slot, &mut written, &progress).await {
            Ok(()) => return WriteOutcome { written, end: End::Done },
            Err(Stop::Failed(error) | Stop::Unsure(error)) => return WriteOutcome { written, end: End::Failed(error) },
            Err(Stop::Overtaken) => Again::Overtaken,
            Err(Stop::NowCheckable) => Again::NowCheckable,
        };
        let end = match job.preview(left.into_iter().map(|ready| ready.task).collect(), Some(again)).await {
            Ok(preview) => End::Changed(Box::new(Self { slot: Some(slot).filter(|_| !written.is_empty()), ..preview })),
            Err(error) => End::Failed(error),
        };
        WriteOutcome { written, end }
    }
}

impl WriteJob {
    async fn run(
        &mut self,
        left: &mut VecDeque<Ready>,
        slot: &mut JournalSlot,
        written: &mut Vec<Written>,
        report: OnProgress<'_>,
    ) -> Result<(), Stop> {
        // A CRD can change what a write does without moving the object's resourceVersion.
        let custom = self.kinds.iter().filter(|(_, kind)| kind.is_custom()).map(|(name, _)| name.clone());
        let mut stale = self.survey(custom.collect()).await?;
        // So can a new dependent, or a new claim.
        for (ready, now) in left.iter().zip(self.foresee(left.iter()).await) {
            if now.losses.iter().any(|loss| !ready.aftermath.losses.contains(loss)) {
                return Err(Stop::Overtaken);
            }
        }
        let total = left.len();
        while let Some(reviewed) = left.front() {
            self.brake.check()?;
            report(Progress { what: reviewed.step.object.to_string(), done: total - left.len(), total });
            let ready = self.up_to_date(reviewed, &stale).await?;
            if let Some(crd) = Crd::is_crd(&ready.after).then(|| Crd::from_value(&ready.after).ok()).flatten() {
                stale.insert(GroupKind::new(&crd.group, &crd.names.kind));
                self.kinds.retain(|name, _| !name.is(&crd.group, &crd.names.kind));
            }
            let task = ready.task.clone();
            self.write(ready, slot, written, report).await.map_err(|stop| match stop {
                Stop::Failed(error) | Stop::Unsure(error) => Stop::Failed(failed(&task, error)),
                other => other,
            })?;
            left.pop_front();
            *slot = slot.next();
        }
        self.writer.journal.discard_oldest();
        Ok(())
    }

    /// Dry-runs a step again if it could not be before, or if its kind has changed.
    async fn up_to_date(&mut self, reviewed: &Ready, stale: &BTreeSet<GroupKind>) -> Result<Ready, Stop> {
        let (kind, is_later) = (reviewed.task.object.key().kind, matches!(reviewed.act, StepRequest::Later));
        if !is_later && !stale.contains(&kind) {
            return Ok(reviewed.clone());
        }
        let deadline = Instant::now() + SETTLING;
        let mut fresh = loop {
            if !self.kinds.contains_key(&kind) {
                self.writer.cluster.discover().await.map_err(WriteError::new)?;
                self.survey([kind.clone()].into()).await?;
            }
            match self.prepare(&reviewed.task).await {
                Err(error) if is_later && is_settling(&error) && Instant::now() < deadline => self.brake.check()?,
                fresh => break fresh?,
            }
            self.kinds.remove(&kind);
            sleep(POLL * 3).await;
        };
        fresh.step.undo = reviewed.step.undo;
        let creates = [&fresh, reviewed].iter().all(|ready| ready.step.action == Action::Create);
        match (is_later, creates || fresh.step.has_effect_of(&reviewed.step)) {
            (_, true) => Ok(fresh),
            (true, false) => Err(Stop::NowCheckable),
            (false, false) => Err(Stop::Overtaken),
        }
    }

    async fn write(
        &self,
        ready: Ready,
        slot: &JournalSlot,
        written: &mut Vec<Written>,
        report: OnProgress<'_>,
    ) -> Result<(), Stop> {
        let (journal, title) = (&self.writer.journal, self.intent.title());
        let record = ready.record();
        if matches!(ready.act, StepRequest::Migrate) {
            written.push(self.migrate(&ready, report).await?);
            record.map(|record| journal.save(slot, title, WriteRecord { confirmed: true, ..record }));
            return Ok(());
        }
        let mut done = Written::new(ready.step.object.clone(), ready.step.action);
        // Saved first, so that a write can be undone even if this run is killed before the answer.
        if let Some(Err(error)) = record.clone().map(|record| journal.save(slot, title, record))
            && (ready.step.undo == Undoable::Later || ready.step.action == Action::Recreate)
        {
            journal.discard(slot);
            return Err(WriteError::new(format!("the journal cannot be written: {error}")).into());
        }
        let sent = match &ready.act {
            StepRequest::Recreate { body } => self.swap(&ready, body, slot, written, &mut done, report).await,
            StepRequest::Apply { .. } => self.send_apply(ready.clone()).await,
            _ => self.send(ready.clone()).await,
        };
        let mut sent = sent.inspect_err(|stop| {
            if !matches!(stop, Stop::Unsure(_)) {
                journal.discard(slot);
            }
        })?;
        done.notes.append(&mut sent.notes);
        done.notes.extend(self.unstash(&ready).await);
        if let StepRequest::Recreate { body } | StepRequest::Create { body, .. } = &ready.act {
            done.notes.extend(ports::chosen(body, &sent.after));
        }
        let (mut last, mut unclaimed) = (sent.after.clone(), None);
        if let Some(goal) = &ready.then {
            match self.hand_over(&sent.after, goal).await {
                Ok(handed_over) => last = handed_over,
                Err(error) => unclaimed = Some(error.within("its values are written, but not their managers")),
            }
        }
        if ready.step.action != Action::Change {
            sent.after = last.clone();
        }
        // An operator removes a request for a reconcile, which is no revert.
        let is_request = matches!(self.intent, Intent::Repair(Repair::Reconcile { .. }));
        written.push(if is_request { done } else { done.changing(&sent.before, &sent.after).but_stamps(&last) });
        if let Some(record) = record {
            journal
                .save(slot, title, WriteRecord { confirmed: true, before: sent.before, after: sent.after, ..record })
                .ok();
        }
        if let (Work::Undo { slot, .. }, None) = (&ready.task.work, &unclaimed) {
            journal.discard(slot);
        }
        unclaimed.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Sets who manages the fields of an object that was just written.
    pub(super) async fn hand_over(&self, object: &Value, goal: &PatchGoal) -> Result<Arc<Value>, WriteError> {
        let task = WriteTask {
            object: effect::reference(object)?,
            uid: Some(uid(object).to_owned()),
            work: Work::Patch(goal.clone()),
        };
        self.send_unasked(self.prepare(&task).await?).await
    }
}

/// Whether the server has not yet taken in what was just written.
fn is_settling(error: &WriteError) -> bool {
    ["not found", "no kind", "does not serve", "could not find", "not declared", "unknown field", "initializing"]
        .iter()
        .any(|sign| error.message.contains(sign))
}
