//! The models against what the real programs do. The HPA's figures were measured on the
//! controller of Kubernetes 1.34.3, from 10 replicas, with pods that were ready after 10 s.

use serde_json::json;

use super::behavior::Stabilizer;
use super::hpa::Tolerance;
use super::per_pod::Census;
use super::*;
use crate::simulate::service::pods::Pod;

const START: Timestamp = Timestamp::EPOCH;

fn goal(shape: Shape) -> Goal {
    let aim = Aim { feed: 0, shape, target: 4.0, is_cpu: false, is_utilization: false };
    Goal { aims: vec![aim], min: 1, max: 1000, idles: false, schedules: Vec::new() }
}

/// Each change of count, with its second. `average` is the metric at a second, given the running tasks.
fn changes(
    mut model: Box<dyn Controller>,
    seconds: u32,
    average: impl Fn(f64, f64) -> f64,
) -> Vec<(f64, u32)> {
    let (mut fleet, mut changes) = (Fleet::new(10, Span::seconds(10)), Vec::new());
    for now in (0..i64::from(seconds) * 2).map(|halves| START + Span::millis(500 * halves)) {
        fleet.ripen(now);
        let (running, value) = (fleet.running, average(now.secs_f64(), fleet.running.into()));
        model.hear(
            Sample { value: Some(value), total: value * f64::from(running), running, ..Sample::default() },
            now,
        );
        if let Some((count, _)) = model.act(&fleet, now) {
            fleet.scale(count, now);
            changes.push((now.secs_f64(), count));
        }
    }
    changes
}

fn counts(changes: &[(f64, u32)]) -> Vec<u32> {
    changes.iter().map(|(_, count)| *count).collect()
}

fn hpa(reads_average: bool, hpa_behavior: bool) -> Box<dyn Controller> {
    let shape = if reads_average { Shape::Average } else { Shape::Total };
    Peer::all(&Settings { hpa_behavior, ..Settings::default() })[0].model(goal(shape), START)
}

#[test]
fn the_hpa_reacts_within_a_sync_period_and_in_half_of_one_on_average() {
    // Measured: a median of 8.0 s, and at most 14.5 s.
    let wait = |step: f64| {
        changes(hpa(false, false), 60, |now, running| if now < step { 40.0 } else { 60.0 } / running)[0].0
            - step
    };
    let mut waits: Vec<_> = (0..30).map(|phase| wait(20.0 + f64::from(phase) / 2.0)).collect();
    waits.sort_by(f64::total_cmp);
    assert_eq!((waits[15], waits[29]), (7.5, 14.5));
}

#[test]
fn the_hpa_takes_45_seconds_from_its_first_doubling_to_tenfold() {
    assert_eq!(
        changes(hpa(false, false), 120, |_, running| 400.0 / running),
        [(7.5, 20), (22.5, 40), (37.5, 80), (52.5, 100)]
    );
}

#[test]
fn the_hpa_overshoots_on_a_stale_average_as_the_real_one_does() {
    for (lag, expected) in [(60.0, &[15, 23, 35, 53][..]), (62.0, &[15, 23, 35, 53, 80])] {
        let average = |now, running| if now < 7.5 + lag { 6.0 } else { 60.0 / running };
        assert_eq!(counts(&changes(hpa(true, false), 120, average)), expected);
    }
}

#[test]
fn the_hpa_scales_in_after_its_window_and_grows_by_the_limit_of_its_code_path() {
    for (behavior, expected) in [(false, &[1, 4, 8, 16, 20][..]), (true, &[1, 5, 10, 20])] {
        let changes =
            changes(hpa(false, behavior), 600, |now, running| if now < 400.0 { 4.0 } else { 80.0 } / running);
        assert_eq!(counts(&changes), expected);
        assert_eq!(changes[0].0, 322.5);
    }
}

#[test]
fn nomad_goes_from_10_to_15_to_22_and_back_when_the_average_outlasts_its_cooldown() {
    let run = |stale: f64, cooldown| {
        let settings = Settings { nomad_cooldown: Some(Span::seconds(cooldown)), ..Settings::default() };
        let model = Peer::all(&settings)[2].model(goal(Shape::Average), START);
        counts(&changes(model, 400, |now, running| if now < 90.0 { stale } else { stale * 10.0 / running }))
    };
    assert_eq!(run(5.8, 60), [15, 22, 15]);
    // It rounds up, so exactly one and a half times the target goes one further.
    assert_eq!(run(6.0, 60), [15, 23, 15]);
    assert_eq!(run(6.0, 300), [15]);
}

