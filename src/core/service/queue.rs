//! The `queue` check: enough workers for the backlog, unless those there are sit idle.

use super::checks::{CheckContext, Opinion, note};
use crate::core::name::Name;
use crate::core::number::{Figure, need_for};
use crate::core::policy::{Aggregation, Queue};
use crate::core::time::{Span, Timestamp};

/// How long workers must have been idle beside a backlog before more are called futile.
pub(super) const FUTILE_AFTER: Span = Span::minutes(1);

/// The workers that the metrics read so far call for.
#[derive(Default)]
struct Need {
    /// `None` while every metric is blind.
    least: Option<f64>,
    /// With silent workers counted as full.
    most: f64,
    silent: u32,
}

impl CheckContext<'_, '_> {
    pub(super) fn queue(&mut self, check: &Queue) -> Opinion {
        let (mut opinion, mut need, aggregation) = (Opinion::NONE, Need::default(), check.aggregation());
        let (item_time, drain_within) =
            (check.item_time.unwrap_or_default(), check.drain_within.unwrap_or_default());
        let per_task =
            check.per_task.map_or_else(|| drain_within.secs_f64() / item_time.secs_f64(), |given| given.0);

        let (open, close) = if check.in_flight.is_some() { ("(", ")") } else { ("", "") };
        note!(self, "{open}");
        self.add_need(&check.metric, &aggregation, per_task, &mut need, &mut opinion);
        if let Some(in_flight) = &check.in_flight {
            note!(self, " + ");
            self.add_need(in_flight, &aggregation, per_task, &mut need, &mut opinion);
        }
        match check.per_task {
            _ if need.least.is_none() => note!(self, "{close}"),
            Some(_) => note!(self, "{close} ÷ {} per task", Figure(per_task)),
            None => note!(self, "{close} × {item_time} each ÷ {drain_within} to drain"),
        }
        if let Some(arrivals) = &check.arrivals {
            note!(self, " + ");
            if self.add_need(arrivals, &aggregation, 1.0 / item_time.secs_f64(), &mut need, &mut opinion) {
                note!(self, " a second × {item_time} each");
            }
        }

        let Some(least) = need.least else { return opinion };
        let count = self.settle_silent(least, need.silent, || need.most);
        let desired = self.desired;
        let futile_from = if count > desired { self.futile_from() } else { Timestamp::NEVER };
        if futile_from <= self.now {
            note!(self, "; held at {desired} while half the workers are idle");
            return Opinion { count: Some(desired), futile: true, ..opinion };
        }
        Opinion { count: Some(count), valid_until: opinion.valid_until.min(futile_from), ..opinion }
    }

    /// Adds a metric of which one worker handles `per_task`. Says whether it had a sample.
    fn add_need(
        &mut self,
        metric: &Name,
        aggregation: &Aggregation,
        per_task: f64,
        need: &mut Need,
        opinion: &mut Opinion,
    ) -> bool {
        let Some(reading) = &self.read(metric, aggregation, opinion) else { return false };
        let value = reading.value(aggregation.combine, self.running(), 0.0);
        self.show(metric, aggregation, reading, value);
        need.least = Some(need.least.unwrap_or(0.0) + need_for(value, per_task));
        need.most += reading.value(aggregation.combine, self.running(), per_task) / per_task;
        need.silent = need.silent.max(reading.silent(self.running()));
        true
    }

    /// When half of the running workers will have been idle for [`FUTILE_AFTER`].
    fn futile_from(&self) -> Timestamp {
        let (tasks, half) = (&self.target.service.tasks, self.running().div_ceil(2));
        if half == 0 || tasks.idle() < half {
            return Timestamp::NEVER;
        }
        let mut idle_since: Vec<Timestamp> = tasks.iter().filter_map(|(_, task)| task.idle_since()).collect();
        *idle_since.select_nth_unstable(half as usize - 1).1 + FUTILE_AFTER
    }
}
