//! The `forecast` check. The fold has done the forecasting; this weighs it against `desired`.

use super::checks::{Opinion, Probe, note};
use crate::core::forecast::Outlook;
use crate::core::number::{Figure, tasks_for};
use crate::core::policy::Forecast;

impl Probe<'_, '_> {
    pub(super) fn forecast(&mut self, check: &Forecast) -> Opinion {
        let (mut opinion, lens, per_task) = (Opinion::NONE, check.lens(), check.per_task.0);
        let Some(reading) = self.read(&check.metric, &lens, &mut opinion) else { return opinion };
        let running = self.running();
        let load = reading.value(lens.combine, running, 0.0);
        self.show(&check.metric, &lens, reading, load);

        let forecaster = self.target.forecasts.get(check);
        let mut outlook = forecaster.and_then(|forecaster| forecaster.outlook()).unwrap_or_default();
        // The load can rise with no sample, as when a task that had reported starts to count.
        if forecaster.and_then(|forecaster| forecaster.latest()).is_none_or(|latest| load > latest) {
            outlook = outlook.covering(load, load);
        }
        self.show_outlook(&outlook, check);

        let least = tasks_for(outlook.order, per_task);
        let unseen = reading.value(lens.combine, running, per_task) - load;
        let (most, silent) = (tasks_for(outlook.keep + unseen, per_task), reading.silent(running));
        let count = if forecaster.is_none_or(|forecaster| forecaster.is_settling()) {
            let most = most.max(self.desired);
            self.settle(least, most, format_args!("until a few more samples have come"))
        } else if silent > 0 {
            self.settle_silent(least, silent, || most)
        } else {
            self.settle(least, most, format_args!("that may be needed before they could be replaced"))
        };
        Opinion { count: Some(count), ..opinion }
    }

    fn show_outlook(&mut self, outlook: &Outlook, check: &Forecast) {
        if self.report.is_none() {
            return;
        }
        let margin = outlook.order - outlook.expected;
        note!(
            self,
            " now; (expected {} {} margin {}) over a horizon of {} at risk {} ÷ {} per task",
            Figure(outlook.expected),
            if margin < 0.0 { '−' } else { '+' },
            Figure(margin.abs()),
            outlook.horizon,
            Figure(check.risk()),
            Figure(check.per_task.0),
        );
    }
}
