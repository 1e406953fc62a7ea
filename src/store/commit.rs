//! One transaction a batch: its rows, the projections that they changed, and the checkpoint.

use std::collections::HashMap;

use anyhow::anyhow;
use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use super::compact::copy_in;
use super::projections::{CHUNK_ROWS, Projections};
use super::rows::storable;
use super::{Checkpoint, FORMAT, LOCK_TIMEOUT, Position, Rows, Store, literal, said};

/// Up to this, the round trips of a `COPY` cost more than sending the rows as JSON.
const INLINE_ROWS: usize = 32;
const INLINE_BYTES: usize = 32 << 10;
/// A writer that freezes amid a commit must not keep the rows of nodes from its successor.
const IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = '10s'";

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
    /// Where the last commits left their rows, as `evenkeel.commit_batch` gave it.
    places: String,
}

impl Store {
    pub async fn committer(&self, term: Uuid) -> anyhow::Result<Committer> {
        Ok(Committer {
            store: self.clone(),
            connection: self.connection().await?,
            term,
            prepared: 0,
            places: "{}".into(),
        })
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
        let (cluster, nodes) = (self.store.cluster.as_str(), &mut batch.projections.nodes);
        let inline = rows.count() <= INLINE_ROWS && rows.bytes() <= INLINE_BYTES && nodes.len() <= CHUNK_ROWS;
        if !inline {
            let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT}; {IDLE_TIMEOUT}");
            sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut self.connection).await?;
            if !rows.samples.is_empty() {
                copy_in(&mut self.connection, "samples_recent", &rows.copy_of_samples(cluster)).await?;
            }
            if !rows.records.is_empty() {
                copy_in(&mut self.connection, "records", &rows.copy_of_records(cluster)).await?;
            }
            (rows.samples, rows.records) = (Vec::new(), Vec::new());
            // One small event can change every node, and a `jsonb` holds only 256 MiB.
            while nodes.len() > CHUNK_ROWS {
                let some = HashMap::from([("nodes", nodes.split_off(nodes.len() - CHUNK_ROWS))]);
                self.run(format!("SELECT evenkeel.project({name}, {})", json_literal(&some)?)).await?;
            }
        }
        // The fence comes last and in one message with the commit. Its lock is therefore never
        // held while Postgres waits for this process, which may freeze.
        let (term, json, places) = (self.term, json_literal(&batch)?, literal(&self.places));
        let call =
            format!("SELECT evenkeel.commit_batch({name}, '{term}', {json}, {FORMAT}, {places})::text");
        let committed = self.run(match inline {
            true => format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT}; {call}"),
            false => format!("{call}; COMMIT"),
        });
        self.places = committed.await?.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
        Ok(())
    }

    async fn run(&mut self, sql: String) -> sqlx::Result<Vec<PgRow>> {
        sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.connection).await
    }
}

fn json_literal(value: &impl Serialize) -> sqlx::Result<String> {
    let json = serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()))?;
    Ok(literal(&storable(json)))
}
