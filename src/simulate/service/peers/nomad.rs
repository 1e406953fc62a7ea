//! Nomad Autoscaler's `target-value`: the last sample's average, times the tasks running now.

use super::{Aim, Fleet, Goal, Heard, Rule, Sample, Shape};
use crate::core::number::tasks_for;
use crate::core::time::{Span, Timestamp};

const THRESHOLD: f64 = 0.01;
const COOLDOWN: Span = Span::minutes(5);

/// What differs from the defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NomadSettings {
    pub cooldown: Option<Span>,
    pub cooldown_on_scale_up: Option<Span>,
    pub max_scale_up: Option<u32>,
    pub max_scale_down: Option<u32>,
}

pub(crate) struct Nomad {
    goal: Goal,
    settings: NomadSettings,
    /// One timer blocks both directions.
    cooling_until: Timestamp,
}

impl Nomad {
    pub(crate) fn new(goal: Goal, settings: NomadSettings) -> Self {
        Self { goal, settings, cooling_until: Timestamp::EPOCH }
    }
}

fn propose(aim: &Aim, sample: &Sample, fleet: &Fleet) -> u32 {
    let own_average = sample.value.filter(|_| aim.shape == Shape::PerTask);
    let factor = own_average.unwrap_or(sample.total / f64::from(sample.running.max(1))) / aim.target;
    match fleet.running > 0 && (factor - 1.0).abs() <= THRESHOLD {
        true => fleet.desired,
        false => tasks_for(factor * f64::from(fleet.running.max(1)), 1.0),
    }
}

impl Rule for Nomad {
    const PERIOD: Span = Span::seconds(10);

    fn turn(&mut self, heard: &Heard, fleet: &Fleet, now: Timestamp) -> u32 {
        // Scaling starts a deployment, and Nomad refuses the next change until that is over.
        if now < self.cooling_until || fleet.is_starting(now) {
            return fleet.desired;
        }
        let NomadSettings { cooldown, cooldown_on_scale_up, max_scale_up, max_scale_down } = self.settings;
        let scheduled = self.goal.scheduled(now);
        let own = |aim| heard.latest(aim).map_or(fleet.desired, |sample| propose(aim, sample, fleet));
        let lowest = fleet.desired.saturating_sub(max_scale_down.unwrap_or(u32::MAX));
        let highest = fleet.desired.saturating_add(max_scale_up.unwrap_or(u32::MAX));
        let count = self.goal.aims.iter().map(own).fold(scheduled, u32::max);
        let count = count.clamp(lowest, highest).clamp(self.goal.min, self.goal.max);
        if count != fleet.desired {
            let own_cooldown = cooldown_on_scale_up.filter(|_| count > fleet.desired);
            self.cooling_until = now + own_cooldown.or(cooldown).unwrap_or(COOLDOWN);
        }
        count
    }
}
