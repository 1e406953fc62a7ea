//! Real servers under load, killed and frozen at random: two `serve` processes, Postgres, and a
//! NATS cluster of three, while the log is compacted and a pool is planned.
//! `EVENKEEL_FAULTS` sets how many faults, and `EVENKEEL_SEED` which.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evenkeel::bus::{Bus, Settings, StreamSettings};
use evenkeel::core::record::Command;
use evenkeel::dev::{Server, free_port, start_nats};
use futures::StreamExt;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::support::{Stack, eventually, get, until};

const TARGETS: u32 = 10;
const ROUND: u64 = 20;
const WAVE: u64 = 30;

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn start_nats_cluster(stack: &Stack) -> Vec<Server> {
    let ports = [(); 3].map(|()| free_port().unwrap());
    let routes = ports.iter().map(|port| format!("\"nats://127.0.0.1:{port}\"")).join(", ");
    let start = |port: &u16| {
        let config = format!(
            "server_name: n{port}\ncluster {{ name: test, listen: \"127.0.0.1:{port}\", routes: [{routes}] }}"
        );
        start_nats(&stack.folder().join(format!("n{port}")), &config).unwrap()
    };
    ports.iter().map(start).collect()
}

/// Sends numbered samples, each until it is acknowledged, and returns how many.
async fn produce(bus: Bus, seed: u64, stop: CancellationToken) -> u64 {
    let (mut random, mut sent) = (StdRng::seed_from_u64(seed), 0);
    while !stop.is_cancelled() {
        let round = (sent..sent + ROUND).map(|id| {
            let payload = json!({"id": id.to_string(), "value": random.random_range(1..100)});
            (
                format!("metric.t{}.load", random.random_range(0..TARGETS)),
                bytes::Bytes::from(payload.to_string()),
            )
        });
        let mut round: Vec<_> = round.collect();
        // Jobs come in waves, so that the pool is planned again and again.
        let job = |number: u64, state: &str| {
            let job = json!({"task": number.to_string(), "state": state, "pool": "batch", "resources": {"cpu": 700}});
            ("task.jobs".to_owned(), bytes::Bytes::from(job.to_string()))
        };
        let number = sent / ROUND;
        round.push(job(number, "pending"));
        if number % WAVE == WAVE - 1 {
            round.extend((number + 1 - WAVE..=number).map(|number| job(number, "stopped")));
        }
        while !matches!(timeout(Duration::from_secs(2), bus.publish_all(round.clone())).await, Ok(Ok(()))) {
            sleep(Duration::from_millis(100)).await;
        }
        sent += ROUND;
        sleep(Duration::from_millis(100)).await;
    }
    sent
}

