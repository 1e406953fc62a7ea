//! The expected level: a robust regression on recent levels and on earlier cycles.

use serde::{Deserialize, Serialize};

use super::cycle::Echoes;
use super::errors::Errors;
use super::history::History;
use super::learner::{Learner, Prior, dot};

/// The ages at which each mean of recent steps ends. Each starts where the one before ended.
const SPANS: [usize; 8] = [2, 3, 4, 6, 10, 20, 48, 128];
const PER_CYCLE: usize = 5;
/// The spans whose part in a jump is an input of its own.
const JUMPS: [usize; 2] = [0, 4];
const INPUTS: usize = SPANS.len() + 1 + 3 * PER_CYCLE + JUMPS.len();
/// A level this many usual errors above an earlier one has jumped. That noise falls back says
/// nothing of whether jumps do, so what lies beyond is learned apart.
const JUMP: f32 = 3.0;

/// Until it knows better, it expects the level to stay where it is.
const PRIOR: Prior<INPUTS> = Prior { weights: [0.0; INPUTS], firmness: 3.0, memory: 6000.0, stride: 0.3 };
/// An error of more than this many usual ones teaches no more than one of that size.
const OUTLIER: f32 = 2.0;

/// Differences between levels, so that the weights hold at any load.
pub struct Clues {
    now: f32,
    inputs: [f32; INPUTS],
}

impl Clues {
    pub fn new(history: &History, age: usize, echoes: &Echoes, errors: &Errors) -> Self {
        let (now, limit) = (history.at(age), JUMP * errors.spreads()[2]);
        let mut inputs = [0.0; INPUTS];
        let mut from = 1;
        for (input, to) in inputs.iter_mut().zip(SPANS) {
            *input = history.mean(age + from, to - from).map_or(0.0, |mean| mean - now);
            from = to;
        }
        // A peak, or a skewed load, lies above the usual level by some share of the noise.
        inputs[SPANS.len()] = errors.usual();
        let before = (inputs[0] + inputs[1] + inputs[2]) / 3.0 + now;
        let jump = |difference: f32| (difference + limit).min(0.0);
        let jumps = JUMPS.map(|span| jump(inputs[span]));
        inputs[INPUTS - JUMPS.len()..].copy_from_slice(&jumps);
        inputs[..SPANS.len()].iter_mut().for_each(|input| *input = input.max(-limit));
        for (inputs, echo) in inputs[SPANS.len() + 1..].chunks_mut(PER_CYCLE).zip(echoes) {
            if let Some(echo) = echo {
                let without_jump = now + jump(echo.usual_now - now);
                let differences = [
                    echo.usual - without_jump,
                    echo.usual_now - without_jump,
                    (echo.usual_before - before).max(-limit),
                    echo.ahead()[0] - echo.usual,
                    echo.last_now - echo.usual_now,
                ];
                // Halved, so that a cycle takes more evidence to be believed than the recent past.
                inputs.copy_from_slice(&differences.map(|difference| difference / 2.0));
            }
        }
        Self { now, inputs }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Centre(Learner<INPUTS>);

impl Centre {
    pub fn expect(&self, clues: &Clues) -> f32 {
        (clues.now + dot(&self.0.weights(&PRIOR), &clues.inputs)).max(0.0)
    }

    /// `spread` is the size of a usual error.
    pub fn learn(&mut self, clues: &Clues, outcome: f32, spread: f32) {
        let error = clues.now + dot(&self.0.weights(&PRIOR), &clues.inputs) - outcome;
        // Neither a wild input nor a wild outcome may outweigh the many ordinary lessons.
        let largest = clues.inputs.iter().fold(0.0, |largest, input| input.abs().max(largest));
        let unit = spread + 0.1 * largest;
        let weight = (OUTLIER * unit / error.abs()).min(1.0);
        self.0.learn(&PRIOR, &clues.inputs.map(|input| [input / unit]), [weight * error / unit], [weight]);
    }
}
