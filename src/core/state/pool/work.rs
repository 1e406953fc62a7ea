//! A task as its pool sees it, with what it inherits from its service.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::placement::{Shape, TaskKey};
use crate::core::record::pool::Class;
use crate::core::state::{Standing, Target, Task};
use crate::core::time::Timestamp;

/// A live task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub shape: Shape,
    /// It keeps its node: it is a batch task, is not movable, or has constraints that are not understood.
    pub is_pinned: bool,
    /// Since when it has been running.
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standing: Option<Arc<Standing>>,
}

impl Work {
    pub fn standing(&self) -> &Standing {
        self.standing.as_deref().unwrap_or(Standing::none())
    }
}

/// A task's place in a pool's index.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub pool: Name,
    pub node: Option<Text>,
    /// `None` for one that is not demand: it is stopping, a daemon, expendable, or waits for no node.
    pub work: Option<Work>,
    /// It takes room on its node, and goes with it.
    pub daemon: Option<Work>,
    /// A service's task's version, and when the task appeared.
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
        let standing = task.standing();
        let named = |node: &Option<Text>| node.clone().filter(|node| !node.is_empty());
        let node =
            named(&task.node).or_else(|| named(&standing.nominated).filter(|_| state == TaskState::Pending));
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
                constraints: task.constraints.clone().filter(|constraints| !constraints.is_empty()),
            };
            let is_pinned = task.duration.is_some()
                || task.movable == Some(false)
                || !shape.constraints().unknown.is_empty();
            Work {
                shape,
                is_pinned,
                started: task.is_running().then_some(task.since),
                standing: task.standing.clone(),
            }
        });
        let is_demand = |work: &Work| match work.shape.is_pending {
            true => standing.expendable != Some(true) && standing.waits_for.is_none(),
            false => standing.expendable != Some(true) || work.is_pinned && node.is_some(),
        };
        let (daemon, work) =
            if standing.daemon == Some(true) { (work, None) } else { (None, work.filter(is_demand)) };
        let version = task.version.clone().filter(|_| class != Class::Batch);
        Some(Self {
            pool: pool.clone(),
            node,
            work,
            daemon,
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
