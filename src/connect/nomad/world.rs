//! The jobs and nodes that the connector follows, and the events that their changes make.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::job::{JobId, JobState, Task};
use super::node::Node;
use super::placement::require_all;
use crate::connect::event::Event;
use crate::connect::ledger::Ledger;
use crate::connect::pools::{Pools, in_pool, unmanaged};
use crate::connect::{legal_text, short_text};
use crate::core::constraints::{Constraints, Requirement};
use crate::core::input::{NodeEvent, TaskEvent};
use crate::core::name::{Name, Text};
use crate::core::resources::Resources;
use crate::core::time::Timestamp;

/// The target of each group that was opted in.
pub(super) type Targets = HashMap<JobId, BTreeMap<String, Name>>;

pub(super) struct World {
    targets: Arc<Targets>,
    pools: Arc<Pools>,
    pub(super) jobs: HashMap<JobId, Arc<JobState>>,
    pub(super) nodes: BTreeMap<String, Node>,
    /// Each incidental requirement that a job has had, with the pools in which a node has failed it.
    incidental: HashMap<Requirement, HashSet<Name>>,
    /// The nodes' labels that any job's constraints have read.
    labels_read: HashSet<Text>,
    pub(super) ledger: Ledger,
}

fn origin(JobId { namespace, id }: &JobId) -> String {
    format!("{namespace}/{id}")
}

impl World {
    pub(super) fn new(targets: Arc<Targets>, pools: Arc<Pools>) -> Self {
        Self {
            targets,
            pools,
            jobs: HashMap::new(),
            nodes: BTreeMap::new(),
            incidental: HashMap::new(),
            labels_read: HashSet::new(),
            ledger: Ledger::default(),
        }
    }

    /// Takes new settings. All must be read again after it.
    pub(super) fn configure(&mut self, targets: Arc<Targets>, pools: Arc<Pools>) {
        let names = |targets: &Targets| -> HashSet<Name> {
            targets.values().flat_map(BTreeMap::values).cloned().collect()
        };
        let dropped = &names(&self.targets) - &names(&targets);
        self.ledger.forget(|target| dropped.contains(target));
        (self.targets, self.pools) = (targets, pools);
    }

    /// `None` for a job that no longer exists.
    pub(super) fn set_job(&mut self, id: JobId, state: Option<JobState>, now: Timestamp) -> Vec<Event> {
        let Some(state) = state.map(Arc::new) else {
            self.jobs.remove(&id);
            return self.ledger.set_tasks(&origin(&id), Vec::new(), now);
        };
        let mut events = if self.learn_rules(&state) { self.changes(now) } else { Vec::new() };
        let tasks = self.tasks(&id, &state);
        events.extend(self.ledger.set_tasks(&origin(&id), tasks, now));
        self.jobs.insert(id, state);
        events
    }

    pub(super) fn set_node(&mut self, id: String, node: Option<Node>, now: Timestamp) -> Vec<Event> {
        let group = node.as_ref().and_then(|node| self.pools.group_of(&node.labels, &node.member));
        let fails_a_new_rule =
            node.as_ref().is_some_and(|node| test_node(&mut self.incidental, &self.pools, node));
        let stays = group == self.ledger.group_of(&id) && !fails_a_new_rule;
        let placed = node.as_ref().and_then(|node| self.place(node));
        match node {
            Some(node) => self.nodes.insert(id, node),
            None => self.nodes.remove(&id),
        };
        if stays {
            Vec::from_iter(placed.and_then(|(pool, event)| self.ledger.set_node(&pool, event, now)))
        } else {
            self.changes(now)
        }
    }

    pub(super) fn changes(&mut self, now: Timestamp) -> Vec<Event> {
        let before = self.rebuild();
        self.ledger.changes_since(&before, now)
    }

    /// Whether the job has a rule that no node has been tested against.
    fn learn_rules(&mut self, state: &JobState) -> bool {
        let known = (self.incidental.len(), self.labels_read.len());
        let groups = state.earlier.values().chain([&state.job]).flat_map(|job| job.groups.values());
        for placement in groups.map(|group| &group.placement).filter(|_| !self.pools.is_empty()) {
            let rules = placement.constraints.node_affinity.iter().flatten().chain(&placement.incidental);
            self.labels_read.extend(rules.map(|rule| &rule.key).chain(placement.requires.keys()).cloned());
            for rule in &placement.incidental {
                self.incidental.entry(rule.clone()).or_default();
            }
        }
        known != (self.incidental.len(), self.labels_read.len())
    }

