//! The main job: events in over NATS, a log in Postgres, commands out.

use std::time::Duration;

use async_nats::Subscriber;
use futures::StreamExt;
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{PATIENCE, Stack, evenkeel, run};

pub async fn next_command(commands: &mut Subscriber) -> Value {
    let message = tokio::time::timeout(PATIENCE, commands.next()).await.expect("no command came");
    serde_json::from_slice(&message.unwrap().payload).unwrap()
}

pub async fn commands(stack: &Stack) -> Subscriber {
    let commands = stack.client.subscribe("evenkeel.default.command.>").await.unwrap();
    stack.client.flush().await.unwrap();
    commands
}

/// A service `web` at 10 tasks, that wants a task for each unit of `load`.
pub async fn add_web(stack: &Stack, up_cooldown: &str) {
    let checks = json!([{"exact": {"metric": "load"}}]);
    stack
        .publish("policy.web", json!({"max": 1000, "checks": checks, "up": {"cooldown": up_cooldown}}))
        .await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    stack.until_sql("SELECT desired = 10 FROM evenkeel.allocations WHERE target = 'web'").await;
}

fn seconds_ago(seconds: i64) -> i64 {
    chrono::Utc::now().timestamp() - seconds
}

#[tokio::test]
async fn a_lagging_average_goes_from_10_to_15_once() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    let mut commands = commands(&stack).await;
    let send = async |subject: &str, payload: Value| {
        stack
            .client
            .publish(format!("evenkeel.default.{subject}"), payload.to_string().into())
            .await
            .unwrap();
    };
    let eager = json!({"debounce": "0s", "cooldown": "0s"});
    let checks = json!([{"average": {"metric": "load", "target": 4}}]);
    for n in 1..=10 {
        send("task.web", json!({"task": format!("web-{n}"), "state": "running", "time": seconds_ago(300)}))
            .await;
    }
    send("policy.web", json!({"max": 50, "checks": checks, "up": eager, "down": eager})).await;
    send("metric.web.load", json!(6)).await;

    let command = next_command(&mut commands).await;
    assert_eq!((&command["from"], &command["to"]), (&json!(10), &json!(15)));
    send("scaling.web", json!({"status": "applied", "command": command["id"]})).await;
    for n in 11..=15 {
        send("task.web", json!({"task": format!("web-{n}"), "state": "running"})).await;
    }
    // The average still says 6, which times 15 tasks would ask for 22 or 23. Then it settles.
    for average in [6.0, 6.0, 5.0, 4.0, 4.0] {
        send("metric.web.load", json!(average)).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    stack.until_sql("SELECT count(*) = 6 FROM evenkeel.events WHERE kind = 'metric'").await;

    let all = "SELECT string_agg(concat_ws(' ', from_count, to_count, status), ', ') FROM evenkeel.commands";
    assert_eq!(stack.scalar::<String>(all).await, "10 15 applied");
    assert!(stack.scalar::<bool>("SELECT (desired, running) = (15, 15) FROM evenkeel.allocations").await);
    let why: String = stack.scalar("SELECT explanation FROM evenkeel.decisions WHERE action = 'up'").await;
    assert_eq!(why, command["reason"]["text"]);
}

#[tokio::test]
async fn a_kill_mid_stream_loses_and_doubles_nothing_and_the_cooldown_holds() {
    const SAMPLES: usize = 30_000;
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    add_web(&stack, "1h").await;
    stack.publish("metric.web.load", 15).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands").await;

    let bus = stack.bus().await;
    let samples = |range: std::ops::Range<usize>| range.map(|n| ("metric.other.n", n.to_string().into()));
    bus.publish_all(samples(0..SAMPLES / 3)).await.unwrap();
    let kill = async {
        stack.until_sql("SELECT count(*) > 0 FROM evenkeel.events WHERE target = 'other'").await;
        serve.kill().unwrap();
    };
    tokio::join!(bus.publish_all(samples(SAMPLES / 3..SAMPLES)), kill).0.unwrap();
    stack.publish("metric.web.load", 40).await;
    serve.start().unwrap();

    stack
        .until_sql("SELECT reason = 'cooldown' AND wanted = 40 FROM evenkeel.targets WHERE target = 'web'")
        .await;
    let in_order = format!(
        "SELECT count(*) = {SAMPLES} AND bool_and(value = n - 1) FROM (
            SELECT (data ->> 'value')::float8 AS value, row_number() OVER (ORDER BY position) AS n
            FROM evenkeel.events WHERE target = 'other') samples"
    );
    assert!(stack.scalar::<bool>(&in_order).await);
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.commands").await, 1);
    assert!(serve.stop().unwrap().unwrap().success());
}

