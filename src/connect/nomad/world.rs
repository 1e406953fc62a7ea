//! The jobs and nodes that the connector follows, and the events that their changes make.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::mapping::{JobId, JobState, Node};
use crate::connect::event::Event;
use crate::connect::ledger::Ledger;
use crate::connect::pools::{Pools, unmanaged};
use crate::core::input::TaskEvent;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// The target of each group that was opted in.
pub type Targets = HashMap<JobId, BTreeMap<String, Name>>;

pub struct World {
    targets: Arc<Targets>,
    pools: Arc<Pools>,
    pub jobs: HashMap<JobId, Arc<JobState>>,
    pub nodes: HashMap<String, Node>,
    pub ledger: Ledger,
}

fn origin(JobId { namespace, id }: &JobId) -> String {
    format!("{namespace}/{id}")
}

impl World {
    pub fn new(targets: Arc<Targets>, pools: Arc<Pools>) -> Self {
        Self { targets, pools, jobs: HashMap::new(), nodes: HashMap::new(), ledger: Ledger::default() }
    }

    /// `None` for a job that no longer exists.
    pub fn set_job(&mut self, id: JobId, state: Option<JobState>, now: Timestamp) -> Vec<Event> {
        let tasks = state.as_ref().map(|state| self.tasks(&id, state)).unwrap_or_default();
        let events = self.ledger.set_tasks(&origin(&id), tasks, now);
        match state {
            Some(state) => self.jobs.insert(id, state.into()),
            None => self.jobs.remove(&id),
        };
        events
    }

    pub fn set_node(&mut self, id: String, node: Option<Node>, now: Timestamp) -> Vec<Event> {
        let place = node.as_ref().and_then(|node| self.pools.place(&node.labels));
        let known =
            self.ledger.node(&id).and_then(|(pool, event)| Some((pool.clone(), event.group.clone()?)));
        let stays = place == known;
        let event = node.as_ref().zip(place).and_then(|(node, (pool, group))| {
            stays.then(|| self.ledger.set_node(&pool, node.event(group), now))?
        });
        match node {
            Some(node) => self.nodes.insert(id, node),
            None => self.nodes.remove(&id),
        };
        if stays {
            return Vec::from_iter(event);
        }
        let before = self.rebuild();
        self.ledger.changes_since(&before, now)
    }

    /// Works the ledger out afresh, and gives the one that it replaces.
    pub fn rebuild(&mut self) -> Ledger {
        let existing = self.targets.iter().flat_map(|(id, groups)| {
            let exists =
                |group: &String| self.jobs.get(id).is_some_and(|state| state.job.groups.contains_key(group));
            groups.iter().filter(move |(group, _)| exists(group)).map(|(_, target)| target.clone())
        });
        let fresh = Ledger::new(existing, self.pools.names());
        let before = std::mem::replace(&mut self.ledger, fresh);
        for node in self.nodes.values() {
            if let Some((pool, group)) = self.pools.place(&node.labels) {
                self.ledger.insert_node(&pool, node.event(group));
            }
        }
        for (id, state) in &self.jobs {
            let tasks = self.tasks(id, state);
            self.ledger.insert_tasks(&origin(id), tasks);
        }
        before
    }

    fn tasks(&self, id: &JobId, state: &JobState) -> Vec<(Name, TaskEvent)> {
        let tasks = state.tasks().filter(|_| !state.job.is_system).filter_map(|(group, task)| {
            let pool = self.pools.of_task(&task, &self.ledger);
            let target = match self.targets.get(id).and_then(|groups| groups.get(group)) {
                Some(target) => target.clone(),
                None => unmanaged(pool.as_ref()?, &format!("{}/{}/{group}", id.namespace, state.job.family)),
            };
            Some((target, TaskEvent { pool, ..task }))
        });
        tasks.collect()
    }
}
