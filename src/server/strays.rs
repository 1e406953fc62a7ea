//! Rejects messages on the cluster's subjects that no stream keeps, such as `metrics.web.load`.
//!
//! A stream cannot take "every other subject", and neither can a subscription. So this one hears
//! all of the cluster's messages, and on a busy cluster only a share of each second's.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::writer::Delivery;
use super::{Server, clock};
use crate::bus;
use crate::core::input::Message;

/// The most that it hears in one period, which bounds what listening costs.
const MESSAGES_A_PERIOD: u64 = 2000;
const PERIOD: Duration = Duration::from_secs(1);

pub(super) async fn listen(server: Server, out: mpsc::Sender<Delivery>) -> anyhow::Result<Infallible> {
    loop {
        // The client drops its connection on a subject that it cannot parse, so this has its own.
        match server.options.nats.connect().await {
            Ok(bus) => while hear_some(&bus, &out).await.is_ok() {},
            Err(error) => tracing::debug!("cannot listen for misspelt subjects: {error:#}"),
        }
        tokio::time::sleep(PERIOD).await;
    }
}

async fn hear_some(bus: &bus::Bus, out: &mpsc::Sender<Delivery>) -> anyhow::Result<()> {
    let (prefix, next_period) = (bus.cluster.subject(""), Instant::now() + PERIOD);
    let mut messages = bus.client.subscribe(bus.cluster.subject(">")).await?;
    messages.unsubscribe_after(MESSAGES_A_PERIOD).await?;
    while let Some(message) = messages.next().await {
        let Some(subject) = message.subject.strip_prefix(&prefix).filter(|subject| !bus::is_known(subject))
        else {
            continue;
        };
        let Err(rejection) = Message::new(subject, message.payload, clock::wall()).parse() else { continue };
        if let Some(reply) = message.reply {
            // In JetStream's form, so that a producer that awaits an acknowledgement gets the cause.
            let refusal = json!({"error": {"code": 400, "err_code": 10003, "description": rejection.cause}});
            bus.client.publish(reply, refusal.to_string().into()).await?;
        }
        out.send(Delivery::Stray(rejection)).await?;
    }
    tokio::time::sleep_until(next_period).await;
    Ok(())
}
