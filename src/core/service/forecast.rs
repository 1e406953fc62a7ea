//! The `forecast` check, and a queue's forecast. The fold has done the forecasting; this weighs it
//! against `desired`.

use super::checks::{CheckContext, Opinion, note};
use crate::core::forecast::Outlook;
use crate::core::name::Name;
use crate::core::number::{Figure, tasks_for};
use crate::core::policy::{Aggregation, Forecast, Forecasting, Queue};
use crate::core::record::ForecastReport;
use crate::core::state::{Learned, Load};

/// While a backlog drains, workers stay until they are this many times what it needs. Otherwise
/// one would go with each sample.
const DRAIN_SLACK: f64 = 1.25;

/// What a forecast's count is worked out from.
pub(super) struct Basis<'a> {
    pub learned: Option<&'a Learned>,
    pub outlook: Outlook,
    /// The load as it is read now.
    pub present: Option<Load>,
    pub risk: f64,
    pub per_task: f64,
}

impl<'a> Basis<'a> {
    pub(crate) fn new(learned: Option<&'a Learned>, present: Option<Load>, risk: f64, per_task: f64) -> Self {
        let forecaster = learned.map(|learned| &learned.forecaster);
        let mut outlook = forecaster.and_then(|forecaster| forecaster.outlook()).unwrap_or_default();
        // The load can rise with no sample, as when a task that had reported starts to count.
        if let Some(load) = present.as_ref().map(|present| present.estimate)
            && forecaster.and_then(|forecaster| forecaster.latest()).is_none_or(|latest| load > latest)
        {
            outlook = outlook.covering(load, load);
        }
        Self { learned, outlook, present, risk, per_task }
    }
}

impl CheckContext<'_, '_> {
    pub(super) fn forecast(&mut self, check: &Forecast, learned: Option<&Learned>) -> Opinion {
        let mut opinion = Opinion::NONE;
        let Some(load) = self.show_load(&check.metric, &check.aggregation(), &mut opinion) else {
            return opinion;
        };
        let basis = Basis::new(learned, Some(load), check.risk(), check.per_task.0);
        let count = self.forecast_count(&basis, None);
        // The outlook still covers a wild sample for a step after the next one took it back.
        let reading = self.target.service.reading(&check.metric, &check.aggregation(), self.now);
        let most =
            reading.most_after_jump().max(self.desired).max(tasks_for(load.estimate, check.per_task.0));
        if count > most {
            note!(self, "; at most {most}, after a jump that no second sample confirmed");
        }
        Opinion { count: Some(count.min(most)), ..opinion }
    }

    /// Workers for the arrivals that are expected. Their margin also drains a small backlog.
    pub(super) fn forecast_queue(
        &mut self,
        check: &Queue,
        forecasting: &Forecasting<'_>,
        learned: Option<&Learned>,
        opinion: &mut Opinion,
    ) -> Option<u32> {
        let backlog = self.show_load(&check.metric, &forecasting.aggregation, opinion);
        let arrivals = forecasting.metric.and_then(|metric| {
            note!(self, " and ");
            self.show_load(metric, &forecasting.aggregation, opinion)
        });
        let largest = backlog.iter().chain(&arrivals).map(|load| load.estimate).reduce(f64::max)?;
        let Some(per_task) = learned.and_then(Learned::per_task) else {
            return Some(self.hold_while_learning(largest > 0.0, "an item's time"));
        };
        let mut basis = Basis::new(learned, arrivals, forecasting.risk, per_task);
        if let Some(backlog) = backlog.map(|backlog| backlog.estimate).filter(|backlog| *backlog > 0.0) {
            let drain = backlog / check.drain_within.unwrap_or_default().secs_f64();
            let need = (basis.outlook.expected + drain).clamp(f64::MIN_POSITIVE, f64::MAX);
            let hold = basis.outlook.hold.max(need * DRAIN_SLACK).min(f64::MAX);
            basis.outlook = Outlook { hold, ..basis.outlook.covering(need, need) };
        }
        let count = self.forecast_count(&basis, None);
        // The band is in arrivals a second, and would be plotted against the backlog.
        self.report.iter_mut().for_each(|report| report.forecast = None);
        Some(count)
    }

    /// Reads a load, and names it in the arithmetic.
    pub(super) fn show_load(
        &mut self,
        metric: &Name,
        aggregation: &Aggregation,
        opinion: &mut Opinion,
    ) -> Option<Load> {
        let reading = self.read(metric, aggregation, opinion)?;
        let load = self.load(&reading, aggregation.combine);
        self.show(metric, aggregation, &reading, load.estimate);
        Some(load)
    }

    /// Until `what` is learned, any load keeps the count, or starts a task to learn from.
    pub(super) fn hold_while_learning(&mut self, has_load: bool, what: &str) -> u32 {
        let most = if has_load { self.desired } else { 0 };
        self.settle(u32::from(has_load), most, format_args!("until {what} is learned"))
    }

    /// `doubt` is a reason of the check's own to remove no task.
    pub(super) fn forecast_count(&mut self, basis: &Basis<'_>, doubt: Option<&str>) -> u32 {
        let (desired, spare, per_task) = (self.desired, self.policy.spare, basis.per_task);
        let (lowest, highest) = basis.outlook.range(|load| {
            let count = tasks_for(load, per_task);
            desired.cmp(&spare.map_or(count, |spare| spare.on_top_of(count)))
        });
        self.show_outlook(basis, lowest, highest);

        let present = basis.present.as_ref();
        let unseen = present.map_or(0.0, |present| (present.most(per_task) - present.estimate).max(0.0));
        let (least, most) = (tasks_for(lowest, per_task), tasks_for(highest + unseen, per_task));
        let is_settling = basis.learned.is_none_or(|learned| learned.forecaster.is_settling());
        let silent = present.map_or(0, |present| present.silent);
        match doubt.or(is_settling.then_some("until a few more samples have come")) {
            Some(doubt) => self.settle(least, most.max(desired), format_args!("{doubt}")),
            None if silent > 0 => self.settle_silent(least, silent, || most),
            None => {
                self.settle(least, most, format_args!("that may be needed before they could be replaced"))
            }
        }
    }

    fn show_outlook(&mut self, basis: &Basis<'_>, low: f64, high: f64) {
        let Some(report) = &mut self.report else { return };
        let (expected, covered) = (rounded(basis.outlook.expected), rounded(low));
        report.forecast = Some(ForecastReport { expected, low: covered, high: rounded(high) });
        note!(
            self,
            " now; over a horizon of {} at risk {}, (expected {} {} margin {}) ÷ {} per task",
            basis.outlook.horizon.rounded(),
            Figure(basis.risk),
            Figure(expected),
            if covered < expected { '−' } else { '+' },
            Figure((covered - expected).abs()),
            Figure(basis.per_task),
        );
    }
}

/// To four digits: a forecast has no more.
fn rounded(load: f64) -> f64 {
    format!("{load:.3e}").parse().ok().filter(|load: &f64| load.is_finite()).unwrap_or(load)
}
