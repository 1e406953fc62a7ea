//! The rules that all connectors share, through `exec` and `webhook`; and `jetstream`.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_nats::jetstream::{self, consumer::pull};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get as get_route, post};
use chrono::{TimeDelta, Utc};
use evenkeel::bus;
use evenkeel::connect::event::Event;
use evenkeel::connect::health::Health;
use evenkeel::connect::link::Link;
use evenkeel::dev::Server;
use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::{PATIENCE, Stack, get, run, until, until_ok};

/// Keeps a count in a file, and each command in a log. A count of 13 is refused, and 99 never ends.
const PLATFORM: &str = r#"
[ "$EVENKEEL_TO" != 13 ] || { echo "out of stock" >&2; exit 3; }
[ "$EVENKEEL_TO" != 99 ] || sleep 600
echo "$EVENKEEL_TO" > "$0/count.new" && mv "$0/count.new" "$0/count"
printf '%s|%s|%s\n' "$EVENKEEL_GENERATION" "$EVENKEEL_REMOVE" "${NATS_URL:-}${PGPASSWORD:-}${FLEET_TOKEN:-}" >> "$0/calls""#;

struct Rig {
    connector: Server,
    _serve: Server,
    stack: Stack,
}

impl Rig {
    async fn start() -> Self {
        let stack = Stack::start().await;
        let (_serve, folder) = (stack.serve(&[]).await, stack.folder());
        let exec = json!({
            "targets": ["web"], "command": ["sh", "-c", PLATFORM, folder], "observe": ["cat", folder.join("count")],
            "every": "200ms", "timeout": "5s",
        });
        let webhook = json!({"url": "http://127.0.0.1", "access": {"token_env": "FLEET_TOKEN"}});
        let secrets = [("PGPASSWORD", "s3cret"), ("FLEET_TOKEN", "s3cret")];
        fs::write(folder.join("count"), "10").unwrap();
        fs::write(folder.join("settings"), json!({"exec": [exec], "webhook": [webhook]}).to_string())
            .unwrap();
        let connector = stack.spawn(
            stack
                .evenkeel()
                .args(["connect", "exec", "--settings"])
                .arg(folder.join("settings"))
                .envs(secrets),
        );
        until_reported(&stack, json!({"status": "observed", "count": 10})).await;
        Self { connector, _serve, stack }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.stack.folder().join(name)
    }

    fn calls(&self) -> String {
        fs::read_to_string(self.file("calls")).unwrap_or_default()
    }
}

fn command(generation: u64, direction: &str, to: u32) -> Value {
    json!({
        "id": uuid::Uuid::new_v4(), "target": "web", "generation": generation, "direction": direction, "from": 10, "to": to,
        "reason": {"code": "demand", "text": "a test"}, "time": Utc::now(), "expires": Utc::now() + TimeDelta::minutes(10),
    })
}

fn reports(like: &Value) -> String {
    format!("FROM evenkeel.events WHERE kind = 'scaling' AND data @> '{like}'")
}

async fn until_reported(stack: &Stack, like: Value) {
    stack.until_sql(&format!("SELECT count(*) > 0 {}", reports(&like))).await;
}

/// Sends a command, and gives the error in its answer.
async fn fails(stack: &Stack, command: Value) -> String {
    stack.publish("command.web", &command).await;
    let answer = json!({"status": "failed", "command": command["id"]});
    until_reported(stack, answer.clone()).await;
    stack.scalar(&format!("SELECT data ->> 'error' {}", reports(&answer))).await
}

