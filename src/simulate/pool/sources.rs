//! Where a pool's tasks come from: a trace of them, or services that follow a trace of load.

use super::workload::{Role, Task, Workload};
use crate::core::name::{Name, Text};
use crate::core::policy::{PoolPolicy, ServicePolicy};
use crate::core::time::Timestamp;
use crate::simulate::report::Counts;
use crate::simulate::{Mismatch, Settings};
use crate::trace::TaskTrace;

/// The most tasks that services may start in one run.
const MOST_TASKS: usize = 2_000_000;

/// What a pool is told of how long its tasks last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Durations {
    /// Each task states its duration
    #[default]
    Declared,
    /// The pool learns durations from the tasks that have finished
    Learned,
}

pub(crate) fn of_trace(
    policy: &PoolPolicy,
    trace: &TaskTrace,
    durations: Durations,
    settings: &Settings,
) -> Result<Workload, Mismatch> {
    let known = if durations == Durations::Declared { "declared" } else { "learned" };
    let count = trace.tasks.len();
    let mut notes =
        vec![format!("The {count} tasks keep their nodes, and their durations are {known} (--durations).")];
    let mut columns = Vec::new();
    for (column, name) in trace.resources.iter().enumerate() {
        if let Some((resource, factor)) = resource_of(name, policy) {
            notes.extend(
                (factor != 1.0).then(|| format!("{name} × {factor} is taken as the policy's {resource}.")),
            );
            columns.push((column, resource, factor));
        } else if trace.tasks.iter().any(|task| task.needs[column] > 0.0) {
            notes.push(format!("No group has {name}, so that column is ignored."));
        }
    }
    if columns.is_empty() {
        let columns = trace.resources.join(", ");
        return Err(Mismatch(format!(
            "no group of {} has any of the trace's resources: {columns}",
            policy.pool
        )));
    }
    let target = if policy.pool.as_str() == "tasks" { "jobs" } else { "tasks" };
    let target: Name = target.parse().expect("a word is a valid name");
    let task = |task: &crate::trace::Task| {
        let amounts =
            columns.iter().map(|(column, resource, factor)| (resource.clone(), task.needs[*column] * factor));
        Task {
            target: target.clone(),
            arrival: task.arrival,
            duration: task.duration,
            resources: amounts.filter(|(_, amount)| *amount > 0.0).collect(),
            requires: None,
            role: Role::Batch { stated: (durations == Durations::Declared).then_some(task.duration) },
        }
    };
    let mut workload = Workload::new(policy, trace.tasks.iter().map(task).collect(), None, settings)?;
    workload.dated = trace.dated;
    workload.notes.extend(notes);
    Ok(workload)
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

/// Adds the tasks that a service starts to follow `counts`, until `end`. The newest are stopped first.
pub(crate) fn add_service(
    tasks: &mut Vec<Task>,
    policy: &ServicePolicy,
    counts: &[Counts],
    end: Timestamp,
) -> Result<(), Mismatch> {
    let (mut live, requires) = (Vec::<usize>::new(), policy.requires.clone().map(Into::into));
    for &Counts { time, desired, .. } in counts {
        for index in live.drain(live.len().min(desired as usize)..) {
            tasks[index].duration = time - tasks[index].arrival;
        }
        if tasks.len() + (desired as usize - live.len()) > MOST_TASKS {
            return Err(Mismatch(format!("the services start more than the limit of {MOST_TASKS} tasks")));
        }
        while live.len() < desired as usize {
            live.push(tasks.len());
            tasks.push(Task {
                target: policy.service.clone(),
                arrival: time,
                duration: end - time,
                resources: policy.resources.clone().unwrap_or_default(),
                requires: requires.clone(),
                role: Role::Service { declared: true },
            });
        }
    }
    Ok(())
}
