//! Postgres: the log, its projections and snapshots, and the lease. `migrations/` has the schema.
//!
//! Nothing here keeps state in a session, and every statement with parameters runs in a
//! transaction, so that it all works behind a pooler in transaction mode.

mod archive;
mod audit;
mod binary;
mod chunk;
mod commit;
mod compact;
mod excerpt;
mod lease;
mod migrate;
pub mod projections;
mod reader;
mod redecide;
mod rows;
mod shadow;
mod snapshots;
mod stored_row;

use std::fmt;
use std::time::Duration;

use anyhow::{anyhow, bail};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool, Postgres, Transaction};

pub use self::archive::{ArchiveFile, Dropped, MayHaveDropped};
pub use self::audit::{OtherRules, Rebuilt, Verdict};
pub use self::commit::{Batch, Committer};
pub use self::compact::Compacted;
pub use self::lease::{Checkpoint, Head, LEASE, Lease};
pub use self::reader::{Reader, Selection};
pub use self::redecide::{Difference, RULES, Redecider};
pub use self::rows::{Entry, Position, Rows};
pub(crate) use self::shadow::{BothCounts, Point};
pub use self::snapshots::{LostSnapshot, Snapshot};
use crate::BadInput;
use crate::bus::Cluster;

/// The format of log that this version writes, as in `evenkeel.clusters`. The second has chunks.
const FORMAT: i32 = 2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Starts every transaction. Postgres does not notice that a client has gone while its backend waits
/// for a lock, so the backend must give up first, or each attempt would leave one behind.
const LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '4s'";
const LOCK_NOT_AVAILABLE: &str = "55P03";
const INSUFFICIENT_PRIVILEGE: &str = "42501";
/// No such table, column or function.
const UNDEFINED: [&str; 3] = ["42P01", "42703", "42883"];

#[derive(Clone, clap::Args)]
#[group(id = "postgres")]
pub struct Settings {
    /// Postgres, as postgres://USER:PASSWORD@HOST/DATABASE; add ?sslmode=verify-full for TLS
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

impl Settings {
    pub fn new(url: impl Into<String>) -> Self {
        Self { database_url: Some(url.into()) }
    }

    /// Connects to a cluster that `serve` has set up. It changes nothing, so a read-only role will do.
    pub async fn connect(&self, cluster: &Cluster) -> anyhow::Result<Store> {
        let store = self.open(cluster).await?;
        let mut transaction = store.begin_read().await?;
        let migrated = "SELECT to_regclass('evenkeel.clusters') IS NOT NULL";
        if !sqlx::query_scalar::<_, bool>(migrated).fetch_one(&mut *transaction).await? {
            bail!("Postgres at {} has no evenkeel schema: run `evenkeel serve` first", store.address);
        }
        let known: Vec<String> = sqlx::query_scalar("SELECT cluster FROM evenkeel.clusters ORDER BY 1")
            .fetch_all(&mut *transaction)
            .await?;
        if !known.iter().any(|name| name == cluster.as_str()) {
            bail!("there is no cluster {cluster}: set --cluster to one of [{}]", known.join(", "));
        }
        Ok(store)
    }

    /// Connects, brings the schema up to date, and adds the cluster if it is new.
    pub async fn connect_and_migrate(&self, cluster: &Cluster) -> anyhow::Result<Store> {
        let store = self.open(cluster).await?;
        store.migrate().await?;
        Ok(store)
    }

    async fn open(&self, cluster: &Cluster) -> anyhow::Result<Store> {
        let example = "a URL such as postgres://USER:PASSWORD@HOST/DATABASE";
        let url =
            self.database_url.as_ref().ok_or_else(|| BadInput(format!("set DATABASE_URL to {example}")))?;
        // The parser's own errors may quote the URL. An unescaped / ? or # in a password would
        // make a database name of the rest, which errors quote too.
        let options = url::Url::parse(url)
            .ok()
            .filter(|url| {
                url.scheme().starts_with("postgres") && !url.path().contains('@') && url.fragment().is_none()
            })
            .and_then(|url| PgConnectOptions::from_url(&url).ok())
            .ok_or_else(|| BadInput(format!("DATABASE_URL is not {example}, or has a bad parameter")))?;
        let name = options.get_application_name().unwrap_or("evenkeel").to_owned();
        // Poolers refuse the first of these, and lose the named statements of the second.
        let options = options.extra_float_digits(None).statement_cache_capacity(0);
        let options = options.application_name(&name).disable_statement_logging();
        let address = match options.get_socket() {
            Some(folder) => folder.display().to_string(),
            None => format!("{}:{}", options.get_host(), options.get_port()),
        };
        let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(CONNECT_TIMEOUT);
        let store = Store { pool: pool.connect_lazy_with(options), cluster: cluster.clone(), address };
        // A pool would retry until its timeout, and then not say why.
        store.connection().await?.close().await?;
        Ok(store)
    }
}

/// One cluster's part of the database. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Store {
    pool: PgPool,
    pub cluster: Cluster,
    /// The server, with no credentials: safe to show.
    pub address: String,
}

