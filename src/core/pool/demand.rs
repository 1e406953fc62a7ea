//! What a pool is asked to hold, from what the work is and not from how full the nodes look.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::clock::Clock;
use super::pool_view::PoolView;
use super::report::{Class, ClassDemand, TaskReport};
use crate::core::constraints::Constraints;
use crate::core::input::NodeState;
use crate::core::name::{Name, Text};
use crate::core::placement::PendingTasks;
use crate::core::placement::space::{self, Amounts};
use crate::core::policy::ServicePolicy;
use crate::core::resources::Resources;
use crate::core::state::pool::{Durations, Member, Node, Pool, Shape, TaskKey};
use crate::core::state::{State, Target};

impl PendingTasks {
    pub(super) fn of(shape: Shape, count: u32, example: TaskKey, view: &PoolView) -> Self {
        let amounts = view.space.need(&shape.resources);
        let feasible_groups = view.feasible_groups(&amounts, &shape);
        Self { shape, count, example, amounts, feasible_groups, most_on_a_new_node: None }
    }

    pub(super) fn report(&self) -> TaskReport {
        TaskReport {
            count: self.count,
            target: self.example.target.clone().into(),
            task: self.example.task.clone(),
            resources: self.shape.resources.clone(),
            requires: self.requires().cloned().unwrap_or_default(),
            obstacle: String::new(),
        }
    }
}

/// The tasks that have a node to stay on, less surge.
pub(super) struct Settled {
    pub amounts: Amounts,
    pub tasks: u64,
}

pub(super) struct Demand {
    /// All that has no node, or has one that is going.
    pub needs: Vec<PendingTasks>,
    pub settled: Settled,
    pub classes: Vec<ClassDemand>,
}

/// Tasks whose node is going, by shape, each lot with one of its tasks.
type Displaced<'a> = BTreeMap<&'a Shape, (u32, &'a TaskKey)>;

#[derive(Default)]
struct Unsettled<'a> {
    others: Displaced<'a>,
    /// By service, with the number of its tasks that end where they are.
    declared: BTreeMap<&'a Name, (Displaced<'a>, u32)>,
}

impl Demand {
    pub(crate) fn of(state: &State, pool: &Pool, view: &PoolView, clock: &Clock) -> Self {
        let classes = Class::ALL.map(|class| {
            let (tasks, resources) = &pool.classes[class as usize];
            ClassDemand {
                class,
                tasks: *tasks,
                resources: resources.to_resources(),
                ..ClassDemand::default()
            }
        });
        let live: u64 = classes.iter().map(|class| class.tasks).sum();
        let settled = Settled { amounts: view.space.measure(pool.on_nodes.iter()), tasks: live };
        let mut demand = Self { needs: Vec::new(), settled, classes: classes.into() };

        let mut unsettled = demand.unsettle(state, pool, view);
        for (shape, (count, example)) in std::mem::take(&mut unsettled.others) {
            demand.need(shape.clone(), count, example, view);
        }
        let durations = (!pool.waiting.is_empty()).then(|| pool.durations(clock.as_of));
        let mut surge = unmanaged_surge(state, pool, clock);
        for (shape, tasks) in &pool.waiting {
            demand.settled.tasks -= tasks.len() as u64;
            let learned =
                durations.as_ref().filter(|learned| !learned.is_empty() && shape.duration.is_none());
            match tasks.first() {
                Some(first) if learned.is_none() && surge.is_empty() => {
                    demand.need(shape.clone(), tasks.len() as u32, first, view)
                }
                _ => {
                    let needed = tasks.iter().filter(|key| !take_one(&mut surge, &key.target));
                    demand.add_waiting(shape, needed, (state, learned), view, clock);
                }
            }
        }
        demand.unsettle_surge(state, &surge, view);
        let mut declared = (0, BTreeMap::<Text, f64>::new());
        for target in pool.services.iter().filter_map(|name| state.targets.named(name)) {
            let member = pool.members.get(&target.name).map(Arc::as_ref);
            let tasks = demand.add_service(target, member, unsettled.declared.get(&target.name), view, clock);
            declared.0 += u64::from(tasks);
            for (name, amount) in
                target.service.policy.iter().flat_map(|policy| &policy.resources).flat_map(Resources::iter)
            {
                *declared.1.entry(name.clone()).or_default() += amount * f64::from(tasks);
            }
        }
        let class = &mut demand.classes[Class::Declared as usize];
        (class.tasks, class.resources) =
            (declared.0, space::loggable(declared.1.iter().map(|(name, amount)| (name, *amount))));
        demand.settled.amounts =
            view.space.with_tasks(std::mem::take(&mut demand.settled.amounts), demand.settled.tasks as f64);
        demand
    }

