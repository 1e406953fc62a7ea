//! How long a queue's items take, learned from how its backlog moves while the workers are all busy.

use serde::{Deserialize, Serialize};

use super::spans::RecentSpans;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};

/// Samples closer than this differ mostly by noise.
const SHORTEST_INTERVAL: Span = Span::seconds(4);
/// A queue that keeps up shows nothing of its workers' speed, so what was learned lapses.
const MEMORY: Span = Span::hours(6);
/// Intervals that it takes for the median to shrug off an outlier.
const FEWEST_INTERVALS: usize = 3;
/// An interval says little if the number of workers changed in it by more than this factor.
const STEADY_WORKERS: f64 = 1.25;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Drain {
    /// The backlog's metric.
    pub(super) metric: Name,
    /// The start of the present interval, and the backlog then.
    pub(super) since: Timestamp,
    backlog: f64,
    item_times: RecentSpans,
    learned_at: Timestamp,
}

impl Drain {
    pub(super) fn new(metric: Name) -> Self {
        Self { metric, ..Self::default() }
    }

    /// The time that one worker takes over one item, and when that lapses.
    pub fn item_time(&self, now: Timestamp) -> Option<(Span, Timestamp)> {
        let lapses_at = self.learned_at + MEMORY;
        let is_known = self.item_times.len() >= FEWEST_INTERVALS && now < lapses_at;
        Some((self.item_times.median().filter(|_| is_known)?, lapses_at))
    }

    /// Ends an interval in which `arrivals` came a second, and a range of `workers` was running.
    pub(super) fn observe(
        &mut self,
        time: Timestamp,
        backlog: f64,
        arrivals: f64,
        workers: Option<(u32, u32)>,
    ) {
        let interval = time - self.since;
        if interval < SHORTEST_INTERVAL {
            return;
        }
        let taken = arrivals * interval.secs_f64() + self.backlog - backlog;
        if let Some((fewest, most)) = workers.map(|(fewest, most)| (f64::from(fewest), f64::from(most)))
            && most <= fewest * STEADY_WORKERS
            && self.backlog.min(backlog) >= most
            && taken >= 1.0
        {
            self.item_times.push(Span::from_secs_f64(interval.secs_f64() * fewest.midpoint(most) / taken));
            self.learned_at = time;
        }
        (self.since, self.backlog) = (time, backlog);
    }
}
