//! Times a pool's decisions at two sizes, ten times apart, with like tasks and with no two alike.
//! Times are CPU time, so that a busy machine changes little.
//!
//!     cargo bench --bench pools [-- NODES]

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
/// Single changes that are timed, one a second.
const CHANGES: usize = 60;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// Sizes are multiples of this, so that 1 makes nearly every task unlike the others.
    grain: u64,
    has_durations: bool,
}

const CASES: [Case; 3] = [
    Case { name: "64 sizes", grain: 250, has_durations: false },
    Case { name: "no two alike", grain: 1, has_durations: false },
    Case { name: "with durations", grain: 250, has_durations: true },
];

struct Bench {
    case: Case,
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
        let duration = self.case.has_durations.then(|| [30, 120, 600, 3600][self.random.random_range(0..4)]);
        let task = json!({"task": number, "state": state, "pool": "main", "node": node, "resources": resources, "duration": duration});
        self.publish(format!("task.job-{}", number % TARGETS), &task);
    }

    fn stop(&mut self, number: usize) {
        self.publish(format!("task.job-{}", number % TARGETS), &json!({"task": number, "state": "stopped"}));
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

/// The first decision; then, each as median and longest, one more task and steady churn.
fn measure(case: Case, nodes: usize) -> [Duration; 5] {
    let now = Timestamp::from_micros(1_799_053_200_000_000);
    let mut bench =
        Bench { case, engine: Engine::new(), log: Vec::new(), now, random: StdRng::seed_from_u64(1) };
    let group = |name: &str, cores: u32, cost: f64| json!({"name": name, "resources": {"cpu": cores * 1000, "memory": cores * 4096}, "cost": cost, "max": 10 * nodes, "startup": "3m"});
    let groups = [group("large", 48, 46.0), group("medium", 24, 24.0), group("small", 16, 17.0)];
    bench.publish("policy.main".into(), &json!({"groups": groups}));
    bench.publish("inventory.main".into(), &json!({"tasks": [], "nodes": []}));
    for node in 0..nodes {
        bench.publish(
            "node.main".into(),
            &json!({"node": format!("node-{node}"), "group": "large", "state": "ready"}),
        );
    }
    let (running, all) = (nodes * RUNNING_PER_NODE, nodes * (RUNNING_PER_NODE + PENDING_PER_NODE));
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
        println!("{label:32}{}", cells.map(|cell| format!("{cell:>12}")).concat())
    };
    row("", ["first", "one more", "longest", "churn", "longest"].map(String::from));
    for case in CASES {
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
