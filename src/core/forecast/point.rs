//! The expected level: a Huber regression on recent levels and on earlier cycles.

use serde::{Deserialize, Serialize};

use super::history::History;
use super::learner::{Learner, Prior};
use super::math::dot;
use super::residuals::Residuals;
use super::seasonal::SeasonalLags;

/// The ages at which each mean of recent steps ends. Each starts where the one before ended.
const SPANS: [usize; 8] = [2, 3, 4, 6, 10, 20, 48, 128];
const PER_CYCLE: usize = 5;
/// The spans whose part in a jump is a regressor of its own.
const JUMP_SPANS: [usize; 2] = [0, 4];
/// Where each kind of regressor starts, after the recent means and the intercept.
const SEASONAL: usize = SPANS.len() + 1;
const JUMPS: usize = SEASONAL + 3 * PER_CYCLE;
const ANALOGUES: usize = JUMPS + JUMP_SPANS.len();
const REGRESSORS: usize = ANALOGUES + 3;
/// A rise of this many long-run errors is a jump. Noise reverts to the mean and jumps may not, so
/// the part of a rise beyond this has its own weights.
const JUMP: f32 = 3.0;
/// Scales seasonal regressors down, so that a cycle needs more evidence than the recent past.
const SEASONAL_SCALE: f32 = 0.5;

/// A random walk: the level stays where it is.
const PRIOR: Prior<REGRESSORS> =
    Prior { weights: [0.0; REGRESSORS], l2_penalty: 3.0, memory: 6000.0, max_step: 0.3 };
/// Huber's threshold, in typical errors: a larger error teaches no more than one of this size.
const HUBER_THRESHOLD: f32 = 2.0;
/// An example is scaled down by this share of its largest regressor, which bounds its leverage.
const LEVERAGE_SHARE: f32 = 0.1;

/// Differences between levels, so that the weights hold at any load.
pub(super) struct Regressors {
    now: f32,
    values: [f32; REGRESSORS],
}

impl Regressors {
    pub(crate) fn new(history: &History, age: usize, lags: &SeasonalLags, residuals: &Residuals) -> Self {
        let (now, limit) = (history.at(age), JUMP * residuals.scales()[2]);
        let mut values = [0.0; REGRESSORS];
        let mut from = 1;
        for (value, to) in values.iter_mut().zip(SPANS) {
            *value = history.mean(age + from, to - from).map_or(0.0, |mean| mean - now);
            from = to;
        }
        // The intercept: a peak, or a skewed load, lies above the usual level by a share of the noise.
        values[SPANS.len()] = residuals.typical();
        let before = (values[0] + values[1] + values[2]) / 3.0 + now;
        let jump = |difference: f32| (difference + limit).min(0.0);
        let jumps = JUMP_SPANS.map(|span| jump(values[span]));
        values[JUMPS..ANALOGUES].copy_from_slice(&jumps);
        values[..SPANS.len()].iter_mut().for_each(|value| *value = value.max(-limit));
        for (values, lag) in values[SEASONAL..JUMPS].chunks_mut(PER_CYCLE).zip(lags) {
            if let Some(lag) = lag {
                let without_jump = now + jump(lag.mean_now - now);
                let differences = [
                    lag.mean_peak - without_jump,
                    lag.mean_now - without_jump,
                    (lag.mean_before - before).max(-limit),
                    lag.peaks()[0] - lag.mean_peak,
                    lag.last_now - lag.mean_now,
                ];
                values.copy_from_slice(&differences.map(|difference| difference * SEASONAL_SCALE));
            }
        }
        for (value, lag) in values[ANALOGUES..].iter_mut().zip(lags) {
            *value = lag
                .map_or(0.0, |lag| SEASONAL_SCALE * (lag.analogue_change - (lag.mean_peak - lag.mean_now)));
        }
        Self { now, values }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PointForecast(pub Learner<REGRESSORS>);

impl PointForecast {
    pub(super) fn predict(&self, regressors: &Regressors) -> f32 {
        self.linear(regressors).max(0.0)
    }

    pub(super) fn learn(&mut self, regressors: &Regressors, outcome: f32, typical_error: f32) {
        let error = self.linear(regressors) - outcome;
        let largest = regressors.values.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let unit = typical_error + LEVERAGE_SHARE * largest;
        let weight = (HUBER_THRESHOLD * unit / error.abs()).min(1.0);
        self.0.learn(
            &PRIOR,
            &regressors.values.map(|value| [value / unit]),
            [weight * error / unit],
            [weight],
        );
    }

    fn linear(&self, regressors: &Regressors) -> f32 {
        regressors.now + dot(&self.0.weights(&PRIOR), &regressors.values)
    }
}
