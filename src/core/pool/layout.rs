//! A pool's groups at one time: what a node of each holds, what is on its way, and whether it can grow.

use std::sync::Arc;

use super::clock::Clock;
use super::space::{self, Amounts, Space};
use crate::core::input::NodeState;
use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::pacing::{Bounds, Hold};
use crate::core::policy::{Group, Mode, PoolPolicy};
use crate::core::record::{Code, Direction};
use crate::core::resources::Resources;
use crate::core::state::pool::{Node, NodeGroup, Pool};
use crate::core::state::{Backoff, State, Target};
use crate::core::time::{Span, Timestamp};

/// One bit for each group, in the policy's order.
pub type GroupSet = u128;
const _: () = assert!(limits::LIST <= GroupSet::BITS as usize);

/// A group, as something that nodes can be ordered from.
#[derive(Clone, Debug)]
pub struct Offer {
    pub name: Name,
    pub cost: f64,
    pub startup: Span,
    /// How many more nodes it can be asked for now.
    pub room: u32,
    /// Of a new node, net of `reserved`.
    pub(super) capacity: Amounts,
    /// As the policy states it.
    pub(super) gross: Amounts,
    /// Where new nodes have lately come with less than that.
    pub(super) lacks: Resources,
    pub(super) reserved: Amounts,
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
    /// Its nodes have lately failed to join, so it comes last.
    pub(super) is_shunned: bool,
    /// Its count is unknown or is an operator's, so none of its nodes is spare.
    pub(super) is_frozen: bool,
}

impl Offer {
    pub(super) fn unnamed_nodes(&self) -> u32 {
        self.unnamed.iter().map(|(nodes, _)| nodes).sum()
    }

    /// The nodes that its minimum is about to order.
    pub(super) fn below_min(&self) -> u32 {
        self.desired.map_or(0, |desired| self.bounds.min.saturating_sub(desired))
    }

    fn new(group: &Group, target: &Target, pool: &Pool, mode: Mode, space: &Space, clock: &Clock) -> Self {
        let (gross, reserved) = (space.measure(group.resources.iter()), space.measure(group.reserved.iter()));
        // Were the policy believed, a task that only fits on paper would order one node after another.
        let lacks = group.resources.iter().filter_map(|(name, stated)| {
            let real = target.group.as_ref()?.delivers(name)?;
            (real < stated).then(|| (name.clone(), real))
        });
        let lacks: Resources = lacks.collect();
        let mut capacity = space.overlay(gross.clone(), lacks.iter());
        space::add(&mut capacity, &reserved, -1.0);
        let order = target.overrides.active(clock.now);
        order.and_then(|order| order.until).into_iter().for_each(|until| clock.wake_at(until));
        let (desired, bounds) =
            (target.desired(), Bounds { min: group.min.0, max: group.max.0 }.overridden(order));
        let backoff = target.scaling.backoff().filter(|backoff| backoff.direction == Direction::Up);
        let is_paused = order.is_some_and(|order| order.pause && order.count.is_none());
        let blocked = match desired {
            None => Some(Hold::open(Code::NoCount)),
            Some(_) if is_paused => Some(Hold::open(Code::Paused)),
            Some(_) => backoff.and_then(|backoff| clock.hold(backoff.until, Code::Backoff)),
        };
        let mut offer = Self {
            name: group.name.clone(),
            cost: group.cost(),
            startup: group.startup.or_else(|| target.group.as_ref()?.learned_startup()).unwrap_or_default(),
            room: 0,
            capacity,
            gross,
            lacks,
            reserved,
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
            is_shunned: false,
            is_frozen: desired.is_none() || is_paused,
        };
        if let Some(facts) = &target.group {
            offer.count_nodes(pool, facts, mode, clock);
        }
        if let (Some(desired), None) = (desired, offer.blocked) {
            offer.unnamed.push((offer.below_min(), offer.startup));
            offer.room = bounds.max.saturating_sub(desired.max(bounds.min));
        }
        offer.unnamed.retain(|(nodes, _)| *nodes > 0);
        offer
    }

