//! Judges single plans from outside. The checker knows only the input and the commands, and
//! searches exhaustively for a placement that bears the plan out.

use std::collections::BTreeMap;

use evenkeel::core::record::{Command, Direction};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::histories::{Disturbance, Move, commands, play, seeded};

#[derive(Clone, Debug)]
struct Group {
    size: [u32; 2],
    zone: &'static str,
    cost: u32,
}

#[derive(Clone, Debug)]
struct Task {
    size: [u32; 2],
    zone: Option<&'static str>,
    /// All such tasks belong to one target.
    spread: bool,
    movable: bool,
}

#[derive(Clone, Debug)]
struct Node {
    name: String,
    group: usize,
    tasks: Vec<Task>,
}

#[derive(Clone, Debug)]
struct Pool {
    groups: Vec<Group>,
    nodes: Vec<Node>,
    pending: Vec<Task>,
    order: Value,
    /// In percent.
    utilization: u32,
}

impl Pool {
    fn accepts(&self, node: &Node, task: &Task) -> bool {
        let group = &self.groups[node.group];
        let used = |at: usize| node.tasks.iter().map(|held| held.size[at]).sum::<u32>();
        (0..2).all(|at| used(at) + task.size[at] <= group.size[at])
            && task.zone.is_none_or(|zone| zone == group.zone)
            && !(task.spread && node.tasks.iter().any(|held| held.spread))
    }

    fn empty_node(group: usize) -> Node {
        Node { name: String::new(), group, tasks: Vec::new() }
    }

    fn placeable(&self) -> Vec<Task> {
        let fits =
            |task: &&Task| (0..self.groups.len()).any(|group| self.accepts(&Self::empty_node(group), task));
        self.pending.iter().filter(fits).cloned().collect()
    }

    fn can_place(&self, tasks: &[Task], nodes: &mut [Node]) -> bool {
        let Some((task, rest)) = tasks.split_first() else { return true };
        (0..nodes.len()).any(|at| {
            let is_like = |other: &Node| other.group == nodes[at].group && other.tasks.is_empty();
            if !self.accepts(&nodes[at], task)
                || nodes[at].tasks.is_empty() && nodes[..at].iter().any(is_like)
            {
                return false;
            }
            nodes[at].tasks.push(task.clone());
            let placed = self.can_place(rest, nodes);
            nodes[at].tasks.pop();
            placed
        })
    }

    /// The least cost of new nodes that hold `tasks`, if that is below `below`.
    fn least_cost(&self, tasks: &[Task], nodes: &mut Vec<Node>, below: u32) -> Option<u32> {
        let Some((task, rest)) = tasks.split_first() else { return (below > 0).then_some(0) };
        let (mut best, known) = (None, nodes.len());
        for at in 0..known + self.groups.len() {
            let cost = at.checked_sub(known).map_or(0, |group| self.groups[group].cost);
            nodes.extend(at.checked_sub(known).map(Self::empty_node));
            let at = at.min(known);
            if cost < best.unwrap_or(below) && self.accepts(&nodes[at], task) {
                nodes[at].tasks.push(task.clone());
                best = self
                    .least_cost(rest, nodes, best.unwrap_or(below) - cost)
                    .map(|rest| rest + cost)
                    .or(best);
                nodes[at].tasks.pop();
            }
            nodes.truncate(known);
        }
        best
    }

    fn is_within_utilization(&self, nodes: &[Node]) -> bool {
        let tasks: Vec<Task> =
            self.nodes.iter().flat_map(|node| node.tasks.clone()).chain(self.placeable()).collect();
        (0..2).all(|at| {
            let capacity: u32 = nodes.iter().map(|node| self.groups[node.group].size[at]).sum();
            100 * tasks.iter().map(|task| task.size[at]).sum::<u32>() <= self.utilization * capacity
        })
    }

    /// All its commands, with none of them answered.
    fn commands(&self) -> Vec<Command> {
        let resources = |size: [u32; 2]| json!({"cpu": size[0] * 100, "memory": size[1] * 64});
        let groups = self.groups.iter().enumerate().map(|(at, group)| {
            json!({"name": format!("g{at}"), "resources": resources(group.size), "labels": {"zone": group.zone}, "cost": group.cost, "max": 99})
        });
        let policy = json!({
            "groups": groups.collect::<Value>(), "order": self.order, "utilization": f64::from(self.utilization) / 100.0,
            "down": {"step": "100%"},
        });
        let running =
            self.nodes.iter().flat_map(|node| node.tasks.iter().map(|task| (task, Some(&node.name))));
        let tasks = running.chain(self.pending.iter().map(|task| (task, None))).enumerate().map(|(at, (task, node))| {
            json!({
                "target": if task.spread { "quorum" } else { "app" }, "task": at, "node": node,
                "state": if node.is_some() { "running" } else { "pending" }, "resources": resources(task.size),
                "requires": task.zone.map(|zone| json!({"zone": zone})), "spread": task.spread, "movable": task.movable,
            })
        });
        let nodes = self
            .nodes
            .iter()
            .map(|node| json!({"node": node.name, "group": format!("g{}", node.group), "state": "ready"}));
        let inventory = json!({"tasks": tasks.collect::<Value>(), "nodes": nodes.collect::<Value>()});
        let moves =
            [Move::Publish("policy.p".into(), policy), Move::Publish("inventory.p".into(), inventory)];
        commands(&play(&moves, Disturbance::None, |_, _, _| {}))
    }

