//! The loop: the fleet serves the load, metrics reach the controller late, and its commands change the fleet.

use std::collections::VecDeque;

use super::Workload;
use super::feeds::Shape;
use super::fleet::Fleet;
use super::meter::Meter;
use super::pods::{PROBE_PERIOD, Pods};
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Progress;
use crate::simulate::period::Period;
use crate::simulate::report::{Change, Counts, Course, Score};

/// A moment at which one feed is measured.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub time: Timestamp,
    pub feed: usize,
    /// The feed's value before any division by the count. A queue's feeds come from the queue.
    pub total: f64,
}

/// A measurement, as it reaches a controller.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub feed: usize,
    /// When it was measured.
    pub time: Timestamp,
    /// `None` for an average over no tasks.
    pub value: Option<f64>,
    /// All the work that was there to do.
    pub total: f64,
    /// The tasks that were running when it was measured.
    pub running: u32,
    /// For a metric that tasks report themselves, the id and value of each, oldest first.
    pub tasks: Vec<(usize, f64)>,
}

pub(crate) trait Controller {
    fn hear(&mut self, sample: Sample, now: Timestamp);

    /// When to call [`Self::act`] if nothing else happens.
    fn wakes_at(&self) -> Timestamp;

    /// A new count with its reason. It is called after every change, and again after each answer.
    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)>;
}

/// The most tasks that are followed one by one.
pub(crate) const MOST_TASKS: u32 = 200_000;

pub(crate) struct World {
    pub target: Name,
    pub workload: Workload,
    /// The load that one task can carry.
    pub capacity: f64,
    pub startup: Span,
    pub initial: u32,
    pub is_queue: bool,
    pub period: Period,
}

impl World {
    pub(crate) fn fleet(&self) -> Fleet {
        let mut fleet = Fleet::new(self.initial, self.startup);
        fleet.pods = self.workload.pods.map(|model| Pods::new(self.initial.min(MOST_TASKS), model));
        fleet
    }

    pub(crate) fn run(&self, controller: &mut dyn Controller, progress: &Progress) -> (Score, Course) {
        let Workload { load, probes, delay, refusals, .. } = &self.workload;
        let (mut fleet, mut meter) = (self.fleet(), Meter::new(self));
        let (mut probes, mut on_the_way) = (probes.iter().peekable(), VecDeque::new());
        let (mut now, end) = (load.start(), self.period.to);
        let mut progress = progress.start_run(now, end);
        let mut next_readiness =
            if fleet.pods.as_ref().is_some_and(Pods::has_probes) { now } else { Timestamp::NEVER };
        let mut locked_until = Timestamp::EPOCH;
        meter.follow(&fleet, now);
        while now < end {
            let mut any_failed = false;
            if let Some(pods) = fleet.pods.as_mut().filter(|_| next_readiness <= now) {
                any_failed = pods.probe(meter.load_at(now), fleet.running, now);
                next_readiness = now + PROBE_PERIOD;
            }
            if any_failed || fleet.next_ready() <= now {
                fleet.ripen(now);
                meter.follow(&fleet, now);
            }
            while let Some(probe) = probes.next_if(|probe| probe.time <= now) {
                on_the_way.push_back((now + *delay, self.measure(probe, &fleet, &mut meter)));
            }
            while let Some((_, sample)) = on_the_way.pop_front_if(|(time, _)| *time <= now) {
                controller.hear(sample, now);
            }
            fleet.is_locked = now < locked_until || refusals.is_outage(now);
            while let Some((to, reason)) = controller.act(&fleet, now) {
                let (target, from) = (self.target.clone(), fleet.desired);
                meter.course.changes.push(Change { time: now, target, from, to, reason });
                if fleet.pods.is_some() && to > MOST_TASKS {
                    // The run is void, and following so many would take very long.
                    meter.count(Counts { desired: to, ..fleet.counts(now) });
                    return meter.finish();
                }
                fleet.scale(to, now);
                meter.follow(&fleet, now);
                locked_until = now + refusals.after(from, to);
                fleet.is_locked = now < locked_until;
            }
            let next_probe = probes.peek().map_or(Timestamp::NEVER, |probe| probe.time);
            let next_arrival = on_the_way.front().map_or(Timestamp::NEVER, |(time, _)| *time);
            let next_change = fleet.next_ready().min(next_readiness);
            now = next_probe.min(next_arrival).min(next_change).min(controller.wakes_at());
            progress.reach(now);
        }
        meter.finish()
    }

    fn measure(&self, probe: &Probe, fleet: &Fleet, meter: &mut Meter<'_>) -> Sample {
        let (feeds, running, mut tasks) = (&self.workload.feeds, fleet.running, Vec::new());
        let share = (running > 0).then(|| probe.total / f64::from(running));
        let (value, total) = match (feeds[probe.feed].shape, &fleet.pods) {
            (Shape::Total, _) => (Some(probe.total), probe.total),
            (Shape::Average, _) | (Shape::PerTask, None) => (share, probe.total),
            (Shape::PerTask, Some(pods)) if probe.feed == 0 => {
                tasks = pods.usage(share.unwrap_or_default(), probe.time);
                let mean = tasks.iter().map(|(_, value)| value).sum::<f64>() / tasks.len() as f64;
                ((!tasks.is_empty()).then_some(mean), probe.total)
            }
            (Shape::PerTask, Some(pods)) => {
                tasks.extend(
                    pods.list.iter().filter(|pod| pod.is_ready).filter_map(|pod| Some((pod.id, share?))),
                );
                (share, probe.total)
            }
            (Shape::InFlight, _) => (Some(meter.queue_at(probe.time).1), 0.0),
            (Shape::Backlog, _) => {
                let (backlog, in_flight) = meter.queue_at(probe.time);
                let counts_in_flight = feeds.iter().any(|feed| feed.shape == Shape::InFlight);
                (Some(backlog), if counts_in_flight { backlog + in_flight } else { backlog })
            }
        };
        Sample { feed: probe.feed, time: probe.time, value, total, running, tasks }
    }
}
