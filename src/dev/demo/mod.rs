//! A stand-in platform with load to scale for. It talks to evenkeel over NATS, like any other.

mod jobs;
mod load;
mod world;

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use futures::StreamExt;
use tokio::time::{MissedTickBehavior, interval};

pub use self::load::Load;
use self::world::{Event, World};
use crate::bus::Bus;

/// How often the platform says what has started and stopped.
const REPORT_EVERY: Duration = Duration::from_millis(200);

/// Applies the demo's policies and plays its platform, until publishing fails.
pub async fn run(bus: &Bus, load: Load) -> Result<()> {
    let mut commands = bus.client.subscribe(bus.cluster.subject("command.*")).await?;
    let (mut world, mut events) = World::new(load, Utc::now().into())?;
    let (mut seconds, mut reports) = (interval(Duration::from_secs(1)), interval(REPORT_EVERY));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        bus.publish_all(events.into_iter().map(|(subject, data): Event| (subject, data.to_string().into())))
            .await?;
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
