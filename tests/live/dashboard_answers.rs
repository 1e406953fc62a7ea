//! The dashboard and the everyday commands answer the next question.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::dashboard_truth::{assert_has, service};
use crate::scene;
use crate::support::{Stack, get, until};

/// The lowest contrast of any badge with its background, as WCAG reckons it.
const LOWEST_CONTRAST: &str = "(() => {
    const canvas = document.createElement('canvas').getContext('2d');
    const luminance = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return Math.min(...['grey', 'orange', 'green', 'red', 'purple'].map((tone) => {
        const badge = document.body.appendChild(document.createElement('span'));
        badge.className = `badge ${tone}`;
        const { color, backgroundColor } = getComputedStyle(badge);
        const ratio = luminance(color) / luminance(backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }));
})()";

async fn api(home: &str, path: &str) -> Value {
    serde_json::from_str(&get(&format!("{home}/api{path}")).await.unwrap().1).unwrap()
}

fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[tokio::test]
async fn a_browser_searches_reads_a_plot_and_finds_a_decision() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    scene::set(&stack).await;
    let (browser, home) = (Browser::start(stack.folder()).await, server.url());
    let count = async |selector: &str| {
        browser.evaluate(&format!("document.querySelectorAll('{selector}').length")).await
    };

    browser.open(&format!("{home}/?concern=limited")).await;
    browser.type_into("#search input", "ca").await;
    until("the search", async || count("#targets tbody tr").await == 1).await;
    assert_eq!(browser.evaluate("location.search").await, "?concern=limited&q=ca");
    assert_eq!(browser.evaluate("document.activeElement.value").await, "ca");
    for scheme in ["light", "dark"] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.devtools("Emulation.setEmulatedMedia", features).await;
        let contrast = browser.evaluate(LOWEST_CONTRAST).await.as_f64().unwrap();
        assert!(contrast >= 4.5, "{contrast} in {scheme}");
    }

    browser.devtools("Emulation.setTimezoneOverride", json!({"timezoneId": "Asia/Tokyo"})).await;
    browser.resize(1200).await;
    browser.open(&format!("{home}/targets/capped")).await;
    assert_has(&browser.text().await, &["Asia/Tokyo", "GMT+9", "evenkeel override capped"], &["`"]);
    assert_eq!(browser.evaluate("document.querySelector('a').getAttribute('href')").await, "#main");
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('.plot a')].map(a => a.tabIndex)").await,
        json!([-1, -1])
    );
    let edge = "(p => (p.scrollIntoView({block: 'center'}), p.getBoundingClientRect().toJSON()))(document.querySelector('.plot > svg'))";
    until("the readout", async || {
        let edge = browser.evaluate(edge).await;
        let (x, y) = (edge["right"].as_f64().unwrap() - 2.0, edge["top"].as_f64().unwrap() + 50.0);
        browser.devtools("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await;
        let readout =
            browser.evaluate("document.querySelector('#readout:not([hidden])')?.innerText ?? ''").await;
        ["UTC (", "GMT+9", "load: 900"].iter().all(|part| readout.as_str().unwrap().contains(part))
    })
    .await;

    browser.click("#decisions a").await;
    browser.until_text("around then").await;
    browser.click("a[href*='decision=']").await;
    browser.until_text("Marked: decision").await;
    assert_eq!((count("tr.marked").await, count(".mark.stressed").await), (json!(1), json!(2)));
}

#[tokio::test]
async fn every_node_of_a_large_pool_has_its_reason_and_can_be_found() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let group_of = |n: u32| if n < 25 { "small" } else { "large" };
    let nodes = (0..30).map(|n| json!({"node": format!("n{n:02}"), "group": group_of(n), "state": "ready"}));
    let tasks = (0..30).map(|n| {
        json!({"task": format!("t{n:02}"), "target": "jobs", "state": "running", "node": format!("n{n:02}"),
               "resources": {"cpu": 90 - n}, "movable": false})
    });
    stack
        .publish("inventory.batch", json!({"tasks": tasks.collect_vec(), "nodes": nodes.collect_vec()}))
        .await;
    let groups = ["small", "large"].map(|name| json!({"name": name, "resources": {"cpu": 200}, "max": 50}));
    stack.publish("policy.batch", json!({"groups": groups})).await;
    stack.until_sql("SELECT hold IS NOT NULL FROM evenkeel.allocations WHERE target = 'batch'").await;

    let nodes = async |query: &str| {
        api(server.url(), &format!("/targets/batch?{query}")).await["pool"]["nodes"]["nodes"].take()
    };
    let (all, explained) = (nodes("page=9").await, stack.run(&["explain", "batch"]).ok());
    for (n, row) in (0..30).rev().zip_eq(all.as_array().unwrap()) {
        let why = row["why"].as_str().unwrap();
        assert!(why.contains(&format!("t{n:02} of jobs")) && explained.contains(why), "{row}\n{explained}");
    }
    assert_eq!(column(&nodes("group=large").await, "node"), ["n29", "n28", "n27", "n26", "n25"]);
    assert_eq!(column(&nodes("group=small&q=N2").await, "node"), ["n24", "n23", "n22", "n21", "n20"]);
    assert_has(
        &get(&format!("{}/targets/batch", server.url())).await.unwrap().1,
        &["1 task<"],
        &[" 1 tasks"],
    );
}

