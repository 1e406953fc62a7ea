//! The caps on state: whether there is room for what a valid message would add.

use std::collections::BTreeSet;

use super::pool::Node;
use super::{State, Target};
use crate::core::input::{Accepted, Input, NodeEvent, Override, Sample, TaskEvent, TaskState};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::policy::{Policy, PoolPolicy};

fn within(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count > limit { Err(format!("over the limit of {limit} {what}")) } else { Ok(()) }
}

impl State {
    /// Whether this is a repeat of an `id` or a dated event that was seen lately, or of a rename that has been done.
    pub fn is_duplicate(&self, accepted: &Accepted) -> bool {
        let now = self.clock.max(accepted.message.received);
        let repeats_rename = matches!(&accepted.input, Input::Rename(rename)
            if self.forwards.resolve(&accepted.target, now) == Some(&rename.to));
        repeats_rename
            || self.repeats.contains(accepted, &self.targets, now)
            || accepted.id.is_some_and(|id| self.ids.contains(id, now))
    }

    /// An event about what is already known always has room.
    pub fn admit(&self, accepted: &Accepted) -> Result<(), String> {
        let target = self.targets.named(&accepted.target);
        if accepted.authorship.is_some() {
            self.check_ownership(accepted)?;
        }
        match &accepted.input {
            Input::Rename(rename) => self.check_rename(accepted, &rename.to),
            Input::Policy(Some(Policy::Service(policy)))
                if let Some(pool) = &policy.pool
                    && let Some(present) = self.forwards.resolve(pool, accepted.message.received) =>
            {
                Err(format!("pool: {pool} has been renamed to {present}"))
            }
            Input::Policy(policy)
                if target.is_some_and(|target| {
                    target.group.is_some()
                        && target.is_managed()
                        && (policy.is_some() || target.own_policy().is_none())
                }) =>
            {
                Err(format!("{} is a group of a pool, whose policy covers it", accepted.target))
            }
            Input::Task(_) | Input::Inventory(_)
                if target.is_some_and(|target| target.group.is_some() && target.pool_policy().is_some()) =>
            {
                Err(format!(
                    "{} is a group of a pool: send tasks to their own target, and nodes to the pool",
                    accepted.target
                ))
            }
            Input::Policy(Some(Policy::Pool(policy))) => self.room_for_pool(policy),
            Input::Policy(Some(_)) if target.is_some_and(Target::is_managed) => Ok(()),
            Input::Policy(Some(_)) => {
                within(self.targets.managed() + 1, limits::MANAGED_TARGETS, "targets with a policy")
            }
            Input::Override(Some(asked))
                if asked.min.or(asked.max).or(asked.count).is_some()
                    && self.pool(&accepted.target).is_some_and(|pool| pool.policy.is_some()) =>
            {
                Err(format!("{0} is a pool, which can only be paused: override {0}/<group>", accepted.target))
            }
            Input::Override(Some(asked))
                if !asked.cancels() && self.planned_beside(accepted, asked) >= limits::PLANNED_OVERRIDES =>
            {
                within(
                    limits::PLANNED_OVERRIDES + 1,
                    limits::PLANNED_OVERRIDES,
                    "planned overrides of a target",
                )
            }
            Input::Forecast(event)
                if !target.is_some_and(|target| target.forecasts(event.metric.as_ref())) =>
            {
                let of = event.metric.as_ref().map(|metric| format!(" of {metric}")).unwrap_or_default();
                Err(format!("{} has no forecast{of}: apply its policy first", accepted.target))
            }
            Input::Override(_) if accepted.target.as_str() == Name::ALL => Ok(()),
            _ if target.is_none() && self.targets.unmanaged() >= limits::UNMANAGED_TARGETS => {
                self.room_for_targets(1)
            }
            Input::Metric(sample) => self.room_for_sample(target, sample),
            Input::Task(event) => self.room_for_tasks(target, std::slice::from_ref(event)),
            Input::Node(event) => self.room_for_nodes(&accepted.target, std::slice::from_ref(event)),
            Input::Inventory(inventory) => {
                self.room_for_nodes(&accepted.target, inventory.nodes.as_deref().unwrap_or_default())?;
                self.room_for_tasks(target, inventory.tasks.as_deref().unwrap_or_default())
            }
            _ => Ok(()),
        }
    }

    /// The planned overrides that `asked` would stand beside, if it is planned too.
    fn planned_beside(&self, accepted: &Accepted, asked: &Override) -> usize {
        let overrides = match accepted.target.as_str() {
            Name::ALL => Some(&self.cluster_override),
            name => self.targets.named(name).map(|target| &target.overrides),
        };
        let planned = overrides.into_iter().flat_map(|overrides| overrides.planned(accepted.time()));
        planned.filter(|(from, _)| asked.from.is_some_and(|asked| asked != *from)).count()
    }

