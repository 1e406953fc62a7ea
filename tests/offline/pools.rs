//! What scenarios cannot see of a pool: its log, its explanations, orders, scripts and large sizes.

use std::sync::{Arc, Mutex};

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::pool::{Class, LISTED, Need, Nodes, Order, Plugins, PoolReport, Shortfall, Stay};
use evenkeel::core::record::{ClusterEvent, Decision, Direction, Record};
use evenkeel::core::state::State;
use evenkeel::core::time::Timestamp;
use serde_json::{Value, json};

use crate::cli::{assert_has, evenkeel};
use crate::histories::at;

/// The pool `p`, with the group `std` of nodes that have 4000 cpu.
struct Pool {
    engine: Engine,
    log: Vec<Record>,
    now: Timestamp,
}

impl Pool {
    fn new(settings: &Value, nodes: usize) -> Self {
        Self::with(Engine::new(), settings, nodes)
    }

    fn with(engine: Engine, settings: &Value, nodes: usize) -> Self {
        let mut pool = Self { engine, log: Vec::new(), now: at(0) };
        let mut policy =
            json!({"groups": [{"name": "std", "resources": {"cpu": 4000}, "max": 9999, "startup": "3m"}]});
        policy.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        pool.publish("policy.p", &policy);
        pool.publish("inventory.p", &json!({"tasks": [], "nodes": []}));
        (1..=nodes)
            .for_each(|node| pool.publish("node.p", &json!({"node": format!("n{node}"), "state": "ready"})));
        pool
    }

    fn publish(&mut self, subject: &str, data: &Value) {
        self.engine.ingest(Message::new(subject, data.to_string(), self.now), &mut self.log);
    }

    fn task(&mut self, name: impl ToString, cpu: u32, node: Option<usize>) {
        let (state, node) =
            (if node.is_some() { "running" } else { "pending" }, node.map(|node| format!("n{node}")));
        self.publish("task.app", &json!({"task": name.to_string(), "state": state, "pool": "p", "node": node, "resources": {"cpu": cpu}}));
    }

    /// Decides now and at each deadline up to `second`, and returns the group's count.
    fn run_to(&mut self, second: i64) -> u32 {
        self.engine.decide(self.now, &mut self.log);
        while let Some(deadline) = self.engine.next_deadline().filter(|deadline| *deadline <= at(second)) {
            self.engine.decide(deadline, &mut self.log);
        }
        self.now = at(second);
        self.engine.state().targets.named("p/std").unwrap().desired().unwrap()
    }

    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.log.iter().filter_map(|record| {
            if let Record::Decision { decision, .. } = record { Some(decision) } else { None }
        })
    }

    fn report(&self) -> PoolReport {
        *self.engine.explain("p", self.now).unwrap().inputs.pool.unwrap()
    }
}

#[test]
fn a_command_says_which_tasks_caused_it() {
    let mut pool = Pool::new(&json!({"utilization": 0.5}), 0);
    (1..=3).for_each(|task| pool.task(format!("t{task}"), 2000, None));
    pool.task("huge", 9000, None);
    assert_eq!(pool.run_to(0), 3);
    let text = &pool.log.iter().find_map(Record::command).unwrap().reason.text;
    assert_has(text, &["2 nodes for 3 tasks like t1 of app (cpu 2000)", "1 node to keep demand within 50%"]);
    assert_eq!(
        pool.engine.explain("p", at(0)).unwrap().reason.text,
        "no group can hold huge of app (cpu 9000): needs cpu 9000; the largest group offers 4000"
    );
    let unmanaged = &pool.engine.state().demand("p")[Class::Unmanaged as usize];
    assert_eq!((unmanaged.tasks, unmanaged.waiting, unmanaged.unplaceable), (4, 4, 1));
}

