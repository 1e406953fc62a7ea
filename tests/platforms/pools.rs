//! What the Kubernetes connector refuses, whatever a command says, and how it keeps pods off the nodes
//! that go next. The tests stand in for the cloud.

use serde_json::{Value, json};

use crate::rigs::kubernetes::{Api, DEPLOYMENTS, Kubernetes, PODS, workload};
use crate::rigs::{answer, connect, order_down};
use crate::support::{Stack, eventually, until};

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const GOING: &str = "evenkeel/going";
const GROUP: &str = "all/small";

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
async fn no_machine_goes_unless_it_is_named_drained_and_free_to_go() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, calls) = (&cluster.api, stack.folder().join("calls"));
    let called = || -> Vec<Value> {
        std::fs::read_to_string(&calls).unwrap_or_default().lines().flat_map(serde_json::from_str).collect()
    };
    let is_cordoned =
        async |node: &str| api.get(&format!("/api/v1/nodes/{node}")).await["spec"]["unschedulable"] == true;
    let mut web = workload("web", 3);
    web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(3600);
    api.post(DEPLOYMENTS, web).await;
    for node in ["n1", "n2", "n3"] {
        add_node(api, node).await;
        bind_one(api, node).await;
    }
    let kubelet = api.kubelet(usize::MAX);
    let budget = json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}}});
    api.post(BUDGETS, budget).await;
    let until_allowed = async |evictions: u32| {
        until("the budget's status", async || {
            let status = &api.get(&format!("{BUDGETS}/web")).await["status"];
            status["currentHealthy"] == 3 && status["disruptionsAllowed"] == evictions
        })
        .await;
    };
    until_allowed(0).await;
    // From here on an evicted pod stays Terminating, as on a node that is slow or dead.
    drop(kubelet);
    let pool = json!({"nodes": {}, "group_label": "size", "exec": {"command": ["tee", "-a", calls]}});
    let account = cluster.admit_connector(&["watch", "pools"]).await;
    let mut connector = connect(&stack, "kubernetes", json!({"pools": {"all": pool}}), &account).await;
    let down = async |generation, sizes, remove: &[&str]| {
        order_down(&stack, GROUP, generation, sizes, remove).await;
        answer(&stack, generation).await
    };

    assert!(down(1, (3, 2), &[]).await.contains("not drained"));
    assert!(down(2, (2, 1), &["n1"]).await.contains("not drained"));
    assert!(down(3, (3, 2), &["n1"]).await.contains("disruption budget"));
    api.patch("/api/v1/nodes/n2", json!({"spec": {"unschedulable": true}})).await;
    assert!(down(4, (3, 2), &["n2"]).await.contains("someone else has cordoned it"));
    assert!(called().is_empty() && !is_cordoned("n1").await && api.pods().await.len() == 3);

    assert_eq!(down(5, (5, 3), &[]).await, "applied");
    let withdrawal = &called()[0];
    let kept = ["cloud://n1", "cloud://n2", "cloud://n3"];
    assert_eq!(
        json!([withdrawal["withdraw"], withdrawal["machines"], withdrawal["keep"]]),
        json!([2, [], kept])
    );

    // A drain is undone if its command no longer stands when the connector is back.
    api.patch(&format!("{BUDGETS}/web"), json!({"spec": {"minAvailable": 0}})).await;
    until_allowed(3).await;
    order_down(&stack, GROUP, 6, (3, 2), &["n1"]).await;
    until("a cordon", async || is_cordoned("n1").await).await;
    connector.kill().unwrap();
    order_down(&stack, GROUP, 7, (3, 2), &["no-such-node"]).await;
    connector.start().unwrap();
    until("the cordon to be lifted", async || !is_cordoned("n1").await).await;
    assert!(is_cordoned("n2").await);

    // Otherwise it is finished, although the node has died and will confirm nothing.
    order_down(&stack, GROUP, 8, (3, 2), &["n3"]).await;
    let is_leaving =
        |pod: &Value| pod["spec"]["nodeName"] == "n3" && !pod["metadata"]["deletionTimestamp"].is_null();
    until("an eviction", async || api.pods().await.iter().any(is_leaving)).await;
    connector.kill().unwrap();
    assert_eq!(called().len(), 1);
    api.patch(
        "/api/v1/nodes/n3/status",
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .await;
    connector.start().unwrap();
    assert_eq!(answer(&stack, 8).await, "applied");
    let removal = eventually("a removal", async || called().get(1).cloned()).await;
    assert_eq!(
        json!([removal["to"], removal["machines"], removal["withdraw"]]),
        json!([2, ["cloud://n3"], 0])
    );
    assert!(is_cordoned("n3").await);
}

