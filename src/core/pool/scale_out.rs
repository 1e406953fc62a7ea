//! The nodes to add: what the evaluator asks for, and then what `utilization` does.

use std::sync::Arc;

use super::clock::Clock;
use super::evaluator::{Evaluator, NodeCounts, Plugins, Purchase, Shortfall};
use super::leftover;
use super::lifetime;
use super::nodes::PoolNodes;
use super::pool_view::{GroupState, PoolView};
use super::script::Script;
use super::turnover;
use crate::core::number::{DUST, tasks_for};
use crate::core::placement::Fit;
use crate::core::placement::PendingTasks;
use crate::core::placement::packing::{self, Effort, Kind};
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::EvaluatorChoice;
use crate::core::state::State;
use crate::core::state::pool::Pool;

const LONGEST_CAUSE: usize = 300;

/// Demand, fitted into the nodes that are ready or starting.
pub(super) struct Fitted {
    pub needs: Vec<PendingTasks>,
    pub before: PoolNodes,
    pub after: PoolNodes,
    pub fit: Fit,
    /// What found no room, and that some group can hold.
    pub rest: Vec<PendingTasks>,
    /// What found no room, and that no group can hold.
    pub unplaceable: Vec<PendingTasks>,
}

impl Fitted {
    pub(crate) fn new(needs: Vec<PendingTasks>, before: PoolNodes, plugins: &Plugins) -> Self {
        let mut after = before.clone();
        let fit = after.fit(&needs, &mut *plugins.new_order(&before.view));
        let (rest, unplaceable) = fit.rest(&needs).into_iter().partition(|need| need.feasible_groups != 0);
        Self { needs, before, after, fit, rest, unplaceable }
    }

    fn pack(&self) -> Purchase {
        Purchase::of(&self.rest, &self.after.on_blank_nodes(&self.fit, &self.needs), &self.after)
    }

    /// What to order, and why `pack` decided where the evaluator is another.
    pub(crate) fn evaluate(
        &self,
        state: &State,
        pool: &Arc<Pool>,
        plugins: &Plugins,
        clock: &Clock,
    ) -> (Purchase, Option<String>) {
        let view = &self.after.view;
        let own = |evaluator: &dyn Evaluator| {
            clock.wake_at_next_tick();
            self.ask(evaluator, pool, plugins, clock)
        };
        let ahead = |purchase: Purchase| leftover::buy_ahead(purchase, pool, view, clock);
        match (&plugins.evaluator, &view.policy.evaluator) {
            _ if self.rest.is_empty() => {
                let idle = view.groups.iter().map(GroupState::unnamed_nodes).collect();
                (Purchase { idle, ..Purchase::nothing(view) }, None)
            }
            (Some(evaluator), _) => own(&**evaluator),
            (None, EvaluatorChoice::Script(source)) => own(&Script(source)),
            (None, EvaluatorChoice::Pack) => (ahead(self.pack()), None),
            (None, EvaluatorChoice::Lifetime) => {
                // Durations can only lower an order, so they matter only where there would be one.
                let unnamed: Vec<u32> = view.groups.iter().map(GroupState::unnamed_nodes).collect();
                if pool.knows_durations && unnamed.iter().any(|nodes| *nodes > 0) {
                    let kinds = Kind::all(view, &unnamed, |_| 0);
                    let on_order = packing::pack(&self.rest, &kinds, Effort::Quick);
                    if on_order.left.is_empty() {
                        return (Purchase::from_packing((on_order, kinds), view), None);
                    }
                }
                let timed = lifetime::evaluate(&self.needs, &self.before, pool, plugins, clock.as_of);
                if pool.knows_durations {
                    clock.wake_at_next_tick();
                }
                let purchase = match (timed, self.after_turnover(state, pool, clock)) {
                    (None, None) => return (ahead(self.pack()), None),
                    (Some(timed), Some(by_rate)) if by_rate.price(view) < timed.price(view) => by_rate,
                    (Some(purchase), _) | (None, Some(purchase)) => purchase,
                };
                (Purchase { idle: vec![0; view.groups.len()], free: None, ..ahead(purchase) }, None)
            }
        }
    }