#[test]
fn explain_says_why_each_node_stays() {
    let mut pool = Pool::new(&json!({}), 4);
    (1..=2).for_each(|node| pool.task(node, 3000, Some(node)));
    pool.publish("task.db", &json!({"task": "d", "state": "running", "pool": "p", "node": "n3", "resources": {"cpu": 1500}, "movable": false}));
    pool.run_to(0);
    let report = pool.report();
    assert_eq!(report.spare, ["n4".parse().unwrap()]);
    let stay = |node: &str| report.stays.iter().find(|stay| stay.node.as_str() == node).unwrap().stay.clone();
    assert!(matches!(stay("n1"), Stay::NoRoom { .. }));
    assert_eq!(stay("n3").to_string(), "d of db cannot be moved");
}

#[test]
fn changes_name_the_nodes_whose_rows_are_stale() {
    let mut pool = Pool::new(&json!({}), 3);
    pool.task("a", 1000, Some(1));
    pool.engine.take_changes();
    pool.task("a", 1000, Some(2));
    let mut changed: Vec<String> =
        pool.engine.take_changes().nodes.iter().map(|(_, node)| node.to_string()).collect();
    changed.sort();
    assert_eq!(changed, ["n1", "n2"]);
    assert_eq!(pool.engine.state().node_report("p", "n2").unwrap().fullness, 0.25);
}

#[test]
fn after_a_gap_a_pool_needs_a_new_inventory() {
    let mut pool = Pool::new(&json!({}), 1);
    pool.run_to(60);
    pool.engine.mark(ClusterEvent::Gap { cause: "lost".into() }, pool.now, &mut pool.log);
    pool.publish("scaling.p/std", &json!({"status": "observed", "count": 1}));
    assert_eq!(pool.run_to(3600), 1);
    pool.publish("inventory.p", &json!({"tasks": []}));
    assert_eq!(pool.run_to(3900), 0);
}

#[test]
fn each_order_tries_nodes_as_it_says() {
    // The free room before is 3000, 2000, 1000 and 4000. The last task fits nowhere, so the script is asked.
    let script = "throw nodes.map(|node| node.free.cpu ?? 0.0).map(|cpu| cpu.to_int()).to_string()";
    for (order, free) in [
        (json!("tightest"), "[3000, 200, 100, 4000]"),
        (json!("emptiest"), "[2100, 2000, 1000, 2200]"),
        (json!("first"), "[300, 2000, 1000, 4000]"),
        (json!("last_match"), "[300, 2000, 1000, 4000]"),
        (json!("after_last_match"), "[2100, 1100, 100, 4000]"),
        (json!({"priority": "rank"}), "[3000, 200, 1000, 3100]"),
    ] {
        let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 9}, {"name": "big", "resources": {"cpu": 8000}, "max": 9}]);
        let mut pool =
            Pool::new(&json!({"order": order, "groups": groups, "evaluator": {"script": script}}), 0);
        for (node, rank) in [(1, "2"), (2, "10"), (3, "low"), (4, "9")] {
            pool.publish("node.p", &json!({"node": format!("n{node}"), "group": "std", "state": "ready", "labels": {"rank": rank}}));
        }
        (1..=3).for_each(|node| pool.task(node, 1000 * node as u32, Some(node)));
        (1..=3).for_each(|task| pool.task(format!("t{task}"), 900, None));
        pool.task("big", 5000, None);
        pool.engine.decide(at(0), &mut pool.log);
        let failed = pool.decisions().find_map(|decision| {
            if let Decision::EvaluatorFailed { cause } = decision { Some(cause) } else { None }
        });
        assert_has(failed.unwrap(), &[free]);
    }
}

