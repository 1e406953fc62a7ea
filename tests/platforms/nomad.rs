//! A job and a pool on a real Nomad, with a namespace, a token and TLS.

use serde_json::json;
use tokio::sync::Mutex;

use crate::kubernetes::eager_policy;
use crate::rigs::nomad::{NAMESPACE, Nomad};
use crate::rigs::prometheus::Prometheus;
use crate::rigs::{answer, connect, order_down, path, until_counts, until_report, write};
use crate::support::{Stack, until};

/// Nomad's clients share the machine's cgroups.
pub static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// The node has room for six of its allocations.
fn job(release: u32, canaries: u32) -> String {
    let task = json!({
        "driver": "raw_exec", "config": {"command": "sleep", "args": ["86400"]}, "env": {"RELEASE": release.to_string()},
        "resources": {"cpu": 10, "memory": 150}, "logs": {"disabled": true},
    });
    let update =
        json!({"min_healthy_time": "1s", "max_parallel": 3, "canary": canaries, "auto_revert": true});
    json!({"job": {"shop": {"group": {"web": {"count": 1, "update": update, "task": {"sleep": task}}}}}})
        .to_string()
}

async fn until_deployed(nomad: &Nomad) {
    until("the deployment to end", async || {
        let deployment = nomad.get("job/shop/deployment");
        deployment["Status"] == "successful" && deployment["JobVersion"] == nomad.get("job/shop")["Version"]
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_follows_prometheus_through_a_deployment_and_restarts() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let mut stack = Stack::start().await;
    let (_serve, prometheus) = (stack.serve(&[]).await, Prometheus::start(&stack).await);
    let mut nomad = Nomad::start(&stack).await;
    nomad.submit(&job(1, 0));
    until_deployed(&nomad).await;
    let variables = nomad.variables_with(&format!(
        r#"namespace "{NAMESPACE}" {{ capabilities = ["read-job", "scale-job", "submit-job"] }}"#
    ));
    let targets = json!({"web": {"job": "shop", "group": "web", "metrics": ["cpu_percent"]}});
    let mut connector =
        connect(&stack, "nomad", json!({"targets": targets, "every": "1s"}), &variables).await;
    let _feed = prometheus.feed(&stack, "web").await;
    // All that follows runs under settings that were taken with no restart.
    let mut targets = targets.clone();
    targets["later"] = json!({"job": "absent", "group": "web"});
    write(stack.folder(), "nomad.yaml", json!({"nomad": {"targets": targets, "every": "1s"}}));
    until_report(&stack, json!({"status": "missing"})).await;
    stack.publish("policy.web", eager_policy()).await;
    let versions = "SELECT count(DISTINCT data ->> 'version') FROM evenkeel.events WHERE kind = 'task'";

    prometheus.show("load 40");
    until_counts(&stack, "web", "desired = 4 AND running = 4").await;
    until_deployed(&nomad).await;
    assert_eq!(stack.scalar::<i64>(versions).await, 1, "a change of count is no rollout");
    stack
        .until_sql("SELECT count(DISTINCT source) = 4 FROM evenkeel.samples WHERE metric = 'cpu_percent'")
        .await;

    nomad.submit(&job(2, 0));
    until_deployed(&nomad).await;
    prometheus.show("load 20");
    until_counts(&stack, "web", "desired = 2 AND running = 2 AND stopping = 0").await;
    assert_eq!((stack.scalar::<i64>(versions).await, path(&stack, "web").await), (2, vec![4, 2]));

    // A canary that waits for promotion keeps its deployment active.
    until_deployed(&nomad).await;
    nomad.submit(&job(3, 1));
    until_counts(&stack, "web", "desired = 2 AND running = 3").await;
    prometheus.show("load 30");
    until_report(&stack, json!({"status": "blocked"})).await;
    until("the promotion", async || nomad.run(&["job", "promote", "-detach", "shop"]).code == Some(0)).await;
    until("a count of 3", async || nomad.get("job/shop")["TaskGroups"][0]["Count"] == 3).await;
    until_deployed(&nomad).await;

    connector.kill().unwrap();
    prometheus.show("load 40");
    until_counts(&stack, "web", "desired = 4").await;
    connector.start().unwrap();
    until_counts(&stack, "web", "running = 4").await;
    until_deployed(&nomad).await;

    nomad.interrupt().await;
    prometheus.show("load 50");
    stack.nats.restart().unwrap();
    nomad.agent.start().unwrap();
    until_counts(&stack, "web", "desired = 5 AND running = 5").await;

    until_deployed(&nomad).await;
    prometheus.show("load 80");
    until_counts(&stack, "web", "desired = 8 AND running = 6 AND pending = 2").await;

    // The deployment of those that have no place would last for ten minutes. It is ours to supersede, twice.
    prometheus.show("load 70");
    until_counts(&stack, "web", "desired = 7 AND running = 6 AND pending = 1").await;
    let verdict = "SELECT bool_or(data ->> 'unschedulable' LIKE 'memory is exhausted%') FROM evenkeel.events";
    stack.until_sql(verdict).await;
    prometheus.show("load 10");
    until_counts(&stack, "web", "desired = 1 AND running = 1 AND pending = 0").await;
    assert_eq!(stack.scalar::<i64>(versions).await, 3, "the job is otherwise as it was");

    nomad.run(&["job", "stop", "-detach", "-purge", "shop"]).ok();
    until_report(&stack, json!({"status": "missing"})).await;
    let token = &variables.last().unwrap().1;
    assert!(!connector.log().contains(token));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_drained_before_its_hook_is_called() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let stack = Stack::start().await;
    let (_serve, nomad) = (stack.serve(&[]).await, Nomad::start(&stack).await);
    nomad.submit(&job(1, 0));
    until_deployed(&nomad).await;
    let node = nomad.get("nodes")[0]["ID"].as_str().unwrap().to_owned();
    let variables = nomad.variables_with(
        "namespace \"*\" { capabilities = [\"list-jobs\", \"read-job\"] }\nnode { policy = \"write\" }",
    );
    let (script, calls) = (stack.folder().join("script"), stack.folder().join("calls"));
    let hook =
        json!({"command": ["sh", "-c", r#"test -z "$NOMAD_TOKEN" && . "$0" && cat > "$1""#, script, calls]});
    let pools = json!({"all": {"nodes": {}, "group_label": "node.class", "exec": hook}});
    let mut connector = connect(&stack, "nomad", json!({"pools": pools}), &variables).await;
    stack.publish("policy.all", json!({"mode": "shadow", "groups": [{"name": "small", "resources": {"cpu": 10000, "memory": 1000}, "max": 1}]})).await;
    until_counts(&stack, "all/small", "running = 1").await;
    let unmanaged = format!("all:{NAMESPACE}/shop/web");
    until_counts(&stack, &unmanaged, "running = 1").await;

    // No pool would give up the only node that a task can run on, so these commands are the test's own.
    let remove = async |generation| order_down(&stack, "all/small", generation, (1, 0), &[&node]).await;
    let eligibility = || nomad.get("nodes")[0]["SchedulingEligibility"].clone();
    let until_running = async || {
        until("the allocation to return", async || {
            nomad.get("job/shop/summary")["Summary"]["web"]["Running"] == 1
        })
        .await;
        until_deployed(&nomad).await;
    };
    std::fs::write(&script, "exit 3").unwrap();
    remove(1).await;
    assert!(answer(&stack, 1).await.contains("exit status: 3"));
    assert_eq!(eligibility(), "eligible");
    until_running().await;

    // What is left of that drain does not make a person's cordon the connector's.
    nomad.run(&["node", "eligibility", "-disable", &node]).ok();
    remove(2).await;
    assert!(answer(&stack, 2).await.contains("someone else"));
    assert_eq!(eligibility(), "ineligible");
    nomad.run(&["node", "eligibility", "-enable", &node]).ok();

    // A drain of its own that no command stands behind, as one that was stopped would find it.
    connector.kill().unwrap();
    nomad.run(&["node", "drain", "-enable", "-detach", "-yes", "-meta", "evenkeel=draining", &node]).ok();
    until("the drain to end", async || nomad.get("nodes")[0]["LastDrain"]["Status"] == "complete").await;
    connector.start().unwrap();
    until("the drain to be undone", async || eligibility() == "eligible").await;
    until_running().await;

    std::fs::write(&script, "true").unwrap();
    remove(3).await;
    assert_eq!(answer(&stack, 3).await, "applied");
    assert!(std::fs::read_to_string(&calls).unwrap().contains(&node));
    until_counts(&stack, "all/small", "stopping = 1").await;
    until_counts(&stack, &unmanaged, "running = 0 AND pending = 1").await;
}
