//! The `forecast` check. The fold has done the forecasting; this weighs it against `desired`.

use super::checks::{CheckContext, Opinion, note};
use crate::core::forecast::Outlook;
use crate::core::number::{Figure, tasks_for};
use crate::core::policy::Forecast;
use crate::core::record::ForecastReport;

impl CheckContext<'_, '_> {
    pub(super) fn forecast(&mut self, check: &Forecast) -> Opinion {
        let (mut opinion, aggregation, per_task) = (Opinion::NONE, check.aggregation(), check.per_task.0);
        let Some(reading) = &self.read(&check.metric, &aggregation, &mut opinion) else { return opinion };
        let present = self.load(reading, aggregation.combine);
        let load = present.estimate;
        self.show(&check.metric, &aggregation, reading, load);

        let forecaster = self.target.service.forecasts.get(check);
        let mut outlook = forecaster.and_then(|forecaster| forecaster.outlook()).unwrap_or_default();
        // The load can rise with no sample, as when a task that had reported starts to count.
        if forecaster.and_then(|forecaster| forecaster.latest()).is_none_or(|latest| load > latest) {
            outlook = outlook.covering(load, load);
        }
        let (desired, spare) = (self.desired, self.policy.spare);
        let (lowest, highest) = outlook.range(|load| {
            let count = tasks_for(load, per_task);
            desired.cmp(&spare.map_or(count, |spare| spare.on_top_of(count)))
        });
        self.show_outlook(&outlook, (lowest, highest), check);

        let unseen = (present.most(per_task) - load).max(0.0);
        let (least, most) = (tasks_for(lowest, per_task), tasks_for(highest + unseen, per_task));
        let silent = present.silent;
        let count = if forecaster.is_none_or(|forecaster| forecaster.is_settling()) {
            self.settle(least, most.max(desired), format_args!("until a few more samples have come"))
        } else if silent > 0 {
            self.settle_silent(least, silent, || most)
        } else {
            self.settle(least, most, format_args!("that may be needed before they could be replaced"))
        };
        Opinion { count: Some(count), ..opinion }
    }

    fn show_outlook(&mut self, outlook: &Outlook, (low, high): (f64, f64), check: &Forecast) {
        let Some(report) = &mut self.report else { return };
        let (expected, covered) = (rounded(outlook.expected), rounded(low));
        report.forecast = Some(ForecastReport { expected, low: covered, high: rounded(high) });
        note!(
            self,
            " now; over a horizon of {} at risk {}, (expected {} {} margin {}) ÷ {} per task",
            outlook.horizon.rounded(),
            Figure(check.risk()),
            Figure(expected),
            if covered < expected { '−' } else { '+' },
            Figure((covered - expected).abs()),
            Figure(check.per_task.0),
        );
    }
}

/// To four digits: a forecast has no more.
fn rounded(load: f64) -> f64 {
    format!("{load:.3e}").parse().ok().filter(|load: &f64| load.is_finite()).unwrap_or(load)
}
