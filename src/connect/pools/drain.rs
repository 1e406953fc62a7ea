//! Removing nodes, on any platform: check, cordon, drain, and only then delete the machines.
//!
//! Each step is marked on the node itself. So a connector that stops in mid-drain can tell its own
//! cordons from a person's when it starts again.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, try_join_all};
use uuid::Uuid;

use super::directory::Directory;
use super::groups::Group;
use super::guard::safe_resize;
use crate::connect::commands::Order;
use crate::connect::{now, one_line};
use crate::core::name::{Name, Text};
use crate::core::record::{Command, Direction};
use crate::core::time::{Span, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Draining,
    /// The cloud has been told to delete its machine, or is about to be.
    Deleting,
}

/// What a connector writes on a node that it cordons: `draining 2027-01-04T09:00:00Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) stage: Stage,
    pub(crate) since: Timestamp,
}

impl std::fmt::Display for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stage = match self.stage {
            Stage::Draining => "draining",
            Stage::Deleting => "deleting",
        };
        write!(f, "{stage} {}", self.since)
    }
}

impl FromStr for Mark {
    type Err = std::convert::Infallible;

    /// Any other text is taken for a drain that began long ago.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (stage, since) = text.split_once(' ').unwrap_or_default();
        let stage = if stage == "deleting" { Stage::Deleting } else { Stage::Draining };
        Ok(Self { stage, since: since.parse().unwrap_or(Timestamp::EPOCH) })
    }
}

/// A registered node of a group.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    pub(crate) node: Text,
    /// What the cloud calls it.
    pub(crate) machine: String,
    /// The platform still hears from it, so its machine exists.
    pub(crate) is_reporting: bool,
    /// Why it must not be removed, such as a person's cordon.
    pub(crate) kept_by: Option<Text>,
    /// Set while a cordon of ours is in force.
    pub(crate) mark: Option<Mark>,
}

impl Member {
    pub(crate) fn stage(&self) -> Option<Stage> {
        self.mark.map(|mark| mark.stage)
    }
}

/// What a platform does to empty a node.
pub(crate) trait Drains: Sync {
    /// A group's nodes, as the watch last showed them.
    fn known_members(&self, group: &Name) -> Vec<Member>;

    /// A group's nodes, with any that has registered just now.
    fn members(&self, group: &Name) -> impl Future<Output = Result<Vec<Member>>> + Send;

    /// One node, read afresh.
    fn member(&self, node: &Text) -> impl Future<Output = Result<Member>> + Send;

    /// Fails if it holds a task that must not move, or one that came after the decision.
    fn check(&self, node: &Text, decided: Timestamp) -> impl Future<Output = Result<()>> + Send;

    /// Stops new tasks from landing on it, and writes the mark in the same step.
    fn cordon(&self, node: &Text, mark: Mark) -> impl Future<Output = Result<()>> + Send;

    /// Ends once it is empty. It does not wait for a dead node to confirm that its tasks have ended.
    fn drain(&self, node: &Text) -> impl Future<Output = Result<()>> + Send;

    /// Lifts our own cordon. It leaves a person's alone.
    fn uncordon(&self, node: &Text) -> impl Future<Output = Result<()>> + Send;
}

/// One pool's means of changing a group's size.
pub(super) struct Resizer<'a, P> {
    pub(super) platform: &'a P,
    pub(super) groups: &'a Directory,
    pub(super) drain_within: Span,
}

