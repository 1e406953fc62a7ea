//! The dashboard in a real browser, while the Kubernetes connector drains a node slowly.

use serde_json::json;

use crate::browser::Browser;
use crate::pools::{add_node, bind_one};
use crate::rigs::kubernetes::{DEPLOYMENTS, Kubernetes, workload};
use crate::rigs::{connect, until_counts};
use crate::support::{Stack, eventually, until};

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_drain_shows_on_its_node_and_is_no_fault() {
    let stack = Stack::start().await;
    let (server, cluster) = (stack.serve(&[]).await, Kubernetes::start_self_signed(&stack).await);
    let api = &cluster.api;
    let account = cluster.admit_connector(&["watch", "pools"]).await;
    api.post(DEPLOYMENTS, workload("web", 2)).await;
    for node in ["n1", "n2"] {
        add_node(api, node).await;
        bind_one(api, node).await;
    }
    // Once this kubelet has gone, an evicted pod stays terminating, as in a long grace period.
    let mut kubelet = api.kubelet(usize::MAX);
    until("the pods to run", async || api.pods().await.iter().all(|pod| pod["status"]["phase"] == "Running"))
        .await;
    kubelet.shutdown().await;

    let pool = json!({"nodes": {}, "group_label": "size", "exec": {"command": ["true"]}});
    let _connector = connect(&stack, "kubernetes", json!({"pools": {"all": pool}}), &account).await;
    let group = json!({"name": "small", "resources": {"cpu": 2000, "memory": 1024}, "max": 5});
    stack.publish("policy.all", json!({"groups": [group], "down": {"debounce": "2s"}})).await;
    until_counts(&stack, "all/small", "desired IS NOT NULL").await;
    let browser = Browser::start(stack.folder()).await;
    browser.open(&format!("{}/targets/all", server.url())).await;

    let draining = "[...document.querySelectorAll('.nodes li')].find(node => node.innerText.includes('draining'))?.dataset.key";
    let node =
        eventually("a draining node", async || browser.evaluate(draining).await.as_str().map(String::from))
            .await;
    assert_eq!(api.get(&format!("/api/v1/nodes/{node}")).await["spec"]["unschedulable"], true);
    // In place of a drain of minutes.
    stack
        .execute("UPDATE evenkeel.allocations SET unanswered_since = unanswered_since - interval '5m'")
        .await;
    browser.open(&format!("{}/targets/all", server.url())).await;
    let page = browser.text().await;
    assert!(page.contains(&format!("removes {node}")) && page.contains("goes once it is empty"), "{page}");
    assert!(!page.contains("unanswered") && !page.contains("did not order"), "{page}");

    let _kubelet = api.kubelet(usize::MAX);
    browser.until_text("(applied)").await;
    api.delete(&format!("/api/v1/nodes/{node}")).await;
    let nodes = "document.querySelectorAll('.nodes li').length";
    until("the node to go", async || browser.evaluate(nodes).await == 1).await;
    assert!(!browser.text().await.contains("did not order"));
}
