//! Forecasts the peak of a few steps ahead, and learns from each forecast once they have passed.

use std::array::from_fn;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::exceedance::ExceedanceModel;
use super::features::{Features, LANES};
use super::history::History;
use super::point::{PointForecast, Regressors};
use super::residuals::Residuals;
use super::seasonal::{Periods, SeasonalLag};

/// The steps from `first` to `last` after the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Horizon {
    pub first: usize,
    pub last: usize,
}

impl Horizon {
    /// The `lead` steps before a task ordered now could serve.
    pub(crate) fn soon(lead: usize) -> Self {
        Self { first: 1, last: lead }
    }

    /// The step after those.
    pub(crate) fn then(lead: usize) -> Self {
        Self { first: lead + 1, last: lead + 1 }
    }

    fn steps(self) -> usize {
        self.last - self.first + 1
    }
}

/// A forecast that waits for its outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingForecast {
    pub expected: f32,
    pub residuals: Residuals,
}

/// Steps from which residuals are worked out again: a few times their longest memory.
const RECOUNTED_STEPS: usize = 1024;

const POINTS: usize = 3 * LANES;

/// The log odds of exceeding each of some rising levels.
#[derive(Clone, Copy, Debug)]
pub(super) struct ExceedanceCurve {
    pub expected: f32,
    pub residuals: Residuals,
    levels: [f32; POINTS],
    log_odds: [f32; POINTS],
}

impl ExceedanceCurve {
    /// The quantile: the level above which the log odds stay under `log_odds`.
    pub(crate) fn level_at(&self, log_odds: f32) -> f32 {
        let Some(below) = self.log_odds.iter().rposition(|point| *point > log_odds) else {
            return self.levels[0];
        };
        let Some(above) = self.log_odds.get(below + 1) else { return self.levels[below] };
        let share = (self.log_odds[below] - log_odds) / (self.log_odds[below] - above);
        self.levels[below] + share * (self.levels[below + 1] - self.levels[below])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HorizonModel {
    pub point: PointForecast,
    pub exceedance: ExceedanceModel,
    pub residuals: Residuals,
    /// One for each of the last few finished steps, the newest first.
    pub pending: VecDeque<PendingForecast>,
}

impl HorizonModel {
    pub(super) fn curve(&self, history: &History, periods: &Periods, horizon: Horizon) -> ExceedanceCurve {
        let features = self.features(history, periods, horizon);
        let grid = features.grid();
        let levels: [f32; POINTS] = from_fn(|point| grid.level(point as f32 / (POINTS - 1) as f32));
        let mut log_odds = [0.0; POINTS];
        for (log_odds, levels) in log_odds.as_chunks_mut().0.iter_mut().zip(levels.as_chunks().0) {
            *log_odds = self.exceedance.log_odds(&features, levels);
        }
        ExceedanceCurve { expected: features.expected, residuals: features.residuals, levels, log_odds }
    }

    /// Call when the newest step is finished. Learns from the forecast whose horizon ends with
    /// that step, and stores the forecast that is made from it. A step that `is_suspect` moves no weight.
    pub(super) fn learn(&mut self, history: &History, periods: &Periods, horizon: Horizon, is_suspect: bool) {
        let Features { expected, residuals, .. } = self.features(history, periods, horizon);
        if let Some((due, outcome)) = self.due(history, horizon).filter(|_| !is_suspect) {
            let age = horizon.last;
            let lags = SeasonalLag::all(history, age, periods, horizon);
            let regressors = Regressors::new(history, age, &lags, &due.residuals);
            self.point.learn(&regressors, outcome, due.residuals.typical());
            let features = Features::new(history, age, lags, due.expected, due.residuals);
            self.exceedance.learn(&features, outcome, history.steps());
        }
        self.store(PendingForecast { expected, residuals }, horizon);
    }

    /// Works the residuals out again after the history was edited, by forecasting its finished
    /// steps with the present weights.
    pub(super) fn recount_residuals(&mut self, history: &History, periods: &Periods, horizon: Horizon) {
        self.residuals = Residuals::default();
        self.pending.clear();
        for age in (1..history.len().min(RECOUNTED_STEPS)).rev() {
            let mut residuals = self.residuals.at_level(history.at(age));
            if let Some(due) = self.pending.get(horizon.last - 1) {
                residuals.record(due.expected, history.peak(age, horizon.steps()));
            }
            let lags = SeasonalLag::all(history, age, periods, horizon);
            let expected = self.point.predict(&Regressors::new(history, age, &lags, &residuals));
            self.store(PendingForecast { expected, residuals }, horizon);
        }
    }

    fn store(&mut self, forecast: PendingForecast, horizon: Horizon) {
        self.residuals = forecast.residuals;
        self.pending.truncate(horizon.last - 1);
        self.pending.push_front(forecast);
    }

    /// Drops the forecasts whose outcomes will not be seen.
    pub(super) fn drop_pending(&mut self) {
        self.pending.clear();
    }

    /// The forecast whose horizon ends with the newest step, and its outcome.
    fn due(&self, history: &History, horizon: Horizon) -> Option<(PendingForecast, f32)> {
        Some((*self.pending.get(horizon.last - 1)?, history.peak(0, horizon.steps())))
    }

    fn features<'a>(&self, history: &'a History, periods: &Periods, horizon: Horizon) -> Features<'a> {
        let mut residuals = self.residuals.at_level(history.at(0));
        if let Some((due, outcome)) = self.due(history, horizon) {
            residuals.record(due.expected, outcome);
        }
        let lags = SeasonalLag::all(history, 0, periods, horizon);
        let expected = self.point.predict(&Regressors::new(history, 0, &lags, &residuals));
        Features::new(history, 0, lags, expected, residuals)
    }
}
