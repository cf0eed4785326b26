//! Telling a watch that trickles from one that is quiet, or behind.
//!
//! Waking for a change costs several times more than reading it, so a trickle is left to gather in the socket.

use std::time::Duration;

/// A shorter wait means that the change was there already.
const READY: Duration = Duration::from_millis(1);
const QUIET: Duration = Duration::from_millis(50);
/// A burst of this many changes, as one reconciliation makes, is passed on without delay.
const BURST: u32 = 8;
const GATHER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct WatchBatching {
    wakes: u32,
}

impl WatchBatching {
    /// How long to leave the watch alone, after a change that took this long to come.
    pub fn rest_after(&mut self, waited: Duration) -> Option<Duration> {
        if waited < READY {
            return None;
        }
        self.wakes = if waited < QUIET { self.wakes.saturating_add(1) } else { 0 };
        (self.wakes > BURST).then_some(GATHER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_trickle_is_left_to_gather() {
        let mut trickle = WatchBatching::default();
        let mut rests =
            |millis, times| (0..times).filter_map(|_| trickle.rest_after(Duration::from_millis(millis))).count();
        assert_eq!(rests(0, 100), 0, "a backlog is read at full speed");
        assert_eq!(rests(10, BURST + 3), 3);
        assert_eq!(rests(0, 100), 0);
        assert_eq!(rests(10, 1), 1);
        assert_eq!(rests(500, 100), 0, "a lone change is passed on at once");
        assert_eq!(rests(10, BURST), 0);
    }
}
