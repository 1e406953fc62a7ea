//! What the commands that talk to servers share: a runtime, logs and signals.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// These write secrets into their logs: the handshake, the lines of `.pgpass` and of a kubeconfig.
/// The Kubernetes client also repeats every failure, which the connector reports once, as do the
/// clients of Kafka, Redis and AWS.
const SILENCED: &str = "krafka=off,redis=off,reqsign=off,async_nats=off,sqlx_postgres::options=off,kube_client=off,kube_runtime=off";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct Logging {
    /// How to write logs to standard error; RUST_LOG sets the level
    #[arg(long, env = "EVENKEEL_LOG_FORMAT", default_value = "text", value_name = "FORMAT", global = true)]
    log_format: LogFormat,
}

impl Logging {
    pub(crate) fn start(self) {
        let levels = std::env::var("RUST_LOG").unwrap_or_else(|_| "warn,evenkeel=info".into());
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(format!("{levels},{SILENCED}")))
            .with_target(false)
            .with_writer(io::stderr);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().flatten_event(true).init(),
        }
    }
}

pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // Dropping it would wait for work that nobody wants any more.
    runtime.shutdown_background();
    result
}

/// A token that SIGTERM or Ctrl-C cancels. Call it inside the runtime.
pub(crate) fn shutdown_on_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => cancel.cancel(),
            _ = interrupt.recv() => cancel.cancel(),
        }
    });
    Ok(token)
}
