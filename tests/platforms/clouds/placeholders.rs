//! Placeholder pods under the real scheduler. The test stands in for the node autoscaler.

use std::path::Path;

use evenkeel::connect::kubernetes::task_of;
use evenkeel::files::Documents;
use serde_json::{Value, json};

use super::{add_node, items, scale_web, until_placed};
use crate::rigs::kubernetes::{Api, DEPLOYMENTS, Kubernetes, workload};
use crate::rigs::{connect, until_counts, until_report, write};
use crate::support::{Stack, until};

const PLACEHOLDERS: &str = "/api/v1/namespaces/evenkeel/pods";
const SETS: &str = "/apis/apps/v1/namespaces/evenkeel/deployments";
const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";

async fn until_placeholders(api: &Api, placed: usize, pending: usize) {
    until(&format!("{placed} placeholders on nodes and {pending} pending"), async || {
        let pods = items(api.get(PLACEHOLDERS).await);
        pods.len() == placed + pending
            && pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count() == placed
    })
    .await;
}

/// Applies the shipped roles, and gives the connector's `KUBECONFIG` and the shipped class.
async fn admit(cluster: &Kubernetes) -> ([(&'static str, String); 1], Value) {
    let account = cluster.admit_connector(&[]).await;
    let mut config: Value = serde_json::from_slice(&std::fs::read(&account[0].1).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = json!("evenkeel");
    std::fs::write(&account[0].1, config.to_string()).unwrap();
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/kubernetes/placeholders.yaml");
    let mut objects = Documents::read(&file).unwrap().values;
    for role in objects.split_off(1) {
        let scope = if role["metadata"]["namespace"].is_null() { "" } else { "/namespaces/evenkeel" };
        let plural = role["kind"].as_str().unwrap().to_lowercase() + "s";
        cluster.api.post(&format!("/apis/rbac.authorization.k8s.io/v1{scope}/{plural}"), role).await;
    }
    (account, objects.remove(0))
}

#[tokio::test(flavor = "multi_thread")]
async fn placeholders_bring_nodes_early_give_way_to_pods_and_are_cleaned_up() {
    let stack = Stack::start().await;
    let (_serve, cluster) = (stack.serve(&[]).await, Kubernetes::start(&stack).await);
    let (api, _scheduler) = (&cluster.api, cluster.scheduler(json!({})));
    for node in ["n1", "n2"] {
        add_node(api, node, "").await;
    }
    api.post(DEPLOYMENTS, workload("web", 2)).await;
    let (_kubelet, (account, class)) = (api.kubelet(usize::MAX), admit(&cluster).await);
    let set = json!({"resources": {"cpu": 1000, "memory": "1Gi"}, "tolerations": ["spot", "gpu=true:NoSchedule"], "every": "1s"});
    let mut connector = connect(&stack, "placeholders", json!({"room": set}), &account).await;
    // With the usual priority they would keep real pods out.
    until_report(&stack, json!({"status": "missing"})).await;
    assert!(items(api.get(SETS).await).is_empty());
    api.post(CLASSES, class).await;

    stack
        .publish("policy.room", json!({"min": 6, "max": 50, "checks": [{"exact": {"metric": "demand"}}]}))
        .await;
    until_placeholders(api, 2, 2).await;
    let placeholder = serde_json::from_value(items(api.get(PLACEHOLDERS).await).remove(0)).unwrap();
    assert_eq!(task_of(&placeholder).expendable, Some(true), "a pool would take it for demand");
    add_node(api, "n3", "").await;
    until_placeholders(api, 4, 0).await;

    // With the connector away, the scheduler alone makes room.
    connector.kill().unwrap();
    scale_web(api, 5).await;
    until_placed(api, 5, 3).await;
    until_placeholders(api, 1, 3).await;
    // The pods were foreseen, so no placeholder is left to order a further node.
    connector.start().unwrap();
    until_placeholders(api, 1, 0).await;
    stack
        .until_sql("SELECT max(value) = 5 FROM evenkeel.samples WHERE target = 'room' AND metric = 'demand'")
        .await;
    scale_web(api, 3).await;
    until_placeholders(api, 3, 0).await;

    stack.publish("policy.room", "null").await;
    until_placeholders(api, 0, 0).await;
    write(stack.folder(), "placeholders.yaml", json!({"placeholders": {"other": set}}));
    until_counts(&stack, "other", "desired = 0").await;
    stack.publish("policy.other", json!({"min": 4, "max": 4})).await;
    until_counts(&stack, "other", "desired = 4").await;
    until_placeholders(api, 1, 0).await;
    until("the earlier set to go", async || {
        items(api.get(SETS).await).iter().map(super::name).eq(["placeholder-other"])
    })
    .await;
    connector.kill().unwrap();
    api.delete(&format!("{CLASSES}/evenkeel-placeholder")).await;
    until_placeholders(api, 0, 0).await;
    until_placed(api, 3, 3).await;
}
