//! Demand over time, and the demand that `anticipate` adds to the present.

use super::clock::Clock;
use super::pool_view::PoolView;
use crate::core::constraints::{Constraints, Toleration};
use crate::core::number::tasks_for;
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::{Anticipate, PoolPolicy};
use crate::core::record::DemandSample;
use crate::core::state::pool::{History, Pool, Shape, TaskKey};
use crate::core::time::Span;

/// The least time between two samples, which bounds both the log and the history.
const SPACING: Span = Span::seconds(5);
/// A forecast moves only when it is fed, so demand that stands still is logged this often.
const HEARTBEAT: Span = Span::minutes(5);

impl History {
    /// Whether `present` is to be logged now.
    pub fn wants(&self, present: &DemandSample, policy: &PoolPolicy, clock: &Clock) -> bool {
        let Some((time, last)) = self.samples.back() else { return true };
        // What is published at one instant may come as several batches.
        last != present && (*time == clock.now || clock.has_reached(*time + SPACING))
            || policy.anticipate == Anticipate::Forecast && clock.has_reached(*time + HEARTBEAT)
    }

    /// Demand one `span` ago, or the earliest that is known.
    fn before(&self, span: Span, clock: &Clock) -> Option<&DemandSample> {
        let later = self.samples.partition_point(|(time, _)| *time + span <= clock.now).max(1);
        self.samples.get(later).into_iter().for_each(|(time, _)| clock.wake_at(*time + span));
        self.samples.get(later - 1).map(|(_, sample)| sample)
    }
}

/// Tasks that do not exist yet.
#[derive(Debug, Default)]
pub struct Anticipated {
    /// To order nodes for.
    pub order: Vec<PendingTasks>,
    /// Beyond those, to keep nodes for.
    pub keep: Vec<PendingTasks>,
}

impl Anticipated {
    pub fn of(pool: &Pool, present: &DemandSample, view: &PoolView, clock: &Clock) -> Self {
        let (history, space) = (&pool.history, &view.space);
        let rise = |from: &Amounts, mut to: Amounts| {
            space::add(&mut to, from, -1.0);
            to
        };
        let now = space.measure(present.resources.iter());
        let invent = |rise: Amounts| {
            let parts = split(rise, view).into_iter();
            parts.filter_map(|part| invent(&part, pool, present, view)).collect::<Vec<_>>()
        };
        match view.policy.anticipate {
            Anticipate::None => Self::default(),
            Anticipate::Trend => {
                let before = history.before(view.longest_startup(), clock);
                let order = before.map(|before| invent(rise(&space.measure(before.resources.iter()), now)));
                Self { order: order.unwrap_or_default(), keep: Vec::new() }
            }
            Anticipate::Forecast => {
                let outlooks = || {
                    history.forecasts.iter().filter_map(|(name, forecast)| Some((name, forecast.outlook()?)))
                };
                let mut order = space
                    .measure(outlooks().map(|(name, outlook)| (name, outlook.expected.min(outlook.order))));
                order.iter_mut().zip(&now).for_each(|(order, now)| *order = order.max(*now));
                let keep = space.measure(outlooks().map(|(name, outlook)| (name, outlook.keep)));
                Self { keep: invent(rise(&order, keep)), order: invent(rise(&now, order)) }
            }
        }
    }
}

/// Parts the resources that every group has from the rest. Were they mixed, one more GPU would
/// send all the expected work to the nodes that have GPUs.
fn split(rise: Amounts, view: &PoolView) -> [Amounts; 2] {
    let is_common = |at: usize| view.groups.iter().all(|group_state| group_state.capacity[at] > 0.0);
    [true, false].map(|common| {
        rise.iter()
            .enumerate()
            .map(|(at, amount)| if is_common(at) == common { *amount } else { 0.0 })
            .collect()
    })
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