    /// The nodes once `commands` are carried out, and the tasks that have then lost theirs.
    fn after(&self, commands: &[Command]) -> (Vec<Node>, Vec<Task>) {
        let is_removed = |node: &Node| {
            commands.iter().flat_map(|command| &command.remove).any(|name| **name == *node.name)
        };
        let (removed, mut nodes): (Vec<Node>, Vec<Node>) = self.nodes.iter().cloned().partition(is_removed);
        let counts: BTreeMap<usize, u32> =
            commands.iter().map(|command| (group_of(command), command.to)).collect();
        for (group, count) in counts {
            let there = nodes.iter().filter(|node| node.group == group).count();
            assert!(there <= count as usize, "a scale-in names all the nodes that go");
            nodes.extend((there..count as usize).map(|_| Self::empty_node(group)));
        }
        (nodes, removed.into_iter().flat_map(|node| node.tasks).collect())
    }
}

fn group_of(command: &Command) -> usize {
    command.target.trim_start_matches("p/g").parse().unwrap()
}

fn task() -> impl Strategy<Value = Task> {
    let zone = select(vec![None, None, None, None, Some("a"), Some("b")]);
    ([1..=9_u32, 1..=9], zone, prop::bool::weighted(0.15), prop::bool::weighted(0.9))
        .prop_map(|(size, zone, spread, movable)| Task { size, zone, spread, movable })
}

fn pool(most_nodes: usize, most_pending: usize, utilizations: Vec<u32>) -> impl Strategy<Value = Pool> {
    let group = ([8..=24_u32, 8..=24], select(vec!["a", "b"]), 1..=9_u32)
        .prop_map(|(size, zone, cost)| Group { size, zone, cost });
    let orders = json!(["tightest", "first", "last_match", "after_last_match", {"priority": "zone"}]);
    let nodes = vec((0..3_usize, vec(task(), 0..3)), 0..=most_nodes);
    (
        vec(group, 1..=3),
        nodes,
        vec(task(), 0..=most_pending),
        select(orders.as_array().unwrap().clone()),
        select(utilizations),
    )
        .prop_map(|(groups, nodes, pending, order, utilization)| {
            let mut pool = Pool { groups, nodes: Vec::new(), pending, order, utilization };
            for (at, (group, tasks)) in nodes.into_iter().enumerate() {
                let mut node = Node { name: format!("n{at}"), ..Pool::empty_node(group % pool.groups.len()) };
                for task in tasks {
                    node.tasks.extend(pool.accepts(&node, &task).then_some(task));
                }
                pool.nodes.push(node);
            }
            pool
        })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn what_is_left_holds_every_task_within_its_constraints(pool in pool(6, 6, vec![100, 100, 70])) {
        let (mut nodes, displaced) = pool.after(&pool.commands());
        prop_assert!(displaced.iter().all(|task| task.movable));
        prop_assert!(pool.is_within_utilization(&nodes));
        prop_assert!(pool.can_place(&[displaced, pool.placeable()].concat(), &mut nodes));
    }

    #[test]
    fn nothing_is_ordered_twice_or_ordered_back(pool in pool(6, 12, vec![100, 100, 70])) {
        let commands = pool.commands();
        let first = commands.iter().map(|command| command.time).min();
        prop_assert!(commands.iter().all(|command| command.direction == Direction::Down || Some(command.time) == first), "{commands:#?}");
    }

    #[test]
    fn no_empty_node_stays_without_a_reason(pool in pool(6, 0, vec![100])) {
        let (nodes, displaced) = pool.after(&pool.commands());
        prop_assert!(nodes.iter().filter(|node| node.tasks.is_empty()).count() <= displaced.len());
    }

    #[test]
    fn a_few_tasks_get_the_cheapest_nodes_there_are(pool in pool(0, 7, vec![100])) {
        let cost = pool.commands().iter().map(|command| command.to * pool.groups[group_of(command)].cost).sum();
        prop_assert_eq!(pool.least_cost(&pool.placeable(), &mut Vec::new(), cost), None, "it paid {}", cost);
    }
}
