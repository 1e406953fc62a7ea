//! What the commands that change something share. They publish to NATS like any producer, and use
//! Postgres only to look before and to confirm after, so that they work while it is down.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use tokio::time::{Instant, sleep, timeout};

use super::BadInput;
use super::output::{printable, warn};
use crate::bus::{self, Bus};
use crate::core::input::{Accepted, Message};
use crate::query::{DecisionFilter, View};
use crate::store::{self, Store};

/// How long Postgres may take to answer, and the writer to log what was sent.
const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    postgres: store::Settings,
    #[command(flatten)]
    nats: bus::Settings,
}

/// An event that the writer will find well formed.
pub(crate) fn checked(subject: &str, payload: String) -> Result<Accepted, BadInput> {
    let parsed = Message::new(subject, payload, Utc::now().into()).parse();
    parsed.map_err(|rejection| BadInput(format!("{}: {}", printable(subject), rejection.cause)))
}

impl Sending {
    pub(crate) async fn bus(&self) -> Result<Bus> {
        self.nats.connect().await
    }

    /// Whether to go on without it is for the caller to weigh.
    pub(crate) async fn store(&self) -> Result<Store> {
        self.postgres.connect(&self.nats.cluster.name).await
    }
}

/// Publishes the events in order. Says whether the writer was seen to log them.
pub(crate) async fn send(bus: &Bus, store: Option<&Store>, events: &[Accepted]) -> Result<bool> {
    let mut before = None;
    if let Some(store) = store {
        before = Some((store, View::of(store).await?.health().await?));
    }
    bus.publish_all(events.iter().map(|event| (&event.message.subject, event.message.payload.clone())))
        .await?;
    let Some((store, health)) = before else { return Ok(false) };
    let logged = health.writer.is_some() && wait_for_log(store, events, health.position).await?;
    if !logged {
        warn("NATS has this, but no writer has logged it yet. It takes effect when one does.");
    }
    Ok(logged)
}

async fn wait_for_log(store: &Store, events: &[Accepted], after: i64) -> Result<bool> {
    let (Some(last), deadline) = (events.last(), Instant::now() + PATIENCE) else { return Ok(true) };
    let targets = events.iter().map(|event| event.target.clone()).collect();
    let filter = DecisionFilter { targets, after, limit: 1000, ..DecisionFilter::default() };
    while Instant::now() < deadline {
        let mut view =
            timeout(PATIENCE, View::of(store)).await.context("NATS has this, but Postgres is silent")??;
        let is_ours = |subject: &str| events.iter().any(|event| event.message.subject == subject);
        if let Some(rejection) = view.rejections(&filter).await?.iter().find(|row| is_ours(&row.subject)) {
            bail!("the writer rejected {}: {}", rejection.subject, printable(&rejection.cause));
        }
        if view.has_logged(last.input.kind(), &last.target, after).await? {
            return Ok(true);
        }
        drop(view);
        sleep(LOOK_EVERY).await;
    }
    Ok(false)
}
