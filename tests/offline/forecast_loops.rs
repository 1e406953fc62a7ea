//! The checks that learn, each in a closed loop with a model of the service that it scales.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::Record;
use evenkeel::core::snapshot;
use evenkeel::core::time::Span;
use serde_json::{Value, json};

use crate::forecast::noisy;
use crate::histories::at;

/// Seconds between samples.
const TICK: i64 = 30;
/// Ticks until a new task runs.
const STARTUP: i64 = 2;

/// The service `web` on a platform that obeys every command.
struct Fleet {
    engine: Engine,
    log: Vec<Record>,
    tick: i64,
    /// When each task runs from, the oldest first.
    tasks: Vec<(u32, i64)>,
    made: u32,
}

impl Fleet {
    fn new(check: Value, count: usize) -> Self {
        let mut fleet = Self { engine: Engine::new(), log: Vec::new(), tick: 0, tasks: Vec::new(), made: 0 };
        fleet
            .publish("policy.web", json!({"service": "web", "max": 500, "startup": "1m", "checks": [check]}));
        fleet.publish("scaling.web", json!({"status": "observed", "count": count}));
        fleet.resize(count, 0);
        fleet
    }

    fn try_publish(&mut self, subject: &str, data: Value) -> Result<(), String> {
        self.log.clear();
        self.engine.ingest(Message::new(subject, data.to_string(), at(self.tick * TICK)), &mut self.log);
        match self.log.first() {
            Some(Record::Rejected(rejection)) => Err(rejection.cause.clone()),
            _ => Ok(()),
        }
    }

    fn publish(&mut self, subject: &str, data: Value) {
        self.try_publish(subject, data).unwrap();
    }

    fn report(&mut self, task: u32, state: &str) {
        self.publish("task.web", json!({"task": format!("t{task}"), "state": state}));
    }

    fn resize(&mut self, count: usize, startup: i64) {
        for (task, _) in self.tasks.split_off(count.min(self.tasks.len())) {
            self.report(task, "stopped");
        }
        while self.tasks.len() < count {
            self.made += 1;
            self.tasks.push((self.made, self.tick + startup));
            self.report(self.made, if startup > 0 { "starting" } else { "running" });
        }
    }

    fn running(&self) -> Vec<u32> {
        self.tasks.iter().filter(|(_, from)| *from <= self.tick).map(|(task, _)| *task).collect()
    }

    /// Publishes `samples`, obeys what is decided, and lets a tick pass. Returns the count.
    fn step(&mut self, samples: &[(&str, f64)]) -> usize {
        for (metric, value) in samples {
            self.publish(&format!("metric.web.{metric}"), json!(value));
        }
        self.log.clear();
        self.engine.decide(at(self.tick * TICK), &mut self.log);
        if let Some(command) = self.log.iter().find_map(Record::command).cloned() {
            self.publish("scaling.web", json!({"status": "applied", "command": command.id}));
            self.resize(command.to as usize, STARTUP);
        }
        self.tick += 1;
        for (task, from) in self.tasks.clone() {
            if from == self.tick {
                self.report(task, "running");
            }
        }
        self.tasks.len()
    }

    fn restart(&mut self) {
        let mut bytes = Vec::new();
        snapshot::write(self.engine.state(), &mut bytes).unwrap();
        self.engine = Engine::from_state(snapshot::read(snapshot::FORMAT, &bytes[..]).unwrap());
    }

    fn arithmetic(&self) -> String {
        let explanation = self.engine.explain("web", at(self.tick * TICK)).unwrap();
        explanation.inputs.checks[0].arithmetic.clone()
    }
}

/// A load that swings by a fifth around `mean` every four hours.
fn swell(ticks: u32, mean: f64) -> Vec<f64> {
    noisy(ticks, 0.04, |n| mean * (1.0 + 0.2 * (f64::from(n) / 480.0 * TAU).sin()))
}

/// Requests a second that one task can finish.
const SERVICE_RATE: f64 = 10.0;

/// About the 95th percentile of the time in an M/M/c queue, or in one M/M/1 queue for each task.
fn p95(load: f64, tasks: usize, is_pooled: bool) -> f64 {
    let (servers, count) = if is_pooled { (tasks, tasks as f64) } else { (1, 1.0) };
    let utilization = (load / SERVICE_RATE / tasks as f64).min(0.999);
    let offered = utilization * count;
    let erlang_b = (1..=servers).fold(1.0, |b, k| offered * b / (k as f64 + offered * b));
    let waiting = erlang_b / (1.0 - utilization * (1.0 - erlang_b));
    (3.0 + (waiting / 0.05).ln().max(0.0) / (count * (1.0 - utilization))) / SERVICE_RATE
}

