//! Runs `migrations/` with refinery, which has no driver for sqlx and takes no lock by itself.

use anyhow::{Context, ensure};
use refinery::Migration;
use refinery_core::traits::r#async::{AsyncMigrate, AsyncQuery, AsyncTransaction};
use sqlx::{AssertSqlSafe, PgConnection};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Store;

refinery::embed_migrations!("migrations");

impl Store {
    /// All in one transaction, so that of several processes that start together, one does the work.
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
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
            DO $$ BEGIN IF to_regnamespace('evenkeel') IS NULL THEN CREATE SCHEMA evenkeel; END IF; END $$";
        sqlx::raw_sql(prepare).execute(&mut *transaction).await.map_err(|error| {
            anyhow::anyhow!(
                "cannot create the schema ({}): connect as the owner of the database",
                super::said(&error)
            )
        })?;
        migrations::runner()
            .set_migration_table_name("evenkeel.migrations")
            .run_async(&mut Driver(&mut transaction))
            .await
            .map_err(|error| anyhow::anyhow!("{error}"))
            .context("cannot migrate the schema, which takes its owner, and a version no older than the last to run")?;
        let add = "INSERT INTO evenkeel.clusters (cluster) SELECT $1
            WHERE NOT EXISTS (SELECT FROM evenkeel.clusters WHERE cluster = $1)";
        sqlx::query(add).bind(self.cluster.as_str()).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}

struct Driver<'c>(&'c mut PgConnection);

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
                sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *self.0).await?;
            }
            Ok(count)
        }
    }
}

impl AsyncQuery<Vec<Migration>> for Driver<'_> {
    async fn query<'a>(&'a mut self, query: &'a str) -> sqlx::Result<Vec<Migration>> {
        let rows: Vec<(i32, String, String, String)> =
            sqlx::query_as(AssertSqlSafe(query)).fetch_all(&mut *self.0).await?;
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
