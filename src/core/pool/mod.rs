//! The decider for node pools. `facts` is a pool's part of the fold; the rest reads the state and
//! changes nothing.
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
mod facts;
mod index;
mod layout;
mod lifetime;
mod nodes;
mod order;
mod packing;
mod plan;
mod report;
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
pub(super) use self::facts::Moved;
pub use self::facts::{Entry, GroupFacts, Node, Pool, Shape, TaskKey, Work};
pub use self::layout::Offer;
pub use self::nodes::Nodes;
pub use self::order::{BuiltInOrder, Order};
pub(super) use self::plan::{Depth, Plan};
pub use self::report::*;
pub(super) use self::rules::Outcome;
