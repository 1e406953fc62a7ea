//! Constraints one by one: their operators, their spellings, and the words for a task that fits nowhere.

use evenkeel::core::Engine;
use evenkeel::core::constraints::{Constraints, Requirement};
use evenkeel::core::input::Message;
use serde_json::{Value, json};

use crate::histories::at;

#[test]
fn each_operator_means_what_its_platform_does() {
    type Texts = &'static [&'static str];
    let cases: [(&str, Texts, Texts, Texts); 18] = [
        ("In", &["a", "b"], &["a", "b"], &["", "ab"]),
        ("Exists", &[], &["", "a"], &[]),
        ("Gt", &["9"], &["10", "+11"], &["9", "9.5", "x"]),
        ("Lt", &["0"], &["-1"], &["0", ""]),
        (">", &["9"], &["10", "9.5", "x"], &["9", "9.0", "10x"]),
        (">=", &["b"], &["b", "c"], &["a", "B"]),
        ("<", &["10"], &["9", "1e0"], &["10", "9x"]),
        ("<=", &["1.5"], &["1.50", "1"], &["2"]),
        ("regexp", &[r"^web-\d+"], &["web-1", "web-22x"], &["a-web-1", "web-"]),
        (
            "version",
            &[">= 1.2, < 2"],
            &["1.2", "v1.10.0", "1.2.0.1", "1.9+build"],
            &["1.1.9", "2.0.0", "1.5.0-beta", "x"],
        ),
        ("version", &["~> 1.2"], &["1.2.0", "1.9"], &["2.0", "1.1"]),
        ("version", &["~> 1.2.3"], &["1.2.3", "1.2.9"], &["1.3.0", "1.2.2"]),
        (
            "version",
            &[">= 1.0.0-beta.2"],
            &["1.0.0-beta.10", "1.0.0-rc", "1.0.0"],
            &["1.0.0-beta.1", "1.1.0-rc"],
        ),
        ("version", &["!= 1.2"], &["1.2.1"], &["1.2.0"]),
        ("semver", &[">= 1.2.0"], &["1.2.0", "1.5.0-beta"], &["1.2.0-rc1", "1.1.0"]),
        ("semver", &["1.2.0"], &["1.2"], &["1.2.1"]),
        ("set_contains", &["a", "b"], &["b, a", "a,b,c"], &["a", "ab"]),
        ("set_contains_any", &["a", "b"], &["b", "c, a"], &["c", "ab"]),
    ];
    let requirement = |operator: &str, values: &[&str]| -> Requirement {
        serde_json::from_value(json!({"key": "k", "operator": operator, "values": values})).unwrap()
    };
    for (operator, values, passing, failing) in cases {
        let matcher = requirement(operator, values).matcher();
        for label in passing.iter().chain(failing) {
            assert_eq!(
                matcher.matches(Some(label)),
                passing.contains(label),
                "{label} {operator} {values:?}"
            );
        }
        assert!(!matcher.matches(None), "no label {operator} {values:?}");
    }
    for absence in [requirement("NotIn", &["a"]), requirement("DoesNotExist", &[])] {
        assert!(absence.matches(None) && !absence.matches(Some("a")), "{absence}");
    }
}

#[test]
fn tolerations_and_ports_are_written_as_they_were_read() {
    let stated = json!({
        "tolerations": ["gpu=true:NoSchedule", "gpu=:NoExecute", "gpu:NoSchedule", "gpu", "*", "*:NoExecute"],
        "host_ports": ["443", "53/UDP", "10.0.0.1:80", "[::1]:9/SCTP"],
    });
    assert_eq!(json!(serde_json::from_value::<Constraints>(stated.clone()).unwrap()), stated);
}

fn task(more: &Value) -> Message {
    let mut task = json!({"task": "t", "state": "pending", "pool": "p"});
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Message::new("task.app", task.to_string(), at(0))
}

fn requiring(key: &str, operator: &str, values: Value) -> Value {
    json!([{"key": key, "operator": operator, "values": values}])
}

