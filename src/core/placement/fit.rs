//! Places tasks on the nodes that exist, and settles in which groups the rest may get new ones.
//!
//! The packer cannot weigh rules that span nodes, such as spread by zone. So a task that has one is
//! put on a group's template, where the predicate counts it, and may then be packed only in that zone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::hosts::is_per_node;
use super::nodes::Nodes;
use super::order::Order;
use super::predicate::{Check, Rules};
use super::rule::Test;
use super::space;
use super::task::PendingTasks;
use super::template::GroupSet;
use crate::core::name::Text;
use crate::core::number::tasks_for;

/// Tasks of one call that are placed one by one. The rest fill each node that they match.
const SINGLE_PLACEMENTS: usize = 200_000;
/// Turns that a task with affinity gets, since the task that it must be near may have affinity too.
const AFFINITY_ROUNDS: usize = 3;

/// Some of a need's tasks on one node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    pub need: usize,
    pub node: usize,
    pub count: u32,
    /// A rule counts on their being in that node's domains, so not just any like node would do.
    pub is_tied: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Fit {
    pub placed: Vec<Placed>,
    /// The tasks of each need that found no node.
    pub left: Vec<u32>,
    /// By need, where rules narrow the choice: all that is `left` of it.
    narrowed: BTreeMap<usize, Narrowed>,
    assignments: usize,
}

#[derive(Clone, Debug, Default)]
struct Narrowed {
    /// Tasks by the groups that they may go to. With none they can go nowhere.
    by_groups: BTreeMap<GroupSet, u32>,
    most_on_a_new_node: Option<u32>,
}

impl Fit {
    /// The tasks that found no node, each lot with the groups in which it may get one.
    pub(crate) fn rest(&self, needs: &[PendingTasks]) -> Vec<PendingTasks> {
        let mut rest = Vec::new();
        for (at, need) in needs.iter().enumerate().filter(|(at, _)| self.left[*at] > 0) {
            match self.narrowed.get(&at) {
                None => rest.push(need.times(self.left[at])),
                Some(narrowed) => {
                    rest.extend(narrowed.by_groups.iter().map(|(groups, count)| PendingTasks {
                        feasible_groups: *groups,
                        most_on_a_new_node: narrowed.most_on_a_new_node,
                        ..need.times(*count)
                    }))
                }
            }
        }
        rest
    }
}

impl Check {
    /// Whether placing one such task can rule a place out for the next.
    fn limits_itself(&self) -> bool {
        self.selects_itself && !matches!(self.rule.test, Test::AtLeastOne)
    }

    /// Whether placing one such task can change the answer for other nodes than its own.
    fn reaches_other_nodes(&self) -> bool {
        self.selects_itself && (!is_per_node(&self.rule.key) || matches!(self.rule.test, Test::AtLeastOne))
    }
}

impl Nodes {
    /// Places the most constrained tasks first, and of those the largest.
    pub(crate) fn fit(&mut self, needs: &[PendingTasks], order: &mut dyn Order) -> Fit {
        let mut fit = Fit { left: needs.iter().map(|need| need.count).collect(), ..Fit::default() };
        for need in needs.iter().filter(|need| need.shape.has_topology_rules()) {
            self.rules_bind_all = true;
            self.predicate().expect(&need.shape);
        }
        let has_rules = |need: &PendingTasks| self.rules_bind_all || need.shape.has_task_rules();
        if self.is_empty() && !needs.iter().any(has_rules) {
            return fit;
        }
        let hardest = hardest_first(needs).collect_vec();
        let with_rules = hardest.iter().copied().filter(|at| has_rules(&needs[*at]));
        let (near, others): (Vec<_>, Vec<_>) =
            with_rules.partition(|at| !needs[*at].shape.constraints().affinity.is_empty());
        for at in hardest {
            fit.left[at] = self.place(at, &needs[at], needs[at].count, order, &mut fit.placed);
        }
        for at in others.into_iter().chain(std::iter::repeat_n(near, AFFINITY_ROUNDS).flatten()) {
            self.assign_groups(at, &needs[at], order, &mut fit);
        }
        fit
    }

