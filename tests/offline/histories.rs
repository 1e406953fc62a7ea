//! Plays a history through the engine, and checks what must hold of any history.

use evenkeel::core::input::Message;
use evenkeel::core::record::{ClusterEvent, Code, Command, Decision, Record};
use evenkeel::core::time::{Span, Timestamp};
use evenkeel::core::{Engine, snapshot};
use evenkeel::replay::{Exporter, Replay};
use serde_json::{Value, json};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_micros(1_799_053_200_000_000) + Span::seconds(second)
}

/// An event takes some time to arrive.
const TRANSIT: Span = Span::from_micros(1);

#[derive(Clone, Debug)]
pub enum Move {
    /// An object that has a `time` field states the time it is published, less that many seconds.
    Publish(String, Value),
    /// Answers the target's last command with this status.
    Answer(String, &'static str),
    /// Ends the batch, and lets this many seconds pass.
    Wait(i64),
    /// The same, with the writer away: it decides only at the next `Wait`.
    Outage(i64),
}

/// Something done at the end of every batch that must change no command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    None,
    DecideAgain,
    DecideEverySecond,
    RestartFromLog,
    RestartFromSnapshot,
    /// Every event that has a `time` is sent again, as by a producer that starts over.
    ResendTimed,
}

pub fn commands(log: &[Record]) -> Vec<Command> {
    let mut commands: Vec<Command> = log.iter().filter_map(Record::command).cloned().collect();
    commands.sort_by_key(|command| (command.target.clone(), command.generation));
    commands
}

/// Calls `inspect` after each decision, with its time and records.
pub fn play(
    moves: &[Move],
    disturbance: Disturbance,
    mut inspect: impl FnMut(&Engine, Timestamp, &[Record]),
) -> Vec<Record> {
    let (mut engine, mut log, mut now) = (Engine::new(), Vec::new(), at(0));
    let mut timed: Vec<(String, String)> = Vec::new();
    for step in moves.iter().chain([&Move::Wait(900)]) {
        match step {
            Move::Publish(subject, data) => {
                let mut data = data.clone();
                if let Some(age) = data.get("time").and_then(Value::as_i64) {
                    data["time"] = json!(now - Span::seconds(age) - TRANSIT);
                    timed.push((subject.clone(), data.to_string()));
                }
                engine.ingest(Message::new(subject.as_str(), data.to_string(), now), &mut log);
            }
            Move::Answer(target, status) => {
                let last =
                    log.iter().filter_map(Record::command).rfind(|command| command.target.as_str() == target);
                if let Some(id) = last.map(|command| command.id) {
                    let (subject, data) =
                        (format!("scaling.{target}"), json!({"status": status, "command": id, "time": now}));
                    timed.push((subject.clone(), data.to_string()));
                    engine.ingest(Message::new(subject, data.to_string(), now), &mut log);
                }
            }
            Move::Outage(seconds) => now = now + Span::seconds(*seconds),
            Move::Wait(seconds) => {
                let end = now + Span::seconds(*seconds);
                while now < end {
                    let start = log.len();
                    engine.decide(now, &mut log);
                    inspect(&engine, now, &log[start..]);
                    let resent =
                        timed.iter().map(|(subject, data)| Message::new(subject.as_str(), data.clone(), now));
                    disturb(&mut engine, &mut log, now, disturbance, resent);
                    let mut next = engine.next_deadline().unwrap_or(end).min(end);
                    assert!(next > now, "the next deadline lies ahead");
                    while disturbance == Disturbance::DecideEverySecond && now + Span::seconds(1) < next {
                        now = now + Span::seconds(1);
                        let start = log.len();
                        engine.mark(ClusterEvent::Started, now, &mut log);
                        engine.decide(now, &mut log);
                        assert_eq!(log[start + 2..], [], "the deadline of {next} was late");
                        next = next.min(engine.next_deadline().unwrap_or(end));
                    }
                    now = next;
                }
            }
        }
    }
    // The engine survives a panic, so a failed assertion in it would otherwise pass unseen.
    for record in &log {
        if let Record::Decision { decision: Decision::Held(held), .. } = record {
            assert_ne!(held.reason.code, Code::SetAside, "{}", held.reason.text);
        }
    }
    log
}

fn disturb(
    engine: &mut Engine,
    log: &mut Vec<Record>,
    now: Timestamp,
    how: Disturbance,
    resent: impl Iterator<Item = Message>,
) {
    match how {
        Disturbance::None | Disturbance::DecideEverySecond => return,
        Disturbance::DecideAgain => engine.mark(ClusterEvent::Started, now, log),
        Disturbance::RestartFromLog => {
            *engine = Engine::new();
            log.iter().for_each(|record| engine.apply(record));
            engine.mark(ClusterEvent::Started, now, log);
        }
        Disturbance::RestartFromSnapshot => {
            let mut bytes = Vec::new();
            snapshot::write(engine.state(), &mut bytes).unwrap();
            *engine = Engine::from_state(snapshot::read(snapshot::FORMAT, &bytes[..]).unwrap());
            engine.mark(ClusterEvent::Started, now, log);
        }
        Disturbance::ResendTimed => resent.for_each(|message| engine.ingest(message, log)),
    }
    let start = log.len();
    engine.decide(now, log);
    let decided: Vec<&Record> =
        log[start..].iter().filter(|record| matches!(record, Record::Decision { .. })).collect();
    assert!(decided.is_empty(), "{how:?} at {now} decided {decided:#?}");
}

/// Checks that `disturbance` changes no command.
pub fn assert_undisturbed(moves: &[Move], disturbance: Disturbance) {
    let plain = commands(&play(moves, Disturbance::None, |_, _, _| {}));
    assert_eq!(commands(&play(moves, disturbance, |_, _, _| {})), plain);
}

/// Checks that replaying the history's export gives the same commands.
pub fn assert_export_reproduces(moves: &[Move]) {
    let log = play(moves, Disturbance::None, |_, _, _| {});
    let (mut exporter, mut output) = (Exporter::new(Vec::new()), Vec::new());
    log.iter().for_each(|record| exporter.write(record).unwrap());
    Replay::new(Engine::new(), &mut output, false, |_, _| {}).run(&exporter.into_inner()[..]).unwrap();
    let lines = serde_json::Deserializer::from_slice(&output).into_iter::<Value>();
    let replayed: Vec<Command> =
        lines.map(|line| serde_json::from_value(line.unwrap()["data"].take()).unwrap()).collect();
    assert_eq!(replayed, log.iter().filter_map(Record::command).cloned().collect::<Vec<_>>());
}

/// Seeded, so that a run can be repeated. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    match std::env::var_os("PROPTEST_CASES") {
        Some(_) => config,
        None => Config { cases, rng_seed: RngSeed::Fixed(1), ..config },
    }
}
