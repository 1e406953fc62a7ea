//! `evenkeel backtest`, on a log that a real server wrote.

use serde_json::json;

use crate::support::Stack;

#[tokio::test]
async fn shows_a_changed_policy_beside_what_happened_and_changes_nothing() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let start = chrono::Utc::now().timestamp() - 3600;
    let tasks: Vec<_> = (0..10).map(|n| json!({"task": n, "state": "running"})).collect();
    stack.publish("inventory.web", json!({"tasks": tasks, "time": start})).await;
    for minute in 0..40 {
        let average = if minute < 20 { 4 } else { 6 };
        stack.publish("metric.web.load", json!({"value": average, "time": start + minute * 60})).await;
    }
    stack.until_sql("SELECT count(*) = 40 FROM evenkeel.events WHERE kind = 'metric'").await;

    let path = stack.folder().join("web.yaml");
    let backtest = |metric: &str, flags: &[&str]| {
        let policy =
            json!({"service": "web", "max": 50, "checks": [{"average": {"metric": metric, "target": 4}}]});
        std::fs::write(&path, policy.to_string()).unwrap();
        stack.run(&[&["backtest", path.to_str().unwrap()], flags].concat())
    };
    let report = backtest("load", &["--since", "7d", "--tune", "--json"]).json();
    let (recorded, ours) = (&report["runs"][0], &report["runs"][1]);
    assert_eq!((&recorded["peak"], &ours["peak"], &ours["commands"]), (&json!(10), &json!(15), &json!(1)));
    assert!(ours["shortfall"].as_f64().unwrap() < recorded["shortfall"].as_f64().unwrap() / 10.0);
    assert!(report["tuning"].as_array().unwrap().len() > 1);

    stack.publish("policy.web", json!({"max": 50, "mode": "shadow"})).await;
    stack.until_sql("SELECT policy IS NOT NULL FROM evenkeel.targets").await;
    stack.run(&["rename", "web", "front"]).ok();
    let renamed =
        json!({"service": "front", "max": 50, "checks": [{"average": {"metric": "load", "target": 4}}]});
    std::fs::write(&path, renamed.to_string()).unwrap();
    assert_eq!(stack.run(&["backtest", path.to_str().unwrap(), "--json"]).json()["runs"][1]["peak"], 15);

    assert!(backtest("lode", &[]).fails(2).contains("the target has samples of load (40)"));
    assert!(backtest("load", &["--since", "5m"]).fails(2).contains("0 samples of load"));
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.commands").await, 0);
}
