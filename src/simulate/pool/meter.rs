//! Adds up what a pool's nodes cost, how much of them went unused, and how long tasks waited.

use super::cluster::{Cluster, Happening};
use crate::core::time::Timestamp;
use crate::simulate::report::{Counts, Course, Score};
use crate::simulate::waits::Waits;

#[derive(Default)]
pub struct Meter {
    scored_from: Timestamp,
    now: Timestamp,
    /// The cost, the nodes, the idle nodes and the empty nodes: at present, and as hours so far.
    rates: [f64; 4],
    totals: [f64; 4],
    waits: Waits,
    pub course: Course,
}

impl Meter {
    pub fn new(scored_from: Timestamp) -> Self {
        Self { scored_from, now: scored_from, ..Self::default() }
    }

    pub fn hear(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) {
        if news.is_empty() {
            return;
        }
        self.advance(now);
        let prices = cluster
            .workload
            .groups
            .iter()
            .zip(&cluster.sizes)
            .map(|(group, size)| group.cost * f64::from(*size));
        let nodes: u32 = cluster.sizes.iter().sum();
        self.rates = [
            prices.sum(),
            nodes.into(),
            f64::from(nodes) - cluster.filled,
            (nodes - cluster.occupied).into(),
        ];
        for happening in news {
            if let Happening::Runs { task, .. } = happening {
                self.waited(cluster.workload.jobs[*task].arrival, now);
            }
        }
        self.course.count(Counts { time: now, desired: nodes, running: cluster.ready });
        self.course.waiting.push((now, cluster.pending.len() as f64));
    }

    /// Tasks still waiting at `end` count with their wait so far.
    pub fn finish(mut self, cluster: &Cluster<'_>, end: Timestamp) -> (Score, Course) {
        self.advance(end);
        cluster.pending.iter().for_each(|task| self.waited(cluster.workload.jobs[*task].arrival, end));
        let [cost, nodes, idle, empty] = self.totals;
        let score = Score {
            cost,
            node_hours: Some(nodes),
            idle_node_hours: Some(idle.max(0.0)),
            empty_node_hours: Some(empty),
            wait: Some(self.waits.summary()),
            ..self.course.score(self.scored_from)
        };
        (score, self.course)
    }

    fn advance(&mut self, to: Timestamp) {
        let hours = (to - self.now).secs_f64() / 3600.0;
        self.totals.iter_mut().zip(self.rates).for_each(|(total, rate)| *total += rate * hours);
        self.now = self.now.max(to);
    }

    fn waited(&mut self, arrival: Timestamp, now: Timestamp) {
        if arrival >= self.scored_from {
            let seconds = (now - arrival).secs_f64();
            self.waits.add(1.0, seconds, seconds);
        }
    }
}
