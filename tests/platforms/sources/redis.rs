//! A real Valkey: alone, behind a sentinel, and as a cluster.

use evenkeel::dev::{Server, free_port};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::rigs::sources::{Samples, certificate, tool, until_said};
use crate::rigs::{connect, launch, write};
use crate::support::{Stack, run, until, until_ok};

const PASSWORD: &str = "beet-52e0";

fn start(stack: &Stack, config: &str) -> Server {
    let port = free_port().unwrap();
    let config = format!(
        "bind 127.0.0.1\nport {port}\nsave \"\"\nrequirepass {PASSWORD}\ndbfilename {port}.rdb\n{config}"
    );
    let (mut command, is_sentinel) = (tool("valkey-server"), config.contains("sentinel monitor"));
    command.arg(write(stack.folder(), &format!("valkey-{port}.conf"), config)).current_dir(stack.folder());
    command.args(is_sentinel.then_some("--sentinel"));
    let ready = if is_sentinel { "+monitor" } else { "Ready to accept" };
    launch(
        stack.folder(),
        &format!("valkey-{port}"),
        command,
        ready,
        Signal::SIGKILL,
        format!("127.0.0.1:{port}"),
    )
}

fn say(server: &Server, command: &str) -> String {
    let mut client = tool("valkey-cli");
    client.env("REDISCLI_AUTH", PASSWORD).args(["-e", "-c", "-p", &server.port().to_string()]);
    run(client.args(command.split(' '))).ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_streams_and_job_libraries_are_counted_over_tls() {
    let stack = Stack::start().await;
    let (samples, [cert, key], port) =
        (Samples::start(&stack).await, certificate(stack.folder()), free_port().unwrap());
    let mut server = start(
        &stack,
        &format!("tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {cert}"),
    );
    let celery = format!("-m celery -b redis://:{PASSWORD}@{} call jobs.work --queue mail", server.url());
    run(tool("python").args(celery.split(' '))).ok();
    let (past, future) = (1_000_000_000_i64, 4_000_000_000_i64);
    for command in [
        "RPUSH list a b c",
        "RPUSH list:taken d",
        "ZADD sorted 1 a 2 b",
        "SET text a",
        "RPUSH mail\x06\x169 urgent",
        "HSET unacked tag message",
        "RPUSH queue:default a b",
        &format!("ZADD schedule {past} due {future} later"),
        "SADD processes host:1",
        r#"HSET host:1:work t1 {"queue":"default"} t2 {"queue":"other"}"#,
        "RPUSH bull:video:wait 1 2",
        "RPUSH bull:video:active 3",
        "ZADD bull:video:prioritized 1 4",
        &format!("ZADD bull:video:delayed {} 5 {} 6", past * 4_096_000, future * 4_096_000),
    ] {
        say(&server, command);
    }
    (1..=6).for_each(|id| drop(say(&server, &format!("XADD stream {id}-0 a b"))));
    let queues = json!([
        {"target": "list", "queue": "list", "in_flight": "list:taken"},
        {"target": "sorted", "queue": "sorted"},
        {"target": "empty", "queue": "nothing"},
        {"target": "text", "queue": "text"},
        {"target": "stream", "queue": "stream", "group": "workers"},
        {"target": "celery", "queue": "mail", "library": "celery"},
        {"target": "sidekiq", "queue": "default", "library": "sidekiq"},
        {"target": "bullmq", "queue": "video", "library": "bullmq"},
    ]);
    let access =
        json!({"password": {"env": "REDIS_PASSWORD"}, "ca_file": cert, "cert_file": cert, "key_file": key});
    let settings = json!({"url": format!("rediss://127.0.0.1:{port}"), "access": access, "every": "200ms", "queues": queues});
    let connector = connect(&stack, "redis", settings, &[("REDIS_PASSWORD", PASSWORD.into())]).await;

    for (target, backlog, in_flight) in
        [("list", 3, 1), ("stream", 6, 0), ("celery", 2, 1), ("sidekiq", 3, 1), ("bullmq", 4, 1)]
    {
        samples.until(&format!("{target}.backlog"), backlog).await;
        samples.until(&format!("{target}.in_flight"), in_flight).await;
    }
    samples.until("sorted.backlog", 2).await;
    samples.until("empty.backlog", 0).await;
    until_said(&connector, "the key is a string").await;
    assert_eq!(
        ["text.backlog", "sorted.in_flight", "sorted.arrivals"].map(|name| samples.count(name)),
        [0; 3]
    );

    say(&server, "XGROUP CREATE stream workers 0");
    say(&server, "XREADGROUP GROUP workers one COUNT 2 STREAMS stream >");
    samples.until("stream.backlog", 4).await;
    samples.until("stream.in_flight", 2).await;
    // The server can no longer tell the lag.
    say(&server, "XDEL stream 5-0");
    samples.until("stream.backlog", 3).await;
    samples.until("stream.arrivals", 0).await;
    say(&server, "XADD stream 7-0 a b");
    samples.until_within("stream.arrivals", 0.01..=100.0).await;

    say(&server, "SAVE");
    server.kill().unwrap();
    until_said(&connector, "cannot reach Redis").await;
    server.start().unwrap();
    say(&server, "RPUSH list e");
    samples.until("list.backlog", 4).await;
    assert!(
        samples.sums("list.backlog").iter().all(|sum| *sum >= Some(3.0)),
        "an outage is not an empty queue"
    );
    assert!(!connector.log().contains(PASSWORD));
}

#[tokio::test(flavor = "multi_thread")]
async fn imported_triggers_follow_a_sentinel_through_a_failover_and_a_cluster_across_its_nodes() {
    let stack = Stack::start().await;
    let (samples, mut master) = (Samples::start(&stack).await, start(&stack, "repl-diskless-sync-delay 0"));
    let replica = start(&stack, &format!("replicaof 127.0.0.1 {}\nmasterauth {PASSWORD}", master.port()));
    say(&master, "RPUSH jobs a b");
    until("the replica", async || say(&replica, "LLEN jobs").trim() == "2").await;
    let watch = format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main {PASSWORD}\nsentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000",
        master.port()
    );
    let sentinel = start(&stack, &watch);

    let buses = [(); 2].map(|()| free_port().unwrap());
    let nodes = buses.map(|bus| {
        start(&stack, &format!("cluster-enabled yes\ncluster-port {bus}\ncluster-config-file {bus}.nodes"))
    });
    say(&nodes[0], "CLUSTER ADDSLOTSRANGE 0 8191");
    say(&nodes[1], "CLUSTER ADDSLOTSRANGE 8192 16383");
    say(&nodes[0], &format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[1].port(), buses[1]));
    until("the cluster", async || {
        nodes.iter().all(|node| say(node, "CLUSTER INFO").contains("cluster_state:ok"))
    })
    .await;
    // Their slots are 15495 and 3300.
    say(&nodes[0], "RPUSH a 1 2 3");
    say(&nodes[0], "RPUSH b 1");

    let sharded = |list| json!({"type": "redis-cluster", "metadata": {"addresses": nodes[0].url(), "passwordFromEnv": "REDIS_PASSWORD", "listName": list}});
    let watched = json!({"addresses": sentinel.url(), "sentinelMaster": "main", "listName": "jobs", "passwordFromEnv": "REDIS_PASSWORD", "sentinelPasswordFromEnv": "REDIS_PASSWORD"});
    let triggers = json!([{"type": "redis-sentinel", "metadata": watched}, sharded("a"), sharded("b")]);
    let object = json!({"kind": "ScaledObject", "spec": {"scaleTargetRef": {"name": "workers"}, "pollingInterval": 1, "triggers": triggers}});
    let settings = stack.folder().join("imported.yaml").display().to_string();
    stack.run(&["import", &write(stack.folder(), "keda.json", object), "--settings", &settings]).ok();
    let connector = stack.spawn(
        stack
            .evenkeel()
            .args(["connect", "sources", "--settings", &settings])
            .env("REDIS_PASSWORD", PASSWORD),
    );
    until_ok(&connector, "/readyz").await;

    samples.until("workers.backlog", 2).await;
    samples.until("workers.queue2_backlog", 3).await;
    samples.until("workers.queue3_backlog", 1).await;
    until("the sentinel to know the replica", async || {
        sentinel.log().contains("+slave") || sentinel.log().contains("+replica")
    })
    .await;
    master.kill().unwrap();
    until("the failover", async || say(&replica, "ROLE").starts_with("master")).await;
    say(&replica, "RPUSH jobs c");
    samples.until("workers.backlog", 3).await;
}
