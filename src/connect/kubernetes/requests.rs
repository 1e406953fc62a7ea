//! What a pod asks for and is limited to, added up as the scheduler and the HPA do.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::connect::legal_text;
use crate::connect::quantity::amount_of;
use crate::core::name::Text;
use crate::core::resources::Resources;

type Amounts = BTreeMap<Text, f64>;

pub(super) fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    let named = quantities.into_iter().flatten();
    named.filter_map(|(name, quantity)| Some((legal_text(name), amount_of(name, &quantity.0)?))).collect()
}

fn combine(into: &mut Amounts, more: &Amounts, join: fn(f64, f64) -> f64) {
    for (name, amount) in more {
        into.entry(name.clone()).and_modify(|known| *known = join(*known, *amount)).or_insert(*amount);
    }
}

fn requests(resources: Option<&ResourceRequirements>) -> Amounts {
    amounts(resources.and_then(|resources| resources.requests.as_ref()))
}

fn is_sidecar(init: &Container) -> bool {
    init.restart_policy.as_deref() == Some("Always")
}

/// The containers that run for as long as the pod does.
pub(super) fn lasting_containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten().filter(|init| is_sidecar(init)))
}

/// The requests and limits of one container, or those that a pod states for itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Allowance {
    pub(super) requests: Resources,
    pub(super) limits: Resources,
}

impl Allowance {
    pub(super) fn new(resources: Option<&ResourceRequirements>) -> Self {
        let limits = amounts(resources.and_then(|resources| resources.limits.as_ref()));
        // A limit of zero is no limit.
        let limits = limits.into_iter().filter(|(_, limit)| *limit > 0.0).collect();
        Self { requests: requests(resources).into_iter().collect(), limits }
    }
}

/// What the scheduler sets aside: the most that the pod needs at any stage of its life.
pub(super) fn effective_requests(spec: &PodSpec, status: Option<&PodStatus>) -> Resources {
    // While a container is being resized in place, it holds the larger of its old and new requests.
    let held = |container: &Container| {
        let lists = status
            .into_iter()
            .flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
        let mut held = requests(container.resources.as_ref());
        for running in lists.flatten().flatten().filter(|running| running.name == container.name) {
            combine(&mut held, &requests(running.resources.as_ref()), f64::max);
        }
        held
    };
    let (add, mut lasting, mut peak) = (|a, b| a + b, Amounts::new(), Amounts::new());
    for init in spec.init_containers.iter().flatten() {
        let mut stage = lasting.clone();
        combine(&mut stage, &held(init), add);
        combine(&mut peak, &stage, f64::max);
        if is_sidecar(init) {
            lasting = stage;
        }
    }
    for container in &spec.containers {
        combine(&mut lasting, &held(container), add);
    }
    combine(&mut peak, &lasting, f64::max);
    // Pod-level requests replace the containers'.
    peak.extend(requests(spec.resources.as_ref()));
    combine(&mut peak, &amounts(spec.overhead.as_ref()), add);
    peak.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn requests_are_those_of_the_most_demanding_stage() {
        let asks = |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}});
        let spec = json!({
            "initContainers": [{"restartPolicy": "Always", "resources": asks("100m", "64Mi")}, {"resources": asks("2", "32Mi")}],
            "containers": [{"resources": asks("500m", "1Gi")}, {}],
            "overhead": {"cpu": "10m"},
        });
        assert_eq!(
            json!(effective_requests(&from_value(spec).unwrap(), None)),
            json!({"cpu": 2110.0, "memory": 1088.0})
        );
    }
}
