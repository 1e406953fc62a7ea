//! `connect kubernetes`: what it watches, and scaling a workload.

pub(crate) mod api;
mod constraints;
mod drain;
mod facts;
mod labels_read;
mod metrics;
mod node;
mod objects;
mod outsiders;
mod pins;
pub(crate) mod pod;
mod requests;
mod settings;
mod steering;
mod targets;
#[cfg(test)]
mod tests;
mod trust;
mod usage;
mod watch;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;

use self::api::{Api, CONFLICT, Kind, NOT_FOUND, is_status};
pub use self::facts::Facts;
use self::facts::{EXPENDABLE_BELOW, Fact};
use self::metrics::Metric;
pub use self::node::node_of;
use self::objects::{Id, Workload, replicas};
pub use self::pod::task_of;
use self::settings::Target;
pub use self::settings::{Settings, TargetSettings};
use self::targets::{Adopt, Targets};
use self::watch::Feed;
use self::world::World;
use super::commands::{Missing, Order, Platform, Setting, Written};
use super::link::Link;
use super::pools::Pools;
use super::{now, poll};
use crate::core::name::Name;
use crate::core::record::Command;
use crate::core::time::{Span, Timestamp};

/// As often as metrics-server measures.
const USAGE_EVERY: Span = Span::seconds(15);
/// The kinds that may opt themselves in, beside those of the listed targets.
const ANNOTATED_KINDS: [&str; 2] = ["Deployment", "StatefulSet"];

pub struct Kubernetes {
    api: Api,
    feeds: BTreeSet<Feed>,
    /// The workloads that the settings name.
    listed: BTreeSet<Id>,
    pools: Arc<Pools>,
    every: Duration,
    started: Timestamp,
    world: Mutex<World>,
}

impl Kubernetes {
    pub async fn new(settings: Settings) -> Result<Self> {
        let is_opted_in = settings.annotated || !settings.targets.is_empty() || !settings.pools.is_empty();
        ensure!(
            is_opted_in,
            "no target is opted in: give --target or --annotated, or `targets` or `pools` in the settings"
        );
        let (api, pools) = (Api::infer().await?, Arc::new(Pools::new(settings.pools)?));
        let metrics = settings.metrics;
        let (mut targets, mut listed) = (BTreeMap::new(), BTreeSet::new());
        for (name, written) in settings.targets {
            let target = written.resolve(&name, api.namespace(), metrics.as_deref())?;
            ensure!(listed.insert(target.workload.clone()), "{} has two targets", target.workload);
            targets.insert(name, Arc::new(target));
        }

        let own =
            targets.values().map(|target| (target.kind.clone(), Some(target.workload.namespace.clone())));
        let mut workloads: BTreeSet<_> = own.collect();
        let mut adopt = None;
        if settings.annotated {
            let usual = ANNOTATED_KINDS.map(|kind| Kind::new("apps/v1", kind, None));
            let kinds: BTreeSet<_> = workloads.iter().map(|(kind, _)| kind.clone()).chain(usual).collect();
            let scopes = settings.namespaces.iter().cloned().map(Some).pad_using(1, |_| None);
            workloads.extend(kinds.iter().cloned().cartesian_product(scopes));
            adopt = Some(adopter(kinds, settings.namespaces, metrics));
        }
        let (feeds, every) =
            (feeds(workloads, !pools.is_empty()), poll::period(settings.every.unwrap_or(USAGE_EVERY))?);
        let facts = Facts {
            expendable_below: settings.expendable_below.unwrap_or(EXPENDABLE_BELOW),
            ..Facts::default()
        };
        Ok(Self {
            api,
            feeds,
            listed,
            every,
            started: now(),
            world: Mutex::new(World::new(Targets::new(targets, adopt), facts, pools.clone())),
            pools,
        })
    }

    pub async fn run(self, link: Link) {
        watch::run(Arc::new(self), link).await;
    }

    fn target(&self, name: &Name) -> Option<Arc<Target>> {
        self.world.lock().targets.by_name.get(name).cloned()
    }
}

