//! What was known at one step, and what simple witnesses make of it.
//!
//! Each witness speaks about any level: how far it lies above the expected one, how often it was
//! passed lately, whether it was passed at this point of earlier cycles. A higher number is a
//! likelier pass. All are ratios, so that what is learned about them holds at any load.

use super::cycle::{Echo, Echoes};
use super::errors::Errors;
use super::history::{Code, History};

/// Levels that are judged together.
pub const LANES: usize = 8;
pub type Levels = [f32; LANES];

pub const WITNESSES: usize = 22;
pub type Testimony = [Levels; WITNESSES];

/// The recent steps in which passes are counted.
const WINDOWS: [usize; 4] = [4, 16, 64, 256];
/// A level under this share of the record is idle.
const IDLE: f32 = 0.02;

pub struct Scene<'a> {
    history: &'a History,
    age: usize,
    echoes: Echoes,
    pub expected: f32,
    pub errors: Errors,
    record: f32,
    mean: f32,
    /// The steps for which the load has been idle, and for which it was busy before that.
    idle: f32,
    busy: f32,
}

impl<'a> Scene<'a> {
    pub fn new(history: &'a History, age: usize, echoes: Echoes, expected: f32, errors: Errors) -> Self {
        let record = history.record().max(history.at(age)) + 1e-9;
        let quiet = Code::of(record * IDLE);
        let idle = history.window(age, WINDOWS[3]).iter().rev().take_while(|code| **code <= quiet).count();
        let before = history.window(age + idle, if idle > 0 { WINDOWS[2] } else { 0 });
        let busy = before.iter().rev().take_while(|code| **code > quiet).count();
        let mean = history.mean(age, WINDOWS[3]).unwrap_or(expected);
        Self { history, age, echoes, expected, errors, record, mean, idle: idle as f32, busy: busy as f32 }
    }

    /// The levels worth asking about: dense near the expected one, and reaching past the record.
    pub fn ladder(&self) -> Ladder {
        let spread = self.errors.usual();
        let lowest = (self.expected - 2.0 * spread).max(0.0);
        // However wild the errors, it ends not far above all that has been seen or is expected.
        let limit = 1.3 * self.record.max(self.expected);
        let highest = (self.expected + 12.0 * spread).max(1.15 * self.record).min(limit);
        let near = (self.expected + 4.0 * spread).min(highest) - lowest;
        Ladder { lowest, near, far: highest - lowest - near }
    }

    /// The first five are the ones that are believed from the start.
    pub fn testimony(&self, levels: &Levels) -> Testimony {
        let Self { history, age, expected, record, .. } = *self;
        let ([short, medium, long], usual) = (self.errors.spreads(), self.errors.usual());
        let below = |mark: f32, unit: f32| levels.map(|level| squash((mark - level) / unit));
        let [timer, day, week] = &self.echoes;
        let around = |echo: &Option<Echo>| echo.map_or([0.0; LANES], |echo| below(echo.around, long));
        let highest = |echo: &Option<Echo>| echo.map_or([0.0; LANES], |echo| below(echo.highest(), long));
        // A day or a week takes more evidence to be believed than a timer, which has shown itself.
        let faint = |says: Levels| says.map(|say| say * 0.5);
        let [in_4, in_16, in_64, in_256] = self.recent_passes(levels);
        [
            below(expected, short),
            below(expected, medium),
            below(expected, long),
            below(expected, 4.0 * usual).map(|say| 2.0 * say),
            below(history.peak(age, WINDOWS[2]), long),
            below(expected, medium).map(|say| say.max(0.0)),
            below(expected, 0.3 * (expected + long)),
            levels.map(|level| 3.0 * ((expected - level) / record).clamp(-2.0, 2.0)),
            below(history.at(age), long),
            below(self.mean, long),
            in_4,
            in_16,
            in_64,
            in_256,
            timer.map_or([0.0; LANES], |echo| passes_in(echo.ahead(), levels, 0.5 * usual)),
            around(timer),
            faint(around(day)),
            faint(highest(day)),
            faint(around(week)),
            faint(highest(week)),
            [-rough_ln(1.0 + self.idle); LANES],
            [1.0; LANES],
        ]
    }

