//! What a writer does beside writing: renewing its lease, making room in NATS and in the log, and snapshots.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::writer::Writer;
use super::{Options, Role, Server, clock, from_postgres};
use crate::core::time::Span;
use crate::store::{Checkpoint, Dropped, LEASE, Lease, Position, Snapshot, plainly};

/// Committed input stays in NATS this long, for a database that is restored from backup.
const KEEP_INPUT: Span = Span::hours(24);
const EXPIRE_EVERY: Duration = Duration::from_secs(600);
const TEND_EVERY: Duration = Duration::from_millis(500);
const LONGEST_BETWEEN_DROPS: Duration = Duration::from_secs(3600);
/// For whether compaction is due.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(5);
/// `compare` reads the log since the last time that its points were kept.
const LONGEST_BETWEEN_POINTS: Duration = Duration::from_secs(60);
/// With this many messages waiting, compaction is not brought forward.
const LARGE_BACKLOG: i64 = 10_000;
const CHECK_ROOM_EVERY: Duration = Duration::from_secs(1);
/// A snapshot is due when the log since the last has this many rows, and as many more for each
/// target, task and source. Folding them then takes about as long as loading the snapshot.
const SNAPSHOT_ROWS: Position = 20_000;
const SNAPSHOT_ROWS_PER_ITEM: Position = 2;
/// Snapshots take at most one part in this many of the time.
const SNAPSHOT_REST: u32 = 20;

/// How far the term has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub committed: Position,
    pub checkpoint: Checkpoint,
    pub published: Position,
}

pub(crate) async fn keep_lease(
    server: Server,
    mut lease: Lease,
    term: Uuid,
    progress: watch::Receiver<Progress>,
) -> anyhow::Result<Infallible> {
    let mut was_stuck = false;
    loop {
        tokio::time::sleep(LEASE / 3).await;
        let Progress { committed, published, .. } = *progress.borrow();
        let is_stuck = server.vitals.check_writer();
        if is_stuck && !was_stuck {
            tracing::warn!("the writer is stuck in one batch, so it gives up the lease");
        }
        was_stuck = is_stuck;
        // The term stands until a standby takes over, so a lone writer goes on once it comes round.
        let head = match is_stuck {
            true => from_postgres(lease.release(term, published)).await?,
            false => from_postgres(lease.renew(term, published)).await?,
        };
        if is_stuck && head.is_none() {
            server.vitals.watchdog.lost_term();
            server.report(&anyhow!("the writer was stuck in one batch, and another has taken over"));
        }
        let head = head.context("another writer has taken over")?;
        ensure!(head.position >= committed, "the database was restored to an earlier moment");
        server.vitals.heard_from_postgres();
    }
}

/// Purges only what is committed, and keeps the checkpoint's own message to know the stream by.
pub(crate) async fn keep_room(
    server: Server,
    progress: watch::Receiver<Progress>,
) -> anyhow::Result<Infallible> {
    let (bus, figures) = (&server.bus, &server.vitals.figures);
    let (mut expired_at, mut blocks_failed) = (Instant::now(), false);
    loop {
        tokio::time::sleep(CHECK_ROOM_EVERY).await;
        let checkpoint = progress.borrow().checkpoint.clone();
        let stream = bus.event_stream().await?;
        figures.backlog.set(stream.last.saturating_sub(checkpoint.sequence) as i64);
        figures.stream_bytes.set(stream.bytes as i64);
        // Down to a half, once it is three quarters full.
        let crowded = (stream.fullness > 0.75).then(|| {
            let share = 1.0 - 0.5 / stream.fullness;
            stream.first + ((stream.last + 1 - stream.first) as f64 * share).ceil() as u64
        });
        let wanted = match crowded {
            Some(sequence) => sequence,
            None if expired_at.elapsed() < EXPIRE_EVERY => continue,
            None => {
                expired_at = Instant::now();
                bus.last_event_by(&stream, clock::wall() - KEEP_INPUT).await? + 1
            }
        };
        let before = wanted.min(checkpoint.sequence);
        if before > stream.first
            && checkpoint.stream.as_ref() == Some(&stream.id)
            && bus.event(checkpoint.sequence).await?.map(|stored| stored.time) == checkpoint.time
        {
            if bus.purges_parts_slowly(&stream) && !std::mem::take(&mut blocks_failed) {
                let purged = bus.purge_blocks_before(&stream, before).await;
                let purged =
                    purged.inspect_err(|error| tracing::info!("cannot purge by whole blocks: {error:#}"));
                blocks_failed = crowded.is_some() && !purged.unwrap_or(false);
            } else {
                bus.purge_events_before(before).await?;
            }
        }
    }
}

