//! A platform that misbehaves, and a connector that reports it. Loads are in tasks' worth.

use evenkeel::core::record::Command;
use evenkeel::core::time::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const TICK: i64 = 15;
/// A task's CPU at its limit, and the requests a second that it then serves.
pub const FULL: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The load is four times as high, and full tasks fail their probes.
    Overload,
    /// Every task is replaced.
    Rollout,
    /// Something that all tasks depend on is down: they are unready, and no work comes.
    Outage,
    /// Every task is replaced by one that crashes soon after each start.
    CrashLoop,
    /// Half the tasks are lost, and there is no room for new ones.
    NoRoom,
    /// One sample is a million times too high.
    Glitch,
    NoSamples,
    DeadConnector,
    Deleted,
    Blocked,
    Refusing,
}

impl Trouble {
    pub const ALL: [Self; 11] = [
        Self::Overload,
        Self::Rollout,
        Self::Outage,
        Self::CrashLoop,
        Self::NoRoom,
        Self::Glitch,
        Self::NoSamples,
        Self::DeadConnector,
        Self::Deleted,
        Self::Blocked,
        Self::Refusing,
    ];
}

#[derive(Debug)]
struct Task {
    name: String,
    version: u32,
    /// The tick from which it is ready.
    ready_at: i64,
    has_run: bool,
    /// The state that was last reported.
    reported: &'static str,
}

