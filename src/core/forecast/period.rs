//! Finds the period of a timer: the lag at which the load's rises and falls repeat best.

use serde::{Deserialize, Serialize};

use super::history::History;

/// The longest period looked for, in steps. Days and weeks need no search.
const LONGEST: usize = 384;
/// The shortest. A timer that is faster still repeats at a multiple.
const SHORTEST: usize = 4;
/// Steps after which a score has decayed to 1/e: a few of the longest period.
const MEMORY: f32 = 1500.0;
/// Steps between two searches for the best lag.
const REVIEW_EVERY: u64 = 8;
/// The present lag is kept while it has this share of the best score.
const KEEP_SHARE: f32 = 0.8;
/// A lag with this share of the best score is as good as the best.
const TIE_SHARE: f32 = 0.9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PeriodDetector {
    /// A robust autocovariance of the changes in level, by lag from 1.
    pub scores: Vec<f32>,
    pub best: Option<usize>,
}

impl PeriodDetector {
    pub(crate) fn steps(&self) -> Option<usize> {
        self.best
    }

    /// From the finished steps of `history` alone.
    pub(crate) fn fitted(history: &History) -> Self {
        let mut detector = Self::default();
        (1..history.len().min(MEMORY as usize)).rev().for_each(|age| detector.score(history, age));
        detector.review();
        detector
    }

    /// Call when the newest step is finished.
    pub(crate) fn learn(&mut self, history: &History) {
        self.score(history, 0);
        if history.steps().is_multiple_of(REVIEW_EVERY) {
            self.review();
        }
    }

    fn score(&mut self, history: &History, age: usize) {
        let [past @ .., before, newest] = history.window(age, LONGEST + 2) else { return };
        let change = newest.level() - before.level();
        self.scores.resize(past.len(), 0.0);
        let later = history.window(age + 1, past.len());
        for (score, (from, to)) in self.scores.iter_mut().zip(past.iter().zip(later).rev()) {
            // Twice the smaller of the two changes, so that one outlier cannot make a period.
            let earlier = to.level() - from.level();
            *score = *score * (1.0 - 1.0 / MEMORY) + ((change + earlier).abs() - (change - earlier).abs());
        }
    }

    /// Takes the shortest lag that is nearly the best, as multiples of a period do as well as it.
    /// It leaves the lag that it has only for a clearly better one.
    fn review(&mut self) {
        let mut lags = self.scores.iter().copied().zip(1..).skip(SHORTEST - 1);
        let most = lags.clone().fold(0.0, |most, (score, _)| score.max(most));
        if self.best.is_none_or(|lag| self.scores.get(lag - 1).is_none_or(|score| *score < most * KEEP_SHARE))
        {
            self.best = lags.find(|(score, _)| *score > most * TIE_SHARE).map(|(_, lag)| lag);
        }
    }
}
