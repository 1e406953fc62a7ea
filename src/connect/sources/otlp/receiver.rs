//! The OTLP/HTTP listener. It hands each metric to the jobs that asked for its name.

use std::collections::HashMap;
use std::io::Read;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::routing::post;
use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::{Metric, MetricsData};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// Bytes in a request, before and after it is unzipped: the default of OpenTelemetry's Collector.
const REQUEST_BYTES: usize = 20 << 20;
/// Exports that may wait for one job. Beyond this, senders wait too.
const WAITING: usize = 64;
const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// All that one sender said of one name, in one request.
pub(super) struct Export {
    pub resource: Vec<KeyValue>,
    pub metrics: Vec<Metric>,
}

struct Subscriber {
    token: Option<String>,
    exports: mpsc::Sender<Arc<Export>>,
}

type Subscribers = Arc<Mutex<HashMap<String, Vec<Subscriber>>>>;

/// It listens until it is dropped.
pub(super) struct Receiver {
    subscribers: Subscribers,
    _server: JoinSet<std::io::Result<()>>,
}

impl Receiver {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let subscribers = Subscribers::default();
        let router =
            Router::new().route("/v1/metrics", post(receive)).layer(DefaultBodyLimit::max(REQUEST_BYTES));
        let server =
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router.with_state(subscribers.clone()));
        Ok(Self { subscribers, _server: JoinSet::from_iter([server.into_future()]) })
    }

    /// With a token, only requests that bear it are heard.
    pub(crate) fn subscribe(&self, name: &str, token: Option<String>) -> mpsc::Receiver<Arc<Export>> {
        let (mut all, (exports, receiver)) = (self.subscribers.lock(), mpsc::channel(WAITING));
        let own = all.entry(name.into()).or_default();
        own.retain(|subscriber| !subscriber.exports.is_closed());
        own.push(Subscriber { token, exports });
        receiver
    }
}

type Refusal = (StatusCode, String);

async fn receive(
    State(subscribers): State<Subscribers>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<([(HeaderName, &'static str); 1], &'static str), Refusal> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let body = unzip(text(header::CONTENT_ENCODING), body)?;
    // A request has the same fields as `MetricsData`, and an empty reply means that all was taken.
    let (data, kind, reply) = match text(header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim() {
        PROTOBUF => (MetricsData::decode(body).map_err(malformed)?, PROTOBUF, ""),
        JSON => (serde_json::from_slice(&body).map_err(malformed)?, JSON, "{}"),
        _ => return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send {PROTOBUF} or {JSON}"))),
    };
    let bearer = text(header::AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
    let (mut deliveries, mut was_refused) = (Vec::new(), false);
    for sender in data.resource_metrics {
        let (all, mut by_name) = (subscribers.lock(), HashMap::<String, Vec<Metric>>::new());
        for metric in sender.scope_metrics.into_iter().flat_map(|scope| scope.metrics) {
            if all.contains_key(&metric.name) {
                by_name.entry(metric.name.clone()).or_default().push(metric);
            }
        }
        let resource = sender.resource.unwrap_or_default().attributes;
        for (name, metrics) in by_name {
            let export = Arc::new(Export { resource: resource.clone(), metrics });
            for subscriber in all[&name].iter().filter(|subscriber| !subscriber.exports.is_closed()) {
                match &subscriber.token {
                    Some(token) if !is_same(token, bearer) => was_refused = true,
                    _ => deliveries.push((subscriber.exports.clone(), export.clone())),
                }
            }
        }
    }
    if was_refused && deliveries.is_empty() {
        return Err((StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong".into()));
    }
    for (exports, export) in deliveries {
        // The job may have been stopped since.
        let _ = exports.send(export).await;
    }
    Ok(([(header::CONTENT_TYPE, kind)], reply))
}

fn malformed(error: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, error.to_string())
}

fn unzip(encoding: &str, body: Bytes) -> Result<Bytes, Refusal> {
    match encoding {
        "" | "identity" => Ok(body),
        "gzip" => {
            let (mut plain, zipped) = (Vec::new(), flate2::read::MultiGzDecoder::new(&body[..]));
            if zipped.take(REQUEST_BYTES as u64 + 1).read_to_end(&mut plain).map_err(malformed)?
                > REQUEST_BYTES
            {
                let limit = format!("the request is over the limit of {} MiB", REQUEST_BYTES >> 20);
                return Err((StatusCode::PAYLOAD_TOO_LARGE, limit));
            }
            Ok(plain.into())
        }
        _ => Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "send it plain or with gzip".into())),
    }
}

/// It takes as long wherever the two differ.
fn is_same(token: &str, given: &str) -> bool {
    token.len() == given.len() && token.bytes().zip(given.bytes()).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}
