//! A forecaster as format 1 stores it. The structs are frozen: only the conversions may change.

use serde::Deserialize;

use crate::core::forecast::{self as live, cadence, exceedance, history, horizon};
use crate::core::forecast::{learner, margin, period, point, residuals};
use crate::core::policy::Forecast;
use crate::core::state;
use crate::core::time::{Span, Timestamp};

#[derive(Deserialize)]
pub(super) struct Forecasts(Vec<Entry>);

#[derive(Deserialize)]
struct Entry {
    check: Forecast,
    forecaster: Forecaster,
}

#[derive(Deserialize)]
pub(super) struct Forecaster {
    goal: Goal,
    cadence: Cadence,
    latest: Option<(Timestamp, f64)>,
    earlier_peak: f64,
    history: History,
    period: Period,
    soon: Lookout,
    then: Lookout,
    margin: Margin,
    settled: u8,
    outlook: Outlook,
    last_order: f64,
    is_current: bool,
}

#[derive(Deserialize)]
struct Goal {
    startup: Span,
    risk: f64,
    per_task: f64,
}

#[derive(Deserialize)]
struct Cadence {
    step: Span,
    ends: Timestamp,
    gaps: Vec<Span>,
    interval: Span,
}

/// Square roots of loads, as 16-bit floats.
#[derive(Deserialize)]
struct History {
    recent: Vec<i16>,
    peaks: Vec<i16>,
    steps: u64,
    record: f32,
}

#[derive(Deserialize)]
struct Period {
    agreement: Vec<f32>,
    best: Option<usize>,
}

#[derive(Deserialize)]
struct Lookout {
    centre: Learner,
    odds: Learner,
    errors: Errors,
    claims: Vec<Claim>,
}

/// The lists are empty before the first lesson.
#[derive(Deserialize)]
struct Learner {
    shifts: Vec<f32>,
    slope: Vec<f32>,
    curvature: Vec<f32>,
    lessons: u32,
}

#[derive(Deserialize)]
struct Claim {
    expected: f32,
    errors: Errors,
}

#[derive(Deserialize)]
struct Errors {
    means: [f32; 3],
    count: f32,
    wary: u8,
    alert: u8,
    grain: f32,
    surprises: [Surprise; 8],
}

#[derive(Deserialize)]
struct Surprise {
    size: f32,
    age: f32,
}

#[derive(Deserialize)]
struct Margin {
    boldness: f32,
    slack: f64,
    counts: Vec<u32>,
    measured: u32,
    short: u32,
}

#[derive(Deserialize)]
struct Outlook {
    expected: f64,
    order: f64,
    keep: f64,
    slack: f64,
    horizon: Span,
}

impl From<Forecasts> for state::Forecasts {
    fn from(old: Forecasts) -> Self {
        old.0.into_iter().map(|entry| (entry.check, entry.forecaster.into())).collect()
    }
}

impl From<Forecaster> for live::Forecaster {
    fn from(old: Forecaster) -> Self {
        let Goal { startup, risk, per_task } = old.goal;
        let Cadence { step, ends, gaps, interval } = old.cadence;
        let Outlook { expected, order, keep, slack, horizon } = old.outlook;
        Self {
            cadence: cadence::Cadence { step, ends, gaps, interval },
            latest: old.latest,
            earlier_peak: old.earlier_peak,
            history: old.history.into(),
            period: period::PeriodDetector { scores: old.period.agreement, best: old.period.best },
            soon: old.soon.into(),
            then: old.then.into(),
            margin: old.margin.into(),
            settled: old.settled,
            outlook: live::Outlook { expected, order, keep, slack, horizon, ..Default::default() },
            last_order: old.last_order,
            is_current: old.is_current,
            ..Self::new(live::Goal { startup, risk, per_task })
        }
    }
}

impl From<History> for history::History {
    fn from(old: History) -> Self {
        let codes = |codes: Vec<i16>| codes.into_iter().map(history::Code).collect();
        Self { recent: codes(old.recent), peaks: codes(old.peaks), steps: old.steps, record: old.record }
    }
}

impl From<Lookout> for horizon::HorizonModel {
    fn from(old: Lookout) -> Self {
        let pending = |claim: Claim| horizon::PendingForecast {
            expected: claim.expected,
            residuals: claim.errors.into(),
        };
        Self {
            point: point::PointForecast(old.centre.into()),
            exceedance: exceedance::ExceedanceModel(old.odds.into()),
            residuals: old.errors.into(),
            pending: old.claims.into_iter().map(pending).collect(),
        }
    }
}

impl<const N: usize> From<Learner> for learner::Learner<N> {
    fn from(old: Learner) -> Self {
        Self { shifts: old.shifts, gradient: old.slope, hessian: old.curvature, examples: old.lessons }
            .widened()
    }
}

impl From<Errors> for residuals::Residuals {
    fn from(old: Errors) -> Self {
        Self {
            means: old.means,
            count: old.count,
            after_fall: old.wary,
            after_jump: old.alert,
            resolution: old.grain,
            underestimates: old
                .surprises
                .map(|Surprise { size, age }| residuals::Underestimate { size, age }),
        }
    }
}

impl From<Margin> for margin::Margin {
    fn from(old: Margin) -> Self {
        Self {
            calibration_offset: old.boldness,
            slack: old.slack,
            counts: old.counts.into(),
            measured: old.measured,
            short: old.short,
        }
    }
}
