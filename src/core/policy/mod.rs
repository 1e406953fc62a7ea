//! Policies: what users ask for. These types give the parser, the defaults and the JSON Schema.

mod check;
mod check_validation;
mod cron;
mod learning;
mod pace;
mod pool;
mod service;
mod vote;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::check::*;
pub use self::cron::{Cron, Period, Phase};
pub(crate) use self::learning::Forecasting;
pub use self::pace::{RateLimit, Select, ServicePace};
pub use self::pool::*;
pub use self::service::ServicePolicy;
pub use self::vote::{Activation, EachWay, Otherwise, Rounding, VoteRules};
use super::name::Name;
use super::number::Amount;
use super::problem::{self, Problem};
use super::time::Span;

/// How to scale one service or one pool.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Policy {
    Service(Arc<ServicePolicy>),
    Pool(Arc<PoolPolicy>),
}

impl Policy {
    /// Reads and validates a policy.
    pub fn from_value(value: &Value) -> Result<Self, Problem> {
        let has = |field: &str| value.get(field).is_some();
        if !value.is_object() {
            Err(Problem::new("a policy is a mapping that starts with `service: NAME` or `pool: NAME`"))
        } else if !has("service") && (has("groups") || has("pool") && !has("max")) {
            let policy: PoolPolicy = problem::typed(value)?;
            policy.validate()?;
            Ok(Self::Pool(policy.into()))
        } else {
            let policy: ServicePolicy = problem::typed(value)?;
            policy.validate()?;
            Ok(Self::Service(policy.into()))
        }
    }

    pub fn name(&self) -> &Name {
        match self {
            Self::Service(policy) => &policy.service,
            Self::Pool(policy) => &policy.pool,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Scale out and in.
    #[default]
    Active,
    /// Scale out, and never in.
    UpOnly,
    /// Log what would be commanded, and publish nothing.
    Shadow,
}

/// How quickly to move in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PaceSettings {
    /// How long the wanted count must stay on this side of `desired` before a command.
    pub debounce: Option<Span>,
    /// How long after a command the next in this direction must wait.
    pub cooldown: Option<Span>,
    /// The most that one command may add or remove: `4` or `50%`.
    pub step: Option<Amount>,
}

/// [`PaceSettings`] with the defaults filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub debounce: Span,
    pub cooldown: Span,
    pub step: Option<Amount>,
}

impl Pace {
    /// The default for scaling out.
    const UP: Self = Self { debounce: Span::ZERO, cooldown: Span::seconds(5), step: None };
}

/// The mode and both paces: all that services and node groups share about when to command.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pacing {
    pub mode: Mode,
    pub up: Pace,
    pub down: Pace,
}

impl Pacing {
    pub fn debounces(&self) -> bool {
        self.up.debounce > Span::ZERO || self.down.debounce > Span::ZERO
    }
}

impl PaceSettings {
    fn or(self, default: Pace) -> Pace {
        Pace {
            debounce: self.debounce.unwrap_or(default.debounce),
            cooldown: self.cooldown.unwrap_or(default.cooldown),
            step: self.step.or(default.step),
        }
    }

    fn validate(&self, field: &str) -> Result<(), Problem> {
        let moves = self.step.is_none_or(|step| !step.is_negative() && !step.is_zero());
        Problem::unless(moves, "step", "must be above zero").map_err(|problem| problem.under(field))
    }
}

fn validate_name(name: &Name, field: &str) -> Result<(), Problem> {
    Problem::unless(name.as_str() != Name::ALL, field, "`_all` is reserved for pausing the cluster")
}

fn validate_bounds(min: u32, max: u32) -> Result<(), Problem> {
    Problem::unless(min <= max, "min", format_args!("{min} is above max {max}"))
}

/// Reads `null`, which is what YAML makes of a key with nothing after it, as the default.
fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
