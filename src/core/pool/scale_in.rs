//! The survey for scale-in: which nodes could go together, and why the others stay.

mod cheaper;
mod ranking;
mod together;

use std::collections::BTreeSet;

use itertools::Itertools;

pub(super) use self::cheaper::Limits;
use self::ranking::Ranking;
use super::clock::Clock;
use super::evaluator::{Plugins, Purchase};
use super::nodes::{PoolNodes, Slot};
use super::pool_view::{GroupState, PoolView};
use super::report::{Stay, StayReport, Swap};
use super::reserve::Reserve;
use super::scale_out::Fitted;
use crate::core::input::NodeState;
use crate::core::name::{Name, Text};
use crate::core::number::DUST;
use crate::core::placement::GroupSet;
use crate::core::placement::Order;
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{Placed, hardest_first};
use crate::core::state::State;
use crate::core::state::pool::{FailedDrain, Failures, Node, Pool, TaskKey};

/// Tasks that one survey may try to move. Empty nodes cost none.
const MOVES: usize = 8_000;

/// Nodes of one group, first to go first. Those that were ordered and have no name yet go before the rest.
#[derive(Clone, Debug, Default)]
pub(super) struct Removal {
    pub unnamed: u32,
    pub named: Vec<Text>,
}

impl Removal {
    pub(crate) fn len(&self) -> u32 {
        self.unnamed + self.named.len() as u32
    }
}

#[derive(Debug, Default)]
pub(super) struct RemovalCandidates {
    /// By group.
    pub spare: Vec<Removal>,
    /// Emptiest first, and those with pinned tasks last.
    pub stays: Vec<StayReport>,
    /// The groups that would shrink further, but for their minimum.
    pub at_min: GroupSet,
    /// Nodes and tasks looked at.
    pub steps: usize,
    /// The best replacement of nodes that are not spare, where one was searched for.
    pub swap: Option<Swap>,
    /// Why the `scale_in` script failed.
    pub script_error: Option<String>,
}

/// A reason to keep nodes whatever room there is.
pub(super) struct Halt {
    pub why: Stay,
    /// The groups whose ready nodes it keeps. `None` where it keeps every node and order.
    pub only_ready_in: Option<GroupSet>,
}

pub(super) struct Surveyor<'a> {
    pub state: &'a State,
    pub pool: &'a Pool,
    pub plugins: &'a Plugins,
    /// Of the groups in which a node has failed to drain.
    pub failures: Vec<(&'a Name, &'a Failures)>,
    pub fitted: &'a Fitted,
    pub purchase: &'a Purchase,
    /// Demand to keep room for, beside the rest.
    pub expected: &'a [PendingTasks],
    pub reserve: Option<&'a Reserve>,
    /// The capacity that `utilization` asks for, and the capacity that there is.
    pub required: Amounts,
    pub capacity: Amounts,
    pub halt: Option<Halt>,
    /// Nodes that are being replaced, and so are tried first.
    pub replaced: &'a [Text],
    /// With these, it also searches for a replacement.
    pub search: Option<&'a Limits>,
    pub clock: &'a Clock,
}

/// A survey under way.
struct Trial<'a> {
    view: &'a PoolView,
    nodes: PoolNodes,
    order: Box<dyn Order>,
    /// By node: tasks that the plan, or this survey, has put there.
    moved_in: Vec<Vec<PendingTasks>>,
    /// Capacity beyond what `utilization` asks for, and room beyond what tasks take.
    surplus: Amounts,
    unused: Amounts,
    reserve: Option<&'a Reserve>,
    /// The part of `unused` that counts towards it.
    in_reserve: Amounts,
    /// By group: how many more nodes may go.
    allowance: Vec<u32>,
    moves: usize,
}

