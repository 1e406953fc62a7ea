//! How wrong past forecasts were: usually, and at worst.

use serde::{Deserialize, Serialize};

/// The short, medium and long memory, in steps.
const MEMORIES: [f32; 3] = [4.0, 32.0, 400.0];
/// Surprises remembered. As each must outdo all later ones, there are seldom more.
const SURPRISES: usize = 8;
/// Steps that it takes for the means to reflect a shock.
pub const WARY: u8 = 4;
/// Steps that it takes to learn that a new level lasts.
const ALERT: u8 = 16;
/// Steps after which a surprise is forgotten.
const FORGOTTEN_AFTER: f32 = 2048.0;

/// The level came out `size` above the expected one, `age` steps ago.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Surprise {
    pub size: f32,
    pub age: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    /// Their mean size over a short, a medium and a long memory.
    means: [f32; 3],
    count: f32,
    /// Counts down from the last time that the level fell far below the expected one.
    wary: u8,
    /// The same for a rise.
    alert: u8,
    /// The finest difference that means anything at the present level.
    grain: f32,
    /// Those that no later one outdid, so the oldest and largest first. The rest have no size.
    surprises: [Surprise; SURPRISES],
}

impl Errors {
    pub fn note(&mut self, expected: f32, outcome: f32) {
        // A jump to a new level says little about the noise there.
        let shock = 8.0 * self.usual() + 0.1 * outcome.max(expected);
        let size = (outcome - expected).abs().min(shock);
        self.wary = if expected - outcome > shock { WARY } else { self.wary.saturating_sub(1) };
        let has_jumped = outcome - expected > 10.0 * self.spreads()[2] + 0.1 * outcome;
        self.alert = if has_jumped { ALERT } else { self.alert.saturating_sub(1) };
        // Nor does idling say how noisy the load will be when it is back.
        let is_idle = outcome == 0.0 && expected < 0.1 * self.means[2];
        self.count = (self.count + 1.0).min(MEMORIES[2]);
        for (mean, memory) in self.means.iter_mut().zip(MEMORIES).take(if is_idle { 2 } else { 3 }) {
            *mean += (size - *mean) / self.count.min(memory);
        }
        self.note_surprise((outcome - expected).max(0.0));
    }

    fn note_surprise(&mut self, size: f32) {
        self.surprises.iter_mut().for_each(|surprise| surprise.age += 1.0);
        if self.surprises[0].age > FORGOTTEN_AFTER {
            self.surprises[0] = Surprise::default();
            self.surprises.rotate_left(1);
        }
        if let Some(outdone) = self.surprises.iter().position(|surprise| surprise.size <= size) {
            self.surprises[outdone..].fill(Surprise::default());
            self.surprises[outdone].size = size;
        }
    }

    pub fn at_level(self, level: f32) -> Self {
        Self { grain: level * 0.003 + 1e-9, ..self }
    }

    /// The mean sizes, by memory. None is zero, and a calm spell does not erase the long view.
    pub fn spreads(&self) -> [f32; 3] {
        self.means.map(|mean| mean + 0.25 * self.means[2] + self.grain)
    }

    pub fn usual(&self) -> f32 {
        let [short, medium, long] = self.spreads();
        0.3 * short + 0.5 * medium + 0.2 * long
    }

    /// Whether the level has just fallen in a way that nothing foretold.
    pub fn is_wary(&self) -> bool {
        self.wary > 0
    }

    /// Whether it has lately risen in such a way.
    pub fn is_alert(&self) -> bool {
        self.alert > 0
    }

    pub fn worst(&self) -> f32 {
        self.surprises[0].size
    }

    /// How many steps ago an error was last over `size`, or if none was, came nearest to it.
    pub fn steps_since(&self, size: f32) -> f32 {
        let latest = self.surprises.iter().rfind(|surprise| surprise.size > size);
        latest.map_or(self.surprises[0].age, |surprise| surprise.age)
    }
}