#[tokio::test]
async fn only_a_command_that_is_new_in_time_and_opted_in_is_carried_out() {
    let rig = Rig::start().await;
    let stack = &rig.stack;
    let mut first = command(5, "down", 8);
    first["remove"] = json!(["$(touch pwned); `id`"]);
    stack.publish("command.web", &first).await;
    until_reported(stack, json!({"status": "applied", "command": first["id"]})).await;
    until_reported(stack, json!({"status": "observed", "count": 8, "generation": 5})).await;

    let mut other = command(20, "up", 30);
    other["target"] = json!("db");
    for (subject, ignored) in
        [("web", command(4, "up", 40)), ("web", json!("nonsense")), ("db", other.clone()), ("web", other)]
    {
        stack.publish(&format!("command.{subject}"), ignored).await;
    }
    for (generation, direction, to) in [(6, "up", 7), (7, "down", 9)] {
        stack.publish("command.web", command(generation, direction, to)).await;
        until_reported(stack, json!({"status": "observed", "count": 8, "generation": generation})).await;
    }
    let mut late = command(8, "down", 2);
    late["expires"] = json!(Utc::now() - TimeDelta::seconds(1));
    assert!(fails(stack, late).await.contains("expired"));
    assert!(fails(stack, command(9, "up", 13)).await.contains("out of stock"));
    assert!(fails(stack, command(10, "up", 99)).await.contains("did not finish within 5s"));
    assert_eq!(rig.calls(), "5|$(touch pwned); `id`|\n");
}

#[tokio::test]
async fn a_restart_catches_up_and_does_not_undo_a_change_by_hand() {
    let mut rig = Rig::start().await;
    rig.connector.kill().unwrap();
    rig.stack.publish("command.web", command(1, "up", 15)).await;
    rig.connector.start().unwrap();
    until_reported(&rig.stack, json!({"status": "observed", "count": 15})).await;

    assert!(rig.connector.stop().unwrap().unwrap().success());
    fs::write(rig.file("count"), "4").unwrap();
    rig.connector.start().unwrap();
    until_reported(&rig.stack, json!({"status": "observed", "count": 4, "generation": 1})).await;
    assert_eq!(rig.calls(), "1||\n");
}

#[tokio::test]
async fn a_pause_stops_a_command_that_was_waiting_for_the_connector() {
    let mut rig = Rig::start().await;
    rig.connector.kill().unwrap();
    rig.stack.publish("policy.web", json!({"min": 15, "max": 20})).await;
    rig.stack.until_sql("SELECT bool_or(time < now() - interval '3 seconds') FROM evenkeel.commands").await;
    rig.stack.run(&["pause", "--all"]).ok();
    rig.connector.start().unwrap();
    until_reported(&rig.stack, json!({"error": "override._all changed while the command waited"})).await;
    assert_eq!(rig.calls(), "");

    rig.stack.run(&["resume", "--all"]).ok();
    until_reported(&rig.stack, json!({"status": "observed", "count": 15})).await;
}

#[tokio::test]
async fn after_a_gap_the_count_is_reported_again_at_once() {
    let rig = Rig::start().await;
    jetstream::new(rig.stack.client.clone()).delete_stream("evenkeel_events_default").await.unwrap();
    let after_the_gap = "position > (SELECT min(position) FROM evenkeel.events WHERE kind = 'gap')";
    let again = reports(&json!({"status": "observed", "count": 10}));
    rig.stack.until_sql(&format!("SELECT count(*) > 0 {again} AND {after_the_gap}")).await;
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "kind: Config\nusers:\n- name: a\n  user:\n    token: s3cret\n   bad: 1\n").unwrap();
    let mut connect = crate::support::evenkeel();
    connect.args(["connect", "kubernetes", "--target", "web"]).env("KUBECONFIG", file.path());
    let said = run(connect.env_remove("KUBERNETES_SERVICE_HOST")).fails(2);
    assert!(said.contains("line 6") && !said.contains("s3cret"), "{said}");
}

#[tokio::test]
async fn the_loss_of_nats_shows_in_readyz_and_loses_no_report() {
    let mut rig = Rig::start().await;
    rig.stack.nats.stop().unwrap();
    let readyz = format!("{}/readyz", rig.connector.url());
    until("503", async || {
        get(&readyz).await.is_some_and(|(status, said)| status == 503 && said.contains("NATS"))
    })
    .await;
    fs::write(rig.file("count"), "6").unwrap();
    rig.stack.nats.start().unwrap();
    until_reported(&rig.stack, json!({"status": "observed", "count": 6})).await;
    rig.stack.publish("policy.web", json!({"min": 7, "max": 9})).await;
    rig.stack.until_sql("SELECT bool_or(to_count = 7 AND status = 'applied') FROM evenkeel.commands").await;
    until_ok(&rig.connector, "/readyz").await;
}

