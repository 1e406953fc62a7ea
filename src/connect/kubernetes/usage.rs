//! Polling the metrics APIs for samples: pods' CPU and memory, and what adapters serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;

use super::Kubernetes;
use super::api::Kind;
use super::metrics::{Metric, MetricValueList, PodMetrics};
use super::objects::Id;
use super::settings::{Adapter, AdapterApi, Target};
use super::world::World;
use crate::connect::event::Event;
use crate::connect::health::Topic;
use crate::connect::link::Link;
use crate::connect::now;
use crate::connect::poll::Source;
use crate::connect::quantity::quantity;
use crate::connect::reload::Live;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// For a target that lists none, until a policy says which it reads.
const USUAL_METRICS: [&str; 2] = ["cpu", "memory"];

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

fn topic_of(target: &Name, adapter: &Adapter) -> String {
    format!("the adapter's metric for {target}.{}", adapter.metric)
}

pub(super) struct Usage {
    live: Arc<Live<Kubernetes>>,
    link: Link,
    /// So that the trouble of an adapter ends when it is no longer read.
    topics: BTreeMap<String, Topic>,
    /// The metrics that each target's policy reads, as evenkeel last said.
    read_by_policies: BTreeMap<Name, BTreeSet<Name>>,
}

impl Usage {
    pub(super) fn new(live: Arc<Live<Kubernetes>>, link: Link) -> Self {
        Self { live, link, topics: BTreeMap::new(), read_by_policies: BTreeMap::new() }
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

    async fn read_adapter(&self, name: &Name, target: &Target, adapter: &Adapter) -> Result<Vec<Event>> {
        let Kubernetes { api, world, .. } = &*self.live.get();
        let group = match adapter.api {
            AdapterApi::Custom => "custom",
            AdapterApi::External => "external",
        };
        // The settings hold the end of the URL, with its query, so no call of kube's fits.
        let (namespace, path) = (&target.workload.namespace, &adapter.path);
        let url = format!("/apis/{group}.metrics.k8s.io/v1beta1/namespaces/{namespace}/{path}");
        let list = api.get_url(&url).await?;
        adapter_samples(&world.lock(), name, adapter, list)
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
        let mut earlier = std::mem::take(&mut self.topics);
        for topic in targets
            .iter()
            .flat_map(|(name, target)| target.adapters.iter().map(|adapter| topic_of(name, adapter)))
        {
            self.topics.entry(topic).or_insert_with_key(|topic| {
                earlier.remove(topic).unwrap_or_else(|| self.link.health.topic(topic.clone()))
            });
        }
        drop(earlier);
        let wanted = self.wanted_metrics(&targets).await;
        let (usage, Kubernetes { api, world, .. }) = (&*self, &*cluster);
        let mut reads = Vec::new();
        for (name, target) in &targets {
            for adapter in &target.adapters {
                reads.push(async move {
                    let outcome = usage.read_adapter(name, target, adapter).await;
                    usage.link.health.note(&topic_of(name, adapter), outcome)
                });
            }
        }
        samples.extend(join_all(reads).await.into_iter().flatten().flatten());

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
