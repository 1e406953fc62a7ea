//! An HTTP server that a connector's settings name. No error shows its path or its credentials.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

pub const TIMEOUT: Duration = Duration::from_secs(30);
/// Bytes in a reply: room for the allocations of a very large job.
const REPLY_BYTES: usize = 256 << 20;

/// How to be let in. Secrets are named here, and kept in the environment or in files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Access {
    pub token_env: Option<String>,
    /// Read for each request, so that it may be rotated.
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password_env: Option<String>,
    /// Headers, each with the variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// A file of PEM certificates, or a folder of such files, to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// A reply that was not a success.
#[derive(Debug, thiserror::Error)]
#[error("{status}: {text}")]
pub struct Refused {
    pub status: StatusCode,
    pub text: String,
}

pub fn client() -> ClientBuilder {
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    // It fails only where one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
}

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    base: Url,
    login: Option<(String, String)>,
    token: Option<String>,
    token_file: Option<PathBuf>,
    headers: Vec<(String, String)>,
}

impl Endpoint {
    pub fn new(address: &str, access: &Access) -> Result<Self> {
        Self::with(client(), address, access)
    }

    pub fn with(builder: ClientBuilder, address: &str, access: &Access) -> Result<Self> {
        let mut base = Url::parse(address.trim()).context("the address is not a URL")?;
        ensure!(
            matches!(base.scheme(), "http" | "https"),
            "the address must be that of an HTTP API, and start with http:// or https://"
        );
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username =
            access.username.clone().or_else(|| Some(decode(base.username())).filter(|name| !name.is_empty()));
        let password =
            access.password_env.as_deref().map(variable).transpose()?.or(base.password().map(decode));
        // These fail only for a URL with no host.
        let _ = (base.set_username(""), base.set_password(None));

        // A redirect could carry the credentials to a server that the settings do not name.
        let mut builder = builder.redirect(reqwest::redirect::Policy::none()).connect_timeout(TIMEOUT / 3);
        if let Some(path) = &access.ca_file {
            let trusted = Certificate::from_pem_bundle(&read_all(path)?)?;
            ensure!(!trusted.is_empty(), "{} holds no PEM certificate", path.display());
            builder = builder.tls_certs_only(trusted);
        } else if base.scheme() == "http" {
            // The system's certificates are not needed, and a small image may have none.
            builder = builder.tls_certs_only([]);
        }
        match (&access.cert_file, &access.key_file) {
            (Some(cert), Some(key)) => {
                builder = builder.identity(Identity::from_pem(&[read_all(cert)?, read_all(key)?].concat())?)
            }
            (None, None) => {}
            _ => bail!("a client certificate and its key go together"),
        }
        let headers = access.headers_env.iter().map(|(header, name)| Ok((header.clone(), variable(name)?)));
        Ok(Self {
            client: builder.build()?,
            base,
            login: username.map(|username| (username, password.unwrap_or_default())),
            token: access.token_env.as_deref().map(variable).transpose()?,
            token_file: access.token_file.clone(),
            headers: headers.collect::<Result<_>>()?,
        })
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// A request below the address. Each of `path` stays one segment, whatever it holds.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Some(mut segments) = url.path_segments_mut().ok().filter(|_| !path.is_empty()) {
            segments.pop_if_empty().extend(path);
        }
        self.client.request(method, url).timeout(TIMEOUT)
    }

    /// Fails with [`Refused`] unless the reply is a success.
    pub async fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        let from_file = self.token_file.as_deref().map(read_all).transpose()?;
        let token =
            from_file.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()).or(self.token.clone());
        if let Some((username, password)) = &self.login {
            request = request.basic_auth(username, Some(password));
        }
        if let Some(token) = &token {
            request = request.bearer_auth(token);
        }
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let response =
            request.send().await.map_err(reqwest::Error::without_url).with_context(|| self.origin())?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // Some servers repeat the request in their refusal.
        let secrets = self.headers.iter().chain(&self.login).map(|(_, secret)| secret).chain(&token);
        let address = [self.base.path().trim_end_matches('/'), self.base.query().unwrap_or_default()];
        let text = String::from_utf8_lossy(&body(response).await?).trim().to_owned();
        let text = secrets
            .map(String::as_str)
            .chain(address)
            .filter(|secret| !secret.is_empty())
            .fold(text, |text, secret| text.replace(secret, "***"));
        Err(Refused { status, text }.into())
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let bytes = body(self.send(request).await?).await?;
        serde_json::from_slice(&bytes).with_context(|| format!("{} gave an unexpected reply", self.origin()))
    }
}

async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(
            bytes.len() + chunk.len() <= REPLY_BYTES,
            "the reply is over the limit of {} MiB",
            REPLY_BYTES >> 20
        );
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The name is not shown either, in case the secret itself was written in its place.
fn variable(name: &str) -> Result<String> {
    let value = std::env::var(name)
        .ok()
        .context("a variable that `token_env`, `password_env` or `headers_env` names is not set")?;
    Ok(value.trim_end_matches(['\r', '\n']).into())
}

/// A file, or every file of a folder, each ending in a line break.
fn read_all(path: &Path) -> Result<Vec<u8>> {
    if path.is_dir() {
        let files = fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
        return Ok(files.map(|file| read_all(&file)).collect::<Result<Vec<_>>>()?.concat());
    }
    Ok([fs::read(path).with_context(|| format!("cannot read {}", path.display()))?, b"\n".into()].concat())
}
