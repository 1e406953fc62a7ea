//! Each running allocation's CPU and memory, as samples.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::Nomad;
use super::mapping::JobId;
use crate::connect::event::Event;
use crate::connect::poll::Source;
use crate::connect::quantity::MIB;
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::Name;
use crate::core::time::Timestamp;

const UNMEASURED: &str =
    "an allocation has no figures: it is new, or its client lacks telemetry.publish_allocation_metrics";

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Cpu,
    CpuPercent,
    CpuUtilization,
    Memory,
    MemoryUtilization,
}

impl Metric {
    /// Its name, and its value where the allocation reports one.
    pub(super) fn read(self, usage: &Value, task: &TaskEvent) -> (&'static str, Option<f64>) {
        let (cpu, memory) = (usage["CpuStats"]["TotalTicks"].as_f64(), &usage["MemoryStats"]);
        // Which of the two is measured depends on the driver and the version of cgroups.
        let memory =
            ["Usage", "RSS"].iter().find_map(|key| memory[key].as_f64().filter(|bytes| *bytes > 0.0));
        let memory = memory.map(|bytes| bytes / MIB);
        let share =
            |used: Option<f64>, resource| Some(100.0 * used? / task.resources.as_ref()?.get(resource));
        let (name, value) = match self {
            Self::Cpu => ("cpu", cpu),
            Self::CpuPercent => ("cpu_percent", usage["CpuStats"]["Percent"].as_f64()),
            Self::CpuUtilization => ("cpu_utilization", share(cpu, "cpu")),
            Self::Memory => ("memory", memory),
            Self::MemoryUtilization => ("memory_utilization", share(memory, "memory")),
        };
        (name, value.filter(|value| value.is_finite() && *value >= 0.0))
    }
}

/// One running allocation, and Nomad's `ResourceUsage` of it.
pub(super) struct Measured {
    pub task: TaskEvent,
    pub usage: Value,
    pub time: Timestamp,
}

impl Nomad {
    pub(super) async fn measure(&self, id: &JobId, group: &str) -> Vec<Result<Measured>> {
        let job = self.world.lock().jobs.get(id).cloned().unwrap_or_default();
        let running =
            job.tasks().filter(|(own, task)| *own == group && task.state == Some(TaskState::Running));
        let running: Vec<TaskEvent> = running.map(|(_, task)| task.clone()).collect();
        let replies = running.into_iter().map(|task| async move {
            let mut stats: Value =
                self.api.get(&id.namespace, &["client", "allocation", &task.task, "stats"]).await?;
            // One that has not been measured has zeros, and no time.
            let nanos = stats["Timestamp"].as_i64().filter(|nanos| *nanos > 0).context(UNMEASURED)?;
            Ok(Measured {
                task,
                usage: stats["ResourceUsage"].take(),
                time: Timestamp::from_micros(nanos / 1000),
            })
        });
        join_all(replies).await
    }
}

pub struct Usage {
    pub nomad: Arc<Nomad>,
    pub target: Name,
    pub every: Duration,
}

impl Source for Usage {
    fn topic(&self) -> String {
        format!("the resource usage of {}", self.target)
    }

    fn every(&self) -> Duration {
        self.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (target, mut outcome) = (&self.nomad.targets[&self.target], Ok(()));
        for measured in self.nomad.measure(&target.job, &target.group).await {
            let read = measured.map(|Measured { task, usage, time }| {
                let values = target.metrics.iter().map(|metric| metric.read(&usage, &task));
                samples.extend(values.filter_map(|(metric, value)| {
                    Some(Event::sample(&self.target, metric, Some(&task.task), value?, time))
                }));
            });
            outcome = outcome.and(read);
        }
        outcome
    }
}
