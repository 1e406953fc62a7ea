//! A policy's life: who applied it, who may replace it, and what its deletion leaves behind.
//!
//! A deletion drops all that people ordered and all that was learned. It keeps what the platform
//! reported, since the workload may still be there: its tasks are still demand in their pool.

use serde::{Deserialize, Serialize};

use super::{Effects, Overrides, Platform, State, Target};
use crate::core::input::Accepted;
use crate::core::limits;
use crate::core::name::{Name, Text};
use crate::core::policy::Policy;
use crate::core::time::Timestamp;

/// Who last changed a policy or its owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Provenance {
    pub author: Option<Text>,
    pub revision: Option<Text>,
    pub owner: Option<Text>,
    pub changed_at: Timestamp,
}

impl Provenance {
    fn of(accepted: &Accepted) -> Option<Box<Self>> {
        let stated = accepted.authorship.as_deref()?.clone();
        let (author, revision, owner) = (stated.by, stated.revision, stated.owner);
        Some(Self { author, revision, owner, changed_at: accepted.time() }.into())
    }
}

impl Target {
    /// The policy that was published under this name. A group has none of its own.
    pub(crate) fn own_policy(&self) -> Option<Policy> {
        let of_pool = self.pool.as_ref().and_then(|pool| pool.policy.clone());
        of_pool.map(Policy::Pool).or_else(|| self.service.policy.clone().map(Policy::Service))
    }

    pub(crate) fn owner(&self) -> Option<&Text> {
        self.provenance.as_ref()?.owner.as_ref()
    }

    /// Whether it was deleted or renamed, and has had no policy since.
    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted_at.is_some() && !self.is_managed()
    }

    /// The targets of the groups in its pool's policy.
    pub(super) fn managed_groups(&self) -> Vec<Name> {
        let policy = self.pool.as_ref().and_then(|pool| pool.policy.as_ref());
        let groups = policy.iter().flat_map(|policy| &policy.groups);
        groups.map(|group| Name::of_group(&self.name, &group.name)).collect()
    }

    /// Leaves nothing that a later policy of this name would inherit, but for what the platform reported.
    fn clear_orders_and_lessons(&mut self, time: Timestamp) {
        self.overrides = Overrides { time, ..Overrides::default() };
        self.provenance = None;
        let scaling = &mut self.scaling;
        (scaling.backoff, scaling.masked, scaling.flips) = Default::default();
        (scaling.platform, scaling.abandoned_generation) = (Platform::default(), scaling.generation);
        let service = &mut self.service;
        (service.outcomes, service.drains, service.pinned, service.changes) = Default::default();
        (service.change, service.tasks.startups) = Default::default();
        if let Some(group) = &mut self.group {
            (group.startups, group.failures, group.stalled, group.losses) = Default::default();
        }
    }

    /// A deleted target that has gone quiet took its workload with it, so its count and its tasks
    /// are not those of a later one. A pool keeps track of its own nodes and tasks.
    pub(super) fn forget_if_gone(&mut self, now: Timestamp) {
        if self.is_deleted()
            && now >= self.heard_at + limits::MEMORY
            && self.pool.is_none()
            && self.group.is_none()
            && self.entries().is_empty()
        {
            (self.scaling, self.service, self.inventories, self.deleted_at) = Default::default();
        }
    }
}

impl State {
    /// Refuses to replace or delete a policy that the event has no claim to.
    pub(super) fn check_ownership(&self, accepted: &Accepted) -> Result<(), String> {
        let name = &accepted.target;
        let managed = self.targets.named(name).filter(|target| target.is_managed());
        match managed.zip(accepted.authorship.as_deref()) {
            Some((target, authorship)) if !authorship.may_replace(target.owner()) => {
                let whose =
                    target.owner().map_or("has no owner".into(), |owner| format!("belongs to {owner}"));
                Err(format!("the policy of {name} {whose}, and `take_over` does not allow replacing it"))
            }
            _ => Ok(()),
        }
    }

    /// Applies a policy, or with `None` deletes the target.
    pub(super) fn apply_policy_event(
        &mut self,
        accepted: &Accepted,
        policy: Option<&Policy>,
        effects: &mut Effects,
    ) {
        let (name, time) = (&accepted.target, accepted.time());
        let before = self.targets.named(name);
        let is_outdated = before.is_some_and(|target| time < target.policy_time);
        let is_group = before.is_some_and(|target| target.is_managed() && target.own_policy().is_none());
        let groups = before.map(Target::managed_groups).unwrap_or_default();
        let provenance = Provenance::of(accepted);
        let is_change = before.is_none_or(|target| {
            let owner = provenance.as_ref().and_then(|provenance| provenance.owner.as_ref());
            target.own_policy().as_ref() != policy || target.owner() != owner
        });

        self.apply_policy(name, policy, time, effects);
        if is_outdated || is_group {
            return;
        }
        self.forwards.end_from(name);
        match policy {
            None => {
                // A group that only leaves its pool's policy may come back, so its old name still leads to it.
                groups.iter().chain([name]).for_each(|deleted| self.forwards.end_to(deleted));
                self.delete(name, time, effects);
            }
            Some(_) if is_change => self.edit_named(name, effects, |target| target.provenance = provenance),
            Some(_) => {}
        }
        for group in &groups {
            let Some(target) = self.targets.named(group).filter(|target| !target.is_managed()) else {
                continue;
            };
            if policy.is_some() && target.counts().live() > 0 {
                // Its pool goes on, and these nodes are now nobody's to remove: `status` must show them.
                effects.resettled(group);
                self.edit_named(group, effects, |target| target.clear_orders_and_lessons(time));
            } else {
                self.delete(group, time, effects);
            }
        }
    }

    pub(super) fn delete(&mut self, name: &Name, time: Timestamp, effects: &mut Effects) {
        effects.resettled(name);
        self.edit_named(name, effects, |target| {
            target.clear_orders_and_lessons(time);
            target.deleted_at = Some(time);
        });
    }
}
