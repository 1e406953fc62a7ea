//! Snapshots: the state at a position. One that this version cannot read is passed over, and the
//! log is folded instead. Only the one at the horizon holds anything that the log does not.

use std::io::{BufReader, BufWriter, Write};

use sqlx::PgConnection;
use uuid::Uuid;

use super::excerpt::excerpt;
use super::{Position, Reader, Selection, Store};
use crate::core::name::Name;
use crate::core::snapshot::{self, FORMAT, READABLE};
use crate::core::state::{Effects, State};

const ZSTD_LEVEL: i32 = 1;
/// An excerpt searches the snapshot once for each name, so for more than this the whole is quicker.
const MOST_NAMES: usize = 16;
/// Within the last hour, a snapshot is also kept for each stretch of this many events.
const KEPT_EVERY: Position = 500_000;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub position: Position,
    pub state: State,
}

/// The snapshot that stands in for dropped samples is missing or unreadable.
#[derive(Debug, thiserror::Error)]
#[error(
    "the snapshot at position {horizon} is missing, damaged or from a later version, and the samples before it \
     were dropped: without it, what forecasts had learned from them is lost, as is the last value of any \
     metric not sampled since; restore that row of evenkeel.snapshots from a backup, or run the later version; \
     `evenkeel rebuild --accept-lost-snapshot` goes on without it"
)]
pub struct LostSnapshot {
    pub horizon: Position,
}

impl Snapshot {
    /// This takes a while for a large state, so call it where it blocks nothing.
    pub fn encode(&self) -> anyhow::Result<Vec<u8>> {
        let mut compressor = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
        compressor.include_checksum(true)?;
        let mut out = BufWriter::with_capacity(1 << 17, &mut compressor);
        snapshot::write(&self.state, &mut out)?;
        out.flush()?;
        drop(out);
        Ok(compressor.finish()?)
    }

    fn decode(position: Position, format: i32, bytes: &[u8], about: &[Name]) -> anyhow::Result<Self> {
        if format == FORMAT && (1..=MOST_NAMES).contains(&about.len()) {
            let part = excerpt(zstd::Decoder::with_buffer(bytes)?, about)?;
            return Ok(Self { position, state: snapshot::read(format, &*part)? });
        }
        let mut source = BufReader::with_capacity(1 << 17, zstd::Decoder::with_buffer(bytes)?);
        let state = snapshot::read(format, &mut source)?;
        // The checksum is at the end.
        std::io::copy(&mut source, &mut std::io::sink())?;
        Ok(Self { position, state })
    }
}

impl Reader {
    /// The newest readable snapshot no later than `position`, or the empty state. Scaling must go on
    /// even without the snapshot at the horizon, so that loss is only logged here.
    pub async fn snapshot_by(&mut self, position: Position) -> anyhow::Result<Snapshot> {
        self.snapshot_about(&[], position).await
    }

    /// [`Self::snapshot_by`], which may leave out the targets that have nothing to do with `names`.
    pub(crate) async fn snapshot_about(
        &mut self,
        names: &[Name],
        position: Position,
    ) -> anyhow::Result<Snapshot> {
        let (snapshot, horizon) = (self.newest_readable(0, position, names).await?, self.head.horizon);
        let snapshot = snapshot.unwrap_or_default();
        if (snapshot.position + 1..=position).contains(&horizon) {
            tracing::error!("{}", LostSnapshot { horizon });
        }
        Ok(snapshot)
    }

    /// The state at the horizon. The error is a [`LostSnapshot`] where it cannot be read.
    pub async fn horizon_snapshot(&mut self) -> anyhow::Result<Snapshot> {
        match self.head.horizon {
            0 => Ok(Snapshot::default()),
            horizon => {
                Ok(self.newest_readable(horizon, horizon, &[]).await?.ok_or(LostSnapshot { horizon })?)
            }
        }
    }

    /// The last snapshot in a range that a new version of the rules started from.
    pub(super) async fn last_base(
        &mut self,
        after: Position,
        through: Position,
    ) -> anyhow::Result<Option<Snapshot>> {
        if self.head.format.is_none() {
            return Ok(None);
        }
        let last = "SELECT max(position) FROM evenkeel.snapshots WHERE cluster = $1 AND is_base AND position > $2 AND position <= $3";
        let last = sqlx::query_scalar(last).bind(self.store.cluster.as_str()).bind(after).bind(through);
        let last: Option<Position> = last.fetch_one(&mut self.connection).await?;
        let Some(position) = last else { return Ok(None) };
        self.newest_readable(position, position, &[]).await
    }

