//! Reading the log back, in order and in constant memory.

use std::time::Duration;

use anyhow::Context;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use sqlx::{Connection, PgConnection};

use super::binary::Decoder;
use super::rows::{self, RECORD_COLUMNS, SAMPLE_COLUMNS};
use super::{Entry, Head, Position, Store, lease, literal};
use crate::core::name::Name;
use crate::core::record::Record;
use crate::core::time::Timestamp;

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
    /// Only what had arrived, or had been decided, by this time.
    pub until: Option<Timestamp>,
    /// Only these kinds of event.
    pub kinds: Vec<&'static str>,
}

impl Selection {
    pub fn after(position: Position) -> Self {
        Self { after: position, ..Self::default() }
    }

    fn query(&self, cluster: &str, head: Position) -> String {
        let through = self.through.map_or(head, |through| through.min(head));
        let mut both = format!("cluster = {cluster} AND position > {} AND position <= {through}", self.after);
        if let Some(until) = self.until {
            both += &format!(" AND time <= '{until}' AND coalesce(received, time) <= '{until}'");
        }
        let (mut samples, mut records) = (both.clone(), both);
        if let Some(since) = self.samples_since {
            samples += &format!(" AND time >= '{since}'");
        }
        if self.without_samples {
            samples += " AND false";
        }
        if !self.targets.is_empty() {
            let names = self.targets.iter().map(|name| literal(name)).join(", ");
            samples += &format!(" AND target IN ({names})");
            records += &format!(" AND (target IN ({names}, '{}') OR kind IN ('started', 'gap'))", Name::ALL);
        }
        if !self.kinds.is_empty() {
            samples += &format!(" AND {}", self.kinds.contains(&"metric"));
            records += &format!(" AND kind IN ({})", self.kinds.iter().map(|kind| literal(kind)).join(", "));
        }
        // Without an order of its own, each side would be sorted and not read along its index.
        format!(
            "(SELECT {SAMPLE_COLUMNS} FROM evenkeel.samples WHERE {samples} ORDER BY position) UNION ALL \
             (SELECT {RECORD_COLUMNS} FROM evenkeel.records WHERE {records} ORDER BY position) ORDER BY 1"
        )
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

        let query = selection.query(&self.store.name(), self.head.position);
        let statement = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
        let mut messages = self.connection.copy_out_raw(&statement).await?;
        loop {
            let next = match messages.next().now_or_never() {
                Some(ready) => ready,
                None => {
                    tokio::time::timeout(PATIENCE, messages.next()).await.context("Postgres is silent")?
                }
            };
            let Some(message) = next else { return Ok(()) };
            let Some(row) = Decoder::of(message?)? else { continue };
            // A row that had arrived in time may have ended a batch that was decided too late.
            let is_late = |entry: &Entry| matches!((&entry.record, selection.until), (Record::Cluster { time, .. }, Some(until)) if *time > until);
            rows::decode(row)?.filter(|entry| !is_late(entry)).try_for_each(&mut each)?;
        }
    }
}
