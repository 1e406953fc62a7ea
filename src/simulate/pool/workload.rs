//! The tasks and the node groups of a run, measured in the same resources.

use std::sync::Arc;

use itertools::Itertools;

use crate::core::name::{Labels, Name, Text};
use crate::core::number::DUST;
use crate::core::policy::{self, PoolPolicy};
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};
use crate::simulate::{Mismatch, Settings};

const DEFAULT_STARTUP: Span = Span::minutes(3);
/// The most nodes that a group has in a run, whatever its bounds.
pub(crate) const MOST_NODES: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// It keeps its node, and runs for its whole duration however long it waited.
    Batch { stated: Option<Span> },
    /// It can be moved, and is wanted until a fixed time. A `declared` one's service has a policy
    /// that names the pool.
    Service { declared: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub target: Name,
    pub arrival: Timestamp,
    pub duration: Span,
    pub resources: Resources,
    pub requires: Option<Arc<Labels>>,
    pub role: Role,
}

/// A task as the scheduler sees it.
pub(crate) struct Job {
    pub task: Task,
    /// One amount for each of the workload's `resources`.
    pub needs: Vec<f64>,
    /// A bit for each group whose nodes can hold it.
    holders: u128,
}

pub(crate) struct Group {
    pub name: Name,
    /// Net of what is reserved.
    pub capacity: Vec<f64>,
    pub cost: f64,
    pub startup: Span,
    pub min: u32,
    pub max: u32,
    pub initial: u32,
}

pub(crate) struct Workload {
    pub resources: Vec<Text>,
    pub groups: Vec<Group>,
    /// In order of arrival. Each fits some group.
    pub jobs: Vec<Job>,
    pub start: Timestamp,
    /// When the last task would end if none waited, or else where the record of them is cut off.
    pub end: Timestamp,
    pub is_cut_off: bool,
    pub dated: bool,
    pub notes: Vec<String>,
}

fn fits(needs: &[f64], room: &[f64]) -> bool {
    needs.iter().zip(room).all(|(need, room)| need * (1.0 - DUST) <= *room)
}

/// The share of its fullest resource that `used` takes of `capacity`.
pub(crate) fn fullness(used: impl IntoIterator<Item = f64>, capacity: &[f64]) -> f64 {
    let present = used.into_iter().zip(capacity).filter(|(_, capacity)| **capacity > 0.0);
    present.map(|(used, capacity)| used / capacity).fold(0.0, f64::max)
}

impl Job {
    pub(crate) fn fits(&self, group: usize, room: &[f64]) -> bool {
        self.holders >> group & 1 == 1 && fits(&self.needs, room)
    }

    pub(crate) fn is_movable(&self) -> bool {
        matches!(self.task.role, Role::Service { .. })
    }
}

impl Group {
    fn new(group: &policy::Group, resources: &[Text], settings: &Settings) -> Self {
        let net = |name: &Text| (group.resources.get(name) - group.reserved.get(name)).max(0.0);
        let (min, max) = (group.min.0.min(MOST_NODES), group.max.0.min(MOST_NODES));
        Self {
            name: group.name.clone(),
            capacity: resources.iter().map(net).collect(),
            cost: group.cost.map_or(1.0, |cost| cost.0),
            startup: settings.startup.or(group.startup).unwrap_or(DEFAULT_STARTUP),
            initial: settings.initial.map_or(min, |count| count.0.clamp(min, max)),
            min,
            max,
        }
    }
}

/// What a task needs of each resource, and a bit for each group whose nodes can hold it.
fn needs_and_holders(
    task: &Task,
    policy: &PoolPolicy,
    groups: &[Group],
    resources: &[Text],
) -> (Vec<f64>, u128) {
    let needs: Vec<_> = resources.iter().map(|name| task.resources.get(name)).collect();
    let holds = |(group, stated): (&Group, &policy::Group)| {
        let mut required = task.requires.iter().flat_map(|labels| labels.iter());
        let has_labels = required.all(|(label, value)| stated.labels.get(label) == Some(value));
        has_labels && group.max > 0 && fits(&needs, &group.capacity)
    };
    let holders = groups.iter().zip(&policy.groups).positions(holds).map(|group| 1 << group).sum();
    (needs, holders)
}

impl Workload {
    /// Whether a task that this was made from is in it, and not left out as fitting no group.
    pub(crate) fn includes(&self, task: &Task, policy: &PoolPolicy) -> bool {
        needs_and_holders(task, policy, &self.groups, &self.resources).1 != 0
    }

    /// With a `period`, a run covers just that. Without, it goes on until every task has run.
    pub(crate) fn new(
        policy: &PoolPolicy,
        tasks: Vec<Task>,
        period: Option<(Timestamp, Timestamp)>,
        settings: &Settings,
    ) -> Result<Self, Mismatch> {
        let asked = tasks.iter().flat_map(|task| task.resources.iter()).map(|(name, _)| name);
        let resources: Vec<Text> = asked.unique().sorted().cloned().collect();
        let groups: Vec<_> =
            policy.groups.iter().map(|group| Group::new(group, &resources, settings)).collect();
        let job = |task: Task| {
            let (needs, holders) = needs_and_holders(&task, policy, &groups, &resources);
            (holders != 0).then_some(Job { task, needs, holders })
        };
        let count = tasks.len();
        let jobs: Vec<_> = tasks.into_iter().filter_map(job).sorted_by_key(|job| job.task.arrival).collect();
        let Some(last_end) = jobs.iter().map(|job| job.task.arrival + job.task.duration).max() else {
            return Err(Mismatch(format!("none of the {count} tasks fits a node of {}", policy.pool)));
        };
        let startups = groups.iter().map(|group| group.startup).unique().join(" or ");
        let mut notes = vec![format!("A node starts in {startups} (--startup).")];
        notes.extend(
            (count > jobs.len())
                .then(|| format!("{} tasks fit no group, and are left out.", count - jobs.len())),
        );
        let (start, end) = period.unwrap_or((jobs[0].task.arrival, last_end + Span::from_micros(1)));
        Ok(Self { resources, groups, jobs, start, end, is_cut_off: period.is_some(), dated: true, notes })
    }

    /// The nodes of the largest shape that the tasks would fill, if none waited and all could be split.
    pub(crate) fn need(&self) -> Vec<(Timestamp, f64)> {
        let most =
            |resource: usize| self.groups.iter().map(|group| group.capacity[resource]).fold(0.0, f64::max);
        let largest: Vec<_> = (0..self.resources.len()).map(most).collect();
        let edges = self.jobs.iter().flat_map(|Job { task, needs, .. }| {
            [(task.arrival, 1.0, needs), (task.arrival + task.duration, -1.0, needs)]
        });
        let (mut used, mut need) = (vec![0.0; largest.len()], Vec::new());
        for (time, sign, needs) in edges.sorted_by_key(|(time, ..)| *time) {
            used.iter_mut().zip(needs).for_each(|(used, need)| *used += sign * need);
            need.pop_if(|(last, _)| *last == time);
            need.push((time, fullness(used.iter().copied(), &largest)));
        }
        need
    }
}
