//! Samples from the metrics APIs: pods' CPU and memory, and what adapters serve.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::Value;

use super::Kubernetes;
use super::objects::{Pod, each, text};
use super::settings::{Adapter, AdapterApi};
use super::world::World;
use crate::connect::event::Event;
use crate::connect::health::Health;
use crate::connect::now;
use crate::connect::poll::Source;
use crate::connect::quantity::{amount_of, quantity};
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// `cpu` or `memory`, perhaps with `_utilization`, perhaps with `:<container>`.
#[derive(Clone, Debug, serde_with::DeserializeFromStr)]
pub struct Metric {
    name: Name,
    resource: &'static str,
    /// As a percentage of what was requested.
    is_share: bool,
    container: Option<String>,
}

impl FromStr for Metric {
    type Err = String;
    fn from_str(name: &str) -> Result<Self, String> {
        let (measure, container) =
            name.split_once(':').map_or((name, None), |(measure, own)| (measure, Some(own.into())));
        let bare = measure.strip_suffix("_utilization");
        let resource = ["cpu", "memory"].into_iter().find(|known| *known == bare.unwrap_or(measure));
        let resource = resource
            .ok_or_else(|| format!("`{name}` is not cpu, memory, cpu_utilization or memory_utilization"))?;
        Ok(Self { name: name.parse()?, resource, is_share: bare.is_some(), container })
    }
}

impl Metric {
    /// `None` unless every container that it covers was measured and, for a share, has a request.
    fn read(&self, pod: &Pod, measured: &Value) -> Option<f64> {
        let covered =
            pod.containers.iter().filter(|(name, _)| self.container.as_ref().is_none_or(|own| own == name));
        let figures = covered.map(|(name, requests)| {
            let container = each(&measured["containers"]).find(|container| container["name"] == **name)?;
            let (used, requested) =
                (amount_of(self.resource, &container["usage"][self.resource])?, requests.get(self.resource));
            (requested > 0.0 || !self.is_share).then_some((used, requested))
        });
        let (used, requested) =
            figures.collect::<Option<Vec<_>>>()?.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        Some(if self.is_share { 100.0 * used / requested } else { used })
    }
}

fn measured_at(item: &Value) -> Timestamp {
    text(&item["timestamp"]).parse().unwrap_or_else(|_| now())
}

/// From a `PodMetricsList`. Fails if a pod's figures could not all be worked out.
fn pod_samples(world: &World, list: &Value, samples: &mut Vec<Event>) -> Result<()> {
    let mut lacking = BTreeSet::new();
    for item in each(&list["items"]) {
        let Some((pod, target)) =
            world.pod(text(&item["metadata"]["namespace"]), text(&item["metadata"]["name"]))
        else {
            continue;
        };
        for metric in &world.targets[target].metrics {
            match metric.read(pod, item) {
                Some(value) => samples.push(Event::sample(
                    target,
                    &metric.name,
                    Some(&pod.news.task),
                    value,
                    measured_at(item),
                )),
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

/// From a list of custom or external metrics. Pods' values stay apart, and others are added up.
fn adapter_samples(world: &World, target: &Name, adapter: &Adapter, list: &Value) -> Result<Vec<Event>> {
    let (mut samples, mut total) = (Vec::new(), None);
    for item in each(&list["items"]) {
        let (value, object) =
            (quantity(&item["value"]).context("a value is negative or no number")?, &item["describedObject"]);
        if adapter.path.starts_with("pods/*/") {
            let own = world
                .pod(text(&object["namespace"]), text(&object["name"]))
                .filter(|(_, own)| *own == target);
            samples.extend(own.map(|(pod, _)| {
                Event::sample(target, &adapter.metric, Some(&pod.news.task), value, measured_at(item))
            }));
        } else {
            let (sum, oldest) = total.unwrap_or((0.0, Timestamp::NEVER));
            total = Some((sum + value, measured_at(item).min(oldest)));
        }
    }
    samples.extend(total.map(|(sum, time)| Event::sample(target, &adapter.metric, None, sum, time)));
    ensure!(!samples.is_empty(), "the result is empty, so nothing is published");
    Ok(samples)
}

pub struct Usage {
    pub cluster: Arc<Kubernetes>,
    pub health: Health,
}

impl Source for Usage {
    fn topic(&self) -> String {
        "the metrics of pods".into()
    }

    fn every(&self) -> Duration {
        self.cluster.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (Kubernetes { api, world, .. }, health) = (&*self.cluster, &self.health);
        let targets = world.lock().targets.clone();
        let adapters = targets
            .iter()
            .flat_map(|(name, target)| target.adapters.iter().map(move |adapter| (name, target, adapter)));
        let mut reads = Vec::new();
        for (name, target, adapter) in adapters {
            let group = match adapter.api {
                AdapterApi::Custom => "custom",
                AdapterApi::External => "external",
            };
            let path = format!(
                "/apis/{group}.metrics.k8s.io/v1beta1/namespaces/{}/{}",
                target.workload.namespace, adapter.path
            );
            reads.push(async move {
                let outcome = api
                    .get(&path)
                    .await
                    .and_then(|list| adapter_samples(&world.lock(), name, adapter, &list));
                health.note(&format!("the adapter's metric for {name}.{}", adapter.metric), outcome)
            });
        }
        samples.extend(join_all(reads).await.into_iter().flatten().flatten());

        let measured = targets.values().filter(|target| !target.metrics.is_empty());
        let mut outcome = Ok(());
        for namespace in measured.map(|target| &target.workload.namespace).collect::<BTreeSet<_>>() {
            let list = api.get(&format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods")).await;
            let list = list.context("cannot read metrics.k8s.io, which metrics-server provides");
            outcome = outcome.and(list.and_then(|list| pod_samples(&world.lock(), &list, samples)));
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_share_needs_every_request_and_a_total_every_figure() {
        let containers = json!([{"name": "app", "resources": {"requests": {"cpu": "200m", "memory": "1Gi"}}},
                                {"name": "proxy", "resources": {"requests": {"cpu": "50m"}}}]);
        let pod = Pod::new(&json!({"spec": {"containers": containers}}));
        let mut measured = json!({"containers": [{"name": "app", "usage": {"cpu": "100000000n", "memory": "262144Ki"}},
                                                 {"name": "proxy", "usage": {"cpu": "25m", "memory": "4Mi"}}]});
        let read = |name: &str, measured: &Value| name.parse::<Metric>().unwrap().read(&pod, measured);
        let names =
            ["cpu", "cpu_utilization", "memory", "memory_utilization", "memory_utilization:app", "cpu:other"];
        assert_eq!(
            names.map(|name| read(name, &measured)),
            [Some(125.0), Some(50.0), Some(260.0), None, Some(25.0), None]
        );
        measured["containers"][1] = json!({});
        assert_eq!(read("cpu", &measured), None);
    }
}
