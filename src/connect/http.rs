//! An HTTP server that a connector's settings name. No error shows its path or its credentials.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

pub use super::access::Access;
use super::access::{Secret, reveal};

pub const TIMEOUT: Duration = Duration::from_secs(30);
/// Bytes in a reply: room for the allocations of a very large job.
const REPLY_BYTES: usize = 256 << 20;

/// A reply that was not a success.
#[derive(Debug, thiserror::Error)]
#[error("{status}: {text}")]
pub struct Refused {
    pub status: StatusCode,
    pub text: String,
}

/// The server itself is at fault, not the one thing that was asked of it.
pub(crate) fn is_outage(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref::<Refused>().map(|refused| refused.status.as_u16());
    error.is::<reqwest::Error>() || matches!(refusal, Some(401 | 502..=504))
}

pub(crate) fn install_crypto() {
    #[expect(deprecated, reason = "ring is the one provider that is built")]
    // It fails only where one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn client() -> ClientBuilder {
    install_crypto();
    Client::builder()
}

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    base: Url,
    login: Option<(String, String)>,
    token: Option<String>,
    token_file: Option<Secret>,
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
        let username = reveal(&access.username)?
            .or_else(|| Some(decode(base.username())).filter(|name| !name.is_empty()));
        let password = access.password()?.or(base.password().map(decode));
        // These fail only for a URL with no host.
        let _ = (base.set_username(""), base.set_password(None));

        // A redirect could carry the credentials to a server that the settings do not name.
        let mut builder = builder.redirect(reqwest::redirect::Policy::none()).connect_timeout(TIMEOUT / 3);
        if access.insecure {
            builder = builder.tls_danger_accept_invalid_certs(true);
        } else if let Some(authorities) = access.authorities()? {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&authorities)?);
        } else if base.scheme() == "http" {
            // The system's certificates are not needed, and a small image may have none.
            builder = builder.tls_certs_only([]);
        }
        if let Some(own) = access.identity()? {
            builder = builder.identity(Identity::from_pem(&[own.cert, own.key].concat())?);
        }
        Ok(Self {
            client: builder.build()?,
            base,
            login: username.map(|username| (username, password.unwrap_or_default())),
            token: access.token()?,
            token_file: access.token_file.clone().map(|file| Secret::File { file }),
            headers: access.headers()?,
        })
    }

    /// With no credentials in it, though its path may be a secret.
    pub(crate) fn url(&self) -> &Url {
        &self.base
    }

    /// The same client and credentials, for another address.
    pub(crate) fn at(&self, address: &str) -> Option<Self> {
        Some(Self { base: Url::parse(address).ok()?, ..self.clone() })
    }

    /// Takes the last segment off the address's path.
    pub(crate) fn pop_segment(&mut self) -> String {
        let path = self.base.path().to_owned();
        let (rest, last) = path.rsplit_once('/').unwrap_or_default();
        self.base.set_path(rest.trim_end_matches('/'));
        last.into()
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
        let token = reveal(&self.token_file)?.map(|token| token.trim().to_owned()).or(self.token.clone());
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
        self.parse(&body(self.send(request).await?).await?)
    }

    /// The body of the reply to a request that changes nothing.
    pub(crate) async fn fetch(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        // A server may close an idle connection just as it is used again, which is no fault.
        let was_cut =
            |error: &reqwest::Error| error.is_request() && !error.is_connect() && !error.is_timeout();
        let spare = request.try_clone();
        let response = match (self.send(request).await, spare) {
            (Err(error), Some(spare)) if error.downcast_ref().is_some_and(was_cut) => self.send(spare).await,
            (outcome, _) => outcome,
        };
        body(response?).await
    }

    pub(crate) async fn fetch_json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.parse(&self.fetch(request).await?)
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T> {
        serde_json::from_slice(reply).with_context(|| format!("{} gave an unexpected reply", self.origin()))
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
