//! Node pools, on any platform: which nodes and tasks are in one, and how a group is resized.
//!
//! The connector that drains a node also has its machine deleted, so that no machine goes
//! while it still has tasks.

mod directory;
mod drain;
pub(crate) mod groups;
mod guard;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use itertools::Itertools;

use self::directory::{Changes, Directory};
use self::drain::Resizer;
pub(crate) use self::drain::{Drains, Mark, Member};
pub(crate) use self::settings::PoolSettings;
use super::commands::{Order, Setting, Written};
use super::health::Health;
use super::ledger::Ledger;
use super::legal_name;
use super::link::Resync;
use crate::core::constraints::{Operator, Requirement};
use crate::core::input::TaskEvent;
use crate::core::limits;
use crate::core::name::{Labels, Name, Text};
use crate::core::record::Command;
use crate::core::time::Span;

const DRAIN_WITHIN: Span = Span::minutes(10);
/// How long after its node registers a machine may be missing from its cloud's lists.
const LISTED_WITHIN: Span = Span::minutes(15);
const FIRST_LIST_WITHIN: Duration = Duration::from_secs(10);

struct Pool {
    /// The labels that its nodes have.
    nodes: Labels,
    group_label: Option<Text>,
    /// It takes the waiting tasks that ask for no pool in particular.
    is_default: bool,
    /// It has `nodes`, by which a task can ask for it.
    is_labelled: bool,
    drain_within: Span,
    /// Without them the pool is only reported on, as for shadow mode.
    groups: Option<Arc<Directory>>,
}

impl Pool {
    fn new(name: &Name, settings: PoolSettings, changes: &Arc<Changes>) -> Result<Self> {
        let directory =
            |back_end| Directory::new(name.clone(), back_end, settings.is_on_cloud(), changes.clone());
        Ok(Self {
            groups: settings.back_end()?.map(directory).map(Arc::new),
            is_default: settings.default || settings.nodes.is_none(),
            is_labelled: settings.nodes.is_some(),
            nodes: settings.nodes.unwrap_or_default(),
            group_label: settings.group_label,
            drain_within: settings.drain_within.unwrap_or(DRAIN_WITHIN),
        })
    }

    /// Its groups, where they say which machines are its nodes.
    fn cloud(&self) -> Option<&Directory> {
        self.groups.as_deref().filter(|groups| groups.is_complete)
    }

    fn group_by_labels(&self, labels: &Labels) -> Option<Name> {
        let group = match &self.group_label {
            Some(label) => labels.get(label).filter(|value| !value.is_empty())?,
            None => "default",
        };
        (self.cloud().is_none() && includes(labels, &self.nodes)).then(|| legal_name(group))
    }
}

/// The pools by name, and what tells of changes in their groups.
#[derive(Default)]
pub(crate) struct Pools(BTreeMap<Name, Pool>, Arc<Changes>);

impl Pools {
    pub(crate) fn new(settings: BTreeMap<Name, PoolSettings>) -> Result<Self> {
        let changes = Arc::default();
        let pools = settings.into_iter().map(|(name, settings)| {
            let pool = Pool::new(&name, settings, &changes).with_context(|| format!("pool {name}"))?;
            Ok((name, pool))
        });
        Ok(Self(pools.collect::<Result<_>>()?, changes))
    }

    /// Lists the pools' groups, and goes on doing so until this is dropped.
    pub(crate) async fn start(&self, health: &Health) {
        let first_lists = self.directories().filter_map(|directory| {
            let every = directory.back_end.poll_every()?;
            tokio::spawn(Directory::follow(Arc::downgrade(directory), every, health.clone()));
            Some(directory.refresh(health))
        });
        // A cloud that is slow to answer must not hold up the other targets.
        let _ = tokio::time::timeout(FIRST_LIST_WITHIN, join_all(first_lists)).await;
    }

    /// Ends when a group or a machine has come or gone, so that nodes must be placed afresh. It says
    /// whether all inventories are due too.
    pub(crate) async fn changed(&self) -> Option<Resync> {
        self.1.next().await
    }

