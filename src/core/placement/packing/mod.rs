//! The cheapest empty nodes that hold a set of tasks: vector bin packing with priced bins.
//!
//! `greedy` fills one node at a time and tries other groups for the last few, and `local_search` then
//! searches for a way to do without a node. `exact` settles the smallest cases. All have budgets of
//! steps, and none draws on chance.

mod exact;
mod greedy;
mod local_search;
mod shortlist;

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use self::greedy::{Greedy, Pricing};
use super::exclusion::Exclusions;
use super::space::{self, Amounts};
use super::task::PendingTasks;
use super::template::GroupSet;

/// A kind of node.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub room: Amounts,
    /// As a share of the dearest kind's.
    pub cost: f64,
    /// Nodes that are already paid for.
    pub free: u32,
    /// The most nodes, with the free ones.
    pub limit: u32,
}

/// Tasks that pack alike.
#[derive(Clone, Debug)]
struct Item {
    /// The needs that they come from, by index.
    needs: SmallVec<[usize; 2]>,
    amounts: Amounts,
    count: u32,
    kinds: GroupSet,
    exclusions: Exclusions,
    size: f64,
    /// The cost of its share of the node on which that is least.
    value: f64,
}

/// Nodes of one kind that hold the same items.
#[derive(Clone, Debug)]
struct Bin {
    kind: usize,
    repeats: u32,
    items: Vec<(usize, u32)>,
}

impl Bin {
    fn holding(kind: usize, items: impl Iterator<Item = usize>) -> Self {
        let counted = items.sorted().dedup_with_count();
        Self { kind, repeats: 1, items: counted.map(|(count, item)| (item, count as u32)).collect() }
    }
}

/// What is left of a budget of `steps` for a search. The more tasks there are beyond `scale`, the
/// less a node more or less matters, and the more often the pool changes.
fn affordable(steps: f64, scale: usize, items: &[Item]) -> usize {
    let tasks: f64 = items.iter().map(|item| f64::from(item.count)).sum();
    (steps * (scale as f64 / tasks).min(1.0).powi(2)) as usize
}

/// Lower is better: tasks without a node, then the cost of new nodes, then their number.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) struct Score {
    pub left: u64,
    /// Rounded, so that the order of a sum decides nothing.
    cost: f64,
    nodes: u64,
}

impl Score {
    pub(crate) fn of(left: u64, used: &[u32], kinds: &[Kind]) -> Self {
        let new = || kinds.iter().zip(used).map(|(kind, used)| (kind, used.saturating_sub(kind.free)));
        let cost: f64 = new().map(|(kind, nodes)| kind.cost * f64::from(nodes)).sum();
        Self { left, cost: (cost * 1e8).round(), nodes: new().map(|(_, nodes)| u64::from(nodes)).sum() }
    }

    pub(crate) fn is_free(self) -> bool {
        self.left == 0 && self.nodes == 0
    }
}

#[derive(Clone, Debug, Default)]
struct Solution {
    bins: Vec<Bin>,
    /// By kind.
    used: Vec<u32>,
    /// By item.
    left: Vec<u32>,
    score: Score,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Packing {
    /// By group: the nodes that it uses, free ones included, and the tasks on them.
    pub used: Vec<u32>,
    pub tasks: Vec<Vec<PendingTasks>>,
    /// Tasks that some group could hold, were it allowed to grow.
    pub left: Vec<PendingTasks>,
    pub score: Score,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// One greedy pass.
    Quick,
    Thorough,
}

/// Needs that no group can hold are left out.
pub(crate) fn pack(needs: &[PendingTasks], kinds: &[Kind], effort: Effort) -> Packing {
    let items = items_of(needs, kinds);
    let best = solve(&items, kinds, effort);
    let mut counts = vec![vec![0; items.len()]; kinds.len()];
    for bin in &best.bins {
        bin.items.iter().for_each(|(item, count)| counts[bin.kind][*item] += count * bin.repeats);
    }
    let mut unlisted: Vec<u32> = needs.iter().map(|need| need.count).collect();
    let mut as_needs = |counts: &[u32]| {
        let mut listed = Vec::new();
        for (item, mut count) in items.iter().zip(counts.iter().copied()).filter(|(_, count)| *count > 0) {
            for &need in &item.needs {
                let part = count.min(unlisted[need]);
                (count, unlisted[need]) = (count - part, unlisted[need] - part);
                listed.extend((part > 0).then(|| needs[need].times(part)));
            }
        }
        listed
    };
    let tasks = counts.iter().map(|counts| as_needs(counts)).collect();
    Packing { used: best.used, tasks, left: as_needs(&best.left), score: best.score }
}

fn solve(items: &[Item], kinds: &[Kind], effort: Effort) -> Solution {
    let mut greedy = Greedy::new(items, kinds);
    let mut best = greedy.solve(Pricing::FreeFirst, effort);
    let has_choice = kinds.len() > 1 && kinds.iter().any(|kind| kind.free > 0);
    // This finds again the plan that ordered the free nodes, which filling them first may not.
    if has_choice && !best.score.is_free() {
        let fresh = greedy.solve(Pricing::Listed, effort);
        best = if fresh.score < best.score { fresh } else { best };
    }
    if effort == Effort::Thorough && !best.score.is_free() {
        local_search::improve(&mut best, items, kinds);
        exact::improve(&mut best, items, kinds);
    }
    best
}

/// In an order that does not depend on that of `needs`: by the groups that can hold them, the
/// fewest first, and then the largest first.
fn items_of(needs: &[PendingTasks], kinds: &[Kind]) -> Vec<Item> {
    let usable =
        kinds.iter().enumerate().filter(|(_, kind)| kind.limit > 0).fold(0, |set, (at, _)| set | 1 << at);
    let placeable = needs
        .iter()
        .zip(Exclusions::among(needs))
        .enumerate()
        .filter(|(_, (need, _))| need.feasible_groups != 0 && need.count > 0);
    let mut items: Vec<Item> = placeable
        .map(|(at, (need, exclusions))| {
            let feasible = kinds.iter().enumerate().filter(|(kind, _)| need.feasible_groups >> kind & 1 == 1);
            let least_share = 1.0 / f64::from(exclusions.most_alone());
            let share = |kind: &Kind| space::share(&need.amounts, &kind.room).max(least_share);
            Item {
                needs: smallvec![at],
                amounts: need.amounts.clone(),
                count: need.count,
                kinds: need.feasible_groups & usable,
                exclusions,
                size: space::size(&need.amounts),
                value: feasible.map(|(_, kind)| kind.cost * share(kind)).fold(f64::INFINITY, f64::min),
            }
        })
        .collect();
    fn key(item: &Item) -> impl Ord {
        let size = Reverse(item.size.to_bits());
        (item.exclusions.is_empty(), item.kinds.count_ones(), item.kinds, size, &item.exclusions)
    }
    items.sort_by(|a, b| {
        let bits = |amount: &f64| amount.to_bits();
        key(a).cmp(&key(b)).then_with(|| a.amounts.iter().map(bits).cmp(b.amounts.iter().map(bits)))
    });
    items.dedup_by(|next, item| {
        let is_alike = key(next) == key(item) && next.amounts == item.amounts;
        if is_alike {
            item.count = item.count.saturating_add(next.count);
            item.needs.append(&mut next.needs);
        }
        is_alike
    });
    items
}
