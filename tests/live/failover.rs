//! One writer a cluster: standbys, the fence, and clusters side by side.

use serde_json::json;

use crate::serve::{add_web, commands, next_command};
use crate::support::{Stack, get, until_ok};

#[tokio::test]
async fn a_standby_takes_over_after_a_kill_and_after_a_clean_stop() {
    let stack = Stack::start().await;
    let mut first = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let mut second = stack.spawn(stack.evenkeel().arg("serve"));
    until_ok(&second, "/readyz").await;
    assert_eq!(get(&format!("{}/leaderz", second.url())).await, Some((503, "standby\n".into())));
    let mut commands = commands(&stack).await;

    first.kill().unwrap();
    stack.publish("metric.web.load", 15).await;
    assert_eq!(next_command(&mut commands).await["to"], 15);
    until_ok(&second, "/leaderz").await;

    assert!(second.stop().unwrap().unwrap().success());
    assert!(stack.scalar::<bool>("SELECT lease_until IS NULL FROM evenkeel.clusters").await);
    first.start().unwrap();
    stack.publish("metric.web.load", 20).await;
    let command = next_command(&mut commands).await;
    assert_eq!((&command["from"], &command["to"]), (&json!(15), &json!(20)));
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_frozen_writer_that_wakes_commits_nothing() {
    let stack = Stack::start().await;
    let mut frozen = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let successor = stack.spawn(stack.evenkeel().arg("serve"));
    until_ok(&successor, "/readyz").await;

    frozen.freeze().unwrap();
    // NATS delivers this to both, so the frozen one wakes with a command to commit.
    stack.publish("metric.web.load", 15).await;
    until_ok(&successor, "/leaderz").await;
    stack.publish("metric.web.load", 20).await;
    stack.until_sql("SELECT desired = 20 FROM evenkeel.allocations").await;
    frozen.thaw().unwrap();
    crate::support::until("it stands by", async || frozen.log().contains("standing by")).await;

    assert!(frozen.log().contains("another writer has taken over"));
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.samples").await, 2);
    assert_eq!(stack.bus().await.last_command("web").await.unwrap().unwrap().to, 20);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_backlog_is_projected_and_only_the_present_is_acted_on() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    serve.stop().unwrap();
    let spike = (0..5000).map(|n| ("metric.web.load", if n < 4999 { "900" } else { "12" }.into()));
    stack.bus().await.publish_all(spike).await.unwrap();
    serve.start().unwrap();
    until_ok(&serve, "/leaderz").await;
    stack.until_sql("SELECT count(*) = 5000 FROM evenkeel.samples").await;
    assert_eq!(stack.scalar::<Vec<i32>>("SELECT array_agg(to_count) FROM evenkeel.commands").await, [12]);
}

#[tokio::test]
async fn clusters_on_the_same_servers_do_not_affect_one_another() {
    let stack = Stack::start().await;
    let (_default, mut other) = tokio::join!(stack.serve(&[]), stack.serve(&["--cluster", "eu/west:1"]));
    add_web(&stack, "0s").await;
    let bus = evenkeel::bus::Settings::new(stack.nats.url(), "eu/west:1".parse().unwrap());
    let bus = bus.connect().await.unwrap();
    bus.publish("override._all", r#"{"pause": true}"#).await.unwrap();
    bus.publish("metric.web.load", "500").await.unwrap();
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.samples").await;
    other.freeze().unwrap();

    stack.publish("metric.web.load", 15).await;
    stack
        .until_sql("SELECT array_agg(cluster || ' ' || to_count) = '{default 15}' FROM evenkeel.commands")
        .await;
    stack.run(&["archive", "--cluster", "eu/west:1", "--older-than", "0s", "--discard"]).ok();
    stack.run(&["rebuild", "--cluster", "eu/west:1"]).ok();
    assert_eq!(stack.scalar::<Vec<f64>>("SELECT array_agg(value) FROM evenkeel.samples").await, [15.0]);
    stack.run(&["verify"]).ok();
    assert!(stack.run(&["verify", "--cluster", "eu"]).fails(1).contains("[default, eu/west:1]"));
}