    fn directories(&self) -> impl Iterator<Item = &Arc<Directory>> {
        self.0.values().filter_map(|pool| pool.groups.as_ref())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those whose nodes are known. One whose cloud has not answered yet would look empty.
    pub(crate) fn names(&self) -> impl Iterator<Item = Name> {
        let is_ready = |pool: &Pool| pool.groups.as_ref().is_none_or(|groups| groups.is_ready());
        self.0.iter().filter(move |(_, pool)| is_ready(pool)).map(|(name, _)| name.clone())
    }

    /// The targets of the groups that the back ends list, with or without a node.
    pub(crate) fn listed_groups(&self) -> Vec<Name> {
        self.directories().flat_map(|directory| directory.targets()).collect()
    }

    /// The pool and the group of a node. A cloud's word on its machine comes before its labels.
    pub(crate) fn place(&self, labels: &Labels, member: &Member) -> Option<(Name, Name)> {
        let by_machine =
            |(name, pool): (&Name, &Pool)| Some((name.clone(), pool.cloud()?.group_of(&member.machine)?));
        let by_labels = |(name, pool): (&Name, &Pool)| Some((name.clone(), pool.group_by_labels(labels)?));
        self.0.iter().find_map(by_machine).or_else(|| self.0.iter().find_map(by_labels))
    }

    /// Whether a cloud may yet list the machine of a node of this age, which is in no pool now.
    pub(crate) fn may_yet_list(&self, age: Span) -> bool {
        self.0.values().filter_map(Pool::cloud).any(|cloud| age < LISTED_WITHIN || !cloud.is_ready())
    }

    /// The target of the group that a node is in.
    pub(crate) fn group_of(&self, labels: &Labels, member: &Member) -> Option<Name> {
        self.place(labels, member).map(|(pool, group)| Name::of_group(&pool, &group))
    }

    /// Whether this is the label that tells the pool's groups apart.
    pub(crate) fn groups_by(&self, pool: &Name, label: &Text) -> bool {
        self.0.get(pool).is_some_and(|pool| pool.group_label.as_ref() == Some(label))
    }

    /// The labels that all the nodes of a group's pool have.
    pub(crate) fn labels_of(&self, group: &Name) -> Option<&Labels> {
        self.of_group(group).filter(|pool| pool.cloud().is_none()).map(|pool| &pool.nodes)
    }

    /// The pool that a task's node is in, or that it is waiting for.
    pub(crate) fn of_task(&self, task: &TaskEvent, nodes: &Ledger) -> Option<Name> {
        let pool_of = |node: &Text| nodes.node(node).map(|(pool, _)| pool.clone());
        match &task.node {
            Some(node) => pool_of(node),
            None => task.nominated.as_ref().and_then(pool_of).or_else(|| self.awaited_by(task)),
        }
    }

    fn awaited_by(&self, task: &TaskEvent) -> Option<Name> {
        let fits = |pool: &Pool, wanted: Fit| fit(task, &pool.nodes) >= wanted;
        let asked_for = self.0.iter().find(|(_, pool)| pool.is_labelled && fits(pool, Fit::AskedFor));
        let found =
            asked_for.or_else(|| self.0.iter().find(|(_, pool)| pool.is_default && fits(pool, Fit::Allowed)));
        found.map(|(name, _)| name.clone())
    }

    /// Whether `name` is a pool's, or that of a group that one could have.
    pub(crate) fn has_name(&self, name: &Name) -> bool {
        self.0.contains_key(name) || self.of_group(name).is_some()
    }

    /// Whether `target` is a group of a pool that can be resized.
    pub(crate) fn owns(&self, target: &Name) -> bool {
        self.groups(target).is_some()
    }

    pub(crate) fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.groups(target)?.back_end.poll_every()
    }

    pub(crate) fn remembered(&self, target: &Name) -> Option<Setting> {
        self.groups(target)?.remembered(target)
    }

    pub(crate) fn slowest_write(&self, target: &Name) -> Duration {
        self.of_group(target).map_or(Duration::ZERO, |pool| pool.drain_within.into())
    }

    pub(crate) async fn observe(&self, target: &Name) -> Result<Option<Setting>> {
        let group = self.groups(target).context("it is not opted in")?.read(target).await?;
        Ok(group.size.map(|count| Setting { count, version: None }))
    }

    fn groups(&self, target: &Name) -> Option<&Directory> {
        self.of_group(target)?.groups.as_deref()
    }

    fn of_group(&self, target: &Name) -> Option<&Pool> {
        target.rmatch_indices('/').find_map(|(at, _)| self.0.get(&target[..at]))
    }

    fn resizer<'a, P>(&'a self, target: &Name, platform: &'a P) -> Option<Resizer<'a, P>> {
        let pool = self.of_group(target)?;
        Some(Resizer { platform, groups: pool.groups.as_deref()?, drain_within: pool.drain_within })
    }

    pub(crate) async fn resize(&self, order: Order<'_>, platform: &impl Drains) -> Result<Written> {
        let resizer = self.resizer(&order.command.target, platform).context("it is not opted in")?;
        // Before any node is drained in vain.
        if resizer.groups.is_complete {
            let group = resizer.groups.read(&order.command.target).await?;
            if group.size != order.setting.map(|setting| setting.count) {
                return Ok(Written::Conflict);
            }
            group.admit(order.command)?;
        }
        resizer.resize(&order).await.map(|()| Written::Done)
    }

