//! Auto Scaling groups as the groups of a pool.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::client::Client;
use super::{EVERY, Settings, group};
use crate::connect::pools::groups::{Group, LaunchFailure, MachineState, NodeGroups, Resize, Template};
use crate::connect::{one_line, poll};
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// The polls for which instances stay protected after a withdrawal. A launch that was under way shows by then.
const PROTECTED_FOR_POLLS: u32 = 6;

pub(super) struct AutoScaling {
    client: Client,
    tags: Vec<String>,
    names: Vec<String>,
    every: Duration,
    /// By group.
    protections: Mutex<BTreeMap<String, Protection>>,
    /// A protection must not be lifted while another is being set.
    protecting: tokio::sync::Mutex<()>,
}

/// Instances that were protected from scale-in for a withdrawal, and were not before.
#[derive(Clone)]
struct Protection {
    instances: BTreeSet<String>,
    until: Instant,
}

fn parse(description: &Value) -> Group {
    let mut group = group::parse(description);
    if group::is_weighted(description) {
        group.no_scale_in = Some("its size does not count instances, as a pool needs".into());
        group.no_scale_out.clone_from(&group.no_scale_in);
    }
    group
}

impl AutoScaling {
    pub(super) fn new(Settings { tags, groups, region, url, access, every }: &Settings) -> Result<Self> {
        ensure!(
            !tags.is_empty() || !groups.is_empty(),
            "`aws` needs `tags` or `groups`, to say which groups"
        );
        Ok(Self {
            client: Client::new(region, url, access)?,
            tags: tags.clone(),
            names: groups.clone(),
            every: poll::period(every.unwrap_or(EVERY))?,
            protections: Mutex::default(),
            protecting: tokio::sync::Mutex::default(),
        })
    }

    async fn describe_all(&self) -> Result<Vec<Value>> {
        let (tagged, named) =
            tokio::try_join!(self.client.tagged(&self.tags), self.client.named(&self.names))?;
        Ok(tagged.into_iter().chain(named).unique_by(|found| group::name(found).to_owned()).collect())
    }

    async fn apply(&self, group: &Group, change: &Resize<'_>) -> Result<()> {
        let (doomed, to) = (group.machines_to_delete(change)?, change.command.to);
        let mut size = group.size.unwrap_or(to);
        // The places that have no instance go first, before one is launched for them.
        let with_doomed = to + doomed.len() as u32;
        if size > with_doomed {
            self.protect(group).await?;
            self.client.set_size(&group.id, with_doomed).await?;
            size = with_doomed;
        }
        for machine in doomed {
            self.client.terminate(&machine.id, size > to).await?;
            size -= u32::from(size > to);
        }
        if size < to {
            self.client.set_size(&group.id, to).await?;
        }
        Ok(())
    }

    /// If an instance launches just as the size is lowered, the group has one too many, and chooses
    /// which goes. With all the others protected, it can only choose the new one.
    async fn protect(&self, group: &Group) -> Result<()> {
        let _turn = self.protecting.lock().await;
        let exposed = group.counted().filter(|one| one.state == MachineState::Running && !one.is_protected);
        let mut instances: BTreeSet<_> = exposed.map(|machine| machine.id.clone()).collect();
        {
            let mut protections = self.protections.lock();
            instances.extend(protections.remove(&group.id).into_iter().flat_map(|earlier| earlier.instances));
            let until = Instant::now() + self.every * PROTECTED_FOR_POLLS;
            protections.insert(group.id.clone(), Protection { instances: instances.clone(), until });
        }
        self.client.protect(&group.id, &in_service(group, &instances), true).await
    }

    async fn lift_protection(&self, group: &Group) -> Result<()> {
        let _turn = self.protecting.lock().await;
        let protection = self.protections.lock().get(&group.id).cloned();
        let is_settled = group.size.is_some_and(|size| group.counted().count() <= size as usize);
        if let Some(Protection { instances, .. }) =
            protection.filter(|own| is_settled && own.until <= Instant::now())
        {
            self.client.protect(&group.id, &in_service(group, &instances), false).await?;
            self.protections.lock().remove(&group.id);
        }
        Ok(())
    }
}

fn in_service(group: &Group, instances: &BTreeSet<String>) -> Vec<String> {
    let running = group.machines.iter().filter(|machine| machine.state == MachineState::Running);
    running.map(|machine| machine.id.clone()).filter(|id| instances.contains(id)).collect()
}

impl NodeGroups for AutoScaling {
    fn poll_every(&self) -> Option<Duration> {
        Some(self.every)
    }

    fn find(&self) -> BoxFuture<'_, Result<Vec<Group>>> {
        Box::pin(async {
            let groups = self.describe_all().await?.iter().map(parse).collect_vec();
            for group in &groups {
                if let Err(error) = self.lift_protection(group).await {
                    tracing::warn!(
                        "{} stays protected from scale-in for now: {}",
                        group.id,
                        one_line(&error)
                    );
                }
            }
            Ok(groups)
        })
    }

    fn templates(&self) -> BoxFuture<'_, Result<Vec<Template>>> {
        Box::pin(async {
            let groups = self.describe_all().await?;
            let catalog = self.client.catalog(&groups).await?;
            Ok(groups.iter().map(|group| catalog.template(group)).collect())
        })
    }

    fn read<'a>(&'a self, _: &'a Name, id: &'a str) -> BoxFuture<'a, Result<Option<Group>>> {
        Box::pin(async move { Ok(self.client.named(&[id]).await?.first().map(parse)) })
    }

    fn resize<'a>(&'a self, group: &'a Group, change: &'a Resize<'a>) -> BoxFuture<'a, Result<()>> {
        self.apply(group, change).boxed()
    }

    fn launch_failure<'a>(
        &'a self,
        group: &'a Group,
        since: Timestamp,
    ) -> BoxFuture<'a, Result<Option<LaunchFailure>>> {
        self.client.launch_failure(group, since).boxed()
    }
}
