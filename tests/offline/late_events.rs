//! Events that come late, twice or out of order, and timeouts that are too short.

use evenkeel::core::Engine;
use serde_json::{Value, json};

use crate::histories::at;
use crate::isolation::Cluster;

fn cluster() -> Cluster {
    Cluster::new(Engine::new(), &json!({}))
}

fn live(cluster: &Cluster, target: &str) -> u32 {
    cluster.engine.state().targets.named(target).unwrap().counts().live()
}

#[test]
fn a_busy_event_that_overtakes_an_inventory_keeps_no_task() {
    let inventory = ("inventory.web", json!({"tasks": [], "time": at(10)}));
    let busy = ("task.web", json!({"task": "a", "busy": true, "time": at(20)}));
    for order in [[&inventory, &busy], [&busy, &inventory]] {
        let mut cluster = cluster();
        cluster.publish("task.web", &json!({"task": "a", "state": "running"}));
        cluster.now = at(30);
        order.iter().for_each(|(subject, data)| cluster.publish(subject, data));
        assert_eq!(live(&cluster, "web"), 0);
    }
}

#[test]
fn a_retry_undoes_nothing_of_the_same_time_but_a_quick_change_back_counts() {
    let busy = |busy: bool| json!({"task": "a", "state": "running", "busy": busy, "time": at(10)});
    for (third_arrives, is_busy) in [(11, true), (15, false), (3000, false)] {
        let mut cluster = cluster();
        cluster.now = at(10);
        cluster.publish("task.web", &busy(true));
        cluster.publish("task.web", &busy(false));
        cluster.now = at(third_arrives);
        cluster.publish("task.web", &busy(true));
        let tasks = &cluster.engine.state().targets.named("web").unwrap().service.tasks;
        assert_eq!(tasks.iter().all(|(_, task)| task.is_busy()), is_busy);
    }
}

#[test]
fn a_repeat_does_not_undo_an_older_event_that_won_by_its_revision() {
    let mut cluster = cluster();
    cluster.now = at(4);
    let stopping = json!({"task": "a", "state": "stopping", "time": at(4)});
    cluster.publish("task.web", &json!({"task": "a", "state": "pending", "revision": 1, "time": at(0)}));
    cluster.publish("task.web", &stopping);
    cluster.publish("task.web", &json!({"task": "a", "state": "pending", "revision": 2, "time": at(1)}));
    cluster.publish("task.web", &stopping);
    assert_eq!(live(&cluster, "web"), 1);
}

#[test]
fn a_quick_repeat_does_not_undo_an_inventory_of_the_same_time() {
    let mut cluster = cluster();
    let stopping = json!({"task": "a", "state": "stopping", "time": at(0)});
    cluster.publish("task.web", &stopping);
    cluster.publish("inventory.web", &json!({"tasks": [{"task": "a", "state": "running"}], "time": at(0)}));
    cluster.publish("task.web", &stopping);
    assert_eq!(live(&cluster, "web"), 1);
}

#[test]
fn a_sample_that_replaces_a_peak_brings_back_the_peak_before_it() {
    let mut cluster = cluster();
    let check = json!({"exact": {"metric": "load", "window": "5m", "over": "max"}});
    cluster.publish("policy.web", &json!({"max": 99, "checks": [check]}));
    cluster.publish("scaling.web", &json!({"status": "observed", "count": 1}));
    cluster.now = at(30);
    for (second, value) in [(10, 7), (20, 9), (20, 2)] {
        cluster.publish("metric.web.load", &json!({"value": value, "time": at(second)}));
    }
    assert_eq!(cluster.engine.explain("web", at(30)).unwrap().inputs.wanted, Some(7));
}