    fn count_nodes(&mut self, pool: &Pool, facts: &NodeGroup, mode: Mode, clock: &Clock) {
        let counts = facts.counts();
        let leaving = |state: NodeState| {
            let nodes = facts.leaving().filter_map(|(name, _)| pool.node_in(&facts.name, name));
            nodes.filter(|node| node.state == Some(state)).count() as u32
        };
        self.ready = counts.running - leaving(NodeState::Ready);
        let starting = counts.starting - leaving(NodeState::Starting);

        let (mut failed_at, mut on_time_from) = (None, Timestamp::NEVER);
        for order in facts.awaited() {
            let overdue_at = facts.overdue_at(order);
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
            self.is_shunned |= self.overdue > 0 || !clock.has_reached(at + facts.timeout());
        }
    }
}

#[derive(Debug)]
pub struct Layout {
    pub policy: Arc<PoolPolicy>,
    pub space: Space,
    /// In the policy's order.
    pub offers: Vec<Offer>,
}

impl Layout {
    /// `None` for a pool without a policy.
    pub fn of(state: &State, pool: &Pool, clock: &Clock) -> Option<Self> {
        let policy = pool.policy.clone()?;
        let listed = || policy.groups.iter().flat_map(|group| group.resources.iter());
        let by_policy = Space::of(listed());
        let others = pool.stated.iter().filter(|(name, _)| !by_policy.has(name)).take(limits::LIST);
        let space =
            Space::of(listed().chain(others.map(|(name, total)| (name, total / pool.nodes.len() as f64))));
        let offers = policy.groups.iter().map(|group| {
            let target = state.targets.named(&Name::of_group(&policy.pool, &group.name))?;
            Some(Offer::new(group, target, pool, policy.mode, &space, clock))
        });
        Some(Self { offers: offers.collect::<Option<_>>()?, policy, space })
    }

    pub fn group_of(&self, node: &Node) -> Option<usize> {
        self.offers.iter().position(|offer| offer.name == node.group)
    }

    /// Net of `reserved`. What a node does not say of itself is its group's.
    pub fn capacity_of(&self, node: &Node, group: Option<usize>) -> Amounts {
        match (group.map(|group| &self.offers[group]), &node.resources) {
            (Some(offer), None) if offer.lacks.is_empty() => offer.capacity.clone(),
            (Some(offer), stated) => {
                let mut capacity =
                    self.space.overlay(offer.gross.clone(), stated.iter().flat_map(Resources::iter));
                space::add(&mut capacity, &offer.reserved, -1.0);
                capacity
            }
            (None, stated) => self.space.measure(stated.iter().flat_map(|stated| stated.iter())),
        }
    }

    pub fn label<'a>(&'a self, node: &'a Node, group: Option<usize>, key: &str) -> Option<&'a Text> {
        let own = node.labels.as_ref().and_then(|labels| labels.get(key));
        own.or_else(|| self.policy.groups[group?].labels.get(key))
    }

    /// The groups of which an empty node could hold a task.
    pub fn holders(&self, amounts: &[f64], requires: Option<&Labels>) -> GroupSet {
        let groups = self.offers.iter().zip(&self.policy.groups).enumerate();
        let holders = groups.filter(|(_, (offer, group))| {
            space::fits(amounts, &space::roomy(&offer.capacity))
                && requires.into_iter().flatten().all(|(key, value)| group.labels.get(key) == Some(value))
        });
        holders.fold(0, |set, (at, _)| set | 1 << at)
    }

    pub fn groups_where(&self, holds: impl Fn(&Offer) -> bool) -> GroupSet {
        self.offers.iter().enumerate().fold(0, |set, (at, offer)| set | GroupSet::from(holds(offer)) << at)
    }

    pub fn longest_startup(&self) -> Span {
        self.offers.iter().map(|offer| offer.startup).max().unwrap_or_default()
    }

    pub fn start_within(&self) -> Span {
        self.policy.start_within.unwrap_or_else(|| self.longest_startup() + Span::minutes(1))
    }
}

/// Whether a node is, or will be, room for tasks, unless it is leaving.
pub fn is_capacity(node: &Node) -> bool {
    matches!(node.state, Some(NodeState::Starting | NodeState::Ready))
}