#[test]
fn knative_panics_at_a_burst_and_then_only_halves() {
    let model = Peer::Knative.model(goal(Shape::Total), START);
    let changes = changes(
        model,
        400,
        |now, running| if (100.0..130.0).contains(&now) { 400.0 } else { 40.0 } / running,
    );
    let reached = changes.iter().position(|(_, count)| *count == 100).unwrap();
    assert!(changes[reached].0 <= 107.0 && changes[reached + 1].0 > 165.0, "{changes:?}");
    assert_eq!(changes[reached + 1].1, 50);
    assert_eq!(changes.last().unwrap().1, 10);
}

const CPU: Aim = Aim { feed: 0, shape: Shape::PerTask, target: 50.0, is_cpu: true, is_utilization: true };

#[test]
fn the_hpa_counts_doubtful_pods_against_the_change() {
    // Mean use, usable, unready and missing pods, the replicas, and what the controller's sums give.
    for (mean, usable, unready, missing, replicas, expected) in [
        (55.9, 20, 0, 0, 20, 20), // a whole 55% is within a tenth of 50%
        (80.0, 20, 0, 0, 20, 32),
        (100.0, 4, 6, 0, 10, 10), // with the unready as idle it is 40%, on the other side
        (100.0, 8, 2, 0, 10, 16),
        (10.0, 8, 0, 2, 10, 6),   // the missing as full: (80 + 200) ÷ 50
        (10.0, 8, 2, 0, 10, 2),   // the unready play no part in a scale-in
        (35.0, 14, 0, 1, 10, 10), // in a rollout, 15 × 39 ÷ 50 is more than there should be
    ] {
        let census = Census { used: mean * f64::from(usable), usable, unready, missing };
        assert_eq!(census.proposal(&CPU, replicas, Tolerance::default()), Some(expected), "{census:?}");
    }
    assert_eq!(Census { unready: 3, ..Census::default() }.proposal(&CPU, 3, Tolerance::default()), None);
}

#[test]
fn the_hpa_sets_cpu_aside_only_while_a_pod_is_young() {
    let at = |second| START + Span::seconds(second);
    let pod = |id, born, ready_at| Pod {
        id,
        born: at(born),
        started: at(born + 60),
        ready_at: at(ready_at),
        is_ready: ready_at <= 1000,
    };
    // Old and unready; old and silent; young and unready; ready since the sample began; young and ready; Pending.
    let pods = [
        pod(0, 0, 1030),
        pod(1, 0, 60),
        pod(2, 800, 1030),
        pod(3, 930, 990),
        pod(4, 900, 960),
        pod(5, 995, 1055),
    ];
    let sample = Sample {
        time: at(1000),
        tasks: vec![(0, 90.0), (2, 90.0), (3, 70.0), (4, 40.0)],
        ..Sample::default()
    };
    assert_eq!(
        Census::of(&pods, &sample, &CPU, at(1000)),
        Census { used: 130.0, usable: 2, unready: 3, missing: 1 }
    );
}

#[test]
fn a_behavior_limits_each_period_from_the_count_at_its_start() {
    let limits = json!([{"type": "Pods", "value": 4, "periodSeconds": 60}, {"type": "Percent", "value": 10, "periodSeconds": 60}]);
    for (select, expected) in [("Max", [72, 72, 64, 57]), ("Min", [76, 76, 72, 68]), ("Disabled", [80; 4])] {
        let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": select, "policies": limits}});
        let (mut stabilizer, mut count) =
            (Stabilizer::new(serde_json::from_value(behavior).unwrap(), None), 80);
        stabilizer.next_count(count, count, (1, 100), START);
        let counts = [15, 30, 75, 135].map(|second| {
            count = stabilizer.next_count(10, count, (1, 100), START + Span::seconds(second));
            count
        });
        assert_eq!(counts, expected, "{select}");
    }
}
