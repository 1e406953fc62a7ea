//! `verify`, `rebuild`, `export` and `archive`, over the log of a live run.

use std::fs;

use evenkeel::dev::Server;
use serde_json::{Value, json};

use crate::support::Stack;

/// Commands both ways, a failure, an override, a rejection, extreme values and a crash.
pub async fn eventful_run(stack: &Stack) -> Server {
    let mut serve = stack.serve(&[]).await;
    let checks = json!([{"total": {"metric": "load", "per_task": 4}}]);
    let (up, down) = (json!({"cooldown": "100ms"}), json!({"debounce": "300ms", "cooldown": "100ms"}));
    for target in ["web", "huge"] {
        let policy = json!({"max": 100, "checks": checks, "up": up, "down": down});
        stack.publish(&format!("policy.{target}"), policy).await;
        stack.publish(&format!("scaling.{target}"), json!({"status": "observed", "count": 10})).await;
    }
    for source in ["a", "b"] {
        stack.publish("metric.huge.load", json!({"value": 1.7e308, "source": source})).await;
    }
    stack.publish("task.web", json!({"task": "a", "state": "running"})).await;
    stack.publish("metric.web.load", "many").await;
    set_load(stack, 60).await;
    serve.kill().unwrap();
    stack.publish("metric.web.load", json!({"value": 0.1, "id": "x", "time": chrono::Utc::now()})).await;
    serve.start().unwrap();
    set_load(stack, 20).await;
    set_load(stack, 100).await;
    let last: String =
        stack.scalar("SELECT id::text FROM evenkeel.commands ORDER BY time DESC LIMIT 1").await;
    stack.publish("scaling.web", json!({"status": "failed", "command": last, "error": "no room"})).await;
    stack.publish("override.web", json!({"count": 7, "for": "1h", "reason": "a drill"})).await;
    stack.until_sql("SELECT desired = 7 FROM evenkeel.allocations WHERE target = 'web'").await;
    stack.publish("override.web", "null").await;
    set_load(stack, 120).await;
    stack.until_sql("SELECT bool_and(ended_at IS NOT NULL) FROM evenkeel.cooldowns").await;
    serve
}

async fn set_load(stack: &Stack, load: u32) {
    stack.publish("metric.web.load", load).await;
    stack
        .until_sql(&format!("SELECT desired = {load} / 4 FROM evenkeel.allocations WHERE target = 'web'"))
        .await;
}

/// As a superuser can, by turning the triggers off.
async fn tamper(stack: &Stack, change: &str) {
    stack.execute(&format!("SET LOCAL session_replication_role = replica; {change}")).await;
}

pub async fn logged_commands(stack: &Stack) -> Vec<(String, u64)> {
    let all = "SELECT jsonb_agg(jsonb_build_array(command, to_count) ORDER BY target, position)
        FROM evenkeel.decisions WHERE action <> 'hold'";
    serde_json::from_value(stack.scalar(all).await).unwrap()
}

pub fn replayed_commands(stack: &Stack, lines: &[u8]) -> Vec<(String, u64)> {
    let file = stack.folder().join("replay.jsonl");
    fs::write(&file, lines).unwrap();
    let out = stack.run(&["replay", file.to_str().unwrap()]).ok();
    let mut commands: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    commands.sort_by_key(|line| line["subject"].to_string());
    let brief = |line: &Value| Some((line["data"]["id"].as_str()?.to_owned(), line["data"]["to"].as_u64()?));
    commands.iter().map(|line| brief(line).unwrap()).collect()
}

#[tokio::test]
async fn a_live_log_passes_verify_and_replays_and_a_tampered_one_fails() {
    let stack = Stack::start().await;
    let _serve = eventful_run(&stack).await;
    assert!(stack.run(&["verify", "--json"]).json()["decisions"].as_u64() > Some(20));
    let exported = stack.run(&["export"]).ok();
    assert_eq!(replayed_commands(&stack, exported.as_bytes()), logged_commands(&stack).await);

    let position: i64 =
        stack.scalar("SELECT position FROM evenkeel.decisions WHERE to_count = 15 LIMIT 1").await;
    let set_count = |count: u32| {
        format!(
            "UPDATE evenkeel.records SET data = jsonb_set(data, '{{command,to}}', '{count}') WHERE position = {position}"
        )
    };
    tamper(&stack, &set_count(16)).await;
    let ran = stack.run(&["verify"]);
    assert!(
        ran.stdout.contains(&format!("evenkeel.events differs at position {position} for web")),
        "{ran:?}"
    );
    assert!(ran.stdout.contains("command.to: stored 16, expected 15"), "{ran:?}");
    ran.fails(1);
    tamper(&stack, &set_count(15)).await;
    stack.run(&["verify"]).ok();

    tamper(&stack, "DELETE FROM evenkeel.records WHERE kind = 'rejected'").await;
    stack.run(&["verify"]).fails(1);
}