impl<P: Drains> Resizer<'_, P> {
    /// Empties the nodes that the command names, and then resizes the group. If either fails, the
    /// nodes take tasks again.
    pub(super) async fn resize(&self, order: &Order<'_>) -> Result<()> {
        let (command, size) = (order.command, order.setting.map(|setting| setting.count));
        let known = self.platform.known_members(&command.target);
        let mut change = safe_resize(command, size, &known)?;
        if change.nodes.is_empty() {
            if command.direction == Direction::Down {
                change = safe_resize(command, size, &self.platform.members(&command.target).await?)?;
                ensure!(change.nodes.is_empty(), "a node that it names has registered just now");
            }
            return self.groups.resize(&change).await;
        }
        self.check_all(&change.nodes, command.time).await?;
        let outcome = self.drain_and_delete(order, &change.nodes).await;
        if outcome.is_err() {
            join_all(change.nodes.iter().map(|node| self.uncordon(node))).await;
        }
        outcome
    }

    async fn drain_and_delete(&self, order: &Order<'_>, nodes: &[Text]) -> Result<()> {
        let (command, platform) = (order.command, self.platform);
        self.mark_all(nodes, Stage::Draining).await?;
        // A task may have landed between the first check and the cordon.
        self.check_all(nodes, command.time).await?;
        let limit = self.drain_within;
        tokio::select! {
            biased;
            drained = try_join_all(nodes.iter().map(|node| platform.drain(node))) => drained?,
            () = order.overtaken() => bail!("the nodes are needed again"),
            () = tokio::time::sleep(limit.into()) => bail!("the nodes were not empty after {limit}"),
        };

        // A drain can take minutes, in which people and the cloud may have changed anything.
        let size = self.groups.read(&command.target).await?.size;
        ensure!(size.is_none_or(|size| size >= command.to), "the group shrank by itself during the drain");
        let change = safe_resize(command, size, &platform.members(&command.target).await?)?;
        for member in try_join_all(change.nodes.iter().map(|node| self.removable(node))).await? {
            let is_drained = member.mark.is_some() && nodes.contains(&member.node);
            ensure!(is_drained, "{} must stay: it is no longer cordoned and drained", member.node);
        }
        self.mark_all(&change.nodes, Stage::Deleting).await?;
        self.groups.resize(&change).await
    }

    /// Takes back what the cloud has failed to launch since `order`, and gives its words. Otherwise
    /// the cloud would go on trying, and deliver after the demand had gone to another group.
    pub(super) async fn withdraw_failed(&self, order: &Command) -> Result<Option<String>> {
        let (target, back_end) = (&order.target, &self.groups.back_end);
        let is_delivered = |group: &Group| group.failure.is_none() && group.unlaunched() == 0;
        if self.groups.is_complete && self.groups.known(target).as_ref().is_none_or(is_delivered) {
            return Ok(None);
        }
        let group = self.groups.read(target).await?;
        let Some((from, failure)) = group.size.zip(back_end.launch_failure(&group, order.time).await?) else {
            return Ok(None);
        };
        let to = from.saturating_sub(failure.machines).max(group.min);
        if to < from {
            let command = Command {
                id: Uuid::new_v5(&order.id, b"withdrawal"),
                direction: Direction::Down,
                from,
                to,
                remove: Vec::new(),
                time: now(),
                expires: None,
                ..order.clone()
            };
            let change = safe_resize(&command, Some(from), &self.platform.members(target).await?)?;
            self.groups.resize(&change).await.with_context(|| format!("after \"{}\"", failure.cause))?;
        }
        Ok(Some(failure.cause))
    }

    async fn removable(&self, node: &Text) -> Result<Member> {
        let member = self.platform.member(node).await?;
        match &member.kept_by {
            Some(reason) => bail!("{node} must stay: {reason}"),
            None => Ok(member),
        }
    }

    async fn check_all(&self, nodes: &[Text], decided: Timestamp) -> Result<()> {
        let checks = nodes.iter().map(|node| async move {
            self.removable(node).await?;
            self.platform.check(node, decided).await.with_context(|| format!("{node} must stay"))
        });
        try_join_all(checks).await.map(drop)
    }

    async fn mark_all(&self, nodes: &[Text], stage: Stage) -> Result<()> {
        let mark = Mark { stage, since: now().whole_seconds() };
        let cordons = nodes.iter().map(|node| async move {
            self.platform.cordon(node, mark).await.with_context(|| format!("cannot cordon {node}"))
        });
        // Each one is awaited, or a cordon could land after the failure of another had been undone.
        join_all(cordons).await.into_iter().collect()
    }

    async fn uncordon(&self, node: &Text) {
        if let Err(error) = self.platform.uncordon(node).await {
            tracing::warn!("{node} stays cordoned until it can be reached: {}", one_line(&error));
        }
    }

    /// Returns to service the nodes that an earlier command left cordoned. Call it only while no
    /// command for the group is under way. `size` is the cloud's, where it can be read.
    pub(super) async fn undo_abandoned(&self, group: &Name, size: Option<u32>) -> Result<()> {
        let members = self.platform.known_members(group);
        let still_has_all = size.is_none_or(|size| size as usize >= members.len());
        let is_abandoned = |member: &Member| match member.mark {
            None => false,
            Some(Mark { stage: Stage::Draining, .. }) => true,
            // Its deletion may be under way. Only a machine that lives on for long was not deleted.
            Some(Mark { stage: Stage::Deleting, since }) => {
                member.is_reporting && still_has_all && now() > since + self.drain_within
            }
        };
        for Member { node, .. } in members.iter().filter(|member| is_abandoned(member)) {
            if is_abandoned(&self.platform.member(node).await?) {
                self.platform.uncordon(node).await.with_context(|| format!("cannot uncordon {node}"))?;
                tracing::info!("{group}: {node} takes tasks again, as its removal was not finished");
            }
        }
        Ok(())
    }
}
