//! From a sample to its command, idle and under load; CPU and memory at rest; and failover.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use async_nats::Subscriber;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, push};
use async_nats::jetstream::stream;
use evenkeel::bus::Bus;
use evenkeel::dev::Server;
use futures::StreamExt;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use tokio::time::{sleep, sleep_until};

use crate::floors;
use crate::rig::{Rig, memory, percentile, until_ok};
use crate::workload::{self, Event};

pub const BETWEEN_PROBES: Duration = Duration::from_millis(20);
const REPORT_EVERY: Duration = Duration::from_secs(15);
const MANY_TARGETS: usize = 100_000;
const NODES: usize = 1000;

/// What a stream stores under `subject`, from now on.
async fn stored(bus: &Bus, stream: &str, subject: &str) -> Result<Subscriber> {
    let inbox = bus.client.new_inbox();
    let messages = bus.client.subscribe(inbox.clone()).await?;
    let config = push::Config {
        deliver_subject: inbox,
        filter_subject: subject.into(),
        deliver_policy: DeliverPolicy::New,
        ack_policy: AckPolicy::None,
        ..push::Config::default()
    };
    bus.jetstream.create_consumer_on_stream(config, stream).await?;
    Ok(messages)
}

/// Publishes a rising number, and waits for what comes of it.
pub struct Probe {
    bus: Bus,
    subject: String,
    answers: Subscriber,
    count: u32,
}

