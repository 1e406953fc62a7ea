//! Where tasks may go, and how they pack. It knows nothing of the state: the planner hands it a
//! [`Cluster`] of nodes, the [`Templates`] of those that could be bought, and [`PendingTasks`].
//!
//! [`Nodes::accepts`] answers "may this task go on that node?". Room is a comparison of vectors
//! (`space`). All else is the `predicate`: each `filter` reads a node's labels or taints through an
//! index (`hosts`), and each `rule` reads the `counts` of the tasks that its `selector` selects.
//!
//! `fit` places tasks on nodes in some `order`, and chooses zones for those that are left. `packing`
//! then finds the cheapest new nodes for them, and keeps apart those that `exclusion` says to.

mod counts;
mod exclusion;
mod filter;
mod fit;
mod hosts;
mod index;
mod nodes;
mod order;
pub(crate) mod packing;
mod predicate;
mod rule;
mod selector;
pub(crate) mod space;
mod task;
mod template;
mod words;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::exclusion::Exclusions;
pub(crate) use self::fit::{Fit, Placed, hardest_first};
pub(crate) use self::hosts::{Host, is_per_node};
pub(crate) use self::nodes::Cluster;
pub use self::nodes::Nodes;
pub use self::order::{BuiltInOrder, Order};
pub use self::task::{PendingTasks, Shape, TaskKey};
pub(crate) use self::template::{GroupSet, Templates};

/// Locks here only let shared references fill caches. No two threads contend for one.
fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}
