//! evenkeel beside the real HPA controller, each on a fresh Kubernetes. `scripts/bench-hpa` runs it.
//!
//! In `pipeline` each reads the pods in its usual way. In `reaction` and `scale` the HPA's adapter has a
//! new value at once, and evenkeel's sample is published straight to NATS. Counts are timed on a watch
//! of the Deployments. `sources` measures evenkeel alone.

mod adapter;
mod contest;
mod fleet;
#[path = "../../tests/platforms/rigs/mod.rs"]
mod rigs;
mod sources;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use itertools::Itertools;

use self::contest::{Contest, START, Setup, Side};
use self::fleet::Measure;

const PARTS: [&str; 4] = ["pipeline", "reaction", "scale", "sources"];
const REACTING: usize = 40;
const RAMPING: usize = 5;
const MANY: usize = 1000;
const STEADY_PERIODS: u32 = 3;
const HALF_AS_MUCH_AGAIN: u32 = START * 3 / 2;

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// For gauges and then for counters: the median seconds from a step in the pods' load to the first
/// change, and to within one replica of the new count, which is where the HPA's tolerance may stop it.
async fn pipeline(side: Side) -> [[f64; 2]; 2] {
    let (contest, mut stepped) = (Contest::start(side, REACTING, Setup::ScrapedPods).await, Vec::new());
    let step = async |name: &str| {
        stepped.push((name.to_owned(), Instant::now()));
        contest.set_load(name, HALF_AS_MUCH_AGAIN).await;
    };
    contest.over_a_period(step).await;
    let mut times = Vec::new();
    for (name, time) in stepped {
        let ends =
            [contest.reached(&name, START + 1).await, contest.reached(&name, HALF_AS_MUCH_AGAIN - 1).await];
        assert!(ends[0] > time, "{name} scaled before the step");
        times.push((Measure::of(&name), ends.map(|end| (end - time).as_secs_f64())));
    }
    [Measure::Gauge, Measure::Counter].map(|measure| {
        [0, 1].map(|end| median(times.iter().filter(|(own, _)| *own == measure).map(|(_, ends)| ends[end])))
    })
}

/// Median seconds to a small step, median seconds to a tenfold one, and the most writes that took.
async fn reaction(side: Side) -> [f64; 3] {
    let contest = Contest::start(side, REACTING + RAMPING, Setup::Pods).await;
    let (ramping, mut medians) = (&contest.names[..RAMPING], Vec::new());
    for (is_ramp, replicas) in [(false, HALF_AS_MUCH_AGAIN), (true, START * 10)] {
        let (mut stepped, mut seconds) = (Vec::new(), Vec::new());
        let step = async |name: &str| {
            if ramping.iter().any(|own| own == name) == is_ramp {
                stepped.push((name.to_owned(), Instant::now()));
                contest.set_load(name, replicas).await;
            }
        };
        contest.over_a_period(step).await;
        for (name, time) in stepped {
            seconds.push((contest.reached(&name, replicas).await - time).as_secs_f64());
        }
        medians.push(median(seconds));
    }
    [medians[0], medians[1], ramping.iter().map(|name| contest.changes(name).len()).max().unwrap() as f64]
}

/// Steady CPU, in thousandths of a core, of the autoscaler and of the control plane; and the
/// seconds until all have stepped.
async fn scale(side: Side) -> [f64; 3] {
    let contest = Contest::start(side, MANY, Setup::NoPods).await;
    let (started, before) = (Instant::now(), contest.cpu());
    for _ in 0..STEADY_PERIODS {
        contest.over_a_period(async |name| contest.set_load(name, START).await).await;
    }
    let (after, elapsed) = (contest.cpu(), started.elapsed().as_secs_f64());
    let [own, plane] = [0, 1].map(|which| 1000.0 * (after[which] - before[which]) / elapsed);

    let (stepped, mut last) = (Instant::now(), Instant::now());
    for name in &contest.names {
        contest.set_load(name, HALF_AS_MUCH_AGAIN).await;
    }
    for name in &contest.names {
        last = last.max(contest.reached(name, HALF_AS_MUCH_AGAIN).await);
    }
    [own, plane, (last - stepped).as_secs_f64()]
}

fn row(measure: &str, hpa: f64, evenkeel: f64) {
    println!("{measure:<72} {hpa:>9.3} {evenkeel:>9.3} {:>8.1}", hpa / evenkeel);
}

#[tokio::main]
async fn main() {
    let parts = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect_vec();
    assert!(parts.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    println!("{:<72} {:>9} {:>9} {:>8}", "", "HPA", "evenkeel", "ratio");
    if wants("pipeline") {
        let (hpa, own) = (pipeline(Side::Hpa).await, pipeline(Side::Evenkeel).await);
        for (at, measure) in ["a gauge", "a counter's rate"].into_iter().enumerate() {
            row(&format!("Step in {measure} to spec.replicas, median of 20 (s)"), hpa[at][0], own[at][0]);
            row("The same, to 14 of the 15 replicas that it needs (s)", hpa[at][1], own[at][1]);
        }
    }
    if wants("reaction") {
        let (hpa, own) = (reaction(Side::Hpa).await, reaction(Side::Evenkeel).await);
        row("Sample to spec.replicas, median of 40 (s)", hpa[0], own[0]);
        row("10 to 100 replicas, median of 5 (s)", hpa[1], own[1]);
        row("10 to 100 replicas (writes)", hpa[2], own[2]);
    }
    if wants("scale") {
        let (hpa, own) = (scale(Side::Hpa).await, scale(Side::Evenkeel).await);
        row("1,000 step at once, until all have changed (s)", hpa[2], own[2]);
        row(
            "1,000 steady: HPA, API server, etcd; or evenkeel, Postgres, NATS (mCPU)",
            hpa[0] + hpa[1],
            own[0],
        );
        row("The same, with the API server and etcd on both sides (mCPU)", hpa[0] + hpa[1], own[0] + own[1]);
    }
    if wants("sources") {
        println!("{:<72} {:>19.0}", "The connector, for 1,000 Redis queues (mCPU)", sources::queues().await);
        println!("{:<72} {:>19.0}", "The connector, for 5,000 scraped pods (mCPU)", sources::pods().await);
    }
    println!(
        "Load average at the end: {}",
        std::fs::read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap()
    );
}
