//! A pool in a closed loop with a cloud and a naive scheduler, which share no code with placement.

use std::collections::BTreeMap;

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::{Command, Record};
use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::histories::{at, seeded};

const TICK: i64 = 30;
const STARTUP: i64 = 90;
/// Time enough to buy for a chain of affinities, and then to remove every spare node.
const SETTLE: i64 = 1800;
const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug)]
struct Group {
    cores: u32,
    zone: usize,
    cost: u32,
    is_tainted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum By {
    Node,
    Zone,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Zone(usize),
    HostPort,
    /// The number is an app's.
    Avoids(usize, By),
    SharesZoneWith(usize),
    Spread(By, usize),
}

#[derive(Clone, Debug)]
struct App {
    cores: u32,
    tolerates: bool,
    rules: Vec<Rule>,
    /// At first, and later.
    replicas: [usize; 2],
}

#[derive(Clone, Debug)]
struct Node {
    group: usize,
    ready_at: i64,
}

struct World {
    groups: Vec<Group>,
    apps: Vec<App>,
    nodes: BTreeMap<usize, Node>,
    /// Each with its app and its node.
    pods: BTreeMap<usize, (usize, Option<usize>)>,
    serial: usize,
    engine: Engine,
    now: i64,
    commands: Vec<Command>,
}

impl App {
    fn constraints(&self, own: usize) -> Value {
        let term = |app: usize, by: By| {
            let key = if by == By::Zone { "zone" } else { HOSTNAME };
            json!({"topology_key": key, "selector": [{"key": "app", "operator": "In", "values": [app]}]})
        };
        let mut lists = BTreeMap::<&str, Vec<Value>>::new();
        for rule in &self.rules {
            let (field, entry) = match *rule {
                Rule::Zone(zone) => (
                    "volumes",
                    json!({"node_affinity": [[{"key": "zone", "operator": "In", "values": [zone]}]]}),
                ),
                Rule::HostPort => ("host_ports", json!(443)),
                Rule::Avoids(app, by) => ("anti_affinity", term(app, by)),
                Rule::SharesZoneWith(app) => ("affinity", term(app, By::Zone)),
                Rule::Spread(by, skew) => {
                    let mut spread = term(own, by);
                    spread["max_skew"] = json!(skew);
                    ("topology_spread", spread)
                }
            };
            lists.entry(field).or_default().push(entry);
        }
        let mut constraints = json!(lists);
        constraints["labels"] = json!({"app": own});
        constraints["tolerations"] = if self.tolerates { json!(["spot"]) } else { json!([]) };
        constraints
    }
}

impl World {
    fn new(groups: Vec<Group>, apps: Vec<App>) -> Self {
        let stated = groups.iter().enumerate().map(|(at, group)| {
            let taints = if group.is_tainted { json!(["spot=true:NoSchedule"]) } else { json!([]) };
            json!({"name": format!("g{at}"), "resources": {"cpu": group.cores * 1000}, "labels": {"zone": group.zone},
                   "taints": taints, "cost": group.cost, "max": 99, "startup": format!("{STARTUP}s")})
        });
        let policy = json!({"groups": stated.collect::<Value>(), "down": {"debounce": "2m", "step": "100%"}});
        let (nodes, pods, commands) = Default::default();
        let mut world =
            Self { groups, apps, nodes, pods, serial: 0, engine: Engine::new(), now: 0, commands };
        world.publish("policy.p", &policy);
        world.publish("inventory.p", &json!({"tasks": [], "nodes": []}));
        world
    }

    fn publish(&mut self, subject: &str, data: &Value) {
        let mut log = Vec::new();
        self.engine.ingest(Message::new(subject, data.to_string(), at(self.now)), &mut log);
        assert!(!log.iter().any(|record| matches!(record, Record::Rejected(_))), "{log:?}");
    }

    fn report_pod(&mut self, pod: usize, state: &str) {
        let (app, node) = self.pods[&pod];
        let event = json!({"task": pod, "state": state, "pool": "p", "node": node, "resources": {"cpu": self.apps[app].cores * 1000},
                           "constraints": self.apps[app].constraints(app)});
        self.publish(&format!("task.app{app}"), &event);
    }

    fn report_node(&mut self, node: usize, state: &str) {
        let group = format!("g{}", self.nodes[&node].group);
        self.publish(
            "node.p",
            &json!({"node": node, "group": group, "state": state, "labels": {HOSTNAME: node}}),
        );
    }

    fn domain(&self, node: usize, by: By) -> usize {
        if by == By::Zone { self.groups[self.nodes[&node].group].zone } else { node }
    }

