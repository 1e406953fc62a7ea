//! What a real Prometheus answers, and what is published of it.

use serde_json::json;

use crate::rigs::connect;
use crate::rigs::prometheus::Prometheus;
use crate::rigs::sources::Samples;
use crate::support::{Stack, get, until};

#[tokio::test(flavor = "multi_thread")]
async fn samples_have_their_true_time_and_a_bad_result_is_named_and_not_published() {
    let stack = Stack::start().await;
    let (_serve, mut prometheus) = (stack.serve(&[]).await, Prometheus::start(&stack).await);
    let measured = chrono::Utc::now().timestamp() - 90;
    prometheus.show(&format!("late 7 {measured}000\nload{{pod=\"a\"}} 1\nload{{pod=\"b\"}} 2"));
    let queries = [
        ("late", "late"),
        ("each", "load"),
        ("broken", "sum(load"),
        ("none", "absent_metric"),
        ("nan", "0/0"),
        ("range", "load[1m]"),
    ];
    let queries = queries.map(|(metric, query)| json!({"target": "web", "metric": metric, "query": query, "source_label": (metric == "each").then_some("pod")}));
    let connector = connect(
        &stack,
        "prometheus",
        json!({"url": prometheus.server.url(), "every": "500ms", "queries": queries}),
        &[],
    )
    .await;

    stack.until_sql(&format!("SELECT bool_and(time = to_timestamp({measured}) AND value = 7) FROM evenkeel.samples WHERE metric = 'late'")).await;
    stack.until_sql("SELECT array_agg(DISTINCT source || value) = '{a1,b2}' FROM evenkeel.samples WHERE metric = 'each'").await;
    for said in [
        "web.broken: 400",
        "web.none: the result is empty",
        "web.nan: the result holds NaN",
        "web.range: the query must give",
    ] {
        until(said, async || connector.log().contains(said)).await;
        assert_eq!(connector.log().matches(said).count(), 1, "a lasting trouble is logged once");
    }
    assert_eq!(stack.scalar::<i64>("SELECT count(DISTINCT metric) FROM evenkeel.samples").await, 2);
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.rejections").await, 0);

    let status = async || get(&format!("{}/readyz", connector.url())).await.map(|(status, _)| status);
    prometheus.server.stop().unwrap();
    until("/readyz to fail", async || status().await == Some(503)).await;
    prometheus.show("load{pod=\"a\"} 5");
    prometheus.server.start().unwrap();
    stack.until_sql("SELECT count(*) > 0 FROM evenkeel.samples WHERE value = 5").await;
    until("/readyz to recover", async || status().await == Some(200)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_series_that_has_left_is_retired_even_across_a_restart() {
    let stack = Stack::start().await;
    let (samples, prometheus) = (Samples::start(&stack).await, Prometheus::start(&stack).await);
    let show = |pods: &[&str]| {
        let each = 400 / pods.len();
        prometheus
            .show(&pods.iter().map(|pod| format!("load{{pod=\"{pod}\"}} {each}\n")).collect::<String>());
    };
    let until_heard = async |pod: &str| {
        let which = format!("source LIKE '%pod={pod}' AND value IS NOT NULL");
        stack.until_sql(&format!("SELECT count(*) > 0 FROM evenkeel.samples WHERE {which}")).await;
        samples.until("web.load", 400).await;
    };
    show(&["a"]);
    let queries = json!([{"target": "web", "metric": "load", "query": "load"}]);
    let settings = json!({"url": prometheus.server.url(), "every": "200ms", "queries": queries});
    let mut connector = connect(&stack, "prometheus", settings, &[]).await;
    samples.until("web.load", 400).await;
    for pods in [&["a", "b"][..], &["c", "d", "e", "f"], &["g", "h", "i", "j"]] {
        show(pods);
        until_heard(pods[pods.len() - 1]).await;
    }

    let ask = async |query: &str| {
        get(&format!("{}/api/v1/query?query={query}", prometheus.server.url())).await.unwrap().1
    };
    // A start looks back in steps, and sees a series that lasted as long as one.
    until("the series to have lasted", async || ask("load offset 6s").await.contains("\"j\"")).await;
    connector.kill().unwrap();
    show(&["k", "l"]);
    until("the new series", async || ask("load").await.contains("\"l\"")).await;
    connector.start().unwrap();
    until_heard("l").await;
    assert!(samples.sums("web.load").iter().all(|sum| *sum <= Some(400.0)), "{:?}", samples.sums("web.load"));
}
