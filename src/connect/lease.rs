//! Leader election on a Kubernetes Lease, so that one of a connector's replicas works and the
//! others wait to take over.
//!
//! Every write names the version that it replaces. A lease has run out when a standby has seen no
//! new version for its duration, by the standby's own clock, so clocks need not agree.

use std::time::Duration;

use anyhow::{Result, anyhow};
use chrono::{SecondsFormat, Utc};
use k8s_openapi::api::coordination::v1 as coordination;
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::health::Health;
use super::kubernetes::api::{Api, CONFLICT, Kind, NOT_FOUND, is_status};

// These three are the defaults of Kubernetes's own controllers.
/// How long a standby waits for a holder that has gone silent.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops after this long without a renewal, well before a standby starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How often a standby looks, which is how long it may take to follow a clean stop.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Lease {
    api: Api,
    name: String,
    identity: String,
    /// The version last read, and since when it has been the same.
    seen: Option<(String, Instant)>,
    /// When the last write that succeeded was sent.
    renewed: Option<Instant>,
}

impl Lease {
    /// It is in the namespace of the pod, or of the kubeconfig's context.
    pub(crate) async fn new(name: String) -> Result<Self> {
        // The random part tells a process from the one that it replaces in the same pod.
        let identity = format!("{}_{}", std::env::var("HOSTNAME").unwrap_or_default(), uuid::Uuid::new_v4());
        Ok(Self { api: Api::infer().await?, name, identity, seen: None, renewed: None })
    }

    /// Waits as a standby until the lease is this process's.
    pub(crate) async fn acquire(&mut self, health: &Health) {
        let topic = format!("the lease {}", self.name);
        health.awaits(&topic);
        tracing::info!("waiting for {topic}");
        while health.vital(&topic, self.try_to_hold().await) != Some(true) {
            sleep(LOOK_EVERY).await;
        }
        tracing::info!("holding {topic}");
    }

    /// Renews it for as long as it can. The caller must stop all work when this returns.
    pub(crate) async fn keep(&mut self) -> anyhow::Error {
        let mut cause = anyhow!("it was not renewed within {RENEW_DEADLINE:?}");
        while let Some(renewed) = self.renewed {
            let renewal = async {
                sleep(RENEW_EVERY).await;
                self.try_to_hold().await
            };
            match timeout_at(renewed + RENEW_DEADLINE, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => (self.renewed, cause) = (None, anyhow!("another replica has it")),
                Ok(Err(error)) => cause = error,
                Err(_) => self.renewed = None,
            }
        }
        cause.context(format!("lost the lease {}", self.name))
    }

    /// Lets a standby take over at once.
    pub(crate) async fn release(&mut self) -> Result<()> {
        if self.renewed.take().is_some()
            && let Some(mut lease) = self.read().await?.filter(|lease| holder(lease) == self.identity)
        {
            lease.data["spec"]["holderIdentity"] = Value::Null;
            self.write(&lease).await?;
        }
        Ok(())
    }

    /// Takes or renews it. `false` means that another holds it.
    async fn try_to_hold(&mut self) -> Result<bool> {
        let mut lease = match self.read().await? {
            Some(lease) => lease,
            None => serde_json::from_value(json!({"metadata": {"name": self.name}, "spec": {}}))?,
        };
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        // One that has been deleted is not free: its holder may still be at work.
        let is_free = if version.is_empty() { self.seen.is_none() } else { holder(&lease).is_empty() };
        self.seen.take_if(|(seen, _)| *seen != version);
        let unchanged_for = self.seen.get_or_insert_with(|| (version.clone(), Instant::now())).1.elapsed();
        let is_ours = holder(&lease) == self.identity || version.is_empty() && self.renewed.is_some();
        if !is_ours && !is_free && unchanged_for < DURATION {
            return Ok(false);
        }

        let (now, spec) = (Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true), &mut lease.data["spec"]);
        if !is_ours {
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] =
                json!(spec["leaseTransitions"].as_i64().map_or(0, |so_far| so_far + 1));
        }
        spec["holderIdentity"] = json!(self.identity);
        spec["leaseDurationSeconds"] = json!(DURATION.as_secs());
        spec["renewTime"] = json!(now);
        let sent = Instant::now();
        match self.write(&lease).await {
            // Another standby was quicker. A holder looks again, since an edit of a label conflicts too.
            Err(error) if is_status(&error, CONFLICT) && !is_ours => return Ok(false),
            written => written?,
        }
        self.renewed = Some(sent);
        Ok(true)
    }

    async fn read(&self) -> Result<Option<DynamicObject>> {
        match self.api.call(self.leases().get(&self.name)).await {
            Err(error) if is_status(&error, NOT_FOUND) => Ok(None),
            read => read.map(Some),
        }
    }

    async fn write(&self, lease: &DynamicObject) -> Result<()> {
        let (leases, how) = (self.leases(), PostParams::default());
        match lease.metadata.resource_version {
            Some(_) => self.api.call(leases.replace(&self.name, &how, lease)).await.map(drop),
            None => self.api.call(leases.create(&how, lease)).await.map(drop),
        }
    }

    fn leases(&self) -> kube::Api<DynamicObject> {
        self.api.objects(&Kind::of::<coordination::Lease>(), Some(self.api.namespace()))
    }
}

fn holder(lease: &DynamicObject) -> &str {
    lease.data["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
