//! Looks among the nodes that a survey has left for some that cheaper new nodes could replace.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{MOVES, Surveyor, Trial, is_in, tasks_of};
use crate::core::name::Text;
use crate::core::placement::packing::{self, Effort, Kind};
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{PendingTasks, Shape};
use crate::core::pool::pool_view::GroupState;
use crate::core::pool::worth::Prices;
use crate::core::record::pool::Swap;
use crate::core::time::Span;

/// The time within which a saving must pay for the overlap of old and new nodes, and for the moves.
const PAYBACK: Span = Span::minutes(120);
/// Moving a node's tasks counts as costing what the node does for this long.
const MOVE_COST: Span = Span::minutes(15);
/// The share of its worth at which lost room counts against a saving, where demand has lately risen.
const ROOM_WORTH: f64 = 0.5;
/// The worst used nodes that are tried alone, and the most that are tried together.
const TRIED_ALONE: usize = 16;
const TRIED_TOGETHER: usize = 10;

/// What a replacement must stay within.
pub(in crate::core::pool) struct Limits {
    pub most_nodes: usize,
    /// The capacity that the pool's recent peak needs.
    pub least_capacity: Amounts,
    pub prices: Prices,
    /// Demand has lately risen, so free room may soon be of use.
    pub has_grown: bool,
}

