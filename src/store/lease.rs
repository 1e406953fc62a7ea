//! A cluster's row: who may write, and how far the log and the stream have come.
//!
//! Safety rests on the term, which every commit must name, and not on any clock. Each statement
//! here is a transaction by itself, so a process that freezes between them holds no lock.

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use super::{FORMAT, LOCK_TIMEOUT, Position, Store, literal};
use crate::core::time::Timestamp;

/// How long a writer may be silent before a standby takes over.
pub const LEASE: Duration = Duration::from_secs(3);

/// The last message of the input's stream that the log accounts for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// `None` until a stream has been read.
    pub stream: Option<String>,
    pub sequence: u64,
    /// When NATS stored that message.
    #[serde(alias = "sequence_time")]
    pub time: Option<Timestamp>,
}

/// A cluster's row at one moment. The columns' comments say what each is.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Head {
    pub position: Position,
    pub published: Position,
    pub horizon: Position,
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    pub writer: Option<String>,
    pub term: Option<Uuid>,
    pub term_start: Position,
    pub previous_term: Option<Uuid>,
    pub lease_until: Option<Timestamp>,
    /// `None` where the schema is still that of the first version.
    pub format: Option<i32>,
    /// Postgres's clock.
    pub now: Timestamp,
}

impl Head {
    pub fn lease_is_free(&self) -> bool {
        self.lease_until.is_none_or(|until| until <= self.now)
    }

    /// Whether the log up to `earlier` is still the start of this one. A restore can undo that.
    pub fn continues(&self, earlier: &Head) -> bool {
        if self.term == earlier.term {
            self.position >= earlier.position
        } else {
            self.previous_term == earlier.term && self.term_start >= earlier.position
        }
    }
}

const AS_HEAD: &str = "(to_jsonb(clusters) || jsonb_build_object('now', clock_timestamp()))::text";

pub(super) async fn read_head(store: &Store, connection: &mut PgConnection) -> anyhow::Result<Head> {
    // A restore brings the rows first, and the keys once the rows are all in.
    let is_whole = "to_regclass('evenkeel.clusters_pkey') IS NOT NULL";
    let sql = format!(
        "{LOCK_TIMEOUT}; SELECT {AS_HEAD} FROM evenkeel.clusters WHERE cluster = {} AND {is_whole}",
        store.name()
    );
    let head = fetch_head(connection, sql).await?;
    head.with_context(|| format!("the cluster {} is gone, or its database is being restored", store.cluster))
}

async fn fetch_head(connection: &mut PgConnection, sql: String) -> anyhow::Result<Option<Head>> {
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?;
    rows.first().map(|row| Ok(serde_json::from_str(row.try_get(0)?)?)).transpose()
}

/// A connection for the lease alone, so that it never waits behind a batch.
pub struct Lease {
    store: Store,
    connection: PgConnection,
}

impl Store {
    pub async fn lease(&self) -> anyhow::Result<Lease> {
        Ok(Lease { store: self.clone(), connection: self.connection().await? })
    }
}

impl Lease {
    pub async fn head(&mut self) -> anyhow::Result<Head> {
        read_head(&self.store, &mut self.connection).await
    }

    /// Starts a term, unless the lease has changed since it was `seen`.
    pub async fn take(&mut self, seen: &Head, term: Uuid, writer: &str) -> anyhow::Result<Option<Head>> {
        let set = format!(
            "term = '{term}', previous_term = term, term_start = position, format = greatest(format, {FORMAT}), writer = {}, {}",
            literal(writer),
            extended()
        );
        let nullable = |text: Option<String>| text.map_or("NULL".into(), |text| literal(&text));
        let unchanged = format!(
            "term IS NOT DISTINCT FROM {} AND lease_until IS NOT DISTINCT FROM {}",
            nullable(seen.term.map(|term| term.to_string())),
            nullable(seen.lease_until.map(|until| until.to_string()))
        );
        self.update(&set, &unchanged).await
    }

    /// `None` where the term is over.
    pub async fn renew(&mut self, term: Uuid, published: Position) -> anyhow::Result<Option<Head>> {
        self.update(&format!("{}, {}", extended(), raise(published)), &format!("term = '{term}'")).await
    }

    pub async fn release(&mut self, term: Uuid, published: Position) -> anyhow::Result<Option<Head>> {
        let set = format!("lease_until = NULL, {}", raise(published));
        self.update(&set, &format!("term = '{term}'")).await
    }

    async fn update(&mut self, set: &str, condition: &str) -> anyhow::Result<Option<Head>> {
        let sql = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT};
             UPDATE evenkeel.clusters SET {set} WHERE cluster = {} AND {condition} RETURNING {AS_HEAD}",
            self.store.name()
        );
        fetch_head(&mut self.connection, sql).await
    }
}

fn extended() -> String {
    format!("lease_until = clock_timestamp() + interval '{} ms'", LEASE.as_millis())
}

/// Never beyond the log, which a restore may have shortened.
fn raise(published: Position) -> String {
    format!("published = greatest(published, least({published}, position))")
}
