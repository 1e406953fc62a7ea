//! What a forecast achieves on loads of several shapes, and what holds of it on any input.

use std::f64::consts::TAU;

use evenkeel::core::forecast::{Forecaster, Goal};
use evenkeel::core::record::{Command, Direction};
use evenkeel::core::time::Span;
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::histories::{Disturbance, Move, assert_undisturbed, at, commands, play, seeded};

pub fn forecaster(startup: i64, risk: f64) -> Forecaster {
    Forecaster::new(Goal { startup: Span::seconds(startup), risk, per_task: 1.0 })
}

/// Over the last half of a load: tasks paid for by load, the share of samples above capacity,
/// and changes of count a sample.
#[derive(Debug)]
pub struct Outcome {
    pub cost: f64,
    pub over: f64,
    pub changes: f64,
}

/// Scales a fleet whose tasks serve one `step` after they are ordered.
pub fn follow(loads: &[f64], step: i64, risk: f64) -> Outcome {
    let (mut forecaster, mut counts) = (forecaster(step, risk), vec![1]);
    for (load, n) in loads.iter().zip(0..) {
        forecaster.observe(at(n * step), *load);
        counts.push(forecaster.outlook().unwrap().count(counts[n as usize], 1.0));
    }
    let judged = loads.len() / 2..loads.len();
    let mean = |of: &dyn Fn(usize) -> f64| judged.clone().map(of).sum::<f64>() / judged.len() as f64;
    Outcome {
        cost: mean(&|n| counts[n].into()) / mean(&|n| loads[n]),
        over: mean(&|n| (loads[n] > counts[n].min(counts[n - 1]).into()).into()),
        changes: mean(&|n| (counts[n] != counts[n - 1]).into()),
    }
}

/// `shape`, with noise of up to `noise` of itself either way.
pub fn noisy(samples: u32, noise: f64, shape: impl Fn(u32) -> f64) -> Vec<f64> {
    let mut random = StdRng::seed_from_u64(1);
    (0..samples)
        .map(|n| shape(n) * (1.0 + noise * (random.random::<f64>() - random.random::<f64>())))
        .collect()
}

#[test]
fn the_time_above_capacity_is_about_the_risk() {
    let loads = noisy(3000, 0.6, |n| 100.0 + 40.0 * (f64::from(n) / 1440.0 * TAU).sin());
    for risk in [0.2, 0.05, 0.01] {
        let outcome = follow(&loads, 60, risk);
        assert!((0.4 * risk..1.6 * risk).contains(&outcome.over), "{risk}: {outcome:?}");
        assert!(outcome.cost < 1.7 && outcome.changes < 0.25, "{risk}: {outcome:?}");
    }
}

#[test]
fn timers_are_met_without_holding_their_peak() {
    for period in [7, 20, 60] {
        let loads = noisy(2000, 0.1, |n| if n % period == 3 { 200.0 } else { 20.0 });
        let (outcome, at_peak) = (follow(&loads, 60, 0.005), 200.0 / (20.0 + 180.0 / f64::from(period)));
        assert!(outcome.over < 0.012 && outcome.cost < 0.6 * at_peak, "{period}: {outcome:?}");
    }
}

#[test]
fn a_daily_burst_is_met_ahead() {
    let outcome = follow(&noisy(288 * 8, 0.1, |n| if n % 288 / 12 == 9 { 300.0 } else { 30.0 }), 300, 0.002);
    // Reacting would be short for two steps a day.
    assert!(outcome.over < 1.0 / 288.0 && outcome.cost < 2.0, "{outcome:?}");
}

#[test]
fn a_weekend_is_told_from_a_working_day() {
    let (mut forecaster, week) = (forecaster(1800, 0.05), 7 * 48);
    let loads =
        noisy(
            7 * week,
            0.1,
            |n| if n % week < 5 * 48 && (18..34).contains(&(n % 48)) { 200.0 } else { 20.0 },
        );
    let mut orders = Vec::new();
    for (load, n) in loads.iter().zip(0..) {
        forecaster.observe(at(n * 1800), *load);
        orders.push(forecaster.outlook().unwrap().order);
    }
    let before_opening = |day: usize| orders[6 * week as usize + day * 48 + 16];
    assert!(before_opening(0) > 180.0, "Monday: {}", before_opening(0));
    assert!(before_opening(5) < 80.0, "Saturday: {}", before_opening(5));
}