    /// Places `count` of the need's tasks, and returns how many found no node.
    pub(crate) fn place(
        &mut self,
        at: usize,
        need: &PendingTasks,
        mut count: u32,
        order: &mut dyn Order,
        placed: &mut Vec<Placed>,
    ) -> u32 {
        let rules = self.rules_for(&need.shape);
        let checks = rules.as_ref().map_or(&[][..], |rules| &rules.checks);
        let one_at_a_time = checks.iter().any(Check::limits_itself);
        let starts_over = !order.fills() || checks.iter().any(Check::reaches_other_nodes);
        // Under a limit of one to a node, a second pass over the nodes would find nothing.
        let may_return = checks
            .iter()
            .any(|check| check.limits_itself() && !matches!(check.rule.test, Test::FewerThan(1)));
        let is_tied = rules.as_ref().is_some_and(|rules| {
            !need.shape.constraints().topology_spread.is_empty()
                || !self.predicate().decisive_keys(rules).is_empty()
        });
        let (mut misses, mut has_matched, mut set_aside) = (0, false, Vec::new());
        order.reset(need, self);
        // An order that never ends is cut off once it could have named every node twice.
        while count > 0 && misses <= 2 * self.len() {
            let is_hurried = placed.len() >= SINGLE_PLACEMENTS;
            let Some(node) = order.next(need, self) else {
                if !may_return || !std::mem::take(&mut has_matched) || is_hurried {
                    break;
                }
                misses = 0;
                order.reset(need, self);
                continue;
            };
            if node >= self.len() || !self.accepts(node, need) {
                misses += 1;
                // A full domain only gets fuller, so each new search need not come by it again.
                if starts_over
                    && count > 1
                    && rules.as_ref().is_some_and(|rules| self.is_full_for(rules, node))
                {
                    self.set_open(node, false);
                    order.changed(node, self);
                    set_aside.push(node);
                }
                continue;
            }
            let fills = (order.fills() || is_hurried) && !one_at_a_time;
            let tasks = if fills { space::copies(&need.amounts, self.room(node)).clamp(1, count) } else { 1 };
            (count, has_matched) = (count - tasks, true);
            space::add(self.room_mut(node), &need.amounts, -f64::from(tasks));
            rules.iter().for_each(|rules| self.predicate().record(rules, node, tasks.into()));
            placed.push(Placed { need: at, node, count: tasks, is_tied });
            order.changed(node, self);
            order.matched(node, self);
            if starts_over && !is_hurried && count > 0 {
                (misses, has_matched) = (0, false);
                order.reset(need, self);
            }
        }
        for node in set_aside {
            self.set_open(node, true);
            order.changed(node, self);
        }
        count
    }

    fn is_full_for(&self, rules: &Rules, node: usize) -> bool {
        let is_limit = |check: &Check| matches!(check.rule.test, Test::FewerThan(_));
        node < self.len()
            && self.is_open(node)
            && self.predicate().failed_check(rules, node).is_some_and(is_limit)
    }

    /// Takes a placement back.
    pub(crate) fn release(&mut self, need: &PendingTasks, placed: Placed, order: &mut dyn Order) {
        space::add(self.room_mut(placed.node), &need.amounts, placed.count.into());
        if let Some(rules) = self.rules_for(&need.shape) {
            self.predicate().record(&rules, placed.node, -i64::from(placed.count));
        }
        order.changed(placed.node, self);
    }

    /// Settles the groups of the need's tasks that have neither a node nor a group yet. A task in a
    /// new zone may let others onto the nodes that exist, so those are tried again after each.
    fn assign_groups(&mut self, at: usize, need: &PendingTasks, order: &mut dyn Order, fit: &mut Fit) {
        let Some(rules) = (fit.left[at] > 0).then(|| self.rules_for(&need.shape)).flatten() else { return };
        let keys = self.predicate().decisive_keys(&rules);
        let mut by_groups = fit.narrowed.remove(&at).unwrap_or_default().by_groups;
        by_groups.remove(&0);
        let mut left = fit.left[at] - by_groups.values().sum::<u32>();
        let most_on_a_new_node = self.predicate().most_on_a_new_node(&rules, fit.left[at]);
        let mut buyer =
            Buyer { has_bought: !by_groups.is_empty(), ..Buyer::new(self, need, &rules, most_on_a_new_node) };
        while left > 0 {
            if !keys.is_empty() {
                let unplaced = self.place(at, need, left, order, &mut fit.placed);
                (fit.left[at], left) = (fit.left[at] - (left - unplaced), unplaced);
            }
            let permitted = self.permitted_templates(need, &rules);
            let can_choose = !keys.is_empty() && fit.assignments < SINGLE_PLACEMENTS && left > 0;
            let choice = can_choose.then(|| buyer.choose(self, &permitted, left)).flatten();
            let (groups, tasks) = match choice {
                Some((host, group, tasks)) => {
                    buyer.buy(self, host, group, tasks);
                    fit.assignments += 1;
                    (self.groups_beside(host, &permitted, &keys), tasks)
                }
                None if buyer.is_done() => (0, left),
                None => (permitted.iter().fold(0, |set, (_, group)| set | 1 << group), left),
            };
            *by_groups.entry(groups).or_default() += tasks;
            left -= tasks;
        }
        by_groups.retain(|_, tasks| *tasks > 0);
        fit.narrowed.insert(at, Narrowed { by_groups, most_on_a_new_node });
    }

