//! A target's trouble is its own: scripts that misbehave, decisions that fail, and plans that are
//! made apart from the engine.

use std::sync::Arc;

use evenkeel::core::input::Message;
use evenkeel::core::pool::{NodeCounts, Plugins, Shortfall};
use evenkeel::core::record::{ClusterEvent, Code, Command, Decision, Direction, Record};
use evenkeel::core::time::Timestamp;
use evenkeel::core::{Engine, PlanDraft, PlanJob};
use evenkeel::replay::{Exporter, Replay};
use serde_json::{Value, json};

use crate::cli::{assert_has, evenkeel};
use crate::histories::at;

/// The pool `p`, with the group `std` of nodes that have 4000 cpu.
pub struct Cluster {
    pub engine: Engine,
    pub log: Vec<Record>,
    pub now: Timestamp,
}

fn pool_policy(settings: &Value) -> Value {
    let mut policy =
        json!({"groups": [{"name": "std", "resources": {"cpu": 4000}, "max": 9999, "startup": "3m"}]});
    policy.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    policy
}

fn script(source: &str) -> Value {
    json!({"evaluator": {"script": source}})
}

impl Cluster {
    pub fn new(engine: Engine, settings: &Value) -> Self {
        let mut cluster = Self { engine, log: Vec::new(), now: at(0) };
        cluster.publish("policy.p", &pool_policy(settings));
        cluster.publish("inventory.p", &json!({"tasks": [], "nodes": []}));
        cluster
    }

    /// As under `serve`. A script is enough to have the pool planned apart.
    fn with_planner(nodes: usize) -> Self {
        let mut cluster = Self::new(Engine::new(), &script("pack(tasks)"));
        cluster.engine.mark(ClusterEvent::PlannerStarted {}, at(0), &mut cluster.log);
        for node in 1..=nodes {
            cluster.publish("node.p", &json!({"node": format!("n{node}"), "state": "ready"}));
        }
        cluster
    }

    pub fn publish(&mut self, subject: &str, data: &Value) {
        self.engine.ingest(Message::new(subject, data.to_string(), self.now), &mut self.log);
        assert!(matches!(self.log.last(), Some(Record::Input(_))), "{:?}", self.log.last());
    }

    pub fn task(&mut self, name: impl ToString, cpu: u32, node: Option<&str>) {
        let state = if node.is_some() { "running" } else { "pending" };
        let task = json!({"task": name.to_string(), "state": state, "pool": "p", "node": node, "resources": {"cpu": cpu}});
        self.publish("task.app", &task);
    }

    /// Decides now and at each deadline up to `second`.
    pub fn run_to(&mut self, second: i64) {
        self.engine.decide(self.now, &mut self.log);
        while let Some(deadline) = self.engine.next_deadline().filter(|deadline| *deadline <= at(second)) {
            self.engine.decide(deadline, &mut self.log);
        }
        self.now = at(second);
    }

    fn start_plan(&mut self) -> PlanJob {
        self.engine.decide(self.now, &mut self.log);
        let due = self.engine.take_due_plans();
        assert_eq!(due, ["p".parse().unwrap()]);
        self.engine.start_plan(&due[0], self.now, &mut self.log).unwrap()
    }

    fn end_plan(&mut self, draft: PlanDraft) {
        self.engine.decide(self.now, &mut self.log);
        self.engine.end_plan(draft, 0, self.now, &mut self.log);
        self.engine.decide(self.now, &mut self.log);
    }

    fn plan(&mut self) {
        let job = self.start_plan();
        self.end_plan(job.run());
    }

    pub fn commands(&self, target: &str) -> Vec<&Command> {
        self.log
            .iter()
            .filter_map(Record::command)
            .filter(|command| command.target.as_str() == target)
            .collect()
    }

    pub fn desired(&self, target: &str) -> u32 {
        self.engine.state().targets.named(target).unwrap().desired().unwrap()
    }

