//! The metrics APIs' objects, which k8s-openapi lacks, and the figures that come from them.

use std::collections::BTreeMap;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::pod::Pod;
use crate::connect::quantity::amount_of;
use crate::core::name::Name;
use crate::core::time::Timestamp;

/// A `PodMetrics` of `metrics.k8s.io`, without its metadata.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PodMetrics {
    pub(super) timestamp: Option<Timestamp>,
    containers: Option<Vec<ContainerMetrics>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerMetrics {
    name: String,
    usage: BTreeMap<String, Quantity>,
}

impl PodMetrics {
    fn used(&self, container: &str, resource: &str) -> Option<f64> {
        let measured = self.containers.as_ref()?.iter().find(|measured| measured.name == container)?;
        amount_of(resource, &measured.usage.get(resource)?.0)
    }
}

/// A list of `custom.metrics.k8s.io` or `external.metrics.k8s.io`.
#[derive(Debug, Deserialize)]
pub(super) struct MetricValueList {
    pub(super) items: Option<Vec<MetricValue>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetricValue {
    #[serde(default)]
    pub(super) described_object: k8s_openapi::api::core::v1::ObjectReference,
    pub(super) timestamp: Option<Timestamp>,
    pub(super) value: Quantity,
}

/// `cpu` or `memory`, perhaps with `_utilization`, perhaps with `:<container>`.
#[derive(Clone, Debug, PartialEq, serde_with::DeserializeFromStr)]
pub struct Metric {
    pub(super) name: Name,
    resource: &'static str,
    /// As a percentage of what was requested.
    is_utilization: bool,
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
        Ok(Self { name: name.parse()?, resource, is_utilization: bare.is_some(), container })
    }
}

/// A container that uses this share of its CPU limit is being throttled.
const THROTTLED: f64 = 0.9;

/// One container's part in a metric.
struct Part {
    used: f64,
    request: Option<f64>,
    limit: Option<f64>,
}

/// A pod's figure, and the most that its limits would let that be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reading {
    pub(super) value: f64,
    pub(super) ceiling: Option<f64>,
}

impl Metric {
    /// `None` unless every container that it covers was measured. As for the HPA, a utilization also
    /// needs a request for the whole pod or else one for each container, where zero counts as one.
    pub(super) fn read(&self, pod: &Pod, measured: &PodMetrics) -> Option<Reading> {
        let covered =
            pod.containers.iter().filter(|(name, _)| self.container.as_ref().is_none_or(|own| own == name));
        let parts = covered.map(|(name, allowance)| {
            let [request, limit] =
                [&allowance.requests, &allowance.limits].map(|all| all.stated(self.resource));
            Some(Part { used: measured.used(name, self.resource)?, request, limit })
        });
        let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty())?;
        let used: f64 = parts.iter().map(|part| part.used).sum();
        let pod_limit = pod.pod_level.limits.stated(self.resource);
        // Memory near its limit hides no load: beyond it a pod is killed, not throttled.
        let limits = containers_ceiling(&parts, used).into_iter().chain(pod_limit);
        let ceiling = limits.reduce(f64::min).filter(|_| self.resource == "cpu");
        if !self.is_utilization {
            return Some(Reading { value: used, ceiling });
        }
        let pod_request = pod.pod_level.requests.stated(self.resource).filter(|_| self.container.is_none());
        let requested = pod_request.or_else(|| parts.iter().map(|part| part.request).sum());
        let requested = requested.filter(|requested| *requested > 0.0)?;
        let percent = |amount: f64| 100.0 * amount / requested;
        Some(Reading { value: percent(used), ceiling: ceiling.map(percent) })
    }
}

/// The sum of the limits. But a throttled main container cannot use what its sidecars leave idle.
fn containers_ceiling(parts: &[Part], used: f64) -> Option<f64> {
    let main = parts.iter().max_by(|a, b| a.used.total_cmp(&b.used))?;
    match main.limit.filter(|limit| main.used >= THROTTLED * limit) {
        Some(limit) => Some(limit + (used - main.used)),
        None => parts.iter().map(|part| part.limit).sum(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn read(name: &str, spec: &Value, measured: &Value) -> Option<Reading> {
        let pod = Pod::new(&from_value(json!({"spec": spec})).unwrap());
        name.parse::<Metric>().unwrap().read(&pod, &from_value(measured.clone()).unwrap())
    }

    fn cpu(app: &str, proxy: &str) -> Value {
        json!({"containers": [{"name": "app", "usage": {"cpu": app}}, {"name": "proxy", "usage": {"cpu": proxy}}]})
    }

    fn spec(app: Value, proxy: Value) -> Value {
        json!({"containers": [{"name": "app", "resources": app}, {"name": "proxy", "resources": proxy}]})
    }

    #[test]
    fn a_utilization_needs_every_request_and_a_total_every_figure() {
        let spec =
            spec(json!({"requests": {"cpu": "200m", "memory": "1Gi"}}), json!({"requests": {"cpu": "50m"}}));
        let mut measured = json!({"containers": [{"name": "app", "usage": {"cpu": "100000000n", "memory": "262144Ki"}},
                                                 {"name": "proxy", "usage": {"cpu": "25m", "memory": "4Mi"}}]});
        let names =
            ["cpu", "cpu_utilization", "memory", "memory_utilization", "memory_utilization:app", "cpu:other"];
        assert_eq!(
            names.map(|name| read(name, &spec, &measured).map(|reading| reading.value)),
            [Some(125.0), Some(50.0), Some(260.0), None, Some(25.0), None]
        );
        measured["containers"][1] = json!({});
        assert_eq!(read("cpu", &spec, &measured), None);
    }

    #[test]
    fn a_request_of_zero_or_one_for_the_whole_pod_is_enough() {
        let utilization = |spec: &Value| Some(read("cpu_utilization", spec, &cpu("300m", "100m"))?.value);
        let asks = |cpu| json!({"requests": {"cpu": cpu}});
        assert_eq!(utilization(&spec(asks("500m"), asks("0"))), Some(80.0));
        assert_eq!(utilization(&spec(asks("0"), asks("0"))), None);
        let mut whole = spec(asks("100m"), json!({}));
        whole["resources"] = asks("2");
        assert_eq!(utilization(&whole), Some(20.0));
    }

    #[test]
    fn the_ceiling_is_what_the_limits_allow() {
        let ceiling = |name, spec: &Value, app| read(name, spec, &cpu(app, "50m")).unwrap().ceiling;
        let limited = |request, limit| json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
        let both = spec(limited("400m", "1"), limited("100m", "500m"));
        assert_eq!(ceiling("cpu", &both, "300m"), Some(1500.0));
        assert_eq!(ceiling("cpu_utilization", &both, "300m"), Some(300.0));
        assert_eq!(ceiling("cpu_utilization:app", &both, "300m"), Some(250.0));
        assert_eq!(ceiling("cpu", &both, "990m"), Some(1050.0));

        let mut open = spec(limited("400m", "1"), json!({"requests": {"cpu": "100m"}}));
        assert_eq!(ceiling("cpu_utilization", &open, "500m"), None, "a request is no ceiling");
        open["resources"] = json!({"limits": {"cpu": "2"}});
        assert_eq!(ceiling("cpu", &open, "500m"), Some(2000.0));
    }
}
