//! What holds of a service over any history.

use evenkeel::core::record::{Code, Decision, Direction, Record};
use evenkeel::core::time::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::histories::{Disturbance, Move, assert_export_reproduces, assert_undisturbed, at, play, seeded};

pub fn one_of(values: Value) -> impl Strategy<Value = Value> {
    select(values.as_array().unwrap().clone())
}

/// An object with one choice for each field. A choice of `null` leaves the field out.
pub fn object(choices: Value) -> impl Strategy<Value = Value> {
    let fields = choices.as_object().unwrap().clone().into_iter();
    let fields: Vec<_> = fields.map(|(field, values)| (Just(field), one_of(values))).collect();
    fields.prop_map(|fields| fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

fn merged(a: impl Strategy<Value = Value>, b: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    (a, b).prop_map(|(mut a, b)| {
        a.as_object_mut().unwrap().extend(b.as_object().unwrap().clone());
        a
    })
}

fn check() -> impl Strategy<Value = Value> {
    let reading = merged(
        object(
            json!({"metric": ["x", "x", "y"], "stale_after": [null, "40s"], "combine": [null, null, "mean", "max"]}),
        ),
        one_of(json!([{}, {}, {"window": "1m", "over": "max"}, {"window": "50s", "over": "mean"}])),
    );
    let kinds = json!([
        {"total": {"per_task": 10}}, {"exact": {}}, {"average": {"target": 50}}, {"average": {"target": 30, "lag": "10s"}},
        {"queue": {"per_task": 10, "in_flight": "y"}}, {"queue": {"item_time": "5s", "drain_within": "1m"}},
        {"steps": {"rules": [{"above": 70, "add": 2}, {"below": 30, "add": "-20%"}]}},
        {"forecast": {"per_task": 10}},
    ]);
    let metric_check = (one_of(kinds), reading).prop_map(|(mut check, reading)| {
        let fields = check.as_object_mut().unwrap().values_mut().next().unwrap();
        fields.as_object_mut().unwrap().extend(reading.as_object().unwrap().clone());
        check
    });
    let schedule = json!({"schedule": {"start": "2,12 * * * *", "end": "5,20 * * * *", "count": 9}});
    prop_oneof![8 => metric_check, 1 => Just(schedule)]
}

fn policy() -> impl Strategy<Value = Value> {
    let settings = object(json!({
        "service": ["web"], "min": [null, 0, 3], "max": [6, 20], "timeout": [null, "45s"], "warmup": [null, null, "20s"],
        "spare": [null, null, 1, "10%"], "fallback": [null, null, 8], "mode": [null, null, null, "up_only", "shadow"],
        "up": [null, {"debounce": "20s"}, {"cooldown": "1m", "step": 2}, {"cooldown": "0s", "step": "50%"}],
        "down": [null, {"debounce": "30s", "cooldown": "2m"}, {"debounce": "0s", "cooldown": "0s"}, {"debounce": "20s", "step": 1}],
    }));
    merged(settings, prop::collection::vec(check(), 0..3).prop_map(|checks| json!({"checks": checks})))
}

pub fn publish(subject: &'static str, data: impl Strategy<Value = Value>) -> impl Strategy<Value = Move> {
    let timed = merged(data, object(json!({"time": [null, 0, 0, 3, 40]})));
    timed.prop_map(move |data| Move::Publish(subject.into(), data))
}

pub fn history() -> impl Strategy<Value = Vec<Move>> {
    let sample = || {
        object(
            json!({"value": [0, 5, 20, 45, 60, 95, 180, 1e308], "source": [null, null, null, "edge", "a", "b"]}),
        )
    };
    let task = object(json!({
        "task": ["a", "b", "c", "d", "e", "f"], "version": [null, "v1", "v1", "v2"], "busy": [null, null, true, false],
        "state": ["pending", "starting", "running", "running", "running", "running", "stopping", "stopped"],
        "revision": [null, null, 1, 2, 3],
    }));
    let listed = json!([{"tasks": []}, {"tasks": [{"task": "a", "state": "running"}, {"task": "g", "state": "running"}]}]);
    let orders = json!([{"min": 12, "for": "1m"}, {"max": 2, "for": "2m"}, {"count": 25, "for": "30s"}, {"pause": true}, {"pause": false}]);
    let step = prop_oneof![
        12 => publish("metric.web.x", sample()),
        4 => publish("metric.web.y", sample()),
        1 => publish("metric.web.x", Just(json!({"source": "edge", "gone": true}))),
        8 => publish("task.web", task),
        1 => publish("inventory.web", one_of(listed)),
        2 => publish("scaling.web", object(json!({"status": ["observed"], "count": [0, 2, 5, 30], "generation": [null, 1]}))),
        3 => select(vec!["applied", "failed"]).prop_map(|status| Move::Answer("web".into(), status)),
        1 => publish("policy.web", policy()),
        1 => publish("override.web", one_of(orders)),
        1 => publish("override._all", Just(json!({"pause": true, "for": "25s"}))),
        14 => select(vec![1, 4, 10, 15, 30, 70]).prop_map(Move::Wait),
        1 => select(vec![5, 200]).prop_map(Move::Outage),
    ];
    (policy(), prop::collection::vec(step, 0..70)).prop_map(|(policy, mut moves)| {
        moves.insert(0, Move::Publish("policy.web".into(), policy));
        moves
    })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn counts_stay_within_bounds(moves in history()) {
        play(&moves, Disturbance::None, |engine, now, records| {
            let target = engine.state().targets.named("web").unwrap();
            let policy = target.service.policy.as_ref().unwrap();
            let order = target.overrides.active(now);
            for command in records.iter().filter_map(Record::command) {
                match order.map_or((None, None, None), |order| (order.count, order.min, order.max)) {
                    (Some(count), ..) => assert_eq!(command.to, count),
                    (_, Some(min), _) => assert!((min..=min.max(policy.max.0)).contains(&command.to)),
                    (.., Some(max)) => assert!((max.min(policy.min())..=max).contains(&command.to)),
                    _ => assert!((policy.min()..=policy.max.0).contains(&command.to)),
                }
                assert_eq!(Direction::between(command.from, command.to), Some(command.direction));
            }
        });
    }

    /// Judged from the inputs alone: a check's metric must have had a recent sample.
    #[test]
    fn no_scale_in_while_blind(moves in history()) {
        let mut scale_ins = Vec::new();
        let log = play(&moves, Disturbance::None, |engine, now, records| {
            let mut demands = records.iter().filter_map(Record::command).filter(|sent| sent.reason.code == Code::Demand);
            if demands.any(|command| command.direction == Direction::Down) {
                scale_ins.push((now, engine.state().targets.named("web").unwrap().service.policy.clone().unwrap()));
            }
        });
        for (now, policy) in scale_ins {
            policy.checks.iter().for_each(|check| check.each_signal(|metric, aggregation| {
                let fresh = |record: &Record| matches!(record, Record::Input(input)
                    if input.message.subject == format!("metric.web.{metric}")
                        && input.message.received <= now && now < input.time() + aggregation.stale_after);
                assert!(log.iter().any(fresh), "scaled in at {now} with no fresh {metric}");
            }));
        }
    }

    /// Judged from the commands and the policy alone, not from the logged cooldowns.
    #[test]
    fn no_command_inside_its_cooldown(moves in history()) {
        let stays = |step: &&Move| !matches!(step, Move::Answer(_, "failed")) && !matches!(step, Move::Publish(subject, _) if subject == "policy.web");
        let moves: Vec<Move> = moves[..1].iter().chain(moves.iter().filter(stays)).cloned().collect();
        let (mut up_from, mut down_from) = (at(0), at(0));
        play(&moves, Disturbance::None, |engine, now, records| {
            let pacing = engine.state().targets.named("web").unwrap().pacing().unwrap();
            for command in records.iter().filter_map(Record::command) {
                let is_up = command.direction == Direction::Up;
                assert!(command.reason.code != Code::Demand || now >= if is_up { up_from } else { down_from });
                up_from = up_from.max(if is_up { now + pacing.up.cooldown } else { Timestamp::EPOCH });
                down_from = now + pacing.down.cooldown;
            }
        });
    }

    #[test]
    fn every_cooldown_ends_once_and_generations_rise(moves in history()) {
        let (mut open, mut generation) = (Vec::new(), 0);
        let quiet = [Move::Publish("policy.web".into(), Value::Null), Move::Wait(1)];
        for record in play(&[&moves[..], &quiet].concat(), Disturbance::None, |_, _, _| {}) {
            match record {
                Record::Decision { decision: Decision::CooldownStarted(cooldown), .. } => open.push((cooldown.generation, cooldown.direction)),
                Record::Decision { decision: Decision::CooldownEnded(cooldown), time, .. } => {
                    open.remove(open.iter().position(|key| *key == (cooldown.generation, cooldown.direction)).unwrap());
                    assert!(cooldown.ends_at <= time);
                }
                Record::Decision { decision: Decision::Commanded(commanded), .. } => {
                    assert!(commanded.command.generation > std::mem::replace(&mut generation, commanded.command.generation));
                }
                _ => {}
            }
        }
        assert_eq!(open, []);
    }

    #[test]
    fn deciding_twice_yields_nothing_new(moves in history()) {
        assert_undisturbed(&moves, Disturbance::DecideAgain);
    }

    #[test]
    fn the_next_deadline_is_never_late(moves in history()) {
        assert_undisturbed(&moves, Disturbance::DecideEverySecond);
    }

    #[test]
    fn restarting_at_any_point_changes_no_command(moves in history()) {
        assert_undisturbed(&moves, Disturbance::RestartFromLog);
        assert_undisturbed(&moves, Disturbance::RestartFromSnapshot);
    }

    #[test]
    fn sending_timed_events_again_changes_no_command(moves in history()) {
        assert_undisturbed(&moves, Disturbance::ResendTimed);
    }

    #[test]
    fn an_export_replays_to_the_same_commands(moves in history()) {
        assert_export_reproduces(&moves);
    }
}
