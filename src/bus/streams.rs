//! A cluster's two streams: making them, looking into them, and making room in the input's.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Info, RetentionPolicy};
use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::Bus;
use crate::core::input::KINDS;
use crate::core::record::Command;
use crate::core::time::Timestamp;

const DEFAULT_BYTES: i64 = 2 << 30;
/// The stream also has a limit on messages, one for this many bytes, which small messages reach
/// first. NATS 2.9 weighs only a message's payload against the limit on bytes, so it takes a small
/// one into a full stream and evicts the oldest, unread or not. Its count is exact.
const BYTES_PER_MESSAGE: i64 = 256;
/// Where an account demands a limit on every stream, commands get the input's room divided by this.
/// By default that holds a command for each of the most targets that a cluster may have.
const COMMAND_SHARE: i64 = 8;
/// A command that a former writer sends again within this is dropped, so it cannot displace a newer one.
const COMMAND_DUPLICATE_WINDOW: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct StreamSettings {
    /// Copies of each stream in a NATS cluster [default: 1, or what the stream has]
    #[arg(long, env = "EVENKEEL_REPLICAS", value_name = "N", help_heading = "NATS")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    pub replicas: Option<u8>,
    /// Room for input in NATS; when it is full, producers are refused [default: 2GiB, or what the stream has]
    #[arg(long, env = "EVENKEEL_STREAM_SIZE", value_name = "SIZE", help_heading = "NATS")]
    pub stream_size: Option<ByteSize>,
}

/// JetStream is there and gives no answer, as during an election. It may well pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

#[derive(Debug, thiserror::Error)]
#[error("the NATS account requires a size for the stream {0}: set --stream-size")]
struct LimitRequired(String);

/// The input's stream at one moment.
#[derive(Clone, Debug)]
pub struct EventStream {
    /// Drawn when the stream was made, since NATS gives a stream no identity.
    pub id: String,
    /// The oldest sequence that is held, or the next one where none is.
    pub first: u64,
    pub last: u64,
    pub bytes: u64,
    pub max_bytes: i64,
    /// The share in use of its nearer limit.
    pub fullness: f64,
}

/// A message as the stream's API gives it, which works even where the client could not parse it.
#[derive(Debug, Deserialize)]
pub struct Stored {
    pub subject: String,
    pub time: Timestamp,
    #[serde(default, rename = "hdrs", deserialize_with = "base64")]
    pub headers: Vec<u8>,
    #[serde(default, rename = "data", deserialize_with = "base64")]
    pub payload: Vec<u8>,
}

fn base64<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    data_encoding::BASE64.decode(String::deserialize(from)?.as_bytes()).map_err(serde::de::Error::custom)
}

impl Bus {
    /// Makes the streams where they are missing, and checks that those that exist lose nothing.
    pub async fn ensure_streams(&self, settings: &StreamSettings) -> anyhow::Result<()> {
        let subjects = KINDS.iter().flat_map(|kind| [kind.to_string(), format!("{kind}.>")]);
        let events = Config {
            name: self.cluster.event_stream(),
            subjects: subjects.map(|subject| self.cluster.subject(&subject)).collect(),
            discard: DiscardPolicy::New,
            max_bytes: DEFAULT_BYTES,
            max_messages: DEFAULT_BYTES / BYTES_PER_MESSAGE,
            ..Config::default()
        };
        let commands = Config {
            name: self.cluster.command_stream(),
            subjects: vec![self.cluster.subject("command.*")],
            max_messages_per_subject: 1,
            duplicate_window: COMMAND_DUPLICATE_WINDOW,
            ..Config::default()
        };
        let size = settings.stream_size.map(|size| i64::try_from(size.as_u64()).unwrap_or(i64::MAX));
        if let Err(error) = self.ensure_stream(commands.clone(), settings.replicas, None).await {
            error.downcast::<LimitRequired>()?;
            let max_bytes = size.unwrap_or(DEFAULT_BYTES) / COMMAND_SHARE;
            self.ensure_stream(Config { max_bytes, ..commands }, settings.replicas, None).await?;
        }
        self.ensure_stream(events, settings.replicas, size).await
    }

    async fn ensure_stream(
        &self,
        new: Config,
        replicas: Option<u8>,
        size: Option<i64>,
    ) -> anyhow::Result<()> {
        let name = new.name.clone();
        let info = self.stream_info(&name).await?;
        let held = info.as_ref().map(|info| (info.state.bytes, info.state.messages));
        let found = info.map(|info| info.config);
        let mut wanted = found.clone().unwrap_or_else(|| new.clone());
        let keeps_all = wanted.retention == RetentionPolicy::Limits
            && wanted.discard == new.discard
            && wanted.max_messages_per_subject.max(0) == new.max_messages_per_subject
            && !wanted.no_ack;
        ensure!(
            keeps_all,
            "the NATS stream {name} has retention settings that would lose messages: delete it, and it will be made again"
        );
        wanted.subjects = new.subjects;
        if wanted.max_bytes <= 0 && new.max_bytes > 0 && new.discard == DiscardPolicy::Old {
            wanted.max_bytes = new.max_bytes;
        }
        wanted.num_replicas = replicas.map_or(wanted.num_replicas, usize::from);
        if let Some(size) = size {
            (wanted.max_bytes, wanted.max_messages) = (size, size / BYTES_PER_MESSAGE);
        }
        wanted.description.get_or_insert_with(|| format!("evenkeel {}", uuid::Uuid::new_v4()));
        let fits = held.is_none_or(|(bytes, messages)| {
            size.is_none() || bytes <= wanted.max_bytes as u64 && messages <= wanted.max_messages as u64
        });
        ensure!(
            fits,
            "the NATS stream {name} holds more than --stream-size, and NATS would drop the excess unread: purge it first"
        );
        let verb = match &found {
            Some(found) if *found == wanted => return Ok(()),
            Some(_) => "UPDATE",
            None => "CREATE",
        };
        match self.ask::<Info>(format!("STREAM.{verb}.{name}"), json!(wanted)).await? {
            Response::Ok(_) => Ok(()),
            // Another process made it first.
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_NAME_EXIST => Ok(()),
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_MAX_BYTES_REQUIRED => {
                Err(LimitRequired(name).into())
            }
            Response::Err { error } => Err(anyhow!(
                "NATS at {} cannot make the stream {name} ({error}): check --stream-size and --replicas",
                self.address
            )),
        }
    }

