//! The `latency` check: a forecast of the load, over what a task was seen to carry within the objective.

use super::checks::{CheckContext, Opinion, note};
use super::forecast::Basis;
use crate::core::number::Figure;
use crate::core::policy::Latency;
use crate::core::state::Learned;

impl CheckContext<'_, '_> {
    pub(super) fn latency(&mut self, check: &Latency, learned: Option<&Learned>) -> Opinion {
        let (mut opinion, mut of_latency, aggregation) = (Opinion::NONE, Opinion::NONE, check.aggregation());
        if let Some(reading) = self.read(&check.metric, &aggregation, &mut of_latency) {
            let latency = self.load(&reading, aggregation.combine).estimate;
            let words = format_args!("{} against {}", Figure(latency), Figure(check.target.0));
            self.report_sample(&check.metric, &aggregation, &reading, latency, words);
        }
        note!(self, "; ");
        let load = self.show_load(&check.load, &check.load_aggregation(), &mut opinion);
        let has_load = load.as_ref().is_none_or(|load| load.estimate > 0.0);
        // With no requests there is no latency to report, so its absence blocks nothing.
        if has_load {
            opinion.include(&of_latency);
        }
        if load.is_none() {
            return opinion;
        }
        let model = learned.and_then(|learned| learned.latency.as_deref());
        let Some((model, per_task)) = model.zip(learned.and_then(Learned::per_task)) else {
            return Opinion {
                count: Some(self.hold_while_learning(has_load, "a task's capacity")),
                ..opinion
            };
        };
        let basis = Basis::new(learned, load, check.forecasting().risk, per_task);
        let doubt = (has_load && model.is_missing()).then_some("while the objective is missed");
        let count = self.forecast_count(&basis, doubt);
        // The band is in the load's unit, and would be plotted against the latency.
        self.report.iter_mut().for_each(|report| report.forecast = None);
        let futile = has_load && model.is_futile();
        if futile {
            note!(self, "; the tasks that were added did not bring {} down", check.metric);
        }
        Opinion { count: Some(count), futile, ..opinion }
    }
}
