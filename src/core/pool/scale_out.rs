//! The nodes to add: what the evaluator asks for, and then what `utilization` does.

use std::sync::Arc;

use super::clock::Clock;
use super::demand::Need;
use super::evaluator::{Evaluator, NodeCounts, Plugins, Purchase, Shortfall};
use super::layout::{Layout, Offer};
use super::lifetime;
use super::nodes::{Fit, Nodes};
use super::packing::{self, Effort, Kind};
use super::script::Script;
use super::space::{self, Amounts};
use crate::core::number::{DUST, tasks_for};
use crate::core::policy::EvaluatorChoice;
use crate::core::state::pool::Pool;

const LONGEST_CAUSE: usize = 300;

/// Demand, fitted into the nodes that are ready or starting.
pub(super) struct Fitted {
    pub needs: Vec<Need>,
    pub before: Nodes,
    pub after: Nodes,
    pub fit: Fit,
    /// What found no room, and that some group can hold.
    pub rest: Vec<Need>,
    /// What found no room, and that no group can hold.
    pub unplaceable: Vec<Need>,
}

impl Fitted {
    pub fn new(needs: Vec<Need>, before: Nodes, plugins: &Plugins) -> Self {
        let mut after = before.clone();
        let fit = after.fit(&needs, &mut *plugins.new_order(&before.layout));
        let (rest, unplaceable) = fit.rest(&needs).into_iter().partition(|need| need.holders != 0);
        Self { needs, before, after, fit, rest, unplaceable }
    }

    fn pack(&self) -> Purchase {
        Purchase::of(&self.rest, &self.fit.on_blank_nodes(&self.needs, &self.after), &self.after)
    }

    /// What to order, and why `pack` decided where the evaluator is another.
    pub fn evaluate(&self, pool: &Arc<Pool>, plugins: &Plugins, clock: &Clock) -> (Purchase, Option<String>) {
        let layout = &self.after.layout;
        let own = |evaluator: &dyn Evaluator| {
            clock.wake_at_next_tick();
            self.ask(evaluator, pool, plugins, clock)
        };
        match (&plugins.evaluator, &layout.policy.evaluator) {
            _ if self.rest.is_empty() => {
                let idle = layout.offers.iter().map(Offer::unnamed_nodes).collect();
                (Purchase { idle, ..Purchase::nothing(layout) }, None)
            }
            (Some(evaluator), _) => own(&**evaluator),
            (None, EvaluatorChoice::Script(source)) => own(&Script(source)),
            (None, EvaluatorChoice::Pack) => (self.pack(), None),
            (None, EvaluatorChoice::Lifetime) => {
                // Durations can only lower an order, so they matter only where there would be one.
                let unnamed: Vec<u32> = layout.offers.iter().map(Offer::unnamed_nodes).collect();
                if pool.knows_durations && unnamed.iter().any(|nodes| *nodes > 0) {
                    let kinds = Kind::all(layout, &unnamed, |_| 0);
                    let on_order = packing::pack(&self.rest, &kinds, Effort::Quick);
                    if on_order.left.is_empty() {
                        return (Purchase::from_packing((on_order, kinds), layout), None);
                    }
                }
                let timed = lifetime::evaluate(&self.needs, &self.before, pool, plugins, clock.as_of);
                if pool.knows_durations {
                    clock.wake_at_next_tick();
                }
                let idle = vec![0; layout.offers.len()];
                (
                    timed.map_or_else(|| self.pack(), |purchase| Purchase { idle, free: None, ..purchase }),
                    None,
                )
            }
        }
    }

    fn ask(
        &self,
        evaluator: &dyn Evaluator,
        pool: &Arc<Pool>,
        plugins: &Plugins,
        clock: &Clock,
    ) -> (Purchase, Option<String>) {
        let (packed, layout) = (self.pack(), &self.after.layout);
        if packed.blocked.is_empty() && packed.nodes.iter().all(|nodes| *nodes == 0) {
            return (packed, None);
        }
        let unnamed: Vec<u32> = layout.offers.iter().map(Offer::unnamed_nodes).collect();
        let shortfall = Shortfall {
            pool: pool.clone(),
            plugins: plugins.clone(),
            as_of: clock.as_of,
            before: self.before.clone(),
            after: self.after.clone(),
            needs: self.needs.as_slice().into(),
            fit: self.fit.clone(),
            on_order: packing::pack(&self.rest, &Kind::all(layout, &unnamed, |_| 0), Effort::Quick),
        };
        match evaluator.evaluate(&shortfall).and_then(|counts| by_group(&counts, layout)) {
            Ok(nodes) => {
                let tasks = vec![shortfall.on_order.left; nodes.len()];
                (Purchase { nodes, tasks, blocked: packed.blocked, ..Purchase::nothing(layout) }, None)
            }
            Err(cause) => {
                let printable = cause.chars().map(|c| if c.is_control() { ' ' } else { c });
                (packed, Some(printable.take(LONGEST_CAUSE).collect()))
            }
        }
    }
}

