//! The settings of sources that `evenkeel import` writes for KEDA's triggers.

use evenkeel::connect::settings::Settings;
use evenkeel::import::{Options, import};
use serde_json::{Value, json};

const TRIGGERS: &str = include_str!("imports/triggers.yaml");

/// Of all the policies. Each text is a file of its own.
fn settings(texts: &[&str]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let paths = Vec::from_iter(texts.iter().zip(0..).map(|(text, number): (_, u32)| {
        let path = folder.path().join(format!("{number}.yaml"));
        std::fs::write(&path, text).unwrap();
        path
    }));
    let report = import(&paths, &Options::default());
    assert!(report.refused.is_empty(), "{:?}", report.refused);
    let written = report.settings().unwrap();
    assert!(!written.contains("hunter2") && !report.policies().unwrap().contains("hunter2"));
    std::fs::write(&paths[0], written).unwrap();
    assert_eq!(Settings::read(&paths[0]).err().map(|error| error.to_string()), None);
    report.imported.into_iter().map(|imported| imported.settings).collect()
}

#[test]
fn each_trigger_gets_its_source_with_references_to_its_secrets() {
    let all = settings(&Vec::from_iter(TRIGGERS.split("---\n"))).remove(0);
    let mounted = |key: &str| format!("/var/run/secrets/evenkeel/shop/{key}");
    let file = |key: &str| json!({"file": mounted(key)});
    let expected = json!({
        "redis": {"queues": [{"queue": "jobs", "url": "rediss://cache:6380/2", "access": {"password": file("cache/password")}}]},
        "sqs": {"queues": [{
            "queue": "https://sqs.eu-west-1.amazonaws.com/1/orders", "count_delayed": true, "prefix": "queue2_",
            "access": {"aws": {"region": "eu-west-1", "role_arn": "arn:aws:iam::1:role/reader"}},
        }]},
        "kafka": {"groups": [{
            "group": "g", "topic": "t", "partitions": [0, 2, 3], "uncommitted": "earliest", "stuck_after": "0s",
            "url": "a:9092,b:9092", "prefix": "queue3_",
            "access": {"sasl": file("brokers/mechanism"), "username": file("brokers/user"),
                       "password": file("brokers/password"), "ca_file": mounted("brokers/ca.crt")},
        }]},
        "postgres": {"queries": [{
            "metric": "load", "query": "SELECT 1", "url": "host=db port=5432 dbname=shop sslmode=require",
            "access": {"username": "ops", "password": {"env": "SHOP_WORKER_PASSWORD_4"}},
        }]},
        "http": {"requests": [{
            "metric": "carts", "path": "carts.open", "url": ["http://shop/stats?api_key=", {"env": "SHOP_WORKER_APIKEY_5"}],
        }]},
        "prometheus": {"queries": [{
            "metric": "load_2", "query": "up", "url": "http://mimir/prometheus",
            "access": {"headers": {"X-Scope-OrgID": "shop", "Authorization": {"env": "SHOP_WORKER_AUTHORIZATION_HEADER_6"}}},
        }]},
    });
    for (section, mut lists) in expected.as_object().unwrap().clone() {
        lists.as_object_mut().unwrap().values_mut().for_each(|list| list[0]["target"] = json!("shop/worker"));
        assert_eq!(all[section], lists);
    }
}

#[test]
fn workloads_with_one_name_for_a_variable_do_not_share_its_value() {
    let object = |name: &str| {
        let trigger = json!({"type": "redis", "metadata": {"addressFromEnv": "REDIS", "listName": "jobs"}});
        let spec = json!({"scaleTargetRef": {"name": name}, "triggers": [trigger]});
        json!({"kind": "ScaledObject", "metadata": {"name": name}, "spec": spec}).to_string()
    };
    let variables = |texts: &[&str]| {
        Vec::from_iter(settings(texts).iter().map(|own| own["redis"]["queues"][0]["url"][1]["env"].clone()))
    };
    assert_eq!(variables(&[&object("a")]), ["REDIS"]);
    assert_eq!(variables(&[&object("a"), &object("b")]), ["A_REDIS", "B_REDIS"]);
}
