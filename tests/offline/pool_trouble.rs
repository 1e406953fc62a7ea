//! A pool in a closed loop with a cloud that refuses, delays, loses nodes and fails drains. For two
//! hours it misbehaves, and nothing may be destroyed on a guess. Then it mends, and the pool must too.

use std::collections::{BTreeMap, VecDeque};

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::{Code, Command, Direction, Record};
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::histories::at;

const TICK: i64 = 20;
const TROUBLE_ENDS: i64 = 2 * 3600;
const END: i64 = 6 * 3600;
const QUIET: i64 = 1800;
const COSTS: [usize; 3] = [1, 1, 3];
const GROUPS: [&str; 3] = ["spot-a", "spot-b", "regular"];
const NODE_CPU: u32 = 4000;

#[derive(Debug, PartialEq)]
enum Condition {
    Ready,
    Cordoned,
    Dead,
}

#[derive(Debug)]
struct Machine {
    group: usize,
    /// `None` until it has registered as a node.
    condition: Option<Condition>,
    joins_at: i64,
    fails_to_drain: bool,
}

#[derive(Debug)]
struct Task {
    cpu: u32,
    is_pinned: bool,
    node: Option<String>,
}

#[derive(Default)]
struct Cloud {
    engine: Engine,
    now: i64,
    made: u32,
    machines: BTreeMap<String, Machine>,
    tasks: BTreeMap<String, Task>,
    /// Commands that the connector has yet to carry out.
    inbox: VecDeque<Command>,
    quotas: [usize; 3],
    delivers: [bool; 3],
    /// By node: how often it has been named in vain.
    failed_drains: BTreeMap<String, u32>,
    commands: usize,
}

impl Cloud {
    fn publish(&mut self, subject: &str, data: &Value) {
        let mut log = Vec::new();
        if !subject.starts_with("task") {
            println!("{} {subject} {data}", self.now);
        }
        self.engine.ingest(Message::new(subject, data.to_string(), at(self.now)), &mut log);
        assert!(!matches!(log.last(), Some(Record::Rejected(_))), "{log:?}");
    }

    fn name(&mut self, prefix: &str) -> String {
        self.made += 1;
        format!("{prefix}-{}", self.made)
    }

    fn bill(&self) -> usize {
        self.machines.values().map(|machine| COSTS[machine.group]).sum()
    }

    fn size(&self, group: usize) -> usize {
        self.machines.values().filter(|machine| machine.group == group).count()
    }

    fn report_node(&mut self, name: &str) {
        let Machine { group, condition, .. } = &self.machines[name];
        let state = if *condition == Some(Condition::Dead) { "starting" } else { "ready" };
        let cordoned = *condition == Some(Condition::Cordoned);
        self.publish(
            "node.p",
            &json!({"node": name, "group": GROUPS[*group], "state": state, "cordoned": cordoned}),
        );
    }

    fn report_task(&mut self, name: &str) {
        let Task { cpu, is_pinned, node } = &self.tasks[name];
        let state = if node.is_some() { "running" } else { "pending" };
        let data = json!({"task": name, "state": state, "pool": "p", "node": node, "resources": {"cpu": cpu}, "movable": !is_pinned});
        self.publish("task.app", &data);
    }

    fn add_task(&mut self, cpu: u32, is_pinned: bool) {
        let name = self.name("t");
        self.tasks.insert(name.clone(), Task { cpu, is_pinned, node: None });
        self.report_task(&name);
    }

    fn stop_task(&mut self, name: &str) -> Task {
        self.publish("task.app", &json!({"task": name, "state": "stopped"}));
        self.tasks.remove(name).unwrap()
    }

