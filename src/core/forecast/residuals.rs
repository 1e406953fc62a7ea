//! How wrong past forecasts were: typically, and at worst.

use serde::{Deserialize, Serialize};

/// The short, medium and long memory of the moving averages, in steps.
const MEMORIES: [f32; 3] = [4.0, 32.0, 400.0];
/// Their shares in the typical error.
const BLEND: [f32; 3] = [0.3, 0.5, 0.2];
/// The share of the long average that is added to each, so that a calm spell does not erase it.
const LONG_RUN_FLOOR: f32 = 0.25;
/// Errors under this share of the level mean nothing, given how levels are stored.
const RESOLUTION: f32 = 0.003;
/// Keeps ratios finite while the load is zero.
const TINY_ERROR: f32 = 1e-9;

/// An error is a shock beyond this many typical ones, plus [`SHIFT_SHARE`] of the level.
const SHOCK: f32 = 8.0;
/// A rise is a jump beyond this many long-run errors, plus the same share.
const JUMP: f32 = 10.0;
const SHIFT_SHARE: f32 = 0.1;
/// A load of zero is idle once the forecast is under this share of the long-run error.
const IDLE_SHARE: f32 = 0.1;
/// Steps that it takes for the averages to reflect a sudden fall.
pub(super) const STEPS_AFTER_FALL: u8 = 4;
/// Steps that it takes to learn that a higher level lasts.
const STEPS_AFTER_JUMP: u8 = 16;

/// Underestimates remembered. As each must be larger than all later ones, there are seldom more.
const UNDERESTIMATES: usize = 8;
/// Steps after which one is forgotten.
const FORGOTTEN_AFTER: f32 = 2048.0;

/// The level came out `size` above the expected one, `age` steps ago.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Underestimate {
    pub size: f32,
    pub age: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Residuals {
    /// Moving averages of the absolute error, one for each of [`MEMORIES`].
    pub means: [f32; 3],
    pub count: f32,
    /// Counts down from the last time that the level fell far below the expected one.
    pub after_fall: u8,
    /// The same for a rise.
    pub after_jump: u8,
    /// The finest difference that means anything at the present level.
    pub resolution: f32,
    /// A monotonic deque: the oldest and largest first. Unused places have no size.
    pub underestimates: [Underestimate; UNDERESTIMATES],
}

impl Residuals {
    pub(crate) fn record(&mut self, expected: f32, outcome: f32) {
        // A shift to a new level says little about the noise there, so its error is clipped.
        let shock = SHOCK * self.typical() + SHIFT_SHARE * outcome.max(expected);
        let size = (outcome - expected).abs().min(shock);
        let has_fallen = expected - outcome > shock;
        self.after_fall = if has_fallen { STEPS_AFTER_FALL } else { self.after_fall.saturating_sub(1) };
        let has_jumped = outcome - expected > JUMP * self.scales()[2] + SHIFT_SHARE * outcome;
        self.after_jump = if has_jumped { STEPS_AFTER_JUMP } else { self.after_jump.saturating_sub(1) };
        // Idling says nothing of how noisy the load will be, so the long average leaves it out.
        let is_idle = outcome == 0.0 && expected < IDLE_SHARE * self.means[2];
        self.count = (self.count + 1.0).min(MEMORIES[2]);
        for (mean, memory) in self.means.iter_mut().zip(MEMORIES).take(if is_idle { 2 } else { 3 }) {
            *mean += (size - *mean) / self.count.min(memory);
        }
        self.record_underestimate((outcome - expected).max(0.0));
    }

    fn record_underestimate(&mut self, size: f32) {
        let deque = &mut self.underestimates;
        deque.iter_mut().for_each(|earlier| earlier.age += 1.0);
        if deque[0].age > FORGOTTEN_AFTER {
            deque[0] = Underestimate::default();
            deque.rotate_left(1);
        }
        if let Some(smaller) = deque.iter().position(|earlier| earlier.size <= size) {
            deque[smaller..].fill(Underestimate::default());
            deque[smaller].size = size;
        }
    }

    pub(crate) fn at_level(self, level: f32) -> Self {
        Self { resolution: level * RESOLUTION + TINY_ERROR, ..self }
    }

    /// The size of an error over the short, medium and long memory. None is zero.
    pub(crate) fn scales(&self) -> [f32; 3] {
        self.means.map(|mean| mean + LONG_RUN_FLOOR * self.means[2] + self.resolution)
    }

    pub(crate) fn typical(&self) -> f32 {
        let [short, medium, long] = self.scales();
        BLEND[0] * short + BLEND[1] * medium + BLEND[2] * long
    }

    /// Whether the level has just fallen in a way that nothing foretold.
    pub(crate) fn has_fallen(&self) -> bool {
        self.after_fall > 0
    }

    /// Whether it has lately risen in such a way.
    pub(crate) fn has_jumped(&self) -> bool {
        self.after_jump > 0
    }

    pub(crate) fn worst(&self) -> f32 {
        self.underestimates[0].size
    }

    /// How many steps ago an error was last over `size`, or if none was, came nearest to it.
    pub(crate) fn steps_since(&self, size: f32) -> f32 {
        let latest = self.underestimates.iter().rfind(|earlier| earlier.size > size);
        latest.map_or(self.underestimates[0].age, |earlier| earlier.age)
    }
}
