//! Demand over time, and the demand that `anticipate` adds to the present.

use std::ops::Range;

use itertools::{Itertools, izip};
use smallvec::smallvec;

use super::clock::Clock;
use super::pool_view::PoolView;
use super::pricing;
use crate::core::constraints::{Constraints, Toleration};
use crate::core::number::tasks_for;
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts, Space};
use crate::core::policy::{Anticipate, PoolPolicy};
use crate::core::record::DemandSample;
use crate::core::state::pool::{History, Pool, RECENT, Shape, TaskKey};
use crate::core::time::Span;

/// The least time between two samples, which bounds both the log and the history.
const SPACING: Span = Span::seconds(5);
/// A forecast moves only when it is fed, so demand that stands still is logged this often.
const HEARTBEAT: Span = Span::minutes(5);
/// Where work comes in bursts, a rise is a trend once it has lasted for this many start-up times.
const TREND_SPANS: i64 = 3;

impl History {
    /// Whether `present` is to be logged now.
    pub(crate) fn wants(&self, present: &DemandSample, policy: &PoolPolicy, clock: &Clock) -> bool {
        let Some((time, last)) = self.samples.back() else { return true };
        // What is published at one instant may come as several batches.
        last != present && (*time == clock.now || clock.has_reached(*time + SPACING))
            || policy.anticipate == Anticipate::Forecast && clock.has_reached(*time + HEARTBEAT)
    }

    /// Whether it reaches back as far as it is kept.
    pub(super) fn is_full(&self, clock: &Clock) -> bool {
        self.samples.front().is_some_and(|(first, _)| clock.has_reached(*first + RECENT))
    }

    /// The place of the sample that held one `span` ago, or else of the earliest.
    fn place_before(&self, span: Span, clock: &Clock) -> usize {
        let later = self.samples.partition_point(|(time, _)| *time + span <= clock.now).max(1);
        self.samples.get(later).into_iter().for_each(|(time, _)| clock.wake_at(*time + span));
        later - 1
    }

    /// For each resource, the least of its rises over the last few of `span`.
    fn lasting_rise(&self, span: Span, space: &Space, clock: &Clock) -> Amounts {
        let levels = (0..=TREND_SPANS).map(|spans| {
            let sample = self.samples.get(self.place_before(Span::from_micros(span.micros() * spans), clock));
            space.measure(sample.iter().flat_map(|(_, sample)| sample.resources.iter()))
        });
        levels.tuple_windows().fold(smallvec![f64::INFINITY; space.width()], |least: Amounts, (to, from)| {
            izip!(least, to, from).map(|(least, to, from)| least.min(to - from).max(0.0)).collect()
        })
    }

    /// The most of each resource that was demanded in the last `span`.
    pub(super) fn peak_within(&self, span: Span, space: &Space, clock: &Clock) -> Option<Amounts> {
        self.peak(self.place_before(span, clock)..self.samples.len(), space)
    }

    /// The most of each resource in the samples at these places. `None` where there are none.
    fn peak(&self, places: Range<usize>, space: &Space) -> Option<Amounts> {
        let samples = self.samples.iter().take(places.end).skip(places.start);
        samples.map(|(_, sample)| space.measure(sample.resources.iter())).reduce(|mut peak, level| {
            space::raise(&mut peak, &level);
            peak
        })
    }
}

/// Tasks that do not exist yet.
#[derive(Debug, Default)]
pub(crate) struct Anticipated {
    /// To order nodes for.
    pub order: Vec<PendingTasks>,
    /// Beyond those, to keep nodes for.
    pub keep: Vec<PendingTasks>,
}

