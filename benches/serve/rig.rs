//! The servers under measurement, and ways to watch them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use evenkeel::bus::{self, Bus, StreamSettings};
use evenkeel::dev::{Launch, Server, free_port, start_nats, start_postgres};
use evenkeel::store;
use nix::sys::signal::Signal;
use sqlx::{AssertSqlSafe, PgPool};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::workload::Event;

const PATIENCE: Duration = Duration::from_secs(900);

pub struct Rig {
    pub db: PgPool,
    pub bus: Bus,
    pub postgres: Server,
    pub nats: Server,
    folder: TempDir,
}

impl Rig {
    pub async fn start() -> Result<Self> {
        Self::with_nats_config("").await
    }

    pub async fn with_nats_config(config: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("evenkeel-bench-")?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let postgres = start_postgres(folder.path(), &["shared_buffers=512MB", "max_wal_size=4GB"])?;
        let nats = start_nats(folder.path(), config)?;
        let cluster = "default".parse().map_err(anyhow::Error::msg)?;
        store::Settings::new(postgres.url()).connect_and_migrate(&cluster).await?;
        let bus = bus::Settings::new(nats.url(), cluster).connect().await?;
        bus.ensure_streams(&StreamSettings::default()).await?;
        Ok(Self { db: PgPool::connect(postgres.url()).await?, bus, postgres, nats, folder })
    }

    pub fn evenkeel(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        command.args(args).env("DATABASE_URL", self.postgres.url()).env("NATS_URL", self.nats.url());
        command
    }

    /// Starts `serve`, and waits until `path` answers 200.
    pub async fn serve(&self, path: &str) -> Result<Server> {
        let port = free_port()?;
        let command = self.evenkeel(&["serve", "--http", &format!("127.0.0.1:{port}")]);
        let log = self.folder.path().join(format!("serve-{port}.log"));
        let launch = Launch { command, log, ready: "", stop: Signal::SIGTERM, port, url: String::new() };
        let serve = Server::launch(launch)?;
        until_ok(&serve, path).await?;
        Ok(serve)
    }

    /// Plain publishes, with one acknowledgement for each run of them so that none is dropped.
    pub async fn publish(&self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let mut events = events.into_iter().peekable();
        let mut unacknowledged = 0;
        while let Some((subject, payload)) = events.next() {
            unacknowledged += 100 + payload.len();
            if unacknowledged > 500_000 || events.peek().is_none() {
                self.bus.publish(&subject, payload).await?;
                unacknowledged = 0;
            } else {
                self.bus.client.publish(self.bus.cluster.subject(&subject), payload.into()).await?;
            }
        }
        Ok(())
    }

    /// Waits until all that the stream has now is committed, and its commands are published.
    pub async fn until_committed(&self) -> Result<()> {
        let last = self.bus.event_stream().await?.last;
        let reached = format!("SELECT count(*) FROM evenkeel.clusters WHERE sequence >= {last}");
        let start = Instant::now();
        while self.number(&reached).await? == 0.0 {
            ensure!(start.elapsed() < PATIENCE, "the writer did not catch up");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn number(&self, sql: &str) -> Result<f64> {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT ({sql})::float8")));
        query.fetch_one(&self.db).await.context(sql.to_owned())
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.db).await.context(sql.to_owned()).map(drop)
    }

    /// CPU seconds so far, of `serve`, Postgres and NATS.
    pub fn cpu(&self, serve: &Server) -> Result<[f64; 3]> {
        let [serve, postgres, nats] = [serve, &self.postgres, &self.nats].map(cpu);
        Ok([serve?, postgres?, nats?])
    }
}

pub async fn until_ok(serve: &Server, path: &str) -> Result<()> {
    let ask = async || -> std::io::Result<bool> {
        let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", serve.port())).await?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut status = [0; 12];
        socket.read_exact(&mut status).await?;
        Ok(status.ends_with(b"200"))
    };
    let start = Instant::now();
    while !ask().await.unwrap_or(false) {
        ensure!(start.elapsed() < PATIENCE, "serve never answered {path}:\n{}", serve.log());
        tokio::time::sleep((start.elapsed() / 50).clamp(Duration::from_millis(2), Duration::from_millis(50)))
            .await;
    }
    Ok(())
}

/// With its children, living and ended.
pub fn cpu(server: &Server) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let pid = server.pid().context("it is not running")?.to_string();
    let stats = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok());
    let ticks = stats.filter_map(|stat| {
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let is_family = stat.split(' ').next()? == pid || fields[1] == pid;
        is_family.then(|| fields[11..15].iter().filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>())
    });
    Ok(ticks.sum::<f64>() / TICKS_PER_SECOND)
}

/// `VmRSS` (now) or `VmHWM` (the peak), in MiB.
pub fn memory(pid: Option<u32>, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.context("it is not running")?))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
    Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
}

pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}
