//! A rename changes no decision, whenever it comes and whenever the producers follow it.

use evenkeel::core::input::{Accepted, Input, Message};
use evenkeel::core::record::{ClusterEvent, Command, Decision, Record};
use evenkeel::core::{Engine, snapshot};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::histories::{Disturbance, Move, play, seeded};
use crate::{pool_properties, service_properties};

/// Ties between tasks go by their target's name, so the new one sorts where the old one did.
fn new_name(old: &str) -> String {
    format!("{old}2")
}

/// `name`, or a group of it, as it is called once `old` is renamed.
fn translated(name: &str, old: &str) -> String {
    match name.strip_prefix(old) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => new_name(old) + rest,
        _ => name.into(),
    }
}

fn translate_fields(value: &mut Value, old: &str) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                match field.as_str().filter(|_| ["service", "pool", "target"].contains(&key.as_str())) {
                    Some(name) => *field = translated(name, old).into(),
                    None => translate_fields(field, old),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| translate_fields(item, old)),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

/// The message that a producer would send in place of `input`.
fn resent(input: &Accepted, old: &str, has_switched: bool, plain: &[Record], log: &[Record]) -> Message {
    let mut tokens: Vec<String> = input.message.subject.split('.').map(String::from).collect();
    let mut data: Value = serde_json::from_slice(&input.message.payload).unwrap();
    if has_switched {
        tokens[1] = translated(&tokens[1], old);
        translate_fields(&mut data, old);
    }
    // An answer names the command by the id that it went out with.
    if let Some(answered) =
        plain.iter().filter_map(Record::command).find(|sent| data["command"] == json!(sent.id))
    {
        let is_same = |sent: &&Command| {
            sent.generation == answered.generation
                && translated(&sent.target, old) == translated(&answered.target, old)
        };
        data["command"] = json!(log.iter().filter_map(Record::command).find(is_same).map(|sent| sent.id));
    }
    Message::new(tokens.join("."), data.to_string(), input.message.received)
}

/// All that was decided but the holds, which a rename logs again, and the words, which name targets.
fn decisions(log: &[Record], old: &str) -> Vec<String> {
    let shown = log.iter().filter_map(|record| {
        let Record::Decision { time, target, decision } = record else { return None };
        let what = match decision {
            Decision::Commanded(sent) => {
                let Command { generation, from, to, remove, reason, .. } = &sent.command;
                format!("{generation} {from} {to} {remove:?} {} {}", reason.code, sent.shadow)
            }
            Decision::CooldownStarted(_) | Decision::CooldownEnded(_) | Decision::Budget { .. } => {
                format!("{decision:?}")
            }
            _ => return None,
        };
        Some(format!("{time} {} {what}", translated(target, old)))
    });
    itertools::sorted(shown).collect()
}

fn assert_rename_changes_nothing(mut moves: Vec<Move>, old: &str, places: [Index; 2], restarts: bool) {
    for step in &mut moves {
        // A policy dated before the rename is out of date, as it would be before any newer policy.
        if let Move::Publish(subject, data) = step
            && subject.starts_with("policy.")
        {
            data.as_object_mut().unwrap().remove("time");
        }
    }
    moves.extend([Move::Wait(1), Move::Publish("metric.other.x".into(), json!({"value": 1}))]);
    let plain = play(&moves, Disturbance::None, |_, _, _| {});
    let is_policy = |record: &Record| matches!(record, Record::Input(input) if input.message.subject == format!("policy.{old}"));
    let first = plain.iter().position(is_policy).unwrap() + 1;
    let inputs: Vec<usize> =
        (first..plain.len()).filter(|at| matches!(plain[*at], Record::Input(_))).collect();
    let mut places = places.map(|place| *place.get(&inputs));
    places.sort_unstable();
    let [renamed_at, switched_at] = places;

    let (mut engine, mut log) = (Engine::new(), Vec::new());
    for (at, record) in plain.iter().enumerate() {
        match record {
            Record::Input(input) => {
                if at == renamed_at {
                    let payload = json!({"to": new_name(old)}).to_string();
                    engine.ingest(
                        Message::new(format!("rename.{old}"), payload, input.message.received),
                        &mut log,
                    );
                    assert_eq!(log.last().unwrap().kind(), "rename", "{:?}", log.last());
                }
                let has_switched =
                    at >= if matches!(input.input, Input::Policy(_)) { renamed_at } else { switched_at };
                engine.ingest(resent(input, old, has_switched, &plain, &log), &mut log);
            }
            Record::Cluster { time, event: ClusterEvent::Decided } => {
                engine.decide(*time, &mut log);
                if restarts {
                    let mut bytes = Vec::new();
                    snapshot::write(engine.state(), &mut bytes).unwrap();
                    engine = Engine::from_state(snapshot::read(snapshot::FORMAT, &bytes[..]).unwrap());
                    engine.decide(*time, &mut log);
                }
            }
            Record::Cluster { .. } | Record::Decision { .. } | Record::Rejected(_) => {}
        }
    }
    assert_eq!(decisions(&log, old), decisions(&plain, old));

    let mut folded = Engine::new();
    log.iter().for_each(|record| folded.apply(record));
    let (new, end) = (new_name(old), engine.state().clock());
    assert!(engine.explain(&new, end).is_some() && engine.explain(old, end).is_none());
    assert_eq!(folded.explain(&new, end), engine.explain(&new, end));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn renaming_a_service_changes_no_decision(moves in service_properties::history(), places: [Index; 2], restarts: bool) {
        assert_rename_changes_nothing(moves, "web", places, restarts);
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn renaming_a_pool_changes_no_decision(moves in pool_properties::history(), places: [Index; 2], restarts: bool) {
        // Only the names that are known as its groups go with a pool, and a node makes them known.
        let known = ["a", "b"].map(|group| Move::Publish("node.p".into(), json!({"node": group, "group": group, "state": "gone"})));
        assert_rename_changes_nothing(known.into_iter().chain(moves).collect(), "p", places, restarts);
    }

    #[test]
    fn renaming_a_service_in_a_pool_changes_no_decision(moves in pool_properties::history(), places: [Index; 2], restarts: bool) {
        assert_rename_changes_nothing(moves, "web", places, restarts);
    }
}
