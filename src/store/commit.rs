//! One transaction a batch: its rows, the projections that they changed, and the checkpoint.

use anyhow::anyhow;
use serde::Serialize;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use super::projections::Projections;
use super::rows::storable;
use super::{Checkpoint, LOCK_TIMEOUT, Position, Rows, Store, literal, said};

/// Up to this, the round trips of a `COPY` cost more than sending the rows as JSON.
const INLINE_ROWS: usize = 32;
const INLINE_BYTES: usize = 32 << 10;

/// The argument of the SQL function `evenkeel.commit_batch`.
#[derive(Clone, Debug, Serialize)]
pub struct Batch {
    #[serde(flatten)]
    pub rows: Rows,
    pub projections: Projections,
    pub checkpoint: Checkpoint,
    /// NATS has every command up to this position.
    pub published: Position,
}

/// The writer's connection for one term. After any error it must be dropped, along with the
/// writer's state: the batch may or may not be in the log.
pub struct Committer {
    store: Store,
    connection: PgConnection,
    term: Uuid,
    /// Partitions exist up to here.
    prepared: Position,
}

impl Store {
    pub async fn committer(&self, term: Uuid) -> anyhow::Result<Committer> {
        Ok(Committer { store: self.clone(), connection: self.connection().await?, term, prepared: 0 })
    }
}

impl Committer {
    pub async fn commit(&mut self, batch: Batch) -> anyhow::Result<()> {
        let committed = self.try_commit(batch).await;
        committed
            .map_err(|error| anyhow!("cannot commit to Postgres at {}: {}", self.store.address, said(&error)))
    }

    async fn try_commit(&mut self, mut batch: Batch) -> sqlx::Result<()> {
        let (name, rows) = (self.store.name(), &mut batch.rows);
        if rows.through > self.prepared {
            let prepare = format!(
                "{LOCK_TIMEOUT}; SELECT evenkeel.prepare_log({name}, {}, {})",
                rows.after + 1,
                rows.through
            );
            let prepared = sqlx::raw_sql(AssertSqlSafe(prepare)).fetch_one(&mut self.connection).await?;
            self.prepared = prepared.try_get(0)?;
        }
        let inline = rows.count() <= INLINE_ROWS && rows.bytes() <= INLINE_BYTES;
        if !inline {
            self.run(format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT}")).await?;
            if !rows.samples.is_empty() {
                self.copy("samples", rows.copy_of_samples(self.store.cluster.as_str())).await?;
            }
            if !rows.records.is_empty() {
                self.copy("records", rows.copy_of_records(self.store.cluster.as_str())).await?;
            }
            (rows.samples, rows.records) = (Vec::new(), Vec::new());
        }
        // The fence comes last and in one message with the commit. Its lock is therefore never
        // held while Postgres waits for this process, which may freeze.
        let json = literal(&storable(
            serde_json::to_string(&batch).map_err(|error| sqlx::Error::Encode(error.into()))?,
        ));
        let call = format!("SELECT evenkeel.commit_batch({name}, '{}', {json})", self.term);
        self.run(match inline {
            true => format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT}; {call}"),
            false => format!("{call}; COMMIT"),
        })
        .await
    }

    async fn copy(&mut self, table: &str, data: Vec<u8>) -> sqlx::Result<()> {
        let statement = format!("COPY evenkeel.{table} FROM STDIN (FORMAT binary)");
        let mut copy = self.connection.copy_in_raw(&statement).await?;
        copy.send(data).await?;
        copy.finish().await?;
        Ok(())
    }

    async fn run(&mut self, sql: String) -> sqlx::Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connection).await?;
        Ok(())
    }
}
