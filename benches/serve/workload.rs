//! Seeded traffic: real policies, uneven targets and mixed events.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use serde_json::{Value, json};

/// A subject without its prefix, and a payload.
pub type Event = (String, String);

pub const TASKS: usize = 10;
const SOURCES: usize = 2;

pub fn name(target: usize) -> String {
    format!("service-{target}")
}

/// Each wants [`TASKS`] tasks at a load of 40.
fn policy(target: usize) -> Value {
    let check = match target % 4 {
        0 => json!({"total": {"metric": "connections", "per_task": 4}}),
        1 => json!({"average": {"metric": "connections", "target": 40}}),
        2 => json!({"queue": {"metric": "connections", "per_task": 4}}),
        _ => json!({"total": {"metric": "connections", "per_task": 4, "window": "1m", "over": "mean"}}),
    };
    json!({"min": 2, "max": 200, "checks": [check]})
}

/// A target's policy, its count and its running tasks.
pub fn introduce(target: usize) -> [Event; 3] {
    let name = name(target);
    let tasks: Vec<Value> =
        (0..TASKS).map(|n| json!({"task": format!("{name}-{n}"), "state": "running"})).collect();
    [
        (format!("scaling.{name}"), json!({"status": "observed", "count": TASKS}).to_string()),
        (format!("inventory.{name}"), json!({ "tasks": tasks }).to_string()),
        (format!("policy.{name}"), policy(target).to_string()),
    ]
}

/// One report of a load that wobbles within what the target's tasks carry.
pub fn steady_sample(target: usize, random: &mut StdRng) -> Event {
    (format!("metric.{}.connections", name(target)), format!("{:.2}", random.random_range(36.5..40.0)))
}

/// Of a hundred events, 90 are samples, 9 are news of tasks that replace one another, and 1 is a
/// count. Targets are drawn by Zipf's law, and one sample in 500 moves its target's load.
pub struct Mixed {
    random: StdRng,
    popularity: Zipf<f64>,
    /// By target: its load, and how many steps of replacing its tasks it has taken.
    targets: Vec<(f64, usize)>,
    /// Whether a new task has a new name, or one of a fixed few.
    pub churns: bool,
}

impl Mixed {
    pub fn new(targets: usize) -> Self {
        let popularity = Zipf::new(targets as f64, 1.0).expect("there are targets");
        Self { random: StdRng::seed_from_u64(1), popularity, targets: vec![(40.0, 0); targets], churns: true }
    }
}

impl Iterator for Mixed {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let target = self.random.sample(self.popularity) as usize - 1;
        let (name, (load, steps)) = (name(target), &mut self.targets[target]);
        Some(match self.random.random_range(0..100) {
            0..90 => {
                if self.random.random_ratio(1, 500) {
                    *load = self.random.random_range(20.0..120.0);
                }
                let value = *load / SOURCES as f64 * self.random.random_range(0.95..1.0);
                let source = self.random.random_range(0..SOURCES);
                (
                    format!("metric.{name}.connections"),
                    format!(r#"{{"value":{value:.2},"source":"proxy-{source}"}}"#),
                )
            }
            90..99 => {
                let (oldest, step) = (*steps / 3, *steps % 3);
                *steps += 1;
                let (task, state) = match (self.churns, step) {
                    (false, _) => (oldest % TASKS, ["stopping", "starting", "running"][step]),
                    (true, 0) => (oldest + TASKS, "starting"),
                    (true, 1) => (oldest + TASKS, "running"),
                    (true, _) => (oldest, "stopped"),
                };
                (format!("task.{name}"), format!(r#"{{"task":"{name}-{task}","state":"{state}"}}"#))
            }
            _ => (format!("scaling.{name}"), format!(r#"{{"status":"observed","count":{TASKS}}}"#)),
        })
    }
}
