//! Following the log until the lease is free. Every process starts here, and comes back here
//! when a term ends.

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{Role, Server, clock, from_postgres};
use crate::store::{Head, LEASE, Lease, Reader, Snapshot};

const POLL_EVERY: Duration = Duration::from_millis(200);
const CHECK_NATS_EVERY: Duration = Duration::from_secs(2);

/// The state, kept warm.
#[derive(Default)]
pub(crate) struct Follower {
    followed: Option<(Head, Snapshot)>,
    /// This process's last term, whose lease it need not wait out.
    own_term: Option<Uuid>,
}

/// The lease, just taken.
pub(crate) struct Turn {
    pub term: Uuid,
    pub lease: Lease,
    /// Paused.
    pub reader: Reader,
}

impl Follower {
    pub(crate) async fn wait_for_turn(&mut self, server: &Server) -> anyhow::Result<Turn> {
        let mut reader = from_postgres(server.store.reader()).await?;
        let mut lease = server.store.lease().await?;
        server.bus.ensure_streams(&server.options.streams).await?;
        let (mut nats_checked, mut renewed) = (Instant::now(), (None, Instant::now()));
        loop {
            self.catch_up(&mut reader).await?;
            from_postgres(reader.pause()).await?;
            let head = from_postgres(lease.head()).await?;
            server.vitals.heard_from_postgres();
            clock::check_against(head.now, clock::wall())?;
            if nats_checked.elapsed() > CHECK_NATS_EVERY {
                server.bus.event_stream().await?;
                nats_checked = Instant::now();
            }
            // Watching for renewals works even where Postgres's clock has jumped back.
            if renewed.0 != head.lease_until {
                renewed = (head.lease_until, Instant::now());
            }
            if head.lease_is_free() || head.term == self.own_term || renewed.1.elapsed() > LEASE {
                let term = Uuid::new_v4();
                if from_postgres(lease.take(&head, term, &server.name)).await?.is_some() {
                    self.own_term = Some(term);
                    return Ok(Turn { term, lease, reader });
                }
            } else if server.vitals.set_role(Role::Standby) {
                tracing::info!("standing by: the writer is {}", head.writer.unwrap_or_default());
            }
            tokio::time::sleep(POLL_EVERY).await;
            from_postgres(reader.resume()).await?;
        }
    }

    /// Hands over the state at the end of the reader's log.
    pub(crate) async fn take_state(&mut self, reader: &mut Reader) -> anyhow::Result<Snapshot> {
        // Taken out first, so that a fold that fails half way leaves nothing behind.
        match self.followed.take() {
            Some((head, mut snapshot))
                if reader.head.continues(&head) && reader.head.horizon <= head.position =>
            {
                reader.advance(&mut snapshot, reader.head.position).await?;
                Ok(snapshot)
            }
            _ => reader.state().await,
        }
    }

    async fn catch_up(&mut self, reader: &mut Reader) -> anyhow::Result<()> {
        let snapshot = self.take_state(reader).await?;
        self.followed = Some((reader.head.clone(), snapshot));
        Ok(())
    }
}