impl Surveyor<'_> {
    /// The replacement that saves the most, beyond what it costs.
    pub(super) fn best_swap(
        &self,
        trial: &Trial<'_>,
        vetoed: &BTreeSet<usize>,
        limits: &Limits,
    ) -> Option<Swap> {
        let (worst, domains) = (self.worst_used(trial, vetoed, limits), self.domain_keys());
        let together =
            (2..=limits.most_nodes.min(TRIED_TOGETHER).min(worst.len())).map(|nodes| &worst[..nodes]);
        let mut moves = 0;
        let sets = worst.chunks(1).chain(together).take_while(|old| {
            let is_affordable = moves <= MOVES;
            moves += old.iter().map(|(node, _)| trial.nodes.slots[*node].node.tasks.len()).sum::<usize>();
            is_affordable
        });
        let swaps = sets.filter_map(|old| self.swap_for(old, trial, &domains, limits));
        swaps.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, swap)| swap)
    }

    /// The nodes that may go, each with its group. Those whose tasks are worth the least of their cost come first.
    fn worst_used(
        &self,
        trial: &Trial<'_>,
        vetoed: &BTreeSet<usize>,
        limits: &Limits,
    ) -> Vec<(usize, usize)> {
        let (view, prices) = (trial.view, &limits.prices);
        let slots = trial.nodes.slots.iter().enumerate();
        let open = slots.filter(|(node, _)| trial.nodes.is_open(*node) && !vetoed.contains(node));
        // Nothing is bought in the hope that a drain which has failed will work this time.
        let open = open.filter(|(_, slot)| self.failed_drain(&slot.node).is_none());
        let ranked = open.filter_map(|(node, slot)| {
            let group =
                self.may_go(&slot.node, slot.group).ok().filter(|group| trial.allowance[*group] > 0)?;
            let mut used = slot.capacity.clone();
            space::add(&mut used, trial.nodes.room(node), -1.0);
            let cost = view.groups[group].cost;
            (cost > 0.0).then(|| ((prices.worth(&used) / cost).to_bits(), node, group))
        });
        ranked.k_smallest(TRIED_ALONE).map(|(_, node, group)| (node, group)).collect()
    }

    /// The labels by which some task of the pool spreads, or keeps near or away from others.
    fn domain_keys(&self) -> BTreeSet<&Text> {
        let nodes = self.pool.nodes().take_while(|_| self.pool.with_topology_rules > 0);
        let shapes = nodes.flat_map(|node| node.tasks.values().map(|work| &work.shape));
        shapes.chain(self.fitted.needs.iter().map(|need| &need.shape)).flat_map(Shape::domain_keys).collect()
    }

    /// The cheapest nodes of one other group that would make `old` spare, with what they gain in [`PAYBACK`].
    fn swap_for(
        &self,
        old: &[(usize, usize)],
        trial: &Trial<'_>,
        domains: &BTreeSet<&Text>,
        limits: &Limits,
    ) -> Option<(f64, Swap)> {
        let (view, slots) = (trial.view, &trial.nodes.slots);
        let taken_from = |group: usize| old.iter().filter(|(_, own)| *own == group).count() as u32;
        if old.iter().any(|(_, group)| taken_from(*group) > trial.allowance[*group]) {
            return None;
        }
        let rest = self.left_without(old, trial)?;
        let short = self.lacking_without(old, trial, limits);
        // Were a zone to gain its first node or lose its last, a task's rules could order that back.
        let keeps_domains = |group: &GroupState| {
            let pairs = group.machine.templates.iter().cartesian_product(old).cartesian_product(domains);
            pairs.into_iter().all(|((new, (node, _)), key)| new.label(key) == trial.nodes.label(*node, key))
        };

        // Old nodes count at their listed cost, which each replacement thus lowers. So none undoes another.
        let old_cost: f64 = old.iter().map(|(_, group)| view.groups[*group].cost).sum();
        let peak = &limits.least_capacity;
        let usable = |capacity: &[f64]| space::held(peak, capacity) * limits.prices.worth(peak);
        let none_free = vec![0; view.groups.len()];
        let others = view.groups.iter().enumerate().filter(|(at, group)| {
            taken_from(*at) == 0
                && group.failures == 0
                && group.room > 0
                && group.price() < old_cost
                && keeps_domains(group)
        });
        let swaps = others.filter_map(|(at, group)| {
            let kinds = Kind::all(view, &none_free, |kind| if kind == at { group.room } else { 0 });
            let packing = packing::pack(&rest, &kinds, Effort::Quick);
            let nodes = packing.used[at].max(space::share(&short, &group.capacity).ceil() as u32);
            let mut uncovered = short.clone();
            space::add(&mut uncovered, &space::roomy(&group.capacity), -f64::from(nodes));
            let is_enough = packing.left.is_empty() && space::size(&uncovered) == 0.0 && nodes <= group.room;

            let (new_cost, overlap) =
                (group.price() * f64::from(nodes), group.startup + view.policy.pacing().down.debounce);
            let mut after = self.required.clone();
            space::add(&mut after, &trial.surplus, 1.0);
            let before = usable(&after);
            space::add(&mut after, &group.capacity, nodes.into());
            old.iter().for_each(|(node, _)| space::add(&mut after, &slots[*node].capacity, -1.0));
            let lost_room = if limits.has_grown { ROOM_WORTH * (before - usable(&after)) } else { 0.0 };
            let gain = (old_cost - new_cost - lost_room) * PAYBACK.secs_f64()
                - new_cost * overlap.secs_f64()
                - old_cost * MOVE_COST.secs_f64();
            let swap = Swap {
                old: old.iter().map(|(node, _)| slots[*node].node.name.clone()).collect(),
                group: group.name.clone(),
                nodes,
                count: group.desired?.max(group.bounds.min).saturating_add(nodes),
                saving: old_cost - group.cost * f64::from(nodes),
            };
            (is_enough && nodes > 0 && new_cost < old_cost && gain > 0.0).then_some((gain, swap))
        });
        swaps.min_by(|a, b| b.0.total_cmp(&a.0))
    }

    /// The capacity that the recent peak, `utilization` and the reserve would lack without `old`.
    fn lacking_without(&self, old: &[(usize, usize)], trial: &Trial<'_>, limits: &Limits) -> Amounts {
        let slots = || old.iter().map(|(node, _)| &trial.nodes.slots[*node]);
        let mut lacking = limits.least_capacity.clone();
        space::add(&mut lacking, &self.required, -1.0);
        slots().for_each(|slot| space::add(&mut lacking, &slot.capacity, 1.0));
        space::add(&mut lacking, &trial.surplus, -1.0);
        if let Some(reserve) = self.reserve.filter(|reserve| slots().any(|slot| is_in(reserve.brief, slot))) {
            let mut room = reserve.room.clone();
            slots().for_each(|slot| space::add(&mut room, &slot.capacity, 1.0));
            space::add(&mut room, &trial.in_reserve, -1.0);
            space::raise(&mut lacking, &room);
        }
        lacking
    }

    /// The tasks of `old` that no other node has room for. `None` if no group can hold one.
    fn left_without(&self, old: &[(usize, usize)], trial: &Trial<'_>) -> Option<Vec<PendingTasks>> {
        let mut nodes = trial.nodes.clone();
        let mut needs = tasks_of(old.iter().map(|(node, _)| &*trial.nodes.slots[*node].node), trial.view);
        for &(node, _) in old {
            nodes.set_open(node, false);
            nodes.set_drained(node, &trial.moved_in[node], true);
            needs.extend_from_slice(&trial.moved_in[node]);
        }
        let rest = nodes.fit(&needs, &mut *self.plugins.new_order(trial.view)).rest(&needs);
        // The fit has chosen a zone for some, but their new nodes will be in the zone of the old.
        let anywhere = |need: PendingTasks| {
            let feasible_groups = trial.view.feasible_groups(&need.amounts, &need.shape);
            (need.feasible_groups != 0).then_some(PendingTasks { feasible_groups, ..need })
        };
        rest.into_iter().map(anywhere).collect()
    }
}
