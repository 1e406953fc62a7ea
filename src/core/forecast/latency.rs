//! Learns the load that one task can carry within a latency objective.
//!
//! It is a bracketing search on the load per task. While the objective is met, the estimate rises
//! in small steps, up to just under the load at which it was last missed. A miss lowers it. The
//! single-server queue, `latency = fastest ÷ (1 − utilisation)`, only sizes the steps, so the
//! search ends in the same place for any service whose latency rises with its load.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::core::time::{Span, Timestamp};

/// The largest step up, as a multiple of the load that was just carried.
const LARGEST_RISE: f64 = 1.1;
/// The range of a step down, as a multiple of the load that was too much.
const LARGEST_CUT: f64 = 0.5;
const SMALLEST_CUT: f64 = 0.95;
/// The latency with no load is taken as this share of the lowest seen.
const UNLOADED_SHARE: f64 = 0.9;
/// The estimate stays at this share of the load at which the objective was missed.
const UNDER_LIMIT: f64 = 0.96;
/// One miss puts that limit no lower than this share of the estimate.
const LOWEST_LIMIT: f64 = 0.7;
/// After t hours without a miss, the limit has risen by this × t²: a release may be faster.
const LIMIT_DRIFT: f64 = 0.005;
/// Latency has changed when it differs by this factor.
const CHANGE: f64 = 1.25;
/// Latency this many times the objective may be a timeout, which hides any improvement.
const TIMED_OUT: f64 = 5.0;
/// The tasks are multiplied by up to this for a latency that does not respond to them.
const FUTILE_GROWTH: f64 = 2.0;
/// The same where it may be a timeout.
const TIMED_OUT_GROWTH: f64 = 4.0;
/// The same where the objective has also hardly been met, so that any count may be far too few.
const UNKNOWN_GROWTH: f64 = 32.0;
/// The estimate is something to return to once this many samples have met the objective.
const ESTABLISHED_AFTER: u32 = 10;
/// Latency is the median of up to this many samples within the `lag`, as percentiles are noisy.
const SMOOTHED: usize = 5;
/// The most samples that are kept for the `lag`.
const RECENT: usize = 64;
/// The least time between two samples that count.
const SPACING: Span = Span::seconds(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct LatencySample {
    pub time: Timestamp,
    /// As a multiple of the objective.
    pub latency: f64,
    pub load: f64,
    pub tasks: f64,
    /// The load that the forecast keeps tasks for.
    pub covered: f64,
    /// How long before `time` the latency may have been measured.
    pub lag: Span,
    pub startup: Span,
}

/// A run of samples above the objective.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Miss {
    /// The estimate before it, if that was established.
    capacity: Option<f64>,
    /// The highest load per task that may have caused it.
    cause: f64,
    /// When it was last acted on, and the latency then. One sample alone is not acted on.
    reviewed: Option<(Timestamp, f64)>,
    /// The load per task and the latency when the estimate was last lowered.
    last_cut: (f64, f64),
    is_futile: bool,
}

