//! A pool's demand as one figure for each resource, for `utilization` and for its history.

use super::demand::Demand;
use super::pool_view::PoolView;
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::EvaluatorChoice;
use crate::core::record::DemandSample;

/// The demand that is there at one time.
pub(super) struct Load {
    /// With tasks that take turns counted once for each place that they need.
    pub amounts: Amounts,
    tasks: f64,
}

impl Load {
    pub(crate) fn of(demand: &Demand, view: &PoolView) -> Self {
        let mut load = Self { amounts: demand.settled.amounts.clone(), tasks: demand.settled.tasks as f64 };
        let window = (view.policy.evaluator != EvaluatorChoice::Pack).then(|| view.start_within());
        for need in demand.needs.iter().filter(|need| need.feasible_groups != 0) {
            let turns = window
                .zip(need.shape.duration)
                .map_or(1, |(window, each)| 1 + window.micros() / each.micros().max(1));
            let places = f64::from(need.count) / turns as f64;
            space::add(&mut load.amounts, &need.amounts, places);
            load.tasks += places;
        }
        load
    }

    pub(crate) fn sample(&self, view: &PoolView) -> DemandSample {
        DemandSample {
            tasks: (self.tasks * 1e4).round() / 1e4,
            resources: view.space.resources(&self.amounts),
        }
    }

    /// The capacity within whose `utilization` this is, with `more`.
    pub(crate) fn required_capacity<'a>(
        &self,
        settled: &Amounts,
        more: impl Iterator<Item = &'a PendingTasks>,
        view: &PoolView,
    ) -> Amounts {
        let utilization = view.policy.utilization();
        // Without headroom, the demand that has no node is the evaluator's alone.
        if utilization == 1.0 {
            return settled.clone();
        }
        let mut amounts = self.amounts.clone();
        more.for_each(|need| space::add(&mut amounts, &need.amounts, need.count.into()));
        amounts.iter().map(|amount| amount / utilization).collect()
    }
}
