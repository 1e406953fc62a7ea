//! Logging in to NATS and Postgres, TLS, permissions, and keeping secrets out of what is shown.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use data_encoding::BASE64URL_NOPAD;
use evenkeel::bus::{Bus, Settings};
use evenkeel::dev::{Server, start_nats};
use nkeys::KeyPair;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::serve::add_web;
use crate::support::{Stack, get, run, until, until_ok};

const SECRET: &str = "correct-horse";

/// A second NATS server, which the stack's own client does not use.
fn guarded_nats(stack: &Stack, config: &str) -> Server {
    start_nats(&stack.folder().join(uuid::Uuid::new_v4().to_string()), config).unwrap()
}

/// `serve` fails without `settings`, leads with them, and shows no secret even in its fullest logs.
async fn assert_needs(stack: &Stack, nats: &Server, settings: &[(&str, &str)]) {
    let mut command = stack.evenkeel();
    command.arg("serve").env("NATS_URL", nats.url());
    assert!(run(&mut command).fails(1).contains("cannot reach NATS"));
    let mut serve = stack.spawn(command.envs(settings.iter().copied()).env("RUST_LOG", "trace"));
    until_ok(&serve, "/leaderz").await;
    let help = run(command.arg("--help")).ok();
    let page = get(serve.url()).await.unwrap().1;
    serve.stop().unwrap();
    let password = url::Url::parse(stack.postgres.url()).unwrap().password().unwrap().to_owned();
    for shown in [serve.log(), help, page] {
        assert!(!shown.contains(SECRET) && !shown.contains(&password));
    }
}

