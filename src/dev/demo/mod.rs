//! A stand-in platform with load to scale for. It talks to evenkeel over NATS, like any other.

mod jobs;
mod load;
mod world;

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use chrono::Utc;
use futures::StreamExt;
use tokio::time::{MissedTickBehavior, interval};

pub use self::load::Load;
use self::world::{Event, World};
use crate::bus::Bus;

/// How often the platform says what has started and stopped.
const REPORT_EVERY: Duration = Duration::from_millis(200);
const RETRY: ExponentialBuilder =
    ExponentialBuilder::new().with_jitter().with_max_delay(Duration::from_secs(2)).without_max_times();

/// Applies the demo's policies and plays its platform. It rides out a stall of NATS.
pub async fn run(bus: &Bus, load: Load) -> Result<()> {
    let mut commands = bus.client.subscribe(bus.cluster.subject("command.*")).await?;
    let (mut world, mut events) = World::new(load, Utc::now().into())?;
    let (mut seconds, mut reports) = (interval(Duration::from_secs(1)), interval(REPORT_EVERY));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let payloads: Vec<_> = events
            .into_iter()
            .map(|(subject, data): Event| (subject, Bytes::from(data.to_string())))
            .collect();
        let publish = || bus.publish_all(payloads.clone());
        publish.retry(RETRY).notify(|error, _| anstream::eprintln!("warning: {error}")).await?;
        events = tokio::select! {
            Some(message) = commands.next() => {
                // Anyone may publish here, and only commands are of interest.
                serde_json::from_slice(&message.payload).into_iter().for_each(|command| world.obey(command));
                world.platform_news(Utc::now().into())?
            }
            _ = reports.tick() => world.platform_news(Utc::now().into())?,
            _ = seconds.tick() => world.tick(),
        };
    }
}
