//! The settings of one pool, and the back end that they choose.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::groups::NodeGroups;
use crate::connect::hook::{Exec, Hook, Webhook};
use crate::core::name::{Labels, Text};
use crate::core::time::Span;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSettings {
    /// The labels that the pool's nodes have. `{}` takes every node.
    pub nodes: Option<Labels>,
    /// The label whose value is a node's group. Without it there is one group, `default`.
    pub group_label: Option<Text>,
    /// Whether it takes the waiting tasks that ask for no pool in particular.
    #[serde(default)]
    pub default: bool,
    pub drain_within: Option<Span>,
    pub exec: Option<Exec>,
    pub webhook: Option<Webhook>,
}

impl PoolSettings {
    pub(super) fn is_on_cloud(&self) -> bool {
        false
    }

    pub(crate) fn back_end(&self) -> Result<Option<Box<dyn NodeGroups>>> {
        ensure!(self.exec.is_none() || self.webhook.is_none(), "it has both `exec` and `webhook`");
        ensure!(self.nodes.is_some(), "`nodes` is missing: give its nodes' labels, or {{}} for every node");
        let hook = self.exec.clone().map(Hook::try_from).or(self.webhook.clone().map(Hook::try_from));
        Ok(hook.transpose()?.map(|hook| Box::new(hook) as _))
    }
}
