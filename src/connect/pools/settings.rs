//! The settings of one pool, and the back end that they choose.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::groups::NodeGroups;
use crate::connect::clouds::{auto_scaling, cluster_api};
use crate::connect::hook::{Exec, Hook, Webhook};
use crate::core::name::{Labels, Text};
use crate::core::time::Span;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSettings {
    /// The labels that the pool's nodes have. `{}` takes every node. On a cloud they only say
    /// which waiting tasks are the pool's.
    pub nodes: Option<Labels>,
    /// The label whose value is a node's group. Without it there is one group, `default`.
    pub group_label: Option<Text>,
    /// Whether it takes the waiting tasks that ask for no pool in particular.
    #[serde(default)]
    pub default: bool,
    pub drain_within: Option<Span>,
    pub exec: Option<Exec>,
    pub webhook: Option<Webhook>,
    pub aws: Option<auto_scaling::Settings>,
    pub cluster_api: Option<cluster_api::Settings>,
}

impl PoolSettings {
    /// Whether its back end says which machines are in each group.
    pub(super) fn is_on_cloud(&self) -> bool {
        self.aws.is_some() || self.cluster_api.is_some()
    }

    pub(crate) fn back_end(&self) -> Result<Option<Box<dyn NodeGroups>>> {
        let Self { exec, webhook, aws, cluster_api, .. } = self;
        if self.is_on_cloud() {
            ensure!(
                self.group_label.is_none(),
                "a cloud says which group a node is in: remove `group_label`"
            );
        } else {
            ensure!(
                self.nodes.is_some(),
                "`nodes` is missing: give its nodes' labels, or {{}} for every node"
            );
        }
        Ok(Some(match (exec, webhook, aws, cluster_api) {
            (None, None, None, None) => return Ok(None),
            (Some(exec), None, None, None) => Box::new(Hook::try_from(exec.clone())?),
            (None, Some(webhook), None, None) => Box::new(Hook::try_from(webhook.clone())?),
            (None, None, Some(aws), None) => aws.back_end()?,
            (None, None, None, Some(cluster_api)) => cluster_api.back_end()?,
            _ => bail!("it may have only one of `exec`, `webhook`, `aws` and `cluster_api`"),
        }))
    }
}
