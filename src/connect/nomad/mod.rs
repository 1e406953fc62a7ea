//! `connect nomad`: its settings, and scaling a task group.

pub(crate) mod api;
mod deployment;
mod drain;
mod job;
mod json;
mod node;
mod other_group;
mod placement;
#[cfg(test)]
mod tests;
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
use self::job::JobId;
use self::other_group::{OtherGroup, OtherUsage};
use self::world::{Targets, World};
use super::commands::{Commands, Missing, Order, Platform, Setting, Written};
use super::health::Health;
use super::link::Link;
use super::pools::PoolSettings;
use super::reload::{KeptPools, Live};
use super::{poll, secrets};
use crate::core::name::Name;
use crate::core::record::Command;
use crate::core::time::Span;

const USAGE_EVERY: Span = Span::seconds(15);
/// The variables that let the connector into Nomad. A pool's hook does not get them.
const CREDENTIALS: [&str; 3] = ["NOMAD_TOKEN", "NOMAD_HTTP_AUTH", "NOMAD_CLIENT_KEY"];

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub targets: BTreeMap<Name, TargetSettings>,
    pub pools: BTreeMap<Name, PoolSettings>,
    /// How often to read the targets' `metrics`.
    pub every: Option<Span>,
    #[serde(skip)]
    pub(crate) written_pools: Value,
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

pub(crate) struct Nomad {
    api: Arc<Api>,
    targets: BTreeMap<Name, Target>,
    by_job: Arc<Targets>,
    pools: KeptPools,
    every: Duration,
    world: Arc<Mutex<World>>,
}

impl Nomad {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        Self::after(None, settings)
    }

    /// Its successor under new settings, provided that Nomad lets it read what they name.
    pub(crate) async fn with(&self, settings: Settings, health: &Health) -> Result<Self> {
        let next = Self::after(Some(self), settings)?;
        for JobId { namespace, id } in next.by_job.keys().filter(|job| !self.by_job.contains_key(job)) {
            let job = next.api.find::<Value>(namespace, &["job", id]).await;
            job.with_context(|| format!("cannot read the job {namespace}/{id}"))?;
        }
        if self.pools.is_empty() && !next.pools.is_empty() {
            next.api.get::<Value>("*", &["nodes"]).await.context("cannot read the nodes")?;
        }
        next.pools.start(health).await;
        Ok(next)
    }

    fn after(before: Option<&Self>, settings: Settings) -> Result<Self> {
        let is_opted_in = !settings.targets.is_empty() || !settings.pools.is_empty();
        ensure!(is_opted_in, "no target is opted in: give --target, or `targets` or `pools` in the settings");
        CREDENTIALS.into_iter().for_each(secrets::withhold);
        let api =
            before.map_or_else(|| Api::from_environment().map(Arc::new), |before| Ok(before.api.clone()))?;
        let (mut by_job, mut targets) = (Targets::new(), BTreeMap::new());
        for (name, TargetSettings { job, group, namespace, metrics, other_groups }) in settings.targets {
            let job = JobId { namespace: namespace.unwrap_or_else(|| api.namespace.clone()), id: job };
            if let Some(other) = by_job.entry(job.clone()).or_default().insert(group.clone(), name.clone()) {
                bail!("{other} and {name} are the same task group");
            }
            // Their allocations are followed too.
            other_groups.iter().for_each(|other| _ = by_job.entry(other.job(&job.namespace)).or_default());
            targets.insert(name, Target { job, group, metrics, other_groups });
        }
        let pools =
            KeptPools::new(settings.pools, settings.written_pools, before.map(|before| &before.pools))?;
        let by_job = Arc::new(by_job);
        let first = || Arc::new(Mutex::new(World::new(by_job.clone(), pools.pools.clone())));
        let world = before.map_or_else(first, |before| before.world.clone());
        Ok(Self {
            api,
            targets,
            by_job,
            pools,
            every: poll::period(settings.every.unwrap_or(USAGE_EVERY))?,
            world,
        })
    }

    /// New settings start the watch anew. The commands in hand, and all that is known, stay.
    pub(crate) async fn run(live: Arc<Live<Self>>, link: Link) {
        link.health.awaits("Nomad");
        live.get().pools.start(&link.health).await;
        let (mut changes, commands) = (live.changes(), Commands::start(link.clone(), live.clone()));
        loop {
            let nomad = live.get();
            nomad.world.lock().configure(nomad.by_job.clone(), nomad.pools.pools.clone());
            tokio::select! {
                () = Self::follow(nomad, link.clone(), commands.clone()) => {}
                _ = changes.changed() => commands.settings_changed(),
            }
        }
    }

    async fn follow(nomad: Arc<Self>, link: Link, commands: Arc<Commands<Live<Self>>>) {
        let measured = nomad.targets.iter().filter(|(_, target)| !target.metrics.is_empty());
        let usage = measured.map(|(name, _)| usage::Usage { nomad: nomad.clone(), target: name.clone() });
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
            watch::Watch::run(nomad.clone(), link, commands)
        );
    }
}

