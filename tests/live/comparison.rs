//! The fleet report, in the terminal and in a browser.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::{Stack, get, until};

async fn shadow(stack: &Stack, name: &str, count: u32, load: Option<u32>) {
    if let Some(load) = load {
        stack.publish(&format!("metric.{name}.load"), load).await;
    }
    let check = json!({"total": {"metric": "load", "per_task": 1, "stale_after": "1h"}});
    let pace = json!({"debounce": "0s", "cooldown": "0s"});
    let policy = json!({"max": 99, "mode": "shadow", "checks": [check], "up": pace, "down": pace});
    stack.publish(&format!("policy.{name}"), policy).await;
    stack.publish(&format!("scaling.{name}"), json!({"status": "observed", "count": count})).await;
}

/// All of a report that the passing of time does not change.
fn lasting(report: &Value) -> Vec<Value> {
    let rows = report["targets"].as_array().unwrap().iter();
    let fields = |row: &Value| {
        json!([row["target"], row["finding"], row["counts"], row["changes"], row["moved_first"]])
    };
    rows.map(fields).collect()
}

#[tokio::test]
async fn the_report_puts_the_worst_first_and_is_the_same_however_the_log_is_kept() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    assert!(stack.run(&["compare"]).ok().starts_with("No target is in shadow mode."));
    let fleet =
        [("same", 20, Some(20)), ("near", 20, Some(21)), ("low", 20, Some(15)), ("lowest", 20, Some(2))];
    for (name, count, load) in
        fleet.into_iter().chain([("high", 4, Some(8)), ("blind", 3, None), ("gone", 3, Some(9))])
    {
        shadow(&stack, name, count, load).await;
    }
    stack.publish("policy.active", json!({"max": 9})).await;
    stack
        .until_sql(
            "SELECT count(*) = 8 FROM evenkeel.allocations WHERE hold <> 'no_count' OR target = 'active'",
        )
        .await;
    stack.run(&["compact"]).ok();

    // evenkeel moves first, and the platform follows, all within the tolerance.
    stack.publish("metric.same.load", 22).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands WHERE target = 'same'").await;
    stack.publish("scaling.same", json!({"status": "observed", "count": 22})).await;
    stack.run(&["delete", "gone"]).ok();
    stack.run(&["rename", "high", "shop/high"]).ok();

    let report = stack.run(&["compare", "--json"]).json();
    let rows = report["targets"].as_array().unwrap();
    let order: Vec<String> =
        rows.iter().map(|row| format!("{} {}", row["target"], row["finding"]).replace('"', "")).collect();
    assert_eq!(
        order,
        ["lowest below", "low below", "shop/high above", "blind no_data", "near agrees", "same agrees"]
    );
    assert_eq!(report["headline"], "2 agree; look at these 4");
    assert_eq!(
        [&rows[0]["below"]["most"], &rows[2]["above"]["most"], &rows[5]["moved_first"]["evenkeel"]],
        [18, 4, 1]
    );
    assert_eq!(rows[5]["changes"], json!({"evenkeel": 1, "platform": 1}));
    assert_eq!(rows[3]["agreement"], Value::Null);
    for row in &rows[..4] {
        let words: Vec<&str> = row["command"].as_str().unwrap().split(' ').skip(1).collect();
        let why = if row["finding"] == "no_data" { "no_data" } else { "shadow" };
        assert!(stack.run(&words).ok().contains(why), "{row}");
    }
    let table = stack.run(&["compare", "--since", "1h"]).ok();
    assert!(table.contains("a check has no fresh sample") && !table.contains("near"), "{table}");

    for upkeep in ["compact", "rebuild"] {
        stack.run(&[upkeep]).ok();
        assert_eq!(lasting(&stack.run(&["compare", "--json"]).json()), lasting(&report), "after {upkeep}");
    }
    let (_, page) = get(&format!("{}/api/compare", server.url())).await.unwrap();
    assert_eq!(lasting(&serde_json::from_str(&page).unwrap()), lasting(&report));
    assert_eq!(get(&format!("{}/compare?since=soon", server.url())).await.unwrap().0, 400);

    let browser = Browser::start(stack.folder()).await;
    for width in [375, 1200] {
        browser.resize(width).await;
        browser.open(&format!("{}/compare", server.url())).await;
        browser.until_text("2 agree; look at these 4").await;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth > innerWidth").await, false);
    }
    browser.type_into("#search input", "LOWEST").await;
    let listed = "document.querySelectorAll('#comparison tbody tr').length";
    until("the search", async || browser.evaluate(listed).await == 1).await;
    browser.click("a.moment").await;
    browser.until_text("would scale to 2").await;
}
