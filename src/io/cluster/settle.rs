//! Running reasoning against a cluster until it has the facts that it asks for.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Cluster, Driver};
use crate::analysis::store::{Needs, Origin, Store, StoreEvent, View};

/// How long a slow answer may keep reasoning from asking for what the other answers lead to.
const STRAGGLE: Duration = Duration::from_millis(1500);

impl Cluster {
    /// A store that has the kinds, and no objects yet.
    pub fn store(&self) -> Store {
        let mut store = Store::new(Origin::Cluster);
        store.apply(Timestamp::now(), StoreEvent::Catalog(self.catalog()));
        store
    }

    /// Runs reasoning on fresh facts until it has them all, or its time is up.
    pub async fn reason<T>(&self, patience: Duration, reason: impl Fn(&View) -> T) -> T {
        let (mut store, mut driver) = (self.store(), Driver::new(self.clone()));
        let settled = timeout(patience, driver.settle(&mut store, |_, _| {}, |_, _| {}, &reason)).await;
        settled.unwrap_or_else(|_| reason(&store.view(Timestamp::now())))
    }
}

impl Driver {
    /// Runs reasoning, fetching what it asks for, until it asks for nothing new. `tap` sees each event before the
    /// store does, and `progress` hears how many of how many needs are met.
    pub async fn settle<T>(
        &mut self,
        store: &mut Store,
        mut tap: impl FnMut(Timestamp, &StoreEvent),
        mut progress: impl FnMut(usize, usize),
        mut reason: impl FnMut(&View) -> T,
    ) -> T {
        loop {
            let (result, needs) = self.pass(store, &mut reason);
            if needs.are_met(store) {
                return result;
            }
            drop(result);
            let mut deadline = Instant::now() + STRAGGLE;
            let mut before = needs.progress(store).0;
            loop {
                self.receive(store, &mut tap, Instant::now() + Duration::from_millis(200)).await;
                let (open, all) = needs.progress(store);
                if open < before {
                    (before, deadline) = (open, Instant::now() + STRAGGLE);
                }
                if open == 0 || Instant::now() > deadline {
                    break;
                }
                progress(all - open, all);
            }
        }
    }

    /// Keeps fetching what reasoning asks for, for a while. Reasoning gets at most a fifth of that time.
    pub async fn follow<T>(
        &mut self,
        store: &mut Store,
        mut tap: impl FnMut(Timestamp, &StoreEvent),
        duration: Duration,
        mut reason: impl FnMut(&View) -> T,
    ) {
        let end = Instant::now() + duration;
        while Instant::now() < end {
            let pass = Instant::now();
            self.pass(store, &mut reason);
            let next = end.min(Instant::now() + (pass.elapsed() * 4).max(Duration::from_millis(500)));
            while Instant::now() < next {
                self.receive(store, &mut tap, next).await;
            }
        }
    }

    fn pass<T>(&mut self, store: &Store, reason: impl FnOnce(&View) -> T) -> (T, Needs) {
        let view = store.view(Timestamp::now());
        let result = reason(&view);
        let needs = view.into_needs();
        self.want(&needs);
        (result, needs)
    }

    /// Takes in the next event that comes before the deadline, and those waiting behind it.
    async fn receive(&mut self, store: &mut Store, mut tap: impl FnMut(Timestamp, &StoreEvent), deadline: Instant) {
        let first = timeout_at(deadline, self.next()).await.ok();
        let now = Timestamp::now();
        for event in first.into_iter().chain(std::iter::from_fn(|| self.try_next()).take(1024)) {
            tap(now, &event);
            store.apply(now, event);
        }
    }
}