#[test]
fn a_new_level_is_covered_for_as_long_as_it_lasts() {
    for rise in [1.5, 3.0] {
        let (mut forecaster, mut count) = (forecaster(60, 0.01), 1);
        for (load, n) in noisy(640, 0.02, |n| if n < 600 { 100.0 } else { 100.0 * rise }).into_iter().zip(0..)
        {
            forecaster.observe(at(n * 30), load);
            count = forecaster.outlook().unwrap().count(count, 1.0);
            let share = f64::from(count) / load;
            assert!(n < 600 || (0.98..1.25).contains(&share), "{count} for {load} at sample {n}");
        }
    }
}

#[test]
fn a_ramp_is_met_ahead() {
    let outcome = follow(&noisy(40, 0.0, |n| 100.0 + 20.0 * f64::from(n)), 60, 0.01);
    assert!(outcome.over == 0.0 && outcome.cost < 1.25, "{outcome:?}");
}

#[test]
fn nothing_is_bought_above_a_ceiling() {
    let loads: Vec<f64> = noisy(1500, 1.0, |_| 90.0).into_iter().map(|load| load.min(100.0)).collect();
    let outcome = follow(&loads, 60, 0.01);
    let mean_count = outcome.cost * loads[750..].iter().sum::<f64>() / 750.0;
    assert!(outcome.over == 0.0 && mean_count < 101.5, "{outcome:?}");
}

#[test]
fn the_unit_of_the_metric_makes_no_difference() {
    let orders = [1e-6, 1.0, 1e12].map(|unit| {
        let mut forecaster = Forecaster::new(Goal { startup: Span::minutes(1), risk: 0.05, per_task: unit });
        for (load, n) in noisy(300, 0.3, |_| 100.0 * unit).into_iter().zip(0..) {
            forecaster.observe(at(n * 60), load);
        }
        forecaster.outlook().unwrap().order / unit
    });
    assert!(orders.iter().all(|order| (order / orders[1] - 1.0).abs() < 0.02), "{orders:?}");
}

#[test]
fn memory_starts_small_and_stays_bounded() {
    let mut forecaster = forecaster(60, 0.01);
    let size = |forecaster: &Forecaster| rmp_serde::to_vec(forecaster).unwrap().len();
    forecaster.observe(at(0), 100.0);
    assert!(size(&forecaster) < 1000, "{}", size(&forecaster));
    for (load, n) in noisy(1200, 0.3, |_| 100.0).into_iter().zip(1..) {
        // Gaps of a month fill the history quickly.
        forecaster.observe(at(n * 30 + n / 300 * 2_592_000), load);
    }
    assert!(size(&forecaster) < 30_000, "{}", size(&forecaster));
}

fn publish(subject: &str, data: Value) -> Move {
    Move::Publish(subject.into(), data)
}

fn service(startup: Option<&str>) -> Vec<Move> {
    let check = json!({"forecast": {"metric": "rps", "per_task": 10}});
    vec![
        publish("policy.web", json!({"service": "web", "max": 1000, "startup": startup, "checks": [check]})),
        publish("scaling.web", json!({"status": "observed", "count": 1})),
    ]
}

fn commands_of(moves: &[Move]) -> Vec<Command> {
    commands(&play(moves, Disturbance::None, |_, _, _| {}))
}

/// A load every 30 s for `samples`, in equal parts from `sources` that report `apart` seconds apart.
fn reported(samples: u32, sources: i64, apart: i64) -> Vec<Move> {
    let mut moves = service(Some("1m"));
    for load in noisy(samples, 0.2, |n| 400.0 + 4.0 * f64::from(n)) {
        for source in 0..sources {
            let sample =
                json!({"value": load.round() / sources as f64, "source": format!("s{source}"), "time": 0});
            moves.extend([publish("metric.web.rps", sample), Move::Wait(apart)]);
        }
        moves.push(Move::Wait(30 - sources * apart));
    }
    moves
}

