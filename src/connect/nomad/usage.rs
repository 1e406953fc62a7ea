//! Each running allocation's CPU and memory, as samples.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::Nomad;
use super::job::{JobId, Task};
use super::json::{each, entries};
use crate::connect::event::Event;
use crate::connect::poll::Source;
use crate::connect::quantity::MIB;
use crate::core::name::{Name, Text};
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
    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::CpuPercent => "cpu_percent",
            Self::CpuUtilization => "cpu_utilization",
            Self::Memory => "memory",
            Self::MemoryUtilization => "memory_utilization",
        }
    }

    /// Its value where the allocation reports one, and the most that it could be where CPU is capped.
    pub(super) fn read(self, Measured { usage, allowed, .. }: &Measured) -> Option<(f64, Option<f64>)> {
        let (mhz, memory) = (usage["CpuStats"]["TotalTicks"].as_f64(), &usage["MemoryStats"]);
        // Which of the two is measured depends on the driver and the version of cgroups.
        let memory =
            ["Usage", "RSS"].iter().find_map(|key| memory[key].as_f64().filter(|bytes| *bytes > 0.0));
        let memory = memory.map(|bytes| bytes / MIB);
        let cap = Some(allowed.mhz).filter(|mhz| allowed.is_capped && *mhz > 0.0);
        let (value, ceiling) = match self {
            Self::Cpu => (mhz?, cap),
            Self::CpuPercent => {
                let percent = usage["CpuStats"]["Percent"].as_f64()?;
                let used = mhz.filter(|mhz| *mhz > 0.0);
                (percent, cap.zip(used).map(|(cap, used)| percent * cap / used))
            }
            Self::CpuUtilization => (100.0 * mhz? / allowed.mhz, cap.map(|_| 100.0)),
            Self::Memory => (memory?, None),
            Self::MemoryUtilization => (100.0 * memory? / allowed.memory, None),
        };
        (value.is_finite() && value >= 0.0).then_some((value, ceiling))
    }
}

/// One allocation's figures.
pub(super) struct Measured {
    task: Text,
    /// Nomad's `ResourceUsage`.
    usage: Value,
    pub(super) time: Timestamp,
    allowed: Allowance,
}

struct Allowance {
    mhz: f64,
    memory: f64,
    is_capped: bool,
}

impl Nomad {
    /// Each allocation that has a process. One that is unhealthy still carries load.
    pub(super) async fn measure(&self, job: &JobId, group: &str) -> Vec<Result<Measured>> {
        let state = self.world.lock().jobs.get(job).cloned().unwrap_or_default();
        let running: Vec<_> = state.tasks().filter(|task| task.group == group && task.has_process).collect();
        join_all(running.into_iter().map(|task| self.measure_one(&job.namespace, task))).await
    }

    async fn measure_one(&self, namespace: &str, Task { spec, event, .. }: Task<'_>) -> Result<Measured> {
        let mut stats: Value =
            self.api.get(namespace, &["client", "allocation", &event.task, "stats"]).await?;
        // One that has not been measured has zeros, and no time.
        let nanos = stats["Timestamp"].as_i64().filter(|nanos| *nanos > 0).context(UNMEASURED)?;
        let asked = &spec.placement.resources;
        let core_mhz = match asked.stated("cores") {
            Some(_) => reserved_mhz(&self.api.get(namespace, &["allocation", &event.task]).await?),
            None => 0.0,
        };
        Ok(Measured {
            task: event.task,
            usage: stats["ResourceUsage"].take(),
            time: Timestamp::from_micros(nanos / 1000),
            allowed: Allowance {
                mhz: asked.get("cpu") + core_mhz,
                memory: asked.get("memory"),
                is_capped: spec.is_cpu_capped,
            },
        })
    }
}

pub(super) struct Usage {
    pub(super) nomad: Arc<Nomad>,
    pub(super) target: Name,
}

impl Source for Usage {
    fn topic(&self) -> String {
        format!("the resource usage of {}", self.target)
    }

    fn every(&self) -> Duration {
        self.nomad.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (target, mut outcome) = (&self.nomad.targets[&self.target], Ok(()));
        for measured in self.nomad.measure(&target.job, &target.group).await {
            let read = measured.map(|measured| {
                samples.extend(target.metrics.iter().filter_map(|metric| {
                    let (value, ceiling) = metric.read(&measured)?;
                    Some(Event::task_sample(
                        &self.target,
                        metric.name(),
                        &measured.task,
                        value,
                        ceiling,
                        measured.time,
                    ))
                }));
            });
            outcome = outcome.and(read);
        }
        outcome
    }
}

/// The MHz of the cores that an allocation has to itself.
fn reserved_mhz(allocation: &Value) -> f64 {
    let cpus = entries(&allocation["AllocatedResources"]["Tasks"]).map(|(_, task)| &task["Cpu"]);
    cpus.filter(|cpu| each(&cpu["ReservedCores"]).next().is_some())
        .filter_map(|cpu| cpu["CpuShares"].as_f64())
        .sum()
}
