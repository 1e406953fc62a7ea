//! A pool's groups at one time: what a node of each holds, what is on its way, and whether it can grow.

use std::sync::Arc;

use itertools::Itertools;

use super::clock::Clock;
use super::health::Health;
use super::machine::{Machine, USUAL_PODS};
use super::pricing;
use crate::core::input::NodeState;
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::pacing::{Bounds, Hold};
use crate::core::placement::packing::Kind;
use crate::core::placement::space::{self, Amounts, Space};
use crate::core::placement::{GroupSet, Shape, Templates};
use crate::core::policy::{Group, Mode, Pacing, PoolPolicy};
use crate::core::record::{Code, Direction};
use crate::core::resources::Resources;
use crate::core::state::pool::{Node, NodeGroup, Pool, doubled};
use crate::core::state::{Backoff, State, Target};
use crate::core::time::{Span, Timestamp};

/// After this, a failure to deliver is forgotten whatever the other groups do.
const FAILURE_MEMORY: Span = Span::minutes(180);

/// A group, as something that nodes can be ordered from.
#[derive(Clone, Debug)]
pub struct GroupState {
    pub name: Name,
    pub cost: f64,
    pub startup: Span,
    /// How many more nodes it can be asked for now.
    pub room: u32,
    pub(super) machine: Machine,
    /// Of a new node, net of `overhead`.
    pub(super) capacity: Amounts,
    /// Of a node that says nothing of itself.
    gross: Amounts,
    reserved: Amounts,
    /// What a new node keeps for itself: `reserved`, or what its daemons take where that is more.
    overhead: Amounts,
    pub(super) target: Name,
    pub(super) desired: Option<u32>,
    pub(super) bounds: Bounds,
    /// Ready, and not leaving.
    pub(super) ready: u32,
    pub(super) draining: u32,
    /// The nodes that `desired` stands for, and any beyond it.
    pub(super) counted: u32,
    /// Nodes on their way that have not been heard of, each lot with the wait until it is ready.
    pub(super) unnamed: Vec<(u32, Span)>,
    /// Nodes that did not join in time, and those of them that have a name.
    pub(super) overdue: u32,
    pub(super) stuck: Vec<Text>,
    /// Why it cannot grow, other than its maximum.
    pub(super) blocked: Option<Hold>,
    /// How often it has lately failed to deliver. A group with fewer failures comes first, whatever it costs.
    pub(super) failures: u32,
    /// Nodes that were ordered over `timeout` ago and have not joined, answered or not.
    pub(super) late: u32,
    /// Its nodes that are given up for dead. They do not count towards its minimum.
    pub(super) dead: u32,
    /// Its count is unknown or is an operator's, so none of its nodes is spare.
    pub(super) is_frozen: bool,
    /// What `cost` is multiplied by, for the nodes that it loses and for their size.
    pub(super) loss_factor: f64,
    pub(super) size_factor: f64,
    /// Its scale-in debounce, where the policy's applies to the pool's free room instead.
    pub(super) debounce: Option<Span>,
}

impl GroupState {
    /// What a new node counts as costing.
    pub(super) fn price(&self) -> f64 {
        self.cost * self.loss_factor * self.size_factor
    }

    pub(super) fn unnamed_nodes(&self) -> u32 {
        self.unnamed.iter().map(|(nodes, _)| nodes).sum()
    }

    /// The nodes that its minimum is about to order.
    pub(super) fn below_min(&self) -> u32 {
        self.desired.map_or(0, |desired| self.bounds.min.saturating_sub(desired))
    }

    /// Of a node as it is, net of `reserved` and its daemons. What it does not say of itself is the policy's.
    fn capacity_of(&self, node: &Node, space: &Space) -> Amounts {
        let mut has = self.gross.clone();
        if let Some(stated) = &node.resources {
            // A device that other nodes have shown is not on one that lists its resources without it.
            let learned = self.machine.learned.iter().filter(|(name, _)| name.as_str() != space::PODS);
            has = space.overlay(has, learned.map(|(name, _)| (name, 0.0)).chain(stated.iter()));
        }
        less_daemons(has, &self.reserved, node, space)
    }

    /// Of a new node, once it has announced its devices and has all its daemons.
    pub(super) fn expected_of(&self, node: &Node, space: &Space) -> Amounts {
        let announced = node.resources.iter().flat_map(Resources::iter).filter(|(_, amount)| *amount > 0.0);
        less_daemons(space.overlay(self.gross.clone(), announced), &self.overhead, node, space)
    }

