//! Loads that are censored by saturated tasks.
//!
//! While tasks are at their limit, the load is a guess that climbs as tasks are added. Those
//! stairs are neither a trend nor noise, so they are not extrapolated, and are replaced by the real
//! load once it shows.

use super::{Forecaster, level_of};

/// What is ordered for, as a multiple of a guess that sets a record. With the guess's own uplift,
/// the count nearly doubles in each start-up time.
pub(super) const OVER_GUESS: f64 = 1.25;
/// Fewer saturated steps make no stairs.
const LEAST_STEPS: usize = 3;
/// The load has lasted if it shows at this share of the last guess's level: a guess is up to half
/// as much again as what was measured.
const LASTED: f32 = 0.78;
/// Stairs are only worth replacing where the level rose by this factor: twice the load.
const LEAST_RISE: f32 = 1.4;

impl Forecaster {
    /// The highest level to order for, until a saturated spell has been dealt with.
    pub(super) fn saturation_cap(&self) -> Option<f32> {
        let cap = level_of(self.peak() * OVER_GUESS).max(self.history.record());
        (self.is_saturated || self.saturated_steps > 0).then_some(cap)
    }

    /// Call when the newest step is whole, and before it is finished.
    pub(super) fn count_saturated_step(&mut self, latest: f64) {
        if self.is_saturated {
            self.saturated_steps += 1;
            return;
        }
        let (steps, level) = (std::mem::take(&mut self.saturated_steps), level_of(latest));
        let is_stairs = (LEAST_STEPS..self.history.len().saturating_sub(1)).contains(&steps)
            && level >= self.history.at(1) * LASTED
            && level >= self.history.at(steps + 1) * LEAST_RISE;
        if is_stairs {
            (0..=steps).for_each(|age| self.history.set(age, level));
            self.earlier_peak = 0.0;
            self.recount();
            self.outlook = self.look_ahead();
        }
    }
}
