//! Reading something at a steady pace, and publishing what it says.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::event::Event;
use super::http::is_outage;
use super::link::Link;
use crate::core::time::Span;

/// Readings under way at once, so that a start does not flood the server.
const AT_ONCE: usize = 16;
const SHORTEST: Span = Span::millis(100);

pub(crate) fn period(every: Span) -> Result<Duration> {
    ensure!(every >= SHORTEST, "`every` must be at least {SHORTEST}");
    Ok(every.into())
}

/// One thing to read.
pub(crate) trait Source: Send + 'static {
    /// What the log calls it.
    fn topic(&self) -> String;

    fn every(&self) -> Duration;

    /// Adds what it could read to `samples`, and fails if that was not everything.
    fn read(&mut self, samples: &mut Vec<Event>) -> impl Future<Output = Result<()>> + Send;
}

/// After a slow reading the next comes a whole period later, and none is made up for.
pub(crate) fn ticks(delay: Duration, every: Duration) -> Interval {
    let mut ticks = tokio::time::interval_at(Instant::now() + delay, every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Never ends, unless there is no source.
pub(crate) async fn run(link: Link, sources: Vec<impl Source>) {
    let (turns, mut pollers) = (Arc::new(Semaphore::new(AT_ONCE)), JoinSet::new());
    for mut source in sources {
        let (link, turns, topic) = (link.clone(), turns.clone(), link.health.topic(source.topic()));
        pollers.spawn(async move {
            let mut ticks = ticks(Duration::ZERO, source.every());
            loop {
                ticks.tick().await;
                let (turn, mut samples) = (turns.acquire().await, Vec::new());
                let outcome = source.read(&mut samples).await;
                drop(turn);
                if outcome.as_ref().is_err_and(is_outage) {
                    link.health.vital(&topic, outcome);
                } else {
                    link.health.note(&topic, outcome);
                }
                link.publish(samples).await;
            }
        });
    }
    pollers.join_all().await;
}