    /// Log odds, up to a constant, of a leap past each level that nothing foretold. Leaps are
    /// too rare to learn their shape from, so it is fixed.
    pub fn leap(&self, levels: &Levels) -> Levels {
        let (worst, [.., long]) = (self.errors.worst(), self.errors.spreads());
        // A load that stops dead after a busy spell often comes back with a backlog. The longer
        // it stays away, the less likely it is to come back at any one step.
        let stall =
            2.0 * rough_ln(1.0 + self.busy / 4.0) / self.idle.max(1.0) - 0.8 * rough_ln(1.0 + self.idle);
        levels.map(|level| {
            // What last happened n steps ago has a chance in the order of 1/n of happening now.
            let size = level - self.expected;
            let recency = if size < 0.0 { 0.0 } else { rough_ln(1.0 + self.errors.steps_since(size) / 30.0) };
            let past_worst = ((size - worst) / (0.3 * worst + long)).clamp(0.0, 5.0);
            let past_record = ((level - self.record) / (0.2 * self.record)).clamp(0.0, 10.0);
            stall - recency - past_worst - past_record
        })
    }

    fn recent_passes(&self, levels: &Levels) -> [Levels; WINDOWS.len()] {
        let (codes, mut passes, mut seen) = (levels.map(Code::of), [0; LANES], 0);
        WINDOWS.map(|steps| {
            let window = self.history.window(self.age + seen, steps - seen);
            for past in window {
                (0..LANES).for_each(|k| passes[k] += u16::from(*past > codes[k]));
            }
            seen += window.len();
            passes.map(|passes| evidence(passes.into(), seen as f32))
        })
    }
}

/// Maps rungs from 0 to 1 onto rising levels.
pub struct Ladder {
    lowest: f32,
    near: f32,
    far: f32,
}

impl Ladder {
    pub fn level(&self, rung: f32) -> f32 {
        self.lowest + rung * (self.near + self.far * rung * rung)
    }

    /// How much load lies around `rung`, where the whole ladder's is 1.
    pub fn stake(&self, rung: f32) -> f32 {
        let slope = (self.near + 3.0 * self.far * rung * rung) / (self.near + self.far);
        2.0 * slope * self.level(rung) / (self.level(0.0) + self.level(1.0))
    }
}

/// The evidence of a few `peaks`. One within `blur` of a level counts as passing it in part.
fn passes_in(peaks: &[f32], levels: &Levels, blur: f32) -> Levels {
    let mut passes = [0.0; LANES];
    for peak in peaks {
        (0..LANES).for_each(|k| passes[k] += ((peak - levels[k]) / blur + 0.5).clamp(0.0, 1.0));
    }
    passes.map(|passes| evidence(passes, peaks.len() as f32))
}

/// The log odds of a pass after `passes` in `trials`, over those after none.
fn evidence(passes: f32, trials: f32) -> f32 {
    let doubt = 0.25;
    rough_ln((passes + doubt) * (trials + doubt) / ((trials - passes + doubt) * doubt))
}

/// Linear near zero and logarithmic far from it, which gives errors heavy tails.
fn squash(distance: f32) -> f32 {
    rough_ln(1.0 + distance.abs().min(1000.0)).copysign(distance)
}

/// The logarithm to within 0.01, from a float's bits. This is the inner loop, and the result
/// must be the same on every machine.
pub fn rough_ln(number: f32) -> f32 {
    let bits = number.to_bits() as i32;
    let (exponent, fraction) = ((bits >> 23) - 127, (bits & 0x7f_ffff) as f32 / 8_388_608.0);
    (exponent as f32 + fraction * (1.3466 - 0.3466 * fraction)) * std::f32::consts::LN_2
}
