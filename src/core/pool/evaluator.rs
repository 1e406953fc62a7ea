//! What turns demand that has no room into nodes: the trait, what it sees, and `pack`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::lifetime;
use super::nodes::PoolNodes;
use super::pool_view::{GroupState, PoolView};
use crate::core::name::Name;
use crate::core::placement::PendingTasks;
use crate::core::placement::packing::{self, Effort, Kind, Packing};
use crate::core::placement::{BuiltInOrder, Order};
use crate::core::placement::{Fit, Nodes};
use crate::core::policy::Group;
use crate::core::record::DemandSample;
use crate::core::state::pool::Pool;
use crate::core::time::Timestamp;

/// The nodes to add, by the name of their group.
pub type NodeCounts = BTreeMap<Name, u32>;

/// Decides which nodes to add. It must be a pure function of what it is given, or the log could
/// not be replayed. Where it fails, `pack` decides and the cause is logged.
pub trait Evaluator: Send + Sync {
    fn evaluate(&self, shortfall: &Shortfall) -> Result<NodeCounts, String>;
}

impl<F: Fn(&Shortfall) -> Result<NodeCounts, String> + Send + Sync> Evaluator for F {
    fn evaluate(&self, shortfall: &Shortfall) -> Result<NodeCounts, String> {
        self(shortfall)
    }
}

/// What a program that embeds the library puts in place of a pool's `evaluator` and `order`.
#[derive(Clone, Default)]
pub struct Plugins {
    pub evaluator: Option<Arc<dyn Evaluator>>,
    /// Makes a new order for each placement.
    pub order: Option<Arc<dyn Fn() -> Box<dyn Order> + Send + Sync>>,
}

impl Plugins {
    pub(super) fn new_order(&self, view: &PoolView) -> Box<dyn Order> {
        self.order
            .as_ref()
            .map_or_else(|| Box::new(BuiltInOrder::new(view.policy.order.clone())) as _, |new| new())
    }
}

impl fmt::Debug for Plugins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugins").finish_non_exhaustive()
    }
}

/// A pool in which some demand has no room on the nodes that are ready or on their way.
#[derive(Clone, Debug)]
pub struct Shortfall {
    pub(super) pool: Arc<Pool>,
    pub(super) plugins: Plugins,
    pub(super) as_of: Timestamp,
    /// The nodes before and after `fit`.
    pub(super) before: PoolNodes,
    pub(super) after: PoolNodes,
    pub(super) needs: Arc<[PendingTasks]>,
    pub(super) fit: Fit,
    /// The rest of `needs` on the nodes that have been ordered and not heard of. What that leaves
    /// is the shortfall.
    pub(super) on_order: Packing,
}

impl Shortfall {
    /// The demand that has no room.
    pub fn tasks(&self) -> &[PendingTasks] {
        &self.on_order.left
    }

    /// The nodes that are ready or starting, with the other demand fitted in.
    pub fn nodes(&self) -> &Nodes {
        &self.after
    }

    /// Each group's policy, and where it stands.
    pub fn groups(&self) -> impl Iterator<Item = (&Group, &GroupState)> {
        self.after.view.policy.groups.iter().zip(&self.after.view.groups)
    }

    /// The pool's whole demand over the last half hour, oldest first.
    pub fn recent_demand(&self) -> impl Iterator<Item = &(Timestamp, DemandSample)> {
        self.pool.history.samples()
    }

    pub fn time(&self) -> Timestamp {
        self.as_of
    }

    /// The cheapest nodes that hold `tasks` now, beside the demand that has room.
    pub fn pack(&self, tasks: &[PendingTasks]) -> NodeCounts {
        let rest = [self.on_order.tasks.concat(), self.measured(tasks)].concat();
        self.counts(&Purchase::of(&rest, &self.after.on_blank_nodes(&self.fit, &self.needs), &self.after))
    }

    /// The cheapest nodes that start `tasks`, and the demand that has room, within `start_within`.
    pub fn lifetime(&self, tasks: &[PendingTasks]) -> NodeCounts {
        let fitted = self.needs.iter().zip(&self.fit.left).map(|(need, left)| need.times(need.count - left));
        let all = [
            fitted.filter(|need| need.count > 0).collect(),
            self.on_order.tasks.concat(),
            self.measured(tasks),
        ]
        .concat();
        let timed = lifetime::evaluate(&all, &self.before, &self.pool, &self.plugins, self.as_of);
        timed.map_or_else(|| self.pack(tasks), |purchase| self.counts(&purchase))
    }

