//! Adds up what a pool's nodes cost, how much of them went unused, and how long tasks waited.

use std::collections::BTreeMap;

use super::cluster::{Cluster, Happening};
use crate::core::time::Timestamp;
use crate::simulate::report::{Counts, Course, Score};
use crate::simulate::waits::Waits;

/// What a pool has at one time, or has had for so many hours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cost: f64,
    pub nodes: f64,
    pub idle: f64,
    pub empty: f64,
}

#[derive(Default)]
pub struct Meter {
    scored_from: Timestamp,
    now: Timestamp,
    present: Usage,
    hours: Usage,
    /// Since when each pending task has been.
    pending: BTreeMap<usize, Timestamp>,
    waits: Waits,
    pub course: Course,
}

impl Meter {
    pub fn new(scored_from: Timestamp) -> Self {
        Self { scored_from, now: scored_from, ..Self::default() }
    }

    pub fn hear(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) {
        if news.is_empty() && !self.course.counts.is_empty() {
            return;
        }
        for happening in news {
            match *happening {
                Happening::Waits { task } => drop(self.pending.insert(task, now)),
                Happening::Runs { task, .. } | Happening::Ends { task } => match self.pending.remove(&task) {
                    Some(since) => self.waited(since, now),
                    // A task that is moved straight to another node has not waited a second time.
                    None if matches!(happening, Happening::Runs { .. })
                        && cluster.workload.jobs[task].task.arrival == now =>
                    {
                        self.waited(now, now)
                    }
                    None => {}
                },
                Happening::Node { .. } => {}
            }
        }
        let (totals, desired) = (&cluster.totals, cluster.sizes.iter().sum::<u32>());
        let prices = cluster
            .workload
            .groups
            .iter()
            .zip(&cluster.sizes)
            .map(|(group, size)| group.cost * f64::from(*size));
        let (nodes, empty) = (desired.into(), (desired - totals.occupied).into());
        let usage = Usage { cost: prices.sum(), nodes, idle: nodes - totals.filled, empty };
        self.count(Counts { time: now, desired, running: totals.ready }, usage);
        self.course.waiting.push((now, cluster.pending.len() as f64));
    }

    /// What the pool has from `counts.time` on.
    pub fn count(&mut self, counts: Counts, usage: Usage) {
        self.advance(counts.time);
        self.present = usage;
        self.course.count(counts);
    }

    pub fn waited(&mut self, since: Timestamp, until: Timestamp) {
        if since >= self.scored_from {
            let seconds = (until - since).secs_f64();
            self.waits.add(1.0, seconds, seconds);
        }
    }

    /// Tasks still waiting at `end` count with their wait so far.
    pub fn finish(mut self, end: Timestamp) -> (Score, Course) {
        self.advance(end);
        std::mem::take(&mut self.pending).into_values().for_each(|since| self.waited(since, end));
        let score = Score {
            cost: self.hours.cost,
            node_hours: Some(self.hours.nodes),
            idle_node_hours: Some(self.hours.idle.max(0.0)),
            empty_node_hours: Some(self.hours.empty),
            wait: Some(self.waits.summary()),
            ..self.course.score(self.scored_from)
        };
        (score, self.course)
    }

    fn advance(&mut self, to: Timestamp) {
        let (hours, Usage { cost, nodes, idle, empty }) = ((to - self.now).secs_f64() / 3600.0, self.present);
        self.hours.cost += cost * hours;
        self.hours.nodes += nodes * hours;
        self.hours.idle += idle * hours;
        self.hours.empty += empty * hours;
        self.now = self.now.max(to);
    }
}
