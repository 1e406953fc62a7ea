//! What is going wrong just now. Each trouble is logged when it starts and when it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use parking_lot::Mutex;

use super::retry::Backoff;

#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, Trouble>>>);

#[derive(Debug, PartialEq)]
struct Trouble {
    cause: String,
    stops_work: bool,
}

/// The name of a trouble that ends with the task that has it.
pub(crate) struct Topic(Health, String);

impl std::ops::Deref for Topic {
    type Target = str;
    fn deref(&self) -> &str {
        &self.1
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Health {
    pub(crate) fn topic(&self, what: String) -> Topic {
        Topic(self.clone(), what)
    }

    pub(crate) fn cause(&self, what: &str) -> Option<String> {
        self.0.lock().get(what).map(|trouble| trouble.cause.clone())
    }

    /// Records how something went that the connector cannot work without.
    pub fn vital<T>(&self, what: &str, outcome: anyhow::Result<T>) -> Option<T> {
        self.record(what, outcome, true)
    }

    /// Records how something went that concerns one target or one query.
    pub fn note<T>(&self, what: &str, outcome: anyhow::Result<T>) -> Option<T> {
        self.record(what, outcome, false)
    }

    /// Tries something vital until it succeeds.
    pub(crate) async fn insist<T, F>(&self, what: &str, mut attempt: impl FnMut() -> F) -> T
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let mut backoff = Backoff::new();
        loop {
            match self.vital(what, attempt().await) {
                Some(value) => return value,
                None => backoff.wait().await,
            }
        }
    }

    /// Not ready until `what` has gone well once.
    pub fn awaits(&self, what: &str) {
        self.0.lock().insert(what.into(), Trouble { cause: "starting".into(), stops_work: true });
    }

    fn record<T>(&self, what: &str, outcome: anyhow::Result<T>, stops_work: bool) -> Option<T> {
        let mut troubles = self.0.lock();
        match &outcome {
            Ok(_) if troubles.remove(what).is_some() => tracing::info!("{what}: ok"),
            Ok(_) => {}
            Err(error) => {
                let trouble = Trouble { cause: super::one_line(error), stops_work };
                if troubles.get(what) != Some(&trouble) {
                    tracing::warn!("{what}: {}", trouble.cause);
                    troubles.insert(what.into(), trouble);
                }
            }
        }
        outcome.ok()
    }

    pub fn router(&self) -> Router {
        let health = self.clone();
        let ready = async move || {
            let troubles = health.0.lock();
            let listed: String =
                troubles.iter().map(|(what, trouble)| format!("{what}: {}\n", trouble.cause)).collect();
            if troubles.values().any(|trouble| trouble.stops_work) {
                (StatusCode::SERVICE_UNAVAILABLE, listed)
            } else {
                (StatusCode::OK, format!("ok\n{listed}"))
            }
        };
        Router::new().route("/readyz", get(ready)).route("/healthz", get(async || "ok\n"))
    }
}
