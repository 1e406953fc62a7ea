//! `connect rabbitmq` and `connect jetstream`: a queue's backlog, items in flight and arrival rate.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::event::Event;
use super::http::{Access, Endpoint};
use super::poll::{self, Source};
use super::{legal_text, now};
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};

/// As often as RabbitMQ refreshes its figures.
const EVERY: Span = Span::seconds(5);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Depth {
    backlog: f64,
    in_flight: f64,
    /// A second. `None` until there is a rate to tell.
    arrivals: Option<f64>,
}

/// Where one queue's figures go. It is their source, so several queues of a target add up.
struct Outlet {
    target: Name,
    prefix: Name,
    source: String,
    every: Duration,
}

impl Outlet {
    fn new(target: Name, prefix: Name, source: String, every: Option<Span>) -> Result<Self> {
        Ok(Self { target, prefix, source, every: poll::period(every.unwrap_or(EVERY))? })
    }

    fn samples(&self, depth: Depth, time: Timestamp) -> impl Iterator<Item = Event> {
        let figures = [
            ("backlog", Some(depth.backlog)),
            ("in_flight", Some(depth.in_flight)),
            ("arrivals", depth.arrivals),
        ];
        figures.into_iter().filter_map(move |(metric, value)| {
            let (metric, source) = (format!("{}{metric}", self.prefix), legal_text(&self.source));
            Some(Event::sample(&self.target, &metric, Some(&source), value?, time))
        })
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RabbitSettings {
    /// Of the management API.
    pub url: Option<String>,
    pub access: Access,
    pub every: Option<Span>,
    pub queues: Vec<Queue>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub target: Name,
    pub queue: String,
    pub vhost: Option<String>,
    /// Put before the name of each metric.
    #[serde(default)]
    pub prefix: Name,
    pub every: Option<Span>,
}

pub struct RabbitQueue {
    server: Endpoint,
    vhost: String,
    queue: String,
    outlet: Outlet,
}

impl RabbitSettings {
    pub fn pollers(self) -> Result<Vec<RabbitQueue>> {
        ensure!(!self.queues.is_empty(), "there is no queue: give --queue, or `queues` in the settings");
        let url = self.url.context("there is no server: give --url, that of the management API")?;
        let server = Endpoint::new(&url, &self.access)?;
        let pollers = self.queues.into_iter().map(|Queue { target, queue, vhost, prefix, every }| {
            let vhost = vhost.unwrap_or_else(|| "/".into());
            let outlet =
                Outlet::new(target, prefix, format!("rabbitmq:{vhost}:{queue}"), every.or(self.every))?;
            Ok(RabbitQueue { server: server.clone(), vhost, queue, outlet })
        });
        pollers.collect()
    }
}

fn rabbit_depth(queue: &Value) -> Result<Depth> {
    let figure = |key: &str| {
        queue[key].as_f64().context("RabbitMQ has no figures for it yet, so nothing is published")
    };
    // A queue has no `message_stats` until something is published to it.
    let arrivals = queue["message_stats"]["publish_details"]["rate"].as_f64().unwrap_or(0.0).max(0.0);
    Ok(Depth {
        backlog: figure("messages_ready")?,
        in_flight: figure("messages_unacknowledged")?,
        arrivals: Some(arrivals),
    })
}

impl Source for RabbitQueue {
    fn topic(&self) -> String {
        format!("the queue {} of {}", self.queue, self.outlet.target)
    }

    fn every(&self) -> Duration {
        self.outlet.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let queue = self
            .server
            .json(self.server.request(Method::GET, &["api", "queues", &self.vhost, &self.queue]))
            .await?;
        samples.extend(self.outlet.samples(rabbit_depth(&queue)?, now()));
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct JetStreamSettings {
    pub every: Option<Span>,
    pub consumers: Vec<Consumer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consumer {
    pub target: Name,
    pub stream: String,
    pub consumer: String,
    #[serde(default)]
    pub prefix: Name,
    pub every: Option<Span>,
}

pub struct JetStreamConsumer {
    stream: String,
    consumer: String,
    outlet: Outlet,
    arrivals: Arrivals,
}

impl JetStreamSettings {
    pub fn pollers(self) -> Result<Vec<JetStreamConsumer>> {
        ensure!(
            !self.consumers.is_empty(),
            "there is no consumer: give --consumer, or `consumers` in the settings"
        );
        let pollers =
            self.consumers.into_iter().map(|Consumer { target, stream, consumer, prefix, every }| {
                for name in [&stream, &consumer] {
                    let is_token =
                        !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".*>".contains(c));
                    ensure!(is_token, "{name:?} is not the name of a stream or a consumer");
                }
                let outlet = Outlet::new(
                    target,
                    prefix,
                    format!("jetstream:{stream}:{consumer}"),
                    every.or(self.every),
                )?;
                Ok(JetStreamConsumer { stream, consumer, outlet, arrivals: Arrivals::default() })
            });
        pollers.collect()
    }
}

/// A rate, from a total that falls only when a stream is purged or a consumer is made anew.
#[derive(Debug, Default)]
struct Arrivals(Option<(u64, Timestamp)>);

impl Arrivals {
    fn rate(&mut self, total: u64, now: Timestamp) -> Option<f64> {
        let (earlier, then) = self.0.replace((total, now)).filter(|(_, then)| *then < now)?;
        Some(total.checked_sub(earlier)? as f64 / (now - then).secs_f64())
    }
}

impl Source for (jetstream::Context, JetStreamConsumer) {
    fn topic(&self) -> String {
        let JetStreamConsumer { stream, consumer, outlet, .. } = &self.1;
        format!("the consumer {stream}/{consumer} of {}", outlet.target)
    }

    fn every(&self) -> Duration {
        self.1.outlet.every
    }

    async fn read(&mut self, samples: &mut Vec<Event>) -> Result<()> {
        let (server, JetStreamConsumer { stream, consumer, outlet, arrivals }) = self;
        let info = server.get_stream_no_info(&stream).await?.consumer_info(&consumer).await?;
        // The stream's own sequence would count subjects that this consumer filters out.
        let (total, time) = (info.delivered.consumer_sequence + info.num_pending, now());
        let arrivals = arrivals.rate(total, time);
        let depth =
            Depth { backlog: info.num_pending as f64, in_flight: info.num_ack_pending as f64, arrivals };
        samples.extend(outlet.samples(depth, time));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_queue_with_no_figures_is_not_an_empty_one() {
        assert!(rabbit_depth(&json!({"name": "new"})).is_err());
        let idle = rabbit_depth(&json!({"messages_ready": 3, "messages_unacknowledged": 2})).unwrap();
        assert_eq!(idle, Depth { backlog: 3.0, in_flight: 2.0, arrivals: Some(0.0) });
    }

    #[test]
    fn a_purge_gives_no_rate() {
        let mut arrivals = Arrivals::default();
        let rates = [(100, 0), (150, 5), (20, 10), (20, 15)]
            .map(|(total, second)| arrivals.rate(total, Timestamp::EPOCH + Span::seconds(second)));
        assert_eq!(rates, [None, Some(10.0), None, Some(0.0)]);
    }
}
