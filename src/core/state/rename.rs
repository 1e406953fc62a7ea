//! Renaming a service, or a pool with its groups. The target keeps its id and all that is known
//! of it, so a rename changes no decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pool::{Moved, Pool};
use super::{Effects, MovedCooldown, State, Target, TargetId};
use crate::core::input::Accepted;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

impl State {
    /// Each target that a rename moves, with its new name: the subject's, and then its groups.
    fn moves(&self, from: &Name, to: &Name) -> Vec<(Name, Name)> {
        let groups = self.pool(from).into_iter().flat_map(|pool| &pool.groups);
        let groups = groups.map(|group| (Name::of_group(from, group), Name::of_group(to, group)));
        [(from.clone(), to.clone())].into_iter().chain(groups).collect()
    }

    pub(super) fn check_rename(&self, accepted: &Accepted, to: &Name) -> Result<(), String> {
        let (from, now) = (&accepted.target, self.clock.max(accepted.message.received));
        if let Some(present) = self.forwards.resolve(from, now) {
            return Err(format!("{from} has already been renamed to {present}"));
        }
        let Some(target) = self.targets.named(from).filter(|target| target.is_managed()) else {
            return Err(format!("{from} has no policy, so there is nothing to rename"));
        };
        if let Some(group) = &target.group {
            return Err(format!("{from} is a group of the pool {}, whose policy names it", group.pool));
        }
        if accepted.time() < target.policy_time {
            return Err(format!("the policy of {from} is newer than this rename"));
        }
        for (old, new) in self.moves(from, to) {
            new.parse::<Name>().map_err(|cause| format!("the group {old} cannot be renamed: {cause}"))?;
            let Some(holder) = self.targets.named(&new) else { continue };
            if holder.is_managed() {
                return Err(format!("{new} has a policy: delete it first, or choose another name"));
            }
            let has_nodes = holder.pool.as_ref().is_some_and(|pool| !pool.is_empty())
                || holder.group.as_ref().is_some_and(|group| group.counts().live() > 0);
            if has_nodes {
                return Err(format!(
                    "{new} is in use by a pool's nodes, tasks or services: choose another name"
                ));
            }
            if holder.overrides.active(now).is_some() || holder.overrides.planned(now).next().is_some() {
                return Err(format!("{new} has an override or a pause: delete {new} first"));
            }
        }
        Ok(())
    }

    /// The state may be an excerpt that lacks the target, so this assumes nothing that was checked.
    pub(super) fn rename(&mut self, from: &Name, to: &Name, time: Timestamp, effects: &mut Effects) {
        let (moves, is_pool) = (self.moves(from, to), self.pool(from).is_some());
        self.note_pool_rows(from, effects);
        self.index_tasks_of(to, -1, effects);
        let pools = self.pools_of(from);
        // Tasks are indexed under the names of their target and their pool.
        self.index_tasks_of(from, -1, effects);
        let displaced: Vec<_> =
            moves.iter().map(|(old, new)| self.move_target(old, new, time, effects)).collect();
        if is_pool {
            self.rename_pool_in_others(from, to, effects);
        }
        let present = |pool: &Name| if pool == from { to.clone() } else { pool.clone() };
        for name in pools.keys() {
            self.edit_pool(&present(name), effects, |pool| rename_member(pool, from, to));
        }
        self.index_tasks_of(to, 1, effects);
        for (name, before) in &pools {
            self.edit_pool(&present(name), effects, |pool| restore_recent_past(pool, before));
        }

        for ((old, new), displaced) in moves.iter().zip(displaced) {
            let id = self.targets.id_or_add(new);
            if let Some(displaced) = displaced {
                self.adopt_reports(id, &displaced, effects);
            }
            self.notify_pool(id, Moved::Otherwise, effects);
            self.forwards.start(old, new, self.clock);
            // What is left under the old name keeps an older policy, sent again, from bringing it back.
            self.edit_named(old, effects, |left| left.policy_time = time);
            self.delete(old, time, effects);
        }
        self.note_pool_rows(to, effects);
    }

    fn index_tasks_of(&mut self, name: &Name, sign: i32, effects: &mut Effects) {
        for (key, entry) in self.targets.named(name).map(Target::entries).unwrap_or_default() {
            self.index(&key, &entry, sign, effects);
        }
    }

    /// The pools that know a service, as they are now.
    fn pools_of(&self, service: &Name) -> BTreeMap<Name, Arc<Pool>> {
        let knows = |pool: &&Arc<Pool>| pool.services.contains(service) || pool.members.contains_key(service);
        let pools = self.targets.iter().filter_map(|(_, target)| {
            Some((target.name.clone(), target.pool.as_ref().filter(knows)?.clone()))
        });
        pools.collect()
    }

    fn note_pool_rows(&self, name: &Name, effects: &mut Effects) {
        if let Some(pool) = self.pool(name) {
            effects.pool_changed(name);
            pool.nodes().for_each(|node| effects.node_changed(name, &node.name));
        }
    }

