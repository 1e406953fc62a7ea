//! One figure for the allocations of a group other than the target's own, such as a backend's CPU.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Nomad;
use super::job::JobId;
use super::usage::Metric;
use crate::connect::event::Event;
use crate::connect::poll::Source;
use crate::core::name::Name;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OtherGroup {
    /// The name to publish it under.
    metric: Name,
    reads: Metric,
    #[serde(default)]
    combine: Combine,
    job: String,
    group: String,
    namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Combine {
    #[default]
    Mean,
    Sum,
    Max,
    Min,
}

impl OtherGroup {
    pub(super) fn job(&self, default_namespace: &str) -> JobId {
        JobId {
            namespace: self.namespace.as_deref().unwrap_or(default_namespace).into(),
            id: self.job.clone(),
        }
    }
}

pub(crate) struct OtherUsage {
    pub nomad: Arc<Nomad>,
    pub target: Name,
    pub other: OtherGroup,
}

impl Source for OtherUsage {
    fn topic(&self) -> String {
        format!("the resource usage of {}/{} for {}", self.other.job, self.other.group, self.target)
    }

    fn every(&self) -> Duration {
        self.nomad.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (nomad, other) = (&self.nomad, &self.other);
        let job = other.job(&nomad.targets[&self.target].job.namespace);
        // A figure for some of the allocations would be wrong, so one failure fails them all.
        let measured: Vec<_> = nomad.measure(&job, &other.group).await.into_iter().collect::<Result<_>>()?;
        let time =
            measured.iter().map(|one| one.time).min().context("the group has no running allocation")?;
        let values = measured.iter().map(|one| other.reads.read(one).map(|(value, _)| value));
        let values =
            values.collect::<Option<Vec<f64>>>().context("an allocation does not report the metric")?;
        let value = match other.combine {
            Combine::Mean => values.iter().sum::<f64>() / values.len() as f64,
            Combine::Sum => values.iter().sum(),
            Combine::Max => values.into_iter().fold(0.0, f64::max),
            Combine::Min => values.into_iter().fold(f64::INFINITY, f64::min),
        };
        samples.push(Event::sample(&self.target, &other.metric, None, value, time));
        Ok(())
    }
}
