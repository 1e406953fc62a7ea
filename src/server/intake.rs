//! Reads the input's stream from a checkpoint, and notices what is missing from it.
//!
//! Acknowledgements are no checkpoint, so the consumer is a throwaway one that takes none. On any
//! doubt it is made again from the last message that was passed on.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use async_nats::jetstream::consumer::pull::{BatchConfig, Config};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer};
use async_nats::{StatusCode, Subscriber};
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::writer::Delivery;
use crate::bus::{Bus, EventStream};
use crate::core::input::{Accepted, Message, Rejection};
use crate::core::time::Timestamp;
use crate::store::Checkpoint;

/// One request to NATS, which bounds what the client buffers.
const PULL_MESSAGES: usize = 16_384;
const PULL_BYTES: usize = 16 << 20;
const PULL_EXPIRY: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(3);
/// NATS removes a consumer that nobody has pulled from for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);
/// One delivery to the writer.
const CHUNK_MESSAGES: usize = 1024;
const CHUNK_BYTES: usize = 1 << 20;
/// A replica that has just been elected may need this long to show all that it holds.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Intake {
    bus: Bus,
    prefix: String,
    /// The last message that was parsed.
    checkpoint: Checkpoint,
    parsed: Vec<Result<Accepted, Rejection>>,
    parsed_bytes: usize,
    out: mpsc::Sender<Delivery>,
}

impl Intake {
    pub(crate) fn new(bus: Bus, checkpoint: Checkpoint, out: mpsc::Sender<Delivery>) -> Self {
        Self { prefix: bus.cluster.subject(""), bus, checkpoint, parsed: Vec::new(), parsed_bytes: 0, out }
    }

    /// Ends only where the stream cannot be opened.
    pub(crate) async fn run(mut self) -> anyhow::Result<Infallible> {
        loop {
            let consumer = self.open().await?;
            let Err(error) = self.read(&consumer).await;
            tracing::info!("reading the stream again from {}: {error:#}", self.checkpoint.sequence);
            self.pass_on(true).await?;
            self.out.send(Delivery::Closed).await?;
            let (bus, name) = (self.bus.clone(), consumer.cached_info().name.clone());
            tokio::spawn(async move {
                bus.jetstream.delete_consumer_from_stream(name, bus.cluster.event_stream()).await
            });
        }
    }