    /// `daemons` is what those of a new node take.
    fn new(
        group: &Group,
        target: &Target,
        (machine, daemons): (Machine, Amounts),
        space: &Space,
        clock: &Clock,
    ) -> Self {
        let (gross, reserved, mut overhead) =
            (machine.gross(space), space.measure(group.reserved.iter()), daemons);
        space::raise(&mut overhead, &reserved);
        let mut capacity = space.overlay(gross.clone(), machine.lacks.iter());
        space::add(&mut capacity, &overhead, -1.0);
        let order = target.overrides.active(clock.now);
        clock.wake_at(target.overrides.changes_at(clock.now));
        let (desired, bounds) =
            (target.desired(), Bounds { min: group.min.0, max: group.max.0 }.overridden(order));
        target.scaling.platform.silent_at().into_iter().for_each(|silent_at| clock.wake_at(silent_at));
        let backoff = target.scaling.backoff().filter(|backoff| backoff.direction == Direction::Up);
        let is_paused = order.is_some_and(|order| order.pause && order.count.is_none());
        let blocked = match desired {
            None => Some(Hold::open(Code::NoCount)),
            Some(_) if is_paused => Some(Hold::open(Code::Paused)),
            // Demand goes to the other groups while its platform cannot scale it.
            Some(_)
                if let Some(obstacle) =
                    target.scaling.platform.obstacle().filter(|it| it.direction != Some(Direction::Down)) =>
            {
                Some(Hold::open(obstacle.code))
            }
            Some(_) => backoff.and_then(|backoff| clock.hold(backoff.until, Code::Backoff)),
        };
        Self {
            name: group.name.clone(),
            cost: group.cost(),
            startup: group.startup.or_else(|| target.group.as_ref()?.learned_startup()).unwrap_or_default(),
            room: 0,
            machine,
            capacity,
            gross,
            reserved,
            overhead,
            target: target.name.clone(),
            desired,
            bounds,
            ready: 0,
            draining: target.counts().stopping,
            counted: 0,
            unnamed: Vec::new(),
            overdue: 0,
            stuck: Vec::new(),
            blocked,
            failures: 0,
            late: 0,
            dead: 0,
            is_frozen: desired.is_none() || is_paused,
            loss_factor: 1.0,
            size_factor: 1.0,
            debounce: None,
        }
    }

    /// Counts its nodes and orders, and from them how many more it can be asked for.
    fn count(&mut self, pool: &Pool, facts: &NodeGroup, mode: Mode, clock: &Clock) {
        self.count_nodes(pool, facts, mode, clock);
        if let (Some(desired), None) = (self.desired, self.blocked) {
            self.unnamed.push((self.below_min(), self.startup));
            self.room = self.bounds.max.saturating_sub(desired.max(self.bounds.min));
        }
        self.unnamed.retain(|(nodes, _)| *nodes > 0);
    }

    fn count_nodes(&mut self, pool: &Pool, facts: &NodeGroup, mode: Mode, clock: &Clock) {
        let counts = facts.counts();
        let leaving = |state: NodeState| {
            let nodes = facts.leaving().filter_map(|(name, _)| pool.node_in(&facts.name, name));
            nodes.filter(|node| node.counted_state() == Some(state)).count() as u32
        };
        self.ready = counts.running - leaving(NodeState::Ready);
        let starting = counts.starting - leaving(NodeState::Starting);

        let (mut failed_at, mut on_time_from) = (None, Timestamp::NEVER);
        for order in facts.awaited() {
            let overdue_at = facts.overdue_at(order);
            if (facts.reports_nodes || order.generation.is_some())
                && clock.has_reached(order.ordered_at + facts.timeout())
            {
                self.late += order.nodes;
            }
            if mode != Mode::Shadow && clock.has_reached(overdue_at) {
                self.overdue += order.nodes;
                failed_at = failed_at.max(Some(overdue_at));
            } else {
                on_time_from = on_time_from.min(order.ordered_at);
                self.unnamed
                    .push((order.nodes, clock.until(order.ordered_at + self.startup).min(self.startup)));
            }
        }
        if self.overdue > 0 {
            let stuck = pool
                .nodes_in(&facts.name, NodeState::Starting)
                .filter(|node| node.since < on_time_from && !facts.is_leaving(&node.name));
            self.stuck = stuck.take(self.overdue as usize).map(|node| node.name.clone()).collect();
        }
        // The oldest orders are the likeliest to be the nodes that are starting.
        let named = starting - self.stuck.len() as u32;
        self.unnamed.iter_mut().fold(named, |named, (nodes, _)| {
            let matched = named.min(*nodes);
            *nodes -= matched;
            named - matched
        });
        self.counted = facts.joined() + self.overdue + named + self.unnamed_nodes();

        let withdrawn = facts.stalled.map(|(at, times)| (at, Backoff::wait_after(times)));
        for (at, wait) in withdrawn.into_iter().chain(failed_at.map(|at| (at, Backoff::wait_after(u32::MAX))))
        {
            self.blocked = self.blocked.or_else(|| clock.hold(at + wait, Code::Backoff));
        }
    }

