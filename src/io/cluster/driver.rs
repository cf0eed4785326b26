//! Fetching what reasoning needs: one task for each need, started and ended as the needs change.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Cluster, ask, feed, logs};
use crate::analysis::store::{LogSource, Needs, Pace, Query, QuestionId, StoreEvent};

/// How often what is not watched is read again.
pub(super) const SWEEP: Duration = Duration::from_secs(25);
/// Each watch is a connection. Queries past this many are swept instead.
const MAX_WATCHES: usize = 64;
/// How long a need is served after it was last wanted, so that going back and forth refetches nothing.
const LINGER: Duration = Duration::from_secs(3);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Wanted {
    Feed(Query),
    Answer(QuestionId),
    Log(LogSource),
}

/// How current a task must keep its part. With no pace, it fetches once.
pub(super) struct Upkeep(watch::Receiver<Option<Pace>>);

impl Upkeep {
    pub fn pace(&self) -> Option<Pace> {
        *self.0.borrow()
    }

    pub async fn until_live(&mut self) {
        self.until(Option::is_some).await;
    }

    /// Says whether a watch came to be wanted before the time was up.
    pub async fn until_watched(&mut self, patience: Duration) -> bool {
        self.until_live().await;
        timeout(patience, self.until(|pace| *pace == Some(Pace::Watch))).await.is_ok()
    }

    async fn until(&mut self, wanted: impl FnMut(&Option<Pace>) -> bool) {
        if self.0.wait_for(wanted).await.is_err() {
            std::future::pending().await
        }
    }
}

/// A task's way to the store. What an ended task left in the queue is ignored.
#[derive(Clone)]
pub(super) struct Outbox {
    events: mpsc::Sender<(Arc<AtomicBool>, StoreEvent)>,
    ended: Arc<AtomicBool>,
    kinds: Arc<Notify>,
}

impl Outbox {
    pub async fn send(&self, event: StoreEvent) {
        self.events.send((self.ended.clone(), event)).await.ok();
    }

    pub fn kinds_may_have_changed(&self) {
        self.kinds.notify_one();
    }
}

struct Fetcher {
    handle: JoinHandle<()>,
    pace: watch::Sender<Option<Pace>>,
    ended: Arc<AtomicBool>,
    expires: Option<Instant>,
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.ended.store(true, Ordering::Relaxed);
        self.handle.abort();
    }
}

/// Turns needs into the events that meet them. Dropping it ends all of its requests.
pub struct Driver {
    cluster: Cluster,
    tasks: HashMap<Wanted, Fetcher>,
    /// Present once the driver is live.
    discovery: Option<Fetcher>,
    outbox: Outbox,
    events: mpsc::Receiver<(Arc<AtomicBool>, StoreEvent)>,
    own: VecDeque<StoreEvent>,
    next_expiry: Option<Instant>,
    /// Closes when the newest task has begun.
    last_begun: oneshot::Receiver<()>,
}

impl Driver {
    /// A driver that fetches each need once. Its first event is the catalog.
    pub fn new(cluster: Cluster) -> Self {
        let (sender, events) = mpsc::channel(256);
        let outbox = Outbox { events: sender, ended: Arc::default(), kinds: Arc::default() };
        let own = [StoreEvent::Catalog(cluster.catalog())].into();
        let (_, last_begun) = oneshot::channel();
        Self { cluster, tasks: HashMap::new(), discovery: None, outbox, events, own, next_expiry: None, last_begun }
    }

