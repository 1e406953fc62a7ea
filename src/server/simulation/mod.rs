//! Runs the real [`Writer`] against stand-ins for Postgres and NATS that crash, repeat, reorder
//! and lose things, all from one seed. `EVENKEEL_SEED` runs just that seed.

mod invariants;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::writer::{Delivery, Writer};
use crate::core::input::Message;
use crate::core::name::Name;
use crate::core::record::Command;
use crate::core::state::Effects;
use crate::core::time::{Span, Timestamp};
use crate::store::{Batch, Checkpoint, Entry, Position, Snapshot};

const SEEDS: u64 = 3000;
const STEPS: usize = 120;
const TARGETS: [&str; 2] = ["a", "b"];
const UP_COOLDOWN: Span = Span::seconds(2);

/// A mistake that a writer's shell could make, to show that the simulation would catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bug {
    PublishesBeforeTheCommit,
    IgnoresTheFence,
    RetriesACommitOfUnknownOutcome,
    ForgetsTheOutbox,
    TrustsAnUnacknowledgedPublish,
    DecidesBeforeCatchingUp,
}

/// What a process has sent, and is on its way.
enum Request {
    Commit(Box<Batch>),
    /// In order, as on one connection.
    Publish(VecDeque<Command>),
}

struct Process {
    term: usize,
    writer: Writer,
    /// How many messages of the stream it has read.
    read: usize,
}

#[derive(Default)]
struct Database {
    log: Vec<Entry>,
    position: Position,
    checkpoint: Checkpoint,
    published: Position,
    term: usize,
    snapshot: Snapshot,
}

struct World {
    random: StdRng,
    bug: Option<Bug>,
    now: Timestamp,
    events: Vec<Message>,
    database: Database,
    /// Whoever believes that it is the writer. All but the newest are wrong.
    processes: Vec<Process>,
    network: Vec<(usize, Request)>,
    /// The last command of each target, and all that NATS ever stored.
    held: BTreeMap<Name, Command>,
    stored: BTreeSet<(Name, u64)>,
    /// How long the stream was when each term began, by the time of its start.
    backlogs: BTreeMap<Timestamp, usize>,
}

fn checkpoint(sequence: usize, time: Option<Timestamp>) -> Checkpoint {
    Checkpoint { stream: Some("stream".into()), sequence: sequence as u64, time }
}

