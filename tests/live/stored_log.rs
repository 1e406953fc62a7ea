//! Logs that earlier versions wrote must open in this one. Each `logs/*.zst` is a `pg_dump` of a
//! run with every kind of event, whole or with its samples dropped. Never change one: when the format
//! changes, add a pair with `EVENKEEL_DUMP_TO=tests/live/logs/NAME cargo test --test live a_run_with_every_kind`.
//! `1-pools-archived` adds what that run lacks: a forecast with a history, and a pool with surveys and nodes in every state.

use std::fs;
use std::process::Command;

use evenkeel::core::Engine;
use evenkeel::core::policy::Check;
use evenkeel::core::state::State;
use evenkeel::core::time::Span;
use evenkeel::dev::postgres_bin;
use serde_json::{Value, json};

use crate::support::{Stack, run};

const KINDS: [&str; 20] = [
    "batch",
    "budget.set",
    "cooldown.ended",
    "cooldown.started",
    "evaluator.failed",
    "gap",
    "inventory",
    "metric",
    "node",
    "override",
    "policy",
    "pool.demand",
    "rejected",
    "scaling",
    "scaling.commanded",
    "scaling.followed",
    "scaling.held",
    "scaling.wanted",
    "started",
    "task",
];

async fn until_commanded(stack: &Stack, target: &str, count: u32) {
    let found = format!(
        "SELECT count(*) > 0 FROM evenkeel.commands WHERE target = '{target}' AND to_count = {count}"
    );
    stack.until_sql(&found).await;
}

async fn run_services(stack: &Stack) {
    let quick = json!({"debounce": "100ms", "cooldown": "100ms"});
    let checks = json!([
        {"total": {"metric": "load", "per_task": 4, "window": "1s", "over": "max"}},
        {"average": {"metric": "cpu", "target": 50}},
        {"queue": {"metric": "backlog", "per_task": 10}},
        {"forecast": {"metric": "load", "per_task": 100}},
        {"steps": {"metric": "cpu", "rules": [{"above": 99, "add": "10%"}]}},
        {"schedule": {"start": "0 9 * * *", "end": "0 17 * * *", "timezone": "Europe/Paris", "count": 1}},
    ]);
    stack.publish("policy.web", json!({"max": 50, "checks": checks, "up": quick})).await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    stack.publish("task.web", json!({"task": "w1", "state": "running", "version": "v1", "busy": true})).await;
    stack.publish("metric.web.load", 60).await;
    stack.publish("metric.web.cpu", json!({"value": 0.5, "source": "w1", "time": chrono::Utc::now()})).await;
    stack.publish("metric.web.backlog", json!({"value": 3, "id": "b1", "unit": "jobs"})).await;
    stack.publish("metric.web.backlog", json!({"source": "old", "gone": true})).await;
    let event = json!({"specversion": "1.0", "id": "c1", "source": "/proxy", "type": "sample", "data": 60});
    stack.publish("metric.web.load", event).await;
    stack.publish("metric.web.load", "-1").await;
    until_commanded(stack, "web", 15).await;
    let id: String = stack.scalar("SELECT id::text FROM evenkeel.commands WHERE target = 'web'").await;
    stack.publish("scaling.web", json!({"status": "failed", "command": id, "error": "no room"})).await;
    stack.publish("override.web", json!({"count": 20, "by": "on-call", "reason": "launch"})).await;

    stack.publish("policy.trial", json!({"min": 3, "max": 9, "mode": "shadow"})).await;
    stack.publish("scaling.trial", json!({"status": "observed", "count": 1})).await;
    stack.publish("policy.drifts", json!({"min": 1, "max": 9, "timeout": "100ms"})).await;
    stack.publish("inventory.drifts", json!({"tasks": []})).await;
    until_commanded(stack, "drifts", 1).await;
    for task in ["d1", "d2"] {
        stack.publish("task.drifts", json!({"task": task, "state": "running"})).await;
    }
    stack.until_sql("SELECT desired = 2 FROM evenkeel.allocations WHERE target = 'drifts'").await;
}