async fn leader(serves: &[Server]) -> usize {
    eventually("a writer", async || {
        for (index, serve) in serves.iter().enumerate() {
            if matches!(get(&format!("{}/leaderz", serve.url())).await, Some((200, _))) {
                return Some(index);
            }
        }
        None
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_or_doubled_under_random_faults() {
    let (faults, seed) = (setting("EVENKEEL_FAULTS", 6), setting("EVENKEEL_SEED", 1));
    let mut stack = Stack::start().await;
    let mut nodes = start_nats_cluster(&stack);
    let urls = nodes.iter().map(Server::url).join(",");
    let bus = Settings::new(&urls, "default".parse().unwrap()).connect().await.unwrap();
    let replicated = StreamSettings { replicas: Some(3), ..StreamSettings::default() };
    until("a NATS leader", async || bus.ensure_streams(&replicated).await.is_ok()).await;
    let mut serves = [(); 2].map(|()| {
        stack.spawn(stack.evenkeel().args(["serve", "--compact-every", "300ms"]).env("NATS_URL", &urls))
    });
    leader(&serves).await;

    let heard = Arc::new(Mutex::new(BTreeSet::new()));
    let (commands, hearing) =
        (bus.client.subscribe("evenkeel.default.command.*").await.unwrap(), heard.clone());
    tokio::spawn(commands.for_each(move |message| {
        let command: Command = serde_json::from_slice(&message.payload).unwrap();
        hearing.lock().unwrap().insert((command.id, i64::from(command.to)));
        std::future::ready(())
    }));
    for target in 0..TARGETS {
        let (up, down) = (json!({"cooldown": "1s"}), json!({"debounce": "300ms", "cooldown": "2s"}));
        let policy = json!({"max": 100, "checks": [{"exact": {"metric": "load"}}], "up": up, "down": down});
        bus.publish(&format!("policy.t{target}"), policy.to_string()).await.unwrap();
        bus.publish(&format!("scaling.t{target}"), r#"{"status": "observed", "count": 1}"#).await.unwrap();
    }
    let (up, down) = (json!({"cooldown": "1s"}), json!({"debounce": "300ms", "cooldown": "2s"}));
    let pool =
        json!({"groups": [{"name": "small", "resources": {"cpu": 2000}, "max": 20}], "up": up, "down": down});
    bus.publish("policy.batch", pool.to_string()).await.unwrap();
    bus.publish("inventory.batch", r#"{"tasks": [], "nodes": []}"#).await.unwrap();
    let stop = CancellationToken::new();
    let producer = tokio::spawn(produce(bus.clone(), seed, stop.clone()));

    let mut random = StdRng::seed_from_u64(seed);
    for fault in 0..faults {
        let (name, victim) = match (fault + seed) % 3 {
            0 => ("the writer", &mut serves[leader(&serves).await]),
            1 => ("Postgres", &mut stack.postgres),
            _ => ("a NATS node", &mut nodes[random.random_range(0..3)]),
        };
        let (kill, lasts) = (random.random_bool(0.5), Duration::from_millis(random.random_range(100..6000)));
        println!("seed {seed}, fault {fault}: {} {name} for {lasts:?}", if kill { "kill" } else { "freeze" });
        if kill { victim.kill() } else { victim.freeze() }.unwrap();
        sleep(lasts).await;
        if kill { victim.start() } else { victim.thaw() }.unwrap();
        // One fault at a time: NATS promises nothing with two nodes of three behind.
        stack.until_sql(&format!("SELECT max(time) > '{}' FROM evenkeel.commands", chrono::Utc::now())).await;
        until("every replica", async || {
            let Ok(stream) = bus.jetstream.get_stream(bus.cluster.event_stream()).await else { return false };
            let replicas = stream.cached_info().cluster.iter().flat_map(|cluster| &cluster.replicas);
            replicas.filter(|replica| replica.current).count() == 2
        })
        .await;
    }
    stop.cancel();
    let sent = producer.await.unwrap();
    bus.publish("override._all", r#"{"pause": true}"#).await.unwrap();
    stack
        .until_sql("SELECT bool_and(hold = 'paused') FROM evenkeel.allocations WHERE target <> 'jobs'")
        .await;
    stack.until_sql("SELECT published = position FROM evenkeel.clusters").await;

    let ids =
        "SELECT ARRAY[count(*), count(DISTINCT data ->> 'id')] FROM evenkeel.events WHERE kind = 'metric'";
    assert_eq!(stack.scalar::<Vec<i64>>(ids).await, [sent as i64; 2], "events, and distinct events");
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.events WHERE kind = 'gap'").await, 0);
    let logged = "SELECT jsonb_agg(jsonb_build_array(command, to_count)) FROM evenkeel.decisions WHERE action <> 'hold'";
    let logged: BTreeSet<(uuid::Uuid, i64)> = serde_json::from_value(stack.scalar(logged).await).unwrap();
    let heard = heard.lock().unwrap().clone();
    assert!(!heard.is_empty() && heard.is_subset(&logged), "a command was sent that is not in the log");
    for target in 0..TARGETS {
        let last = format!("SELECT max(generation) FROM evenkeel.commands WHERE target = 't{target}'");
        let held = bus.last_command(&format!("t{target}")).await.unwrap().unwrap();
        assert_eq!(held.generation as i64, stack.scalar::<i64>(&last).await);
    }
    let broken = "SELECT count(*) FROM (
            SELECT d.target, action, c.time, generation, lag(generation) OVER earlier AS last_generation,
                   max(c.time) FILTER (WHERE action = 'up') OVER earlier AS last_up, max(c.time) OVER earlier AS last_any
            FROM evenkeel.decisions d JOIN evenkeel.commands c ON c.id = d.command
            WINDOW earlier AS (PARTITION BY d.target ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) c
        WHERE generation <= last_generation OR target ~ '^t' AND (
            action = 'up' AND time < last_up + interval '1s' OR action = 'down' AND time < last_any + interval '2s')";
    assert_eq!(stack.scalar::<i64>(broken).await, 0, "generations that fell, or cooldowns that were broken");
    let were_under_way = "SELECT EXISTS (SELECT FROM evenkeel.chunks) AND EXISTS (SELECT FROM evenkeel.commands WHERE target = 'batch/small')";
    assert!(stack.scalar::<bool>(were_under_way).await, "compaction and the pool");
    let terms: i64 = stack.scalar("SELECT count(*) FROM evenkeel.events WHERE kind = 'started'").await;
    println!("{faults} faults, {terms} terms, {sent} events, {} commands", logged.len());
    println!("{}", stack.run(&["verify"]).ok());
}
