//! The back ends that reach a cloud with no script.

mod aws;
mod cluster_api;
mod moto;
mod placeholders;

use std::collections::BTreeMap;
use std::path::Path;

use evenkeel::files::Documents;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rigs::kubernetes::{Api, DEPLOYMENTS};
use crate::rigs::write;
use crate::support::{Stack, eventually, run};

/// A generation above any that `serve` has sent, for a command of the test's own.
const LATER: u64 = 1 << 50;
const NODES: &str = "/api/v1/nodes";

fn items(list: Value) -> Vec<Value> {
    list["items"].as_array().cloned().unwrap_or_default()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// A ready node with two cores and no label, so that only its machine can tell its group.
async fn add_node(api: &Api, name: &str, provider_id: &str) {
    let allocatable = json!({"cpu": "2", "memory": "8Gi", "pods": "110"});
    let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    api.post(
        NODES,
        json!({"metadata": {"name": name}, "spec": {"providerID": provider_id}, "status": status}),
    )
    .await;
}

/// Makes the nodes those of these machines, each a name and a provider's id. Gives the nodes that
/// lost their machine while they could still take pods, or had some.
async fn sync_nodes(api: &Api, mut machines: BTreeMap<String, String>) -> Vec<String> {
    let mut undrained = Vec::new();
    for node in items(api.get(NODES).await) {
        if machines.remove(name(&node)).is_none() {
            let has_pods = api.pods().await.iter().any(|pod| pod["spec"]["nodeName"] == name(&node));
            undrained
                .extend((has_pods || node["spec"]["unschedulable"] != true).then(|| name(&node).to_owned()));
            api.call(Method::DELETE, &format!("{NODES}/{}", name(&node)), Value::Null).await.unwrap();
        }
    }
    for (name, provider_id) in machines {
        add_node(api, &name, &provider_id).await;
    }
    undrained
}

async fn scale_web(api: &Api, replicas: u32) {
    api.patch(&format!("{DEPLOYMENTS}/web"), json!({"spec": {"replicas": replicas}})).await;
}

/// Waits until there are this many pods, all on a node, and this many nodes. Gives the nodes.
async fn until_placed(api: &Api, pods: usize, nodes: usize) -> Vec<Value> {
    eventually(&format!("{pods} pods on {nodes} nodes"), async || {
        let (all, found) = (api.pods().await, items(api.get(NODES).await));
        let is_placed = all.len() == pods && all.iter().all(|pod| pod["spec"]["nodeName"].is_string());
        (is_placed && found.len() == nodes).then_some(found)
    })
    .await
}

/// The policies that `import --discover` writes for these settings.
fn discover(stack: &Stack, settings: Value, variables: &[(&str, String)]) -> Vec<Value> {
    let file = write(stack.folder(), "discover.yaml", settings);
    let printed =
        run(stack.evenkeel().args(["import", "--discover", &file]).envs(variables.iter().cloned())).ok();
    Documents::parse(Path::new("-"), printed).unwrap().values
}

/// Applies an imported pool, with its first group the cheapest and a quick scale-in.
async fn activate(stack: &Stack, mut policy: Value) {
    (policy["mode"], policy["groups"][0]["cost"]) = (json!("active"), json!(0.5));
    policy["down"] = json!({"debounce": "4s", "cooldown": "1s", "step": "100%"});
    stack.publish(&format!("policy.{}", policy["pool"].as_str().unwrap()), policy).await;
}