#[test]
fn sources_that_report_together_are_one_load() {
    let counts = |sources| -> Vec<_> {
        commands_of(&reported(150, sources, 0)).iter().map(|command| (command.time, command.to)).collect()
    };
    assert!(counts(1).len() > 10);
    assert_eq!(counts(4), counts(1));
}

#[test]
fn staggered_sources_are_covered_like_one() {
    let last = |sources, apart| commands_of(&reported(150, sources, apart)).last().unwrap().to;
    let (one, staggered) = (last(1, 0), last(5, 6));
    assert!(staggered.abs_diff(one) <= one / 10, "{staggered} and {one}");
}

#[test]
fn restarts_repeats_and_deciding_again_change_no_command() {
    let moves = reported(25, 2, 10);
    for disturbance in [
        Disturbance::DecideAgain,
        Disturbance::DecideEverySecond,
        Disturbance::RestartFromLog,
        Disturbance::RestartFromSnapshot,
        Disturbance::ResendTimed,
    ] {
        assert_undisturbed(&moves, disturbance);
    }
}

#[test]
fn applying_the_policy_again_changes_no_command() {
    let mut moves = reported(60, 1, 0);
    let plain = commands_of(&moves);
    moves.insert(moves.len() / 2, moves[0].clone());
    assert_eq!(commands_of(&moves), plain);
}

#[test]
fn the_explanation_has_a_horizon_learned_from_tasks() {
    let mut moves = service(None);
    moves.extend([
        publish("task.web", json!({"task": "a", "state": "starting"})),
        Move::Wait(540),
        publish("task.web", json!({"task": "a", "state": "running"})),
        publish("metric.web.rps", json!(100)),
    ]);
    let text = &commands_of(&moves)[0].reason.text;
    assert!(
        text.contains("horizon of 12m at risk 0.01, (expected 100 + margin 0.2) ÷ 10 per task = 11"),
        "{text}"
    );
}

#[test]
fn history_that_is_published_late_is_learned() {
    let mut moves = service(Some("1m"));
    moves.push(Move::Wait(6 * 3600));
    for minutes_ago in (0..300).rev() {
        let value = if minutes_ago % 20 == 18 { 500 } else { 50 };
        moves.push(publish("metric.web.rps", json!({"value": value, "time": minutes_ago * 60})));
    }
    let first = &commands_of(&moves)[0];
    assert!(first.direction == Direction::Up && first.to >= 45, "{first:?}");
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_samples_give_a_sound_outlook_that_a_snapshot_keeps(
        samples in prop::collection::vec((
            select(vec![-40, 0, 1, 7, 30, 30, 30, 30, 60, 300, 7200, 40_000_000]),
            prop_oneof![6 => 0.0..1000.0, 2 => Just(0.0), 1 => select(vec![1e-300, 1e-9, 1e15, f64::MAX])],
            select(vec![0, 60, 60, 60, 60, 900, 300_000_000]),
        ), 1..120),
        risk in select(vec![1e-300, 0.01, 0.5, 1.0 - 1e-16]),
    ) {
        let (mut forecaster, mut second, mut record) = (forecaster(60, risk), 0, 0.0);
        for (gap, load, startup) in samples {
            second += gap;
            forecaster.aim(Goal { startup: Span::seconds(startup), risk, per_task: 1.0 });
            forecaster.observe(at(second), load);
            let outlook = forecaster.outlook().unwrap();
            prop_assert!(outlook.expected >= 0.0 && outlook.order <= outlook.keep && outlook.keep.is_finite(), "{outlook:?}");
            prop_assert!(load == 0.0 || outlook.order > 0.0, "{outlook:?}");
            prop_assert!(load <= 1.01 * record || outlook.order >= load, "a record of {load}: {outlook:?}");
            record = load.max(record);
            let count = outlook.count(30, 1.0);
            prop_assert_eq!(outlook.count(count, 1.0), count);

            let before = forecaster.clone();
            forecaster.observe(at(second), load);
            prop_assert_eq!(&forecaster, &before);
        }
        let restored: Forecaster = rmp_serde::from_slice(&rmp_serde::to_vec(&forecaster).unwrap()).unwrap();
        prop_assert_eq!(restored, forecaster);
    }
}
