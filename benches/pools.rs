//! Times a pool's decisions at two sizes, ten times apart, with like tasks, with no two alike, with
//! constraints, and with many groups.
//! Times are CPU time, so that a busy machine changes little.
//!
//!     cargo bench --bench pools [-- [NODES] [CASE]]

use std::time::Duration;

use cpu_time::ThreadTime;
use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::Record;
use evenkeel::core::time::{Span, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// The one that the binary uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNNING_PER_NODE: usize = 30;
const PENDING_PER_NODE: usize = 2;
const TARGETS: usize = 1000;
/// With constraints the targets grow in number with the pool, and not in size.
const NODES_PER_TARGET: usize = 5;
/// Single changes that are timed, one a second.
const CHANGES: usize = 60;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// Sizes are multiples of this, so that 1 makes nearly every task unlike the others.
    grain: u64,
    variant: Variant,
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Plain,
    Durations,
    /// Three zones, and a third of the targets with spread, anti-affinity or affinity.
    Constraints,
    /// The same with 60 targets, each of which has a task on about half the nodes.
    LargeTargets,
    /// Each node has a label of its own, and one pending task that requires it.
    OwnLabels,
    /// A group for every 50 nodes that the others have, a pending task for every 10, and no node.
    ManyGroups,
}

const CASES: [Case; 8] = [
    Case { name: "64 sizes", grain: 250, variant: Variant::Plain },
    Case { name: "no two alike", grain: 1, variant: Variant::Plain },
    Case { name: "with durations", grain: 250, variant: Variant::Durations },
    Case { name: "constraints", grain: 250, variant: Variant::Constraints },
    Case { name: "constraints, unlike", grain: 1, variant: Variant::Constraints },
    Case { name: "large targets", grain: 1, variant: Variant::LargeTargets },
    Case { name: "own labels", grain: 1, variant: Variant::OwnLabels },
    Case { name: "many groups", grain: 1, variant: Variant::ManyGroups },
];
const ZONES: [&str; 3] = ["a", "b", "c"];
const HOSTNAME: &str = "kubernetes.io/hostname";

fn constraints(target: usize) -> Value {
    let term = |key: &str, app: usize| json!({"topology_key": key, "selector": [{"key": "app", "operator": "In", "values": [app]}]});
    let mut constraints = json!({"namespace": format!("team-{}", target / 20), "labels": {"app": target}});
    match target % 12 {
        1 => constraints["topology_spread"] = json!([term("zone", target)]),
        4 => constraints["topology_spread"] = json!([term("zone", target), term(HOSTNAME, target)]),
        7 => constraints["anti_affinity"] = json!([term(HOSTNAME, target)]),
        10 => constraints["affinity"] = json!([term("zone", target - 1)]),
        _ => {}
    }
    constraints
}

struct Bench {
    case: Case,
    nodes: usize,
    targets: usize,
    engine: Engine,
    log: Vec<Record>,
    now: Timestamp,
    random: StdRng,
}

impl Bench {
    fn publish(&mut self, subject: String, data: &Value) {
        self.engine.ingest(Message::new(subject, data.to_string(), self.now), &mut self.log);
        assert!(!matches!(self.log.pop(), Some(Record::Rejected(_))), "{data} was rejected");
    }

    /// A running task takes up to a thirtieth of a node, and a pending one up to a quarter.
    fn task(&mut self, number: usize, node: Option<usize>) {
        let (grain, scale) = (self.case.grain, if node.is_some() { 1 } else { 8 });
        let mut amount = |unit: u64| (self.random.random_range(0..2000) / grain + 1) * grain * scale * unit;
        let resources = json!({"cpu": amount(1), "memory": amount(4)});
        let (state, node) =
            (if node.is_some() { "running" } else { "pending" }, node.map(|node| format!("node-{node}")));
        let duration = (self.case.variant == Variant::Durations)
            .then(|| [30, 120, 600, 3600][self.random.random_range(0..4)]);
        let mut task = json!({"task": number, "state": state, "pool": "main", "node": node, "resources": resources, "duration": duration});
        let target = self.target_of(number);
        match self.case.variant {
            Variant::Constraints | Variant::LargeTargets => task["constraints"] = constraints(target),
            Variant::OwnLabels if state == "pending" => {
                task["requires"] = json!({format!("own-{}", number % self.nodes): true})
            }
            Variant::Plain | Variant::Durations | Variant::OwnLabels | Variant::ManyGroups => {}
        }
        self.publish(format!("task.job-{target}"), &task);
    }

    /// With constraints, the tasks on one node are of different targets.
    fn target_of(&self, number: usize) -> usize {
        let shift = if matches!(self.case.variant, Variant::Constraints | Variant::LargeTargets) {
            number / self.nodes
        } else {
            0
        };
        (number + shift) % self.targets
    }

    fn stop(&mut self, number: usize) {
        self.publish(
            format!("task.job-{}", self.target_of(number)),
            &json!({"task": number, "state": "stopped"}),
        );
    }

    fn decide(&mut self) -> Duration {
        let started = ThreadTime::now();
        self.engine.decide(self.now, &mut self.log);
        let took = started.elapsed();
        self.log.clear();
        took
    }

