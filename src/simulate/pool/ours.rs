//! The real core, told of tasks and nodes as a connector would tell it.

use std::collections::BTreeMap;

use serde_json::json;

use super::cluster::{Cluster, Happening};
use super::workload::{Role, Task, Workload};
use super::{Controller, Order};
use crate::core::input::{Input, Inventory, NodeEvent, TaskEvent, TaskState};
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::policy::{Mode, Policy, PoolPolicy};
use crate::core::record::Command;
use crate::core::time::{Span, Timestamp};
use crate::simulate::driver::{Driver, numbered};

pub(crate) struct Core {
    driver: Driver,
    pool: Name,
    groups: Vec<Name>,
    /// The live tasks. One that is moved gets a new name, as on a real platform.
    names: BTreeMap<usize, Text>,
    named: usize,
    /// The live tasks of each service that declares its demand.
    declared: BTreeMap<Name, u32>,
}

impl Core {
    /// `startup` takes the place of what the policy says.
    pub(crate) fn new(policy: &PoolPolicy, workload: &Workload, startup: Option<Span>) -> Self {
        let (mut driver, pool, start) = (Driver::default(), policy.pool.clone(), workload.start);
        let mode = if policy.mode == Mode::Shadow { Mode::Active } else { policy.mode };
        let mut policy = PoolPolicy { mode, ..policy.clone() };
        policy.groups.iter_mut().for_each(|group| group.startup = startup.or(group.startup));
        driver.tell(&pool, Input::Policy(Some(Policy::Pool(policy.into()))), start);
        let nothing = Inventory { tasks: Some(Vec::new()), nodes: Some(Vec::new()), ..Inventory::default() };
        driver.tell(&pool, Input::Inventory(nothing.into()), start);
        let groups: Vec<_> = workload.groups.iter().map(|group| Name::of_group(&pool, &group.name)).collect();
        for (target, group) in groups.iter().zip(&workload.groups) {
            driver.observed(target, group.initial, start);
        }
        Self { driver, pool, groups, names: BTreeMap::new(), named: 0, declared: BTreeMap::new() }
    }

    /// The core's warnings.
    pub(crate) fn finish(self) -> Vec<String> {
        self.driver.into_warnings()
    }

    fn tell(&mut self, cluster: &Cluster<'_>, happening: Happening, now: Timestamp) {
        let (index, state, node) = match happening {
            Happening::Waits { task } => (task, TaskState::Pending, None),
            Happening::Runs { task, node } => (task, TaskState::Running, Some(numbered('n', node))),
            Happening::Ends { task } => (task, TaskState::Stopped, None),
            Happening::Node { node, state } => {
                let group = Some(cluster.workload.groups[cluster.nodes[node].group].name.clone());
                let news = NodeEvent { group, ..NodeEvent::new(numbered('n', node), state) };
                return self.driver.tell(&self.pool, Input::Node(news.into()), now);
            }
        };
        let task = &cluster.workload.jobs[index].task;
        let known = self.names.remove(&index);
        let change = i32::from(state.is_live()) - i32::from(known.is_some());
        let name = known.unwrap_or_else(|| numbered('t', self.named));
        self.named += 1;
        self.names.extend(state.is_live().then(|| (index, name.clone())));
        if task.role == (Role::Service { declared: true }) && change != 0 {
            self.declare(task, change, now);
        }
        let news = TaskEvent {
            task: name,
            state: Some(state),
            pool: Some(self.pool.clone()),
            node,
            resources: Some(task.resources.clone()),
            requires: task.requires.clone(),
            duration: if let Role::Batch { stated } = task.role { stated } else { None },
            movable: Some(cluster.workload.jobs[index].is_movable()),
            ..TaskEvent::default()
        };
        self.driver.tell(&task.target, Input::Task(news.into()), now);
    }

    /// The service's count is given, so its policy only says what its tasks need.
    fn declare(&mut self, task: &Task, change: i32, now: Timestamp) {
        let count = self.declared.entry(task.target.clone()).or_insert_with(|| {
            let policy = json!({
                "service": task.target, "min": 0, "max": limits::COUNT, "mode": "shadow",
                "pool": self.pool, "resources": task.resources, "requires": task.requires,
            });
            self.driver.tell(&task.target, Input::Policy(Policy::from_value(&policy).ok()), now);
            0
        });
        *count = count.saturating_add_signed(change);
        self.driver.observed(&task.target, *count, now);
    }

    fn order(&self, command: Command) -> Option<Order> {
        let group = self.groups.iter().position(|target| *target == command.target)?;
        let remove = command.remove.iter().filter_map(|node| node.strip_prefix('n')?.parse().ok()).collect();
        Some(Order { group, to: command.to, remove, reason: command.reason.text })
    }
}

impl Controller for Core {
    fn wakes_at(&self) -> Timestamp {
        self.driver.wakes_at()
    }

    fn act(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) -> Vec<Order> {
        news.iter().for_each(|happening| self.tell(cluster, *happening, now));
        self.driver.decide(now).into_iter().filter_map(|command| self.order(command)).collect()
    }
}