#[tokio::test]
async fn what_waits_for_nats_is_bounded_and_is_all_delivered() {
    const EVENTS: usize = 400;
    let mut stack = Stack::start().await;
    let bus = bus::Settings::new(stack.nats.url(), "default".parse().unwrap()).connect().await.unwrap();
    bus.ensure_streams(&Default::default()).await.unwrap();
    let link = Link::new(bus.clone(), Health::default(), PATIENCE);
    stack.nats.stop().unwrap();

    let taken = AtomicUsize::new(0);
    let event = Event { subject: "metric.web.load".into(), payload: vec![b' '; 64 << 10].into() };
    let events = std::iter::repeat_n(event, EVENTS).inspect(|_| _ = taken.fetch_add(1, Ordering::Relaxed));
    let mut publishing = std::pin::pin!(tokio::task::unconstrained(link.publish(events)));
    assert!(futures::poll!(&mut publishing).is_pending());
    assert_eq!(taken.load(Ordering::Relaxed), 256, "16 MiB of them");

    stack.nats.start().unwrap();
    publishing.await;
    link.flush().await;
    assert!(bus.event_stream().await.unwrap().last >= EVENTS as u64);
}

#[tokio::test]
async fn a_webhook_is_answered_for_and_its_secrets_are_never_shown() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    let take = async |headers: HeaderMap, axum::Json(command): axum::Json<Value>| {
        let is_whole = headers["authorization"] == "Bearer s3cret-token"
            && command["id"] == headers["idempotency-key"].to_str().unwrap();
        (
            if is_whole && command["to"] == 12 { StatusCode::OK } else { StatusCode::CONFLICT },
            format!("no /s3cret-path for {headers:?}"),
        )
    };
    let router = axum::Router::new()
        .route("/s3cret-path", post(take))
        .route("/count", get_route(async || r#"{"count": 10}"#));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    let mut connect = stack.evenkeel();
    connect.args(["connect", "webhook", "--target", "w*", "--observe", &format!("{url}/count")]);
    let connector = stack
        .spawn(connect.env("WEBHOOK_URL", format!("{url}/s3cret-path")).env("WEBHOOK_TOKEN", "s3cret-token"));

    stack.publish("command.web", command(1, "up", 12)).await;
    until_reported(&stack, json!({"status": "applied", "generation": 1})).await;
    let error = fails(&stack, command(2, "up", 13)).await;
    assert!(error.contains("409") && !(error + connector.log().as_str()).contains("s3cret"));
}

#[tokio::test]
async fn a_jetstream_consumer_gives_its_backlog_in_flight_and_arrivals() {
    let stack = Stack::start().await;
    let (_serve, server) = (stack.serve(&[]).await, jetstream::new(stack.client.clone()));
    let stream = jetstream::stream::Config {
        name: "JOBS".into(),
        subjects: vec!["jobs.*".into()],
        ..Default::default()
    };
    let config = pull::Config {
        durable_name: Some("mail".into()),
        filter_subject: "jobs.mail".into(),
        ack_wait: PATIENCE,
        ..Default::default()
    };
    let consumer = server.create_stream(stream).await.unwrap().create_consumer(config).await.unwrap();
    let _connector = stack.spawn(stack.evenkeel().args([
        "connect",
        "jetstream",
        "--consumer",
        "mailers=JOBS/mail",
        "--every",
        "200ms",
    ]));
    let until_last = async |metric: &str, value: u32| {
        let last = format!(
            "FROM evenkeel.samples WHERE target = 'mailers' AND metric = '{metric}' ORDER BY position DESC LIMIT 1"
        );
        stack.until_sql(&format!("SELECT value = {value} {last}")).await;
    };
    until_last("arrivals", 0).await;
    for subject in ["jobs.mail", "jobs.other"].repeat(10) {
        server.publish(subject, "job".into()).await.unwrap().await.unwrap();
    }
    assert_eq!(consumer.fetch().max_messages(4).messages().await.unwrap().count().await, 4);
    until_last("backlog", 6).await;
    until_last("in_flight", 4).await;
    stack.until_sql("SELECT bool_or(value > 0) FROM evenkeel.samples WHERE metric = 'arrivals'").await;
}

#[test]
fn bad_settings_are_refused_before_anything_is_reached() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("connectors.yaml");
    for (connector, settings, cause) in [
        (
            "nomad",
            "nomad:\n  targets:\n    web: {job: a, gruop: b}",
            "connectors.yaml:3: nomad.targets.web.gruop: unknown field `gruop`: did you mean `group`?",
        ),
        ("nomad", "", "no target is opted in"),
        ("exec", "exec: [{command: [cat]}]", "no target is opted in"),
        ("exec", "exec: [{targets: [web], command: [no-such-program]}]", "cannot run `no-such-program`"),
        (
            "rabbitmq",
            "rabbitmq: http://user:s3cret@127.0.0.1",
            "connectors.yaml:1: rabbitmq: expected a mapping",
        ),
        (
            "rabbitmq",
            "rabbitmq: {url: 'stomp://user:s3cret@127.0.0.1', queues: [{target: a, queue: b}]}",
            "http://",
        ),
        (
            "jetstream",
            "jetstream: {consumers: [{target: a, stream: '>', consumer: c}]}",
            "not the name of a stream",
        ),
        (
            "prometheus",
            "prometheus: {url: 'http://127.0.0.1', every: 0s, queries: [{target: a, metric: b, query: c}]}",
            "at least",
        ),
    ] {
        fs::write(&file, settings).unwrap();
        let said =
            run(crate::support::evenkeel().args(["connect", connector, "--settings"]).arg(&file)).fails(2);
        assert!(said.contains(cause) && !said.contains("s3cret"), "{said}");
    }
}