    fn tasks_on(&self, node: &str) -> Vec<String> {
        self.tasks
            .iter()
            .filter(|(_, task)| task.node.as_deref() == Some(node))
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn evict(&mut self, node: &str) {
        for name in self.tasks_on(node) {
            let Task { cpu, is_pinned, .. } = self.stop_task(&name);
            self.add_task(cpu, is_pinned);
        }
    }

    fn delete(&mut self, node: &str) {
        self.evict(node);
        self.machines.remove(node);
        self.publish("node.p", &json!({"node": node, "state": "gone"}));
    }

    fn launch(&mut self, group: usize, random: &mut StdRng) {
        let (name, is_troubled) = (self.name(GROUPS[group]), self.now < TROUBLE_ENDS);
        let joins_at = if self.delivers[group] { self.now + random.random_range(60..400) } else { i64::MAX };
        let fails_to_drain = is_troubled && random.random_bool(0.3);
        self.machines.insert(name, Machine { group, condition: None, joins_at, fails_to_drain });
    }

    fn is_protected(&self, node: &str) -> bool {
        self.machines.get(node).is_some_and(|machine| machine.condition == Some(Condition::Cordoned))
            || self.tasks_on(node).iter().any(|task| self.tasks[task].is_pinned)
    }

    fn carry_out(&mut self, command: &Command, group: usize, random: &mut StdRng) -> Result<(), String> {
        let to = command.to as usize;
        if command.direction == Direction::Up {
            if to > self.quotas[group] {
                return Err("over the quota".into());
            }
            (self.size(group)..to).for_each(|_| self.launch(group, random));
            return Ok(());
        }
        let named = command.remove.iter().map(ToString::to_string);
        let named: Vec<String> = named.filter(|node| self.machines.contains_key(node)).collect();
        if let Some(node) =
            named.iter().find(|node| self.machines[*node].fails_to_drain || self.is_protected(node))
        {
            *self.failed_drains.entry(node.clone()).or_default() += u32::from(named.len() == 1);
            return Err("the drain timed out".into());
        }
        let own =
            || self.machines.iter().filter(|(name, machine)| machine.group == group && !named.contains(name));
        if own().filter(|(_, machine)| machine.condition.is_some()).count() > to {
            return Err("it could take a node that is not named".into());
        }
        let unregistered = own().filter(|(_, machine)| machine.condition.is_none());
        let withdrawn =
            unregistered.map(|(name, machine)| (std::cmp::Reverse(machine.joins_at), name.clone()));
        let withdrawn: Vec<_> = itertools::sorted(withdrawn).take(own().count().saturating_sub(to)).collect();
        withdrawn.iter().for_each(|(_, name)| _ = self.machines.remove(name));
        named.iter().for_each(|node| self.delete(node));
        Ok(())
    }

    /// What must hold of a command at the moment that it is decided.
    fn judge(&self, command: &Command, group: usize) {
        if command.direction == Direction::Up {
            return;
        }
        for node in &command.remove {
            assert!(!self.is_protected(node), "{node} must stay: {command:?}");
        }
        let waiting = self.inbox.iter().flat_map(|earlier| &earlier.remove);
        let named: Vec<&str> = waiting.chain(&command.remove).map(|node| node.as_str()).collect();
        let unnamed = self.machines.iter().filter(|(name, machine)| {
            machine.group == group && machine.condition.is_some() && !named.contains(&name.as_str())
        });
        assert!(
            unnamed.count() <= command.to as usize,
            "it would take a node that is not named: {command:?}"
        );
    }

    fn misbehave(&mut self, random: &mut StdRng) {
        let joined = self.machines.iter().filter(|(_, machine)| machine.condition == Some(Condition::Ready));
        let victim = joined.map(|(name, _)| name.clone()).choose(random);
        match (random.random_range(0..300), victim) {
            (0..12, _) => (0..random.random_range(1..8))
                .for_each(|_| self.add_task(random.random_range(2..12) * 250, random.random_bool(0.1))),
            (12..24, _) => {
                let ended = self.tasks.keys().cloned().sample(random, 4);
                ended.iter().for_each(|task| _ = self.stop_task(task));
            }
            (24..26, Some(node)) => {
                // The cloud keeps its count, as an Auto Scaling group does.
                let group = self.machines[&node].group;
                self.delete(&node);
                self.launch(group, random);
            }
            (chance @ 26..30, Some(node)) => {
                let condition = if chance < 28 { Condition::Dead } else { Condition::Cordoned };
                self.machines.get_mut(&node).unwrap().condition = Some(condition);
                self.report_node(&node);
                if chance < 28 {
                    self.evict(&node);
                }
            }
            (30..34, _) => self.delivers[random.random_range(0..2)] = random.random_bool(0.4),
            (34..38, _) => self.quotas[random.random_range(0..3)] = random.random_range(0..12),
            _ => {}
        }
    }

    fn mend(&mut self) {
        (self.quotas, self.delivers) = ([usize::MAX; 3], [true; 3]);
        for name in self.machines.keys().cloned().collect::<Vec<_>>() {
            let machine = self.machines.get_mut(&name).unwrap();
            machine.fails_to_drain = false;
            if machine.condition.is_some() {
                machine.condition = Some(Condition::Ready);
                self.report_node(&name);
            }
        }
    }

    fn schedule(&mut self) {
        let joining = self
            .machines
            .iter()
            .filter(|(_, machine)| machine.condition.is_none() && machine.joins_at <= self.now);
        for name in joining.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.machines.get_mut(&name).unwrap().condition = Some(Condition::Ready);
            self.report_node(&name);
        }
        let pending = self.tasks.iter().filter(|(_, task)| task.node.is_none());
        for (name, cpu) in pending.map(|(name, task)| (name.clone(), task.cpu)).collect::<Vec<_>>() {
            let ready =
                self.machines.iter().filter(|(_, machine)| machine.condition == Some(Condition::Ready));
            let used = |node: &str| self.tasks_on(node).iter().map(|task| self.tasks[task].cpu).sum::<u32>();
            let fullest =
                ready.map(|(node, _)| (used(node), node)).filter(|(used, _)| used + cpu <= NODE_CPU).max();
            if let Some(node) = fullest.map(|(_, node)| node.clone()) {
                self.tasks.get_mut(&name).unwrap().node = Some(node);
                self.report_task(&name);
            }
        }
    }

