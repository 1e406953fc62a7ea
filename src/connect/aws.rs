//! Signed calls to one AWS service in one region.

use anyhow::{Context as _, Result, bail};
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, PayloadHash, RequestSigner,
    StaticCredentialProvider,
};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::hash::hex_sha256;
use reqsign_core::{Context, OsEnv, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;
use reqwest::{Method, RequestBuilder};

use super::access::{Access, AwsAccess, reveal};
use super::http::{Endpoint, TIMEOUT, client};

/// The credentials could not be found or renewed.
#[derive(Debug, thiserror::Error)]
#[error("there are no AWS credentials: {0}")]
pub(crate) struct NoCredentials(String);

#[derive(Clone)]
pub(crate) struct Service {
    endpoint: Endpoint,
    signer: Signer<Credential>,
}

impl Service {
    /// `name` is as in the service's host, such as `sqs`. `url` replaces its usual address.
    pub(crate) fn new(name: &str, url: Option<String>, access: &Access) -> Result<Self> {
        let region = region(&access.aws)?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let url = url.or(own_endpoint(name)).unwrap_or_else(|| format!("https://{name}.{region}.{domain}"));
        let signer = signer(&access.aws, &region)?.with_request_signer(RequestSigner::new(name, &region));
        Ok(Self { endpoint: Endpoint::new(&url, access)?, signer })
    }

    /// Posts a call that changes nothing, or may be repeated, and gives the reply's body.
    pub(crate) async fn call(&self, headers: &[(&str, &str)], body: String) -> Result<Vec<u8>> {
        self.endpoint.fetch(self.signed(headers, body).await?).await
    }

    /// As [`Self::call`], but it is never sent twice.
    pub(crate) async fn call_once(&self, headers: &[(&str, &str)], body: String) -> Result<Vec<u8>> {
        let reply = self.endpoint.send(self.signed(headers, body).await?).await?;
        Ok(reply.bytes().await.map_err(reqwest::Error::without_url)?.into())
    }

    async fn signed(&self, headers: &[(&str, &str)], body: String) -> Result<RequestBuilder> {
        let request = http::Request::post(self.endpoint.url().as_str());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (mut parts, ()) = request.body(())?.into_parts();
        parts.extensions.insert(PayloadHash::new(hex_sha256(&RustCryptoProvider::new(), body.as_bytes())?)?);
        self.signer.sign(&mut parts, None).await.map_err(|error| NoCredentials(error.to_string()))?;
        Ok(self.endpoint.request(Method::POST, &[]).headers(parts.headers).body(body))
    }
}

pub(crate) fn region(access: &AwsAccess) -> Result<String> {
    let region = reveal(&access.region)?.or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION"));
    region.context("there is no region: give `access.aws.region`, or set AWS_REGION")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables by which AWS's own tools are pointed at another address.
fn own_endpoint(service: &str) -> Option<String> {
    // They go by a service's title, which is not always its host's name.
    let title = if service == "autoscaling" { "auto_scaling" } else { service };
    variable(&format!("AWS_ENDPOINT_URL_{}", title.to_uppercase())).or(variable("AWS_ENDPOINT_URL"))
}

/// It signs for STS, and keeps the credentials until they are about to expire.
pub(crate) fn signer(access: &AwsAccess, region: &str) -> Result<Signer<Credential>> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_crypto(RustCryptoProvider::new())
        .with_file_read(TokioFileRead)
        .with_command_execute(TokioCommandExecute)
        .with_http_send(ReqwestHttpSend::new(client().timeout(TIMEOUT).build()?));
    let sts = || RequestSigner::new("sts", region);
    let own = match (reveal(&access.access_key_id)?, reveal(&access.secret_access_key)?) {
        (Some(id), Some(secret)) => {
            let mut key = StaticCredentialProvider::new(&id, &secret);
            if let Some(token) = reveal(&access.session_token)? {
                key = key.with_session_token(&token);
            }
            Signer::new(context.clone(), key, sts())
        }
        (None, None) => Signer::new(context.clone(), DefaultCredentialProvider::new(), sts()),
        _ => bail!("`access_key_id` and `secret_access_key` go together"),
    };
    let Some(arn) = reveal(&access.role_arn)? else { return Ok(own) };
    let mut role = AssumeRoleCredentialProvider::new(arn, own)
        .with_role_session_name("evenkeel".into())
        .with_region(region.into())
        .with_regional_sts_endpoint();
    if let Some(id) = reveal(&access.external_id)? {
        role = role.with_external_id(id);
    }
    if let Some(url) = own_endpoint("sts") {
        role = role.with_sts_endpoint(url);
    }
    Ok(Signer::new(context, role, sts()))
}
