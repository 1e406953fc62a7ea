//! Losing Postgres, NATS or their data, and floods.

use std::process::Command;

use async_nats::jetstream;
use evenkeel::dev::{Server, postgres_bin};
use serde_json::json;

use crate::serve::add_web;
use crate::support::{Stack, get, run, until, until_ok};

const EVENTS: &str = "evenkeel_events_default";

async fn until_unready(serve: &Server, naming: &str) {
    let url = format!("{}/readyz", serve.url());
    until(naming, async || get(&url).await.is_some_and(|(code, why)| code == 503 && why.contains(naming)))
        .await;
}

async fn until_desired(stack: &Stack, count: u32) {
    stack
        .until_sql(&format!("SELECT desired = {count} FROM evenkeel.allocations WHERE target = 'web'"))
        .await;
}

async fn samples(stack: &Stack) -> Vec<f64> {
    stack.scalar("SELECT array_agg(value ORDER BY position) FROM evenkeel.samples").await
}

/// After a gap, the load moves nothing until the platform has reported its count.
async fn assert_gap(stack: &Stack, cause: &str) {
    stack
        .until_sql(&format!("SELECT data ->> 'cause' ~ '{cause}' FROM evenkeel.events WHERE kind = 'gap'"))
        .await;
    stack.publish("metric.web.load", 50).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.samples WHERE value = 50").await;
    stack.until_sql("SELECT desired IS NULL AND hold = 'no_count' FROM evenkeel.allocations").await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 30})).await;
    stack.until_sql("SELECT from_count = 30 FROM evenkeel.commands WHERE to_count = 50").await;
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.events WHERE kind = 'gap'").await, 1);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn it_rides_out_the_loss_of_either_server_and_says_so() {
    let mut stack = Stack::start().await;
    let serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;

    stack.postgres.kill().unwrap();
    stack.publish("metric.web.load", 15).await;
    until_unready(&serve, "Postgres").await;
    stack.postgres.start().unwrap();
    until_desired(&stack, 15).await;

    stack.nats.stop().unwrap();
    until_unready(&serve, "NATS").await;
    stack.nats.start().unwrap();
    until_ok(&serve, "/leaderz").await;
    stack.bus().await.publish("metric.web.load", "20").await.unwrap();
    until_desired(&stack, 20).await;
    assert_eq!(samples(&stack).await, [15.0, 20.0]);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_logged_once_and_its_command_is_sent() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "1h").await;
    // A commit is durable before it waits for a replica, and this one never comes.
    let slow_commits = "CREATE FUNCTION await_replica() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM set_config('synchronous_commit', 'on', true); RETURN NULL; END $$;
        CREATE TRIGGER await_replica AFTER INSERT ON evenkeel.commands EXECUTE FUNCTION await_replica()";
    stack.execute(slow_commits).await;
    stack.execute("ALTER SYSTEM SET synchronous_commit = local").await;
    stack.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'").await;
    stack.execute("SELECT pg_reload_conf()").await;
    stack.until_sql("SELECT current_setting('synchronous_standby_names') = 'absent'").await;
    stack.until_sql("SELECT lease_until > pg_conf_load_time() + interval '4s' FROM evenkeel.clusters").await;

    stack.publish("metric.web.load", 15).await;
    stack
        .until_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        .await;
    let bus = stack.bus().await;
    until("the command", async || bus.last_command("web").await.unwrap().is_some()).await;
    assert_eq!(samples(&stack).await, [15.0]);
    let before_restart =
        "SELECT bool_and(position < (SELECT max(position) FROM evenkeel.events WHERE kind = 'started'))
        AND count(*) = 1 FROM evenkeel.decisions WHERE action = 'up'";
    stack.until_sql(before_restart).await;
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_stream_that_was_made_anew_is_a_gap() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    jetstream::new(stack.client.clone()).delete_stream(EVENTS).await.unwrap();
    assert_gap(&stack, "made anew").await;
}

#[tokio::test]
async fn input_that_was_purged_unread_is_a_gap() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    serve.stop().unwrap();
    stack.publish("scaling.web", json!({"status": "observed", "count": 30})).await;
    jetstream::new(stack.client.clone()).get_stream(EVENTS).await.unwrap().purge().await.unwrap();
    serve.start().unwrap();
    assert_gap(&stack, "messages 3 to 3").await;
}

#[tokio::test]
async fn a_stream_that_was_rolled_back_is_a_gap_even_when_it_has_grown_again() {
    let mut stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let (store, backup) = (stack.folder().join("nats"), stack.folder().join("backup"));
    stack.nats.stop().unwrap();
    run(Command::new("cp").arg("-R").args([&store, &backup])).ok();
    stack.nats.start().unwrap();
    stack.bus().await.publish("metric.web.load", "11").await.unwrap();
    until_desired(&stack, 11).await;

    serve.stop().unwrap();
    stack.nats.stop().unwrap();
    std::fs::remove_dir_all(&store).and_then(|()| std::fs::rename(&backup, &store)).unwrap();
    stack.nats.start().unwrap();
    stack.client = stack.bus().await.client;
    for load in [12, 13] {
        stack.publish("metric.web.load", load).await;
    }
    serve.start().unwrap();
    assert_gap(&stack, "rolled back from 3 to 2").await;
    assert_eq!(samples(&stack).await, [11.0, 12.0, 13.0, 50.0]);
}

