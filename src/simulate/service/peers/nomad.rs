//! Nomad Autoscaler's `target-value`: the last sample's average, times the tasks running now.

use super::{Fleet, Goal, Rule, Sample};
use crate::core::number::tasks_for;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Settings;

const THRESHOLD: f64 = 0.01;
const COOLDOWN: Span = Span::minutes(5);

pub struct Nomad {
    goal: Goal,
    cooldown: Span,
    /// One timer blocks both directions.
    cooling_until: Timestamp,
}

impl Nomad {
    pub fn new(goal: Goal, settings: &Settings) -> Self {
        Self { goal, cooldown: settings.nomad_cooldown.unwrap_or(COOLDOWN), cooling_until: Timestamp::EPOCH }
    }
}

impl Rule for Nomad {
    const PERIOD: Span = Span::seconds(10);

    fn turn(&mut self, samples: &[Sample], fleet: &Fleet, now: Timestamp) -> u32 {
        let sample = &samples[samples.len() - 1];
        let factor = sample.total / f64::from(sample.running.max(1)) / self.goal.target;
        // Scaling starts a deployment, and Nomad refuses the next change until that is over.
        let is_blocked = now < self.cooling_until || fleet.running < fleet.desired;
        if is_blocked || (fleet.running > 0 && (factor - 1.0).abs() <= THRESHOLD) {
            return fleet.desired;
        }
        let count =
            tasks_for(factor * f64::from(fleet.running.max(1)), 1.0).clamp(self.goal.min, self.goal.max);
        if count != fleet.desired {
            self.cooling_until = now + self.cooldown;
        }
        count
    }
}