fn latency_check(target: f64) -> Value {
    json!({"latency": {"metric": "p95", "target": target, "load": "rps"}})
}

#[test]
fn a_latency_objective_is_met_within_a_fifth_of_the_fewest_tasks() {
    for (is_pooled, target, start) in [(false, 1.2, 40), (false, 1.2, 2), (true, 0.5, 20)] {
        let (mut fleet, loads) = (Fleet::new(latency_check(target), start), swell(600, 100.0));
        let (mut backlog, mut lagged) = (0.0, VecDeque::from([0.3]));
        let (mut paid, mut fewest, mut missed) = (0, 0, 0);
        for (n, (load, noise)) in loads.iter().zip(noisy(601, 0.1, |_| 1.0).iter().rev()).enumerate() {
            let running = fleet.running().len();
            let capacity = running as f64 * SERVICE_RATE;
            // Requests time out after ten seconds.
            backlog = (backlog + (load - capacity) * TICK as f64).clamp(0.0, 10.0 * capacity);
            let latency = (p95(*load, running, is_pooled) + backlog / capacity).min(10.0);
            lagged.push_back(latency);
            let count = fleet.step(&[("rps", *load), ("p95", lagged.pop_front().unwrap() * noise)]);
            if n == 300 {
                fleet.restart();
            }
            if n >= 120 {
                paid += count;
                fewest += (1..).find(|tasks| p95(*load, *tasks, is_pooled) <= target).unwrap();
                missed += u32::from(latency > target);
            }
        }
        assert!(paid * 5 <= fewest * 6 && missed <= 24, "from {start}: {paid} for {fewest}, {missed} missed");
    }
}

#[test]
fn latency_that_tasks_do_not_cause_adds_few_and_teaches_nothing() {
    let mut fleet = Fleet::new(latency_check(1.2), 16);
    let mut run = |ticks: u32, outside: f64| -> Vec<usize> {
        let mut tick =
            || fleet.step(&[("rps", 100.0), ("p95", p95(100.0, fleet.running().len(), false) + outside)]);
        (0..ticks).map(|_| tick()).collect()
    };
    let usual = run(60, 0.0)[59];
    assert_eq!((run(1, 1000.0)[0], run(9, 0.0)[8]), (usual, usual), "one wild sample");
    let incident = run(120, 2.0);
    assert!(incident.is_sorted() && incident[119] <= 2 * usual + 2, "{incident:?} after {usual}");
    assert!(run(10, 0.0)[9] <= usual + 1);
}

#[test]
fn a_queue_is_forecast_with_its_item_time_or_its_arrivals_learned() {
    const ITEM_TIME: f64 = 2.0;
    for (settings, start) in [
        (json!({"arrivals": "arrivals"}), 0),
        (json!({"arrivals": "arrivals"}), 80),
        (json!({"arrivals": "arrivals", "in_flight": "in_flight"}), 0),
        (json!({"item_time": "2s"}), 0),
    ] {
        let mut check = json!({"metric": "backlog", "drain_within": "2m", "forecast": true});
        check.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let mut fleet = Fleet::new(json!({"queue": check}), start);
        let (mut backlog, mut paid, mut needed, mut longest_wait) = (0.0, 0.0, 0.0, 0.0);
        for (n, rate) in swell(300, 10.0).into_iter().chain([0.0; 130]).enumerate() {
            let offered: f64 = backlog + rate * TICK as f64;
            let done = offered.min(fleet.running().len() as f64 * TICK as f64 / ITEM_TIME);
            backlog = offered - done;
            let busy = done * ITEM_TIME / TICK as f64;
            let samples = [("arrivals", rate), ("in_flight", busy), ("backlog", backlog)];
            let samples: Vec<_> = samples
                .into_iter()
                .filter(|(name, _)| *name == "backlog" || settings.get(name).is_some())
                .collect();
            let count = fleet.step(&samples);
            if (80..300).contains(&n) {
                (paid, needed) = (paid + count as f64, needed + rate * ITEM_TIME);
                longest_wait = f64::max(longest_wait, backlog / rate);
            }
        }
        assert!(
            paid < 1.25 * needed && longest_wait < 60.0,
            "{settings}: {paid} for {needed}, {longest_wait}s"
        );
        assert_eq!(fleet.tasks.len(), 0, "{settings}: {}", fleet.arithmetic());
    }
}

