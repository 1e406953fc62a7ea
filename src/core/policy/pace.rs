//! How quickly a service may move: the pace that it shares with node groups, and its own limits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PaceSettings;
use crate::core::limits;
use crate::core::number::Amount;
use crate::core::problem::Problem;
use crate::core::time::Span;

/// How quickly a service may move in one direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServicePace {
    /// How long the wanted count must stay on this side of `desired` before a command.
    pub debounce: Option<Span>,
    /// How long after a command the next in this direction must wait.
    pub cooldown: Option<Span>,
    /// The most that one command may add or remove: `4` or `50%`.
    pub step: Option<Amount>,
    /// The most that all the commands of a period may add or remove together.
    #[serde(default, deserialize_with = "super::or_default", skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<RateLimit>,
    /// Which of several limits applies. Default: max, the one that allows most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<Select>,
    /// With `false`, the checks never move the count this way. Bounds and overrides still do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// A budget of change for any period of some length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    /// `4`, or `50%` of the count at the start of the period, rounded up.
    pub change: Amount,
    /// The length of the period.
    pub per: Span,
}

/// Which of several limits applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Select {
    /// The one that allows the largest change.
    #[default]
    Max,
    /// The one that allows the smallest.
    Min,
}

impl ServicePace {
    /// Each command is remembered for the longest period, so this bounds that memory.
    const LONGEST_PERIOD: Span = Span::minutes(24 * 60);

    pub(super) fn settings(&self) -> PaceSettings {
        PaceSettings { debounce: self.debounce, cooldown: self.cooldown, step: self.step }
    }

    pub(super) fn validate(&self, field: &str) -> Result<(), Problem> {
        self.settings().validate(field)?;
        let few = self.limits.len() <= limits::LIST;
        Problem::unless(few, "limits", format_args!("more than the limit of {}", limits::LIST))
            .map_err(|problem| problem.under(field))?;
        self.limits.iter().enumerate().try_for_each(|(index, RateLimit { change, per })| {
            let in_range = Span::ZERO < *per && *per <= Self::LONGEST_PERIOD;
            Problem::unless(!change.is_negative() && !change.is_zero(), "change", "must be above zero")
                .and(Problem::unless(in_range, "per", "must be above zero, and at most a day"))
                .map_err(|problem| problem.under(index).under("limits").under(field))
        })
    }
}
