//! How records reach pools: nodes, pool policies and inventories, and the index of each pool's tasks.
//!
//! A pool is part of the target of its name, and each group part of the target `<pool>/<group>`.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::inventories::Whole;
use super::pool::{Entry, Moved, Node, NodeGroup, Pool, TaskKey};
use super::{Effects, State, Target, TargetId, TaskChange};
use crate::core::input::{Accepted, Inventory, NodeEvent, TaskEvent, TaskState};
use crate::core::name::{Name, Text};
use crate::core::policy::{Policy, PoolPolicy};
use crate::core::record::pool::Class;
use crate::core::record::{Decision, Direction};
use crate::core::time::{Span, Timestamp};

impl State {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.targets.named(name)?.pool.as_deref()
    }

    /// Changes a pool, which is then due a decision.
    pub(super) fn edit_pool<T: Default>(
        &mut self,
        name: &Name,
        effects: &mut Effects,
        change: impl FnOnce(&mut Pool) -> T,
    ) -> T {
        effects.pool_changed(name);
        self.edit_named(name, effects, |target| change(Arc::make_mut(target.pool.get_or_insert_default())))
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
        self.edit_named(&name, effects, |target| {
            if target.group.is_none() {
                target.group = Some(NodeGroup::new(pool, group).into());
                target.scaling.counted |= has_inventory;
            }
            change(target)
        })
    }

    /// Tells a target's pool, if it has one, that something other than a task has changed.
    pub(super) fn notify_pool(&mut self, id: TargetId, moved: Moved<'_>, effects: &mut Effects) {
        let now = self.clock;
        let Some(target) = self.targets.get(id) else { return };
        let own = target.group.as_ref().map(|group| &group.pool);
        let Some(pool) = own.or(target.service.declared_pool()).cloned() else { return };
        let is_scale_out =
            own.is_some() && matches!(moved, Moved::Command(command) if command.direction == Direction::Up);
        let mut has_moved = matches!(moved, Moved::Command(_));
        // This share of the pool must end before the pool is edited, or that would copy it.
        if let Some(nodes) = own.map(|_| self.targets.named(&pool).and_then(|pool| pool.pool.clone()))
            && let Some(target) = self.targets.get_mut(id)
        {
            let (desired, nodes) = (target.desired(), nodes.unwrap_or_default());
            for node in target.group.iter_mut().flat_map(|group| group.follow(moved, desired, &nodes, now)) {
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

    pub(super) fn notify_pool_of_decision(
        &mut self,
        id: TargetId,
        decision: &Decision,
        effects: &mut Effects,
    ) {
        match decision {
            Decision::Commanded(sent) if !sent.shadow => {
                self.notify_pool(id, Moved::Command(&sent.command), effects)
            }
            Decision::Followed { .. } => self.notify_pool(id, Moved::Otherwise, effects),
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
        let Some(before) = self.edit_named(name, effects, |target| {
            (time >= target.policy_time).then(|| {
                target.policy_time = time;
                let before = (target.service.declared_pool().cloned(), target.entries());
                if service.is_some() || target.service.policy.is_some() {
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
            (before, target.service.declared_pool().cloned(), target.entries());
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
        self.edit_named(name, effects, |target| {
            target.change_policy(now, |target| {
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
                target.change_policy(now, |target| {
                    target.group.iter_mut().for_each(|facts| facts.set_policy(policy.clone()))
                });
            });
            self.notify_pool_of_group((name, group), Moved::Otherwise, effects);
        }
        // A group that has neither a policy nor a node is forgotten, so that renaming does not add up.
        groups.retain(|group| {
            let target = self.targets.named(&Name::of_group(name, group));
            target.is_some_and(|target| target.is_managed() || target.size() > 0)
        });
        self.edit_pool(name, effects, |pool| pool.groups = groups);
    }

    fn notify_pool_of_group(
        &mut self,
        (pool, group): (&Name, &Name),
        moved: Moved<'_>,
        effects: &mut Effects,
    ) {
        if let Some(id) = self.targets.id(&Name::of_group(pool, group)) {
            self.notify_pool(id, moved, effects);
        }
    }

    /// Takes in an event about one of a target's tasks.
    pub(super) fn apply_task(
        &mut self,
        owner: TargetId,
        event: &TaskEvent,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let now = self.clock;
        let pooled = self.targets.get(owner).filter(|target| target.service.uses_pools());
        let known_pool = || pooled?.service.tasks.get(&event.task)?.pool.as_ref();
        let pool = event.pool.as_ref().or_else(known_pool).or_else(|| pooled?.service.default_pool());
        let listed_at = pool.and_then(|pool| self.targets.named(pool)?.inventories.tasks_at);
        let budgets = event.disruption_budgets.as_deref().unwrap_or_default();
        let pool_of_budgets = pool.filter(|_| !budgets.is_empty()).cloned();
        let change =
            self.edit_target(owner, effects, |target| target.apply_task(event, time, listed_at, now));
        self.reindex_task(owner, change, effects);
        if let Some(name) = pool_of_budgets.filter(|name| self.pool(name).is_some()) {
            self.edit_pool(&name, effects, |pool| {
                for budget in budgets {
                    if pool.disruption_budgets.state(budget, time) {
                        pool.note_change(now);
                    }
                }
            });
        }
    }

    pub(super) fn reindex_task(
        &mut self,
        owner: TargetId,
        change: Option<TaskChange>,
        effects: &mut Effects,
    ) {
        let Some((change, target)) =
            change.zip(self.targets.get(owner).filter(|target| target.service.uses_pools()))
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
            let (owner, span) = (work.standing().owner.as_ref(), change.after.since - started);
            self.edit_pool(pool, effects, |pool| pool.learn(&key.target, owner, span, now));
        }
        before.iter().for_each(|entry| self.index(&key, entry, -1, effects));
        after.iter().for_each(|entry| self.index(&key, entry, 1, effects));
        // Only now, so that a budget outlasts a change to its only task.
        if let Some(Entry { pool, work: Some(work), .. }) = &before {
            for name in work.standing().budgets() {
                self.edit_pool(pool, effects, |pool| pool.disruption_budgets.release(name));
            }
        }
    }

    pub(super) fn index(&mut self, key: &TaskKey, entry: &Entry, sign: i32, effects: &mut Effects) {
        let now = self.clock;
        self.edit_pool(&entry.pool, effects, |pool| {
            pool.note_change(now);
            pool.count(key, entry, sign);
        });
        entry.node.iter().for_each(|node| effects.node_changed(&entry.pool, node));
    }

    /// A pool's group, by its name within the pool.
    pub fn group(&self, pool: &Name, group: &Name) -> Option<&NodeGroup> {
        self.targets.named(&Name::of_group(pool, group))?.group.as_deref()
    }

    /// What is known of a node as a member of `group`, even if an inventory has left it out.
    fn known_node(&self, (pool, group): (&Name, &Name), node: &Text) -> Option<&Node> {
        self.pool(pool)?.node_in(group, node).or_else(|| self.group(pool, group)?.omitted.get(node))
    }

    fn has_gone(&self, (pool, group): (&Name, &Name), node: &Text) -> bool {
        self.group(pool, group).is_some_and(|group| group.gone.contains(node, self.clock))
    }

    /// The group of the node that `event` is about, and the one that has it so far.
    fn groups_of(&self, name: &Name, event: &NodeEvent) -> (Name, Option<Name>) {
        let pool = self.pool(name);
        let remembers = |group: &&Name| {
            self.known_node((name, group), &event.node).is_some() || self.has_gone((name, group), &event.node)
        };
        let listed = pool.and_then(|pool| pool.node(&event.node)).filter(|node| node.state.is_some());
        let known = listed.map(|node| &node.group).or_else(|| pool?.groups.iter().find(remembers)).cloned();
        let only = || match pool?.policy.as_ref()?.groups.as_slice() {
            [only] => Some(only.name.clone()),
            _ => None,
        };
        let group = event.group.clone().or_else(|| known.clone()).or_else(only);
        (group.unwrap_or_else(Node::unknown_group), known)
    }

    pub(super) fn apply_node(
        &mut self,
        pool: &Name,
        event: &NodeEvent,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let (group, known) = self.groups_of(pool, event);
        if let Some(known) = known.filter(|known| *known != group) {
            if self.known_node((pool, &known), &event.node).is_none_or(|node| node.heard > time) {
                return;
            }
            self.omit_node((pool, &known), &event.node, time + Span::from_micros(1), effects);
        }
        let key = (pool, &group);
        let before = self.known_node(key, &event.node).map(Node::as_reported);
        let is_too_old =
            self.group(pool, &group).is_some_and(|it| it.gone.may_have_forgotten(time, self.clock));
        if before.is_some() || !self.has_gone(key, &event.node) && !is_too_old {
            let mut after = before.clone().unwrap_or_else(|| Node::new(&event.node, &group));
            after.apply(event, time, self.pool(pool).and_then(|pool| pool.nodes_at).unwrap_or_default());
            if before.as_ref() != Some(&after) {
                self.edit_group(key, effects, {
                    let (after, now) = (&after, self.clock);
                    move |target| {
                        target
                            .group
                            .iter_mut()
                            .for_each(|group| group.likeness.observe(before.as_ref(), after));
                        target.count_node(before.and_then(|node| node.counted_state()), after, now);
                        target.scaling.note_event();
                    }
                });
                return self.store_node(pool, after, effects);
            }
        }
        self.edit_group(key, effects, |target| target.scaling.note_event());
    }

    /// Takes out a node that an inventory at `time` did not list, unless it was heard of since.
    fn omit_node(
        &mut self,
        (pool, group): (&Name, &Name),
        node: &Text,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let listed = self.pool(pool).and_then(|pool| pool.node_in(group, node));
        let Some(mut node) = listed.filter(|node| node.heard < time).map(Node::as_reported) else { return };
        let (before, now) = (node.counted_state(), self.clock);
        node.enter(None, time);
        self.edit_group((pool, group), effects, |target| {
            target.group.iter_mut().for_each(|group| group.likeness.observe(None, &node));
            target.count_node(before, &node, now);
        });
        self.store_node(pool, node, effects);
    }

    /// Puts a node that its group has counted into the pool.
    fn store_node(&mut self, pool: &Name, node: Node, effects: &mut Effects) {
        let (name, group, now) = (node.name.clone(), node.group.clone(), self.clock);
        let is_different = self.edit_pool(pool, effects, |pool| {
            let is_different = pool.set_node(node);
            if is_different {
                pool.note_change(now);
            }
            is_different
        });
        if is_different {
            effects.node_changed(pool, &name);
        }
        self.notify_pool_of_group((pool, &group), Moved::Node(&name), effects);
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
        let is_pool = subject.is_none_or(|target| target.service.policy.is_none())
            && (subject.is_some_and(|target| target.pool.is_some())
                || inventory.nodes.is_some()
                || tasks.iter().any(|event| event.target.as_ref().is_some_and(|owner| owner != name)));
        if is_pool && subject.is_none_or(|target| target.inventories.tasks_at.is_none()) {
            // Learning of tasks that were there all along is no rise in demand.
            self.edit_pool(name, effects, Pool::forget_history);
        }
        for event in inventory.nodes.iter().flatten().filter(|_| is_pool) {
            self.apply_node(name, event, time, effects);
        }
        for event in tasks {
            let owner = event.target.as_ref().filter(|_| is_pool).unwrap_or(name);
            let in_pool = (is_pool && event.pool.is_none())
                .then(|| TaskEvent { pool: Some(name.clone()), ..event.clone() });
            let id = self.targets.id_or_add(owner);
            self.apply_task(id, in_pool.as_ref().unwrap_or(event), time, effects);
            effects.changed(owner);
        }

        let whole = self.edit_named(name, effects, |target| {
            target.inventories.add(inventory, accepted.stated_time, time)
        });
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
    pub(super) fn omit_unlisted(
        &mut self,
        owner: &Name,
        subject: &Name,
        time: Timestamp,
        effects: &mut Effects,
    ) {
        let (id, now) = (self.targets.id_or_add(owner), self.clock);
        let Some(target) = self.targets.get(id) else { return };
        let covered = target
            .service
            .tasks
            .iter()
            .filter(|(_, task)| owner == subject || target.service.pool_of(task) == Some(subject));
        let unlisted = covered.filter(|(_, task)| task.can_be_omitted(time));
        for task in unlisted.map(|(name, _)| name.clone()).collect::<Vec<Text>>() {
            let change = self.edit_target(id, effects, |target| target.omit_task(&task, time, now));
            self.reindex_task(id, change, effects);
        }
        self.edit_target(id, effects, |target| target.scaling.note_inventory());
        effects.changed(owner);
        self.notify_pool(id, Moved::Otherwise, effects);
    }

    fn omit_unlisted_nodes(&mut self, pool: &Name, whole: Whole, effects: &mut Effects) {
        let groups = self.edit_pool(pool, effects, |pool| {
            pool.nodes_at = pool.nodes_at.max(Some(whole.time));
            pool.groups.clone()
        });
        let nodes = self.pool(pool).into_iter().flat_map(Pool::nodes);
        let unlisted = nodes.filter(|node| node.state.is_some() && node.heard < whole.time);
        let unlisted = unlisted.map(|node| (node.group.clone(), node.name.clone())).into_group_map();
        for group in &groups {
            self.edit_group((pool, group), effects, |target| target.scaling.note_inventory());
            for node in unlisted.get(group).into_iter().flatten() {
                self.omit_node((pool, group), node, whole.time, effects);
            }
            self.notify_pool_of_group((pool, group), Moved::Otherwise, effects);
        }
    }
}
