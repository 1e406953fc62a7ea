//! NATS: how to reach it, a cluster's subjects and streams, and publishing with acknowledgements.

mod blocks;
mod briefs;
mod settings;
mod streams;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use async_nats::jetstream::context::{PublishAckFuture, PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::{Client, Subscriber, jetstream};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use self::briefs::{Answer, Brief, Question, STATUS};
pub use self::settings::{ClusterArg, Settings};
pub use self::streams::{EventStream, Stored, StreamSettings, Unavailable};
use crate::core::input::KINDS;
use crate::core::name::Name;

const RESYNC: &str = "resync";
pub(crate) const METRICS_READ: &str = "metrics_read";
/// Targets in one request for their metrics, so that the answer fits a small `max_payload`.
const TARGETS_A_REQUEST: usize = 100;
/// Publishes that may await their acknowledgement at once. The client hangs at 5,000.
const IN_FLIGHT: usize = 1000;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a subject, without its prefix, starts with a word that evenkeel has a use for.
pub(crate) fn is_known(subject: &str) -> bool {
    let kind = subject.split('.').next().unwrap_or_default();
    KINDS.contains(&kind) || kind == "command" || [RESYNC, METRICS_READ, STATUS].contains(&subject)
}

/// The answer to a request on `metrics_read`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MetricsRead {
    Targets(BTreeMap<Name, BTreeSet<Name>>),
    Error(String),
}

/// The name of a cluster: one writer, one log and one pair of streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster(Name);

impl Cluster {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The full subject for one such as `metric.web.load`.
    pub fn subject(&self, subject: &str) -> String {
        format!("evenkeel.{self}.{subject}")
    }

    /// The stream that holds input until it is committed, and for a day after.
    pub fn event_stream(&self) -> String {
        self.stream("events")
    }

    /// The stream that holds the last command of each target.
    pub fn command_stream(&self) -> String {
        self.stream("commands")
    }

    /// A stream's name is a folder's name too, which rules out two characters that a cluster's may have.
    fn stream(&self, role: &str) -> String {
        format!("evenkeel_{role}_{}", self.0.replace('/', "+").replace(':', "="))
    }
}

impl FromStr for Cluster {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A connection to NATS for one cluster. It reconnects by itself, and is cheap to clone.
#[derive(Clone)]
pub struct Bus {
    pub client: Client,
    pub jetstream: jetstream::Context,
    pub cluster: Cluster,
    /// The servers, with no credentials: safe to show.
    pub address: String,
}

impl Bus {
    /// Publishes to a subject such as `metric.web.load`, and waits until the stream has it.
    pub async fn publish(&self, subject: &str, payload: impl Into<Bytes>) -> anyhow::Result<()> {
        self.publish_all([(subject, payload.into())]).await
    }

    /// Asks whoever listens to report every count and inventory afresh. No stream keeps this.
    pub async fn ask_for_resync(&self) -> anyhow::Result<()> {
        Ok(self.client.publish(self.cluster.subject(RESYNC), Bytes::new()).await?)
    }

    pub async fn resync_requests(&self) -> anyhow::Result<Subscriber> {
        Ok(self.client.subscribe(self.cluster.subject(RESYNC)).await?)
    }

    /// The metrics that each target's policy reads. A target with no policy is left out.
    pub async fn metrics_read(&self, targets: &[Name]) -> anyhow::Result<BTreeMap<Name, BTreeSet<Name>>> {
        let mut read = BTreeMap::new();
        for targets in targets.chunks(TARGETS_A_REQUEST) {
            let request = async_nats::Request::new().payload(serde_json::to_vec(targets)?.into());
            let reply = self
                .client
                .send_request(self.cluster.subject(METRICS_READ), request.timeout(Some(QUEUE_TIMEOUT)));
            let reply = reply.await.context("`evenkeel serve` does not say which metrics are read")?;
            match serde_json::from_slice(&reply.payload)? {
                MetricsRead::Targets(found) => read.extend(found),
                MetricsRead::Error(cause) => {
                    bail!("`evenkeel serve` cannot say which metrics are read: {cause}")
                }
            }
        }
        Ok(read)
    }

    /// Publishes in order, many at a time, and waits until the stream has them all.
    pub async fn publish_all<S: AsRef<str>>(
        &self,
        messages: impl IntoIterator<Item = (S, Bytes)>,
    ) -> anyhow::Result<()> {
        let messages = messages.into_iter();
        self.send_all(messages.map(|(subject, payload)| (subject, PublishMessage::build().payload(payload))))
            .await
    }

    /// [`Self::publish_all`], for messages with headers.
    pub async fn send_all<S: AsRef<str>>(
        &self,
        messages: impl IntoIterator<Item = (S, PublishMessage)>,
    ) -> anyhow::Result<()> {
        let full = |(subject, message): (S, _)| (self.cluster.subject(subject.as_ref()), message);
        let messages: Vec<(String, PublishMessage)> = messages.into_iter().map(full).collect();
        let mut awaited = VecDeque::new();
        for (subject, message) in messages {
            if awaited.len() == IN_FLIGHT
                && let Some(oldest) = awaited.pop_front()
            {
                self.acknowledged(oldest).await?;
            }
            // The client's queue is full while it is disconnected, and it would wait for ever.
            let queued = tokio::time::timeout(QUEUE_TIMEOUT, self.jetstream.send_publish(subject, message));
            let queued = queued.await.unwrap_or(Err(PublishErrorKind::TimedOut.into()));
            awaited.push_back(queued.map_err(|error| self.refusal(&error))?);
        }
        for acknowledgement in awaited {
            self.acknowledged(acknowledgement).await?;
        }
        Ok(())
    }

    async fn acknowledged(&self, acknowledgement: PublishAckFuture) -> anyhow::Result<()> {
        acknowledgement.await.map(drop).map_err(|error| self.refusal(&error))
    }

    fn refusal(&self, error: &PublishError) -> anyhow::Error {
        let Self { address, cluster, .. } = self;
        match error.kind() {
            PublishErrorKind::StreamNotFound => anyhow!(
                "NATS at {address} has no stream for that subject in cluster {cluster}: \
                 check the subject and --cluster, and that `evenkeel serve` has been started"
            ),
            PublishErrorKind::TimedOut => anyhow!(
                "NATS at {address} did not acknowledge a message: \
                 check that it is up, and that this user may publish to the subject and read its NATS_INBOX_PREFIX"
            ),
            _ if error.to_string().contains("error code 10077") => anyhow!(
                "NATS at {address} refused a message ({error}): if the stream is full, get `evenkeel serve` \
                 running, or give it a larger --stream-size"
            ),
            _ => anyhow!("NATS at {address} refused a message: {error}"),
        }
    }
}
