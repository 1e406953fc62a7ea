//! The room that real pods take, counted in placeholders. There is no I/O here.

use std::collections::HashMap;

use k8s_openapi::api::core::v1 as core;

use super::SetSettings;
use crate::connect::kubernetes::pod::PLACEHOLDER;
use crate::connect::kubernetes::task_of;
use crate::connect::pools::{asks_for, includes};
use crate::core::input::{TaskEvent, TaskState};
use crate::core::name::Labels;
use crate::core::number::tasks_for;

/// A pod that takes room, or waits for it.
pub(super) struct Pod {
    task: TaskEvent,
    priority: i32,
}

impl Pod {
    /// `None` for one that is no demand. A daemon comes with each node, so it would feed on itself.
    pub(super) fn new(pod: &core::Pod) -> Option<Self> {
        let is_placeholder =
            pod.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(PLACEHOLDER));
        let (task, spec) = (task_of(pod), pod.spec.as_ref()?);
        let is_gated = spec.scheduling_gates.iter().flatten().next().is_some();
        let is_live = task.state.is_some_and(TaskState::is_live);
        (is_live && !is_gated && !is_placeholder && task.daemon.is_none())
            .then_some(Self { task, priority: spec.priority.unwrap_or(0) })
    }
}

#[derive(Default)]
pub(super) struct Cluster {
    /// By namespace and name. `None` until they have been listed, and while their watch is broken.
    pub(super) pods: Option<HashMap<String, Pod>>,
    /// Their labels by name, likewise.
    pub(super) nodes: Option<HashMap<String, Labels>>,
}

impl Cluster {
    /// How many of a set's placeholders the pods that can evict them would fill, by the scarcest resource.
    pub(super) fn demand(&self, set: &SetSettings, priority: i32) -> Option<u32> {
        let (pods, nodes) = (self.pods.as_ref()?, self.nodes.as_ref()?);
        let is_demand = |pod: &&Pod| {
            let node = pod.task.node.as_ref().map(|node| nodes.get(node.as_str()));
            pod.priority > priority
                && match node {
                    Some(Some(labels)) => includes(labels, &set.nodes),
                    Some(None) | None => asks_for(&pod.task, &set.nodes),
                }
        };
        let requests: Vec<_> =
            pods.values().filter(is_demand).filter_map(|pod| pod.task.resources.as_ref()).collect();
        let filled = set.resources.iter().map(|(resource, size)| {
            tasks_for(requests.iter().map(|requests| requests.get(resource)).sum(), size)
        });
        filled.max()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// The demand of one pod of three cores and 1 GiB, for placeholders of a core and 1 GiB on `role: web`.
    fn demand(metadata: Value, mut spec: Value) -> Option<u32> {
        spec["containers"] =
            json!([{"name": "app", "resources": {"requests": {"cpu": "3", "memory": "1Gi"}}}]);
        let pod = Pod::new(&from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
        let nodes = from_value(json!({"web": {"role": "web"}, "db": {"role": "db"}})).unwrap();
        let set = json!({"resources": {"cpu": 1000, "memory": "1Gi"}, "nodes": {"role": "web"}});
        let pods = pod.into_iter().map(|pod| (String::new(), pod)).collect();
        Cluster { pods: Some(pods), nodes: Some(nodes) }.demand(&from_value(set).unwrap(), -10)
    }

    #[test]
    fn demand_is_the_pods_that_are_on_the_nodes_or_ask_for_them() {
        for (spec, expected) in [
            (json!({"nodeName": "web"}), 3),
            (json!({"nodeSelector": {"role": "web"}}), 3),
            (json!({"nodeName": "db"}), 0),
            (json!({}), 0),
            (json!({"nodeName": "web", "priority": -10}), 0),
            (json!({"nodeSelector": {"role": "web"}, "schedulingGates": [{"name": "quota"}]}), 0),
        ] {
            assert_eq!(demand(json!({}), spec.clone()), Some(expected), "{spec}");
        }
    }

    #[test]
    fn placeholders_daemons_and_pods_that_are_ending_are_no_demand() {
        let daemon_set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "u", "controller": true});
        for metadata in [
            json!({"labels": {PLACEHOLDER: "other"}}),
            json!({"ownerReferences": [daemon_set]}),
            json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}),
        ] {
            assert_eq!(demand(metadata, json!({"nodeName": "web"})), Some(0));
        }
    }
}
