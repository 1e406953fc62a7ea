//! The nodes that can take tasks, with the room that each has left, and placement on them.

use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::clock::Clock;
use super::demand::Need;
use super::layout::{self, Layout};
use super::order::Order;
use super::space::{self, Amounts};
use crate::core::input::NodeState;
use crate::core::name::{Labels, Name, Text};
use crate::core::resources::Resources;
use crate::core::state::State;
use crate::core::state::pool::{Node, Pool};
use crate::core::time::Span;

/// Tasks of one call that an order is asked about one by one. The rest fill each node they match.
const SINGLE_PLACEMENTS: u32 = 200_000;

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub node: Arc<Node>,
    pub group: Option<usize>,
    pub capacity: Amounts,
    /// `None` for a node that is ready.
    pub ready_in: Option<Span>,
    /// It is empty, and as good as a new node of its group.
    pub is_blank: bool,
}

/// The nodes that are ready, then those that are starting, each in order of name. An [`Order`]
/// and an evaluator know a node by its index here.
#[derive(Clone, Debug)]
pub struct Nodes {
    pub(super) layout: Arc<Layout>,
    pub(super) slots: Arc<[Slot]>,
    /// One row of the space's width for each node.
    free: Vec<f64>,
    /// The targets with `spread` that this plan has put on each node.
    spread: Vec<SmallVec<[Name; 0]>>,
    closed: Vec<bool>,
}

/// Some of a need's tasks on one node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub need: usize,
    pub node: usize,
    pub count: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Fit {
    pub placed: Vec<Placed>,
    /// The tasks of each need that found no node.
    pub left: Vec<u32>,
}

impl Fit {
    pub fn rest(&self, needs: &[Need]) -> Vec<Need> {
        needs
            .iter()
            .zip(&self.left)
            .filter(|(_, left)| **left > 0)
            .map(|(need, left)| need.times(*left))
            .collect()
    }

    /// The tasks that went to nodes which are as good as new, and so may be packed afresh.
    pub fn on_blank_nodes(&self, needs: &[Need], nodes: &Nodes) -> Vec<Need> {
        let on_blank = self.placed.iter().filter(|placed| nodes.slots[placed.node].is_blank);
        let counts = on_blank.map(|placed| (placed.need, placed.count));
        let merged = counts.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        merged.map(|(need, count)| needs[need].times(count)).collect()
    }
}

impl Nodes {
    pub(super) fn of(
        state: &State,
        pool: &Pool,
        layout: &Arc<Layout>,
        clock: &Clock,
        needs: &[Need],
    ) -> Self {
        let groups = pool.groups.iter().filter_map(|group| state.group(&layout.policy.pool, group));
        let leaving = groups.flat_map(|facts| facts.leaving().map(|(name, _)| name));
        let going: foldhash::HashSet<&Text> =
            leaving.chain(layout.offers.iter().flat_map(|offer| &offer.stuck)).collect();
        let required: Vec<&Text> =
            needs.iter().filter_map(Need::requires).flat_map(Labels::keys).sorted().dedup().collect();

        let usable =
            pool.nodes.values().filter(|node| layout::is_capacity(node) && !going.contains(&node.name));
        let slots = usable.map(|node| {
            let group = layout.group_of(node);
            let capacity = layout.capacity_of(node, group);
            let startup = group.map_or(Span::ZERO, |group| layout.offers[group].startup);
            let is_like = |group: usize| {
                let has_its_labels = |key: &&Text| {
                    layout.label(node, Some(group), key) == layout.policy.groups[group].labels.get(*key)
                };
                capacity == layout.offers[group].capacity && required.iter().all(has_its_labels)
            };
            Slot {
                is_blank: node.tasks.is_empty() && group.is_some_and(is_like),
                ready_in: (node.state == Some(NodeState::Starting))
                    .then(|| clock.until(node.since + startup).min(startup)),
                node: node.clone(),
                group,
                capacity,
            }
        });
        let (mut slots, starting): (Vec<Slot>, Vec<Slot>) = slots.partition(|slot| slot.ready_in.is_none());
        slots.extend(starting);
        Self::new(layout, slots.into(), |slot| layout.space.measure(slot.node.used.iter()))
    }

    pub(super) fn new(layout: &Arc<Layout>, slots: Arc<[Slot]>, used: impl Fn(&Slot) -> Amounts) -> Self {
        let mut free = Vec::with_capacity(slots.len() * layout.space.width());
        for slot in slots.iter() {
            let mut room = space::roomy(&slot.capacity);
            space::add(&mut room, &used(slot), -1.0);
            free.extend_from_slice(&room);
        }
        let (spread, closed) = (vec![SmallVec::new(); slots.len()], vec![false; slots.len()]);
        Self { layout: layout.clone(), slots, free, spread, closed }
    }