    /// Each as a host and its group.
    fn permitted_templates(&self, need: &PendingTasks, rules: &Rules) -> Vec<(usize, usize)> {
        let predicate = self.predicate();
        let feasible = self.pool.template_hosts().filter(|(_, group)| need.feasible_groups >> group & 1 == 1);
        feasible.filter(|(host, _)| predicate.permits(rules, *host)).collect()
    }

    /// The groups of the templates that are in the same domains as `host`.
    fn groups_beside(&self, host: usize, templates: &[(usize, usize)], keys: &[Text]) -> GroupSet {
        let hosts = &self.pool.index().hosts;
        let is_beside =
            |other: usize| keys.iter().all(|key| hosts[other].label(key) == hosts[host].label(key));
        templates.iter().filter(|(other, _)| is_beside(*other)).fold(0, |set, (_, group)| set | 1 << group)
    }
}

/// Chooses templates for one need's tasks, by a rough count of the new nodes that they will fill.
struct Buyer<'a> {
    rules: &'a Rules,
    /// By group: how many tasks a node has room for, and how many have been put there.
    copies: Vec<u32>,
    bought: Vec<u32>,
    most_on_a_node: u32,
    /// They must all be on the same node.
    is_for_one_node: bool,
    has_bought: bool,
}

impl<'a> Buyer<'a> {
    fn new(nodes: &Nodes, need: &PendingTasks, rules: &'a Rules, most_by_spread: Option<u32>) -> Self {
        let by_node =
            || rules.checks.iter().filter(|check| check.selects_itself && is_per_node(&check.rule.key));
        let limits = by_node().filter_map(|check| match check.rule.test {
            Test::FewerThan(limit) => Some(limit),
            Test::AtLeastOne | Test::Skew(_) => None,
        });
        Self {
            rules,
            copies: nodes.kinds.iter().map(|kind| space::copies(&need.amounts, &kind.room).max(1)).collect(),
            bought: vec![0; nodes.kinds.len()],
            has_bought: false,
            most_on_a_node: limits.chain(most_by_spread).min().unwrap_or(u32::MAX),
            is_for_one_node: by_node().any(|check| matches!(check.rule.test, Test::AtLeastOne)),
        }
    }

    fn is_done(&self) -> bool {
        self.is_for_one_node && self.has_bought
    }

    /// The nodes that a group needs in all, with `more` of these tasks.
    fn nodes_with(&self, nodes: &Nodes, group: usize, more: u32) -> u32 {
        let by_room = tasks_for(nodes.planned[group] + f64::from(more) / f64::from(self.copies[group]), 1.0);
        by_room.max((self.bought[group] + more).div_ceil(self.most_on_a_node))
    }

    /// A template, its group and the tasks to put on it. Room that is paid for comes first, then the
    /// least cost for each task, and then the emptiest domain.
    fn choose(&self, nodes: &Nodes, templates: &[(usize, usize)], left: u32) -> Option<(usize, usize, u32)> {
        let each = |group: usize| self.copies[group].min(self.most_on_a_node).min(left);
        let open = templates
            .iter()
            .filter(|(_, group)| self.nodes_with(nodes, *group, 1) <= nodes.kinds[*group].limit);
        let &(host, group) = open.filter(|_| !self.is_done()).min_by_key(|&&(host, group)| {
            let kind = &nodes.kinds[group];
            let adds_a_node =
                self.nodes_with(nodes, group, 1) > self.nodes_with(nodes, group, 0).max(kind.free);
            let cost = (kind.cost / f64::from(each(group))) as f32;
            (
                adds_a_node,
                if adds_a_node { cost.to_bits() } else { 0 },
                nodes.predicate().crowding(self.rules, host),
            )
        })?;
        let one_at_a_time =
            self.rules.checks.iter().any(|check| check.limits_itself() && check.reaches_other_nodes());
        let unused = f64::from(self.nodes_with(nodes, group, 1)) - nodes.planned[group];
        let on_that_node = (unused * f64::from(self.copies[group])).round() as u32;
        Some((host, group, if one_at_a_time { 1 } else { on_that_node.clamp(1, each(group)) }))
    }

    fn buy(&mut self, nodes: &mut Nodes, host: usize, group: usize, tasks: u32) {
        nodes.predicate().record(self.rules, host, tasks.into());
        nodes.planned[group] += f64::from(tasks) / f64::from(self.copies[group]);
        self.bought[group] += tasks;
        self.has_bought = true;
    }
}

pub(crate) fn hardest_first(needs: &[PendingTasks]) -> impl Iterator<Item = usize> {
    let ranks = needs.iter().enumerate().map(|(at, need)| {
        let (shape, size) = (&need.shape, space::size(&need.amounts).to_bits());
        let constraints = if shape.is_plain() {
            0
        } else {
            shape.label_keys().count() + usize::from(shape.has_task_rules())
        };
        (need.feasible_groups.count_ones(), Reverse((constraints, size)), at)
    });
    ranks.sorted_unstable().map(|(.., at)| at)
}
