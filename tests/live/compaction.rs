//! Packing the log loses nothing, and gives its room back.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::audit::eventful_run;
use crate::faults::setting;
use crate::pods;
use crate::serve::add_web;
use crate::support::{Stack, get, until};

/// All that the views and the commands say of the log.
pub async fn answers(stack: &Stack) -> Vec<String> {
    let mut answers = vec![stack.run(&["export"]).ok(), stack.run(&["verify"]).ok()];
    for view in ["events", "samples", "decisions", "rejections", "shadow_comparison"] {
        let all = format!(
            "SELECT coalesce(string_agg((to_jsonb(v) - 'earliest' - 'latest')::text, E'\\n' ORDER BY position), '')
             FROM evenkeel.{view} v"
        );
        answers.push(stack.scalar(&all).await);
    }
    let bits = "SELECT coalesce(string_agg(encode(float8send(value), 'hex'), ' ' ORDER BY position), '') FROM evenkeel.samples";
    answers.push(stack.scalar(bits).await);
    answers
}

#[track_caller]
pub fn assert_same(before: &[String], after: &[String]) {
    for (before, after) in before.iter().zip(after) {
        before.lines().zip(after.lines()).for_each(|(before, after)| assert_eq!(before, after));
        assert_eq!(before.lines().count(), after.lines().count());
    }
}