#[tokio::test]
async fn new_settings_are_taken_while_a_program_runs_and_bad_ones_are_not() {
    let rig = Rig::start().await;
    let (stack, readyz) = (&rig.stack, format!("{}/readyz", rig.connector.url()));
    let configure = |target: &str, script: &str| {
        let exec = json!({"targets": [target], "command": ["sh", "-c", script, stack.folder()]});
        fs::write(rig.file("settings"), json!({"exec": [exec]}).to_string()).unwrap();
    };
    let for_target = |target: &str, generation| {
        let mut command = command(generation, "up", 20);
        command["target"] = json!(target);
        command
    };
    let has_trouble = async |wanted: bool| {
        get(&readyz).await.is_some_and(|(status, text)| status == 200 && text.contains("comand") == wanted)
    };

    fs::write(rig.file("settings"), "exec: [{comand: [true]}]").unwrap();
    until("the trouble", async || has_trouble(true).await).await;
    stack.publish("command.web", command(1, "up", 12)).await;
    until_reported(stack, json!({"status": "observed", "count": 12})).await;

    // Each command waits in NATS until its target is opted in.
    let (slow, quick) = (for_target("slow/a", 2), for_target("quick", 3));
    stack.publish("command.slow/a", &slow).await;
    stack.publish("command.quick", &quick).await;
    configure("slow/*", r#"touch "$0/started"; until [ -e "$0/go" ]; do sleep 0.1; done"#);
    until("the program", async || rig.file("started").exists() && has_trouble(false).await).await;
    configure("quick", "true");
    until_reported(stack, json!({"status": "applied", "command": quick["id"]})).await;
    fs::write(rig.file("go"), "").unwrap();
    until_reported(stack, json!({"status": "applied", "command": slow["id"]})).await;
}