fn by_group(counts: &NodeCounts, layout: &Layout) -> Result<Vec<u32>, String> {
    if let Some(unknown) = counts.keys().find(|name| layout.policy.group(name).is_none()) {
        return Err(format!("the evaluator named `{unknown}`, which is no group of the pool"));
    }
    Ok(layout
        .offers
        .iter()
        .map(|offer| counts.get(&offer.name).map_or(0, |count| offer.room.min(*count)))
        .collect())
}

/// Of the nodes that are ready or on their way.
pub(super) fn capacity(nodes: &Nodes) -> Amounts {
    let mut total = nodes.layout.space.zero();
    nodes.slots.iter().for_each(|slot| space::add(&mut total, &slot.capacity, 1.0));
    nodes
        .layout
        .offers
        .iter()
        .for_each(|offer| space::add(&mut total, &offer.capacity, offer.unnamed_nodes().into()));
    total
}

/// By group: the nodes to order beside `purchase`, which may change, so that `capacity` reaches
/// `least`. With them, whether it still falls short where more nodes would help.
pub(super) fn add_headroom(
    purchase: &mut Purchase,
    least: &[f64],
    capacity: &[f64],
    layout: &Layout,
) -> (Vec<u32>, bool) {
    let beside = headroom(least, capacity, &purchase.nodes, layout);
    let is_both = [&beside.0, &purchase.nodes].iter().all(|nodes| nodes.iter().any(|nodes| *nodes > 0));
    let Some(free) = purchase.free.as_ref().filter(|_| is_both && layout.offers.len() > 1) else {
        return beside;
    };

    // The cheapest nodes for the whole may hold the tasks too, and be cheaper than the two parts.
    let cover = Cover { layout, ordered: &purchase.nodes };
    let (whole, is_tight) = headroom(least, capacity, &vec![0; free.len()], layout);
    if is_tight || cover.total(&whole) >= cover.total(&beside.0) + cover.total(&purchase.nodes) {
        return beside;
    }
    let kinds = Kind::all(layout, free, |group| whole[group]);
    let repacked = packing::pack(&purchase.tasks.concat(), &kinds, Effort::Thorough);
    if !repacked.left.is_empty() {
        return beside;
    }
    let blocked = std::mem::take(&mut purchase.blocked);
    *purchase = Purchase { blocked, ..Purchase::from_packing((repacked, kinds), layout) };
    (whole.iter().zip(&purchase.nodes).map(|(whole, for_tasks)| whole - for_tasks).collect(), false)
}

/// The cheapest nodes, beyond `ordered`, that bring `capacity` up to `least`.
fn headroom(least: &[f64], capacity: &[f64], ordered: &[u32], layout: &Layout) -> (Vec<u32>, bool) {
    let mut short: Amounts =
        least.iter().zip(capacity).map(|(least, has)| (least * (1.0 - DUST) - has).max(0.0)).collect();
    layout
        .offers
        .iter()
        .zip(ordered)
        .for_each(|(offer, nodes)| space::add(&mut short, &offer.capacity, -f64::from(*nodes)));
    let cover = Cover { layout, ordered };
    let nothing = vec![0; layout.offers.len()];
    if space::size(&short) == 0.0 {
        return (nothing, false);
    }
    // Each group gets a turn at supplying the bulk, less up to a few nodes that others may do cheaper.
    let starts = (0..layout.offers.len()).flat_map(|group| (0..3).map(move |fewer| (group, fewer)));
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
    (nodes, layout.offers.iter().any(|offer| space::share(&short, &offer.capacity) > 0.0))
}

struct Cover<'a> {
    layout: &'a Layout,
    ordered: &'a [u32],
}

impl Cover<'_> {
    fn cost(&self, group: usize) -> f64 {
        let offer = &self.layout.offers[group];
        offer.cost.max(1e-9) * if offer.is_shunned { 1e6 } else { 1.0 }
    }

    fn total(&self, nodes: &[u32]) -> f64 {
        nodes.iter().enumerate().map(|(group, nodes)| self.cost(group) * f64::from(*nodes)).sum()
    }

    fn room(&self, group: usize, nodes: &[u32]) -> u32 {
        self.layout.offers[group].room.saturating_sub(self.ordered[group] + nodes[group])
    }

    /// The nodes of a group that would make up all of `short` that they can.
    fn needed(&self, group: usize, short: &[f64]) -> u32 {
        tasks_for(space::share(short, &self.layout.offers[group].capacity), 1.0)
    }

    fn add(&self, group: usize, count: u32, nodes: &mut [u32], short: &mut [f64]) {
        let count = count.min(self.room(group, nodes));
        nodes[group] += count;
        space::add(short, &self.layout.offers[group].capacity, -f64::from(count));
    }

    fn finish(&self, mut nodes: Vec<u32>, mut short: Amounts) -> (Vec<u32>, Amounts) {
        loop {
            let worth = |group: usize| {
                let covered: f64 = self.layout.offers[group]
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
            let capacity = &self.layout.offers[group].capacity;
            let lacking = capacity.iter().zip(&short).filter(|(has, short)| **has > 0.0 && **short > 0.0);
            let whole = lacking.map(|(has, short)| (short / has) as u32).min().unwrap_or(0);
            self.add(group, whole.max(1), &mut nodes, &mut short);
        }
    }
}
