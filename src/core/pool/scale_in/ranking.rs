//! The order in which a survey tries nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Surveyor, Trial};
use crate::core::placement::space::{self, Amounts};
use crate::core::pool::balance;
use crate::core::pool::nodes::{PoolNodes, Slot};
use crate::core::pool::reserve::Reserve;
use crate::core::pool::scale_out::loggable;
use crate::core::pool::script::Script;

/// The weight of the usable room that goes with a node, beside the worth of its tasks.
const LOST_ROOM: f64 = 2.0;
/// What a move counts as, beside the task's own worth, in mean tasks.
const MOVE: f64 = 0.8;

pub(super) struct Ranking {
    /// All of them, first to go first.
    pub nodes: Vec<usize>,
    /// Those that the `scale_in` script keeps. A script that fails keeps them all.
    pub vetoed: BTreeSet<usize>,
    pub failure: Option<String>,
}

impl Surveyor<'_> {
    pub(super) fn ranking(&self, trial: &Trial<'_>) -> Ranking {
        let (nodes, after) = (self.candidates(trial), &self.fitted.after);
        let may_go = |node: &usize| self.may_go(&after.slots[*node].node, after.slots[*node].group).is_ok();
        let Some(rule) = trial.view.policy.scale_in.as_ref().filter(|_| nodes.iter().any(may_go)) else {
            return Ranking { nodes, vetoed: BTreeSet::new(), failure: None };
        };
        let offered = nodes.iter().copied().filter(may_go).collect_vec();
        let answer = Script(&rule.script).choose(&offered, after, self.pool, self.clock.whole_minute());
        let (failure, chosen) =
            (answer.as_ref().err().map(|cause| loggable(cause)), answer.unwrap_or_default());
        let mut vetoed: BTreeSet<usize> = offered.into_iter().collect();
        chosen.iter().for_each(|node| _ = vetoed.remove(node));
        Ranking { nodes: chosen.into_iter().chain(nodes).unique().collect(), vetoed, failure }
    }

    /// Those that disturb the least for what they cost come first; of equals, the dearest and newest.
    fn candidates(&self, trial: &Trial<'_>) -> Vec<usize> {
        let (before, after) = (&self.fitted.before, &self.fitted.after);
        let ranks = after.slots.iter().enumerate().map(|(node, slot)| {
            let cost = slot.group.map_or(0.0, |group| after.view.groups[group].cost).max(1e-9);
            let load = |nodes: &PoolNodes| {
                let mut used = slot.capacity.clone();
                space::add(&mut used, nodes.room(node), -1.0);
                let disturbance = match self.reserve.filter(|_| !slot.node.tasks.is_empty()) {
                    Some(reserve) => self.disturbance(slot, &used, reserve, &trial.unused),
                    None => (space::size(&slot.capacity) - space::size(nodes.room(node))).max(0.0),
                };
                ((disturbance / cost) as f32).to_bits()
            };
            let failures = self.failed_drain(&slot.node).map_or(0, |failed| failed.failures);
            let is_kept = !self.replaced.contains(&slot.node.name);
            let tier = (
                is_kept,
                slot.node.pinned > 0,
                failures,
                slot.ready_in.is_none(),
                !slot.node.tasks.is_empty(),
            );
            let newest = Reverse((slot.node.since, slot.node.name.len(), node));
            (tier, load(before), Reverse(cost.to_bits()), load(after), newest)
        });
        let ranked = ranks
            .sorted_unstable()
            .map(|(tier, .., Reverse((.., node)))| (tier, after.slots[node].group, node));
        let mut ranked = ranked.collect_vec();
        balance::largest_first(&mut ranked, &after.view);
        ranked.into_iter().map(|(.., node)| node).collect()
    }

    /// In a busy pool, which nodes go decides its shape. So one that has much of what the pool has too
    /// much of goes before one that has what is scarce.
    fn disturbance(&self, slot: &Slot, used: &[f64], reserve: &Reserve, unused: &Amounts) -> f64 {
        let Reserve { demand, prices, .. } = reserve;
        // The share of the demand that the free room holds, without so many nodes like this one.
        let held = |nodes: f64| {
            let asked = (0..demand.len()).filter(|at| demand[*at] > 0.0 && slot.capacity[*at] > 0.0);
            asked
                .map(|at| (unused[at] - nodes * slot.capacity[at]) / demand[at])
                .reduce(f64::min)
                .unwrap_or(0.0)
        };
        let moved = slot.node.tasks.len() as f64 / self.pool.live_tasks().max(1) as f64;
        prices.worth(used) + (LOST_ROOM * (held(0.0) - held(1.0)) + MOVE * moved) * prices.worth(demand)
    }
}
