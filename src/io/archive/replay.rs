//! An archive's events, handed out as its time passes. The caller owns the clock: to pause is not to advance.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use super::Archive;
use crate::analysis::store::StoreEvent;

pub struct Replay {
    pending: VecDeque<(Timestamp, StoreEvent)>,
    start: Timestamp,
    now: Timestamp,
    end: Timestamp,
}

impl Archive {
    pub fn replay(&self) -> Replay {
        Replay { pending: self.events.iter().cloned().collect(), start: self.start, now: self.start, end: self.end }
    }
}

fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

impl Replay {
    /// The time that the events so far have reached.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn elapsed(&self) -> Duration {
        between(self.start, self.now)
    }

    pub fn length(&self) -> Duration {
        between(self.start, self.end)
    }

    /// How long until something happens, or `None` when the replay is over.
    pub fn until_next(&self) -> Option<Duration> {
        let next = self.pending.front().map(|(at, _)| *at).or((self.now < self.end).then_some(self.end));
        next.map(|at| between(self.now, at))
    }

    /// Lets time pass. The first call also gives the opening state.
    pub fn advance(&mut self, by: Duration) -> Vec<(Timestamp, StoreEvent)> {
        self.go_to(self.now.checked_add(by).unwrap_or(self.end))
    }

    /// Goes on to the next change of an object or a log, or to the end.
    pub fn step(&mut self) -> Vec<(Timestamp, StoreEvent)> {
        let shows = |event: &StoreEvent| {
            matches!(event, StoreEvent::Changed { .. } | StoreEvent::Deleted { .. } | StoreEvent::LogText { .. })
        };
        let next = self.pending.iter().find(|(at, event)| *at > self.now && shows(event));
        self.go_to(next.map_or(self.end, |(at, _)| *at))
    }

    fn go_to(&mut self, time: Timestamp) -> Vec<(Timestamp, StoreEvent)> {
        self.now = time.min(self.end);
        let due = self.pending.iter().take_while(|(at, _)| *at <= self.now).count();
        self.pending.drain(..due).collect()
    }
}
