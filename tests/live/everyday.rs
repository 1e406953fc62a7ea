//! The everyday commands, as someone on call would use them.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::scene::{self, HOSTILE};
use crate::support::{Stack, evenkeel, run};

fn apply(stack: &Stack, policy: &str, flags: &[&str]) -> crate::support::Ran {
    let file = stack.folder().join("policy.yaml");
    fs::write(&file, policy).unwrap();
    run(stack.evenkeel().arg("apply").arg(file).args(flags))
}

fn web(per_task: u32, mode: &str) -> String {
    format!(
        "{{service: web, max: 90, mode: {mode}, checks: [{{total: {{metric: load, per_task: {per_task}}}}}]}}"
    )
}

async fn report(stack: &Stack, count: u32, load: u32) {
    stack.publish("scaling.web", json!({"status": "observed", "count": count})).await;
    sample(stack, load).await;
}

async fn sample(stack: &Stack, load: u32) {
    stack.publish("metric.web.load", load).await;
    stack
        .until_sql(&format!("SELECT value = {load} FROM evenkeel.samples ORDER BY position DESC LIMIT 1"))
        .await;
}

async fn now(stack: &Stack) -> String {
    stack.scalar("SELECT clock_timestamp()::text").await
}

#[tokio::test]
async fn apply_previews_counts_and_asks_before_halving_or_doubling() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let policies = "SELECT count(*) FROM evenkeel.events WHERE kind = 'policy'";
    report(&stack, 10, 40).await;

    for (per_task, move_to) in [(2, "from 10 to 20"), (8, "from 10 to 5")] {
        let refusal = apply(&stack, &web(per_task, "active"), &[]).fails(2);
        assert!(refusal.contains(move_to) && refusal.contains("--yes"), "{refusal}");
    }
    let bad = format!("{}\n---\nservice: api\nmxa: 3\n", web(4, "active"));
    assert!(apply(&stack, &bad, &["--yes"]).fails(2).contains("policy.yaml:4"));
    let dry = apply(&stack, &web(3, "active"), &["--dry-run", "--json"]).json();
    assert_eq!((&dry["targets"][0]["to"], &dry["targets"][0]["policy"]), (&json!(14), &json!("new")));
    assert_eq!(stack.scalar::<i64>(policies).await, 0);

    // Shadow mode moves nothing, so it is leaving it that needs a second thought.
    apply(&stack, &web(2, "shadow"), &[]).ok();
    apply(&stack, &web(2, "active"), &[]).fails(2);
    apply(&stack, &web(2, "active"), &["--yes"]).ok();
    stack.until_sql("SELECT desired = 20 FROM evenkeel.allocations").await;

    // A fall that the load causes is not the file's doing.
    sample(&stack, 4).await;
    assert!(apply(&stack, &web(2, "active"), &[]).ok().contains("unchanged"));
    assert_eq!(stack.scalar::<i64>(policies).await, 3);
}