async fn run_pool(stack: &Stack) {
    let groups = json!([{"name": "small", "resources": {"cpu": 4000}, "max": 4, "labels": {"zone": "a"}}]);
    let quick = json!({"debounce": "100ms", "cooldown": "0s", "step": 1});
    let mut policy = json!({"groups": groups, "down": quick, "up": {"cooldown": "0s"}});
    stack.publish("policy.batch", &policy).await;
    let nodes = ["n1", "n2"].map(|node| json!({"node": node, "group": "small", "state": "ready"}));
    let job = json!({"task": "j1", "target": "jobs", "state": "running", "node": "n1", "duration": "1h", "resources": {"cpu": 3000}});
    stack.publish("inventory.batch", json!({"tasks": [job], "nodes": nodes})).await;
    stack.publish("scaling.batch/small", json!({"status": "observed", "count": 2})).await;
    until_commanded(stack, "batch/small", 1).await;
    stack.publish("node.batch", json!({"node": "n2", "state": "gone"})).await;

    policy["evaluator"] = json!({"script": "throw \"a mistake\""});
    policy["anticipate"] = "trend".into();
    stack.publish("policy.batch", &policy).await;
    let checks = json!([{"queue": {"metric": "backlog", "per_task": 1}}]);
    stack
        .publish(
            "policy.workers",
            json!({"max": 99, "checks": checks, "pool": "batch", "resources": {"cpu": 2000}}),
        )
        .await;
    stack.publish("scaling.workers", json!({"status": "observed", "count": 0})).await;
    stack.publish("metric.workers.backlog", 50).await;
    until_commanded(stack, "batch/small", 4).await;
}

#[tokio::test]
async fn a_run_with_every_kind_of_event_projects_its_pool_and_passes_verify() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    stack.until_sql("SELECT stream IS NOT NULL FROM evenkeel.clusters").await;
    let jetstream = async_nats::jetstream::new(stack.client.clone());
    jetstream.delete_stream("evenkeel_events_default").await.unwrap();
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.events WHERE kind = 'gap'").await;
    run_services(&stack).await;
    run_pool(&stack).await;
    serve.stop().unwrap();

    let nodes = "SELECT array_agg(concat_ws(' ', pool, node, state, fullness, pinned)) FROM evenkeel.nodes";
    assert_eq!(stack.scalar::<Vec<String>>(nodes).await, ["batch n1 ready 0.75 1"]);
    let demand: Value = stack.scalar("SELECT jsonb_object_agg(class, tasks) FROM evenkeel.demand").await;
    assert_eq!((&demand["batch"], &demand["unmanaged"]), (&json!(1), &json!(0)));
    let kinds: Vec<String> = stack.scalar("SELECT array_agg(DISTINCT kind) FROM evenkeel.events").await;
    assert_eq!(KINDS.iter().find(|kind| !kinds.iter().any(|found| found == *kind)), None);
    stack.run(&["verify"]).ok();

    stack.run(&["compact"]).ok();
    dump_if_asked(&stack, "whole");
    let archive = stack.folder().join("samples.jsonl.zst");
    stack.run(&["archive", "--older-than", "0s", archive.to_str().unwrap()]).ok();
    stack.run(&["verify"]).ok();
    dump_if_asked(&stack, "archived");
}

