//! Exporting the log, and dropping its old samples behind a snapshot that is kept.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use backon::{ExponentialBuilder, Retryable};
use serde::Serialize;
use sqlx::PgConnection;
use tempfile::NamedTempFile;

use super::{Position, Reader, Selection, Snapshot, Store, is_lock_timeout};
use crate::core::input::Input;
use crate::core::record::{ClusterEvent, Record};
use crate::core::state::Effects;
use crate::core::time::Timestamp;
use crate::replay::Exporter;

/// Dropping a segment gives way to readers, so that the writer never queues behind it for long.
const DROP_RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(2))
    .with_max_times(12);

#[derive(Debug, Default, Serialize)]
pub struct Dropped {
    pub samples: u64,
    /// No sample is left up to this position.
    pub horizon: Position,
}

/// Marks an error after which the archive may be the only copy of its samples.
#[derive(Debug, thiserror::Error)]
#[error("the samples may have been dropped, so keep the archive")]
pub struct MayHaveDropped;

/// An archive that is being written. It has a hidden name until it is whole and synced, so that
/// nothing under its own name is ever cut short.
#[derive(Debug)]
pub struct ArchiveFile {
    partial: NamedTempFile,
    path: PathBuf,
}

impl ArchiveFile {
    /// Never over an earlier archive.
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        if path.symlink_metadata().is_ok() {
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists"));
        }
        let partial = tempfile::Builder::new()
            .prefix(".evenkeel-")
            .suffix(".partial")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        Ok(Self { partial, path })
    }

    /// The folder is synced so that the name outlasts a power cut.
    fn give_its_name(self) -> io::Result<PathBuf> {
        self.partial.persist_noclobber(&self.path)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()?;
        Ok(self.path)
    }
}

impl Reader {
    /// Writes records in the replay format. What starts at the horizon can follow the archives in
    /// one replay.
    pub async fn export(&mut self, selection: &Selection, out: impl Write) -> anyhow::Result<()> {
        let base = self.snapshot_by(selection.after).await?;
        let mut exporter = self.exporter_after(&base, out).await?;
        self.scan(selection, |entry| Ok(exporter.write(&entry.record)?)).await?;
        Ok(exporter.into_inner().flush()?)
    }

    /// Times never go back in a replay, so a later file starts where the earlier one stopped.
    async fn exporter_after<W: Write>(&mut self, base: &Snapshot, out: W) -> anyhow::Result<Exporter<W>> {
        let mut exporter = Exporter::new(out);
        if base.position > 0 {
            let last_mark = "SELECT max(time) FROM evenkeel.records
                WHERE cluster = $1 AND position <= $2 AND kind IN ('started', 'gap', 'rejected')";
            let last_mark =
                sqlx::query_scalar(last_mark).bind(self.store.cluster.as_str()).bind(base.position);
            let last_mark: Option<chrono::DateTime<chrono::Utc>> =
                last_mark.fetch_one(&mut self.connection).await?;
            let time = base.state.clock().max(last_mark.map(Timestamp::from).unwrap_or_default());
            exporter.write(&Record::Cluster { time, event: ClusterEvent::Started })?;
        }
        Ok(exporter)
    }

    /// The position of the last sample that arrived before `time`.
    async fn last_sample_before(&mut self, time: Timestamp) -> sqlx::Result<Position> {
        let query = sqlx::query_scalar("SELECT evenkeel.position_before($1, $2)");
        let query = query.bind(self.store.cluster.as_str()).bind(chrono::DateTime::<chrono::Utc>::from(time));
        query.fetch_one(&mut self.connection).await
    }

    /// Just before the next sample after `position`, which is never amid a batch's decisions.
    async fn horizon_after(&mut self, position: Position) -> sqlx::Result<Position> {
        let next = "SELECT least((SELECT landmark FROM evenkeel.landmark_from($1, $2 + 1)), (
            SELECT min(position) FROM evenkeel.packed_events WHERE cluster = $1 AND kind = 'metric' AND position > $2
            AND chunk_position > $2 - evenkeel.chunk_span() AND chunk_position <= $2 AND last_position > $2))";
        let next = sqlx::query_scalar(next).bind(self.store.cluster.as_str()).bind(position);
        let next: Option<Position> = next.fetch_one(&mut self.connection).await?;
        Ok(next.map_or(self.head.position, |next| next - 1))
    }
}

