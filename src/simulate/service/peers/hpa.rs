//! Kubernetes' HorizontalPodAutoscaler. Where it may go to zero it has KEDA beside it, which owns the
//! step between zero and one.

use super::behavior::{Behavior, Stabilizer};
use super::per_pod::Census;
use super::{Aim, Fleet, Goal, Heard, Rule, Sample, Shape};
use crate::core::number::{DUST, tasks_for};
use crate::core::time::{Span, Timestamp};

const TOLERANCE: f64 = 0.1;
const KEDA_POLLING: Span = Span::seconds(30);
const KEDA_COOLDOWN: Span = Span::minutes(5);

/// How far a metric may be from its target, as a share of it, with nothing done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tolerance {
    pub up: Option<f64>,
    pub down: Option<f64>,
}

impl Tolerance {
    pub(crate) fn holds(self, ratio: f64) -> bool {
        (-self.down.unwrap_or(TOLERANCE) - DUST..=self.up.unwrap_or(TOLERANCE) + DUST)
            .contains(&(ratio - 1.0))
    }
}

/// What differs from the defaults.
#[derive(Clone, Debug, Default)]
pub(crate) struct HpaSettings {
    pub behavior: Option<Behavior>,
    pub down_window: Option<Span>,
    pub tolerance: Tolerance,
    pub keda_polling: Option<Span>,
    pub keda_cooldown: Option<Span>,
    /// KEDA wakes the workload for a value above this.
    pub keda_activation: f64,
}

pub(crate) struct Hpa {
    goal: Goal,
    settings: HpaSettings,
    stabilizer: Stabilizer,
    next_keda_poll: Timestamp,
    active_at: Timestamp,
}

impl Hpa {
    pub(crate) fn new(goal: Goal, settings: HpaSettings) -> Self {
        let stabilizer = Stabilizer::new(settings.behavior.clone(), settings.down_window);
        Self { goal, settings, stabilizer, next_keda_poll: Timestamp::EPOCH, active_at: Timestamp::EPOCH }
    }

    fn propose(&self, aim: &Aim, sample: &Sample, fleet: &Fleet, now: Timestamp) -> Option<u32> {
        let tolerance = self.settings.tolerance;
        let (ratio, over) = match aim.shape {
            Shape::PerTask => {
                let census = Census::of(&fleet.pods.as_ref()?.list, sample, aim, now);
                return census.proposal(aim, fleet.desired, tolerance);
            }
            // The target's type is `Value`.
            Shape::Average => (sample.value? / aim.target, fleet.running),
            // It is `AverageValue`.
            Shape::Total | Shape::Backlog | Shape::InFlight => {
                (sample.total / (aim.target * f64::from(fleet.desired)), fleet.desired)
            }
        };
        Some(if tolerance.holds(ratio) { fleet.desired } else { tasks_for(ratio * f64::from(over), 1.0) })
    }

    /// The count that KEDA sets, if it sets one.
    fn keda(&mut self, heard: &Heard, scheduled: u32, count: u32, now: Timestamp) -> Option<u32> {
        if now < self.next_keda_poll {
            return None;
        }
        self.next_keda_poll = now + self.settings.keda_polling.unwrap_or(KEDA_POLLING);
        // Pods' own metrics keep nothing awake, unless there is no other.
        let only_pods = self.goal.aims.iter().all(|aim| aim.shape == Shape::PerTask);
        let triggers = self.goal.aims.iter().filter(|aim| only_pods || aim.shape != Shape::PerTask);
        let mut samples = triggers.filter_map(|aim| heard.latest(aim));
        if scheduled > 0 || samples.any(|sample| sample.total > self.settings.keda_activation) {
            self.active_at = now;
            (count == 0).then_some(self.goal.max.min(self.goal.min.max(1)))
        } else {
            (now >= self.active_at + self.settings.keda_cooldown.unwrap_or(KEDA_COOLDOWN)).then_some(0)
        }
    }
}

impl Rule for Hpa {
    const PERIOD: Span = Span::seconds(15);

    fn turn(&mut self, heard: &Heard, fleet: &Fleet, now: Timestamp) -> u32 {
        let (count, scheduled, min, max) =
            (fleet.desired, self.goal.scheduled(now), self.goal.min, self.goal.max);
        if self.goal.idles
            && let Some(count) = self.keda(heard, scheduled, count, now)
        {
            return count;
        }
        if count == 0 && self.goal.idles {
            return 0;
        }
        if !(min..=max).contains(&count) {
            return count.clamp(min, max);
        }
        // The highest proposal wins. A metric that fails blocks a scale-in, and not a scale-out.
        let (mut proposal, mut any_failed) = (scheduled, false);
        for aim in &self.goal.aims {
            match heard.latest(aim).and_then(|sample| self.propose(aim, sample, fleet, now)) {
                Some(own) => proposal = proposal.max(own),
                None => any_failed = true,
            }
        }
        if any_failed && proposal < count {
            return count;
        }
        self.stabilizer.next_count(proposal, count, (min.max(1), max), now)
    }
}
