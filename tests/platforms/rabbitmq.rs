//! Workers on Kubernetes that follow a real RabbitMQ queue.

use reqwest::Method;
use serde_json::json;

use crate::rigs::kubernetes::{DEPLOYMENTS, Kubernetes, workload};
use crate::rigs::rabbitmq::{PASSWORD, RabbitMq};
use crate::rigs::sources::{Samples, until_said};
use crate::rigs::{connect, until_counts};
use crate::support::{Stack, until};

#[tokio::test(flavor = "multi_thread")]
async fn workers_follow_a_queue_though_some_can_never_be_placed() {
    let stack = Stack::start().await;
    let (_serve, rabbit, cluster) =
        (stack.serve(&[]).await, RabbitMq::start(&stack), Kubernetes::start(&stack).await);
    let (api, _kubelet) = (&cluster.api, cluster.api.kubelet(3));
    api.post(DEPLOYMENTS, workload("workers", 0)).await;
    let account = cluster.admit_connector(&["watch", "scale"]).await;
    let _platform =
        connect(&stack, "kubernetes", json!({"targets": {"workers": {"metrics": []}}}), &account).await;
    rabbit.call(Method::PUT, "queues/%2F/to%20do", json!({"durable": true})).await;
    let queues = json!([{"target": "workers", "queue": "to do"}, {"target": "other", "queue": "missing"}]);
    let url = [("RABBITMQ_URL", rabbit.server.url().replace("//", &format!("//tester:{PASSWORD}@")))];
    let connector = connect(&stack, "rabbitmq", json!({"queues": queues, "every": "500ms"}), &url).await;
    let check = json!({"queue": {"metric": "backlog", "in_flight": "in_flight", "per_task": 5}});
    stack
        .publish(
            "policy.workers",
            json!({"max": 20, "checks": [check], "down": {"debounce": "1s", "cooldown": "1s"}}),
        )
        .await;
    let fill = async |messages| {
        let message = json!({"routing_key": "to do", "payload": "work", "payload_encoding": "string", "properties": {}});
        for _ in 0..messages {
            rabbit.call(Method::POST, "exchanges/%2F/amq.default/publish", message.clone()).await;
        }
    };
    let work = async |messages: u32| {
        let request = json!({"count": messages, "ackmode": "ack_requeue_false", "encoding": "auto"});
        rabbit.call(Method::POST, "queues/%2F/to%20do/get", request).await;
    };

    fill(30).await;
    until_counts(&stack, "workers", "desired = 6 AND running = 3 AND pending = 3").await;
    fill(10).await;
    until_counts(&stack, "workers", "desired = 8 AND running = 3 AND pending = 5").await;
    work(20).await;
    until_counts(&stack, "workers", "desired = 4 AND running = 3 AND pending = 1").await;
    work(20).await;
    until_counts(&stack, "workers", "desired = 0 AND running + pending = 0").await;
    api.until_replicas("workers", 0).await;

    stack.until_sql("SELECT bool_or(value > 0) FROM evenkeel.samples WHERE metric = 'arrivals'").await;
    until("the missing queue to be named", async || {
        connector.log().contains("the queue missing of other: 404")
    })
    .await;
    assert!(!connector.log().contains(PASSWORD));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_statistics_off_there_is_a_backlog_and_no_rate_and_a_stream_has_neither() {
    let stack = Stack::start().await;
    let samples = Samples::start(&stack).await;
    let rabbit = RabbitMq::with(
        &stack,
        "management.disable_stats = true\nmanagement_agent.disable_metrics_collector = true",
    );
    for (queue, kind) in [("jobs-1", "classic"), ("jobs-2", "classic"), ("events", "stream")] {
        let path = format!("queues/%2F/{queue}");
        rabbit.call(Method::PUT, &path, json!({"durable": true, "arguments": {"x-queue-type": kind}})).await;
        let message =
            json!({"routing_key": queue, "payload": "work", "payload_encoding": "string", "properties": {}});
        rabbit.call(Method::POST, "exchanges/%2F/amq.default/publish", message).await;
    }
    let queues = json!([
        {"target": "one", "queue": "jobs-1", "url": format!("{}/%2F", rabbit.server.url()), "vhost_in_url": true,
         "access": {"username": "tester", "password": PASSWORD}},
        {"target": "all", "queue": "^jobs-", "regex": true},
        {"target": "stream", "queue": "events"},
    ]);
    let access = json!({"username": "tester", "password": PASSWORD});
    let settings = json!({"url": rabbit.server.url(), "access": access, "every": "200ms", "queues": queues});
    let connector = connect(&stack, "rabbitmq", settings, &[]).await;
    samples.until("one.backlog", 1).await;
    samples.until("all.backlog", 2).await;
    until_said(&connector, "a stream keeps the messages that were read").await;
    assert_eq!(["one.arrivals", "stream.backlog"].map(|name| samples.count(name)), [0, 0]);
}
