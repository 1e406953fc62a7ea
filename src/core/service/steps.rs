//! The `steps` check. It is relative to `desired`, so each sample may move the count only once.

use super::checks::{CheckContext, Opinion, note};
use crate::core::limits;
use crate::core::number::{Amount, DUST};
use crate::core::policy::{Otherwise, Rounding, Rule, Steps};

impl CheckContext<'_, '_> {
    pub(super) fn steps(&mut self, check: &Steps) -> Opinion {
        let (mut opinion, aggregation, desired) = (Opinion::NONE, check.aggregation(), self.desired);
        let Some(reading) = &self.read(&check.metric, &aggregation, &mut opinion) else { return opinion };
        let load = self.load(reading, aggregation.combine);
        let value = load.measured;
        self.show(&check.metric, &aggregation, reading, value);
        // There is no share to give a silent task here, so it blocks scale-in outright.
        opinion.partial |= load.silent > 0;

        // Nested thresholds all match, and the farthest is meant. Adding outranks removing.
        let steps = check
            .rules
            .iter()
            .filter(|rule| rule.matches(value))
            .map(|rule| step_of(rule, check.round, desired));
        let Some(step) = steps.max_by_key(|step| (*step > 0, step.abs())) else {
            note!(self, " matches no rule");
            return Opinion { count: check.otherwise.map(|Otherwise::Hold| desired), ..opinion };
        };
        let took_effect = self.target.service.change.map(|change| {
            let timed_out = change.time + self.policy.timeout();
            change.reached_at.map_or(timed_out, |reached| reached.min(timed_out))
        });
        if Some(reading.measured_from(aggregation.combine)) <= took_effect {
            note!(self, " was measured before the last change took effect, so {desired}");
            return Opinion { count: Some(desired), ..opinion };
        }
        let count = (i64::from(desired) + step).clamp(0, limits::COUNT.into()) as u32;
        note!(
            self,
            " matches a rule: {desired} {} {} = {count}",
            if step < 0 { '-' } else { '+' },
            step.abs()
        );
        Opinion { count: Some(count), ..opinion }
    }
}

/// The tasks that a rule adds to `desired`.
fn step_of(rule: &Rule, round: Option<Rounding>, desired: u32) -> i64 {
    let Some(add) = rule.add else {
        return i64::from(rule.to.map_or(desired, |to| to.0)) - i64::from(desired);
    };
    let exact = add.of(desired.into()).clamp(-f64::from(limits::COUNT), limits::COUNT.into());
    match (add, round) {
        (Amount::Percent(_), Some(Rounding::Up)) => (exact - exact.abs() * DUST).ceil() as i64,
        (Amount::Percent(_), Some(Rounding::Down)) => (exact + exact.abs() * DUST).floor() as i64,
        (Amount::Tasks(_), _) | (_, None) => add.step_from(desired),
    }
}
