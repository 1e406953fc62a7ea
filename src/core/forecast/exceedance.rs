//! The odds that the load exceeds a level: an online logistic regression, plus the odds of a jump.
//!
//! The regression learns which features matter, so smooth, spiky, mostly idle and timed loads need
//! no models of their own.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::features::{FEATURES, FeatureMatrix, Features, LANES, Levels};
use super::learner::{Learner, Prior};
use super::math::{rough_ln, sigmoid};

/// One for each feature, and the last for how often the load jumps.
const WEIGHTS: usize = FEATURES + 1;

/// The prior log odds of a jump as large as one just seen.
const JUMP_LOG_ODDS: f32 = -5.5;
/// How far a unit of the last weight moves them.
const JUMP_SCALE: f32 = 0.7;
/// A miss adds at least this share of itself as curvature. Otherwise one against long odds, where
/// the logistic loss is nearly straight, would throw the weights far.
const CURVATURE_FLOOR: f32 = 0.35;
/// 2¹⁶ over the golden ratio: its multiples spread training levels evenly over the grid.
const GOLDEN_STRIDE: u16 = 40_503;

/// Errors with somewhat heavy tails, and no cycles.
const PRIOR: Prior<WEIGHTS> = {
    let mut weights = [0.0; WEIGHTS];
    weights.split_at_mut(5).0.copy_from_slice(&[0.5, 0.5, 0.3, 1.0, 0.3]);
    Prior { weights, l2_penalty: 3.0, memory: 8000.0, max_step: 0.7 }
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExceedanceModel(pub Learner<WEIGHTS>);

struct Prediction {
    log_odds: Levels,
    /// The share of the odds that comes from the regression, and not from a jump.
    regression_share: Levels,
}

impl ExceedanceModel {
    /// The log odds that the load exceeds each level.
    pub(super) fn log_odds(&self, features: &Features<'_>, levels: &Levels) -> Levels {
        self.predict(&features.matrix(levels), &features.jump_log_odds(levels)).log_odds
    }

    fn predict(&self, matrix: &FeatureMatrix, jump: &Levels) -> Prediction {
        let weights = self.0.weights(&PRIOR);
        let mut linear = [0.0; LANES];
        for (weight, row) in weights.iter().zip(matrix) {
            (0..LANES).for_each(|k| linear[k] += weight * row[k]);
        }
        let jump = jump.map(|odds| odds + JUMP_LOG_ODDS + JUMP_SCALE * weights[FEATURES]);
        let share: Levels = from_fn(|k| sigmoid(linear[k] - jump[k]));
        // The two odds add, so this is a log-sum-exp.
        let log_odds = from_fn(|k| linear[k].max(jump[k]) - rough_ln(share[k].max(1.0 - share[k])));
        Prediction { log_odds, regression_share: share }
    }

    /// Learns from whether `outcome` exceeded a few levels of the grid, which vary with `step`.
    pub(super) fn learn(&mut self, features: &Features<'_>, outcome: f32, step: u64) {
        let offset = f32::from((step as u16).wrapping_mul(GOLDEN_STRIDE)) / 65_536.0;
        let positions: Levels = from_fn(|k| (k as f32 + offset) / LANES as f32);
        let grid = features.grid();
        let (levels, weights) = (positions.map(|at| grid.level(at)), positions.map(|at| grid.weight(at)));
        let matrix = features.matrix(&levels);
        let Prediction { log_odds, regression_share } =
            self.predict(&matrix, &features.jump_log_odds(&levels));
        let chances = log_odds.map(sigmoid);
        let misses: Levels = from_fn(|k| chances[k] - f32::from(outcome > levels[k]));
        let curvatures = from_fn(|k| {
            weights[k] * (chances[k] * (1.0 - chances[k])).max(CURVATURE_FLOOR * misses[k].abs())
        });
        let inputs = from_fn(|i| match matrix.get(i) {
            Some(row) => from_fn(|k| row[k] * regression_share[k]),
            None => regression_share.map(|share| JUMP_SCALE * (1.0 - share)),
        });
        self.0.learn(&PRIOR, &inputs, from_fn(|k| weights[k] * misses[k]), curvatures);
    }
}
