//! Polling the metrics APIs for samples: pods' CPU and memory, and what adapters serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Kubernetes;
use super::api::Kind;
use super::metrics::{Metric, MetricValueList, PodMetrics};
use super::objects::Id;
use super::settings::{Adapter, AdapterApi, Target};
use super::world::World;
use crate::connect::event::Event;
use crate::connect::link::Link;
use crate::connect::now;
use crate::connect::poll::{self, Source};
use crate::connect::quantity::quantity;
use crate::connect::reload::Live;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// For a target that lists none, until a policy says which it reads.
const USUAL_METRICS: [&str; 2] = ["cpu", "memory"];

/// Half of the API's turns, so that adapters which hang leave room for commands.
const ADAPTERS_AT_ONCE: usize = 16;

type MetricsByTarget = BTreeMap<Name, Vec<Metric>>;

/// Fails if a pod's figures could not all be worked out.
fn pod_samples(
    world: &World,
    wanted: &MetricsByTarget,
    list: &[DynamicObject],
    samples: &mut Vec<Event>,
) -> Result<()> {
    let mut lacking = BTreeSet::new();
    for item in list {
        let Id { namespace, name, .. } = Id::of("Pod", &item.metadata);
        let Some((pod, target)) = world.pod(&namespace, &name) else { continue };
        let measured = PodMetrics::deserialize(&item.data).unwrap_or_default();
        let time = measured.timestamp.unwrap_or_else(now);
        for metric in wanted.get(target).into_iter().flatten() {
            match metric.read(pod, &measured) {
                Some(reading) => {
                    samples.push(Event::task_sample(
                        target,
                        &metric.name,
                        &pod.event.task,
                        reading.value,
                        reading.ceiling,
                        time,
                    ));
                }
                None => drop(lacking.insert(format!("{target}.{}", metric.name))),
            }
        }
    }
    ensure!(
        lacking.is_empty(),
        "a container has no request or no figure, so its pod has no sample of {lacking:?}"
    );
    Ok(())
}

/// Pods' values stay apart, and others are added up.
fn adapter_samples(
    world: &World,
    target: &Name,
    adapter: &Adapter,
    list: MetricValueList,
) -> Result<Vec<Event>> {
    let (mut samples, mut total) = (Vec::new(), None);
    for item in list.items.into_iter().flatten() {
        let value = quantity(&item.value.0).context("a value is negative or no number")?;
        let (object, time) = (item.described_object, item.timestamp.unwrap_or_else(now));
        if adapter.path.starts_with("pods/*/") {
            let pod = world.pod(&object.namespace.unwrap_or_default(), &object.name.unwrap_or_default());
            let pod = pod.filter(|(_, own)| *own == target);
            samples.extend(
                pod.map(|(pod, _)| {
                    Event::sample(target, &adapter.metric, Some(&pod.event.task), value, time)
                }),
            );
        } else {
            let (sum, oldest) = total.unwrap_or((0.0, Timestamp::NEVER));
            total = Some((sum + value, time.min(oldest)));
        }
    }
    samples.extend(total.map(|(sum, time)| Event::sample(target, &adapter.metric, None, sum, time)));
    ensure!(!samples.is_empty(), "the result is empty, so nothing is published");
    Ok(samples)
}

/// One metric of an adapter's. It is read by itself, so that a slow adapter delays no pod's sample.
struct AdapterReader {
    live: Arc<Live<Kubernetes>>,
    target: Name,
    adapter: Adapter,
    url: String,
    turns: Arc<Semaphore>,
}

impl Source for AdapterReader {
    fn topic(&self) -> String {
        format!("the adapter's metric for {}.{}", self.target, self.adapter.metric)
    }

    fn every(&self) -> Duration {
        self.live.get().every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (_turn, cluster) = (self.turns.acquire().await?, self.live.get());
        let list = cluster.api.get_url(&self.url).await?;
        samples.extend(adapter_samples(&cluster.world.lock(), &self.target, &self.adapter, list)?);
        Ok(())
    }
}

