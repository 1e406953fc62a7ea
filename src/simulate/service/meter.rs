//! Holds the counts against the load, and adds up the cost and the harm.

use super::fleet::Fleet;
use super::queue::Queue;
use super::run::World;
use crate::core::number::DUST;
use crate::core::time::Timestamp;
use crate::simulate::period::PARTS;
use crate::simulate::report::{Counts, Course, Score};
use crate::trace::LoadTrace;

/// A length of time with one load.
pub(crate) struct Stretch {
    from: Timestamp,
    to: Timestamp,
    pub load: f64,
}

impl Stretch {
    pub(crate) fn seconds(&self) -> f64 {
        (self.to - self.from).secs_f64()
    }
}

/// A walk through a trace.
pub(crate) struct Stretches<'a> {
    /// The first is the one in force at `now`.
    samples: &'a [(Timestamp, f64)],
    now: Timestamp,
}

impl<'a> Stretches<'a> {
    pub(crate) fn new(trace: &'a LoadTrace) -> Self {
        Self { samples: &trace.samples, now: trace.start() }
    }

    pub(crate) fn next_before(&mut self, end: Timestamp) -> Option<Stretch> {
        let (from, load) = (Some(self.now).filter(|now| *now < end)?, self.load());
        self.now = end;
        if let Some((next, _)) = self.samples.get(1).filter(|(next, _)| *next <= end) {
            (self.now, self.samples) = (*next, &self.samples[1..]);
        }
        Some(Stretch { from, to: self.now, load })
    }

    fn load(&self) -> f64 {
        self.samples[0].1
    }
}

/// What one part of the period added up to.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    task_seconds: f64,
    load: f64,
    load_short: f64,
    seconds_short: f64,
}

pub(crate) struct Meter<'a> {
    world: &'a World,
    stretches: Stretches<'a>,
    counts: Counts,
    /// Capacity that goes on something other than the load.
    burnt: f64,
    queue: Queue,
    pub course: Course,
    tallies: [Tally; PARTS],
}

impl<'a> Meter<'a> {
    pub(crate) fn new(world: &'a World) -> Self {
        let (counts, burnt, queue, course, tallies) = Default::default();
        Self { world, stretches: Stretches::new(&world.workload.load), counts, burnt, queue, course, tallies }
    }

    /// The counts from `counts.time` on.
    pub(crate) fn count(&mut self, counts: Counts) {
        self.advance(counts.time);
        self.counts = counts;
        self.course.count(counts);
    }

    pub(crate) fn follow(&mut self, fleet: &Fleet, now: Timestamp) {
        self.count(fleet.counts(now));
        self.burnt = fleet.pods.as_ref().map_or(0.0, |pods| pods.burnt);
    }

    pub(crate) fn load_at(&mut self, now: Timestamp) -> f64 {
        self.advance(now);
        self.stretches.load()
    }

    /// The items that wait at `now`, and those being worked on.
    pub(crate) fn queue_at(&mut self, now: Timestamp) -> (f64, f64) {
        let arriving = self.load_at(now);
        let (backlog, running) = (self.queue.backlog(), f64::from(self.counts.running));
        self.course.waiting.push((now, backlog));
        (backlog, if backlog > 0.0 { running } else { running.min(arriving / self.world.capacity) })
    }

    fn advance(&mut self, to: Timestamp) {
        let World { capacity, period, is_queue, workload, .. } = self.world;
        let capacity = (capacity * f64::from(self.counts.running) - self.burnt).max(0.0);
        let since_start = |time: Timestamp| (time - workload.load.start()).secs_f64();
        let edges = [period.from.min(to), period.split.min(to), to];
        while let Some(stretch) = edges.iter().find_map(|edge| self.stretches.next_before(*edge)) {
            let (part, seconds) = (period.part(stretch.from), stretch.seconds());
            if *is_queue {
                self.queue.flow(
                    since_start(stretch.from),
                    since_start(stretch.to),
                    stretch.load,
                    capacity,
                    part,
                );
            }
            let Some(tally) = part.map(|part| &mut self.tallies[part]) else { continue };
            tally.task_seconds += f64::from(self.counts.desired) * seconds;
            tally.load += stretch.load * seconds;
            if stretch.load * (1.0 - DUST) > capacity {
                tally.load_short += (stretch.load - capacity) * seconds;
                tally.seconds_short += seconds;
            }
        }
    }

    pub(crate) fn finish(mut self) -> (Score, Course) {
        let World { period, is_queue, workload, .. } = self.world;
        self.advance(period.to);
        self.course.changes.retain(|change| change.time >= workload.shown_from);
        let waits = self.queue.finish((period.to - workload.load.start()).secs_f64());
        let share = |part: f64, whole: f64| (!is_queue).then(|| if whole > 0.0 { part / whole } else { 0.0 });
        let score = period.score(|parts, time| {
            let sum = |figure: fn(&Tally) -> f64| self.tallies[parts.clone()].iter().map(figure).sum::<f64>();
            Score {
                cost: sum(|tally| tally.task_seconds) / 3600.0,
                shortfall: share(sum(|tally| tally.load_short), sum(|tally| tally.load)),
                time_short: share(sum(|tally| tally.seconds_short), (time.end - time.start).secs_f64()),
                wait: is_queue.then(|| waits.summary(parts.clone())),
                ..self.course.score(time)
            }
        });
        (score, self.course)
    }
}