    async fn newest_readable(
        &mut self,
        from: Position,
        to: Position,
        about: &[Name],
    ) -> anyhow::Result<Option<Snapshot>> {
        let newest = "SELECT position, format, state FROM evenkeel.snapshots
            WHERE cluster = $1 AND position >= $2 AND (position, format) < ($3, $4) AND format BETWEEN $5 AND $6
            ORDER BY position DESC, format DESC LIMIT 1";
        let (mut position, mut format) = (to, i32::MAX);
        loop {
            let query = sqlx::query_as(newest).bind(self.store.cluster.as_str()).bind(from);
            let query = query.bind(position).bind(format).bind(READABLE.start()).bind(READABLE.end());
            let found: Option<(Position, i32, Vec<u8>)> = query.fetch_optional(&mut self.connection).await?;
            let Some(found) = found else { return Ok(None) };
            (position, format) = (found.0, found.1);
            match Snapshot::decode(position, format, &found.2, about) {
                Ok(snapshot) => return Ok(Some(snapshot)),
                Err(error) => tracing::warn!("passing over the snapshot at position {position}: {error}"),
            }
        }
    }

    /// The position of the newest snapshot in this version's format, or 0.
    pub async fn last_snapshot(&mut self) -> anyhow::Result<Position> {
        let last =
            "SELECT coalesce(max(position), 0) FROM evenkeel.snapshots WHERE cluster = $1 AND format = $2";
        let last = sqlx::query_scalar(last).bind(self.store.cluster.as_str()).bind(FORMAT);
        Ok(last.fetch_one(&mut self.connection).await?)
    }

    /// Folds the log into a snapshot, up to `position`.
    pub async fn advance(&mut self, snapshot: &mut Snapshot, position: Position) -> anyhow::Result<()> {
        if snapshot.position < position {
            let selection = Selection { through: Some(position), ..Selection::after(snapshot.position) };
            let mut effects = Effects::default();
            self.scan(&selection, |entry| {
                snapshot.state.apply(&entry.record, &mut effects);
                effects.touched.clear();
                Ok(())
            })
            .await?;
            snapshot.position = position;
        }
        Ok(())
    }

    /// The state at the end of the log.
    pub async fn state(&mut self) -> anyhow::Result<Snapshot> {
        let mut snapshot = self.snapshot_by(self.head.position).await?;
        self.advance(&mut snapshot, self.head.position).await?;
        Ok(snapshot)
    }
}

impl Store {
    /// Stores a writer's snapshot, unless a restore has undone what it rests on. Of the earlier ones,
    /// one a minute is kept for an hour, one an hour for a day and one a day for two weeks, for
    /// explaining the past.
    pub async fn save_snapshot(&self, term: Uuid, position: Position, bytes: &[u8]) -> anyhow::Result<()> {
        let mut transaction = self.begin_write().await?;
        let stands = "SELECT FROM evenkeel.clusters WHERE cluster = $1
            AND (term = $2 AND position >= $3 OR previous_term = $2 AND term_start >= $3)";
        let stands = sqlx::query(stands).bind(self.cluster.as_str()).bind(term).bind(position);
        if stands.fetch_optional(&mut *transaction).await?.is_some() {
            self.insert_snapshot(&mut transaction, position, bytes).await?;
            let prune = "DELETE FROM evenkeel.snapshots WHERE cluster = $1 AND position < $2 AND NOT is_base
                AND position <> (SELECT horizon FROM evenkeel.clusters WHERE cluster = $1)
                AND position NOT IN (
                    SELECT min(position) FROM evenkeel.snapshots WHERE cluster = $1 AND taken_at > now() - interval '14 days'
                    GROUP BY date_trunc(CASE WHEN taken_at > now() - interval '1 hour' THEN 'minute'
                                             WHEN taken_at > now() - interval '1 day' THEN 'hour' ELSE 'day' END, taken_at),
                             CASE WHEN taken_at > now() - interval '1 hour' THEN position / $3 END)";
            sqlx::query(prune)
                .bind(self.cluster.as_str())
                .bind(position)
                .bind(KEPT_EVERY)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Stores, and keeps, the state that a new version of the rules starts from.
    pub(crate) async fn save_base(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let (bytes, mut transaction) = (snapshot.encode()?, self.begin_write().await?);
        self.insert_snapshot(&mut transaction, snapshot.position, &bytes).await?;
        let keep = sqlx::query(
            "UPDATE evenkeel.snapshots SET is_base = true WHERE cluster = $1 AND position = $2 AND format = $3",
        );
        keep.bind(self.cluster.as_str())
            .bind(snapshot.position)
            .bind(FORMAT)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub(super) async fn insert_snapshot(
        &self,
        connection: &mut PgConnection,
        position: Position,
        bytes: &[u8],
    ) -> sqlx::Result<()> {
        // Until the commit, so that one process cannot prune what another is making the base.
        let lock = sqlx::query("SELECT pg_advisory_xact_lock(hashtext('evenkeel.snapshots'), hashtext($1))");
        lock.bind(self.cluster.as_str()).execute(&mut *connection).await?;
        let insert =
            "INSERT INTO evenkeel.snapshots (cluster, position, format, state) VALUES ($1, $2, $3, $4)
            ON CONFLICT (cluster, position, format) DO UPDATE SET state = excluded.state, taken_at = now()";
        let insert = sqlx::query(insert).bind(self.cluster.as_str()).bind(position).bind(FORMAT).bind(bytes);
        insert.execute(connection).await.map(drop)
    }
}