#[tokio::test]
async fn explain_answers_for_now_and_for_moments_at_which_nothing_was_logged() {
    let stack = Stack::start().await;
    let mut server = stack.serve(&[]).await;
    let before_the_policy = now(&stack).await;
    apply(&stack, &web(4, "active"), &[]).ok();
    assert!(stack.run(&["explain", "web"]).ok().contains("publish {\"status\": \"observed\""));
    report(&stack, 10, 60).await;
    sample(&stack, 59).await;
    let while_steady = now(&stack).await;
    sample(&stack, 20).await;

    // Stopping saves a snapshot, which must not leak into the past.
    for _ in ["from the log", "with a snapshot"] {
        let text = stack.run(&["explain", "web"]).ok();
        for part in
            ["web stays at 15: debounce", "Ends", "load 20 ÷ 4 per task = 5", "load = 20, ", "10 → 15"]
        {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
        let then = stack.run(&["explain", "web", "--at", &while_steady, "--json"]).json();
        assert_eq!(then["reason"], json!({"code": "steady", "text": "load 59 ÷ 4 per task = 15"}));
        server.stop().unwrap();
    }
    assert!(stack.run(&["explain", "web"]).ok().contains("No writer is deciding"));

    let commands = stack.run(&["history", "web", "--commands", "--json"]).json();
    assert_eq!(commands.as_array().unwrap().len(), 1);
    let logged = stack.run(&["explain", "--decision", &commands[0]["position"].to_string()]).ok();
    assert!(logged.contains("scale out from 10 to 15") && logged.contains("load 60 ÷ 4"), "{logged}");

    assert!(stack.run(&["explain", "web", "--at", &before_the_policy]).fails(2).contains("had no policy"));
    assert!(stack.run(&["explain", "web", "--at", "2999-01-01T00:00:00Z"]).fails(2).contains("future"));
    assert!(stack.run(&["explain", "webb"]).fails(2).contains("did you mean web?"));
}

#[tokio::test]
async fn explain_knows_when_a_metric_that_has_long_been_silent_was_last_seen() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    apply(&stack, &web(4, "active"), &[]).ok();
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    let long_ago: i64 =
        stack.scalar("SELECT extract(epoch FROM now() - interval '30 minutes')::bigint").await;
    stack.publish("metric.web.load", json!({"value": 8, "time": long_ago})).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.samples").await;

    let text = stack.run(&["explain", "web"]).ok();
    let since = format!("since {}", chrono::DateTime::from_timestamp(long_ago, 0).unwrap().format("%FT%TZ"));
    assert!(text.contains("total → blind") && text.contains(&since), "{text}");
}

#[tokio::test]
async fn pauses_and_overrides_act_at_once_and_record_who_why_and_until_when() {
    let mut stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    apply(&stack, &web(4, "active"), &[]).ok();
    report(&stack, 10, 40).await;
    let reason = |stack: &Stack| stack.run(&["explain", "web", "--json"]).json()["reason"].clone();

    assert!(stack.run(&["pause", "wbe"]).fails(2).contains("no target wbe"));
    stack.run(&["override", "web", "--min", "9", "--max", "3"]).fails(2);
    stack.run(&["pause", "web", "--until", "2020-01-01T00:00:00Z"]).fails(2);
    stack.run(&["pause", "web", "--for", "1h", "--reason", "failover", "--by", "ana"]).ok();
    sample(&stack, 48).await;
    let text = reason(&stack)["text"].to_string();
    assert!(text.contains("paused by ana until 2") && text.contains("(failover)"), "{text}");

    assert!(
        stack.run(&["override", "web", "--count", "3"]).ok().contains("No longer in force: paused by ana")
    );
    stack.until_sql("SELECT desired = 3 FROM evenkeel.allocations").await;
    stack.run(&["pause", "--all"]).ok();
    assert!(stack.run(&["resume", "web"]).ok().contains("The whole cluster is paused"));
    assert_eq!(reason(&stack)["code"], "paused");
    stack.run(&["resume", "--all"]).ok();
    stack.until_sql("SELECT desired = 12 FROM evenkeel.allocations").await;
    stack.until_sql("SELECT count(data ->> 'by') = 5 FROM evenkeel.events WHERE kind = 'override'").await;

    stack.postgres.stop().unwrap();
    let blind = stack.run(&["pause", "web", "--reason", "outage"]);
    assert!(blind.code == Some(0) && blind.stderr.contains("not checked"), "{blind:?}");
    assert!(apply(&stack, &web(4, "active"), &[]).fails(1).contains("--yes"));
    stack.postgres.start().unwrap();
    stack.until_sql("SELECT hold = 'paused' FROM evenkeel.allocations").await;
}

