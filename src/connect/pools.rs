//! Node pools, on any platform: which nodes and tasks are in one, and how a group is resized.
//!
//! The connector that drains a node also calls the hook that removes it, so that no machine goes
//! while it still has tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use itertools::Itertools;
use serde::Deserialize;

use super::commands::{Order, Setting, Written};
use super::hook::{Exec, Hook, Webhook};
use super::ledger::Ledger;
use super::{legal_name, one_line};
use crate::core::input::TaskEvent;
use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::time::{Span, Timestamp};

const DRAIN_WITHIN: Span = Span::minutes(10);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSettings {
    /// The labels that the pool's nodes have. `{}` takes every node.
    pub nodes: Labels,
    /// The label whose value is a node's group. Without it there is one group, `default`.
    pub group_label: Option<Text>,
    /// Whether it takes the waiting tasks that ask for no pool in particular.
    #[serde(default)]
    pub default: bool,
    pub drain_within: Option<Span>,
    pub exec: Option<Exec>,
    pub webhook: Option<Webhook>,
}

struct Pool {
    settings: PoolSettings,
    /// Without one the pool is only reported on, as for shadow mode.
    hook: Option<Hook>,
}

#[derive(Default)]
pub struct Pools(BTreeMap<Name, Pool>);

/// What a platform does to empty a node.
pub trait Drains: Sync {
    /// The target of the group that the node is in.
    fn group_of(&self, node: &Text) -> Option<Name>;

    /// Stops new tasks from landing on it.
    fn cordon(&self, node: &Text) -> impl Future<Output = Result<Cordoned>> + Send;

    /// Fails if it holds a task that must not move, or one that came after the decision.
    fn check(&self, node: &Text, decided: Timestamp) -> impl Future<Output = Result<()>> + Send;

    /// Ends once it is empty.
    fn drain(&self, node: &Text) -> impl Future<Output = Result<()>> + Send;

    fn uncordon(&self, node: &Text) -> impl Future<Output = Result<()>> + Send;
}

pub struct Cordoned {
    /// What the cloud calls it.
    pub machine: String,
    /// Someone else had cordoned it, so it stays so whatever happens.
    pub by_another: bool,
}

impl Pools {
    pub fn new(settings: BTreeMap<Name, PoolSettings>) -> Result<Self> {
        let pools = settings.into_iter().map(|(name, mut settings)| {
            let hook = match (settings.exec.take(), settings.webhook.take()) {
                (Some(_), Some(_)) => bail!("pool {name} has both `exec` and `webhook`"),
                (exec, webhook) => exec.map(Hook::try_from).or(webhook.map(Hook::try_from)).transpose(),
            };
            let hook = hook.with_context(|| format!("pool {name}"))?;
            Ok((name, Pool { settings, hook }))
        });
        pools.collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.keys().cloned()
    }

    /// The pool and the group of a node with these labels.
    pub fn place(&self, labels: &Labels) -> Option<(Name, Name)> {
        self.0.iter().filter(|(_, pool)| includes(labels, &pool.settings.nodes)).find_map(|(name, pool)| {
            let group = match &pool.settings.group_label {
                Some(label) => labels.get(label).filter(|value| !value.is_empty())?,
                None => "default",
            };
            Some((name.clone(), legal_name(group)))
        })
    }

    /// The pool that a task's node is in, or that it is waiting for.
    pub fn of_task(&self, task: &TaskEvent, nodes: &Ledger) -> Option<Name> {
        match &task.node {
            Some(node) => nodes.node(node).map(|(pool, _)| pool.clone()),
            None => self.awaited_by(task),
        }
    }

    fn awaited_by(&self, task: &TaskEvent) -> Option<Name> {
        let requires = task.requires.clone().unwrap_or_default();
        let allows = |nodes: &Labels| {
            nodes.iter().all(|(key, value)| requires.get(key).is_none_or(|wanted| wanted == value))
        };
        let asked_for = self.0.iter().find(|(_, pool)| includes(&requires, &pool.settings.nodes));
        let found = asked_for.or_else(|| {
            self.0.iter().find(|(_, pool)| pool.settings.default && allows(&pool.settings.nodes))
        });
        found.map(|(name, _)| name.clone())
    }

    /// Whether `name` is a pool's, or that of a group that one could have.
    pub fn has_name(&self, name: &Name) -> bool {
        self.0.contains_key(name) || self.of_group(name).is_some()
    }

    /// Whether `target` is a group of a pool that has a hook.
    pub fn owns(&self, target: &Name) -> bool {
        self.hook(target).is_some()
    }