    /// The nodes for the batch tasks that those which end will not make room for. `None` where that is all.
    fn after_turnover(&self, state: &State, pool: &Pool, clock: &Clock) -> Option<Purchase> {
        let view = Some(&*self.after.view).filter(|view| view.is_batch)?;
        let mut capacity = vec![view.space.zero(); view.groups.len()];
        for (has, group) in capacity.iter_mut().zip(&view.groups) {
            space::add(has, &group.capacity, group.unnamed_nodes().into());
        }
        for slot in self.after.slots.iter().filter(|slot| !slot.node.conditions.cordoned) {
            slot.group.into_iter().for_each(|group| space::add(&mut capacity[group], &slot.capacity, 1.0));
        }
        clock.wake_at_next_tick();
        let rest = turnover::still_waiting(&self.rest, &capacity, (state, pool), view, clock)?;
        Some(Purchase::of(
            &lifetime::in_time(&rest, view),
            &self.after.on_blank_nodes(&self.fit, &self.needs),
            &self.after,
        ))
    }

    fn ask(
        &self,
        evaluator: &dyn Evaluator,
        pool: &Arc<Pool>,
        plugins: &Plugins,
        clock: &Clock,
    ) -> (Purchase, Option<String>) {
        let (packed, view) = (self.pack(), &self.after.view);
        if packed.blocked.is_empty() && packed.nodes.iter().all(|nodes| *nodes == 0) {
            return (packed, None);
        }
        let unnamed: Vec<u32> = view.groups.iter().map(GroupState::unnamed_nodes).collect();
        let shortfall = Shortfall {
            pool: pool.clone(),
            plugins: plugins.clone(),
            as_of: clock.as_of,
            before: self.before.clone(),
            after: self.after.clone(),
            needs: self.needs.as_slice().into(),
            fit: self.fit.clone(),
            on_order: packing::pack(&self.rest, &Kind::all(view, &unnamed, |_| 0), Effort::Quick),
        };
        match evaluator.evaluate(&shortfall).and_then(|counts| by_group(&counts, view)) {
            Ok(nodes) => {
                let tasks = vec![shortfall.on_order.left; nodes.len()];
                (Purchase { nodes, tasks, blocked: packed.blocked, ..Purchase::nothing(view) }, None)
            }
            Err(cause) => (packed, Some(loggable(&cause))),
        }
    }
}

/// The words of a user's script or program, as one short line.
pub(super) fn loggable(cause: &str) -> String {
    cause.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_CAUSE).collect()
}

fn by_group(counts: &NodeCounts, view: &PoolView) -> Result<Vec<u32>, String> {
    if let Some(unknown) = counts.keys().find(|name| view.policy.group(name).is_none()) {
        return Err(format!("the evaluator named `{unknown}`, which is no group of the pool"));
    }
    Ok(view
        .groups
        .iter()
        .map(|group_state| counts.get(&group_state.name).map_or(0, |count| group_state.room.min(*count)))
        .collect())
}

/// Of the nodes that are ready or on their way.
pub(super) fn capacity(nodes: &PoolNodes) -> Amounts {
    let mut total = nodes.view.space.zero();
    for (node, slot) in nodes.slots.iter().enumerate() {
        space::add(&mut total, &slot.capacity, 1.0);
        if slot.node.conditions.cordoned {
            // It holds the tasks that it has, and no more.
            space::add(&mut total, &free_on(nodes, node), -1.0);
        }
    }
    nodes.view.groups.iter().for_each(|group_state| {
        space::add(&mut total, &group_state.capacity, group_state.unnamed_nodes().into())
    });
    total
}

/// A node's room, without the allowance for rounding that placement gives it.
fn free_on(nodes: &PoolNodes, node: usize) -> Amounts {
    let (slot, space) = (&nodes.slots[node], &nodes.view.space);
    let mut free = slot.capacity.clone();
    space::add(
        &mut free,
        &space.with_tasks(space.measure(slot.node.used.iter()), slot.node.tasks.len() as f64),
        -1.0,
    );
    free
}

/// By group: the nodes to order beside `purchase`, which may change, so that `capacity` reaches
/// `least`. With them, whether it still falls short where more nodes would help.
pub(super) fn add_headroom(
    purchase: &mut Purchase,
    least: &[f64],
    capacity: &[f64],
    view: &PoolView,
) -> (Vec<u32>, bool) {
    let beside = headroom(least, capacity, &purchase.nodes, view);
    let is_both = [&beside.0, &purchase.nodes].iter().all(|nodes| nodes.iter().any(|nodes| *nodes > 0));
    let Some(free) = purchase.free.as_ref().filter(|_| is_both && view.groups.len() > 1) else {
        return beside;
    };

    // The cheapest nodes for the whole may hold the tasks too, and be cheaper than the two parts.
    let cover = Cover { view, ordered: &purchase.nodes };
    let (whole, is_tight) = headroom(least, capacity, &vec![0; free.len()], view);
    if is_tight || cover.total(&whole) >= cover.total(&beside.0) + cover.total(&purchase.nodes) {
        return beside;
    }
    let kinds = Kind::all(view, free, |group| whole[group]);
    let repacked = packing::pack(&purchase.tasks.concat(), &kinds, Effort::Thorough);
    if !repacked.left.is_empty() {
        return beside;
    }
    let blocked = std::mem::take(&mut purchase.blocked);
    *purchase = Purchase { blocked, ..Purchase::from_packing((repacked, kinds), view) };
    (whole.iter().zip(&purchase.nodes).map(|(whole, for_tasks)| whole - for_tasks).collect(), false)
}