    fn hold(&self, target: &str) -> Option<Code> {
        self.engine.state().targets.named(target).unwrap().scaling.hold()
    }

    fn script_failure(&self) -> Option<&str> {
        self.log.iter().find_map(|record| match record {
            Record::Decision { decision: Decision::EvaluatorFailed { cause }, .. } => Some(cause.as_str()),
            _ => None,
        })
    }

    fn add_service(&mut self, name: &str, settings: &Value) {
        let mut policy =
            json!({"max": 10_000, "checks": [{"exact": {"metric": "load"}}], "up": {"cooldown": "0s"}});
        policy.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.publish(&format!("policy.{name}"), &policy);
        self.publish(&format!("scaling.{name}"), &json!({"status": "observed", "count": 1}));
    }

    fn assert_export_reproduces(&self) {
        let (mut exporter, mut output) = (Exporter::new(Vec::new()), Vec::new());
        self.log.iter().for_each(|record| exporter.write(record).unwrap());
        Replay::new(Engine::new(), &mut output, false, |_, _| {}).run(&exporter.into_inner()[..]).unwrap();
        let lines = serde_json::Deserializer::from_slice(&output).into_iter::<Value>();
        let replayed: Vec<Command> =
            lines.map(|line| serde_json::from_value(line.unwrap()["data"].take()).unwrap()).collect();
        assert_eq!(replayed, self.log.iter().filter_map(Record::command).cloned().collect::<Vec<_>>());
    }
}

fn run_script(source: &str, tasks: u32) -> Cluster {
    let mut cluster = Cluster::new(Engine::new(), &script(source));
    (0..tasks).for_each(|task| cluster.task(task, 3000 - task, None));
    cluster.run_to(0);
    cluster
}

