//! Pools that `serve` plans on other threads.

use serde_json::json;

use crate::audit::{logged_commands, replayed_commands};
use crate::support::Stack;

async fn until_desired(stack: &Stack, target: &str, count: u32) {
    stack
        .until_sql(&format!("SELECT desired = {count} FROM evenkeel.allocations WHERE target = '{target}'"))
        .await;
}

#[tokio::test]
async fn plans_made_apart_outlast_a_bad_script_and_a_kill_and_are_made_again_from_the_log() {
    let stack = Stack::start().await;
    let mut serve = stack.serve(&[]).await;
    let pool = |script: &str| {
        let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 99}]);
        let down = json!({"debounce": "200ms", "cooldown": "0s", "step": "100%"});
        json!({"groups": groups, "evaluator": {"script": script}, "up": {"cooldown": "0s"}, "down": down})
    };
    stack.publish("policy.lab", pool("let f = || 1; for i in 0..24000 { let g = f; f = || g; } #{}")).await;
    stack.publish("inventory.lab", json!({"nodes": [], "tasks": []})).await;
    let (checks, resources) = (json!([{"exact": {"metric": "load"}}]), json!({"cpu": 2000}));
    let pace = json!({"debounce": "0s", "cooldown": "0s"});
    let web =
        json!({"max": 99, "checks": checks, "pool": "lab", "resources": resources, "up": pace, "down": pace});
    stack.publish("policy.web", web).await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 1})).await;
    stack.publish("metric.web.load", 6).await;
    until_desired(&stack, "lab/std", 3).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.events WHERE kind = 'evaluator.failed'").await;

    serve.kill().unwrap();
    stack.publish("policy.lab", pool("pack(tasks)")).await;
    serve.start().unwrap();
    for load in 7..=40 {
        stack.publish("metric.web.load", load).await;
    }
    until_desired(&stack, "lab/std", 20).await;
    stack.publish("metric.web.load", 8).await;
    until_desired(&stack, "lab/std", 4).await;

    let each_names_its_start =
        "SELECT bool_and(start.kind IS NOT DISTINCT FROM 'plan.started') FROM evenkeel.events ended
        LEFT JOIN evenkeel.events start ON start.position = (ended.data ->> 'rests_on')::bigint
        WHERE ended.kind = 'plan.ended'";
    assert!(stack.scalar::<bool>(each_names_its_start).await);
    let history = stack.run(&["history", "lab/std", "--commands", "--json"]).json();
    let commands = history.as_array().unwrap();
    assert!(commands.len() >= 3 && commands.iter().all(|command| command["status"].is_string()), "{history}");
    for step in ["verify", "compact", "verify"] {
        stack.run(&[step]).ok();
    }
    let export = stack.run(&["export"]).ok();
    assert_eq!(replayed_commands(&stack, export.as_bytes()), logged_commands(&stack).await);
}
