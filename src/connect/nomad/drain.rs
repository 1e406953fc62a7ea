//! Emptying a Nomad node. Only a drain can carry metadata, so a node is cordoned by starting one.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::Nomad;
use super::job::Job;
use super::json::text;
use super::node::{self, MARK, Node, UNDONE};
use crate::connect::pools::{Drains, Mark, Member};
use crate::connect::retry::Backoff;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

impl Nomad {
    async fn read_node(&self, node: &str) -> Result<Value> {
        self.api.get("*", &["node", node]).await
    }

    async fn start_drain(&self, node: &Text, mark: &str) -> Result<()> {
        // With no deadline, Nomad keeps to each group's `migrate` block, and stops no batch allocation.
        let spec = json!({"Deadline": 0, "IgnoreSystemJobs": true});
        self.api
            .post(
                "*",
                &["node", node, "drain"],
                &json!({"NodeID": node, "DrainSpec": spec, "Meta": {MARK: mark}}),
            )
            .await
    }

    /// The allocations on a node that have not ended, but for system jobs. Fails if one of them must stay.
    async fn residents(&self, node: &Text) -> Result<Vec<Value>> {
        let allocations: Vec<Value> = self.api.get("*", &["node", node, "allocations"]).await?;
        let mut residents = Vec::new();
        for allocation in allocations {
            if !matches!(text(&allocation["ClientStatus"]), "pending" | "running" | "unknown") {
                continue;
            }
            let job = Job::new(&allocation["Job"]);
            let group = job
                .groups
                .get(text(&allocation["TaskGroup"]))
                .filter(|_| allocation["DesiredStatus"] == "run");
            if let Some(reason) = group.and_then(|group| group.placement.pinned_by.as_ref()) {
                bail!("{} may not be moved: {reason}", text(&allocation["Name"]));
            }
            residents.extend((!job.is_system).then_some(allocation));
        }
        Ok(residents)
    }
}

impl Drains for Nomad {
    fn known_members(&self, group: &Name) -> Vec<Member> {
        let world = self.world.lock();
        let own = world
            .nodes
            .values()
            .filter(|node| self.pools.group_of(&node.labels, &node.member).as_ref() == Some(group));
        own.map(|node| node.member.clone()).collect()
    }

    async fn members(&self, group: &Name) -> Result<Vec<Member>> {
        let (listed, mut members): (Vec<Value>, _) = (self.api.get("*", &["nodes"]).await?, Vec::new());
        for stub in listed.iter().filter(|stub| stub["Status"] != "down") {
            let id = text(&stub["ID"]);
            let known = self
                .world
                .lock()
                .nodes
                .get(id)
                .filter(|node| node.event.revision == stub["ModifyIndex"].as_u64())
                .cloned();
            let node = match known {
                Some(known) => Some(known),
                None => Node::new(&self.read_node(id).await?),
            };
            let own =
                node.filter(|node| self.pools.group_of(&node.labels, &node.member).as_ref() == Some(group));
            members.extend(own.map(|node| node.member));
        }
        Ok(members)
    }

    async fn member(&self, node: &Text) -> Result<Member> {
        Ok(node::member(&self.read_node(node).await?))
    }

    async fn check(&self, node: &Text, decided: Timestamp) -> Result<()> {
        for allocation in self.residents(node).await? {
            let placed = Timestamp::from_micros(allocation["CreateTime"].as_i64().unwrap_or_default() / 1000);
            let is_new = placed > decided && allocation["DesiredStatus"] == "run";
            ensure!(!is_new, "{} was placed on it after the decision", text(&allocation["Name"]));
        }
        Ok(())
    }

    async fn cordon(&self, node: &Text, mark: Mark) -> Result<()> {
        let member = self.member(node).await?;
        match &member.kept_by {
            Some(reason) => bail!("{reason}"),
            None if member.stage() == Some(mark.stage) => Ok(()),
            None => self.start_drain(node, &mark.to_string()).await,
        }
    }

    async fn drain(&self, node: &Text) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let member = self.member(node).await?;
            ensure!(member.mark.is_some(), "someone cancelled the drain of {node}");
            // Nomad calls a drain complete once it has told the allocations to stop. They may need
            // their `kill_timeout` yet.
            if self.residents(node).await?.is_empty() || !member.is_reporting {
                return Ok(());
            }
            backoff.wait().await;
        }
    }

    async fn uncordon(&self, node: &Text) -> Result<()> {
        let found = self.read_node(node).await?;
        if node::member(&found).mark.is_none() {
            return Ok(());
        }
        // A drain that has ended keeps its metadata until another replaces it.
        if found["DrainStrategy"].is_null() {
            self.start_drain(node, UNDONE).await?;
        }
        let cancel = json!({"NodeID": node, "DrainSpec": null, "MarkEligible": true, "Meta": {MARK: UNDONE}});
        self.api.post("*", &["node", node, "drain"], &cancel).await
    }
}