#[tokio::test]
async fn every_answer_is_the_same_after_compaction_whatever_the_events_hold() {
    let stack = Stack::start().await;
    let mut serve = eventful_run(&stack).await;
    let values =
        [0.0, -0.0, 0.1, 1.0 / 3.0, 5e-324, 2.2250738585072014e-308, f64::MAX, 1e15, 123_456.789, 7.0];
    for (index, value) in values.into_iter().enumerate() {
        let sample = json!({"value": value, "source": format!("%s \"÷\\{}", index % 3), "ceiling": value, "time": index});
        stack.publish("metric.odd.load", sample).await;
    }
    let cloud_event =
        r#"{"specversion": "1.0", "id": "c1", "source": "/proxy", "type": "sample", "data": 60}"#;
    for payload in [
        r#"{"source": "a", "gone": true}"#,
        "{\n \"value\": 1e2, \"note\": \"100% %s\"}\n",
        cloud_event,
        "\"5\"",
    ] {
        stack.publish("metric.odd.load", payload).await;
    }
    stack.publish("inventory.odd", r#"{"tasks": [], "time": 5, "snapshot": "a b%"}"#).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.events WHERE kind = 'inventory'").await;
    serve.stop().unwrap();

    let before = answers(&stack).await;
    assert!(stack.run(&["compact", "--json"]).json()["events"].as_u64() > Some(30));
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.samples_recent").await, 0);
    assert_same(&before, &answers(&stack).await);
    for change in [
        "DELETE FROM evenkeel.chunks",
        "TRUNCATE evenkeel_segments.chunks_1",
        "UPDATE evenkeel.texts SET body = ''",
        "DELETE FROM evenkeel.samples",
    ] {
        let refusal = sqlx::raw_sql(change).execute(&stack.db).await.unwrap_err().to_string();
        assert!(refusal.contains("append-only"), "{change}: {refusal}");
    }

    // With no snapshot, a writer starts from the chunks.
    stack.execute("DELETE FROM evenkeel.snapshots").await;
    serve.start().unwrap();
    stack.publish("metric.web.load", 200).await;
    stack.until_sql("SELECT from_count = 30 FROM evenkeel.commands WHERE to_count = 50").await;
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn the_past_reads_the_same_from_chunks_and_archives_cut_through_them() {
    let stack = Stack::start().await;
    pods::write_log(&stack, 2, 20).await;
    let [since, at] = [15, 8].map(|ago| (chrono::Utc::now() - chrono::Duration::minutes(ago)).to_rfc3339());
    let policy = stack.folder().join("policy.yaml");
    fs::write(&policy, "{service: service-1, max: 50, checks: [{average: {metric: cpu, target: 50}}]}")
        .unwrap();
    let read = || {
        let lines: [&[&str]; 5] = [
            &["explain", "service-1", "--at", &at, "--json"],
            &["history", "service-1", "--json"],
            &["history", "--limit", "7", "--json"],
            &["export", "--until", &at],
            &["backtest", policy.to_str().unwrap(), "--since", &since, "--until", &at, "--json"],
        ];
        lines.map(|line| stack.run(line).ok())
    };
    let (before, exported) = (read(), stack.run(&["export"]).ok());
    let later = format!("SELECT count(*) FROM evenkeel.samples WHERE received >= '{at}'");
    let later: i64 = stack.scalar(&later).await;
    stack.run(&["compact"]).ok();
    assert_same(&before, &read());

    let file = stack.folder().join("old.zst");
    stack.run(&["archive", "--before", &at, file.to_str().unwrap()]).ok();
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.samples").await, later);
    let archived = String::from_utf8(zstd::decode_all(fs::File::open(file).unwrap()).unwrap()).unwrap();
    let both = [archived, stack.run(&["export", "--after-archives"]).ok()].concat();
    assert_eq!(both.matches("metric.service").count(), exported.matches("metric.service").count());
    stack.run(&["verify"]).ok();
    stack.run(&["archive", "--older-than", "0s", "--discard"]).ok();
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.chunks WHERE kind = 'metric'").await, 0);
    stack.run(&["verify"]).ok();
}

/// `EVENKEEL_SERVICES` and `EVENKEEL_MINUTES` make it larger.
#[tokio::test]
async fn pods_take_under_20_bytes_a_sample_with_their_resyncs_and_decisions() {
    let stack = Stack::start().await;
    pods::write_log(
        &stack,
        setting("EVENKEEL_SERVICES", 15) as usize,
        setting("EVENKEEL_MINUTES", 60) as u32,
    )
    .await;
    let compacted = stack.run(&["compact", "--json"]).json();
    let samples: i64 = stack.scalar("SELECT sum(count) FROM evenkeel.chunks WHERE kind = 'metric'").await;
    let each = |field: &str| compacted[field].as_f64().unwrap() / samples as f64;
    println!("{samples} samples: {:.1} bytes each, and {:.1} before", each("bytes"), each("bytes_before"));
    let parts = "SELECT string_agg(concat_ws(' ', relname, pg_total_relation_size(relid)), ', ') FROM pg_stat_user_tables";
    println!("{}", stack.scalar::<String>(parts).await);
    assert!(each("bytes") < 20.0);
    let texts = "SELECT count(*) FROM evenkeel.texts WHERE body ~ '\"target\":70'";
    assert_eq!(stack.scalar::<i64>(texts).await, 1, "a policy that is sent again is stored once");
}

#[tokio::test]
async fn compact_may_be_killed_and_an_open_transaction_sees_every_event() {
    let stack = Stack::start().await;
    pods::write_log(&stack, 2, 10).await;
    stack.execute("CREATE OR REPLACE FUNCTION evenkeel.chunk_span() RETURNS bigint RETURN 300").await;
    let before = answers(&stack).await;
    let (mut backup, count) = (stack.db.begin().await.unwrap(), "SELECT count(*) FROM evenkeel.events");
    sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        .execute(&mut *backup)
        .await
        .unwrap();

    // It is held up with its chunks written, and its rows not yet deleted.
    let mut locker = stack.db.begin().await.unwrap();
    sqlx::raw_sql("LOCK evenkeel.records IN SHARE MODE").execute(&mut *locker).await.unwrap();
    let mut compact = stack.evenkeel().arg("compact").spawn().unwrap();
    stack
        .until_sql(
            "SELECT bool_or(query ~ 'replace_rows') FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
        )
        .await;
    compact.kill().and_then(|()| compact.wait()).unwrap();
    locker.rollback().await.unwrap();
    assert_same(&before, &answers(&stack).await);

    let events: i64 = sqlx::query_scalar(count).fetch_one(&mut *backup).await.unwrap();
    assert_eq!(events, stack.scalar::<i64>(count).await);
    backup.rollback().await.unwrap();
    assert_eq!(stack.run(&["compact", "--json"]).json()["is_reclaimed"], true);
    assert_same(&before, &answers(&stack).await);
}

#[tokio::test]
async fn serve_packs_the_log_drops_empty_segments_and_counts_the_days_left_under_a_publication() {
    let stack = Stack::start().await;
    let settings = evenkeel::store::Settings::new(stack.postgres.url());
    settings.connect_and_migrate(&"default".parse().unwrap()).await.unwrap();
    stack.execute("CREATE OR REPLACE FUNCTION evenkeel.segment_size() RETURNS bigint RETURN 100").await;
    stack.execute("CREATE PUBLICATION everything FOR ALL TABLES").await;
    let serve = stack.serve(&["--compact-every", "100ms", "--log-budget", "1GB"]).await;
    let bus = stack.bus().await;
    bus.publish_all((0..450).map(|n| ("metric.web.load", n.to_string().into()))).await.unwrap();
    let left = "SELECT count(*) <= 1 AND (SELECT samples_packed > 450 FROM evenkeel.upkeep) FROM evenkeel.segments WHERE of_samples";
    until("the segments to go", async || {
        bus.publish("task.web", r#"{"task": "a", "state": "running"}"#).await.unwrap();
        stack.scalar::<Option<bool>>(left).await == Some(true)
    })
    .await;
    let values: Vec<f64> =
        stack.scalar("SELECT array_agg(value ORDER BY position) FROM evenkeel.samples").await;
    assert_eq!(values, (0..450).map(f64::from).collect::<Vec<_>>());

    assert!(stack.run(&["status"]).ok().contains("more days"));
    let metrics = get(&format!("{}/metrics", serve.url())).await.unwrap().1;
    assert!(
        metrics.contains("evenkeel_log_full_in_seconds{") && metrics.contains("evenkeel_log_bytes_per_day{"),
        "{metrics}"
    );
    assert_eq!(stack.run(&["archive", "--older-than", "0s", "--discard", "--json"]).json()["samples"], 450);
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn an_archive_that_is_stopped_leaves_nothing_under_its_name() {
    let stack = Stack::start().await;
    pods::write_log(&stack, 1, 2).await;
    let folder = stack.folder().join("archives");
    fs::create_dir(&folder).unwrap();
    for (signal, files_left) in [(Signal::SIGTERM, 0), (Signal::SIGKILL, 1)] {
        let mut locker = stack.db.begin().await.unwrap();
        sqlx::raw_sql("LOCK evenkeel.snapshots").execute(&mut *locker).await.unwrap();
        let mut archive = stack.evenkeel();
        archive.args(["archive", "--older-than", "0s"]).arg(folder.join("old.zst")).stderr(Stdio::null());
        let mut archive = archive.spawn().unwrap();
        until("a partial file", async || fs::read_dir(&folder).unwrap().count() == 1).await;
        kill(Pid::from_raw(archive.id().cast_signed()), signal).unwrap();
        assert!(!archive.wait().unwrap().success());
        locker.rollback().await.unwrap();
        assert!(!folder.join("old.zst").exists() && fs::read_dir(&folder).unwrap().count() <= files_left);
    }
    let again =
        stack.run(&["archive", "--older-than", "0s", "--json", folder.join("old.zst").to_str().unwrap()]);
    assert!(again.json()["samples"].as_u64() > Some(100));
}

#[tokio::test]
async fn a_commit_does_not_walk_the_row_versions_that_an_open_transaction_keeps() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    serve.stop().unwrap();
    let mut backup = stack.db.begin().await.unwrap();
    sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        .execute(&mut *backup)
        .await
        .unwrap();

    let commits = "CREATE TABLE lookups AS SELECT 0::bigint AS count; DO $$
        DECLARE
            c evenkeel.clusters := (SELECT c FROM evenkeel.clusters c);
            batch jsonb := jsonb_build_object('after', c.position, 'through', c.position, 'checkpoint', '{\"sequence\": 0}'::jsonb,
                'projections', jsonb_build_object('allocations', (SELECT jsonb_agg(a) FROM evenkeel.allocations a)));
            places jsonb := '{}';
            before bigint := (SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables WHERE relname IN ('clusters', 'allocations'));
        BEGIN
            FOR n IN 1..200 LOOP places := evenkeel.commit_batch(c.cluster, c.term, batch, 2, places); END LOOP;
            UPDATE lookups SET count = (SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables
                                        WHERE relname IN ('clusters', 'allocations')) - before;
        END $$";
    stack.execute(commits).await;
    assert!((1..10).contains(&stack.scalar::<i64>("SELECT count FROM lookups").await));
}

#[tokio::test]
async fn no_unknown_field_of_a_report_reaches_the_shadow_comparison() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    stack.publish("policy.web", json!({"max": 100, "mode": "shadow"})).await;
    let odd = json!({"inputs": {"desired": "n/a"}, "command": "x", "reason": {"text": "forged"}, "until": "never", "shadow": 3});
    for count in [json!(3), json!("4"), json!(5.0)] {
        let mut report: Value = odd.clone();
        (report["status"], report["count"]) = (json!("observed"), count);
        stack.publish("scaling.web", report).await;
    }
    let actual = "SELECT array_agg(actual ORDER BY position) = '{3,4,5}' AND bool_and(explanation IS NULL)
        FROM evenkeel.shadow_comparison WHERE changed_by = 'platform'";
    stack.until_sql(actual).await;
    stack.run(&["history", "web"]).ok();
}

#[tokio::test]
async fn a_pool_is_explained_alike_from_a_part_of_a_snapshot_and_from_the_whole_log() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    crate::scene::set(&stack).await;
    serve.restart().unwrap();
    let explain = |at: &str| {
        ["batch", "batch/small", "web"].map(|name| stack.run(&["explain", name, "--at", at, "--json"]).ok())
    };
    let mut seen = Vec::new();
    // The first is a member's task, and with the second a target joins the pool.
    for target in ["jobs", "web"] {
        let task = json!({"task": "late", "state": "pending", "pool": "batch", "resources": {"cpu": 3500}});
        stack.publish(&format!("task.{target}"), task).await;
        let logged = format!("FROM evenkeel.events WHERE kind = 'task' AND target = '{target}'");
        stack.until_sql(&format!("SELECT count(*) = 1 {logged}")).await;
        let at: String = stack.scalar(&format!("SELECT to_json(received) #>> '{{}}' {logged}")).await;
        seen.push((explain(&at), at));
    }
    serve.kill().unwrap();
    stack.execute("DELETE FROM evenkeel.snapshots").await;
    let inputs = |json: &String| serde_json::from_str::<Value>(json).unwrap()["inputs"].take();
    for (from_snapshot, at) in seen {
        assert_eq!(from_snapshot.each_ref().map(inputs), explain(&at).each_ref().map(inputs));
    }
}

#[tokio::test]
async fn a_hold_that_flips_many_times_a_second_is_logged_a_few_times_and_ends_right() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    let start = std::time::Instant::now();
    for load in [10, 9].repeat(100) {
        stack.publish("metric.web.load", load).await;
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    stack.until_sql("SELECT count(*) = 200 FROM evenkeel.samples").await;
    stack.until_sql("SELECT hold = 'debounce' FROM evenkeel.allocations").await;
    let holds: i64 = stack.scalar("SELECT count(*) FROM evenkeel.decisions WHERE action = 'hold'").await;
    assert!(holds <= 12 + start.elapsed().as_secs().cast_signed() / 2, "{holds} holds");
    stack.run(&["verify"]).ok();
}
