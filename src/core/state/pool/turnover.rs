//! How fast a pool's tasks end: the tasks that ended, over the time that tasks ran.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// How far back the rate looks, and how often the totals are noted for that.
const WINDOW: Span = Span::minutes(15);
const SPACING: Span = Span::minutes(1);

/// Sums since the pool began.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Totals {
    at: Timestamp,
    ended: u64,
    task_seconds: u64,
}

/// Of the tasks that no service declares.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turnover {
    running: u32,
    totals: Totals,
    /// Oldest first. The first is the newest that is a whole window old, if any is.
    earlier: VecDeque<Totals>,
}

impl Turnover {
    /// Adds a running task, or with a `sign` of -1 takes one out.
    pub(super) fn count(&mut self, sign: i32, now: Timestamp) {
        self.totals = self.totals_at(now);
        self.running = self.running.saturating_add_signed(sign);
        if self.earlier.back().is_none_or(|last| last.at + SPACING <= now) {
            self.earlier.push_back(self.totals);
        }
        while self.earlier.get(1).is_some_and(|next| next.at + WINDOW <= now) {
            self.earlier.pop_front();
        }
    }

    pub(super) fn note_end(&mut self) {
        self.totals.ended += 1;
    }

    /// All the tasks that have been seen to end.
    pub(crate) fn ended(&self) -> u64 {
        self.totals.ended
    }

    /// How many tasks end within `span` for each that runs, at the recent rate.
    pub(crate) fn share_within(&self, span: Span, now: Timestamp) -> f64 {
        let (from, to) = (self.earlier.front().copied().unwrap_or_default(), self.totals_at(now));
        let rate = (to.ended - from.ended) as f64 / (to.task_seconds - from.task_seconds).max(1) as f64;
        rate * span.secs_f64()
    }

    fn totals_at(&self, now: Timestamp) -> Totals {
        let at = now.max(self.totals.at);
        let more = u64::from(self.running).saturating_mul(at.secs().abs_diff(self.totals.at.secs()));
        Totals { at, task_seconds: self.totals.task_seconds.saturating_add(more), ..self.totals }
    }
}
