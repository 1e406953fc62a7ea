//! `evenkeel simulate`, on workloads small enough to work out by hand.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::cli::{Run, assert_has, evenkeel};

const TOTAL: &str = "{service: web, max: 100, checks: [{total: {metric: load, per_task: 4}}]}";
const POOL: &str =
    "{pool: batch, groups: [{name: small, resources: {cpu: 4000, memory: 8Gi}, max: 50, startup: 2m}]}";

fn run(policy: &str, trace: &str, flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yaml");
    std::fs::write(&path, policy).unwrap();
    evenkeel(&[&["simulate", path.to_str().unwrap(), "--trace", "-"], flags].concat(), trace)
}

fn report(policy: &str, trace: &str, flags: &[&str]) -> Value {
    let run = run(policy, trace, &[flags, &["--json", "--commands"]].concat());
    assert_eq!(run.code, 0, "{}", run.stderr);
    serde_json::from_str(&run.stdout).unwrap()
}

/// A sample every 15 seconds.
fn trace(minutes: u32, load: impl Fn(f64) -> f64) -> String {
    (0..minutes * 4).fold("t,load\n".into(), |mut text, index| {
        writeln!(text, "{},{}", index * 15, load(f64::from(index) / 4.0)).unwrap();
        text
    })
}

fn step() -> String {
    trace(60, |minute| if minute < 30.0 { 40.0 } else { 60.0 })
}

fn waves() -> String {
    trace(360, |minute| 80.0 + 60.0 * (minute / 12.0).sin() + 10.0 * (minute * 7.0).sin())
}

fn counts(report: &Value) -> Vec<u64> {
    report["commands"].as_array().unwrap().iter().map(|command| command["to"].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-6, "{value} is not {expected}");
}

#[test]
fn a_step_is_short_for_the_sample_the_delay_and_the_start_up() {
    let report = report(TOTAL, &step(), &["--delay", "20s", "--startup", "45s"]);
    let ours = &report["runs"][0];
    assert_eq!(counts(&report), [15]);
    assert_near(&ours["time_short"], 80.0 / 3600.0);
    assert_near(&ours["shortfall"], 20.0 * 80.0 / (50.0 * 3600.0));
    assert_near(&ours["cost"], 10.0 + 5.0 * (1800.0 - 35.0) / 3600.0);
    assert_eq!((&ours["peak"], &ours["commands"], &ours["reversals"]), (&json!(15), &json!(1), &json!(0)));
}

#[test]
fn skip_leaves_the_start_out_of_the_figures() {
    let ours = &report(TOTAL, &step(), &["--skip", "45m"])["runs"][0];
    assert_near(&ours["cost"], 15.0 / 4.0);
    assert_eq!((&ours["shortfall"], &ours["commands"]), (&json!(0.0), &json!(0)));
}

#[test]
fn every_kind_of_check_follows_the_load_with_no_flag() {
    let checks = [
        "{total: {metric: m, per_task: 4}}",
        "{average: {metric: m, target: 4}}",
        "{exact: {metric: m}}",
        "{forecast: {metric: m, per_task: 4}}",
        "{steps: {metric: m, rules: [{above: 4, add: 50%}, {below: 2, add: -2}]}}",
        "{queue: {metric: m, per_task: 30}}",
        "{queue: {metric: m, in_flight: f, arrivals: a, item_time: 500ms, drain_within: 1m}}",
        "{total: {metric: m, per_task: 4}}, {average: {metric: cpu, target: 70}}",
    ];
    for check in checks {
        let report =
            report(&format!("{{service: web, max: 500, mode: shadow, checks: [{check}]}}"), &waves(), &[]);
        let ours = &report["runs"][0];
        let is_served = ours["shortfall"]
            .as_f64()
            .map_or_else(|| ours["wait"]["p95"].as_f64().unwrap() < 120.0, |short| short < 0.1);
        assert!(is_served && ours["reversals"].as_u64() >= Some(4), "{check}: {ours}");
    }
    let schedule =
        "{service: web, max: 9, checks: [{schedule: {start: '0 1 * * *', end: '0 2 * * *', count: 7}}]}";
    assert_eq!(counts(&report(schedule, &waves(), &["--initial", "1"])), [7, 1]);
}

#[test]
fn on_a_late_average_the_models_overshoot_and_the_core_does_not() {
    let policy = "{service: web, max: 100, checks: [{average: {metric: load, target: 4}}]}";
    let flags = ["--compare", "--delay", "45s", "--startup", "10s", "--nomad-cooldown", "30s"];
    let report = report(policy, &step(), &flags);
    assert_eq!(counts(&report), [15]);
    let runs = report["runs"].as_array().unwrap();
    assert!(runs.iter().all(|run| run["model"] == (run["name"] != "evenkeel")));
    let peak = |name: &str| runs.iter().find(|run| run["name"] == name).unwrap()["peak"].as_u64().unwrap();
    assert_eq!((peak("HPA"), peak("Nomad Autoscaler"), peak("Knative")), (80, 23, 15));
    assert_has(&run(policy, &step(), &flags).stdout, &["HPA model", "Knative model", "for equal cost"]);
}