    fn need(&mut self, shape: Shape, count: u32, example: &TaskKey, view: &PoolView) {
        if count > 0 {
            let need = PendingTasks::of(shape, count, example.clone(), view);
            let class = &mut self.classes[need.shape.class as usize];
            class.waiting += u64::from(count);
            class.unplaceable += if need.feasible_groups == 0 { u64::from(count) } else { 0 };
            self.needs.push(need);
        }
    }

    /// Takes the tasks of the nodes that are going out of what is settled.
    fn unsettle<'a>(&mut self, state: &State, pool: &'a Pool, view: &PoolView) -> Unsettled<'a> {
        let groups = pool.groups.iter().filter_map(|group| state.group(&view.policy.pool, group));
        let leaving = groups.flat_map(|facts| facts.leaving().map(|(name, _)| name));
        let stuck = view.groups.iter().flat_map(|group_state| &group_state.stuck);
        let dead = view.health.dead.iter().map(|node| &node.name);
        let going: BTreeSet<&Text> = pool.lost.iter().chain(leaving).chain(stuck).chain(dead).collect();

        let mut unsettled = Unsettled::default();
        for node in going.into_iter().filter_map(|name| pool.node(name)) {
            space::add(&mut self.settled.amounts, &view.space.measure(node.used.iter()), -1.0);
            self.settled.tasks -= node.tasks.len() as u64;
            for (key, work) in &node.tasks {
                let stays = work.is_pinned && keeps_pinned_tasks(node);
                let displaced = if work.shape.class == Class::Declared {
                    let (displaced, staying) = unsettled.declared.entry(&key.target).or_default();
                    *staying += u32::from(stays);
                    displaced
                } else {
                    &mut unsettled.others
                };
                if !stays {
                    displaced.entry(&work.shape).or_insert((0, key)).0 += 1;
                }
            }
        }
        unsettled
    }

    /// Takes out of what is settled the surge that is not among the waiting tasks.
    fn unsettle_surge(&mut self, state: &State, surge: &BTreeMap<&Name, u32>, view: &PoolView) {
        for (name, count) in surge {
            let tasks = state.targets.named(name).into_iter().flat_map(|target| target.service.tasks.iter());
            let placed = tasks.filter(|(_, task)| task.is_live() && task.node.is_some());
            for resources in placed.take(*count as usize).filter_map(|(_, task)| task.resources.as_ref()) {
                space::add(&mut self.settled.amounts, &view.space.measure(resources.iter()), -1.0);
            }
        }
    }

    fn add_waiting<'a>(
        &mut self,
        shape: &Shape,
        tasks: impl Iterator<Item = &'a TaskKey>,
        (state, durations): (&State, Option<&Durations<'_>>),
        view: &PoolView,
        clock: &Clock,
    ) {
        let mut by_duration = BTreeMap::new();
        for key in tasks {
            let owner =
                || state.targets.named(&key.target)?.service.tasks.get(&key.task)?.standing().owner.as_ref();
            let duration = durations.map_or(shape.duration, |learned| learned.of(shape, &key.target, owner));
            by_duration.entry(duration).or_insert((0, key)).0 += 1;
        }
        for (duration, (count, example)) in by_duration {
            if duration != shape.duration {
                clock.wake_at_next_tick();
            }
            self.need(Shape { duration, ..shape.clone() }, count, example, view);
        }
    }

    /// Adds what a service needs beyond its settled tasks, and returns all the tasks that it needs.
    fn add_service(
        &mut self,
        target: &Target,
        member: Option<&Member>,
        unsettled: Option<&(Displaced<'_>, u32)>,
        view: &PoolView,
        clock: &Clock,
    ) -> u32 {
        let (live, on_nodes) = member.map_or((0, 0), |member| (member.live, member.on_nodes));
        let (template, needed) = (template(target, member), tasks_needed(target, member, clock));
        let displaced =
            || unsettled.iter().flat_map(|(displaced, _)| displaced).map(|(shape, lot)| (*shape, *lot));
        let placed = on_nodes - displaced().map(|(_, (count, _))| count).sum::<u32>();

        let surge = placed.saturating_sub(needed).min(placed - unsettled.map_or(0, |(_, staying)| *staying));
        space::add(
            &mut self.settled.amounts,
            &view.space.measure(template.resources.iter()),
            -f64::from(surge),
        );
        self.settled.tasks -= u64::from(live - on_nodes + surge);

        let waiting = member.iter().flat_map(|member| &member.waiting);
        let waiting =
            waiting.filter_map(|(shape, tasks)| Some((shape, (tasks.len() as u32, tasks.first()?))));
        let mut missing = needed.saturating_sub(placed);
        for (shape, (count, example)) in displaced().chain(waiting) {
            self.need(shape.clone(), count.min(missing), example, view);
            missing -= count.min(missing);
        }
        self.need(template, missing, &TaskKey { target: target.name.clone(), task: Text::default() }, view);
        needed
    }
}