#[test]
fn a_bad_constraint_is_rejected_by_its_path() {
    let node = |operator, values| json!({"node_affinity": [requiring("k", operator, values)]});
    for (constraints, cause) in [
        (json!({"antiaffinity": []}), "did you mean `anti_affinity`"),
        (json!({"tolerations": ["gpu:NoShedule"]}), "tolerations[0]: the effect \"NoShedule\" is not"),
        (json!({"tolerations": vec!["gpu"; 101]}), "tolerations: more than the limit of 100"),
        (json!({"host_ports": [70000]}), "is not a port"),
        (node("Gt", json!(["x"])), "node_affinity[0][0].values: this operator takes an integer"),
        (node("Exists", json!(["x"])), "this operator takes none"),
        (node("regexp", json!(["("])), "not a usable regular expression"),
        (node("regexp", json!(["((a{100}){100}){100}"])), "not a usable regular expression"),
        (node("semver", json!(["~> 1"])), "is not a range of versions"),
        (node("In", json!(vec!["x"; 1001])), "more than the limit of 1000"),
        (
            json!({"affinity": [{"topology_key": "z", "selector": requiring("k", "Gt", json!([1]))}]}),
            "must be In, NotIn",
        ),
        (
            json!({"topology_spread": [{"topology_key": "z", "selector": [], "max_skew": 0}]}),
            "max_skew: must be at least 1",
        ),
    ] {
        let rejection = task(&json!({"constraints": constraints})).parse().unwrap_err();
        assert!(rejection.cause.contains(cause), "{}", rejection.cause);
    }
    assert!(task(&json!({"unschedulable": "no room\n".repeat(999)})).parse().is_ok());
}

#[test]
fn a_task_that_fits_nowhere_is_told_why() {
    let groups = json!([
        {"name": "std", "resources": {"cpu": 4000, "memory": 1000}, "reserved": {"cpu": 200}, "labels": {"zone": "a"}, "max": 9},
        {"name": "mem", "resources": {"cpu": 1000, "memory": 9000}, "labels": {"zone": "a"}, "max": 9},
        {"name": "gpu", "resources": {"cpu": 2000, "gpu": 1}, "labels": {"zone": "b"}, "taints": ["gpu=true:NoSchedule"], "max": 9},
        {"name": "new", "labels": {"zone": "c"}, "max": 9},
    ]);
    let in_zone = |zones: Value| json!([requiring("zone", "In", zones)]);
    let term = |key: &str| json!([{"topology_key": key, "selector": requiring("app", "In", json!(["db"]))}]);
    for (asked, obstacle) in [
        (json!({"resources": {"cpu": 4000}}), "needs cpu 4000; the largest group that suits it offers 3800"),
        (
            json!({"resources": {"cpu": 4000}, "constraints": {"tolerations": ["*"]}}),
            "needs cpu 4000; the largest group offers 3800",
        ),
        (
            json!({"resources": {"cpu": 2000, "memory": 2000}}),
            "no group that suits it offers all of that on one node",
        ),
        (json!({"resources": {"fpga": 1}}), "needs fpga 1; no group that suits it offers any"),
        (json!({"resources": {"gpu": 1}}), "untolerated taint gpu=true:NoSchedule"),
        (json!({"requires": {"zone": "b"}}), "untolerated taint gpu=true:NoSchedule"),
        (json!({"requires": {"zone": "x"}}), "no group has the label zone=x"),
        (
            json!({"requires": {"zone": "c"}, "resources": {"cpu": 1}}),
            "no group that suits it states its resources, or has had a node to learn them from",
        ),
        (
            json!({"constraints": {"node_affinity": in_zone(json!(["x", "y"]))}}),
            "no group has zone in (x, y)",
        ),
        (
            json!({"constraints": {"volumes": [{"name": "data", "node_affinity": in_zone(json!(["x"]))}]}}),
            "its volume data needs zone=x, which no group has",
        ),
        (
            json!({"constraints": {"affinity": term("zone")}}),
            "its affinity needs app=db in the same zone, and no new node would be",
        ),
        (
            json!({"constraints": {"topology_spread": term("rack")}}),
            "new nodes lack the label rack, which its rules go by",
        ),
    ] {
        let (mut engine, mut log) = (Engine::new(), Vec::new());
        engine.ingest(Message::new("policy.p", json!({"groups": groups}).to_string(), at(0)), &mut log);
        engine.ingest(task(&asked), &mut log);
        let report = engine.explain("p", at(0)).unwrap().inputs.pool.unwrap();
        assert_eq!(
            report.unplaceable.first().map(|tasks| tasks.obstacle.as_str()),
            Some(obstacle),
            "{asked}"
        );
    }
}
