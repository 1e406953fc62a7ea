//! Holds the counts against the load, and adds up the cost and the harm.

use super::queue::Queue;
use super::run::World;
use crate::core::number::DUST;
use crate::core::time::Timestamp;
use crate::simulate::report::{Counts, Course, Score};
use crate::trace::LoadTrace;

/// A length of time with one load.
pub struct Stretch {
    from: Timestamp,
    to: Timestamp,
    pub load: f64,
}

impl Stretch {
    pub fn seconds(&self) -> f64 {
        (self.to - self.from).secs_f64()
    }
}

/// A walk through a trace.
pub struct Stretches<'a> {
    /// The first is the one in force at `now`.
    samples: &'a [(Timestamp, f64)],
    now: Timestamp,
}

impl<'a> Stretches<'a> {
    pub fn new(trace: &'a LoadTrace) -> Self {
        Self { samples: &trace.samples, now: trace.start() }
    }

    pub fn next_before(&mut self, end: Timestamp) -> Option<Stretch> {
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

pub struct Meter<'a> {
    world: &'a World,
    stretches: Stretches<'a>,
    counts: Counts,
    queue: Queue,
    pub course: Course,
    task_seconds: f64,
    load: f64,
    load_short: f64,
    seconds_short: f64,
}

impl<'a> Meter<'a> {
    pub fn new(world: &'a World) -> Self {
        let (counts, queue, course, task_seconds, load, load_short, seconds_short) = Default::default();
        let stretches = Stretches::new(&world.workload.load);
        Self { world, stretches, counts, queue, course, task_seconds, load, load_short, seconds_short }
    }

    /// The counts from `counts.time` on.
    pub fn count(&mut self, counts: Counts) {
        self.advance(counts.time);
        self.counts = counts;
        self.course.count(counts);
    }

    /// The items that wait at `now`, and those being worked on.
    pub fn queue_at(&mut self, now: Timestamp) -> (f64, f64) {
        self.advance(now);
        let (backlog, running) = (self.queue.backlog(), f64::from(self.counts.running));
        self.course.waiting.push((now, backlog));
        (
            backlog,
            if backlog > 0.0 { running } else { running.min(self.stretches.load() / self.world.capacity) },
        )
    }

    fn advance(&mut self, to: Timestamp) {
        let World { capacity, scored_from, is_queue, workload, .. } = self.world;
        let capacity = capacity * f64::from(self.counts.running);
        let since_start = |time: Timestamp| (time - workload.load.start()).secs_f64();
        while let Some(stretch) =
            self.stretches.next_before(to.min(*scored_from)).or_else(|| self.stretches.next_before(to))
        {
            let scored = stretch.from >= *scored_from;
            if *is_queue {
                self.queue.flow(
                    since_start(stretch.from),
                    since_start(stretch.to),
                    stretch.load,
                    capacity,
                    scored,
                );
            }
            let seconds = if scored { stretch.seconds() } else { 0.0 };
            self.task_seconds += f64::from(self.counts.desired) * seconds;
            self.load += stretch.load * seconds;
            if stretch.load * (1.0 - DUST) > capacity {
                self.load_short += (stretch.load - capacity) * seconds;
                self.seconds_short += seconds;
            }
        }
    }

    pub fn finish(mut self) -> (Score, Course) {
        let World { scored_from, is_queue, workload: super::Workload { load, .. }, .. } = self.world;
        self.advance(load.end());
        self.course.changes.retain(|change| change.time >= self.world.workload.shown_from);
        let mut score = Score { cost: self.task_seconds / 3600.0, ..self.course.score(*scored_from) };
        if *is_queue {
            score.wait = Some(self.queue.finish((load.end() - load.start()).secs_f64()));
        } else {
            score.shortfall = Some(if self.load > 0.0 { self.load_short / self.load } else { 0.0 });
            score.time_short = Some(self.seconds_short / (load.end() - *scored_from).secs_f64());
        }
        (score, self.course)
    }
}