impl Store {
    /// A read-only transaction, in which every query sees the same moment.
    pub async fn begin_read(&self) -> anyhow::Result<Transaction<'static, Postgres>> {
        // Compiling a plan over many partitions takes longer than running it.
        self.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off").await
    }

    async fn begin_write(&self) -> anyhow::Result<Transaction<'static, Postgres>> {
        self.begin(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '1min'",
        )
        .await
    }

    async fn begin(&self, statement: &'static str) -> anyhow::Result<Transaction<'static, Postgres>> {
        let statement = sqlx::AssertSqlSafe(format!("{statement}; {LOCK_TIMEOUT}"));
        self.pool.begin_with(statement).await.map_err(|error| self.unreachable(error))
    }

    /// The first row of a statement that is a transaction by itself, so that it holds no lock while
    /// Postgres waits for this process.
    async fn ask(&self, sql: String) -> anyhow::Result<sqlx::postgres::PgRow> {
        let sql = format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {LOCK_TIMEOUT}; {sql}");
        let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).fetch_all(&self.pool).await?;
        rows.into_iter().next().ok_or_else(|| anyhow!("the cluster {} is gone", self.cluster))
    }

    /// A connection outside the pool, which readers cannot use up, and which closes when dropped.
    async fn connection(&self) -> anyhow::Result<PgConnection> {
        match tokio::time::timeout(CONNECT_TIMEOUT, self.pool.connect_options().connect()).await {
            Ok(connected) => connected.map_err(|error| self.unreachable(error)),
            Err(_) => Err(self.unreachable(std::io::Error::from(std::io::ErrorKind::TimedOut).into())),
        }
    }

    fn unreachable(&self, error: sqlx::Error) -> anyhow::Error {
        let (address, cause) = (&self.address, said(&error));
        match error {
            sqlx::Error::Database(_) => {
                anyhow!("Postgres at {address} refuses ({cause}): check DATABASE_URL")
            }
            _ => anyhow!("cannot reach Postgres at {address} ({cause}): start it, or check DATABASE_URL"),
        }
    }

    /// The cluster's name as an SQL literal.
    fn name(&self) -> String {
        literal(self.cluster.as_str())
    }
}

/// Postgres's own words. sqlx would add the line of Postgres's source code that they came from.
pub fn said(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().into())
}

/// Whether Postgres refused with this SQLSTATE.
fn has_code(error: &anyhow::Error, code: &str) -> bool {
    let found = error.downcast_ref::<sqlx::Error>().and_then(|error| error.as_database_error()?.code());
    found.is_some_and(|found| found == code)
}

fn is_lock_timeout(error: &anyhow::Error) -> bool {
    has_code(error, LOCK_NOT_AVAILABLE)
}

/// Puts an error that came from Postgres into its own words.
pub fn plainly(error: anyhow::Error) -> anyhow::Error {
    let Some(cause) = error.downcast_ref() else { return error };
    let advice = if has_code(&error, INSUFFICIENT_PRIVILEGE) {
        " (docs/operations.md says which role may do what)"
    } else if UNDEFINED.iter().any(|code| has_code(&error, code)) {
        " (if an earlier version made the schema, start this version's `evenkeel serve` first)"
    } else {
        ""
    };
    let context = error.downcast_ref::<MayHaveDropped>().map(|mark| format!("; {mark}")).unwrap_or_default();
    anyhow!("Postgres failed: {}{advice}{context}", said(cause))
}

/// Quotes text for the statements that can take no parameters: `COPY`, and those that must be
/// one round trip. The `E` form means the same whatever `standard_conforming_strings` is.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
