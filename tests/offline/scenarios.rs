use crate::cli::{assert_has, evenkeel};

/// Adding a file to `tests/scenarios` adds its tests.
#[test]
fn every_scenario_passes() {
    let files = std::fs::read_dir("tests/scenarios").unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<String> = files.map(|path| path.display().to_string()).collect();
    let args: Vec<&str> = ["test"].into_iter().chain(files.iter().map(String::as_str)).collect();
    let run = evenkeel(&args, "");
    let report: Vec<&str> = run.stdout.lines().filter(|line| !line.starts_with("ok")).collect();
    assert_eq!(run.code, 0, "{}\n{}", report.join("\n"), run.stderr);
    assert_has(&run.stdout, &["ok    a lagging average", " 0 failed"]);
}

const HEAD: &str = "name: grows
policies: [{service: web, max: 12, checks: [{total: {metric: rps, per_task: 10}}]}]
fleet: {web: {count: 3}}
steps:
  - {at: 0s, publish: metric.web.rps, data: 150}
";

#[test]
fn a_failure_shows_the_time_both_counts_and_the_explanation() {
    let run = evenkeel(&["test", "-"], format!("{HEAD}  - {{at: 1m, expect: {{web: {{desired: 15}}}}}}"));
    assert_eq!(run.code, 1);
    let parts =
        ["FAIL  grows", "at 1m", "expected 15, got 12", "at_max", "rps 150 ÷ 10 per task = 15", "3 → 12"];
    assert_has(&run.stdout, &parts);
}

#[test]
fn a_bad_step_is_named_with_its_line() {
    for (step, cause) in [
        ("{at: 1m, expect: {wbe: {commands: 0}}}", "did you mean `web`"),
        ("{at: 1m, expect: {web: {desird: 3}}}", "did you mean `desired`"),
        ("{at: 1m, expect: {web: {reason: cooldwn}}}", "did you mean `cooldown`"),
        ("{at: 1m, expect: {web: {}}}", "expects nothing"),
        ("{at: 60, publish: metric.web.rps, data: 1}", "needs a unit"),
        ("{at: 1m, publish: metric.web.rps}", "needs `data` or `raw`"),
        ("{at: 1m, publish: metric.web.rps, data: 1, every: 1s}", "needs `until`"),
        ("{at: 0s, publish: metric.web.rps, data: 1, every: 1ms, until: 100h}", "over the limit"),
        (
            &format!("{{at: 0s, publish: task.web, raw: {}, times: 9000000}}", "x".repeat(1000)),
            "published bytes",
        ),
    ] {
        let run = evenkeel(&["test", "-"], format!("{HEAD}  - {step}\n"));
        assert_eq!(run.code, 2, "{step}");
        assert_has(&run.stderr, &["standard input:6:", cause]);
    }
}

#[test]
fn a_scenario_can_test_the_real_policy_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("web.yaml"), "service: web\nmin: 4\nmax: 9\n").unwrap();
    let scenario = folder.path().join("test.yaml");
    let text =
        "policies: [web.yaml]\nfleet: {web: {count: 1}}\nsteps: [{at: 0s, expect: {web: {desired: 4}}}]";
    std::fs::write(&scenario, text).unwrap();
    assert_has(&evenkeel(&["test", scenario.to_str().unwrap()], "").stdout, &["1 passed, 0 failed"]);
}

#[test]
fn a_scale_in_script_that_does_not_parse_cannot_pass_for_a_veto() {
    let pool = r#"{pool: p, groups: [{name: std, max: 3}], scale_in: {script: "nodes.map("}}"#;
    let steps = "[{at: 1m, expect: {rejected: 0}}]";
    let run = evenkeel(&["test", "-"], format!("{{name: veto, policies: [{pool}], steps: {steps}}}"));
    assert!(run.code == 2 && run.stderr.contains("scale_in.script"), "{}", run.stderr);
}
