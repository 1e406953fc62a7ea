//! Emptying a Kubernetes node, by evictions, which disruption budgets can refuse.

use anyhow::{Context, Result, bail, ensure};
use backon::Retryable;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use serde_json::{Value, json};

use super::Kubernetes;
use super::api::{CONFLICT, Kind, NOT_FOUND, TOO_MANY_REQUESTS, is_status};
use super::node::{CORDONED, Node};
use super::objects::{Id, timestamp, typed};
use super::pod::{Pod, condition};
use crate::connect::now;
use crate::connect::pools::{Drains, Mark, Member};
use crate::connect::retry::{self, Backoff};
use crate::core::input::TaskState;
use crate::core::name::{Name, Text};
use crate::core::time::{Span, Timestamp};

/// A pod that is still there this long after its grace period is held by a finalizer, and runs nothing.
const STUCK_AFTER: Span = Span::seconds(30);

/// A pod on a node that is to go.
struct Resident {
    id: Id,
    uid: Option<String>,
    pod: Pod,
    placed: Option<Timestamp>,
    /// When its grace period ends, if it is being deleted.
    deadline: Option<Timestamp>,
}

impl Resident {
    fn needs_eviction(&self) -> bool {
        !self.pod.is_daemon && self.deadline.is_none()
    }

    fn is_waited_for(&self, node: &Node) -> bool {
        match self.deadline {
            _ if self.pod.is_daemon => false,
            None => true,
            // No kubelet will confirm its end.
            Some(_) if !node.member.is_reporting => false,
            Some(deadline) if !node.is_ready => now() < deadline,
            Some(deadline) => now() < deadline + STUCK_AFTER,
        }
    }
}

impl Kubernetes {
    /// A node as it is now, and its resource version.
    async fn read_node(&self, node: &Text) -> Result<(Node, Option<String>)> {
        let found: core::Node = typed(self.api.get(&Kind::of::<core::Node>(), None, node).await?)?;
        Ok((Node::new(&found), found.metadata.resource_version))
    }

    /// Applies the patch that `decide` makes of the node, unless someone has changed the node meanwhile.
    async fn update_node(
        &self,
        node: &Text,
        decide: impl Fn(&Node) -> Result<Option<Value>> + Sync,
    ) -> Result<()> {
        let attempt = || async {
            let (found, version) = self.read_node(node).await?;
            let Some(mut patch) = decide(&found)? else { return Ok(()) };
            patch["metadata"]["resourceVersion"] = json!(version);
            self.api.patch(&Kind::of::<core::Node>(), None, node, patch).await
        };
        attempt.retry(retry::a_few_times()).when(|error| is_status(error, CONFLICT)).await
    }

    /// The pods on a node that have not ended, read afresh. Fails if one of them must stay.
    async fn residents(&self, node: &Text) -> Result<Vec<Resident>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut residents = Vec::new();
        for object in self.api.list(&Kind::of::<core::Pod>(), None, &on_node).await? {
            let object: core::Pod = typed(object)?;
            let (id, pod) = (Id::of("Pod", &object.metadata), Pod::new(&object));
            if pod.event.state == Some(TaskState::Stopped) {
                continue;
            }
            let deadline = object.metadata.deletion_timestamp.as_ref().map(timestamp);
            if let Some(reason) = self.world.lock().pinned_by(&id, &pod).filter(|_| deadline.is_none()) {
                bail!("{id} may not be moved: {reason}");
            }
            let placed =
                condition(&object, "PodScheduled").and_then(|placed| placed.last_transition_time.as_ref());
            residents.push(Resident {
                id,
                pod,
                placed: placed.map(timestamp),
                deadline,
                uid: object.metadata.uid,
            });
        }
        Ok(residents)
    }

    async fn evict(&self, Resident { id, uid, .. }: &Resident, dry_run: bool) -> Result<()> {
        // The name may have passed to another pod, on another node.
        let same_pod = Preconditions { uid: uid.clone(), resource_version: None };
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

    /// Removes our mark from nodes that a person has uncordoned, or their next cordon would pass for ours.
    pub(super) async fn clear_stale_marks(&self, group: &Name) -> Result<()> {
        let marked = {
            let world = self.world.lock();
            world
                .nodes_of(group)
                .filter(|node| node.has_stale_mark)
                .map(|node| node.member.node.clone())
                .collect_vec()
        };
        for node in marked {
            let clear = |found: &Node| {
                Ok(found.has_stale_mark.then(|| json!({"metadata": {"annotations": {CORDONED: null}}})))
            };
            self.update_node(&node, clear).await?;
        }
        Ok(())
    }
}

impl Drains for Kubernetes {
    fn known_members(&self, group: &Name) -> Vec<Member> {
        self.world.lock().nodes_of(group).map(|node| node.member.clone()).collect()
    }

    async fn members(&self, group: &Name) -> Result<Vec<Member>> {
        let labels = self.pools.labels_of(group).into_iter().flatten();
        let in_pool =
            ListParams::default().labels(&labels.map(|(key, value)| format!("{key}={value}")).join(","));
        let mut members = Vec::new();
        for object in self.api.list(&Kind::of::<core::Node>(), None, &in_pool).await? {
            let node = Node::new(&typed(object)?);
            if self.pools.group_of(&node.labels, &node.member).as_ref() == Some(group) {
                members.push(node.member);
            }
        }
        Ok(members)
    }

    async fn member(&self, node: &Text) -> Result<Member> {
        Ok(self.read_node(node).await?.0.member)
    }

    async fn check(&self, node: &Text, decided: Timestamp) -> Result<()> {
        // A drain that is resumed after a restart may have spent a budget itself.
        let mark = self.member(node).await?.mark;
        let is_resumed = mark.is_some_and(|mark| Some(&mark.since) < self.started.get());
        for resident in self.residents(node).await?.iter().filter(|resident| resident.needs_eviction()) {
            let is_new = resident.placed.is_some_and(|placed| placed > decided);
            ensure!(!is_new, "{} was placed on it after the decision", resident.id);
            // Better to learn of a spent budget before anything has been evicted.
            if !is_resumed {
                self.evict(resident, true).await?;
            }
        }
        Ok(())
    }

    async fn cordon(&self, node: &Text, mark: Mark) -> Result<()> {
        let cordon = |found: &Node| match &found.member.kept_by {
            Some(reason) => bail!("{reason}"),
            None if found.member.stage() == Some(mark.stage) => Ok(None),
            None => Ok(Some(
                json!({"metadata": {"annotations": {CORDONED: mark.to_string()}}, "spec": {"unschedulable": true}}),
            )),
        };
        self.update_node(node, cordon).await
    }

    async fn drain(&self, node: &Text) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let (found, _) = self.read_node(node).await?;
            ensure!(found.member.mark.is_some(), "someone has uncordoned {node}");
            let residents = self.residents(node).await?;
            if !residents.iter().any(|resident| resident.is_waited_for(&found)) {
                return Ok(());
            }
            for resident in residents.iter().filter(|resident| resident.needs_eviction()) {
                match self.evict(resident, false).await {
                    // The budget allows more once an evicted pod's replacement is ready.
                    Err(error) if is_status(&error, TOO_MANY_REQUESTS) => {}
                    other => other?,
                }
            }
            backoff.wait().await;
        }
    }

    async fn uncordon(&self, node: &Text) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {CORDONED: null}}, "spec": {"unschedulable": false}});
        match self.update_node(node, |found| Ok(found.member.mark.map(|_| patch.clone()))).await {
            Err(error) if is_status(&error, NOT_FOUND) => Ok(()),
            other => other,
        }
    }
}
