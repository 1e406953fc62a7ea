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
            {"average": {"metric": "requests", "target": 25, "lag": "3m", "tolerance": "5%", "step": {"up": 10}}},
            {"average": {"metric": "memory", "target": 256, "tolerance": "1%"}},
            {"steps": {"metric": "errors", "rules": [{"at_least": 5, "add": "20%"}], "otherwise": "hold", "round": "up"}},
            {"schedule": {"start": "30 22 * * 5", "end": "30 0 * * *", "count": 8}},
        ],
        "up": {"cooldown": "20s"}, "down": {"cooldown": "3m", "enabled": false},
    });
    assert_eq!(policies, [expected]);
    let query = r#"avg(rate(requests_total{app="shop"}[2m]))"#;
    let expected = json!({
        "nomad": {"targets": {"shop/front": {"job": "shop", "group": "front", "namespace": "retail", "metrics": ["memory"]}}},
        "prometheus": {"queries": [{"target": "shop/front", "metric": "requests", "query": query, "every": "5s"}]},
    });
    assert_eq!(settings, expected);
    for said in [&run.stdout, &run.stderr] {
        assert_has(said, &["Scale-in is off", "crystal-ball", "datadog"]);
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
            json!([{"average": {"metric": "load", "target": 4, "lag": "6m", "tolerance": "1%"}}]),
            "{text}"
        );
        assert_eq!((&policy["service"], &policy["max"]), (&json!("web"), &json!(9)));
    }
}

#[test]
fn an_hpa_keeps_each_type_of_metric_in_its_units() {
    let Outcome { policies, settings, run } = import(&[], HPA);
    let tolerance = json!({"up": "5%", "down": "10%"});
    let expected = json!({
        "service": "retail/api_v2", "mode": "shadow", "min": 2, "max": 60,
        "checks": [
            {"average": {"metric": "cpu_utilization", "target": 65, "tolerance": tolerance}},
            {"average": {"metric": "memory:app", "target": 1024, "tolerance": tolerance}},
            {"average": {"metric": "sessions", "target": 1.5, "tolerance": tolerance}},
            {"total": {"metric": "orders", "per_task": 2000, "tolerance": tolerance}},
            {"average": {"metric": "latency", "target": 0.2, "tolerance": tolerance}},
        ],
        "up": {"limits": [{"change": 4, "per": "30s"}, {"change": "50%", "per": "30s"}]},
        "down": {"debounce": "10m"}, "warmup": "30s",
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
    assert_eq!(settings["kubernetes"]["targets"]["retail/api_v2"], expected);
    assert_eq!(run.stderr, "", "nothing here needs a person");
}

#[test]
fn a_scaled_object_keeps_its_triggers_and_shows_no_secret() {
    let Outcome { policies, settings, run } = import(&[], SCALED_OBJECT);
    let expected = json!({
        "service": "mailer", "mode": "shadow", "min": 1, "max": 100,
        "checks": [
            {"queue": {"metric": "backlog", "per_task": 15, "in_flight": "in_flight", "tolerance": "10%"}},
            {"queue": {"metric": "queue2_backlog", "per_task": 10, "in_flight": "queue2_in_flight", "tolerance": "10%"}},
            {"total": {"metric": "load", "per_task": 2.5, "tolerance": "10%"}},
            {"schedule": {"start": "0 8 * * 1-5", "end": "0 18 * * 1-5", "timezone": "Europe/Lisbon", "count": 4}},
            {"queue": {"metric": "queue3_backlog", "per_task": 10, "tolerance": "10%"}},
        ],
        "down": {"debounce": "5m", "enabled": false}, "fallback": 6,
    });
    assert_eq!(policies, [expected]);
    assert_eq!(settings["rabbitmq"]["queues"][0]["url"], "amqp://mq:5672/post");
    assert_eq!(settings["prometheus"]["queries"][0]["url"], "http://prometheus:9090");
    assert_has(&run.stdout, &["moon-phase", "Scale-in is off"]);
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
fn a_name_has_its_namespace_whatever_is_imported_with_it_and_one_can_be_picked() {
    let picked = import(&["--service", "api_v2"], format!("{HPA}---\n{SCALED_OBJECT}")).policies;
    assert_eq!((picked.len(), &picked[0]["service"]), (1, &json!("api_v2")));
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

/// A case is a scenario with `original` in place of `policies`: a manifest, or a Nomad job as text.
#[test]
fn an_imported_policy_does_what_its_original_would() {
    let files = [include_str!("imports/originals.yaml"), include_str!("imports/more-originals.yaml")];
    let cases = files.into_iter().flat_map(|text| documents(text.into()));
    let scenarios = cases.map(|mut case| {
        let original = case.as_object_mut().unwrap().remove("original").unwrap();
        let text = original.as_str().map_or_else(|| original.to_string(), String::from);
        let mut policy = import(&["--service", "w"], text).policies.remove(0);
        policy["mode"] = json!("active");
        case["policies"] = json!([policy]);
        format!("---\n{case}\n")
    });
    let run = evenkeel(&["test", "-"], scenarios.collect::<String>());
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
}

#[test]
fn a_query_on_another_group_is_not_read_as_this_one() {
    let job = JOB.replace("avg_memory", "taskgroup_max_cpu-allocated/api/backend");
    let target = &import(&[], job).settings["nomad"]["targets"]["shop/front"];
    let other = json!({
        "metric": "heap", "reads": "cpu_utilization", "combine": "max",
        "job": "backend", "group": "api", "namespace": "retail",
    });
    assert_eq!((&target["other_groups"], &target["metrics"]), (&json!([other]), &Value::Null));
    let own = import(&[], JOB.replace("avg_memory", "taskgroup_avg_memory/front/shop"));
    assert_eq!(own.policies, import(&[], JOB).policies);
}

#[test]
fn the_hpa_that_keda_made_is_left_to_its_scaled_object() {
    let owned = HPA.replace("namespace: retail", "ownerReferences: [{kind: ScaledObject, name: api}]");
    assert_eq!(import(&[], format!("{owned}---\n{SCALED_OBJECT}")).policies.len(), 1);
}

#[test]
fn a_resource_holds_its_workload_and_sources_and_names_no_file_or_variable() {
    let files = [HPA, SCALED_OBJECT, include_str!("imports/triggers.yaml")];
    let run = evenkeel(&["import", "--resources", "-"], files.join("---\n"));
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert!(!["env:", "file:", "hunter2"].iter().any(|word| run.stdout.contains(word)), "{}", run.stdout);
    assert_has(&run.stdout, &["secret: mailer-evenkeel", "in the Secret mailer-evenkeel"]);
    let api = documents(run.stdout).remove(0);
    assert_eq!(api["metadata"], json!({"name": "api.v2", "namespace": "retail"}));
    assert_eq!(api["spec"]["workload"], json!({"name": "api.v2", "kind": "StatefulSet"}));
    assert_eq!(api["spec"]["checks"], import(&[], HPA).policies[0]["checks"]);
    assert_eq!(api["spec"]["sources"][0]["adapter"]["path"], "pods/*/sessions");
    assert_refused(&["--resources"], JOB, &["can become a resource"]);
}
