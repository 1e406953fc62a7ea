//! The tasks and the node groups of a run, measured in the same resources.

use itertools::Itertools;

use crate::core::name::{Name, Text};
use crate::core::number::DUST;
use crate::core::policy::PoolPolicy;
use crate::core::resources::Resources;
use crate::core::time::{Span, Timestamp};
use crate::simulate::{Mismatch, Settings};
use crate::trace::TaskTrace;

const DEFAULT_STARTUP: Span = Span::minutes(3);
/// The most nodes that a group has in a run, whatever its bounds.
pub const MOST_NODES: u32 = 100_000;

/// What a pool is told of how long its tasks last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Durations {
    /// Each task states its duration
    #[default]
    Declared,
    /// The pool learns durations from the tasks that have finished
    Learned,
}

pub struct Job {
    pub arrival: Timestamp,
    pub duration: Span,
    /// One amount for each of the workload's `resources`.
    pub needs: Vec<f64>,
}

pub struct Group {
    pub name: Name,
    /// Net of what is reserved.
    pub capacity: Vec<f64>,
    pub cost: f64,
    pub startup: Span,
    pub min: u32,
    pub max: u32,
    pub initial: u32,
}

pub struct Workload {
    pub resources: Vec<Text>,
    pub groups: Vec<Group>,
    /// In order of arrival. Each fits some group.
    pub jobs: Vec<Job>,
    pub durations: Durations,
    pub start: Timestamp,
    /// When the last task would end, if none waited.
    pub end: Timestamp,
    pub dated: bool,
    pub notes: Vec<String>,
}

pub fn fits(needs: &[f64], room: &[f64]) -> bool {
    needs.iter().zip(room).all(|(need, room)| need * (1.0 - DUST) <= *room)
}

/// The share of its fullest resource that `used` takes of `capacity`.
pub fn fullness(used: impl IntoIterator<Item = f64>, capacity: &[f64]) -> f64 {
    let present = used.into_iter().zip(capacity).filter(|(_, capacity)| **capacity > 0.0);
    present.map(|(used, capacity)| used / capacity).fold(0.0, f64::max)
}

impl Workload {
    pub fn of_trace(
        policy: &PoolPolicy,
        trace: &TaskTrace,
        durations: Durations,
        settings: &Settings,
    ) -> Result<Self, Mismatch> {
        let mut notes = Vec::new();
        let (mut resources, mut factors, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for (column, name) in trace.resources.iter().enumerate() {
            let is_needed = trace.tasks.iter().any(|task| task.needs[column] > 0.0);
            match resource_of(name, policy) {
                Some((resource, factor)) => {
                    notes.extend(
                        (factor != 1.0)
                            .then(|| format!("{name} × {factor} is taken as the policy's {resource}.")),
                    );
                    resources.push(resource);
                    factors.push(factor);
                    columns.push(column);
                }
                None if is_needed => notes.push(format!("No group has {name}, so that column is ignored.")),
                None => {}
            }
        }
        if resources.is_empty() {
            let columns = trace.resources.join(", ");
            return Err(Mismatch(format!(
                "no group of {} has any of the trace's resources: {columns}",
                policy.pool
            )));
        }
        let jobs = trace.tasks.iter().map(|task| Job {
            arrival: task.arrival,
            duration: task.duration,
            needs: columns
                .iter()
                .zip(&factors)
                .map(|(column, factor)| task.needs[*column] * factor)
                .collect(),
        });
        let groups = groups(policy, &resources, settings);
        let has_a_place =
            |job: &Job| groups.iter().any(|group| group.max > 0 && fits(&job.needs, &group.capacity));
        let jobs: Vec<_> = jobs.filter(has_a_place).collect();
        let Some(end) = jobs.iter().map(|job| job.arrival + job.duration).max() else {
            return Err(Mismatch(format!("no task of the trace fits a node of {}", policy.pool)));
        };
        let too_large = trace.tasks.len() - jobs.len();
        notes.extend((too_large > 0).then(|| format!("{too_large} tasks fit no group, and are left out.")));
        let startups = groups.iter().map(|group| group.startup).unique().join(" or ");
        let known = if durations == Durations::Declared { "declared" } else { "learned" };
        let tasks = format!(
            "The {} tasks keep their nodes, and their durations are {known} (--durations).",
            jobs.len()
        );
        notes.insert(0, format!("A node starts in {startups} (--startup). {tasks}"));
        Ok(Self {
            resources,
            groups,
            start: jobs[0].arrival,
            end,
            jobs,
            durations,
            dated: trace.dated,
            notes,
        })
    }

    pub fn named(&self, amounts: &[f64]) -> Resources {
        self.resources
            .iter()
            .cloned()
            .zip(amounts.iter().copied())
            .filter(|(_, amount)| *amount > 0.0)
            .collect()
    }

    /// The nodes of the largest shape that the tasks would fill, if none waited and all could be split.
    pub fn need(&self) -> Vec<(Timestamp, f64)> {
        let most =
            |resource: usize| self.groups.iter().map(|group| group.capacity[resource]).fold(0.0, f64::max);
        let largest: Vec<_> = (0..self.resources.len()).map(most).collect();
        let edges = self
            .jobs
            .iter()
            .flat_map(|job| [(job.arrival, 1.0, job), (job.arrival + job.duration, -1.0, job)]);
        let (mut used, mut need) = (vec![0.0; largest.len()], Vec::new());
        for (time, sign, job) in edges.sorted_by_key(|(time, ..)| *time) {
            used.iter_mut().zip(&job.needs).for_each(|(used, need)| *used += sign * need);
            need.pop_if(|(last, _)| *last == time);
            need.push((time, fullness(used.iter().copied(), &largest)));
        }
        need
    }
}

fn groups(policy: &PoolPolicy, resources: &[Text], settings: &Settings) -> Vec<Group> {
    let group = |group: &crate::core::policy::Group| {
        let net = |name: &Text| (group.resources.get(name) - group.reserved.get(name)).max(0.0);
        let (min, max) = (group.min.0.min(MOST_NODES), group.max.0.min(MOST_NODES));
        Group {
            name: group.name.clone(),
            capacity: resources.iter().map(net).collect(),
            cost: group.cost.map_or(1.0, |cost| cost.0),
            startup: settings.startup.or(group.startup).unwrap_or(DEFAULT_STARTUP),
            initial: settings.initial.map_or(min, |count| count.0.clamp(min, max)),
            min,
            max,
        }
    };
    policy.groups.iter().map(group).collect()
}

/// The policy's resource that a column stands for, and what turns the column's unit into its.
fn resource_of(column: &str, policy: &PoolPolicy) -> Option<(Text, f64)> {
    let stated = || policy.groups.iter().flat_map(|group| group.resources.iter());
    // `gpu` also finds `nvidia.com/gpu`.
    let find = |wanted: &str| {
        let is_it =
            |name: &Text| name.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(wanted));
        stated().filter(|(name, _)| is_it(name)).max_by(|a, b| a.1.total_cmp(&b.1))
    };
    if let Some((name, _)) = find(column) {
        return Some((name.clone(), 1.0));
    }
    let (stem, unit) = column.rsplit_once('_')?;
    let (name, most) = find(stem)?;
    let factor = match unit {
        // No node has a thousand GPUs, so a smaller number counts whole ones.
        "millis" if stem != "cpu" && most < 1000.0 => 1e-3,
        "millis" | "mib" => 1.0,
        "cores" => 1e3,
        "gib" => 1024.0,
        _ => return None,
    };
    Some((name.clone(), factor))
}
