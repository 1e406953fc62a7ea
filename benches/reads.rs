//! How long each page and each everyday command takes, and what reading costs the writer.
//!
//! `cargo bench --bench reads -- [TARGETS EVENTS]`

// The servers and the traffic are those of the writer's benchmark, which uses more of them.
#[allow(dead_code)]
#[path = "serve/rig.rs"]
mod rig;
#[allow(dead_code)]
#[path = "serve/workload.rs"]
mod workload;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel::dev::{Server, temporary_folder};
use futures::StreamExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::rig::{Rig, cpu, percentile};
use self::workload::{Mixed, introduce, name};

const RUNS: usize = 5;
const PROBES: u32 = 60;
/// The stream holds only so much that is not committed.
const EVENTS_AT_ONCE: usize = 500_000;

#[tokio::main]
async fn main() -> Result<()> {
    let numbers: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    match numbers[..] {
        [targets, events] => measure(targets, events).await,
        _ => measure(10, 10_000).await.and(measure(10_000, 10_000_000).await),
    }
}

async fn measure(targets: usize, events: usize) -> Result<()> {
    let rig = Rig::start().await?;
    let serve = rig.serve("/leaderz").await?;
    rig.publish((0..targets).flat_map(introduce)).await?;
    rig.publish(pool(targets.min(1000))).await?;
    let (mut traffic, mut halfway) = (Mixed::new(targets), 0.0);
    let lots = events.div_ceil(EVENTS_AT_ONCE).max(2);
    for lot in 0..lots {
        rig.publish(traffic.by_ref().take(events / lots)).await?;
        rig.until_committed().await?;
        if lot < lots / 2 {
            halfway = rig.number("extract(epoch FROM now())").await?;
        }
    }
    // Autovacuum would have done this in the time that such a log takes to grow.
    rig.execute("ANALYZE").await?;

    // Traffic follows Zipf's law, so the first target has about a tenth of a large cluster's events.
    let (usual, busiest) = (name(targets / 2), name(0));
    let decision = rig.number("SELECT max(position) FROM evenkeel.decisions").await?;
    println!(
        "\n{targets} targets, {events} events; milliseconds, of {RUNS} runs\n{:>8} {:>8} {:>8}",
        "median", "least", "CPU"
    );
    let pages = [
        "/".into(),
        "/?q=service-7".into(),
        format!("/targets/{usual}"),
        format!("/targets/{busiest}"),
        "/targets/batch".into(),
        format!("/decisions/{decision}"),
        "/rejections".into(),
        "/metrics".into(),
    ];
    for page in &pages {
        time(&rig, &serve, page, async || get(&serve, page).await).await?;
    }

    let folder = temporary_folder()?;
    let policy = folder.path().join("policy.json");
    std::fs::write(&policy, json!({"service": usual, "max": 200}).to_string())?;
    for line in [
        "status --limit 40".into(),
        "status".into(),
        "status --json".into(),
        "history".into(),
        format!("history {usual}"),
        format!("explain {usual}"),
        format!("explain {usual} --at {halfway}"),
        format!("explain {busiest}"),
        format!("explain {busiest} --at {halfway}"),
        "explain batch".into(),
        format!("explain batch --at {halfway}"),
        format!("publish metric.{usual}.connections 40"),
        format!("pause {usual}"),
        format!("override {usual} --min 3"),
        format!("resume {usual}"),
        "apply policy.json".into(),
    ] {
        let mut command = rig.evenkeel(&line.split(' ').collect::<Vec<_>>());
        let run = async || {
            let output = command.current_dir(&folder).output()?;
            ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        time(&rig, &serve, &line, run).await?;
    }

    let alone = sample_to_command(&rig, "alone").await?;
    let watched = tokio::select! {
        delay = sample_to_command(&rig, "watched") => delay?,
        Err(error) = browse(&serve, &pages) => return Err(error),
    };
    println!(
        "From sample to command: {alone:.1} ms, and {watched:.1} ms while pages are fetched without a pause."
    );
    Ok(())
}

/// A pool with ten tasks on each node.
fn pool(nodes: usize) -> Vec<workload::Event> {
    let group = json!({"name": "small", "resources": {"cpu": 10_000}, "max": nodes});
    let mut events = vec![("inventory.batch".into(), json!({"tasks": [], "nodes": []}))];
    for node in 0..nodes {
        events.push(("node.batch".into(), json!({"node": node, "group": "small", "state": "ready"})));
        events.extend((node * 10..node * 10 + 10).map(|task| {
            let news = json!({"task": task, "state": "running", "pool": "batch", "node": node, "resources": {"cpu": 950}});
            ("task.jobs".into(), news)
        }));
    }
    events.push(("policy.batch".into(), json!({"groups": [group]})));
    events.into_iter().map(|(subject, data)| (subject, data.to_string())).collect()
}

/// CPU is that of `serve`, Postgres and the command together, which a busy machine does not inflate.
async fn time(rig: &Rig, serve: &Server, what: &str, mut run: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let spent = || -> Result<f64> {
        // The ticks of this process's children that have ended.
        let stat = std::fs::read_to_string("/proc/self/stat")?;
        let ticks = stat.rsplit(") ").take(1).flat_map(|fields| fields.split(' ').skip(13).take(2));
        Ok(cpu(serve)? + cpu(&rig.postgres)? + ticks.flat_map(str::parse::<f64>).sum::<f64>() / 100.0)
    };
    let (before, mut times) = (spent()?, Vec::new());
    for _ in 0..RUNS {
        let start = Instant::now();
        run().await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let cpu = (spent()? - before) * 1e3 / RUNS as f64;
    println!("{:8.0} {:8.0} {cpu:8.0}  {what}", percentile(&mut times, 0.5), percentile(&mut times, 0.0));
    Ok(())
}

async fn get(serve: &Server, path: &str) -> Result<()> {
    let (mut socket, mut reply) =
        (tokio::net::TcpStream::connect(("127.0.0.1", serve.port())).await?, String::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    socket.read_to_string(&mut reply).await?;
    ensure!(reply.starts_with("HTTP/1.0 200"), "{path}: {reply}");
    Ok(())
}

async fn browse(serve: &Server, pages: &[String]) -> Result<Infallible> {
    loop {
        for page in pages {
            get(serve, page).await?;
        }
    }
}

/// The median, in milliseconds.
async fn sample_to_command(rig: &Rig, target: &str) -> Result<f64> {
    let mut commands =
        rig.bus.client.subscribe(rig.bus.cluster.subject(&format!("command.{target}"))).await?;
    let policy = json!({"max": 1000, "checks": [{"exact": {"metric": "count"}}], "up": {"cooldown": "0s"}});
    rig.bus.publish(&format!("scaling.{target}"), r#"{"status": "observed", "count": 1}"#).await?;
    rig.bus.publish(&format!("policy.{target}"), policy.to_string()).await?;
    let mut delays = Vec::new();
    for count in 2..2 + PROBES {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let start = Instant::now();
        rig.bus.publish(&format!("metric.{target}.count"), count.to_string()).await?;
        tokio::time::timeout(Duration::from_secs(60), commands.next()).await?;
        delays.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(percentile(&mut delays, 0.5))
}
