//! A pool's nodes as placement is to see them: which can take tasks, and what each has to offer.

use std::cell::LazyCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use super::clock::Clock;
use super::pool_view::{self, GroupState, PoolView};
use crate::core::constraints::Taint;
use crate::core::input::NodeState;
use crate::core::name::{Name, Text};
use crate::core::placement::packing::Kind;
use crate::core::placement::space::{self, Amounts};
use crate::core::placement::{Cluster, Fit, Host, Nodes, PendingTasks, Shape};
use crate::core::record::pool::Class;
use crate::core::state::State;
use crate::core::state::pool::{Node, Pool, Work};
use crate::core::time::Span;

/// A node that can take tasks, now or soon.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub node: Arc<Node>,
    pub group: Option<usize>,
    pub capacity: Amounts,
    /// `None` for a node that is ready, and has shown all that it is expected to.
    pub ready_in: Option<Span>,
    /// It is empty, and as good as a new node of its group.
    pub is_blank: bool,
}

impl Slot {
    /// The node as it is, with nothing more expected of it.
    pub(crate) fn as_it_is(node: &Arc<Node>, view: &PoolView) -> Self {
        let group = view.group_of(node);
        Self {
            capacity: view.capacity_of(node, group),
            node: node.clone(),
            group,
            ready_in: None,
            is_blank: false,
        }
    }

    /// A new node is taken to become like its group's template, so that none is ordered twice while
    /// its daemons start, its devices are announced and its start-up taints are lifted.
    fn of(node: &Arc<Node>, view: &PoolView, clock: &Clock) -> Self {
        let slot = Self::as_it_is(node, view);
        let group = slot.group.map(|group| &view.groups[group]);
        let expected =
            || group.map_or_else(|| slot.capacity.clone(), |group| group.expected_of(node, &view.space));
        if node.state == Some(NodeState::Starting) {
            let startup = group.map_or(Span::ZERO, |group| group.startup);
            return Self {
                capacity: expected(),
                ready_in: Some(clock.until(node.since + startup).min(startup)),
                ..slot
            };
        }
        let warm_at =
            group.zip(node.first_ready.as_ref()).map(|(group, first)| first.at + group.machine.warm_up);
        let may_change =
            || node.resources.is_some() || node.taints.is_some() || view.templates.daemons().next().is_some();
        let Some(warm_at) = warm_at.filter(|warm_at| clock.now < *warm_at && may_change()) else {
            return slot;
        };
        let capacity = expected();
        let is_unfinished = !space::fits(&capacity, &slot.capacity)
            || node.taints().iter().any(|taint| will_be_lifted(taint, node, group));
        if is_unfinished || capacity != slot.capacity {
            clock.wake_at(warm_at);
        }
        Self { capacity, ready_in: is_unfinished.then_some(Span::ZERO), ..slot }
    }

    fn host(&self, view: &PoolView) -> Host {
        let (node, is_new) = (&self.node, self.ready_in.is_some());
        let group = self.group.map(|group| &view.groups[group]);
        let template =
            group.and_then(|group| group.machine.templates.iter().exactly_one().ok()).filter(|_| is_new);
        let inherited = group
            .map(|group| &group.machine.labels)
            .into_iter()
            .chain(template.iter().flat_map(|host| &host.labels));
        let taints = match (&node.taints, template, self.group) {
            (Some(own), ..) => &own[..],
            (None, Some(template), _) => &template.taints,
            (None, None, group) => {
                group.map_or(&[][..], |group| view.policy.groups[group].taints.as_deref().unwrap_or_default())
            }
        };
        let lasting = taints.iter().filter(|taint| !(is_new && will_be_lifted(taint, node, group)));
        let is_cordoned = node.conditions.cordoned || node.state == Some(NodeState::Draining);
        Host {
            name: node.name.clone(),
            labels: node.labels.iter().chain(inherited).cloned().collect(),
            taints: lasting.cloned().chain(is_cordoned.then(Taint::cordon)).collect(),
            template_of: None,
        }
    }

    /// Whether tasks that read only these labels could not tell it from a new node of its group.
    fn is_like_new(&self, view: &PoolView, read: &HashSet<&str>) -> bool {
        let Some(group) = self.group.map(|group| &view.groups[group]) else { return false };
        let is_like_a_template = || {
            let own = self.host(view);
            group.machine.templates.iter().any(|template| own.is_like(template, |key| read.contains(key)))
        };
        self.node.tasks.is_empty() && space::is_near(&self.capacity, &group.capacity) && is_like_a_template()
    }
}

