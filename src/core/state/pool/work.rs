//! A task as its pool sees it, with what it inherits from its service.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::input::TaskState;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::pool::Class;
use crate::core::resources::Resources;
use crate::core::state::{Target, Task};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskKey {
    pub target: Name,
    pub task: Text,
}

/// All that placement knows of a task. Tasks of one shape are placed together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// It has not started, so it can wait for room.
    pub is_pending: bool,
    pub class: Class,
    pub resources: Resources,
    pub requires: Option<Arc<Labels>>,
    /// The target of which a node may hold only one task.
    pub spread: Option<Name>,
    pub duration: Option<Span>,
}

impl Ord for Shape {
    fn cmp(&self, other: &Self) -> Ordering {
        // Amounts are never negative, so their bits are in the same order as they are.
        fn amounts(shape: &Shape) -> impl Iterator<Item = (u64, &Text)> {
            shape.resources.iter().map(|(name, amount)| (amount.to_bits(), name))
        }
        (self.is_pending, self.class)
            .cmp(&(other.is_pending, other.class))
            .then_with(|| amounts(self).cmp(amounts(other)))
            .then_with(|| self.duration.cmp(&other.duration))
            .then_with(|| (&self.spread, &self.requires).cmp(&(&other.spread, &other.requires)))
    }
}

impl PartialOrd for Shape {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Shape {}

/// A live task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub shape: Shape,
    /// It keeps its node.
    pub is_pinned: bool,
    /// Since when it has been running.
    pub started: Option<Timestamp>,
}

/// A task's place in a pool's index.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub pool: Name,
    pub node: Option<Text>,
    /// `None` for one that is stopping, which is no longer demand.
    pub work: Option<Work>,
    /// A declared task's version, and when the task appeared.
    pub version: Option<(Text, Timestamp)>,
}

impl Entry {
    /// `None` for a task that is in no pool, or has gone.
    pub fn of(target: &Target, task: &Task) -> Option<Self> {
        let (pool, policy) = (target.service.pool_of(task)?, target.service.policy.as_deref());
        let state = task.state.filter(|state| *state != TaskState::Stopped)?;
        let class = match task.duration {
            _ if target.service.declared_pool() == Some(pool) => Class::Declared,
            Some(_) => Class::Batch,
            None => Class::Unmanaged,
        };
        let node = task.node.clone().filter(|node| !node.is_empty());
        let work = state.is_live().then(|| {
            let resources = task.resources.as_ref().or_else(|| policy?.resources.as_ref());
            let requires = task.requires.clone().or_else(|| policy?.requires.clone().map(Arc::new));
            let shape = Shape {
                is_pending: state == TaskState::Pending && node.is_none(),
                class,
                resources: resources.cloned().unwrap_or_default(),
                requires: requires.filter(|labels| !labels.is_empty()),
                spread: (task.spread == Some(true)).then(|| target.name.clone()),
                duration: task.duration,
            };
            let is_pinned = task.duration.is_some() || task.movable == Some(false);
            Work { shape, is_pinned, started: task.is_running().then_some(task.since) }
        });
        let version = task.version.clone().filter(|_| class == Class::Declared);
        Some(Self {
            pool: pool.clone(),
            node,
            work,
            version: version.map(|version| (version, task.appeared)),
        })
    }
}

/// Adds a task to those of its shape, or with a `sign` of -1 takes it out.
pub(super) fn list(
    by_shape: &mut BTreeMap<Shape, Arc<BTreeSet<TaskKey>>>,
    shape: &Shape,
    key: &TaskKey,
    sign: i32,
) {
    let tasks = Arc::make_mut(by_shape.entry(shape.clone()).or_default());
    if sign > 0 {
        tasks.insert(key.clone());
    } else if tasks.remove(key) && tasks.is_empty() {
        by_shape.remove(shape);
    }
}
