//! The checks that forecast a load, and what they have in common.

use chrono_tz::Tz;

use super::{Aggregation, Check, Combine, Forecast, Latency, Over, Queue};
use crate::core::name::Name;
use crate::core::number::Measure;
use crate::core::problem::Problem;
use crate::core::time::Span;

const DEFAULT_RISK: f64 = 0.01;
/// Arrivals above capacity only wait a little, so a queue can take more risk.
const DEFAULT_QUEUE_RISK: f64 = 0.1;

/// What a check asks of its forecast.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Forecasting<'a> {
    /// The load's metric. `None` for a queue's arrivals that are inferred from its backlog.
    pub metric: Option<&'a Name>,
    pub aggregation: Aggregation,
    pub risk: f64,
    pub timezone: Option<Tz>,
}

impl Check {
    /// `None` where it forecasts nothing.
    pub(crate) fn forecasting(&self) -> Option<Forecasting<'_>> {
        match self {
            Self::Forecast(check) => Some(check.forecasting()),
            Self::Latency(check) => Some(check.forecasting()),
            Self::Queue(check) => check.forecasting(),
            Self::Total(_) | Self::Average(_) | Self::Exact(_) | Self::Steps(_) | Self::Schedule(_) => None,
        }
    }
}

impl Forecast {
    pub fn risk(&self) -> f64 {
        self.risk.map_or(DEFAULT_RISK, |risk| risk.0)
    }

    pub(crate) fn forecasting(&self) -> Forecasting<'_> {
        let (metric, aggregation) = (Some(&self.metric), self.aggregation());
        Forecasting { metric, aggregation, risk: self.risk(), timezone: self.timezone }
    }
}

impl Latency {
    /// How long before its `time` a latency may have been measured.
    pub(crate) fn lag(&self) -> Span {
        self.lag.unwrap_or(Span::minutes(1)) + self.aggregation().window
    }

    /// `window`, `over` and `combine` are about the latency. The load is a plain total.
    pub(crate) fn load_aggregation(&self) -> Aggregation {
        Aggregation { window: Span::ZERO, over: Over::Last, combine: Combine::Sum, ..self.aggregation() }
    }

    pub(crate) fn forecasting(&self) -> Forecasting<'_> {
        let risk = self.risk.map_or(DEFAULT_RISK, |risk| risk.0);
        Forecasting {
            metric: Some(&self.load),
            aggregation: self.load_aggregation(),
            risk,
            timezone: self.timezone,
        }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        Problem::unless(self.target.0 > 0.0, "target", "must be above zero")?;
        Problem::unless(
            self.load != self.metric,
            "load",
            "must be another metric, such as requests a second",
        )?;
        validate_risk(self.risk)
    }
}

impl Queue {
    pub(crate) fn forecasting(&self) -> Option<Forecasting<'_>> {
        self.forecast.then(|| Forecasting {
            metric: self.arrivals.as_ref(),
            aggregation: self.aggregation(),
            risk: self.risk.map_or(DEFAULT_QUEUE_RISK, |risk| risk.0),
            timezone: self.timezone,
        })
    }

    pub(super) fn validate_forecast(&self) -> Result<(), Problem> {
        Problem::unless(
            self.per_task.is_none(),
            "per_task",
            "does not go with `forecast`: give `drain_within`",
        )?;
        Problem::unless(
            self.drain_within > Some(Span::ZERO),
            "drain_within",
            "must be given, and above zero",
        )?;
        Problem::unless(self.item_time != Some(Span::ZERO), "item_time", "must be above zero")?;
        let is_known = self.arrivals.is_some() || self.item_time.is_some();
        Problem::unless(is_known, "forecast", "needs `arrivals` or `item_time`, to work out the other")?;
        validate_risk(self.risk)
    }
}

pub(super) fn validate_risk(risk: Option<Measure>) -> Result<(), Problem> {
    let is_share = risk.is_none_or(|Measure(risk)| risk > 0.0 && risk < 1.0);
    Problem::unless(is_share, "risk", "must be between 0 and 1, such as 0.01")
}
