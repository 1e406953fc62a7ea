//! Policies as a pipeline and its people keep them: `get`, `diff`, `--prune`, `rollback` and `delete`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, Stack, get, run};

/// Runs a command on a file that holds `policies`.
pub fn with_file(stack: &Stack, command: &str, policies: &str, flags: &[&str]) -> Ran {
    let file = stack.folder().join("policies.yaml");
    fs::write(&file, policies).unwrap();
    run(stack.evenkeel().arg(command).arg(file).args(flags))
}

fn fleet(names: &[&str]) -> String {
    names.iter().map(|name| format!("- {{service: {name}, max: 9}}\n")).collect()
}

fn names(stack: &Stack, flags: &[&str]) -> Vec<String> {
    let listed = stack.run(&[&["get", "--json"], flags].concat()).json();
    listed.as_array().unwrap().iter().map(|row| row["target"].as_str().unwrap().into()).collect()
}

const RICH: &str = r#"
service: "123"
max: 50
spare: 10%
pool: batch
resources: {cpu: 0.5}
requires: {ssd: "yes"}
down: {debounce: 120s, limits: [{per: 1m, change: 4}]}
checks:
  - {total: {metric: rps, per_task: 2.5, window: 1m}}
  - {schedule: {start: "0 9 * * 1-5", end: "0 17 * * 1-5", timezone: Europe/Lisbon, count: 3}}
---
pool: batch
groups: [{name: small, resources: {cpu: 4}, max: 5, taints: ["gpu=true:NoSchedule"]}]
evaluator: {script: "let n = 1;\n#{small: n}"}
"#;

#[tokio::test]
async fn what_get_prints_is_applied_unchanged_and_diff_tells_a_change_by_its_exit_code() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    with_file(&stack, "apply", RICH, &["--owner", "git", "--by", "ci", "--revision", "a1"]).ok();
    let printed = stack.run(&["get"]).ok();
    assert!(printed.contains("by ci, revision a1, owner git") && !printed.contains("null"), "{printed}");
    for same in [RICH, &printed] {
        assert_eq!(with_file(&stack, "diff", same, &[]).ok(), "");
        let again = with_file(&stack, "apply", same, &["--json", "--by", "ana", "--revision", "b2"]).json();
        assert!(
            again["targets"].as_array().unwrap().iter().all(|row| row["policy"] == "unchanged"),
            "{again}"
        );
    }
    let signed = "SELECT concat_ws(' ', author, revision, owner) FROM evenkeel.targets WHERE target = '123'";
    assert_eq!(stack.scalar::<String>(signed).await, "ci a1 git");

    let changed = RICH.replace("max: 50", "max: 60");
    let differs = with_file(&stack, "diff", &changed, &["--owner", "git"]);
    assert_eq!((differs.code, &*differs.stdout), (Some(3), "123: changed\n- max: 50\n+ max: 60\n"));
    assert_eq!(with_file(&stack, "diff", RICH, &["--owner", "other"]).code, Some(3));
    with_file(&stack, "diff", "service: web", &[]).fails(2);

    assert!(with_file(&stack, "apply", &changed, &[]).fails(2).contains("123 would be taken over from git"));
    with_file(&stack, "apply", &changed, &["--yes", "--by", "<ana>", "--reason", "launch"]).ok();
    assert_eq!(stack.scalar::<String>(signed).await, "<ana>");
    assert!(stack.run(&["history", "123"]).ok().contains("max 50 → 60; by <ana> (launch)"));
    let (_, page) = get(&format!("{}/targets/123", server.url())).await.unwrap();
    assert!(page.contains("</time> by &lt;ana&gt;</p>") && !page.contains("<ana>"), "{page}");
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn prune_stays_within_its_owner_and_wipes_no_fleet_by_a_slip() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let prune = |policies: &str, more: &[&str]| {
        with_file(&stack, "apply", policies, &[&["--owner", "shop", "--prune", "--yes"], more].concat())
    };
    prune(&fleet(&["a", "b", "c", "d"]), &[]).ok();
    with_file(&stack, "apply", &fleet(&["theirs"]), &["--owner", "blog"]).ok();
    with_file(&stack, "apply", &fleet(&["by-hand"]), &[]).ok();

    with_file(&stack, "apply", &fleet(&["a"]), &["--prune", "--yes"]).fails(2);
    with_file(&stack, "apply", &fleet(&["a"]), &["--prune", "--owner", "", "--yes"]).fails(2);
    assert!(prune("", &[]).fails(2).contains("no policy"));
    assert!(prune(&fleet(&["wrong"]), &[]).fails(2).contains("delete 4 of the owner's 4"));
    assert!(prune(&fleet(&["a"]), &["--max-deletions", "2"]).fails(2).contains("--max-deletions 3"));
    assert!(prune(&fleet(&["a", "b", "c"]), &["--dry-run"]).ok().contains("deleted"));
    let drift = with_file(&stack, "diff", &fleet(&["a", "b", "c"]), &["--owner", "shop", "--prune"]);
    assert!(drift.code == Some(3) && drift.stdout.starts_with("d: deleted"), "{drift:?}");
    assert_eq!(names(&stack, &[]), ["a", "b", "by-hand", "c", "d", "theirs"]);

    assert!(prune(&fleet(&["a", "b", "c"]), &[]).ok().contains("Applied 3 policies and 1 deletion."));
    prune(&fleet(&["a"]), &["--max-deletions", "2"]).ok();
    assert_eq!(names(&stack, &[]), ["a", "by-hand", "theirs"]);
    assert_eq!(names(&stack, &["--owner", "shop"]), ["a"]);
    assert!(stack.run(&["delete", "theirs"]).fails(2).contains("belongs to blog"));
    stack.run(&["delete", "theirs", "--owner", "blog"]).ok();
}

