//! The policy of a service, or of a queue's workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Activation, Check, Mode, Pace, Pacing, ServicePace, or_default, validate_bounds, validate_name};
use crate::core::limits;
use crate::core::name::{Labels, Name};
use crate::core::number::{Amount, Count, Measure};
use crate::core::problem::Problem;
use crate::core::resources::Resources;
use crate::core::time::Span;

/// How to scale a service, or a queue's workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServicePolicy {
    /// The target's name.
    pub service: Name,
    /// The fewest tasks. Default: 1, or 0 with a queue check.
    pub min: Option<Count>,
    /// The most tasks.
    pub max: Count,
    /// Each check gives a count, and the highest wins.
    #[serde(default, deserialize_with = "or_default")]
    pub checks: Vec<Check>,
    /// Scaling out. Default: no debounce, and a cooldown of 5s.
    #[serde(default, deserialize_with = "or_default")]
    pub up: ServicePace,
    /// Scaling in. Default: a debounce of 2m and a cooldown of 1m; neither with a forecast check.
    #[serde(default, deserialize_with = "or_default")]
    pub down: ServicePace,
    /// How long to wait for a change or a rollout to take effect. Default: 5m.
    pub timeout: Option<Span>,
    #[serde(default)]
    pub mode: Mode,
    /// How long a new task takes to be running. Default: learned from task events.
    pub startup: Option<Span>,
    /// How long a new task's own samples are set aside. Default: 30s, for a task that was seen to start.
    pub warmup: Option<Span>,
    /// Headroom above the checks: `2` or `10%`.
    pub spare: Option<Amount>,
    /// A floor while a check is blind.
    pub fallback: Option<Count>,
    /// Go to zero, whatever `min` is, once no check has been active for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_after: Option<Span>,
    /// The pool that the tasks run in.
    pub pool: Option<Name>,
    /// What each task needs.
    pub resources: Option<Resources>,
    /// The labels that a task's node must have.
    pub requires: Option<Labels>,
    /// This service's claim on a full pool, relative to others. Default: 1.
    pub weight: Option<Measure>,
}

impl ServicePolicy {
    /// How long a change or a rollout may take, where the policy does not say.
    pub const TIMEOUT: Span = Span::minutes(5);
    /// The debounce for scale-in, where the policy states none.
    pub const DOWN_DEBOUNCE: Span = Span::minutes(2);

    /// The longest period of its limits on change.
    pub fn longest_period(&self) -> Span {
        self.up.limits.iter().chain(&self.down.limits).map(|limit| limit.per).max().unwrap_or_default()
    }

    pub fn min(&self) -> u32 {
        self.min.map_or_else(|| u32::from(!self.has_backlog()).min(self.max.0), |min| min.0)
    }

    pub fn has_backlog(&self) -> bool {
        self.checks.iter().any(Check::is_backlog)
    }

    /// Whether the debounce of scale-in is the default, which grows while the count flaps.
    pub fn adapts_debounce(&self) -> bool {
        self.down.debounce.is_none() && !self.checks.iter().any(Check::learns)
    }

    pub fn timeout(&self) -> Span {
        self.timeout.unwrap_or(Self::TIMEOUT)
    }

    pub fn weight(&self) -> f64 {
        self.weight.map_or(1.0, |weight| weight.0)
    }

    pub fn pacing(&self) -> Pacing {
        // A forecast weighs its own scale-in.
        let down = if self.checks.iter().any(Check::learns) {
            Pace::default()
        } else {
            Pace { debounce: Self::DOWN_DEBOUNCE, cooldown: Span::minutes(1), step: None }
        };
        Pacing { mode: self.mode, up: self.up.settings().or(Pace::UP), down: self.down.settings().or(down) }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        validate_name(&self.service, "service")?;
        validate_bounds(self.min(), self.max.0)?;
        self.up.validate("up")?;
        self.down.validate("down")?;
        Problem::unless(!self.spare.is_some_and(Amount::is_negative), "spare", "must not be negative")?;
        Problem::unless(self.weight() > 0.0, "weight", "must be above zero")?;
        Problem::unless(self.pool.as_ref() != Some(&self.service), "pool", "has the service's own name")?;
        let few = self.checks.len() <= limits::LIST;
        Problem::unless(few, "checks", format_args!("more than the limit of {}", limits::LIST))?;
        self.checks.iter().enumerate().try_for_each(|(index, check)| {
            let has_threshold = matches!(check.vote_rules().activation, Some(Activation::Above(_)));
            Problem::unless(
                !has_threshold || self.idle_after.is_some(),
                "activation",
                "needs the policy's `idle_after`",
            )
            .and_then(|()| check.validate())
            .map_err(|problem| problem.under(check.kind()).under(index).under("checks"))
        })
    }
}