#[tokio::test]
async fn history_has_what_others_changed_and_pages_to_its_start() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    service(&stack, "web", 60, json!({})).await;
    let generation: i64 = stack.scalar("SELECT generation FROM evenkeel.commands").await;
    let observe = async |count: u32, generation: i64| {
        let report = json!({"status": "observed", "count": count, "generation": generation, "workload": "Deployment shop/web"});
        stack.publish("scaling.web", report).await;
    };
    // The first has not seen the command, the next two follow it, and the last two are someone else's.
    observe(10, 0).await;
    for count in [15, 15, 18, 15] {
        observe(count, generation).await;
    }
    let check = json!({"total": {"metric": "load", "per_task": 4, "stale_after": "1h"}});
    for max in 21..=60 {
        stack.publish("policy.web", json!({"max": max, "checks": [check]})).await;
    }
    stack.until_sql("SELECT policy ->> 'max' = '60' FROM evenkeel.settings").await;

    let all = stack.run(&["history", "web", "--json", "--limit", "500"]).json();
    let observed = all.as_array().unwrap().iter().filter(|row| row["action"] == "observed");
    let counts = observed.map(|row| json!([row["from_count"], row["to_count"]])).collect_vec();
    assert_eq!(counts, [json!([15, 18]), json!([18, 15])]);
    assert_has(&stack.run(&["history", "-n", "2"]).ok(), &["These are the latest 2", "max 59 → 60"], &[]);
    assert_has(&stack.run(&["explain", "web"]).ok(), &["Deployment shop/web"], &[]);

    for page in ["/targets/web", "/history"] {
        let (mut paged, mut through) = (Vec::new(), String::new());
        while through != "null" {
            let rows = api(server.url(), &format!("{page}?through={through}")).await;
            paged.extend(
                [column(&rows["decisions"], "position"), column(&rows["changes"], "position")].concat(),
            );
            through = rows["older"].to_string();
        }
        paged.sort_by_key(Value::as_i64);
        assert_eq!(paged, column(&all, "position"), "{page}");
    }
}

#[tokio::test]
async fn a_link_to_this_moment_shows_the_same_sample_while_more_come() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    service(&stack, "web", 40, json!({})).await;
    let between = |text: &str, start: &str, end: &str| {
        text.split_once(start).unwrap().1.split_once(end).unwrap().0.to_owned()
    };
    for round in 1..=8 {
        let load = format!("39.{round}");
        stack.publish("metric.web.load", &load).await;
        stack
            .until_sql(&format!("SELECT value = {load} FROM evenkeel.samples ORDER BY position DESC LIMIT 1"))
            .await;
        let (_, page) = get(&format!("{}/targets/web", server.url())).await.unwrap();
        stack.publish("metric.web.load", 38).await;
        let link = between(&page, r#"id="moment" href=""#, "\"");
        let (_, linked) = get(&format!("{}/targets/web{link}", server.url())).await.unwrap();
        assert_eq!([between(&page, "load = ", ","), between(&linked, "load = ", ",")], [&*load; 2]);
    }
}