    pub async fn event_stream(&self) -> anyhow::Result<EventStream> {
        let name = self.cluster.event_stream();
        let Info { config, state, .. } =
            self.stream_info(&name).await?.with_context(|| format!("the NATS stream {name} is gone"))?;
        let share = |used: u64, limit: i64| if limit > 0 { used as f64 / limit as f64 } else { 0.0 };
        Ok(EventStream {
            id: config.description.unwrap_or_default(),
            first: if state.messages == 0 { state.last_sequence + 1 } else { state.first_sequence },
            last: state.last_sequence,
            bytes: state.bytes,
            max_bytes: config.max_bytes,
            fullness: share(state.bytes, config.max_bytes).max(share(state.messages, config.max_messages)),
        })
    }

    /// The input with this sequence, if the stream holds it.
    pub async fn event(&self, sequence: u64) -> anyhow::Result<Option<Stored>> {
        self.stored(self.cluster.event_stream(), json!({ "seq": sequence })).await
    }

    /// The last sequence that was stored no later than `time`, or the one before the first.
    pub async fn last_event_by(&self, stream: &EventStream, time: Timestamp) -> anyhow::Result<u64> {
        let (mut low, mut high) = (stream.first.saturating_sub(1), stream.last);
        while low < high {
            let middle = (low + high).div_ceil(2);
            match self.event(middle).await? {
                Some(stored) if stored.time <= time => low = middle,
                _ => high = middle - 1,
            }
        }
        Ok(low)
    }

    /// Removes the input before `sequence`.
    pub async fn purge_events_before(&self, sequence: u64) -> anyhow::Result<()> {
        // NATS reads 0, and some versions read 1, as "everything".
        if sequence >= 2 {
            let stream = self.jetstream.get_stream_no_info(self.cluster.event_stream()).await?;
            stream.purge().sequence(sequence).await?;
        }
        Ok(())
    }

    /// The command that the stream holds for a target.
    pub async fn last_command(&self, target: &str) -> anyhow::Result<Option<Command>> {
        let stored = self.last_on(self.cluster.command_stream(), &format!("command.{target}")).await?;
        Ok(stored.and_then(|stored| serde_json::from_slice(&stored.payload).ok()))
    }

    /// The last message that a stream holds on a subject such as `scaling.web`.
    pub async fn last_on(&self, stream: String, subject: &str) -> anyhow::Result<Option<Stored>> {
        self.stored(stream, json!({ "last_by_subj": self.cluster.subject(subject) })).await
    }

    async fn stored(&self, stream: String, which: Value) -> anyhow::Result<Option<Stored>> {
        #[derive(Deserialize)]
        struct Found {
            message: Stored,
        }
        let found =
            self.find::<Found>(format!("STREAM.MSG.GET.{stream}"), which, ErrorCode::NO_MESSAGE_FOUND);
        Ok(found.await?.map(|found| found.message))
    }

    async fn stream_info(&self, name: &str) -> anyhow::Result<Option<Info>> {
        self.find(format!("STREAM.INFO.{name}"), json!({}), ErrorCode::STREAM_NOT_FOUND).await
    }

    async fn find<T: serde::de::DeserializeOwned>(
        &self,
        subject: String,
        request: Value,
        absent: ErrorCode,
    ) -> anyhow::Result<Option<T>> {
        match self.ask(subject, request).await? {
            Response::Ok(found) => Ok(Some(found)),
            Response::Err { error } if error.error_code() == absent => Ok(None),
            Response::Err { error } => Err(anyhow!("NATS at {} answered: {error}", self.address)),
        }
    }

    async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        subject: String,
        request: Value,
    ) -> anyhow::Result<Response<T>> {
        let address = &self.address;
        let busy = |cause: &dyn fmt::Display| {
            Unavailable(format!(
                "JetStream at {address} does not answer ({cause}): check that NATS is up and has a leader, \
                 and that this user may use $JS.API"
            ))
        };
        match self.jetstream.request(subject, &request).await {
            Ok(Response::Err { error }) if error.error_code() == ErrorCode::CLUSTER_NOT_AVAILABLE => {
                Err(busy(&error).into())
            }
            Ok(response) => Ok(response),
            Err(_) if !self.client.server_info().jetstream => {
                Err(anyhow!("NATS at {address} runs without JetStream: start it with `nats-server -js`"))
            }
            Err(error) => Err(busy(&error.kind()).into()),
        }
    }
}
