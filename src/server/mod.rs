//! `serve`: the shell around the core. A process follows the log as a standby, leads for a term
//! once it has the lease, and goes back to following after any failure.

mod clock;
mod http;
mod intake;
mod outbox;
mod planning;
mod requests;
#[cfg(test)]
mod simulation;
mod standby;
mod strays;
mod term;
mod throttle;
mod upkeep;
mod vitals;
mod watchdog;
mod writer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use async_nats::connection::State;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::standby::Follower;
pub(crate) use self::vitals::{Role, Vitals};
use crate::bus::{self, Bus, StreamSettings, Unavailable};
use crate::core::time::Span;
use crate::store::{self, Store};

/// Between failed terms. It stays short, since nothing is decided meanwhile.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();
/// After a term this long, the next failure is a new one and the backoff starts again.
const HEALTHY_TERM: Duration = Duration::from_secs(30);
/// For a small statement. A connection that was cut without a word would otherwise wait for ever.
const POSTGRES_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
#[group(id = "serve")]
pub(crate) struct Options {
    /// Where to serve the dashboard, /readyz, /leaderz and /metrics
    #[arg(long, env = "EVENKEEL_HTTP", default_value = "127.0.0.1:7480", value_name = "ADDR")]
    #[arg(value_parser = socket_address)]
    pub http: SocketAddr,
    /// Drop metric samples older than this, such as 30d [default: keep everything]
    #[arg(long, env = "EVENKEEL_KEEP_METRICS", value_name = "DURATION")]
    pub keep_metrics: Option<Span>,
    /// How often to pack the log's samples into chunks; other events wait four times as long
    #[arg(long, env = "EVENKEEL_COMPACT_EVERY", default_value = "10m", value_name = "DURATION")]
    pub compact_every: Span,
    /// The room that the log may take, such as 200GB; status and /metrics count the days until it is full
    #[arg(long, env = "EVENKEEL_LOG_BUDGET", value_name = "SIZE")]
    pub log_budget: Option<bytesize::ByteSize>,
    #[command(flatten)]
    pub postgres: store::Settings,
    #[command(flatten)]
    pub nats: bus::Settings,
    #[command(flatten)]
    pub streams: StreamSettings,
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|mut all| all.next());
    found.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:7480".into())
}

/// What the parts of a running server share. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Server(Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    pub store: Store,
    pub bus: Bus,
    pub vitals: Vitals,
    /// The host and process, as the lease shows them.
    name: String,
}

impl std::ops::Deref for Server {
    type Target = Shared;
    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// Serves until `shutdown`. It fails only at the start: later outages are ridden out.
/// `pages` gives what it answers over HTTP beside the probes.
pub(crate) async fn serve(
    options: Options,
    pages: impl FnOnce(&Server) -> axum::Router,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let Some(server) = shutdown.run_until_cancelled(Server::connect(options)).await.transpose()? else {
        return Ok(());
    };
    let address = server.options.http;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot listen on {address} ({error}): choose another address with --http")
    })?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let mut tasks = JoinSet::new();
    tasks.spawn(axum::serve(listener, http::probes(&server).merge(pages(&server))).into_future());
    tasks.spawn(requests::answer(server.clone()));

    // The core gets a thread of its own, so that a long decision holds up no lease and no probe.
    let (runtime, stop) = (tokio::runtime::Handle::current(), shutdown.child_token());
    let _stop_if_dropped = stop.clone().drop_guard();
    let (tending, handle) =
        (stop.clone().run_until_cancelled_owned(upkeep::tend_log(server.clone())), runtime.clone());
    tokio::task::spawn_blocking(move || handle.block_on(tending));
    tokio::task::spawn_blocking(move || runtime.block_on(server.run(&stop)))
        .await
        .context("the writer crashed")
}

impl Server {
    async fn connect(options: Options) -> anyhow::Result<Self> {
        let store = options.postgres.connect_and_migrate(&options.nats.cluster.name).await?;
        let bus = options.nats.connect().await?;
        // Settings that cannot work stop it here. An election does not: each term tries again.
        bus.ensure_streams(&options.streams)
            .await
            .or_else(|error| error.downcast::<Unavailable>().map(drop))?;
        let name = format!("{}:{}", nix::sys::utsname::uname()?.nodename().display(), std::process::id());
        Ok(Self(Arc::new(Shared { options, store, bus, vitals: Vitals::default(), name })))
    }

    pub(crate) fn role(&self) -> Role {
        match self.bus.client.connection_state() {
            State::Connected => self.vitals.role(),
            _ => Role::Unready(format!("cannot reach NATS at {}", self.bus.address)),
        }
    }

    async fn run(&self, shutdown: &CancellationToken) {
        let (mut follower, mut delays) = (Follower::default(), RETRY.build());
        while let Some(turn) = shutdown.run_until_cancelled(follower.wait_for_turn(self)).await {
            let began = Instant::now();
            let ended = match turn {
                Ok(turn) => term::lead(self, &mut follower, turn, shutdown).await,
                Err(error) => Err(error),
            };
            if let Err(error) = ended {
                self.report(&error);
                if began.elapsed() > HEALTHY_TERM {
                    delays = RETRY.build();
                }
                shutdown.run_until_cancelled(tokio::time::sleep(delays.next().unwrap_or_default())).await;
            }
        }
        tracing::info!("stopped");
    }

    /// Shows a failure in `/readyz`, and logs it unless it is the same as the last.
    fn report(&self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        if self.vitals.set_role(Role::Unready(why.clone())) {
            tracing::warn!("{why}");
        }
    }
}

async fn from_postgres<T>(answer: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(POSTGRES_TIMEOUT, answer).await.context("Postgres does not answer")?;
    answer.map_err(store::plainly)
}
