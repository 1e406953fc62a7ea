//! The questions that people ask of the database. The command line and the dashboard only show
//! the answers. Nothing here writes.

mod account;
mod advice;
mod briefs;
mod changes;
mod comparison;
mod context;
mod decisions;
mod fold;
mod history;
mod level;
mod past;
mod planned;
mod policies;
mod pools;
mod preview;
mod rejections;
mod renames;
mod standing;
mod targets;
mod timeline;
mod times;
mod words;

use serde::de::DeserializeOwned;
use sqlx::postgres::PgArguments;
use sqlx::types::Json;
use sqlx::{Arguments, AssertSqlSafe, Encode, Postgres, Transaction, Type};

pub(crate) use self::account::{Account, Section, Topic};
pub(crate) use self::changes::{ChangeRow, FieldChange, field_changes, policy_change};
pub(crate) use self::comparison::{ComparedTarget, Comparison, Finding, compare};
pub(crate) use self::context::Context;
pub(crate) use self::decisions::{DecisionFilter, DecisionRow};
pub(crate) use self::history::{History, HistoryRow};
pub(crate) use self::level::Level;
pub(crate) use self::past::{Explained, explain, explain_decision};
pub(crate) use self::planned::PlannedRow;
pub(crate) use self::policies::{Byline, Version, canonical};
pub(crate) use self::pools::NodeRow;
pub(crate) use self::preview::{Effect, PolicyChange, preview};
pub(crate) use self::rejections::RejectionRow;
pub(crate) use self::standing::{Concern, Kind, TargetRow};
pub(crate) use self::targets::{Growth, Health, Listing, Tally, TargetFilter, Unknown};
pub(crate) use self::timeline::{Reading, Stretch, Timeline, timeline};
pub(crate) use self::times::Past;
pub(crate) use self::words::{count, describe, moment, rough, when};
use crate::core::time::Timestamp;
use crate::store::Store;

/// One cluster at one moment: all of its answers agree with each other.
pub(crate) struct View {
    transaction: Transaction<'static, Postgres>,
    cluster: String,
    /// Postgres's clock, so that a wrong one here changes nothing.
    pub now: Timestamp,
}

impl View {
    pub(crate) async fn of(store: &Store) -> anyhow::Result<Self> {
        let mut transaction = store.begin_read().await?;
        // A question must not take the cores, or the connection, that the writer needs.
        let modest = "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL statement_timeout = '30s'";
        sqlx::raw_sql(modest).execute(&mut *transaction).await?;
        let mut view = Self { transaction, cluster: store.cluster.to_string(), now: Timestamp::EPOCH };
        view.now = view.sql("SELECT now() WHERE $1 <> ''").value().await?.unwrap_or_default();
        Ok(view)
    }

    /// A query whose `$1` is the cluster. Its text is ours: what users say goes in by `bind`.
    fn sql(&mut self, text: impl Into<String>) -> Sql<'_> {
        let cluster = self.cluster.clone();
        Sql { view: self, text: text.into(), arguments: Ok(PgArguments::default()) }.bind(cluster)
    }
}

struct Sql<'a> {
    view: &'a mut View,
    text: String,
    arguments: Result<PgArguments, sqlx::error::BoxDynError>,
}

impl Sql<'_> {
    fn bind<'q>(mut self, value: impl Encode<'q, Postgres> + Type<Postgres>) -> Self {
        self.arguments = self.arguments.and_then(|mut arguments| arguments.add(value).map(|()| arguments));
        self
    }

    fn bind_time(self, time: Option<Timestamp>) -> Self {
        self.bind(time.map(chrono::DateTime::<chrono::Utc>::from))
    }

    /// Each row as a `T` with a field for each column.
    async fn rows<T: DeserializeOwned + Send + Unpin + 'static>(self) -> anyhow::Result<Vec<T>> {
        self.fetch("to_json(found)", "").await
    }

    async fn row<T: DeserializeOwned + Send + Unpin + 'static>(self) -> anyhow::Result<Option<T>> {
        Ok(self.rows().await?.pop())
    }

    /// The first column of each row, without the NULLs.
    async fn values<T: DeserializeOwned + Send + Unpin + 'static>(self) -> anyhow::Result<Vec<T>> {
        self.fetch("to_json(value)", "(value) WHERE value IS NOT NULL").await
    }

    async fn value<T: DeserializeOwned + Send + Unpin + 'static>(self) -> anyhow::Result<Option<T>> {
        Ok(self.values().await?.pop())
    }

    async fn fetch<T>(self, select: &str, rest: &str) -> anyhow::Result<Vec<T>>
    where
        T: DeserializeOwned + Send + Unpin + 'static,
    {
        let text = format!("SELECT {select} FROM ({}) found {rest}", self.text);
        let query =
            sqlx::query_scalar_with(AssertSqlSafe(text), self.arguments.map_err(sqlx::Error::Encode)?);
        let rows: Vec<Json<T>> = query.fetch_all(&mut *self.view.transaction).await?;
        Ok(rows.into_iter().map(|row| row.0).collect())
    }
}
