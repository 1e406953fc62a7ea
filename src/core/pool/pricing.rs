//! What a node costs beyond its listed price: the work that is lost with it, and the time that it
//! stands nearly empty for its last batch task.

use super::clock::Clock;
use super::pool_view::GroupState;
use crate::core::placement::space::{self, Space};
use crate::core::state::pool::{NodeGroup, Pool};
use crate::core::time::Span;

/// How long a lost node counts against its group.
const LOSS_MEMORY: Span = Span::hours(1);
/// Fewer losses than this may be chance.
const FEWEST_LOSSES: usize = 3;
/// What is added to the price of a group that has lost all its nodes, as a multiple of that price.
const FULL_LOSS_PREMIUM: f64 = 4.0;
/// What is added to a price under batch work, for each step in the root of the node's size.
const SIZE_PREMIUM: f64 = 0.1;
/// The tasks that must have ended before a pool with a short history is known to run batch work.
const FEWEST_ENDED: u64 = 20;
/// So that size never outweighs a price that is half as high.
const MOST_SIZE_PREMIUM: f64 = 1.0;

/// The factor on the price of a group for the share of its nodes that it has lately lost.
pub(super) fn loss_factor(facts: &NodeGroup, clock: &Clock) -> f64 {
    if facts.losses.len() < FEWEST_LOSSES {
        return 1.0;
    }
    let lost = facts.losses.iter().filter(|at| !clock.has_reached(**at + LOSS_MEMORY)).count();
    if lost < FEWEST_LOSSES {
        return 1.0;
    }
    1.0 + FULL_LOSS_PREMIUM * lost as f64 / (lost as f64 + f64::from(facts.counts().running))
}

/// Whether most of the tasks on the pool's nodes keep them until they end. With none there, the newest tells.
pub(super) fn is_mostly_pinned(pool: &Pool) -> bool {
    let pinned: usize = pool.nodes().map(|node| node.pinned as usize).sum();
    match pool.nodes().map(|node| node.tasks.len()).sum::<usize>() {
        0 => pool.newest_is_pinned,
        tasks => 2 * pinned > tasks,
    }
}

/// Whether the pool has been seen to run batch work, for long enough or for enough tasks.
pub(super) fn runs_batch_work(pool: &Pool, clock: &Clock) -> bool {
    (pool.turnover.ended() >= FEWEST_ENDED || pool.history.is_full(clock)) && is_mostly_pinned(pool)
}

/// A node lives as long as its longest task, so a large one is paid for long after most have ended.
pub(super) fn favor_small_nodes(groups: &mut [GroupState], space: &Space) {
    let size = |group: &GroupState| space::size(&space.with_tasks(group.capacity.clone(), 0.0));
    let smallest = groups.iter().map(size).filter(|size| *size > 0.0).fold(f64::INFINITY, f64::min);
    for group in groups {
        let premium = SIZE_PREMIUM * ((size(group) / smallest).sqrt() - 1.0);
        group.size_factor = 1.0 + premium.clamp(0.0, MOST_SIZE_PREMIUM);
    }
}
