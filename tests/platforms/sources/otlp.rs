//! Metrics from OpenTelemetry's own SDK for Python.

use evenkeel::dev::free_port;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::rigs::sources::{Samples, script};
use crate::rigs::{connect, launch};
use crate::support::{Stack, client, until};

#[tokio::test(flavor = "multi_thread")]
async fn gauges_and_sums_of_two_senders_add_up_until_one_has_gone() {
    let stack = Stack::start().await;
    let (samples, address) = (Samples::start(&stack).await, format!("127.0.0.1:{}", free_port().unwrap()));
    let metrics = json!([
        {"target": "web", "metric": "active", "name": "requests.active", "attributes": {"service.name": "web"}},
        {"target": "web", "metric": "posts", "name": "requests.active", "attributes": {"method": "POST"}},
        {"target": "other", "metric": "active", "name": "requests.active", "attributes": {"service.name": "other"}},
        {"target": "web", "metric": "depth"},
        {"target": "web", "metric": "requests"},
        {"target": "web", "metric": "in_json"},
    ]);
    let _connector =
        connect(&stack, "otlp", json!({"listen": address, "token": "kale-77", "metrics": metrics}), &[])
            .await;
    let sender = |temporality: &str, compression: &str| {
        let mut command = script("otlp.py");
        command.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}").as_str()),
            ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20kale-77"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", compression),
            ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality),
            ("OTEL_METRIC_EXPORT_INTERVAL", "300"),
            ("OTEL_RESOURCE_ATTRIBUTES", &format!("service.name=web,service.instance.id={temporality}")),
        ]);
        launch(stack.folder(), temporality, command, "exporting", Signal::SIGKILL, String::new())
    };
    let (_first, second) = (sender("cumulative", "none"), sender("delta", "gzip"));
    for (name, value) in [("web.active", 14), ("web.posts", 8), ("web.depth", 5)] {
        samples.until(name, value).await;
    }
    samples.until_within("web.requests", 90.0..=110.0).await;
    drop(second);

    let post = async |token: &str, kind: &str, body: String| {
        let request = client().post(format!("http://{address}/v1/metrics")).bearer_auth(token);
        request.header("Content-Type", kind).body(body).send().await.unwrap().status().as_u16()
    };
    let metric = json!({"name": "in_json", "gauge": {"dataPoints": [{"asInt": "12", "timeUnixNano": "1"}]}});
    let export = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}).to_string();
    assert_eq!(post("wrong", "application/json", export.clone()).await, 401);
    assert_eq!(post("kale-77", "application/x-protobuf", export.clone()).await, 400);
    assert_eq!(post("kale-77", "text/plain", export.clone()).await, 415);
    assert_eq!(samples.count("web.in_json"), 0);
    until("the export to be heard", async || {
        post("kale-77", "application/json", export.clone()).await == 200
            && samples.sum("web.in_json") == Some(12.0)
    })
    .await;

    samples.until("web.active", 7).await;
    assert_eq!(["other.active", "web.unwanted"].map(|name| samples.count(name)), [0, 0]);
}
