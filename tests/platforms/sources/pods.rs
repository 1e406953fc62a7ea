//! Scraping the pods of a real Kubernetes, under the shipped roles.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use crate::rigs::connect;
use crate::rigs::kubernetes::{DEPLOYMENTS, Kubernetes, PODS, workload};
use crate::rigs::pods::{PORT, run_pod};
use crate::rigs::sources::{Samples, until_said};
use crate::support::{Stack, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn each_pod_is_its_tasks_source_through_a_restart_and_until_it_goes() {
    let stack = Stack::start().await;
    let (samples, cluster) = (Samples::start(&stack).await, Kubernetes::start(&stack).await);
    let (api, mut llm) = (&cluster.api, workload("llm", 3));
    llm["spec"]["template"]["spec"]["containers"][0]["ports"] =
        json!([{"name": "http", "containerPort": PORT}]);
    api.post(DEPLOYMENTS, llm).await;
    let pods = eventually("three pods", async || Some(api.pods().await).filter(|pods| pods.len() == 3)).await;
    let names = Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()));
    // The waiting requests of each pod, and when its process started.
    let process = Arc::new(Mutex::new((2, Instant::now())));
    let shown = process.clone();
    let page = move || {
        let (waiting, started) = *shown.lock();
        let served = started.elapsed().as_secs_f64() * 20.0;
        format!(
            "# TYPE vllm:num_requests_waiting gauge\nvllm:num_requests_waiting{{model_name=\"m\"}} {waiting}\n# TYPE served_total counter\nserved_total {served}\n"
        )
    };
    let _first = run_pod(api, names[0], 0, page.clone()).await;
    let _second = run_pod(api, names[1], 1, page).await;
    let _broken = run_pod(api, names[2], 2, String::new).await;
    let account = cluster.admit_connector(&["watch", "scale"]).await;
    let _platform =
        connect(&stack, "kubernetes", json!({"targets": {"llm": {"metrics": []}}}), &account).await;
    let metrics =
        json!([{"metric": "waiting", "name": "vllm:num_requests_waiting"}, {"metric": "served_total"}]);
    let scrapes = json!([{"target": "llm", "namespace": "default", "selector": "app=llm", "port": "http", "metrics": metrics}]);
    let connector = connect(&stack, "pods", json!({"every": "200ms", "scrapes": scrapes}), &account).await;

    samples.until("llm.waiting", 4).await;
    samples.until_within("llm.served_total", 36.0..=44.0).await;
    until_said(&connector, &format!("{}: the page has no", names[2])).await;
    let tasks = "SELECT data ->> 'task' FROM evenkeel.events WHERE kind = 'task' \
                 UNION SELECT jsonb_path_query(data, '$.**.task') #>> '{}' FROM evenkeel.events WHERE kind = 'inventory'";
    stack
        .until_sql(&format!(
            "SELECT count(DISTINCT source) = 2 FROM evenkeel.samples WHERE source IN ({tasks})"
        ))
        .await;

    *process.lock() = (20, Instant::now());
    stack
        .publish(
            "policy.llm",
            json!({"min": 3, "max": 9, "checks": [{"total": {"metric": "waiting", "per_task": 8}}]}),
        )
        .await;
    api.until_replicas("llm", 5).await;
    samples.until_within("llm.served_total", 30.0..=44.0).await;
    api.delete(&format!("{PODS}/{}", names[0])).await;
    samples.until("llm.waiting", 20).await;
}