impl Surveyor<'_> {
    pub(crate) fn survey(&self) -> RemovalCandidates {
        let (mut trial, awaited) = self.prepare();
        let (view, slots) = (trial.view, &self.fitted.after.slots);
        let mut findings = RemovalCandidates {
            spare: vec![Removal::default(); view.groups.len()],
            ..RemovalCandidates::default()
        };
        if self.halt.as_ref().is_none_or(|halt| halt.only_ready_in.is_some()) {
            self.cancel_orders(&mut trial, awaited, &mut findings);
        }
        self.take_draining(&mut trial, &mut findings);

        let (mut emptied, mut has_moved) = (Vec::new(), false);
        let Ranking { nodes, vetoed, failure } = self.ranking(&trial);
        findings.script_error = failure;
        for node in nodes {
            let slot = &slots[node];
            let moves_before = trial.moves;
            let outcome = self.may_go(&slot.node, slot.group).and_then(|group| {
                if vetoed.contains(&node) {
                    return Err(Stay::Vetoed);
                }
                if is_in(awaited, slot) {
                    return Err(Stay::Awaited);
                }
                if trial.allowance[group] == 0 {
                    findings.at_min |=
                        GroupSet::from(slot.node.tasks.is_empty() && trial.moved_in[node].is_empty())
                            << group;
                    return Err(Stay::AtMin);
                }
                trial.empty(node, slot).map(|()| trial.allowance[group] -= 1)
            });
            match outcome {
                Ok(()) => {
                    has_moved |= trial.moves > moves_before;
                    emptied.push(node);
                }
                Err(stay) => findings.stays.push(report(&slot.node, stay)),
            }
        }
        let safe = if has_moved { self.longest_safe_run(&emptied) } else { emptied.len() };
        for (place, slot) in emptied.iter().map(|node| &slots[*node]).enumerate() {
            match slot.group.filter(|_| place < safe) {
                Some(group) => findings.spare[group].named.push(slot.node.name.clone()),
                None => findings.stays.insert(0, report(&slot.node, Stay::Awaited)),
            }
        }
        findings.swap = self.search.and_then(|limits| self.best_swap(&trial, &vetoed, limits));
        findings.steps = slots.len() + trial.moves;
        findings
    }

    /// Also returns the groups whose nodes are awaited by demand that has no room yet.
    fn prepare(&self) -> (Trial<'_>, GroupSet) {
        let (fitted, view) = (self.fitted, &*self.fitted.after.view);
        let mut nodes = fitted.after.clone();
        let mut moved_in = vec![Vec::new(); nodes.len()];
        fitted
            .fit
            .placed
            .iter()
            .for_each(|placed| moved_in[placed.node].push(fitted.needs[placed.need].times(placed.count)));
        let mut awaited = fitted.rest.iter().fold(0, |set, need| set | need.feasible_groups);
        for need in self.expected {
            let fit = nodes.fit(std::slice::from_ref(need), &mut *self.plugins.new_order(view));
            fit.placed.iter().for_each(|placed| moved_in[placed.node].push(need.times(placed.count)));
            awaited |= if fit.left[0] > 0 { need.feasible_groups } else { 0 };
        }
        let (reserve, mut unused, mut in_reserve) = (self.reserve, view.space.zero(), view.space.zero());
        for (node, slot) in fitted.after.slots.iter().enumerate() {
            space::add(&mut unused, nodes.room(node), 1.0);
            if reserve.is_some_and(|reserve| is_in(reserve.counted, slot)) && !slot.node.conditions.cordoned {
                space::add(&mut in_reserve, nodes.room(node), 1.0);
            }
            // A task is moved only to a node that is ready, and whose room nothing waits for.
            nodes.set_open(node, slot.ready_in.is_none() && !is_in(awaited, slot));
        }
        let surplus = self
            .capacity
            .iter()
            .zip(&self.required)
            .map(|(has, required)| has * (1.0 + DUST) - required)
            .collect();
        let mut allowance: Vec<u32> = view
            .groups
            .iter()
            .map(|group_state| group_state.counted.saturating_sub(group_state.bounds.min + group_state.dead))
            .collect();
        // The minimum is of nodes that can take tasks.
        let cordoned = fitted.after.slots.iter().filter(|slot| slot.node.conditions.cordoned);
        cordoned.filter_map(|slot| slot.group).for_each(|group| {
            allowance[group] = allowance[group].saturating_sub(1);
        });
        let order = self.plugins.new_order(view);
        (
            Trial { view, nodes, order, moved_in, surplus, unused, reserve, in_reserve, allowance, moves: 0 },
            awaited,
        )
    }

    fn cancel_orders(&self, trial: &mut Trial<'_>, awaited: GroupSet, findings: &mut RemovalCandidates) {
        let is_met = self.purchase.blocked.is_empty() && self.purchase.nodes.iter().all(|nodes| *nodes == 0);
        for (group, group_state) in
            trial.view.groups.iter().enumerate().filter(|(_, group_state)| !group_state.is_frozen)
        {
            let idle = match awaited >> group & 1 {
                0 if self.purchase.tasks[group].is_empty() => group_state.unnamed_nodes(),
                _ if is_met && self.expected.is_empty() => self.purchase.idle[group],
                _ => 0,
            };
            let idle = idle.min(space::copies(&group_state.capacity, &trial.surplus));
            let count = idle.min(trial.allowance[group]);
            findings.at_min |= GroupSet::from(count < idle) << group;
            trial.allowance[group] -= count;
            space::add(&mut trial.surplus, &group_state.capacity, -f64::from(count));
            findings.spare[group].unnamed = count;
        }
    }

    /// The node's group, unless something other than room for its tasks keeps it.
    fn may_go(&self, node: &Node, group: Option<usize>) -> Result<usize, Stay> {
        if node.is_protected() {
            let by = node.protected_by.clone();
            return Err(if node.protected == Some(true) { Stay::Protected { by } } else { Stay::Cordoned });
        }
        let groups = &self.fitted.after.view.groups;
        let group = group.filter(|group| !groups[*group].is_frozen).ok_or(Stay::Frozen)?;
        if let Some((key, work)) =
            node.tasks.iter().take_while(|_| node.pinned > 0).find(|(_, work)| work.is_pinned)
        {
            let by = work
                .standing()
                .pinned_by
                .clone()
                .or_else(|| work.shape.constraints().unknown.first().cloned());
            return Err(Stay::Pinned { target: key.target.clone(), task: key.task.clone(), by });
        }
        // A budget that allows one eviction lets all its tasks move, one at a time.
        let budgets = &self.pool.disruption_budgets;
        let guarded = node.tasks.values().take_while(|_| !budgets.is_empty() && !node.conditions.unready);
        if let Some(name) =
            guarded.flat_map(|work| work.standing().budgets()).find(|name| budgets.allows(name) == 0)
        {
            return Err(Stay::DisruptionBudget { name: name.clone() });
        }
        if let Some(failed) =
            self.failed_drain(node).filter(|failed| !self.clock.has_reached(failed.retry_at))
        {
            return Err(Stay::DrainFailed { until: failed.retry_at, error: failed.error.clone() });
        }
        let is_among = |groups: GroupSet| groups >> group & 1 == 1 && node.state == Some(NodeState::Ready);
        let halt = self.halt.as_ref().filter(|halt| halt.only_ready_in.is_none_or(is_among));
        halt.map_or(Ok(group), |halt| Err(halt.why.clone()))
    }

    fn failed_drain(&self, node: &Node) -> Option<&FailedDrain> {
        let failures = self.failures.iter().find(|(group, _)| **group == node.group)?.1;
        failures.drain(&node.name)
    }

    /// A node that is draining, dead or about to be taken away goes once its tasks have a place on
    /// nodes that are ready.
    fn take_draining(&self, trial: &mut Trial<'_>, findings: &mut RemovalCandidates) {
        let (fitted, view) = (self.fitted, trial.view);
        let is_counted = |node: &&Node| {
            let facts = || self.state.group(&view.policy.pool, &node.group);
            node.counted_state() == Some(NodeState::Draining)
                && facts().is_some_and(|facts| !facts.is_leaving(&node.name))
        };
        let on_starting = fitted.fit.placed.iter().filter(|placed| !fitted.after.is_ready(placed.node));
        let homeless = on_starting
            .map(|placed| &fitted.needs[placed.need])
            .chain(&fitted.rest)
            .chain(&fitted.unplaceable);
        let homeless: BTreeSet<_> =
            homeless.filter(|need| !need.shape.is_pending).map(|need| &need.shape).collect();
        for node in self.pool.nodes().filter(is_counted) {
            let stranded = || node.tasks.iter().find(|(_, work)| homeless.contains(&work.shape));
            let dead = view.health.dead.iter().find(|dead| dead.name == node.name);
            let outcome = self.may_go(node, view.group_of(node)).and_then(|group| {
                let GroupState { counted, bounds, room, .. } = view.groups[group];
                match (stranded(), dead) {
                    _ if node.conditions.unready && !dead.is_some_and(|dead| dead.is_removable) => {
                        Err(Stay::Unready)
                    }
                    // In a full group, a dead node must go before its tasks can have another.
                    (Some((key, _)), _) if dead.is_none() || room > 0 => Err(no_room(key)),
                    (_, Some(_)) if counted <= bounds.min + findings.spare[group].len() => Err(Stay::AtMin),
                    (_, None) if trial.allowance[group] == 0 => Err(Stay::AtMin),
                    _ => Ok(group),
                }
            });
            match outcome {
                Ok(group) => {
                    trial.allowance[group] -= u32::from(dead.is_none());
                    findings.spare[group].named.push(node.name.clone());
                }
                Err(stay) => findings.stays.push(report(node, stay)),
            }
        }
    }
}

