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
    assert_has(&tuned["tuning"].to_string(), &["forecast: {per_task: 4, risk:"]);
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

const CPU: &str = "{service: web, max: 5000, checks: [{average: {metric: cpu_utilization, target: 70}}]}";

fn average(target: f64) -> String {
    json!({"service": "web", "max": 100, "checks": [{"average": {"metric": "load", "target": target}}]})
        .to_string()
}

fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["runs"].as_array().unwrap().iter().find(|run| run["name"] == name).unwrap()
}

#[test]
fn saturated_tasks_hide_the_load_so_a_leap_takes_several_start_ups() {
    let leap = trace(60, |minute| if minute < 20.0 { 700.0 } else { 7000.0 });
    let minutes_short = |flags: &[&str], name| {
        let report = report(CPU, &leap, &[flags, &["--compare"]].concat());
        (
            row(&report, name)["time_short"].as_f64().unwrap() * 60.0,
            row(&report, name)["peak"].as_u64().unwrap(),
        )
    };
    // A shared average shows all the load at once: a sample, its delay and one start-up.
    assert_eq!(minutes_short(&["--metrics", "shared"], "evenkeel").0.round(), 2.0);
    assert!(minutes_short(&[], "evenkeel").0 > 2.5);
    // At 100% the HPA can only add 43% a start-up, and from 10 to 70 takes six of those.
    let (steady, peak) = minutes_short(&["--probe-failures", "0"], "HPA");
    assert!((6.0..12.0).contains(&steady) && (100..150).contains(&peak), "{steady} minutes, {peak} tasks");
    assert!(minutes_short(&[], "HPA").0 > steady);
    assert_eq!(report(CPU, &leap, &[]), report(CPU, &leap, &[]));
}

#[test]
fn the_advised_policy_can_be_pasted_and_has_the_figures_that_were_given_for_the_held_out_part() {
    let lavish = average(2.0);
    let flags = ["--capacity", "4", "--initial", "40"];
    let tuned = report(&lavish, &waves(), &[&flags[..], &["--tune"]].concat());
    let advice = &tuned["advice"][0];
    assert_eq!((&advice["aim"], &advice["holds"]), (&json!("cheaper"), &json!(true)), "{advice}");
    let text = run(&lavish, &waves(), &[&flags[..], &["--tune"]].concat()).stdout;
    let printed = text.split("\n\n").find(|block| block.starts_with("service: web")).unwrap();
    let again = report(printed, &waves(), &[&flags[..], &["--skip", "4h"]].concat());
    assert_near(&again["runs"][0]["cost"], advice["held_out"]["cost"].as_f64().unwrap());
    assert_near(&again["runs"][0]["shortfall"], advice["held_out"]["shortfall"].as_f64().unwrap());
}

#[test]
fn a_setting_that_fails_on_the_held_out_part_is_not_advised() {
    // Headroom is wasted while the load is flat, and needed once it moves.
    let load = trace(360, |minute| if minute < 245.0 || minute % 20.0 < 10.0 { 80.0 } else { 150.0 });
    let lavish = average(2.0);
    let text = run(&lavish, &load, &["--capacity", "4", "--tune"]).stdout;
    assert!(text.contains("Not advised") && !text.contains("service: web"), "{text}");
}

#[test]
fn advice_does_not_depend_on_the_unit_of_the_load() {
    let advised = |per_task: f64| {
        let (scale, capacity) = ((per_task / 4.0).to_string(), (per_task * 2.0).to_string());
        let tuned =
            report(&average(per_task), &waves(), &["--tune", "--scale", &scale, "--capacity", &capacity]);
        let advice = tuned["advice"].as_array().cloned().unwrap_or_default();
        advice.iter().map(|advice| (advice["tuned_gain"].as_f64().unwrap() * 1e3).round()).collect::<Vec<_>>()
    };
    assert!(!advised(4.0).is_empty());
    assert_eq!(advised(4.0), advised(0.2));
}

#[test]
fn tune_tries_arrivals_and_another_evaluator() {
    let settings = |policy, trace: &str| report(policy, trace, &["--tune"])["tuning"].to_string();
    let queue = "{service: jobs, max: 500, checks: [{queue: {metric: backlog, per_task: 30}}]}";
    assert_has(&settings(queue, &step()), &["arrivals, item_time: 1s"]);
    let tasks = format!("arrival,duration,cpu_millis\n{}", "0,10,4000\n".repeat(30));
    let pack = POOL.replace("batch,", "batch, evaluator: pack,");
    let curve = settings(&pack, &tasks);
    assert!(curve.matches("evaluator: lifetime, start_within").count() > 0, "{curve}");
    assert_eq!(curve.matches("start_within").count(), curve.matches("evaluator: lifetime").count());
}

#[test]
fn a_long_page_has_means_a_close_up_and_one_scale() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let days: String = (0..600).map(|index| format!("{},{}\n", index * 300, 40 + index % 7 * 30)).collect();
    let flags = ["--compare", "--html", page.path().to_str().unwrap()];
    assert_eq!(run(TOTAL, &format!("t,load\n{days}"), &flags).code, 0);
    let html = std::fs::read_to_string(page.path()).unwrap();
    assert_has(&html, &["as means over", "around the highest need"]);
    let ticks = |figure: &str| {
        figure
            .split("<text class=\"up\"")
            .skip(1)
            .map(|tick| tick.split('<').next().unwrap().to_owned())
            .collect()
    };
    let scales: Vec<Vec<String>> = html.split("<figure").skip(1).map(ticks).collect();
    assert!(
        scales.len() == 8 && scales.iter().all(|scale| scale.len() > 2 && *scale == scales[0]),
        "{scales:?}"
    );
}

#[test]
fn the_page_stands_alone() {
    let page = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(
        run(TOTAL, &waves(), &["--compare", "--tune", "--html", page.path().to_str().unwrap()]).code,
        0
    );
    let html = std::fs::read_to_string(page.path()).unwrap();
    assert_has(
        &html,
        &["<svg", "HPA model", "Cost against shortfall", "advised: ", ">0</text>", "÷ 4 per task"],
    );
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
    // Karpenter gathers tasks for a second, and takes 25s over each empty node, one at a time.
    let karpenter = &report["runs"][2];
    assert_eq!((&karpenter["name"], &karpenter["wait"]["p95"]), (&json!("Karpenter"), &json!(121.0)));
    assert_near(&karpenter["node_hours"], (2.0 * 62.0 * 60.0 + 25.0 + 50.0) / 3600.0);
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
        (huge, step(), &["--html", "/no/such/folder/page.html"], "cannot write /no/such/folder"),
        (huge, step(), &[], "limit of 200000 tasks"),
    ];
    for (policy, trace, flags, cause) in cases {
        let run = run(policy, &trace, flags);
        assert_eq!(run.code, 2, "{cause}");
        assert_has(&run.stderr, &[cause]);
    }
}
