//! The decider for node pools. It reads the state, and changes nothing.
//!
//! A [`Plan`] takes the groups (`layout`) and the demand (`demand`, `anticipation`), fits that into
//! the `nodes` in some `order`, asks an `evaluator` about the rest (`scale_out`), and surveys what
//! could go (`scale_in`). `rules` turns it into commands and holds. `budget` comes before all that,
//! and before the services decide.

mod anticipation;
pub(super) mod budget;
mod clock;
mod demand;
mod evaluator;
mod index;
mod layout;
mod lifetime;
mod nodes;
mod order;
mod packing;
mod plan;
mod rules;
mod scale_in;
mod scale_out;
mod script;
mod space;
mod views;
mod words;

pub use self::budget::Claim;
pub use self::demand::Need;
pub use self::evaluator::{Evaluator, NodeCounts, Plugins, Shortfall};
pub use self::layout::Offer;
pub use self::nodes::Nodes;
pub use self::order::{BuiltInOrder, Order};
pub(super) use self::plan::{Depth, Plan};
pub(super) use self::rules::Outcome;
use super::record::pool as report;
pub use super::record::pool::*;
pub use super::state::pool::{Entry, Node, NodeGroup, Pool, Shape, TaskKey, Work};
