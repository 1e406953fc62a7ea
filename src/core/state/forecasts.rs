//! A target's forecasters, one for each `forecast` check, and how the fold feeds them.

use serde::{Deserialize, Serialize};

use super::{Series, Tasks};
use crate::core::forecast::{Forecaster, Goal};
use crate::core::input::Sample;
use crate::core::policy::{Check, Forecast, ServicePolicy};
use crate::core::time::{Span, Timestamp};

/// The start-up time until one is stated or seen. Too long costs a little, too short an overload.
const DEFAULT_STARTUP: Span = Span::minutes(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    check: Forecast,
    forecaster: Forecaster,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecasts(Vec<Entry>);

impl FromIterator<(Forecast, Forecaster)> for Forecasts {
    fn from_iter<I: IntoIterator<Item = (Forecast, Forecaster)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(check, forecaster)| Entry { check, forecaster }).collect())
    }
}

impl Forecasts {
    pub fn get(&self, check: &Forecast) -> Option<&Forecaster> {
        self.0.iter().find(|entry| entry.check == *check).map(|entry| &entry.forecaster)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Follows a new policy. What was learned stays while a check reads the same load.
    pub fn follow(
        &mut self,
        policy: Option<&ServicePolicy>,
        series: &mut [Series],
        tasks: &Tasks,
        now: Timestamp,
    ) {
        let before = std::mem::take(self);
        let Some(policy) = policy else { return };
        for check in &policy.checks {
            let Check::Forecast(check) = check else { continue };
            let goal = goal(check, policy, tasks);
            let known = before.get(check).or_else(|| before.of_same_load(check));
            let mut forecaster = known.cloned().unwrap_or_else(|| Forecaster::new(goal));
            forecaster.aim(goal);
            if known.is_none()
                && let Some(series) = series.iter_mut().find(|series| *series.name() == check.metric)
                && let Some((time, load)) = load(check, policy, series, tasks, now)
            {
                forecaster.observe(time, load);
            }
            self.0.reserve_exact(1);
            self.0.push(Entry { check: check.clone(), forecaster });
        }
    }

    /// Learns from a `sample`, true at `time`, that `series` has just taken as news.
    pub fn hear(
        &mut self,
        policy: &ServicePolicy,
        series: &mut Series,
        tasks: &Tasks,
        (sample, time): (&Sample, Timestamp),
        now: Timestamp,
    ) {
        for Entry { check, forecaster } in
            self.0.iter_mut().filter(|entry| entry.check.metric == sample.metric)
        {
            // A lone source's past is history worth having, though too old to scale on.
            let past = sample
                .value
                .filter(|_| series.sources() == 1 && now >= time + check.aggregation().stale_after);
            if let Some((time, load)) =
                load(check, policy, series, tasks, now).or(past.map(|load| (time, load)))
            {
                forecaster.aim(goal(check, policy, tasks));
                forecaster.observe(time, load);
            }
        }
    }

    fn of_same_load(&self, check: &Forecast) -> Option<&Forecaster> {
        let is_same = |other: &Forecast| {
            other.metric == check.metric && other.aggregation().combine == check.aggregation().combine
        };
        self.0.iter().find(|entry| is_same(&entry.check)).map(|entry| &entry.forecaster)
    }
}

fn goal(check: &Forecast, policy: &ServicePolicy, tasks: &Tasks) -> Goal {
    let startup = policy.startup.or_else(|| tasks.learned_startup()).unwrap_or(DEFAULT_STARTUP);
    Goal { startup, risk: check.risk(), per_task: check.per_task.0 }
}

/// The sources combined, as the check will read them, with the time of the newest.
fn load(
    check: &Forecast,
    policy: &ServicePolicy,
    series: &mut Series,
    tasks: &Tasks,
    now: Timestamp,
) -> Option<(Timestamp, f64)> {
    let aggregation = check.aggregation();
    let warmup = policy.warmup;
    series.warm_cache(aggregation, tasks, warmup, now);
    let reading = series.reading(&aggregation, tasks, warmup, now);
    (!reading.is_blind())
        .then(|| (reading.newest, reading.load(aggregation.combine, tasks.counts().running).estimate))
}
