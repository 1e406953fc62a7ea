//! The dashboard and the everyday commands never show what is no longer true.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::scene;
use crate::support::{Stack, get, until};

/// A service of 10 that reports only its count. Each task carries a load of 4.
pub async fn service(stack: &Stack, name: &str, load: u32, down: Value) {
    stack.publish(&format!("scaling.{name}"), json!({"status": "observed", "count": 10})).await;
    stack.publish(&format!("metric.{name}.load"), load).await;
    let check = json!({"total": {"metric": "load", "per_task": 4, "stale_after": "1h"}});
    stack.publish(&format!("policy.{name}"), json!({"max": 20, "checks": [check], "down": down})).await;
    stack
        .until_sql(&format!("SELECT hold IS NOT NULL FROM evenkeel.allocations WHERE target = '{name}'"))
        .await;
}

async fn until_hold(stack: &Stack, target: &str, hold: &str) {
    stack
        .until_sql(&format!("SELECT hold = '{hold}' FROM evenkeel.allocations WHERE target = '{target}'"))
        .await;
}

#[track_caller]
pub fn assert_has(text: &str, present: &[&str], absent: &[&str]) {
    for part in present {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
    for part in absent {
        assert!(!text.contains(part), "{part:?} in\n{text}");
    }
}

#[tokio::test]
async fn a_page_in_use_stays_fresh_and_says_in_view_when_it_cannot() {
    let mut stack = Stack::start().await;
    let mut server = stack.serve(&[]).await;
    for name in ["api", "web"] {
        service(&stack, name, 40, json!({})).await;
    }
    let browser = Browser::start(stack.folder()).await;
    browser.open(server.url()).await;
    browser.until_text("nothing needs attention").await;

    // Trouble moves `web` above `api`, whose row has the focus and the selection.
    let link = "document.querySelector('#targets a')";
    browser.evaluate(&format!("[{link}.focus(), getSelection().selectAllChildren({link})]")).await;
    stack.publish("override.web", json!({"pause": true, "by": "ana"})).await;
    browser.until_text("paused by ana").await;
    let in_use = format!("[{link}.text, document.activeElement.text, getSelection().toString()]");
    assert_eq!(browser.evaluate(&in_use).await, json!(["web", "api", "api"]));
    stack.publish("override.web", Value::Null).await;
    browser.until_text("nothing needs attention").await;
    assert_eq!(browser.evaluate(&in_use).await, json!(["api", "api", "api"]));

    let in_view = async |selector: &str| {
        let script = format!(
            "(document.querySelector('main').style.minHeight = '5000px', scrollTo(0, 2000),
              [scrollY, document.querySelector('{selector}').getBoundingClientRect().top])"
        );
        assert_eq!(browser.evaluate(&script).await, json!([2000, 0]), "{selector}");
        assert_has(&browser.text().await, &[], &["nothing needs attention"]);
    };
    server.freeze().unwrap();
    browser.until_text("the server does not answer").await;
    in_view("#stale").await;
    assert_has(&browser.text().await, &["Not renewed since 2"], &[]);
    server.thaw().unwrap();
    browser.until_text("nothing needs attention").await;

    stack.nats.freeze().unwrap();
    browser.until_text("cannot reach NATS, so the figures may be old: the last input").await;
    in_view("#behind").await;
    until("status to say so", async || stack.run(&["status"]).ok().contains("the figures are old")).await;
    stack.nats.thaw().unwrap();
}

#[tokio::test]
async fn lists_and_advice_follow_the_order_that_is_in_force() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    service(&stack, "web", 60, json!({})).await;
    let everywhere = async |present: &[&str], absent: &[&str]| {
        assert_has(&stack.run(&["status"]).ok(), present, absent);
        let (_, page) = get(server.url()).await.unwrap();
        assert_has(page.split("Latest commands").next().unwrap(), present, absent);
    };

    stack.run(&["pause", "web", "--for", "1h", "--by", "ana", "--reason", "first"]).ok();
    until_hold(&stack, "web", "paused").await;
    stack.run(&["pause", "web", "--by", "bo", "--reason", "second"]).ok();
    everywhere(&["paused by bo until lifted (second)"], &["by ana"]).await;
    stack.run(&["pause", "--all", "--by", "cy"]).ok();
    stack.run(&["resume", "web", "--by", "bo"]).ok();
    everywhere(&["(_all) is paused by cy"], &["by bo"]).await;
    stack.run(&["resume", "--all"]).ok();

    stack.run(&["override", "web", "--max", "8", "--by", "ana"]).ok();
    until_hold(&stack, "web", "at_max").await;
    stack.run(&["override", "web", "--max", "8", "--by", "di"]).ok();
    everywhere(&["at the maximum of 8, overridden by di"], &["by ana"]).await;
    let lift = "Lift the override, and the policy allows 20: `evenkeel resume web`";
    assert_has(&stack.run(&["explain", "web"]).ok(), &[lift, "running unknown"], &["Raise max"]);
    let row = stack.run(&["status", "--json"]).json()["targets"][0].take();
    assert_eq!((&row["concerns"], &row["reports_tasks"]), (&json!(["limited", "manual"]), &json!(false)));
    assert_has(&get(server.url()).await.unwrap().1, &[r#"data-label="running">unknown"#], &[]);

    stack.publish("metric.web.load", 400).await;
    stack.run(&["override", "web", "--max", "30"]).ok();
    stack.until_sql("SELECT desired = 30 AND hold = 'at_max' FROM evenkeel.allocations").await;
    assert_has(&stack.run(&["explain", "web"]).ok(), &["Raise the override's max"], &["Lift"]);
    let pauses = ["(first)", "paused by bo (second)", "the whole cluster was paused by cy", "resumed by bo"];
    assert_has(&stack.run(&["history", "web"]).ok(), &pauses, &[]);
}

#[tokio::test]
async fn a_pause_hides_no_other_trouble() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    scene::set(&stack).await;
    let under = async |concern: &str| {
        let (_, json) = get(&format!("{}/api/?concern={concern}", server.url())).await.unwrap();
        let page: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(page["tally"]["concerns"][concern].as_u64().unwrap_or(0), page["matching"]);
        page["targets"].as_array().unwrap().iter().map(|row| row["target"].clone()).collect::<Value>()
    };
    stack.run(&["pause", "--all"]).ok();
    for target in ["blind", "capped", "batch"] {
        until_hold(&stack, target, "paused").await;
    }
    assert_eq!(
        (under("blind").await, under("limited").await),
        (json!(["blind"]), json!(["batch", "capped"]))
    );
    assert_has(&stack.run(&["status", "no_data"]).ok(), &["1 without data", "6 paused", "also no_data"], &[]);
    assert_has(&stack.run(&["explain", "blind"]).ok(), &["no_data, which paused outranks"], &[]);

    // Data comes to one and leaves another, while both are paused.
    stack.publish("metric.blind.load", 12).await;
    stack.publish("metric.web.load", json!({"gone": true})).await;
    until("the tiles to follow", async || under("blind").await == json!(["web"])).await;
}

