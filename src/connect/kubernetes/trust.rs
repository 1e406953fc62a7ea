//! A client for an API server that presents the very certificate that the kubeconfig trusts.
//! `openssl req -x509` marks such a one as an authority, which kubectl accepts and rustls does not.
//! kube has no setting for this short of verifying nothing, so the verifier is our own.

use std::sync::Arc;

use anyhow::Result;
use axum::http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::{Client, Config};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

pub(super) fn client(config: Config) -> Result<Client> {
    let Some((name, own)) = own_certificate(&config) else {
        return Client::try_from(config).map_err(super::api::without_secrets);
    };
    let (mut tls, mut roots) = (config.rustls_client_config()?, RootCertStore::empty());
    roots.add_parsable_certificates(config.root_cert.iter().flatten().map(|der| der.as_slice().into()));
    let usual =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone()).build()?;
    tls.dangerous().set_certificate_verifier(Arc::new(Verifier { own, usual }));

    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let https = https.with_server_name_resolver(FixedServerNameResolver::new(name)).enable_http1();
    let mut connector = TimeoutConnector::new(https.wrap_connector(transport(&config)));
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}

/// A TCP connection to the server, straight or through an HTTP proxy's tunnel.
fn transport(config: &Config) -> BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    let proxies = config.proxy_url.as_ref().map(|url| Matcher::builder().all(url.to_string()).build_lossy());
    let Some(proxy) = proxies.and_then(|proxies| proxies.intercept(&config.cluster_url)) else {
        return BoxCloneSyncService::new(direct.map_err(BoxError::from));
    };
    let tunnel = Tunnel::new(proxy.uri().clone(), direct);
    let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
    BoxCloneSyncService::new(tunnel.map_err(BoxError::from))
}

/// The server's name, and the trusted certificate that is made out to it, if one is.
fn own_certificate(config: &Config) -> Option<(ServerName<'static>, CertificateDer<'static>)> {
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host())?;
    let name = ServerName::try_from(host.trim_matches(['[', ']'])).ok()?.to_owned();
    let mut trusted = config.root_cert.iter().flatten().map(|der| CertificateDer::from(der.clone()));
    let own = trusted.find(|der| {
        ParsedCertificate::try_from(der).is_ok_and(|parsed| verify_server_name(&parsed, &name).is_ok())
    });
    let is_reachable = config.proxy_url.as_ref().is_none_or(|proxy| proxy.scheme_str() == Some("http"));
    Some((name, own.filter(|_| is_reachable && !config.accept_invalid_certs)?))
}

#[derive(Debug)]
struct Verifier {
    own: CertificateDer<'static>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(presented, chain, name, ocsp, now) {
            // Its dates are checked before its being an authority, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if *presented == self.own => {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
