//! A pool's unready nodes: which are given up for dead, and whether there are too many to believe.

use super::clock::Clock;
use crate::core::name::{Name, Text};
use crate::core::policy::PoolPolicy;
use crate::core::state::State;
use crate::core::state::pool::{Node, Pool, Tally};
use crate::core::time::Span;

/// Most nodes that turn unready are back within this. Their tasks need no other node before then.
const REPLACE_AFTER: Span = Span::minutes(2);

/// A node that has been unready for long enough to be replaced, and is not yet leaving.
#[derive(Clone, Debug)]
pub(super) struct DeadNode {
    pub name: Text,
    pub group: Name,
    /// It may be counted as spare. The debounce then makes up the rest of `timeout`.
    pub is_removable: bool,
    /// It is still there after `timeout`.
    pub is_overdue: bool,
}

impl DeadNode {
    fn of(node: &Node, policy: &PoolPolicy, clock: &Clock) -> Option<Self> {
        let (timeout, debounce) = (policy.timeout(&node.group), policy.pacing().down.debounce);
        let is_removable = clock.has_reached(node.since + timeout - debounce.min(timeout));
        let is_overdue = clock.has_reached(node.since + timeout);
        let is_dead =
            clock.has_reached(node.since + REPLACE_AFTER.min(timeout)) || is_removable && debounce < timeout;
        is_dead.then(|| Self { name: node.name.clone(), group: node.group.clone(), is_removable, is_overdue })
    }
}

#[derive(Debug, Default)]
pub(super) struct Health {
    pub unready: usize,
    /// So many are unready that the cause is probably the network or the control plane. Their
    /// tasks may well be running, so none is replaced and nothing is removed.
    pub is_outage: bool,
    pub dead: Vec<DeadNode>,
    /// What the tasks on the other unready nodes take.
    pub in_doubt: Tally,
}

impl Health {
    pub(crate) fn of(state: &State, pool: &Pool, policy: &PoolPolicy, clock: &Clock) -> Self {
        let is_leaving = |node: &Node| {
            state.group(&policy.pool, &node.group).is_some_and(|group| group.is_leaving(&node.name))
        };
        let unready = pool.unready.iter().filter_map(|name| pool.node(name)).filter(|node| !is_leaving(node));
        let (count, all) = (unready.clone().count(), pool.nodes().len());
        let is_outage = count >= 3 && 3 * count >= all || count == 2 && all < 4;
        let mut health = Self { unready: count, is_outage, ..Self::default() };
        for node in unready {
            match DeadNode::of(node, policy, clock).filter(|_| !is_outage) {
                Some(dead) => health.dead.push(dead),
                None => health.in_doubt.add(&node.used.to_resources(), 1),
            }
        }
        health
    }

    pub(crate) fn dead_in<'a>(&'a self, group: &'a Name) -> impl Iterator<Item = &'a DeadNode> {
        self.dead.iter().filter(move |node| node.group == *group)
    }
}
