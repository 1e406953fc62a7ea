//! A second look, on the present state, at a scale-in that was planned on an earlier one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::clock::Clock;
use super::nodes::PoolNodes;
use super::pool_view::PoolView;
use super::scale_in::tasks_of;
use crate::core::name::Text;
use crate::core::placement::BuiltInOrder;
use crate::core::state::State;
use crate::core::state::pool::Pool;

/// Whether the tasks of the nodes in `going` all have a place on the other ready nodes. It places
/// only those tasks, and runs no user's code, so it costs a small part of a plan.
pub(crate) fn tasks_fit_without(going: &BTreeSet<Text>, state: &State, pool: &Pool) -> bool {
    let clock = Clock::new(pool, state.clock());
    let Some(view) = PoolView::of(state, pool, &clock).map(Arc::new) else { return false };
    let mut nodes = PoolNodes::of(state, pool, &view, &clock, &[]);
    let slots = nodes.slots.clone();
    let (emptied, others): (Vec<_>, Vec<_>) =
        (0..slots.len()).partition(|at| going.contains(&slots[*at].node.name));
    for &node in &emptied {
        nodes.set_open(node, false);
        nodes.set_drained(node, &[], true);
    }
    others.into_iter().for_each(|node| nodes.set_open(node, slots[node].ready_in.is_none()));
    let needs = tasks_of(emptied.iter().map(|node| &*slots[*node].node), &view);
    let fit = nodes.fit(&needs, &mut BuiltInOrder::new(view.policy.order.clone()));
    fit.left.iter().all(|left| *left == 0)
}
