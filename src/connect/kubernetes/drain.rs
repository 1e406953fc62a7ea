//! Emptying a Kubernetes node, by evictions, which disruption budgets can refuse.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Kubernetes;
use super::api::is_status;
use super::objects::{Id, Pod, condition, each, text};
use crate::connect::link::RETRY;
use crate::connect::pools::{Cordoned, Drains};
use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

/// On a node that this connector cordoned, so that it may uncordon it even after a restart.
const CORDONED: &str = "evenkeel/cordoned";
const TOO_MANY_REQUESTS: u16 = 429;

impl Kubernetes {
    /// The pods that must go before the node can, read afresh.
    async fn residents(&self, node: &Text) -> Result<Vec<(Pod, Value)>> {
        let list = self.api.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await?;
        let pods = each(&list["items"]).map(|object| (Pod::new(object), object.clone()));
        Ok(pods.filter(|(pod, _)| !pod.is_fixture && pod.news.state != Some(TaskState::Stopped)).collect())
    }

    async fn evict(&self, pod: &Value, query: &str) -> Result<()> {
        let id @ Id { namespace, name, .. } = &Id::of("Pod", pod);
        // The name may have passed to another pod, on another node.
        let options = json!({"preconditions": {"uid": pod["metadata"]["uid"]}});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
        match self
            .api
            .post(&format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction{query}"), eviction)
            .await
        {
            Err(error) if is_status(&error, 404) || is_status(&error, 409) => Ok(()),
            other => other.map(drop).with_context(|| format!("cannot evict {id}")),
        }
    }

    async fn set_cordon(&self, node: &Text, on: bool) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {CORDONED: on.then_some("true")}}, "spec": {"unschedulable": on}});
        self.api.patch(&format!("/api/v1/nodes/{node}"), patch).await.map(drop)
    }
}

impl Drains for Kubernetes {
    fn group_of(&self, node: &Text) -> Option<Name> {
        self.world.lock().ledger.group_of(node)
    }

    async fn cordon(&self, node: &Text) -> Result<Cordoned> {
        let found = self.api.get(&format!("/api/v1/nodes/{node}")).await?;
        let by_another =
            found["spec"]["unschedulable"] == true && found["metadata"]["annotations"][CORDONED].is_null();
        if !by_another {
            self.set_cordon(node, true).await?;
        }
        Ok(Cordoned { machine: found["spec"]["providerID"].as_str().unwrap_or(node).into(), by_another })
    }

    async fn check(&self, node: &Text, decided: Timestamp) -> Result<()> {
        for (pod, object) in
            self.residents(node).await?.iter().filter(|(pod, _)| pod.news.state != Some(TaskState::Stopping))
        {
            let id = Id::of("Pod", object);
            let placed =
                text(&condition(object, "PodScheduled")["lastTransitionTime"]).parse().unwrap_or(decided);
            ensure!(pod.news.movable != Some(false), "{id} may not be moved");
            ensure!(placed <= decided, "{id} was placed on it after the decision");
            // Better to learn of a spent budget before anything has been evicted.
            self.evict(object, "?dryRun=All").await?;
        }
        Ok(())
    }

    async fn drain(&self, node: &Text) -> Result<()> {
        loop {
            let residents = self.residents(node).await?;
            if residents.is_empty() {
                return Ok(());
            }
            for (_, object) in residents.iter().filter(|(pod, _)| pod.news.state != Some(TaskState::Stopping))
            {
                match self.evict(object, "").await {
                    // The budget allows more once an evicted pod's replacement is ready.
                    Err(error) if is_status(&error, TOO_MANY_REQUESTS) => {}
                    other => other?,
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn uncordon(&self, node: &Text) -> Result<()> {
        self.set_cordon(node, false).await
    }
}
