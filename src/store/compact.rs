//! Compaction: packing the log's rows into chunks, and giving their room back.
//!
//! Each stretch is packed and deleted in one transaction, so every reader sees each event once,
//! and a process may be killed at any moment.

use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use super::chunk::{Packed, Packer};
use super::stored_row::{RECORD_COLUMNS, SAMPLE_COLUMNS, StoredRow};
use super::{FORMAT, LOCK_TIMEOUT, Position, Store, is_lock_timeout, reader};
use crate::core::time::Span;

/// A stretch ends early once the packer holds this much text.
const STRETCH_TEXT_BYTES: usize = 64 << 20;
/// Other events are fewer than samples, so they wait this many times as long to fill their chunks.
const RECORDS_WAIT: i64 = 4;
/// This many events are packed before they are due, provided that their chunks would not be tiny.
const MANY_EVENTS: i64 = 1_000_000;
const EVENTS_A_TARGET: i64 = 50;
/// Rewriting the segment that is being written makes the writer wait, so it must be this small.
const MOST_ROWS_TO_REWRITE: f32 = 100_000.0;
/// For a lock that another compaction, a reader or the writer holds.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .with_max_times(8);

#[derive(Debug, Serialize)]
pub struct Compacted {
    /// Those that were packed.
    pub events: u64,
    pub bytes_before: i64,
    pub bytes: i64,
    /// False where a segment is still mostly empty room.
    pub is_reclaimed: bool,
}

/// One of the two tables of rows.
#[derive(Clone, Copy)]
struct Table {
    of_samples: bool,
    name: &'static str,
    columns: &'static str,
    /// The column of `evenkeel.upkeep` that says how far it is packed.
    packed: &'static str,
}

const SAMPLES: Table =
    Table { of_samples: true, name: "samples_recent", columns: SAMPLE_COLUMNS, packed: "samples_packed" };
const RECORDS: Table =
    Table { of_samples: false, name: "records", columns: RECORD_COLUMNS, packed: "records_packed" };

impl Store {
    /// Packs every row, and gives back the room even of the segments that are being written.
    pub async fn compact(&self) -> Result<Compacted> {
        self.fence_older_writers().await?;
        self.call("prepare_chunks").await?;
        while self.keep_shadow_points().await? {}
        let bytes_before = self.log_bytes().await?;
        let events = self.pack(SAMPLES).await? + self.pack(RECORDS).await?;
        let (mut is_reclaimed, mut delays) = (self.reclaim(true).await?, RETRY.build());
        while !is_reclaimed && let Some(delay) = delays.next() {
            tokio::time::sleep(delay).await;
            is_reclaimed = self.reclaim(true).await?;
        }
        self.call("note_size").await?;
        Ok(Compacted { events, bytes_before, bytes: self.log_bytes().await?, is_reclaimed })
    }

