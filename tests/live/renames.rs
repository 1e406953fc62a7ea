//! A rename is an event, on which every reader of the log agrees.

use std::fs;

use serde_json::{Value, json};

use crate::policies::with_file;
use crate::support::{Stack, get};

const WEB: &str = "{service: web, max: 50, pool: batch, resources: {cpu: 1}, up: {cooldown: 1h},
  checks: [{forecast: {metric: load, per_task: 4, stale_after: 1h}}]}";
const BATCH: &str = "{pool: batch, groups: [{name: small, resources: {cpu: 100}, max: 5}]}";

/// Where a target stands, without what changes from one moment to the next.
fn standing(stack: &Stack, args: &[&str]) -> Value {
    let explained = stack.run(&[&["explain", "--json"], args].concat()).json();
    json!([explained["target"], explained["reason"]["code"], explained["inputs"]["desired"]])
}

#[tokio::test]
async fn a_renamed_service_and_pool_go_on_as_they_were_and_the_log_agrees() {
    let stack = Stack::start().await;
    let mut server = stack.serve(&[]).await;
    let node = json!({"node": "n1", "group": "small", "state": "ready"});
    let task = json!({"task": "a", "target": "web", "state": "running", "node": "n1"});
    let inventory = json!({"tasks": [task], "nodes": [node]});
    stack.publish("inventory.batch", &inventory).await;
    with_file(&stack, "apply", &format!("{BATCH}\n---\n{WEB}\n---\n{{service: api, max: 3}}"), &[]).ok();
    stack.publish("metric.web.load", 20).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands WHERE target = 'web'").await;
    let (command, count): (String, i32) = sqlx::query_as("SELECT id::text, to_count FROM evenkeel.commands")
        .fetch_one(&stack.db)
        .await
        .unwrap();
    stack.run(&["override", "web", "--max", "40"]).ok();
    let before: String = stack.scalar("SELECT clock_timestamp()::text").await;

    assert!(stack.run(&["rename", "web", "api"]).fails(2).contains("api has a policy"));
    assert!(stack.run(&["rename", "batch/small", "batch/big"]).fails(2).contains("a group of the pool"));
    assert!(stack.run(&["rename", "batch", "jobs", "--dry-run"]).ok().contains("it becomes jobs/small"));
    stack.run(&["rename", "web", "shop/web", "--by", "ana"]).ok();
    stack.run(&["rename", "batch", "jobs"]).ok();
    assert!(stack.run(&["rename", "web", "shop/web"]).ok().contains("Already renamed"));
    assert!(stack.run(&["pause", "web"]).fails(2).contains("web has been renamed to shop/web"));

    // The producers have not heard of it yet.
    let read = stack.bus().await.metrics_read(&["web".parse().unwrap()]).await.unwrap();
    assert_eq!(json!(read), json!({"web": ["load"]}));
    stack.publish("inventory.batch", &inventory).await;
    stack.publish("scaling.web", json!({"status": "applied", "command": command})).await;
    stack.publish("metric.web.load", 120).await;
    stack.until_sql("SELECT hold = 'cooldown' FROM evenkeel.allocations WHERE target = 'shop/web'").await;
    server.stop().unwrap();
    let mut server = stack.serve(&[]).await;

    let agrees = async || {
        let rows = "SELECT string_agg(concat_ws(' ', target, running, override ->> 'max'), ', ' ORDER BY target) FROM evenkeel.targets";
        assert_eq!(stack.scalar::<String>(rows).await, "api 0, jobs 0, jobs/small 1, shop/web 1 40");
        let facts = "SELECT concat_ws(' ', (SELECT string_agg(pool, ',') FROM evenkeel.nodes),
            (SELECT string_agg(target || ':' || status, ',') FROM evenkeel.commands),
            (SELECT string_agg(DISTINCT target, ',') FROM evenkeel.cooldowns WHERE ended_at IS NULL))";
        assert_eq!(stack.scalar::<String>(facts).await, "jobs web:applied shop/web");
        assert_eq!(standing(&stack, &["shop/web"]), json!(["shop/web", "cooldown", count]));
        assert_eq!(standing(&stack, &["jobs/small"])[2], 1);
        let then = standing(&stack, &["shop/web", "--at", &before]);
        assert_eq!((&then[0], &then[2]), (&json!("web"), &json!(count)));
        assert_eq!(standing(&stack, &["jobs", "--at", &before])[0], "batch");
        let history = stack.run(&["history", "shop/web"]).ok();
        assert!(
            history.contains(&format!("1 → {count}")) && history.contains("renamed to shop/web; by ana"),
            "{history}"
        );
        assert!(stack.run(&["get", "shop/web"]).ok().contains("pool: jobs"));
        stack.run(&["verify"]).ok();
    };
    agrees().await;
    stack.run(&["compact"]).ok();
    stack.run(&["rebuild"]).ok();
    agrees().await;

    let (_, page) = get(&format!("{}/api/targets/shop/web", server.url())).await.unwrap();
    let page: Value = serde_json::from_str(&page).unwrap();
    assert_eq!(
        page["timeline"]["commands"].as_array().unwrap().len(),
        1,
        "the plot reaches back past the rename"
    );
    stack.run(&["override", "shop/web", "--count", "30"]).ok();
    server.stop().unwrap();
    let export = stack.folder().join("log.jsonl");
    fs::write(&export, stack.run(&["export"]).ok()).unwrap();
    let replayed = stack.run(&["replay", export.to_str().unwrap()]).ok();
    let ids: Vec<String> = stack.scalar("SELECT array_agg(id::text) FROM evenkeel.commands").await;
    assert!(
        ids.len() == 2 && ids.iter().all(|id| replayed.contains(id)) && replayed.contains("command.shop/web"),
        "{replayed}"
    );
}

#[tokio::test]
async fn pruning_by_a_file_with_the_old_name_is_refused() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let (fleet, flags) =
        ("[{service: web, max: 9}, {service: api, max: 9}]", ["--owner", "shop", "--prune", "--yes"]);
    with_file(&stack, "apply", fleet, &flags).ok();
    stack.run(&["rename", "web", "front", "--yes"]).ok();
    assert!(with_file(&stack, "apply", fleet, &flags).fails(2).contains("web has been renamed to front"));
    assert!(with_file(&stack, "apply", &fleet.replace("web", "front"), &flags).ok().contains("Applied 2"));
}
