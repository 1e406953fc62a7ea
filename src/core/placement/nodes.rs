//! The nodes that can take tasks, with the room that each has left.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use super::hosts::{Host, HostSet};
use super::lock;
use super::packing::Kind;
use super::predicate::{PoolIndex, Predicate, Rules};
use super::space::{self, Space};
use super::task::{PendingTasks, Shape};
use super::template::Templates;
use crate::core::name::{Name, Text};
use crate::core::resources::Resources;

/// A pool's nodes, by index.
pub(crate) trait Cluster: fmt::Debug + Send + Sync {
    /// How many can take tasks.
    fn len(&self) -> usize;
    fn name(&self, node: usize) -> &Text;
    fn group(&self, node: usize) -> &Name;
    fn label(&self, node: usize, key: &str) -> Option<&Text>;
    fn is_ready(&self, node: usize) -> bool;
    fn capacity(&self, node: usize) -> &[f64];
    fn has_taints(&self) -> bool;
    /// Whether any task of the pool has affinity, anti-affinity or topology spread.
    fn has_topology_rules(&self) -> bool;
    /// Those that can take tasks, and then those that only count as domains and hold tasks.
    fn hosts(&self) -> Vec<Host>;
    /// The tasks that stay on a host, each with its target.
    fn visit_tasks<'a>(&'a self, host: usize, visit: &mut dyn FnMut(&'a Name, &'a Shape));
}

/// The nodes that are ready, then those that are starting, each in order of name. An
/// [`Order`](super::Order) and an evaluator know a node by its index here.
#[derive(Debug)]
pub struct Nodes {
    pub(super) pool: Arc<PoolIndex>,
    pub(super) space: Space,
    /// By group: what can be bought.
    pub(super) kinds: Arc<[Kind]>,
    /// By group: the share of new nodes that the tasks which have been given a zone will fill.
    pub(super) planned: Vec<f64>,
    /// One row of the space's width for each node.
    free: Vec<f64>,
    closed: Vec<bool>,
    /// Whether even a task that asks only for room may be refused, or be counted by a rule.
    pub(super) rules_bind_all: bool,
    predicate: Mutex<Predicate>,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// `None` is all nodes.
    pub among: Option<Arc<HostSet>>,
    pub except: HostSet,
}

impl Clone for Nodes {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
            space: self.space.clone(),
            kinds: self.kinds.clone(),
            planned: self.planned.clone(),
            free: self.free.clone(),
            closed: self.closed.clone(),
            rules_bind_all: self.rules_bind_all,
            predicate: self.predicate().clone().into(),
        }
    }
}

impl Nodes {
    /// `free` has a row of the space's width for each node.
    pub(crate) fn new(
        cluster: Arc<dyn Cluster>,
        free: Vec<f64>,
        space: Space,
        templates: Arc<Templates>,
        kinds: Vec<Kind>,
    ) -> Self {
        let (closed, rules_bind_all) =
            (vec![false; cluster.len()], cluster.has_taints() || cluster.has_topology_rules());
        let pool =
            Arc::new(PoolIndex::new(cluster, templates, kinds.iter().map(|kind| kind.free > 0).collect()));
        let (planned, predicate) = (vec![0.0; kinds.len()], Predicate::new(pool.clone()).into());
        Self { pool, space, kinds: kinds.into(), planned, free, closed, rules_bind_all, predicate }
    }

    pub fn len(&self) -> usize {
        self.closed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.closed.is_empty()
    }

    pub fn name(&self, node: usize) -> &Text {
        self.pool.cluster.name(node)
    }

    pub fn group(&self, node: usize) -> &Name {
        self.pool.cluster.group(node)
    }

    pub fn is_ready(&self, node: usize) -> bool {
        self.pool.cluster.is_ready(node)
    }

    /// The node's own, or else its group's.
    pub fn label(&self, node: usize, key: &str) -> Option<&Text> {
        self.pool.cluster.label(node, key)
    }

    /// What is left after the tasks that run there, and those that this plan has put there.
    pub fn free(&self, node: usize) -> Resources {
        self.space.resources(self.room(node))
    }

    /// Whether one of `need`'s tasks could go there now.
    pub fn accepts(&self, node: usize, need: &PendingTasks) -> bool {
        self.is_open(node) && space::fits(&need.amounts, self.room(node)) && self.permits(node, &need.shape)
    }

    /// Whether it could, were there room.
    pub(crate) fn permits(&self, node: usize, shape: &Shape) -> bool {
        self.rules_for(shape).is_none_or(|rules| self.predicate().permits(&rules, node))
    }

    pub(super) fn predicate(&self) -> MutexGuard<'_, Predicate> {
        lock(&self.predicate)
    }

    /// `None` where room is all that matters.
    pub(super) fn rules_for(&self, shape: &Shape) -> Option<Arc<Rules>> {
        (self.rules_bind_all || !shape.is_plain()).then(|| self.predicate().rules_for(shape))
    }

    /// The nodes that are worth trying for such a task.
    pub(super) fn candidates(&self, shape: &Shape) -> Candidates {
        let Some(rules) = self.rules_for(shape) else { return Candidates::default() };
        let predicate = self.predicate();
        let among =
            Some(predicate.candidates(&rules)).filter(|hosts| !hosts.contains_all_in_range(..self.len()));
        Candidates { among, except: predicate.taken(&rules) }
    }

    pub(super) fn capacity(&self, node: usize) -> &[f64] {
        self.pool.cluster.capacity(node)
    }

    pub(crate) fn is_open(&self, node: usize) -> bool {
        !self.closed[node]
    }

    /// A closed node takes no more tasks. Those that it has still count for the rules of others.
    pub(crate) fn set_open(&mut self, node: usize, is_open: bool) {
        self.closed[node] = !is_open;
    }

    /// Has the rules of other tasks overlook those that run on a node and those that were `moved_in`,
    /// as after a drain; or count them again. The node remains a domain, as a cordoned one does.
    pub(crate) fn set_drained(&mut self, node: usize, moved_in: &[PendingTasks], is_drained: bool) {
        if self.pool.cluster.has_topology_rules() {
            let (mut predicate, sign) = (self.predicate(), if is_drained { -1 } else { 1 });
            predicate.set_drained(node, is_drained);
            for need in moved_in {
                let rules = predicate.rules_for(&need.shape);
                predicate.record(&rules, node, sign * i64::from(need.count));
            }
        }
    }

    pub(crate) fn room(&self, node: usize) -> &[f64] {
        let width = self.space.width();
        &self.free[node * width..][..width]
    }

    pub(crate) fn room_mut(&mut self, node: usize) -> &mut [f64] {
        let width = self.space.width();
        &mut self.free[node * width..][..width]
    }
}
