//! The demo's batch jobs, and the scheduler that puts them on nodes.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};

const SECONDS_A_JOB: u32 = 25;
const SECONDS_BETWEEN_BURSTS: u32 = 90;
/// Each job takes one of a node's four cores.
const JOBS_A_NODE: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Jobs {
    submitted: u32,
    waiting: VecDeque<u32>,
    running: Vec<Placed>,
}

#[derive(Debug)]
struct Placed {
    job: u32,
    node: String,
    ends: u32,
}

impl Jobs {
    /// The task events of one second.
    pub(crate) fn tick(&mut self, second: u32, nodes: &BTreeSet<String>) -> Vec<Value> {
        let name = |job: u32| format!("report-{job}");
        let over =
            self.running.extract_if(.., |placed| placed.ends <= second || !nodes.contains(&placed.node));
        let mut news: Vec<_> =
            over.map(|placed| json!({"task": name(placed.job), "state": "stopped"})).collect();

        let burst = if second % SECONDS_BETWEEN_BURSTS == 8 { 22 } else { u32::from(second % 15 == 1) };
        for _ in 0..burst {
            self.submitted += 1;
            self.waiting.push_back(self.submitted);
            news.push(json!({
                "task": name(self.submitted), "state": "pending", "pool": "batch",
                "resources": {"cpu": 1000, "memory": 3072}, "duration": SECONDS_A_JOB,
            }));
        }
        for node in nodes {
            let free = JOBS_A_NODE - self.running.iter().filter(|placed| placed.node == *node).count();
            for job in self.waiting.drain(..free.min(self.waiting.len())) {
                self.running.push(Placed { job, node: node.clone(), ends: second + SECONDS_A_JOB });
                news.push(json!({"task": name(job), "state": "running", "node": node}));
            }
        }
        news
    }
}
