//! The part of the state that a pool's plan reads.

use super::{State, TargetId};
use crate::core::name::Name;

impl State {
    pub(crate) fn group_id(&self, pool: &Name, group: &Name) -> Option<TargetId> {
        self.targets.id(&Name::of_group(pool, group))
    }

    /// A pool with its groups, its services and the targets that have tasks in it, under the same ids.
    /// Each is copied only when it next changes, and the other targets never are.
    pub(crate) fn copy_for_pool(&self, name: &Name) -> Self {
        let related = self.pool(name).into_iter().flat_map(|pool| {
            let groups = pool.groups.iter().map(|group| self.group_id(name, group));
            groups.chain(pool.services.iter().chain(pool.members.keys()).map(|name| self.targets.id(name)))
        });
        Self {
            clock: self.clock,
            cluster_override: self.cluster_override.clone(),
            targets: self.targets.only(related.chain([self.targets.id(name)]).flatten()),
            ..Self::default()
        }
    }
}