    /// From the next [`Self::want`] on, needs are kept current, and dropped when no longer wanted.
    pub fn go_live(&mut self) {
        if self.discovery.is_none() {
            self.discovery = Some(self.start(|cluster, _, out| rediscover(cluster, out)));
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn want(&mut self, needs: &Needs) {
        let live = self.discovery.is_some();
        let expiry = Instant::now() + LINGER;
        for task in self.tasks.values_mut().filter(|_| live) {
            task.expires.get_or_insert(expiry);
        }
        let mut watches = 0;
        for (query, pace) in needs.queries() {
            watches += usize::from(*pace == Pace::Watch);
            let pace = if watches > MAX_WATCHES { Pace::Sweep } else { *pace };
            self.keep(Wanted::Feed(query.clone()), pace, |cluster, upkeep, out| {
                feed::run(cluster, query.clone(), needs.awaited.as_ref() == Some(query), upkeep, out)
            });
        }
        for (id, question) in &needs.questions {
            self.keep(Wanted::Answer(*id), Pace::Sweep, |cluster, upkeep, out| {
                ask::run(cluster, *id, question.clone(), upkeep, out)
            });
        }
        for source in &needs.logs {
            self.keep(Wanted::Log(source.clone()), Pace::Watch, |cluster, upkeep, out| {
                logs::run(cluster, source.clone(), upkeep, out)
            });
        }
        self.next_expiry = self.tasks.values().filter_map(|task| task.expires).min();
    }

    fn keep<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        need: Wanted,
        pace: Pace,
        work: impl FnOnce(Cluster, Upkeep, Outbox) -> F,
    ) {
        let mut task = self.tasks.remove(&need).unwrap_or_else(|| self.start(work));
        let pace = self.discovery.as_ref().map(|_| pace);
        task.pace.send_if_modified(|known| std::mem::replace(known, pace) != pace);
        task.expires = None;
        self.tasks.insert(need, task);
    }

    /// Tasks begin in the order of the needs, so that what matters most has the first turns.
    fn start<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        work: impl FnOnce(Cluster, Upkeep, Outbox) -> F,
    ) -> Fetcher {
        let (pace, upkeep) = watch::channel(None);
        let ended = Arc::new(AtomicBool::new(false));
        let out = Outbox { ended: ended.clone(), ..self.outbox.clone() };
        let work = work(self.cluster.clone(), Upkeep(upkeep), out);
        let (begun, next) = oneshot::channel();
        let previous = std::mem::replace(&mut self.last_begun, next);
        let handle = tokio::spawn(async move {
            previous.await.ok();
            drop(begun);
            work.await
        });
        Fetcher { handle, pace, ended, expires: None }
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<StoreEvent> {
        self.own.pop_front().or_else(|| {
            let mut waiting = std::iter::from_fn(|| self.events.try_recv().ok());
            waiting.find_map(|(ended, event)| (!ended.load(Ordering::Relaxed)).then_some(event))
        })
    }

    /// Waits for the next event. It is safe to cancel.
    pub async fn next(&mut self) -> StoreEvent {
        loop {
            if let Some(event) = self.own.pop_front() {
                return event;
            }
            tokio::select! {
                Some((ended, event)) = self.events.recv() => {
                    if !ended.load(Ordering::Relaxed) {
                        return event;
                    }
                }
                () = sleep_until(self.next_expiry.unwrap_or_else(Instant::now)), if self.next_expiry.is_some() => self.expire(),
            }
        }
    }

    fn expire(&mut self) {
        let now = Instant::now();
        let expired = self.tasks.extract_if(|_, task| task.expires.is_some_and(|at| at <= now));
        self.own.extend(expired.map(|(need, _)| match need {
            Wanted::Feed(query) => StoreEvent::Dropped { query },
            Wanted::Answer(id) => StoreEvent::Forgotten { id },
            Wanted::Log(source) => StoreEvent::LogDropped { source },
        }));
        self.next_expiry = self.tasks.values().filter_map(|task| task.expires).min();
    }
}

/// Discovery cannot be watched. It is read again after a CRD changes, and with each sweep.
async fn rediscover(cluster: Cluster, out: Outbox) {
    let mut known = cluster.catalog();
    loop {
        let prompted = timeout(SWEEP, out.kinds.notified()).await.is_ok();
        // Discovery trails a CRD's change by a moment.
        for pause in if prompted { &[200, 1500][..] } else { &[0] } {
            sleep(Duration::from_millis(*pause)).await;
            if let Ok(catalog) = cluster.discover().await
                && catalog != known
            {
                known = catalog.clone();
                out.send(StoreEvent::Catalog(catalog)).await;
            }
        }
    }
}
