//! The client of the Kubernetes API: its configuration, a bound on requests, and plain errors.
//!
//! Objects of every kind are fetched as [`DynamicObject`] and then parsed into k8s-openapi's types.
//! So the client's generics are compiled once, and one odd object cannot end a watch.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::http::Request;
use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::autoscaling::v1::Scale;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::config::{InferConfigError, KubeconfigError};
use kube::runtime::watcher;
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

/// Requests under way at once. The API server's own fairness rules apply beyond this.
const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A watch is renewed this often, which also bounds how long a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;
const FIELD_MANAGER: &str = "evenkeel";

/// A kind of object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Kind {
    pub(crate) name: String,
    group: String,
    version: String,
    pub(crate) plural: String,
}

impl Kind {
    pub(crate) fn new(api_version: &str, name: &str, plural: Option<String>) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let plural = plural
            .unwrap_or_else(|| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name)).plural);
        Self { name: name.into(), group: group.into(), version: version.into(), plural }
    }

    pub(crate) fn of<K: k8s_openapi::Resource>() -> Self {
        Self::new(K::API_VERSION, K::KIND, Some(K::URL_PATH_SEGMENT.into()))
    }

    pub(crate) fn is<K: k8s_openapi::Resource>(&self) -> bool {
        self.group == K::GROUP && self.name == K::KIND
    }

    /// Whether its objects hold their count in `spec.replicas`, and own their pods in a known way.
    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.group.as_str(), "" | "apps")
    }

    pub(crate) fn api_version(&self) -> String {
        self.resource().api_version
    }

    fn resource(&self) -> ApiResource {
        let gvk = GroupVersionKind::gvk(&self.group, &self.version, &self.name);
        ApiResource::from_gvk_with_plural(&gvk, &self.plural)
    }
}

/// The server's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
struct Refused {
    code: u16,
    message: String,
}

pub(crate) const FORBIDDEN: u16 = 403;
pub(crate) const NOT_FOUND: u16 = 404;
pub(crate) const CONFLICT: u16 = 409;
pub(crate) const TOO_MANY_REQUESTS: u16 = 429;

pub(crate) fn is_status(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == code)
}

pub(crate) struct Api {
    pub(crate) client: Client,
    turns: Semaphore,
}

impl Api {
    /// From `KUBECONFIG` or `~/.kube/config`, or else from the pod's service account.
    pub(crate) async fn infer() -> Result<Self> {
        Self::with(Config::infer().await.map_err(unusable)?)
    }

    pub(crate) fn with(mut config: Config) -> Result<Self> {
        // A refused eviction is an answer, not something for the client to repeat.
        config.default_retry = false;
        config.read_timeout = Some(TIMEOUT + Duration::from_secs(WATCH_SECONDS.into()));
        if is_exempt_from_proxy(&config) {
            config.proxy_url = None;
        }
        Ok(Self { client: super::trust::client(config)?, turns: Semaphore::new(AT_ONCE) })
    }