impl Platform for Nomad {
    fn owns(&self, target: &Name) -> bool {
        self.targets.contains_key(target) || self.pools.owns(target)
    }

    fn remembered(&self, target: &Name) -> Option<Setting> {
        let Some(Target { job, group, .. }) = self.targets.get(target) else {
            return self.pools.remembered(target);
        };
        let world = self.world.lock();
        let job = Some(&world.jobs.get(job)?.job).filter(|job| !job.is_stopped)?;
        Some(Setting { count: job.groups.get(group)?.count, version: Some(job.modify_index.to_string()) })
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.pools.poll_every(target)
    }

    fn workload(&self, target: &Name) -> Option<String> {
        let Target { job: JobId { namespace, id }, group, .. } = self.targets.get(target)?;
        Some(format!("Nomad job {id}, group {group}, namespace {namespace}"))
    }

    fn slowest_write(&self, target: &Name) -> Duration {
        self.pools.slowest_write(target)
    }

    async fn obstacle(&self, target: &Name) -> Result<Option<String>> {
        match self.targets.get(target) {
            Some(target) => self.deployment_in_the_way(&target.job).await,
            None => Ok(None),
        }
    }

    async fn launch_failure(&self, order: &Command) -> Result<Option<String>> {
        self.pools.launch_failure(order, self).await
    }

    async fn recover(&self, target: &Name, count: Option<u32>) -> Result<()> {
        let has_marks = self.world.lock().nodes.values().any(|node| node.member.mark.is_some());
        if has_marks { self.pools.recover(target, count, self).await } else { Ok(()) }
    }

    async fn read(&self, target: &Name) -> Result<Option<Setting>> {
        let Some(Target { job: JobId { namespace, id }, group, .. }) = self.targets.get(target) else {
            return self.pools.observe(target).await;
        };
        let Some(status) = self.api.find::<Value>(namespace, &["job", id, "scale"]).await? else {
            bail!(Missing(format!("the job {id} does not exist in the namespace {namespace}")));
        };
        ensure!(status["JobStopped"] != true, Missing(format!("the job {id} is stopped")));
        let Some(count) = status["TaskGroups"][group]["Desired"].as_u64() else {
            bail!(Missing(format!("the job {id} has no group {group}")));
        };
        Ok(Some(Setting { count: count.try_into()?, version: Some(status["JobModifyIndex"].to_string()) }))
    }

    async fn write(&self, order: Order<'_>) -> Result<Written> {
        let command = order.command;
        let Some(target @ Target { job, group, .. }) = self.targets.get(&command.target) else {
            return self.pools.resize(order, self).await;
        };
        let index = order.setting.and_then(|setting| setting.version.as_ref()?.parse::<u64>().ok());
        let request = json!({
            "Count": command.to, "Target": {"Group": group}, "JobModifyIndex": index,
            "Message": format!("evenkeel: {}", command.reason.text), "Meta": {deployment::COMMAND: command.id},
        });
        match self.api.post(&job.namespace, &["job", &job.id, "scale"], &request).await {
            Err(error) if is_conflict(&error) => Ok(Written::Conflict),
            Err(error) if error.to_string().contains("active deployment") => {
                self.scale_during_deployment(target, request).await
            }
            other => other.map(|()| Written::Done),
        }
    }
}

/// Nomad has no status code for this.
fn is_conflict(error: &anyhow::Error) -> bool {
    error.to_string().contains("job modify index")
}
