//! `evenkeel assess`, on the demo's fleet. `tests/platforms/assess.rs` has it on a real Prometheus.

use serde_json::Value;

use crate::cli::{assert_has, evenkeel};

const DEMO: [&str; 6] = ["assess", "--demo", "--since", "3d", "--until", "2027-01-08T00:00:00Z"];

#[test]
fn the_demo_claims_a_saving_only_where_there_is_one_that_can_be_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let [page, out] = ["page.html", "out"].map(|name| folder.path().join(name).display().to_string());
    let run =
        evenkeel(&[&DEMO[..], &["--json", "--price", "0.05", "--html", &page, "--out", &out]].concat(), "");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let workloads = report["workloads"].as_array().unwrap();
    let named = |name: &str| workloads.iter().find(|workload| workload["name"] == name).unwrap();
    for (name, verdict, reason) in [
        ("storefront", "saves", "shortfall goes from"),
        ("admin", "no_gain", "never left its min of 3"),
        ("thumbnails", "unverified", "Saturation hid its load"),
        ("accounts", "unverified", "does not reproduce the record"),
    ] {
        assert_eq!(named(name)["verdict"], verdict, "{}", named(name));
        assert_has(named(name)["reason"].as_str().unwrap(), &[reason]);
        assert_eq!(named(name)["saving"].is_null(), verdict != "saves");
    }
    assert!(named("thumbnails")["recorded"]["time_at_max"].as_f64() > Some(0.3));

    // The largest saving comes first, and follows from the held-out day's rows.
    let (first, number) = (&workloads[0], |value: &Value| value.as_f64().unwrap());
    assert_eq!(
        (&first["name"], &first["held_out"]["from"]),
        (&"storefront".into(), &"2027-01-07T00:00:00Z".into())
    );
    let rows = first["held_out"]["rows"].as_array().unwrap();
    let [model, best] = ["model", "best"].map(|name| rows.iter().find(|row| row["name"] == name).unwrap());
    let a_day = number(&model["core_hours"]) - number(&best["core_hours"]);
    assert!((number(&first["saving"]["money_a_month"]) - a_day * 30.0 * 0.05).abs() < 1e-6, "{first}");
    assert!(number(&best["shortfall"]) < number(&model["shortfall"]) + 2e-4);

    let html = std::fs::read_to_string(&page).unwrap();
    assert_eq!(html.matches("<figure").count(), workloads.len());
    assert!(["<script", "http", "src=", "url("].iter().all(|outside| !html.contains(outside)));
    let checked = evenkeel(&["check", &format!("{out}/policies.yaml")], "");
    assert_eq!(checked.code, 0, "{}", checked.stderr);
    let forecasts = workloads.iter().filter(|workload| workload["policy"].to_string().contains("forecast"));
    for name in forecasts.map(|workload| workload["name"].as_str().unwrap()) {
        let history = std::fs::read_to_string(format!("{out}/history/{name}.cpu_utilization.csv")).unwrap();
        assert_eq!(history.lines().count(), 1 + 3 * 1440);
    }
    assert_has(&evenkeel(&[&DEMO[..], &["--out", &out]].concat(), "").stderr, &["it is not empty"]);
}

#[test]
fn the_table_says_first_how_far_the_model_can_be_trusted() {
    let text = evenkeel(&["assess", "--demo", "1", "--since", "12h"], "").stdout;
    let place = |part: &str| text.find(part).unwrap_or_else(|| panic!("no {part:?} in\n{text}"));
    assert!(place("reproduces the recorded counts of 1 of 1") < place("saved/month"));
    assert!(place("storefront") < place("made up"));
}

#[cfg(feature = "connectors")]
#[test]
fn bad_input_is_named_before_anything_is_asked_of_prometheus() {
    let hpa = "{kind: HorizontalPodAutoscaler, apiVersion: autoscaling/v2, metadata: {name: web}, \
               spec: {scaleTargetRef: {kind: Deployment, name: web}, maxReplicas: 5}}";
    // It is held, and never answers.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    for (flags, input, cause) in [
        (&["--since", "1y"][..], hpa, "from 1h to 90d"),
        (&["--html", "/no/such/folder/page.html"], hpa, "cannot write"),
        (&["--header", "secret"], hpa, "NAME: VALUE"),
        (&["--capacity", "wbe=100"], hpa, "no workload is called that"),
        (&["--query", "rps"], hpa, "WORKLOAD.METRIC=PROMQL"),
        (&[], "{kind: Service}", "no autoscaler to assess"),
    ] {
        let run = evenkeel(&[&["assess", "-", "--prometheus", &url], flags].concat(), input);
        assert_eq!(run.code, 2, "{cause}: {}", run.stderr);
        assert!(run.stderr.contains(cause) && !run.stderr.contains("secret"), "{}", run.stderr);
    }
}
