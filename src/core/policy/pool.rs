//! The policy of a node pool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mode, Pace, PaceSettings, Pacing, Period, or_default, validate_bounds, validate_name};
use crate::core::constraints::{Taint, within_limit};
use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::number::{Amount, Count, Measure};
use crate::core::problem::Problem;
use crate::core::resources::Resources;
use crate::core::time::Span;

/// How to scale the node groups of a pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolPolicy {
    /// The pool's name. Each group is the target `<pool>/<group>`.
    pub pool: Name,
    pub groups: Vec<Group>,
    /// The largest share of the pool that demand may fill, in each resource. Default: 1.
    pub utilization: Option<Measure>,
    #[serde(default)]
    pub evaluator: EvaluatorChoice,
    /// How soon every waiting task should start. Default: the longest startup + 1m.
    pub start_within: Option<Span>,
    #[serde(default)]
    pub anticipate: Anticipate,
    #[serde(default)]
    pub order: OrderChoice,
    /// Scaling out. Default: no debounce, and a cooldown of 5s.
    #[serde(default, deserialize_with = "or_default")]
    pub up: PaceSettings,
    /// Scaling in. Default: a debounce of 5m, a cooldown of 1m and a step of 20%.
    #[serde(default, deserialize_with = "or_default")]
    pub down: PaceSettings,
    /// Replacing nodes with cheaper ones. Default: on, at any hour, for 10% of the nodes at a time.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Replace::is_default")]
    pub replace: Replace,
    /// A say in which nodes are removed. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_in: Option<ScaleIn>,
    /// How long ordered nodes may take to join. Default: 10m.
    pub timeout: Option<Span>,
    #[serde(default)]
    pub mode: Mode,
}

/// When nodes are replaced with cheaper ones, which evicts their tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    /// With `false`, no node is replaced.
    pub enabled: Option<bool>,
    /// The most nodes that are replaced at a time: `2`, or `10%` of the pool's and at least one. Default: 10%.
    pub budget: Option<Amount>,
    /// The hours in which nodes may be replaced. Default: all.
    pub during: Option<Period>,
}

impl Replace {
    pub(crate) fn budget(&self) -> Amount {
        self.budget.unwrap_or(Amount::Percent(10.0))
    }

    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A user's own rule for scale-in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScaleIn {
    /// A Rhai script that returns the names of the nodes that may go, first to go first.
    pub script: String,
}

/// Nodes of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: Name,
    /// What one node has. Default: learned from its nodes.
    #[serde(default)]
    pub resources: Resources,
    /// What every node keeps for itself.
    #[serde(default)]
    pub reserved: Resources,
    #[serde(default)]
    pub labels: Labels,
    /// In kubectl's spelling, such as `gpu=true:NoSchedule`. Default: learned from its nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taints: Option<Vec<Taint>>,
    /// The price of one node, in any unit. Default: 1.
    pub cost: Option<Measure>,
    #[serde(default)]
    pub min: Count,
    pub max: Count,
    /// How long a new node takes to be ready. Default: learned from node events.
    pub startup: Option<Span>,
}

/// What turns demand without a node into nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EvaluatorChoice {
    /// The cheapest nodes that start every task within `start_within`.
    #[default]
    Lifetime,
    /// The cheapest nodes that hold every task now.
    Pack,
    /// A Rhai script.
    Script(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Anticipate {
    #[default]
    None,
    /// Add demand's rise over the last start-up time.
    Trend,
    /// Learn demand's cycles, and order nodes ahead of them.
    Forecast,
}

/// The order in which placement tries nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrderChoice {
    /// The node with the least free room first.
    #[default]
    Tightest,
    /// The node with the largest share of free room first, as Kubernetes's scheduler does by default.
    Emptiest,
    /// By name.
    First,
    /// By name, from the node that took the last task.
    LastMatch,
    /// By name, from the node after the one that took the last task.
    AfterLastMatch,
    /// By the value of this node label: the highest number first, then other values by name.
    Priority(Text),
}

impl Group {
    pub fn cost(&self) -> f64 {
        self.cost.map_or(1.0, |cost| cost.0)
    }