    /// As [`Platform::launch_failure`](super::commands::Platform::launch_failure), for any target.
    pub(crate) async fn launch_failure(
        &self,
        order: &Command,
        platform: &impl Drains,
    ) -> Result<Option<String>> {
        match self.resizer(&order.target, platform) {
            Some(resizer) => resizer.withdraw_failed(order).await,
            None => Ok(None),
        }
    }

    /// Uncordons the nodes that an interrupted command left. Any other target than a group has none.
    pub(crate) async fn recover(
        &self,
        target: &Name,
        size: Option<u32>,
        platform: &impl Drains,
    ) -> Result<()> {
        match self.resizer(target, platform) {
            Some(resizer) => resizer.undo_abandoned(target, size).await,
            None => Ok(()),
        }
    }
}

/// What a task's rules say of the labels that make up a pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    RuledOut,
    Allowed,
    AskedFor,
}

fn fit(task: &TaskEvent, pool_labels: &Labels) -> Fit {
    let selector = task.requires.iter().flat_map(|labels| labels.iter());
    let selector: Vec<_> =
        selector.map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect();
    let fit_of_term = |term: &[Requirement]| {
        let fit_of_label = |(key, value): (&Text, &Text)| {
            let mut rules = selector.iter().chain(term).filter(|rule| rule.key == *key);
            if !rules.clone().all(|rule| rule.matcher().matches(Some(value))) {
                Fit::RuledOut
            } else if rules.any(|rule| rule.operator != Operator::NotIn) {
                Fit::AskedFor
            } else {
                Fit::Allowed
            }
        };
        pool_labels.iter().map(fit_of_label).min().unwrap_or(Fit::AskedFor)
    };
    let terms = task.constraints.iter().flat_map(|constraints| &constraints.node_affinity);
    terms.map(|term| fit_of_term(term)).max().unwrap_or_else(|| fit_of_term(&[]))
}

/// Whether a waiting task's rules ask for nodes with these labels. Any task does where there are none.
pub(crate) fn asks_for(task: &TaskEvent, labels: &Labels) -> bool {
    fit(task, labels) == Fit::AskedFor
}

pub(crate) fn includes(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// The target for a pool's tasks that belong to none that was opted in.
pub(crate) fn unmanaged(pool: &Name, owner: &str) -> Name {
    legal_name(&format!("{pool}:{owner}"))
}

/// As many labels as an event may carry: first those that a task's rules read, and then those with
/// short names, since long ones tend to be generated.
pub(crate) fn few_labels(labels: &Labels, is_read: impl Fn(&Text) -> bool) -> Arc<Labels> {
    let kept = labels.iter().sorted_by_key(|(name, _)| (!is_read(name), name.len())).take(limits::LIST);
    Arc::new(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// A task's event with its pool. One that is in none leaves out what only a pool reads.
pub(crate) fn in_pool(event: TaskEvent, pool: Option<Name>) -> TaskEvent {
    if pool.is_some() {
        return TaskEvent { pool, ..event };
    }
    TaskEvent {
        constraints: None,
        disruption_budgets: None,
        owner: None,
        pinned_by: None,
        expendable: None,
        ..event
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{from_value, json};

    use super::*;

    pub(crate) fn pools(settings: serde_json::Value) -> Pools {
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

        let awaited = |operator, values: &[&str]| {
            let terms = json!([[{"key": "role", "operator": operator, "values": values}]]);
            pools.awaited_by(
                &from_value(json!({"task": "t", "constraints": {"node_affinity": terms}})).unwrap(),
            )
        };
        assert_eq!(awaited("In", &["db", "gpu"]).as_deref(), Some("gpu"));
        assert_eq!(awaited("NotIn", &["db"]).as_deref(), Some("any"));
        assert_eq!(awaited("NotIn", &["any"]), None);
    }

    #[test]
    fn a_node_needs_the_labels_of_its_pool_and_a_group() {
        let pools = pools(json!({"batch": {"nodes": {"role": "batch"}, "group_label": "size"}}));
        let member = Member {
            node: Text::default(),
            machine: String::new(),
            is_reporting: true,
            kept_by: None,
            mark: None,
        };
        let place = |labels| pools.group_of(&from_value(labels).unwrap(), &member);
        assert_eq!(place(json!({"role": "batch", "size": "m5.large"})).as_deref(), Some("batch/m5_large"));
        assert_eq!(place(json!({"role": "batch"})), None);
        assert_eq!(place(json!({"role": "web", "size": "small"})), None);
    }
}