    /// Its failures to deliver since a node last joined, and the time of the last. One refused
    /// command may be chance, and is not counted.
    fn failed(&self, facts: &NodeGroup, now: Timestamp) -> (u32, Timestamp) {
        let (withdrawn_at, withdrawals) = facts.stalled.unwrap_or_default();
        let refused = facts.failures.scale_out;
        let times = withdrawals + refused.failures.saturating_sub(1) + u32::from(self.overdue > 0);
        (times, if self.overdue > 0 { now } else { withdrawn_at.max(refused.at) })
    }
}

#[derive(Debug)]
pub(crate) struct PoolView {
    pub policy: Arc<PoolPolicy>,
    pub space: Space,
    /// In the policy's order.
    pub groups: Vec<GroupState>,
    pub templates: Arc<Templates>,
    pub(super) health: Health,
    /// It has a choice of sizes, and mostly runs tasks that keep their nodes.
    pub(super) is_batch: bool,
}

impl PoolView {
    /// `None` for a pool without a policy.
    pub(crate) fn of(state: &State, pool: &Pool, clock: &Clock) -> Option<Self> {
        let policy = pool.policy.clone()?;
        let targets = policy.groups.iter().map(|group| {
            let target = state.targets.named(&Name::of_group(&policy.pool, &group.name))?;
            Some((group, target, target.group.as_deref()?))
        });
        let targets: Vec<_> = targets.collect::<Option<_>>()?;
        let machines =
            targets.iter().enumerate().map(|(at, (group, _, facts))| Machine::of(at, group, facts, clock));
        let machines = machines.collect_vec();
        let space = space_of(&machines, pool);
        let hosts = machines.iter().flat_map(|machine| machine.templates.iter().cloned()).collect();
        let templates =
            Templates::new(hosts, pool.current_daemons().map(|daemon| (&daemon.target, &daemon.shape)));
        let new_nodes = machines.into_iter().zip(templates.daemon_loads(targets.len(), &space));
        let health = Health::of(state, pool, &policy, clock);
        let groups = targets.into_iter().zip(new_nodes).map(|((group, target, facts), new_node)| {
            let mut group = GroupState::new(group, target, new_node, &space, clock);
            group.count(pool, facts, policy.mode, clock);
            group.dead = health.dead_in(&group.name).count() as u32;
            group.loss_factor = pricing::loss_factor(facts, clock);
            (group, facts)
        });
        let groups = with_failures(groups.collect(), clock);
        let is_batch = policy.has_choice_of_size() && pricing::runs_batch_work(pool, clock);
        let mut view = Self { groups, templates: templates.into(), policy, space, health, is_batch };
        if is_batch {
            pricing::favor_small_nodes(&mut view.groups, &view.space);
        }
        Some(view)
    }

    pub(super) fn pacing(&self, group: usize) -> Pacing {
        let mut pacing = self.policy.pacing();
        pacing.down.debounce = self.groups[group].debounce.unwrap_or(pacing.down.debounce);
        pacing
    }

    /// What so many new nodes of each group count as costing.
    pub(super) fn price(&self, nodes: &[u32]) -> f64 {
        self.groups.iter().zip(nodes).map(|(group, nodes)| group.price() * f64::from(*nodes)).sum()
    }

    /// The part of `amounts` that is of resources which every group has.
    pub(super) fn common(&self, amounts: &[f64]) -> Amounts {
        let is_common = |at: usize| self.groups.iter().all(|group| group.capacity[at] > 0.0);
        amounts.iter().enumerate().map(|(at, amount)| if is_common(at) { *amount } else { 0.0 }).collect()
    }

    pub(crate) fn group_of(&self, node: &Node) -> Option<usize> {
        self.groups.iter().position(|group_state| group_state.name == node.group)
    }

