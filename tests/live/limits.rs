//! Limits and settings of Postgres and NATS, and other users of them, that must not stop a cluster.

use std::collections::BTreeSet;

use evenkeel::bus::Settings;
use evenkeel::core::name::Name;
use evenkeel::dev::start_nats;
use serde_json::json;

use crate::serve::{add_web, commands, next_command};
use crate::support::{Stack, until, until_ok};

#[tokio::test]
async fn a_lock_on_the_log_leaves_no_backends_waiting() {
    let stack = Stack::start().await;
    let serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let mut locker = stack.db.begin().await.unwrap();
    sqlx::raw_sql("LOCK evenkeel.samples IN SHARE MODE").execute(&mut *locker).await.unwrap();
    stack.publish("metric.web.load", 15).await;

    let waiting = "SELECT ARRAY(SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock')";
    let mut seen = BTreeSet::new();
    until("the first attempts to give up, and others to follow", async || {
        let now: Vec<i32> = stack.scalar(waiting).await;
        assert!(now.len() <= 4, "more wait than the commit, the lease, its release and upkeep");
        let have_left = !seen.is_empty() && !now.is_empty() && now.iter().all(|pid| !seen.contains(pid));
        if seen.is_empty() {
            seen.extend(now);
        }
        have_left
    })
    .await;
    locker.rollback().await.unwrap();
    stack.until_sql("SELECT desired = 15 FROM evenkeel.allocations").await;
    assert!(serve.log().contains("lock timeout"), "{}", serve.log());
}

#[tokio::test]
async fn a_command_over_max_payload_is_cut_to_fit_and_holds_up_no_other() {
    let stack = Stack::with_nats_config("max_payload: 8192").await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let task = |n| json!({"task": format!("{n:0100}"), "state": "running"}).to_string().into();
    stack.bus().await.publish_all((0..300).map(|n| ("task.big", task(n)))).await.unwrap();
    let mut commands = commands(&stack).await;
    stack.publish("policy.big", json!({"max": 1})).await;

    let command = next_command(&mut commands).await;
    assert_eq!(command["to"], 1);
    assert!((60..80).contains(&command["remove"].as_array().unwrap().len()), "{command}");
    stack.publish("metric.web.load", 15).await;
    assert_eq!(next_command(&mut commands).await["to"], 15);
}

#[tokio::test]
async fn a_group_with_long_labels_and_many_nodes_makes_a_small_commit() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let nodes: Vec<_> =
        (0..1200).map(|n| json!({"node": format!("n{n}"), "group": "g", "state": "ready"})).collect();
    stack.publish("inventory.batch", json!({"nodes": nodes})).await;
    let labels: serde_json::Map<_, _> =
        (0..100).map(|n| (format!("{n:0390}"), json!("v".repeat(390)))).collect();
    let group = json!({"name": "g", "resources": {"cpu": 1}, "max": 2000, "labels": labels});
    stack.publish("policy.batch", json!({"groups": [group]})).await;
    stack.publish("metric.web.load", 15).await;
    stack.until_sql("SELECT desired = 15 FROM evenkeel.allocations WHERE target = 'web'").await;
    stack
        .until_sql(
            "SELECT count(*) = 1200 AND max(length(labels::text)) BETWEEN 3000 AND 5000 FROM evenkeel.nodes",
        )
        .await;
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn an_account_that_requires_a_size_for_every_stream_works() {
    let stack = Stack::start().await;
    let account = "accounts { A { users: [{user: a, password: b}], jetstream { max_file: 100MB, max_mem: 10MB, max_bytes_required: true } } }";
    let nats = start_nats(&stack.folder().join("strict"), account).unwrap();
    let url = format!("nats://a:b@127.0.0.1:{}", nats.port());
    let serve = stack.spawn(stack.evenkeel().args(["serve", "--stream-size", "64MiB"]).env("NATS_URL", &url));
    until_ok(&serve, "/leaderz").await;
    let bus = Settings::new(url, "default".parse().unwrap()).connect().await.unwrap();
    bus.publish("scaling.web", r#"{"status": "observed", "count": 1}"#).await.unwrap();
    bus.publish("policy.web", r#"{"min": 3, "max": 9}"#).await.unwrap();
    until("the command", async || bus.last_command("web").await.unwrap().is_some()).await;
}

#[tokio::test]
async fn a_misspelt_kind_is_rejected_with_its_cause() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    let bus = stack.bus().await;
    for subject in ["metrics.web.load", "Task.web", "web"] {
        let is_told =
            async || bus.publish(subject, "1").await.unwrap_err().to_string().contains("is not one of");
        until("a refusal with the cause", is_told).await;
        let logged = format!(
            "SELECT cause ~ 'is not one of metric' FROM evenkeel.rejections WHERE subject = '{subject}'"
        );
        stack.until_sql(&logged).await;
    }
    add_web(&stack, "0s").await;
    stack.publish("metric.web.load", 15).await;
    bus.ask_for_resync().await.unwrap();
    stack.until_sql("SELECT desired = 15 FROM evenkeel.allocations").await;
    assert_eq!(stack.scalar::<i64>("SELECT count(DISTINCT subject) FROM evenkeel.rejections").await, 3);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_producer_can_ask_which_metrics_the_policies_read() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    stack.publish("policy.fixed", json!({"max": 3})).await;
    add_web(&stack, "0s").await;
    let targets: [Name; 3] = ["web", "fixed", "unknown"].map(|name| name.parse().unwrap());
    let read = stack.bus().await.metrics_read(&targets).await.unwrap();
    assert_eq!(json!(read), json!({"fixed": [], "web": ["load"]}));
}
