//! What a service learns from a sample, other than forecasts: whether more tasks have relieved an
//! average, and how fast a queue's workers are.

use super::drain::Drain;
use super::service::Service;
use crate::core::name::Name;
use crate::core::policy::{Average, Check, Companion, Queue};
use crate::core::time::Timestamp;

impl Service {
    pub fn drain(&self, metric: &Name) -> Option<&Drain> {
        self.drains.iter().find(|drain| drain.metric == *metric)
    }

    /// `metric` has a new sample.
    pub(super) fn learn(&mut self, metric: &Name, now: Timestamp) {
        if self.outcomes.unrelieved.is_empty() && self.series.len() == 1 {
            return;
        }
        let Some(policy) = self.policy.clone() else { return };
        for check in &policy.checks {
            if let Check::Average(check) = check
                && check.metric == *metric
            {
                self.note_relief(check, now);
            } else if let Check::Queue(check) = check
                && check.metric == *metric
            {
                self.learn_item_time(check, now);
            }
        }
    }

    fn note_relief(&mut self, check: &Average, now: Timestamp) {
        let known = self.outcomes.unrelieved.iter().position(|known| known.metric == check.metric);
        let Some(known) = known else { return };
        self.warm_caches(now);
        let reading = self.reading(&check.metric, &check.aggregation(), now);
        // New tasks start low on a metric such as memory, which is no relief to the others.
        let average = match reading.is_from_tasks() {
            true => reading.tasks.mean(),
            false => (!reading.is_blind()).then(|| reading.load(check.aggregation().combine, 0).measured),
        };
        if average.is_some_and(|average| average <= check.target.0) {
            self.outcomes.unrelieved.remove(known);
        }
    }

    fn learn_item_time(&mut self, check: &Queue, now: Timestamp) {
        if check.item_time.is_some() || self.companion(check, Companion::Arrivals).is_none() {
            return;
        }
        self.warm_caches(now);
        let latest = check.aggregation().without_window();
        let backlog = self.reading(&check.metric, &latest, now);
        let arrivals =
            self.companion(check, Companion::Arrivals).map(|metric| self.reading(metric, &latest, now));
        let Some(arrivals) = arrivals.filter(|arrivals| !arrivals.is_blind() && !backlog.is_blind()) else {
            return;
        };
        let at = self.drains.iter().position(|drain| drain.metric == check.metric).unwrap_or_else(|| {
            self.drains.push(Drain::new(check.metric.clone()));
            self.drains.len() - 1
        });
        let since = self.drains[at].since;
        let workers =
            self.serving(since, backlog.newest).filter(|_| backlog.newest < since + latest.stale_after);
        self.drains[at].observe(backlog.newest, backlog.sum(), arrivals.sum(), workers);
    }
}
