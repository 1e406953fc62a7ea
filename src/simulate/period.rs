//! The time that is scored, in two parts: settings are chosen on the earlier, and judged on the later.

use std::ops::Range;

use super::report::Score;
use crate::core::time::{Span, Timestamp};

/// The share of the scored time that settings are chosen on.
const TUNED_SHARE: f64 = 2.0 / 3.0;

pub(crate) const PARTS: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Period {
    pub from: Timestamp,
    /// Where the held-out part begins.
    pub split: Timestamp,
    pub to: Timestamp,
}

impl Period {
    pub(crate) fn new(from: Timestamp, to: Timestamp) -> Self {
        let earlier = Span::from_secs_f64((to - from).secs_f64() * TUNED_SHARE).whole_seconds();
        Self { from, split: from + earlier, to }
    }

    /// `None` before the scoring starts.
    pub(crate) fn part(&self, time: Timestamp) -> Option<usize> {
        (time >= self.from).then(|| usize::from(time >= self.split))
    }

    /// The score of the whole, with those of its parts inside. `score` is given some parts and their time.
    pub(crate) fn score(&self, score: impl Fn(Range<usize>, Range<Timestamp>) -> Score) -> Score {
        let parts = [score(0..1, self.from..self.split), score(1..PARTS, self.split..self.to)];
        Score { parts: Some(Box::new(parts)), ..score(0..PARTS, self.from..self.to) }
    }
}
