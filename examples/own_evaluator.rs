//! Embeds the core with an evaluator and an order of its own.
//!
//!     cargo run --example own_evaluator

use std::sync::Arc;

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::pool::{Evaluator, Need, NodeCounts, Nodes, Order, Plugins, Shortfall};
use evenkeel::core::record::Record;
use evenkeel::core::time::Timestamp;
use serde_json::json;

/// Packs as usual, and rounds each order up to whole racks.
struct WholeRacks {
    nodes_per_rack: u32,
}

impl Evaluator for WholeRacks {
    fn evaluate(&self, shortfall: &Shortfall) -> Result<NodeCounts, String> {
        let packed = shortfall.pack(shortfall.tasks());
        Ok(packed
            .into_iter()
            .map(|(group, nodes)| (group, nodes.next_multiple_of(self.nodes_per_rack)))
            .collect())
    }
}

/// Tries only the nodes that are set aside for the task's target, or for nobody.
#[derive(Default)]
struct OwnNodesFirst {
    /// Last to be tried first.
    left: Vec<usize>,
}

impl Order for OwnNodesFirst {
    fn reset(&mut self, need: &Need, nodes: &Nodes) {
        let owner = |node: &usize| nodes.label(*node, "owner").map(|owner| owner.as_str());
        let shared = (0..nodes.len()).filter(|node| owner(node).is_none());
        let own = (0..nodes.len()).filter(|node| owner(node) == Some(&need.example.target));
        self.left = shared.chain(own).collect();
    }

    fn next(&mut self, _: &Need, _: &Nodes) -> Option<usize> {
        self.left.pop()
    }
}

fn main() -> Result<(), String> {
    let plugins = Plugins {
        evaluator: Some(Arc::new(WholeRacks { nodes_per_rack: 4 })),
        order: Some(Arc::new(|| Box::new(OwnNodesFirst::default()))),
    };
    let mut engine = Engine::new().with_plugins("lab".parse()?, plugins);

    let (now, mut log) = ("2027-01-04T09:00:00Z".parse::<Timestamp>()?, Vec::new());
    let messages = [
        ("policy.lab", json!({"groups": [{"name": "blade", "resources": {"cpu": 8000}, "max": 40}]})),
        (
            "node.lab",
            json!({"node": "b1", "group": "blade", "state": "ready", "labels": {"owner": "render"}}),
        ),
        (
            "task.render",
            json!({"task": "r1", "state": "running", "pool": "lab", "node": "b1", "resources": {"cpu": 1000}}),
        ),
        ("task.build", json!({"task": "c1", "state": "pending", "pool": "lab", "resources": {"cpu": 2000}})),
    ];
    for (subject, data) in messages {
        engine.ingest(Message::new(subject, data.to_string(), now), &mut log);
    }
    engine.decide(now, &mut log);

    // b1 has room, but is not for builds. So one node is short, and a rack is ordered.
    for command in log.iter().filter_map(Record::command) {
        println!("{}: {} to {}, {}", command.target, command.from, command.to, command.reason.text);
    }
    Ok(())
}