#[tokio::test]
async fn rollback_goes_to_the_last_version_that_differs_and_brings_back_a_deleted_policy() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let max = |flags: &[&str]| {
        stack.run(&[&["get", "web", "--json"], flags].concat()).json()[0]["policy"]["max"].clone()
    };
    let event = json!({"specversion": "1.0", "id": "1", "source": "/ci", "type": "policy", "data": {"max": 10, "by": "ci"}});
    stack.publish("policy.web", event).await;
    stack.until_sql("SELECT author = 'ci' FROM evenkeel.targets").await;
    assert!(stack.run(&["rollback", "web"]).fails(2).contains("no earlier policy"));
    let then: String = stack.scalar("SELECT clock_timestamp()::text").await;
    for max in [20, 30, 30] {
        with_file(&stack, "apply", &format!("{{service: web, max: {max}}}"), &[]).ok();
    }
    stack.run(&["compact"]).ok();

    let versions = stack.run(&["get", "web", "--versions", "--json"]).json();
    let first = versions[0]["version"].to_string();
    assert_eq!((versions.as_array().unwrap().len(), &versions[0]["author"]), (3, &json!("ci")));
    assert_eq!([max(&["--version", &first]), max(&["--at", &then])], [10, 10]);
    assert!(stack.run(&["rollback", "web"]).ok().contains("max 30 → 20"));
    stack.run(&["rollback", "web", "--to", "999999"]).fails(2);
    stack.run(&["rollback", "web", "--to", &first]).ok();
    stack.run(&["delete", "web"]).ok();
    stack.run(&["get", "web"]).fails(2);
    stack.run(&["rollback", "web"]).ok();
    assert_eq!(max(&[]), 10);
}