    /// The writer's compaction: packs a table once its oldest row is due, or sooner if the log has
    /// grown much and the writer `has_time`. Returns how many events.
    pub(crate) async fn compact_if_due(&self, every: Span, has_time: bool) -> Result<u64> {
        let mut events = 0;
        for (table, wait) in [(SAMPLES, every.micros()), (RECORDS, every.micros() * RECORDS_WAIT)] {
            let Table { name, packed, of_samples, .. } = table;
            let most = if of_samples { MANY_EVENTS } else { MANY_EVENTS * RECORDS_WAIT };
            let is_due = format!(
                "SELECT coalesce((
                     SELECT coalesce(received, time) < now() - {wait} * interval '1 microsecond'
                         OR {has_time} AND c.position - r.position > {most} AND c.position - r.position >
                            {EVENTS_A_TARGET} * (SELECT count(*) FROM evenkeel.allocations WHERE cluster = {0})
                     FROM evenkeel.{name} r WHERE cluster = {0} AND position > {packed} ORDER BY position LIMIT 1), false)
                 FROM evenkeel.clusters c JOIN evenkeel.upkeep USING (cluster) WHERE cluster = {0}",
                self.name()
            );
            if self.ask(is_due).await?.try_get(0)? {
                events += self.pack(table).await?;
            }
        }
        if events > 0 {
            self.reclaim(false).await?;
            self.call("note_size").await?;
        }
        Ok(events)
    }

    /// Makes what compaction needs, and states the room that the log may take.
    pub(crate) async fn prepare_upkeep(&self, budget: Option<i64>) -> Result<()> {
        self.call("prepare_chunks").await?;
        let mut transaction = self.begin_write().await?;
        let set = sqlx::query("UPDATE evenkeel.upkeep SET budget = $2 WHERE cluster = $1");
        set.bind(self.cluster.as_str()).bind(budget).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// A writer of the first version cannot read chunks, so it must not run once there are any.
    async fn fence_older_writers(&self) -> Result<()> {
        let fence = format!(
            "WITH raised AS (UPDATE evenkeel.clusters SET format = {FORMAT}
                             WHERE cluster = {0} AND format < {FORMAT} AND coalesce(lease_until < now(), true) RETURNING 1)
             SELECT format >= {FORMAT} OR EXISTS (SELECT FROM raised) FROM evenkeel.clusters WHERE cluster = {0}",
            self.name()
        );
        let is_fenced: bool = self.ask(fence).await?.try_get(0)?;
        ensure!(
            is_fenced,
            "the writer is an earlier version, which cannot read a compacted log: upgrade it first"
        );
        Ok(())
    }

    /// Packs a table up to the present end of the log.
    async fn pack(&self, table: Table) -> Result<u64> {
        let end = format!("SELECT position FROM evenkeel.clusters WHERE cluster = {}", self.name());
        let (end, mut events) = (self.ask(end).await?.try_get(0)?, 0);
        while let Some(packed) = (|| self.pack_stretch(table, end)).retry(RETRY).when(is_lock_timeout).await?
        {
            events += packed;
        }
        Ok(events)
    }

    /// `None` where the table is packed up to `end`.
    async fn pack_stretch(&self, table: Table, end: Position) -> Result<Option<u64>> {
        let (Table { of_samples, name, columns, packed }, cluster) = (table, self.cluster.as_str());
        let mut transaction = self.begin_write().await?;
        // The timeout frees the lock below from a process that froze while it read.
        let settings =
            "SET LOCAL statement_timeout = '10min'; SET LOCAL jit = off; SET LOCAL enable_sort = off";
        sqlx::raw_sql(settings).execute(&mut *transaction).await?;
        let turn = format!(
            "SELECT {packed}, evenkeel.chunk_span() FROM evenkeel.upkeep WHERE cluster = $1 FOR UPDATE"
        );
        let (after, span): (Position, Position) =
            sqlx::query_as(AssertSqlSafe(turn)).bind(cluster).fetch_one(&mut *transaction).await?;
        if after >= end {
            return Ok(None);
        }

        let (mut packer, mut through) = (Packer::new(cluster), end.min(after + span));
        let rows = format!(
            "SELECT {columns} FROM evenkeel.{name} WHERE cluster = {} AND position > {after} AND position <= {through}
             ORDER BY position",
            self.name()
        );
        let read = reader::copy_out(&mut transaction, &rows, |fields| {
            let (row, _) = StoredRow::read(fields)?;
            if packer.text_bytes() > STRETCH_TEXT_BYTES {
                through = through.min(row.position - 1);
                return Ok(());
            }
            packer.add(row)
        });
        read.await?;

        let Packed { chunks, texts, events, kept } = packer.finish();
        let (bodies, ids): (Vec<String>, Vec<Uuid>) = texts.into_iter().unzip();
        let keep =
            sqlx::query("SELECT evenkeel.keep_texts($1, $2, $3, $4)").bind(cluster).bind(ids).bind(bodies);
        keep.bind(of_samples.then_some(through)).execute(&mut *transaction).await?;
        copy_in(&mut transaction, "chunks", &chunks).await?;
        let replace = sqlx::query("SELECT evenkeel.replace_rows($1, $2, $3, $4, $5, $6)").bind(cluster);
        let replace = replace.bind(of_samples).bind(after).bind(through).bind(kept).bind(events as i64);
        replace.execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(events))
    }

    /// Frees the room of packed rows. In a segment that is still being written it is left for new
    /// rows, unless `at_once`. False where a lock or an open transaction kept some from being freed.
    async fn reclaim(&self, at_once: bool) -> Result<bool> {
        let segments = format!(
            "{LOCK_TIMEOUT}; SELECT relation::text, of_samples, last_position,
                    last_position <= CASE WHEN of_samples THEN samples_packed ELSE records_packed END,
                    least(samples_packed, records_packed)
             FROM evenkeel.segments JOIN evenkeel.upkeep USING (cluster)
             WHERE cluster = {} AND last_position > reclaimed ORDER BY last_position",
            self.name()
        );
        let (mut is_reclaimed, mut reclaimed) = (true, Position::MAX);
        for segment in sqlx::raw_sql(AssertSqlSafe(segments)).fetch_all(&self.pool).await? {
            let (relation, of_samples, last, is_closed, packed): (String, bool, Position, bool, Position) =
                sqlx::FromRow::from_row(&segment)?;
            reclaimed = reclaimed.min(packed);
            if !self.reclaim_segment(&relation, of_samples, is_closed, at_once).await? {
                (is_reclaimed, reclaimed) = (false, reclaimed.min(last - 1));
            }
        }
        if reclaimed < Position::MAX {
            let note = "UPDATE evenkeel.upkeep SET reclaimed";
            self.ask(format!("{note} = {reclaimed} WHERE cluster = {} RETURNING 1", self.name())).await?;
        }
        Ok(is_reclaimed)
    }

    async fn reclaim_segment(
        &self,
        relation: &str,
        of_samples: bool,
        is_closed: bool,
        at_once: bool,
    ) -> Result<bool> {
        let vacuum = async |options: &str| {
            let vacuum = format!("VACUUM (SKIP_LOCKED, {options}) {relation}");
            sqlx::raw_sql(AssertSqlSafe(vacuum)).execute(&self.pool).await
        };
        let holds = async |condition: &str| -> Result<bool> {
            let ask = format!(
                "SELECT {condition} FROM pg_class WHERE oid = {}::regclass",
                super::literal(relation)
            );
            Ok(self.ask(ask).await?.try_get(0)?)
        };
        // Truncating takes a lock that the writer would wait for.
        vacuum(&format!("INDEX_CLEANUP on, TRUNCATE {}", is_closed || at_once)).await?;
        if !is_closed && !at_once {
            return Ok(true);
        }
        if is_closed && of_samples {
            return holds("evenkeel.drop_if_empty(oid)").await;
        }
        if holds(&format!("({is_closed} OR reltuples <= {MOST_ROWS_TO_REWRITE}) AND evenkeel.is_sparse(oid)"))
            .await?
        {
            vacuum("FULL").await?;
            return holds("NOT evenkeel.is_sparse(oid)").await;
        }
        Ok(true)
    }

    async fn log_bytes(&self) -> Result<i64> {
        let bytes = format!("SELECT bytes FROM evenkeel.growth WHERE cluster = {}", self.name());
        Ok(self.ask(bytes).await?.try_get(0)?)
    }

    /// Calls an SQL function whose one argument is the cluster.
    async fn call(&self, function: &str) -> Result<()> {
        self.ask(format!("SELECT evenkeel.{function}({})", self.name())).await.map(drop)
    }
}

pub(super) async fn copy_in(connection: &mut PgConnection, table: &str, data: &[u8]) -> sqlx::Result<()> {
    let mut copy =
        connection.copy_in_raw(&format!("COPY evenkeel.{table} FROM STDIN (FORMAT binary)")).await?;
    copy.send(data).await?;
    copy.finish().await.map(drop)
}