    fn room_for_targets(&self, new: usize) -> Result<(), String> {
        within(self.targets.unmanaged() + new, limits::UNMANAGED_TARGETS, "targets without a policy")
    }

    fn room_for_pool(&self, policy: &PoolPolicy) -> Result<(), String> {
        let mut new = usize::from(!self.targets.named(&policy.pool).is_some_and(Target::is_managed));
        for name in policy.groups.iter().map(|group| Name::of_group(&policy.pool, &group.name)) {
            match self.targets.named(&name).filter(|target| target.is_managed()) {
                Some(target)
                    if target.service.policy.is_some()
                        || target.pool_policy().is_some_and(|own| own.pool == name) =>
                {
                    return Err(format!("{name} has a policy of its own: remove that first"));
                }
                managed => new += usize::from(managed.is_none()),
            }
        }
        within(self.targets.managed() + new, limits::MANAGED_TARGETS, "targets with a policy")
    }

    fn room_for_nodes(&self, name: &Name, nodes: &[NodeEvent]) -> Result<(), String> {
        let pool = self.pool(name);
        let named = nodes.iter().filter_map(|event| event.group.as_ref());
        let groups: BTreeSet<&Name> =
            named.filter(|group| pool.is_none_or(|pool| !pool.groups.contains(*group))).collect();
        if let Some(group) = groups.iter().find(|group| group.contains('/')) {
            return Err(format!("group: `{group}` holds `/`; give the name within the pool"));
        }
        let nameless = nodes.iter().any(|event| event.group.is_none()).then(Node::unknown_group);
        for group in groups.iter().copied().chain(&nameless) {
            Name::of_group(name, group).parse::<Name>().map_err(|cause| format!("group: {cause}"))?;
        }
        if !groups.is_empty() {
            within(
                pool.map_or(0, |pool| pool.groups.len()) + groups.len(),
                limits::GROUPS_PER_POOL,
                "groups of a pool",
            )?;
            self.room_for_targets(groups.len())?;
        }
        match nodes.iter().filter(|event| pool.is_none_or(|pool| pool.node(&event.node).is_none())).count() {
            0 => Ok(()),
            new => {
                within(
                    pool.map_or(0, |pool| pool.nodes().len()) + new,
                    limits::NODES_PER_POOL,
                    "nodes of a pool",
                )?;
                self.room_in_cluster(self.targets.named(name), new)
            }
        }
    }

    fn room_for_sample(&self, target: Option<&Target>, sample: &Sample) -> Result<(), String> {
        match target.map(|target| (target, target.service.series(&sample.metric))) {
            Some((_, Some(series))) if series.slot(&sample.source).is_some() => return Ok(()),
            Some((_, Some(series))) => {
                within(series.sources() + 1, limits::SOURCES_PER_METRIC, "sources of a metric")?
            }
            Some((target, None))
                if target.service.longest(&sample.metric, |aggregation| aggregation.window).is_none() =>
            {
                within(
                    target.service.all_series().len() + 1,
                    limits::METRICS_PER_TARGET,
                    "metrics of a target",
                )?;
            }
            _ => {}
        }
        self.room_in_cluster(target, 1)
    }

    fn room_for_tasks(&self, subject: Option<&Target>, tasks: &[TaskEvent]) -> Result<(), String> {
        let named = tasks.iter().flat_map(|event| event.target.iter().chain(&event.pool));
        let targets: BTreeSet<&Name> = named.filter(|name| self.targets.id(name).is_none()).collect();
        if !targets.is_empty() {
            self.room_for_targets(targets.len())?;
        }
        let mut new = 0;
        for event in tasks {
            let owner = event.target.as_ref().map_or(subject, |name| self.targets.named(name));
            if owner.is_none_or(|owner| owner.service.tasks.get(&event.task).is_none()) {
                new += 1;
                if let Some(owner) = owner.filter(|_| event.state != Some(TaskState::Stopped)) {
                    within(owner.service.tasks.known() + new, limits::TASKS_PER_TARGET, "tasks of a target")?;
                }
            }
        }
        if new == 0 { Ok(()) } else { self.room_in_cluster(subject, new) }
    }

    fn room_in_cluster(&self, target: Option<&Target>, new: usize) -> Result<(), String> {
        let share = if target.is_some_and(Target::is_managed) { 1 } else { 2 };
        within(
            self.targets.size() + new,
            limits::TASKS_AND_SOURCES / share,
            "tasks and sources in the cluster",
        )
    }
}
