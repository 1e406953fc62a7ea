//! The loop: the fleet serves the load, metrics reach the controller late, and its commands change the fleet.

use std::collections::VecDeque;

use super::Workload;
use super::feeds::Shape;
use super::fleet::Fleet;
use super::meter::Meter;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Progress;
use crate::simulate::report::{Change, Course, Score};

/// A moment at which one feed is measured.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub time: Timestamp,
    pub feed: usize,
    /// The feed's value before any division by the count. A queue's feeds come from the queue.
    pub total: f64,
}

/// A measurement, as it reaches a controller.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub feed: usize,
    /// `None` for an average over no tasks.
    pub value: Option<f64>,
    /// All the work that was there to do.
    pub total: f64,
    /// The tasks that were running when it was measured.
    pub running: u32,
}

pub trait Controller {
    fn hear(&mut self, sample: Sample, now: Timestamp);

    /// When to call [`Self::act`] if nothing else happens.
    fn wakes_at(&self) -> Timestamp;

    /// A new count with its reason. It is called after every change, and again after each answer.
    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)>;
}

pub struct World {
    pub target: Name,
    pub workload: Workload,
    /// The load that one task can carry.
    pub capacity: f64,
    pub startup: Span,
    pub initial: u32,
    pub is_queue: bool,
    pub scored_from: Timestamp,
}

impl World {
    pub fn run(&self, controller: &mut dyn Controller, progress: &Progress) -> (Score, Course) {
        let Workload { load, probes, delay, .. } = &self.workload;
        let (mut fleet, mut meter) = (Fleet::new(self.initial, self.startup), Meter::new(self));
        let (mut probes, mut on_the_way) = (probes.iter().peekable(), VecDeque::new());
        let (mut now, end) = (load.start(), load.end());
        let mut progress = progress.start_run(now, end);
        meter.count(fleet.counts(now));
        while now < end {
            if fleet.next_ready() <= now {
                fleet.ripen(now);
                meter.count(fleet.counts(now));
            }
            while let Some(probe) = probes.next_if(|probe| probe.time <= now) {
                on_the_way.push_back((now + *delay, self.measure(probe, fleet.running, &mut meter)));
            }
            while let Some((_, sample)) = on_the_way.pop_front_if(|(time, _)| *time <= now) {
                controller.hear(sample, now);
            }
            while let Some((to, reason)) = controller.act(&fleet, now) {
                meter.course.changes.push(Change {
                    time: now,
                    target: self.target.clone(),
                    from: fleet.desired,
                    to,
                    reason,
                });
                fleet.scale(to, now);
                meter.count(fleet.counts(now));
            }
            let next_news =
                [probes.peek().map(|probe| probe.time), on_the_way.front().map(|(time, _)| *time)];
            now = next_news
                .into_iter()
                .flatten()
                .fold(fleet.next_ready().min(controller.wakes_at()), Timestamp::min);
            progress.reach(now);
        }
        meter.finish()
    }

    fn measure(&self, probe: &Probe, running: u32, meter: &mut Meter<'_>) -> Sample {
        let feeds = &self.workload.feeds;
        let (value, total) = match feeds[probe.feed].shape {
            Shape::Total => (Some(probe.total), probe.total),
            Shape::Average => ((running > 0).then(|| probe.total / f64::from(running)), probe.total),
            Shape::InFlight => (Some(meter.queue_at(probe.time).1), 0.0),
            Shape::Backlog => {
                let (backlog, in_flight) = meter.queue_at(probe.time);
                let counts_in_flight = feeds.iter().any(|feed| feed.shape == Shape::InFlight);
                (Some(backlog), if counts_in_flight { backlog + in_flight } else { backlog })
            }
        };
        Sample { feed: probe.feed, value, total, running }
    }
}