#[test]
fn a_program_s_order_is_reset_for_each_task_told_of_matches_and_may_stop_early() {
    struct OnlySecond(Arc<Mutex<Vec<String>>>, Option<usize>);
    impl Order for OnlySecond {
        fn reset(&mut self, _: &Need, _: &Nodes) {
            self.0.lock().unwrap().push("reset".into());
            self.1 = Some(1);
        }
        fn next(&mut self, _: &Need, _: &Nodes) -> Option<usize> {
            self.1.take()
        }
        fn matched(&mut self, node: usize, nodes: &Nodes) {
            self.0.lock().unwrap().push(nodes.name(node).to_string());
        }
    }
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let plugins =
        Plugins { order: Some(Arc::new(move || Box::new(OnlySecond(seen.clone(), None)))), evaluator: None };
    let mut pool = Pool::with(Engine::new().with_plugins("p".parse().unwrap(), plugins), &json!({}), 2);
    pool.task("running", 100, Some(1));
    (1..=3).for_each(|task| pool.task(task, 2000, None));
    assert_eq!(pool.run_to(0), 3);
    assert_eq!(calls.lock().unwrap()[..5], ["reset", "n2", "reset", "n2", "reset"]);
}

#[test]
fn a_program_s_evaluator_can_invent_tasks() {
    let doubled = |shortfall: &Shortfall| {
        let invented =
            shortfall.tasks().iter().map(|need| Need::new(need.shape.resources.clone(), 2 * need.count));
        Ok(shortfall.pack(&invented.collect::<Vec<_>>()))
    };
    let plugins = Plugins { evaluator: Some(Arc::new(doubled)), order: None };
    let mut pool = Pool::with(Engine::new().with_plugins("p".parse().unwrap(), plugins), &json!({}), 0);
    (1..=3).for_each(|task| pool.task(task, 4000, None));
    assert_eq!(pool.run_to(60), 6);
}

#[test]
fn a_bad_script_falls_back_to_pack_and_its_cause_is_logged_once() {
    for (script, cause) in [
        ("loop {}", "overran its budget"),
        ("loop { try { loop {} } catch {} }", "overran its budget"),
        ("fn deep(n) { deep(n + 1) } deep(0)", "Stack overflow"),
        ("let all = [1]; loop { all += all }", "too large"),
        ("let text = \"a\"; loop { text += text }", "too large"),
        ("loop { pack(tasks) }", "limit of 8 calls"),
        ("throw \"no\\nluck\"", "no luck"),
        ("let = 3", "Syntax error"),
        ("sleep(100)", "cannot sleep"),
        ("timestamp()", "Function not found"),
        ("import \"other\" as other; 1", "failed"),
        ("42", "must return a map"),
        ("#{std: -1}", "negative"),
        ("#{std: 1.5}", "whole number"),
        ("#{std: \"many\"}", "must return a map"),
        ("#{sdt: 1}", "`sdt`, which is no group"),
        ("pack([#{size: 3}])", "unknown field `size`"),
    ] {
        let mut pool = Pool::new(&json!({"evaluator": {"script": script}}), 0);
        (1..=3).for_each(|task| pool.task(task, 2000, None));
        assert_eq!(pool.run_to(30), 2, "{script}");
        pool.task(4, 4000, None);
        assert_eq!(pool.run_to(60), 3, "{script}");
        let causes: Vec<&String> =
            pool.decisions()
                .filter_map(|decision| {
                    if let Decision::EvaluatorFailed { cause } = decision { Some(cause) } else { None }
                })
                .collect();
        assert_eq!(causes.len(), 1, "{script}");
        assert_has(causes[0], &[cause]);
    }
}

#[test]
fn the_example_scripts_do_what_they_say() {
    let examples =
        ["filter-and-merge", "own-counts", "scale-in"].map(|name| format!("examples/script-{name}.yaml"));
    let run = evenkeel(&["test", &examples[0], &examples[1], &examples[2]], "");
    assert_has(&run.stdout, &["3 passed, 0 failed"]);
}

