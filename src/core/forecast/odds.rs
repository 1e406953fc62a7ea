//! The odds that the load passes a level: a logistic mix of simple witnesses.
//!
//! Each witness speaks about any level: how far it lies above the expected one, how often it was
//! passed lately, whether it was passed at this point of earlier cycles. The mix learns whom to
//! believe, so smooth, spiky, mostly idle and timed loads need no models of their own.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::cycle::Echo;
use super::history::{Code, History};
use super::learner::{Learner, Prior};
use super::lookout::Spreads;

/// Levels that are judged together.
pub const LANES: usize = 8;
pub type Levels = [f32; LANES];

/// The recent steps in which passes are counted.
const WINDOWS: [usize; 5] = [4, 16, 64, 256, 1024];
const WITNESSES: usize = 24;

/// Until it knows better, it takes errors to have somewhat heavy tails.
fn prior() -> Prior<WITNESSES> {
    let mut weights = [0.0; WITNESSES];
    weights[1] = 0.5;
    weights[2] = 0.5;
    weights[3] = 0.3;
    weights[4] = 1.0;
    for w in &mut weights[10..15] {
        *w = 0.0;
    }
    weights[0] = 0.0;
    Prior { weights, firmness: 2.0, memory: 4000.0 }
}

/// All that was known at one step.
pub struct Scene<'a> {
    pub history: &'a History,
    pub age: usize,
    pub echoes: [Option<Echo>; 3],
    pub expected: f32,
    pub spreads: Spreads,
}

impl Scene<'_> {
    /// Maps 0 to 1 onto the levels worth asking about: densely near the expected one, and up to
    /// well past anything seen.
    pub fn ladder(&self) -> impl Fn(f32) -> f32 + use<> {
        let (expected, spread) = (self.expected, self.spreads.usual());
        let cycles = self.echoes.iter().flatten().flat_map(Echo::ahead);
        let record = cycles.fold(self.history.peak(self.age, WINDOWS[4]), |record, peak| peak.max(record));
        let lowest = (expected - 2.0 * spread).max(0.0);
        let near = expected + 4.0 * spread - lowest;
        let far = (record * 1.2 - lowest - near).max(8.0 * spread);
        move |rung| lowest + near * rung + far * rung * rung * rung
    }

    fn testimony(&self, levels: &Levels) -> [Levels; WITNESSES] {
        let Self { history, age, expected, .. } = *self;
        let [fast, medium, slow] = self.spreads.floored();
        let usual = self.spreads.usual();
        let below = |mark: f32, unit: f32| levels.map(|level| squash((mark - level) / unit));
        let mut says = [[0.0; LANES]; WITNESSES];
        says[0] = [1.0; LANES];
        says[1] = below(expected, fast);
        says[2] = below(expected, medium);
        says[3] = below(expected, slow);
        says[4] = below(expected, 4.0 * usual).map(|say| say * 2.0);
        says[5] = below(expected, 0.3 * expected + 0.3 * slow);
        says[6] = below(history.at(age), slow);
        says[7] = below(history.peak(age, 8), slow);
        says[8] = below(history.peak(age, 64), slow);
        says[9] = below(history.peak(age, 1024), slow).map(|say| say.min(0.0));

        let (codes, mut passes, mut seen) = (levels.map(Code::of), [0.0; LANES], 0);
        for (say, steps) in says[10..].iter_mut().zip(WINDOWS) {
            let window = history.window(age + seen, steps - seen);
            for (passes, code) in passes.iter_mut().zip(codes) {
                *passes += f32::from(window.iter().map(|past| u16::from(*past > code)).sum::<u16>());
            }
            seen += window.len();
            *say = passes.map(|passes| surprise(passes, seen as f32));
        }
        for (says, echo) in says[15..].chunks_mut(3).zip(&self.echoes) {
            let Some(echo) = echo else { continue };
            let soft = 0.5 * usual;
            let mut passes = [0.0; LANES];
            for peak in echo.ahead() {
                (0..LANES).for_each(|k| passes[k] += ((peak - levels[k]) / soft + 0.5).clamp(0.0, 1.0));
            }
            says[0] = passes.map(|passes| surprise(passes, echo.ahead().len() as f32));
            says[1] = below(echo.around, slow);
            says[2] = below(echo.ahead().iter().fold(0.0, |most, peak| peak.max(most)), slow);
        }
        says
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Odds(Learner<WITNESSES>);

impl Odds {
    /// The log odds that the load passes each level.
    pub fn of_passing(&self, scene: &Scene<'_>, levels: &Levels) -> Levels {
        self.mix(&scene.testimony(levels))
    }

    fn mix(&self, testimony: &[Levels; WITNESSES]) -> Levels {
        let mut odds = [0.0; LANES];
        for (weight, says) in self.0.weights(&prior()).iter().zip(testimony) {
            (0..LANES).for_each(|k| odds[k] += weight * says[k]);
        }
        odds
    }

    pub fn learn(&mut self, scene: &Scene<'_>, outcome: f32) {
        // Steps of the golden ratio spread the lessons evenly over the ladder.
        let offset = (scene.history.steps().wrapping_mul(40_503) % 65_536) as f32 / 65_536.0;
        let ladder = scene.ladder();
        let levels = from_fn(|k| ladder((k as f32 + offset) / LANES as f32));
        let testimony = scene.testimony(&levels);
        let chances = self.mix(&testimony).map(|odds| 1.0 / (1.0 + libm::expf(-odds.clamp(-20.0, 20.0))));
        let slopes: Levels = from_fn(|k| chances[k] - f32::from(outcome > levels[k]));
        // A surprise counts as curvature too, or one of them would throw the weights far.
        let curvatures = from_fn(|k| (chances[k] * (1.0 - chances[k])).max(0.2 * slopes[k].abs()));
        self.0.learn(&prior(), &testimony, slopes, curvatures);
    }
}

/// The log odds of a pass after `passes` in `trials`, over those after none.
fn surprise(passes: f32, trials: f32) -> f32 {
    let doubt = 0.5;
    rough_ln((passes + doubt) * (trials + doubt) / ((trials - passes + doubt) * doubt))
}

/// Linear near zero and logarithmic far from it, which gives errors heavy tails.
fn squash(distance: f32) -> f32 {
    rough_ln(1.0 + distance.abs().min(1000.0)).copysign(distance)
}

/// The logarithm to within 0.01, from a float's bits. This is the inner loop, and the result
/// must be the same on every machine.
fn rough_ln(number: f32) -> f32 {
    let bits = number.to_bits() as i32;
    let (exponent, fraction) = ((bits >> 23) - 127, (bits & 0x7f_ffff) as f32 / 8_388_608.0);
    (exponent as f32 + fraction * (1.3466 - 0.3466 * fraction)) * std::f32::consts::LN_2
}
