//! The decider for node pools. It reads the state, and changes nothing.
//!
//! A [`Plan`] takes the groups (`pool_view`, `machine`) and the demand (`demand`, `anticipation`), fits that into
//! the `nodes` with `placement`, asks an `evaluator` about the rest (`scale_out`), and surveys what
//! could go (`scale_in`). `rules` turns it into commands and holds. `budget` comes before all that,
//! and before the services decide.

mod anticipation;
mod balance;
pub(super) mod budget;
mod clock;
mod demand;
mod evaluator;
mod group_rules;
mod health;
mod leftover;
mod lifetime;
mod load;
mod machine;
mod nodes;
mod plan;
mod pool_view;
mod pricing;
mod recheck;
mod removal;
mod replacement;
mod reserve;
mod rules;
mod scale_in;
mod scale_out;
mod script;
mod slack;
mod summary;
mod turnover;
mod views;
mod waiting;
mod words;
mod worth;

pub use self::budget::Claim;
pub use self::evaluator::{Evaluator, NodeCounts, Plugins, Shortfall};
pub(super) use self::plan::{Depth, Plan};
pub use self::pool_view::GroupState;
pub(super) use self::recheck::tasks_fit_without;
pub(super) use self::rules::Outcome;
pub(crate) use self::script::Script;
pub(super) use self::slack::Slack;
pub(super) use self::waiting::binding_time;
pub use super::placement::{BuiltInOrder, Nodes, Order, PendingTasks as Need, PendingTasks};
use super::record::pool as report;
pub use super::record::pool::*;
pub use super::state::pool::{Entry, Node, NodeGroup, Pool, Shape, TaskKey, Work};