#[tokio::test]
async fn nothing_of_a_deleted_target_lingers_but_its_history() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let policies = "- {service: web, min: 5, max: 9}\n- {pool: batch, groups: [{name: small, resources: {cpu: 4}, max: 5}]}";
    stack.publish("task.web", json!({"task": "a", "state": "running"})).await;
    stack
        .publish(
            "inventory.batch",
            json!({"tasks": [], "nodes": [{"node": "n", "state": "ready", "group": "small"}]}),
        )
        .await;
    with_file(&stack, "apply", policies, &["--yes"]).ok();
    stack
        .until_sql("SELECT unanswered_since IS NOT NULL FROM evenkeel.allocations WHERE target = 'web'")
        .await;
    stack.run(&["pause", "web"]).ok();
    stack.run(&["pause", "batch/small"]).ok();
    stack.run(&["pause", "web", "--from", "2099-01-01T00:00:00Z"]).ok();
    assert!(stack.run(&["status"]).ok().contains("web, from 2099-01-01T00:00:00Z: paused"));

    assert!(stack.run(&["delete", "wbe"]).fails(2).contains("did you mean web"));
    assert!(stack.run(&["delete", "batch/small"]).fails(2).contains("a group of the pool batch"));
    assert!(stack.run(&["delete", "web", "batch", "--by", "ana"]).ok().contains("Deleted 2 targets."));
    stack.publish("task.web", json!({"task": "b", "state": "running"})).await;
    stack.until_sql("SELECT count(*) = 2 FROM evenkeel.events WHERE kind = 'task'").await;
    let status = stack.run(&["status", "--json"]).json();
    assert_eq!((&status["targets"], &status["planned"]), (&json!([]), &json!([])));
    let (_, metrics) = get(&format!("{}/metrics", server.url())).await.unwrap();
    assert!(
        !metrics.contains("target=") && metrics.contains("unanswered_commands{cluster=\"default\"} 0"),
        "{metrics}"
    );
    let history = stack.run(&["history", "web"]).ok();
    assert!(history.contains("1 → 5") && history.contains("the policy was removed; by ana"), "{history}");

    with_file(&stack, "apply", policies, &["--yes"]).ok();
    let later = stack.run(&["status", "--json"]).json();
    assert_eq!((later["targets"].as_array().unwrap().len(), &later["planned"]), (3, &json!([])));
    for row in later["targets"].as_array().unwrap() {
        assert_eq!((&row["override"], &row["unanswered_since"]), (&Value::Null, &Value::Null), "{row}");
    }
    stack.run(&["verify"]).ok();
}

#[tokio::test]
async fn a_pause_hides_no_trouble_from_status_or_the_alerts() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    stack.publish("override._all", json!({"pause": true})).await;
    stack.publish("policy.slow", json!({"max": 9, "timeout": "100ms"})).await;
    stack.publish("inventory.slow", json!({"tasks": [{"task": "a", "state": "pending"}]})).await;
    stack.publish("scaling.slow", json!({"status": "observed", "count": 1})).await;
    stack
        .publish("policy.batch", json!({"groups": [{"name": "small", "resources": {"cpu": 4}, "max": 5}]}))
        .await;
    stack.publish("scaling.batch/small", json!({"status": "observed", "count": 0})).await;
    stack.publish("scaling.batch/small", json!({"status": "missing"})).await;
    stack.publish("policy.refused", json!({"min": 5, "max": 9})).await;
    stack.publish("scaling.refused", json!({"status": "observed", "count": 1})).await;
    stack.publish("override.refused", json!({"count": 4})).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands").await;
    stack.publish("override.refused", "null").await;
    let command: String = stack.scalar("SELECT id::text FROM evenkeel.commands").await;
    stack.publish("scaling.refused", json!({"status": "failed", "command": command})).await;

    for (target, trouble) in [("slow", "stalled"), ("batch/small", "missing"), ("refused", "backoff")] {
        let masked = format!(
            "SELECT inputs ->> 'masked' = '{trouble}' FROM evenkeel.decisions WHERE target = '{target}' ORDER BY position DESC"
        );
        stack.until_sql(&masked).await;
        assert!(stack.run(&["status", target]).ok().contains(&format!("also {trouble}")));
        let (_, metrics) = get(&format!("{}/metrics", server.url())).await.unwrap();
        assert!(metrics.contains(&format!("target=\"{target}\",reason=\"{trouble}\"")), "{metrics}");
    }
}
