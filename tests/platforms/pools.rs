//! A pool of Kubernetes nodes. The test stands in for the cloud and for the scheduler.

use serde_json::{Value, json};

use crate::rigs::kubernetes::{Api, DEPLOYMENTS, Kubernetes, PODS, workload};
use crate::rigs::{connect, until_counts, until_failure};
use crate::support::{Stack, eventually, until};

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

pub async fn add_node(api: &Api, name: &str) {
    let status = json!({"allocatable": {"cpu": "2", "memory": "1Gi"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let metadata = json!({"name": name, "labels": {"size": "small"}});
    api.post(
        "/api/v1/nodes",
        json!({"metadata": metadata, "spec": {"providerID": format!("cloud://{name}")}, "status": status}),
    )
    .await;
}

pub async fn bind_one(api: &Api, node: &str) {
    let is_unbound = |pod: &Value| pod["spec"]["nodeName"].is_null();
    let pod = eventually("a pod with no node", async || api.pods().await.into_iter().find(is_unbound)).await;
    let name = pod["metadata"]["name"].as_str().unwrap();
    api.post(
        &format!("{PODS}/{name}/binding"),
        json!({"metadata": {"name": name}, "target": {"name": node}}),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_orders_nodes_and_drains_one_only_as_the_budget_allows() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start_self_signed(&stack).await);
    let (api, calls) = (&cluster.api, stack.folder().join("calls"));
    let called = || {
        std::fs::read_to_string(&calls)
            .unwrap_or_default()
            .lines()
            .flat_map(serde_json::from_str)
            .collect::<Vec<Value>>()
    };
    add_node(api, "n1").await;
    api.post(DEPLOYMENTS, workload("web", 3)).await;
    let pool = json!({"nodes": {}, "group_label": "size", "exec": {"command": ["tee", "-a", calls]}});
    let account = cluster.admit_connector(&["watch", "pools"]).await;
    // The connector's own Deployment would be demand too.
    api.delete("/apis/apps/v1/namespaces/evenkeel/deployments/connector").await;
    until("its pod to go", async || api.get("/api/v1/namespaces/evenkeel/pods").await["items"] == json!([]))
        .await;
    let _connector = connect(&stack, "kubernetes", json!({"pools": {"all": pool}}), &account).await;
    let group = json!({"name": "small", "resources": {"cpu": 2000, "memory": 1024}, "max": 5});
    stack
        .publish("policy.all", json!({"groups": [group], "down": {"debounce": "2s", "cooldown": "0s"}}))
        .await;

    let order = eventually("an order", async || called().pop()).await;
    assert_eq!((&order["target"], &order["to"]), (&json!("all/small"), &json!(2)));
    add_node(api, "n2").await;
    for node in ["n1", "n2"] {
        bind_one(api, node).await;
    }
    let _kubelet = api.kubelet(usize::MAX);
    let budget = json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}});
    api.post(BUDGETS, budget).await;
    until_counts(&stack, "all/small", "running = 2").await;

    // Two pods are left, one on each node, and either node could hold both.
    api.patch(&format!("{DEPLOYMENTS}/web"), json!({"spec": {"replicas": 2}})).await;
    until_failure(&stack, "all/small", "disruption budget").await;
    let cordoned = async || {
        let nodes = api.get("/api/v1/nodes").await["items"].as_array().unwrap().clone();
        nodes
            .into_iter()
            .find(|node| node["spec"]["unschedulable"] == true)
            .map(|node| node["metadata"]["name"].clone())
    };
    until("the node to be uncordoned", async || cordoned().await.is_none()).await;
    assert_eq!(api.pods().await.iter().filter(|pod| !pod["spec"]["nodeName"].is_null()).count(), 2);
    assert_eq!(called().len(), 1);

    api.patch(&format!("{BUDGETS}/web"), json!({"spec": {"minAvailable": 1}})).await;
    let removal = eventually("a removal", async || called().get(1).cloned()).await;
    let node = removal["remove"][0].as_str().unwrap();
    assert_eq!((&removal["to"], &removal["machines"]), (&json!(1), &json!([format!("cloud://{node}")])));
    assert_eq!(cordoned().await, Some(json!(node)));
    assert!(api.pods().await.iter().all(|pod| pod["spec"]["nodeName"] != node));
    api.delete(&format!("/api/v1/nodes/{node}")).await;
    until_counts(&stack, "all/small", "desired = 1 AND running = 1 AND stopping = 0").await;
}