    fn validate(&self, pool: &Name, earlier: &[Self]) -> Result<(), Problem> {
        let name = &self.name;
        Problem::unless(!name.contains('/'), "name", "must not hold `/`, which parts a pool from its group")?;
        Problem::unless(
            earlier.iter().all(|other| other.name != *name),
            "name",
            format_args!("`{name}` is used twice"),
        )?;
        Name::of_group(pool, name).parse::<Name>().map_err(|cause| Problem::at("name", cause))?;
        Problem::unless(
            self.labels.len() <= limits::LIST,
            "labels",
            format_args!("more than the limit of {}", limits::LIST),
        )?;
        within_limit(self.taints.as_ref().map_or(0, Vec::len), "taints")?;
        for (resource, reserved) in self.reserved.iter() {
            let Some(has) = self.resources.stated(resource) else { continue };
            Problem::unless(
                reserved <= has,
                resource.as_str(),
                format_args!("{reserved} is more than the {has} that a node has"),
            )
            .map_err(|problem| problem.under("reserved"))?;
        }
        validate_bounds(self.min.0, self.max.0)
    }
}

impl PoolPolicy {
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name.as_str() == name)
    }

    pub fn utilization(&self) -> f64 {
        self.utilization.map_or(1.0, |share| share.0)
    }

    /// The default makes way for a group so slow that none of its nodes could ever be in time.
    pub fn timeout(&self, group: &str) -> Span {
        const USUAL: Span = Span::minutes(10);
        let slow = self.group(group).and_then(|group| group.startup).filter(|startup| *startup >= USUAL);
        self.timeout.unwrap_or(USUAL + slow.unwrap_or_default())
    }

    /// Whether its decisions depend on past demand, which is then logged.
    pub fn reads_history(&self) -> bool {
        self.anticipate != Anticipate::None
            || self.has_script()
            || self.has_choice_of_size()
            || self.replaces_nodes()
    }

    pub(crate) fn has_script(&self) -> bool {
        matches!(self.evaluator, EvaluatorChoice::Script(_)) || self.scale_in.is_some()
    }

    /// Whether it may have cheaper nodes to turn to. A script that orders nodes has chosen its groups itself.
    pub(crate) fn replaces_nodes(&self) -> bool {
        let has_choice_of_cost = self.groups.windows(2).any(|pair| pair[0].cost() != pair[1].cost());
        self.replace.enabled != Some(false)
            && !matches!(self.evaluator, EvaluatorChoice::Script(_))
            && (has_choice_of_cost || self.has_choice_of_size())
    }

    /// Whether its groups' nodes differ in their resources.
    pub(crate) fn has_choice_of_size(&self) -> bool {
        self.groups.windows(2).any(|pair| pair[0].resources != pair[1].resources)
    }

    pub fn pacing(&self) -> Pacing {
        let down = Pace {
            debounce: Span::minutes(5),
            cooldown: Span::minutes(1),
            step: Some(Amount::Percent(20.0)),
        };
        Pacing { mode: self.mode, up: self.up.or(Pace::UP), down: self.down.or(down) }
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        validate_name(&self.pool, "pool")?;
        self.up.validate("up")?;
        self.down.validate("down")?;
        let allows_some = !self.replace.budget().is_negative() && !self.replace.budget().is_zero();
        Problem::unless(allows_some, "budget", "must be above zero; `enabled: false` replaces no node")
            .map_err(|problem| problem.under("replace"))?;
        let share = self.utilization.is_none_or(|share| share.0 > 0.0 && share.0 <= 1.0);
        Problem::unless(share, "utilization", "must be above 0 and at most 1, such as 0.8")?;
        let some = (1..=limits::LIST).contains(&self.groups.len());
        Problem::unless(some, "groups", format_args!("give between 1 and {} groups", limits::LIST))?;
        self.groups.iter().enumerate().try_for_each(|(index, group)| {
            group
                .validate(&self.pool, &self.groups[..index])
                .map_err(|problem| problem.under(index).under("groups"))
        })
    }
}