    fn measured(&self, tasks: &[PendingTasks]) -> Vec<PendingTasks> {
        let measured = tasks.iter().map(|need| {
            let fresh =
                PendingTasks::of(need.shape.clone(), need.count, need.example.clone(), &self.after.view);
            // Tasks that have been given a zone keep it.
            let allowed = if need.feasible_groups != 0 && need.shape.constraints.is_some() {
                need.feasible_groups
            } else {
                !0
            };
            PendingTasks {
                feasible_groups: fresh.feasible_groups & allowed,
                most_on_a_new_node: need.most_on_a_new_node,
                ..fresh
            }
        });
        measured.collect()
    }

    fn counts(&self, purchase: &Purchase) -> NodeCounts {
        self.groups().zip(&purchase.nodes).map(|((group, _), nodes)| (group.name.clone(), *nodes)).collect()
    }
}

/// New nodes, and what they are for.
#[derive(Clone, Debug, Default)]
pub(super) struct Purchase {
    /// By group.
    pub nodes: Vec<u32>,
    pub tasks: Vec<Vec<PendingTasks>>,
    /// By group: the nodes on order that nothing needs.
    pub idle: Vec<u32>,
    /// What only groups that cannot grow could hold.
    pub blocked: Vec<PendingTasks>,
    /// The empty nodes that `tasks` may use besides, where packing them is all that it takes.
    pub free: Option<Vec<u32>>,
}

impl Purchase {
    pub(crate) fn nothing(view: &PoolView) -> Self {
        let groups = view.groups.len();
        Self {
            nodes: vec![0; groups],
            tasks: vec![Vec::new(); groups],
            idle: vec![0; groups],
            blocked: Vec::new(),
            free: None,
        }
    }

    pub(crate) fn price(&self, view: &PoolView) -> f64 {
        view.price(&self.nodes)
    }

    /// `pack`: the nodes to add for `rest`, which found no room on `nodes`.
    ///
    /// The tasks that went to empty nodes are packed afresh with the rest. One by one they fit less
    /// well than the plan that ordered those nodes, and would order more.
    pub(crate) fn of(rest: &[PendingTasks], on_blank: &[PendingTasks], nodes: &PoolNodes) -> Self {
        let view = &nodes.view;
        let unnamed: Vec<u32> = view.groups.iter().map(GroupState::unnamed_nodes).collect();
        let solve = |needs: &[PendingTasks], free: &[u32], effort: Effort| {
            let kinds = Kind::all(view, free, |group| view.groups[group].room);
            (packing::pack(needs, &kinds, effort), kinds)
        };
        if on_blank.is_empty() {
            return Self::from_packing(solve(rest, &unnamed, Effort::Thorough), view);
        }
        let apart = solve(rest, &unnamed, Effort::Quick);
        if apart.0.score.is_free() {
            return Self::from_packing(apart, view);
        }
        let afresh = solve(&[rest, on_blank].concat(), &blank_nodes(nodes), Effort::Thorough);
        Self::from_packing(if apart.0.score < afresh.0.score { apart } else { afresh }, view)
    }

    pub(crate) fn from_packing((packing, kinds): (Packing, Vec<Kind>), view: &PoolView) -> Self {
        let uses = || packing.used.iter().zip(&kinds);
        let nodes = uses().map(|(used, kind)| used.saturating_sub(kind.free)).collect();
        let idle = uses().zip(&view.groups).map(|((used, kind), group_state)| {
            kind.free.saturating_sub(*used).min(group_state.unnamed_nodes())
        });
        let (idle, free) = (idle.collect(), kinds.iter().map(|kind| kind.free).collect());
        Self { nodes, idle, tasks: packing.tasks, blocked: packing.left, free: Some(free) }
    }
}

/// By group: its empty nodes, whether they are ready, starting or only ordered.
pub(super) fn blank_nodes(nodes: &PoolNodes) -> Vec<u32> {
    let mut counts: Vec<u32> = nodes.view.groups.iter().map(GroupState::unnamed_nodes).collect();
    nodes
        .slots
        .iter()
        .filter(|slot| slot.is_blank)
        .filter_map(|slot| slot.group)
        .for_each(|group| counts[group] += 1);
    counts
}