impl Probe {
    /// A target that is commanded for each sample.
    pub async fn of_serve(rig: &Rig) -> Result<Self> {
        let policy =
            json!({"max": 1_000_000, "checks": [{"exact": {"metric": "load"}}], "up": {"cooldown": "0s"}});
        rig.bus.publish("policy.probe", policy.to_string()).await?;
        rig.bus.publish("scaling.probe", r#"{"status": "observed", "count": 1}"#).await?;
        let cluster = &rig.bus.cluster;
        let answers = stored(&rig.bus, &cluster.command_stream(), &cluster.subject("command.probe")).await?;
        Ok(Self { bus: rig.bus.clone(), subject: cluster.subject("metric.probe.load"), answers, count: 1 })
    }

    /// A relay that does nothing but commit one row between two stored hops.
    async fn of_floor(rig: &Rig) -> Result<Self> {
        for name in ["in", "out"] {
            let config =
                stream::Config { name: name.into(), subjects: vec![name.into()], ..Default::default() };
            rig.bus.jetstream.create_stream(config).await?;
        }
        floors::create_table(rig).await?;
        let bus = evenkeel::bus::Settings::new(rig.nats.url(), rig.bus.cluster.clone()).connect().await?;
        let (mut samples, mut connection) = (stored(&bus, "in", "in").await?, rig.db.acquire().await?);
        tokio::spawn(async move {
            for position in 0.. {
                let sample = samples.next().await.context("no more samples")?;
                floors::insert(&mut connection, position, &("metric.probe".into(), "1".into())).await?;
                bus.jetstream.publish("out", sample.payload).await?.await?;
            }
            anyhow::Ok(())
        });
        Ok(Self {
            bus: rig.bus.clone(),
            subject: "in".into(),
            answers: stored(&rig.bus, "out", "out").await?,
            count: 1,
        })
    }

    pub async fn milliseconds(&mut self) -> Result<f64> {
        self.count += 1;
        let start = Instant::now();
        self.bus.client.publish(self.subject.clone(), self.count.to_string().into()).await?;
        tokio::time::timeout(Duration::from_secs(60), self.answers.next())
            .await
            .context("no command came")?;
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    }
}

pub fn report(what: &str, times: &mut [f64]) -> f64 {
    let [median, p99, most] = [0.5, 0.99, 1.0].map(|share| percentile(times, share));
    println!(
        "{what}: median {median:.2} ms, 99th percentile {p99:.2} ms, most {most:.1} ms, of {}",
        times.len()
    );
    median
}

pub async fn idle(rig: &Rig) -> Result<()> {
    let _serve = rig.serve("/leaderz").await?;
    let mut probes = [(Probe::of_serve(rig).await?, Vec::new()), (Probe::of_floor(rig).await?, Vec::new())];
    for _ in 0..500 {
        for (probe, times) in &mut probes {
            sleep(BETWEEN_PROBES).await;
            times.push(probe.milliseconds().await?);
        }
    }
    let ratio = report("sample to command", &mut probes[0].1)
        / report("one commit and two stored hops", &mut probes[1].1);
    println!("at the median: {ratio:.2} times");
    Ok(())
}

/// Each target reports every 15 s, evenly spread. `extra` adds to each hundredth of a second.
async fn report_steadily(
    rig: &Rig,
    targets: usize,
    lasts: Duration,
    mut extra: impl FnMut(usize) -> Option<Event>,
) -> Result<()> {
    let bus = evenkeel::bus::Settings::new(rig.nats.url(), rig.bus.cluster.clone()).connect().await?;
    let (mut random, start, mut sent) = (StdRng::seed_from_u64(1), tokio::time::Instant::now(), 0);
    for tick in 0..lasts.as_millis() as usize / 10 {
        let elapsed = Duration::from_millis(10) * tick as u32;
        sleep_until(start + elapsed).await;
        let due = (elapsed.div_duration_f64(REPORT_EVERY) * targets as f64) as usize;
        let samples = (sent..due).map(|n| workload::steady_sample(n % targets, &mut random));
        for (subject, payload) in samples.chain(extra(tick)) {
            bus.client.publish(bus.cluster.subject(&subject), payload.into()).await?;
        }
        sent = due;
    }
    Ok(bus.client.flush().await?)
}

async fn report_cpu(
    rig: &Rig,
    serve: &Server,
    what: &str,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (before, start) = (rig.cpu(serve)?, Instant::now());
    work.await?;
    let after = rig.cpu(serve)?;
    let [serve, postgres, nats] =
        [0, 1, 2].map(|n| (after[n] - before[n]) / start.elapsed().as_secs_f64() * 100.0);
    let all = serve + postgres + nats;
    println!("CPU {what}: {all:.1}% of a core (serve {serve:.1}, Postgres {postgres:.1}, NATS {nats:.1})");
    Ok(())
}

/// A pool of a thousand nodes, each with three tasks and room for one more.
fn introduce_pool() -> [Event; 2] {
    let groups = json!([{"name": "small", "resources": {"cpu": 4000, "memory": 16384}, "max": 5000}]);
    let nodes: Vec<_> =
        (0..NODES).map(|n| json!({"node": format!("n{n}"), "group": "small", "state": "ready"})).collect();
    let task = |n| json!({"task": format!("t{n}"), "target": "jobs", "state": "running", "node": format!("n{}", n % NODES), "resources": {"cpu": 1000, "memory": 1024}});
    let tasks: Vec<_> = (0..3 * NODES).map(task).collect();
    [
        ("policy.pool".into(), json!({ "groups": groups }).to_string()),
        ("inventory.pool".into(), json!({"nodes": nodes, "tasks": tasks}).to_string()),
    ]
}

/// Ten a second, each of which makes the pool decide.
fn pool_job(tick: usize) -> Option<Event> {
    let job = json!({"task": format!("j{tick}"), "state": "pending", "pool": "pool", "duration": "10m", "resources": {"cpu": 2000}});
    tick.is_multiple_of(10).then(|| ("task.jobs".into(), job.to_string()))
}

pub async fn loaded(rig: &Rig) -> Result<()> {
    const AT_LEAST: Duration = Duration::from_secs(60);
    rig.publish((0..MANY_TARGETS).flat_map(workload::introduce).chain(introduce_pool())).await?;
    let serve = rig.serve("/leaderz").await?;
    rig.until_committed().await?;
    sleep(REPORT_EVERY).await;
    report_cpu(rig, &serve, "with 100,000 silent targets", async {
        sleep(REPORT_EVERY).await;
        Ok(())
    })
    .await?;

    let (mut probe, mut times) = (Probe::of_serve(rig).await?, Vec::new());
    // This brings the first snapshot within a few minutes.
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..14 {
        rig.publish((0..MANY_TARGETS).map(|target| workload::steady_sample(target, &mut random))).await?;
        rig.until_committed().await?;
    }
    let probing = async {
        let (start, mut snapshots) = (Instant::now(), 0.0);
        while start.elapsed() < AT_LEAST || snapshots == 0.0 {
            for _ in 0..250 {
                times.push(probe.milliseconds().await?);
                sleep(BETWEEN_PROBES).await;
            }
            snapshots = rig.number("SELECT count(*) FROM evenkeel.snapshots").await?;
        }
        anyhow::Ok(())
    };
    let both = async {
        tokio::select! {
            ended = report_steadily(rig, MANY_TARGETS, 20 * AT_LEAST, pool_job) => ended.and(Err(anyhow!("no snapshot came"))),
            probed = probing => probed,
        }
    };
    report_cpu(rig, &serve, "with 100,000 reporting targets", both).await?;
    report("sample to command", &mut times);
    let snapshots = rig.number("SELECT count(*) FROM evenkeel.snapshots").await?;
    let orders = rig.number("SELECT count(*) FROM evenkeel.commands WHERE target = 'pool/small'").await?;
    println!("meanwhile: {snapshots} snapshots and {orders} commands for the pool");
    let [now, peak] = ["VmRSS", "VmHWM"].map(|field| memory(serve.pid(), field));
    println!("memory with a million tasks: {:.0} MiB, and {:.0} MiB at its peak", now?, peak?);
    Ok(())
}

pub async fn steady(rig: &Rig) -> Result<()> {
    rig.publish((0..1000).flat_map(workload::introduce)).await?;
    let serve = rig.serve("/leaderz").await?;
    report_steadily(rig, 1000, REPORT_EVERY, |_| None).await?;
    report_cpu(
        rig,
        &serve,
        "for 1,000 steady targets",
        report_steadily(rig, 1000, 3 * REPORT_EVERY, |_| None),
    )
    .await
}

pub async fn failover(rig: &Rig) -> Result<()> {
    rig.publish((0..10_000).flat_map(workload::introduce)).await?;
    let (mut writer, mut probe) = (rig.serve("/leaderz").await?, Probe::of_serve(rig).await?);
    for (what, is_kill) in [("a kill", true), ("a clean stop", false)] {
        let mut times = Vec::new();
        for _ in 0..5 {
            let standby = rig.serve("/readyz").await?;
            probe.milliseconds().await?;
            let start = Instant::now();
            if is_kill { writer.kill() } else { writer.stop().map(drop) }?;
            probe.milliseconds().await?;
            times.push(start.elapsed().as_secs_f64() * 1000.0);
            until_ok(&standby, "/leaderz").await?;
            writer = standby;
        }
        report(&format!("from {what} to the standby's first command, with 10,000 targets"), &mut times);
    }
    Ok(())
}
