//! Emptying a Kubernetes node, by evictions, which disruption budgets can refuse.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use serde_json::json;

use super::Kubernetes;
use super::api::{CONFLICT, Kind, NOT_FOUND, TOO_MANY_REQUESTS, is_status};
use super::node::is_cordoned;
use super::objects::{Id, annotation, timestamp, typed};
use super::pod::{Pod, condition};
use crate::connect::pools::{Cordoned, Drains};
use crate::connect::retry::Backoff;
use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

/// On a node that this connector cordoned, so that it may uncordon it even after a restart.
const CORDONED: &str = "evenkeel/cordoned";

impl Kubernetes {
    /// The pods that must go before the node can, read afresh.
    async fn residents(&self, node: &Text) -> Result<Vec<(Pod, core::Pod)>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut residents = Vec::new();
        for object in self.api.list(&Kind::of::<core::Pod>(), None, &on_node).await? {
            let object = typed(object)?;
            residents.push((Pod::new(&object), object));
        }
        residents.retain(|(pod, _)| !pod.is_daemon && pod.event.state != Some(TaskState::Stopped));
        Ok(residents)
    }

    async fn evict(&self, pod: &core::Pod, dry_run: bool) -> Result<()> {
        let id = Id::of("Pod", &pod.metadata);
        // The name may have passed to another pod, on another node.
        let same_pod = Preconditions { uid: pod.metadata.uid.clone(), resource_version: None };
        let options = EvictParams {
            delete_options: Some(DeleteParams::default().preconditions(same_pod)),
            post_options: PostParams { dry_run, ..PostParams::default() },
        };
        let pods = kube::Api::<core::Pod>::namespaced(self.api.client.clone(), &id.namespace);
        match self.api.call(pods.evict(&id.name, &options)).await {
            Err(error) if is_status(&error, NOT_FOUND) || is_status(&error, CONFLICT) => Ok(()),
            other => other.map(drop).with_context(|| format!("cannot evict {id}")),
        }
    }

    async fn set_cordon(&self, node: &Text, on: bool) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {CORDONED: on.then_some("true")}}, "spec": {"unschedulable": on}});
        self.api.patch(&Kind::of::<core::Node>(), None, node, patch).await
    }
}

impl Drains for Kubernetes {
    fn group_of(&self, node: &Text) -> Option<Name> {
        self.world.lock().ledger.group_of(node)
    }

    async fn cordon(&self, node: &Text) -> Result<Cordoned> {
        let found: core::Node = typed(self.api.get(&Kind::of::<core::Node>(), None, node).await?)?;
        let by_another = is_cordoned(&found) && annotation(&found.metadata, CORDONED).is_none();
        if !by_another {
            self.set_cordon(node, true).await?;
        }
        let machine = found.spec.and_then(|spec| spec.provider_id).unwrap_or_else(|| node.to_string());
        Ok(Cordoned { machine, by_another })
    }

    async fn check(&self, node: &Text, decided: Timestamp) -> Result<()> {
        for (pod, object) in
            self.residents(node).await?.iter().filter(|(pod, _)| pod.event.state != Some(TaskState::Stopping))
        {
            let id = Id::of("Pod", &object.metadata);
            let placed =
                condition(object, "PodScheduled").and_then(|placed| placed.last_transition_time.as_ref());
            ensure!(pod.event.movable != Some(false), "{id} may not be moved");
            ensure!(placed.map_or(decided, timestamp) <= decided, "{id} was placed on it after the decision");
            // Better to learn of a spent budget before anything has been evicted.
            self.evict(object, true).await?;
        }
        Ok(())
    }

    async fn drain(&self, node: &Text) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let residents = self.residents(node).await?;
            if residents.is_empty() {
                return Ok(());
            }
            for (_, object) in
                residents.iter().filter(|(pod, _)| pod.event.state != Some(TaskState::Stopping))
            {
                match self.evict(object, false).await {
                    // The budget allows more once an evicted pod's replacement is ready.
                    Err(error) if is_status(&error, TOO_MANY_REQUESTS) => {}
                    other => other?,
                }
            }
            backoff.wait().await;
        }
    }

    async fn uncordon(&self, node: &Text) -> Result<()> {
        self.set_cordon(node, false).await
    }
}
