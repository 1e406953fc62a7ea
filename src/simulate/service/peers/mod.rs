//! Models of other autoscalers' rules, with their default timing. They hear the same samples as
//! the core, and act on their own timers.

mod hpa;
mod knative;
mod nomad;

use super::feeds::Shape;
use super::fleet::Fleet;
use super::run::{Controller, Sample, World};
use crate::core::policy::ServicePolicy;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Settings;

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Hpa,
    Knative,
    Nomad,
}

/// What a peer is configured with.
#[derive(Clone, Copy, Debug)]
struct Goal {
    /// What one task should carry.
    target: f64,
    min: u32,
    max: u32,
}

/// A control law that runs on a timer.
trait Rule {
    const PERIOD: Span;

    /// The count to have, given the samples since the last turn (or the last one, if none came).
    fn turn(&mut self, samples: &[Sample], fleet: &Fleet, now: Timestamp) -> u32;
}

struct Polling<R> {
    rule: R,
    next_turn: Timestamp,
    samples: Vec<Sample>,
    /// The last turn has seen `samples`.
    seen: bool,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::Hpa, Self::Knative, Self::Nomad];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hpa => "HPA",
            Self::Knative => "Knative",
            Self::Nomad => "Nomad Autoscaler",
        }
    }

    pub fn model(
        self,
        policy: &ServicePolicy,
        world: &World,
        target: f64,
        settings: &Settings,
    ) -> Box<dyn Controller> {
        let (goal, start) =
            (Goal { target, min: policy.min(), max: policy.max.0 }, world.workload.load.start());
        let reads_average = world.workload.feeds[0].shape == Shape::Average;
        match self {
            Self::Hpa => Polling::boxed(hpa::Hpa::new(goal, reads_average, settings), start),
            Self::Knative => Polling::boxed(knative::Knative::new(goal), start),
            Self::Nomad => Polling::boxed(nomad::Nomad::new(goal, settings), start),
        }
    }
}

impl<R: Rule + 'static> Polling<R> {
    /// A real timer has a random phase. Half a period gives its mean wait.
    fn boxed(rule: R, start: Timestamp) -> Box<dyn Controller> {
        let next_turn = start + Span::from_micros(R::PERIOD.micros() / 2);
        Box::new(Self { rule, next_turn, samples: Vec::new(), seen: false })
    }
}

impl<R: Rule> Controller for Polling<R> {
    fn hear(&mut self, sample: Sample, _: Timestamp) {
        if sample.feed == 0 {
            if std::mem::take(&mut self.seen) {
                self.samples.clear();
            }
            self.samples.push(sample);
        }
    }

    fn wakes_at(&self) -> Timestamp {
        self.next_turn
    }

    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)> {
        if now < self.next_turn {
            return None;
        }
        self.next_turn = now + R::PERIOD;
        let newest = self.samples.len().checked_sub(1)?;
        let count = self.rule.turn(&self.samples[if self.seen { newest } else { 0 }..], fleet, now);
        self.seen = true;
        (count != fleet.desired).then(|| (count, String::new()))
    }
}

#[cfg(test)]
mod tests;
