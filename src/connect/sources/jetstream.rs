//! NATS JetStream's consumers.

use anyhow::{Result, ensure};
use async_nats::jetstream;

use super::outlet::Reading;
use super::plan::Draft;
use super::queue::{self, Depth, Names};
use super::rate::Rate;
use super::reader::{Client, Common, Reader, Server};
use super::section;
use crate::bus;
use crate::connect::access::{Access, reveal};
use crate::connect::link::Link;
use crate::connect::now;
use crate::core::name::Name;
use crate::core::time::Span;

section!(ConsumerReader, consumers: Consumer {
    stream: String,
    consumer: String,
    #[serde(default)]
    prefix: Name,
});

impl Client for jetstream::Context {
    fn check(server: &Server) -> Result<()> {
        for address in reveal(&server.url)?.iter().flat_map(|all| all.split(',')) {
            let is_url = address.trim().parse::<async_nats::ServerAddr>().is_ok();
            ensure!(is_url, "the address is not a URL such as nats://127.0.0.1:4222");
        }
        let Access { ca, cert, key, .. } = &server.access;
        ensure!([ca, cert, key].iter().all(|pem| pem.is_none()), "NATS takes certificates only from files");
        server.access.password().and(server.access.token()).map(drop)
    }

    /// With no address, it is evenkeel's own NATS.
    async fn connect(server: &Server, link: &Link) -> Result<Self> {
        let (Some(url), access) = (reveal(&server.url)?, &server.access) else {
            return Ok(link.bus.jetstream.clone());
        };
        let settings = bus::Settings {
            nats_creds: access.creds_file.clone(),
            nats_user: reveal(&access.username)?,
            nats_password: access.password()?,
            nats_token: access.token()?,
            nats_ca: access.ca_file.clone(),
            nats_cert: access.cert_file.clone(),
            nats_key: access.key_file.clone(),
            ..bus::Settings::new(url, link.bus.cluster.clone())
        };
        Ok(settings.connect().await?.jetstream)
    }

    /// The client reconnects by itself.
    fn is_outage(_: &anyhow::Error) -> bool {
        false
    }
}

struct ConsumerReader {
    entry: Consumer,
    names: Names,
    arrivals: Rate,
}

impl Reader for ConsumerReader {
    type Entry = Consumer;
    type Client = jetstream::Context;
    const EVERY: Span = queue::EVERY;

    fn topic(Consumer { target, stream, consumer, .. }: &Consumer) -> String {
        format!("the consumer {stream}/{consumer} of {target}")
    }

    fn new(entry: &Consumer, _: &mut Common, plan: &mut Draft<'_>) -> Result<Self> {
        let Consumer { target, stream, consumer, prefix, .. } = entry;
        for name in [stream, consumer] {
            let is_token =
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".*>".contains(c));
            ensure!(is_token, "{name:?} is not the name of a stream or a consumer");
        }
        let names = Names::new(plan, target, prefix, format!("jetstream:{stream}:{consumer}"))?;
        Ok(Self { entry: entry.clone(), names, arrivals: Rate::default() })
    }

    async fn read(&mut self, server: &jetstream::Context) -> Result<Vec<Reading>> {
        let stream = server.get_stream_no_info(&self.entry.stream).await?;
        let info = stream.consumer_info(&self.entry.consumer).await?;
        // The stream's own sequence would count subjects that this consumer filters out.
        let total = info.delivered.consumer_sequence + info.num_pending;
        Ok(self.names.readings(Depth {
            backlog: Some(info.num_pending as f64),
            in_flight: Some(info.num_ack_pending as f64),
            arrivals: self.arrivals.of(total as f64, now()),
            ..Depth::default()
        }))
    }
}
