//! `connect nomad`: its settings, and scaling a task group.

pub(crate) mod api;
mod drain;
mod mapping;
mod other_group;
mod usage;
mod watch;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use self::api::Api;
use self::mapping::JobId;
use self::other_group::{OtherGroup, OtherUsage};
use self::world::{Targets, World};
use super::commands::{Order, Platform, Setting, Written};
use super::link::Link;
use super::poll;
use super::pools::{PoolSettings, Pools};
use crate::core::name::Name;
use crate::core::time::Span;

const USAGE_EVERY: Span = Span::seconds(15);

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub targets: BTreeMap<Name, TargetSettings>,
    pub pools: BTreeMap<Name, PoolSettings>,
    /// How often to read the targets' `metrics`.
    pub every: Option<Span>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetSettings {
    pub job: String,
    pub group: String,
    pub namespace: Option<String>,
    #[serde(default)]
    pub metrics: Vec<usage::Metric>,
    #[serde(default)]
    pub other_groups: Vec<OtherGroup>,
}

struct Target {
    job: JobId,
    group: String,
    metrics: Vec<usage::Metric>,
    other_groups: Vec<OtherGroup>,
}

pub struct Nomad {
    api: Api,
    targets: BTreeMap<Name, Target>,
    by_job: Arc<Targets>,
    pools: Arc<Pools>,
    every: Duration,
    world: Mutex<World>,
}

impl Nomad {
    pub fn new(settings: Settings) -> Result<Self> {
        let is_opted_in = !settings.targets.is_empty() || !settings.pools.is_empty();
        ensure!(is_opted_in, "no target is opted in: give --target, or `targets` or `pools` in the settings");
        let (api, mut by_job, mut targets) = (Api::from_environment()?, Targets::new(), BTreeMap::new());
        for (name, TargetSettings { job, group, namespace, metrics, other_groups }) in settings.targets {
            let job = JobId { namespace: namespace.unwrap_or_else(|| api.namespace.clone()), id: job };
            if let Some(other) = by_job.entry(job.clone()).or_default().insert(group.clone(), name.clone()) {
                bail!("{other} and {name} are the same task group");
            }
            // Their allocations are followed too.
            other_groups.iter().for_each(|other| _ = by_job.entry(other.job(&job.namespace)).or_default());
            targets.insert(name, Target { job, group, metrics, other_groups });
        }
        let (by_job, pools) = (Arc::new(by_job), Arc::new(Pools::new(settings.pools)?));
        let world = Mutex::new(World::new(by_job.clone(), pools.clone()));
        Ok(Self {
            api,
            targets,
            by_job,
            pools,
            every: poll::period(settings.every.unwrap_or(USAGE_EVERY))?,
            world,
        })
    }

    pub async fn run(self, link: Link) {
        let nomad = Arc::new(self);
        let measured = nomad.targets.iter().filter(|(_, target)| !target.metrics.is_empty());
        let usage = measured.map(|(name, _)| usage::Usage {
            nomad: nomad.clone(),
            target: name.clone(),
            every: nomad.every,
        });
        let others = nomad.targets.iter().flat_map(|(name, target)| {
            let usage = |other: &OtherGroup| OtherUsage {
                nomad: nomad.clone(),
                target: name.clone(),
                other: other.clone(),
            };
            target.other_groups.iter().map(usage)
        });
        tokio::join!(
            poll::run(link.clone(), usage.collect()),
            poll::run(link.clone(), others.collect()),
            watch::Watch::run(nomad.clone(), link)
        );
    }
}

impl Platform for Nomad {
    fn owns(&self, target: &Name) -> bool {
        self.targets.contains_key(target) || self.pools.owns(target)
    }

    fn remembered(&self, target: &Name) -> Option<Setting> {
        let (Target { job, group, .. }, world) = (self.targets.get(target)?, self.world.lock());
        let job = Some(&world.jobs.get(job)?.job).filter(|job| !job.is_stopped)?;
        Some(Setting { count: job.groups.get(group)?.count, version: Some(job.modify_index.to_string()) })
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.pools.poll_every(target)
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        let Some(Target { job, group, .. }) = self.targets.get(target) else {
            return self.pools.observe(target).await;
        };
        let status: Value = self.api.get(&job.namespace, &["job", &job.id, "scale"]).await?;
        ensure!(status["JobStopped"] != true, "the job {} is stopped", job.id);
        let count = status["TaskGroups"][group]["Desired"].as_u64();
        let count = count.with_context(|| format!("the job {} has no group {group}", job.id))?.try_into()?;
        Ok(Some(Setting { count, version: Some(status["JobModifyIndex"].to_string()) }))
    }

    async fn write(&self, order: Order<'_>) -> Result<Written> {
        let command = order.command;
        let Some(Target { job, group, .. }) = self.targets.get(&command.target) else {
            return self.pools.resize(order, self).await;
        };
        let index = order.setting.and_then(|setting| setting.version.as_ref()?.parse::<u64>().ok());
        let request = json!({
            "Count": command.to, "Target": {"Group": group}, "JobModifyIndex": index,
            "Message": format!("evenkeel: {}", command.reason.text), "Meta": {"evenkeel_command": command.id},
        });
        match self.api.post(&job.namespace, &["job", &job.id, "scale"], &request).await {
            // Nomad has no status code for this.
            Err(error) if error.to_string().contains("job modify index") => Ok(Written::Conflict),
            other => other.map(|()| Written::Done),
        }
    }
}
