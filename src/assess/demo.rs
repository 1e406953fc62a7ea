//! A made-up fleet. Generated load drives the HPA model, and what came of that is judged as a real record is.

use std::f64::consts::TAU;
use std::ops::Range;

use serde_json::json;

use super::{History, STEP, Workload};
use crate::core::number::tasks_for;
use crate::core::policy::ServicePolicy;
use crate::core::time::{Span, Timestamp};
use crate::simulate::draw::uniform;
use crate::simulate::period::Period;
use crate::simulate::report::Counts;
use crate::simulate::service::trial::{Peer, Signal, Trial};
use crate::trace::LoadTrace;

const METRIC: &str = "cpu_utilization";
/// All that a pod requests, in that metric.
const REQUEST: f64 = 100.0;
/// The most that the load strays from one minute to the next, as a share of it.
const NOISE: f64 = 0.05;

struct Kind {
    name: &'static str,
    /// The pods that the load would fill at an hour, counted from a midnight.
    load: fn(f64) -> f64,
    target: u32,
    /// The target that it really ran with, which the manifest may no longer say.
    ran_with: u32,
    min: u32,
    max: u32,
    cores: f64,
    /// Its CPU limit is its request.
    is_limited: bool,
}

fn day(hour: f64) -> f64 {
    1.0 - 0.6 * (TAU * (hour - 3.0) / 24.0).cos()
}

/// A rush that comes quicker than pods can start.
fn lunch(hour: f64) -> f64 {
    if (12.0..13.0).contains(&(hour % 24.0)) { 8.0 } else { 0.0 }
}

const USUAL: Kind =
    Kind { name: "", load: day, target: 70, ran_with: 70, min: 2, max: 60, cores: 0.5, is_limited: false };

const KINDS: [Kind; 7] = [
    Kind {
        name: "storefront",
        load: |hour| 10.0 * day(hour) + lunch(hour),
        target: 50,
        ran_with: 50,
        cores: 1.0,
        ..USUAL
    },
    Kind {
        name: "checkout",
        load: |hour| 6.0 * day(hour),
        target: 60,
        ran_with: 60,
        is_limited: true,
        ..USUAL
    },
    Kind { name: "mailer", load: |hour| if hour % 6.0 < 0.5 { 12.0 } else { 3.0 }, ..USUAL },
    Kind {
        name: "search",
        load: |hour| 8.0 + day(hour) / 4.0,
        target: 90,
        ran_with: 90,
        cores: 2.0,
        ..USUAL
    },
    Kind { name: "admin", load: |hour| 0.3 * day(hour), min: 3, ..USUAL },
    Kind { name: "thumbnails", load: |hour| 7.0 * day(hour), max: 9, is_limited: true, ..USUAL },
    Kind { name: "accounts", load: |hour| 5.0 * day(hour), ran_with: 45, ..USUAL },
];

/// One of each kind.
pub(crate) const WORKLOADS: usize = KINDS.len();

/// The kinds repeat, with other noise.
pub(crate) fn workload(index: usize, time: Range<Timestamp>) -> (Workload, History) {
    let (kind, round) = (&KINDS[index % WORKLOADS], index / WORKLOADS);
    let name = if round == 0 { kind.name.into() } else { format!("{}-{round}", kind.name) };
    let policy = |target: u32| -> ServicePolicy {
        let written = json!({"service": name, "mode": "shadow", "min": kind.min, "max": kind.max,
            "checks": [{"average": {"metric": METRIC, "target": target, "tolerance": "10%"}}],
            "warmup": "30s", "down": {"debounce": "5m"}});
        serde_json::from_value(written).expect("the policy is valid")
    };
    let times =
        std::iter::successors(Some(time.start), |time| Some(*time + STEP)).take_while(|at| *at < time.end);
    let samples = times.zip(0..).map(|(at, minute)| {
        let noise = 1.0 + NOISE * (2.0 * uniform(index as u64, minute) - 1.0);
        (at, REQUEST * (kind.load)(at.secs_f64() / 3600.0) * noise)
    });
    let mut signals = vec![Signal {
        metric: METRIC.parse().expect("the name is valid"),
        load: LoadTrace { samples: samples.collect(), step: STEP, dated: true, notes: Vec::new() },
        is_per_task: true,
        request: Some(REQUEST),
        ceiling: kind.is_limited.then_some(REQUEST),
    }];

    let (peer, period) = (Peer::Hpa(Box::default()), Period::new(time.start, time.end));
    let needed = tasks_for(signals[0].load.samples[0].1, kind.ran_with.into()).clamp(kind.min, kind.max);
    let first = [Counts { time: time.start, desired: needed, running: needed }];
    let trial =
        Trial { signals: &signals, counts: &first, capacity: REQUEST, startup: Span::minutes(1), period };
    let counts = trial.run_peer(&peer, &policy(kind.ran_with)).course.counts;
    // A record shows only what the pods carried.
    for (at, load) in signals[0].load.samples.iter_mut().filter(|_| kind.is_limited) {
        let running = counts[counts.partition_point(|counts| counts.time <= *at) - 1].running;
        *load = load.min(REQUEST * f64::from(running));
    }
    let history = History { time, counts, signals: Ok(signals), cores: Some(kind.cores), notes: Vec::new() };
    (Workload { policy: policy(kind.target), peer, notes: Vec::new() }, history)
}
