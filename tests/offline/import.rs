//! `evenkeel import`, on samples of each format.

use std::path::Path;

use evenkeel::files::Documents;
use serde_json::{Value, json};

use crate::cli::{Run, assert_has, evenkeel};

const JOB: &str = include_str!("imports/shop.nomad.hcl");
const HPA: &str = include_str!("imports/api.yaml");
const SCALED_OBJECT: &str = include_str!("imports/mailer.yaml");
const BARE: &str = r#"{"cooldown": "1m", "check": [{"load": [{"source": "prometheus",
    "query": "avg_over_time(load[5m])", "strategy": [{"target-value": [{"target": "4"}]}]}]}]}"#;

struct Outcome {
    policies: Vec<Value>,
    settings: Value,
    run: Run,
}

fn documents(text: String) -> Vec<Value> {
    Documents::parse(Path::new("-"), text).unwrap().values
}

/// Also checks that the policies and the settings can be used as they stand.
fn import(flags: &[&str], text: impl AsRef<[u8]>) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("connectors.yaml");
    let run = evenkeel(&[&["import", "-"], flags].concat(), &text);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(evenkeel(&["check", "-"], &run.stdout).stderr, "");
    evenkeel(&[&["import", "-", "--settings", file.to_str().unwrap()], flags].concat(), &text);
    assert!(evenkeel::connect::settings::Settings::read(&file).is_ok());
    let settings = documents(std::fs::read_to_string(file).unwrap()).remove(0);
    Outcome { policies: documents(run.stdout.clone()), settings, run }
}

#[track_caller]
fn assert_refused(flags: &[&str], text: &str, parts: &[&str]) {
    let run = evenkeel(&[&["import", "-"], flags].concat(), text);
    assert_eq!((run.code, run.stdout.as_str()), (2, ""));
    assert_has(&run.stderr, parts);
}

#[test]
fn a_nomad_job_keeps_its_checks_and_names_the_rest() {
    let Outcome { policies, settings, run } = import(&[], JOB);
    let expected = json!({
        "service": "shop/front", "mode": "shadow", "min": 3, "max": 40,
        "checks": [
            {"average": {"metric": "requests", "target": 25, "lag": "3m"}},
            {"average": {"metric": "memory", "target": 256}},
            {"steps": {"metric": "errors", "rules": [{"above": 5, "add": "20%"}]}},
            {"schedule": {"start": "30 22 * * 5", "end": "30 0 * * *", "count": 8}},
        ],
        "up": {"cooldown": "20s", "step": 10}, "down": {"cooldown": "3m"},
    });
    assert_eq!(policies, [expected]);
    let query = r#"avg(rate(requests_total{app="shop"}[2m]))"#;
    let expected = json!({
        "nomad": {"targets": {"shop/front": {"job": "shop", "group": "front", "namespace": "retail", "metrics": ["memory"]}}},
        "prometheus": {"queries": [{"target": "shop/front", "metric": "requests", "query": query, "every": "5s"}]},
    });
    assert_eq!(settings, expected);
    for said in [&run.stdout, &run.stderr] {
        assert_has(said, &["strategy[target-value].threshold", "crystal-ball", "datadog"]);
    }
    assert_has(&run.stdout, &[query]);
}

#[test]
fn every_wrapping_of_a_nomad_policy_gives_the_same_checks() {
    let policy: Value = serde_json::from_str(BARE).unwrap();
    let scaling = json!({"Min": 1, "Max": 9.0, "Enabled": true, "Policy": policy});
    let job = json!({"ID": "web", "TaskGroups": [{"Name": "web", "Count": 2, "Scaling": scaling}]});
    let standalone = "scaling \"web\" {\n max = 9\n policy {\n check \"load\" {\n source = \"prometheus\"\n \
        query = \"avg_over_time(load[5m])\"\n strategy \"target-value\" {\n target = 4.0\n}\n}\n}\n}\n";
    let template = format!(
        "job \"a\" {{\ngroup \"a\" {{\ntask \"a\" {{\ntemplate {{\ndata = <<END\n{standalone}END\n}}\n}}\n}}\n}}"
    );
    let in_json = [&policy, &policy["check"], &scaling, &job, &json!({"Job": job})].map(Value::to_string);
    for text in in_json.iter().map(String::as_str).chain([standalone, &template]) {
        let policy = import(&["--service", "web", "--max", "9"], text).policies.remove(0);
        assert_eq!(
            policy["checks"],
            json!([{"average": {"metric": "load", "target": 4, "lag": "6m"}}]),
            "{text}"
        );
        assert_eq!((&policy["service"], &policy["max"]), (&json!("web"), &json!(9)));
    }
}

