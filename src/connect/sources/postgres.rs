//! The number that a Postgres query gives, in a read-only transaction.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, PgPool};
use url::Url;

use super::outlet::Reading;
use super::plan::Draft;
use super::reader::{Client, Common, Reader, Server};
use super::section;
use crate::connect::access::{Identity, reveal};
use crate::connect::link::Link;
use crate::connect::now;
use crate::core::name::{Name, Text};
use crate::core::time::Span;

/// Of one database. They are opened only as needed, and a slow query holds just one.
const CONNECTIONS: u32 = 16;
/// Shorter than a read may take, so that the cause is named.
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

section!(QueryReader, queries: Query {
    metric: Name,
    query: String,
});

const NOT_AN_ADDRESS: &str = "the address is neither a postgres:// URL nor of the form `host=… dbname=…`";

/// Takes a URL, or libpq's `host=… dbname=…`.
pub(crate) fn url_of(address: &str) -> Result<Url> {
    let url = if address.starts_with("postgres://") || address.starts_with("postgresql://") {
        Url::parse(address).ok()
    } else {
        shlex::split(address).and_then(|words| {
            let pairs = words.iter().map(|word| word.split_once('=')).collect::<Option<Vec<_>>>()?;
            Url::parse_with_params("postgres://", pairs).ok()
        })
    };
    url.context(NOT_AN_ADDRESS)
}

fn options(server: &Server) -> Result<PgConnectOptions> {
    let access = &server.access;
    // The parser's own error may quote the address.
    let mut options = PgConnectOptions::from_url(&url_of(&server.url()?)?).ok().context(NOT_AN_ADDRESS)?;
    if let Some(username) = reveal(&access.username)? {
        options = options.username(&username);
    }
    if let Some(password) = access.password()? {
        options = options.password(&password);
    }
    if access.wants_tls()? {
        options = options.ssl_mode(if access.insecure { PgSslMode::Require } else { PgSslMode::VerifyFull });
    }
    if let Some(authorities) = access.authorities()? {
        options = options.ssl_root_cert_from_pem(authorities);
    }
    if let Some(Identity { cert, key }) = access.identity()? {
        options = options.ssl_client_cert_from_pem(cert).ssl_client_key_from_pem(key);
    }
    Ok(options.application_name("evenkeel source").disable_statement_logging())
}

impl Client for PgPool {
    fn check(server: &Server) -> Result<()> {
        options(server).map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(CONNECT_WITHIN);
        pool.connect_with(options(server)?).await.context("cannot reach Postgres")
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        // Class 28 is a login that was refused.
        let is_refusal = |code: &str| code.starts_with("28");
        match error.downcast_ref() {
            Some(sqlx::Error::Database(error)) => error.code().is_some_and(|code| is_refusal(&code)),
            Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
            _ => false,
        }
    }
}

struct QueryReader {
    metric: Name,
    begin: String,
    select: String,
}

impl Reader for QueryReader {
    type Entry = Query;
    type Client = PgPool;
    const EVERY: Span = Span::seconds(10);
    const TIMEOUT: Span = Span::seconds(10);

    fn topic(query: &Query) -> String {
        format!("the SQL for {}.{}", query.target, query.metric)
    }

    fn new(query: &Query, common: &mut Common, _: &mut Draft<'_>) -> Result<Self> {
        // The server ends the query a little before it is given up here, so none is left running.
        let limit = common.timeout.unwrap_or(Self::TIMEOUT).micros() / 1000 * 9 / 10;
        // SET LOCAL suits a pooler, which would pass a setting of the session on to others.
        let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", limit.max(1));
        // As a subquery it is one SELECT, of at most one row and one column, of any numeric type.
        let select = format!("SELECT ({}\n)::float8", query.query.trim_end().trim_end_matches(';'));
        Ok(Self { metric: query.metric.clone(), begin, select })
    }

    async fn read(&mut self, pool: &PgPool) -> Result<Vec<Reading>> {
        let mut transaction = pool.begin_with(AssertSqlSafe(self.begin.clone())).await?;
        let select = sqlx::query_scalar(AssertSqlSafe(self.select.clone())).persistent(false);
        let value: Option<f64> = select.fetch_one(&mut *transaction).await?;
        transaction.rollback().await?;
        let value = value.ok_or_else(|| anyhow!("the query gave NULL or no row, so nothing is published"))?;
        Ok(vec![Reading::new(&self.metric, &Text::default(), value, now())])
    }
}
