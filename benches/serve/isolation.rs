//! From a sample to its command, beside a pool that is as hard to plan as any.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::latency::{BETWEEN_PROBES, Probe, report};
use crate::rig::Rig;
use crate::workload::Event;

const PROBES: usize = 500;
/// The pool changes this often, so that it is never done planning.
const BETWEEN_CHANGES: Duration = Duration::from_millis(100);
const DECLARED_SERVICES: usize = 3000;
const MAX_PAYLOAD: &str = "max_payload: 65536";

const CLOSURE_CHAIN: &str = "let f = || 1; for i in 0..24000 { let g = f; f = || g; } #{}";
const CURRYING: &str = "let f = || 1; loop { f = f.curry(f) }";
const LONG_STRINGS: &str = r#"let s = "a"; for i in 0..15 { s += s } s.replace("a", s); #{}"#;
const ONE_BY_ONE: &str = "let out = []; for t in tasks { out.push(t); } pack(out)";

fn event(subject: &str, data: &Value) -> Event {
    (subject.into(), data.to_string())
}

fn pool(groups: usize, labels: usize, script: Option<&str>) -> Vec<Event> {
    let labels: serde_json::Map<_, _> =
        (0..labels).map(|n| (format!("{n:0>300}"), json!("v".repeat(300)))).collect();
    let group = |n| json!({"name": format!("g{n}"), "resources": {"cpu": 16_000 + 100 * n, "memory": 65_536}, "labels": labels, "max": 20_000});
    let evaluator = script.map_or(json!("lifetime"), |script| json!({ "script": script }));
    vec![
        event(
            "policy.pool",
            &json!({"groups": (0..groups).map(group).collect::<Vec<_>>(), "evaluator": evaluator}),
        ),
        event("inventory.pool", &json!({"nodes": [], "tasks": []})),
    ]
}

fn nodes(count: usize) -> Vec<Event> {
    let node = |n| json!({"node": format!("n{n}"), "group": "g0", "state": "ready", "labels": {"host": format!("n{n}")}});
    (0..count).map(|n| event("node.pool", &node(n))).collect()
}

/// No two have the same size.
fn pending(n: usize, requires: &Value) -> Event {
    let resources = json!({"cpu": 6000 + n % 4999, "memory": 1000 + n});
    let task = json!({"task": format!("t{n}"), "state": "pending", "pool": "pool", "resources": resources, "requires": requires});
    event("task.jobs", &task)
}

fn unlike(count: usize) -> Vec<Event> {
    (0..count).map(|n| pending(n, &json!({}))).collect()
}

fn declared_services() -> Vec<Event> {
    let service = |n: usize| {
        let checks = json!([{"exact": {"metric": "load"}}]);
        let policy = json!({"max": 99, "checks": checks, "pool": "pool", "resources": {"cpu": 100 + n}});
        [
            event(&format!("policy.s{n}"), &policy),
            event(&format!("scaling.s{n}"), &json!({"status": "observed", "count": 1})),
        ]
    };
    (0..DECLARED_SERVICES).flat_map(service).collect()
}

/// Each scale-in names nearly all of its 2,000 pods, which is more than [`MAX_PAYLOAD`] holds.
fn large_service() -> Vec<Event> {
    let pace = json!({"debounce": "0s", "cooldown": "0s"});
    let policy = json!({"max": 2000, "checks": [{"exact": {"metric": "load"}}], "up": pace, "down": pace});
    let pod = |n| event("task.large", &json!({"task": format!("{n:064}"), "state": "running"}));
    (0..2000).map(pod).chain([event("policy.large", &policy)]).collect()
}

/// Gives the pool's `n`th change.
type Change = fn(usize) -> Event;

pub async fn run() -> Result<()> {
    let small_task: Change = |n| {
        event(
            "task.jobs",
            &json!({"task": format!("j{n}"), "state": "pending", "pool": "pool", "resources": {"cpu": 1 + n}}),
        )
    };
    let sample: Change = |n| event(&format!("metric.s{}.load", n % DECLARED_SERVICES), &json!(2 + n % 7));
    let swing: Change = |n| event("metric.large.load", &json!([1, 2000][n / 3 % 2]));
    let own_nodes = (0..5000).map(|n| pending(n, &json!({"host": format!("n{n}")}))).collect();
    let cases = [
        ("no pool", vec![], sample),
        ("a chain of closures", vec![pool(1, 0, Some(CLOSURE_CHAIN))], small_task),
        ("a loop of curry", vec![pool(1, 0, Some(CURRYING))], small_task),
        ("replace on long strings", vec![pool(1, 0, Some(LONG_STRINGS))], small_task),
        ("a script that copies 5,000 tasks", vec![pool(1, 0, Some(ONE_BY_ONE)), unlike(5000)], small_task),
        ("5,000 tasks that each require a node", vec![pool(1, 0, None), nodes(5000), own_nodes], small_task),
        ("100 groups and 500 unlike tasks", vec![pool(100, 0, None), unlike(500)], small_task),
        ("3,000 declared services", vec![pool(1, 0, None), declared_services()], sample),
        ("commands over max_payload", vec![large_service()], swing),
        ("100 long labels and 3,500 nodes", vec![pool(1, 100, None), nodes(3500)], small_task),
        (
            "5,000 nodes and 10,000 unlike tasks",
            vec![pool(1, 0, None), nodes(5000), unlike(10_000)],
            small_task,
        ),
    ];
    for (what, events, change) in cases {
        let is_about_payload = what.ends_with("max_payload");
        let rig = Rig::with_nats_config(if is_about_payload { MAX_PAYLOAD } else { "" }).await?;
        rig.publish(events.concat()).await?;
        let _serve = rig.serve("/leaderz").await?;
        rig.until_committed().await?;
        let (mut probe, mut times) = (Probe::of_serve(&rig).await?, Vec::new());
        let probing = async {
            for _ in 0..PROBES {
                sleep(BETWEEN_PROBES).await;
                times.push(probe.milliseconds().await?);
            }
            anyhow::Ok(())
        };
        let changing = async {
            for n in 0.. {
                rig.publish([change(n)]).await?;
                sleep(BETWEEN_CHANGES).await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            ended = probing => ended?,
            ended = changing => ended?,
        }
        let plans = rig.number("SELECT count(*) FROM evenkeel.events WHERE kind = 'plan.ended'").await?;
        report(&format!("beside {what} ({plans} plans)"), &mut times);
    }
    Ok(())
}