#[test]
fn a_scale_in_script_that_fails_keeps_every_node_and_says_why() {
    let scripts = [
        ("loop {}", "overran its budget of steps"),
        ("#{}", "must return an array of node names"),
        (r#"["n1", "n9"]"#, "named `n9`, which is not in `nodes`"),
    ];
    for (script, cause) in scripts {
        let mut pool = Pool::new(&json!({"scale_in": {"script": script}, "down": {"debounce": "10s"}}), 2);
        assert_eq!(pool.run_to(70), 2, "{script}");
        assert_has(
            &pool.engine.explain("p", at(70)).unwrap().reason.text,
            &["scale_in keeps every node", cause],
        );
        assert!(pool.report().stays.iter().all(|stay| stay.stay == Stay::Vetoed));
        let failures =
            pool.decisions().filter(|decision| matches!(decision, Decision::EvaluatorFailed { .. }));
        assert_eq!(failures.count(), 1, "{script}");
    }
}

#[test]
fn a_scale_in_script_cannot_free_a_node_that_must_stay_and_is_asked_again_as_nodes_age() {
    let script = "nodes.filter(|node| node.age >= 3600).map(|node| node.name)";
    let mut pool = Pool::new(&json!({"scale_in": {"script": script}}), 4);
    (1..=2).for_each(|node| pool.task(node, 3000, Some(node)));
    pool.publish("node.p", &json!({"node": "n3", "state": "ready", "protected": true}));
    assert_eq!((pool.run_to(3899), pool.run_to(3900), pool.run_to(5000)), (4, 3, 2));
    assert!(
        pool.log
            .iter()
            .filter_map(Record::command)
            .flat_map(|command| &command.remove)
            .all(|node| node.as_str() != "n3")
    );
    assert_eq!(pool.log.iter().find_map(Record::command).unwrap().remove, ["n4".parse().unwrap()]);
}

#[test]
fn only_a_group_that_will_remove_its_spare_nodes_says_that_they_are_going() {
    for (mode, going) in [("active", vec!["n2".parse().unwrap()]), ("shadow", vec![]), ("up_only", vec![])] {
        let mut pool = Pool::new(&json!({"mode": mode}), 2);
        pool.task("a", 1000, Some(1));
        pool.run_to(60);
        assert_eq!(pool.engine.explain("p/std", at(60)).unwrap().inputs.pool.unwrap().going, going, "{mode}");
    }
}

#[test]
fn a_replacement_says_what_it_saves() {
    let group = |name, cpu, cost| json!({"name": name, "resources": {"cpu": cpu}, "cost": cost, "max": 9, "startup": "3m"});
    let mut pool = Pool::new(&json!({"groups": [group("std", 16_000, 8), group("small", 2000, 1)]}), 0);
    pool.publish("node.p", &json!({"node": "n1", "group": "std", "state": "ready"}));
    pool.task("a", 1000, Some(1));
    pool.run_to(3660);
    let saving = "replacing n1 with 1 node of small, which lowers the cost by 7";
    assert_eq!(pool.log.iter().find_map(Record::command).unwrap().reason.text, saving);
    assert_has(&pool.engine.explain("p", at(3660)).unwrap().reason.text, &[saving]);
}

#[test]
fn a_large_pool_is_surveyed_seldom_and_afresh_before_nodes_go() {
    let mut pool = Pool::new(&json!({}), 1000);
    (0..4000).for_each(|task| pool.task(task, 500, Some(1 + task % 1000)));
    for second in 1..=40 {
        pool.task(format!("churn-{second}"), 1, Some(1));
        pool.run_to(second);
    }
    let surveys = pool.decisions().filter(|decision| matches!(decision, Decision::Surveyed(_))).count();
    assert!((2..=5).contains(&surveys), "{surveys} surveys");

    // The newest node would go first, and is pinned a moment before.
    pool.run_to(299);
    pool.publish(
        "task.db",
        &json!({"task": "d", "state": "running", "pool": "p", "node": "n1000", "movable": false}),
    );
    assert_eq!(pool.run_to(300), 800);
    let command = pool.log.iter().find_map(Record::command).unwrap();
    assert_eq!((command.direction, command.remove.len()), (Direction::Down, 200));
    assert!(!command.remove.contains(&"n1000".parse().unwrap()));
    for decision in pool.decisions() {
        if let Decision::Held(held) = decision {
            assert!(
                held.inputs
                    .pool
                    .as_ref()
                    .is_some_and(|report| report.stays.len().max(report.spare.len()) <= LISTED)
            );
        }
    }
    let (start, now) = (pool.log.len(), pool.now);
    pool.engine.mark(ClusterEvent::Started, now, &mut pool.log);
    pool.engine.decide(now, &mut pool.log);
    assert_eq!(pool.log[start + 2..], []);
}

#[test]
fn a_long_plan_does_not_delay_the_next() {
    let mut pool = Pool::new(&json!({"up": {"cooldown": "0s"}}), 0);
    (0..4100).for_each(|task| {
        let resources = json!({"cpu": 3000.0 + f64::from(task) / 10.0});
        pool.publish(
            "task.app",
            &json!({"task": task, "state": "pending", "pool": "p", "resources": resources}),
        );
    });
    assert_eq!(pool.run_to(0), 4100);
    pool.task("late", 4000, None);
    assert_eq!(pool.run_to(0), 4101);
}

#[test]
fn sums_beyond_the_limits_on_input_are_still_read_back() {
    let groups = json!([{"name": "std", "resources": {"cpu": 1e15}, "max": 9}]);
    let mut pool = Pool::new(&json!({"groups": groups, "anticipate": "trend"}), 0);
    for task in 0..120 {
        let resources = if task < 9 { json!({"cpu": 1e15}) } else { json!({format!("odd-{task}"): 1}) };
        pool.publish("task.app", &json!({"task": task, "state": "running", "pool": "p", "node": "unheard-of", "resources": resources}));
    }
    assert_eq!(pool.run_to(0), 9);
    for decision in pool.decisions() {
        assert_eq!(serde_json::from_value::<Decision>(json!(decision)).unwrap(), *decision);
    }
    rmp_serde::from_slice::<State>(&rmp_serde::to_vec_named(pool.engine.state()).unwrap()).unwrap();
}

#[test]
fn a_billion_declared_tasks_cost_no_more_than_a_few() {
    let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 1_000_000_000}]);
    let mut pool = Pool::new(&json!({"groups": groups}), 2);
    pool.publish("policy.web", &json!({"max": 1_000_000_000, "pool": "p", "resources": {"cpu": 1000}}));
    pool.publish("scaling.web", &json!({"status": "observed", "count": 1_000_000_000}));
    assert_eq!(pool.run_to(600), 250_000_000);
}