    fn tick(&mut self, random: &mut StdRng) {
        let group_of =
            |command: &Command| GROUPS.iter().position(|group| command.target.ends_with(group)).unwrap();
        // A slow connector lets several commands queue up.
        while (self.now >= TROUBLE_ENDS || random.random_bool(0.4))
            && let Some(command) = self.inbox.pop_front()
        {
            let (group, subject) = (group_of(&command), format!("scaling.{}", command.target));
            let error = self.carry_out(&command, group, random).err();
            let status = if error.is_some() { "failed" } else { "applied" };
            self.publish(&subject, &json!({"status": status, "command": command.id, "error": error}));
            self.publish(
                &subject,
                &json!({"status": "observed", "count": self.size(group), "generation": command.generation}),
            );
        }
        self.schedule();
        let mut log = Vec::new();
        self.engine.decide(at(self.now), &mut log);
        for command in log.iter().filter_map(Record::command) {
            println!(
                "{} {} {} to {} {:?}",
                self.now, command.target, command.from, command.to, command.remove
            );
            self.judge(command, group_of(command));
            self.inbox.push_back(command.clone());
            self.commands += 1;
        }
    }
}

fn play(seed: u64) {
    println!("seed {seed}");
    let random = &mut StdRng::seed_from_u64(seed);
    let mut cloud = Cloud { quotas: [usize::MAX; 3], delivers: [true; 3], ..Cloud::default() };
    let groups = [0, 1, 2].map(|group| {
        let (name, cost) = (GROUPS[group], COSTS[group]);
        json!({"name": name, "resources": {"cpu": NODE_CPU}, "cost": cost, "max": 60, "startup": "3m"})
    });
    cloud.publish("policy.p", &json!({"groups": groups}));
    cloud.publish("inventory.p", &json!({"tasks": [], "nodes": []}));
    for group in GROUPS {
        cloud.publish(&format!("scaling.p/{group}"), &json!({"status": "observed", "count": 0}));
    }
    let (mut when_mended, mut last_command) = ((0, 0), 0);
    while cloud.now < END.max(last_command + QUIET) {
        assert!(cloud.now < 3 * END, "it has not settled");
        let commands = cloud.commands;
        cloud.now += if cloud.now < TROUBLE_ENDS + 3600 { TICK } else { 3 * TICK };
        match cloud.now.cmp(&TROUBLE_ENDS) {
            std::cmp::Ordering::Less => cloud.misbehave(random),
            std::cmp::Ordering::Equal => cloud.mend(),
            std::cmp::Ordering::Greater => {}
        }
        cloud.tick(random);
        if cloud.commands > commands {
            last_command = cloud.now;
        }
        if cloud.now == END - QUIET {
            when_mended = (cloud.commands, cloud.bill());
        }
    }

    assert!(cloud.failed_drains.values().all(|times| *times <= 5), "{:?}", cloud.failed_drains);
    assert!(cloud.tasks.values().all(|task| task.node.is_some()), "{:?}", cloud.tasks);
    assert!(cloud.machines.keys().all(|node| !cloud.tasks_on(node).is_empty()), "{:?}", cloud.machines);
    // By then, only the return from regular nodes to spot may still be under way.
    assert!(
        cloud.commands == when_mended.0 || cloud.bill() < when_mended.1,
        "its late commands saved nothing"
    );
    let reason = cloud.engine.explain("p", at(cloud.now)).unwrap().reason;
    assert_eq!(reason.code, Code::Steady, "{}", reason.text);
}

/// `POOL_SEEDS` widens the search.
#[test]
fn a_pool_survives_a_bad_cloud() {
    let seeds = std::env::var("POOL_SEEDS").map_or(16, |seeds| seeds.parse().unwrap());
    let failed: Vec<u64> =
        (0..seeds).filter(|seed| std::panic::catch_unwind(|| play(*seed)).is_err()).collect();
    assert_eq!(failed, [0; 0], "these seeds failed");
}

/// `POOL_SEED` plays one again.
#[test]
fn a_pool_survives_a_bad_cloud_on_a_fresh_seed() {
    let seed =
        std::env::var("POOL_SEED").map_or(uuid::Uuid::new_v4().as_u64_pair().0, |seed| seed.parse().unwrap());
    // Straight to the stream, as the harness hides what a passing test prints.
    std::io::Write::write_all(&mut std::io::stderr(), format!("fresh pool seed: {seed}\n").as_bytes())
        .unwrap();
    play(seed);
}
