//! Backtests, on logs that the core wrote while it scaled a stand-in fleet.

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::number::Count;
use evenkeel::core::policy::Policy;
use evenkeel::core::record::Record;
use evenkeel::core::time::{Span, Timestamp};
use evenkeel::scenario::{Fleet, FleetSettings};
use evenkeel::simulate::{Progress, Settings, pool, service};
use serde_json::{Value, json};

const SECONDS: i64 = 3600;

fn at(second: i64) -> Timestamp {
    Timestamp::from_secs_f64(1.8e9) + Span::seconds(second)
}

/// An hour's log of `web`, which starts with 10 tasks, or of `batch/small` with 1 node.
/// `publish` is given each second and the running tasks of every second so far.
fn record(policy: &Value, publish: impl FnMut(i64, &[u32]) -> Vec<(&'static str, Value)>) -> Vec<Record> {
    record_on(Span::ZERO, policy, publish)
}

/// On a platform that refuses commands for the length of a `deployment` after each change, as Nomad does.
fn record_on(
    deployment: Span,
    policy: &Value,
    mut publish: impl FnMut(i64, &[u32]) -> Vec<(&'static str, Value)>,
) -> Vec<Record> {
    let mut locked_until = at(0);
    let (mut engine, mut fleet, mut log, mut running) =
        (Engine::new(), Fleet::default(), Vec::new(), vec![10]);
    let name = Policy::from_value(policy).unwrap().name().clone();
    let settings =
        |count| FleetSettings { count: Count(count), startup: Span::seconds(30), ..Default::default() };
    match name.as_str() {
        "web" => fleet.add_service(&name, settings(10), at(0)),
        _ => fleet.add_group(&name, &"small".parse().unwrap(), settings(1), at(0)),
    }
    engine.ingest(Message::new(format!("policy.{name}"), policy.to_string(), at(0)), &mut log);
    for second in 0..SECONDS {
        let now = at(second);
        let mut news: Vec<_> = publish(second, &running)
            .into_iter()
            .map(|(subject, data)| Message::new(subject, data.to_string(), now))
            .collect();
        while !news.is_empty()
            || fleet.next_due().is_some_and(|due| due <= now)
            || engine.next_deadline().is_some_and(|due| due <= now)
        {
            let before = log.len();
            std::iter::from_fn(|| fleet.pop_due(now))
                .chain(news.drain(..))
                .for_each(|message| engine.ingest(message, &mut log));
            engine.decide(now, &mut log);
            for command in log[before..].iter().filter_map(Record::command) {
                if now < locked_until {
                    let error = "400 Bad Request: job scaling blocked due to active deployment";
                    let answer = json!({"status": "failed", "command": command.id, "error": error});
                    news.push(Message::new("scaling.web", answer.to_string(), now));
                } else {
                    fleet.obey(command);
                    locked_until = now + deployment;
                }
            }
        }
        running.push(engine.state().targets.named(&name).unwrap().counts().running);
    }
    log
}

/// The recorded run and the policy's.
fn backtest(policy: &Value, log: &[Record], settings: &Settings) -> (Value, Value) {
    let runs = &report(policy, log, settings)["runs"];
    assert_eq!((&runs[0]["name"], &runs[1]["name"]), (&json!("recorded"), &json!("evenkeel")));
    (runs[0].clone(), runs[1].clone())
}

fn report(policy: &Value, log: &[Record], settings: &Settings) -> Value {
    let (since, until, progress) = (at(0), at(SECONDS), Progress::hidden());
    let report = match Policy::from_value(policy).unwrap() {
        Policy::Service(policy) => {
            let mut history = service::History::new(&policy, settings, since, until);
            log.iter().for_each(|record| history.hear(record));
            service::backtest(&policy, history, settings, &progress)
        }
        Policy::Pool(policy) => {
            let mut history = pool::History::new(&policy, since, until);
            log.iter()
                .filter(|record| pool::History::KINDS.contains(&record.kind()))
                .for_each(|record| history.hear(record));
            pool::backtest(&policy, history, settings, &progress)
        }
    };
    json!(report.unwrap())
}

fn web(check: Value) -> Value {
    json!({"service": "web", "max": 100, "checks": [check]})
}

fn every_15s(second: i64, subject: &'static str, data: Value) -> Vec<(&'static str, Value)> {
    Vec::from_iter((second % 15 == 0).then_some((subject, data)))
}

#[track_caller]
fn assert_same(recorded: &Value, ours: &Value, figures: &[&str]) {
    for figure in figures {
        let (a, b) = (recorded[figure].as_f64().unwrap(), ours[figure].as_f64().unwrap());
        assert!((a - b).abs() < 1e-9, "{figure}: {recorded} against {ours}");
    }
}

#[test]
fn an_unchanged_policy_does_what_it_did_overrides_included() {
    let policy = web(json!({"total": {"metric": "load", "per_task": 4}}));
    let log = record(&policy, |second, _| {
        let load = 20.0 + 15.0 * (second as f64 / 300.0).sin();
        let mut news = every_15s(second, "metric.web.load", json!({"value": load, "source": "a"}));
        news.extend(every_15s(second, "metric.web.load", json!({"value": 20, "source": "b"})));
        news.extend((second == 1000).then(|| ("override.web", json!({"min": 40, "for": "5m"}))));
        news
    });
    let (recorded, ours) = backtest(&policy, &log, &Settings::default());
    assert_eq!(recorded["peak"], 40);
    assert_same(&recorded, &ours, &["cost", "shortfall", "time_short", "peak", "commands", "reversals"]);
}

#[test]
fn an_average_becomes_load_before_new_counts_divide_it() {
    let average = |target| web(json!({"average": {"metric": "load", "target": target}}));
    // The load steps from 40 to 60, and its average is reported 45 s late.
    let log = record(&average(4), |second, running| {
        let then = (second - 45).max(0);
        every_15s(
            second,
            "metric.web.load",
            json!(if then < 600 { 40.0 } else { 60.0 } / f64::from(running[then as usize])),
        )
    });
    let (recorded, ours) = backtest(&average(4), &log, &Settings::default());
    assert_same(&recorded, &ours, &["cost", "shortfall", "peak", "commands"]);
    // Replayed as it stands, an average of 4 would double the count again and again. Multiplied
    // by the count at its arrival, it would show a load of 90.
    let (recorded, ours) = backtest(&average(2), &log, &Settings::default());
    assert_eq!((&recorded["peak"], &ours["peak"], &ours["commands"]), (&json!(15), &json!(30), &json!(2)));
}

#[test]
fn the_unchanged_policy_is_run_beside_a_changed_one_and_held_to_the_record() {
    let total = |per_task| web(json!({"total": {"metric": "load", "per_task": per_task}}));
    let load = |second: i64| json!(40.0 + 30.0 * (second as f64 / 300.0).sin());
    let log = record(&total(4), |second, _| every_15s(second, "metric.web.load", load(second)));
    let changed = report(&total(8), &log, &Settings::default());
    let again = &changed["reproduction"];
    assert_eq!((&again["agrees"], &again["count_error"]), (&json!(true), &json!(0.0)));
    assert_same(&changed["runs"][0], &again["run"], &["cost", "shortfall", "commands"]);
    assert!(changed["unknowns"].to_string().contains("turned away"));

    // Someone else keeps setting the count, which no run knows of.
    let log = record(&total(4), |second, _| {
        let mut news = every_15s(second, "metric.web.load", load(second));
        news.extend(every_15s(second, "scaling.web", json!({"status": "observed", "count": 60})));
        news
    });
    assert_eq!(report(&total(4), &log, &Settings::default())["reproduction"]["agrees"], false);
}

#[test]
fn a_long_lag_does_not_hide_the_load() {
    let policy = web(json!({"average": {"metric": "load", "target": 4, "lag": "10m"}}));
    let load = |second: i64| 40.0 + second as f64 / 12.0;
    for late in [0, 45, 240] {
        let mut ran = Vec::new();
        let log = record(&policy, |second, running| {
            ran = running.to_vec();
            let then = (second - late).max(0);
            every_15s(second, "metric.web.load", json!(load(then) / f64::from(running[then as usize])))
        });
        let short: f64 =
            (0..SECONDS).map(|second| (load(second) - 4.0 * f64::from(ran[second as usize])).max(0.0)).sum();
        let truth = short / (0..SECONDS).map(load).sum::<f64>();
        let shown = backtest(&policy, &log, &Settings::default()).0["shortfall"].as_f64().unwrap();
        assert!(truth > 0.02 && (shown / truth - 1.0).abs() < 0.2, "{late} s late: {shown} for {truth}");
    }
}

#[test]
fn refusals_during_a_deployment_hold_every_run_back() {
    let policy = web(json!({"total": {"metric": "load", "per_task": 4}}));
    let publish = |second, _: &[u32]| every_15s(second, "metric.web.load", json!(40 + second / 12));
    let log = record_on(Span::minutes(5), &policy, publish);
    let report = report(&policy, &log, &Settings::default());
    let [recorded, ours] = [0, 1].map(|row| report["runs"][row]["shortfall"].as_f64().unwrap());
    assert!(recorded > 0.05 && (ours / recorded - 1.0).abs() < 0.2, "{ours} for {recorded}");
    assert_eq!(report["reproduction"]["agrees"], true);
}

#[test]
fn a_backlog_becomes_arrivals_which_more_workers_then_drain() {
    let queue = |workers: u32| json!({"service": "web", "min": workers, "max": workers, "checks": [{"queue": {"metric": "backlog", "per_task": 10}}]});
    // Ten workers take 5 items a second. For ten minutes 8 arrive, and then none.
    let log = record(&queue(10), |second, _| {
        every_15s(second, "metric.web.backlog", json!((8 * second.min(600) - 5 * second).max(0)))
    });
    let (recorded, same) = backtest(&queue(10), &log, &Settings::default());
    assert_eq!((&recorded["wait"]["max"], &same["wait"]["max"]), (&json!(360.0), &json!(360.0)));
    let (_, more) = backtest(&queue(20), &log, &Settings { initial: Some(Count(20)), ..Settings::default() });
    assert_eq!(more["wait"]["max"], 0.0);
}

#[test]
fn a_pool_runs_the_recorded_tasks_again() {
    let batch = |cpu: u32| json!({"pool": "batch", "groups": [{"name": "small", "resources": {"cpu": cpu}, "min": 1, "max": 9, "startup": "30s"}]});
    let log = record(&batch(4000), |second, _| {
        let task = |n: u32| {
            let (state, node) = match second {
                0 if n > 1 => ("pending", None),
                0 => ("running", Some(format!("small-{n}"))),
                30 if n > 1 => ("running", Some(format!("small-{n}"))),
                _ if second == 600 + i64::from(n > 1) * 30 => ("stopped", None),
                _ => return None,
            };
            let news = json!({"task": n, "state": state, "node": node, "pool": "batch", "resources": {"cpu": 4000}, "duration": "10m"});
            Some(("task.render", news))
        };
        // It fits no node, so no row counts its wait.
        let giant =
            json!({"task": "giant", "state": "pending", "pool": "batch", "resources": {"cpu": 64000}});
        (1..=4).filter_map(task).chain((second == 0).then_some(("task.render", giant))).collect()
    });
    let (recorded, same) = backtest(&batch(4000), &log, &Settings::default());
    assert_same(&recorded, &same, &["node_hours", "peak", "commands"]);
    assert_eq!((&recorded["peak"], &recorded["wait"]), (&json!(4), &same["wait"]));
    assert_eq!(report(&batch(8000), &log, &Settings::default())["reproduction"]["count_error"], 0.0);
    assert_eq!(backtest(&batch(8000), &log, &Settings::default()).1["peak"], 2);
}