/// Each day demand is 8 tasks, but 40 from 09:00 to 17:00, less a quarter of an hour at noon.
fn day_with_a_rise(anticipate: &str) -> [u32; 4] {
    let mut pool = Pool::new(&json!({"anticipate": anticipate, "down": {"step": "100%"}}), 0);
    pool.publish("policy.web", &json!({"max": 99, "pool": "p", "resources": {"cpu": 1000}}));
    let mut counts = [0; 4];
    // The clock starts at 09:00.
    let minute = |day: i64, minute: i64| (day * 1440 + minute) * 60;
    for day in 0..8 {
        let changes = [(40, 180), (8, 195), (40, 480), (8, 1440)];
        for (at, (tasks, until)) in changes.into_iter().enumerate() {
            pool.publish("scaling.web", &json!({"status": "observed", "count": tasks}));
            if at == 3 {
                counts[0] = pool.run_to(minute(day, 1000));
            }
            counts[at.max(1)] = pool.run_to(minute(day, until) - if at == 3 { 180 } else { 1 });
            pool.run_to(minute(day, until));
        }
    }
    counts
}

#[test]
fn a_forecast_orders_nodes_before_a_daily_rise_and_keeps_them_through_a_dip() {
    // At night, at the end of the dip, in the afternoon, and one startup before the rise.
    assert_eq!(day_with_a_rise("none"), [2, 2, 10, 2]);
    let [night, dip, afternoon, before] = day_with_a_rise("forecast");
    assert!(
        night <= 3 && dip >= 9 && afternoon <= 11 && before >= 9,
        "{:?}",
        [night, dip, afternoon, before]
    );
}
