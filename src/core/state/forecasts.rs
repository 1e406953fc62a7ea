//! What a service's checks have learned, and how the fold feeds them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Load, Series, Target, Tasks};
use crate::core::forecast::{Forecaster, Goal, LatencyModel, LatencySample, QueueModel, QueueSample};
use crate::core::input::{ForecastEvent, Sample};
use crate::core::name::Name;
use crate::core::policy::{
    Aggregation, Check, Combine, Forecast, Forecasting, Latency, Queue, ServicePolicy,
};
use crate::core::time::{Span, Timestamp};

/// The start-up time until one is stated or seen. Too long costs a little, too short an overload.
const DEFAULT_STARTUP: Span = Span::minutes(2);

/// With this share of the tasks at their ceiling, a load is a guess.
const SATURATED: f64 = 0.5;

/// What one check has learned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Learned {
    check: Check,
    pub forecaster: Forecaster,
    /// Once a queue check has had a sample.
    queue: Option<Box<QueueModel>>,
    /// Once a latency check has had one.
    pub latency: Option<Box<LatencyModel>>,
}

/// One for each check that forecasts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecasts(Vec<Learned>);

/// The rest of a service, as its checks read it at `now`.
pub(super) struct Signals<'a> {
    pub policy: &'a ServicePolicy,
    pub series: &'a mut [Series],
    pub tasks: &'a Tasks,
    /// The tasks that serve, whether or not each is reported.
    pub running: u32,
    pub now: Timestamp,
}

impl FromIterator<(Forecast, Forecaster)> for Forecasts {
    fn from_iter<I: IntoIterator<Item = (Forecast, Forecaster)>>(entries: I) -> Self {
        Self(
            entries
                .into_iter()
                .map(|(check, forecaster)| Learned::new(Check::Forecast(check), forecaster))
                .collect(),
        )
    }
}

impl Forecasts {
    pub fn get(&self, check: &Forecast) -> Option<&Forecaster> {
        let is_same = |learned: &&Learned| matches!(&learned.check, Check::Forecast(own) if own == check);
        self.0.iter().find(is_same).map(|learned| &learned.forecaster)
    }

    pub(crate) fn learned(&self, check: &Check) -> Option<&Learned> {
        self.0.iter().find(|learned| learned.check == *check)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a new policy. What was learned stays while a check reads the same metrics.
    pub(super) fn carried_over(&self, signals: &mut Signals<'_>) -> Self {
        let checks = signals.policy.checks.iter();
        let mut all: Vec<_> = checks.filter_map(|check| self.carry_over(check, signals)).collect();
        all.shrink_to_fit();
        Self(all)
    }

    fn carry_over(&self, check: &Check, signals: &mut Signals<'_>) -> Option<Learned> {
        let forecasting = check.forecasting()?;
        let same_load = || self.0.iter().find(|other| load_key(&other.check) == load_key(check));
        let Some(known) = self.learned(check).or_else(same_load) else {
            let goal = Goal { startup: signals.startup(), risk: forecasting.risk, per_task: 1.0 };
            let mut learned = Learned::new(check.clone(), Forecaster::new(goal));
            learned.aim(signals);
            if let Some((time, load)) =
                forecasting.metric.and_then(|metric| signals.read(metric, forecasting.aggregation))
            {
                learned.forecaster.observe(time, load);
            }
            return Some(learned);
        };
        let mut learned = Learned::new(check.clone(), known.forecaster.clone());
        match (&known.check, check) {
            (Check::Queue(old), Check::Queue(new)) if old.metric == new.metric => {
                learned.queue = known.queue.clone()
            }
            (Check::Latency(old), Check::Latency(new))
                if (&old.metric, old.target) == (&new.metric, new.target) =>
            {
                learned.latency = known.latency.clone();
            }
            _ => {}
        }
        learned.aim(signals);
        Some(learned)
    }

    /// Learns from a `sample`, true at `time`, that its series has just taken as news.
    pub(super) fn apply_sample(&mut self, sample: &Sample, time: Timestamp, signals: &mut Signals<'_>) {
        self.0.iter_mut().for_each(|learned| learned.apply_sample(sample, time, signals));
    }
}

impl Target {
    /// Whether it forecasts `metric`, or with none, anything.
    pub(super) fn forecasts(&self, metric: Option<&Name>) -> bool {
        let has_pool_forecast = self.pool.as_ref().is_some_and(|pool| !pool.history.forecasts.is_empty());
        has_pool_forecast && metric.is_none()
            || self.service.forecasts.0.iter().any(|learned| learned.is_about(metric))
    }

    /// Applies an operator's `event`, which was true at `time`.
    pub(super) fn correct_forecasts(&mut self, event: &ForecastEvent, time: Timestamp) {
        let checks =
            self.service.forecasts.0.iter_mut().filter(|learned| learned.is_about(event.metric.as_ref()));
        let pool = self.pool.iter_mut().filter(|_| event.metric.is_none());
        let resources = pool.flat_map(|pool| Arc::make_mut(pool).history.forecasts.values_mut());
        for forecaster in checks.map(|learned| &mut learned.forecaster).chain(resources) {
            if let Some(forget) = event.forget {
                forecaster.forget(forget.from..forget.until.unwrap_or(time));
            }
            if let Some(history) = &event.history {
                let loads: Vec<_> = history.values.iter().map(|value| value.map(|value| value.0)).collect();
                forecaster.backfill(history.start, history.every, &loads, time);
            }
        }
    }
}

/// Equal for two checks that forecast the same load.
fn load_key(check: &Check) -> Option<(&Name, bool, Combine)> {
    let (forecasting, (own, _)) = (check.forecasting()?, check.signal()?);
    Some((forecasting.metric.unwrap_or(own), forecasting.metric.is_some(), forecasting.aggregation.combine))
}

impl Learned {
    fn new(check: Check, forecaster: Forecaster) -> Self {
        Self { check, forecaster, queue: None, latency: None }
    }

