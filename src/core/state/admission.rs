//! The caps on state: whether there is room for what a valid message would add.

use std::collections::BTreeSet;

use super::{State, Target};
use crate::core::input::{Accepted, Input, Sample, TaskNews, TaskState};
use crate::core::limits;
use crate::core::name::Name;

fn within(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count > limit { Err(format!("over the limit of {limit} {what}")) } else { Ok(()) }
}

impl State {
    /// Whether this is a repeat of an `id` that was seen lately.
    pub fn is_duplicate(&self, accepted: &Accepted) -> bool {
        accepted.id.is_some_and(|id| self.ids.contains(id, self.clock.max(accepted.message.received)))
    }

    /// News of what is already known always has room.
    pub fn admit(&self, accepted: &Accepted) -> Result<(), String> {
        let target = self.targets.named(&accepted.target);
        match &accepted.input {
            Input::Policy(Some(_)) if target.is_some_and(Target::is_managed) => Ok(()),
            Input::Policy(Some(_)) => {
                within(self.targets.managed() + 1, limits::MANAGED_TARGETS, "targets with a policy")
            }
            Input::Override(_) if accepted.target.as_str() == Name::ALL => Ok(()),
            _ if target.is_none() && self.targets.unmanaged() >= limits::UNMANAGED_TARGETS => {
                self.room_for_targets(1)
            }
            Input::Metric(sample) => self.room_for_sample(target, sample),
            Input::Task(news) => self.room_for_tasks(target, std::slice::from_ref(news)),
            Input::Inventory(inventory) => {
                let tasks = inventory.tasks.as_deref().unwrap_or_default();
                let named = tasks.iter().filter_map(|task| task.target.as_ref());
                let new: BTreeSet<&Name> = named.filter(|name| self.targets.id(name).is_none()).collect();
                if !new.is_empty() {
                    self.room_for_targets(new.len())?;
                }
                self.room_for_tasks(target, tasks)
            }
            _ => Ok(()),
        }
    }

    fn room_for_targets(&self, new: usize) -> Result<(), String> {
        within(self.targets.unmanaged() + new, limits::UNMANAGED_TARGETS, "targets without a policy")
    }

    fn room_for_sample(&self, target: Option<&Target>, sample: &Sample) -> Result<(), String> {
        match target.map(|target| (target, target.series(&sample.metric))) {
            Some((_, Some(series))) if series.slot(&sample.source).is_some() => return Ok(()),
            Some((_, Some(series))) => {
                within(series.sources() + 1, limits::SOURCES_PER_METRIC, "sources of a metric")?
            }
            Some((target, None)) if target.longest(&sample.metric, |lens| lens.window).is_none() => {
                within(target.all_series().len() + 1, limits::METRICS_PER_TARGET, "metrics of a target")?;
            }
            _ => {}
        }
        self.room_in_cluster(target, 1)
    }

    fn room_for_tasks(&self, subject: Option<&Target>, tasks: &[TaskNews]) -> Result<(), String> {
        let mut new = 0;
        for news in tasks {
            let owner = news.target.as_ref().map_or(subject, |name| self.targets.named(name));
            if owner.is_none_or(|owner| owner.tasks.get(&news.task).is_none()) {
                new += 1;
                if let Some(owner) = owner.filter(|_| news.state != Some(TaskState::Stopped)) {
                    within(owner.tasks.known() + new, limits::TASKS_PER_TARGET, "tasks of a target")?;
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