pub struct World {
    random: StdRng,
    pub tick: i64,
    pub trouble: Option<Trouble>,
    /// The tick at which that began.
    pub since: i64,
    pub usual_load: f64,
    pub desired: u32,
    pub backlog: f64,
    pub in_flight: f64,
    /// Whether tasks have a CPU limit that they report, or can burst to several times `FULL`.
    has_limit: bool,
    start_ticks: i64,
    tasks: Vec<Task>,
    made: u32,
    version: u32,
    pub outbox: Vec<(String, Value)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let usual_load: f64 = random.random_range(2.0..7.0);
        Self {
            tick: 0,
            trouble: None,
            since: 0,
            usual_load,
            desired: (usual_load * 1.5).ceil() as u32,
            backlog: 0.0,
            in_flight: 0.0,
            has_limit: random.random(),
            start_ticks: random.random_range(1..6),
            tasks: Vec::new(),
            made: 0,
            version: 0,
            outbox: Vec::new(),
            random,
        }
    }

    pub fn is(&self, trouble: Trouble) -> bool {
        self.trouble == Some(trouble)
    }

    pub fn ready(&self) -> u32 {
        self.tasks.iter().filter(|task| task.ready_at <= self.tick).count() as u32
    }

    pub fn load(&self) -> f64 {
        match self.trouble {
            Some(Trouble::Overload) => 4.0 * self.usual_load,
            Some(Trouble::Outage) => 0.0,
            _ => self.usual_load,
        }
    }

    pub fn begin(&mut self, trouble: Option<Trouble>) {
        (self.trouble, self.since) = (trouble, self.tick);
        match trouble {
            Some(Trouble::Rollout) => self.version += 1,
            Some(Trouble::CrashLoop) => self.keep_tasks(0),
            Some(Trouble::NoRoom) => self.keep_tasks(self.tasks.len() / 2),
            Some(Trouble::Outage) => self.backlog = 0.0,
            _ => {}
        }
        self.report_count();
    }

    /// Lets one tick pass. A queue's workers are never too full for their probes.
    pub fn step(&mut self, now: Timestamp, has_queue: bool) {
        self.tick += 1;
        let load = self.load() * self.random.random_range(0.97..1.03);
        self.reconcile();
        self.fail_probes(!has_queue && load > f64::from(self.ready()));
        let capacity = f64::from(self.ready());
        self.backlog = (self.backlog + (load - capacity) * TICK as f64).max(0.0);
        self.in_flight = if self.backlog > 0.0 { capacity } else { load.ceil().min(capacity) };
        if !self.is(Trouble::DeadConnector) {
            self.report_tasks();
        }
        if self.tick % 4 == 0 {
            self.report_count();
        }
        if !self.is(Trouble::NoSamples) {
            self.report_samples(load, now);
        }
    }

    pub fn obey(&mut self, command: &Command) {
        match self.trouble {
            Some(Trouble::DeadConnector) => {}
            Some(Trouble::Refusing) => {
                self.publish("scaling.web", json!({"status": "failed", "command": command.id}))
            }
            _ => {
                self.desired = command.to;
                self.publish("scaling.web", json!({"status": "applied", "command": command.id}));
            }
        }
    }

    fn publish(&mut self, subject: &str, data: Value) {
        self.outbox.push((subject.into(), data));
    }

    fn stop(&mut self, index: usize) {
        let task = self.tasks.remove(index);
        self.publish("task.web", json!({"task": task.name, "state": "stopped"}));
    }

    fn keep_tasks(&mut self, count: usize) {
        (count..self.tasks.len()).rev().for_each(|index| self.stop(index));
    }

    /// As a Deployment does: a quarter more tasks during a rollout, and old ones go as new ones are ready.
    fn reconcile(&mut self) {
        let (desired, version, tick) = (self.desired as usize, self.version, self.tick);
        let old = self.tasks.iter().filter(|task| task.version != version).count();
        let new_and_ready = self.tasks[old..].iter().filter(|task| task.ready_at <= tick).count();
        let kept = old.min(desired.saturating_sub(new_and_ready));
        (kept..old).rev().for_each(|index| self.stop(index));
        self.keep_tasks(kept + desired);
        while self.tasks.len() < (kept + desired).min(desired + desired.div_ceil(4))
            && !self.is(Trouble::NoRoom)
        {
            self.made += 1;
            let (name, ready_at) = (format!("t{}", self.made), tick + self.start_ticks);
            self.tasks.push(Task { name, version, ready_at, has_run: false, reported: "" });
        }
    }

    fn fail_probes(&mut self, is_overloaded: bool) {
        for task in self.tasks.iter_mut().filter(|task| task.ready_at < self.tick) {
            let fails = match self.trouble {
                Some(Trouble::Outage | Trouble::CrashLoop) => true,
                _ => is_overloaded && self.random.random_bool(0.15),
            };
            if fails {
                task.ready_at = self.tick + 3;
            }
        }
        if self.is(Trouble::Outage) {
            self.tasks.iter_mut().for_each(|task| task.ready_at = task.ready_at.max(self.tick + 1));
        }
    }

    fn report_tasks(&mut self) {
        for task in &mut self.tasks {
            let state = if task.ready_at <= self.tick { "running" } else { "starting" };
            task.has_run |= state == "running";
            if std::mem::replace(&mut task.reported, state) != state {
                let event = json!({"task": task.name, "state": state, "version": task.version, "unready": task.has_run});
                self.outbox.push(("task.web".into(), event));
            }
        }
    }

    fn report_count(&mut self) {
        let status = match self.trouble {
            Some(Trouble::DeadConnector) => return,
            Some(Trouble::Deleted) => "missing",
            Some(Trouble::Blocked) => "blocked",
            _ => "observed",
        };
        self.publish("scaling.web", json!({"status": status, "count": self.desired, "every": "1m"}));
    }

    fn report_samples(&mut self, load: f64, now: Timestamp) {
        let glitch = if self.is(Trouble::Glitch) && self.tick == self.since + 1 { 1e6 } else { 1.0 };
        let (limit, ceiling) = if self.has_limit { (FULL, json!(FULL)) } else { (3.0 * FULL, Value::Null) };
        let each = (FULL * load / f64::from(self.ready().max(1))).min(limit);
        let totals = [
            ("rps", FULL * load),
            ("mean_cpu", each),
            ("arrivals", load),
            ("in_flight", self.in_flight),
            ("backlog", self.backlog),
        ];
        for (metric, value) in totals {
            let ceiling = if metric == "mean_cpu" { &ceiling } else { &Value::Null };
            self.publish(
                &format!("metric.web.{metric}"),
                json!({"value": value * glitch, "ceiling": ceiling}),
            );
        }
        if self.is(Trouble::DeadConnector) {
            return;
        }
        for (index, task) in self.tasks.iter().enumerate() {
            // A task burns all that it may from its start until just after it is ready.
            let is_booting = self.tick <= task.ready_at + 1;
            let value = match self.trouble {
                Some(Trouble::Outage) => 1.0,
                Some(Trouble::CrashLoop) => limit,
                Some(Trouble::Rollout) if is_booting => limit,
                _ if !task.has_run => limit,
                _ => each * if index == 0 { glitch } else { 1.0 },
            };
            let sample = json!({"value": value, "source": task.name, "ceiling": ceiling, "time": now});
            self.outbox.push(("metric.web.cpu".into(), sample));
        }
    }
}
