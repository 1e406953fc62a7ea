//! Purging by whole blocks of NATS's files.
//!
//! Before 2.9.16 a purge that ends inside a block searches that block once for each message, under
//! the stream's lock. With 10,000 subjects that stops the stream for many seconds, whereas whole
//! blocks go at once. NATS does not say where they end, so that is worked out from the messages' sizes.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use async_nats::jetstream::consumer::{AckPolicy, pull};
use futures::StreamExt;
use tokio::time::timeout;

use super::{Bus, EventStream};

const BLOCK_BYTES: usize = 8 << 20;
/// A smaller stream has smaller blocks.
const LEAST_STREAM_BYTES: i64 = 4 * BLOCK_BYTES as i64;
/// What a file holds beside a message's subject, headers and payload; and more where it has headers.
const RECORD_BYTES: usize = 30;
const HEADER_LENGTH_BYTES: usize = 4;
const SILENCE: Duration = Duration::from_secs(5);

impl Bus {
    pub fn purges_parts_slowly(&self, stream: &EventStream) -> bool {
        !self.client.is_server_compatible(2, 9, 16) && stream.max_bytes >= LEAST_STREAM_BYTES
    }

    /// Removes the blocks that end before `sequence`, and says whether there were any. The stream
    /// must start where a block does. If it does not, this is slower and no less safe.
    pub async fn purge_blocks_before(&self, stream: &EventStream, sequence: u64) -> anyhow::Result<bool> {
        let config = pull::Config {
            ack_policy: AckPolicy::None,
            inactive_threshold: SILENCE,
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = self.jetstream.create_consumer_on_stream(config, self.cluster.event_stream()).await?;
        let pulls = consumer.stream().max_messages_per_batch(4096).max_bytes_per_batch(2 * BLOCK_BYTES);
        let (mut messages, mut filled, mut has_purged) = (pulls.messages().await?, 0, false);
        for expected in stream.first..=sequence {
            let message = timeout(SILENCE, messages.next()).await?.context("the stream ended")??;
            let size = stored_size(&message);
            if filled > 0 && filled + size > BLOCK_BYTES {
                let found = message.info().map_err(|error| anyhow!(error))?.stream_sequence;
                ensure!(found == expected, "a delivery went astray");
                self.purge_events_before(expected).await?;
                (filled, has_purged) = (0, true);
            }
            filled += size;
        }
        Ok(has_purged)
    }
}

fn stored_size(message: &async_nats::Message) -> usize {
    let reply = message.reply.as_ref().map_or(0, |reply| reply.len());
    message.length - reply + RECORD_BYTES + if message.headers.is_some() { HEADER_LENGTH_BYTES } else { 0 }
}
