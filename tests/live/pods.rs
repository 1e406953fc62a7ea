//! Writes the log that services with a noisy load leave, as the Kubernetes connector reports them.
//! It drives the engine and the store on a virtual clock, so that an hour takes seconds.

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::{ClusterEvent, Command, Record};
use evenkeel::core::time::{Span, Timestamp};
use evenkeel::store::projections::Projector;
use evenkeel::store::{Batch, Checkpoint, Rows, Settings};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::Stack;

const PODS: usize = 10;
const POLL: Span = Span::seconds(15);
const POLLS_A_RESYNC: u32 = 20;

struct Fleet {
    random: StdRng,
    now: Timestamp,
    engine: Engine,
    log: Vec<Record>,
    /// By service.
    pods: Vec<Vec<String>>,
}

/// Services of about ten pods, each with two metrics, over the last `minutes`.
pub async fn write_log(stack: &Stack, services: usize, minutes: u32) {
    let store =
        Settings::new(stack.postgres.url()).connect_and_migrate(&"default".parse().unwrap()).await.unwrap();
    let (mut lease, term) = (store.lease().await.unwrap(), uuid::Uuid::new_v4());
    let head = lease.head().await.unwrap();
    lease.take(&head, term, "a test").await.unwrap();
    let (mut committer, mut projector) = (store.committer(term).await.unwrap(), Projector::default());

    let (start, mut position) = (head.now - Span::minutes(minutes.into()), 0);
    let (random, pods) = (StdRng::seed_from_u64(1), vec![Vec::new(); services]);
    let mut fleet = Fleet { random, now: start, engine: Engine::new(), log: Vec::new(), pods };
    fleet.engine.take_changes();
    fleet.engine.mark(ClusterEvent::Started, start, &mut fleet.log);
    for poll in 0..minutes * 4 {
        fleet.now =
            start + Span::from_micros(POLL.micros() * i64::from(poll) + fleet.random.random_range(0..50_000));
        (0..services).for_each(|service| fleet.report(service, poll));
        fleet.decide();
        let commands = fleet.log.iter().filter_map(Record::command).cloned().collect_vec();
        commands.iter().for_each(|command| fleet.obey(command));
        fleet.decide();

        let mut rows = Rows::after(position);
        for record in fleet.log.drain(..) {
            projector.note(&record);
            position = rows.push(record);
        }
        let projections = projector.take(fleet.engine.take_changes(), fleet.engine.state());
        let batch = Batch { rows, projections, checkpoint: Checkpoint::default(), published: position };
        committer.commit(batch).await.unwrap();
    }
    lease.release(term, position).await.unwrap();
}

impl Fleet {
    fn report(&mut self, service: usize, poll: u32) {
        let name = format!("service-{service}");
        if poll == 0 {
            self.pods[service] = (0..PODS).map(|_| self.pod_name(&name)).collect();
        }
        if poll.is_multiple_of(POLLS_A_RESYNC) {
            let tasks = self.pods[service]
                .iter()
                .map(|pod| json!({"task": pod, "state": "running", "version": "7d9f8b6c5"}));
            self.send(format!("inventory.{name}"), json!({"tasks": tasks.collect_vec(), "time": self.now}));
            let count = self.pods[service].len();
            self.send(
                format!("scaling.{name}"),
                json!({"status": "observed", "count": count, "time": self.now}),
            );
            let checks = json!([{"average": {"metric": "cpu", "target": 70}}]);
            self.send(format!("policy.{name}"), json!({"min": 2, "max": 50, "checks": checks}));
        }
        // The load varies by 3%, and each pod's share of it by 10%.
        let load = 68.0 * PODS as f64 * self.random.random_range(0.95..1.05);
        let pods = self.pods[service].clone();
        for (index, pod) in pods.iter().enumerate() {
            // Each kubelet measures at a second of its own.
            let time = self.now.secs() - (index as i64 * 7 + service as i64) % 15;
            let cpu = load / pods.len() as f64 * self.random.random_range(0.83..1.17);
            let memory: f64 = 300.0 + 9.0 * index as f64 + self.random.random_range(0.0..5.0);
            for (metric, value, ceiling) in [("cpu", cpu, 200), ("memory", memory, 1024)] {
                let value = (value * 100.0).round() / 100.0;
                self.send(
                    format!("metric.{name}.{metric}"),
                    json!({"value": value, "source": pod, "ceiling": ceiling, "time": time}),
                );
            }
        }
    }

    fn pod_name(&mut self, service: &str) -> String {
        let (suffix, uid) = (self.random.random_range(0x10000..0xfffff), self.random.random::<u32>());
        format!("{service}-7d9f8b6c5-{suffix:x}@{uid:08x}")
    }

    fn obey(&mut self, command: &Command) {
        let (name, count) = (&command.target, command.to as usize);
        let service: usize = name.strip_prefix("service-").unwrap().parse().unwrap();
        self.send(
            format!("scaling.{name}"),
            json!({"status": "applied", "command": command.id, "time": self.now}),
        );
        while self.pods[service].len() != count {
            let (pod, states) = if self.pods[service].len() < count {
                let pod = self.pod_name(name);
                self.pods[service].push(pod.clone());
                (pod, ["starting", "running"])
            } else {
                (self.pods[service].pop().unwrap(), ["stopping", "stopped"])
            };
            for state in states {
                self.send(
                    format!("task.{name}"),
                    json!({"task": pod, "state": state, "version": "7d9f8b6c5", "time": self.now}),
                );
            }
        }
    }

    /// A live writer ends a batch whenever it has read all that there is.
    fn send(&mut self, subject: String, payload: Value) {
        self.now = self.now + Span::from_micros(self.random.random_range(2..60));
        self.engine.ingest(Message::new(subject, payload.to_string(), self.now), &mut self.log);
        if self.random.random_ratio(1, 30) {
            self.decide();
        }
    }

    fn decide(&mut self) {
        self.now = self.now + Span::from_micros(self.random.random_range(100..900));
        self.engine.decide(self.now, &mut self.log);
    }
}
