//! A pool's logged demand over time, and the forecasts that learn from it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::core::forecast::{Forecaster, Goal};
use crate::core::name::Text;
use crate::core::policy::{Anticipate, PoolPolicy};
use crate::core::record::DemandSample;
use crate::core::time::{Span, Timestamp};

/// How far back scripts and purchases see. A trend sees as far as the longest startup, where that is more.
pub(crate) const RECENT: Span = Span::minutes(30);
const SAMPLES: usize = 4096;
/// How far a forecast looks at least: beyond what it takes to remove a node and get it back.
const LEAD: Span = Span::minutes(15);
/// The share of time for which demand may pass what a forecast keeps nodes for.
const RISK: f64 = 0.2;
/// Resources that are forecast, in order of name.
const FORECASTS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    pub(crate) samples: VecDeque<(Timestamp, DemandSample)>,
    pub(crate) forecasts: BTreeMap<Text, Forecaster>,
}

fn longest_stated_startup(policy: &PoolPolicy) -> Span {
    policy.groups.iter().filter_map(|group| group.startup).max().unwrap_or_default()
}

impl History {
    pub(crate) fn samples(&self) -> impl DoubleEndedIterator<Item = &(Timestamp, DemandSample)> {
        self.samples.iter()
    }

    pub(crate) fn record(&mut self, sample: &DemandSample, time: Timestamp, policy: &PoolPolicy) {
        self.samples.pop_back_if(|(last, _)| *last == time);
        self.samples.push_back((time, sample.clone()));
        let from = time - RECENT.max(longest_stated_startup(policy));
        while self.samples.len() > SAMPLES || self.samples.get(1).is_some_and(|(next, _)| *next <= from) {
            self.samples.pop_front();
        }
        if policy.anticipate != Anticipate::Forecast {
            return self.forecasts.clear();
        }
        let goal = |name: &str| Goal {
            startup: LEAD.max(longest_stated_startup(policy)),
            risk: RISK,
            per_task: policy
                .groups
                .iter()
                .map(|group| group.resources.get(name))
                .fold(f64::MIN_POSITIVE, f64::max),
        };
        for (name, _) in sample.resources.iter() {
            if self.forecasts.len() < FORECASTS {
                self.forecasts.entry(name.clone()).or_insert_with(|| Forecaster::new(goal(name)));
            }
        }
        for (name, forecast) in &mut self.forecasts {
            forecast.aim(goal(name));
            forecast.hold_until(time);
            forecast.observe(time, sample.resources.get(name));
        }
    }
}
