//! Nomad's HTTP API, reached as the usual `NOMAD_*` variables say.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use crate::connect::http::{Access, Endpoint, Refused, TIMEOUT, client};

/// Well below the 100 connections that Nomad allows one client.
const AT_ONCE: usize = 16;

pub(crate) struct Api {
    server: Endpoint,
    region: Option<String>,
    /// For targets that name none.
    pub namespace: String,
    turns: Semaphore,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn is_status(error: &anyhow::Error, wanted: StatusCode) -> bool {
    error.downcast_ref().is_some_and(|Refused { status, .. }| *status == wanted)
}

impl Api {
    pub(crate) fn from_environment() -> Result<Self> {
        let address = variable("NOMAD_ADDR").unwrap_or_else(|| "http://127.0.0.1:4646".into());
        let mut url = Url::parse(&address).context("NOMAD_ADDR is not a URL")?;
        // Nomad sends a heartbeat on the event stream every 30 seconds.
        let mut builder = client().read_timeout(TIMEOUT * 3);
        if url.scheme() == "unix" {
            builder = builder.unix_socket(PathBuf::from(url.path()));
            url = Url::parse("http://localhost")?;
        }
        if let Some(name) = variable("NOMAD_TLS_SERVER_NAME").filter(|_| url.scheme() == "https") {
            // The client checks the certificate against the URL's host, so that host is made to lead here.
            let addresses: Vec<SocketAddr> =
                url.socket_addrs(|| None).context("cannot resolve NOMAD_ADDR")?;
            builder = builder.resolve_to_addrs(&name, &addresses).no_proxy();
            url.set_host(Some(&name)).context("NOMAD_TLS_SERVER_NAME is not a host name")?;
        }
        if let Some(login) = variable("NOMAD_HTTP_AUTH") {
            let (username, password) = login.split_once(':').unwrap_or((&login, ""));
            let _ = (url.set_username(username), url.set_password(Some(password)));
        }
        let skips = variable("NOMAD_SKIP_VERIFY")
            .is_some_and(|flag| matches!(&*flag.to_lowercase(), "1" | "t" | "true"));
        let access = Access {
            headers_env: variable("NOMAD_TOKEN")
                .map(|_| ("X-Nomad-Token".into(), "NOMAD_TOKEN".into()))
                .into_iter()
                .collect(),
            ca_file: variable("NOMAD_CACERT").or(variable("NOMAD_CAPATH")).map(PathBuf::from),
            cert_file: variable("NOMAD_CLIENT_CERT").map(PathBuf::from),
            key_file: variable("NOMAD_CLIENT_KEY").map(PathBuf::from),
            ..Access::default()
        };
        Ok(Self {
            server: Endpoint::with(builder.tls_danger_accept_invalid_certs(skips), url.as_str(), &access)?,
            region: variable("NOMAD_REGION"),
            namespace: variable("NOMAD_NAMESPACE")
                .filter(|name| name != "*")
                .unwrap_or_else(|| "default".into()),
            turns: Semaphore::new(AT_ONCE),
        })
    }

    fn request(&self, method: Method, namespace: &str, path: &[&str]) -> RequestBuilder {
        let request = self.server.request(method, &[&["v1"], path].concat());
        request.query(&[("namespace", Some(namespace)), ("region", self.region.as_deref())])
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, namespace: &str, path: &[&str]) -> Result<T> {
        let _turn = self.turns.acquire().await?;
        self.server.json(self.request(Method::GET, namespace, path)).await
    }

    /// `None` where there is no such thing.
    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        namespace: &str,
        path: &[&str],
    ) -> Result<Option<T>> {
        match self.get(namespace, path).await {
            Err(error) if is_status(&error, StatusCode::NOT_FOUND) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn post(&self, namespace: &str, path: &[&str], body: &Value) -> Result<()> {
        let _turn = self.turns.acquire().await?;
        self.server.json::<Value>(self.request(Method::POST, namespace, path).json(body)).await.map(drop)
    }

    pub(crate) async fn events(&self, namespace: &str, topics: &[&str]) -> Result<Response> {
        let topics: Vec<_> = topics.iter().map(|topic| ("topic", topic)).collect();
        let request = self.request(Method::GET, namespace, &["event", "stream"]).query(&topics);
        // A token's rights are checked again each time that the stream is opened.
        self.server.send(request.timeout(TIMEOUT * 2880)).await
    }
}
