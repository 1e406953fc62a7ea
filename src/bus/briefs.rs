//! Asking `serve` where targets stand, so that a connector needs no access to Postgres.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Bus, QUEUE_TIMEOUT, TARGETS_A_REQUEST};
use crate::core::name::{Name, Text};
use crate::core::record::Code;

pub(crate) const STATUS: &str = "status";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    Targets(Vec<Name>),
    /// The next names whose policies have this owner.
    Owned {
        owner: String,
        after: Option<Name>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    /// In the order of the question, and only as many as fit in a message.
    Targets(Vec<Brief>),
    Owned(Vec<Name>),
    Error(String),
}

/// Where one target or pool stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Brief {
    pub target: Name,
    /// Whether anything is being decided in the cluster.
    pub has_writer: bool,
    pub policy: Option<Value>,
    pub owner: Option<String>,
    /// Of a group.
    pub pool: Option<Name>,
    /// For a pool, these two are the sums over its groups.
    pub desired: Option<u32>,
    pub running: Option<u32>,
    pub hold: Option<Code>,
    pub masked: Option<Code>,
    /// As `evenkeel status` shows them.
    pub state: String,
    pub why: String,
    /// Of a group: the nodes that it is waiting to remove.
    pub going: Vec<Text>,
}

impl Bus {
    pub(crate) async fn briefs(&self, mut targets: &[Name]) -> Result<BTreeMap<Name, Brief>> {
        let mut all = BTreeMap::new();
        while !targets.is_empty() {
            let asked = &targets[..targets.len().min(TARGETS_A_REQUEST)];
            let Answer::Targets(briefs) = self.ask_serve(Question::Targets(asked.into())).await? else {
                bail!("`evenkeel serve` answered another question");
            };
            ensure!((1..=asked.len()).contains(&briefs.len()), "`evenkeel serve` gave no target's status");
            targets = &targets[briefs.len()..];
            all.extend(briefs.into_iter().map(|brief| (brief.target.clone(), brief)));
        }
        Ok(all)
    }

    /// The names whose policies have this owner.
    pub(crate) async fn owned_by(&self, owner: &str) -> Result<Vec<Name>> {
        let mut all = Vec::new();
        loop {
            match self.ask_serve(Question::Owned { owner: owner.into(), after: all.last().cloned() }).await? {
                Answer::Owned(names) if names.is_empty() => return Ok(all),
                Answer::Owned(names) => all.extend(names),
                Answer::Targets(_) | Answer::Error(_) => bail!("`evenkeel serve` answered another question"),
            }
        }
    }

    async fn ask_serve(&self, question: Question) -> Result<Answer> {
        let request = async_nats::Request::new().payload(serde_json::to_vec(&question)?.into());
        let reply =
            self.client.send_request(self.cluster.subject(STATUS), request.timeout(Some(QUEUE_TIMEOUT)));
        // The client's own timeout does not cover its queue, which is full after a long outage.
        let reply = tokio::time::timeout(QUEUE_TIMEOUT * 2, reply).await.context("NATS is out of reach")?;
        match serde_json::from_slice(&reply.context("`evenkeel serve` does not answer")?.payload)? {
            Answer::Error(cause) => bail!("`evenkeel serve` cannot answer: {cause}"),
            answer => Ok(answer),
        }
    }
}
