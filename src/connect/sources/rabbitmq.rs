//! RabbitMQ's queues, through its management API.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Method;
use serde_json::Value as Json;
use url::Url;

use super::outlet::{Reading, Value};
use super::plan::Draft;
use super::queue::{self, Depth, Names};
use super::reader::{Client, Common, Reader, Server};
use super::section;
use crate::connect::access::{Secret, reveal};
use crate::connect::http::{self, Endpoint};
use crate::connect::link::Link;
use crate::connect::{legal_text, now};
use crate::core::name::Name;
use crate::core::time::Span;

/// The most queues that the API puts on a page.
const PAGE_SIZE: &str = "500";

section!(QueueReader, queues: Queue {
    queue: String,
    vhost: Option<Secret>,
    /// `queue` is a regular expression, and each queue that matches is a source.
    #[serde(default)]
    regex: bool,
    /// The last part of an `http://` address is a virtual host, as that of an `amqp://` one is.
    #[serde(default)]
    vhost_in_url: bool,
    /// Put before the name of each metric.
    #[serde(default)]
    prefix: Name,
});

#[derive(Clone)]
struct Broker {
    api: Endpoint,
    is_amqp: bool,
}

/// The management API for an address, and whether that was of AMQP.
pub(crate) fn management_url(address: String) -> Result<(String, bool)> {
    let (rest, scheme, port) = match address.split_once("://") {
        Some(("amqp", rest)) => (rest, "http", 15672),
        Some(("amqps", rest)) => (rest, "https", 15671),
        _ => return Ok((address, false)),
    };
    let mut url = Url::parse(&format!("{scheme}://{rest}")).context("the address is not a URL")?;
    url.set_port(Some(port)).ok().context("the address has no host")?;
    url.set_query(None);
    Ok((url.into(), true))
}

impl Broker {
    fn new(server: &Server) -> Result<Self> {
        let (url, is_amqp) = management_url(server.url()?)?;
        Ok(Self { api: Endpoint::new(&url, &server.access)?, is_amqp })
    }
}

impl Client for Broker {
    fn check(server: &Server) -> Result<()> {
        Self::new(server).map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        Self::new(server)
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        http::is_outage(error)
    }
}

struct QueueReader {
    entry: Queue,
    names: Names,
}

impl Reader for QueueReader {
    type Entry = Queue;
    type Client = Broker;
    const EVERY: Span = queue::EVERY;

    fn topic(entry: &Queue) -> String {
        format!("the queue {} of {}", entry.queue, entry.target)
    }

    fn new(entry: &Queue, _: &mut Common, plan: &mut Draft<'_>) -> Result<Self> {
        let source = format!("rabbitmq:{}:{}", reveal(&entry.vhost)?.as_deref().unwrap_or("/"), entry.queue);
        Ok(Self { entry: entry.clone(), names: Names::new(plan, &entry.target, &entry.prefix, source)? })
    }

    async fn read(&mut self, broker: &Broker) -> Result<Vec<Reading>> {
        let Queue { queue, vhost, regex, vhost_in_url, .. } = &self.entry;
        let mut api = broker.api.clone();
        let in_url = (broker.is_amqp || *vhost_in_url).then(|| api.pop_segment());
        let in_url = in_url.map(|last| percent_decode_str(&last).decode_utf8_lossy().into_owned());
        let vhost = reveal(vhost)?.or(in_url.filter(|vhost| !vhost.is_empty())).unwrap_or_else(|| "/".into());
        // With management statistics off, the counts come only if they are asked for.
        let ask = |path: &[&str]| api.request(Method::GET, path).query(&[("enable_queue_totals", "true")]);
        if !regex {
            return readings(&self.names, &api.fetch_json(ask(&["api", "queues", &vhost, queue])).await?);
        }
        let (mut all, mut names) = (Vec::new(), self.names.clone());
        for page in 1.. {
            let filter = [("name", queue.as_str()), ("use_regex", "true"), ("page_size", PAGE_SIZE)];
            let request = ask(&["api", "queues", &vhost]).query(&filter).query(&[("page", page)]);
            let reply: Json = api.fetch_json(request).await?;
            for queue in reply["items"].as_array().into_iter().flatten() {
                let name = queue["name"].as_str().unwrap_or_default();
                names.source = legal_text(&format!("{}:{name}", self.names.source));
                all.extend(readings(&names, queue)?);
            }
            if reply["page_count"].as_u64().is_none_or(|pages| page >= pages) {
                break;
            }
        }
        ensure!(!all.is_empty(), "no queue matches, so nothing is published");
        Ok(all)
    }
}

fn readings(names: &Names, queue: &Json) -> Result<Vec<Reading>> {
    // Some protocols' publishers, such as MQTT's, leave no statistics. That is not a rate of zero.
    let arrivals = queue["message_stats"]["publish_details"]["rate"].as_f64().map(|rate| rate.max(0.0));
    if queue["type"] == "stream" {
        let why = "a stream keeps the messages that were read, so it has no backlog to publish";
        let (metric, source) = (names.backlog().clone(), names.source.clone());
        let mut readings = names.readings(Depth { arrivals, ..Depth::default() });
        readings.push(Reading { metric, source, value: Value::Unusable(why.into()), time: now() });
        return Ok(readings);
    }
    let figure = |key: &str| {
        queue[key].as_f64().map(Some).context("RabbitMQ has no figures for it yet, so nothing is published")
    };
    let (backlog, in_flight) = (figure("messages_ready")?, figure("messages_unacknowledged")?);
    Ok(names.readings(Depth { backlog, in_flight, arrivals, ..Depth::default() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amqp_address_leads_to_the_management_port() {
        let url = |address: &str| management_url(address.into()).unwrap().0;
        assert_eq!(url("amqp://u:p@mq:5672/post?heartbeat=5"), "http://u:p@mq:15672/post");
        assert_eq!(url("amqps://mq"), "https://mq:15671/");
        assert_eq!(url("https://mq/rabbit"), "https://mq/rabbit");
    }
}
