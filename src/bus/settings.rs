//! The NATS flags that every command shares, and connecting with them. No secret leaves here.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr, jetstream};
use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::{Bus, Cluster};
use crate::BadInput;

/// With two pings allowed to go unanswered, a frozen server is left after about three of these.
const PING_EVERY: Duration = Duration::from_secs(2);
const LONGEST_RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// `--cluster` alone, for commands that need only Postgres.
#[derive(Clone, Debug, clap::Args)]
pub struct ClusterArg {
    /// The cluster: one writer, one log and one pair of streams
    #[arg(long = "cluster", id = "cluster", env = "EVENKEEL_CLUSTER", default_value = "default")]
    #[arg(value_name = "NAME", global = true)]
    pub name: Cluster,
}

#[derive(Clone, clap::Args)]
#[group(id = "nats")]
pub struct Settings {
    #[command(flatten)]
    pub cluster: ClusterArg,
    /// NATS servers, separated by commas; tls:// requires TLS
    #[arg(long, env = "NATS_URL", default_value = "nats://127.0.0.1:4222", value_name = "URL")]
    #[arg(hide_env_values = true, global = true, help_heading = "NATS")]
    pub nats_url: String,
    /// A credentials file (JWT and seed)
    #[arg(long, env = "NATS_CREDS", value_name = "FILE", global = true, help_heading = "NATS")]
    #[arg(hide_env_values = true)]
    pub nats_creds: Option<PathBuf>,
    /// A file with an NKey seed
    #[arg(long, env = "NATS_NKEY", value_name = "FILE", global = true, help_heading = "NATS")]
    #[arg(hide_env_values = true)]
    pub nats_nkey: Option<PathBuf>,
    /// A user name
    #[arg(long, env = "NATS_USER", value_name = "USER", global = true, help_heading = "NATS")]
    #[arg(hide_env_values = true)]
    pub nats_user: Option<String>,
    /// The user's password; prefer the variable, since flags show in `ps`
    #[arg(long, env = "NATS_PASSWORD", value_name = "PASSWORD", global = true, help_heading = "NATS")]
    #[arg(hide_env_values = true)]
    pub nats_password: Option<String>,
    /// A token; prefer the variable, since flags show in `ps`
    #[arg(long, env = "NATS_TOKEN", value_name = "TOKEN", global = true, help_heading = "NATS")]
    #[arg(hide_env_values = true)]
    pub nats_token: Option<String>,
    /// Certificates to trust, in PEM; requires TLS
    #[arg(long, env = "NATS_CA", value_name = "FILE", global = true, help_heading = "NATS")]
    pub nats_ca: Option<PathBuf>,
    /// A client certificate, in PEM; requires TLS
    #[arg(long, env = "NATS_CERT", value_name = "FILE", global = true, help_heading = "NATS")]
    #[arg(requires = "nats_key")]
    pub nats_cert: Option<PathBuf>,
    /// The client certificate's key, in PEM
    #[arg(long, env = "NATS_KEY", value_name = "FILE", global = true, help_heading = "NATS")]
    #[arg(requires = "nats_cert")]
    pub nats_key: Option<PathBuf>,
    /// Where replies come, for a user who may subscribe only to an inbox of its own
    #[arg(long, env = "NATS_INBOX_PREFIX", value_name = "SUBJECT", global = true, help_heading = "NATS")]
    pub nats_inbox_prefix: Option<String>,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

impl Settings {
    /// For programs that have no flags to read.
    pub fn new(url: impl Into<String>, cluster: Cluster) -> Self {
        Self {
            cluster: ClusterArg { name: cluster },
            nats_url: url.into(),
            nats_creds: None,
            nats_nkey: None,
            nats_user: None,
            nats_password: None,
            nats_token: None,
            nats_ca: None,
            nats_cert: None,
            nats_key: None,
            nats_inbox_prefix: None,
        }
    }

    /// Fails at once, with one line, if no server can be reached. After that it reconnects for ever.
    pub async fn connect(&self) -> anyhow::Result<Bus> {
        let mut options = ConnectOptions::new()
            .name("evenkeel")
            .ping_interval(PING_EVERY)
            .event_callback(|event| async move {
                if let Event::ServerError(error) = event {
                    tracing::warn!("NATS says: {error}");
                }
            })
            .reconnect_delay_callback(|attempts| {
                (Duration::from_millis(50) * attempts.min(100) as u32).min(LONGEST_RECONNECT_DELAY)
            });
        let mut servers = Vec::new();
        for text in self.nats_url.split(',') {
            let unusable = || BadInput("NATS_URL is not a URL such as nats://127.0.0.1:4222".into());
            let mut url = text.trim().parse::<ServerAddr>().map_err(|_| unusable())?.into_inner();
            // The client does not log in with what a URL holds.
            let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
            options = match (url.username(), url.password()) {
                ("", None) => options,
                (token, None) => options.token(decoded(token)),
                (user, Some(password)) => options.user_and_password(decoded(user), decoded(password)),
            };
            url.set_username("").and(url.set_password(None)).map_err(|()| unusable())?;
            // An unescaped / ? or # in a password would make a host of the rest.
            if url.as_str().contains('@') {
                return Err(unusable().into());
            }
            servers.push(ServerAddr::from_url(url)?);
        }
        let address = servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).join(",");
        let client = self.secure(options).await?.connect(servers).await.map_err(|error| {
            let advice = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    "set NATS_CREDS, NATS_TOKEN, or NATS_USER and NATS_PASSWORD"
                }
                ConnectErrorKind::Tls => "check NATS_CA, NATS_CERT and NATS_KEY",
                _ => "start it with `nats-server -js`, or set NATS_URL",
            };
            anyhow!("cannot reach NATS at {address} ({error}): {advice}")
        })?;
        let jetstream = jetstream::new(client.clone());
        Ok(Bus { client, jetstream, cluster: self.cluster.name.clone(), address })
    }

    async fn secure(&self, mut options: ConnectOptions) -> anyhow::Result<ConnectOptions> {
        if let Some(file) = &self.nats_creds {
            let text = tokio::fs::read_to_string(file).await.context("cannot read the file in NATS_CREDS")?;
            options = options.credentials(&text).context("the file in NATS_CREDS holds no credentials")?;
        }
        if let Some(file) = &self.nats_nkey {
            let seed = tokio::fs::read_to_string(file).await.context("cannot read the file in NATS_NKEY")?;
            options = options.nkey(seed.trim().into());
        }
        if let Some(user) = &self.nats_user {
            options = options.user_and_password(user.clone(), self.nats_password.clone().unwrap_or_default());
        }
        if let Some(token) = &self.nats_token {
            options = options.token(token.clone());
        }
        if let Some(file) = &self.nats_ca {
            options = options.add_root_certificates(file.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = self.nats_cert.clone().zip(self.nats_key.clone()) {
            options = options.add_client_certificate(certificate, key).require_tls(true);
        }
        if let Some(prefix) = &self.nats_inbox_prefix {
            options = options.custom_inbox_prefix(prefix);
        }
        Ok(options)
    }
}
