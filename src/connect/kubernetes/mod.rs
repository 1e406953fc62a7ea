//! `connect kubernetes`: what it watches, and scaling a workload.

pub(crate) mod api;
mod constraints;
mod drain;
mod facts;
mod feeds;
mod labels_read;
mod managed;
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
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use parking_lot::Mutex;

use self::api::{Api, CONFLICT, Kind, NOT_FOUND, is_status};
pub use self::facts::Facts;
use self::facts::{EXPENDABLE_BELOW, Fact};
use self::feeds::Feed;
use self::managed::Managed;
pub(crate) use self::managed::{Notice, target_name};
use self::metrics::Metric;
pub use self::node::node_of;
pub(crate) use self::objects::Id as WorkloadId;
use self::objects::{Id, Workload, replicas};
pub use self::pod::task_of;
pub(crate) use self::settings::{Adapter, Target, is_object_name};
pub use self::settings::{Settings, TargetSettings};
use self::targets::{Adopt, Targets};
use self::world::World;
use super::commands::{Missing, Order, Platform, Setting, Written};
use super::health::Health;
use super::link::Link;
use super::reload::{KeptPools, Live};
use super::{now, one_line, poll};
use crate::core::name::Name;
use crate::core::record::Command;
use crate::core::time::{Span, Timestamp};
use crate::operator;

/// As often as metrics-server measures.
const USAGE_EVERY: Span = Span::seconds(15);
/// The kinds that are followed wherever a target may appear by itself.
const USUAL_KINDS: [&str; 2] = ["Deployment", "StatefulSet"];

/// The connector under one version of the settings. Its successors share the API, the world and `managed`.
pub struct Kubernetes {
    pub(crate) api: Arc<Api>,
    pub(crate) operator: operator::Settings,
    /// Those that the settings need.
    feeds: BTreeSet<Feed>,
    listed: BTreeMap<Name, Arc<Target>>,
    adopt: Option<Adopt>,
    pools: KeptPools,
    expendable_below: i32,
    every: Duration,
    /// When this process began to work, which for a standby is long after it started.
    started: Arc<OnceLock<Timestamp>>,
    world: Arc<Mutex<World>>,
    managed: Arc<Managed>,
}

impl Kubernetes {
    pub async fn new(settings: Settings) -> Result<Self> {
        Self::after(None, settings).await
    }

    /// Its successor under new settings, provided that the cluster lets it list what they need.
    pub(crate) async fn with(&self, settings: Settings, health: &Health) -> Result<Self> {
        let next = Self::after(Some(self), settings).await?;
        for feed in next.feeds.difference(&self.feeds) {
            let listed =
                next.api.list(&feed.kind, feed.namespace.as_deref(), &ListParams::default().limit(1)).await;
            listed.with_context(|| feed.to_string())?;
        }
        next.pools.start(health).await;
        Ok(next)
    }

    async fn after(before: Option<&Self>, settings: Settings) -> Result<Self> {
        let operator = settings.operator();
        let is_opted_in = settings.annotated
            || operator.is_on()
            || !settings.targets.is_empty()
            || !settings.pools.is_empty();
        ensure!(
            is_opted_in,
            "no target is opted in: give --target or --annotated, or `targets`, `pools`, `shadow_autoscalers` or `resources` in the settings"
        );
        if let Some(name) = settings.namespaces.iter().find(|name| !is_object_name(name)) {
            bail!("{name:?} is not the name of a namespace");
        }
        let api = match before {
            Some(before) => before.api.clone(),
            None => Arc::new(Api::infer().await?),
        };
        let pools =
            KeptPools::new(settings.pools, settings.written_pools, before.map(|before| &before.pools))?;
        let (metrics, mut listed, mut seen) = (settings.metrics, BTreeMap::new(), BTreeSet::new());
        for (name, written) in settings.targets {
            let target = written.resolve(&name, api.namespace(), metrics.as_deref())?;
            ensure!(seen.insert(target.workload.clone()), "{} has two targets", target.workload);
            listed.insert(name, Arc::new(target));
        }

        let own =
            listed.values().map(|target| (target.kind.clone(), Some(target.workload.namespace.clone())));
        let mut workloads: BTreeSet<_> = own.collect();
        let mut kinds = BTreeSet::from(USUAL_KINDS.map(|kind| Kind::new("apps/v1", kind, None)));
        kinds.extend(workloads.iter().map(|(kind, _)| kind.clone()).filter(|_| settings.annotated));
        if settings.annotated || operator.is_on() {
            let scopes = settings.namespaces.iter().cloned().map(Some).pad_using(1, |_| None);
            workloads.extend(kinds.iter().cloned().cartesian_product(scopes));
        }
        let first = || World::new(Targets::new(BTreeMap::new(), None), Facts::default(), pools.pools.clone());
        Ok(Self {
            api,
            operator,
            feeds: feeds(workloads, !pools.is_empty()),
            listed,
            adopt: settings.annotated.then(|| adopter(kinds, settings.namespaces, metrics)),
            expendable_below: settings.expendable_below.unwrap_or(EXPENDABLE_BELOW),
            every: poll::period(settings.every.unwrap_or(USAGE_EVERY))?,
            started: before.map(|before| before.started.clone()).unwrap_or_default(),
            world: before.map_or_else(|| Arc::new(Mutex::new(first())), |before| before.world.clone()),
            managed: before.map(|before| before.managed.clone()).unwrap_or_default(),
            pools,
        })
    }

    pub(crate) async fn run(wanted: Arc<Live<Self>>, link: Link) {
        wanted.get().started.get_or_init(now);
        let current = Live::new(wanted.get());
        let mut in_force = current.changes();
        let operate = async {
            // It asks about workloads, so they must have been listed.
            drop(in_force.changed().await);
            operator::run(current.clone(), link.clone()).await;
        };
        tokio::join!(watch::run(&wanted, current.clone(), link.clone()), operate);
    }

    async fn scale(&self, target: &Target, order: Order<'_>) -> Result<Written> {
        if let Some(autoscaler) = self.rival_of(&order.command.target, &target.workload).await {
            bail!(
                "{autoscaler} also scales {}: delete it, or keep the policy in shadow mode",
                target.workload
            );
        }
        let command = order.command;
        let marked = self.steer(command, target).await;
        let version = order.setting.and_then(|setting| setting.version.as_deref());
        let Id { namespace, name, .. } = &target.workload;
        let Err(error) = self.api.set_scale(&target.kind, namespace, name, command.to, version).await else {
            return Ok(Written::Done);
        };
        self.unmark(target, &marked).await;
        if is_status(&error, CONFLICT) { Ok(Written::Conflict) } else { Err(error) }
    }

    fn target(&self, name: &Name) -> Option<Arc<Target>> {
        self.world.lock().targets.by_name.get(name).cloned()
    }
}

fn adopter(kinds: BTreeSet<Kind>, namespaces: Vec<String>, usual: Option<Vec<Metric>>) -> Adopt {
    Arc::new(move |id: &Id, workload: &Workload| {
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
        let change = format!("{} to {}", command.from, command.to);
        let outcome = self.scale(&target, order).await;
        match &outcome {
            Ok(Written::Done) => {
                self.notify(&target, "Scaled", format!("{change}: {}", command.reason.text), false)
            }
            Ok(Written::Conflict) => {}
            Err(error) => self.notify(&target, "ScaleFailed", format!("{change}: {}", one_line(error)), true),
        }
        outcome
    }
}
