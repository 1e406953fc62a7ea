//! Models of other autoscalers' rules, with their default timing. They hear the same samples as
//! the core, and act on their own timers.

pub(crate) mod behavior;
pub(crate) mod hpa;
mod knative;
pub(crate) mod nomad;
mod per_pod;

use self::behavior::Behavior;
use self::hpa::HpaSettings;
use self::nomad::NomadSettings;
use super::feeds::{Feed, Shape};
use super::fleet::Fleet;
use super::run::{Controller, Sample};
use crate::core::policy::{Phase, Schedule, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::simulate::Settings;

#[derive(Clone, Debug)]
pub(crate) enum Peer {
    Hpa(Box<HpaSettings>),
    Knative,
    Nomad(NomadSettings),
}

/// A metric that a peer keeps at a target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Aim {
    feed: usize,
    shape: Shape,
    /// What one task should carry.
    target: f64,
    is_cpu: bool,
    /// It is a percentage of what the task requests.
    is_utilization: bool,
}

impl Aim {
    pub(crate) fn new(feeds: &[Feed], feed: usize, target: f64) -> Self {
        let own = &feeds[feed];
        Self { feed, shape: own.shape, target, is_cpu: own.is_cpu(), is_utilization: own.is_utilization() }
    }
}

/// What every kind of peer is configured with.
#[derive(Clone, Debug)]
pub(crate) struct Goal {
    aims: Vec<Aim>,
    min: u32,
    max: u32,
    /// It goes to zero when nothing is active.
    idles: bool,
    /// Floors by the clock, each with the phase that it was last seen in.
    schedules: Vec<(Schedule, Phase)>,
}

impl Goal {
    /// With the bounds of `policy`.
    pub(crate) fn new(policy: &ServicePolicy, aims: Vec<Aim>, schedules: Vec<Schedule>) -> Self {
        let schedules = schedules.into_iter().map(|schedule| (schedule, Phase::default())).collect();
        let idles = policy.min() == 0 || policy.idle_after.is_some();
        Self { aims, min: policy.min(), max: policy.max.0, idles, schedules }
    }

    fn scheduled(&mut self, now: Timestamp) -> u32 {
        let floor = |(schedule, phase): &mut (Schedule, Phase)| {
            if now >= phase.until {
                *phase = schedule.phase_at(now);
            }
            if phase.active { schedule.count.0 } else { 0 }
        };
        self.schedules.iter_mut().map(floor).max().unwrap_or(0)
    }
}

#[derive(Debug, Default)]
struct Heard {
    /// By feed.
    latest: Vec<Option<Sample>>,
    /// The first feed's totals since the last turn, or the last one if none came.
    totals: Vec<f64>,
}

impl Heard {
    fn latest(&self, aim: &Aim) -> Option<&Sample> {
        self.latest.get(aim.feed)?.as_ref()
    }
}

/// A control law that runs on a timer.
trait Rule {
    const PERIOD: Span;

    /// The count to have.
    fn turn(&mut self, heard: &Heard, fleet: &Fleet, now: Timestamp) -> u32;
}

struct Polling<R> {
    rule: R,
    next_turn: Timestamp,
    heard: Heard,
    /// The last turn has seen all of `heard.totals`.
    seen: bool,
}

impl Peer {
    /// Those of `--compare`.
    pub(crate) fn all(settings: &Settings) -> Vec<Self> {
        let behavior = settings.hpa_behavior.then(Behavior::default);
        let hpa = HpaSettings { behavior, down_window: settings.hpa_window, ..HpaSettings::default() };
        let nomad = NomadSettings { cooldown: settings.nomad_cooldown, ..NomadSettings::default() };
        vec![Self::Hpa(hpa.into()), Self::Knative, Self::Nomad(nomad)]
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Hpa(_) => "HPA",
            Self::Knative => "Knative",
            Self::Nomad(_) => "Nomad Autoscaler",
        }
    }

    pub(crate) fn model(&self, goal: Goal, start: Timestamp) -> Box<dyn Controller> {
        match self {
            Self::Hpa(settings) => Polling::boxed(hpa::Hpa::new(goal, (**settings).clone()), start),
            Self::Knative => Polling::boxed(knative::Knative::new(goal), start),
            Self::Nomad(settings) => Polling::boxed(nomad::Nomad::new(goal, *settings), start),
        }
    }
}

impl<R: Rule + 'static> Polling<R> {
    /// A real timer has a random phase. Half a period gives its mean wait.
    fn boxed(rule: R, start: Timestamp) -> Box<dyn Controller> {
        let next_turn = start + Span::from_micros(R::PERIOD.micros() / 2);
        Box::new(Self { rule, next_turn, heard: Heard::default(), seen: false })
    }
}

impl<R: Rule> Controller for Polling<R> {
    fn hear(&mut self, sample: Sample, _: Timestamp) {
        let (Heard { latest, totals }, feed) = (&mut self.heard, sample.feed);
        if feed == 0 {
            if std::mem::take(&mut self.seen) {
                totals.clear();
            }
            totals.push(sample.total);
        }
        latest.resize_with(latest.len().max(feed + 1), || None);
        latest[feed] = Some(sample);
    }

    fn wakes_at(&self) -> Timestamp {
        self.next_turn
    }

    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)> {
        if now < self.next_turn {
            return None;
        }
        self.next_turn = now + R::PERIOD;
        let newest = self.heard.totals.len().checked_sub(1)?;
        // A peer whose change is refused tries again at its next turn.
        let count = if fleet.is_locked { fleet.desired } else { self.rule.turn(&self.heard, fleet, now) };
        self.heard.totals.drain(..newest);
        self.seen = true;
        (count != fleet.desired).then(|| (count, String::new()))
    }
}

#[cfg(test)]
mod tests;
