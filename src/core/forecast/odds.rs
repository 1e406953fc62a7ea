//! The odds that the load passes a level: a logistic mix of witnesses, plus a chance of a leap.
//!
//! The mix learns whom to believe, so smooth, spiky, mostly idle and timed loads need no models
//! of their own.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::learner::{Learner, Prior};
use super::scene::{LANES, Levels, Scene, Testimony, WITNESSES, rough_ln};

/// One for each witness, and the last for how often the load leaps.
const WEIGHTS: usize = WITNESSES + 1;

/// The log odds of a leap as large as one just seen, until it knows better, and how far the last
/// weight moves them.
const LEAP: f32 = -5.5;
const LEAP_UNIT: f32 = 0.7;

/// Until it knows better, it takes errors to have somewhat heavy tails.
const PRIOR: Prior<WEIGHTS> = {
    let mut weights = [0.0; WEIGHTS];
    weights.split_at_mut(5).0.copy_from_slice(&[0.5, 0.5, 0.3, 1.0, 0.3]);
    Prior { weights, firmness: 3.0, memory: 8000.0, stride: 0.7 }
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Odds(Learner<WEIGHTS>);

impl Odds {
    /// The log odds that the load passes each level.
    pub fn of_passing(&self, scene: &Scene<'_>, levels: &Levels) -> Levels {
        self.mix(&scene.testimony(levels), &scene.leap(levels)).0
    }

    /// The log odds, and the share of them that is the witnesses' and not a leap's.
    fn mix(&self, testimony: &Testimony, leap: &Levels) -> (Levels, Levels) {
        let weights = self.0.weights(&PRIOR);
        let mut told = [0.0; LANES];
        for (weight, says) in weights.iter().zip(testimony) {
            (0..LANES).for_each(|k| told[k] += weight * says[k]);
        }
        let leap = leap.map(|odds| odds + LEAP + LEAP_UNIT * weights[WITNESSES]);
        let shares: Levels = from_fn(|k| chance(told[k] - leap[k]));
        (from_fn(|k| told[k].max(leap[k]) - rough_ln(shares[k].max(1.0 - shares[k]))), shares)
    }

    /// Learns from whether `outcome` passed a few levels. Those count most that most load rides on.
    pub fn learn(&mut self, scene: &Scene<'_>, outcome: f32, step: u64) {
        // Strides of the golden ratio spread the lessons evenly over the ladder.
        let offset = f32::from((step as u16).wrapping_mul(40_503)) / 65_536.0;
        let (ladder, rungs): (_, Levels) = (scene.ladder(), from_fn(|k| (k as f32 + offset) / LANES as f32));
        let (levels, stakes) = (rungs.map(|rung| ladder.level(rung)), rungs.map(|rung| ladder.stake(rung)));
        let testimony = scene.testimony(&levels);
        let (odds, shares) = self.mix(&testimony, &scene.leap(&levels));
        let chances = odds.map(chance);
        let misses: Levels = from_fn(|k| chances[k] - f32::from(outcome > levels[k]));
        // A miss counts as curvature too, or one against long odds would throw the weights far.
        let curvatures =
            from_fn(|k| stakes[k] * (chances[k] * (1.0 - chances[k])).max(0.35 * misses[k].abs()));
        let inputs = from_fn(|i| match testimony.get(i) {
            Some(says) => from_fn(|k| says[k] * shares[k]),
            None => shares.map(|share| LEAP_UNIT * (1.0 - share)),
        });
        self.0.learn(&PRIOR, &inputs, from_fn(|k| stakes[k] * misses[k]), curvatures);
    }
}

fn chance(odds: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-odds.clamp(-16.0, 16.0)))
}