    pub(crate) fn capacity_of(&self, node: &Node, group: Option<usize>) -> Amounts {
        let space = &self.space;
        match group {
            Some(group) => self.groups[group].capacity_of(node, space),
            None => {
                let unlimited = space.with_tasks(space.zero(), USUAL_PODS);
                let has = space.overlay(unlimited, node.resources.iter().flat_map(Resources::iter));
                less_daemons(has, &space.zero(), node, space)
            }
        }
    }

    /// The groups of which an empty node has that much room.
    pub(crate) fn large_enough_for(&self, amounts: &[f64]) -> GroupSet {
        self.groups_where(|group| space::fits(amounts, &space::roomy(&group.capacity)))
    }

    /// The groups of which an empty node could hold a task, whatever other tasks there are.
    pub(crate) fn feasible_groups(&self, amounts: &[f64], shape: &Shape) -> GroupSet {
        self.large_enough_for(amounts) & self.templates.suiting(shape)
    }

    pub(crate) fn groups_where(&self, holds: impl Fn(&GroupState) -> bool) -> GroupSet {
        self.groups
            .iter()
            .enumerate()
            .fold(0, |set, (at, group_state)| set | GroupSet::from(holds(group_state)) << at)
    }

    pub(crate) fn longest_startup(&self) -> Span {
        self.groups.iter().map(|group_state| group_state.startup).max().unwrap_or_default()
    }

    pub(crate) fn start_within(&self) -> Span {
        self.policy.start_within.unwrap_or_else(|| self.longest_startup() + Span::minutes(1))
    }
}

/// Sets each group's `failures`. They count for a while after the last failure of any group, and
/// not of its own: or else two groups that deliver nothing would take turns, and a third go untried.
fn with_failures(groups: Vec<(GroupState, &NodeGroup)>, clock: &Clock) -> Vec<GroupState> {
    let failed = groups.iter().map(|(group, facts)| group.failed(facts, clock.now)).collect_vec();
    let last = failed.iter().filter(|(times, _)| *times > 0).map(|(_, at)| *at).max().unwrap_or_default();
    let groups = groups.into_iter().zip(failed).map(|((group, facts), (times, at))| {
        let until = (last + doubled(facts.timeout(), times)).min(at + FAILURE_MEMORY.max(facts.timeout()));
        let counts = group.overdue > 0 || times > 0 && !clock.has_reached(until);
        GroupState { failures: if counts { times } else { 0 }, ..group }
    });
    groups.collect()
}

/// The resources that groups have, and then any that only some nodes do.
fn space_of(machines: &[Machine], pool: &Pool) -> Space {
    let listed = || machines.iter().flat_map(Machine::resources);
    let of_groups = Space::of(listed());
    let others = pool.stated.iter().filter(|(name, _)| !of_groups.has(name)).take(limits::LIST);
    Space::of(listed().chain(others.map(|(name, total)| (name, total / pool.nodes.len() as f64))))
}

/// What is left of `has` beside a node's daemons, for which at least `least` is set aside.
fn less_daemons(mut has: Amounts, least: &[f64], node: &Node, space: &Space) -> Amounts {
    if node.daemons.is_empty() {
        space::add(&mut has, least, -1.0);
        return has;
    }
    let mut taken = space.with_tasks(space.measure(node.daemon_load.iter()), node.daemons.len() as f64);
    space::raise(&mut taken, least);
    space::add(&mut has, &taken, -1.0);
    has
}

impl Kind {
    /// One for each group. `free` counts its empty nodes, and `room` how many more it may have.
    pub(crate) fn all(view: &PoolView, free: &[u32], room: impl Fn(usize) -> u32) -> Vec<Self> {
        let dearest = view.groups.iter().map(GroupState::price).fold(f64::MIN_POSITIVE, f64::max);
        let kinds = view.groups.iter().enumerate().map(|(at, group_state)| Self {
            room: space::roomy(&group_state.capacity),
            // No node is wholly free: of two plans that cost nothing, the smaller is better.
            cost: (group_state.price() / dearest).max(1e-7) + 1e3 * f64::from(group_state.failures),
            free: free[at],
            limit: free[at].saturating_add(room(at)),
        });
        kinds.collect()
    }
}

/// Whether a node is, or will be, room for tasks, unless it is leaving.
pub(crate) fn is_capacity(node: &Node) -> bool {
    matches!(node.counted_state(), Some(NodeState::Starting | NodeState::Ready))
}
