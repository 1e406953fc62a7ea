//! What the demo's platform says, second by second: three services and a pool. It does no I/O.

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::Result;
use serde_json::{Value, json};

use super::jobs::Jobs;
use super::load::{Load, wave};
use crate::core::name::Name;
use crate::core::number::Count;
use crate::core::record::Command;
use crate::core::time::{Span, Timestamp};
use crate::scenario::{Fleet, FleetSettings};

const POLICIES: &str = include_str!("policies.yaml");
/// How old the `api` average is when it is published, in seconds.
const CPU_LAG: usize = 3;
const MAILS_A_WORKER_A_SECOND: f64 = 4.0;

/// A subject without its prefix, and a payload.
pub(super) type Event = (String, Value);

#[derive(Debug)]
pub(super) struct World {
    load: Load,
    fleet: Fleet,
    /// Ends each task's and node's name, since a name that an earlier run stopped stays stopped.
    run: String,
    second: u32,
    /// Running tasks and ready nodes, by the subject that announced them.
    up: HashMap<String, BTreeSet<String>>,
    cpu: VecDeque<f64>,
    backlog: f64,
    jobs: Jobs,
}

impl World {
    /// The world, and the events that introduce it.
    pub(crate) fn new(load: Load, now: Timestamp) -> Result<(Self, Vec<Event>)> {
        let mut policies: Vec<Value> = serde_saphyr::from_str(POLICIES)?;
        if let Some(per_task) = load.per_task() {
            policies[0]["checks"][0]["total"]["per_task"] = per_task.into();
        }
        let settings = |count, startup| FleetSettings {
            count: Count(count),
            startup: Span::seconds(startup),
            ..FleetSettings::default()
        };
        let name = |text: &str| text.parse::<Name>().map_err(anyhow::Error::msg);
        let (mut fleet, mut events) = (Fleet::default(), Vec::new());
        for (service, count, startup) in [("web", 10, 3), ("api", 6, 4), ("mailer", 0, 2)] {
            fleet.add_service(&name(service)?, settings(count, startup), now);
            events.push((format!("inventory.{service}"), json!({"tasks": []})));
        }
        fleet.add_group(&name("batch")?, &name("small")?, settings(1, 5), now);

        let run = format!("-{:04x}", now.secs() % 0x10000);
        let (up, cpu, jobs) = Default::default();
        let mut world = Self { load, fleet, run, second: 0, up, cpu, backlog: 0.0, jobs };
        events.extend(world.platform_news(now)?);
        events.extend(world.tick());
        events.extend(policies.into_iter().map(|policy| {
            let name = policy["service"].as_str().or(policy["pool"].as_str()).unwrap_or_default();
            (format!("policy.{name}"), policy)
        }));
        Ok((world, events))
    }

    pub(crate) fn obey(&mut self, mut command: Command) {
        let own = command.remove.iter().filter_map(|unit| unit.strip_suffix(&self.run)?.parse().ok());
        command.remove = own.collect();
        self.fleet.obey(&command);
    }

    /// The answers, and the tasks and nodes that have started or stopped, since the last call.
    pub(crate) fn platform_news(&mut self, now: Timestamp) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        while let Some(message) = self.fleet.pop_due(now) {
            let mut data: serde_json::Map<_, _> = serde_json::from_slice(&message.payload)?;
            // The fleet dates its first events an hour back, and an earlier run's would outrank them.
            data.remove("time");
            let is_up = data.get("state").is_some_and(|state| state == "running" || state == "ready");
            let field = if data.contains_key("node") { "node" } else { "task" };
            if let Some(Value::String(unit)) = data.get_mut(field) {
                unit.push_str(&self.run);
                let up = self.up.entry(message.subject.to_string()).or_default();
                let _ = if is_up { up.insert(unit.clone()) } else { up.remove(unit) };
            }
            events.push((message.subject.into(), data.into()));
        }
        Ok(events)
    }

    /// The samples and jobs of the next second.
    pub(crate) fn tick(&mut self) -> Vec<Event> {
        let second = self.second;
        self.second += 1;
        let running = |subject: &str| self.up.get(subject).map_or(0.0, |tasks| tasks.len() as f64);

        let work = 480.0 + 200.0 * wave(second, 140.0);
        self.cpu.push_back(work / running("task.api").max(1.0));
        let cpu = if self.cpu.len() > CPU_LAG { self.cpu.pop_front() } else { self.cpu.front().copied() };

        let arrivals = if (15..25).contains(&(second % 120)) { 45.0 } else { 0.0 };
        self.backlog = (self.backlog + arrivals - running("task.mailer") * MAILS_A_WORKER_A_SECOND).max(0.0);

        let requests = self.load.at(second);
        let samples = [
            (
                "web.requests",
                if requests < 100.0 { (requests * 1e3).round() / 1e3 } else { requests.round() },
            ),
            ("api.cpu", cpu.unwrap_or_default().round()),
            ("mailer.backlog", self.backlog),
        ];
        let mut events = Vec::from(samples.map(|(metric, value)| (format!("metric.{metric}"), json!(value))));
        let nodes = self.up.entry("node.batch".into()).or_default();
        for mut news in self.jobs.tick(second, nodes) {
            news["task"] = format!("{}{}", news["task"].as_str().unwrap_or_default(), self.run).into();
            events.push(("task.reports".into(), news));
        }
        events
    }
}