#[tokio::test]
async fn bad_messages_are_logged_with_their_bytes_and_hold_nothing_up() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "5s").await;
    let oversized = "9".repeat(200_000);
    let payloads = ["{", "-1", "NaN", r#"{"value": 1, "note": "\u0000"}"#, "'); --\\", &oversized];
    for payload in payloads {
        stack.publish("metric.web.load", payload).await;
    }
    // What no client library would send, and NATS stores all the same.
    let mut raw = tokio::net::TcpStream::connect(("127.0.0.1", stack.nats.port())).await.unwrap();
    let odd: &[u8] = b"CONNECT {\"headers\":true,\"verbose\":false}\r\n\
        PUB evenkeel.default.metric.w\xff\0.load 2\r\n\xff\0\r\n\
        HPUB evenkeel.default.metric.web.other 18 19\r\nNATS/1.0\r\nA: \xff\r\n\r\n7\r\nPING\r\n";
    raw.write_all(odd).await.unwrap();
    let mut heard = Vec::new();
    while !heard.ends_with(b"PONG\r\n") {
        heard.push(raw.read_u8().await.unwrap());
    }
    stack.publish("metric.web.load", r#"{"value": 12, "source": "it's \\ \"quoted\"", "unit": "÷"}"#).await;

    stack.until_sql("SELECT desired = 12 FROM evenkeel.allocations").await;
    let kept: Vec<Vec<u8>> =
        stack.scalar("SELECT array_agg(payload ORDER BY position) FROM evenkeel.rejections").await;
    assert_eq!(kept[..6], payloads.map(|payload| payload.as_bytes().to_vec()));
    assert_eq!(kept[6..], [b"\xff\0".to_vec()]);
    let samples: Value = stack
        .scalar("SELECT jsonb_agg(data ORDER BY position) FROM evenkeel.events WHERE kind = 'metric'")
        .await;
    let last = json!({"name": "load", "value": 12, "source": "it's \\ \"quoted\"", "unit": "÷"});
    assert_eq!(samples, json!([{"name": "other", "value": 7}, last]));
}

#[tokio::test]
async fn the_database_refuses_to_change_the_log() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "5s").await;
    stack.publish("metric.web.load", 12).await;
    stack.until_sql("SELECT desired = 12 FROM evenkeel.allocations").await;

    let tables = "SELECT array_agg(oid::regclass::text) FROM pg_class
        WHERE relkind IN ('r', 'p') AND relname ~ '^(samples|records)'";
    let mut relations: Vec<String> = stack.scalar(tables).await;
    assert_eq!(relations.len(), 6);
    relations.push("evenkeel.events".into());
    for relation in relations {
        for change in ["UPDATE % SET target = 'x'", "DELETE FROM %", "TRUNCATE %"] {
            let sql = change.replace('%', &relation);
            let error = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&stack.db).await.unwrap_err().to_string();
            assert!(error.contains("append-only") || error.contains("not a table"), "{relation}: {error}");
        }
    }
}

#[tokio::test]
async fn shadow_decisions_are_shown_beside_the_platforms_counts() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    let checks = json!([{"exact": {"metric": "load"}}]);
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    stack.publish("policy.web", json!({"max": 100, "checks": checks, "mode": "shadow"})).await;
    stack.publish("metric.web.load", 15).await;
    stack.until_sql("SELECT status = 'shadow' FROM evenkeel.commands").await;
    for _ in 0..2 {
        stack.publish("scaling.web", json!({"status": "observed", "count": 22})).await;
    }
    stack.until_sql("SELECT count(*) = 3 FROM evenkeel.events WHERE kind = 'scaling'").await;

    let rows = "SELECT array_agg(concat_ws(' ', changed_by, actual, shadow, difference) ORDER BY position)
        FROM evenkeel.shadow_comparison WHERE shadow = 15";
    assert_eq!(stack.scalar::<Vec<String>>(rows).await, ["evenkeel 10 15 5", "platform 22 15 -7"]);
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_gets_one_line_with_no_secret() {
    let stack = Stack::start().await;
    let unused = evenkeel::dev::free_port().unwrap();
    let cases = [
        (format!("postgres://me:hunter2@127.0.0.1:{unused}/db"), stack.nats.url().to_owned(), "Postgres", 1),
        (stack.postgres.url().to_owned(), format!("nats://me:hunter2@127.0.0.1:{unused}"), "NATS", 1),
        ("postgres://me:hunter2/@127.0.0.1/db".into(), stack.nats.url().to_owned(), "DATABASE_URL", 2),
        (stack.postgres.url().to_owned(), "nats://me:hunter2/@127.0.0.1".into(), "NATS_URL", 2),
    ];
    for (postgres, nats, named, code) in cases {
        let said =
            run(evenkeel().arg("serve").env("DATABASE_URL", postgres).env("NATS_URL", nats)).fails(code);
        assert!(said.contains(named) && said.lines().count() == 1 && !said.contains("hunter2"), "{said}");
    }
}
