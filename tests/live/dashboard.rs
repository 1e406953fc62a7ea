//! The dashboard in a real browser, its JSON, and `/metrics`.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::scene::{self, HOSTILE};
use crate::support::{Stack, client, get, run, until};

#[tokio::test]
async fn a_browser_follows_trouble_to_its_explanation_and_hostile_text_stays_text() {
    let stack = Stack::start().await;
    let mut server = stack.serve(&[]).await;
    let (browser, home) = (Browser::start(stack.folder()).await, server.url().to_owned());
    browser.open(&home).await;
    browser.until_text("No targets yet").await;

    scene::set(&stack).await;
    // Nothing reloads the page: it renews itself.
    browser.until_text("unplaceable").await;
    browser.type_into("#search input", "CAPP").await;
    let rows = "document.querySelectorAll('#targets tbody tr').length";
    until("the search", async || browser.evaluate(rows).await == 1).await;
    assert_eq!(browser.evaluate("location.search").await, "?q=CAPP");
    browser.click("#targets a").await;
    browser.until_text("capped stays at 20").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('.plot').length").await, 2);
    browser.click(".plot a circle").await;
    browser.until_text("capped was told to scale out from 4 to 20").await;
    assert!(browser.text().await.contains("load 900 ÷ 4 per task = 225"));

    let failed = "SELECT position FROM evenkeel.decisions d JOIN evenkeel.commands c ON c.id = d.command
                  WHERE status = 'failed'";
    let decision = format!("/decisions/{}", stack.scalar::<i64>(failed).await);
    let search = format!("/?{}", serde_urlencoded::to_string([("q", HOSTILE)]).unwrap());
    let pages =
        ["/", "/targets/held", "/targets/capped", "/targets/batch", "/rejections", &decision, &search];
    let (injected, overflows) =
        ("document.querySelectorAll('img').length", "document.documentElement.scrollWidth > innerWidth");
    for (width, page) in itertools::iproduct!([1200, 375], pages) {
        browser.resize(width).await;
        browser.open(&format!("{home}{page}")).await;
        let shown = browser
            .evaluate("document.body.innerText + document.querySelector('#search input')?.value")
            .await;
        assert!(shown.as_str().unwrap().contains(HOSTILE), "{page}: {shown}");
        assert_eq!(browser.evaluate(injected).await, 0, "{page}");
        assert_eq!(browser.evaluate(overflows).await, false, "{page} at {width} pixels");
    }

    browser.open(&format!("{home}/targets/batch")).await;
    let pool = browser.text().await;
    assert!(["Fits nowhere", "unmanaged", "75%"].iter().all(|part| pool.contains(part)), "{pool}");
    browser.click("#targets a").await;
    browser.until_text("A group of the pool batch").await;
    server.stop().unwrap();
    browser.until_text("is out of date").await;
}

#[tokio::test]
async fn pages_are_there_as_json_and_only_for_this_host() {
    let mut stack = Stack::start().await;
    let server = stack.serve(&["--allow-host", "scaling.example"]).await;
    scene::set(&stack).await;
    let fetch = async |path: &str| get(&format!("{}{path}", server.url())).await.unwrap();
    let api =
        async |path: &str| serde_json::from_str::<Value>(&fetch(&format!("/api{path}")).await.1).unwrap();

    assert_eq!(api("/?concern=blind").await["targets"][0]["target"], "blind");
    let timeline = api("/targets/web?range=1h").await["timeline"].take();
    let mut desired: Vec<_> =
        timeline["counts"].as_array().unwrap().iter().map(|point| &point["desired"]).collect();
    desired.dedup();
    assert_eq!(json!(desired), json!([null, 10, 5, 15]));
    let last = timeline["signals"]["load"]["readings"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["value"], &last["limit"]), (&json!(60.0), &json!(40.0)));
    let command = api(&format!("/decisions/{}", timeline["commands"][1]["position"])).await;
    assert_eq!(command["to"], 15);
    assert_eq!(api("/targets/held").await["timeline"]["overrides"].as_array().unwrap().len(), 1);
    assert_eq!(api("/rejections").await["rejections"].as_array().unwrap().len(), 2);

    for path in ["/targets/nobody", "/targets/%3Cb%3E", "/decisions/0", "/nothing", "/api/targets/nobody"] {
        assert_eq!(fetch(path).await.0, 404, "{path}");
    }
    for path in ["/targets/jobs", "/targets/web?until=0&range=9y", "/?page=4000000000&q=%00"] {
        assert_eq!(fetch(path).await.0, 200, "{path}");
    }
    assert_eq!(client().post(server.url()).send().await.unwrap().status(), 405);
    for (host, status) in [("localhost:1", 200), ("scaling.example", 200), ("other.example", 403)] {
        assert_eq!(client().get(server.url()).header("Host", host).send().await.unwrap().status(), status);
    }

    stack.postgres.stop().unwrap();
    assert!(fetch("/metrics").await.1.contains(r#"evenkeel_database_up{cluster="default"} 0"#));
}

#[tokio::test]
async fn metrics_are_capped_well_formed_and_all_that_the_alerts_and_the_manual_name() {
    let stack = Stack::start().await;
    let server = stack.serve(&["--metrics-targets", "3"]).await;
    scene::set(&stack).await;
    let (_, text) = get(&format!("{}/metrics", server.url())).await.unwrap();
    let value = |series: &str| {
        let line = text.lines().find_map(|line| line.strip_prefix(&format!("evenkeel_{series} ")));
        line.map(|value| value.parse::<f64>().unwrap())
    };
    assert_eq!(
        value(r#"target_held{cluster="default",target="blind",reason="no_data"}"#),
        Some(1.0),
        "{text}"
    );
    assert_eq!(value(r#"targets_held{cluster="default",reason="paused"}"#), Some(1.0));
    assert_eq!(value(r#"rejections_total{cluster="default"}"#), Some(2.0));
    assert_eq!(value(r#"unanswered_commands{cluster="default"}"#), Some(3.0));
    assert_eq!(value(r#"targets_omitted{cluster="default"}"#), Some(4.0));
    assert_eq!(value(r#"target_desired{cluster="default",target="held"}"#), None);

    let file = stack.folder().join("metrics");
    fs::write(&file, &text).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file).unwrap())).ok();
    run(Command::new("promtool").args(["test", "rules", "packaging/prometheus/alerts.test.yaml"])).ok();
    let named = ["packaging/prometheus/alerts.yaml", "docs/monitoring.md"]
        .map(|path| fs::read_to_string(path).unwrap());
    let words = named.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for metric in words.filter(|word| word.starts_with("evenkeel_") && *word != "evenkeel_reader") {
        assert!(text.contains(metric), "{metric} is not in /metrics");
    }
}
