//! One test's own Postgres and NATS, with clients for both.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use async_nats::jetstream;
use evenkeel::bus;
use evenkeel::dev::{Launch, Server, free_port, start_nats, start_postgres, temporary_folder};
use itertools::Itertools;
use nix::sys::signal::Signal;
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, Decode, PgPool, Postgres, Type};
use tempfile::TempDir;

use super::{PATIENCE, Ran, evenkeel, run, until};

pub struct Stack {
    pub db: PgPool,
    pub client: async_nats::Client,
    pub postgres: Server,
    pub nats: Server,
    // Last, so that it is removed after the servers have stopped.
    folder: TempDir,
}

impl Stack {
    pub async fn start() -> Self {
        Self::with_nats_config("").await
    }

    pub async fn with_nats_config(config: &str) -> Self {
        let folder = temporary_folder().unwrap();
        // No test cuts the power, and the kernel keeps what a killed process wrote.
        let postgres = start_postgres(folder.path(), &["fsync=off"]).unwrap();
        let nats = start_nats(folder.path(), config).unwrap();
        let db = PgPoolOptions::new().max_connections(4).connect_lazy(postgres.url()).unwrap();
        let client = async_nats::connect(nats.url()).await.unwrap();
        Self { db, client, postgres, nats, folder }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The binary, pointed at these servers.
    pub fn evenkeel(&self) -> Command {
        let mut command = evenkeel();
        command.env("DATABASE_URL", self.postgres.url()).env("NATS_URL", self.nats.url());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        run(self.evenkeel().args(args))
    }

    /// Starts `evenkeel serve` and waits until it is the writer. Its URL is that of its HTTP server.
    pub async fn serve(&self, args: &[&str]) -> Server {
        let server = self.spawn(self.evenkeel().arg("serve").args(args));
        until_ok(&server, "/leaderz").await;
        server
    }

    /// Starts a copy of `command` with `--http` on a free port, and does not wait for it.
    pub fn spawn(&self, command: &Command) -> Server {
        let port = free_port().unwrap();
        let mut copy = Command::new(command.get_program());
        copy.args(command.get_args()).args(["--http", &format!("127.0.0.1:{port}")]);
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => copy.env(name, value),
                None => copy.env_remove(name),
            };
        }
        let log = self.folder().join(format!("evenkeel-{port}.log"));
        let url = format!("http://127.0.0.1:{port}");
        Server::launch(Launch { command: copy, log, ready: "", stop: Signal::SIGTERM, port, url }).unwrap()
    }

    /// Publishes to `evenkeel.default.<subject>`, and waits for JetStream's acknowledgement.
    pub async fn publish(&self, subject: &str, payload: impl ToString) {
        let stream = jetstream::new(self.client.clone());
        let sent = stream.publish(format!("evenkeel.default.{subject}"), payload.to_string().into());
        sent.await.unwrap().await.unwrap();
    }

    /// A new connection for the cluster `default`.
    pub async fn bus(&self) -> bus::Bus {
        bus::Settings::new(self.nats.url(), "default".parse().unwrap()).connect().await.unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.db).await;
        done.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// The one value that a query gives.
    pub async fn scalar<T>(&self, sql: &str) -> T
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        let value = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&self.db).await;
        value.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// Waits until a query gives `true`. No row, NULL and a lost connection all count as not yet.
    pub async fn until_sql(&self, sql: &str) {
        until(sql, async || {
            match sqlx::query_scalar::<_, Option<bool>>(AssertSqlSafe(sql)).fetch_one(&self.db).await {
                Ok(holds) => holds == Some(true),
                Err(sqlx::Error::Database(error))
                    if error.code().is_some_and(|code| code.starts_with("42")) =>
                {
                    panic!("{sql}: {error}")
                }
                Err(_) => false,
            }
        })
        .await;
    }
}

impl Drop for Stack {
    /// A failing test shows the end of each log.
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        let paths = fs::read_dir(self.folder()).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "log")) {
            let log = fs::read_to_string(&path).unwrap_or_default();
            eprintln!("--- {}\n{}", path.display(), log.lines().tail(20).join("\n"));
        }
    }
}

/// For plain HTTP on loopback.
pub fn client() -> reqwest::Client {
    #[expect(deprecated, reason = "ring is the one provider that is built, and this is plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}

/// The status and body of a GET, or nothing if no answer came.
pub async fn get(url: &str) -> Option<(u16, String)> {
    let response = client().get(url).timeout(Duration::from_secs(30)).send().await.ok()?;
    Some((response.status().as_u16(), response.text().await.ok()?))
}

/// Waits until `path` answers 200.
pub async fn until_ok(server: &Server, path: &str) {
    let url = format!("{}{path}", server.url());
    until(&url, async || get(&url).await.is_some_and(|(status, _)| status == 200)).await;
}
