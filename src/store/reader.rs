//! Reading the log back, in order. Memory follows the chunks of one stretch, and not the log.

use std::time::Duration;

use anyhow::Context;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use sqlx::{Connection, PgConnection};

use super::binary::Decoder;
use super::chunk::{CHUNK_FIELDS, Sieve, Unpackers};
use super::stored_row::{CHUNK_COLUMNS, RECORD_COLUMNS, SAMPLE_COLUMNS, StoredRow};
use super::{Entry, Head, Position, Store, lease, literal};
use crate::core::name::Name;
use crate::core::record::Record;
use crate::core::time::{Span, Timestamp};

/// How long Postgres may take over the next row before it counts as lost.
const PATIENCE: Duration = Duration::from_secs(300);

/// Which records to read. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only those after this position.
    pub after: Position,
    /// Only those up to this position.
    pub through: Option<Position>,
    /// Only those of these targets, and what bears on every target: `_all`, starts and gaps.
    /// The ends of batches come only where one of these rows ended it.
    pub targets: Vec<Name>,
    /// Leaves out the samples that were true before this, and nothing else.
    pub samples_since: Option<Timestamp>,
    /// Leaves out every sample.
    pub without_samples: bool,
    /// Of a source that fills whole chunks, only one sample in this long. It is for plots.
    pub thin_samples: Option<Span>,
    /// Only what had arrived, or had been decided, by this time.
    pub until: Option<Timestamp>,
    /// Only these kinds of event.
    pub kinds: Vec<&'static str>,
}

impl Selection {
    pub fn after(position: Position) -> Self {
        Self { after: position, ..Self::default() }
    }

    fn query(&self, cluster: &str, head: &Head) -> String {
        let (after, through) = (self.after, self.through.unwrap_or(Position::MAX).min(head.position));
        let mut rows = format!("cluster = {cluster} AND position > {after} AND position <= {through}");
        let mut chunks = format!(
            "cluster = {cluster} AND position > {after} - evenkeel.chunk_span() AND position <= {through} \
             AND last_position > {after} \
             AND {after} < (SELECT greatest(samples_packed, records_packed) FROM evenkeel.upkeep WHERE cluster = {cluster})"
        );
        if let Some(until) = self.until {
            rows += &format!(" AND time <= '{until}' AND coalesce(received, time) <= '{until}'");
            chunks += &format!(" AND earliest <= '{until}'");
        }
        let (mut samples, mut records) = (rows.clone(), rows);
        if let Some(since) = self.samples_since {
            samples += &format!(" AND time >= '{since}'");
            chunks += &format!(" AND (kind <> 'metric' OR latest >= '{since}')");
        }
        if self.without_samples {
            samples += " AND false";
            chunks += " AND kind <> 'metric'";
        }
        if !self.targets.is_empty() {
            let names = self.targets.iter().map(|name| literal(name)).join(", ");
            samples += &format!(" AND target IN ({names})");
            chunks += &format!(" AND target IN ({names})");
            records += &format!(" AND (target IN ({names}, '{}') OR kind IN ('started', 'gap'))", Name::ALL);
        }
        if !self.kinds.is_empty() {
            let kinds = format!(" AND kind IN ({})", self.kinds.iter().map(|kind| literal(kind)).join(", "));
            samples += &format!(" AND {}", self.kinds.contains(&"metric"));
            records += &kinds;
            chunks += &kinds;
        }
        let records = format!("{RECORD_COLUMNS} FROM evenkeel.records WHERE {records}");
        let parts = match head.format {
            Some(_) => vec![
                format!("{SAMPLE_COLUMNS} FROM evenkeel.samples_recent WHERE {samples}"),
                records,
                format!("{CHUNK_COLUMNS}, {CHUNK_FIELDS} FROM evenkeel.chunks c WHERE {chunks}"),
            ],
            None => vec![
                format!(
                    "{SAMPLE_COLUMNS} FROM (SELECT *, NULL::float8 AS ceiling FROM evenkeel.samples) s WHERE {samples}"
                ),
                records,
            ],
        };
        // Without an order of its own, each part would be sorted and not read along its index.
        parts.iter().map(|part| format!("(SELECT {part} ORDER BY position)")).join(" UNION ALL ")
            + " ORDER BY 1"
    }