impl Trial<'_> {
    /// Moves all of a node's tasks to other nodes, or none.
    fn empty(&mut self, node: usize, slot: &Slot) -> Result<(), Stay> {
        let exceeds =
            |spare: &[f64]| slot.capacity.iter().zip(spare).any(|(has, spare)| *has > spare.max(0.0));
        let first = slot.node.tasks.keys().next();
        if exceeds(&self.unused) {
            return Err(first.map_or(Stay::Awaited, no_room));
        }
        if exceeds(&self.surplus) {
            return Err(Stay::Utilization);
        }
        if let Some(reserve) = self.reserve.filter(|reserve| is_in(reserve.brief, slot)) {
            let mut beyond = self.in_reserve.clone();
            space::add(&mut beyond, &reserve.room, -1.0);
            if exceeds(&beyond) {
                return Err(Stay::Reserve);
            }
        }
        if self.moves > MOVES && first.is_some() {
            return Err(Stay::NotTried);
        }
        let was_open = self.nodes.is_open(node);
        self.set_open(node, false);
        self.nodes.set_drained(node, &self.moved_in[node], true);
        let mut needs = tasks_of([&*slot.node].into_iter(), self.view);
        let own = needs.len();
        needs.extend_from_slice(&self.moved_in[node]);
        self.moves += slot.node.tasks.len() / 4;

        let mut placed: Vec<Placed> = Vec::new();
        let stuck = hardest_first(&needs).find(|at| {
            self.nodes.place(*at, &needs[*at], needs[*at].count, &mut *self.order, &mut placed) > 0
        });
        self.moves += placed.len() + usize::from(stuck.is_some());
        if let Some(at) = stuck {
            placed
                .iter()
                .for_each(|placed| self.nodes.release(&needs[placed.need], *placed, &mut *self.order));
            self.nodes.set_drained(node, &self.moved_in[node], false);
            self.set_open(node, was_open);
            return Err(if at < own { no_room(&needs[at].example) } else { Stay::Awaited });
        }
        placed
            .iter()
            .for_each(|placed| self.moved_in[placed.node].push(needs[placed.need].times(placed.count)));
        space::add(&mut self.surplus, &slot.capacity, -1.0);
        space::add(&mut self.unused, &slot.capacity, -1.0);
        if self.reserve.is_some_and(|reserve| is_in(reserve.counted, slot)) {
            space::add(&mut self.in_reserve, &slot.capacity, -1.0);
        }
        Ok(())
    }

    fn set_open(&mut self, node: usize, is_open: bool) {
        self.nodes.set_open(node, is_open);
        self.order.changed(node, &self.nodes);
    }
}

fn is_in(groups: GroupSet, slot: &Slot) -> bool {
    slot.group.is_some_and(|group| groups >> group & 1 == 1)
}

/// The nodes' tasks, like ones together.
pub(super) fn tasks_of<'a>(nodes: impl Iterator<Item = &'a Node>, view: &PoolView) -> Vec<PendingTasks> {
    let tasks = nodes.flat_map(|node| &node.tasks).sorted_by(|a, b| a.1.shape.cmp(&b.1.shape));
    let lots = tasks.dedup_by_with_count(|a, b| a.1.shape == b.1.shape);
    lots.map(|(count, (key, work))| PendingTasks::of(work.shape.clone(), count as u32, key.clone(), view))
        .collect()
}

fn no_room(key: &TaskKey) -> Stay {
    Stay::NoRoom { target: key.target.clone().into(), task: key.task.clone() }
}

fn report(node: &Node, stay: Stay) -> StayReport {
    StayReport { node: node.name.clone(), group: node.group.clone(), stay }
}
