//! Sources of metrics: queues, databases, pages and receivers.
//!
//! A polled source is one file. It declares its section with [`section!`], implements
//! [`reader::Reader`], and is named in [`Planner::plan`] and in the settings. Polling, timeouts,
//! shared connections, and what is worth publishing are not its concern.

pub(crate) mod http;
pub(crate) mod jetstream;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
#[cfg(feature = "otlp")]
pub(crate) mod otlp;
mod outlet;
mod page;
mod plan;
pub(crate) mod pods;
pub(crate) mod postgres;
pub(crate) mod prometheus;
mod queue;
pub(crate) mod rabbitmq;
mod rate;
mod reader;
#[cfg(feature = "redis")]
pub(crate) mod redis;
mod running;
#[cfg(feature = "aws")]
pub(crate) mod sqs;

pub(crate) use self::plan::{Plan, Planner};
use self::reader::section;
pub(crate) use self::running::Running;
#[cfg(not(feature = "kafka"))]
pub use self::unbuilt as kafka;
#[cfg(not(feature = "otlp"))]
pub use self::unbuilt as otlp;
#[cfg(not(feature = "redis"))]
pub use self::unbuilt as redis;
#[cfg(not(feature = "aws"))]
pub use self::unbuilt as sqs;
use super::settings::Settings;

impl Planner {
    /// Checks every source in `settings`, and reaches no server. Sections of platforms are ignored.
    pub(crate) fn plan(&mut self, settings: &Settings) -> anyhow::Result<Plan> {
        let mut plan = self.start();
        settings.prometheus.add_to(&mut plan)?;
        settings.rabbitmq.add_to(&mut plan)?;
        settings.jetstream.add_to(&mut plan)?;
        settings.redis.add_to(&mut plan)?;
        settings.sqs.add_to(&mut plan)?;
        settings.kafka.add_to(&mut plan)?;
        settings.postgres.add_to(&mut plan)?;
        settings.http.add_to(&mut plan)?;
        settings.pods.add_to(&mut plan)?;
        settings.otlp.add_to(&mut plan)?;
        Ok(plan.finish())
    }
}

/// From the URL of an SQS queue, such as `https://sqs.eu-west-1.amazonaws.com/123456789012/jobs`.
pub(crate) fn region_of_queue(queue: &str) -> Option<String> {
    let url = url::Url::parse(queue).ok()?;
    Some(url.host_str()?.strip_prefix("sqs.")?.split_once(".amazonaws.com")?.0.into())
}

/// Stands in for a source whose feature is off, so that the other sections of a file still work.
#[cfg(not(all(feature = "aws", feature = "kafka", feature = "otlp", feature = "redis")))]
pub mod unbuilt {
    #[derive(Clone, Default, serde::Deserialize)]
    pub struct Settings(Option<serde::de::IgnoredAny>);

    impl Settings {
        pub(super) fn add_to(&self, _: &mut super::plan::Draft<'_>) -> anyhow::Result<()> {
            anyhow::ensure!(
                self.0.is_none(),
                "a source needs a feature that this build lacks: `aws`, `kafka`, `otlp` or `redis`"
            );
            Ok(())
        }
    }
}
