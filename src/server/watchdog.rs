//! Notices a writer whose thread makes no progress. The lease is renewed on another thread, and
//! would otherwise keep a standby out for as long as the writer is stuck.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Checks, a second apart, that the writer may miss. Counting checks and not time means that a
/// process that was frozen as a whole is not stuck when it wakes.
const MISSED_CHECKS: u32 = 5;
/// Work that is slow here is slow on the standby too. So the allowance doubles with each term lost
/// to it, up to this many times, or the two would take the lease from each other for ever.
const MOST_DOUBLINGS: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct Watchdog {
    /// Rounds of the writer's loop in this term. At 0 it is still reading the log.
    rounds: AtomicU64,
    rounds_at_last_check: AtomicU64,
    missed: AtomicU32,
    doublings: AtomicU32,
}

impl Watchdog {
    pub(crate) fn came_round(&self) {
        self.rounds.fetch_add(1, Relaxed);
    }

    pub(crate) fn check(&self) {
        let rounds = self.rounds.load(Relaxed);
        if self.rounds_at_last_check.swap(rounds, Relaxed) == rounds && rounds > 0 {
            self.missed.fetch_add(1, Relaxed);
        } else {
            self.missed.store(0, Relaxed);
        }
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.missed.load(Relaxed) >= MISSED_CHECKS << self.doublings.load(Relaxed)
    }

    /// Another writer took over while this one was stuck.
    pub(crate) fn lost_term(&self) {
        self.doublings.store((self.doublings.load(Relaxed) + 1).min(MOST_DOUBLINGS), Relaxed);
    }

    pub(crate) fn term_ended(&self) {
        self.rounds.store(0, Relaxed);
        self.missed.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks_until_stuck(watchdog: &Watchdog) -> Option<u32> {
        (0..100).find(|_| {
            watchdog.check();
            watchdog.is_stuck()
        })
    }

    #[test]
    fn a_writer_is_stuck_until_it_comes_round_and_gets_longer_after_losing_a_term() {
        let watchdog = Watchdog::default();
        assert_eq!(checks_until_stuck(&watchdog), None, "reading the log may take any time");
        watchdog.came_round();
        assert_eq!(checks_until_stuck(&watchdog), Some(MISSED_CHECKS));
        watchdog.came_round();
        assert_eq!(checks_until_stuck(&watchdog), Some(MISSED_CHECKS));
        watchdog.lost_term();
        watchdog.term_ended();
        watchdog.came_round();
        assert_eq!(checks_until_stuck(&watchdog), Some(2 * MISSED_CHECKS));
    }
}
