//! Events a second from a backlog in NATS to committed and decided, and the disk that they take.

use std::time::Instant;

use anyhow::Result;

use crate::floors;
use crate::rig::{Rig, cpu, percentile};
use crate::workload::{self, Event, Mixed};

pub const TARGETS: usize = 10_000;
const EVENTS: usize = 1_000_000;
const ROUNDS: usize = 3;

pub async fn introduce(rig: &Rig, targets: usize) -> Result<()> {
    rig.publish((0..targets).flat_map(workload::introduce)).await?;
    let mut serve = rig.serve("/leaderz").await?;
    rig.until_committed().await?;
    serve.stop().map(drop)
}

/// Seconds from starting `serve` until the backlog is committed and decided; and the CPU seconds
/// of `serve`, Postgres and NATS meanwhile.
pub async fn drain(rig: &Rig) -> Result<(evenkeel::dev::Server, f64, [f64; 3])> {
    let (postgres, nats, start) = (cpu(&rig.postgres)?, cpu(&rig.nats)?, Instant::now());
    let serve = rig.serve("/leaderz").await?;
    rig.until_committed().await?;
    let (seconds, used) = (start.elapsed().as_secs_f64(), rig.cpu(&serve)?);
    Ok((serve, seconds, [used[0], used[1] - postgres, used[2] - nats]))
}

pub async fn run(rig: &Rig) -> Result<()> {
    introduce(rig, TARGETS).await?;
    let (mut traffic, mut ratios, mut rates) = (Mixed::new(TARGETS), Vec::new(), Vec::new());
    let micros = |seconds: f64| seconds * 1e6 / EVENTS as f64;
    for _ in 0..ROUNDS {
        let events: Vec<Event> = traffic.by_ref().take(EVENTS).collect();
        let (floor, floor_cpu) = floors::copy(rig, &events).await?;
        rig.publish(events).await?;
        rig.execute("DROP TABLE bare; CHECKPOINT").await?;
        let (mut serve, seconds, used) = drain(rig).await?;
        serve.stop()?;
        let (rate, [serve, postgres, nats]) = (EVENTS as f64 / seconds, used.map(micros));
        println!(
            "{rate:.0} events/s (CPU µs each: serve {serve:.1}, Postgres {postgres:.1}, NATS {nats:.1}); \
             bare COPY {floor:.0} rows/s ({:.1} µs)",
            micros(floor_cpu)
        );
        ratios.push(rate / floor);
        rates.push(rate);
    }
    println!("beside a bare COPY: {:.2} times, at the median", percentile(&mut ratios, 0.5));
    let one_by_one = floors::row_by_row(rig, &traffic.take(3000).collect::<Vec<_>>()).await?;
    println!(
        "beside {one_by_one:.0} single inserts a second: {:.0} times",
        percentile(&mut rates, 0.5) / one_by_one
    );

    let commands = rig.number("SELECT count(*) FROM evenkeel.commands").await?;
    let rows = rig.number("SELECT position FROM evenkeel.clusters").await?;
    println!("{rows} rows logged, with {commands} commands");
    let bytes = "SELECT sum(pg_total_relation_size(relid)) / (SELECT count(*) FROM evenkeel.samples)
        FROM pg_partition_tree('evenkeel.samples_recent')";
    println!("disk for a sample, with indexes: {:.0} bytes", rig.number(bytes).await?);
    Ok(())
}