impl Miss {
    /// Whether the last cut helped enough that more could meet the objective. In a single-server
    /// queue, 1 ÷ latency is linear in the load, so this extends that line to no load.
    fn is_within_reach(&self, carried: f64, latency: f64) -> bool {
        let (carried_before, before) = self.last_cut;
        let slope = (1.0 / latency - 1.0 / before) / (carried_before - carried);
        let was_timed_out = before >= TIMED_OUT && latency * CHANGE < before;
        was_timed_out || carried < carried_before * SMALLEST_CUT && 1.0 / latency + slope * carried > 1.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Recent {
    time: Timestamp,
    per_task: f64,
    latency: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LatencyModel {
    capacity: Option<f64>,
    /// The load per task at which the objective was last missed, and when.
    limit: Option<(f64, Timestamp)>,
    /// The lowest latency that met the objective.
    fastest: Option<f64>,
    /// Samples that met it, up to [`ESTABLISHED_AFTER`].
    times_met: u32,
    /// The oldest first.
    recent: VecDeque<Recent>,
    miss: Option<Miss>,
}

impl LatencyModel {
    /// The load that one task can carry. `None` until there has been a load and a latency.
    pub(crate) fn capacity(&self) -> Option<f64> {
        self.capacity
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.miss.is_some()
    }

    /// Whether the objective is missed, and more tasks have not helped.
    pub(crate) fn is_futile(&self) -> bool {
        self.miss.is_some_and(|miss| miss.is_futile)
    }

    pub(crate) fn observe(&mut self, sample: &LatencySample) {
        let per_task = sample.load / sample.tasks;
        if !per_task.is_normal() {
            // With no load, tasks are not what makes it slow. With no tasks, nothing was measured.
            self.miss = None;
            return;
        }
        // Sources that report one after another are one measurement.
        if self.recent.back().is_some_and(|last| sample.time < last.time + SPACING) {
            return;
        }
        self.recent.push_back(Recent { time: sample.time, per_task, latency: sample.latency });
        while self.recent.len() > RECENT
            || self.recent.get(1).is_some_and(|next| next.time + sample.lag < sample.time)
        {
            self.recent.pop_front();
        }
        let mut latencies: Vec<f64> =
            self.recent.iter().rev().take(SMOOTHED).map(|recent| recent.latency).collect();
        latencies.sort_by(f64::total_cmp);
        let sample = &LatencySample { latency: latencies[(latencies.len() - 1) / 2], ..*sample };
        let loads = self.recent.iter().map(|recent| recent.per_task);
        let (lowest, highest) = (loads.clone().fold(f64::MAX, f64::min), loads.fold(0.0, f64::max));
        if sample.latency > 1.0 {
            self.lower(sample, highest);
        } else {
            self.end_miss(per_task, sample.time);
            self.raise(sample, lowest);
        }
    }

    /// The multiple of the present load at which a single-server queue would just meet the objective.
    fn room(&self, latency: f64) -> Option<f64> {
        let unloaded = self.fastest? * UNLOADED_SHARE;
        Some((1.0 - unloaded) / (1.0 - unloaded / latency.max(f64::MIN_POSITIVE)))
    }

    /// The objective is met with at least `carried` on each task.
    fn raise(&mut self, sample: &LatencySample, carried: f64) {
        self.times_met = ESTABLISHED_AFTER.min(self.times_met + 1);
        if sample.latency > 0.0 {
            self.fastest = Some(self.fastest.unwrap_or(1.0).min(sample.latency));
        }
        // A step must be able to remove a whole task, beyond the forecast's margin.
        let one_fewer = sample.tasks / (sample.tasks - 1.0).max(1.0);
        let step = LARGEST_RISE.max(one_fewer) * (sample.covered / sample.load).max(1.0);
        let mut reach = carried * self.room(sample.latency).map_or(step, |room| room.min(step));
        if let Some((limit, missed_at)) = &mut self.limit {
            *limit = limit.max(carried);
            let hours = (sample.time - *missed_at).secs_f64() / 3600.0;
            reach = reach.min(*limit * (UNDER_LIMIT + LIMIT_DRIFT * hours * hours));
        }
        self.capacity = Some(reach.max(self.capacity.unwrap_or(0.0)).min(f64::MAX));
    }

    /// The objective is missed with at most `carried` on each task.
    fn lower(&mut self, sample: &LatencySample, carried: f64) {
        let LatencySample { time, latency, .. } = *sample;
        let Some(mut miss) = self.miss else {
            self.miss = Some(Miss {
                capacity: self.capacity.filter(|_| self.is_established()),
                cause: carried,
                reviewed: None,
                last_cut: (carried, latency),
                is_futile: false,
            });
            return;
        };
        let cut = self.room(latency).unwrap_or(1.0 / latency).clamp(LARGEST_CUT, SMALLEST_CUT);
        let mut estimate = self.capacity.unwrap_or(f64::MAX);
        match miss.reviewed {
            None => {
                miss.cause = miss.cause.max(carried);
                miss.last_cut = (miss.cause, latency);
                // A load above the estimate explains the miss, and the forecast covers it already.
                if miss.cause <= estimate {
                    estimate = miss.cause * cut;
                }
            }
            Some((at, _)) if time < at + sample.startup + sample.lag => return,
            // A backlog is draining.
            Some((_, before)) if latency * CHANGE < before => {}
            Some((_, before)) => {
                let is_piling_up = latency >= TIMED_OUT && latency > before * CHANGE;
                let floor = if is_piling_up || miss.is_within_reach(carried, latency) {
                    0.0
                } else {
                    miss.cause.min(miss.capacity.unwrap_or(f64::MAX)) / self.futile_growth(latency)
                };
                miss.is_futile = estimate <= floor;
                if !miss.is_futile {
                    (estimate, miss.last_cut) =
                        (estimate.min((carried * cut).max(floor)), (carried, latency));
                }
            }
        }
        miss.reviewed = Some((time, latency));
        (self.capacity, self.miss) = (Some(estimate.max(f64::MIN_POSITIVE)), Some(miss));
    }

    fn is_established(&self) -> bool {
        self.times_met >= ESTABLISHED_AFTER
    }

    fn futile_growth(&self, latency: f64) -> f64 {
        match (latency < TIMED_OUT, self.is_established()) {
            (true, _) => FUTILE_GROWTH,
            (false, true) => TIMED_OUT_GROWTH,
            (false, false) => UNKNOWN_GROWTH,
        }
    }

    /// The objective is met again, with `carried` on each task.
    fn end_miss(&mut self, carried: f64, time: Timestamp) {
        let Some(miss) = self.miss.take().filter(|miss| miss.reviewed.is_some()) else { return };
        if miss.is_futile || carried >= miss.cause {
            // It passed for some other reason than less load.
            self.capacity = miss.capacity.or(self.capacity);
        } else {
            let lowest = miss.capacity.unwrap_or(0.0) * LOWEST_LIMIT;
            let is_explained = miss.capacity.is_some_and(|capacity| miss.cause > capacity);
            let known = self.limit.filter(|(limit, _)| is_explained && *limit < miss.cause);
            self.limit = known.or(Some((miss.cause.max(lowest), time)));
        }
    }
}
