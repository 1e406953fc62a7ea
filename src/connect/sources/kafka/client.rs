//! Reaching Kafka, with SASL and TLS.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use krafka::admin::AdminClient;
use krafka::auth::{AuthConfig, OAuthBearerToken, TlsConfig};
use krafka::{Kafka, KrafkaError};
use reqwest::Method;
use serde::Deserialize;

use crate::connect::access::{Access, Identity, reveal};
use crate::connect::http::Endpoint;
use crate::connect::link::Link;
use crate::connect::sources::reader::{Client, Server};
use crate::connect::{now, one_line};

/// OAuth's client credentials grant.
fn oauth(access: &Access) -> Result<AuthConfig> {
    #[derive(Deserialize)]
    struct Grant {
        access_token: String,
        /// In seconds.
        expires_in: Option<u32>,
    }
    let url = reveal(&access.oauth.token_url)?.context("`sasl: oauthbearer` needs `oauth.token_url`")?;
    // The brokers' certificates are not those of the server of tokens.
    let login = Access {
        username: access.username.clone(),
        password: access.password()?.map(Into::into),
        ..Access::default()
    };
    let server = Endpoint::new(&url, &login)?;
    let scope = reveal(&access.oauth.scopes)?.map(|scopes| scopes.split(',').map(str::trim).join(" "));
    let form =
        serde_urlencoded::to_string([("grant_type", Some("client_credentials".into())), ("scope", scope)])?;
    let extensions = reveal(&access.oauth.extensions)?.unwrap_or_default();
    Ok(AuthConfig::sasl_oauthbearer_provider(move || {
        let (server, form, extensions) = (server.clone(), form.clone(), extensions.clone());
        async move {
            let request =
                server.request(Method::POST, &[]).header("Content-Type", "application/x-www-form-urlencoded");
            let grant = server.fetch_json::<Grant>(request.body(form)).await;
            let Grant { access_token, expires_in } =
                grant.map_err(|error| KrafkaError::auth(one_line(&error)))?;
            let mut token = OAuthBearerToken::new(access_token);
            if let Some(seconds) = expires_in {
                token = token.with_lifetime_ms(now().millis() + i64::from(seconds) * 1000);
            }
            let pairs = extensions.split(',').filter_map(|pair| pair.split_once('='));
            Ok(pairs.fold(token, |token, (key, value)| token.with_extension(key.trim(), value.trim())))
        }
    }))
}

#[cfg(feature = "aws")]
fn msk_iam(access: &Access) -> Result<AuthConfig> {
    use crate::connect::aws;
    let region = aws::region(&access.aws)?;
    let signer = aws::signer(&access.aws, &region)?;
    let security = AuthConfig::aws_msk_iam_provider(move || {
        let (signer, region) = (signer.clone(), region.clone());
        async move {
            let key =
                signer.credential_for(None).await.map_err(|error| KrafkaError::auth(error.to_string()))?;
            let own =
                krafka::auth::AwsMskIamCredentials::new(&key.access_key_id, &key.secret_access_key, region);
            Ok(key.session_token.iter().fold(own, |own, token| own.with_session_token(token)))
        }
    });
    Ok(security)
}

fn security(access: &Access) -> Result<AuthConfig> {
    let login = reveal(&access.username)?.zip(access.password()?);
    let mechanism = reveal(&access.sasl)?.map(|name| name.trim().to_lowercase().replace(['-', '_'], ""));
    let security = match (mechanism.as_deref(), login) {
        (Some("none"), _) | (None, None) => AuthConfig::plaintext(),
        (Some("plain" | "plaintext") | None, Some((user, password))) => {
            AuthConfig::sasl_plain(user, password)
        }
        (Some("scramsha256"), Some((user, password))) => AuthConfig::sasl_scram_sha256(user, password),
        (Some("scramsha512"), Some((user, password))) => AuthConfig::sasl_scram_sha512(user, password),
        (Some("oauthbearer"), Some(_)) => oauth(access)?,
        #[cfg(feature = "aws")]
        (Some("awsmskiam"), _) => msk_iam(access)?,
        (Some(_), _) => bail!(
            "`sasl` must be aws_msk_iam, or plain, scram_sha256, scram_sha512 or oauthbearer with `username` and `password`"
        ),
    };
    if !access.wants_tls()? {
        return Ok(security);
    }
    let mut tls = match access.authorities()? {
        _ if access.insecure => TlsConfig::insecure(),
        Some(authorities) => TlsConfig::new().with_ca_cert_pem(authorities),
        None => TlsConfig::new().with_native_roots(),
    };
    if let Some(Identity { cert, key }) = access.identity()? {
        tls = tls.with_client_cert_pem(cert, key);
    }
    Ok(security.with_tls(tls))
}

/// The bootstrap servers, each as `host:port`. Kafka's own settings may give them a scheme.
fn brokers(server: &Server) -> Result<String> {
    let url = server.url()?;
    ensure!(!url.contains('@'), "the address is a list of host:port, and a login goes in `access`");
    Ok(url.split(',').filter_map(|broker| broker.trim().rsplit("://").next()).join(","))
}

impl Client for Arc<AdminClient> {
    fn check(server: &Server) -> Result<()> {
        brokers(server).and(security(&server.access)).map(drop)
    }

    async fn connect(server: &Server, _: &Link) -> Result<Self> {
        let builder = Kafka::builder(brokers(server)?).client_id("evenkeel").allow_auto_create_topics(false);
        let kafka =
            builder.security(security(&server.access)?).connect().await.context("cannot reach Kafka")?;
        Ok(Arc::new(kafka.admin()))
    }

    fn is_outage(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(KrafkaError::Network(_) | KrafkaError::Auth { .. }))
    }
}
