//! Runs `migrations/` with refinery, which has no driver for sqlx and takes no lock by itself.

use std::time::Duration;

use anyhow::{Context, ensure};
use backon::{ExponentialBuilder, Retryable};
use refinery::Migration;
use refinery_core::traits::r#async::{AsyncMigrate, AsyncQuery, AsyncTransaction};
use sqlx::{AssertSqlSafe, PgConnection};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{LOCK_NOT_AVAILABLE, Store};

refinery::embed_migrations!("migrations");

const DEADLOCK: &str = "40P01";
/// A running writer queues behind a migration that waits for a lock. So the migration soon gives
/// way, and tries again for as long as it takes.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(10))
    .without_max_times();

#[derive(Debug, thiserror::Error)]
#[error("the log is locked")]
struct Locked;

impl Store {
    /// Brings the schema up to date, and adds the cluster if it is new.
    pub(crate) async fn migrate(&self) -> anyhow::Result<()> {
        let say = |_: &anyhow::Error, _| {
            tracing::warn!("the migration waits for a long transaction, such as a backup")
        };
        (|| self.try_migrate()).retry(RETRY).when(|error| error.is::<Locked>()).notify(say).await
    }

    /// All in one transaction, so that of several processes that start together, one does the work.
    async fn try_migrate(&self) -> anyhow::Result<()> {
        let mut transaction = self.begin_write().await?;
        let encoding: String =
            sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut *transaction).await?;
        ensure!(
            matches!(encoding.as_str(), "UTF8" | "SQL_ASCII"),
            "the database's encoding is {encoding}, which cannot hold every name: create it with ENCODING 'UTF8'"
        );
        // `IF NOT EXISTS` would need the right to create schemas even where this one exists.
        let prepare = "SET LOCAL client_min_messages = warning; SET LOCAL lock_timeout = 0;
            SELECT pg_advisory_xact_lock(hashtext('evenkeel.migrations'));
            DO $$ BEGIN IF to_regnamespace('evenkeel') IS NULL THEN CREATE SCHEMA evenkeel; END IF; END $$;
            SET LOCAL lock_timeout = '200ms'";
        sqlx::raw_sql(prepare).execute(&mut *transaction).await.map_err(|error| {
            anyhow::anyhow!(
                "cannot create the schema ({}): connect as the owner of the database",
                super::said(&error)
            )
        })?;
        let mut driver = Driver { connection: &mut transaction, met_lock: false };
        let ran =
            migrations::runner().set_migration_table_name("evenkeel.migrations").run_async(&mut driver).await;
        if driver.met_lock {
            transaction.rollback().await?;
            return Err(Locked.into());
        }
        ran.map_err(|error| anyhow::anyhow!("{error}")).context(
            "cannot migrate the schema, which takes its owner, and a version no older than the last to run",
        )?;
        let add = "INSERT INTO evenkeel.clusters (cluster) SELECT $1
            WHERE NOT EXISTS (SELECT FROM evenkeel.clusters WHERE cluster = $1)";
        sqlx::query(add).bind(self.cluster.as_str()).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}

struct Driver<'c> {
    connection: &'c mut PgConnection,
    met_lock: bool,
}

impl AsyncTransaction for Driver<'_> {
    type Error = sqlx::Error;

    fn execute<'a, T: Iterator<Item = &'a str> + Send + 'a>(
        &'a mut self,
        queries: T,
    ) -> impl Future<Output = sqlx::Result<usize>> + Send + 'a {
        let scripts: Vec<String> = queries.map(str::to_owned).collect();
        async move {
            let count = scripts.len();
            for script in scripts {
                let ran = sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *self.connection).await;
                let code = ran.as_ref().err().and_then(|error| error.as_database_error()?.code());
                self.met_lock = code.is_some_and(|code| code == LOCK_NOT_AVAILABLE || code == DEADLOCK);
                ran?;
            }
            Ok(count)
        }
    }
}

impl AsyncQuery<Vec<Migration>> for Driver<'_> {
    async fn query<'a>(&'a mut self, query: &'a str) -> sqlx::Result<Vec<Migration>> {
        let rows: Vec<(i32, String, String, String)> =
            sqlx::query_as(AssertSqlSafe(query)).fetch_all(&mut *self.connection).await?;
        let applied = rows.into_iter().map(|(version, name, applied_on, checksum)| {
            Ok(Migration::applied(
                version,
                name,
                OffsetDateTime::parse(&applied_on, &Rfc3339)?,
                checksum.parse()?,
            ))
        });
        applied.collect::<Result<_, _>>().map_err(sqlx::Error::Decode)
    }
}

impl AsyncMigrate for Driver<'_> {}