/// Of a new node's taint. One that it was born with, and that its group's other nodes lack, is taken
/// for a start-up taint whatever its name.
fn will_be_lifted(taint: &Taint, node: &Node, group: Option<&GroupState>) -> bool {
    let is_inborn =
        node.first_ready.as_ref().is_none_or(|first| first.was_seen_starting && first.taints.contains(taint));
    let is_the_groups =
        |group: &GroupState| group.machine.templates.iter().any(|host| host.taints.contains(taint));
    taint.repels(&[])
        && (taint.is_for_startup()
            || is_inborn && !taint.is_transient() && group.is_some_and(|group| !is_the_groups(group)))
}

/// Which of their nodes' tasks are there to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Staying {
    All,
    /// Services' tasks are to be placed afresh.
    Undeclared,
}

#[derive(Debug)]
struct Table {
    view: Arc<PoolView>,
    slots: Arc<[Slot]>,
    /// Nodes that take no tasks, and that the scheduler still counts as domains.
    bystanders: Vec<Slot>,
    staying: Staying,
    has_topology_rules: bool,
}

impl Cluster for Table {
    fn len(&self) -> usize {
        self.slots.len()
    }

    fn name(&self, node: usize) -> &Text {
        &self.slots[node].node.name
    }

    fn group(&self, node: usize) -> &Name {
        &self.slots[node].node.group
    }

    fn label(&self, node: usize, key: &str) -> Option<&Text> {
        let Slot { node, group, .. } = &self.slots[node];
        let own = node.labels.as_ref().and_then(|labels| labels.get(key));
        own.or_else(|| self.view.policy.groups[(*group)?].labels.get(key))
    }

    fn is_ready(&self, node: usize) -> bool {
        self.slots[node].ready_in.is_none()
    }

    fn capacity(&self, node: usize) -> &[f64] {
        &self.slots[node].capacity
    }

    fn has_taints(&self) -> bool {
        self.view.templates.hosts().iter().any(|template| !template.taints.is_empty())
            || self.slots.iter().any(|slot| slot.node.conditions.cordoned || !slot.node.taints().is_empty())
    }

    fn has_topology_rules(&self) -> bool {
        self.has_topology_rules
    }

    fn hosts(&self) -> Vec<Host> {
        self.slots.iter().chain(&self.bystanders).map(|slot| slot.host(&self.view)).collect()
    }

    fn visit_tasks<'a>(&'a self, host: usize, visit: &mut dyn FnMut(&'a Name, &'a Shape)) {
        let is_bystander = host >= self.slots.len();
        let node = &self.slots.get(host).unwrap_or_else(|| &self.bystanders[host - self.slots.len()]).node;
        // A bystander's other tasks are among those that need a node.
        let stays = |work: &Work| {
            (work.is_pinned || !is_bystander)
                && (self.staying == Staying::All || work.shape.class != Class::Declared)
        };
        node.tasks
            .iter()
            .filter(|(_, work)| stays(work))
            .for_each(|(key, work)| visit(&key.target, &work.shape));
        node.daemons.iter().for_each(|(key, shape)| visit(&key.target, shape));
    }
}

/// Placement's [`Nodes`], with what the planner knows of each.
#[derive(Clone, Debug)]
pub(super) struct PoolNodes {
    pub view: Arc<PoolView>,
    pub slots: Arc<[Slot]>,
    nodes: Nodes,
}

impl Deref for PoolNodes {
    type Target = Nodes;
    fn deref(&self) -> &Nodes {
        &self.nodes
    }
}

impl DerefMut for PoolNodes {
    fn deref_mut(&mut self) -> &mut Nodes {
        &mut self.nodes
    }
}