    /// The apps of the pods in the node's domain.
    fn beside(&self, node: usize, by: By) -> impl Iterator<Item = usize> {
        let is_beside = move |other: usize| self.domain(other, by) == self.domain(node, by);
        self.pods.values().filter(move |(_, on)| on.is_some_and(is_beside)).map(|(app, _)| *app)
    }

    fn admits(&self, node: usize, app: usize) -> bool {
        let (group, own) = (&self.groups[self.nodes[&node].group], &self.apps[app]);
        let count =
            |node: usize, by: By, app: usize| self.beside(node, by).filter(|other| *other == app).count();
        let has = |app: usize, wanted: &dyn Fn(&Rule) -> bool| self.apps[app].rules.iter().any(wanted);
        let holds = |rule: &Rule| match *rule {
            Rule::Zone(zone) => group.zone == zone,
            Rule::HostPort => {
                !self.beside(node, By::Node).any(|other| has(other, &|rule| matches!(rule, Rule::HostPort)))
            }
            Rule::Avoids(other, by) => count(node, by, other) == 0,
            Rule::SharesZoneWith(other) => {
                let is_first = other == app && self.pods.values().all(|(of, on)| *of != app || on.is_none());
                is_first || count(node, By::Zone, other) > 0
            }
            Rule::Spread(by, skew) => {
                let least = self.nodes.keys().map(|other| count(*other, by, app)).min().unwrap();
                count(node, by, app) < least + skew
            }
        };
        let is_avoided = |by: By| {
            self.beside(node, by).any(|other| {
                has(other, &|rule| matches!(*rule, Rule::Avoids(whom, how) if (whom, how) == (app, by)))
            })
        };
        let used: u32 = self.beside(node, By::Node).map(|other| self.apps[other].cores).sum();
        used + own.cores <= group.cores
            && (own.tolerates || !group.is_tainted)
            && own.rules.iter().all(holds)
            && !is_avoided(By::Node)
            && !is_avoided(By::Zone)
    }

    fn place_for(&self, app: usize) -> Option<usize> {
        let ready = self.nodes.iter().filter(|(_, node)| node.ready_at <= self.now);
        ready.map(|(name, _)| *name).find(|node| self.admits(*node, app))
    }

    fn waiting(&self) -> Vec<(usize, usize)> {
        self.pods.iter().filter(|(_, (_, node))| node.is_none()).map(|(pod, (app, _))| (*pod, *app)).collect()
    }

    fn add_pod(&mut self, app: usize) {
        self.serial += 1;
        self.pods.insert(self.serial, (app, None));
        self.report_pod(self.serial, "pending");
    }

    fn stop_pod(&mut self, pod: usize) {
        self.report_pod(pod, "stopped");
        self.pods.remove(&pod);
    }

    fn scale(&mut self, phase: usize) {
        for app in 0..self.apps.len() {
            let (wanted, pods) =
                (self.apps[app].replicas[phase], self.pods.iter().filter(|(_, (of, _))| *of == app));
            let pods = pods.map(|(pod, _)| *pod).collect_vec();
            pods.iter().skip(wanted).for_each(|pod| self.stop_pod(*pod));
            (pods.len()..wanted).for_each(|_| self.add_pod(app));
        }
    }

    fn obey(&mut self, command: &Command) {
        let group: usize = command.target.trim_start_matches("p/g").parse().unwrap();
        for node in command.remove.iter().map(|name| name.parse::<usize>().unwrap()) {
            let evicted =
                self.pods.iter().filter(|(_, (_, on))| *on == Some(node)).map(|(pod, (app, _))| (*pod, *app));
            for (pod, app) in evicted.collect_vec() {
                self.stop_pod(pod);
                self.add_pod(app);
            }
            self.report_node(node, "gone");
            self.nodes.remove(&node);
        }
        for _ in self.nodes.values().filter(|node| node.group == group).count()..command.to as usize {
            self.serial += 1;
            self.nodes.insert(self.serial, Node { group, ready_at: self.now + STARTUP });
            self.report_node(self.serial, "starting");
        }
        self.publish(
            &format!("scaling.{}", command.target),
            &json!({"status": "applied", "command": command.id}),
        );
    }

    fn schedule(&mut self) {
        while let Some((pod, app, node)) = self
            .waiting()
            .into_iter()
            .unique_by(|(_, app)| *app)
            .find_map(|(pod, app)| Some((pod, app, self.place_for(app)?)))
        {
            self.pods.insert(pod, (app, Some(node)));
            self.report_pod(pod, "running");
        }
    }