#[tokio::test]
async fn a_debounce_that_a_cooldown_outlasts_ends_with_the_cooldown() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    service(&stack, "web", 60, json!({"debounce": "20m", "cooldown": "40m"})).await;
    stack.publish("metric.web.load", 8).await;
    until_hold(&stack, "web", "debounce").await;

    let until = stack.run(&["explain", "web", "--json"]).json()["until"].take();
    let cooldown_ends_then = format!(
        "SELECT ends_at = '{}' FROM evenkeel.cooldowns WHERE direction = 'down'",
        until.as_str().unwrap()
    );
    assert!(stack.scalar::<bool>(&cooldown_ends_then).await, "{until}");
    assert_eq!(stack.run(&["status", "--json"]).json()["targets"][0]["until"], until);
    assert_has(&stack.run(&["status"]).ok(), &["and then for the scale-in cooldown until"], &[]);
}

#[tokio::test]
async fn an_unanswered_scale_in_shows_on_its_group_its_pool_and_its_nodes() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let nodes = ["busy", "idle"].map(|node| json!({"node": node, "group": "small", "state": "ready"}));
    let task =
        json!({"task": "t", "target": "jobs", "state": "running", "node": "busy", "resources": {"cpu": 3}});
    stack.publish("inventory.batch", json!({"tasks": [task], "nodes": nodes})).await;
    let group = json!({"name": "small", "resources": {"cpu": 4}, "max": 5});
    stack.publish("policy.batch", json!({"groups": [group], "down": {"debounce": "0s"}})).await;
    stack.until_sql("SELECT count(*) = 1 FROM evenkeel.commands WHERE to_count = 1").await;
    until_hold(&stack, "batch", "steady").await;
    // In place of a minute's wait.
    stack
        .execute("UPDATE evenkeel.allocations SET unanswered_since = unanswered_since - interval '2m'")
        .await;

    for target in ["batch", "batch/small"] {
        let text = stack.run(&["explain", target]).ok();
        assert_has(&text, &[": unanswered", "idle (small, leaving", "removes idle"], &[": steady"]);
        let (_, page) = get(&format!("{}/targets/{target}", server.url())).await.unwrap();
        assert_has(page.split("</h1>").next().unwrap(), &["unanswered"], &["steady"]);
    }
    assert_eq!(stack.run(&["status", "unanswered", "--json"]).json()["matching"], 2);
    let command = stack.run(&["history", "batch", "--commands", "--json"]).json()[0].take();
    assert_eq!(command["remove"], json!(["idle"]));
    assert_has(&stack.run(&["history", "batch/small"]).ok(), &["a policy was applied", "removes idle"], &[]);
    let logged = stack.run(&["explain", "--decision", &command["position"].to_string()]).ok();
    assert_has(&logged, &["Removes"], &[]);
}

#[tokio::test]
async fn a_page_about_the_past_has_nothing_of_the_present() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let now = async || stack.scalar::<String>("SELECT extract(epoch FROM clock_timestamp())::text").await;
    let before = now().await;
    scene::set(&stack).await;
    let then = now().await;
    stack.publish("node.batch", json!({"node": "latecomer", "group": "small", "state": "ready"})).await;
    let group = json!({"name": "small", "resources": {"cpu": 4000}, "max": 77});
    stack.publish("policy.batch", json!({"groups": [group]})).await;
    stack.run(&["pause", "--all", "--by", "zoe"]).ok();

    let page = async |path: String| get(&format!("{}/targets/{path}", server.url())).await.unwrap().1;
    let later = ["latecomer", "max: 77", "zoe", " ago<"];
    assert_has(&page("batch".into()).await, &later, &["This page shows", "{}"]);
    assert_has(&page(format!("batch?until={then}")).await, &["This page shows", "max: 5", "75%"], &later);
    for target in ["batch", "web"] {
        let early = page(format!("{target}?until={before}")).await;
        assert_has(&early, &["This page shows", "had no policy then"], &["no_policy", "max:", "Demand"]);
    }
}