/// Packs the log, keeps the shadow counts and drops old samples, while this process is the writer.
/// All are long work for the processor, so it needs a thread.
pub(crate) async fn tend_log(server: Server) -> Infallible {
    let Options { keep_metrics, compact_every, log_budget, .. } = server.options;
    let budget = log_budget.map(|size| i64::try_from(size.as_u64()).unwrap_or(i64::MAX));
    let tenth = |span: Span, most| (Duration::from(span) / 10).clamp(TEND_EVERY, most);
    let (mut prepared_in, mut compact_at, mut drop_at) = (0, Instant::now(), Instant::now());
    let mut points_at = Instant::now();
    loop {
        tokio::time::sleep(TEND_EVERY).await;
        if server.role() != Role::Deciding {
            continue;
        }
        if let Some(keep) = keep_metrics.filter(|_| drop_at <= Instant::now()) {
            match server.store.archive(clock::wall() - keep, None).await.map_err(plainly) {
                Ok(Dropped { samples: 0, .. }) => {}
                Ok(Dropped { samples, .. }) => tracing::info!("dropped {samples} samples older than {keep}"),
                Err(error) => tracing::warn!("cannot drop old samples: {error:#}"),
            }
            drop_at = Instant::now() + tenth(keep, LONGEST_BETWEEN_DROPS);
        }
        if points_at <= Instant::now() && server.vitals.figures.backlog.get() < LARGE_BACKLOG {
            let kept = server.store.keep_shadow_points().await.map_err(plainly);
            let kept = kept.inspect_err(|error| tracing::warn!("cannot keep the shadow counts: {error:#}"));
            if !kept.unwrap_or(false) {
                points_at = Instant::now() + tenth(compact_every, LONGEST_BETWEEN_POINTS);
            }
        }
        let term = server.vitals.figures.terms.get();
        if compact_at <= Instant::now() || prepared_in != term {
            let compacted = async {
                if prepared_in != term {
                    server.store.prepare_upkeep(budget).await?;
                    prepared_in = term;
                }
                let has_time = server.vitals.figures.backlog.get() < LARGE_BACKLOG;
                server.store.compact_if_due(compact_every, has_time).await
            };
            match compacted.await.map_err(plainly) {
                Ok(0) => {}
                Ok(events) => tracing::debug!("packed {events} events"),
                Err(error) => tracing::warn!("cannot compact the log: {error:#}"),
            }
            compact_at = Instant::now() + tenth(compact_every, LONGEST_BETWEEN_LOOKS);
        }
    }
}

/// Takes snapshots, one at a time and off the writer's thread.
pub(crate) struct Snapshots {
    server: Server,
    term: Uuid,
    progress: watch::Receiver<Progress>,
    /// The position of the last.
    position: Position,
    /// It rests after saving, so the next is not due until it has finished.
    saving: Option<JoinHandle<()>>,
}

impl Snapshots {
    pub(crate) fn new(
        server: Server,
        term: Uuid,
        progress: watch::Receiver<Progress>,
        position: Position,
    ) -> Self {
        Self { server, term, progress, position, saving: None }
    }

    pub(crate) fn take_if_due(&mut self, writer: &Writer) {
        let targets = &writer.state().targets;
        let items = (targets.managed() + targets.unmanaged() + targets.size()) as Position;
        if writer.committed_through() >= self.position + SNAPSHOT_ROWS + SNAPSHOT_ROWS_PER_ITEM * items
            && self.saving.as_ref().is_none_or(JoinHandle::is_finished)
            && let Some(snapshot) = writer.snapshot()
        {
            self.position = snapshot.position;
            let saved = self.save(snapshot);
            self.saving = Some(tokio::spawn(async move {
                let start = Instant::now();
                saved.await;
                tokio::time::sleep(start.elapsed() * SNAPSHOT_REST).await;
            }));
        }
    }

    /// A failure costs only a slower start, so it is logged and no more.
    pub(crate) fn save(&self, snapshot: Snapshot) -> impl Future<Output = ()> + use<> {
        let (store, term, mut progress) = (self.server.store.clone(), self.term, self.progress.clone());
        let position = snapshot.position;
        let saved = async move {
            progress.wait_for(|progress| progress.committed >= position).await?;
            let bytes = tokio::task::spawn_blocking(move || snapshot.encode()).await??;
            store.save_snapshot(term, position, &bytes).await
        };
        async move {
            if let Err(error) = saved.await {
                tracing::warn!("no snapshot was saved at position {position}: {error:#}");
            }
        }
    }
}
