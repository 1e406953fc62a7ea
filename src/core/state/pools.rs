//! How records reach pools: nodes, pool policies and inventories, and the index of each pool's tasks.
//!
//! A pool's facts hang on the target of its name. Each group is a target too, whose tasks are its nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::inventories::Whole;
use super::{Effects, State, Target, TargetId, TaskChange};
use crate::core::input::{Accepted, Inventory, NodeEvent, NodeState, TaskEvent, TaskState};
use crate::core::name::{Name, Text};
use crate::core::policy::{Policy, PoolPolicy};
use crate::core::pool::{Class, Entry, GroupFacts, Moved, Node, Pool, TaskKey};
use crate::core::record::{Decision, Direction};
use crate::core::time::{Span, Timestamp};

impl State {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.targets.named(name)?.pool.as_deref()
    }

    /// Changes a pool, which is then due a decision.
    fn edit_pool<T: Default>(
        &mut self,
        name: &Name,
        effects: &mut Effects,
        change: impl FnOnce(&mut Pool) -> T,
    ) -> T {
        effects.pool_changed(name);
        self.hear_of(name, effects, |target| change(Arc::make_mut(target.pool.get_or_insert_default())))
    }

    /// Changes a pool's group, which is made if it is new.
    fn edit_group<T: Default>(
        &mut self,
        (pool, group): (&Name, &Name),
        effects: &mut Effects,
        change: impl FnOnce(&mut Target) -> T,
    ) -> T {
        let has_inventory = self.edit_pool(pool, effects, |pool| {
            pool.groups.insert(group.clone());
            pool.nodes_at.is_some()
        });
        let name = Name::of_group(pool, group);
        effects.changed(&name);
        self.hear_of(&name, effects, |target| {
            if target.group.is_none() {
                target.group = Some(GroupFacts::new(pool, group).into());
                target.counted |= has_inventory;
            }
            change(target)
        })
    }

    /// Tells a target's pool, if it has one, that something other than a task has changed.
    pub(super) fn follow(&mut self, id: TargetId, moved: Moved<'_>, effects: &mut Effects) {
        let now = self.clock;
        let Some(target) = self.targets.get(id) else { return };
        let own = target.group.as_ref().map(|group| &group.pool);
        let Some(pool) = own.or(target.declared_pool()).cloned() else { return };
        let is_scale_out =
            own.is_some() && matches!(moved, Moved::Command(command) if command.direction == Direction::Up);
        let mut has_moved = matches!(moved, Moved::Command(_));
        if let Some(target) = self.targets.get_mut(id) {
            let desired = target.desired();
            for node in
                target.group.iter_mut().flat_map(|group| group.follow(moved, desired, &target.tasks, now))
            {
                effects.node_changed(&pool, &node);
                has_moved = true;
            }
        }
        self.edit_pool(&pool, effects, |pool| {
            pool.note_stale();
            if has_moved {
                pool.note_change(now);
            }
            if is_scale_out {
                pool.note_scale_out();
            }
        });
    }

    pub(super) fn follow_decision(&mut self, id: TargetId, decision: &Decision, effects: &mut Effects) {
        match decision {
            Decision::Commanded(sent) if !sent.shadow => {
                self.follow(id, Moved::Command(&sent.command), effects)
            }
            Decision::Followed { .. } => self.follow(id, Moved::Otherwise, effects),
            _ => {}
        }
    }

    pub(super) fn apply_policy(
        &mut self,
        name: &Name,
        policy: Option<&Policy>,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let now = self.clock;
        let (service, pool) = match policy {
            Some(Policy::Service(policy)) => (Some(policy.clone()), None),
            Some(Policy::Pool(policy)) => (None, Some(policy.clone())),
            None => (None, None),
        };
        let Some(before) = self.hear_of(name, effects, |target| {
            (time >= target.policy_time).then(|| {
                target.policy_time = time;
                let before = (target.declared_pool().cloned(), target.entries());
                if service.is_some() || target.policy.is_some() {
                    target.set_policy(service, now);
                }
                before
            })
        }) else {
            return;
        };
        if pool.is_some() || self.pool(name).is_some() {
            self.set_pool_policy(name, pool, effects);
        }

        let Some(target) = self.targets.named(name) else { return };
        let ((left, entries_before), joined, entries) =
            (before, target.declared_pool().cloned(), target.entries());
        if let Some(pool) = left {
            self.edit_pool(&pool, effects, |pool| pool.services.remove(name));
        }
        if let Some(pool) = joined {
            self.edit_pool(&pool, effects, |pool| pool.services.insert(name.clone()));
        }
        // Tasks inherit from the policy, so their places in the index may have changed.
        if entries != entries_before {
            entries_before.iter().for_each(|(key, entry)| self.index(key, entry, -1, effects));
            entries.iter().for_each(|(key, entry)| self.index(key, entry, 1, effects));
        }
    }

    fn set_pool_policy(&mut self, name: &Name, policy: Option<Arc<PoolPolicy>>, effects: &mut Effects) {
        let now = self.clock;
        self.hear_of(name, effects, |target| {
            target.repace(now, |target| {
                Arc::make_mut(target.pool.get_or_insert_default()).set_policy(policy.clone())
            });
        });
        let mut groups = self.edit_pool(name, effects, |pool| pool.groups.clone());
        // Capacity comes from the policy.
        self.pool(name)
            .into_iter()
            .flat_map(Pool::nodes)
            .for_each(|node| effects.node_changed(name, &node.name));
        groups.extend(policy.iter().flat_map(|policy| &policy.groups).map(|group| group.name.clone()));
        for group in &groups {
            let policy = policy.clone().filter(|policy| policy.group(group).is_some());
            self.edit_group((name, group), effects, |target| {
                target.repace(now, |target| {
                    target.group.iter_mut().for_each(|facts| facts.set_policy(policy.clone()))
                });
            });
            self.follow_group((name, group), Moved::Otherwise, effects);
        }
        // A group that has neither a policy nor a node is forgotten, so that renaming does not add up.
        groups.retain(|group| {
            let target = self.targets.named(&Name::of_group(name, group));
            target.is_some_and(|target| target.is_managed() || target.size() > 0)
        });
        self.edit_pool(name, effects, |pool| pool.groups = groups);
    }

    fn follow_group(&mut self, (pool, group): (&Name, &Name), moved: Moved<'_>, effects: &mut Effects) {
        if let Some(id) = self.targets.id(&Name::of_group(pool, group)) {
            self.follow(id, moved, effects);
        }
    }

    /// Takes in news of one of a target's tasks.
    pub(super) fn apply_task(
        &mut self,
        owner: TargetId,
        news: &TaskEvent,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let now = self.clock;
        let pooled = self.targets.get(owner).filter(|target| target.uses_pools());
        let known_pool = || pooled?.tasks.get(&news.task)?.pool.as_ref();
        let pool = news.pool.as_ref().or_else(known_pool).or_else(|| pooled?.default_pool());
        let listed_at = pool.and_then(|pool| self.targets.named(pool)?.inventories.tasks_at);
        let change = self.hear(owner, effects, |target| target.task(news, time, listed_at, now));
        self.follow_task(owner, change, effects);
    }

    fn follow_task(&mut self, owner: TargetId, change: Option<TaskChange>, effects: &mut Effects) {
        let Some((change, target)) = change.zip(self.targets.get(owner).filter(|target| target.uses_pools()))
        else {
            return;
        };
        let before = change.before.as_ref().and_then(|task| Entry::of(target, task));
        let after = Entry::of(target, &change.after);
        if before == after {
            return;
        }
        let (key, now) = (TaskKey { target: target.name.clone(), task: change.name }, self.clock);
        if let Some(Entry { pool, work: Some(work), .. }) = &before
            && let Some(started) = work.started.filter(|_| work.shape.class != Class::Declared)
            && change.after.state >= Some(TaskState::Stopping)
        {
            self.edit_pool(pool, effects, |pool| pool.learn(&key.target, change.after.since - started, now));
        }
        before.iter().for_each(|entry| self.index(&key, entry, -1, effects));
        after.iter().for_each(|entry| self.index(&key, entry, 1, effects));
    }

    fn index(&mut self, key: &TaskKey, entry: &Entry, sign: i32, effects: &mut Effects) {
        let now = self.clock;
        self.edit_pool(&entry.pool, effects, |pool| {
            pool.count(key, entry, sign);
            pool.note_change(now);
        });
        entry.node.iter().for_each(|node| effects.node_changed(&entry.pool, node));
    }

    /// The group of the node that `news` is about, and the one that has it so far.
    fn groups_of(&self, pool: &Name, news: &NodeEvent) -> (Name, Option<Name>) {
        let facts = self.pool(pool);
        let is_known = |group: &&Name| {
            let tasks = self.targets.named(&Name::of_group(pool, group)).map(|target| &target.tasks);
            tasks.is_some_and(|tasks| {
                tasks.get(&news.node).is_some() || tasks.has_stopped(&news.node, self.clock)
            })
        };
        let listed = facts.and_then(|pool| pool.node(&news.node)).filter(|node| node.state.is_some());
        let known = listed.map(|node| &node.group).or_else(|| facts?.groups.iter().find(is_known)).cloned();
        let only = || match facts?.policy.as_ref()?.groups.as_slice() {
            [only] => Some(only.name.clone()),
            _ => None,
        };
        let group = news.group.clone().or_else(|| known.clone()).or_else(only);
        (group.unwrap_or_else(Node::unknown_group), known)
    }

    pub(super) fn apply_node(
        &mut self,
        pool: &Name,
        news: &NodeEvent,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let (now, (group, known)) = (self.clock, self.groups_of(pool, news));
        if let Some(known) = known.filter(|known| *known != group) {
            let tasks = self.targets.named(&Name::of_group(pool, &known)).map(|target| &target.tasks);
            if tasks.and_then(|tasks| tasks.get(&news.node)).is_none_or(|node| node.heard > time) {
                return;
            }
            self.omit_node((pool, &known), &news.node, time + Span::from_micros(1), effects);
        }
        let as_task = TaskEvent {
            task: news.node.clone(),
            state: Some(match news.state {
                NodeState::Starting => TaskState::Starting,
                NodeState::Ready => TaskState::Running,
                NodeState::Draining => TaskState::Stopping,
                NodeState::Gone => TaskState::Stopped,
            }),
            revision: news.revision,
            resources: news.resources.clone(),
            requires: news.labels.clone(),
            ..TaskEvent::default()
        };
        let omitted_at = self.pool(pool).and_then(|pool| pool.nodes_at);
        let change = self.edit_group((pool, &group), effects, |target| {
            let change = target.task(&as_task, time, omitted_at, now);
            target.counted |= !target.lost_input;
            change
        });
        self.follow_node((pool, &group), change, effects);
    }

    fn omit_node(&mut self, group: (&Name, &Name), node: &Text, time: Timestamp, effects: &mut Effects) {
        let now = self.clock;
        let change = self.edit_group(group, effects, |target| target.omit_task(node, time, now));
        self.follow_node(group, change, effects);
    }

    fn follow_node(
        &mut self,
        (pool, group): (&Name, &Name),
        change: Option<TaskChange>,
        effects: &mut Effects,
    ) {
        let Some(TaskChange { name, after, .. }) = change else { return };
        let now = self.clock;
        let is_news = self.edit_pool(pool, effects, |pool| {
            let is_elsewhere =
                pool.node(&name).is_some_and(|node| node.state.is_some() && node.group != *group);
            let is_news = !is_elsewhere && pool.set_node(&name, group, &after);
            if is_news {
                pool.note_change(now);
            }
            is_news
        });
        if is_news {
            effects.node_changed(pool, &name);
        }
        self.follow_group((pool, group), Moved::Node(&name), effects);
    }

    pub(super) fn apply_inventory(
        &mut self,
        accepted: &Accepted,
        inventory: &Inventory,
        effects: &mut Effects,
    ) {
        let (name, time) = (&accepted.target, accepted.time());
        let tasks = inventory.tasks.as_deref().unwrap_or_default();
        let subject = self.targets.named(name);
        let is_pool = subject.is_none_or(|target| target.policy.is_none())
            && (subject.is_some_and(|target| target.pool.is_some())
                || inventory.nodes.is_some()
                || tasks.iter().any(|news| news.target.as_ref().is_some_and(|owner| owner != name)));
        if is_pool && subject.is_none_or(|target| target.inventories.tasks_at.is_none()) {
            // Learning of tasks that were there all along is no rise in demand.
            self.edit_pool(name, effects, Pool::forget_history);
        }
        for news in inventory.nodes.iter().flatten().filter(|_| is_pool) {
            self.apply_node(name, news, time, effects);
        }
        for news in tasks {
            let owner = news.target.as_ref().filter(|_| is_pool).unwrap_or(name);
            let in_pool = (is_pool && news.pool.is_none())
                .then(|| TaskEvent { pool: Some(name.clone()), ..news.clone() });
            let id = self.targets.id_or_add(owner);
            self.apply_task(id, in_pool.as_ref().unwrap_or(news), time, effects);
            effects.changed(owner);
        }

        let whole = self
            .hear_of(name, effects, |target| target.inventories.add(inventory, accepted.stated_time, time));
        let Some(whole) = whole else { return };
        if whole.has_tasks {
            let members = self.pool(name).into_iter().flat_map(Pool::members).filter(|_| is_pool);
            for owner in members.chain([name]).cloned().collect::<BTreeSet<Name>>() {
                self.omit_unlisted(&owner, name, whole.time, effects);
            }
        }
        if whole.has_nodes && is_pool {
            self.omit_unlisted_nodes(name, whole, effects);
        }
        if is_pool {
            self.edit_pool(name, effects, Pool::note_stale);
        }
    }

    /// Applies the omissions of a whole inventory of `subject`, which is `owner` or its pool.
    fn omit_unlisted(&mut self, owner: &Name, subject: &Name, time: Timestamp, effects: &mut Effects) {
        let (id, now) = (self.targets.id_or_add(owner), self.clock);
        let Some(target) = self.targets.get(id) else { return };
        let covered =
            target.tasks.iter().filter(|(_, task)| owner == subject || target.pool_of(task) == Some(subject));
        let unlisted = covered.filter(|(_, task)| task.state.is_some() && task.heard < time);
        for task in unlisted.map(|(name, _)| name.clone()).collect::<Vec<Text>>() {
            let change = self.hear(id, effects, |target| target.omit_task(&task, time, now));
            self.follow_task(id, change, effects);
        }
        self.hear(id, effects, |target| (target.counted, target.lost_input) = (true, false));
        effects.changed(owner);
        self.follow(id, Moved::Otherwise, effects);
    }

    fn omit_unlisted_nodes(&mut self, pool: &Name, whole: Whole, effects: &mut Effects) {
        let groups = self.edit_pool(pool, effects, |pool| {
            pool.nodes_at = pool.nodes_at.max(Some(whole.time));
            pool.groups.clone()
        });
        for group in &groups {
            let unlisted: Vec<Text> = self.edit_group((pool, group), effects, |target| {
                (target.counted, target.lost_input) = (true, false);
                let unlisted =
                    target.tasks.iter().filter(|(_, node)| node.state.is_some() && node.heard < whole.time);
                unlisted.map(|(name, _)| name.clone()).collect()
            });
            unlisted.iter().for_each(|node| self.omit_node((pool, group), node, whole.time, effects));
            self.follow_group((pool, group), Moved::Otherwise, effects);
        }
    }
}