#[tokio::test]
async fn an_average_of_tasks_is_told_and_plotted_against_its_target() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let tasks = ["a", "b", "c"].map(|task| json!({"task": task, "state": "running"}));
    stack.publish("inventory.web", json!({"tasks": tasks})).await;
    let check = json!({"average": {"metric": "cpu_utilization", "target": 70, "stale_after": "1h"}});
    stack.publish("policy.web", json!({"max": 9, "checks": [check]})).await;
    for (task, value) in [("a", 60), ("b", 69), ("c", 78)] {
        stack.publish("metric.web.cpu_utilization", json!({"source": task, "value": value})).await;
    }
    stack.until_sql("SELECT count(*) = 3 FROM evenkeel.samples").await;

    assert_has(&stack.run(&["explain", "web"]).ok(), &["69% against 70%: 3 tasks × 69 ÷ 70 = 3"], &[]);
    let page = api(server.url(), "/targets/web").await;
    let last = page["timeline"]["signals"]["cpu_utilization"]["readings"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["value"], &last["limit"]), (&json!(69.0), &json!(70.0)));
}

#[tokio::test]
async fn a_forecast_is_plotted_with_its_band() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    let check = json!({"forecast": {"metric": "load", "per_task": 4, "stale_after": "1h"}});
    stack.publish("policy.web", json!({"max": 90, "startup": "3126ms", "checks": [check]})).await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 10})).await;
    let now: i64 = stack.scalar("SELECT extract(epoch FROM now())::bigint").await;
    for step in 0..40 {
        stack
            .publish("metric.web.load", json!({"value": 100 + step % 5, "time": now - 401 + 10 * step}))
            .await;
    }
    stack.until_sql("SELECT count(*) = 40 FROM evenkeel.samples").await;

    let page = api(server.url(), "/targets/web").await;
    let forecast =
        &page["timeline"]["signals"]["load"]["readings"].as_array().unwrap().last().unwrap()["forecast"];
    let check = &page["explanation"]["inputs"]["checks"][0];
    let [expected, low, high] = ["expected", "low", "high"].map(|field| forecast[field].as_f64().unwrap());
    assert!((90.0..115.0).contains(&expected) && low <= high && *forecast == check["forecast"], "{forecast}");
    assert_has(check["arithmetic"].as_str().unwrap(), &[], &["126ms"]);
    let (_, html) = get(&format!("{}/targets/web", server.url())).await.unwrap();
    assert_has(&html, &["\nexpected: ", "\nforecast band: "], &[]);
}

#[tokio::test]
async fn searches_rejections_and_parameters_take_what_people_give_them() {
    let stack = Stack::start().await;
    let server = stack.serve(&[]).await;
    scene::set(&stack).await;
    stack.run(&["override", "web", "--min", "2"]).ok();
    for (search, found) in
        [("no_policy", "jobs"), ("no_pol", "jobs"), ("override", "web"), ("by ana", "held")]
    {
        let listed = stack.run(&["status", search, "--json"]).json();
        assert_eq!(column(&listed["targets"], "target"), [found], "{search}");
    }
    assert_eq!(api(server.url(), "/?page=7").await["targets"].as_array().unwrap().len(), 7);

    for _ in 0..97 {
        stack.publish("metric.web.load", "café").await;
    }
    stack.publish("metric.web.load", "é".repeat(150)).await;
    stack.until_sql("SELECT count(*) = 100 FROM evenkeel.rejections").await;
    let fetch = async |path: &str| get(&format!("{}{path}", server.url())).await.unwrap();
    let shown = ["café", "é… (cut: 300 bytes in all)"];
    assert_has(&fetch("/rejections").await.1, &shown, &["Older"]);
    assert_has(&stack.run(&["history", "--rejected"]).ok(), &shown, &[]);
    assert_has(&fetch("/rejections?through=0").await.1, &["None is that old", "Newest"], &[]);

    for path in ["/targets/web?until=10m", "/targets/web?until=&range=", "/history?until=10m%20ago"] {
        assert_eq!(fetch(path).await.0, 200, "{path}");
    }
    for (path, cause) in [
        ("/targets/web?until=noon", "<code>until</code>: expected a time"),
        ("/targets/web?until=2999-01-01T00:00:00Z", "in the future"),
        ("/targets/web?range=long", "a duration such as"),
        ("/?page=-1", "<code>page</code>: expected a whole number"),
        ("/?concern=bad", "<code>blind</code>"),
        ("/rejections?through=x", "a whole number"),
    ] {
        let (status, page) = fetch(path).await;
        assert_eq!(status, 400, "{path}");
        assert_has(&page, &["<nav", cause], &[]);
        assert!(api(server.url(), path).await["error"].is_string());
    }
    assert_has(&fetch("/decisions/x").await.1, &["<nav", "is a number"], &[]);
}
