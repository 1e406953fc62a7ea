//! librdkafka's mock cluster, behind a gateway that adds the TLS and SASL which it lacks.

use std::sync::Arc;

use krafka::admin::TopicPartition;
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::{Kafka, Record};
use nix::sys::signal::Signal;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::rigs::sources::{Samples, certificate, installed, script, until_said};
use crate::rigs::{connect, http_client, launch};
use crate::support::Stack;

const PASSWORD: &str = "leek-a4d3";
const API_VERSIONS: u8 = 18;
const UNSUPPORTED_VERSION: u8 = 35;
const SASL_AUTHENTICATION_FAILED: u8 = 58;

/// Answers version 1 of SaslHandshake and SaslAuthenticate, and then passes all else on.
async fn admit(client: TcpStream, tls: TlsAcceptor, broker: String) -> std::io::Result<()> {
    let mut client = tls.accept(client).await?;
    // After the error code: no other mechanisms; and no message, no bytes and no lifetime.
    let steps = [
        (["PLAIN".to_owned(), "OAUTHBEARER".into()], vec![0; 4]),
        (
            [format!("\0reader\0{PASSWORD}"), "auth=Bearer granted\x01pool=7\x01\x01".into()],
            [&[255; 2][..], &[0; 12]].concat(),
        ),
    ];
    for (accepted, rest) in steps {
        let request = read_frame(&mut client).await?;
        let is_right = accepted.iter().any(|end| request.ends_with(end.as_bytes()));
        let code = if is_right { 0 } else { SASL_AUTHENTICATION_FAILED };
        write_frame(&mut client, &[&request[4..8], &[0, code], &rest].concat()).await?;
        if code != 0 {
            return Ok(());
        }
    }
    // The mock knows ApiVersions up to 2, and refuses a later one in a form that no broker uses.
    let request = read_frame(&mut client).await?;
    assert!(request[..2] == [0, API_VERSIONS] && request[3] > 2);
    let refusal = [0, UNSUPPORTED_VERSION, 0, 0, 0, 1, 0, API_VERSIONS, 0, 0, 0, 2];
    write_frame(&mut client, &[&request[4..8], &refusal].concat()).await?;
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(broker).await?).await.map(drop)
}

async fn read_frame(client: &mut TlsStream<TcpStream>) -> std::io::Result<Vec<u8>> {
    let mut frame = vec![0; client.read_u32().await? as usize];
    client.read_exact(&mut frame).await.map(|_| frame)
}

async fn write_frame(client: &mut TlsStream<TcpStream>, frame: &[u8]) -> std::io::Result<()> {
    client.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await?;
    client.flush().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_groups_lag_is_read_before_and_after_its_first_commit_and_past_a_stuck_partition() {
    let stack = Stack::start().await;
    let (samples, [cert, key]) = (Samples::start(&stack).await, certificate(stack.folder()));
    let (listener, mut command) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), script("kafka.py"));
    let gateway = listener.local_addr().unwrap();
    command.args([installed("lib/librdkafka.so.1"), gateway.port().to_string()]);
    let mock = launch(stack.folder(), "kafka", command, "listening on 127", Signal::SIGKILL, String::new());
    let broker = mock.log().split("listening on ").nth(1).unwrap().lines().next().unwrap().to_owned();
    // It installs the provider of cryptography.
    drop(http_client());
    let (chain, key) =
        (vec![CertificateDer::from_pem_file(&cert).unwrap()], PrivateKeyDer::from_pem_file(key).unwrap());
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let tls = TlsAcceptor::from(Arc::new(config));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(admit(client, tls.clone(), broker.clone()));
        }
    });

    let security = AuthConfig::sasl_plain("reader", PASSWORD).with_tls(TlsConfig::new().with_ca_cert(&cert));
    let kafka = Kafka::builder(gateway.to_string()).security(security).connect().await.unwrap();
    let (producer, admin) = (kafka.producer().idempotent(false).build().await.unwrap(), kafka.admin());
    let produce = async |partition: i32, count: u32| {
        for _ in 0..count {
            _ = producer.send(Record::new("jobs", "work").partition(partition)).await.unwrap();
        }
    };
    let commit = async |offsets: [i64; 3]| {
        let offsets = offsets
            .into_iter()
            .zip(0..)
            .map(|(offset, number)| (TopicPartition::new("jobs", number), offset));
        let outcomes =
            admin.alter_consumer_group_offsets("workers", offsets, Default::default()).await.unwrap();
        outcomes.into_values().for_each(Result::unwrap);
    };
    produce(0, 10).await;
    produce(1, 4).await;
    let access =
        |password| json!({"sasl": "plain", "username": "reader", "password": password, "ca_file": cert});
    let tokens = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut oauth = access(PASSWORD);
    oauth["sasl"] = json!("OAUTHBEARER");
    oauth["oauth"] = json!({"token_url": format!("http://{}", tokens.local_addr().unwrap()), "scopes": "a, b", "extensions": "pool=7"});
    let grant = async |form: String| {
        let is_right = form == "grant_type=client_credentials&scope=a+b";
        json!({"access_token": if is_right { "granted" } else { "other" }, "expires_in": 3600}).to_string()
    };
    tokio::spawn(axum::serve(tokens, axum::Router::new().fallback(grant)).into_future());
    let groups = json!([
        {"target": "oauth", "group": "workers", "topic": "jobs", "access": oauth},
        {"target": "latest", "group": "workers", "topic": "jobs"},
        {"target": "earliest", "group": "workers", "topic": "jobs", "uncommitted": "earliest"},
        {"target": "any", "group": "workers", "topic": "jobs", "partitions": [1, 2], "max_workers": "partitions_with_lag"},
        {"target": "stuck", "group": "workers", "topic": "jobs", "stuck_after": "1s"},
        {"target": "stranger", "group": "workers", "topic": "jobs", "url": format!("SASL_SSL://{gateway}"), "access": access("wrong")},
    ]);
    let settings = json!({"url": gateway, "access": access(PASSWORD), "every": "200ms", "groups": groups});
    let connector = connect(&stack, "kafka", settings, &[]).await;

    for (name, value) in [
        ("latest.backlog", 3),
        ("oauth.backlog", 3),
        ("earliest.backlog", 14),
        ("latest.max_workers", 3),
        ("latest.arrivals", 0),
    ] {
        samples.until(name, value).await;
    }
    commit([2, 1, 0]).await;
    for (name, value) in
        [("latest.backlog", 11), ("earliest.backlog", 11), ("any.backlog", 3), ("any.max_workers", 1)]
    {
        samples.until(name, value).await;
    }
    commit([2, 4, 0]).await;
    samples.until("latest.backlog", 8).await;
    samples.until("stuck.backlog", 1).await;
    produce(2, 5).await;
    samples.until_within("latest.arrivals", 0.01..=1000.0).await;
    until_said(&connector, "the group workers of stranger").await;
    assert_eq!(samples.count("stranger.backlog"), 0);
    assert!(!connector.log().contains(PASSWORD));
}
