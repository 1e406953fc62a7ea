//! A connector's tie to NATS: it publishes until acknowledged, and says when to report afresh.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::anyhow;
use async_nats::Client;
use async_nats::connection::State;
use futures::{FutureExt, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::event::Event;
use super::health::Health;
use crate::bus::Bus;

/// Bytes that may wait for NATS. Beyond this, whoever publishes waits too: polls are skipped and
/// watches fall behind, and the resync after the outage makes up for both.
const BACKLOG_BYTES: usize = 16 << 20;
/// Counted for each event on top of its payload.
const OVERHEAD_BYTES: usize = 256;
/// Events published before their acknowledgements are awaited.
const IN_FLIGHT: usize = 256;
/// How long NATS may take to acknowledge a batch.
const ACK_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the connection's state, and requests for a resync, are looked at.
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Why all that is known should be published again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resync {
    /// NATS may have come back without its data, or the writer has found a gap.
    AfterLoss,
    Routine,
}

type Waiting = (Event, OwnedSemaphorePermit);

#[derive(Clone)]
pub struct Link {
    pub bus: Bus,
    pub health: Health,
    pub resync: watch::Receiver<Resync>,
    pub(super) resync_every: Duration,
    queue: mpsc::UnboundedSender<Waiting>,
    room: Arc<Semaphore>,
}

impl Link {
    pub fn new(bus: Bus, health: Health, resync_every: Duration) -> Self {
        let ((queue, waiting), (announce, resync)) =
            (mpsc::unbounded_channel(), watch::channel(Resync::AfterLoss));
        let link =
            Self { bus, health, resync, resync_every, queue, room: Arc::new(Semaphore::new(BACKLOG_BYTES)) };
        tokio::spawn(link.clone().deliver(waiting));
        tokio::spawn(announce_resyncs(link.bus.clone(), link.health.clone(), announce, resync_every));
        link
    }

    pub async fn publish(&self, events: impl IntoIterator<Item = Event, IntoIter: Send>) {
        for event in events {
            let size = (event.payload.len() + OVERHEAD_BYTES).min(BACKLOG_BYTES) as u32;
            // Neither end is ever closed while a link exists.
            if let Ok(room) = self.room.clone().acquire_many_owned(size).await {
                let _ = self.queue.send((event, room));
            }
        }
    }

    /// Waits until NATS has all that was published.
    pub async fn flush(&self) {
        drop(self.room.acquire_many(BACKLOG_BYTES as u32).await);
    }

    async fn deliver(self, mut waiting: mpsc::UnboundedReceiver<Waiting>) {
        let mut batch = Vec::new();
        while waiting.recv_many(&mut batch, IN_FLIGHT).await > 0 {
            let largest = self.bus.client.server_info().max_payload;
            for (event, _) in batch.extract_if(.., |(event, _)| largest > 0 && event.payload.len() > largest)
            {
                tracing::error!("{} was dropped: it is larger than NATS's max_payload", event.subject);
            }
            self.health.insist("publishing", || self.send(&batch)).await;
            batch.clear();
        }
    }

    async fn send(&self, batch: &[Waiting]) -> anyhow::Result<()> {
        // While the client is away it would queue each attempt, and send them all on its return.
        is_connected(&self.bus.client)?;
        let messages: Vec<_> =
            batch.iter().map(|(event, _)| (event.subject.clone(), event.payload.clone())).collect();
        timeout(ACK_TIMEOUT, self.bus.publish_all(messages)).await?
    }
}

fn is_connected(client: &Client) -> anyhow::Result<()> {
    (client.connection_state() == State::Connected).then_some(()).ok_or_else(|| anyhow!("not connected"))
}

async fn announce_resyncs(bus: Bus, health: Health, announce: watch::Sender<Resync>, every: Duration) {
    let (statistics, mut connects, mut last) = (bus.client.statistics(), 1, Instant::now());
    let Some(mut requests) = health.vital("NATS", bus.resync_requests().await) else { return };
    loop {
        let connected = health.vital("NATS", is_connected(&bus.client)).is_some();
        let so_far = statistics.connects.load(Ordering::Relaxed);
        let asked = std::iter::from_fn(|| requests.next().now_or_never()?).count();
        let follows_loss = so_far > connects || asked > 0;
        if connected && (follows_loss || last.elapsed() >= every) {
            announce.send_replace(if follows_loss { Resync::AfterLoss } else { Resync::Routine });
            (connects, last) = (so_far, Instant::now());
        }
        sleep(CHECK_EVERY).await;
    }
}