#[test]
fn a_script_that_would_exhaust_memory_stack_or_time_is_stopped_and_pack_decides() {
    const LONG: &str = r#"let s = "a"; for i in 0..16 { s += s }"#;
    for (source, cause) in [
        (r#"let f = Fn("x"); for i in 0..24000 { let g = f; f = || g; } #{}"#, "does not define"),
        ("let f = || 1; for i in 0..24000 { let g = f; f = || g; } #{}", "too deeply"),
        ("let f = || 1; loop { let g = f; let h = f; f = || [g, h]; }", "too large"),
        ("let f = || 1; loop { f = f.curry(f) }", "`curry`"),
        ("let f = || 1; loop { f = curry(f, f) }", "`curry`"),
        ("let f = 0; f = || f; f.to_string(); #{}", "closure"),
        // Built from its head, so that no deep value is ever read.
        (
            "let v = 0; let head = || v; let set = |to| v = to; for i in 0..24000 { let w = 0; set.call(|| w); set = |to| w = to; } #{}",
            "overran",
        ),
        ("let a = []; loop { a = [a] }", "too deeply"),
        ("let m = #{}; loop { m = #{m: m} }", "too deeply"),
        ("let a = [0]; loop { a[0] = a }", "too deeply"),
        ("let a = [0]; loop { a = [a, a] }", "too large"),
        ("fn twice() { this += this } let a = [0]; loop { a.twice() }", "too large"),
        ("let a = []; a.pad(1 << 40, 0)", "too large"),
        ("let a = []; pad(a, 100000, tasks)", "too large"),
        (r#"let s = ""; s.pad(1 << 40, "a")"#, "too large"),
        ("blob(1 << 40)", "too large"),
        (r#"[1 << 40].map("blob")"#, "does not define"),
        (r#"[1 << 40].map(Fn("blob"))"#, "does not define"),
        (&format!(r#"{LONG} s.replace("a", s)"#), "too large"),
        (&format!(r#"{LONG} s.replace("", s)"#), "too large"),
        (&format!("{LONG} let all = []; loop {{ all.push(s + 1) }}"), "budget of work"),
        (&format!(r#"{LONG} loop {{ s.contains("b") }}"#), "budget of work"),
        (&format!("{LONG} let t = \"\"; loop {{ t += s }}"), "too large"),
        (r#"let s = "\""; loop { s = s.to_debug() }"#, "too large"),
        ("let a = []; a.pad(200000, 0); loop { try { let b = a } catch {} }", "budget of work"),
        ("let a = []; a.pad(100000, 0); a.drain(|x| true)", "budget of work"),
        ("fn deep(n) { [[[[[[[[ deep(n + 1) ]]]]]]]] } deep(0)", "Stack overflow"),
        ("fn deep(n) { [n].map(|n| deep(n)) } deep(0)", "Stack overflow"),
        ("fn metered_copy(x) { x } #{}", "reserved"),
        (&"(".repeat(100_000), "Syntax error"),
        (&"1+".repeat(100_000), "Syntax error"),
    ] {
        let (cluster, shown) = (run_script(source, 3), &source[..source.len().min(200)]);
        let failure = cluster.script_failure().unwrap_or_else(|| panic!("{shown} did not fail"));
        assert!(failure.contains(cause), "{shown}: {failure}");
        assert_eq!(cluster.desired("p/std"), 3, "{shown}");
    }
}

#[test]
fn metering_changes_no_script_s_result() {
    for body in [
        "let a = [1]; push(a, 2); a.push(4); a.reduce(|sum, x| sum + x, 0)",
        "let m = #{a: [[0, 1]]}; let i = [0]; m.a[i[0]].push(6); m.a[0][1] += m[\"a\"][i[0]][2]; m.a[0][1]",
        "let n = 0; let add = |x| n += x; for x in [3, 4] { add.call(x) } n",
        "let o = #{n: 3, add: |x| this.n += x}; o.add(4); o.n",
        "fn grow(x) { this += x } let n = 3; n.grow(4); n",
        "fn big(x) { x > 2 } [1, 7].filter(big)[0] * [3].filter(Fn(\"big\")).len()",
        "fn len(x) { x.len() + 5 } len([1, 2])",
        "const A = [7, 8]; if 7 in A && \"k\" !in #{} && 3 in 0..5 { A.get(0) } else { 0 }",
        "let s = `a${1 + 1}`; s += \"b\"; s.replace(\"b\", \"ccccc\"); s.len()",
        "let x = 2; switch x { 1 => 0, 2 if x > 1 => 7, _ => 0 }",
        "let n = 0; try { throw 7 } catch (e) { n = e } n",
        "let n = 0; while n < 3 { n += 1 } do { n += 1 } until n == 7; n",
        "let a = [9, 7, 8]; a.sort(|x, y| x - y); print(a); a?.get(0) ?? 0",
        "max(min(9, 7), abs(-1)).to_float().round().to_int()",
        "let n = 0; for i in 0..20000 { n = i } n - 19992",
    ] {
        let (functions, body) =
            body.split_at(if body.starts_with("fn") { body.find('}').unwrap() + 1 } else { 0 });
        let cluster = run_script(&format!("{functions} let count = {{ {body} }}; #{{std: count}}"), 1);
        assert_eq!((cluster.script_failure(), cluster.desired("p/std")), (None, 7), "{body}");
    }
}

#[test]
fn a_script_may_go_through_thousands_of_tasks_one_by_one() {
    let source = "let out = []; let seen = #{};
        for at in 0..tasks.len() { if tasks[at].task !in seen { seen[tasks[at].task] = true; out.push(tasks[at]); } }
        #{std: out.filter(|task| task.count > 0).len()}";
    let cluster = run_script(source, 2000);
    assert_eq!((cluster.script_failure(), cluster.desired("p/std")), (None, 2000));
}

#[test]
fn check_refuses_a_script_that_does_not_parse() {
    let policy = |source| pool_policy(&json!({"pool": "p", "evaluator": {"script": source}})).to_string();
    let run = evenkeel(&["check", "-"], policy("pack(tasks);\nlet = 3"));
    assert_eq!(run.code, 2);
    assert_has(&run.stderr, &["evaluator.script", "Syntax error", "line 2"]);
    assert_eq!(evenkeel(&["check", "-"], policy("pack(tasks)")).code, 0);
    let policy = pool_policy(&json!({"pool": "p", "scale_in": {"script": "let = 3"}})).to_string();
    assert_has(&evenkeel(&["check", "-"], policy).stderr, &["scale_in.script", "Syntax error"]);
}

#[test]
fn a_pool_whose_decision_panics_is_set_aside_until_its_policy_is_replaced() {
    let fussy = |shortfall: &Shortfall| -> Result<NodeCounts, String> {
        assert!(shortfall.groups().all(|(group, _)| group.max.0 < 100), "too many nodes");
        Ok(shortfall.pack(shortfall.tasks()))
    };
    let engine = || {
        let plugins = Plugins { evaluator: Some(Arc::new(fussy)), order: None };
        Engine::new().with_plugins("p".parse().unwrap(), plugins)
    };
    let mut cluster = Cluster::new(engine(), &json!({}));
    cluster.add_service("web", &json!({}));
    cluster.task("t", 1000, None);
    cluster.publish("metric.web.load", &json!(5));
    cluster.run_to(10);
    assert_eq!((cluster.desired("web"), cluster.hold("p")), (5, Some(Code::SetAside)));
    for target in ["p", "p/std"] {
        assert_has(&cluster.engine.explain(target, cluster.now).unwrap().reason.text, &["too many nodes"]);
    }

    // It is tried again every five minutes, and not at each event or restart.
    cluster.engine = engine();
    cluster.log.iter().for_each(|record| cluster.engine.apply(record));
    cluster.task("u", 1000, None);
    cluster.run_to(400);
    let times = cluster.log.iter().filter_map(|record| match record {
        Record::Decision { time, decision: Decision::Held(held), .. } => {
            (held.reason.code == Code::SetAside).then_some(*time)
        }
        _ => None,
    });
    assert_eq!(times.collect::<Vec<_>>(), [at(0), at(300)]);

    cluster.publish("policy.p", &json!({"groups": [{"name": "std", "resources": {"cpu": 4000}, "max": 9}]}));
    cluster.run_to(400);
    assert_eq!(cluster.desired("p/std"), 1);
    assert_ne!(cluster.hold("p"), Some(Code::SetAside));
}

#[test]
fn services_are_commanded_while_a_plan_is_made_and_their_nodes_follow() {
    let mut cluster = Cluster::with_planner(0);
    cluster.add_service("web", &json!({"pool": "p", "resources": {"cpu": 2000}}));
    let first = cluster.start_plan();
    cluster.publish("metric.web.load", &json!(6));
    cluster.run_to(1);
    assert_eq!((cluster.desired("web"), cluster.desired("p/std")), (6, 0));
    cluster.end_plan(first.run());
    assert_eq!(
        cluster.commands("p/std").iter().map(|sent| (sent.to, sent.time)).collect::<Vec<_>>(),
        [(1, at(1))]
    );

    // The cooldown runs from when the command was logged.
    cluster.run_to(5);
    cluster.plan();
    assert_eq!(cluster.desired("p/std"), 1);
    cluster.run_to(6);
    cluster.plan();
    assert_eq!(cluster.desired("p/std"), 3);
    cluster.assert_export_reproduces();
}

/// A pool whose next plan removes n2.
fn about_to_scale_in() -> Cluster {
    let mut cluster = Cluster::with_planner(2);
    cluster.add_service("web", &json!({"pool": "p", "resources": {"cpu": 100}}));
    cluster.task("a", 3000, Some("n1"));
    cluster.plan();
    cluster.now = at(300);
    cluster
}

#[test]
fn a_stale_plan_destroys_nothing() {
    type Change = fn(&mut Cluster);
    let changes: [(&str, Change); 10] = [
        ("a task moves to the node", |it| it.task("a", 3000, Some("n2"))),
        ("a task waits", |it| it.task("b", 3000, None)),
        ("a task takes the room", |it| it.task("b", 1000, Some("n1"))),
        ("a service grows", |it| it.publish("metric.web.load", &json!(30))),
        ("the other node goes", |it| it.publish("node.p", &json!({"node": "n1", "state": "draining"}))),
        ("it is protected", |it| {
            it.publish("node.p", &json!({"node": "n2", "state": "ready", "protected": true}))
        }),
        ("a pause", |it| it.publish("override._all", &json!({"pause": true}))),
        ("an override", |it| it.publish("override.p/std", &json!({"min": 2}))),
        ("a new policy", |it| {
            it.publish("policy.p", &pool_policy(&json!({"mode": "up_only", "evaluator": {"script": "#{}"}})))
        }),
        ("lost input", |it| it.engine.mark(ClusterEvent::Gap { cause: "lost".into() }, it.now, &mut it.log)),
    ];
    for (what, change) in changes {
        let mut cluster = about_to_scale_in();
        let job = cluster.start_plan();
        change(&mut cluster);
        cluster.end_plan(job.run());
        assert_eq!(cluster.commands("p/std"), [] as [&Command; 0], "{what}");
        assert_eq!(cluster.engine.take_due_plans().len(), 1, "{what}");
        cluster.assert_export_reproduces();
    }
}

#[test]
fn a_stale_plan_evicts_no_task_whose_place_has_gone_although_demand_has_not_grown() {
    fn run(cluster: &mut Cluster, name: &str, cpu: u32, node: Option<&str>, more: &Value) {
        let state = if node.is_some() { "running" } else { "pending" };
        let mut task =
            json!({"task": name, "state": state, "pool": "p", "node": node, "resources": {"cpu": cpu}});
        task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        cluster.publish("task.app", &task);
    }
    type Change = fn(&mut Cluster);
    let changes: [(&str, Change, bool); 6] = [
        ("nothing", |_| {}, true),
        ("a task shrinks", |it| it.task("c", 100, Some("n2")), true),
        ("the room is split", |it| it.task("c", 1000, Some("n1")), false),
        ("a daemon takes the room", |it| run(it, "d", 1000, Some("n1"), &json!({"daemon": true})), false),
        ("a rule keeps it off", |it| run(it, "a", 2000, Some("n1"), &json!({"spread": true})), false),
        ("a task is refused", |it| run(it, "w", 1, None, &json!({"unschedulable": "no"})), false),
    ];
    for (what, change, stands) in changes {
        let mut cluster = Cluster::with_planner(3);
        for (task, cpu, node) in [("a", 2000, "n1"), ("b", 2900, "n2"), ("c", 1000, "n2")] {
            run(&mut cluster, task, cpu, Some(node), &json!({}));
        }
        run(&mut cluster, "evicted", 1500, Some("n3"), &json!({"spread": true}));
        cluster.plan();
        cluster.now = at(300);
        cluster.task("w", 1, None);
        let job = cluster.start_plan();
        change(&mut cluster);
        cluster.end_plan(job.run());
        assert_eq!(cluster.commands("p/std").len(), usize::from(stands), "{what}");
        cluster.assert_export_reproduces();
    }
}

#[test]
fn a_stale_plan_starts_no_replacement() {
    for is_protected in [false, true] {
        let group =
            |name, cpu, cost| json!({"name": name, "resources": {"cpu": cpu}, "cost": cost, "max": 9});
        let groups = [group("std", 16_000, 8), group("small", 2000, 1)];
        let policy = json!({"groups": groups, "scale_in": {"script": "nodes.map(|node| node.name)"}});
        let mut cluster = Cluster::new(Engine::new(), &policy);
        let node =
            |is_protected| json!({"node": "n1", "group": "std", "state": "ready", "protected": is_protected});
        cluster.publish("node.p", &node(false));
        cluster.task("a", 1000, Some("n1"));
        cluster.run_to(3599);
        cluster.engine.mark(ClusterEvent::PlannerStarted {}, cluster.now, &mut cluster.log);
        cluster.now = at(3600);
        let job = cluster.start_plan();
        cluster.publish("node.p", &node(is_protected));
        cluster.end_plan(job.run());
        assert_eq!(cluster.desired("p/small"), u32::from(!is_protected));
        cluster.assert_export_reproduces();
    }
}

#[test]
fn a_scale_in_stands_through_changes_that_do_not_speak_against_it() {
    let mut cluster = about_to_scale_in();
    let job = cluster.start_plan();
    cluster.publish("task.app", &json!({"task": "a", "state": "stopped"}));
    cluster.task("b", 2000, Some("n1"));
    cluster.publish("node.p", &json!({"node": "n2", "state": "ready"}));
    cluster.end_plan(job.run());
    let command = cluster.commands("p/std")[0];
    assert_eq!((command.direction, &command.remove), (Direction::Down, &vec!["n2".parse().unwrap()]));
    cluster.assert_export_reproduces();
}

#[test]
fn a_backlog_runs_no_script_and_does_not_count_towards_a_scale_in() {
    let mut cluster = about_to_scale_in();
    cluster.publish("policy.p", &pool_policy(&script("throw 1")));
    for (second, state) in [(310, "pending"), (330, "stopped"), (340, "stopped")] {
        cluster.now = at(second);
        cluster
            .publish("task.app", &json!({"task": "b", "state": state, "pool": "p", "resources": {"cpu": 9}}));
    }
    cluster.publish("policy.p", &pool_policy(&script("pack(tasks)")));
    cluster.plan();
    assert_eq!((cluster.script_failure(), cluster.desired("p/std")), (None, 2));
    cluster.now = at(640);
    cluster.plan();
    assert_eq!(cluster.desired("p/std"), 1);
    cluster.assert_export_reproduces();
}

#[test]
fn a_pool_of_many_services_is_shared_out_in_its_plan_and_none_outgrows_its_share() {
    let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 50}]);
    let mut cluster = Cluster::new(Engine::new(), &json!({"groups": groups}));
    cluster.engine.mark(ClusterEvent::PlannerStarted {}, at(0), &mut cluster.log);
    let declared =
        json!({"pool": "p", "resources": {"cpu": 1000}, "down": {"debounce": "0s", "cooldown": "0s"}});
    (0..150).for_each(|service| cluster.add_service(&format!("s{service}"), &declared));
    cluster.publish("metric.s0.load", &json!(500));
    cluster.run_to(1);
    assert_eq!(cluster.desired("s0"), 51, "a scale-out is limited with no wait for a plan");

    cluster.publish("policy.s1", &Value::Null);
    cluster.run_to(2);
    assert_eq!(cluster.desired("s0"), 51);
    cluster.plan();
    assert_eq!(cluster.desired("s0"), 52);
    cluster.assert_export_reproduces();
}

#[test]
fn a_claim_that_outgrows_a_pool_s_slack_is_cut_at_once() {
    let groups = json!([{"name": "std", "resources": {"cpu": 4000}, "max": 50}]);
    let mut cluster = Cluster::new(Engine::new(), &json!({"groups": groups}));
    cluster.add_service("web", &json!({"pool": "p", "resources": {"cpu": 1000}}));
    for (second, load, desired) in [(1, 10, 10), (2, 90, 90), (3, 150, 150), (4, 500, 200)] {
        cluster.publish("metric.web.load", &json!(load));
        cluster.run_to(second);
        assert_eq!(cluster.desired("web"), desired);
    }
}