    /// Returns what had the new name.
    fn move_target(
        &mut self,
        old: &Name,
        new: &Name,
        time: Timestamp,
        effects: &mut Effects,
    ) -> Option<Arc<Target>> {
        let (id, displaced) = self.targets.rename(old, new);
        let now = self.clock;
        let cooldowns = self.edit_target(id, effects, |target| {
            target.take_name(old, new);
            target.policy_time = target.policy_time.max(time);
            // Connectors drop a command below the last generation that they handled under a name.
            let floor = displaced.as_ref().map_or(0, |displaced| displaced.scaling.generation);
            target.scaling.generation = target.scaling.generation.max(floor);
            target.scaling.cooldowns.clone()
        });
        effects.resettled(new);
        if let Some(changes) = &mut effects.changes {
            let moved = |cooldown| MovedCooldown { from: old.clone(), to: new.clone(), time: now, cooldown };
            changes.moved_cooldowns.extend(cooldowns.into_iter().map(moved));
        }
        displaced
    }

    /// Follows a pool's rename in its groups, and in the policies and tasks that name it.
    fn rename_pool_in_others(&mut self, from: &Name, to: &Name, effects: &mut Effects) {
        let policy = self.pool(to).and_then(|pool| pool.policy.clone());
        let is_affected = |target: &Target| {
            let tasks = target.service.tasks.iter().take_while(|_| target.service.names_pools);
            let mut named =
                tasks.filter_map(|(_, task)| task.pool.as_ref()).chain(target.service.default_pool());
            target.group.as_ref().is_some_and(|group| group.pool == *from) || named.any(|pool| pool == from)
        };
        let affected = self.targets.iter().filter(|(_, target)| is_affected(target));
        for (id, name) in affected.map(|(id, target)| (id, target.name.clone())).collect::<Vec<_>>() {
            effects.resettled(&name);
            effects.touched.push(id);
            let Some(target) = self.targets.get_mut(id) else { continue };
            if let Some(group) = target.group.as_mut().filter(|group| group.pool == *from) {
                group.pool = to.clone();
                group.policy = group.policy.as_ref().and(policy.clone());
            }
            let service = &mut target.service;
            if let Some(policy) = service.policy.as_mut().filter(|policy| policy.pool.as_ref() == Some(from))
            {
                Arc::make_mut(policy).pool = Some(to.clone());
            }
            for task in service.tasks.known.values_mut().filter(|task| task.pool.as_ref() == Some(from)) {
                Arc::make_mut(task).pool = Some(to.clone());
            }
        }
    }

    /// Where the platform changed to the new name first, what it has reported there is the latest.
    fn adopt_reports(&mut self, id: TargetId, displaced: &Target, effects: &mut Effects) {
        if displaced.deleted_at.is_some_and(|deleted| displaced.heard_at <= deleted) {
            return;
        }
        let now = self.clock;
        for (name, task) in displaced.service.tasks.iter() {
            let change = self.edit_target(id, effects, |target| target.adopt_task(name, task, now));
            self.reindex_task(id, change, effects);
        }
        let own = self.targets.get(id).into_iter().flat_map(|target| target.service.tasks.iter());
        let stopped = own.map(|(name, _)| name).filter(|name| displaced.service.tasks.has_stopped(name, now));
        for name in stopped.cloned().collect::<Vec<Text>>() {
            let change = self.edit_target(id, effects, |target| target.omit_task(&name, now, now));
            self.reindex_task(id, change, effects);
        }
        if let Some(listed_at) = displaced.inventories.tasks_at {
            self.omit_unlisted(&displaced.name, &displaced.name, listed_at, effects);
        }
        self.edit_target(id, effects, |target| target.adopt_count(&displaced.scaling, now));
    }
}

/// To a pool, indexing tasks afresh looks like their leaving and coming, and none did.
fn restore_recent_past(pool: &mut Pool, before: &Pool) {
    pool.newest_requires.clone_from(&before.newest_requires);
    pool.newest_is_pinned = before.newest_is_pinned;
    pool.chosen_at.clone_from(&before.chosen_at);
    pool.turnover.clone_from(&before.turnover);
    pool.changed_at = before.changed_at;
}

fn rename_member(pool: &mut Pool, from: &Name, to: &Name) {
    if pool.services.remove(from) {
        pool.services.insert(to.clone());
    }
    if let Some(member) = pool.members.remove(from) {
        pool.members.insert(to.clone(), member);
    }
    if let Some(wait) = pool.wait.as_mut().filter(|wait| wait.target == *from) {
        wait.target = to.clone();
    }
}

impl Target {
    fn take_name(&mut self, old: &Name, new: &Name) {
        if let Some(policy) = &mut self.service.policy {
            Arc::make_mut(policy).service = new.clone();
        }
        if let Some(policy) = self.pool.as_mut().and_then(|pool| Arc::make_mut(pool).policy.as_mut()) {
            Arc::make_mut(policy).pool = new.clone();
        }
        for sent in &mut self.scaling.sent {
            sent.sent_as.get_or_insert_with(|| old.clone());
        }
        // The hold is logged again, so that the new name has a last decision.
        self.scaling.hold = None;
    }
}
