//! The `steps` check. It is relative to `desired`, so each sample may move the count only once.

use super::checks::{CheckContext, Opinion, note};
use crate::core::limits;
use crate::core::policy::Steps;

impl CheckContext<'_, '_> {
    pub(super) fn steps(&mut self, check: &Steps) -> Opinion {
        let (mut opinion, aggregation, desired) = (Opinion::NONE, check.aggregation(), self.desired);
        let Some(reading) = &self.read(&check.metric, &aggregation, &mut opinion) else { return opinion };
        let value = reading.value(aggregation.combine, self.running(), 0.0);
        self.show(&check.metric, &aggregation, reading, value);
        // There is no share to give a silent task here, so it blocks scale-in outright.
        opinion.partial |= reading.silent(self.running()) > 0;

        // Nested thresholds all match, and the farthest is meant. Adding outranks removing.
        let steps =
            check.rules.iter().filter(|rule| rule.matches(value)).map(|rule| rule.add.step_from(desired));
        let Some(step) = steps.max_by_key(|step| (*step > 0, step.abs())) else {
            note!(self, " matches no rule");
            return opinion;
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
