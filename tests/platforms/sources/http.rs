//! A server of the test's own, and through it what all polled sources share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::rigs::sources::{Samples, until_said};
use crate::rigs::{connect, write};
use crate::support::{Stack, until};

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_and_broken_sources_delay_no_other_and_new_settings_need_no_restart() {
    let stack = Stack::start().await;
    let (samples, (listener, url), reads) =
        (Samples::start(&stack).await, listen().await, Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    let number = async move |Path(number): Path<u32>, headers: HeaderMap| {
        counted.fetch_add(1, Ordering::Relaxed);
        let is_known = headers.get("Authorization").is_some_and(|value| value == "Bearer t0ken-91");
        if is_known {
            Ok(json!({"jobs": [{"waiting": number}]}).to_string())
        } else {
            Err(StatusCode::UNAUTHORIZED)
        }
    };
    let router = axum::Router::new()
        .route("/number/{number}", get(number))
        .route("/slow", get(std::future::pending::<()>))
        .route("/half", get(async || r#"{"jobs": [{"waiting": 0}"#));
    tokio::spawn(axum::serve(listener, router).into_future());
    let access = json!({"token": {"file": write(stack.folder(), "token", "t0ken-91\n")}});
    let request = |metric: &str, path: &str| json!({"target": "web", "metric": metric, "url": format!("{url}/{path}"), "access": access, "path": "jobs.0.waiting"});
    let mut requests = Vec::from_iter((0..40).map(|n| request(&format!("slow{n}"), "slow")));
    requests.extend([
        request("half", "half"),
        request("kept", "number/7"),
        request("changed", "number/8"),
        request("dropped", "number/9"),
    ]);
    let settings =
        |requests: &[_]| json!({"every": "100ms", "timeout": "1h", "repeat": "1h", "requests": requests});
    let connector = connect(&stack, "http", settings(&requests), &[]).await;

    samples.until("web.dropped", 9).await;
    until_said(&connector, "web.half: the reply is not JSON").await;
    until("many reads", async || reads.load(Ordering::Relaxed) > 30).await;
    assert_eq!(["web.kept", "web.half", "web.slow0"].map(|name| samples.count(name)), [1, 0, 0]);

    write(stack.folder(), "http.yaml", "http: {reqests: []}");
    until_said(&connector, "unknown field `reqests`").await;
    let requests =
        [request("kept", "number/7"), request("changed", "number/80"), request("added", "number/1")];
    write(stack.folder(), "http.yaml", json!({"http": settings(&requests)}));
    samples.until("web.added", 1).await;
    samples.until("web.changed", 80).await;
    assert_eq!(samples.sums("web.changed"), [Some(8.0), Some(80.0)]);
    assert_eq!(samples.sums("web.dropped"), [Some(9.0), None]);
    assert_eq!(samples.count("web.kept"), 1);
    assert!(!connector.log().contains("t0ken-91"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_closes_an_idle_connection_costs_no_sample() {
    let stack = Stack::start().await;
    let (samples, (listener, url)) = (Samples::start(&stack).await, listen().await);
    tokio::spawn(async move {
        for value in (1..).map(|n: u32| 1 + n % 2) {
            // It answers one request, and closes just as the next one comes.
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = [0; 4096];
            _ = stream.read(&mut request).await;
            _ = stream
                .write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n{value}").as_bytes())
                .await;
            tokio::spawn(async move { stream.read(&mut request).await });
        }
    });
    let requests = json!([{"target": "web", "metric": "load"}]);
    let connector =
        connect(&stack, "http", json!({"url": url, "every": "100ms", "requests": requests}), &[]).await;
    until("ten samples", async || samples.count("web.load") >= 10).await;
    assert!(!connector.log().contains("web.load"), "{}", connector.log());
}