impl World {
    fn run(seed: u64, bug: Option<Bug>) -> Result<(), String> {
        let (events, database, processes, network, held, stored, backlogs) = Default::default();
        let (random, now) = (StdRng::seed_from_u64(seed), Timestamp::EPOCH + Span::hours(1));
        let mut world =
            Self { random, bug, now, events, database, processes, network, held, stored, backlogs };
        for target in TARGETS {
            let (up, down) = (json!({"cooldown": UP_COOLDOWN}), json!({"debounce": "1s", "cooldown": "1s"}));
            let policy = json!({"max": 9, "checks": [{"exact": {"metric": "load"}}], "up": up, "down": down});
            world.publish(format!("policy.{target}"), policy.to_string());
            world.publish(format!("scaling.{target}"), r#"{"status": "observed", "count": 3}"#.into());
        }
        world.take_over();
        for _ in 0..STEPS {
            world.step()?;
        }
        world.settle()?;
        world.check()
    }

    fn step(&mut self) -> Result<(), String> {
        self.now = self.now + Span::millis(self.random.random_range(1..200));
        let process = self.pick(self.processes.len());
        match (self.random.random_range(0..100), process) {
            (0..20, _) => self.produce(),
            (20..24, _) | (_, None) => self.take_over(),
            (24..26, Some(process)) => drop(self.processes.remove(process)),
            (26..30, Some(process)) => self.keep_house(process),
            (30..50, Some(process)) => {
                let count = self.random.random_range(1..6);
                self.read(process, count);
            }
            (50..70, Some(process)) => self.work(process),
            _ => {
                if let Some(request) = self.pick(self.network.len()) {
                    return self.deliver(request, true);
                }
            }
        }
        Ok(())
    }

    /// The faults stop, and one writer finishes the work.
    fn settle(&mut self) -> Result<(), String> {
        self.processes.clear();
        self.take_over();
        self.read(0, usize::MAX);
        loop {
            self.now = self.now + Span::seconds(1);
            self.work(0);
            if self.network.is_empty() && self.processes[0].writer.is_settled() {
                return Ok(());
            }
            while !self.network.is_empty() {
                self.deliver(0, false)?;
            }
        }
    }

    fn pick(&mut self, among: usize) -> Option<usize> {
        (among > 0).then(|| self.random.random_range(0..among))
    }

    fn publish(&mut self, subject: String, payload: String) {
        self.events.push(Message::new(subject, payload, self.now));
    }

    fn produce(&mut self) {
        let target = TARGETS[self.random.random_range(0..TARGETS.len())];
        let sample = json!({"id": self.events.len().to_string(), "value": self.random.random_range(1..10)});
        // A producer that got no acknowledgement sends again.
        for _ in 0..self.random.random_range(1..=2) {
            self.publish(format!("metric.{target}.load"), sample.to_string());
        }
    }

    fn take_over(&mut self) {
        let database = &mut self.database;
        database.term += 1;
        let mut snapshot = database.snapshot.clone();
        for entry in database.log.iter().filter(|entry| entry.position > database.snapshot.position) {
            snapshot.state.apply(&entry.record, &mut Effects::default());
        }
        snapshot.position = database.position;
        let published =
            if self.bug == Some(Bug::ForgetsTheOutbox) { database.position } else { database.published };
        let unpublished = database.log.iter().filter(|entry| entry.position > published);
        let unpublished =
            unpublished.filter_map(|entry| Some((entry.position, entry.record.command()?.clone())));
        let held = |command: &Command| self.held.get(&command.target).map(|held| held.generation);

        self.now = self.now + Span::millis(1);
        let from = database.checkpoint.clone();
        let mut writer = Writer::take_over(snapshot, from.clone(), unpublished.collect(), held, self.now);
        let read = from.sequence as usize;
        let last = if self.bug == Some(Bug::DecidesBeforeCatchingUp) { read } else { self.events.len() };
        writer.receive(
            Delivery::Opened { checkpoint: checkpoint(read, from.time), last: last as u64 },
            self.now,
        );
        self.backlogs.insert(self.now, self.events.len());
        self.processes.push(Process { term: database.term, writer, read });
    }

    /// Renews the lease, which ends a former writer, and takes a snapshot.
    fn keep_house(&mut self, index: usize) {
        let Process { term, writer, .. } = &self.processes[index];
        if *term != self.database.term {
            return drop(self.processes.remove(index));
        }
        self.database.published = self.database.published.max(writer.published_through());
        if let Some(snapshot) = writer.snapshot().filter(|taken| taken.position <= writer.committed_through())
        {
            self.database.snapshot = snapshot;
        }
    }

    fn read(&mut self, index: usize, count: usize) {
        let process = &mut self.processes[index];
        let parsed: Vec<_> =
            self.events.iter().skip(process.read).take(count).cloned().map(Message::parse).collect();
        process.read += parsed.len();
        let checkpoint = checkpoint(process.read, Some(self.events[process.read - 1].received));
        let more = process.read < self.events.len();
        process.writer.receive(Delivery::Messages { parsed, checkpoint, more }, self.now);
    }

    /// One round of the term's loop.
    fn work(&mut self, index: usize) {
        let Process { term, writer, .. } = &mut self.processes[index];
        writer.stream_stands_at(self.events.len() as u64);
        writer.decide(self.now);
        if let Some(batch) = writer.next_commit(self.now) {
            self.network.push((*term, Request::Commit(batch.into())));
            if self.bug == Some(Bug::PublishesBeforeTheCommit) {
                writer.committed();
            }
        }
        if let Some(commands) = writer.next_publication() {
            self.network.push((*term, Request::Publish(commands.into())));
            if self.bug == Some(Bug::TrustsAnUnacknowledgedPublish) {
                writer.published();
            }
        }
    }

    /// A request may be lost, or its answer may. Either ends the term of a sender that still lives.
    fn deliver(&mut self, index: usize, with_faults: bool) -> Result<(), String> {
        let (term, request) = self.network.remove(index);
        let mut fault = || with_faults && self.random.random_bool(0.05);
        let (is_lost, is_unanswered, is_repeated) = (fault(), fault(), fault());
        let answer: Option<fn(&mut Writer)> = match request {
            _ if is_lost => None,
            Request::Commit(batch) => {
                let is_taken = self.commit(term, &batch);
                if is_taken && is_unanswered && self.bug == Some(Bug::RetriesACommitOfUnknownOutcome) {
                    self.append(&batch);
                }
                is_taken.then_some(Writer::committed)
            }
            Request::Publish(mut commands) => {
                let next = if is_repeated { commands.front().cloned() } else { commands.pop_front() };
                next.map_or(Ok(()), |command| self.store(command))?;
                if !commands.is_empty() {
                    self.network.push((term, Request::Publish(commands)));
                    return Ok(());
                }
                Some(Writer::published)
            }
        };
        if let Some(sender) = self.processes.iter().position(|process| process.term == term) {
            match answer.filter(|_| !is_unanswered) {
                Some(tell) => tell(&mut self.processes[sender].writer),
                None => drop(self.processes.remove(sender)),
            }
        }
        Ok(())
    }

    /// What `evenkeel.commit_batch` does.
    fn commit(&mut self, term: usize, batch: &Batch) -> bool {
        let is_fenced = term != self.database.term || batch.rows.after != self.database.position;
        let is_taken = !is_fenced || self.bug == Some(Bug::IgnoresTheFence) && self.processes.len() > 1;
        if is_taken {
            self.append(batch);
        }
        is_taken
    }

    fn append(&mut self, batch: &Batch) {
        let database = &mut self.database;
        database.log.extend(batch.rows.entries());
        (database.position, database.checkpoint) = (batch.rows.through, batch.checkpoint.clone());
        database.published = database.published.max(batch.published);
    }

    fn store(&mut self, command: Command) -> Result<(), String> {
        if !self.commands().any(|logged| *logged == command) {
            return Err(format!("a command was sent that is not in the log: {command:?}"));
        }
        if self.stored.insert((command.target.clone(), command.generation)) {
            self.held.insert(command.target.clone(), command);
        }
        Ok(())
    }
}

/// The seeds that fail, and how.
fn failures(bug: Option<Bug>) -> impl Iterator<Item = (u64, String)> {
    let only: Option<u64> = std::env::var("EVENKEEL_SEED").ok().map(|seed| seed.parse().unwrap());
    let seeds = only.map_or(0..SEEDS, |seed| seed..seed + 1);
    seeds.filter_map(move |seed| {
        let outcome = std::panic::catch_unwind(|| World::run(seed, bug)).unwrap_or(Err("it panicked".into()));
        Some((seed, outcome.err()?))
    })
}

#[test]
fn no_schedule_of_faults_breaks_a_promise() {
    if let Some((seed, broken)) = failures(None).next() {
        panic!("EVENKEEL_SEED={seed}: {broken}");
    }
}

#[test]
fn each_planted_bug_is_caught() {
    for (bug, symptom) in [
        (Bug::PublishesBeforeTheCommit, "not in the log"),
        (Bug::IgnoresTheFence, "exactly once"),
        (Bug::RetriesACommitOfUnknownOutcome, "exactly once"),
        (Bug::ForgetsTheOutbox, "never reached NATS"),
        (Bug::TrustsAnUnacknowledgedPublish, "never reached NATS"),
        (Bug::DecidesBeforeCatchingUp, "backlog"),
    ] {
        let caught = failures(Some(bug)).find(|(_, broken)| broken.contains(symptom));
        let (seed, broken) = caught.unwrap_or_else(|| panic!("{bug:?} went unnoticed"));
        println!("{bug:?} is caught by seed {seed}: {broken}");
    }
}