    async fn open(&mut self) -> anyhow::Result<PullConsumer> {
        let mut stream = self.bus.event_stream().await?;
        if self.loss(&stream).await?.is_some() {
            tokio::time::sleep(SECOND_LOOK_AFTER).await;
            stream = self.bus.event_stream().await?;
            if let Some((cause, sequence)) = self.loss(&stream).await? {
                self.checkpoint.stream = Some(stream.id.clone());
                self.skip_to(sequence, cause).await?;
            }
        }
        if self.checkpoint.stream.is_none() {
            self.checkpoint = Checkpoint { stream: Some(stream.id), sequence: stream.first - 1, time: None };
        }
        self.out.send(Delivery::Opened { checkpoint: self.checkpoint.clone(), last: stream.last }).await?;
        self.fetch_one().await?;
        let config = Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.checkpoint.sequence + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: ABANDONED_AFTER,
            memory_storage: true,
            num_replicas: 1,
            ..Config::default()
        };
        let made =
            self.bus.jetstream.create_consumer_on_stream(config, self.bus.cluster.event_stream()).await;
        made.map_err(|error| anyhow::anyhow!("cannot read from NATS at {}: {error}", self.bus.address))
    }

    /// What the stream has lost since the checkpoint, and the sequence to go on after.
    async fn loss(&self, stream: &EventStream) -> anyhow::Result<Option<(String, u64)>> {
        let Checkpoint { stream: Some(id), sequence, time } = &self.checkpoint else { return Ok(None) };
        let before_first = stream.first - 1;
        if *id != stream.id {
            return Ok(Some(("the stream was made anew".into(), before_first)));
        }
        if before_first > *sequence {
            return Ok(Some((missing(*sequence, stream.first), before_first)));
        }
        // A stream that was rolled back hands out its sequences again, but not its times.
        let stored = if *sequence >= stream.first { self.bus.event(*sequence).await? } else { None };
        if stream.last < *sequence || stored.zip(*time).is_some_and(|(stored, time)| stored.time != time) {
            let resume = self.bus.last_event_by(stream, time.unwrap_or_default()).await?;
            return Ok(Some((format!("the stream was rolled back from {sequence} to {resume}"), resume)));
        }
        Ok(None)
    }

    async fn skip_to(&mut self, sequence: u64, cause: String) -> anyhow::Result<()> {
        tracing::warn!("input was lost, so no count is known until the platform reports again: {cause}");
        self.bus.ask_for_resync().await?;
        let stored = if sequence > 0 { self.bus.event(sequence).await? } else { None };
        (self.checkpoint.sequence, self.checkpoint.time) = (sequence, stored.map(|stored| stored.time));
        Ok(self.out.send(Delivery::Gap { cause, checkpoint: self.checkpoint.clone() }).await?)
    }

    /// The client drops its connection on a subject or header that it cannot parse, and a new
    /// consumer would only deliver that message again. So the first is fetched another way.
    async fn fetch_one(&mut self) -> anyhow::Result<()> {
        let sequence = self.checkpoint.sequence + 1;
        if let Some(stored) = self.bus.event(sequence).await? {
            let headers = String::from_utf8_lossy(&stored.headers);
            let headers = headers.lines().filter_map(|line| line.split_once(':'));
            let message = Message::new(self.bare(&stored.subject), stored.payload, stored.time);
            self.add(message.with_headers(headers.map(|(name, value)| (name, value.trim()))), sequence);
            self.pass_on(true).await?;
        }
        Ok(())
    }

    async fn read(&mut self, consumer: &PullConsumer) -> anyhow::Result<Infallible> {
        let connects = self.connects();
        let inbox = self.bus.client.new_inbox();
        let mut messages = self.bus.client.subscribe(inbox.clone()).await?;
        let pull = BatchConfig {
            batch: PULL_MESSAGES,
            max_bytes: PULL_BYTES.max(2 * self.bus.client.max_payload()),
            expires: Some(PULL_EXPIRY),
            idle_heartbeat: HEARTBEAT,
            ..BatchConfig::default()
        };
        let (mut delivered, mut more) = (0, false);
        loop {
            consumer.request_batch(pull.clone(), inbox.clone().into()).await?;
            let mut awaited = PULL_MESSAGES;
            while awaited > 0 {
                let message = match messages.next().now_or_never().flatten() {
                    Some(message) => message,
                    None => {
                        self.pass_on(more).await?;
                        self.wait(&mut messages, connects).await?
                    }
                };
                let Some(stamp) = message.reply.as_deref().and_then(Stamp::of) else {
                    let count =
                        message.headers.as_ref().and_then(|headers| headers.get("Nats-Last-Consumer"));
                    let count = count.and_then(|count| count.as_str().parse::<u64>().ok());
                    ensure!(count.is_none_or(|count| count == delivered), "a delivery went astray");
                    match (message.status, message.description.unwrap_or_default()) {
                        (Some(StatusCode::IDLE_HEARTBEAT), _) => continue,
                        (Some(StatusCode::TIMEOUT), _) => break,
                        (_, said) if said.contains("MaxBytes") => break,
                        (status, said) => bail!("NATS said {} {said}", status.unwrap_or_default()),
                    }
                };
                (delivered, awaited, more) = (delivered + 1, awaited - 1, stamp.pending > 0);
                ensure!(stamp.delivery == delivered, "a delivery went astray");
                ensure!(stamp.sequence > self.checkpoint.sequence, "the stream went back");
                if stamp.sequence > self.checkpoint.sequence + 1 {
                    self.pass_on(true).await?;
                    self.skip_to(stamp.sequence - 1, missing(self.checkpoint.sequence, stamp.sequence))
                        .await?;
                }
                let mut input = Message::new(self.bare(&message.subject), message.payload, stamp.time);
                if let Some(headers) = &message.headers {
                    let first =
                        headers.iter().filter_map(|(name, all)| Some((name.as_ref(), all.first()?.as_str())));
                    input = input.with_headers(first);
                }
                self.add(input, stamp.sequence);
                if self.parsed.len() >= CHUNK_MESSAGES || self.parsed_bytes >= CHUNK_BYTES {
                    self.pass_on(more).await?;
                }
            }
        }
    }

    /// The next message or heartbeat. A request to pull does not outlive its connection.
    async fn wait(&self, messages: &mut Subscriber, connects: u64) -> anyhow::Result<async_nats::Message> {
        let start = Instant::now();
        loop {
            if let Ok(message) = tokio::time::timeout(HEARTBEAT / 4, messages.next()).await {
                return message.context("the subscription ended");
            }
            ensure!(self.connects() == connects, "the connection was lost");
            ensure!(start.elapsed() < SILENCE, "NATS is silent");
        }
    }

    fn connects(&self) -> u64 {
        self.bus.client.statistics().connects.load(Ordering::Relaxed)
    }

    fn bare<'a>(&self, subject: &'a str) -> &'a str {
        subject.strip_prefix(&self.prefix).unwrap_or(subject)
    }

    fn add(&mut self, message: Message, sequence: u64) {
        (self.checkpoint.sequence, self.checkpoint.time) = (sequence, Some(message.received));
        self.parsed_bytes += message.payload.len();
        self.parsed.push(message.parse());
    }

    async fn pass_on(&mut self, more: bool) -> anyhow::Result<()> {
        if !self.parsed.is_empty() {
            let next = Vec::with_capacity(self.parsed.len());
            let (parsed, checkpoint) = (std::mem::replace(&mut self.parsed, next), self.checkpoint.clone());
            self.parsed_bytes = 0;
            self.out.send(Delivery::Messages { parsed, checkpoint, more }).await?;
        }
        Ok(())
    }
}

fn missing(after: u64, next: u64) -> String {
    format!("messages {} to {} left the stream unread", after + 1, next - 1)
}

/// What a delivery's reply subject says of it. The client's own reader needs a wrapper around
/// each message that costs more than parsing the message does.
struct Stamp {
    sequence: u64,
    /// Counts this consumer's deliveries from 1.
    delivery: u64,
    time: Timestamp,
    pending: u64,
}

impl Stamp {
    /// `$JS.ACK.<stream>.<consumer>.<attempt>` and then the fields. The longer form has a domain
    /// and an account before the stream.
    fn of(reply: &str) -> Option<Self> {
        let dots = reply.bytes().filter(|byte| *byte == b'.').count();
        let mut tokens = reply.as_bytes().split(|byte| *byte == b'.').skip(if dots == 8 { 5 } else { 7 });
        let mut number = || str::from_utf8(tokens.next()?).ok()?.parse::<u64>().ok();
        let (sequence, delivery, nanos, pending) = (number()?, number()?, number()?, number()?);
        Some(Self { sequence, delivery, time: Timestamp::from_micros((nanos / 1000) as i64), pending })
    }
}
