//! What holds of a pool and its services over any history.

use evenkeel::core::input::NodeState;
use evenkeel::core::record::{Code, Direction, Record};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::histories::{Disturbance, Move, assert_export_reproduces, assert_undisturbed, play, seeded};
use crate::service_properties::{object, one_of, publish};

fn pool_policy() -> impl Strategy<Value = Value> {
    let a = json!({"name": "a", "resources": {"cpu": 4000, "memory": 4096}, "max": 4, "startup": "1m"});
    let b = json!({"name": "b", "resources": {"cpu": 8000}, "labels": {"zone": "b"}, "cost": 3, "min": 1, "max": 3, "startup": "20s"});
    object(json!({
        "groups": [[a], [a, b], [b, a]], "utilization": [null, null, 0.7], "timeout": [null, "90s"],
        "evaluator": [null, null, null, "pack", "pack", {"script": "#{a: 1}"}],
        "anticipate": [null, null, "trend", "forecast"], "order": [null, "first", "after_last_match"],
        "mode": [null, null, null, null, "up_only", "shadow"],
        "up": [null, null, {"debounce": "20s"}, {"cooldown": "1m", "step": 1}],
        "down": [null, {"debounce": "30s", "cooldown": "10s"}, {"debounce": "0s", "cooldown": "0s"}],
    }))
}

fn service_policy() -> impl Strategy<Value = Value> {
    object(json!({
        "max": [30], "pool": ["p", "p", "p", null], "resources": [{"cpu": 1000}, {"cpu": 3000}, null], "timeout": ["45s"],
        "checks": [[{"queue": {"metric": "x", "per_task": 1}}], [{"exact": {"metric": "x"}}]],
        "mode": [null, null, null, "shadow"], "down": [{"debounce": "20s"}], "weight": [null, 3],
    }))
}