#[test]
fn an_hpa_keeps_each_type_of_metric_in_its_units() {
    let Outcome { policies, settings, run } = import(&[], HPA);
    let expected = json!({
        "service": "api_v2", "mode": "shadow", "min": 2, "max": 60,
        "checks": [
            {"average": {"metric": "cpu_utilization", "target": 65}},
            {"average": {"metric": "memory:app", "target": 1024}},
            {"average": {"metric": "sessions", "target": 1.5}},
            {"total": {"metric": "orders", "per_task": 2000}},
            {"average": {"metric": "latency", "target": 0.2}},
        ],
        "up": {"cooldown": "30s", "step": "50%"}, "down": {"debounce": "10m"},
    });
    assert_eq!(policies, [expected]);
    let expected = json!({
        "name": "api.v2", "namespace": "retail", "kind": "StatefulSet",
        "metrics": ["cpu_utilization", "memory:app"],
        "adapters": [
            {"metric": "sessions", "api": "custom", "path": "pods/*/sessions"},
            {"metric": "orders", "api": "external", "path": "orders?labelSelector=region%3Dwest"},
            {"metric": "latency", "api": "custom", "path": "ingresses.networking.k8s.io/main/latency"},
        ],
    });
    assert_eq!(settings["kubernetes"]["targets"]["api_v2"], expected);
    assert_has(&run.stdout, &["scaleUp.tolerance", "the limit of 4 per 30s"]);
}

#[test]
fn a_scaled_object_keeps_its_triggers_and_shows_no_secret() {
    let Outcome { policies, settings, run } = import(&[], SCALED_OBJECT);
    let expected = json!({
        "service": "mailer", "mode": "shadow", "min": 0, "max": 100,
        "checks": [
            {"queue": {"metric": "backlog", "per_task": 15, "in_flight": "in_flight"}},
            {"queue": {"metric": "queue2_backlog", "per_task": 10, "in_flight": "queue2_in_flight"}},
            {"total": {"metric": "load", "per_task": 2.5}},
            {"schedule": {"start": "0 8 * * 1-5", "end": "0 18 * * 1-5", "timezone": "Europe/Lisbon", "count": 4}},
            {"queue": {"metric": "queue3_backlog", "per_task": 10}},
        ],
        "down": {"debounce": "15m"}, "fallback": 6,
    });
    assert_eq!(policies, [expected]);
    assert_eq!(settings["rabbitmq"]["queues"][0]["url"], "amqp://mq:5672/post");
    assert_eq!(settings["prometheus"]["queries"][0]["url"], "http://prometheus:9090");
    let named =
        ["moon-phase", "idleReplicaCount", "activationLagThreshold", "failureThreshold", "keda.sh/paused"];
    assert_has(&run.stdout, &named);
    assert!(!(run.stdout + run.stderr.as_str()).contains("hunter2"));
}

#[test]
fn files_saved_on_windows_give_the_same_policies() {
    for text in [JOB, HPA] {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(import(&[], wide).policies, import(&[], text).policies);
    }
}

#[test]
fn names_that_clash_get_their_namespace_and_one_can_be_picked() {
    let both = format!("{HPA}---\n{}", HPA.replace("retail", "staging"));
    let names =
        |flags| import(flags, &both).policies.iter().map(|p| p["service"].clone()).collect::<Vec<_>>();
    assert_eq!(names(&[]), ["retail/api_v2", "staging/api_v2"]);
    assert_eq!(names(&["--service", "staging/api_v2"]), ["staging/api_v2"]);
    assert_refused(&["--service", "other"], &both, &["--service must be the name of one"]);
}

#[test]
fn text_from_a_file_cannot_leave_its_comment() {
    let text = SCALED_OBJECT.replace("moon-phase", r#""x\n---\nservice: other\rmax: 1""#);
    assert_eq!(import(&[], text).policies.len(), 1);
}

#[test]
fn a_refusal_names_its_cause() {
    assert_refused(&[], BARE, &["--service NAME and --max N"]);
    assert_refused(&[], "", &["holds no"]);
    assert_refused(&[], &JOB.replace("default = 40", ""), &["job shop, group front", "max", "most"]);
    assert_refused(&[], &JOB.replace("\"3m\"", "\"soon\""), &["policy.cooldown", "`soon`"]);
    assert_refused(&[], &JOB.replace("count = 3", "count = = 3"), &["standard input:13"]);
    assert_refused(&[], &HPA.replace("60\n", "1\n"), &["2 is above max 1"]);
    assert_refused(&[], &HPA.replace("60\n", "{{ .Values.max }}\n"), &["render it first"]);
    assert_refused(&[], &SCALED_OBJECT.replace("ScaledObject", "ScaledJob"), &["ScaledJob mailer"]);
}

#[test]
fn one_refusal_does_not_cost_the_other_policies() {
    let run = evenkeel(&["import", "-"], format!("{HPA}---\n{}", SCALED_OBJECT.replace("0 8 *", "dawn")));
    assert_eq!((run.code, documents(run.stdout).len()), (2, 1));
    assert_has(&run.stderr, &["ScaledObject mailer", "dawn", "1 imported, 1 refused"]);
}