#[tokio::test]
async fn a_database_restored_under_a_running_writer_and_standby_catches_up() {
    let stack = Stack::start().await;
    let mut writer = stack.serve(&[]).await;
    let standby = stack.spawn(stack.evenkeel().arg("serve"));
    until_ok(&standby, "/readyz").await;
    add_web(&stack, "0s").await;
    let (dump, bin) = (stack.folder().join("dump.sql"), postgres_bin().unwrap());
    run(Command::new(bin.join("pg_dump")).arg("--file").arg(&dump).arg(stack.postgres.url())).ok();
    for load in [15, 20] {
        stack.publish("metric.web.load", load).await;
        until_desired(&stack, load).await;
    }
    let bus = stack.bus().await;
    let before = bus.last_command("web").await.unwrap().unwrap();

    stack.execute("DROP SCHEMA evenkeel, evenkeel_segments CASCADE").await;
    let restore = ["--single-transaction", "--set=ON_ERROR_STOP=1", stack.postgres.url()];
    run(Command::new(bin.join("psql")).arg("--file").arg(&dump).args(restore)).ok();
    until_desired(&stack, 20).await;
    writer.stop().unwrap();
    stack.publish("metric.web.load", 25).await;
    until("the command", async || bus.last_command("web").await.unwrap().unwrap().to == 25).await;

    assert!(bus.last_command("web").await.unwrap().unwrap().generation > before.generation);
    assert_eq!(samples(&stack).await, [15.0, 20.0, 25.0]);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_full_stream_refuses_producers_until_its_input_is_committed() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&["--stream-size", "64KiB"]).await;
    serve.stop().unwrap();
    let (bus, mut accepted) = (stack.bus().await, 0);
    let refusal = loop {
        match bus.publish("metric.web.load", accepted.to_string()).await {
            Ok(()) => accepted += 1,
            Err(error) => break error.to_string(),
        }
    };
    assert!(refusal.contains("maximum messages"), "{refusal}");

    serve.start().unwrap();
    until("room", async || bus.publish("metric.web.load", accepted.to_string()).await.is_ok()).await;
    stack.until_sql(&format!("SELECT max(value) = {accepted} FROM evenkeel.samples")).await;
    assert_eq!(samples(&stack).await, (0..=accepted).map(f64::from).collect::<Vec<_>>());
    assert!(bus.event_stream().await.unwrap().fullness > 0.4, "only what was needed is purged");
}

#[tokio::test]
async fn a_flood_of_bad_messages_is_summarised_and_starves_nothing() {
    const FLOOD: i64 = 25_000;
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let junk = bytes::Bytes::from(vec![b'x'; 4096]);
    stack.bus().await.publish_all((0..FLOOD).map(|_| ("task.junk", junk.slice(..)))).await.unwrap();
    stack.publish("metric.web.load", 15).await;
    until_desired(&stack, 15).await;
    serve.stop().unwrap();

    let counted =
        "SELECT sum(coalesce(substring(cause FROM '^the last of (\\d+) ')::int, 1)) FROM evenkeel.rejections";
    assert_eq!(stack.scalar::<i64>(counted).await, FLOOD);
    let bounded = "SELECT count(*) < 11000 AND sum(length(payload)) < 36e6 FROM evenkeel.rejections";
    assert!(stack.scalar::<bool>(bounded).await);
}

#[tokio::test]
async fn a_purge_by_blocks_ends_where_one_of_the_files_of_nats_does() {
    let stack = Stack::start().await;
    let bus = stack.bus().await;
    bus.ensure_streams(&Default::default()).await.unwrap();
    let messages = (0..40_000_usize).map(|n| {
        let message =
            async_nats::jetstream::message::PublishMessage::build().payload(vec![b' '; n % 997].into());
        (format!("metric.t{n}.load"), if n % 3 == 0 { message.message_id(n.to_string()) } else { message })
    });
    bus.send_all(messages).await.unwrap();
    let stream = bus.event_stream().await.unwrap();
    assert!(!bus.purge_blocks_before(&stream, 1000).await.unwrap());
    assert!(bus.purge_blocks_before(&stream, stream.last).await.unwrap());

    let folder = stack.folder().join("nats/jetstream/$G/streams/evenkeel_events_default/msgs");
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let blocks: Vec<_> = files.filter(|file| file.extension().is_some_and(|end| end == "blk")).collect();
    let sizes: Vec<u64> = blocks.iter().map(|file| file.metadata().unwrap().len()).collect();
    assert_eq!(sizes, [bus.event_stream().await.unwrap().bytes]);
}
