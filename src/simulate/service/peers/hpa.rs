//! Kubernetes' HorizontalPodAutoscaler on one external metric. Where `min` is 0 it has KEDA
//! beside it, which owns the step between zero and one.

use std::collections::VecDeque;

use super::{Fleet, Goal, Rule, Sample};
use crate::core::number::tasks_for;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Settings;

const TOLERANCE: f64 = 0.1;
const DOWN_WINDOW: Span = Span::minutes(5);
const KEDA_POLLING: Span = Span::seconds(30);
const KEDA_COOLDOWN: Span = Span::minutes(5);

pub struct Hpa {
    goal: Goal,
    /// The target's type is `Value`. Otherwise it is `AverageValue`, on a total.
    reads_average: bool,
    has_behavior: bool,
    window: Span,
    /// Proposals in the window that no later one has reached, so the first is the highest.
    proposals: VecDeque<(Timestamp, u32)>,
    next_keda_poll: Timestamp,
    active_at: Timestamp,
}

impl Hpa {
    pub fn new(goal: Goal, reads_average: bool, settings: &Settings) -> Self {
        let (has_behavior, window) = (settings.hpa_behavior, settings.hpa_window.unwrap_or(DOWN_WINDOW));
        let (proposals, next_keda_poll, active_at) = Default::default();
        Self { goal, reads_average, has_behavior, window, proposals, next_keda_poll, active_at }
    }

    fn propose(&self, sample: &Sample, fleet: &Fleet) -> Option<u32> {
        let (ratio, over) = match self.reads_average {
            true => (sample.value? / self.goal.target, fleet.running),
            false => (sample.total / (self.goal.target * f64::from(fleet.desired)), fleet.desired),
        };
        Some(if (ratio - 1.0).abs() <= TOLERANCE {
            fleet.desired
        } else {
            tasks_for(ratio * f64::from(over), 1.0)
        })
    }

    fn highest_in_window(&mut self, proposal: u32, now: Timestamp) -> u32 {
        while self.proposals.pop_back_if(|(_, earlier)| *earlier <= proposal).is_some() {}
        self.proposals.push_back((now, proposal));
        while self.proposals.pop_front_if(|(time, _)| *time + self.window < now).is_some() {}
        self.proposals[0].1
    }

    /// The count that KEDA sets, if it sets one.
    fn keda(&mut self, sample: &Sample, count: u32, now: Timestamp) -> Option<u32> {
        if now < self.next_keda_poll {
            return None;
        }
        self.next_keda_poll = now + KEDA_POLLING;
        if sample.total > 0.0 {
            self.active_at = now;
            (count == 0).then_some(self.goal.max.min(1))
        } else {
            (now >= self.active_at + KEDA_COOLDOWN).then_some(0)
        }
    }
}

impl Rule for Hpa {
    const PERIOD: Span = Span::seconds(15);

    fn turn(&mut self, samples: &[Sample], fleet: &Fleet, now: Timestamp) -> u32 {
        let (sample, count, Goal { min, max, .. }) = (&samples[samples.len() - 1], fleet.desired, self.goal);
        if self.proposals.is_empty() {
            self.proposals.push_back((now, count));
        }
        if min == 0
            && let Some(count) = self.keda(sample, count, now)
        {
            return count;
        }
        if count == 0 || !(min..=max).contains(&count) {
            return count.clamp(min, max);
        }
        let Some(proposal) = self.propose(sample, fleet) else { return count };
        let highest = self.highest_in_window(proposal, now);
        let next = match self.has_behavior {
            true => count.clamp(proposal, highest).min((2 * count).max(count + 4)),
            false => highest.min((2 * count).max(4)),
        };
        next.clamp(min.max(1), max)
    }
}
