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
fn record(policy: &Value, mut publish: impl FnMut(i64, &[u32]) -> Vec<(&'static str, Value)>) -> Vec<Record> {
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
            log[before..].iter().filter_map(Record::command).for_each(|command| fleet.obey(command));
        }
        running.push(engine.state().targets.named(&name).unwrap().counts().running);
    }
    log
}

/// The recorded run and the policy's.
fn backtest(policy: &Value, log: &[Record], settings: &Settings) -> (Value, Value) {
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
    let runs = &json!(report.unwrap())["runs"];
    assert_eq!((&runs[0]["name"], &runs[1]["name"]), (&json!("recorded"), &json!("evenkeel")));
    (runs[0].clone(), runs[1].clone())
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
        (1..=4).filter_map(task).collect()
    });
    let (recorded, same) = backtest(&batch(4000), &log, &Settings::default());
    assert_same(&recorded, &same, &["node_hours", "peak", "commands"]);
    assert_eq!((&recorded["peak"], &recorded["wait"]), (&json!(4), &same["wait"]));
    assert_eq!(backtest(&batch(8000), &log, &Settings::default()).1["peak"], 2);
}
