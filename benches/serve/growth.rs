//! What becomes of each interface, and of memory, as the log grows.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::rig::{Rig, memory, percentile};
use crate::throughput::{TARGETS, drain, introduce};
use crate::workload::{self, Mixed};

/// A backlog that fits the stream with room to spare.
const ROUND: usize = 2_500_000;

const COMMANDS: [&[&str]; 7] = [
    &["status"],
    &["history", "service-3"],
    &["explain", "service-3"],
    &["export"],
    &["verify"],
    &["rebuild"],
    &["publish", "metric.service-3.connections", "40"],
];
const QUERIES: [&str; 11] = [
    "events ORDER BY position DESC LIMIT 20",
    "events WHERE target = 'service-900' ORDER BY position DESC LIMIT 20",
    "events WHERE target = 'service-3' ORDER BY position DESC LIMIT 20",
    "events WHERE kind = 'policy' AND target = 'service-3'",
    "decisions ORDER BY position DESC LIMIT 20",
    "decisions WHERE target = 'service-3' ORDER BY position DESC LIMIT 20",
    "rejections ORDER BY position DESC LIMIT 20",
    "commands ORDER BY time DESC LIMIT 20",
    "targets",
    "shadow_comparison",
    "growth",
];

fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// For the next backlog, as a day's expiry would.
async fn make_room(rig: &Rig) -> Result<()> {
    let stream = rig.bus.event_stream().await?;
    rig.bus.purge_blocks_before(&stream, stream.last).await.map(drop)
}

/// The same thousand targets and ten thousand tasks, under a log of three sizes.
pub async fn scaling(rig: &Rig) -> Result<()> {
    introduce(rig, 1000).await?;
    let mut traffic = Mixed::new(1000);
    traffic.churns = false;
    let (mut logged, mut rows) = (0, indexmap::IndexMap::<String, Vec<f64>>::new());
    for size in [100_000, 1_000_000, 10_000_000] {
        while logged < size {
            let count = ROUND.min(size - logged);
            rig.publish(traffic.by_ref().take(count)).await?;
            drain(rig).await?.0.stop()?;
            make_room(rig).await?;
            logged += count;
        }
        rig.execute("ANALYZE").await?;
        let mut starts = Vec::new();
        for _ in 0..5 {
            let start = Instant::now();
            let mut serve = rig.serve("/leaderz").await?;
            starts.push(milliseconds(start));
            serve.stop()?;
        }
        rows.entry("serve, until it decides".into()).or_default().push(percentile(&mut starts, 0.5));
        for query in QUERIES {
            let start = Instant::now();
            rig.execute(&format!("SELECT * FROM evenkeel.{query}")).await?;
            rows.entry(query.into()).or_default().push(milliseconds(start));
        }
        for args in COMMANDS {
            let start = Instant::now();
            ensure!(rig.evenkeel(args).stdout(Stdio::null()).status()?.success(), "{args:?} failed");
            rows.entry(args.join(" ")).or_default().push(milliseconds(start));
        }
    }
    println!("milliseconds with 100,000, a million and ten million events:");
    for (what, times) in rows {
        println!("{}  {what}", times.iter().map(|time| format!("{time:8.0}")).join(""));
    }
    Ok(())
}

/// Stopped tasks and quiet sources are remembered for an hour, so memory can only level off over
/// hours. This runs the core through 28 of them on `replay`'s clock.
pub fn soak() -> Result<()> {
    const EVENTS_PER_SECOND: usize = 100;
    let mut replay = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    let mut replay = replay.args(["replay", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let mut input = BufWriter::new(replay.stdin.take().context("no standard input")?);
    let events = (0..1000).flat_map(workload::introduce).chain(Mixed::new(1000));
    for (count, (subject, payload)) in (1..=10_000_000).zip(events) {
        let seconds = count / EVENTS_PER_SECOND;
        // Every source is replaced by one of a new name each minute.
        let payload = payload.replace("proxy-", &format!("proxy-{}-", seconds / 60));
        writeln!(input, r#"{{"at":{},"subject":"{subject}","data":{payload}}}"#, 1_800_000_000 + seconds)?;
        if count.is_multiple_of(1_000_000) {
            println!("{count:>9} events: {:.0} MiB", memory(Some(replay.id()), "VmRSS")?);
        }
    }
    drop(input);
    ensure!(replay.wait()?.success(), "replay failed");
    Ok(())
}

/// One process through fifty million events. It is frozen while each backlog is published.
pub async fn growth(rig: &Rig) -> Result<()> {
    introduce(rig, TARGETS).await?;
    let (mut serve, mut traffic) = (rig.serve("/leaderz").await?, Mixed::new(TARGETS));
    for round in 1..=50_000_000 / ROUND {
        serve.freeze()?;
        rig.publish(traffic.by_ref().take(ROUND)).await?;
        let start = Instant::now();
        serve.thaw()?;
        rig.until_committed().await?;
        let (rate, memory) = (ROUND as f64 / start.elapsed().as_secs_f64(), memory(serve.pid(), "VmRSS")?);
        let size = rig.number("SELECT pg_total_relation_size('evenkeel.allocations') / 1024").await?;
        println!(
            "{:>9} events: {rate:.0} a second, {memory:.0} MiB of memory, allocations {size} KiB",
            round * ROUND
        );
        make_room(rig).await?;
    }
    Ok(())
}
