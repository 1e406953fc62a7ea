//! What is asked of a forecast, and what it answers.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::core::number::tasks_for;
use crate::core::time::Span;

/// What a forecast is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    /// How long new capacity takes to serve.
    pub startup: Span,
    /// The accepted share of time above capacity, between 0 and 1.
    pub risk: f64,
    /// The load that one unit of capacity carries.
    pub per_task: f64,
}

/// A forecast, in the load's own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// The likely load once capacity ordered now could serve.
    pub expected: f64,
    /// Capacity below this should be ordered now.
    pub order: f64,
    /// Capacity up to this should be kept. It covers the whole horizon, and is at least `order`.
    pub keep: f64,
    /// The share above `keep` that is left alone, where the count would otherwise change often.
    pub slack: f64,
    /// If capacity must be ordered, up to this is ordered with it, to save a change.
    pub order_ahead: f64,
    /// Capacity up to this would save too little to be worth a change.
    pub hold: f64,
    pub horizon: Span,
}

impl Outlook {
    /// The least and the most load to have capacity for, given how the present capacity compares
    /// with a load. One that must move goes to the middle of the slack, so that it can stay there.
    pub fn range(&self, compare: impl Fn(f64) -> Ordering) -> (f64, f64) {
        let with_slack = |load: f64, share: f64| (load * (1.0 + self.slack * share)).min(f64::MAX);
        let is_short = compare(self.order).is_lt();
        let most = with_slack(self.keep, 1.0).max(self.hold);
        (
            if is_short { with_slack(self.order, 0.5).max(self.order_ahead) } else { self.order },
            if compare(most).is_gt() { with_slack(self.keep, 0.5) } else { most },
        )
    }

    /// What a fleet of `count` should go to.
    pub fn count(&self, count: u32, per_task: f64) -> u32 {
        let (least, most) = self.range(|load| count.cmp(&tasks_for(load, per_task)));
        count.clamp(tasks_for(least, per_task), tasks_for(most, per_task))
    }

    /// The same, raised to at least these loads.
    pub fn covering(self, order: f64, keep: f64) -> Self {
        Self { order: self.order.max(order), keep: self.keep.max(keep).max(order), ..self }
    }
}