    pub(crate) fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// kube's calls for one kind, in one namespace or all. Pass what they return to [`Self::call`].
    pub(crate) fn objects(&self, kind: &Kind, namespace: Option<&str>) -> kube::Api<DynamicObject> {
        match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
            None => kube::Api::all_with(self.client.clone(), &kind.resource()),
        }
    }

    /// Makes a request when its turn comes, within a time limit.
    pub(crate) async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let _turn = self.turns.acquire().await?;
        let reply = tokio::time::timeout(TIMEOUT, request).await;
        reply.context("the API server did not answer")?.map_err(without_secrets)
    }

    pub(crate) async fn get(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<DynamicObject> {
        self.call(self.objects(kind, namespace).get(name)).await
    }

    /// For a URL that none of kube's calls can make.
    pub(crate) async fn get_url<T: DeserializeOwned>(&self, path_and_query: &str) -> Result<T> {
        self.call(self.client.request(Request::get(path_and_query).body(Vec::new())?)).await
    }

    pub(crate) async fn list(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        which: &ListParams,
    ) -> Result<Vec<DynamicObject>> {
        Ok(self.call(self.objects(kind, namespace).list(which)).await?.items)
    }

    /// Applies a JSON merge patch.
    pub(crate) async fn patch(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
        patch: Value,
    ) -> Result<()> {
        self.patched(kind, namespace, name, patch).await.map(drop)
    }

    /// The same, and gives the object as it has become.
    pub(crate) async fn patched(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
        patch: Value,
    ) -> Result<DynamicObject> {
        self.call(self.objects(kind, namespace).patch(name, &as_evenkeel(), &Patch::Merge(patch))).await
    }

    pub(crate) async fn patch_status(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
        patch: Value,
    ) -> Result<DynamicObject> {
        self.call(self.objects(kind, namespace).patch_status(name, &as_evenkeel(), &Patch::Merge(patch)))
            .await
    }

    /// Fails as [`Self::patch`] would, and changes nothing.
    pub(crate) async fn try_patch(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        patch: Value,
    ) -> Result<()> {
        let objects = self.objects(kind, Some(namespace));
        self.call(objects.patch(name, &as_evenkeel().dry_run(), &Patch::Merge(patch))).await.map(drop)
    }

    /// Fails as [`Self::set_scale`] would, and changes nothing.
    pub(crate) async fn try_scale(&self, kind: &Kind, namespace: &str, name: &str) -> Result<()> {
        let count = super::objects::replicas(&self.scale(kind, namespace, name).await?);
        let (workloads, patch) =
            (self.objects(kind, Some(namespace)), serde_json::json!({"spec": {"replicas": count}}));
        self.call(workloads.patch_scale(name, &as_evenkeel().dry_run(), &Patch::Merge(patch))).await.map(drop)
    }

    pub(crate) async fn scale(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Scale> {
        self.call(self.objects(kind, Some(namespace)).get_scale(name)).await
    }

    /// Sets a count. With a `version`, it fails with [`CONFLICT`] if the workload has changed since.
    pub(crate) async fn set_scale(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        replicas: u32,
        version: Option<&str>,
    ) -> Result<()> {
        let patch =
            serde_json::json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        let workloads = self.objects(kind, Some(namespace));
        self.call(workloads.patch_scale(name, &as_evenkeel(), &Patch::Merge(patch))).await.map(drop)
    }

    /// Lists and then watches, in one namespace or all.
    pub(crate) fn watch(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> BoxStream<'static, Result<watcher::Event<DynamicObject>>> {
        let events =
            watcher(self.objects(kind, namespace), watcher::Config::default().timeout(WATCH_SECONDS));
        let plain = |error| match error {
            watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
                without_secrets(error)
            }
            other => anyhow!("{other}"),
        };
        events.map(move |event| event.map_err(plain)).boxed()
    }
}

fn as_evenkeel() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

/// kubectl applies `HTTPS_PROXY` to no server on loopback. A kubeconfig's `proxy-url` applies to any.
fn is_exempt_from_proxy(config: &Config) -> bool {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let mut from_environment = ["HTTPS_PROXY", "https_proxy"].into_iter().flat_map(std::env::var);
    is_loopback && from_environment.any(|proxy| proxy.parse().ok() == config.proxy_url)
}

fn unusable(error: InferConfigError) -> anyhow::Error {
    match error.source().and_then(|cause| cause.downcast_ref()) {
        // The parser quotes the lines around the mistake, which may hold a token.
        Some(KubeconfigError::Parse(cause)) => {
            let place = cause.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            anyhow!("the kubeconfig has a mistake{place}")
        }
        _ => anyhow!("there is no kubeconfig or service account that can be used: {error}"),
    }
}

pub(super) fn without_secrets(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => Refused { code: status.code, message: status.message }.into(),
        // A credential plugin's error holds what it printed, which may be a token.
        kube::Error::Auth(_) => anyhow!("the kubeconfig's credentials could not be loaded"),
        // Its URL may hold a password.
        kube::Error::ProxyProtocolUnsupported { .. } => {
            anyhow!("the proxy's address must start with http://, https:// or socks5://")
        }
        other => other.into(),
    }
}
