//! Takes outliers, and periods that an operator names, out of what a forecaster has learned.

use std::ops::Range;

use super::outliers::is_false_start;
use super::period::PeriodDetector;
use super::{Forecaster, Horizon, level_of};
use crate::core::time::Timestamp;

/// Periods that have not ended yet. A further one replaces the one that was named first.
const PLANNED: usize = 16;
/// The step at which the first one is judged.
const FALSE_START_AFTER: u64 = 8;
/// Up to this many steps are filled from those just before. For more, the day before fits better.
const SHORT_HOLE: usize = 8;

impl Forecaster {
    /// Replaces the load of a `period` with the usual load for its time. Whatever part of it is
    /// still to come is covered like any load, and forgotten when it ends.
    pub fn forget(&mut self, period: Range<Timestamp>) {
        if self.latest.is_none_or(|(time, _)| period.end > time) && !self.to_forget.contains(&period) {
            if self.to_forget.len() == PLANNED {
                self.to_forget.remove(0);
            }
            self.to_forget.push(period.clone());
        }
        if self.latest.is_some() && self.erase(self.cadence.ages_of(&period)) {
            self.last_order = 0.0;
            self.outlook = self.look_ahead();
        }
    }

    /// Call once the newest step is whole.
    pub(super) fn erase_outliers(&mut self) {
        if let Some(steps) = self.outliers.ended_by(level_of(self.peak())) {
            self.erase(1..steps + 1);
        }
        let first = FALSE_START_AFTER as usize - 1;
        if self.history.steps() == FALSE_START_AFTER
            && is_false_start(self.history.at(first), self.history.peak(0, first))
        {
            self.erase(first..first + 1);
        }
    }

    /// Call when a step has just been opened.
    pub(super) fn erase_ended_periods(&mut self) {
        let opened = self.cadence.opened();
        let ended: Vec<_> = self.to_forget.extract_if(.., |period| period.end <= opened).collect();
        for period in ended {
            self.erase(self.cadence.ages_of(&period));
        }
    }

    /// Fills in the finished steps at `ages`. Says whether there were such steps.
    fn erase(&mut self, ages: Range<usize>) -> bool {
        let (len, periods) = (self.history.len(), self.periods());
        let ages = ages.start.max(1)..ages.end.min(len);
        if ages.is_empty() {
            return false;
        }
        let (day, hole) = (periods.day.lag(1), ages.len());
        // Oldest first, so that a long hole is filled from steps that are filled already.
        for age in ages.clone().rev() {
            let sources = [
                (hole > SHORT_HOLE).then_some(age + day),
                Some(age + hole),
                age.checked_sub(day).filter(|later| *later < ages.start),
                Some(ages.end),
            ];
            let source = sources.into_iter().flatten().find(|source| *source < len);
            self.history.set(age, self.history.at(source.unwrap_or(ages.start - 1)));
        }
        self.recount();
        true
    }

    /// Works out again what was summarised from the history. The regressions are robust, and keep
    /// their weights.
    pub(super) fn recount(&mut self) {
        self.history.recount_record();
        self.outliers.interrupt();
        self.period = PeriodDetector::fitted(&self.history);
        let (periods, lead) = (self.periods(), self.lead());
        if lead > 0 {
            self.soon.recount_residuals(&self.history, &periods, Horizon::soon(lead));
        }
        self.then.recount_residuals(&self.history, &periods, Horizon::then(lead));
    }
}
