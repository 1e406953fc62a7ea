//! Keeps like groups even, such as one kind of machine in three zones.

use std::cmp::Reverse;

use itertools::Itertools;

use super::evaluator::Purchase;
use super::pool_view::{GroupState, PoolView};
use crate::core::placement::{GroupSet, space};

fn is_like(a: &GroupState, b: &GroupState) -> bool {
    a.cost == b.cost && space::is_near(&a.capacity, &b.capacity)
}

/// Shares each group's new nodes among the like groups that could hold the same tasks, smallest first.
pub(super) fn spread_order(purchase: &mut Purchase, headroom: &mut [u32], view: &PoolView) {
    let mut added: Vec<u32> =
        purchase.nodes.iter().zip(&*headroom).map(|(nodes, more)| nodes + more).collect();
    let ordered = (purchase.nodes.clone(), purchase.tasks.clone(), headroom.to_vec());
    for (from, group) in view.groups.iter().enumerate() {
        let (for_tasks, tasks, for_headroom) = (ordered.0[from], &ordered.1[from], ordered.2[from]);
        if for_tasks + for_headroom == 0 {
            continue;
        }
        let like = view.groups_where(|other| {
            is_like(group, other)
                && other.failures == group.failures
                && other.loss_factor <= group.loss_factor
                && other.room > 0
        });
        // Where a task may go then depends on where the others do.
        let is_tied = tasks.iter().any(|need| need.shape.has_topology_rules());
        let suited =
            tasks.iter().fold(if is_tied { 0 } else { like }, |set, need| set & need.feasible_groups);
        for (to, nodes) in share(for_tasks, from, suited, &mut added, view) {
            purchase.nodes[from] -= nodes;
            purchase.nodes[to] += nodes;
            purchase.tasks[to].extend_from_slice(tasks);
        }
        for (to, nodes) in share(for_headroom, from, like, &mut added, view) {
            headroom[from] -= nodes;
            headroom[to] += nodes;
        }
    }
}

/// Deals out `nodes` of the group `from` among it and `others`, by raising the smallest to one
/// level. Returns what goes to each of the others.
fn share(nodes: u32, from: usize, others: GroupSet, added: &mut [u32], view: &PoolView) -> Vec<(usize, u32)> {
    added[from] -= nodes;
    let members = (0..added.len()).filter(|at| *at == from || others >> at & 1 == 1).map(|at| {
        let group = &view.groups[at];
        let size = group.desired.unwrap_or(0).max(group.bounds.min) + added[at];
        let room = if at == from { nodes } else { group.room.saturating_sub(added[at]) };
        (at, size, room)
    });
    let members = members.collect_vec();
    let filled =
        |level: u32| members.iter().map(move |(_, size, room)| level.saturating_sub(*size).min(*room));
    // The highest level that the nodes suffice for, found one bit at a time.
    let suffice = |level: u32| filled(level).map(u64::from).sum::<u64>() <= nodes.into();
    let level =
        (0..31).rev().fold(0, |level, bit| if suffice(level | 1 << bit) { level | 1 << bit } else { level });

    let mut left = nodes - filled(level).sum::<u32>();
    let mut moved = Vec::new();
    for ((at, ..), (even, one_more)) in members.iter().zip(filled(level).zip(filled(level + 1))) {
        let extra = (one_more - even).min(left);
        left -= extra;
        added[*at] += even + extra;
        moved.extend((*at != from && even + extra > 0).then_some((*at, even + extra)));
    }
    moved
}

/// Reorders candidates for removal so that, among like groups, the largest gives up a node first.
/// Each is a tier, a group and a node, and none leaves its tier.
pub(super) fn largest_first<T: Copy + Ord>(candidates: &mut [(T, Option<usize>, usize)], view: &PoolView) {
    let first_like = |group: &GroupState| view.groups.iter().position(|other| is_like(group, other));
    let kinds = view.groups.iter().map(first_like).collect_vec();
    if kinds.iter().all_unique() {
        return;
    }
    let mut sizes = view.groups.iter().map(|group| group.counted).collect_vec();
    let ranks = candidates.iter().enumerate().filter_map(|(place, (tier, group, _))| {
        let size = &mut sizes[(*group)?];
        *size = size.saturating_sub(1);
        Some(((*tier, kinds[(*group)?]), Reverse(*size), place))
    });
    let (ranks, before) = (ranks.sorted().collect_vec(), candidates.to_vec());
    for alike in ranks.chunk_by(|a, b| a.0 == b.0) {
        let places = alike.iter().map(|(.., place)| *place);
        places.clone().sorted().zip(places).for_each(|(to, from)| candidates[to] = before[from]);
    }
}
