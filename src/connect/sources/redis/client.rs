//! Reaching Redis or Valkey: one server, the master that sentinels name, or a cluster.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClientBuilder;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, ClientTlsConfig, Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo,
    RedisError, RedisResult, TlsCertificates, TlsMode,
};

use crate::connect::access::{Access, reveal};
use crate::connect::link::Link;
use crate::connect::sources::reader::{Client, Server};

/// Every command here takes constant time, so a server that is slower than this is down.
const TIMEOUT: Duration = Duration::from_secs(5);
const SENTINEL_PORT: u16 = 26379;
const FORM: &str = "the address must be like redis://host:6379/0, redis+cluster://a:6379,b:6379 \
                    or redis+sentinel://a:26379,b:26379/master/0";

enum Topology {
    Single,
    Cluster,
    Sentinel { master: String },
}

struct Address {
    topology: Topology,
    /// With the login and database of the data. There is at least one.
    nodes: Vec<ConnectionInfo>,
    tls: Option<TlsMode>,
    certificates: Option<TlsCertificates>,
}

impl Address {
    fn new(server: &Server) -> Result<Self> {
        let (url, access) = (server.url()?, &server.access);
        let (scheme, rest) = url.split_once("://").unwrap_or(("redis", &url));
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (topology, database) = match (kind, path.split_once('/').unwrap_or((path, ""))) {
            ("", _) if !hosts.contains(',') => (Topology::Single, path),
            ("cluster", _) => (Topology::Cluster, path),
            ("sentinel", (master, database)) if !master.is_empty() => {
                (Topology::Sentinel { master: master.into() }, database)
            }
            _ => bail!(FORM),
        };
        ensure!(matches!(scheme, "redis" | "rediss" | "valkey" | "valkeys"), FORM);
        let mode = if access.insecure { TlsMode::Insecure } else { TlsMode::Secure };
        let tls = (matches!(scheme, "rediss" | "valkeys") || access.wants_tls()?).then_some(mode);
        let (scheme, fragment) = match tls {
            None => ("redis", ""),
            Some(TlsMode::Insecure) => ("rediss", "#insecure"),
            Some(_) => ("rediss", ""),
        };
        let node = |host: &str| {
            let needs_port = matches!(topology, Topology::Sentinel { .. }) && !host.contains(':');
            let port = if needs_port { format!(":{SENTINEL_PORT}") } else { String::new() };
            let url = format!("{scheme}://{login}{}{port}/{database}{fragment}", host.trim());
            with_login(url.into_connection_info().ok().context(FORM)?, access)
        };
        let nodes = hosts.split(',').map(node).try_collect()?;
        let client_tls =
            access.identity()?.map(|own| ClientTlsConfig { client_cert: own.cert, client_key: own.key });
        let certificates = Some(TlsCertificates { client_tls, root_cert: access.authorities()? })
            .filter(|given| given.client_tls.is_some() || given.root_cert.is_some());
        Ok(Self { topology, nodes, tls, certificates })
    }

    fn single(&self) -> Result<redis::Client> {
        Ok(match self.certificates.clone() {
            Some(certificates) => redis::Client::build_with_tls(self.nodes[0].clone(), certificates)?,
            None => redis::Client::open(self.nodes[0].clone())?,
        })
    }

    async fn master(&self, name: &str, access: &Access) -> Result<redis::Client> {
        let (sentinels, data) =
            (self.nodes.iter().map(|node| node.addr().clone()), self.nodes[0].redis_settings());
        let mut builder = SentinelClientBuilder::new(sentinels, name, SentinelServerType::Master)?
            .set_client_to_redis_db(data.db());
        if let Some(username) = data.username() {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = data.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(username) = reveal(&access.sentinel_username)? {
            builder = builder.set_client_to_sentinel_username(username);
        }
        if let Some(password) = reveal(&access.sentinel_password)? {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(mode) = self.tls {
            builder = builder.set_client_to_redis_tls_mode(mode).set_client_to_sentinel_tls_mode(mode);
        }
        if let Some(certificates) = &self.certificates {
            builder = builder
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates.clone());
        }
        Ok(builder.build()?.async_get_client().await?)
    }

    async fn cluster(&self) -> Result<ClusterConnection> {
        let mut builder = ClusterClientBuilder::new(self.nodes.clone())
            .connection_timeout(TIMEOUT)
            .response_timeout(TIMEOUT);
        if let Some(certificates) = self.certificates.clone() {
            builder = builder.certs(certificates);
        }
        if let Some(mode) = self.tls {
            builder = builder.tls(mode);
        }
        Ok(builder.build()?.get_async_connection().await?)
    }
}

fn with_login(node: ConnectionInfo, access: &Access) -> Result<ConnectionInfo> {
    let mut settings = node.redis_settings().clone();
    // A chart often passes an empty password for a server that has none.
    if let Some(username) = reveal(&access.username)?.filter(|text| !text.is_empty()) {
        settings = settings.set_username(username);
    }
    if let Some(password) = access.password()?.filter(|text| !text.is_empty()) {
        settings = settings.set_password(password);
    }
    Ok(node.set_redis_settings(settings))
}

#[derive(Clone)]
pub(super) enum Redis {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Redis {
    pub(crate) async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        match self.clone() {
            Self::Single(mut connection) => command.query_async(&mut connection).await,
            Self::Cluster(mut connection) => command.query_async(&mut connection).await,
        }
    }
}

impl Client for Redis {
    fn check(server: &Server) -> Result<()> {
        Address::new(server).and(reveal(&server.access.sentinel_password)).map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        crate::connect::http::install_crypto();
        let address = Address::new(server)?;
        let client = match &address.topology {
            Topology::Single => address.single()?,
            Topology::Sentinel { master } => address.master(master, &server.access).await?,
            Topology::Cluster => return Ok(Self::Cluster(address.cluster().await?)),
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connection = client.get_multiplexed_async_connection_with_config(&config).await;
        Ok(Self::Single(connection.context("cannot reach Redis")?))
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        error.downcast_ref::<RedisError>().is_some_and(|error| {
            error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("NOAUTH")
        })
    }
}