#[test]
fn a_repeat_from_before_a_stop_revives_nothing_however_late_it_comes() {
    let task = |name: &str, state: &str, second: i64| -> Value {
        json!({"task": name, "state": state, "pool": "p", "resources": {"cpu": 1000}, "time": at(second)})
    };
    let node = |state: &str, second: i64| json!({"node": "n1", "state": state, "time": at(second)});
    let mut cluster = cluster();
    cluster.now = at(20);
    cluster.publish("task.job", &task("a", "pending", 10));
    cluster.publish("task.job", &task("a", "stopped", 20));
    cluster.publish("node.p", &node("ready", 10));
    cluster.publish("node.p", &node("gone", 20));
    for hours in [2, 30] {
        cluster.run_to(hours * 3600);
        cluster.publish("task.job", &task("a", "pending", 10));
        cluster.publish("task.job", &task("a", "running", 15));
        cluster.publish("node.p", &node("ready", 10));
        cluster.run_to(hours * 3600);
        assert_eq!((live(&cluster, "job"), live(&cluster, "p/std")), (0, 0));
    }
    assert!(cluster.commands("p/std").is_empty());
    // What is dated after the last stop is no repeat, however old.
    cluster.publish("task.job", &task("b", "pending", 30));
    assert_eq!(live(&cluster, "job"), 1);
}

#[test]
fn a_repeat_revives_no_omitted_task_after_its_service_has_left_the_pool() {
    let (mut cluster, running) = (cluster(), json!({"task": "a", "state": "running", "time": at(0)}));
    cluster.publish("policy.web", &json!({"max": 5, "pool": "p", "resources": {"cpu": 100}}));
    cluster.publish("task.web", &running);
    cluster.now = at(10);
    cluster.publish("inventory.p", &json!({"tasks": []}));
    cluster.publish("policy.web", &json!({"max": 5}));
    cluster.publish("task.web", &running);
    assert_eq!(live(&cluster, "web"), 0);
}

#[test]
fn a_sample_from_before_a_source_was_retired_stays_out_of_its_window() {
    let sample = |value: Option<u32>, second| json!({"value": value, "gone": value.is_none(), "source": "a", "time": at(second)});
    let (old, retirement, new) = (sample(Some(50), 1), sample(None, 2), sample(Some(3), 3));
    for order in [[&old, &retirement, &new, &old], [&old, &new, &retirement, &new]] {
        let mut cluster = cluster();
        let checks = json!([{"total": {"metric": "load", "per_task": 1, "window": "1m", "over": "max"}}]);
        cluster.publish("policy.web", &json!({"max": 99, "checks": checks}));
        cluster.publish("scaling.web", &json!({"status": "observed", "count": 3}));
        cluster.now = at(5);
        order.iter().for_each(|data| cluster.publish("metric.web.load", data));
        let inputs = cluster.engine.explain("web", at(5)).unwrap().inputs;
        assert_eq!(inputs.checks[0].samples[0].value, 3.0);
    }
}

#[test]
fn the_shortest_timeout_brings_no_storm_of_commands() {
    let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 2}]);
    let mut cluster = Cluster::new(Engine::new(), &json!({"groups": groups, "timeout": "1ms"}));
    cluster.publish("policy.web", &json!({"max": 2, "timeout": "1ms"}));
    for n in 1..=3 {
        cluster.publish("task.web", &json!({"task": format!("t{n}"), "state": "running"}));
        cluster.publish("node.p", &json!({"node": format!("n{n}"), "state": "ready"}));
    }
    cluster.run_to(100);
    for target in ["web", "p/std"] {
        assert!((2..=5).contains(&cluster.commands(target).len()), "{:#?}", cluster.commands(target));
    }
}

#[test]
fn nor_does_it_for_nodes_that_never_join() {
    let mut cluster = Cluster::new(Engine::new(), &json!({"timeout": "1ms", "up": {"cooldown": "0s"}}));
    cluster.task("a", 1000, None);
    for second in 1..=100 {
        cluster.run_to(second);
        let applied = json!({"status": "applied", "command": cluster.commands("p/std").last().unwrap().id});
        cluster.publish("scaling.p/std", &applied);
    }
    assert!(cluster.commands("p/std").len() <= 12, "{:#?}", cluster.commands("p/std"));
}
