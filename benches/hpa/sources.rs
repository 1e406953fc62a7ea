//! The CPU that `evenkeel connect` takes for many queues and many pods, at its default periods.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use evenkeel::dev::{Server, free_port};
use futures::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::contest::cpu_seconds;
use crate::rigs::kubernetes::{Kubernetes, PODS};
use crate::rigs::pods::{PORT, run_pod};
use crate::rigs::sources::{Samples, tool};
use crate::rigs::{connect, launch};
use crate::support::{Stack, until};

const QUEUES: u32 = 1000;
const SCRAPED_PODS: u32 = 5000;
/// Series on each page beside the two that are read, as a small exporter has.
const OTHER_SERIES: u32 = 200;
/// Twice the time after which an unchanged sample is repeated.
const MEASURED: Duration = Duration::from_secs(60);

/// In thousandths of a core.
async fn steady_cpu(connector: &Server) -> f64 {
    let (started, before) = (Instant::now(), cpu_seconds(connector));
    tokio::time::sleep(MEASURED).await;
    1000.0 * (cpu_seconds(connector) - before) / started.elapsed().as_secs_f64()
}

/// Lists in a Valkey, whose lengths change all the time.
pub async fn queues() -> f64 {
    let stack = Stack::start().await;
    let (samples, port, mut command) =
        (Samples::start(&stack).await, free_port().unwrap(), tool("valkey-server"));
    command
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .current_dir(stack.folder());
    let url = format!("redis://127.0.0.1:{port}");
    let _valkey = launch(stack.folder(), "valkey", command, "Ready to accept", Signal::SIGKILL, url.clone());
    let mut valkey =
        redis::Client::open(url.as_str()).unwrap().get_multiplexed_async_connection().await.unwrap();
    let _producer = tokio::task::JoinSet::from_iter([async move {
        loop {
            let mut pushes = redis::pipe();
            (0..QUEUES).for_each(|queue| _ = pushes.rpush(queue, "job").ignore());
            _ = pushes.exec_async(&mut valkey).await;
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }]);
    let queues =
        Vec::from_iter((0..QUEUES).map(|queue| json!({"target": "workers", "queue": queue.to_string()})));
    let connector = connect(&stack, "redis", json!({"url": url, "queues": queues}), &[]).await;
    until("every queue", async || samples.count("workers.backlog") >= QUEUES as usize).await;
    steady_cpu(&connector).await
}

/// Pods that each have a gauge and a counter, which differ at every scrape.
pub async fn pods() -> f64 {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let stack = Stack::start().await;
    let (samples, cluster) = (Samples::start(&stack).await, Kubernetes::start(&stack).await);
    let others =
        (0..OTHER_SERIES).map(|series| format!("latency_seconds_bucket{{path=\"/\",le=\"{series}\"}} 1\n"));
    let others = Arc::new(others.collect::<String>());
    let start = async |number: u32| {
        let (name, containers) = (format!("pod-{number}"), json!([{"name": "app", "image": "one"}]));
        let pod =
            json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": {"containers": containers}});
        cluster.api.post(PODS, pod).await;
        let (others, scrapes) = (others.clone(), Arc::new(AtomicU32::new(0)));
        let page = move || {
            let count = scrapes.fetch_add(1, Ordering::Relaxed);
            format!("{others}waiting {}\nrequests_total {}\n", count % 7, count * count)
        };
        run_pod(&cluster.api, &name, number, page).await
    };
    let _pods: Vec<_> = stream::iter(0..SCRAPED_PODS).map(start).buffer_unordered(16).collect().await;
    let metrics = json!([{"metric": "waiting"}, {"metric": "requests_total"}]);
    let scrapes = json!([{"target": "web", "namespace": "default", "selector": "app=web", "port": PORT, "metrics": metrics}]);
    let account = cluster.admit_connector(&["watch"]).await;
    let connector = connect(&stack, "pods", json!({"scrapes": scrapes}), &account).await;
    until("every pod", async || samples.count("web.requests_total") >= SCRAPED_PODS as usize).await;
    steady_cpu(&connector).await
}
