//! MachineDeployments on the real API server, with a stand-in for Cluster API's controllers.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{LATER, activate, discover, items, name, scale_web, sync_nodes, until_placed};
use crate::rigs::kubernetes::{Api, DEPLOYMENTS, Kubernetes, workload};
use crate::rigs::{answer, connect, order_down, until_counts, until_failure};
use crate::support::{Stack, until};

const GROUPS: &str = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinedeployments";
const MACHINES: &str = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
/// The group whose Machines all fail.
const BROKEN: &str = "cheap";

async fn define(api: &Api) {
    api.define("cluster.x-k8s.io", "v1beta2", "machines", "Machine").await;
    api.define(INFRASTRUCTURE, "v1alpha7", "metalmachinetemplates", "MetalMachineTemplate").await;
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1beta2", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}});
    let names = json!({"plural": "machinedeployments", "kind": "MachineDeployment"});
    let spec =
        json!({"group": "cluster.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]});
    let definition = json!({"metadata": {"name": "machinedeployments.cluster.x-k8s.io"}, "spec": spec});
    api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
    until("MachineDeployments", async || api.get(GROUPS).await["items"].is_array()).await;
    let template = json!({
        "apiVersion": format!("{INFRASTRUCTURE}/v1alpha7"), "kind": "MetalMachineTemplate", "metadata": {"name": "small"},
        "status": {"capacity": {"cpu": "2", "memory": "8Gi"}},
    });
    api.post(&format!("/apis/{INFRASTRUCTURE}/v1alpha7/namespaces/default/metalmachinetemplates"), template)
        .await;
}

async fn add_group(api: &Api, name: &str, cluster: &str, mut annotations: Value) {
    annotations["cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"] = json!("0");
    annotations["cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"] = json!("4");
    let machine = json!({"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "MetalMachineTemplate", "name": "small"}});
    let group = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineDeployment", "metadata": {"name": name, "annotations": annotations},
        "spec": {"clusterName": cluster, "replicas": 0, "template": {"spec": machine}},
    });
    api.post(GROUPS, group).await;
}

fn new_machine(group: &str) -> Value {
    let name = format!("{group}-{}", uuid::Uuid::new_v4());
    let failure = json!({"type": "InfrastructureReady", "status": "False", "reason": "InstanceProvisionFailed", "message": "no quota"});
    let (spec, status) = match group {
        BROKEN => (json!({}), json!({"conditions": [failure]})),
        _ => (json!({"providerID": format!("metal://{name}")}), json!({"nodeRef": {"name": name}})),
    };
    let metadata =
        json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "prod", DEPLOYMENT_LABEL: group}});
    json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata, "spec": spec, "status": status})
}

/// One round of the controllers. Left to choose a Machine, they take one that has pods.
async fn reconcile(api: &Api) -> Vec<String> {
    for group in items(api.get(GROUPS).await) {
        let (machines, pods) = (items(api.get(MACHINES).await), api.pods().await);
        let own =
            machines.iter().filter(|machine| machine["metadata"]["labels"][DEPLOYMENT_LABEL] == name(&group));
        let is_empty = |machine: &Value| pods.iter().all(|pod| pod["spec"]["nodeName"] != name(machine));
        let own = own.sorted_by_key(|machine| {
            (machine["metadata"]["annotations"][DELETE_MACHINE].is_null(), is_empty(machine))
        });
        let (count, replicas) = (own.len(), group["spec"]["replicas"].as_u64().unwrap_or(0) as usize);
        for machine in own.take(count.saturating_sub(replicas)) {
            api.delete(&format!("{MACHINES}/{}", name(machine))).await;
        }
        for _ in count..replicas {
            api.post(MACHINES, new_machine(name(&group))).await;
        }
    }
    let machines = items(api.get(MACHINES).await);
    let joined = machines
        .iter()
        .filter_map(|machine| Some((name(machine).into(), machine["spec"]["providerID"].as_str()?.into())));
    sync_nodes(api, joined.collect()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_passes_over_failed_machines_and_deletes_only_the_drained_one() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, _scheduler) = (&cluster.api, cluster.scheduler(json!({})));
    define(api).await;
    add_group(api, BROKEN, "prod", json!({"capacity.cluster-autoscaler.kubernetes.io/memory": "4Gi"})).await;
    add_group(api, "steady", "prod", json!({})).await;
    add_group(api, "elsewhere", "staging", json!({})).await;

    let managed_apart = json!({"cluster": "prod", "kubeconfig": stack.folder().join("admin.kubeconfig")});
    let policy =
        discover(&stack, json!({"kubernetes": {"pools": {"prod": {"cluster_api": managed_apart}}}}), &[])
            .remove(0);
    let expected = json!([
        {"name": "cheap", "min": 0, "max": 4, "resources": {"cpu": 2000, "memory": 4096}, "cost": 2.5},
        {"name": "steady", "min": 0, "max": 4, "resources": {"cpu": 2000, "memory": 8192}, "cost": 3},
    ]);
    assert_eq!(policy["groups"], expected);

    let undrained = Arc::new(Mutex::new(Vec::new()));
    let (own_api, seen) = (api.clone(), undrained.clone());
    let _controllers = JoinSet::from_iter([async move {
        loop {
            let lost = reconcile(&own_api).await;
            seen.lock().extend(lost);
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }]);
    let _kubelet = api.kubelet(usize::MAX);
    let account = cluster.admit_connector(&["watch", "pools", "cluster-api"]).await;
    let pool = json!({"cluster_api": {"cluster": "prod", "namespace": "default", "every": "500ms"}});
    let _connector = connect(&stack, "kubernetes", json!({"pools": {"prod": pool}}), &account).await;
    until_counts(&stack, "prod/steady", "desired = 0").await;
    activate(&stack, policy).await;

    api.post(DEPLOYMENTS, workload("web", 5)).await;
    until_placed(api, 5, 3).await;
    until_failure(&stack, "prod/cheap", "InstanceProvisionFailed no quota").await;
    scale_web(api, 3).await;
    let nodes = until_placed(api, 3, 2).await;
    until("only the nodes' Machines to be left", async || {
        items(api.get(MACHINES).await).iter().map(name).eq(nodes.iter().map(name))
    })
    .await;
    assert_eq!(*undrained.lock(), [""; 0]);

    // Cluster API would take the Machine that a person has marked, and not the drained one.
    stack.publish("policy.prod", "null").await;
    let mark = json!({"metadata": {"annotations": {DELETE_MACHINE: "yes"}}});
    api.patch(&format!("{MACHINES}/{}", name(&nodes[0])), mark).await;
    order_down(&stack, "prod/steady", LATER, (2, 1), &[name(&nodes[1])]).await;
    assert!(answer(&stack, LATER).await.contains("someone has marked"));
    assert_eq!(api.get(&format!("{GROUPS}/steady")).await["spec"]["replicas"], 2);
}