fn adopter(kinds: BTreeSet<Kind>, namespaces: Vec<String>, usual: Option<Vec<Metric>>) -> Adopt {
    Box::new(move |id: &Id, workload: &Workload| {
        let is_allowed = namespaces.is_empty() || namespaces.contains(&id.namespace);
        let kind = kinds
            .iter()
            .find(|kind| kind.name == id.kind && is_allowed)
            .ok_or("its namespace may not opt in")?;
        let metrics = match &workload.metrics {
            Some(list) => Some(
                list.split(',')
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .map(str::parse)
                    .try_collect()?,
            ),
            None => usual.clone(),
        };
        Ok(Target { workload: id.clone(), kind: kind.clone(), metrics, adapters: Vec::new() })
    })
}

/// The workloads, with the pods and HPAs of their namespaces. A pool needs every pod and node,
/// and all that bears on where pods may go.
fn feeds(workloads: BTreeSet<(Kind, Option<String>)>, has_pools: bool) -> BTreeSet<Feed> {
    let [pods, nodes] = [Kind::of::<core::Pod>(), Kind::of::<core::Node>()];
    let autoscalers = Kind::of::<HorizontalPodAutoscaler>();
    let mut wanted: BTreeSet<_> = [pods.clone(), nodes]
        .into_iter()
        .chain(Fact::kinds())
        .filter(|_| has_pools)
        .map(|kind| (kind, None))
        .collect();
    for (kind, namespace) in workloads {
        wanted.extend([kind, pods.clone(), autoscalers.clone()].map(|kind| (kind, namespace.clone())));
    }
    let needed = wanted
        .iter()
        .filter(|(kind, namespace)| namespace.is_none() || !wanted.contains(&(kind.clone(), None)));
    needed.cloned().map(|(kind, namespace)| Feed { kind, namespace }).collect()
}

fn setting(workload: &Workload) -> Option<Setting> {
    Some(Setting { count: workload.replicas?, version: Some(workload.version.clone()) })
}

impl Platform for Kubernetes {
    fn owns(&self, target: &Name) -> bool {
        self.target(target).is_some() || self.pools.owns(target)
    }

    fn remembered(&self, target: &Name) -> Option<Setting> {
        let Some(own) = self.target(target) else { return self.pools.remembered(target) };
        setting(self.world.lock().workload(&own.workload)?)
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.pools.poll_every(target)
    }

    fn workload(&self, target: &Name) -> Option<String> {
        self.target(target).map(|target| target.workload.to_string())
    }

    fn slowest_write(&self, target: &Name) -> Duration {
        self.pools.slowest_write(target)
    }

    async fn launch_failure(&self, order: &Command) -> Result<Option<String>> {
        self.pools.launch_failure(order, self).await
    }

    async fn recover(&self, target: &Name, count: Option<u32>) -> Result<()> {
        if !self.pools.owns(target) || !self.world.lock().has_marked_nodes() {
            return Ok(());
        }
        self.clear_stale_marks(target).await?;
        self.pools.recover(target, count, self).await
    }

    async fn read(&self, name: &Name) -> Result<Option<Setting>> {
        let Some(target) = self.target(name) else { return self.pools.observe(name).await };
        match self.api.scale(&target.kind, &target.workload.namespace, &target.workload.name).await {
            Ok(scale) => {
                Ok(Some(Setting { count: replicas(&scale), version: scale.metadata.resource_version }))
            }
            Err(error) if is_status(&error, NOT_FOUND) => {
                bail!(Missing(format!("{} does not exist", target.workload)))
            }
            Err(error) => Err(error),
        }
    }

    async fn write(&self, order: Order<'_>) -> Result<Written> {
        let command = order.command;
        let Some(target) = self.target(&command.target) else { return self.pools.resize(order, self).await };
        if let Some(autoscaler) = self.world.lock().autoscaler_of(&target.workload) {
            bail!(
                "{autoscaler} also scales {}: delete it, or keep the policy in shadow mode",
                target.workload
            );
        }
        let marked = self.steer(command, &target).await;
        let version = order.setting.and_then(|setting| setting.version.as_deref());
        let Id { namespace, name, .. } = &target.workload;
        let Err(error) = self.api.set_scale(&target.kind, namespace, name, command.to, version).await else {
            return Ok(Written::Done);
        };
        self.unmark(&target, &marked).await;
        if is_status(&error, CONFLICT) { Ok(Written::Conflict) } else { Err(error) }
    }
}