#[tokio::test]
async fn nats_takes_a_token_a_password_or_a_key() {
    let stack = Stack::start().await;
    let nats = guarded_nats(&stack, &format!("authorization {{ token: {SECRET} }}"));
    assert_needs(&stack, &nats, &[("NATS_TOKEN", SECRET)]).await;

    let nats = guarded_nats(&stack, &format!(r#"authorization {{ user: me, password: "{SECRET}@/" }}"#));
    let url = format!("nats://me:{SECRET}%40%2F@127.0.0.1:{}", nats.port());
    assert_needs(&stack, &nats, &[("NATS_URL", &url)]).await;

    let (key, seed) = (KeyPair::new_user(), stack.folder().join("seed"));
    fs::write(&seed, key.seed().unwrap() + "\n").unwrap();
    let nats =
        guarded_nats(&stack, &format!("authorization {{ users = [{{ nkey: {} }}] }}", key.public_key()));
    assert_needs(&stack, &nats, &[("NATS_NKEY", seed.to_str().unwrap())]).await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let encode = |part: Value| BASE64URL_NOPAD.encode(part.to_string().as_bytes());
    let header = encode(json!({"typ": "JWT", "alg": "ed25519-nkey"}));
    let body =
        encode(json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims}));
    let signed = format!("{header}.{body}");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn nats_takes_a_credentials_file() {
    let stack = Stack::start().await;
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let unlimited = ["subs", "conn", "data", "payload", "disk_storage", "mem_storage", "streams", "consumer"];
    let limits: Value = unlimited.into_iter().map(|limit| (limit, -1)).collect();
    let config = format!(
        "operator: {}\nsystem_account: {system_key}\nresolver: MEMORY\nresolver_preload {{ {system_key}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        system_key = system.public_key(),
    );
    let token = jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let block =
        |name: &str, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let file = stack.folder().join("user.creds");
    fs::write(
        &file,
        block("NATS USER JWT", &token) + block("USER NKEY SEED", &user.seed().unwrap()).as_str(),
    )
    .unwrap();
    assert_needs(&stack, &guarded_nats(&stack, &config), &[("NATS_CREDS", file.to_str().unwrap())]).await;
}

/// Writes `ca.pem`, and `cert.pem` with `key.pem` for this machine, as a server or a client.
fn make_certificates(folder: &Path) -> [String; 3] {
    let extensions = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n";
    fs::write(folder.join("extensions"), extensions).unwrap();
    for args in [
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out request.pem",
        "x509 -req -sha256 -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -extfile extensions -out cert.pem",
    ] {
        run(Command::new("openssl").args(args.split(' ')).current_dir(folder)).ok();
    }
    ["ca.pem", "cert.pem", "key.pem"].map(|name| folder.join(name).display().to_string())
}

#[tokio::test]
async fn both_servers_are_reached_over_verified_tls() {
    let mut stack = Stack::start().await;
    let [ca, cert, key] = make_certificates(stack.folder());
    let owner = fs::metadata(stack.folder().join("postgres")).unwrap().uid();
    chown(&key, Some(owner), None)
        .and_then(|()| fs::set_permissions(&key, PermissionsExt::from_mode(0o600)))
        .unwrap();
    for setting in ["ssl = on".into(), format!("ssl_cert_file = '{cert}'"), format!("ssl_key_file = '{key}'")]
    {
        stack.execute(&format!("ALTER SYSTEM SET {setting}")).await;
    }
    stack.postgres.restart().unwrap();
    let verified = format!("{}?sslmode=verify-full", stack.postgres.url());
    assert!(
        run(stack.evenkeel().arg("serve").env("DATABASE_URL", &verified)).fails(1).contains("certificate")
    );

    let tls = format!(
        r#"tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{ca}", verify: true, timeout: 30 }}"#
    );
    let trusting = format!("{verified}&sslrootcert={ca}");
    let settings = [("NATS_CA", &*ca), ("NATS_CERT", &cert), ("NATS_KEY", &key), ("DATABASE_URL", &trusting)];
    assert_needs(&stack, &guarded_nats(&stack, &tls), &settings).await;
}

#[tokio::test]
async fn under_the_example_permissions_a_producer_can_publish_only_samples() {
    let stack = Stack::start().await;
    let passwords =
        ["WRITER", "PRODUCER", "PLATFORM", "OPERATOR"].map(|user| format!("{user}_PASSWORD: {SECRET}\n"));
    let nats =
        guarded_nats(&stack, &(passwords.concat() + include_str!("../../examples/nats-permissions.conf")));
    let url = |user: &str| format!("nats://{user}:{SECRET}@127.0.0.1:{}", nats.port());
    let log_in = async |user: &str| -> Bus {
        let settings = Settings::new(url(user), "default".parse().unwrap());
        Settings { nats_inbox_prefix: Some(format!("_INBOX_{user}")), ..settings }.connect().await.unwrap()
    };
    let mut command = stack.evenkeel();
    command.arg("serve").env("NATS_URL", url("writer")).env("NATS_INBOX_PREFIX", "_INBOX_writer");
    let serve = stack.spawn(&command);
    until_ok(&serve, "/leaderz").await;

    let (producer, platform) = (log_in("producer").await, log_in("platform").await);
    let (policy, pause) = (r#"{"max": 99, "checks": [{"exact": {"metric": "load"}}]}"#, r#"{"pause": true}"#);
    let refused = tokio::join!(
        producer.publish("policy.web", policy),
        producer.publish("override.web", pause),
        producer.publish("command.web", "{}"),
        platform.publish("override.web", pause),
    );
    assert!(matches!(refused, (Err(_), Err(_), Err(_), Err(_))));
    assert_eq!(nats.log().matches("Publish Violation").count(), 4);
    assert!(platform.last_command("web").await.unwrap().is_none());

    log_in("operator").await.publish("policy.web", policy).await.unwrap();
    platform.publish("scaling.web", r#"{"status": "observed", "count": 10}"#).await.unwrap();
    producer.publish("metric.web.load", "15").await.unwrap();
    until("the command", async || platform.last_command("web").await.unwrap().is_some()).await;
    let inputs = "SELECT array_agg(kind ORDER BY position) FROM evenkeel.events WHERE received IS NOT NULL";
    assert_eq!(stack.scalar::<Vec<String>>(inputs).await, ["policy", "scaling", "metric"]);

    let mut command = stack.evenkeel();
    command.args(["connect", "exec", "--target", "web", "--", "true"]);
    command.env("NATS_URL", url("platform")).env("NATS_INBOX_PREFIX", "_INBOX_platform");
    let _connector = stack.spawn(&command);
    stack.until_sql("SELECT bool_or(status = 'applied') FROM evenkeel.commands").await;
}

#[tokio::test]
async fn the_reader_role_sees_everything_and_changes_nothing() {
    let stack = Stack::start().await;
    let _serve = stack.serve(&[]).await;
    add_web(&stack, "0s").await;
    stack.execute(&format!("CREATE ROLE oncall LOGIN PASSWORD '{SECRET}' IN ROLE evenkeel_reader")).await;
    let url = format!("postgres://oncall:{SECRET}@127.0.0.1:{}/postgres", stack.postgres.port());
    stack.publish("metric.web.unread", 1).await;
    stack.until_sql("SELECT count(*) > 0 FROM evenkeel.samples").await;
    let archive = stack.folder().join("archive.zst");
    run(stack.evenkeel().env("DATABASE_URL", &url).args(["archive", "--older-than", "0s"]).arg(&archive))
        .fails(1);
    assert!(!archive.exists(), "its samples are still in the log, and would be archived again");
    let mut reader = PgConnection::connect(&url).await.unwrap();
    let mut attempt = async |sql: String| sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut reader).await;

    let all =
        "SELECT array_agg(table_name::text) FROM information_schema.tables WHERE table_schema = 'evenkeel'";
    for relation in stack.scalar::<Vec<String>>(all).await {
        attempt(format!("SELECT * FROM evenkeel.{relation}")).await.unwrap();
        attempt(format!("DELETE FROM evenkeel.{relation}")).await.unwrap_err();
    }
    let project = r#"SELECT evenkeel.project('default', '{"allocations_gone": ["web"]}')"#;
    assert!(attempt(project.into()).await.unwrap_err().to_string().contains("permission denied"));
    let as_reader = |command: &str| run(stack.evenkeel().arg(command).env("DATABASE_URL", &url));
    as_reader("verify").ok();
    as_reader("export").ok();
    as_reader("rebuild").fails(1);
}

#[tokio::test]
async fn the_writer_needs_no_more_than_to_own_its_database() {
    let stack = Stack::start().await;
    stack.execute(&format!("CREATE ROLE plain LOGIN PASSWORD '{SECRET}'")).await;
    stack.execute("CREATE DATABASE own OWNER plain").await;
    stack.execute("ALTER ROLE plain SET default_transaction_isolation = serializable").await;
    let url = format!("postgres://plain:{SECRET}@127.0.0.1:{}/own", stack.postgres.port());
    let _serve = stack.serve(&["--database-url", &url]).await;
    stack.run(&["verify", "--database-url", &url]).ok();
}
