//! Buys for the demand that is coming. The cheapest nodes for each minute's few tasks add up to many
//! small ones of the wrong shape. So an order is tried again in each single group, and judged by
//!
//! `(the worth of its tasks + ROOM_WORTH × the worth of its leftover room) / its price`
//!
//! Room is worth what the pool's recent mix of work could use of it, and no more than has lately come.

use itertools::Itertools;

use super::clock::Clock;
use super::evaluator::Purchase;
use super::pool_view::PoolView;
use crate::core::placement::packing::{self, Effort, Kind, Packing};
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{GroupSet, PendingTasks, Shape};
use crate::core::state::pool::Pool;

/// Room that is bought ahead stands idle for a while, so it is worth less than room that is needed now.
const ROOM_WORTH: f64 = 0.9;
/// The most leftover room that counts, as a share of the pool's demand.
const MOST_AHEAD: f64 = 0.1;
/// The room that a full node still has in pieces too small to use, in tasks of the usual size.
const UNUSABLE_TASKS: f64 = 0.5;
/// An order for more kinds of task is left as it is. It leaves little room, and is slow to pack again.
const MOST_LOTS: usize = 128;

/// The work that a pool has lately run.
struct Mix<'a> {
    view: &'a PoolView,
    /// The groups that such work can use, and that deliver.
    groups: GroupSet,
    /// The mean demand, in the resources that all groups have.
    demand: Amounts,
    tasks: f64,
    /// The share of `demand` for which room is worth having.
    coming: f64,
}

/// The tasks of some groups' orders, on the nodes of one group instead.
struct Alternative {
    sources: Vec<usize>,
    group: usize,
    nodes: u32,
    packing: Packing,
    gain: f64,
}

/// Changes `purchase` for one whose leftover room is worth the higher price, if there is one.
pub(super) fn buy_ahead(mut purchase: Purchase, pool: &Pool, view: &PoolView, clock: &Clock) -> Purchase {
    let Some(mix) = Mix::of(pool, view, clock) else { return purchase };
    let alternatives = mix.members().filter_map(|group| mix.alternative(&purchase, group));
    let best = alternatives.min_by(|a, b| b.gain.total_cmp(&a.gain));
    if let Some(Alternative { sources, group, nodes, packing, .. }) = best {
        for source in sources {
            (purchase.nodes[source], purchase.tasks[source]) = (0, Vec::new());
        }
        purchase.nodes[group] += nodes;
        purchase.tasks.iter_mut().zip(packing.tasks).for_each(|(tasks, more)| tasks.extend(more));
    }
    purchase
}

impl<'a> Mix<'a> {
    /// `None` where nothing says that more work will come.
    fn of(pool: &Pool, view: &'a PoolView, clock: &Clock) -> Option<Self> {
        if view.is_batch || !pool.history.is_full(clock) {
            return None;
        }
        let samples = pool.history.samples().map(|(_, sample)| sample).collect_vec();
        let levels = samples.iter().map(|sample| view.common(&view.space.measure(sample.resources.iter())));
        let levels = levels.collect_vec();
        let (mut demand, weight) = (view.space.zero(), 1.0 / levels.len() as f64);
        levels.iter().for_each(|level| space::add(&mut demand, level, weight));
        let tasks: f64 = samples.iter().map(|sample| sample.tasks * weight).sum();

        // The last rise is the one that is being bought for.
        let earlier = levels[..levels.len() - 1].iter().map(|level| space::size(level));
        let rises: f64 = earlier.tuple_windows().map(|(from, to)| (to - from).max(0.0)).sum();
        let usual = Shape { requires: pool.usual_requires(), ..Shape::default() };
        let groups = view.templates.suiting(&usual)
            & view.groups_where(|group| group.failures == 0 && group.cost > 0.0);
        (rises > 0.0 && tasks > 0.0).then(|| {
            let coming = (rises / space::size(&demand)).min(MOST_AHEAD);
            Self { view, groups, demand, tasks, coming }
        })
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.view.groups.len()).filter(|group| self.groups >> group & 1 == 1)
    }

    /// The least that `amounts` cost, were nodes sold in fractions.
    fn worth(&self, amounts: &[f64]) -> f64 {
        let groups = self.members().map(|group| &self.view.groups[group]);
        let costs = groups.map(|group| group.price() * space::share(amounts, &group.capacity));
        costs.filter(|cost| *cost > 0.0).reduce(f64::min).unwrap_or(0.0)
    }

    /// The share of the mean demand that `room` holds.
    fn held_by(&self, room: &[f64]) -> f64 {
        let shares = room.iter().zip(&self.demand).filter(|(_, demand)| **demand > 0.0);
        shares.map(|(room, demand)| room / demand).fold(f64::INFINITY, f64::min)
    }

    fn price(&self, nodes: &[u32]) -> f64 {
        self.view.groups.iter().zip(nodes).map(|(group, nodes)| group.price() * f64::from(*nodes)).sum()
    }

    /// What `nodes`, by group, give for their price when they hold `load`.
    fn value_for_money(&self, nodes: &[u32], load: &[f64]) -> f64 {
        let mut room = self.view.space.zero();
        for (group, nodes) in self.view.groups.iter().zip(nodes) {
            space::add(&mut room, &group.capacity, f64::from(*nodes));
        }
        space::add(&mut room, load, -1.0);
        let unusable = UNUSABLE_TASKS * f64::from(nodes.iter().sum::<u32>()) / self.tasks;
        let ahead = (self.held_by(&room) - unusable).clamp(0.0, self.coming);
        (self.worth(load) + ROOM_WORTH * ahead * self.worth(&self.demand)) / self.price(nodes)
    }

    /// `None` unless `group` can take the tasks of some orders, and gives more for the money.
    fn alternative(&self, purchase: &Purchase, group: usize) -> Option<Alternative> {
        let (view, paid_for) = (self.view, purchase.free.as_ref()?);
        let can_move = |need: &PendingTasks| need.feasible_groups >> group & 1 == 1;
        let is_source =
            |source: &usize| purchase.nodes[*source] > 0 && purchase.tasks[*source].iter().all(can_move);
        let sources = self.members().filter(is_source).collect_vec();
        let tasks = sources.iter().flat_map(|source| &purchase.tasks[*source]).cloned().collect_vec();
        if tasks.is_empty() || tasks.len() > MOST_LOTS {
            return None;
        }
        let (mut free, mut before) = (vec![0; view.groups.len()], vec![0; view.groups.len()]);
        for &source in &sources {
            (free[source], before[source]) = (paid_for[source], paid_for[source] + purchase.nodes[source]);
        }
        let kinds = Kind::all(view, &free, |at| if at == group { view.groups[at].room } else { 0 });
        let packing = packing::pack(&tasks, &kinds, Effort::Quick);
        let nodes = packing.used[group].saturating_sub(free[group]);
        let mut after = free;
        after[group] += nodes;

        let mut load = view.space.zero();
        tasks.iter().for_each(|need| space::add(&mut load, &need.amounts, need.count.into()));
        let gain = (self.value_for_money(&after, &load) - self.value_for_money(&before, &load))
            * self.price(&before);
        (packing.left.is_empty() && gain > 0.0).then_some(Alternative {
            sources,
            group,
            nodes,
            packing,
            gain,
        })
    }
}