    /// The load that one task can carry, stated or learned.
    pub(crate) fn per_task(&self) -> Option<f64> {
        match &self.check {
            Check::Forecast(check) => Some(check.per_task.0),
            Check::Latency(_) => self.latency.as_ref()?.capacity(),
            Check::Queue(check) => {
                let item_time =
                    check.item_time.map(Span::secs_f64).or_else(|| self.queue.as_ref()?.item_time());
                item_time.map(f64::recip)
            }
            Check::Total(_) | Check::Average(_) | Check::Exact(_) | Check::Steps(_) | Check::Schedule(_) => {
                None
            }
        }
    }

    fn is_about(&self, metric: Option<&Name>) -> bool {
        metric.is_none() || self.check.forecasting().is_some_and(|forecasting| forecasting.metric == metric)
    }

    fn aim(&mut self, signals: &Signals<'_>) {
        let Some(Forecasting { risk, timezone, .. }) = self.check.forecasting() else { return };
        // Until it is known, the smallest positive number has every load call for a task.
        let per_task = self.per_task().unwrap_or(f64::MIN_POSITIVE);
        self.forecaster.set_timezone(timezone);
        self.forecaster.aim(Goal { startup: signals.startup(), risk, per_task });
    }

    fn apply_sample(&mut self, sample: &Sample, time: Timestamp, signals: &mut Signals<'_>) {
        let Some(forecasting) = self.check.forecasting() else { return };
        let mut saturated = 0.0;
        let load = match &self.check {
            _ if forecasting.metric == Some(&sample.metric) => {
                let present = signals.read_load(&sample.metric, forecasting.aggregation);
                saturated = present.as_ref().map_or(0.0, |(_, load)| load.saturated);
                let present = present.map(|(time, load)| (time, load.estimate));
                present.or_else(|| signals.past_load(sample, time, &forecasting))
            }
            Check::Queue(check) if check.metric == sample.metric => signals.queue(check).and_then(|sample| {
                let item_time = check.item_time.map(Span::secs_f64);
                Some((sample.time, self.queue.get_or_insert_default().observe(sample, item_time)?))
            }),
            Check::Latency(check) if check.metric == sample.metric => {
                if let Some(sample) = signals.latency(check, &self.forecaster) {
                    self.latency.get_or_insert_default().observe(&sample);
                }
                None
            }
            _ => return,
        };
        self.aim(signals);
        if let Some((time, load)) = load {
            self.forecaster.observe_tasks(time, load, saturated >= SATURATED);
        }
    }
}

impl Signals<'_> {
    fn startup(&self) -> Span {
        self.policy.startup.or_else(|| self.tasks.learned_startup()).unwrap_or(DEFAULT_STARTUP)
    }

    /// A metric's sources combined, as a check will read them, with the time of the newest.
    fn read_load(&mut self, metric: &Name, aggregation: Aggregation) -> Option<(Timestamp, Load)> {
        let series = self.series.iter_mut().find(|series| series.name() == metric)?;
        series.warm_cache(aggregation, self.tasks, self.policy.warmup, self.now);
        let reading = series.reading(&aggregation, self.tasks, self.policy.warmup, self.now);
        let running = self.tasks.counts().running;
        (!reading.is_blind()).then(|| (reading.newest, reading.load(aggregation.combine, running)))
    }

    fn read(&mut self, metric: &Name, aggregation: Aggregation) -> Option<(Timestamp, f64)> {
        self.read_load(metric, aggregation).map(|(time, load)| (time, load.estimate))
    }

    /// A lone source's past is history worth having, though too old to scale on.
    fn past_load(
        &self,
        sample: &Sample,
        time: Timestamp,
        forecasting: &Forecasting<'_>,
    ) -> Option<(Timestamp, f64)> {
        let series = self.series.iter().find(|series| *series.name() == sample.metric)?;
        let is_past = series.sources() == 1 && self.now >= time + forecasting.aggregation.stale_after;
        Some((time, sample.value.filter(|_| is_past)?))
    }

    fn queue(&mut self, check: &Queue) -> Option<QueueSample> {
        let (time, backlog) = self.read(&check.metric, check.aggregation())?;
        let [in_flight, arrivals] = [&check.in_flight, &check.arrivals]
            .map(|metric| Some(self.read(metric.as_ref()?, check.aggregation())?.1));
        let (workers, idle) = (self.running.into(), self.tasks.idle().into());
        Some(QueueSample { time, backlog, in_flight, arrivals, workers, idle })
    }

    fn latency(&mut self, check: &Latency, forecaster: &Forecaster) -> Option<LatencySample> {
        let (time, latency) = self.read(&check.metric, check.aggregation())?;
        let ((_, load), outlook) = (self.read(&check.load, check.load_aggregation())?, forecaster.outlook()?);
        Some(LatencySample {
            time,
            latency: (latency / check.target.0).min(f64::MAX),
            load,
            tasks: self.running.into(),
            covered: outlook.keep * (1.0 + outlook.slack),
            lag: check.lag(),
            startup: self.startup(),
        })
    }
}
