//! The Kubernetes API, as plain JSON. This is the only module that uses the client's generics.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{Method, Request};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::{InferConfigError, KubeconfigError};
use kube::runtime::watcher;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// Requests under way at once. The API server's own fairness rules apply beyond this.
const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A watch is renewed this often, which also bounds how long a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;

/// A kind of object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub name: String,
    group: String,
    version: String,
    pub plural: String,
}

impl Kind {
    pub fn new(api_version: &str, name: &str, plural: Option<String>) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let plural = plural
            .unwrap_or_else(|| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name)).plural);
        Self { name: name.into(), group: group.into(), version: version.into(), plural }
    }

    /// Whether its objects hold their count in `spec.replicas`, and own their pods in a known way.
    pub fn is_built_in(&self) -> bool {
        matches!(self.group.as_str(), "" | "apps")
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        let root = if self.group.is_empty() { "api".into() } else { format!("apis/{}", self.group) };
        format!("/{root}/{}/namespaces/{namespace}/{}/{name}", self.version, self.plural)
    }
}

/// What a watch says.
pub enum Seen {
    /// A full list follows, which replaces all that was known.
    Listing,
    Listed(Value),
    ListEnded,
    Changed(Value),
    Deleted(Value),
}

/// The server's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
struct Refused {
    code: u16,
    message: String,
}

pub fn is_status(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == code)
}

pub struct Api {
    client: Client,
    turns: Semaphore,
}

impl Api {
    /// From `KUBECONFIG` or `~/.kube/config`, or else from the pod's service account.
    pub async fn infer() -> Result<Self> {
        let mut config = Config::infer().await.map_err(unusable)?;
        // A refused eviction is an answer, not something for the client to repeat.
        config.default_retry = false;
        config.read_timeout = Some(TIMEOUT + Duration::from_secs(WATCH_SECONDS.into()));
        Ok(Self { client: super::trust::client(config)?, turns: Semaphore::new(AT_ONCE) })
    }

    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<Value> {
        self.call(Method::PATCH, &format!("{path}?fieldManager=evenkeel"), Some(patch)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.call(Method::POST, path, Some(body)).await
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let content =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("Content-Type", content);
        let request = request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())?;
        let _turn = self.turns.acquire().await?;
        let reply = tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await;
        Ok(serde_json::from_str(&reply.context("the API server did not answer")?.map_err(plainly)?)?)
    }

    /// Lists and then watches, in one namespace or all.
    pub fn watch(&self, kind: &Kind, namespace: Option<&str>) -> BoxStream<'static, Result<Seen>> {
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(&kind.group, &kind.version, &kind.name),
            &kind.plural,
        );
        let api: kube::Api<DynamicObject> = match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => kube::Api::all_with(self.client.clone(), &resource),
        };
        let plain = |DynamicObject { mut metadata, mut data, .. }| {
            metadata.managed_fields = None;
            data["metadata"] = json!(metadata);
            data
        };
        let events =
            watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).map(move |event| match event {
                Ok(watcher::Event::Init) => Ok(Seen::Listing),
                Ok(watcher::Event::InitApply(object)) => Ok(Seen::Listed(plain(object))),
                Ok(watcher::Event::InitDone) => Ok(Seen::ListEnded),
                Ok(watcher::Event::Apply(object)) => Ok(Seen::Changed(plain(object))),
                Ok(watcher::Event::Delete(object)) => Ok(Seen::Deleted(plain(object))),
                Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => {
                    Err(plainly(error))
                }
                Err(other) => Err(anyhow::anyhow!("{other}")),
            });
        events.boxed()
    }
}

fn unusable(error: InferConfigError) -> anyhow::Error {
    match error.source().and_then(|cause| cause.downcast_ref()) {
        // The parser quotes the lines around the mistake, which may hold a token.
        Some(KubeconfigError::Parse(cause)) => {
            let place = cause.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            anyhow::anyhow!("the kubeconfig has a mistake{place}")
        }
        _ => anyhow::anyhow!("there is no kubeconfig or service account that can be used: {error}"),
    }
}

fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => Refused { code: status.code, message: status.message }.into(),
        // A credential plugin's error holds what it printed, which may be a token.
        kube::Error::Auth(_) => anyhow::anyhow!("the kubeconfig's credentials could not be loaded"),
        other => other.into(),
    }
}
