//! A job and a pool on a real Nomad, with a namespace, a token and TLS.

use serde_json::json;
use tokio::sync::Mutex;

use crate::kubernetes::eager_policy;
use crate::rigs::nomad::{NAMESPACE, Nomad};
use crate::rigs::prometheus::Prometheus;
use crate::rigs::{connect, path, until_counts, until_failure};
use crate::support::{Stack, until};

/// Nomad's clients share the machine's cgroups.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// The node has room for six of its allocations.
fn job(release: u32, canaries: u32) -> String {
    let task = json!({
        "driver": "raw_exec", "config": {"command": "sleep", "args": ["86400"]}, "env": {"RELEASE": release.to_string()},
        "resources": {"cpu": 10, "memory": 150}, "logs": {"disabled": true},
    });
    let update = json!({"min_healthy_time": "1s", "max_parallel": 3, "canary": canaries});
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
        r#"namespace "{NAMESPACE}" {{ capabilities = ["read-job", "scale-job"] }}"#
    ));
    let targets = json!({"web": {"job": "shop", "group": "web", "metrics": ["cpu_percent"]}});
    let mut connector =
        connect(&stack, "nomad", json!({"targets": targets, "every": "1s"}), &variables).await;
    let _feed = prometheus.feed(&stack, "web").await;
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
    until_failure(&stack, "web", "active deployment").await;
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
    let (refusal, calls) = (stack.folder().join("refuse"), stack.folder().join("calls"));
    let hook = json!({"command": ["sh", "-c", r#"test ! -e "$0" && cat > "$1""#, refusal, calls]});
    let pools = json!({"all": {"nodes": {}, "group_label": "node.class", "exec": hook}});
    let _connector = connect(&stack, "nomad", json!({"pools": pools}), &variables).await;
    stack.publish("policy.all", json!({"mode": "shadow", "groups": [{"name": "small", "resources": {"cpu": 10000, "memory": 1000}, "max": 1}]})).await;
    until_counts(&stack, "all/small", "running = 1").await;
    let unmanaged = format!("all:{NAMESPACE}/shop/web");
    until_counts(&stack, &unmanaged, "running = 1").await;

    // No pool would give up the only node that a task can run on, so these commands are the test's own.
    let remove = async |generation: u64, status: &str| {
        let command = json!({
            "id": uuid::Uuid::new_v4(), "target": "all/small", "generation": generation, "direction": "down", "from": 1, "to": 0,
            "remove": [node], "reason": {"code": "spare", "text": ""}, "time": chrono::Utc::now(),
        });
        stack.publish("command.all/small", command).await;
        let answer = json!({"generation": generation, "status": status});
        stack
            .until_sql(&format!(
                "SELECT count(*) > 0 FROM evenkeel.events WHERE kind = 'scaling' AND data @> '{answer}'"
            ))
            .await;
    };
    std::fs::write(&refusal, "").unwrap();
    remove(1, "failed").await;
    assert_eq!(nomad.get("nodes")[0]["SchedulingEligibility"], "eligible");
    until("the allocation to return", async || {
        nomad.get("job/shop/summary")["Summary"]["web"]["Running"] == 1
    })
    .await;

    std::fs::remove_file(&refusal).unwrap();
    remove(2, "applied").await;
    assert!(std::fs::read_to_string(&calls).unwrap().contains(&node));
    until_counts(&stack, "all/small", "stopping = 1").await;
    until_counts(&stack, &unmanaged, "running = 0 AND pending = 1").await;
}
