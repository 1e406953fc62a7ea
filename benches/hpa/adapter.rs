//! An external-metrics adapter. It serves each new value at once, or asks Prometheus as KEDA does.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::routing::get;
use axum::serve::Listener;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::fleet::Measure;
use crate::rigs::kubernetes::Api;
use crate::support::{client, until};

const GROUP: &str = "external.metrics.k8s.io";

/// Each metric's value, and how often it has been read.
#[derive(Clone, Default)]
pub struct Adapter(Arc<Mutex<HashMap<String, (u32, usize)>>>);

impl Adapter {
    /// `folder` has the API server's certificate, which serves for this too.
    pub async fn start(api: &Api, folder: &Path, prometheus: Option<String>) -> Self {
        let (adapter, root) = (Self::default(), format!("/apis/{GROUP}/v1beta1"));
        let (values, version) = (adapter.clone(), format!("{GROUP}/v1beta1"));
        let resources = json!([{"name": "*", "singularName": "", "namespaced": true, "kind": "ExternalMetricValueList", "verbs": ["get"]}]);
        let index = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": resources});
        let read = async move |axum::extract::Path(name): axum::extract::Path<String>| {
            let asked = match &prometheus {
                Some(url) => Some(ask(url, &Measure::query(&name)).await),
                None => None,
            };
            let mut all = values.0.lock();
            let (value, reads) = all.entry(name.clone()).or_default();
            (*value, *reads) = (asked.unwrap_or(*value), *reads + 1);
            let item = json!({"metricName": name, "metricLabels": {}, "timestamp": chrono::Utc::now(), "value": value.to_string()});
            Json(
                json!({"kind": "ExternalMetricValueList", "apiVersion": version, "metadata": {}, "items": [item]}),
            )
        };
        let router = axum::Router::new()
            .route(&root, get(async move || Json(index)))
            .route(&format!("{root}/namespaces/default/{{name}}"), get(read));

        let chain = CertificateDer::pem_file_iter(folder.join("apiserver.crt")).unwrap().flatten().collect();
        let key = PrivateKeyDer::from_pem_file(folder.join("apiserver.key")).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default().expect("the rig's client installs one");
        let builder = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions();
        let config = builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
        let listener = Tls(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into());
        let service =
            json!({"name": "adapter", "namespace": "default", "port": listener.local_addr().unwrap().port()});
        tokio::spawn(axum::serve(listener, router).into_future());

        let alias = json!({"metadata": {"name": "adapter"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
        api.post("/api/v1/namespaces/default/services", alias).await;
        let spec = json!({"group": GROUP, "version": "v1beta1", "service": service, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 100, "versionPriority": 100});
        api.post(
            "/apis/apiregistration.k8s.io/v1/apiservices",
            json!({"metadata": {"name": format!("v1beta1.{GROUP}")}, "spec": spec}),
        )
        .await;
        until("the adapter", async || {
            api.get(&format!("{root}/namespaces/default/probe")).await["items"].is_array()
        })
        .await;
        adapter
    }

    pub fn set(&self, name: &str, value: u32) {
        self.0.lock().entry(name.into()).or_default().0 = value;
    }

    pub fn reads(&self, name: &str) -> usize {
        self.0.lock().get(name).map_or(0, |(_, reads)| *reads)
    }
}

/// An empty result is zero, as for KEDA.
async fn ask(prometheus: &str, query: &str) -> u32 {
    let request = client().get(format!("{prometheus}/api/v1/query")).query(&[("query", query)]);
    let reply: serde_json::Value = request.send().await.unwrap().json().await.unwrap();
    reply["data"]["result"][0]["value"][1].as_str().map_or(0, |value| value.parse::<f64>().unwrap() as u32)
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            stream.set_nodelay(true).unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
