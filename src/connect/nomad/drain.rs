//! Emptying a Nomad node.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Nomad;
use super::mapping::machine;
use crate::connect::pools::{Cordoned, Drains};
use crate::connect::retry::Backoff;
use crate::core::name::{Name, Text};
use crate::core::time::Timestamp;

impl Drains for Nomad {
    fn group_of(&self, node: &Text) -> Option<Name> {
        self.world.lock().ledger.group_of(node)
    }

    async fn cordon(&self, node: &Text) -> Result<Cordoned> {
        let found: Value = self.api.get("*", &["node", node]).await?;
        let by_another = found["SchedulingEligibility"] == "ineligible";
        if !by_another {
            let change = json!({"NodeID": node, "Eligibility": "ineligible"});
            self.api.post("*", &["node", node, "eligibility"], &change).await?;
        }
        Ok(Cordoned { machine: machine(&found), by_another })
    }

    async fn check(&self, node: &Text, decided: Timestamp) -> Result<()> {
        let allocations: Vec<Value> = self.api.get("*", &["node", node, "allocations"]).await?;
        let is_live = |own: &&Value| {
            own["DesiredStatus"] == "run"
                && (own["ClientStatus"] == "running" || own["ClientStatus"] == "pending")
        };
        for allocation in allocations.iter().filter(is_live) {
            let (name, kind) = (&allocation["Name"], allocation["Job"]["Type"].as_str().unwrap_or_default());
            let placed = Timestamp::from_micros(allocation["CreateTime"].as_i64().unwrap_or_default() / 1000);
            ensure!(kind != "batch", "the batch allocation {name} runs on it");
            ensure!(
                kind.starts_with("sys") || placed <= decided,
                "{name} was placed on it after the decision"
            );
        }
        Ok(())
    }

    async fn drain(&self, node: &Text) -> Result<()> {
        // With no deadline, Nomad keeps to each group's `migrate` block and never forces.
        let drain = json!({"NodeID": node, "DrainSpec": {"Deadline": 0, "IgnoreSystemJobs": true}, "Meta": {"by": "evenkeel"}});
        self.api.post("*", &["node", node, "drain"], &drain).await?;
        let mut backoff = Backoff::new();
        loop {
            let found: Value = self.api.get("*", &["node", node]).await?;
            if found["DrainStrategy"].is_null() {
                ensure!(found["LastDrain"]["Status"] != "canceled", "someone cancelled the drain of {node}");
                return Ok(());
            }
            backoff.wait().await;
        }
    }

    async fn uncordon(&self, node: &Text) -> Result<()> {
        self.api
            .post(
                "*",
                &["node", node, "drain"],
                &json!({"NodeID": node, "DrainSpec": null, "MarkEligible": true}),
            )
            .await
    }
}