    /// What runs on nodes that it overflows, and that no group could hold. More nodes would not help it.
    pub(super) fn misfits(&self) -> Amounts {
        let (layout, mut total) = (&self.layout, self.layout.space.zero());
        let is_overfull = |(node, slot): &(usize, &Slot)| {
            self.room(*node).iter().zip(&slot.capacity).any(|(room, has)| *room == 0.0 && *has > 0.0)
                || slot.group.is_none()
        };
        for (_, slot) in self.slots.iter().enumerate().filter(is_overfull) {
            for work in slot.node.tasks.values() {
                let amounts = layout.space.measure(work.shape.resources.iter());
                // Nor would they help what is on a node of unknown size.
                if layout.holders(&amounts, None) == 0 || space::size(&slot.capacity) == 0.0 {
                    space::add(&mut total, &amounts, 1.0);
                }
            }
        }
        total
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn name(&self, node: usize) -> &Text {
        &self.slots[node].node.name
    }

    pub fn group(&self, node: usize) -> &Name {
        &self.slots[node].node.group
    }

    pub fn is_ready(&self, node: usize) -> bool {
        self.slots[node].ready_in.is_none()
    }

    /// The node's own, or else its group's.
    pub fn label(&self, node: usize, key: &str) -> Option<&Text> {
        self.layout.label(&self.slots[node].node, self.slots[node].group, key)
    }

    /// What is left after the tasks that run there, and those that this plan has put there.
    pub fn free(&self, node: usize) -> Resources {
        self.layout.space.resources(self.room(node))
    }

    /// Whether one of `need`'s tasks could go there now.
    pub fn accepts(&self, node: usize, need: &Need) -> bool {
        let is_taken =
            |target: &Name| self.spread[node].contains(target) || self.slots[node].node.runs(target);
        self.is_open(node)
            && space::fits(&need.amounts, self.room(node))
            && self.has_labels(node, need.requires())
            && !need.shape.spread.as_ref().is_some_and(is_taken)
    }

    pub(super) fn has_labels(&self, node: usize, requires: Option<&Labels>) -> bool {
        requires.into_iter().flatten().all(|(key, value)| self.label(node, key) == Some(value))
    }

    pub(super) fn is_open(&self, node: usize) -> bool {
        !self.closed[node]
    }

    pub(super) fn set_open(&mut self, node: usize, is_open: bool) {
        self.closed[node] = !is_open;
    }

    pub(super) fn room(&self, node: usize) -> &[f64] {
        let width = self.layout.space.width();
        &self.free[node * width..][..width]
    }

    pub(super) fn room_mut(&mut self, node: usize) -> &mut [f64] {
        let width = self.layout.space.width();
        &mut self.free[node * width..][..width]
    }

    /// Takes a placement back.
    pub(super) fn release(&mut self, need: &Need, placed: Placed, order: &mut dyn Order) {
        space::add(self.room_mut(placed.node), &need.amounts, placed.count.into());
        self.spread[placed.node].retain(|target| Some(&*target) != need.shape.spread.as_ref());
        order.changed(placed.node, self);
    }

    /// Places the most constrained tasks first, and of those the largest.
    pub(super) fn fit(&mut self, needs: &[Need], order: &mut dyn Order) -> Fit {
        let mut fit = Fit { placed: Vec::new(), left: needs.iter().map(|need| need.count).collect() };
        if !self.is_empty() {
            for at in hardest_first(needs) {
                fit.left[at] = self.place(at, &needs[at], order, &mut fit.placed);
            }
        }
        fit
    }

    /// Returns how many of the need's tasks found no node.
    pub(super) fn place(
        &mut self,
        at: usize,
        need: &Need,
        order: &mut dyn Order,
        placed: &mut Vec<Placed>,
    ) -> u32 {
        let mut left = need.count;
        order.reset(need, self);
        // An order that never ends is cut off once it could have named every node twice.
        let mut misses = 0;
        while left > 0
            && misses <= 2 * self.len()
            && let Some(node) = order.next(need, self)
        {
            if node >= self.len() || !self.accepts(node, need) {
                misses += 1;
                continue;
            }
            let fills = order.fills() || placed.len() as u32 >= SINGLE_PLACEMENTS;
            let most = if fills && need.shape.spread.is_none() {
                space::copies(&need.amounts, self.room(node))
            } else {
                1
            };
            let count = left.min(most.max(1));
            left -= count;
            space::add(self.room_mut(node), &need.amounts, -f64::from(count));
            self.spread[node].extend(need.shape.spread.clone());
            placed.push(Placed { need: at, node, count });
            order.changed(node, self);
            order.matched(node, self);
            if !fills && left > 0 {
                misses = 0;
                order.reset(need, self);
            }
        }
        left
    }
}

pub(super) fn hardest_first(needs: &[Need]) -> impl Iterator<Item = usize> {
    let ranks = needs.iter().enumerate().map(|(at, need)| {
        let constraints = need.requires().map_or(0, Labels::len) + usize::from(need.shape.spread.is_some());
        let size = space::size(&need.amounts).to_bits();
        (need.holders.count_ones(), std::cmp::Reverse((constraints, size)), at)
    });
    ranks.sorted_unstable().map(|(.., at)| at)
}
