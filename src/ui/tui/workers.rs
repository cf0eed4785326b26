//! Running reasoning off the UI thread, again whenever the store or the question has changed.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::screen::{Output, ScreenJob};
use crate::analysis::store::{Memo, Needs, Store};

/// Separate lines of work, so that a slow diagnosis never holds up the tree or a tab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worker {
    Outline,
    Tab,
    Findings,
    /// A question whose answer a key is waiting for.
    Lookup,
    /// What became of the last write.
    Verdict,
}

pub(super) struct Done {
    pub worker: Worker,
    /// The screen that asked.
    pub screen: u64,
    /// A key asked for it.
    pub awaited: bool,
    pub output: Output,
    pub needs: Needs,
}

#[derive(Default)]
struct WorkerState {
    memo: Arc<Memo>,
    running_since: Option<Instant>,
    /// The earliest time for a pass that only the store's changes call for.
    rested: Option<Instant>,
    due: Option<Due>,
    /// When the rest that its work has earned would end, if it had no credit.
    owed: Option<Instant>,
}

/// So much rest may be put off, so that one long diagnosis does not hold up the next change.
const CREDIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Due {
    AfterRest,
    Now,
}

#[derive(Default)]
pub(super) struct Workers([WorkerState; 5]);

impl Workers {
    const ALL: [Worker; 5] = [Worker::Lookup, Worker::Outline, Worker::Tab, Worker::Findings, Worker::Verdict];

    /// The worker's last result is out of date.
    pub fn outdate(&mut self, worker: Worker) {
        self.0[worker as usize].due.get_or_insert(Due::AfterRest);
    }

    pub fn outdate_all(&mut self) {
        Self::ALL.into_iter().for_each(|worker| self.outdate(worker));
    }

    /// The admin is waiting for this one.
    pub fn hurry(&mut self, worker: Worker) {
        self.0[worker as usize].due = Some(Due::Now);
    }

    pub fn hurry_all(&mut self) {
        Self::ALL.into_iter().for_each(|worker| self.hurry(worker));
    }

    /// Another screen is in front. It does not wait out the rest that the last one's work has earned.
    pub fn start_afresh(&mut self) {
        self.hurry_all();
        self.0.iter_mut().for_each(|state| (state.rested, state.owed) = (None, None));
    }

    /// Its screen has gone meanwhile.
    pub fn abandoned(&mut self, worker: Worker) {
        self.0[worker as usize].running_since = None;
    }

    /// When a worker that is resting wants to run.
    pub fn next_due(&self) -> Option<Instant> {
        self.0
            .iter()
            .filter(|state| state.due.is_some() && state.running_since.is_none())
            .filter_map(|state| state.rested)
            .min()
    }

    pub fn start(
        &mut self,
        store: &Store,
        now: Timestamp,
        screen: u64,
        job: impl Fn(Worker) -> Option<ScreenJob>,
        done: &UnboundedSender<Done>,
    ) {
        for worker in Self::ALL.into_iter() {
            let state = &mut self.0[worker as usize];
            let is_rested = state.rested.is_none_or(|rested| rested <= Instant::now());
            if state.running_since.is_some() || !state.due.is_some_and(|due| due == Due::Now || is_rested) {
                continue;
            }
            let awaited = state.due.take() == Some(Due::Now);
            let Some(job) = job(worker) else { continue };
            state.running_since = Some(Instant::now());
            let (store, done) = (store.snapshot(&state.memo), done.clone());
            tokio::task::spawn_blocking(move || {
                let view = store.view(now);
                let output = job(&view);
                let needs = view.into_needs();
                drop(store);
                done.send(Done { worker, screen, awaited, output, needs }).ok();
            });
        }
    }

    /// Under constant change a worker works a fifth of the time at most. While it loads, it rests less.
    pub fn finished(&mut self, worker: Worker, loading: bool) {
        let state = &mut self.0[worker as usize];
        let took = state.running_since.take().map(|since| since.elapsed()).unwrap_or_default();
        let rest = match (loading, worker) {
            (true, _) => took.max(Duration::from_millis(5)),
            (false, Worker::Findings) => {
                let start = Instant::now() - took;
                let owed = state.owed.insert(state.owed.map_or(start, |owed| owed.max(start)) + took * 10);
                owed.saturating_duration_since(Instant::now() + CREDIT).max(Duration::from_millis(250))
            }
            (false, _) => (took * 4).max(Duration::from_millis(30)),
        };
        state.rested = Some(Instant::now() + rest.min(Duration::from_secs(10)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_screen_does_not_wait_out_the_rest_after_a_long_diagnosis() {
        let mut workers = Workers::default();
        workers.finished(Worker::Findings, false);
        workers.outdate(Worker::Findings);
        assert!(workers.next_due().is_some());
        workers.start_afresh();
        workers.abandoned(Worker::Findings);
        assert_eq!(workers.next_due(), None);
    }
}
