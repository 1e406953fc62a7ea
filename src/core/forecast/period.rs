//! Finds the period of a timer: the lag at which the load's rises and falls repeat best.

use serde::{Deserialize, Serialize};

use super::history::History;

/// The longest period looked for, in steps. Days and weeks need no search.
const LONGEST: usize = 384;
/// The shortest. A timer that is faster still repeats at a multiple.
const SHORTEST: usize = 4;
/// Steps after which agreement has faded to a third: a few of the longest period.
const MEMORY: f32 = 1500.0;
const REVIEW_EVERY: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// By lag, from 1: how far each change went the same way as the one that many steps before.
    agreement: Vec<f32>,
    best: Option<usize>,
}

impl Period {
    pub fn steps(&self) -> Option<usize> {
        self.best
    }

    pub fn learn(&mut self, history: &History) {
        let [past @ .., before, newest] = history.window(0, LONGEST + 2) else { return };
        let change = newest.level() - before.level();
        self.agreement.resize(past.len(), 0.0);
        let later = history.window(1, past.len());
        for (agreement, (from, to)) in self.agreement.iter_mut().zip(past.iter().zip(later).rev()) {
            // Twice the smaller of the two changes, so that one outlier cannot make a period.
            let earlier = to.level() - from.level();
            *agreement =
                *agreement * (1.0 - 1.0 / MEMORY) + ((change + earlier).abs() - (change - earlier).abs());
        }
        if history.steps().is_multiple_of(REVIEW_EVERY) {
            self.review();
        }
    }

    /// Takes the shortest lag that is nearly the best, as multiples of a period do as well as it.
    /// It leaves the lag that it has only for a clearly better one.
    fn review(&mut self) {
        let mut lags = self.agreement.iter().copied().zip(1..).skip(SHORTEST - 1);
        let most = lags.clone().fold(0.0, |most, (agreement, _)| agreement.max(most));
        if self.best.is_none_or(|lag| self.agreement[lag - 1] < most * 0.8) {
            self.best = lags.find(|(agreement, _)| *agreement > most * 0.9).map(|(_, lag)| lag);
        }
    }
}