#[tokio::test]
async fn an_override_for_later_is_listed_and_can_be_cancelled() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    stack.publish("policy.web", json!({"max": 99})).await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 3})).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.allocations WHERE desired = 3").await;
    let [sale, launch] = ["2099-01-04T13:00:00Z", "2099-02-01T08:00:00Z"];
    for from in [launch, sale] {
        let said = stack.run(&["override", "web", "--min", "80", "--from", from, "--for", "2h"]).ok();
        assert!(said.contains(&format!("Planned: web, from {from}")), "{said}");
    }
    stack.run(&["resume", "web"]).ok();
    let listed = stack.run(&["planned", "--json"]).json();
    assert_eq!((&listed[0]["until"], &listed[1]["from"]), (&json!("2099-01-04T15:00:00Z"), &json!(launch)));

    assert!(
        stack
            .run(&["resume", "web", "--from", "2099-01-04T14:00:00Z"])
            .fails(2)
            .contains("nothing is planned")
    );
    assert!(stack.run(&["resume", "web", "--from", sale]).ok().contains("Cancelled"));
    assert_eq!(stack.run(&["planned", "web"]).ok().lines().count(), 1);
    stack.run(&["resume", "web", "--planned"]).ok();
    assert_eq!(stack.run(&["planned"]).ok(), "Nothing is planned.\n");
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.commands").await, 0);
}

#[tokio::test]
async fn status_and_history_put_trouble_first_and_print_only_text() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    assert!(stack.run(&["status"]).ok().contains("No targets yet"));
    scene::set(&stack).await;

    let status = stack.run(&["status", "--json"]).json();
    let field =
        |name: &str| status["targets"].as_array().unwrap().iter().map(|row| row[name].clone()).collect();
    let (names, concerns): (Vec<Value>, Vec<Value>) = (field("target"), field("concern"));
    let place = |name: &str| names.iter().position(|listed| listed == name).unwrap();
    assert!(
        place("blind") < place("capped") && place("capped") < place("held") && place("held") < place("web")
    );
    assert_eq!(concerns[place("batch")], "limited");
    assert_eq!(status["demand"]["batch"][2]["unplaceable"], 1);
    assert_eq!(stack.run(&["status", "at_max", "--json"]).json()["targets"][0]["target"], "capped");
    assert!(stack.run(&["status", "--limit", "2"]).ok().contains("more: pass --all"));

    let pool = stack.run(&["explain", "batch"]).ok();
    assert!(pool.contains("Fits nowhere") && pool.contains("Why nodes stay"), "{pool}");
    assert!(stack.run(&["history", "batch"]).ok().contains("batch/small"));
    assert!(stack.run(&["override", "batch", "--min", "2"]).fails(2).contains("batch/small"));

    for args in [&["status"][..], &["history"], &["history", "--rejected"], &["explain", "held"]] {
        let text = stack.run(args).ok();
        assert!(text.contains(HOSTILE), "{text}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    for args in
        [&["status", "--watch"][..], &["history", "--json"], &["explain", "web"], &["completions", "bash"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = run(stack.evenkeel().args(args).stdout(Stdio::from(writer)));
        assert_eq!((closed.code, closed.stderr.as_str()), (Some(0), ""), "{args:?}");
    }
}

#[tokio::test]
async fn publish_checks_the_event_before_it_needs_a_server() {
    let mut stack = Stack::start().await;
    assert!(stack.run(&["publish", "metric.web.load", "1"]).fails(1).contains("evenkeel serve"));
    let _server = stack.serve(&[]).await;
    stack.run(&["publish", "evenkeel.default.metric.web.load", "7"]).ok();
    stack.until_sql("SELECT value = 7 FROM evenkeel.samples").await;

    stack.nats.stop().unwrap();
    assert!(stack.run(&["publish", "metric.web.load", "-1"]).fails(2).contains("negative"));
    assert!(stack.run(&["publish", "evenkeel.other.metric.web.load", "1"]).fails(2).contains("--cluster"));
    let away = stack.run(&["publish", "metric.web.load", "1"]).fails(1);
    assert!(away.contains("cannot reach NATS") && away.lines().count() == 1, "{away}");
    assert!(run(evenkeel().arg("status")).fails(2).contains("DATABASE_URL"));
}