    fn settle(&mut self) {
        for _ in 0..SETTLE / TICK {
            let joining =
                self.nodes.iter().filter(|(_, node)| node.ready_at == self.now).map(|(name, _)| *name);
            joining.collect_vec().into_iter().for_each(|node| self.report_node(node, "ready"));
            self.schedule();
            let mut log = Vec::new();
            self.engine.decide(at(self.now), &mut log);
            for command in log.iter().filter_map(Record::command) {
                self.obey(command);
                self.commands.push(command.clone());
            }
            self.now += TICK;
        }
    }

    /// A waiting pod's app, and a group whose new node would take it.
    fn missed_purchase(&mut self) -> Option<(usize, usize)> {
        let apps = self.waiting().into_iter().map(|(_, app)| app).unique();
        apps.cartesian_product(0..self.groups.len()).collect_vec().into_iter().find(|(app, group)| {
            self.nodes.insert(usize::MAX, Node { group: *group, ready_at: 0 });
            let admits = self.admits(usize::MAX, *app);
            self.nodes.remove(&usize::MAX);
            admits
        })
    }

    fn bill(&self) -> u32 {
        self.nodes.values().map(|node| self.groups[node.group].cost).sum()
    }

    fn story(&self) -> String {
        let commands = self.commands.iter().map(|command| {
            format!("{} {} {}: {}", command.time, command.target, command.to, command.reason.text)
        });
        let hold = self.engine.explain("p", at(self.now)).unwrap().reason.text;
        format!("{}\n{hold}\n{:?}\n{:?}", commands.format("\n"), self.nodes, self.pods)
    }
}

fn groups() -> impl Strategy<Value = Vec<Group>> {
    let group = (3..=8_u32, 0..3_usize, 1..=4_u32, prop::bool::weighted(0.2));
    vec(group.prop_map(|(cores, zone, cost, is_tainted)| Group { cores, zone, cost, is_tainted }), 1..=4)
}

fn apps() -> impl Strategy<Value = Vec<App>> {
    let by = || prop_oneof![2 => Just(By::Node), 1 => Just(By::Zone)];
    let rule = prop_oneof![
        1 => (0..3_usize).prop_map(Rule::Zone),
        1 => Just(Rule::HostPort),
        3 => (0..3_usize, by()).prop_map(|(app, by)| Rule::Avoids(app, by)),
        1 => (0..3_usize).prop_map(Rule::SharesZoneWith),
        2 => (1..=2_usize).prop_map(|skew| Rule::Spread(By::Zone, skew)),
        1 => (1..=2_usize).prop_map(|skew| Rule::Spread(By::Node, skew)),
    ];
    let app = (1..=3_u32, any::<bool>(), vec(rule, 0..=2), [0..=7_usize, 0..=7]).prop_map(
        |(cores, tolerates, mut rules, replicas)| {
            // Two affinity terms mean one task that both select, which the naive scheduler does not model.
            rules.dedup_by(|a, b| matches!((a, b), (Rule::SharesZoneWith(_), Rule::SharesZoneWith(_))));
            App { cores, tolerates, rules, replicas }
        },
    );
    vec(app, 1..=4)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_pool_comes_to_rest_with_a_node_for_every_task_that_one_would_take(groups in groups(), apps in apps()) {
        let mut world = World::new(groups, apps);
        for phase in 0..2 {
            world.scale(phase);
            world.settle();
            prop_assert_eq!(world.missed_purchase(), None, "{}", world.story());
            let quiet_from = at(world.now - SETTLE / 3);
            prop_assert!(world.commands.iter().all(|command| command.time < quiet_from), "{}", world.story());
        }
    }
}

#[test]
fn replacing_nodes_strands_no_task_lowers_the_bill_and_comes_to_rest() {
    let replaced = std::cell::Cell::new(0);
    proptest!(seeded(100), |(groups in groups(), apps in apps())| {
        let mut world = World::new(groups, apps);
        for phase in 0..2 {
            world.scale(phase);
            world.settle();
        }
        let (bill, waiting) = (world.bill(), world.waiting().len());
        (0..12).for_each(|_| world.settle());
        prop_assert!(world.bill() <= bill && world.waiting().len() <= waiting, "{}", world.story());
        let quiet_from = at(world.now - 6 * SETTLE);
        prop_assert!(world.commands.iter().all(|command| command.time < quiet_from), "{}", world.story());
        replaced.set(replaced.get() + u32::from(world.bill() < bill));
    });
    assert!(replaced.get() > 0, "no case replaced a node");
}