impl Store {
    /// Drops the samples that arrived before `time`. With a file, they and the events between
    /// them are first written there, compressed, and synced.
    pub async fn archive(&self, time: Timestamp, file: Option<ArchiveFile>) -> anyhow::Result<Dropped> {
        let mut reader = self.reader().await?;
        let last = reader.last_sample_before(time).await?;
        let before = reader.head.horizon;
        let mut dropped = Dropped { samples: 0, horizon: before };
        if last > before {
            dropped.horizon = reader.horizon_after(last).await?;
            let mut base = reader.horizon_snapshot().await?;
            let compressor =
                file.as_ref().map(|file| zstd::Encoder::new(file.partial.as_file(), 0)).transpose()?;
            let mut exporter = match compressor {
                Some(compressor) => Some(reader.exporter_after(&base, BufWriter::new(compressor)).await?),
                None => None,
            };
            if let Some(later) = reader.last_base(before, dropped.horizon).await? {
                base = later;
            }
            let (selection, mut effects) = (
                Selection { through: Some(dropped.horizon), ..Selection::after(before) },
                Effects::default(),
            );
            let scan = reader.scan(&selection, |entry| {
                let is_sample =
                    matches!(&entry.record, Record::Input(it) if matches!(it.input, Input::Metric(_)));
                dropped.samples += u64::from(is_sample);
                if entry.position > base.position {
                    base.state.apply(&entry.record, &mut effects);
                    effects.touched.clear();
                }
                Ok(exporter.as_mut().map_or(Ok(()), |exporter| exporter.write(&entry.record))?)
            });
            scan.await?;
            let finish = |exporter: Exporter<BufWriter<zstd::Encoder<&File>>>| {
                exporter.into_inner().into_inner().map_err(|error| error.into_error())?.finish()?.sync_all()
            };
            exporter.map(finish).transpose()?;
            base.position = dropped.horizon;
            self.move_horizon(before, &base, file).await?;
        }
        reader.close().await.context(MayHaveDropped)?;
        // Also finishes what an earlier run left undone.
        while (|| self.drop_a_segment())
            .retry(DROP_RETRY)
            .when(is_lock_timeout)
            .await
            .context(MayHaveDropped)?
        {}
        Ok(dropped)
    }

    async fn move_horizon(
        &self,
        before: Position,
        base: &Snapshot,
        file: Option<ArchiveFile>,
    ) -> anyhow::Result<()> {
        let (cluster, bytes) = (self.cluster.as_str(), base.encode()?);
        let mut transaction = self.begin_write().await?;
        self.insert_snapshot(&mut transaction, base.position, &bytes).await?;
        let prune = sqlx::query("DELETE FROM evenkeel.snapshots WHERE cluster = $1 AND position < $2");
        prune.bind(cluster).bind(base.position).execute(&mut *transaction).await?;
        // Before the commit, so that the only copy of a sample is never under a hidden name.
        let named = file.map(ArchiveFile::give_its_name).transpose()?;
        if let Err(error) = self.set_horizon(&mut transaction, before, base.position).await {
            // What was not dropped goes into the next archive too, and would then be replayed twice.
            named.map(fs::remove_file).transpose()?;
            return Err(error);
        }
        transaction.commit().await.context(MayHaveDropped)
    }

    async fn set_horizon(
        &self,
        connection: &mut PgConnection,
        from: Position,
        to: Position,
    ) -> anyhow::Result<()> {
        // This locks the lease, so a process that freezes here must not hold it for long.
        sqlx::raw_sql("SET LOCAL idle_in_transaction_session_timeout = '2s'")
            .execute(&mut *connection)
            .await?;
        let update = "UPDATE evenkeel.clusters SET horizon = $3 WHERE cluster = $1 AND horizon = $2 AND position >= $3";
        let update = sqlx::query(update).bind(self.cluster.as_str()).bind(from).bind(to);
        let moved = update.execute(&mut *connection).await?.rows_affected() == 1;
        ensure!(moved, "another process dropped samples meanwhile: run it again");
        Ok(())
    }

    /// Whether there was anything to drop.
    async fn drop_a_segment(&self) -> anyhow::Result<bool> {
        let row = self.ask(format!("SELECT evenkeel.drop_samples({})", self.name())).await?;
        Ok(sqlx::Row::try_get(&row, 0)?)
    }
}
