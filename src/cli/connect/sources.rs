//! The connectors that only publish metrics.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Ready, named, named_path, ready};
use crate::connect::access::Secret;
use crate::connect::reload::SettingsFile;
use crate::connect::settings::Settings;
use crate::connect::sources::{Plan, Planner, Running, jetstream, prometheus, rabbitmq};
use crate::core::name::Name;
use crate::core::time::Span;

#[derive(Clone, clap::Subcommand)]
pub(crate) enum Source {
    /// Run every source of metrics in the settings
    Sources,
    /// Publish the results of Prometheus queries
    Prometheus {
        /// The server
        #[arg(long, env = "PROMETHEUS_URL", hide_env_values = true)]
        url: Option<String>,
        /// A query, and the metric that it becomes
        #[arg(long, value_name = "TARGET.METRIC=PROMQL", value_parser = query)]
        query: Vec<(Name, (Name, String))>,
        /// How often to ask [default: 10s]
        #[arg(long, value_name = "DURATION")]
        every: Option<Span>,
    },
    /// Publish backlog, in_flight and arrivals for RabbitMQ queues
    Rabbitmq {
        /// The management API, such as http://user:password@localhost:15672
        #[arg(long, env = "RABBITMQ_URL", hide_env_values = true)]
        url: Option<String>,
        /// A queue of the default virtual host
        #[arg(long, value_name = "TARGET=QUEUE", value_parser = named)]
        queue: Vec<(Name, String)>,
        /// How often to ask [default: 5s]
        #[arg(long, value_name = "DURATION")]
        every: Option<Span>,
    },
    /// Publish backlog, in_flight and arrivals for JetStream consumers
    Jetstream {
        /// The NATS that holds the consumers [default: evenkeel's own]
        #[arg(long, env = "JETSTREAM_URL", hide_env_values = true)]
        url: Option<String>,
        /// A credentials file for --url
        #[arg(long, env = "JETSTREAM_CREDS", value_name = "FILE", requires = "url")]
        creds: Option<PathBuf>,
        /// A consumer
        #[arg(long, value_name = "TARGET=STREAM/CONSUMER", value_parser = named_path)]
        consumer: Vec<(Name, (String, String))>,
        /// How often to ask [default: 5s]
        #[arg(long, value_name = "DURATION")]
        every: Option<Span>,
    },
    /// Publish the depth of Redis or Valkey queues, from the settings
    Redis,
    /// Publish the depth of SQS queues, from the settings
    Sqs,
    /// Publish the lag of Kafka consumer groups, from the settings
    Kafka,
    /// Publish the results of Postgres queries, from the settings
    Postgres,
    /// Publish numbers in JSON replies, from the settings
    Http,
    /// Scrape pods' own metrics, from the settings. Reads KUBECONFIG, or the pod's account
    Pods,
    /// Receive OpenTelemetry's metrics over HTTP, from the settings
    Otlp,
}

fn query(text: &str) -> Result<(Name, (Name, String)), String> {
    let (target, rest) =
        text.split_once('.').filter(|(_, rest)| rest.contains('=')).ok_or("expected a . and then a =")?;
    Ok((target.parse()?, named(rest)?))
}

impl Source {
    /// Its own part of the settings, with what the flags add.
    fn select(self, all: Settings) -> Settings {
        let none = Settings::default();
        match self {
            Self::Sources => {
                // As the connectors of those names do, and as `import` leaves them where it has no address.
                let variable = |name| std::env::var(name).ok().map(Secret::from);
                let mut all = all;
                all.prometheus.url = all.prometheus.url.or(variable("PROMETHEUS_URL"));
                all.rabbitmq.url = all.rabbitmq.url.or(variable("RABBITMQ_URL"));
                all.jetstream.url = all.jetstream.url.or(variable("JETSTREAM_URL"));
                let creds = std::env::var_os("JETSTREAM_CREDS").map(PathBuf::from);
                all.jetstream.access.creds_file = all.jetstream.access.creds_file.or(creds);
                all
            }
            Self::Prometheus { url, query, every } => {
                let mut own = all.prometheus;
                (own.url, own.every) = (url.map(Secret::from).or(own.url), every.or(own.every));
                let entry = |(target, (metric, query))| prometheus::Query {
                    target,
                    metric,
                    query,
                    ..Default::default()
                };
                own.queries.extend(query.into_iter().map(entry));
                Settings { prometheus: own, ..none }
            }
            Self::Rabbitmq { url, queue, every } => {
                let mut own = all.rabbitmq;
                (own.url, own.every) = (url.map(Secret::from).or(own.url), every.or(own.every));
                let entry = |(target, queue)| rabbitmq::Queue { target, queue, ..Default::default() };
                own.queues.extend(queue.into_iter().map(entry));
                Settings { rabbitmq: own, ..none }
            }
            Self::Jetstream { url, creds, consumer, every } => {
                let mut own = all.jetstream;
                (own.url, own.every) = (url.map(Secret::from).or(own.url), every.or(own.every));
                own.access.creds_file = creds.or(own.access.creds_file);
                let entry = |(target, (stream, consumer))| jetstream::Consumer {
                    target,
                    stream,
                    consumer,
                    ..Default::default()
                };
                own.consumers.extend(consumer.into_iter().map(entry));
                Settings { jetstream: own, ..none }
            }
            Self::Redis => Settings { redis: all.redis, ..none },
            Self::Sqs => Settings { sqs: all.sqs, ..none },
            Self::Kafka => Settings { kafka: all.kafka, ..none },
            Self::Postgres => Settings { postgres: all.postgres, ..none },
            Self::Http => Settings { http: all.http, ..none },
            Self::Pods => Settings { pods: all.pods, ..none },
            Self::Otlp => Settings { otlp: all.otlp, ..none },
        }
    }

    fn plan(&self, planner: &mut Planner, all: Settings) -> Result<Plan> {
        let plan = planner.plan(&self.clone().select(all))?;
        ensure!(
            !plan.is_empty(),
            "there is nothing to read: see --help, and docs/sources.md for the settings"
        );
        Ok(plan)
    }
}

/// Checks the settings, and gives what runs them.
pub(super) fn prepare(source: Source, all: Settings, file: SettingsFile) -> Result<Ready> {
    let mut planner = Planner::default();
    let first = source.plan(&mut planner, all)?;
    Ok(ready(async move |link| {
        let mut running = Running::new(link.clone());
        running.replace(first).await;
        let take = async |all| {
            running.replace(source.plan(&mut planner, all)?).await;
            Ok(())
        };
        file.follow(&link.health, std::future::pending(), take).await;
    }))
}
