//! Learns how long a queue's items take, by Little's law: busy workers ÷ items finished a second.
//!
//! Items finished are arrivals less the growth of the queue. Where `item_time` is known and
//! arrivals are not, the same equation gives the arrivals.

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// A measurement covers at least this long, and this many items.
const LEAST_TIME: Span = Span::seconds(30);
const LEAST_ITEMS: f64 = 10.0;
/// The estimate is the median of this many measurements, so that a wild one changes nothing.
const MEASUREMENTS: usize = 5;
/// The least time between two samples that count: sources report one after another.
const SPACING: Span = Span::seconds(5);
/// Samples further apart than this say nothing of the time between them.
const LONGEST_GAP: Span = Span::minutes(15);
/// While it is not known how busy the workers are, an estimate is trusted for this long.
const TRUSTED_FOR: Span = Span::hours(1);
/// After that it falls by 1/e in this time, until a backlog forms and it can be measured again.
const PROBE_TIME: Span = Span::minutes(10);
/// It stops falling where it would have the workers busy for this share of their time.
const LEAST_UTILIZATION: f64 = 0.25;
/// Inferred arrivals of under this share of one worker are none.
const NEGLIGIBLE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueueSample {
    pub time: Timestamp,
    pub backlog: f64,
    pub in_flight: Option<f64>,
    /// Items a second.
    pub arrivals: Option<f64>,
    pub workers: f64,
    /// Workers that say that they are idle.
    pub idle: f64,
}

impl QueueSample {
    /// The workers that have an item, where that can be told.
    fn busy(&self) -> Option<f64> {
        match self.in_flight {
            Some(in_flight) => Some(in_flight.min(self.workers)),
            None if self.idle > 0.0 => Some((self.workers - self.idle).max(0.0)),
            // Some backlogs include the items in hand, so only a longer one proves anything.
            None => (self.backlog > self.workers).then_some(self.workers),
        }
    }

    fn items(&self) -> f64 {
        self.backlog + self.in_flight.unwrap_or(0.0)
    }
}

/// Sums over some intervals between samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Totals {
    seconds: f64,
    worker_seconds: f64,
    finished: f64,
}

impl Totals {
    /// Adds an interval. Once there is enough for a measurement, returns it and starts again.
    fn add(&mut self, seconds: f64, workers: f64, finished: f64) -> Option<f64> {
        self.seconds += seconds;
        self.worker_seconds += workers * seconds;
        self.finished += finished;
        let is_enough = self.seconds >= LEAST_TIME.secs_f64() && self.finished.abs() >= LEAST_ITEMS;
        let totals = is_enough.then(|| std::mem::take(self))?;
        Some(totals.worker_seconds / totals.finished)
            .filter(|item_time| item_time.is_normal() && *item_time > 0.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueueModel {
    last: Option<QueueSample>,
    /// Of the intervals in which the busy workers were known.
    measured: Totals,
    /// Of the others, with every worker counted as busy. They give an upper bound.
    bounded: Totals,
    /// In seconds, the newest last.
    measurements: Vec<f64>,
    measured_at: Option<Timestamp>,
    item_time: Option<f64>,
    inferred_arrivals: f64,
}

impl QueueModel {
    /// In seconds. `None` until workers have been seen to work.
    pub(crate) fn item_time(&self) -> Option<f64> {
        // Items may take long. The time spent so far is a start.
        let Totals { seconds, worker_seconds, finished } = self.measured;
        let so_far = Some(worker_seconds / finished.max(1.0));
        self.item_time.or(so_far.filter(|time| seconds >= LEAST_TIME.secs_f64() && time.is_normal()))
    }

    /// Learns from a sample. Where it has no arrivals, returns those that `item_time` implies.
    pub(crate) fn observe(&mut self, sample: QueueSample, item_time: Option<f64>) -> Option<f64> {
        if self.last.is_some_and(|last| sample.time < last.time + SPACING) {
            return None;
        }
        let last = self.last.replace(sample).filter(|last| sample.time - last.time <= LONGEST_GAP)?;
        let (seconds, growth) = ((sample.time - last.time).secs_f64(), sample.items() - last.items());
        let busy = last.busy().zip(sample.busy()).map(|(before, now)| before.midpoint(now));
        let Some(arrivals) = sample.arrivals else {
            return Some(self.infer_arrivals(&sample, busy, growth, seconds, item_time.or(self.item_time)?));
        };
        let finished = arrivals * seconds - growth;
        match busy {
            Some(0.0) => {}
            Some(busy) => {
                if let Some(measurement) = self.measured.add(seconds, busy, finished) {
                    self.record(measurement, sample.time);
                }
            }
            None => {
                let waited = self.bounded.seconds + seconds;
                if let Some(bound) = self.bounded.add(seconds, last.workers.max(sample.workers), finished) {
                    self.probe(bound, waited, sample.time);
                }
            }
        }
        None
    }

    fn record(&mut self, measurement: f64, time: Timestamp) {
        if self.measurements.len() == MEASUREMENTS {
            self.measurements.remove(0);
        }
        self.measurements.push(measurement);
        let mut sorted = self.measurements.clone();
        sorted.sort_by(f64::total_cmp);
        (self.item_time, self.measured_at) = (Some(sorted[sorted.len() / 2]), Some(time));
    }

    /// The queue was empty for `seconds`, so items take at most `bound`.
    fn probe(&mut self, bound: f64, seconds: f64, time: Timestamp) {
        if self.measured_at.is_none_or(|measured| time - measured > TRUSTED_FOR) {
            let item_time = self.item_time.unwrap_or(bound);
            let lowered = item_time * decay(seconds.min(PROBE_TIME.secs_f64()));
            self.item_time = Some(lowered.max(bound * LEAST_UTILIZATION).min(item_time));
        }
    }

    fn infer_arrivals(
        &mut self,
        sample: &QueueSample,
        busy: Option<f64>,
        growth: f64,
        seconds: f64,
        item_time: f64,
    ) -> f64 {
        let implied = |workers: f64| (workers / item_time + growth / seconds).clamp(0.0, f64::MAX);
        self.inferred_arrivals = match busy {
            Some(busy) => implied(busy),
            None if sample.backlog > sample.workers => implied(sample.workers),
            // An empty queue hides how much the workers have to spare, so it probes downwards.
            None => Some((self.inferred_arrivals * decay(seconds)).min(implied(sample.workers)))
                .filter(|arrivals| arrivals * item_time >= NEGLIGIBLE)
                .unwrap_or(0.0),
        };
        self.inferred_arrivals
    }
}

fn decay(seconds: f64) -> f64 {
    libm::exp(-seconds / PROBE_TIME.secs_f64())
}
