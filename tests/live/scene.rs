//! A cluster with one of each kind of trouble, for the tests of what people see.

use serde_json::json;

use crate::support::Stack;

/// Markup that would change the page's title if it ran.
pub const HOSTILE: &str = r#""><img src=x onerror=document.title=1>"#;

/// `web` has been scaled out and in, `blind` has no data, `capped` is at its maximum and its last
/// command failed once, `held` is paused, and the pool `batch` has a task that fits nowhere.
pub async fn set(stack: &Stack) {
    let with_escapes = format!("{HOSTILE}\u{1b}[2J\u{7}");
    for (name, count, load) in
        [("web", 10, Some(20)), ("blind", 3, None), ("capped", 4, Some(900)), ("held", 2, Some(8))]
    {
        let tasks: Vec<_> =
            (0..count).map(|n| json!({"task": format!("{name}-{n}"), "state": "running"})).collect();
        stack.publish(&format!("inventory.{name}"), json!({"tasks": tasks})).await;
        if let Some(load) = load {
            stack.publish(&format!("metric.{name}.load"), load).await;
        }
        let check = json!({"total": {"metric": "load", "per_task": 4, "stale_after": "1h"}});
        let policy = json!({"max": 20, "checks": [check], "down": {"debounce": "0s", "cooldown": "1h"}});
        stack.publish(&format!("policy.{name}"), policy).await;
    }
    stack.until_sql("SELECT desired = 5 FROM evenkeel.allocations WHERE target = 'web'").await;
    stack.publish("metric.web.load", 60).await;
    stack.publish("override.held", json!({"pause": true, "by": "ana", "reason": with_escapes})).await;
    stack.publish("metric.web.load", json!({"value": with_escapes})).await;
    stack.publish("metric.web.bad", HOSTILE).await;

    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands WHERE target = 'capped'").await;
    let command: String =
        stack.scalar("SELECT id::text FROM evenkeel.commands WHERE target = 'capped'").await;
    stack
        .publish("scaling.capped", json!({"status": "failed", "command": command, "error": with_escapes}))
        .await;

    let group = json!({"name": "small", "resources": {"cpu": 4000}, "max": 5});
    let task = |name: &str, cpu: u32, node: Option<&str>| {
        let state = if node.is_some() { "running" } else { "pending" };
        json!({"task": name, "target": "jobs", "state": state, "node": node, "resources": {"cpu": cpu}, "movable": false})
    };
    let tasks = [task("placed", 3000, Some(HOSTILE)), task("waiting", 3000, None), task(HOSTILE, 9000, None)];
    let nodes = [json!({"node": HOSTILE, "group": "small", "state": "ready"})];
    stack.publish("inventory.batch", json!({"tasks": tasks, "nodes": nodes})).await;
    stack.publish("policy.batch", json!({"groups": [group]})).await;

    stack.until_sql("SELECT count(*) = 2 FROM evenkeel.commands WHERE target = 'capped'").await;
    stack
        .until_sql(
            "SELECT count(*) = 5 FROM evenkeel.allocations WHERE (target, hold) IN
             (('web', 'steady'), ('blind', 'no_data'), ('capped', 'at_max'), ('held', 'paused'), ('batch', 'unplaceable'))",
        )
        .await;
}
