//! How closely a run follows the recorded counts. A saving means something only where it does.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use serde::Serialize;

use super::columns::percent;
use super::{Counts, Run};
use crate::core::time::Timestamp;

/// Counts are whole and timers have a phase, so even the same rule strays somewhat from its record.
const MOST_COUNT_ERROR: f64 = 0.15;
const MOST_COST_ERROR: f64 = 0.1;
/// A run's harm is like the record's within this factor, or within the amounts below.
const MOST_HARM_FACTOR: f64 = 2.0;
const SMALL_SHORTFALL: f64 = 0.005;
const SMALL_WAIT: f64 = 15.0;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    /// The mean distance between the two counts, over the mean recorded count.
    pub count_error: f64,
    /// The run's mean count over the recorded one, less 1.
    pub cost_error: f64,
    pub agrees: bool,
}

impl Agreement {
    /// Both lists must be in order of time. The first of each stands for the time before it too.
    pub fn between(recorded: &[Counts], run: &[Counts], time: Range<Timestamp>) -> Self {
        let at = |counts: &[Counts], time| {
            let index = counts.partition_point(|counts| counts.time <= time).saturating_sub(1);
            counts.get(index).map_or(0.0, |counts| f64::from(counts.desired))
        };
        let changes = recorded.iter().map(|counts| counts.time).merge(run.iter().map(|counts| counts.time));
        let edges =
            [time.start].into_iter().chain(changes.filter(|edge| time.contains(edge))).chain([time.end]);
        let (mut total, mut distance, mut excess) = (0.0, 0.0, 0.0);
        for (from, to) in edges.tuple_windows() {
            let (seconds, had) = ((to - from).secs_f64(), at(recorded, from));
            let difference = (at(run, from) - had) * seconds;
            (total, distance, excess) =
                (total + had * seconds, distance + difference.abs(), excess + difference);
        }
        // Where the record is all zeros, any count is wholly wrong.
        let total = if total > 0.0 { total } else { distance.max(1.0) };
        let (count_error, cost_error) = (distance / total, excess / total);
        Self {
            count_error,
            cost_error,
            agrees: count_error <= MOST_COUNT_ERROR && cost_error.abs() <= MOST_COST_ERROR,
        }
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its count is off by {} on average", percent(self.count_error))?;
        match self.cost_error {
            0.0 => Ok(()),
            error => write!(
                f,
                ", and {} too {} in all",
                percent(error.abs()),
                if error > 0.0 { "high" } else { "low" }
            ),
        }
    }
}

/// A backtest's check on itself: the policy that was in force, run again.
#[derive(Debug, Serialize)]
pub struct Reproduction {
    #[serde(flatten)]
    pub agreement: Agreement,
    /// That policy was in shadow mode, so something else made the record.
    pub shadow: bool,
    pub run: Run,
}

impl Reproduction {
    pub fn new(recorded: &Run, run: Run, shadow: bool, time: Range<Timestamp>) -> Self {
        let mut agreement = Agreement::between(&recorded.course.counts, &run.course.counts, time);
        let (had, got) = (recorded.score.harm(), run.score.harm());
        let small = if run.score.wait.is_some() { SMALL_WAIT } else { SMALL_SHORTFALL };
        agreement.agrees &= had.max(got) <= had.min(got) * MOST_HARM_FACTOR + small;
        Self { agreement, shadow, run }
    }

    pub(super) fn sentence(&self) -> String {
        let (verdict, advice) = match (self.agreement.agrees, self.shadow) {
            (true, _) => ("reproduces the record", ""),
            (false, true) => ("was in shadow mode, and does not do what your autoscaler did", ""),
            (false, false) => (
                "does NOT reproduce the record",
                " The simulation lacks something that happened: compare a change with `unchanged`, and not with `recorded`.",
            ),
        };
        format!("The unchanged policy {verdict}: {}.{advice}", self.agreement)
    }
}