fn dump_if_asked(stack: &Stack, kind: &str) {
    let Ok(name) = std::env::var("EVENKEEL_DUMP_TO") else { return };
    let mut dump = Command::new(postgres_bin().unwrap().join("pg_dump"));
    dump.args(["--no-owner", "--no-privileges", "--no-comments", "--inserts", stack.postgres.url()]);
    let dump = run(&mut dump).ok();
    // What is left is plain SQL, with none of psql's own commands.
    let lines =
        dump.lines().filter(|line| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\'));
    let sql: String = lines.flat_map(|line| [line, "\n"]).collect();
    fs::write(format!("{name}-{kind}.sql.zst"), zstd::encode_all(sql.as_bytes(), 19).unwrap()).unwrap();
}

/// Every log ends on a load of 60. One `has_bursts` of 200, in six hours of samples that were dropped.
fn assert_forecast_is_kept(state: &State, has_bursts: bool) {
    let web = &state.targets.named("web").unwrap().service;
    let mut checks = web.policy.iter().flat_map(|policy| &policy.checks);
    let check = checks.find_map(|check| if let Check::Forecast(check) = check { Some(check) } else { None });
    let mut forecaster = web.forecasts.get(check.unwrap()).unwrap().clone();
    assert_eq!(forecaster.latest(), Some(60.0));
    if has_bursts {
        assert!(!forecaster.is_settling());
        let ordered = (1..=15).map(|minute| {
            forecaster.observe(state.clock() + Span::minutes(minute), 60.0);
            forecaster.outlook().unwrap().order
        });
        assert!(ordered.fold(0.0, f64::max) > 100.0, "the bursts are forgotten");
    }
}

#[tokio::test]
async fn every_stored_log_still_opens() {
    let logs: Vec<_> =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/logs")).unwrap().collect();
    assert!(!logs.is_empty());
    for log in logs {
        let log = log.unwrap().path();
        let stack = Stack::start().await;
        let sql = zstd::decode_all(fs::File::open(&log).unwrap()).unwrap();
        stack.execute(&(String::from_utf8(sql).unwrap() + "RESET ALL")).await;
        let settings = evenkeel::store::Settings::new(stack.postgres.url());
        settings.connect_and_migrate(&"default".parse().unwrap()).await.unwrap();

        // A later version may decide otherwise, but it must read each input and fold each decision alike.
        let counts = "SELECT jsonb_build_array(
            (SELECT jsonb_agg(jsonb_build_array(target, desired, running) ORDER BY target) FROM evenkeel.allocations),
            (SELECT jsonb_agg(jsonb_build_array(id, to_count, status) ORDER BY id) FROM evenkeel.commands),
            (SELECT jsonb_agg(jsonb_build_array(node, state, since, leaving, fullness, labels, tasks, pinned) ORDER BY node) FROM evenkeel.nodes),
            (SELECT jsonb_agg(jsonb_build_array(pool, class, tasks, waiting) ORDER BY pool, class) FROM evenkeel.demand))";
        let stored: Value = stack.scalar(counts).await;
        let mut reader = settings.connect(&"default".parse().unwrap()).await.unwrap().reader().await.unwrap();
        let (mut rejections, mut folded) = (0, Engine::new());
        let count = |entry: evenkeel::store::Entry| {
            rejections += i64::from(entry.record.kind() == "rejected");
            folded.apply(&entry.record);
            Ok(())
        };
        reader.scan(&Default::default(), count).await.unwrap();
        assert_eq!(rejections, stack.scalar::<i64>("SELECT count(*) FROM evenkeel.rejections").await);
        // A snapshot that is passed over leaves no other sign, where the log has all its samples.
        let snapshot = reader.snapshot_by(reader.head.position).await.unwrap();
        assert_eq!(
            snapshot.position,
            stack.scalar::<i64>("SELECT max(position) FROM evenkeel.snapshots").await
        );
        let from_snapshot = reader.state().await.unwrap().state;
        assert_eq!(from_snapshot.targets.named("web").unwrap().desired(), Some(20));
        assert_forecast_is_kept(&from_snapshot, log.to_string_lossy().ends_with("pools-archived.sql.zst"));
        let now = folded.state().clock();
        let explained = Engine::from_state(from_snapshot).explain("batch", now);
        assert!(explained.is_some());
        assert_eq!(explained, folded.explain("batch", now));
        reader.close().await.unwrap();
        stack.run(&["rebuild"]).ok();
        assert_eq!(stack.scalar::<Value>(counts).await, stored);

        let _serve = stack.serve(&[]).await;
        stack.publish("scaling.web", json!({"status": "observed", "count": 7})).await;
        stack.until_sql("SELECT to_count = 20 FROM evenkeel.commands WHERE from_count = 7").await;
    }
}