pub fn history() -> impl Strategy<Value = Vec<Move>> {
    let states =
        json!(["pending", "pending", "starting", "running", "running", "running", "stopping", "stopped"]);
    let term = |key: &str| json!([{"topology_key": key, "selector": [{"key": "app", "operator": "Exists"}]}]);
    let constraints = json!([
        null, null, null, null, null, {"host_ports": [80], "tolerations": ["*"]}, {"affinity": term("zone")},
        {"labels": {"app": 1}, "anti_affinity": term("@node")}, {"labels": {"app": 2}, "topology_spread": term("zone")},
    ]);
    let job = object(json!({
        "task": ["j1", "j2", "j3", "j4", "j5", "j6", "j7"], "state": states, "pool": ["p"], "node": [null, null, "n1", "n2", "n3"],
        "resources": [{"cpu": 500}, {"cpu": 3000}, {"cpu": 1000, "memory": 3000}, {"cpu": 6000}],
        "duration": [null, null, null, "15s", "10m"], "requires": [null, null, null, {"zone": "b"}],
        "spread": [null, null, true], "movable": [null, null, null, false], "constraints": constraints,
        "daemon": [null, null, null, null, null, null, null, true], "waits_for": [null, null, null, null, null, "a gate"],
    }));
    let task = object(
        json!({"task": ["w1", "w2", "w3", "w4"], "state": states, "node": [null, "n1", "n2"], "version": ["v1", "v1", "v2"]}),
    );
    let nodes = |names: Value, group: &str| {
        let states = ["starting", "ready", "ready", "ready", "ready", "draining", "gone"];
        object(
            json!({"node": names, "group": [group], "state": states, "resources": [null, null, null, {"cpu": 2000}],
                   "labels": [null, null, null, {"zone": "c"}], "taints": [null, null, null, null, [], ["x:NoSchedule"]]}),
        )
    };
    let listed = json!([
        {"tasks": []}, {"nodes": [{"node": "n1", "group": "a", "state": "ready"}]},
        {"tasks": [{"target": "web", "task": "w1", "state": "running", "node": "n1"}], "nodes": []},
    ]);
    let orders = || {
        one_of(
            json!([{"min": 3, "for": "1m"}, {"max": 1, "for": "2m"}, {"count": 2, "for": "30s"}, {"pause": true, "for": "1m"}]),
        )
    };
    let observed = || object(json!({"status": ["observed"], "count": [0, 1, 2, 5]}));
    let sample = || object(json!({"value": [0, 2, 9, 40]}));
    let answer = (select(vec!["p/a", "p/b", "web"]), select(vec!["applied", "applied", "failed"]));
    let step = prop_oneof![
        10 => publish("task.job", job),
        5 => publish("task.web", task),
        6 => publish("node.p", nodes(json!(["n1", "n2", "n4", "n5"]), "a")),
        3 => publish("node.p", nodes(json!(["n3", "n6"]), "b")),
        2 => publish("inventory.p", one_of(listed)),
        3 => publish("metric.web.x", sample()),
        2 => publish("metric.worker.x", sample()),
        1 => publish("scaling.p/a", observed()),
        1 => publish("scaling.p/b", observed()),
        1 => publish("scaling.web", observed()),
        6 => answer.prop_map(|(target, status)| Move::Answer(target.into(), status)),
        1 => publish("policy.p", pool_policy()),
        1 => publish("policy.web", service_policy()),
        1 => publish("override.p/a", orders()),
        1 => publish("override.web", orders()),
        1 => publish("override.p", Just(json!({"pause": true, "for": "25s"}))),
        14 => select(vec![1, 4, 10, 15, 30, 70]).prop_map(Move::Wait),
        1 => select(vec![5, 200]).prop_map(Move::Outage),
    ];
    (pool_policy(), service_policy(), service_policy(), prop::collection::vec(step, 0..60)).prop_map(
        |(pool, web, worker, moves)| {
            let start = [
                ("policy.p", pool),
                ("policy.web", web),
                ("policy.worker", worker),
                ("inventory.p", json!({"tasks": [], "nodes": []})),
                ("scaling.worker", json!({"status": "observed", "count": 0})),
            ];
            start
                .into_iter()
                .map(|(subject, data)| Move::Publish(subject.into(), data))
                .chain(moves)
                .collect()
        },
    )
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_spare_node_is_one_of_its_group_and_has_no_pinned_task(moves in history()) {
        play(&moves, Disturbance::None, |engine, _, records| {
            let of_groups = records.iter().filter_map(Record::command).filter(|command| command.target.starts_with("p/"));
            for command in of_groups {
                assert_eq!(Direction::between(command.from, command.to), Some(command.direction));
                assert!(command.reason.code != Code::Shortfall || command.to <= 4);
                for node in command.remove.iter().map(|node| engine.state().node_report("p", node).unwrap()) {
                    assert_eq!(format!("p/{}", node.group), *command.target);
                    let is_spare = command.reason.code == Code::Spare && node.state != NodeState::Starting;
                    assert!(!is_spare || node.pinned == 0, "{command:?}");
                }
            }
        });
    }

    /// The index is kept up task by task. Here it is worked out afresh.
    #[test]
    fn each_node_reports_the_tasks_that_name_it(moves in history()) {
        play(&moves, Disturbance::None, |engine, _, _| {
            let state = engine.state();
            for node in state.node_reports("p") {
                let tasks = state.targets.iter().flat_map(|(_, target)| target.service.tasks.iter().map(move |(_, task)| (target, task)));
                // Daemons come off a node's capacity, and are not among its tasks.
                let tasks = tasks.filter(|(_, task)| task.standing().daemon != Some(true));
                let here = tasks.filter(|(target, task)| task.is_live() && target.service.pool_of(task).is_some() && task.node.as_ref() == Some(&node.node));
                let cpu: Vec<f64> = here.map(|(target, task)| {
                    task.resources.as_ref().or_else(|| target.service.policy.as_ref()?.resources.as_ref()).map_or(0.0, |needs| needs.get("cpu"))
                }).collect();
                assert_eq!((node.tasks as usize, node.used.get("cpu")), (cpu.len(), cpu.iter().sum()));
            }
        });
    }

    #[test]
    fn explaining_agrees_with_the_logged_hold(moves in history()) {
        play(&moves, Disturbance::None, |engine, now, _| {
            for name in ["p", "p/a"] {
                let hold = engine.state().targets.named(name).unwrap().scaling.hold();
                assert_eq!(engine.explain(name, now).map(|explanation| explanation.reason.code), hold, "{name}");
            }
        });
    }

    #[test]
    fn deciding_twice_yields_nothing_new(moves in history()) {
        assert_undisturbed(&moves, Disturbance::DecideAgain);
    }

    #[test]
    fn restarting_at_any_point_changes_no_command(moves in history()) {
        assert_undisturbed(&moves, Disturbance::RestartFromLog);
        assert_undisturbed(&moves, Disturbance::RestartFromSnapshot);
    }

    #[test]
    fn an_export_replays_to_the_same_commands(moves in history()) {
        assert_export_reproduces(&moves);
    }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn the_next_deadline_is_never_late(moves in history()) {
        assert_undisturbed(&moves, Disturbance::DecideEverySecond);
    }

    #[test]
    fn sending_timed_events_again_changes_no_command(moves in history()) {
        assert_undisturbed(&moves, Disturbance::ResendTimed);
    }
}