/// The cheapest nodes, beyond `ordered`, that bring `capacity` up to `least`.
fn headroom(least: &[f64], capacity: &[f64], ordered: &[u32], view: &PoolView) -> (Vec<u32>, bool) {
    let mut short: Amounts =
        least.iter().zip(capacity).map(|(least, has)| (least * (1.0 - DUST) - has).max(0.0)).collect();
    view.groups
        .iter()
        .zip(ordered)
        .for_each(|(group_state, nodes)| space::add(&mut short, &group_state.capacity, -f64::from(*nodes)));
    let cover = Cover { view, ordered };
    let nothing = vec![0; view.groups.len()];
    if space::size(&short) == 0.0 {
        return (nothing, false);
    }
    // Each group gets a turn at supplying the bulk, less up to a few nodes that others may do cheaper.
    let starts = (0..view.groups.len()).flat_map(|group| (0..3).map(move |fewer| (group, fewer)));
    let plans = starts.map(|(group, fewer)| {
        let (mut nodes, mut short) = (nothing.clone(), short.clone());
        cover.add(group, cover.needed(group, &short).saturating_sub(fewer), &mut nodes, &mut short);
        cover.finish(nodes, short)
    });
    let rank = |(nodes, short): &(Vec<u32>, Amounts)| {
        let elsewhere: u32 =
            nodes.iter().zip(ordered).filter(|(_, ordered)| **ordered == 0).map(|(nodes, _)| nodes).sum();
        (space::size(short) > 0.0, (cover.total(nodes) as f32).to_bits(), elsewhere)
    };
    let (nodes, short) = plans.min_by_key(rank).unwrap_or((nothing, short));
    (nodes, view.groups.iter().any(|group_state| space::share(&short, &group_state.capacity) > 0.0))
}

struct Cover<'a> {
    view: &'a PoolView,
    ordered: &'a [u32],
}

impl Cover<'_> {
    fn cost(&self, group: usize) -> f64 {
        let group_state = &self.view.groups[group];
        group_state.price().max(1e-9) * (1.0 + 1e6 * f64::from(group_state.failures))
    }

    fn total(&self, nodes: &[u32]) -> f64 {
        nodes.iter().enumerate().map(|(group, nodes)| self.cost(group) * f64::from(*nodes)).sum()
    }

    fn room(&self, group: usize, nodes: &[u32]) -> u32 {
        self.view.groups[group].room.saturating_sub(self.ordered[group] + nodes[group])
    }

    /// The nodes of a group that would make up all of `short` that they can.
    fn needed(&self, group: usize, short: &[f64]) -> u32 {
        tasks_for(space::share(short, &self.view.groups[group].capacity), 1.0)
    }

    fn add(&self, group: usize, count: u32, nodes: &mut [u32], short: &mut [f64]) {
        let count = count.min(self.room(group, nodes));
        nodes[group] += count;
        space::add(short, &self.view.groups[group].capacity, -f64::from(count));
    }

    fn finish(&self, mut nodes: Vec<u32>, mut short: Amounts) -> (Vec<u32>, Amounts) {
        loop {
            let worth = |group: usize| {
                let covered: f64 = self.view.groups[group]
                    .capacity
                    .iter()
                    .zip(&short)
                    .map(|(has, short)| has.min(*short))
                    .sum();
                covered / self.cost(group)
            };
            let useful =
                (0..nodes.len()).filter(|group| self.room(*group, &nodes) > 0 && worth(*group) > 0.0);
            let Some(group) = useful.rev().max_by(|a, b| worth(*a).total_cmp(&worth(*b))) else {
                return (nodes, short);
            };
            // As many as are wholly of use, before looking again.
            let capacity = &self.view.groups[group].capacity;
            let lacking = capacity.iter().zip(&short).filter(|(has, short)| **has > 0.0 && **short > 0.0);
            let whole = lacking.map(|(has, short)| (short / has) as u32).min().unwrap_or(0);
            self.add(group, whole.max(1), &mut nodes, &mut short);
        }
    }
}
