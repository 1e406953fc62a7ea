//! What each check must state, and which of its fields go together.

use super::learning::validate_risk;
use super::{Check, Over, Queue, Rule, Steps};
use crate::core::limits;
use crate::core::problem::Problem;
use crate::core::time::Span;

impl Check {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        self.vote_rules().validate()?;
        if let Some((_, aggregation)) = self.signal() {
            positive(aggregation.ceiling.unwrap_or(1.0), "ceiling")?;
            positive(aggregation.stale_after.secs_f64(), "stale_after")?;
            Problem::unless(
                aggregation.over == Over::Last || aggregation.window > Span::ZERO,
                "over",
                "needs a `window`",
            )?;
        }
        match self {
            Self::Total(total) => positive(total.per_task.0, "per_task"),
            Self::Average(average) => positive(average.target.0, "target"),
            Self::Exact(_) => Ok(()),
            Self::Queue(queue) => queue.validate(),
            Self::Steps(Steps { rules, .. }) => {
                let some = (1..=limits::LIST).contains(&rules.len());
                Problem::unless(some, "rules", format_args!("give between 1 and {} rules", limits::LIST))?;
                let mut rules = rules.iter().enumerate();
                rules.try_for_each(|(index, rule)| rule.validate().map_err(|p| p.under(index).under("rules")))
            }
            Self::Schedule(schedule) => {
                Problem::unless(schedule.start != schedule.end, "end", "equals `start`")
            }
            Self::Forecast(forecast) => {
                positive(forecast.per_task.0, "per_task")?;
                validate_risk(forecast.risk)
            }
            Self::Latency(latency) => latency.validate(),
        }
    }
}

impl Queue {
    fn validate(&self) -> Result<(), Problem> {
        positive(self.concurrency.map_or(1.0, |items| items.0), "concurrency")?;
        if self.forecast {
            return self.validate_forecast();
        }
        Problem::unless(self.risk.is_none(), "risk", "needs `forecast: true`")?;
        Problem::unless(self.timezone.is_none(), "timezone", "needs `forecast: true`")?;
        match (self.per_task, self.item_time, self.drain_within) {
            (Some(per_task), None, None) => {
                Problem::unless(self.arrivals.is_none(), "arrivals", "needs `item_time` and `drain_within`")?;
                positive(per_task.0, "per_task")
            }
            (None, Some(item_time), Some(drain_within)) => {
                positive(item_time.secs_f64(), "item_time")?;
                positive(drain_within.secs_f64(), "drain_within")
            }
            _ => Err(Problem::new("give either `per_task`, or both `item_time` and `drain_within`")),
        }
    }
}

impl Rule {
    fn validate(&self) -> Result<(), Problem> {
        Problem::unless(self.add.is_some() != self.to.is_some(), "add", "give either `add` or `to`")?;
        Problem::unless(
            self.above.is_none() || self.at_least.is_none(),
            "above",
            "and `at_least` cannot both be given",
        )?;
        match (self.above.or(self.at_least), self.below) {
            (None, None) => Err(Problem::new("a rule needs `above` or `below`")),
            (Some(above), Some(below)) => {
                Problem::unless(above < below, "above", "must be less than `below`")
            }
            _ => Ok(()),
        }
    }
}

fn positive(number: f64, field: &str) -> Result<(), Problem> {
    Problem::unless(number > 0.0, field, "must be above zero")
}
