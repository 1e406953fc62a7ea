//! Buys for the demand that is coming. The cheapest nodes for each minute's few tasks add up to many
//! small ones of the wrong shape. So an order is tried again in each single group, and judged by
//!
//! `(the worth of its tasks + the worth of its leftover room) / its price`
//!
//! Room is worth what a sample of the pool's tasks could use of it, and no more than is likely to come.

use itertools::Itertools;

use super::clock::Clock;
use super::evaluator::Purchase;
use super::pool_view::PoolView;
use super::worth::Prices;
use crate::core::number::DUST;
use crate::core::placement::packing::{self, Effort, Kind, Packing};
use crate::core::placement::space;
use crate::core::placement::{GroupSet, PendingTasks};
use crate::core::state::pool::Pool;

/// The share of its worth at which leftover room counts under batch work, whose tasks cannot be moved together later.
const BATCH_ROOM_WORTH: f64 = 0.5;
/// The most leftover room that counts for services, as a share of the pool's demand.
const MOST_AHEAD: f64 = 0.25;
/// The room that a full node still has in pieces too small to use, in tasks of the usual size.
const UNUSABLE_TASKS: f64 = 0.5;
/// An order for more kinds of task is left as it is. It leaves little room, and is slow to pack again.
const MOST_LOTS: usize = 128;
/// The tasks that stand for the work to come.
const SAMPLE: usize = 256;

/// The work that a pool has lately run.
struct Mix<'a> {
    view: &'a PoolView,
    /// The groups that deliver, and cost something.
    groups: GroupSet,
    sample: Vec<PendingTasks>,
    /// For the mean demand.
    prices: Prices,
    room_worth: f64,
    /// The worth of the demand for which room is worth having.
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
    let is_order = purchase.nodes.iter().any(|nodes| *nodes > 0) && view.policy.has_choice_of_size();
    let Some(mix) = is_order.then(|| Mix::of(pool, view, clock)).flatten() else { return purchase };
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

/// Tasks from all over the pool's nodes.
fn sample(pool: &Pool, view: &PoolView) -> Vec<PendingTasks> {
    let every = (pool.live_tasks() as usize).div_ceil(SAMPLE).max(1);
    let tasks = pool.nodes().flat_map(|node| &node.tasks).step_by(every);
    tasks.map(|(key, work)| PendingTasks::of(work.shape.clone(), 1, key.clone(), view)).collect()
}

impl<'a> Mix<'a> {
    /// `None` where nothing says that more work will come.
    fn of(pool: &Pool, view: &'a PoolView, clock: &Clock) -> Option<Self> {
        if !view.is_batch && !pool.history.is_full(clock) {
            return None;
        }
        let levels = pool.history.samples().map(|(_, sample)| view.space.measure(sample.resources.iter()));
        let levels = levels.collect_vec();
        let (mut demand, weight) = (view.space.zero(), 1.0 / levels.len() as f64);
        levels.iter().for_each(|level| space::add(&mut demand, level, weight));
        let groups = view.groups_where(|group| group.failures == 0 && group.cost > 0.0);
        let prices = Prices::of(&demand, groups, view);

        let (room_worth, coming) = if view.is_batch {
            (BATCH_ROOM_WORTH, prices.worth(&demand))
        } else {
            // The last rise is the one that is being bought for.
            let earlier = levels.iter().dropping_back(1).map(|level| prices.worth(level));
            let rises: f64 = earlier.tuple_windows().map(|(from, to)| (to - from).max(0.0)).sum();
            (1.0, rises.min(MOST_AHEAD * prices.worth(&demand)))
        };
        (coming > 0.0).then(|| Self { view, groups, sample: sample(pool, view), prices, room_worth, coming })
    }

    fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.view.groups.len()).filter(|group| self.groups >> group & 1 == 1)
    }

    /// The worth of the tasks that fit in `room`, which is what is left on `nodes`, by group. They are
    /// like the mean of those in the sample that could go there.
    fn worth_of_room(&self, room: &[f64], nodes: &[u32]) -> f64 {
        let groups = nodes.iter().positions(|nodes| *nodes > 0).fold(0, |set: GroupSet, at| set | 1 << at);
        let able = self.sample.iter().filter(|task| task.feasible_groups & groups != 0).collect_vec();
        let mut mean = self.view.space.zero();
        able.iter().for_each(|task| space::add(&mut mean, &task.amounts, 1.0 / able.len() as f64));
        let unusable = UNUSABLE_TASKS * f64::from(nodes.iter().sum::<u32>());
        (space::held(&mean, room) - unusable).max(0.0) * self.prices.worth(&mean)
    }

    /// What `nodes`, by group, give for their price when they hold `load`, which is worth `needed`.
    fn value_for_money(&self, nodes: &[u32], load: &[f64], needed: f64) -> f64 {
        let mut room = self.view.space.zero();
        for (group, nodes) in self.view.groups.iter().zip(nodes) {
            space::add(&mut room, &space::roomy(&group.capacity), f64::from(*nodes));
        }
        space::add(&mut room, load, -1.0);
        (needed + self.room_worth * self.worth_of_room(&room, nodes).min(self.coming))
            / self.view.price(nodes)
    }

    /// `None` unless `group` can take the tasks of some orders, and gives more for the money.
    fn alternative(&self, purchase: &Purchase, group: usize) -> Option<Alternative> {
        let (view, paid_for) = (self.view, purchase.free.as_ref()?);
        let can_move = |need: &PendingTasks| need.feasible_groups >> group & 1 == 1;
        let is_source =
            |source: &usize| purchase.nodes[*source] > 0 && purchase.tasks[*source].iter().all(can_move);
        let sources = self.members().filter(is_source).collect_vec();
        let tasks = sources.iter().flat_map(|source| &purchase.tasks[*source]).cloned().collect_vec();
        // `lifetime` has passed over a group that is too slow, and its tasks must not wait for one now.
        let in_time =
            sources.iter().map(|source| view.groups[*source].startup).fold(view.start_within(), Ord::max);
        if tasks.is_empty() || tasks.len() > MOST_LOTS || view.groups[group].startup > in_time {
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
        let able = tasks.iter().fold(0, |set, need| set | need.feasible_groups);
        let needed = Prices::of(&load, able & self.groups, view).worth(&load);
        let gain = (self.value_for_money(&after, &load, needed)
            - self.value_for_money(&before, &load, needed))
            * self.view.price(&before);
        let is_better = packing.left.is_empty() && gain > DUST * self.view.price(&before);
        is_better.then_some(Alternative { sources, group, nodes, packing, gain })
    }
}