/// By target: the tasks beyond its count in a rollout, where it declares no demand here.
fn unmanaged_surge<'a>(state: &State, pool: &'a Pool, clock: &Clock) -> BTreeMap<&'a Name, u32> {
    let in_rollout = pool
        .members
        .iter()
        .filter(|(name, member)| member.versions.len() > 1 && !pool.services.contains(*name));
    let surge = in_rollout.filter_map(|(name, member)| {
        let needed = tasks_needed(state.targets.named(name)?, Some(member), clock);
        (member.live > needed).then(|| (name, member.live - needed))
    });
    surge.collect()
}

/// Whether `target` had any surge left.
fn take_one(surge: &mut BTreeMap<&Name, u32>, target: &Name) -> bool {
    surge.get_mut(target).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}

/// A draining node lets such tasks finish. One that has gone, or is about to, cannot.
fn keeps_pinned_tasks(node: &Node) -> bool {
    matches!(node.state, Some(NodeState::Ready | NodeState::Draining)) && !node.conditions.interrupted
}

/// A task of a service that does not exist yet. It will be like the newest that did, with volumes of its own.
pub(super) fn template(target: &Target, member: Option<&Member>) -> Shape {
    let (policy, newest) = (target.service.policy.as_deref(), &target.service.tasks.newest);
    let constraints =
        newest.constraints.as_ref().filter(|own| !own.is_empty()).map(|own| match own.volumes.is_empty() {
            true => own.clone(),
            false => Constraints { volumes: Vec::new(), ..Constraints::clone(own) }.into(),
        });
    let requires =
        policy.and_then(|policy| policy.requires.clone().map(Arc::new)).or_else(|| newest.requires.clone());
    Shape {
        class: Class::Declared,
        resources: policy.and_then(|policy| policy.resources.clone()).unwrap_or_default(),
        requires: requires.filter(|labels| !labels.is_empty()),
        constraints,
        spread: member.filter(|member| member.spread > 0).map(|_| target.name.clone()),
        ..Shape::default()
    }
}

/// `desired`, once. Surge counts only where the rollout may be stuck for want of room.
fn tasks_needed(target: &Target, member: Option<&Member>, clock: &Clock) -> u32 {
    let (tasks, live) = (&target.service.tasks, member.map_or(0, |member| member.live));
    let Some(desired) = target.desired() else { return live };
    let timeout = target.service.policy.as_deref().map_or(ServicePolicy::TIMEOUT, ServicePolicy::timeout);
    let in_other_pools = tasks.counts().live().saturating_sub(live);
    let desired = desired.saturating_sub(in_other_pools);
    let is_stuck = || {
        member.is_some_and(Member::new_version_is_pending)
            || clock.has_reached(tasks.progressed_at() + timeout)
    };
    if tasks.in_rollout() && live > desired && is_stuck() { live } else { desired }
}
