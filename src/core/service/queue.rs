//! The `queue` check: enough workers for the backlog, unless those there are sit idle.

use super::checks::{CheckContext, Opinion, note};
use crate::core::name::Name;
use crate::core::number::{Figure, need_for, tasks_for};
use crate::core::policy::{Aggregation, Companion, Queue};
use crate::core::state::{Learned, Reading};
use crate::core::time::{Span, Timestamp};

/// How long workers must have been idle beside a backlog before more are called futile.
const FUTILE_AFTER: Span = Span::minutes(1);

/// The workers that the metrics read so far call for.
#[derive(Default)]
struct Need {
    /// `None` while every metric is blind.
    least: Option<f64>,
    /// With silent workers counted as full.
    most: f64,
    silent: u32,
}

impl<'a> CheckContext<'a, '_> {
    pub(super) fn queue(&mut self, check: &Queue, learned: Option<&Learned>) -> Opinion {
        let mut opinion = Opinion::NONE;
        let count = match check.forecasting() {
            Some(forecasting) => self.forecast_queue(check, &forecasting, learned, &mut opinion),
            None => self.present_queue(check, &mut opinion),
        };
        let in_flight = self.companion(check, Companion::InFlight, &mut opinion).map(|(_, it)| it.sum());
        opinion.in_hand = tasks_for(in_flight.unwrap_or(0.0), check.concurrency.map_or(1.0, |items| items.0));

        let Some(count) = count else { return opinion };
        let count = self.keep_for_items_in_hand(count, opinion.in_hand);
        let count = self.cap_at_max_workers(check, count, &mut opinion);
        let desired = self.desired;
        let futile_from = if count > desired { self.futile_from() } else { Timestamp::NEVER };
        if futile_from <= self.now {
            let (idle, running) = (self.target.service.tasks.idle(), self.running());
            note!(
                self,
                "; held at {desired}, since {idle} of {running} are idle, half or more for over {FUTILE_AFTER}"
            );
            return Opinion { count: Some(desired), futile: true, ..opinion };
        }
        Opinion { count: Some(count), valid_until: opinion.valid_until.min(futile_from), ..opinion }
    }

    /// The workers for the backlog and the arrivals as they are now.
    fn present_queue(&mut self, check: &Queue, opinion: &mut Opinion) -> Option<u32> {
        let (mut need, aggregation) = (Need::default(), check.aggregation());
        let (item_time, drain_within) =
            (check.item_time.unwrap_or_default(), check.drain_within.unwrap_or_default());
        let per_task =
            check.per_task.map_or_else(|| drain_within.secs_f64() / item_time.secs_f64(), |given| given.0);

        let (open, close) = if check.in_flight.is_some() { ("(", ")") } else { ("", "") };
        note!(self, "{open}");
        self.add_need(&check.metric, &aggregation, per_task, &mut need, opinion);
        if let Some(in_flight) = &check.in_flight {
            note!(self, " + ");
            self.add_need(in_flight, &aggregation, per_task, &mut need, opinion);
        }
        match check.per_task {
            _ if need.least.is_none() => note!(self, "{close}"),
            Some(_) => note!(self, "{close} ÷ {} per task", Figure(per_task)),
            None => note!(self, "{close} × {item_time} each ÷ {drain_within} to drain"),
        }
        let arrivals = self.companion(check, Companion::Arrivals, opinion);
        let unasked = arrivals.filter(|_| check.item_time.is_some()).map(|(metric, _)| metric);
        if let Some(metric) = check.arrivals.as_ref().or(unasked) {
            note!(self, " + ");
            // A metric that the policy does not name is a help, and its gaps block nothing.
            let mut own = *opinion;
            if self.add_need(metric, &aggregation, 1.0 / item_time.secs_f64(), &mut need, &mut own) {
                note!(self, " a second × {item_time} each");
            }
            *opinion =
                if check.arrivals.is_some() { own } else { Opinion { partial: opinion.partial, ..own } };
        }
        let count = self.settle_silent(need.least?, need.silent, || need.most);
        Some(self.keep_for_arrivals(check, count, arrivals.map(|(_, it)| it.sum()), opinion))
    }

    /// The newest values of a metric that is published beside the backlog, if they are fresh.
    fn companion(
        &self,
        check: &Queue,
        role: Companion,
        opinion: &mut Opinion,
    ) -> Option<(&'a Name, Reading)> {
        let service = &self.target.service;
        let metric = service.companion(check, role)?;
        let reading = service.reading(metric, &check.aggregation().without_window(), self.now);
        opinion.valid_until = opinion.valid_until.min(reading.valid_until);
        (!reading.is_blind()).then_some((metric, reading))
    }

    /// Workers that keep up leave no backlog, and giving them up for that would make the count
    /// swing for ever. The speed is only learned, so it keeps workers and orders none.
    fn keep_for_arrivals(
        &mut self,
        check: &Queue,
        count: u32,
        arrivals: Option<f64>,
        opinion: &mut Opinion,
    ) -> u32 {
        let drain = self.target.service.drain(&check.metric).filter(|_| check.item_time.is_none());
        let Some((arrivals, (item_time, lapses_at))) =
            arrivals.zip(drain.and_then(|it| it.item_time(self.now)))
        else {
            return count;
        };
        opinion.valid_until = opinion.valid_until.min(lapses_at);
        let kept = tasks_for(arrivals * item_time.secs_f64(), 1.0).min(self.desired);
        if kept > count {
            note!(
                self,
                "; {kept} stay for {} arrivals a second, seen to take {item_time} each",
                Figure(arrivals)
            );
        }
        count.max(kept)
    }

    /// Items in flight keep their workers. With no worker left they are stranded, and wake one.
    fn keep_for_items_in_hand(&mut self, count: u32, in_hand: u32) -> u32 {
        let kept = in_hand.min(self.desired.max(1));
        if kept > count {
            note!(self, "; {kept} for the items in flight");
        }
        count.max(kept)
    }

    /// A source such as Kafka says how many workers can have work at all.
    fn cap_at_max_workers(&mut self, check: &Queue, count: u32, opinion: &mut Opinion) -> u32 {
        let Some((metric, limit)) = self.companion(check, Companion::MaxWorkers, opinion) else {
            return count;
        };
        let backlog = self.target.service.reading(&check.metric, &check.aggregation(), self.now);
        let most = tasks_for(limit.sum(), 1.0).max(1);
        if count <= most || limit.fresh_sources() < backlog.fresh_sources() {
            return count;
        }
        note!(self, "; {metric} allows {most}");
        opinion.futile = true;
        most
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
        let load = self.load(reading, aggregation.combine);
        self.show(metric, aggregation, reading, load.measured);
        self.note_uplift(&load);
        need.least = Some(need.least.unwrap_or(0.0) + need_for(load.least, per_task));
        need.most += load.most(per_task) / per_task;
        need.silent = need.silent.max(load.silent);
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