#[test]
fn a_queue_wakes_from_zero_and_goes_back() {
    let policy = "{service: jobs, max: 2, checks: [{queue: {metric: backlog, per_task: 1}}]}";
    let burst = trace(30, |minute| if minute == 5.0 { 8.0 } else { 0.0 });
    let report = report(policy, &burst, &["--delay", "0s", "--startup", "45s", "--item-time", "2s"]);
    assert_eq!(counts(&report), [2, 0]);
    // 120 items came over 15 s. The first is taken 60 s after it came, and then one each second.
    assert_eq!(report["runs"][0]["wait"], json!({"mean": 112.5, "p95": 159.75, "max": 165.0}));
}

#[test]
fn tune_gives_a_curve_whose_settings_reproduce_it() {
    let tuned = report(TOTAL, &waves(), &["--tune"]);
    let curve = tuned["tuning"].as_array().unwrap();
    assert!(curve.len() >= 5);
    assert!(
        curve.is_sorted_by(|a, b| a["cost"].as_f64() <= b["cost"].as_f64()
            && a["shortfall"].as_f64() > b["shortfall"].as_f64())
    );
    let (per_task, debounce) = curve[3]["setting"].as_str().unwrap().split_once(", down.").unwrap();
    let changed = format!(
        "{{service: web, max: 100, down: {{{debounce}}}, checks: [{{total: {{metric: load, {per_task}}}}}]}}"
    );
    let again = &report(&changed, &waves(), &["--capacity", "4", "--initial", "20"])["runs"][0];
    assert_eq!((&again["cost"], &again["shortfall"]), (&curve[3]["cost"], &curve[3]["shortfall"]));
}

#[test]
fn the_page_stands_alone() {
    let page = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(
        run(TOTAL, &waves(), &["--compare", "--tune", "--html", page.path().to_str().unwrap()]).code,
        0
    );
    let html = std::fs::read_to_string(page.path()).unwrap();
    assert_has(&html, &["<svg", "HPA model", "Cost against shortfall", "÷ 4 per task"]);
    assert!(["<script", "http", "src=", "@import", "url("].iter().all(|outside| !html.contains(outside)));
}

#[test]
fn a_pool_orders_nodes_for_tasks_and_gives_them_back() {
    let tasks = format!(
        "arrival,duration,cpu_millis,memory_mib,gpu_millis\n{}0,60,9000,1,0\n",
        "0,3600,2000,1024,0\n".repeat(4)
    );
    let report = report(POOL, &tasks, &["--compare"]);
    assert_eq!(counts(&report), [2, 1, 0]);
    assert_has(&report["notes"].to_string(), &["1 tasks fit no group"]);
    let (ours, model) = (&report["runs"][0], &report["runs"][1]);
    assert_eq!((&ours["wait"]["p95"], &model["wait"]["p95"]), (&json!(120.0), &json!(125.0)));
    // Two minutes to start, an hour of work, and then five and six minutes, or ten for the model.
    assert_near(&ours["node_hours"], (67.0 + 68.0) / 60.0);
    assert_near(&model["node_hours"], 2.0 * 72.0 / 60.0);
    assert_near(&model["idle_node_hours"], 2.0 * 12.0 / 60.0);
}

#[test]
fn a_pool_follows_the_services_in_its_file_and_moves_their_tasks() {
    let service = "{service: web, max: 100, pool: batch, resources: {cpu: 1000}, checks: [{total: {metric: load, per_task: 4}}]}";
    let load = trace(120, |minute| if (10.0..40.0).contains(&minute) { 160.0 } else { 16.0 });
    let flags = ["--target", "batch", "--compare", "--scheduler", "spread", "--initial", "4"];
    let report = report(&format!("{POOL}\n---\n{service}"), &load, &flags);
    assert_eq!(counts(&report).last(), Some(&1));
    for run in report["runs"].as_array().unwrap() {
        assert!(run["peak"] == 10 && run["moved"].as_u64() > Some(0), "{run}");
    }
}

#[test]
fn what_does_not_go_together_is_refused_with_its_cause() {
    let tasks = "arrival,duration,cpu_millis\n0,60,9000\n";
    let both = format!("{TOTAL}\n---\n{{service: api, max: 3}}");
    let huge = "{service: web, max: 1000000000, checks: [{average: {metric: m, target: 0.000001}}]}";
    let cases = [
        (TOTAL, tasks.into(), &[][..], "needs a trace of time and load"),
        (POOL, step(), &[], "Give a trace of tasks"),
        (POOL, tasks.into(), &[], "none of the 1 tasks fits"),
        (&both, step(), &[], "pass --target with one of"),
        (TOTAL, step(), &["--skip", "2h"], "leaves nothing"),
        (TOTAL, step(), &["--interval", "1us"], "pass a longer --interval"),
        (TOTAL, step(), &["--capacity", "0"], "must be above zero"),
        (TOTAL, "t,load\n0,1\n15,lots\n".into(), &[], "standard input:3"),
        (huge, step(), &[], "limit of 200000 tasks"),
    ];
    for (policy, trace, flags, cause) in cases {
        let run = run(policy, &trace, flags);
        assert_eq!(run.code, 2, "{cause}");
        assert_has(&run.stderr, &[cause]);
    }
}
