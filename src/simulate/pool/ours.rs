//! The real core, told of tasks and nodes as a connector would tell it.

use super::cluster::{Cluster, Happening};
use super::workload::{Durations, Workload};
use super::{Controller, Order};
use crate::core::input::{Input, Inventory, NodeNews, TaskNews, TaskState};
use crate::core::name::Name;
use crate::core::policy::{Mode, Policy, PoolPolicy};
use crate::core::record::Command;
use crate::core::time::Timestamp;
use crate::simulate::driver::{Driver, numbered};

pub struct Core {
    driver: Driver,
    pool: Name,
    groups: Vec<Name>,
    /// The target that all tasks belong to.
    work: Name,
}

impl Core {
    pub fn new(policy: &PoolPolicy, workload: &Workload) -> Self {
        let (mut driver, pool, start) = (Driver::default(), policy.pool.clone(), workload.start);
        let mode = if policy.mode == Mode::Shadow { Mode::Active } else { policy.mode };
        driver.tell(
            &pool,
            Input::Policy(Some(Policy::Pool(PoolPolicy { mode, ..policy.clone() }.into()))),
            start,
        );
        let nothing = Inventory { tasks: Some(Vec::new()), nodes: Some(Vec::new()), ..Inventory::default() };
        driver.tell(&pool, Input::Inventory(nothing.into()), start);
        let groups: Vec<_> = workload.groups.iter().map(|group| Name::of_group(&pool, &group.name)).collect();
        for (target, group) in groups.iter().zip(&workload.groups) {
            driver.observed(target, group.initial, start);
        }
        let work = if pool.as_str() == "tasks" { "jobs" } else { "tasks" };
        Self { driver, pool, groups, work: work.parse().expect("a word is a valid name") }
    }

    /// The core's warnings.
    pub fn finish(self) -> Vec<String> {
        self.driver.into_warnings()
    }

    fn tell(&mut self, cluster: &Cluster<'_>, happening: Happening, now: Timestamp) {
        let workload = cluster.workload;
        let (task, state, node) = match happening {
            Happening::Waits { task } => (task, TaskState::Pending, None),
            Happening::Runs { task, node } => (task, TaskState::Running, Some(numbered('n', node))),
            Happening::Ends { task } => (task, TaskState::Stopped, None),
            Happening::Node { node, state } => {
                let group = Some(workload.groups[cluster.nodes[node].group].name.clone());
                let news = NodeNews {
                    node: numbered('n', node),
                    group,
                    state,
                    resources: None,
                    labels: None,
                    revision: None,
                };
                return self.driver.tell(&self.pool, Input::Node(news.into()), now);
            }
        };
        let job = &workload.jobs[task];
        let news = TaskNews {
            task: numbered('t', task),
            state: Some(state),
            pool: Some(self.pool.clone()),
            node,
            resources: Some(workload.named(&job.needs)),
            duration: (workload.durations == Durations::Declared).then_some(job.duration),
            movable: Some(false),
            ..TaskNews::default()
        };
        self.driver.tell(&self.work, Input::Task(news.into()), now);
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
