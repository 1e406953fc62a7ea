//! Amazon SQS's queues.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::outlet::Reading;
use super::plan::Draft;
use super::queue::{self, Depth, Names};
use super::reader::{Client, Common, Reader, Server};
use super::section;
use crate::connect::access::{Secret, reveal};
use crate::connect::aws::{NoCredentials, Service};
use crate::connect::http::{self, Refused};
use crate::connect::link::Link;
use crate::core::name::Name;
use crate::core::time::Span;

const VISIBLE: &str = "ApproximateNumberOfMessages";
const IN_FLIGHT: &str = "ApproximateNumberOfMessagesNotVisible";
const DELAYED: &str = "ApproximateNumberOfMessagesDelayed";

section!(QueueReader, queues: Queue {
    /// Its URL, or its name.
    queue: Secret,
    /// Delayed messages are part of the backlog.
    #[serde(default)]
    count_delayed: bool,
    #[serde(default)]
    prefix: Name,
});

#[derive(Clone)]
struct Sqs(Service);

impl Sqs {
    fn new(server: &Server) -> Result<Self> {
        Service::new("sqs", reveal(&server.url)?, &server.access).map(Self)
    }

    async fn call(&self, action: &str, body: Value) -> Result<Value> {
        let action = format!("AmazonSQS.{action}");
        let headers = [("Content-Type", "application/x-amz-json-1.0"), ("X-Amz-Target", &action)];
        serde_json::from_slice(&self.0.call(&headers, body.to_string()).await?)
            .context("the reply is not JSON")
    }
}

impl Client for Sqs {
    fn check(server: &Server) -> Result<()> {
        Self::new(server).map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        Self::new(server)
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        // A key that is unknown, wrong or expired, unlike one that may not read this queue.
        let is_bad_key = |refused: &Refused| {
            ["InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "UnrecognizedClient"]
                .iter()
                .any(|code| refused.text.contains(code))
        };
        http::is_outage(error) || error.is::<NoCredentials>() || error.downcast_ref().is_some_and(is_bad_key)
    }
}

fn name_of(queue: &str) -> &str {
    queue.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

struct QueueReader {
    queue: String,
    count_delayed: bool,
    names: Names,
}

impl Reader for QueueReader {
    type Entry = Queue;
    type Client = Sqs;
    const EVERY: Span = queue::EVERY;

    fn topic(entry: &Queue) -> String {
        format!("the SQS queue {} of {}", name_of(&entry.queue.reveal().unwrap_or_default()), entry.target)
    }

    fn new(entry: &Queue, common: &mut Common, plan: &mut Draft<'_>) -> Result<Self> {
        let (queue, region) = (entry.queue.reveal()?.trim().to_owned(), &mut common.server.access.aws.region);
        *region = super::region_of_queue(&queue).map(Secret::from).or(region.take());
        let names = Names::new(plan, &entry.target, &entry.prefix, format!("sqs:{}", name_of(&queue)))?;
        Ok(Self { queue, count_delayed: entry.count_delayed, names })
    }

    async fn read(&mut self, sqs: &Sqs) -> Result<Vec<Reading>> {
        if !self.queue.contains("://") {
            let reply = sqs.call("GetQueueUrl", json!({"QueueName": self.queue})).await?;
            self.queue = reply["QueueUrl"].as_str().context("the reply has no QueueUrl")?.into();
        }
        let request = json!({"QueueUrl": self.queue, "AttributeNames": [VISIBLE, IN_FLIGHT, DELAYED]});
        let reply = sqs.call("GetQueueAttributes", request).await?;
        let figure = |name: &str| {
            let figure = reply["Attributes"][name].as_str().and_then(|text| text.parse::<f64>().ok());
            figure.with_context(|| format!("the reply has no {name}, so nothing is published"))
        };
        let (visible, in_flight, delayed) = (figure(VISIBLE)?, figure(IN_FLIGHT)?, figure(DELAYED)?);
        Ok(self.names.readings(Depth {
            backlog: Some(if self.count_delayed { visible + delayed } else { visible }),
            in_flight: Some(in_flight),
            delayed: Some(delayed),
            ..Depth::default()
        }))
    }
}