#[test]
fn overload_is_seen_through_saturated_tasks() {
    let mut fleet = Fleet::new(json!({"forecast": {"metric": "cpu", "per_task": 100}}), 10);
    let (mut overloaded, mut counts) = (0, Vec::new());
    for load in noisy(200, 0.04, |n| if n < 130 { 760.0 } else { 3800.0 }) {
        let running = fleet.running();
        let each = load / running.len() as f64;
        for task in running {
            fleet.publish(
                "metric.web.cpu",
                json!({"source": format!("t{task}"), "value": each.min(100.0), "ceiling": 100}),
            );
        }
        overloaded += i64::from(each > 100.0);
        counts.push(fleet.step(&[]));
    }
    assert!(overloaded * TICK <= 300, "overloaded for {overloaded} ticks: {counts:?}");
    assert!(counts.iter().all(|count| *count <= 72) && (38..=50).contains(&counts[199]), "{counts:?}");
}

fn rps_check() -> Value {
    json!({"forecast": {"metric": "rps", "per_task": 1}})
}

#[test]
fn history_is_learned_behind_the_samples_that_have_come() {
    let mut fleet = Fleet::new(rps_check(), 11);
    (0..10).for_each(|_| _ = fleet.step(&[("rps", 10.0)]));
    // Three days in steps of five minutes, each with a burst at what is 20 minutes from the start.
    let burst = |n: u32| if (4..8).contains(&(n % 288)) { 40 } else { 10 };
    let values: Vec<_> =
        (0..3 * 288).map(|n| (n != 500).then(|| if n == 600 { 10_000 } else { burst(n) })).collect();
    let event = json!({"metric": "rps", "history": {"start": at(0) - Span::hours(72), "every": "5m", "values": values}});
    fleet.publish("forecast.web", event.clone());
    fleet.publish("forecast.web", event);
    let counts: Vec<_> = (10..41).map(|_| fleet.step(&[("rps", 10.0)])).collect();
    assert!(counts[5] <= 12 && (39..=46).contains(&counts[27]), "{counts:?}");
}

#[test]
fn an_event_makes_it_forget_a_load_test() {
    let last_counts = [false, true].map(|forgets| {
        let mut fleet = Fleet::new(rps_check(), 11);
        for load in
            noisy(160, 0.04, |n| if (120..150).contains(&n) { 30.0 + f64::from(n % 3) * 25.0 } else { 10.0 })
        {
            fleet.step(&[("rps", load)]);
        }
        if forgets {
            fleet.publish(
                "forecast.web",
                json!({"forget": {"from": at(120 * TICK), "until": at(150 * TICK)}}),
            );
        }
        fleet.step(&[("rps", 10.0)])
    });
    assert!(last_counts[0] > 14 && last_counts[1] <= 12, "{last_counts:?}");
}

#[test]
fn what_cannot_work_is_rejected_with_its_cause() {
    let mut fleet = Fleet::new(rps_check(), 1);
    let history = |every: &str, values: Value| json!({"start": at(0), "every": every, "values": values});
    let policy = |check: Value| json!({"max": 9, "checks": [check]});
    for (subject, data, cause) in [
        ("forecast.web", json!({}), "either `forget` or `history`"),
        ("forecast.web", json!({"forget": {"from": at(9), "until": at(1)}}), "must be after `from`"),
        ("forecast.wbe", json!({"forget": {"from": at(0)}}), "wbe has no forecast"),
        ("forecast.web", json!({"metric": "cpu", "forget": {"from": at(0)}}), "web has no forecast of cpu"),
        ("forecast.web", json!({"history": history("1m", json!([1]))}), "metric"),
        ("forecast.web", json!({"metric": "rps", "history": history("0s", json!([1]))}), "at least 1s"),
        ("forecast.web", json!({"metric": "rps", "history": history("1m", json!(vec![1; 25_001]))}), "limit"),
        (
            "policy.a",
            policy(json!({"forecast": {"metric": "m", "per_task": 1, "timezone": "Berlin"}})),
            "Europe/Berlin",
        ),
        ("policy.a", policy(json!({"latency": {"metric": "m", "target": 1, "load": "m"}})), "another metric"),
        (
            "policy.a",
            policy(json!({"queue": {"metric": "m", "drain_within": "1m", "forecast": true}})),
            "`arrivals` or",
        ),
        (
            "policy.a",
            policy(json!({"queue": {"metric": "m", "per_task": 1, "risk": 0.1}})),
            "needs `forecast: true`",
        ),
    ] {
        let error = fleet.try_publish(subject, data).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
