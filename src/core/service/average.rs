//! The `average` check. An average is a load only when multiplied by the tasks that it was
//! measured over. Multiplying by today's count is how other autoscalers overshoot.

use std::ops::RangeInclusive;

use super::checks::{CheckContext, Opinion, note};
use crate::core::name::Name;
use crate::core::number::{DUST, Figure, counted, need_for};
use crate::core::policy::{Aggregation, Average, Combine, Over};
use crate::core::state::{Load, Reading};

/// After this many scale-outs in a row that left an average where it was, more are futile.
const FUTILE_AFTER: u32 = 2;
/// An average further above its target may be flat because the tasks are full, so it is followed.
const FUTILE_UP_TO: f64 = 1.2;
/// Nor is a percentage that stands at about 100 proof of anything, though no `ceiling` is stated.
const FULL_PERCENT: RangeInclusive<f64> = 97.0..=101.0;

/// The connectors name their percentages so: `cpu_utilization`, `memory_utilization`.
const PERCENT_SUFFIX: &str = "_utilization";

/// An average, the tasks that it stands for, and the count that follows.
struct Measured {
    average: f64,
    over: u32,
    load: Load,
    count: u32,
}

impl CheckContext<'_, '_> {
    pub(super) fn average(&mut self, check: &Average) -> Opinion {
        let mut opinion = Opinion::NONE;
        let Some(reading) = &self.read(&check.metric, &check.aggregation(), &mut opinion) else {
            return opinion;
        };
        let measured = match reading.is_from_tasks() {
            // Any other source here is most likely a task whose own event has yet to come.
            true => self.average_of_tasks(check, &reading.of_tasks()),
            false => self.outside_average(check, reading, &mut opinion),
        };
        if let Some(report) = &mut self.report {
            (report.average, report.multiplier) = (Some(measured.average), Some(measured.over));
        }
        if measured.count > self.desired && self.is_futile(check, &measured) {
            note!(self, "; no more, since the last {FUTILE_AFTER} scale-outs did not lower it");
            return Opinion { count: Some(self.desired), futile: true, ..opinion };
        }
        Opinion { count: Some(measured.count), ..opinion }
    }

    fn average_of_tasks(&mut self, check: &Average, reading: &Reading) -> Measured {
        let goal = check.target.0;
        let extreme = check.combine.filter(|combine| matches!(combine, Combine::Max | Combine::Min));
        let load = self.load(reading, extreme.unwrap_or(Combine::Sum));
        let tasks = f64::from(load.sources.max(1));
        let (average, least, most) = match extreme {
            Some(_) => {
                (load.measured, load.least * tasks, load.least * tasks + goal * f64::from(load.silent))
            }
            None => (load.measured / tasks, load.least, load.most(goal)),
        };
        // Surge and canaries go away again, so only the average says whether `desired` is enough.
        let over = load.sources.min(self.desired);
        self.value += load.measured;
        self.show_mean(check, reading, average, over);
        if load.least > load.measured {
            note!(self, " × {:.2} for those at their ceiling", load.least / load.measured);
        }
        let least = need_for(least * f64::from(over) / tasks, goal);
        Measured { count: self.settle_load(&load, least, need_for(most, goal)), average, over, load }
    }

    /// "cpu_utilization 69.2% against 70%: 33 tasks × 69.2152 ÷ 70". The report has the tasks' mean,
    /// since that is what the target is for.
    fn show_mean(&mut self, check: &Average, reading: &Reading, mean: f64, tasks: u32) {
        if self.report.is_none() {
            return;
        }
        let goal = Figure(check.target.0);
        let (brief, unit) = match check.metric.ends_with(PERCENT_SUFFIX) {
            true => (Figure((mean * 10.0).round() / 10.0), "%"),
            false => (Figure(mean), ""),
        };
        self.report_sample(&check.metric, &check.aggregation(), reading, mean, format_args!("{brief}{unit}"));
        note!(self, " against {goal}{unit}: {} × {} ÷ {goal}", counted(tasks.into(), "task"), Figure(mean));
    }

    fn outside_average(&mut self, check: &Average, reading: &Reading, opinion: &mut Opinion) -> Measured {
        let (aggregation, goal) = (check.aggregation(), check.target.0);
        let load = reading.load(aggregation.combine, 0);
        self.show(&check.metric, &aggregation, reading, load.measured);
        self.note_uplift(&load);
        let added = check.plus.as_ref().map_or(0.0, |plus| self.addend(plus, &aggregation, opinion));

        let serving = self.target.service.serving(reading.oldest - check.lag(), reading.newest);
        // With no task to share it, the value is all the load that is sure to be there.
        let (fewest, most) = serving.unwrap_or((1, self.desired.max(1)));
        let pinned = self.pinned_multiplier(check, reading, load.measured).filter(|pinned| *pinned < fewest);
        let over = pinned.unwrap_or(fewest);
        match (serving, pinned) {
            (None, _) => note!(self, " with no task running"),
            (_, Some(_)) => note!(self, " × {over} running when it last changed"),
            (_, None) => note!(self, " × {over} running when measured"),
        }
        note!(self, " ÷ target {}", Figure(goal));
        let needed = |tasks: u32| need_for((load.least + added) * f64::from(tasks), goal);
        let count = match load.is_saturated() {
            true => self.settle_load(&load, needed(over), needed(most)),
            false => self.settle(needed(over), needed(most), format_args!("if {most} were running")),
        };
        Measured { count, average: load.measured, over, load }
    }

    /// Whether more tasks have been tried, and do not lower this average. A stated tolerance says
    /// how far it may be off, and then that alone applies.
    fn is_futile(&self, check: &Average, Measured { average, over, load, .. }: &Measured) -> bool {
        let service = &self.target.service;
        service.outcomes.futile_scale_outs(&check.metric, *average, *over) >= FUTILE_AFTER
            && check.tolerance.is_none()
            && check.plus.is_none()
            && *average <= check.target.0 * FUTILE_UP_TO
            && !FULL_PERCENT.contains(average)
            && load.saturated == 0.0
            && service.tasks.unready() == 0
    }

    fn addend(&mut self, metric: &Name, aggregation: &Aggregation, opinion: &mut Opinion) -> f64 {
        note!(self, " plus ");
        let Some(reading) = &self.read(metric, aggregation, opinion) else { return 0.0 };
        let value = reading.load(aggregation.combine, 0).measured;
        self.show(metric, aggregation, reading, value);
        value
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
