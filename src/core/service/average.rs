//! The `average` check. An average is a load only when multiplied by the tasks that it was
//! measured over. Multiplying by today's count is how other autoscalers overshoot.

use super::checks::{CheckContext, Opinion, note};
use crate::core::name::Name;
use crate::core::number::{DUST, Figure, counted, need_for};
use crate::core::policy::{Aggregation, Average, Over};
use crate::core::state::Reading;

/// The connectors name their percentages so: `cpu_utilization`, `memory_utilization`.
const PERCENT_SUFFIX: &str = "_utilization";

impl CheckContext<'_, '_> {
    pub(super) fn average(&mut self, check: &Average) -> Opinion {
        let (mut opinion, aggregation, goal) = (Opinion::NONE, check.aggregation(), check.target.0);
        let Some(reading) = &self.read(&check.metric, &aggregation, &mut opinion) else { return opinion };

        if reading.is_from_tasks() {
            // Any other source here is most likely a task whose own event has yet to come.
            let (sum, silent) = (reading.tasks.sum, reading.silent(self.running()));
            self.value += sum;
            self.show_mean(check, reading);
            let least = need_for(sum, goal);
            return Opinion {
                count: Some(self.settle_silent(least, silent, || least + f64::from(silent))),
                ..opinion
            };
        }

        let first = reading.value(aggregation.combine, 0, 0.0);
        self.show(&check.metric, &aggregation, reading, first);
        let value =
            first + check.plus.as_ref().map_or(0.0, |plus| self.addend(plus, &aggregation, &mut opinion));
        let Some((fewest, most)) =
            self.target.service.running.range(reading.oldest - check.lag(), reading.newest)
        else {
            note!(
                self,
                ", but no task is known to have been running then: publish task events or an inventory"
            );
            return Opinion { blind: true, ..opinion };
        };
        let pinned = self.pinned_multiplier(check, reading, first).filter(|pinned| *pinned < fewest);
        let multiplier = pinned.unwrap_or(fewest);
        let when = if pinned.is_some() { "running when it last changed" } else { "running when measured" };
        note!(self, " × {multiplier} {when} ÷ target {}", Figure(goal));
        if let Some(report) = &mut self.report {
            report.multiplier = Some(multiplier);
        }
        let needed = |running: u32| need_for(value * f64::from(running), goal);
        let count = self.settle(needed(multiplier), needed(most), format_args!("if {most} were running"));
        Opinion { count: Some(count), ..opinion }
    }

    fn addend(&mut self, metric: &Name, aggregation: &Aggregation, opinion: &mut Opinion) -> f64 {
        note!(self, " plus ");
        let Some(reading) = &self.read(metric, aggregation, opinion) else { return 0.0 };
        let value = reading.value(aggregation.combine, 0, 0.0);
        self.show(metric, aggregation, reading, value);
        value
    }

    /// "cpu_utilization 69.2% against 70%: 33 tasks × 69.2152 ÷ 70". The report has the tasks' mean,
    /// since that is what the target is for.
    fn show_mean(&mut self, check: &Average, reading: &Reading) {
        if self.report.is_none() {
            return;
        }
        let (tasks, goal) = (reading.tasks.count, Figure(check.target.0));
        let mean = reading.tasks.sum / f64::from(tasks.max(1));
        let (brief, unit) = match check.metric.ends_with(PERCENT_SUFFIX) {
            true => (Figure((mean * 10.0).round() / 10.0), "%"),
            false => (Figure(mean), ""),
        };
        self.report_sample(&check.metric, &check.aggregation(), reading, mean, format_args!("{brief}{unit}"));
        note!(self, " against {goal}{unit}: {} × {} ÷ {goal}", counted(tasks.into(), "task"), Figure(mean));
    }

    /// A value that has not moved since the last scale-out has probably not been measured since.
    fn pinned_multiplier(&self, check: &Average, reading: &Reading, value: f64) -> Option<u32> {
        let mut pins = self.target.service.pinned.iter();
        let pin = pins.find(|pin| pin.metric == check.metric && (pin.value - value).abs() <= value * DUST)?;
        let series = self.target.service.series(&check.metric)?;
        let moved_and_came_back =
            series.sources() == 1 && check.aggregation().over == Over::Last && series.changed_at() > pin.time;
        let in_time = reading.newest < pin.time + check.lag() + self.policy.timeout();
        (in_time && !moved_and_came_back).then_some(pin.multiplier)
    }
}
