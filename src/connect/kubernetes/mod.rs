//! `connect kubernetes`: what it watches, and scaling a workload.

pub(crate) mod api;
mod drain;
mod metrics;
mod node;
mod objects;
pub(crate) mod pod;
mod requests;
mod settings;
mod trust;
mod usage;
mod watch;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use itertools::Itertools;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use serde_json::json;

use self::api::{Api, CONFLICT, Kind, is_status};
use self::metrics::Metric;
pub use self::node::node_of;
use self::objects::{Id, Workload, replicas};
pub use self::pod::task_of;
use self::settings::Target;
pub use self::settings::{Settings, TargetSettings};
use self::watch::Feed;
use self::world::{Adopt, World};
use super::commands::{Order, Platform, Setting, Written};
use super::link::Link;
use super::pools::Pools;
use super::{one_line, poll};
use crate::core::name::{Name, Text};
use crate::core::time::Span;

/// As often as metrics-server measures.
const USAGE_EVERY: Span = Span::seconds(15);
/// The kinds that may opt themselves in, beside those of the listed targets.
const ANNOTATED_KINDS: [&str; 2] = ["Deployment", "StatefulSet"];
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub struct Kubernetes {
    api: Api,
    feeds: BTreeSet<Feed>,
    /// The workloads that the settings name.
    listed: BTreeSet<Id>,
    pools: Arc<Pools>,
    every: Duration,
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
        let metrics = settings
            .metrics
            .unwrap_or_else(|| ["cpu", "memory"].iter().flat_map(|name| name.parse()).collect());
        let (mut targets, mut listed) = (BTreeMap::new(), BTreeSet::new());
        for (name, written) in settings.targets {
            let target = written.resolve(&name, api.namespace(), &metrics)?;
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
        Ok(Self {
            api,
            feeds,
            listed,
            every,
            world: Mutex::new(World::new(targets, adopt, pools.clone())),
            pools,
        })
    }

    pub async fn run(self, link: Link) {
        watch::run(Arc::new(self), link).await;
    }

    fn target(&self, name: &Name) -> Option<Arc<Target>> {
        self.world.lock().targets.get(name).cloned()
    }

    /// Asks a ReplicaSet to remove these pods first, or with `None` no longer. It is only a hint, so
    /// a failure does not stop the command.
    async fn steer(&self, target: &Name, workload: &Id, tasks: &[Text], cost: Option<String>) {
        let is_own = |task: &Text, name: &str| {
            self.world
                .lock()
                .pod(&workload.namespace, name)
                .is_some_and(|(pod, own)| own == target && pod.event.task == *task)
        };
        let names = tasks.iter().filter_map(|task| task.split('/').next().filter(|name| is_own(task, name)));
        let (names, pods): (Vec<_>, _) = (names.collect(), Kind::of::<core::Pod>());
        let patch = json!({"metadata": {"annotations": {DELETION_COST: cost}}});
        let outcomes = join_all(
            names.iter().map(|name| self.api.patch(&pods, Some(&workload.namespace), name, patch.clone())),
        )
        .await;
        if let Some(error) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()) {
            tracing::warn!(
                "{target}: Kubernetes may remove other pods than those chosen: {}",
                one_line(error)
            );
        }
    }
}

fn adopter(kinds: BTreeSet<Kind>, namespaces: Vec<String>, usual: Vec<Metric>) -> Adopt {
    Box::new(move |id: &Id, workload: &Workload| {
        let is_allowed = namespaces.is_empty() || namespaces.contains(&id.namespace);
        let kind = kinds
            .iter()
            .find(|kind| kind.name == id.kind && is_allowed)
            .ok_or("its namespace may not opt in")?;
        let metrics = match &workload.metrics {
            Some(list) => list
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(str::parse)
                .try_collect()?,
            None => usual.clone(),
        };
        Ok(Target { workload: id.clone(), kind: kind.clone(), metrics, adapters: Vec::new() })
    })
}

/// The workloads, with the pods and HPAs of their namespaces. A pool needs every pod and node.
fn feeds(workloads: BTreeSet<(Kind, Option<String>)>, has_pools: bool) -> BTreeSet<Feed> {
    let [pods, nodes] = [Kind::of::<core::Pod>(), Kind::of::<core::Node>()];
    let autoscalers = Kind::of::<HorizontalPodAutoscaler>();
    let mut wanted: BTreeSet<_> =
        [(pods.clone(), None), (nodes, None)].into_iter().filter(|_| has_pools).collect();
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
        let world = self.world.lock();
        setting(world.workload(&world.targets.get(target)?.workload)?)
    }

    fn poll_every(&self, target: &Name) -> Option<Duration> {
        self.pools.poll_every(target)
    }

    async fn read(&self, name: &Name) -> Result<Option<Setting>> {
        let Some(target) = self.target(name) else { return self.pools.observe(name).await };
        let scale = self.api.scale(&target.kind, &target.workload.namespace, &target.workload.name).await?;
        Ok(Some(Setting { count: replicas(&scale), version: scale.metadata.resource_version }))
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
        // A StatefulSet always removes its highest ordinals.
        let chosen = if target.kind.name == "StatefulSet" { &[] } else { command.remove.as_slice() };
        self.steer(&command.target, &target.workload, chosen, Some(i32::MIN.to_string())).await;
        let version = order.setting.and_then(|setting| setting.version.as_deref());
        let Id { namespace, name, .. } = &target.workload;
        let Err(error) = self.api.set_scale(&target.kind, namespace, name, command.to, version).await else {
            return Ok(Written::Done);
        };
        self.steer(&command.target, &target.workload, chosen, None).await;
        if is_status(&error, CONFLICT) { Ok(Written::Conflict) } else { Err(error) }
    }
}