    /// What [`Self::query`] cannot ask of the events inside a chunk.
    fn sieve(&self, head: &Head) -> Sieve {
        Sieve {
            after: self.after,
            through: self.through.unwrap_or(Position::MAX),
            until: self.until.unwrap_or(Timestamp::NEVER),
            horizon: head.horizon,
            samples_since: self.samples_since.unwrap_or(Timestamp::EPOCH),
            thin_samples: self.thin_samples,
        }
    }
}

/// The log, the projections and the snapshots as they were at one moment, whatever is written
/// meanwhile. After an error it must be dropped.
pub struct Reader {
    pub(super) store: Store,
    pub(super) connection: PgConnection,
    pub head: Head,
}

/// Postgres guesses that index order is random access, but the log lies on disk in that order.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL jit = off; SET LOCAL random_page_cost = 1; SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL statement_timeout = 0; SET LOCAL work_mem = '64MB'";

impl Store {
    pub async fn reader(&self) -> anyhow::Result<Reader> {
        let mut reader =
            Reader { store: self.clone(), connection: self.connection().await?, head: Head::default() };
        reader.resume().await?;
        Ok(reader)
    }
}

impl Reader {
    /// Lets go of the moment, so that a reader that is kept holds up neither vacuum nor `archive`.
    pub async fn pause(&mut self) -> anyhow::Result<()> {
        sqlx::raw_sql("COMMIT").execute(&mut self.connection).await?;
        Ok(())
    }

    /// Goes on, after [`Self::pause`], with the present.
    pub async fn resume(&mut self) -> anyhow::Result<()> {
        sqlx::raw_sql(BEGIN).execute(&mut self.connection).await?;
        self.head = lease::read_head(&self.store, &mut self.connection).await?;
        Ok(())
    }

    pub async fn close(mut self) -> anyhow::Result<()> {
        self.pause().await?;
        Ok(self.connection.close().await?)
    }

    /// Calls `each` for the selected records, in the order of the log.
    pub async fn scan(
        &mut self,
        selection: &Selection,
        mut each: impl FnMut(Entry) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        // A sort of the whole log would spill to disk before it gave its first row.
        let in_index_order = selection.targets.is_empty() && selection.kinds.is_empty();
        let plan = if in_index_order { "SET LOCAL enable_sort = off" } else { "SET LOCAL enable_sort = on" };
        sqlx::raw_sql(plan).execute(&mut self.connection).await?;

        let (head, mut chunks) = (&self.head, Unpackers::new(selection.sieve(&self.head)));
        let mut pass_on = |row: StoredRow| {
            // A row that had arrived in time may have ended a batch that was decided too late.
            let is_late = |entry: &Entry| matches!((&entry.record, selection.until), (Record::Cluster { time, .. }, Some(until)) if *time > until);
            row.entries()?.filter(|entry| !is_late(entry)).try_for_each(&mut each)
        };
        let query = selection.query(&self.store.name(), head);
        let read = copy_out(&mut self.connection, &query, |fields| {
            let (row, packed) = StoredRow::read(fields)?;
            chunks.drain_before(row.position, &mut pass_on)?;
            match packed {
                Some(packed) => chunks.open(row, packed),
                None => pass_on(row),
            }
        });
        read.await?;
        chunks.drain_before(Position::MAX, pass_on)
    }
}

/// Calls `each` for the rows of a query, as they come.
pub(super) async fn copy_out(
    connection: &mut PgConnection,
    query: &str,
    mut each: impl FnMut(Decoder) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut messages = connection.copy_out_raw(&format!("COPY ({query}) TO STDOUT (FORMAT binary)")).await?;
    loop {
        let next = match messages.next().now_or_never() {
            Some(ready) => ready,
            None => tokio::time::timeout(PATIENCE, messages.next()).await.context("Postgres is silent")?,
        };
        let Some(message) = next else { return Ok(()) };
        Decoder::of(message?)?.map_or(Ok(()), &mut each)?;
    }
}
