//! Tasks as placement sees them.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::hosts::is_per_node;
use super::space::Amounts;
use super::template::GroupSet;
use crate::core::constraints::Constraints;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::pool::Class;
use crate::core::resources::Resources;
use crate::core::time::Span;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskKey {
    pub target: Name,
    pub task: Text,
}

/// All that placement knows of a task. Tasks of one shape are placed together, and the order that
/// gathers them is derived, so that it reads every field.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    /// It has not started, so it can wait for room.
    pub is_pending: bool,
    pub class: Class,
    pub resources: Resources,
    pub duration: Option<Span>,
    /// The target of which a node may hold only one task.
    pub spread: Option<Name>,
    pub requires: Option<Arc<Labels>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<Arc<Constraints>>,
}

pub(super) fn constraints_or_none(constraints: &Option<Arc<Constraints>>) -> &Constraints {
    static NONE: LazyLock<Constraints> = LazyLock::new(Constraints::default);
    constraints.as_deref().unwrap_or_else(|| &NONE)
}

impl Shape {
    pub fn constraints(&self) -> &Constraints {
        constraints_or_none(&self.constraints)
    }

    /// Whether it asks for nothing but room.
    pub(crate) fn is_plain(&self) -> bool {
        self.spread.is_none() && self.requires.is_none() && self.constraints.is_none()
    }

    /// Whether it has affinity, anti-affinity or topology spread, which may read any task anywhere.
    pub(crate) fn has_topology_rules(&self) -> bool {
        self.topology_keys().next().is_some()
    }

    /// Whether the tasks that are on a node bear on its going there.
    pub(crate) fn has_task_rules(&self) -> bool {
        self.spread.is_some() || !self.constraints().host_ports.is_empty() || self.has_topology_rules()
    }

    /// Whether [`Exclusions`](super::Exclusions) hold all of its rules about other tasks.
    pub(crate) fn has_only_exclusions(&self) -> bool {
        let own = self.constraints();
        own.affinity.is_empty()
            && own.topology_spread.is_empty()
            && self.topology_keys().all(|key| is_per_node(key))
    }

    fn topology_keys(&self) -> impl Iterator<Item = &Text> {
        let own = self.constraints();
        let terms = own.affinity.iter().chain(&own.anti_affinity).map(|term| &term.topology_key);
        terms.chain(own.topology_spread.iter().map(|spread| &spread.topology_key))
    }

    /// The labels whose values are the domains of its rules, such as zones. A node itself is none.
    pub(crate) fn domain_keys(&self) -> impl Iterator<Item = &Text> {
        self.topology_keys().filter(|key| !is_per_node(key))
    }

    /// The node labels that tell one node from another for it, if both are empty.
    pub(crate) fn label_keys(&self) -> impl Iterator<Item = &Text> {
        Filter::all_of(self).flat_map(Filter::keys).chain(self.domain_keys())
    }
}

/// Like tasks that need a node.
#[derive(Clone, Debug, Default)]
pub struct PendingTasks {
    pub shape: Shape,
    pub count: u32,
    /// One of them. A name is empty where there is no such task, or no such target, yet.
    pub example: TaskKey,
    pub(crate) amounts: Amounts,
    /// The groups of which a new node could hold one.
    pub(crate) feasible_groups: GroupSet,
    /// What their spread among nodes allows, once the nodes that exist have taken their part.
    pub(crate) most_on_a_new_node: Option<u32>,
}

impl PendingTasks {
    /// Tasks that an evaluator invents.
    pub fn new(resources: Resources, count: u32) -> Self {
        Self { shape: Shape { is_pending: true, resources, ..Shape::default() }, count, ..Self::default() }
    }

    pub fn requires(&self) -> Option<&Labels> {
        self.shape.requires.as_deref()
    }

    pub(crate) fn times(&self, count: u32) -> Self {
        Self { count, ..self.clone() }
    }
}