#[tokio::test]
async fn rebuild_restores_the_projections_beside_a_running_writer() {
    let stack = Stack::start().await;
    let _serve = eventful_run(&stack).await;
    let all = "SELECT jsonb_build_array(
        (SELECT jsonb_agg(t ORDER BY t) FROM evenkeel.allocations t), (SELECT jsonb_agg(t ORDER BY t) FROM evenkeel.settings t),
        (SELECT jsonb_agg(t ORDER BY t) FROM evenkeel.commands t), (SELECT jsonb_agg(t ORDER BY t) FROM evenkeel.cooldowns t))";
    let before: Value = stack.scalar(all).await;
    stack
        .execute(
            "UPDATE evenkeel.allocations SET running = 99; TRUNCATE evenkeel.cooldowns;
             INSERT INTO evenkeel.settings VALUES ('default', 'stray'); UPDATE evenkeel.commands SET status = 'sent'",
        )
        .await;
    let ran = stack.run(&["verify"]);
    for table in ["allocations", "settings", "commands", "cooldowns"] {
        assert!(ran.stdout.contains(&format!("evenkeel.{table} differs")), "{ran:?}");
    }
    assert!(ran.fails(1).contains("evenkeel rebuild"));

    stack.run(&["rebuild"]).ok();
    assert_eq!(stack.scalar::<Value>(all).await, before);
    set_load(&stack, 200).await;
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn archives_hold_the_samples_that_were_dropped_and_nothing_else_goes() {
    let stack = Stack::start().await;
    let mut serve = eventful_run(&stack).await;
    let others = "SELECT count(*) FROM evenkeel.events WHERE kind <> 'metric'";
    let (others_before, mut lines) = (stack.scalar::<i64>(others).await, Vec::new());
    // The first cut falls in the backlog that followed the crash.
    for (first_kept, left) in [(20, 3), (120, 1)] {
        let arrival = format!("SELECT to_json(received) FROM evenkeel.samples WHERE value = {first_kept}");
        let (before, file) =
            (stack.scalar::<Value>(&arrival).await, stack.folder().join(format!("{left}.zst")));
        let archive = ["archive", "--before", before.as_str().unwrap(), file.to_str().unwrap()];
        stack.run(&archive).ok();
        assert!(stack.run(&archive).fails(2).contains("exists"));
        assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.samples").await, left);
        stack.run(&["verify"]).ok();
        lines.extend(zstd::decode_all(fs::File::open(file).unwrap()).unwrap());
    }
    assert_eq!(stack.scalar::<i64>(others).await, others_before);
    lines.extend(stack.run(&["export", "--after-archives"]).ok().bytes());
    assert_eq!(replayed_commands(&stack, &lines), logged_commands(&stack).await);

    // The samples of `huge` are gone from the log, and the snapshot that is kept still has them.
    serve.kill().unwrap();
    stack.run(&["rebuild"]).ok();
    let _serve = stack.serve(&["--keep-metrics", "1s"]).await;
    stack.until_sql("SELECT count(*) = 0 FROM evenkeel.samples").await;
    assert_eq!(
        stack.scalar::<String>("SELECT hold FROM evenkeel.allocations WHERE target = 'huge'").await,
        "at_max"
    );
    stack.run(&["verify"]).ok();

    stack.execute("UPDATE evenkeel.snapshots SET state = substr(state, 1, 99)").await;
    for command in ["verify", "rebuild"] {
        assert!(stack.run(&[command]).fails(1).contains("forecasts had learned"));
    }
    stack.run(&["rebuild", "--accept-lost-snapshot"]).ok();
    stack.run(&["rebuild"]).ok();
}

#[tokio::test]
async fn the_log_runs_on_across_segments_and_old_ones_are_dropped_whole() {
    let stack = Stack::start().await;
    let settings = evenkeel::store::Settings::new(stack.postgres.url());
    settings.connect_and_migrate(&"default".parse().unwrap()).await.unwrap();
    stack.execute("CREATE OR REPLACE FUNCTION evenkeel.segment_size() RETURNS bigint RETURN 100").await;
    let _serve = stack.serve(&[]).await;
    stack.bus().await.publish_all((0..450).map(|n| ("metric.web.load", n.to_string().into()))).await.unwrap();
    stack.until_sql("SELECT count(*) = 450 FROM evenkeel.samples").await;
    stack.run(&["verify"]).ok();
    assert!(stack.scalar::<bool>("SELECT bytes > 0 AND events_per_day > 0 FROM evenkeel.growth").await);

    assert_eq!(stack.run(&["archive", "--older-than", "0s", "--discard", "--json"]).json()["samples"], 450);
    let segments = "SELECT array_agg(tablename::text) FROM pg_tables WHERE tablename ~ '^samples_1_'";
    assert_eq!(stack.scalar::<Vec<String>>(segments).await, ["samples_1_4"]);
    stack.publish("metric.web.load", 1).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.samples").await;
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_snapshot_that_cannot_be_read_is_passed_over() {
    let stack = Stack::start().await;
    let mut serve = eventful_run(&stack).await;
    for (spoil, load) in [("state = state", 160), ("format = 0", 200), ("state = substr(state, 1, 99)", 240)]
    {
        serve.stop().unwrap();
        assert!(
            stack
                .scalar::<bool>(
                    "SELECT count(*) = 1 FROM evenkeel.snapshots JOIN evenkeel.clusters USING (position)"
                )
                .await
        );
        stack.execute(&format!("UPDATE evenkeel.snapshots SET {spoil}")).await;
        serve.start().unwrap();
        set_load(&stack, load).await;
        assert_eq!(serve.log().contains("passing over the snapshot"), spoil.contains("substr"));
    }
    stack.run(&["verify"]).ok();
}