    /// Works the ledger out afresh, and gives the one that it replaces.
    pub(super) fn rebuild(&mut self) -> Ledger {
        for state in self.jobs.values().cloned().collect::<Vec<_>>() {
            self.learn_rules(&state);
        }
        let existing = self.targets.iter().flat_map(|(id, groups)| {
            let exists =
                |group: &String| self.jobs.get(id).is_some_and(|state| state.job.groups.contains_key(group));
            groups.iter().filter(move |(group, _)| exists(group)).map(|(_, target)| target.clone())
        });
        let fresh = Ledger::new(existing, self.pools.names());
        let before = std::mem::replace(&mut self.ledger, fresh);
        for node in self.nodes.values() {
            test_node(&mut self.incidental, &self.pools, node);
            if let Some((pool, event)) = self.place(node) {
                self.ledger.insert_node(&pool, event);
            }
        }
        for (id, state) in &self.jobs {
            let tasks = self.tasks(id, state);
            self.ledger.insert_tasks(&origin(id), tasks);
        }
        self.ledger.keep_revisions_of(&before);
        before
    }

    fn place(&self, node: &Node) -> Option<(Name, NodeEvent)> {
        let (pool, group) = self.pools.place(&node.labels, &node.member)?;
        Some((pool, node.event(group, |key| self.labels_read.contains(key))))
    }

    fn tasks(&self, id: &JobId, state: &JobState) -> Vec<(Name, TaskEvent)> {
        let tasks = state.tasks().filter_map(|task| {
            let pool = self.pools.of_task(&with_rules(&task, |_| true), &self.ledger);
            let target = match self.targets.get(id).and_then(|groups| groups.get(task.group)) {
                Some(target) => target.clone(),
                None => unmanaged(
                    pool.as_ref()?,
                    &format!("{}/{}/{}", id.namespace, state.job.family, task.group),
                ),
            };
            let matters = |rule: &Requirement| {
                let failed_in = self.incidental.get(rule).zip(pool.as_ref());
                failed_in.is_some_and(|(pools, pool)| {
                    pools.contains(pool) || self.pools.groups_by(pool, &rule.key)
                })
            };
            let event = TaskEvent { resources: Some(self.resources(&task)), ..with_rules(&task, matters) };
            Some((target, in_pool(event, pool)))
        });
        tasks.collect()
    }

    /// A reserved core takes its share of the node's MHz. With no node yet, that of the fastest.
    fn resources(&self, Task { spec, event, .. }: &Task) -> Resources {
        let asked = &spec.placement.resources;
        let Some(cores) = asked.stated("cores") else { return asked.clone() };
        let own = event.node.as_ref().and_then(|node| self.nodes.get(node.as_str()));
        let fastest = || self.nodes.values().map(|node| node.mhz_per_core).fold(0.0, f64::max);
        let cpu = asked.get("cpu") + cores * own.map_or_else(fastest, |node| node.mhz_per_core);
        asked.iter().map(|(name, amount)| (name.clone(), amount)).chain([(legal_text("cpu"), cpu)]).collect()
    }
}

/// A task's event, with its constraints and those incidental requirements that matter.
fn with_rules(Task { spec, event, .. }: &Task, matters: impl Fn(&Requirement) -> bool) -> TaskEvent {
    let mut constraints = spec.placement.constraints.clone();
    require_all(&mut constraints, spec.placement.incidental.iter().filter(|rule| matters(rule)).cloned());
    if let Err(problem) = constraints.validate() {
        constraints =
            Constraints { unknown: vec![short_text(&problem.to_string())], ..Constraints::default() };
    }
    TaskEvent { constraints: Some(constraints.into()), ..event.clone() }
}

/// Records the requirements that a node fails, and says whether one is new to its pool. They are
/// never forgotten, or a group that cannot hold a task would be tried again once it had no nodes.
fn test_node(incidental: &mut HashMap<Requirement, HashSet<Name>>, pools: &Pools, node: &Node) -> bool {
    let Some((pool, _)) = pools.place(&node.labels, &node.member) else { return false };
    let mut is_new = false;
    for (rule, failed_in) in incidental.iter_mut().filter(|(_, failed_in)| !failed_in.contains(&pool)) {
        if !rule.matcher().matches(node.labels.get(&rule.key).map(Text::as_str)) {
            is_new |= failed_in.insert(pool.clone());
        }
    }
    is_new
}