pub(super) struct Usage {
    live: Arc<Live<Kubernetes>>,
    link: Link,
    /// By target, metric and URL.
    adapters: BTreeMap<(Name, Name, String), JoinSet<()>>,
    adapter_turns: Arc<Semaphore>,
    /// The metrics that each target's policy reads, as evenkeel last said.
    read_by_policies: BTreeMap<Name, BTreeSet<Name>>,
}

impl Usage {
    pub(super) fn new(live: Arc<Live<Kubernetes>>, link: Link) -> Self {
        let adapter_turns = Arc::new(Semaphore::new(ADAPTERS_AT_ONCE));
        Self { live, link, adapters: BTreeMap::new(), adapter_turns, read_by_policies: BTreeMap::new() }
    }

    async fn wanted_metrics(&mut self, targets: &BTreeMap<Name, Arc<Target>>) -> MetricsByTarget {
        let unlisted = targets.iter().filter(|(_, target)| target.metrics.is_none());
        let unlisted: Vec<_> = unlisted.map(|(name, _)| name.clone()).collect();
        // While evenkeel is away, samples wait for it in NATS, so its last answer stands.
        match self.link.bus.metrics_read(&unlisted).await {
            Ok(answer) => self.read_by_policies = answer,
            Err(error) => tracing::debug!("{error:#}"),
        }
        let wanted = |name: &Name, target: &Target| match (&target.metrics, self.read_by_policies.get(name)) {
            (Some(listed), _) => listed.clone(),
            (None, Some(read)) => {
                let is_adapters =
                    |metric: &Name| target.adapters.iter().any(|adapter| adapter.metric == *metric);
                read.iter().filter(|metric| !is_adapters(metric)).flat_map(|metric| metric.parse()).collect()
            }
            (None, None) => USUAL_METRICS.iter().flat_map(|metric| metric.parse()).collect(),
        };
        targets.iter().map(|(name, target)| (name.clone(), wanted(name, target))).collect()
    }

    /// Starts a reader for each adapter's metric that has none, and stops those that are no longer wanted.
    fn follow_adapters(&mut self, targets: &BTreeMap<Name, Arc<Target>>) {
        let mut earlier = std::mem::take(&mut self.adapters);
        for (name, target) in targets {
            for adapter in &target.adapters {
                let group = match adapter.api {
                    AdapterApi::Custom => "custom",
                    AdapterApi::External => "external",
                };
                // The settings hold the end of the URL, with its query, so no call of kube's fits.
                let (namespace, path) = (&target.workload.namespace, &adapter.path);
                let url = format!("/apis/{group}.metrics.k8s.io/v1beta1/namespaces/{namespace}/{path}");
                let key = (name.clone(), adapter.metric.clone(), url.clone());
                let task = earlier.remove(&key).unwrap_or_else(|| {
                    let (live, turns) = (self.live.clone(), self.adapter_turns.clone());
                    let reader =
                        AdapterReader { live, target: name.clone(), adapter: adapter.clone(), url, turns };
                    JoinSet::from_iter([poll::run(self.link.clone(), vec![reader])])
                });
                self.adapters.insert(key, task);
            }
        }
    }
}

impl Source for Usage {
    fn topic(&self) -> String {
        "the metrics of pods".into()
    }

    fn every(&self) -> Duration {
        self.live.get().every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let cluster = self.live.get();
        let targets = cluster.world.lock().targets.by_name.clone();
        self.follow_adapters(&targets);
        let (wanted, Kubernetes { api, world, .. }) = (self.wanted_metrics(&targets).await, &*cluster);
        let measured = targets.iter().filter(|(name, _)| !wanted[*name].is_empty());
        let kind = Kind::new("metrics.k8s.io/v1beta1", "PodMetrics", Some("pods".into()));
        let mut outcome = Ok(());
        for namespace in measured.map(|(_, target)| &target.workload.namespace).collect::<BTreeSet<_>>() {
            let list = api.list(&kind, Some(namespace), &ListParams::default()).await;
            let list = list.context("cannot read metrics.k8s.io, which metrics-server provides");
            outcome = outcome.and(list.and_then(|list| pod_samples(&world.lock(), &wanted, &list, samples)));
        }
        outcome
    }
}