impl Anticipated {
    pub(crate) fn of(pool: &Pool, present: &DemandSample, view: &PoolView, clock: &Clock) -> Self {
        let (history, space) = (&pool.history, &view.space);
        let rise = |from: &Amounts, mut to: Amounts| {
            space::add(&mut to, from, -1.0);
            to
        };
        let now = space.measure(present.resources.iter());
        let invent = |rise: Amounts| {
            let parts = split(rise, view).into_iter().filter(|part| space::size(part) > 0.0);
            parts.filter_map(|part| invent(&part, pool, present, view)).collect::<Vec<_>>()
        };
        // The levels of demand to order nodes for, and to keep them for.
        let (mut order, mut keep) = (now.clone(), space.zero());
        match view.policy.anticipate {
            Anticipate::None => {}
            Anticipate::Trend => {
                // Bursts that come and go are no trend, so a rise counts only above the earlier peak.
                let earlier = 0..history.place_before(view.longest_startup(), clock) + 1;
                if let Some(peak) = history.peak(earlier, space) {
                    let mut trend = rise(&peak, now.clone());
                    if pricing::is_mostly_pinned(pool) || history.usual_rise(space, clock).is_some() {
                        let lasting = history.lasting_rise(view.longest_startup(), space, clock);
                        trend
                            .iter_mut()
                            .zip(lasting)
                            .for_each(|(trend, lasting)| *trend = trend.min(lasting));
                    }
                    space::add(&mut order, &trend, 1.0);
                }
            }
            Anticipate::Forecast => {
                let outlooks = || {
                    history.forecasts.iter().filter_map(|(name, forecast)| Some((name, forecast.outlook()?)))
                };
                let expected = outlooks().map(|(name, outlook)| (name, outlook.expected.min(outlook.order)));
                space::raise(&mut order, &space.measure(expected));
                keep = space.measure(outlooks().map(|(name, outlook)| (name, outlook.keep)));
            }
        }
        Self { keep: invent(rise(&order, keep)), order: invent(rise(&now, order)) }
    }
}

/// Parts the resources that every group has from the rest. Were they mixed, one more GPU would
/// send all the expected work to the nodes that have GPUs.
fn split(mut rise: Amounts, view: &PoolView) -> [Amounts; 2] {
    let common = view.common(&rise);
    space::add(&mut rise, &common, -1.0);
    [common, rise]
}

/// A rise as tasks of about the usual size, so that room in pieces too small for them is no room.
fn invent(rise: &[f64], pool: &Pool, present: &DemandSample, view: &PoolView) -> Option<PendingTasks> {
    let recent = pool.history.samples.iter().rev().map(|(_, sample)| sample);
    let usual = [present].into_iter().chain(recent).find(|sample| sample.tasks > 0.0);
    let tasks = match usual {
        Some(usual) => {
            (space::share(rise, &view.space.measure(usual.resources.iter())) * usual.tasks).round()
        }
        // With nothing to go by, a task is a tenth of the largest node.
        None => (rise.iter().copied().fold(0.0, f64::max) * 10.0).round(),
    };
    let mut count = tasks_for(tasks, 1.0);
    let mut requires = pool.usual_requires();
    // A mean of unlike tasks may fit no group, though parts of it do.
    for _ in 0..8 {
        let each: Amounts = rise.iter().map(|amount| amount / f64::from(count.max(1))).collect();
        let shape =
            Shape { resources: view.space.resources(&each), requires: requires.clone(), ..Shape::default() };
        let mut need = PendingTasks::of(shape, count, TaskKey::default(), view);
        if need.feasible_groups == 0 {
            // The tasks that ran in a tainted group tolerated it, and so will the next.
            let tolerant = Constraints { tolerations: vec![Toleration::default()], ..Constraints::default() };
            let shape = Shape { constraints: Some(tolerant.into()), ..need.shape };
            need = PendingTasks::of(shape, count, TaskKey::default(), view);
        }
        if count == 0 || need.feasible_groups != 0 {
            return (count > 0).then_some(need);
        }
        if requires.take().is_none() {
            count = tasks_for(f64::from(count), 0.5);
        }
    }
    None
}