    pub fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.hook(target)?.every
    }

    pub async fn observe(&self, target: &Name) -> Result<Option<Setting>> {
        self.hook(target).context("it is not opted in")?.observe(target).await
    }

    fn hook(&self, target: &Name) -> Option<&Hook> {
        self.of_group(target)?.hook.as_ref()
    }

    fn of_group(&self, target: &Name) -> Option<&Pool> {
        target.rmatch_indices('/').find_map(|(at, _)| self.0.get(&target[..at]))
    }

    /// Empties the nodes that the command names, and then calls the pool's hook. If either fails,
    /// the nodes take tasks again.
    pub async fn resize(&self, order: Order<'_>, platform: &impl Drains) -> Result<Written> {
        let mut cordoned = Vec::new();
        let outcome = self.drain_and_call(&order, platform, &mut cordoned).await;
        for node in cordoned.into_iter().filter(|_| outcome.is_err()) {
            if let Err(error) = platform.uncordon(node).await {
                tracing::warn!("{node} is left cordoned: {}", one_line(&error));
            }
        }
        outcome.map(|()| Written::Done)
    }

    async fn drain_and_call<'a>(
        &self,
        order: &Order<'a>,
        platform: &impl Drains,
        cordoned: &mut Vec<&'a Text>,
    ) -> Result<()> {
        let (command, mut machines) = (order.command, Vec::new());
        let Some(Pool { settings, hook: Some(hook) }) = self.of_group(&command.target) else {
            bail!("it is not opted in")
        };
        if let Some(count) = order.setting.map(|setting| setting.count).filter(|_| command.to < command.from)
        {
            // The cloud would choose the other nodes to remove, and none of them has been drained.
            ensure!(
                count <= command.from,
                "the group has {count} nodes, not the {} that were planned for",
                command.from
            );
        }
        for node in &command.remove {
            ensure!(
                platform.group_of(node).as_ref() == Some(&command.target),
                "{node} is not a node of this group"
            );
            let Cordoned { machine, by_another } =
                platform.cordon(node).await.with_context(|| format!("cannot cordon {node}"))?;
            machines.push(machine);
            cordoned.extend((!by_another).then_some(node));
        }
        for node in &command.remove {
            platform.check(node, command.time).await.with_context(|| format!("{node} must stay"))?;
        }
        let limit = settings.drain_within.unwrap_or(DRAIN_WITHIN);
        tokio::select! {
            biased;
            drained = try_join_all(command.remove.iter().map(|node| platform.drain(node))) => drained?,
            () = order.overtaken() => bail!("the nodes are needed again"),
            () = tokio::time::sleep(limit.into()) => bail!("the nodes were not empty after {limit}"),
        };
        hook.apply(command, &machines).await
    }
}

fn includes(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// The target for a pool's tasks that belong to none that was opted in.
pub fn unmanaged(pool: &Name, owner: &str) -> Name {
    legal_name(&format!("{pool}:{owner}"))
}

/// As many labels as an event may carry. Long names go first: they tend to be generated ones.
pub fn few_labels(labels: &Labels) -> Arc<Labels> {
    let kept = labels.iter().sorted_by_key(|(name, _)| name.len()).take(limits::LIST);
    Arc::new(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
}

#[cfg(test)]
pub mod tests {
    use serde_json::{from_value, json};

    use super::*;

    pub fn pools(settings: serde_json::Value) -> Pools {
        Pools::new(from_value(settings).unwrap()).unwrap()
    }

    #[test]
    fn a_waiting_task_goes_to_the_pool_that_it_asks_for_or_to_the_default() {
        let pools = pools(
            json!({"any": {"nodes": {"role": "any"}, "default": true}, "gpu": {"nodes": {"role": "gpu"}}}),
        );
        let awaited =
            |requires| pools.awaited_by(&from_value(json!({"task": "t", "requires": requires})).unwrap());
        assert_eq!(awaited(json!({"role": "gpu", "zone": "a"})).as_deref(), Some("gpu"));
        assert_eq!(awaited(json!({"zone": "a"})).as_deref(), Some("any"));
        assert_eq!(awaited(json!({"role": "db"})), None);
    }

    #[test]
    fn a_node_needs_the_labels_of_its_pool_and_a_group() {
        let pools = pools(json!({"batch": {"nodes": {"role": "batch"}, "group_label": "size"}}));
        let place = |labels| {
            pools.place(&from_value(labels).unwrap()).map(|(pool, group)| Name::of_group(&pool, &group))
        };
        assert_eq!(place(json!({"role": "batch", "size": "m5.large"})).as_deref(), Some("batch/m5_large"));
        assert_eq!(place(json!({"role": "batch"})), None);
        assert_eq!(place(json!({"role": "web", "size": "small"})), None);
    }
}
