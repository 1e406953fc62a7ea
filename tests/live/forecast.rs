//! `evenkeel forecast`, against a running server.

use std::fs;

use serde_json::json;

use crate::support::Stack;

#[tokio::test]
async fn history_is_learned_and_a_period_is_forgotten() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let write = |name: &str, text: String| {
        let path = stack.folder().join(name);
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let policy = "{service: web, max: 90, startup: 20m, checks: [{forecast: {metric: rps, per_task: 1, stale_after: 1h}}]}";
    stack.run(&["apply", &write("web.yaml", policy.into())]).ok();
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    stack.publish("metric.web.rps", 10).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.samples").await;
    let covered = || {
        let explanation = stack.run(&["explain", "web", "--json"]).json();
        explanation["inputs"]["checks"][0]["forecast"]["high"].as_f64().unwrap()
    };
    assert!(covered() < 20.0);

    // On each of the last two days, a burst began at what is now 20 minutes away.
    let now = chrono::Utc::now().timestamp();
    let row = |n: i64| {
        format!("{},{}\n", now + (n - 300) * 600, if (14..18).contains(&(n % 144)) { 39 } else { 10 })
    };
    let trace = write("rps.csv", format!("time,load\n{}", (0..300).map(row).collect::<String>()));
    let learn =
        |metric: &str| stack.run(&["forecast", "learn", "web", "--metric", metric, "--trace", &trace]);
    assert!(learn("cpu").fails(1).contains("web has no forecast of cpu"));
    assert!(learn("rps").ok().contains("web learns rps"));
    assert!(covered() >= 39.0);

    stack.run(&["forecast", "forget", "web", "--from", "1h", "--until", "2h"]).fails(2);
    stack.run(&["forecast", "forget", "web", "--from", "49h", "--by", "ana"]).ok();
    assert!(covered() < 20.0);
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.events WHERE kind = 'forecast' AND data ->> 'by' = 'ana' AND data ? 'forget'").await;
}
