//! Adds up what a pool's nodes cost, how much of them went unused, and how long tasks waited.

use std::collections::BTreeMap;

use super::cluster::{Cluster, Happening};
use crate::core::time::Timestamp;
use crate::simulate::period::{PARTS, Period};
use crate::simulate::report::{Counts, Course, Score};
use crate::simulate::waits::Waits;

/// What a pool has at one time, or has had for so many hours.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub cost: f64,
    pub nodes: f64,
    pub idle: f64,
    pub empty: f64,
}

#[derive(Default)]
pub(crate) struct Meter {
    period: Period,
    now: Timestamp,
    present: Usage,
    hours: [Usage; PARTS],
    /// Since when each pending task has been.
    pending: BTreeMap<usize, Timestamp>,
    waits: Waits,
    pub course: Course,
}

impl Meter {
    pub(crate) fn new(period: Period) -> Self {
        Self { period, now: period.from, ..Self::default() }
    }

    pub(crate) fn hear(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) {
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
    pub(crate) fn count(&mut self, counts: Counts, usage: Usage) {
        self.advance(counts.time);
        self.present = usage;
        self.course.count(counts);
    }

    pub(crate) fn waited(&mut self, since: Timestamp, until: Timestamp) {
        if let Some(part) = self.period.part(since) {
            let seconds = (until - since).secs_f64();
            self.waits.add(part, 1.0, seconds, seconds);
        }
    }

    /// Tasks still waiting at `end` count with their wait so far.
    pub(crate) fn finish(mut self, end: Timestamp) -> (Score, Course) {
        self.advance(end);
        std::mem::take(&mut self.pending).into_values().for_each(|since| self.waited(since, end));
        let score = Period { to: Timestamp::NEVER, ..self.period }.score(|parts, time| {
            let sum = |figure: fn(&Usage) -> f64| self.hours[parts.clone()].iter().map(figure).sum::<f64>();
            Score {
                cost: sum(|hours| hours.cost),
                node_hours: Some(sum(|hours| hours.nodes)),
                idle_node_hours: Some(sum(|hours| hours.idle).max(0.0)),
                empty_node_hours: Some(sum(|hours| hours.empty)),
                wait: Some(self.waits.summary(parts.clone())),
                ..self.course.score(time)
            }
        });
        (score, self.course)
    }

    fn advance(&mut self, to: Timestamp) {
        let Usage { cost, nodes, idle, empty } = self.present;
        for (sum, end) in self.hours.iter_mut().zip([to.min(self.period.split), to]) {
            let hours = (end - self.now).secs_f64() / 3600.0;
            sum.cost += cost * hours;
            sum.nodes += nodes * hours;
            sum.idle += idle * hours;
            sum.empty += empty * hours;
            self.now = self.now.max(end);
        }
    }
}