async fn taints(api: &Api, node: &str) -> Vec<Value> {
    let node = api.get(&format!("/api/v1/nodes/{node}")).await;
    node["spec"]["taints"].as_array().into_iter().flatten().map(|taint| taint["key"].clone()).collect()
}

/// Starts a pod, and gives the node that the scheduler chose.
async fn place(api: &Api, name: &str, cpu: &str) -> String {
    let mut deployment = workload(name, 1);
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(cpu);
    api.post(DEPLOYMENTS, deployment).await;
    eventually("a node for the pod", async || {
        let pod = api.pods().await.into_iter().find(|pod| pod["metadata"]["labels"]["app"] == name)?;
        pod["spec"]["nodeName"].as_str().map(String::from)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn new_pods_avoid_the_node_that_goes_next_and_its_taint_is_always_cleared() {
    let stack = Stack::start().await;
    let (mut serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, _scheduler, _kubelet) =
        (&cluster.api, cluster.scheduler(json!({})), cluster.api.kubelet(usize::MAX));
    let add = async |node: &str, taints: Value| {
        add_node(api, node).await;
        let status = json!({"status": {"allocatable": {"pods": "110"}}});
        api.patch(&format!("/api/v1/nodes/{node}/status"), status).await;
        api.patch(&format!("/api/v1/nodes/{node}"), json!({"spec": {"taints": taints}})).await;
    };
    let theirs = json!({"key": "theirs", "effect": "PreferNoSchedule"});
    // As if an earlier connector had been killed.
    add("used", json!([theirs, {"key": GOING, "value": "1", "effect": "PreferNoSchedule"}])).await;
    assert_eq!(place(api, "first", "1").await, "used");
    add("empty", json!([theirs])).await;

    let pool = json!({"nodes": {}, "group_label": "size", "exec": {"command": ["true"]}});
    let account = cluster.admit_connector(&["watch", "pools"]).await;
    let _connector = connect(&stack, "kubernetes", json!({"pools": {"all": pool}}), &account).await;
    let policy = json!({"groups": [{"name": "small", "max": 2}], "down": {"debounce": "1h"}});
    let until_tainted = async |expected: [bool; 2]| {
        let is_tainted = async |node| taints(api, node).await.contains(&json!(GOING));
        until("the taints", async || [is_tainted("used").await, is_tainted("empty").await] == expected).await;
    };
    stack.publish("policy.all", policy).await;
    until_tainted([false, true]).await;
    assert_eq!(place(api, "steered", "500m").await, "used", "the scheduler's own choice is the emptiest");

    stack.publish("override.all", json!({"pause": true})).await;
    until_tainted([false, false]).await;
    stack.publish("override.all", "null").await;
    until_tainted([false, true]).await;

    // The taint keeps no pod from a node that it needs, and the node is then no longer spare.
    assert_eq!(place(api, "large", "1500m").await, "empty");
    until_tainted([false, false]).await;
    api.patch(&format!("{DEPLOYMENTS}/large"), json!({"spec": {"replicas": 0}})).await;
    until_tainted([false, true]).await;

    serve.kill().unwrap();
    until_tainted([false, false]).await;
    assert_eq!(
        [taints(api, "used").await, taints(api, "empty").await],
        [[json!("theirs")], [json!("theirs")]]
    );
}