    /// The median and the longest decision after each of a run of changes.
    fn changes(&mut self, mut change: impl FnMut(&mut Self, usize)) -> (Duration, Duration) {
        let mut times: Vec<Duration> = (0..CHANGES)
            .map(|number| {
                self.now = self.now + Span::seconds(1);
                change(self, number);
                self.decide()
            })
            .collect();
        times.sort_unstable();
        (times[CHANGES / 2], times[CHANGES - 1])
    }
}

fn groups(variant: Variant, nodes: usize) -> Vec<Value> {
    let group = |name: String, cores: usize, mib_per_core: usize, cost: f64, labels: Value| {
        let resources = json!({"cpu": cores * 1000, "memory": cores * mib_per_core});
        json!({"name": name, "resources": resources, "labels": labels, "cost": cost, "max": 10 * nodes, "startup": "3m"})
    };
    let sizes = [("large", 48, 46.0), ("medium", 24, 24.0), ("small", 16, 17.0)];
    match variant {
        Variant::Constraints | Variant::LargeTargets => {
            let in_zone = |zone| {
                sizes.map(|(name, cores, cost)| {
                    group(format!("{name}-{zone}"), cores, 4096, cost, json!({"zone": zone}))
                })
            };
            ZONES.into_iter().flat_map(in_zone).collect()
        }
        Variant::ManyGroups => {
            let numbered = (0..nodes / 50).map(|at| {
                let (cores, mib_per_core) = (16 + 4 * (at % 20), 4096 + 1024 * (at / 20));
                let cost = cores as f64 * (0.6 + mib_per_core as f64 / 10_000.0) + (at % 7) as f64;
                group(format!("g{at}"), cores, mib_per_core, cost, json!({}))
            });
            numbered.collect()
        }
        Variant::Plain | Variant::Durations | Variant::OwnLabels => {
            sizes.map(|(name, cores, cost)| group(name.into(), cores, 4096, cost, json!({}))).into()
        }
    }
}

/// The first decision; then, each as median and longest, one more task and steady churn.
fn measure(case: Case, nodes: usize) -> [Duration; 5] {
    let now = Timestamp::from_micros(1_799_053_200_000_000);
    let targets = match case.variant {
        Variant::Constraints => nodes / NODES_PER_TARGET,
        Variant::LargeTargets => 2 * RUNNING_PER_NODE,
        Variant::Plain | Variant::Durations | Variant::OwnLabels | Variant::ManyGroups => TARGETS,
    };
    let mut bench = Bench {
        case,
        nodes,
        targets,
        engine: Engine::new(),
        log: Vec::new(),
        now,
        random: StdRng::seed_from_u64(1),
    };
    bench.publish("policy.main".into(), &json!({"groups": groups(case.variant, nodes)}));
    bench.publish("inventory.main".into(), &json!({"tasks": [], "nodes": []}));
    let (ready, pending) = match case.variant {
        Variant::ManyGroups => (0, nodes / 10),
        Variant::OwnLabels => (nodes, nodes),
        Variant::Plain | Variant::Durations | Variant::Constraints | Variant::LargeTargets => {
            (nodes, nodes * PENDING_PER_NODE)
        }
    };
    for node in 0..ready {
        let name = format!("node-{node}");
        let (group, labels) = match case.variant {
            Variant::Constraints | Variant::LargeTargets => {
                (format!("large-{}", ZONES[node % ZONES.len()]), Some(json!({HOSTNAME: name})))
            }
            Variant::OwnLabels => ("large".into(), Some(json!({format!("own-{node}"): true}))),
            Variant::Plain | Variant::Durations | Variant::ManyGroups => ("large".into(), None),
        };
        bench.publish(
            "node.main".into(),
            &json!({"node": name, "group": group, "state": "ready", "labels": labels}),
        );
    }
    let (running, all) = (ready * RUNNING_PER_NODE, ready * RUNNING_PER_NODE + pending);
    (0..all).for_each(|number| bench.task(number, (number < running).then_some(number % nodes)));
    let first = bench.decide();

    let one_more = bench.changes(|bench, number| bench.task(all + number, None));
    (running..all + CHANGES).for_each(|number| bench.stop(number));
    bench.decide();
    let churn = bench.changes(|bench, number| {
        bench.stop(number);
        bench.task(2 * all + number, Some(number % nodes));
    });
    [first, one_more.0, one_more.1, churn.0, churn.1]
}

fn main() {
    let nodes = std::env::args().skip(1).find_map(|arg| arg.parse().ok()).unwrap_or(5000);
    let row = |label: &str, cells: [String; 5]| {
        println!("{label:36}{}", cells.map(|cell| format!("{cell:>12}")).concat())
    };
    row("", ["first", "one more", "longest", "churn", "longest"].map(String::from));
    let filter =
        std::env::args().skip(1).find(|arg| arg.starts_with(char::is_alphabetic)).unwrap_or_default();
    for case in CASES.into_iter().filter(|case| case.name.contains(&filter)) {
        let sizes = [nodes / 10, nodes].map(|nodes| {
            let times = measure(case, nodes);
            row(
                &format!("{}, {nodes} nodes", case.name),
                times.map(|time| format!("{:.2} ms", time.as_secs_f64() * 1e3)),
            );
            times
        });
        row(
            "  ratio",
            std::array::from_fn(|at| format!("{:.1}", sizes[1][at].div_duration_f64(sizes[0][at]))),
        );
    }
}