impl PoolNodes {
    pub(crate) fn of(
        state: &State,
        pool: &Pool,
        view: &Arc<PoolView>,
        clock: &Clock,
        needs: &[PendingTasks],
    ) -> Self {
        let groups = pool.groups.iter().filter_map(|group| state.group(&view.policy.pool, group));
        let leaving = groups.flat_map(|facts| facts.leaving().map(|(name, _)| name));
        let going: HashSet<&Text> =
            leaving.chain(view.groups.iter().flat_map(|group| &group.stuck)).collect();
        let constrained = needs.iter().filter(|need| !need.shape.is_plain());
        let read = LazyCell::new(|| {
            constrained.flat_map(|need| need.shape.label_keys().map(Text::as_str)).collect::<HashSet<_>>()
        });

        let (mut slots, mut starting, mut bystanders) =
            (Vec::with_capacity(pool.nodes.len()), Vec::new(), Vec::new());
        for node in pool.nodes.values().filter(|node| node.state.is_some() && !going.contains(&node.name)) {
            if !pool_view::is_capacity(node) {
                bystanders.push(Slot::as_it_is(node, view));
                continue;
            }
            let mut slot = Slot::of(node, view, clock);
            slot.is_blank = node.tasks.is_empty() && slot.is_like_new(view, &read);
            if slot.ready_in.is_none() { slots.push(slot) } else { starting.push(slot) }
        }
        slots.extend(starting);
        let unnamed = view.groups.iter().map(GroupState::unnamed_nodes).collect_vec();
        let kinds = Kind::all(view, &unnamed, |group| view.groups[group].room);
        Self::new(pool, view, (slots, bystanders), Staying::All, kinds)
    }

    /// `kinds` are the nodes that could be had beside these.
    pub(crate) fn new(
        pool: &Pool,
        view: &Arc<PoolView>,
        (slots, bystanders): (Vec<Slot>, Vec<Slot>),
        staying: Staying,
        kinds: Vec<Kind>,
    ) -> Self {
        let (space, slots) = (&view.space, Arc::<[Slot]>::from(slots));
        let mut free = Vec::with_capacity(slots.len() * space.width());
        for Slot { node, capacity, .. } in slots.iter() {
            let mut used = space.with_tasks(space.measure(node.used.iter()), node.tasks.len() as f64);
            if staying == Staying::Undeclared {
                let declared = node.tasks.values().filter(|work| work.shape.class == Class::Declared).count();
                space::add(
                    &mut used,
                    &space.with_tasks(space.measure(node.declared.iter()), declared as f64),
                    -1.0,
                );
            }
            let mut room = space::roomy(capacity);
            space::add(&mut room, &used, -1.0);
            free.extend_from_slice(&room);
        }
        let has_topology_rules = pool.with_topology_rules > 0;
        let table =
            Table { view: view.clone(), slots: slots.clone(), bystanders, staying, has_topology_rules };
        let nodes = Nodes::new(Arc::new(table), free, space.clone(), view.templates.clone(), kinds);
        Self { view: view.clone(), slots, nodes }
    }

    /// What runs on nodes that it overflows, and that no group could hold. More nodes would not help it.
    pub(crate) fn misfits(&self) -> Amounts {
        let (view, mut total) = (&self.view, self.view.space.zero());
        let is_overfull = |(node, slot): &(usize, &Slot)| {
            self.room(*node).iter().zip(&slot.capacity).any(|(room, has)| *room == 0.0 && *has > 0.0)
                || slot.group.is_none()
        };
        for (_, slot) in self.slots.iter().enumerate().filter(is_overfull) {
            for work in slot.node.tasks.values() {
                let amounts = view.space.measure(work.shape.resources.iter());
                // Nor would they help what is on a node of unknown size.
                if view.large_enough_for(&amounts) == 0 || space::size(&slot.capacity) == 0.0 {
                    space::add(&mut total, &amounts, 1.0);
                }
            }
        }
        total
    }

    /// The tasks that went to nodes which are as good as new, and so may be packed afresh.
    pub(crate) fn on_blank_nodes(&self, fit: &Fit, needs: &[PendingTasks]) -> Vec<PendingTasks> {
        let on_blank = fit.placed.iter().filter(|placed| self.slots[placed.node].is_blank);
        let (tied, loose): (Vec<_>, Vec<_>) = on_blank.copied().partition(|placed| placed.is_tied);
        let add = |a: (_, u32), b: (_, u32)| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) };
        let loose = loose.iter().map(|placed| ((placed.need, 0), placed.count)).coalesce(add);
        let tied =
            tied.iter().map(|placed| ((placed.need, placed.node), placed.count)).sorted().coalesce(add);
        let tied = tied.map(|((need, node), count)| PendingTasks {
            feasible_groups: self.slots[node].group.map_or(0, |group| 1 << group),
            most_on_a_new_node: Some(count),
            ..needs[need].times(count)
        });
        loose.map(|((need, _), count)| needs[need].times(count)).chain(tied).collect()
    }
}
